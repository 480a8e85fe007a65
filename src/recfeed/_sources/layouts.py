"""Recognises the folder layouts of VOC, YOLO and COCO sets.

Folders are known by the words in their names: `train_images` holds the images of a split, and
`train_labels` their annotations.
"""

from __future__ import annotations

import functools
import posixpath
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from recfeed._core.errors import FormatError
from recfeed._io import Storage, is_url, join, open_text
from recfeed._io.storage import FolderEntries
from recfeed._sources.folders import IMAGE_SUFFIXES, having, named, stem, visible
from recfeed._sources.splits import is_split

YAML_SUFFIXES = (".yaml", ".yml")
DARKNET_SUFFIX = ".data"
CLASS_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_IMAGE_WORDS = ("jpegimages", "images", "pngimages", "imgs", "img", "image", "data")
_LABEL_WORDS = ("annotations", "annotation", "xmls", "xml", "labels", "label", "annots", "anns")
_WORD = re.compile(r"[^-_. /]+")
_VOC_TEXT = re.compile(r"<(\w+:)?annotation[\s>]", re.I)
_COCO_TEXT = re.compile(
    r'"images"\s*:\s*[\[{][^]]{0,2000}"(file_name|coco_url)"'
    r'|"(annotations|categories)"\s*:\s*(\[|\{\s*"\d+"\s*:)\s*\{'
)
_COCO_NAME = re.compile(r"instances|annotation|coco", re.I)
_COCO_FILE = re.compile(r"(?:^|/)(instances(_\w+)?|_annotations\.coco)\.json$")
_YOLO_TEXT = re.compile(r"""^[ \t{]*["']?(names|nc)["']?\s*:""", re.M | re.I)
_YOLO_SPLIT = re.compile(r"^\W?(train|val)\w*\W?[ \t]*:.*(\bimages\b|\.txt\b)", re.M | re.I)
_DARKNET_TEXT = re.compile(r"^[ \t]*(names|classes)[ \t]*=", re.M)
_YOLO_LINE = re.compile(r"\s*(#.*\n\s*)*[0-9.]+([ \t]+[-+0-9.,eE]+){4}")
_HEAD_CHARACTERS = 1 << 16
_TRIES = 8  # the most files or folders of one kind that are looked into
_DEPTH = 4  # of the folders in which a set is looked for
_MAX_FOLDERS = 48  # looked into, for a sign of YOLO's labels


def words_of(name: str) -> list[str]:
    return _WORD.findall(name)


def names_split(name: str) -> bool:
    """Whether a split is named in it, as in obj_train_data."""
    return any(map(is_split, (name, *words_of(name))))


def is_test(name: str) -> bool:
    return is_split(name) and "test" in name.lower()


def _has_word(name: str, words: Sequence[str]) -> bool:
    return any(word in words for word in words_of(name.lower()))


def is_for_images(name: str) -> bool:
    return _has_word(name, _IMAGE_WORDS[:-1])


def label_folders_of(images: str, folders: Sequence[str]) -> list[str]:
    """Return those of `folders` that go with `images`, as train_labels does with train_images."""

    def rest(name: str, words: Sequence[str]) -> list[str]:
        return [word for word in words_of(name.lower()) if word not in words]

    own = rest(images, _IMAGE_WORDS)
    return [
        name
        for name in folders
        if name != images and _has_word(name, _LABEL_WORDS) and rest(name, _LABEL_WORDS) == own
    ]


def _pairs(folders: list[str]) -> list[tuple[str, str]]:
    """Return the folders of images, each with a folder that may have their annotations."""
    labels = [name for name in folders if _has_word(name, _LABEL_WORDS)][: 2 * _TRIES]
    pairs = [(name, f) for name in folders * bool(labels) for f in label_folders_of(name, labels)]

    def rank(name: str, words: Sequence[str]) -> int:
        return words.index(name.lower()) if name.lower() in words else len(words)

    return sorted(
        pairs, key=lambda pair: (rank(pair[1], _LABEL_WORDS), rank(pair[0], _IMAGE_WORDS))
    )


def entries_of(storage: Storage, folder: str) -> FolderEntries:
    """A closed folder beside a set, such as lost+found, does not keep it from being recognised."""
    try:
        return visible(storage, folder)
    except FormatError as error:
        if isinstance(error.__cause__, PermissionError) and not is_url(folder):
            return FolderEntries([], [])
        raise


