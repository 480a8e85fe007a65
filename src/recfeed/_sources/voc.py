"""A PASCAL VOC set as a source, and the parser of its XML."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._io import File, Storage, absolute, join
from recfeed._sources.annotated import AnnotatedSource
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.classes import class_name
from recfeed._sources.folders import IMAGE_SUFFIXES, Remembering, files_under, having, stem
from recfeed._sources.issues import Issue, quoted
from recfeed._sources.layouts import VocTree, voc_trees
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.objects import (
    DIFFICULT,
    MAX_DEPTH,
    MAX_IMAGE_ANNOTATION_BYTES,
    Collector,
    coordinate,
    limit_size,
    side,
)
from recfeed._sources.splits import chosen_split
from recfeed._sources.strings import Strings, lines_of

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
        value_range: Sequence[float] | None = None,
        background: int | Sequence[int] | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._take_source_options(
            classes, mode, max_pixels, exif, value_range, background, storage_options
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
        self._use_seek_file_beside(absolute(name) + ".voc", self._split)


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

    def _annotations(self, paths: list[str]) -> Iterator[tuple[str, Annotation]]:
        for start in range(0, len(paths), _AT_ONCE):
            part = [join(self._root, path) for path in paths[start : start + _AT_ONCE]]
            yield from zip(part, self._storage.each(self._annotation, part), strict=True)

    def _annotation(self, path: str) -> Annotation:
        try:
            return read(self._storage.file(path))
        except FormatError as error:
            return unread(Issue("bad", str(error)))

    def _add(self, image: str, path: str, annotation: Annotation) -> None:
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
    annotation: Annotation,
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


_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_YES, _NO = ("1", "1.0", "true", "yes"), ("0", "0.0", "false", "no", "", "unspecified", "none")


class Object(NamedTuple):
    """One box. Its corners are as written: VOC counts pixels from 1."""

    name: str
    xmin: float
    ymin: float
    xmax: float
    ymax: float
    difficult: bool
    line: int


class Annotation(NamedTuple):
    width: int  # or 0
    height: int
    filename: str
    objects: list[Object]
    problems: list[Issue]  # what could not be read


def read(file: File) -> Annotation:
    try:
        limit_size(file, MAX_IMAGE_ANNOTATION_BYTES, "the annotation of one image")
        root = _XmlParser().tree(file.read())
    except FormatError as error:
        return unread(Issue("bad", str(error)))
    except _RefusedError as error:
        return unread(Issue("bad", error.args[0], file.path, f"line {error.args[1]}"))
    objects, problems = [], []
    for element in root.iter("object"):
        try:
            objects += _objects(element)
        except ValueError as error:
            problems.append(Issue("bad", str(error), file.path, f"line {element.get('line')}"))
    # Skipping a box in some other element would give an image with no objects.
    if not problems and len(objects) < len(_boxes_outside_parts(root)):
        problems.append(Issue("bad", "it has a <bndbox> that is in no <object>", file.path))
    width, height = (side(root.findtext(f"size/{name}")) for name in ("width", "height"))
    return Annotation(width, height, root.findtext("filename", "").strip(), objects, problems)


def unread(problem: Issue) -> Annotation:
    return Annotation(0, 0, "", [], [problem])


def _boxes_outside_parts(root: Element) -> set[Element]:
    """A person's head and hands have boxes too, which are not objects."""
    return set(root.iter("bndbox")).difference(root.iterfind(".//part/bndbox"))


def _objects(element: Element) -> list[Object]:
    if not (name := class_name(element.findtext("name", ""))):
        raise ValueError("the object has no <name>")
    if not (boxes := element.findall("bndbox")):
        raise ValueError(f"the object {quoted(name)} has no <bndbox>")
    difficult = element.findtext("difficult", "").strip().lower()
    if difficult not in _YES + _NO:
        raise ValueError(f"its <difficult>, {quoted(difficult)}, is neither 0 nor 1")
    found = []
    for box in boxes:
        corners: list[Any] = []
        for corner in _CORNERS:
            if len(given := box.findall(corner)) != 1:
                raise ValueError(f"its <bndbox> has {len(given)} <{corner}>, where it needs one")
            corners.append(coordinate(f"<{corner}>", (given[0].text or "").strip()))
        line = int(element.attrib["line"])
        found.append(Object._make((name, *corners, difficult in _YES, line)))
    return found


class _RefusedError(Exception):
    """Why the file is refused. `args` holds the reason and the line."""


class _XmlParser:
    """ElementTree's own parser has no line numbers, and no way to refuse entities or depth."""

    def __init__(self) -> None:
        self._builder = TreeBuilder()
        self._depth = 0
        self._encoding: str | None = None
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.XmlDeclHandler = self._declared
        self._expat.EntityDeclHandler = self._expat.SkippedEntityHandler = self._entity
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._builder.data

    def tree(self, data: bytes | str) -> Element:
        try:
            self._expat.Parse(data, True)
        except expat.ExpatError as error:
            reason = f"it is not well-formed XML ({expat.ErrorString(error.code)})"
            advice = "Fix it, and save it as UTF-8"
            raise _RefusedError(f"{reason}. {advice}", error.lineno) from None
        except (ValueError, LookupError):  # expat leaves encodings such as GBK to its caller
            try:
                assert isinstance(data, bytes)
                return _XmlParser().tree(data.decode(str(self._encoding)))
            except (ValueError, LookupError):
                reason = f"it is not in the encoding that it declares, {quoted(self._encoding)}"
                raise _RefusedError(f"{reason}. Save it as UTF-8", 1) from None
        finally:
            del self._expat  # its handlers refer back to this object
        return self._builder.close()

    def _declared(self, version: str, encoding: str | None, standalone: int) -> None:
        self._encoding = encoding

    def _entity(self, name: str, *details: Any) -> None:
        self._refuse(f"it has the XML entity {quoted(name)}, and none is allowed. Write it out")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2].lower()
        if not self._depth and tag != "annotation":
            self._refuse(f"its outer element is {quoted(tag)}, where VOC has 'annotation'")
        self._depth += 1
        if self._depth > MAX_DEPTH:
            self._refuse(f"it nests elements deeper than the limit of {MAX_DEPTH}")
        line = {"line": str(self._expat.CurrentLineNumber)} if tag == "object" else {}
        self._builder.start(tag, line)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._builder.end(tag.rpartition(":")[2].lower())

    def _refuse(self, reason: str) -> None:
        raise _RefusedError(reason, self._expat.CurrentLineNumber)
