"""Resizes, pads and flips one image of height x width x channels. Sizes are (width, height)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed.compat import _absent
from recfeed.compat.gluoncv import _draws
from recfeed.compat.mxnet import _chance, _drawing, _ops
from recfeed.compat.mxnet import image as _image
from recfeed.compat.mxnet.ndarray import NDArray as MXArray
from recfeed.compat.mxnet.ndarray import _wrap
from recfeed.detection._arrays import as_array

__all__ = [
    "imresize",
    "random_expand",
    "random_flip",
    "random_pca_lighting",
    "resize_contain",
    "resize_long",
    "resize_short_within",
    "ten_crop",
]
__getattr__ = _absent.attributes(__name__)

_Placed = tuple[MXArray, tuple[int, int, int, int]]


def _checked(src: Any) -> NDArray[Any]:
    with _drawing.faults_of("src"):
        _drawing.plan_for(image := as_array("src", src))
    return image


def imresize(src: Any, w: int, h: int, interp: int = 1) -> MXArray:
    return _image.imresize(_checked(src), w, h, interp)


def resize_long(src: Any, size: int, interp: int = 2) -> MXArray:
    side, sides = validate.integer("size", size, 1), _checked(src).shape[:2]
    height, width = (max(side * old // max(sides), 1) for old in sides)
    return imresize(src, width, height, interp)


def resize_short_within(
    src: Any, short: int, max_size: int, mult_base: int = 1, interp: int = 2
) -> MXArray:
    """The shorter side becomes `short`, unless the longer would pass `max_size`.

    Both are then rounded to a multiple of `mult_base`.
    """
    unit = validate.integer("mult_base", mult_base, 1)
    limits = validate.real("short", short, 1), validate.real("max_size", max_size, unit)
    height, width = _size_within(_checked(src).shape[:2], *limits, unit)
    return imresize(src, width, height, interp)


def _size_within(sides: Sequence[int], short: float, longest: float, unit: int = 1) -> list[int]:
    scale = short / min(sides)
    if round(scale * max(sides) / unit) * unit > longest:
        scale = longest // unit * unit / max(sides)
    return [max(round(side * scale / unit), 1) * unit for side in sides]


def random_pca_lighting(src: Any, alphastd: float, eigval: Any = None, eigvec: Any = None) -> Any:
    """Add AlexNet's noise to a float image, in place. The defaults are ImageNet's components."""
    if validate.real("alphastd", alphastd) <= 0:
        return src
    if _checked(src).dtype.kind != "f":
        raise ConfigError("random_pca_lighting needs floats. Pass src.astype('float32').")
    values = np.asarray(_ops.EIGENVALUES if eigval is None else eigval)
    vectors = np.asarray(_ops.EIGENVECTORS if eigvec is None else eigvec)
    rng = _chance.generator()
    src += vectors @ (values * [alphastd * rng.normal() for _ in range(3)])
    return src


def _on_canvas(image: NDArray[Any], place: _ops.Window, fill: Any) -> MXArray:
    top, left, height, width = place
    if height * width > DEFAULT_MAX_PIXELS:
        raise ConfigError(
            f"The canvas would be {height} x {width} pixels, and the limit is "
            f"{DEFAULT_MAX_PIXELS:,}."
        )
    canvas = np.empty((height, width, image.shape[2]), image.dtype)
    canvas[...] = np.array(validate.items("fill", fill, {1, image.shape[2]}))
    canvas[top : top + image.shape[0], left : left + image.shape[1]] = image
    return _wrap(canvas)


def random_expand(
    src: Any, max_ratio: float = 4, fill: Any = 0, keep_ratio: bool = True
) -> _Placed:
    """The image somewhere on a larger canvas; and its x and y, with the canvas's size."""
    image, most = _checked(src), max(validate.real("max_ratio", max_ratio), 1)
    place = _draws.canvas(image.shape[0], image.shape[1], _chance.generator(), most, keep_ratio)
    top, left, height, width = place
    return _on_canvas(image, place, fill), (left, top, width, height)


def random_flip(
    src: Any, px: float = 0, py: float = 0, copy: bool = False
) -> tuple[MXArray, tuple[bool, bool]]:
    """The image, and whether it was flipped left to right and top to bottom."""
    image, rng = _checked(src), _chance.generator()
    flip_x = rng.random() < validate.real("px", px, 0, 1)
    flip_y = rng.random() < validate.real("py", py, 0, 1)
    if flip_x or flip_y or copy:
        image = image[:: -1 if flip_y else 1, :: -1 if flip_x else 1].copy()
    return _wrap(image), (flip_x, flip_y)


def resize_contain(src: Any, size: Any, fill: Any = 0) -> _Placed:
    """The image, shrunk if need be, in the middle of a canvas; and its x, y, width and height."""
    image, (height, width) = _checked(src), _ops.checked_size("size", size)
    scale = min(height / image.shape[0], width / image.shape[1], 1)
    rows, columns = (max(int(side * scale), 1) for side in image.shape[:2])
    top, left = (height - rows) // 2, (width - columns) // 2
    canvas = _on_canvas(imresize(image, columns, rows), (top, left, height, width), fill)
    return canvas, (left, top, columns, rows)


def ten_crop(src: Any, size: Any) -> MXArray:
    """The centre, top left, bottom left, top right and bottom right; then their mirror images."""
    image, (height, width) = _checked(src), _ops.checked_size("size", size)
    down, across = image.shape[0] - height, image.shape[1] - width
    if min(down, across) < 0:
        raise ConfigError(f"size={size!r} does not fit in an image of {image.shape[1::-1]}.")
    corners = [(down // 2, across // 2), (0, 0), (down, 0), (0, across), (down, across)]
    crops = np.stack([image[y : y + height, x : x + width] for y, x in corners])
    return _wrap(np.concatenate([crops, crops[:, :, ::-1]]))
