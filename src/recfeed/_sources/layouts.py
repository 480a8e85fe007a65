"""Recognises the folder layouts of VOC, YOLO and COCO sets."""

from __future__ import annotations

import posixpath
import re
from typing import NamedTuple

from recfeed._core.errors import FormatError
from recfeed._io import Storage, is_url, join
from recfeed._io.storage import FolderEntries
from recfeed._sources.folders import IMAGE_SUFFIXES, having, named, stem, visible
from recfeed._sources.splits import is_split as is_split

YAML_SUFFIXES = (".yaml", ".yml")
CLASS_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
_WORD = re.compile(r"[^-_. /]+")
_YEAR = re.compile(r"VOC.*", re.I)
_VOC_TEXT = re.compile(rb"<(\w+:)?annotation[\s>]", re.I)
_COCO_TEXT = re.compile(
    rb'"images"\s*:\s*\[\s*\{[^]]{0,2000}"(file_name|coco_url)"|"(annotations|categories)"\s*:\s*\[\s*\{'
)
_COCO_NAME = re.compile(r"instances|annotation|coco", re.I)
_YOLO_TEXT = re.compile(rb"""^[\s{]*["']?(names|nc)["']?\s*:""", re.M | re.I)
_YOLO_LINE = re.compile(rb"\s*[0-9.]+([ \t]+[-+0-9.,eE]+){4}")
_HEAD_BYTES = 1 << 16
_TRIES = 8  # the most files of one kind whose content is checked


class VocTree(NamedTuple):
    """One pair of annotation and image folders. The paths are relative to the set's root."""

    annotations: str
    images: str
    splits: dict[str, str | None]  # each split's list of ids, or None if it is the whole tree


def words_of(name: str) -> list[str]:
    return _WORD.findall(name)


def _head_matches(
    storage: Storage, path: str, pattern: re.Pattern[bytes], at_start: bool = False
) -> bool:
    try:
        # With its zero bytes removed, UTF-16 matches these patterns as UTF-8 does.
        head = storage.file(path).read(0, _HEAD_BYTES).replace(b"\0", b"")
    except FormatError:
        if is_url(path):  # a failed request must not make it another kind of set
            raise
        return False
    head = head.lstrip(b"\xef\xbb\xbf\xff\xfe")
    return (pattern.match if at_start else pattern.search)(head) is not None


def voc_trees(storage: Storage, root: str, *, sure: bool = True) -> list[VocTree]:
    """Find VOC's folders. Unless the user is `sure` that it is VOC, class folders do not count."""
    return _voc_trees(storage, root, "", sure, 3)


def _voc_trees(storage: Storage, root: str, folder: str, sure: bool, depth: int) -> list[VocTree]:
    def inside(*parts: str) -> FolderEntries:
        return visible(storage, join(root, folder, *parts))

    def path(*parts: str) -> str:
        return posixpath.join(folder, *parts)

    folders, files = inside()
    images = named(folders, "jpegimages", "images", "pngimages", "imgs", "img")
    others = [name for name in folders if name.lower() not in ("annotations", "imagesets")]
    if not images and len(others) == 1 and named(folders, "annotations"):
        images = others[0]
    for wanted in ("annotations", "annotation", "xmls", "xml", "labels") if images or sure else ():
        if not (annotations := named(folders, wanted)):
            continue
        inner, loose = inside(annotations)
        if having((".xml",), loose):
            return [
                VocTree(path(annotations), path(images or ""), _split_lists(storage, root, folder))
            ]
        inner = [name for name in inner if having((".xml",), inside(annotations, name).files)]
        if inner and images and all(map(is_split, inner)):
            return [VocTree(path(annotations, n), path(images, n), {n: None}) for n in inner]
        if inner:
            return [
                VocTree(path(annotations), path(images or ""), _split_lists(storage, root, folder))
            ]
    if (xml := having((".xml",), files)) and having(IMAGE_SUFFIXES, files):
        probes = (join(root, path(name)) for name in xml[:_TRIES])
        if sure or any(_head_matches(storage, probe, _VOC_TEXT) for probe in probes):
            return [VocTree(folder, folder, {})]
    trees = []
    for name in folders if depth else ():
        if is_split(name) or _YEAR.fullmatch(name) or (sure and not folder):
            found = _voc_trees(storage, root, path(name), sure, (depth - 1) * (not is_split(name)))
            trees += [tree._replace(splits={name: None} | tree.splits) for tree in found]
    return trees