def _head(storage: Storage, path: str) -> str:
    """Return the start of a file. What is not text in it is left for its parser to report."""
    try:
        with open_text(storage.file(path), has_paths=True) as text:
            return text.read(_HEAD_CHARACTERS)
    except FormatError:
        if is_url(path):  # a failed request must not make it another kind of set
            raise
        return ""


def _first_files(storage: Storage, folder: str, suffix: str, depth: int = 2) -> list[str]:
    """Return the files of that kind in `folder`, or else in one of the first folders in it."""
    folders, files = entries_of(storage, folder)
    found = [join(folder, name) for name in having((suffix,), files) if name not in CLASS_FILES]
    below = (_first_files(storage, join(folder, f), suffix, depth - 1) for f in folders[:_TRIES])
    return found or (next(filter(None, below), []) if depth else [])


def _split_lists(storage: Storage, folder: str) -> dict[str, str]:
    """Return the text files that are named for a split, and are not the labels of an image."""
    files = entries_of(storage, folder).files
    texts = [name for name in having((".txt",), files) if names_split(stem(name))]
    images = set(map(stem, having(IMAGE_SUFFIXES, files))) if texts else ()
    texts = [name for name in texts if stem(name) not in images][: 4 * _TRIES]
    return {stem(f): f for f in texts if not _YOLO_LINE.match(_head(storage, join(folder, f)))}


class VocTree(NamedTuple):
    """One pair of annotation and image folders. The paths are relative to the set's root."""

    annotations: str
    images: str
    splits: dict[str, str | None]  # each split's list of ids, or None if it is the whole tree
    shares_images: bool = False  # with other trees


def voc_trees(storage: Storage, root: str, *, sure: bool = True) -> list[VocTree]:
    """Find VOC's folders. Unless the user is `sure` that it is VOC, class folders do not count."""
    return _VocSearch(storage, root, sure).trees("", _DEPTH - 1, True)


class _VocSearch(NamedTuple):
    storage: Storage
    root: str
    sure: bool

    def trees(self, folder: str, depth: int, may_be_mixed: bool) -> list[VocTree]:
        """`may_be_mixed` says whether XML files beside their images count, as in a split."""
        folders, files = entries_of(self.storage, join(self.root, folder))
        if trees := self._paired(folder, folders):
            return trees
        has_images = bool(having(IMAGE_SUFFIXES, files))
        if may_be_mixed and has_images:
            probes = (join(self.root, folder, f) for f in having((".xml",), files)[:_TRIES])
            if any(self.sure or _VOC_TEXT.search(_head(self.storage, path)) for path in probes):
                return [VocTree(folder, folder, self._lists(folder))]
        return self._below(folder, folders, depth) if depth else []

    def _below(self, folder: str, folders: list[str], depth: int) -> list[VocTree]:
        @functools.cache
        def trees_in(name: str) -> list[VocTree]:
            is_likely = self.sure or name in likely
            found = self.trees(posixpath.join(folder, name), depth - 1, is_likely)
            return [tree._replace(splits={name: None} | tree.splits) for tree in found]

        likely = [
            name
            for name in folders
            if len(folders) == 1
            or names_split(name)
            or is_for_images(name)
            or name.lower().startswith("voc")
        ]
        # The others may be a thousand class folders.
        probes = [*likely[:_TRIES], *([] if folder else folders[:2])]
        if not (self.sure and not folder) and not any(map(trees_in, probes)):
            return []
        found = {name: trees_in(name) for name in folders}
        if not any(found.values()):
            return []
        for name in filter(is_split, folders):
            path = posixpath.join(folder, name)
            found[name] = found[name] or [VocTree(path, path, {name: None})]  # with no labels
        return [tree for trees in found.values() for tree in trees]

    def _paired(self, folder: str, folders: list[str]) -> list[VocTree]:
        pairs = _pairs(folders)
        others = [name for name in folders if name.lower() not in ("annotations", "imagesets")]
        if (labels := named(folders, "annotations")) and len(others) == 1:
            pairs.append((others[0], labels))
        pairs += [("", name) for name in folders if self.sure and name.lower() in _LABEL_WORDS]
        trees, taken = list[VocTree](), set[str]()
        for images, labels in pairs:
            is_free = taken.isdisjoint((images, labels)) and (images or not trees)
            if is_free and _first_files(self.storage, join(self.root, folder, labels), ".xml"):
                taken |= {images, labels}
                trees += self._divided(folder, images, labels)
        return trees

    def _divided(self, folder: str, images: str, labels: str) -> list[VocTree]:
        """Return the tree of two folders, or one for each split that has a folder in them."""
        splits = dict.fromkeys([images] * names_split(images)) or self._lists(folder)
        images, labels = posixpath.join(folder, images), posixpath.join(folder, labels)
        inner, loose = entries_of(self.storage, join(self.root, labels))
        own = entries_of(self.storage, join(self.root, images)).folders
        if having((".xml",), loose):
            return [VocTree(labels, images, splits)]
        if not any(map(names_split, inner)):
            # ImageNet has its splits in Data/CLS-LOC and Annotations/CLS-LOC.
            if len(inner) == 1 and inner[0] in own:
                below = (posixpath.join(path, inner[0]) for path in (images, labels))
                if len(trees := self._divided("", *below)) > 1:
                    return trees
            return [VocTree(labels, images, splits)]
        return [
            VocTree(
                posixpath.join(labels, name),
                posixpath.join(images, name) if name in own else images,
                {name: None},
                name not in own,
            )
            for name in sorted({*inner, *filter(is_split, own)})
        ]

    def _lists(self, folder: str) -> dict[str, str | None]:
        here = join(self.root, folder)
        if not (sets := named(entries_of(self.storage, here).folders, "imagesets")):
            lists = _split_lists(self.storage, here)
            return {name: posixpath.join(folder, file) for name, file in lists.items()}
        main = named(entries_of(self.storage, join(here, sets)).folders, "main")
        place = posixpath.join(folder, sets, main or "")
        files = having((".txt",), entries_of(self.storage, join(self.root, place)).files)
        return {stem(file): posixpath.join(place, file) for file in files}


