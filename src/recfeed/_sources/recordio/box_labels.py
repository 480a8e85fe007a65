"""MXNet's detection label: two widths, the rest of a header, and a row for each object.

The label that recfeed writes has a mark in its header. MXNet ignores EXIF, so its corners are those
of the picture as it is stored, and the header says how to rotate them with the upright picture.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.targets import Boxes
from recfeed._sources.objects import MAX_FRACTION

FILLER = -1  # the class of a row that stands for no object


def has_layout(vector: NDArray[Any]) -> bool:
    """There may be no objects."""
    if len(vector) < 2:
        return False
    header, step = vector[:2].tolist()
    if not (header.is_integer() and step.is_integer() and 2 <= header <= len(vector) and step >= 5):
        return False
    return bool((len(vector) - header) % step == 0 and step < 2**16)


def rows_of(vector: NDArray[Any]) -> NDArray[Any]:
    return vector[int(vector[0]) :].reshape(-1, int(vector[1]))


def in_pixels(rows: NDArray[Any]) -> bool:
    """Whether the boxes are too large to be fractions."""
    return bool((rows[:, 3:5] > MAX_FRACTION).all(1).any())


MARK = 0x726601  # "rf", and the version
_HEADER = 6  # its own width, an object's, the picture's width and height, MARK, the orientation
_OBJECT = 7  # class, left, top, right, bottom, difficult, crowd
_MAX_CLASS = 2**24


def packed_label(
    boxes: Boxes, height: int, width: int, orientation: int = 1
) -> NDArray[np.float32]:
    """`boxes` and the size are the stored picture's. Readers are to undo `orientation`.

    Raises ValueError for boxes that would not come back as they are.
    """
    if added := sorted(vars(boxes).keys() - {"xyxy", "labels", "difficult", "crowd"}):
        raise ValueError(f"its boxes have the field {added[0]!r}, which a .rec has no place for")
    corners = np.asarray(boxes.xyxy, np.float64).reshape(-1, 4)
    boxes = Boxes(boxes.xyxy, boxes.labels, boxes.difficult, boxes.crowd)
    if (outside := boxes.labels[(boxes.labels < 0) | (boxes.labels > _MAX_CLASS)]).size:
        raise ValueError(
            f"a box has the class {outside[0]}, and RecordIO holds those from 0 to "
            f"{_MAX_CLASS:,}. Number the classes from 0"
        )
    fractions = corners / [width, height, width, height]
    objects = np.column_stack([boxes.labels, fractions, boxes.difficult, boxes.crowd])
    if not len(objects):  # MXNet and GluonCV refuse a label with none
        objects = np.full((1, _OBJECT), -1)
    header = [_HEADER, _OBJECT, width, height, MARK, orientation]
    return np.concatenate([header, objects.ravel()]).astype(np.float32)


def is_packed(vector: NDArray[Any]) -> bool:
    return len(vector) > _HEADER and vector[[0, 1, 4]].tolist() == [_HEADER, _OBJECT, MARK]
