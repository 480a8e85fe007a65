"""The random choices of the SSD's transform. Its parts can also be called one by one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.randomness import Rng
from recfeed.compat.mxnet._ops import Window

OVERLAPS = [(least, math.inf) for least in (0.1, 0.3, 0.5, 0.7, 0.9, -math.inf)]

_TO_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])
_SAME = np.eye(3)


def colours(
    rng: Rng,
    brightness: float = 32,
    contrast: Sequence[float] = (0.5, 1.5),
    saturation: Sequence[float] = (0.5, 1.5),
    hue: float = 18,
) -> tuple[NDArray[np.float64], float]:
    """A matrix and a shift, which make a pixel `matrix @ (rgb + shift)`.

    Nothing is clamped between the four changes, so they are one linear map. GluonCV also draws
    whether contrast comes first or last, which makes no difference to a factor.
    """
    shift = rng.uniform(-brightness, brightness) if rng.below(2) else 0
    matrix = _SAME * (rng.uniform(*contrast) if rng.below(2) else 1)
    if rng.below(2):
        factor = rng.uniform(*saturation)
        matrix = (factor * _SAME + (1 - factor) * _TO_YIQ[0]) @ matrix
    if rng.below(2):
        angle = math.pi * rng.uniform(-hue, hue)
        cosine, sine = math.cos(angle), math.sin(angle)
        turn = np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]])
        matrix = _FROM_YIQ @ turn @ _TO_YIQ @ matrix
    return matrix, shift


def canvas(height: int, width: int, rng: Rng, most: float = 4, keep_ratio: bool = True) -> Window:
    """The image's top and left on a larger canvas, and that one's height and width."""
    across = rng.uniform(1, most)
    down = across if keep_ratio else rng.uniform(1, most)
    rows, columns = int(height * down), int(width * across)
    return rng.below(rows - height + 1), rng.below(columns - width + 1), rows, columns


def window(
    rows: NDArray[Any],
    height: int,
    width: int,
    rng: Rng,
    scales: tuple[float, float] = (0.3, 1),
    max_ratio: float = 2,
    overlaps: Sequence[tuple[float, float]] = OVERLAPS,
    tries: int = 50,
) -> Window:
    """native/detection/crop.h has the rules."""
    corners = np.ascontiguousarray(rows[:, :4], np.float32)
    return _native.draw_crop(corners, height, width, scales, max_ratio, overlaps, tries, rng)