def yolo_descriptions(storage: Storage, root: str) -> list[str]:
    """Return the files in a folder that may be its `data.yaml`."""
    files = having(YAML_SUFFIXES, entries_of(storage, root).files)
    if usual := named(files, "data.yaml", "data.yml", "dataset.yaml", "dataset.yml"):
        return [join(root, usual)]
    paths = [join(root, name) for name in files[:_TRIES]]
    return [path for path in paths if _YOLO_TEXT.search(_head(storage, path))]


def darknet_descriptions(storage: Storage, root: str) -> list[str]:
    paths = [join(root, f) for f in having((DARKNET_SUFFIX,), entries_of(storage, root).files)]
    return [path for path in paths[:_TRIES] if _DARKNET_TEXT.search(_head(storage, path))]


def class_file_in(storage: Storage, folder: str) -> str | None:
    files = entries_of(storage, folder).files
    own = having((".names",), files)
    name = named(files, *CLASS_FILES) or (own[0] if len(own) == 1 else None)
    return name and join(folder, name)


def yolo_root(storage: Storage, root: str) -> str:
    """Go down through the folders that hold nothing but the set, as unpacking leaves them."""
    for _ in range(_DEPTH):
        folders, files = entries_of(storage, root)
        is_wrapper = len(folders) == 1 and not (
            names_split(folders[0]) or is_for_images(folders[0])
        )
        if not is_wrapper or having((*IMAGE_SUFFIXES, *YAML_SUFFIXES, DARKNET_SUFFIX), files):
            break
        if class_file_in(storage, root) or _split_lists(storage, root):
            break
        if having(IMAGE_SUFFIXES, entries_of(storage, join(root, folders[0])).files):
            break
        root = join(root, folders[0])
    return root


def yolo_splits(storage: Storage, root: str) -> dict[str, list[str]]:
    """Find the splits of a set that has no `data.yaml`, or whose `data.yaml` names none."""
    lists = {name: [file] for name, file in _split_lists(storage, root).items()}
    splits: dict[str, list[str]] = {}
    for path in _split_folders(storage, root, "", _DEPTH):
        splits.setdefault(posixpath.basename(path), []).append(path)
    # CVAT has both train.txt and obj_train_data.
    return splits if any(map(is_split, splits)) else lists or splits


def _split_folders(storage: Storage, root: str, folder: str, depth: int) -> list[str]:
    folders, files = entries_of(storage, join(root, folder))
    images = named(folders, "images")
    if images and (found := _split_folders(storage, root, posixpath.join(folder, images), depth)):
        return found
    paths = {f: posixpath.join(folder, f) for f in folders if not _has_word(f, _LABEL_WORDS)}
    has_splits = any(map(names_split, paths))
    if posixpath.basename(folder).lower() == "images":
        return list(paths.values()) if has_splits or not having(IMAGE_SUFFIXES, files) else []
    if has_splits:  # beside train, a folder of any name that has labels is another split
        labelled = {images for images, _ in _pairs(folders)}
        return [
            path
            for name, path in paths.items()
            if is_split(name)
            or (name in labelled and names_split(name))
            or _has_yolo_labels(storage, join(root, path), None)
        ]
    if not depth or having(IMAGE_SUFFIXES, files):
        return []
    below = (_split_folders(storage, root, path, depth - 1) for path in paths.values())
    return [path for found in below for path in found]


