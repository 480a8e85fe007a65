"""The boxes of a whole data set in flat arrays, and what their parsers share."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable
from recfeed._io import File
from recfeed._sources.issues import quoted

DIFFICULT, CROWD, MUST_SCALE = 1, 2, 4  # flags
MAX_COORDINATE = 2**31 - 1
MAX_IMAGE_ANNOTATION_BYTES = 16 << 20  # of a file that describes one image
MAX_DEPTH = 64
# Sloppy fractions do pass 1. Past this they are pixels.
MAX_FRACTION = 2.0


class Objects(NamedTuple):
    """A row for each box."""

    images: NDArray[np.int32]
    xyxy: NDArray[np.float32]
    labels: NDArray[np.int32]
    flags: NDArray[np.uint8]
    marks: NDArray[np.int64]  # by which a person finds the box in its file, such as its line

    def take(self, rows: NDArray[Any]) -> Objects:
        return Objects._make(column[rows] for column in self)


class Collector:
    """Python objects would take ten times the memory of these arrays."""

    def __init__(self) -> None:
        self._images, self._xyxy, self._labels = array("i"), array("f"), array("i")
        self._flags, self._marks = array("B"), array("q")

    def add(self, image: int, xyxy: Sequence[float], label: int, flags: int, mark: int) -> None:
        self._images.append(image)
        self._xyxy.extend(xyxy)
        self._labels.append(label)
        self._flags.append(flags)
        self._marks.append(mark)

    def objects(self) -> Objects:
        return Objects(
            np.asarray(self._images),
            np.asarray(self._xyxy).reshape(-1, 4),
            np.asarray(self._labels),
            np.asarray(self._flags),
            np.asarray(self._marks),
        )


def coordinate(name: str, value: Any) -> float:
    """From a number or its text. Raises `ValueError` with the reason."""
    try:
        # Python alone reads 1_0 as ten, and true as one.
        if isinstance(value, bool) or (isinstance(value, str) and "_" in value):
            raise ValueError
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"its {name}, {quoted(value)}, is not a number") from None
    if not abs(number) <= MAX_COORDINATE:
        raise ValueError(f"its {name}, {quoted(value)}, is no place in a picture")
    return number


def side(value: Any) -> int:
    """An image's declared height or width, or 0. The image itself has the last word."""
    try:
        return max(round(coordinate("size", value)), 0)
    except ValueError:
        return 0


def limit_size(file: File, limit: int, what: str) -> None:
    if file.size > limit:
        raise FormatError(
            f"{printable(file.path)} has {file.size:,} bytes, and the limit for {what} is "
            f"{limit:,}. Check that it is the right file."
        )
