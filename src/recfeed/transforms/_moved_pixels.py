"""Notices a function that moves the pixels of an image whose target cannot follow.

An exact mirror or quarter turn is certain, and is an error. After any other turn, a shift or a
zoom, the picture's details are found somewhere else. That is only a warning, since motion blur or
an edge filter can look the same.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from recfeed._core import batch_warnings, user_code
from recfeed._core.arrays import as_numpy, size_of

Plane = NDArray[np.float32]

_ADVICE = (
    "its target cannot follow a plain callable. Use a built-in step, or T.Map, which gets the "
    "target too"
)

_GRID = 16  # pixels along each side that show an exact mirror or turn
_MIN_LEVELS = 16  # among those. A plainer picture may become its own mirror image by chance
_SIDE = 48  # details are compared at about this size
_PATCH = 10
_UNMOVED = 0.6  # a correlation of two whole pictures that ends the search
_SAME = 0.8  # a correlation that shows the same detail
_COMPARED_CALLS = 128  # only the first, since a comparison takes milliseconds
# One picture can mislead, as when an erased patch looks like another part. So a call that seems
# to move pixels gains 3 points, any other loses 1, and this many lead to the warning.
_SUSPICIOUS = 12


class Watcher:
    """Watches the calls of one step. It never calls the function a second time."""

    def __init__(self) -> None:
        self._calls = self._points = 0

    def call(self, function: Callable[[Any], Any], image: Any) -> Any:
        """Return `function(image)`. Raises `TypeError` if that is the image mirrored or turned."""
        if (before := _as_picture(image, size := size_of(image))) is None:
            return function(image)
        is_compared = self._calls < _COMPARED_CALLS and self._points < _SUSPICIOUS
        self._calls += is_compared
        # These are copies, since the function may change the image in place.
        grid, details = _grid(before), _details(before) if is_compared else None
        result = function(image)
        if (after := _as_picture(result, size)) is None:
            return result
        name = user_code.name_of(function)
        if _is_mirrored_or_turned(grid, _grid(after)):
            raise TypeError(f"{name} has mirrored or turned the image, and {_ADVICE}")
        if details is not None:
            self._points += 3 if _has_moved(details, _details(after)) else -1
        if self._points >= _SUSPICIOUS:
            batch_warnings.add(
                f"moved by {name}", f"{name} seems to move the image's pixels, and {_ADVICE}."
            )
        return result


def _as_picture(image: Any, size: tuple[int, int]) -> NDArray[Any] | None:
    """As height x width x channels. None unless it is a picture of that size, and not tiny."""
    array = as_numpy(image)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "buif":
        return None
    if array.ndim == 3 and array.shape[:2] != size:
        array = np.moveaxis(array, 0, 2)
    if array.ndim not in (2, 3) or array.shape[:2] != size or min(size) < _GRID or not array.size:
        return None
    return np.atleast_3d(array)


def _grid(picture: NDArray[Any]) -> NDArray[Any]:
    """Some of its pixels, placed alike from both ends of each side."""
    halves = [np.arange(1, _GRID, 2) * side // (2 * _GRID) for side in picture.shape[:2]]
    rows, columns = (
        np.concatenate([half, side - 1 - half[::-1]])
        for half, side in zip(halves, picture.shape, strict=False)
    )
    grid: NDArray[Any] = picture[rows[:, None], columns]
    return grid


def _is_mirrored_or_turned(before: NDArray[Any], after: NDArray[Any]) -> bool:
    if before.shape != after.shape or np.array_equal(before, after):
        return False
    forms = (
        grid[::down, ::across]
        for grid in (before, before.swapaxes(0, 1))
        for down in (1, -1)
        for across in (1, -1)
    )
    if not any(np.array_equal(form, after) for form in forms):
        return False
    # The negative of an even ramp is its mirror image too.
    is_negative = np.ptp(np.add(before, after, dtype=np.float64)) == 0
    return not is_negative and len(np.unique(before)) >= _MIN_LEVELS


def _details(picture: NDArray[Any]) -> Plane:
    """A small grey copy without its smooth shades."""
    for axis, side in enumerate(picture.shape[:2]):
        # Up to 4 x 4 pixels stand for each cell, placed alike from both ends.
        each = max(min(side // _SIDE, 4), 1)
        count = each * min(side, _SIDE)
        picture = picture.take(((np.arange(count) + 0.5) * side / count).astype(np.intp), axis)
        picture = np.add.reduceat(picture, range(0, count, each), axis, np.float32)
    plane = np.nan_to_num(picture[..., :3].sum(axis=2, dtype=np.float32), posinf=0, neginf=0)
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
