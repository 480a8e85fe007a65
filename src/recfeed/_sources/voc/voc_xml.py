"""PASCAL VOC's XML: the objects of one image."""

from __future__ import annotations

from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from recfeed._core.errors import FormatError
from recfeed._io import File
from recfeed._sources.issues import Issue, quoted
from recfeed._sources.objects import (
    MAX_DEPTH,
    MAX_IMAGE_ANNOTATION_BYTES,
    class_name,
    coordinate,
    limit_size,
    side,
)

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
