"""Moves rows of `[xmin, ymin, xmax, ymax, anything...]`, into a copy. Sizes are (width, height)."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed.compat import _absent
from recfeed.compat.gluoncv._labels import checked_rows

__all__ = ["crop", "flip", "resize", "translate"]
__getattr__ = _absent.attributes(__name__)


def crop(bbox: Any, crop_box: Any = None, allow_outside_center: bool = True) -> NDArray[Any]:
    """The boxes as `crop_box`, (x, y, width, height), shows them. None there means no limit."""
    rows = checked_rows("bbox", bbox).copy()
    window = [None] * 4 if crop_box is None else validate.items("crop_box", crop_box, (4,))
    if all(value is None for value in window):
        return rows
    x, y, width, height = window
    origin = np.array((x or 0, y or 0), float)
    size = np.array((width or np.inf, height or np.inf))
    corners = rows[:, :4].reshape(-1, 2, 2) - origin
    clipped = np.minimum(np.maximum(corners, 0), size)
    is_kept = clipped[:, 0] < clipped[:, 1]
    if not allow_outside_center:
        centres = (corners[:, 0] + corners[:, 1]) / 2
        is_kept &= (centres >= 0) & (centres < size)
    rows[:, :4] = clipped.reshape(-1, 4)
    return rows.compress(is_kept.all(1), 0)


def flip(bbox: Any, size: Any, flip_x: bool = False, flip_y: bool = False) -> NDArray[Any]:
    rows = checked_rows("bbox", bbox).copy()
    for axis, side in enumerate(validate.items("size", size, (2,))):
        if (flip_x, flip_y)[axis]:
            rows[:, axis:4:2] = side - rows[:, axis:4:2][:, ::-1]
    return rows


def resize(bbox: Any, in_size: Any, out_size: Any) -> NDArray[np.float64]:
    rows = checked_rows("bbox", bbox).astype(np.float64)
    old, new = validate.items("in_size", in_size, (2,)), validate.items("out_size", out_size, (2,))
    rows[:, :4] *= (new[0] / old[0], new[1] / old[1]) * 2
    return rows


def translate(bbox: Any, x_offset: float = 0, y_offset: float = 0) -> NDArray[Any]:
    rows = checked_rows("bbox", bbox).copy()
    rows[:, :4] += (x_offset, y_offset) * 2
    return rows
