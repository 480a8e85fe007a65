"""The crops and filters of detectors' recipes."""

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
    """Crop so that some box overlaps the crop enough, as SSD does.

    A box whose centre falls outside the crop is dropped. The target must have `rf.Boxes`. If no
    crop is found in 1,000 rounds, the image is left as it is, where torchvision would never return.

    Args:
        min_scale: The least share of each side that the crop keeps.
        max_scale: The largest share of each side that the crop keeps.
        min_aspect_ratio: The crop's least width over height.
        max_aspect_ratio: The crop's largest width over height.
        sampler_options: The least IoUs, of which one is drawn for each image. One of 1 or more
            leaves the image as it is. The default is (0, 0.1, 0.3, 0.5, 0.7, 0.9, 1).
        trials: The number of crops to try before another option is drawn.

    Example:
        >>> steps = [T.RandomZoomOut(), T.RandomIoUCrop(), T.Resize((300, 300))]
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
    """Put the image at a random place on a larger canvas.

    Only the part of the canvas that a later crop keeps is made.

    Args:
        fill: The level of the canvas, from 0 to 255, for all channels or for each.
        side_range: The (min, max) of the canvas's sides, as multiples of the image's.
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomZoomOut(fill=(123, 117, 104))]
    """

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
class RandomSizeCrop(Step):
    """Crop a random part, whose height and width are drawn separately, as DETR does.

    Args:
        min_size: The least of each side, unless the image's is less.
        max_size: The most of each side, unless the image's is less.

    Example:
        >>> steps = [T.RandomShortestSize([400, 500, 600]), T.RandomSizeCrop(384, 600)]
    """

    _takes_stored_values = True

    min_size: int
    max_size: int

    def __post_init__(self) -> None:
        low, high = (_arguments.side(n, getattr(self, n)) for n in ("min_size", "max_size"))
        if low > high:
            raise ConfigError(f"min_size={low} must not be greater than max_size={high}.")
        self._keep(min_size=low, max_size=high)
        self._set_spec("random_size_crop", low, high)


@dataclass(frozen=True)
class FixedSizeCrop(Step):
    """Crop at random to at most a size, and pad to it on the right and below.

    After `ScaleJitter`, this is the large-scale jitter of torchvision's detection reference.

    Args:
        size: The result's (height, width), or one number for a square.
        fill: The level of the padding, for all channels or for each.

    Example:
        >>> steps = [T.ScaleJitter((1024, 1024)), T.FixedSizeCrop(1024, fill=(123, 117, 104))]
    """

    _takes_stored_values = True

    size: Any
    fill: Any = 0

    def __post_init__(self) -> None:
        self._keep(size=_arguments.size(self.size), fill=_arguments.fill(self.fill))
        self._set_spec("fixed_size_crop", self.size, self.fill)

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.require_channels(self, "fill", self.fill)


@dataclass(frozen=True)
class FilterObjects(Step):
    """Drop the objects of which the earlier steps have left only a sliver.

    Args:
        min_side: The least height and width of a box, in pixels.
        min_visible: The least share of a box that no crop, warp or pasted object has taken away.
        max_aspect: The most that one side of a box may be, as a multiple of the other.

    Example:
        >>> steps = [T.RandomSizeCrop(384, 600), T.FilterObjects()]
    """

    _takes_stored_values = _may_follow_normalize = True

    min_side: float = 2
    min_visible: float = 0.1
    max_aspect: float = 100

    def __post_init__(self) -> None:
        self._keep(
            min_side=validate.real("min_side", self.min_side, 0, _arguments.LARGEST),
            min_visible=validate.real("min_visible", self.min_visible, 0, 1),
            max_aspect=validate.real("max_aspect", self.max_aspect, 1, _arguments.LARGEST),
        )
        self._set_spec("filter_objects", self.min_side, self.min_visible, self.max_aspect)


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
