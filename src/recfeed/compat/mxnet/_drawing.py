"""Carries out a plan of MXNet's operations on an array of any dtype."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core._native import Op
from recfeed._core.arrays import described
from recfeed._core.errors import RecfeedError, SampleFault
from recfeed._core.plan import Plan, draw
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed.compat.mxnet import _ops

_GREY = np.array([0.299, 0.587, 0.114], np.float32)
_ARGUMENTS = {
    Op.channels: 1,
    Op.crop: 4,
    Op.mirror_x: 0,
    Op.mirror_y: 0,
    Op.cv_resize: 3,
    Op.mx_brightness: 2,
    Op.mx_contrast: 2,
    Op.mx_saturation: 2,
    Op.mx_hue: 1,
    Op.mx_light: 3,
}


@contextlib.contextmanager
def faults_of(name: str) -> Iterator[None]:
    try:
        yield
    except SampleFault as fault:
        raise RecfeedError(f"{name}: {fault.reason}.") from None


def plan_for(image: NDArray[Any]) -> Plan:
    if image.ndim != 3 or not image.size or image.dtype.kind not in "buif":
        raise SampleFault(
            "steps",
            f"it needs an image of height x width x channels, not {described(image)}",
        )
    return Plan(*image.shape)


def require_size(height: int, width: int) -> None:
    if height * width > DEFAULT_MAX_PIXELS:
        raise SampleFault(
            "steps",
            f"the result would be {height} x {width} pixels, and the limit is "
            f"{DEFAULT_MAX_PIXELS:,}",
        )


def drawn(image: NDArray[Any], plan: Plan) -> NDArray[Any]:
    """A new height x width x channels array of the image's dtype."""
    require_size(plan.height, plan.width)
    if image.dtype == np.uint8 and plan.channels in (1, 3, 4):
        out = np.empty((1, plan.height, plan.width, plan.channels), np.uint8)
        draw(np.ascontiguousarray(image), plan, out, 0, interleaved=True)
        result: NDArray[Any] = out[0]
        return result
    planes, numbers, at = image.transpose(2, 0, 1), plan.numbers, 0
    while at < len(numbers):
        op = Op(numbers[at])
        start, at = at + 1, at + 1 + _ARGUMENTS[op]
        planes = _applied(planes, op, numbers[start:at])
    return np.array(planes.transpose(1, 2, 0), order="C")


def _applied(planes: NDArray[Any], op: Op, arguments: Sequence[Any]) -> NDArray[Any]:
    if op is Op.channels:
        return planes
    if op is Op.crop:
        top, left, height, width = arguments
        return planes[:, top : top + height, left : left + width]
    if op in (Op.mirror_x, Op.mirror_y):
        return np.flip(planes, 2 if op is Op.mirror_x else 1)
    if op is not Op.cv_resize:
        return _as(_coloured(planes, op, arguments), planes.dtype)
    height, width, method = arguments
    if method == _ops.NEAREST:  # a mask's numbers may not fit in float32
        return planes[:, _nearest(planes.shape[1], height)][:, :, _nearest(planes.shape[2], width)]
    out = np.empty((len(planes), height, width), np.float32)
    _native.resize_floats(floats(planes), out, method)
    return rounded_to(out, planes.dtype)


def _nearest(size: int, new_size: int) -> NDArray[np.intp]:
    return (np.arange(new_size) * (1 / (new_size / size))).astype(np.intp)


def floats(planes: NDArray[Any]) -> NDArray[np.float32]:
    """As the core takes them."""
    return np.require(planes, np.float32, ["C", "A", "W"])


def rounded_to(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    return _as(values if dtype.kind == "f" else np.rint(values), dtype)


def _as(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "ui":
        values = np.clip(values.astype(np.float64), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def _coloured(planes: NDArray[Any], op: Op, arguments: Sequence[float]) -> NDArray[Any]:
    if len(planes) == 1 and op not in (Op.mx_brightness, Op.mx_contrast):
        return planes
    result = np.array(planes, np.float32, order="C")
    colours = result[:3]
    if op is Op.mx_hue:
        _native.turn_float_hue(colours, arguments[0])
    elif op is Op.mx_light:
        colours += np.array(arguments, np.float32)[:, None, None]
    elif op is Op.mx_brightness:
        colours *= arguments[0]
    else:
        grey = colours[0] if len(colours) == 1 else np.einsum("chw,c->hw", colours, _GREY)
        rest = (grey.mean() if op is Op.mx_contrast else grey) * (1 - arguments[0])
        colours *= arguments[0]
        colours += rest
    return result
