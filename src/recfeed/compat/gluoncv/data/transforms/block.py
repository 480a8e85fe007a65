"""The transform that GluonCV adds to Gluon's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.compat import _absent
from recfeed.compat.gluoncv.data.transforms.image import _checked
from recfeed.compat.mxnet import _ops, image
from recfeed.compat.mxnet.ndarray import _wrap

__all__ = ["RandomCrop"]
__getattr__ = _absent.attributes(__name__)

_MAX_PAD = 4096


class RandomCrop(validate.Checked):
    """Pad an image of height x width x channels with zeros, and crop it at random.

    Args:
        size: (width, height), or one side. A smaller image is cropped in proportion and enlarged.
        pad: the pixels to add on each side, or `numpy.pad`'s widths for the three axes. With any
            `pad`, the result is float32.
    """

    def __init__(self, size: Any, pad: Any = None, interpolation: int = 2) -> None:
        self._size = _ops.checked_size("size", size)[::-1]
        self._method = _ops.checked_method("interpolation", interpolation)
        self.pad = None if pad is None else _checked_pad(pad)

    def __call__(self, x: Any) -> Any:
        return self.forward(x)

    def forward(self, x: Any) -> Any:
        if self.pad is not None:
            (top, bottom), (left, right), (first, last) = self.pad
            height, width, channels = (pixels := _checked(x)).shape
            shape = top + height + bottom, left + width + right, first + channels + last
            canvas = np.zeros(shape, np.float32)
            canvas[top : top + height, left : left + width, first : first + channels] = pixels
            x = _wrap(canvas)
        return image.random_crop(x, self._size, self._method)[0]


def _checked_pad(pad: Any) -> list[list[int]]:
    """What comes before and after on each axis."""
    try:
        widths = np.broadcast_to([[pad], [pad], [0]] if np.ndim(pad) == 0 else pad, (3, 2))
    except ValueError:
        raise ConfigError(
            f"pad={pad!r} must be a number, or ((top, bottom), (left, right), (0, 0))."
        ) from None
    return [[validate.integer("pad", n, 0, _MAX_PAD) for n in axis] for axis in widths.tolist()]
