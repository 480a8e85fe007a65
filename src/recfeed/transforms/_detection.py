"""The steps of SSD's augmentation, as torchvision has them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recfeed._core import _native, validate
from recfeed._core.errors import ConfigError
from recfeed.transforms import _arguments
from recfeed.transforms._step import ImageSpec, Step

_MAX_TRIALS = _MAX_OPTIONS = 1000
_OVERLAPS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)


@dataclass(frozen=True)
class RandomIoUCrop(Step):
    """Crop so that some box overlaps the crop by one of `sampler_options`, drawn evenly.

    An option of 1 or more leaves the image as it is. Each side keeps a share from `min_scale` to
    `max_scale`. A box whose centre falls outside the crop is dropped. The target needs `Boxes`.
    """

    _takes_stored_values = True

    min_scale: float = 0.3
    max_scale: float = 1.0
    min_aspect_ratio: float = 0.5
    max_aspect_ratio: float = 2.0
    sampler_options: Any = None
    trials: int = 40

    def __post_init__(self) -> None:
        for what, most in (("scale", 1), ("aspect_ratio", _arguments.LARGEST)):
            names = f"min_{what}", f"max_{what}"
            low, high = (validate.real(name, getattr(self, name), 0, most) for name in names)
            if low > high:
                raise ConfigError(f"{names[0]}={low} must not be greater than {names[1]}={high}.")
            self._keep(**{names[0]: low, names[1]: high})
        given = _OVERLAPS if self.sampler_options is None else self.sampler_options
        options = _arguments.several("sampler_options", given, _MAX_OPTIONS)
        self._keep(
            sampler_options=tuple(validate.real("sampler_options", v, 0) for v in options),
            trials=validate.integer("trials", self.trials, 1, _MAX_TRIALS),
        )
        bounds = (self.min_scale, self.max_scale), (self.min_aspect_ratio, self.max_aspect_ratio)
        self._set_spec("random_iou_crop", *bounds, self.sampler_options, self.trials)


@dataclass(frozen=True)
class RandomZoomOut(Step):
    """With probability `p`, put the image anywhere on a canvas `side_range` times as large."""

    _takes_stored_values = True

    fill: Any = 0
    side_range: Sequence[float] = (1.0, 4.0)
    p: float = 0.5

    def __post_init__(self) -> None:
        self._keep(
            fill=_arguments.fill(self.fill),
            side_range=validate.interval("side_range", self.side_range, 1, _native.MAX_SIDE),
            p=_arguments.probability(self.p),
        )
        self._set_spec("random_zoom_out", self.side_range, self.p, self.fill)

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.require_channels(self, "fill", self.fill)


@dataclass(frozen=True)
class Sanitize(Step):
    """torchvision's `SanitizeBoundingBoxes`: drop the boxes that are small or overhang."""

    _takes_stored_values = True
    _may_follow_normalize = True

    min_size: float
    min_area: float

    def __post_init__(self) -> None:
        self._set_spec("sanitize_boxes", self.min_size, self.min_area)


@dataclass(frozen=True)
class Clamp(Step):
    """torchvision's `ClampBoundingBoxes`."""

    _takes_stored_values = True
    _may_follow_normalize = True

    def __post_init__(self) -> None:
        self._set_spec("clamp_boxes")
