"""A folder of images with PASCAL VOC's XML annotations as a source."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._io import Storage, absolute, join
from recfeed._sources.annotated import AnnotatedSource, chosen_split
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.folders import IMAGE_SUFFIXES, Remembering, files_under, having, stem
from recfeed._sources.issues import Issue, quoted
from recfeed._sources.layouts import VocTree, voc_trees
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.objects import DIFFICULT, Collector
from recfeed._sources.strings import Strings, lines_of
from recfeed._sources.voc import voc_xml

_AT_ONCE = 4096  # files, whose objects are Python's until they go into the table
_FLAG = re.compile(r"\s+(-1|0|1)$")  # in the list of one class: whether the image has it


class VOC(AnnotatedSource):
    """Images with an XML file each, as `Boxes`. The classes are the sorted names of all splits.

    VOC counts pixels from 1, so 1 is taken from each coordinate, though never to below 0.

    Args:
        root: holds Annotations and JPEGImages; or the XML files beside their images; or a folder
            of either kind for each year or split.
        split: the name of a list in ImageSets/Main, or of a folder. By default every annotation.

    `Source` describes the other options.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        split: str | None = None,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: int = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            classes=classes,
            mode=mode,
            max_pixels=max_pixels,
            exif=exif,
            storage_options=storage_options,
        )
        self._path = name = validate.path("root", root)
        storage = Remembering(self._storage)
        if not (trees := voc_trees(storage, name)):
            raise FormatError(
                f"{printable(name)} is not a VOC set: it has no XML files, in Annotations or "
                "beside the images. Check the path."
            )
        self._splits = sorted({split for tree in trees for split in tree.splits})
        self._split = chosen_split(name, split, self._splits)
        reader = _Reader(storage, name)
        for tree in trees:
            reader.read(tree, self._split)
        if not reader.paths:
            raise FormatError(f"{printable(name)}: its split {split!r} lists no images.")
        if not reader.has_images:
            raise FormatError(
                f"{printable(name)}: the images of its annotations are not there, such as "
                f"{printable(os.fsdecode(reader.paths[0]))}. Put them in JPEGImages."
            )
        table, names = reader.table()
        self._fill(name, reader.paths, table, names, reader.strays)
        self._use_seek_file_beside(absolute(name) + ".voc")


class _Reader:
    def __init__(self, storage: Storage, root: str) -> None:
        self._storage, self._root = storage, root
        self._collector = Collector()
        self._numbers: dict[str, int] = {}
        self._sizes: list[tuple[int, int]] = []
        self._files: list[bytes] = []
        self._problems: dict[int, list[Issue]] = {}
        self.paths: list[bytes] = []
        self.strays: list[Issue] = []
        self.has_images = False

    def read(self, tree: VocTree, split: str | None) -> None:
        """Other splits are read too, for their class names."""
        files = self._by_stem(tree.annotations, (".xml",))
        images = self._by_stem(tree.images, IMAGE_SUFFIXES)
        if split is not None and split not in tree.splits:
            ids = []
        elif listing := tree.splits.get(split or ""):
            rows = lines_of(self._storage.file(join(self._root, listing)))
            ids = [_id_in(row, files) for row in rows]
        else:
            ids = list(files)
        taken, used = set(ids), set()
        others = [name for name in files if name not in taken]
        paths = [
            files.get(n, [posixpath.join(tree.annotations, n + ".xml")])[0] for n in ids + others
        ]
        for row, (path, annotation) in enumerate(self._annotations(paths)):
            for item in annotation.objects:
                self._numbers.setdefault(item.name, len(self._numbers))
            if row < len(ids):
                image = _image_of(ids[row], annotation, images, files)
                self.has_images |= image is not None
                used.add(image)
                self._add(image or posixpath.join(tree.images, ids[row] + ".jpg"), path, annotation)
        if ids and not tree.splits.get(split or ""):
            self.strays += [
                Issue("stray", "the image has no XML file", join(self._root, image))
                for found in images.values()
                for image in found
                if image not in used
            ]

    def table(self) -> tuple[ObjectTable, list[str]]:
        objects, names = self._collector.objects(), sorted(self._numbers)
        # Many tools count from 0, and their 0 is no mistake. What is below it is reported.
        xyxy = np.where(objects.xyxy < 0, objects.xyxy, np.maximum(objects.xyxy - 1, 0))
        sizes, files = np.array(self._sizes, np.int32), Strings(self._files)
        table = ObjectTable(
            objects._replace(xyxy=xyxy), sizes, files, "line {}".format, self._problems
        )
        number_of = {name: number for number, name in enumerate(names)}
        table.renumber([number_of[name] for name in self._numbers])
        return table, names

    def _by_stem(self, folder: str, suffixes: tuple[str, ...]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        if self._storage.is_folder(join(self._root, folder)):
            for name in having(suffixes, files_under(self._storage, join(self._root, folder))):
                found.setdefault(stem(name), []).append(posixpath.join(folder, name))
        return found

    def _annotations(self, paths: list[str]) -> Iterator[tuple[str, voc_xml.Annotation]]:
        for start in range(0, len(paths), _AT_ONCE):
            part = [join(self._root, path) for path in paths[start : start + _AT_ONCE]]
            yield from zip(part, self._storage.each(self._annotation, part), strict=True)

    def _annotation(self, path: str) -> voc_xml.Annotation:
        try:
            return voc_xml.read(self._storage.file(path))
        except FormatError as error:
            return voc_xml.unread(Issue("bad", str(error)))

    def _add(self, image: str, path: str, annotation: voc_xml.Annotation) -> None:
        sample = len(self.paths)
        self.paths.append(os.fsencode(image))
        self._files.append(os.fsencode(path))
        self._sizes.append((annotation.height, annotation.width))
        if annotation.problems:
            self._problems[sample] = annotation.problems
        for item in annotation.objects:
            flags = DIFFICULT * item.difficult
            self._collector.add(sample, item[1:5], self._numbers[item.name], flags, item.line)


def _id_in(row: str, known: Mapping[str, Any]) -> str:
    """People also list file names and whole paths."""
    plain = _FLAG.sub("", row).replace("\\", "/").replace("\0", "?")
    first = plain.split()[0] if plain.strip() else plain
    forms = [row, plain, stem(plain), *(stem(os.path.basename(path)) for path in (plain, first))]
    return next((form for form in forms if form in known), plain)


def _image_of(
    name: str,
    annotation: voc_xml.Annotation,
    images: Mapping[str, list[str]],
    annotated: Mapping[str, Any],
) -> str | None:
    """The image of the same stem. <filename> is often left as it was when files are renamed."""
    declared = os.path.basename(annotation.filename.replace("\\", "/"))
    other = posixpath.join(os.path.dirname(name), stem(declared))
    found = images.get(name) or images.get(stem(name))  # the second for 1.jpg.xml
    if not found and other not in annotated:
        found = images.get(other)
    if not found:
        return None
    exact = [path for path in found if os.path.basename(path) == declared]
    if len(found) > 1 and not exact:
        listing = " and ".join(map(quoted, found[:2]))
        text = f"it may describe either of {listing}. Name one in its <filename>"
        annotation.problems.append(Issue("bad", f"the annotation {quoted(name)}: {text}"))
    return (exact or found)[0]
