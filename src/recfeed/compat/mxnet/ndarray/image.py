"""`mx.nd.image`: Gluon's transforms as functions. Sizes are (width, height)."""

from __future__ import annotations

from typing import Any

from recfeed.compat import _absent
from recfeed.compat.mxnet._array import NDArray, wrap
from recfeed.compat.mxnet.gluon.data.vision import transforms

__all__ = [
    "crop",
    "flip_left_right",
    "normalize",
    "random_color_jitter",
    "random_flip_left_right",
    "random_lighting",
    "resize",
    "to_tensor",
]
__getattr__ = _absent.attributes(__name__)


def to_tensor(data: Any) -> NDArray:
    """HWC to CHW, or NHWC to NCHW, as float32 divided by 255."""
    return wrap(transforms.ToTensor()(data))


def normalize(data: Any, mean: Any = 0.0, std: Any = 1.0) -> NDArray:
    """`(data - mean) / std` on CHW or NCHW floats."""
    return wrap(transforms.Normalize(mean, std)(data))


def resize(data: Any, size: Any, keep_ratio: bool = False, interp: int = 1) -> NDArray:
    return wrap(transforms.Resize(size, keep_ratio, interp)(data))


def crop(data: Any, x: int, y: int, width: int, height: int) -> NDArray:
    return wrap(transforms.CropResize(x, y, width, height)(data))


def flip_left_right(data: Any) -> NDArray:
    return wrap(data).flip(-2)


def random_flip_left_right(data: Any) -> NDArray:
    return wrap(transforms.RandomFlipLeftRight()(data))


def random_color_jitter(
    data: Any, brightness: float, contrast: float, saturation: float, hue: float
) -> NDArray:
    return wrap(transforms.RandomColorJitter(brightness, contrast, saturation, hue)(data))


def random_lighting(data: Any, alpha_std: float = 0.05) -> NDArray:
    return wrap(transforms.RandomLighting(alpha_std)(data))
