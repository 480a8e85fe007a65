"""A PASCAL VOC set as a source."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._io import Storage, absolute, join
from recfeed._io.memo import opens_data
from recfeed._sources import annotated, layouts
from recfeed._sources.annotated import AnnotatedSource
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.folders import Remembering, files_under, having, stem
from recfeed._sources.issues import Issue, quoted
from recfeed._sources.layouts import VocTree, voc_trees
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.objects import DIFFICULT, Collector
from recfeed._sources.splits import shared_classes
from recfeed._sources.strings import Strings, lines_of
from recfeed._sources.voc import xml_file
from recfeed._sources.voc.xml_file import Annotation

_AT_ONCE = 4096  # files, whose objects are Python's until they go into the table
_FLAG = re.compile(r"\s+(-1|0|1)$")  # in the list of one class: whether the image has it


class VOC(AnnotatedSource):
    """A detection set in Pascal VOC's format, with an XML file for each image.

    Each target is an `rf.Boxes` in pixels, with VOC's `difficult` flags. The classes are the sorted
    names in the annotations of all splits, and labels count from 0 with no background class. VOC
    counts pixels from 1, so 1 is taken from each coordinate above 0, as in GluonCV.

    These layouts are understood:

    - A folder of XML files and one of images, such as `Annotations` and `JPEGImages`. A split is a
      list in `ImageSets/Main`, or a folder inside those two.
    - XML files beside their images, as labelImg saves them. A split is a list such as `train.txt`.
    - A folder of either kind for each split, as Roboflow exports them.
    - A folder for each year, as in `VOCdevkit`. A split is taken from every year that has it.

    Args:
        root: The set's folder.
        split: The name of a list or of a folder. A set with several splits needs it. "all" takes
            every image, whether a list names it or not.
        missing_labels: What becomes of an image with no XML file. "empty" gives it no objects,
            and "skip" leaves it out. "auto" is like "empty", but refuses a split in which most
            images have no file, since the files were probably lost. A test split needs none.
        scale_boxes: What to do if an image has another size than its annotation declares. True
            scales the boxes, and False takes them as pixels of the image. "auto" decides from the
            sizes and the boxes, and makes the sample a bad one if they leave it unclear.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> voc = rf.VOC("recfeed-demo/voc", split="train")
        >>> image, boxes = voc[0]
        >>> voc.classes, boxes.xyxy.shape[1]
        (['balloon', 'kite'], 4)
    """

    @opens_data
    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        split: str | None = None,
        missing_labels: str = "auto",
        scale_boxes: bool | str = "auto",
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: int = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        value_range: Sequence[float] | None = None,
        background: int | Sequence[int] | None = None,
        draft: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._take_source_options(
            classes, mode, max_pixels, exif, value_range, background, storage_options, draft
        )
        self._path = name = validate.path("root", root)
        validate.choice("missing_labels", missing_labels, annotated.MISSING_LABELS)
        scale = annotated.checked_scale_boxes(scale_boxes)
        storage = Remembering(self._storage)
        if not (trees := voc_trees(storage, name)):
            raise FormatError(
                f"{printable(name)} is not a VOC set: it has no XML files, in Annotations or "
                "beside the images. Check the path."
            )
        self._choose(name, split, *_splits_and_parts(trees))
        reader = _Reader(storage, name, missing_labels)
        for tree in trees:
            reader.read(tree, self._split)
        reader.require_samples(self._split)
        names = sorted(reader.numbers)
        table = reader.table(names, scale)
        if self.classes is None:
            self.classes = shared_classes(storage, name, names, lambda p: _classes_at(storage, p))
        self._fill(name, reader.paths, table, names, reader.strays)
        self._use_seek_file_beside(absolute(name) + ".voc", self._split)


def _splits_and_parts(trees: list[VocTree]) -> tuple[list[str], list[str]]:
    """The parts are the lists of one class, as in cat_train.txt, and folders such as the years."""
    lists = {name for tree in trees for name, listing in tree.splits.items() if listing}
    splits = {n for n in lists if not any(n[at + 1 :] in lists for at in _underscores(n))}
    folders = [[name for name, listing in tree.splits.items() if not listing] for tree in trees]
    if named := {name for own in folders for name in own if layouts.names_split(name)}:
        # Beside train, a folder of any name is another split.
        splits |= named | {own[-1] for own in folders if own and named.isdisjoint(own)}
    return sorted(splits), sorted(lists.union(*folders) - splits)


def _underscores(name: str) -> list[int]:
    return [at for at, character in enumerate(name) if character == "_"]


def _classes_at(storage: Storage, root: str) -> list[str]:
    reader = _Reader(storage, root, "auto")
    for tree in voc_trees(storage, root) if storage.is_folder(root) else ():
        reader.read_names(tree)
    return sorted(reader.numbers)


class _Reader:
    def __init__(self, storage: Storage, root: str, missing_labels: str) -> None:
        self._storage, self._root, self._missing_labels = storage, root, missing_labels
        self._collector = Collector()
        self._sizes: list[tuple[int, int]] = []
        self._files: list[bytes] = []
        self._problems: dict[int, list[Issue]] = {}
        self._has_images = False
        self.numbers: dict[str, int] = {}  # of the class names, as they were met
        self.paths: list[bytes] = []
        self.strays: list[Issue] = []

    def read_names(self, tree: VocTree, but: Iterable[str] = ()) -> None:
        files, skipped = self._xml_files(tree), set(but)
        for _ in self._annotations([files[name][0] for name in files if name not in skipped]):
            pass

    def read(self, tree: VocTree, split: str | None) -> None:
        """Other splits are read too, for their class names."""
        if split is not None and split not in tree.splits:
            return self.read_names(tree)
        files = self._xml_files(tree)
        images = _by_stem(tree.images, annotated.image_files(self._under(tree.images)))
        listing = tree.splits.get(split or "")
        ids = self._listed(listing, files, images) if listing else list(files)
        own = _splits_and_parts([tree])[0]
        if not listing and len(own) == 1 and (only := tree.splits[own[0]]):
            # Nobody is asked to choose the only list, so its repeats count here.
            repeats = Counter(self._listed(only, files, images)) - Counter(files.keys())
            ids += [name for name in repeats.elements() if name in files]
        self.read_names(tree, but=ids)
        finder = _ImageFinder(images, files)
        is_test = any(map(layouts.is_test, [split or "", os.path.basename(absolute(self._root))]))
        # A list that names an image with no XML file has lost that file, unless it is a test's.
        may_lack = is_test or self._missing_labels != "auto"
        unlabelled = {n for n in ids if may_lack and n not in files and n in images}
        paths = [
            files.get(name, [posixpath.join(tree.annotations, name + ".xml")])[0]
            for name in ids
            if name not in unlabelled
        ]
        annotations, used = self._annotations(paths), set()
        for name in ids:
            if name in unlabelled:
                self._add_unlabelled(images[name][0])
                continue
            path, annotation = next(annotations)
            used.add(image := finder.image_of(name, annotation))
            self._has_images |= image is not None
            self._add(image or posixpath.join(tree.images, name + ".jpg"), path, annotation)
        if not (listing or tree.shares_images) and (used - {None} or not files):
            self._add_the_rest(tree, images, used, may_lack)

    def _add_the_rest(
        self, tree: VocTree, images: dict[str, list[str]], used: set[str | None], may_lack: bool
    ) -> None:
        """Add the images that have no XML file."""
        rest = {}
        # With no folder of images, those far from any annotated one are masks and the like.
        is_loose = not tree.images and tree.annotations
        near = {os.path.dirname(image) for image in used if image}
        for name, found in images.items():
            if used.isdisjoint(found) and (not is_loose or os.path.dirname(found[0]) in near):
                rest[name] = found
            elif not used.isdisjoint(found):
                text = "the XML file of its name describes another image"
                twins = (join(self._root, image) for image in found if image not in used)
                self.strays += [Issue("stray", text, twin) for twin in twins]
        tests = [listing for name, listing in tree.splits.items() if layouts.is_test(name)]
        if rest and not may_lack and all(tests):
            exempt = {name for path in tests if path for name in self._listed(path, rest, rest)}
            missing = [name for name in rest if name not in exempt]
            example = join(self._root, tree.annotations, next(iter(missing), "") + ".xml")
            count = len(missing) + len(used)
            annotated.require_labels(self._root, len(missing), count, "XML", example)
        for found in rest.values():
            for image in found:
                self._add_unlabelled(image)

    def require_samples(self, split: str | None) -> None:
        if not self.paths:
            raise FormatError(f"{printable(self._root)}: its split {split!r} lists no images.")
        if not self._has_images:
            raise FormatError(
                f"{printable(self._root)}: the images of its annotations are not there, such as "
                f"{printable(os.fsdecode(self.paths[0]))}. Put them in JPEGImages."
            )

    def table(self, names: list[str], scale: bool | None) -> ObjectTable:
        sizes, files = np.array(self._sizes, np.int32), Strings(self._files)
        objects = self._collector.objects()
        table = ObjectTable(objects, sizes, files, "line {}".format, self._problems)
        annotated.require_pixels(self._root, table)
        # Many tools count from 0, and their 0 is no mistake. What is below it is reported.
        xyxy = np.where(objects.xyxy < 0, objects.xyxy, np.maximum(objects.xyxy - 1, 0))
        table.objects = objects._replace(xyxy=xyxy)
        number_of = {name: number for number, name in enumerate(names)}
        table.renumber([number_of[name] for name in self.numbers])
        if scale is not None:
            table.scale_boxes(scale)
        return table

    def _listed(
        self, listing: str, files: Mapping[str, Any], images: Mapping[str, Any]
    ) -> list[str]:
        rows = lines_of(self._storage.file(join(self._root, listing)))
        known = _unique_by_name(files) | {name: name for name in files}
        others = {name: name for name in images}
        return [_id_in(row, known, others) for row in rows]

    def _under(self, folder: str) -> list[str]:
        path = join(self._root, folder)
        return files_under(self._storage, path) if self._storage.is_folder(path) else []

    def _xml_files(self, tree: VocTree) -> dict[str, list[str]]:
        return _by_stem(tree.annotations, having((".xml",), self._under(tree.annotations)))

    def _annotations(self, paths: list[str]) -> Iterator[tuple[str, Annotation]]:
        for start in range(0, len(paths), _AT_ONCE):
            part = [join(self._root, path) for path in paths[start : start + _AT_ONCE]]
            for path, found in zip(part, self._storage.each(self._annotation, part), strict=True):
                for item in found.objects:
                    self.numbers.setdefault(item.name, len(self.numbers))
                yield path, found

    def _annotation(self, path: str) -> Annotation:
        try:
            return xml_file.read(self._storage.file(path))
        except FormatError as error:
            return xml_file.unread(Issue("bad", str(error)))

    def _add_unlabelled(self, image: str) -> None:
        if self._missing_labels != "skip":
            self._has_images = True
            self._add(image, "", Annotation(0, 0, "", [], []))

    def _add(self, image: str, path: str, annotation: Annotation) -> None:
        sample = len(self.paths)
        self.paths.append(os.fsencode(image))
        self._files.append(os.fsencode(path))
        self._sizes.append((annotation.height, annotation.width))
        if annotation.problems:
            self._problems[sample] = annotation.problems
        for item in annotation.objects:
            flags = DIFFICULT * item.difficult
            self._collector.add(sample, item[1:5], self.numbers[item.name], flags, item.line)


def _by_stem(folder: str, names: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name in names:
        found.setdefault(stem(name), []).append(posixpath.join(folder, name))
    return found


def _unique_by_name(paths: Iterable[str]) -> dict[str, str]:
    """Return each path by its last part, unless another has the same."""
    pairs = [(path.rpartition("/")[2], path) for path in paths]
    counts = Counter(name for name, _ in pairs)
    return {name: path for name, path in pairs if counts[name] == 1}


def _id_in(row: str, *known: Mapping[str, str]) -> str:
    """People also list file names and whole paths."""
    if row in known[0]:
        return known[0][row]
    plain = _FLAG.sub("", row).replace("\\", "/").replace("\0", "?")
    first = plain.split()[0] if plain.strip() else plain
    forms = [row, plain, stem(plain), *(stem(os.path.basename(path)) for path in (plain, first))]
    return next((ids[form] for ids in known for form in forms if form in ids), plain)


class _ImageFinder:
    """Pairs annotations with images. Both are known by their paths without the ending."""

    def __init__(self, images: dict[str, list[str]], files: dict[str, list[str]]) -> None:
        self._images, self._files = images, files
        # The two folders may be divided differently.
        free = _unique_by_name(name for name in images if name not in files)
        lone = _unique_by_name(name for name in files if name not in images)
        self._moved = {lone[name]: images[free[name]] for name in lone.keys() & free.keys()}

    def image_of(self, name: str, annotation: Annotation) -> str | None:
        """The image of the same stem. <filename> is often left as it was when files are renamed."""
        declared = os.path.basename(annotation.filename.replace("\\", "/"))
        other = posixpath.join(os.path.dirname(name), stem(declared))
        images = self._images
        # The second is for 1.jpg.xml.
        found = images.get(name) or images.get(stem(name)) or self._moved.get(name)
        if not found and other not in self._files:
            found = images.get(other)
        if not found:
            return None
        exact = [path for path in found if os.path.basename(path) == declared]
        if len(found) > 1 and not exact:
            listing = " and ".join(map(quoted, found[:2]))
            text = f"it may describe either of {listing}. Name one in its <filename>"
            annotation.problems.append(Issue("bad", f"the annotation {quoted(name)}: {text}"))
        return (exact or found)[0]
