"""Decoding, resizing, cropping and padding one image. Sizes are (width, height)."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core._native import MAX_SIDE
from recfeed._core.errors import ConfigError, printable
from recfeed._core.plan import Plan
from recfeed._io import file_status
from recfeed.compat.mxnet import _chance, _decoding, _drawing, _ops
from recfeed.compat.mxnet.ndarray import NDArray, _wrap

_Cropped = tuple[NDArray, tuple[int, int, int, int]]
# NumPy's names for OpenCV's borders, by number.
_BORDERS: tuple[Any, ...] = ("constant", "edge", "symmetric", "wrap", "reflect")
_ISOLATED = 16  # a flag of OpenCV's, which changes nothing for a whole image


def _decoded(name: str, encoded: bytes, flag: Any, to_rgb: Any) -> NDArray:
    channels = 3 if validate.flag("flag", flag) else 1
    with _drawing.faults_of(name):
        pixels = _decoding.decode(encoded, channels)
    return _wrap(pixels if validate.flag("to_rgb", to_rgb) else _decoding.swap_red_and_blue(pixels))


def _into(out: Any, result: NDArray) -> NDArray:
    return result if out is None else _wrap(result.copyto(out))


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> NDArray:
    """uint8 height x width x 3, or x 1 with `flag=0`. EXIF rotation is ignored."""
    if not isinstance(buf, (bytes, bytearray, memoryview, np.ndarray)):
        raise ConfigError(f"buf must be the bytes of an image file, not a {type(buf).__name__}.")
    encoded = buf.tobytes() if isinstance(buf, np.ndarray) else bytes(buf)
    return _into(out, _decoded("imdecode", encoded, flag, to_rgb))


def imread(
    filename: str | os.PathLike[str], flag: int = 1, to_rgb: bool = True, out: Any = None
) -> NDArray:
    path = validate.path("filename", filename)
    file_status(path)
    with open(path, "rb") as file:
        return _into(out, _decoded(printable(path), file.read(), flag, to_rgb))


def imresize(src: Any, w: int, h: int, interp: int = 1, out: Any = None) -> NDArray:
    size, method = _ops.checked_size("size", (w, h)), _ops.checked_method("interp", interp)
    with _drawing.faults_of("imresize"):
        plan = _drawing.plan_for(image := np.asarray(src))
        _ops.resize(plan, *size, method, _chance.generator())
        return _into(out, _wrap(_drawing.drawn(image, plan)))


def resize_short(src: Any, size: int, interp: int = 2) -> NDArray:
    side, method = (
        validate.integer("size", size, 1, MAX_SIDE),
        _ops.checked_method("interp", interp),
    )
    with _drawing.faults_of("resize_short"):
        plan = _drawing.plan_for(image := np.asarray(src))
        _ops.resize_short(plan, side, method, _chance.generator())
        return _wrap(_drawing.drawn(image, plan))


def cropped(
    name: str, src: Any, choose: Callable[[Plan], _ops.Window], size: Any, interp: Any
) -> _Cropped:
    """As in MXNet, whole rows that need no resizing are a view, and any other crop is a copy."""
    method = _ops.checked_method("interp", interp)
    with _drawing.faults_of(name):
        plan = _drawing.plan_for(image := np.asarray(src))
        top, left, height, width = choose(plan)
        new_size = (height, width) if size is None else _ops.checked_size("size", size)
        # The image's edge cuts a window short, as it does a slice.
        seen = image[top : top + height, left : left + width]
        if not seen.size:
            _ops.require_inside(plan, (top, left, height, width))
        if new_size != (height, width):
            plan.crop(top, left, *seen.shape[:2])
            _ops.resize(plan, *new_size, method, _chance.generator())
            seen = _drawing.drawn(image, plan)
        elif not isinstance(size, tuple | None):  # MXNet sees that sizes match only in a tuple
            seen = seen.copy()
        return _wrap(np.ascontiguousarray(seen)), (left, top, width, height)


def fixed_crop(
    src: Any, x0: int, y0: int, w: int, h: int, size: Any = None, interp: int = 2
) -> NDArray:
    top, left = validate.integer("y0", y0, 0), validate.integer("x0", x0, 0)
    height, width = validate.integer("h", h, 1), validate.integer("w", w, 1)
    return cropped("fixed_crop", src, lambda _: (top, left, height, width), size, interp)[0]


def copyMakeBorder(  # noqa: N802
    src: Any,
    top: int,
    bot: int,
    left: int,
    right: int,
    type: int = 0,
    value: float = 0,
    values: Any = None,
    out: Any = None,
) -> NDArray:
    """Pad an image.

    Args:
        type: OpenCV's border: 0 constant, 1 replicate, 2 reflect, 3 wrap, 4 reflect 101.
        value: the constant, unless `values` gives one, or one for each channel.
    """
    sides = {"top": top, "bot": bot, "left": left, "right": right}
    top, bot, left, right = (validate.integer(*side, 0, MAX_SIDE) for side in sides.items())
    border = validate.integer("type", validate.integer("type", type) & ~_ISOLATED, 0, 4)
    fill = validate.items("values", value if values is None else values, (1, 3, 4))
    with _drawing.faults_of("copyMakeBorder"):
        plan = _drawing.plan_for(image := np.asarray(src))
        height, width = top + plan.height + bot, left + plan.width + right
        _drawing.require_size(height, width)
    if border:
        padded = np.pad(image, ((top, bot), (left, right), (0, 0)), _BORDERS[border])
    else:
        levels = np.resize(np.array(fill if len(fill) == 1 else (*fill, 0), float), plan.channels)
        row = np.tile(_drawing.rounded_to(levels, image.dtype), (width, 1))
        padded = np.tile(row, (height, 1, 1))
        padded[top : top + plan.height, left : left + plan.width] = image
    return _into(out, _wrap(padded))


def scale_down(src_size: Any, size: Any) -> tuple[int, int]:
    """`size`, shrunk in proportion until it fits in `src_size`."""
    plan = Plan(*_ops.checked_size("src_size", src_size), 1)
    return _ops.fitted(plan, *_ops.checked_size("size", size))[::-1]


def center_crop(src: Any, size: Any, interp: int = 2) -> _Cropped:
    """The image, and its window as (x0, y0, width, height). The next two return the same."""

    def choose(plan: Plan) -> _ops.Window:
        return _ops.centred(plan, *_ops.fitted(plan, *_ops.checked_size("size", size)))

    return cropped("center_crop", src, choose, size, interp)


def random_crop(src: Any, size: Any, interp: int = 2) -> _Cropped:
    def choose(plan: Plan) -> _ops.Window:
        height, width = _ops.fitted(plan, *_ops.checked_size("size", size))
        return _ops.anywhere(plan, height, width, _chance.generator())

    return cropped("random_crop", src, choose, size, interp)


def random_size_crop(src: Any, size: Any, area: Any, ratio: Any, interp: int = 2) -> _Cropped:
    def choose(plan: Plan) -> _ops.Window:
        bounds = _ops.checked_areas("area", area), _ops.checked_ratios(ratio)
        return _ops.random_window(
            plan, _ops.checked_size("size", size), *bounds, _chance.generator()
        )

    return cropped("random_size_crop", src, choose, size, interp)


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """Subtract and divide in place."""
    if src.dtype.kind != "f":
        raise ConfigError(
            f"color_normalize works in place, and {src.dtype} cannot hold its results. "
            "Pass src.astype('float32')."
        )
    values = np.asarray(src)
    if mean is not None:
        values -= np.asarray(mean, values.dtype)
    if std is not None:
        values /= np.asarray(std, values.dtype)
    return src
