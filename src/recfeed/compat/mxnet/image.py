"""`mx.image`: decoding, resizing and cropping one image. Sizes are (width, height)."""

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
from recfeed.compat import _absent
from recfeed.compat.mxnet import _chance, _decoding, _drawing, _ops
from recfeed.compat.mxnet.ndarray import NDArray, _wrap

__all__ = [
    "center_crop",
    "color_normalize",
    "fixed_crop",
    "imdecode",
    "imread",
    "imresize",
    "random_crop",
    "random_size_crop",
    "resize_short",
    "scale_down",
]
__getattr__ = _absent.attributes(__name__)

_Cropped = tuple[NDArray, tuple[int, int, int, int]]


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
    def whole(plan: Plan) -> _ops.Window:
        return 0, 0, plan.height, plan.width

    return _into(out, _cropped("imresize", src, whole, (w, h), interp)[0])


def resize_short(src: Any, size: int, interp: int = 2) -> NDArray:
    side, method = (
        validate.integer("size", size, 1, MAX_SIDE),
        _ops.checked_method("interp", interp),
    )
    with _drawing.faults_of("resize_short"):
        plan = _drawing.plan_for(image := np.asarray(src))
        _ops.resize_short(plan, side, method, _chance.generator())
        return _wrap(_drawing.drawn(image, plan))


def _cropped(
    name: str, src: Any, choose: Callable[[Plan], _ops.Window], size: Any, interp: Any
) -> _Cropped:
    method = _ops.checked_method("interp", interp)
    with _drawing.faults_of(name):
        plan = _drawing.plan_for(image := np.asarray(src))
        top, left, height, width = window = choose(plan)
        _ops.require_inside(plan, window)
        plan.crop(*window)
        if size is not None:
            _ops.resize(plan, *_ops.checked_size("size", size), method, _chance.generator())
        return _wrap(_drawing.drawn(image, plan)), (left, top, width, height)


def fixed_crop(
    src: Any, x0: int, y0: int, w: int, h: int, size: Any = None, interp: int = 2
) -> NDArray:
    top, left = validate.integer("y0", y0, 0), validate.integer("x0", x0, 0)
    height, width = validate.integer("h", h, 1), validate.integer("w", w, 1)
    return _cropped("fixed_crop", src, lambda _: (top, left, height, width), size, interp)[0]


def scale_down(src_size: Any, size: Any) -> tuple[int, int]:
    """`size`, shrunk in proportion until it fits in `src_size`."""
    plan = Plan(*_ops.checked_size("src_size", src_size), 1)
    return _ops.fitted(plan, *_ops.checked_size("size", size))[::-1]


def center_crop(src: Any, size: Any, interp: int = 2) -> _Cropped:
    """The image, and its window as (x0, y0, width, height). The next two return the same."""

    def choose(plan: Plan) -> _ops.Window:
        return _ops.centred(plan, *_ops.fitted(plan, *_ops.checked_size("size", size)))

    return _cropped("center_crop", src, choose, size, interp)


def random_crop(src: Any, size: Any, interp: int = 2) -> _Cropped:
    def choose(plan: Plan) -> _ops.Window:
        height, width = _ops.fitted(plan, *_ops.checked_size("size", size))
        return _ops.anywhere(plan, height, width, _chance.generator())

    return _cropped("random_crop", src, choose, size, interp)


def random_size_crop(src: Any, size: Any, area: Any, ratio: Any, interp: int = 2) -> _Cropped:
    def choose(plan: Plan) -> _ops.Window:
        bounds = _ops.checked_areas("area", area), _ops.checked_ratios(ratio)
        return _ops.random_window(
            plan, _ops.checked_size("size", size), *bounds, _chance.generator()
        )

    return _cropped("random_size_crop", src, choose, size, interp)


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """Subtract and divide in place."""
    if src.dtype.kind != "f":
        raise ConfigError(
            f"color_normalize works in place, and {src.dtype} cannot hold its results. "
            "Pass src.astype('float32')."
        )
    if mean is not None:
        src -= mean
    if std is not None:
        src /= std
    return src
