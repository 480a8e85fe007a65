"""How MXNet reads a new shape, and the axes of a reduction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from recfeed._core.errors import ConfigError

_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def integers(given: Any) -> list[int]:
    """One number, or several."""
    return [int(number) for number in np.ravel(given)]


def reshaped(shape: Sequence[int], codes: Sequence[int], reverse: bool) -> list[int]:
    """Turn the codes of MXNet's `reshape` into a shape for NumPy's, which may still hold a -1."""
    step = -1 if reverse else 1
    sides, left, new = list(shape[::step]), list(codes[::step]), []
    place = None  # of the -1 among the codes
    try:
        while left:
            code = left.pop(0)
            if code == _KEEP:
                new.append(sides.pop(0))
            elif code == _KEEP_REST:
                new += sides
                sides = []
            elif code == _MERGE:
                new.append(sides.pop(0) * sides.pop(0))
            elif code == _SPLIT:
                side, first, second = sides.pop(0), left.pop(0), left.pop(0)
                first = side // second if first == _INFER else first
                new += [first, side // first if second == _INFER else second]
            else:
                if code == _INFER:
                    place = len(codes) - len(left) - 1
                new.append(code)
                del sides[:1]
    except (IndexError, ZeroDivisionError):
        new = [_SPLIT]
    if min(new, default=0) < _INFER:
        raise ConfigError(f"An array of shape {tuple(shape)} cannot be reshaped by {tuple(codes)}.")
    # MXNet writes the inferred side to that place, even if earlier codes have moved the side.
    if place is not None and new[place : place + 1] == [1]:
        raise ConfigError(
            f"In the shape {tuple(codes)}, MXNet would infer another side than the one marked -1. "
            "Write that side out."
        )
    return new[::step]


def reduced_axes(ndim: int, axis: Any, exclude: bool) -> tuple[int, ...]:
    """No axis, or an empty tuple, means all of them."""
    every = range(ndim)
    if axis is None or not (given := integers(axis)):
        return tuple(every)
    if not all(-ndim <= number < ndim for number in given):
        raise ConfigError(f"axis={axis} is out of range for an array with {ndim} axes.")
    named = [every[number] for number in given]
    return tuple(number for number in every if number not in named) if exclude else tuple(named)