def holds_yolo(storage: Storage, root: str) -> bool:
    root = yolo_root(storage, root)
    folders, files = entries_of(storage, root)
    descriptions = yolo_descriptions(storage, root)
    text = "".join(_head(storage, path) for path in descriptions)
    # Class folders may have a data.yaml too. With no images here, it may point to some elsewhere.
    may_be_classes = (folders or having(IMAGE_SUFFIXES, files)) and not named(folders, "images")
    if descriptions and (not may_be_classes or _YOLO_SPLIT.search(text)):
        return True
    if darknet_descriptions(storage, root):
        return True
    is_described = descriptions or class_file_in(storage, root)
    return _has_yolo_labels(storage, root, text if is_described else None)


def _has_yolo_labels(storage: Storage, root: str, description: str | None) -> bool:
    """Without a description, labels beside the images of class folders do not count."""
    for folder, may_be_mixed in islice(_walk(storage, root, description, _DEPTH), _MAX_FOLDERS):
        folders, files = entries_of(storage, folder)
        pairs = _pairs(folders)
        if (shared := named(folders, "labels")) and (split := next(filter(is_split, folders), "")):
            pairs.append((split, shared))
        for images, labels in pairs:
            texts = _first_files(storage, join(folder, labels), ".txt")
            is_usual = labels.lower() == "labels" and images.lower() in _IMAGE_WORDS[:2]
            are_lists = all(is_split(stem(posixpath.basename(path))) for path in texts)
            if (is_usual and not are_lists) or are_yolo_labels(storage, texts):
                return True
        # Beside images, text files may be their captions.
        texts = having((".txt",), files) if may_be_mixed and having(IMAGE_SUFFIXES, files) else []
        if are_yolo_labels(storage, [join(folder, name) for name in texts]):
            return True
    return False


def are_yolo_labels(storage: Storage, paths: list[str]) -> bool:
    probes = paths[:: max(len(paths) // (4 * _TRIES), 1)]  # some are empty
    return any(_YOLO_LINE.match(_head(storage, path)) for path in probes)


def _walk(
    storage: Storage, folder: str, description: str | None, depth: int, is_likely: bool = True
) -> Iterator[tuple[str, bool]]:
    """Yield the folders that may hold labels, the likeliest first, and whether each is likely."""
    yield folder, is_likely
    folders = entries_of(storage, folder).folders if depth else []
    mentioned = set(re.findall(r"[^\s/\\:,'\"\[\]]+", description or ""))
    likely = [
        name
        for name in folders
        if len(folders) == 1 or name in mentioned or names_split(name) or is_for_images(name)
    ][:_TRIES]
    others = [name for name in folders if name not in likely]
    for name in likely + others[: 2 if description is None else _TRIES]:
        is_mixed = description is not None or (is_likely and name in likely)
        yield from _walk(storage, join(folder, name), description, depth - 1, is_mixed)


def coco_files(storage: Storage, root: str) -> list[str]:
    """Return the JSON files that make a folder a COCO set."""
    paths = _json_files(storage, root, _DEPTH - 1)
    paths = [path for path in paths if "instances" in posixpath.basename(path)] or paths
    # A file with one of COCO's own names is one even if it is broken, which opening then reports.
    return [p for p in paths if _COCO_FILE.search(p) or _COCO_TEXT.search(_head(storage, p))]


def _json_files(storage: Storage, folder: str, depth: int) -> list[str]:
    folders, files = entries_of(storage, folder)
    names = having((".json",), files)
    if len(names) > 4 * _TRIES:  # a JSON file for each image is some other format
        return []
    likely = [f for f in folders if names_split(f) or _has_word(f, (*_LABEL_WORDS, "json"))]
    # Beside a folder for each class, a JSON file is more likely to be a note.
    if len(folders) > 1 and not likely and not any(map(is_for_images, folders)):
        names = [name for name in names if _COCO_NAME.search(name) or names_split(name)]
    if not names and (len(folders) == 1 or _has_word(posixpath.basename(folder), _LABEL_WORDS)):
        likely = folders
    paths = [join(folder, name) for name in names]
    for name in likely[: 2 * _TRIES] if depth else ():
        paths += _json_files(storage, join(folder, name), depth - 1)
    return paths
