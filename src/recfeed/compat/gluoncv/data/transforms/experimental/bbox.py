"""The random crop of the SSD paper."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from recfeed._core import validate
from recfeed.compat import _absent
from recfeed.compat.gluoncv import _draws
from recfeed.compat.gluoncv._labels import checked_rows
from recfeed.compat.gluoncv.data.transforms.bbox import crop
from recfeed.compat.mxnet import _chance, _ops

__all__ = ["random_crop_with_constraints"]
__getattr__ = _absent.attributes(__name__)

_MAX_TRIALS = 10_000


def random_crop_with_constraints(
    bbox: Any,
    size: Any,
    min_scale: float = 0.3,
    max_scale: float = 1,
    max_aspect_ratio: float = 2,
    constraints: Sequence[Any] | None = None,
    max_trial: int = 50,
) -> tuple[NDArray[Any], tuple[int, int, int, int]]:
    """The boxes that are left, and the window as (x, y, width, height).

    Each constraint is the lowest and the highest IoU that any box may have with a window, or None.
    """
    rows = checked_rows("bbox", bbox)
    low = validate.real("min_scale", min_scale, 1e-6, 1)
    window = _draws.window(
        rows,
        *_ops.checked_size("size", size),
        _chance.generator(),
        (low, validate.real("max_scale", max_scale, low, 1)),
        validate.real("max_aspect_ratio", max_aspect_ratio, 1),
        _draws.OVERLAPS if constraints is None else list(map(_bounds, constraints)),
        validate.integer("max_trial", max_trial, 0, _MAX_TRIALS),
    )
    return _seen_through(rows, window), (window[1], window[0], window[3], window[2])


def _bounds(constraint: Any) -> tuple[float, float]:
    low, high = validate.items("constraints", constraint, (2,))
    return (
        -math.inf if low is None else validate.real("constraints", low),
        math.inf if high is None else validate.real("constraints", high),
    )


def _seen_through(rows: NDArray[Any], window: _ops.Window) -> NDArray[Any]:
    """A window that keeps no box is the whole image, and then nothing changes."""
    top, left, height, width = window
    kept = crop(rows, (left, top, width, height), allow_outside_center=False)
    return kept if len(kept) or top or left else rows