def _split_lists(storage: Storage, root: str, folder: str) -> dict[str, str | None]:
    if not (sets := named(visible(storage, join(root, folder)).folders, "imagesets")):
        place = folder
    else:
        main = named(visible(storage, join(root, folder, sets)).folders, "main")
        place = posixpath.join(folder, sets, main or "")
    files = having((".txt",), visible(storage, join(root, place)).files)
    return {stem(f): posixpath.join(place, f) for f in files if sets or is_split(stem(f))}


def yolo_descriptions(storage: Storage, root: str) -> list[str]:
    """Return the files in a folder that may be its `data.yaml`."""
    files = having(YAML_SUFFIXES, visible(storage, root).files)
    if usual := named(files, "data.yaml", "data.yml", "dataset.yaml", "dataset.yml"):
        return [join(root, usual)]
    return [
        join(root, f) for f in files[:_TRIES] if _head_matches(storage, join(root, f), _YOLO_TEXT)
    ]


def yolo_splits(storage: Storage, root: str) -> dict[str, list[str]]:
    """Find the splits of a set that has no `data.yaml`, or whose `data.yaml` names none."""
    folders, files = visible(storage, root)
    if images := named(folders, "images"):
        inner, loose = visible(storage, join(root, images))
        if inner and not having(IMAGE_SUFFIXES, loose):
            return {name: [posixpath.join(images, name)] for name in inner}
    lists = {stem(name): [name] for name in having((".txt",), files) if is_split(stem(name))}
    return {name: [name] for name in folders if is_split(name)} or lists


def holds_yolo(storage: Storage, root: str, depth: int = 1) -> bool:
    folders, files = visible(storage, root)
    has_images, labels = named(folders, "images", "jpegimages"), named(folders, "labels")
    if has_images and labels and _has_texts(storage, join(root, labels), 1):
        return True
    # Beside images, text files may be their captions.
    texts = having((".txt",), files) if having(IMAGE_SUFFIXES, files) else []
    probes = texts[:: max(len(texts) // (4 * _TRIES), 1)]  # some are empty
    if any(_head_matches(storage, join(root, name), _YOLO_LINE, at_start=True) for name in probes):
        return True
    if not depth:
        return False
    inner = [join(root, name) for name in folders if is_split(name) or name.startswith("obj_")]
    if any(holds_yolo(storage, folder, 0) for folder in inner):
        return True
    # Class folders may have a data.yaml too. With no images here, it may point to some elsewhere.
    may_be_classes = (folders or having(IMAGE_SUFFIXES, files)) and not has_images
    return not may_be_classes and bool(yolo_descriptions(storage, root))


def _has_texts(storage: Storage, folder: str, depth: int) -> bool:
    folders, files = visible(storage, folder)
    inner = (join(folder, name) for name in folders[: _TRIES * depth])
    return bool(having((".txt",), files)) or any(_has_texts(storage, f, 0) for f in inner)


def coco_files(storage: Storage, root: str) -> list[str]:
    """Return the JSON files that make a folder a COCO set."""
    folders, files = visible(storage, root)
    # Beside a folder for each class, a JSON file is more likely to be a note.
    names = [f for f in having((".json",), files) if len(folders) < 2 or _COCO_NAME.search(f)]
    for folder in folders:
        if is_split(folder) or folder.lower() == "annotations":
            inner = having((".json",), visible(storage, join(root, folder)).files)
            names += [posixpath.join(folder, name) for name in inner]
    if len(names) > 2 * _TRIES:  # a JSON file for each image is some other format
        return []
    names = [name for name in names if "instances" in name] or names
    return [
        join(root, name) for name in names if _head_matches(storage, join(root, name), _COCO_TEXT)
    ]
