"""Converts a target to the numbers that a record stores."""

from __future__ import annotations

import copy
import reprlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.targets import Boxes, Mask
from recfeed._sources import rotation
from recfeed._sources.recordio import packed_boxes

_LAST_EXACT = 2**24


def stored_label(target: Any) -> float | NDArray[np.float32]:
    """Convert to a float or a float32 vector. Raises ValueError if that would change `target`."""
    if type(target) is int and abs(target) <= _LAST_EXACT:
        return float(target)
    values = _numbers(target)
    with np.errstate(over="ignore", invalid="ignore"):
        stored = values.astype(np.float32)
        # Rounding a measurement is expected; changing a class or an id is not.
        is_whole = values.dtype.kind != "f" or (values == np.floor(values)) & (abs(values) <= 2**53)
        changed = np.where(
            is_whole, stored.astype(values.dtype) != values, np.isinf(stored) != np.isinf(values)
        )
    if changed.any():
        given = str(values[changed].flat[0]).removesuffix(".0")
        raise ValueError(
            f"RecordIO stores labels as float32, which would change {given} to "
            f"{float(stored[changed].flat[0]):.0f}. Number the classes from 0"
        )
    return stored if stored.ndim else float(stored)


def box_label(boxes: Boxes, height: int, width: int, turn: int) -> NDArray[np.float32]:
    """Encode `boxes`, which fit the picture once the EXIF orientation `turn` is undone.

    `height` and `width` are those of the picture as it is stored.
    """
    if turn != 1:
        boxes = copy.copy(boxes)
        boxes.xyxy = rotation.to_stored(np.asarray(boxes.xyxy, np.float64), turn, height, width)
    return packed_boxes.label(boxes, height, width, turn)


def rounding_of(target: Any) -> str | None:
    """Describe how float32 rounds a target that `stored_label` takes, if six decimals show it."""
    if type(target) is int or (values := np.atleast_1d(target)).dtype != np.float64:
        return None
    stored = values.astype(np.float32)
    with np.errstate(invalid="ignore"):
        differs = (abs(stored - values) > 1e-6) | ((stored == 0) & (values != 0))
    for value, kept in zip(values[differs].tolist(), stored[differs], strict=True):
        if float(str(kept)) != value:  # 1234.56 is printed as 1234.56 again
            return f"{value!r} to {kept!s}"
    return None


def _numbers(target: Any) -> NDArray[Any]:
    parts = target.values() if isinstance(target, dict) else target
    if any(
        isinstance(part, Mask)
        for part in (parts if isinstance(target, (dict, tuple, list)) else [target])
    ):
        raise ValueError("its target has a mask, which a .rec has no place for")
    try:
        values = np.asarray(target)
    except (TypeError, ValueError, RuntimeError):
        values = np.empty(0)
    if values.dtype.kind not in "biuf" or values.ndim > 1 or values.size == 0:
        raise ValueError(
            f"the target {reprlib.repr(target)} is not a number, a vector of numbers or Boxes"
        )
    return values
