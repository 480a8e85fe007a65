"""The colour changes of the SSD paper."""

from __future__ import annotations

from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.compat import _absent
from recfeed.compat.gluoncv import _draws
from recfeed.compat.mxnet import _chance
from recfeed.compat.mxnet.ndarray import NDArray, _wrap
from recfeed.detection._arrays import as_array

__all__ = ["random_color_distort"]
__getattr__ = _absent.attributes(__name__)


def random_color_distort(
    src: Any,
    brightness_delta: float = 32,
    contrast_low: float = 0.5,
    contrast_high: float = 1.5,
    saturation_low: float = 0.5,
    saturation_high: float = 1.5,
    hue_delta: float = 18,
) -> NDArray:
    """float32, not clamped. Each change is made half of the time. `hue_delta` is in half turns."""
    image = as_array("src", src)
    if image.shape[2:] != (3,):
        raise ConfigError(f"src has shape {image.shape}, not height x width x 3.")
    real = validate.real
    matrix, shift = _draws.colours(
        _chance.generator(),
        real("brightness_delta", brightness_delta),
        (real("contrast_low", contrast_low), real("contrast_high", contrast_high)),
        (real("saturation_low", saturation_low), real("saturation_high", saturation_high)),
        real("hue_delta", hue_delta),
    )
    return _wrap((image.astype(np.float32) + np.float32(shift)) @ matrix.T.astype(np.float32))
