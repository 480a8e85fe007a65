"""YOLO's text files: the objects of one image."""

from __future__ import annotations

from typing import NamedTuple

from recfeed._core.errors import FormatError
from recfeed._core.text import counted
from recfeed._io import Storage, read_text
from recfeed._sources.issues import Issue, quoted
from recfeed._sources.objects import (
    MAX_FRACTION,
    MAX_IMAGE_ANNOTATION_BYTES,
    coordinate,
    limit_size,
)

MAX_CLASSES = 1_000_000
_MAX_PROBLEMS = 1000  # past these, it is some other kind of file


class Object(NamedTuple):
    label: int
    xyxy: tuple[float, float, float, float]  # as fractions of the upright picture
    line: int
    polygon: str  # the text of the line, unless it was read as a box


def read(
    storage: Storage, path: str, class_count: int | None, keypoint_numbers: int | None
) -> tuple[list[Object], list[Issue]]:
    """Return the objects, and an issue for each line that cannot be read."""
    try:
        limit_size(
            file := storage.file(path), MAX_IMAGE_ANNOTATION_BYTES, "the annotation of one image"
        )
        text = read_text(file)
    except FormatError as error:
        return [], [Issue("bad", str(error))]
    objects, problems = [], []
    for number, row in enumerate(text.split("\n"), 1):
        if fields := row.partition("#")[0].split():
            try:
                xyxy = _corners(fields[1:], keypoint_numbers or 0)
                polygon = "" if keypoint_numbers or len(fields) == 5 else row
                objects.append(Object(_label(fields[0], class_count), xyxy, number, polygon))
            except ValueError as error:
                problems.append(Issue("bad", str(error), file.path, f"line {number}"))
                if len(problems) == _MAX_PROBLEMS:
                    problems.append(Issue("bad", "the rest of it was not read", file.path))
                    break
    return objects, problems


def numbers_in(polygon: str) -> list[float]:
    return list(map(_fraction, polygon.partition("#")[0].split()[1:]))


def _label(field: str, class_count: int | None) -> int:
    label = coordinate("class", field)
    if not label.is_integer() or label < 0:
        raise ValueError(f"its class, {quoted(field)}, is not a whole number from 0")
    if label >= MAX_CLASSES:
        raise ValueError(f"its class is {int(label):,}, and the limit is {MAX_CLASSES:,} classes")
    if class_count is not None and label >= class_count:
        raise ValueError(f"its class is {int(label)}, but the classes are 0 to {class_count - 1}")
    return int(label)


def _fraction(field: str) -> float:
    # Some labelling tools write their language's decimal comma. A fraction has no thousands.
    return coordinate("coordinate", field if "." in field else field.replace(",", "."))


def _corners(fields: list[str], keypoint_numbers: int) -> tuple[float, float, float, float]:
    count = len(fields)
    is_box = count in (4, 4 + keypoint_numbers)
    if not is_box and (keypoint_numbers or count < 6 or count % 2):
        other = f"{keypoint_numbers} more for keypoints" if keypoint_numbers else "a polygon's x y"
        advice = ". If the rest are keypoints, pass kpt_shape=" if count > 6 else ""
        raise ValueError(
            f"it has {counted(count + 1, 'field')}, where a line has, with spaces between, a "
            f"class and then centre x, centre y, width and height, or {other}{advice}"
        )
    values = list(map(_fraction, fields[:4] if is_box else fields))
    if (largest := max(values)) > MAX_FRACTION:
        raise ValueError(
            f"it has the coordinate {largest:g}, but YOLO's are fractions of the image. "
            "Divide them by its width and height"
        )
    if is_box:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
