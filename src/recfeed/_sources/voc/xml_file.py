"""VOC's XML files: the objects of one image."""

from __future__ import annotations

from typing import Any, NamedTuple

from recfeed._core.errors import FormatError
from recfeed._io import File
from recfeed._sources.classes import class_name
from recfeed._sources.issues import Issue, quoted
from recfeed._sources.objects import (
    MAX_DEPTH,
    MAX_IMAGE_ANNOTATION_BYTES,
    coordinate,
    limit_size,
    side,
)

Element = Any  # lxml's, which has no types

_TOO_DEEP = f"it nests elements deeper than the limit of {MAX_DEPTH}"
_PAST_DEPTH = "/".join("*" * MAX_DEPTH)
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
        root = _tree(file.read())
    except FormatError as error:
        return unread(Issue("bad", str(error)))
    except _RefusedError as error:
        return unread(Issue("bad", error.args[0], file.path, f"line {error.args[1]}"))
    objects, problems = [], []
    for element in root.iter("object"):
        try:
            objects += _objects(element)
        except ValueError as error:
            problems.append(Issue("bad", str(error), file.path, f"line {element.sourceline}"))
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
        found.append(Object._make((name, *corners, difficult in _YES, element.sourceline)))
    return found


class _RefusedError(Exception):
    """Why the file is refused. `args` holds the reason and the line."""


def _tree(data: bytes) -> Element:
    """Parse the file. Its tags lose their namespaces and their capitals."""
    from lxml import etree  # type: ignore[import-untyped,unused-ignore]

    parser = etree.XMLParser(
        resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise _RefusedError(_reason(error.msg or "it is empty"), error.lineno or 1) from None
    doctype: Any = root.getroottree().docinfo.internalDTD
    if doctype is not None:
        for entity in [*doctype.iterentities(), *root.iter(etree.Entity)][:1]:
            reason = f"it has the XML entity {quoted(entity.name)}, and none is allowed"
            raise _RefusedError(f"{reason}. Write it out", 1)
    count = 0
    for element in root.iter():
        count += 1
        if not (tag := element.tag).islower() or tag[0] == "{":
            element.tag = tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        reason = f"its outer element is {quoted(root.tag)}, where VOC has 'annotation'"
        raise _RefusedError(reason, root.sourceline)
    if count > MAX_DEPTH and (deep := root.find(_PAST_DEPTH)) is not None:
        raise _RefusedError(_TOO_DEEP, deep.sourceline)
    return root


def _reason(message: str) -> str:
    """Reword libxml2's own limits, whose messages advise options that the user does not have."""
    message = message.partition(", line ")[0].strip()
    if "Excessive depth" in message:
        return _TOO_DEEP
    if "amplification" in message or "entity reference loop" in message:
        return "it has XML entities, and none is allowed. Write them out"
    if "XML_PARSE_HUGE" in message or "huge" in message:
        return "one of its texts is over the limit of 10,000,000 bytes"
    return f"it is not well-formed XML ({message}). Fix it, and save it as UTF-8"
