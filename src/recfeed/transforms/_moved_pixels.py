"""Notices a function that moves the pixels of an image whose target cannot follow.

Colours, blur, noise and erasing leave a picture's details where they were. After a mirror, a turn,
a shift or a zoom, the details are found somewhere else.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from recfeed._core import global_generators
from recfeed._core.arrays import as_numpy, size_of

Plane = NDArray[np.float32]

MOVED = (
    "has moved the image's pixels, and its target cannot follow a plain callable. Use a built-in "
    "step, or T.Map, which gets the target too"
)

_SIDE = 48  # pictures are compared at about this size
_PATCH = 10
_UNMOVED = 0.6  # a correlation of two whole pictures that ends the search
_SAME = 0.8  # a correlation that shows the same detail
_TEST_CALLS = 16  # since the function may move pixels only at random
_FIRST_CALLS, _LATER_CALLS = 128, 31  # a look takes milliseconds, so later only one in so many


class Watcher:
    """Watches one step's calls: the first ones, some later ones, and all once one has moved."""

    def __init__(self) -> None:
        self._calls, self._has_moved = 0, False

    def call(self, function: Callable[[Any], Any], image: Any) -> tuple[Any, bool]:
        """Return `function(image)`, and whether that has the same size but has moved the pixels.

        A real picture can mislead, as when an erased patch looks like another part of it. So a
        suspicion counts only if the function also moves patterns, in which no two parts are alike.
        """
        self._calls += 1
        if not self._has_moved and self._calls > _FIRST_CALLS and self._calls % _LATER_CALLS:
            return function(image), False
        result, has_moved = _call(function, image)
        if has_moved and not self._has_moved:
            # The function may raise for anything but a real picture.
            with global_generators.preserved(), contextlib.suppress(Exception):
                patterns = (_pattern_like(image, seed) for seed in range(_TEST_CALLS))
                self._has_moved = sum(_call(function, each)[1] for each in patterns) > 1
        return result, has_moved and self._has_moved


def _call(function: Callable[[Any], Any], image: Any) -> tuple[Any, bool]:
    before = _details(image, size := size_of(image))  # the function may change the image in place
    result = function(image)
    after = None if before is None else _details(result, size)
    return result, before is not None and after is not None and _has_moved(before, after)


def _details(image: Any, size: tuple[int, int]) -> Plane | None:
    """A small grey copy without its smooth shades. None unless it is a picture of that size."""
    array = as_numpy(image)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "buif":
        return None
    if array.ndim == 3 and array.shape[:2] != size:
        array = np.moveaxis(array, 0, 2)
    if array.ndim not in (2, 3) or array.shape[:2] != size or min(size) < _PATCH + 4:
        return None
    grey = np.atleast_3d(array)
    for axis, side in enumerate(size):
        # Up to 4 x 4 pixels stand for each cell, placed alike from both ends.
        each = max(min(side // _SIDE, 4), 1)
        count = each * min(side, _SIDE)
        grey = grey.take(((np.arange(count) + 0.5) * side / count).astype(np.intp), axis)
        grey = np.add.reduceat(grey, range(0, count, each), axis, np.float32)
    plane = np.nan_to_num(grey[..., :3].sum(axis=2, dtype=np.float32), posinf=0, neginf=0)
    near = _blurred(plane)
    details: Plane = near[1:-1, 1:-1] - _blurred(near)
    return details


def _blurred(plane: Plane) -> Plane:
    rows = plane[:-2] + 2 * plane[1:-1] + plane[2:]
    blurred: Plane = (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:]) / 16
    return blurred


def _unit(patches: Plane) -> Plane:
    """Each as a row, so that the product of two is their correlation."""
    rows = patches.reshape(len(patches), -1)
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))
    unit: Plane = rows / np.maximum(lengths, np.float32(1e-12))[:, None]
    return unit


def _has_moved(before: Plane, after: Plane) -> bool:
    """Whether more patches of `after` come from another place, or are turned, than have stayed."""
    if abs(np.prod(_unit(np.stack([before, after])), axis=0).sum()) > _UNMOVED:
        return False
    rows, columns = (np.linspace(0.27, 0.73, 3) * (side - 1) for side in after.shape)
    points = (columns + 1j * rows[:, None]).reshape(-1, 1, 1) + _forms()
    patches = _unit(_sampled(after, points).reshape(-1, _PATCH, _PATCH))
    patches = patches.reshape(points.shape)
    in_place = abs((patches[:, 0] * _unit(_sampled(before, points[:, 0]))).sum(axis=1))
    others = _unit(sliding_window_view(before, (_PATCH, _PATCH)).reshape(-1, _PATCH, _PATCH))
    # A matrix product would start the threads of NumPy's BLAS in every worker.
    best = np.einsum("ijk,lk->ijl", patches, others).max(axis=(1, 2))
    found = (best > np.maximum(_SAME, in_place + 0.2)).sum()
    return bool(found > max((in_place > _SAME).sum(), 2))


@functools.cache
def _forms() -> NDArray[np.complex128]:
    """The points of a patch about its centre, as x + iy: plain, turned, zoomed and mirrored."""
    line = np.arange(_PATCH) - (_PATCH - 1) / 2
    plain = (line + 1j * line[:, None]).reshape(-1)
    turns = np.exp(1j * np.radians([*range(0, 46, 15), *range(-45, 0, 15), 90, 180, 270]))
    factors = np.array([*turns, 0.65, 0.8, 1.2, 1.45, 1.75])[:, None]
    return np.concatenate([factors * plain, np.array([1, 1j, -1, -1j])[:, None] * plain.conj()])


def _sampled(plane: Plane, points: NDArray[Any]) -> Plane:
    """Its values at those points, by bilinear interpolation."""
    y = np.clip(points.imag, 0, plane.shape[0] - 1.001)
    x = np.clip(points.real, 0, plane.shape[1] - 1.001)
    top, left = y.astype(np.intp), x.astype(np.intp)
    upper, lower = (
        plane[row, left] * (left + 1 - x) + plane[row, left + 1] * (x - left)
        for row in (top, top + 1)
    )
    values: Plane = (upper * (top + 1 - y) + lower * (y - top)).astype(np.float32)
    return values


def _pattern_like(image: Any, seed: int) -> Any:
    """Random spots, as an image of the same kind and size."""
    from PIL import Image

    array, (height, width) = as_numpy(image), size_of(image)
    cells = [min(side, _SIDE) * 5 // 8 for side in (height, width)]
    spots = Image.fromarray(np.random.default_rng(seed).integers(0, 256, cells, np.uint8))
    pattern = spots.resize((width, height), Image.Resampling.BICUBIC)
    if hasattr(image, "getbands"):
        return pattern.convert(image.mode)
    low, high = float(array.min()), float(array.max())
    plane = np.asarray(pattern) / 255 * (high - low) + low
    is_interleaved = array.ndim == 3 and array.shape[:2] == (height, width)
    values = np.broadcast_to(plane[..., None] if is_interleaved else plane, array.shape)
    values = values.astype(array.dtype, order="C")
    return image.new_tensor(values) if hasattr(image, "new_tensor") else values
