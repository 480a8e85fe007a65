"""`mx.image` neither rounds nor clamps colours, so each change of them is an affine map."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SAME = np.eye(3)
GREY = np.array([0.299, 0.587, 0.114])
_TO_YIQ = np.array([GREY, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])
_NO_SHIFT = np.zeros(3)


class ColourMap(NamedTuple):
    """A pixel becomes `matrix @ rgb + shift`, plus `grey_share` of the image's mean grey."""

    matrix: NDArray[np.float64]
    shift: NDArray[np.float64] = _NO_SHIFT
    grey_share: float = 0


def saturation(factor: float) -> NDArray[np.float64]:
    matrix: NDArray[np.float64] = factor * SAME + (1 - factor) * GREY
    return matrix


def hue(half_turns: float) -> NDArray[np.float64]:
    cosine, sine = math.cos(math.pi * half_turns), math.sin(math.pi * half_turns)
    turn = np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]])
    matrix: NDArray[np.float64] = _FROM_YIQ @ turn @ _TO_YIQ
    return matrix


def needs_mean(maps: Sequence[ColourMap]) -> bool:
    return any(each.grey_share for each in maps)


def joined(maps: Sequence[ColourMap], image: NDArray[Any] | None = None) -> NDArray[np.float64]:
    """The maps in turn, as 3 x 4 with the shift last. `image` is read if they need its mean."""
    mean = _mean_colour(image) if image is not None and needs_mean(maps) else _NO_SHIFT
    matrix, shift = SAME, _NO_SHIFT
    for each in maps:
        grey = each.grey_share and each.grey_share * GREY @ (matrix @ mean + shift)
        matrix, shift = each.matrix @ matrix, each.matrix @ shift + each.shift + grey
    return np.concatenate([matrix, shift[:, None]], axis=1)


def applied(maps: Sequence[ColourMap], image: NDArray[Any]) -> NDArray[Any]:
    """A new image of floats. One with a single channel counts as grey."""
    if image.shape[2] == 1:
        return applied(maps, image.repeat(3, 2))[..., :1].copy()
    dtype = image.dtype if image.dtype.kind == "f" else np.dtype(np.float32)
    colours = joined(maps, image).astype(dtype)
    # A row at a time: NumPy is slow along an axis of 3, and BLAS starts threads for a whole image.
    result: NDArray[Any] = image.astype(dtype, copy=False) @ colours[:, :3].T.copy()
    result.reshape(len(result), -1)[...] += np.tile(colours[:, 3], image.shape[1])
    return result


def _mean_colour(image: NDArray[Any]) -> NDArray[np.float64]:
    total = np.uint32 if image.dtype == np.uint8 else np.float64
    columns = image.reshape(len(image), -1).sum(0, total)
    mean: NDArray[np.float64] = columns.reshape(-1, 3).mean(0) / len(image)
    return mean
