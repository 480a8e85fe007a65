"""Converts any framework's arrays to NumPy's, and checks their shapes."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._core.targets import as_numbers

STDS = (0.1, 0.1, 0.2, 0.2)
MAX_ANCHORS = 2**24


def as_array(name: str, value: Any) -> NDArray[Any]:
    if hasattr(value, "asnumpy") and not isinstance(value, np.ndarray):
        value = value.asnumpy()
    elif isinstance(value, np.ndarray) and value.dtype.kind != "V":
        pass  # the name of a dtype is slow to make
    elif str(getattr(value, "dtype", "")).endswith("bfloat16"):  # NumPy has no bfloat16
        value = value.float() if hasattr(value, "float") else value.astype(np.float32)
    return as_numbers(name, value)


def corners_of(name: str, value: Any) -> NDArray[Any]:
    corners = as_array(name, value)
    if corners.shape == (0,):
        return corners.reshape(0, 4)
    if corners.ndim != 2 or corners.shape[1] != 4:
        raise ConfigError(
            f"{name} has shape {corners.shape}, not (n, 4). Give a row of left, top, right and "
            "bottom for each box."
        )
    return corners


def column_of(name: str, value: Any, count: int) -> NDArray[Any]:
    column = as_array(name, value)
    if column.shape not in ((count,), (count, 1)):
        raise ConfigError(
            f"{name} has shape {column.shape}, but there are {count} boxes. "
            "Give one value for each."
        )
    if np.isnan(column).any():
        raise ConfigError(f"{name} holds NaN. If a model gave it, its training has diverged.")
    return column.reshape(count)


def labels_of(name: str, value: Any, count: int) -> NDArray[np.int64]:
    column = column_of(name, value, count)
    with np.errstate(invalid="ignore"):
        labels = column.astype(np.int64)
    if (is_odd := labels != column).any():
        raise ConfigError(
            f"{name} must be whole numbers, not {column[is_odd][0]}. Labels and scores may have "
            "changed places."
        )
    return labels


def checked_anchors(value: Any) -> NDArray[np.float32]:
    """Validate the anchors, and return a copy of shape (A, 4)."""
    given = as_array("anchors", value)
    if given.shape[-1:] != (4,) or given.shape[:-2] not in ((), (1,)) or given.ndim < 2:
        raise ConfigError(
            f"anchors has shape {given.shape}, not (A, 4) or (1, A, 4). "
            "rf.detection.ssd_anchors makes them."
        )
    if not 0 < given.size <= 4 * MAX_ANCHORS:
        raise ConfigError(f"There are {given.size // 4:,} anchors, not 1 to {MAX_ANCHORS:,}.")
    anchors = np.array(given.reshape(-1, 4), np.float32, order="C")
    if not (np.isfinite(anchors).all() and (anchors[:, 2:] > 0).all()):
        raise ConfigError(
            "anchors must be rows of centre x, centre y, width and height, in pixels, but one is "
            "not finite or has no size."
        )
    return anchors


def checked_stds(name: str, value: Any) -> tuple[float, ...]:
    return tuple(validate.real(name, std, 1e-6, 1e6) for std in validate.items(name, value, (4,)))
