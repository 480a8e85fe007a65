"""Takes a mask through a plan's geometry, by nearest neighbour."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recfeed._core import kernels
from recfeed._core._native import Status
from recfeed._core.plan import Plan
from recfeed._core.targets import Mask

Move: TypeAlias = tuple[str, tuple[Any, ...]]  # as `Plan.moves` gives it


def moved(mask: Mask, moves: Sequence[Move]) -> Mask:
    array = np.ascontiguousarray(mask.array)
    height, width, *channels = array.shape
    fill = np.full(channels, mask.fill, array.dtype)
    if fill.nbytes in (1, 3, 4):
        return Mask._of(_as_pixels(array, fill, moves), mask.fill)
    # A value too wide to pass for a pixel is looked up by its place.
    places = np.arange(height * width, dtype=np.int32).reshape(height, width)
    places = _as_pixels(places, np.array(-1, np.int32), moves)
    values = array.reshape(height * width, *channels).take(places, axis=0)
    values[places < 0] = fill
    return Mask._of(values, mask.fill)


def _as_pixels(array: NDArray[Any], fill: NDArray[Any], moves: Sequence[Move]) -> NDArray[Any]:
    """Each byte of a value is a channel. Nearest neighbours are copied, so the bytes stay whole."""
    pixels = array.reshape(*array.shape[:2], -1).view(np.uint8)
    levels = tuple(fill.tobytes())
    plan = Plan(*pixels.shape)
    style = {"pad": (levels,), "resize": ("nearest",), "warp": ("nearest", levels)}
    for verb, arguments in moves:
        getattr(plan, verb)(*arguments, *style.get(verb, ()))
    result = np.empty((plan.height, plan.width, *fill.shape), array.dtype)
    images = result.reshape(1, plan.height, plan.width, -1).view(np.uint8)
    renderer = kernels.renderer()
    if (status := renderer.render_pixels(pixels, plan.numbers, images, 0, True)) is not Status.ok:
        raise kernels.fault_of(status)
    return result
