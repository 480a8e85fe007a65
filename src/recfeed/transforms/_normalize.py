"""From levels to the values that a model takes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import ConfigError, warn
from recfeed.transforms._step import ImageSpec, Step

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_LIMIT = 1e9  # keeps every result far inside float32


@dataclass(frozen=True)
class Normalize(Step):
    """Deliver `(x - mean) / std` for each channel, where x runs from 0 to 1.

    Nothing is ever copied, so `inplace` makes no difference.
    """

    _may_follow_normalize = _may_follow_encoder = True

    mean: Any
    std: Any
    inplace: bool = False

    def __post_init__(self) -> None:
        mean, std = (
            tuple(
                validate.real(name, v, -_LIMIT, _LIMIT)
                for v in validate.items(name, given, (1, 3, 4))
            )
            for name, given in (("mean", self.mean), ("std", self.std))
        )
        if min(map(abs, std)) < 1 / _LIMIT:
            raise ConfigError(f"std={self.std!r} holds a zero, which nothing can be divided by.")
        channels = max(len(mean), len(std))
        if {len(mean), len(std)} - {1, channels}:
            raise ConfigError(f"mean has {len(mean)} values but std has {len(std)}.")
        self._keep(mean=mean, std=std, inplace=validate.flag("inplace", self.inplace))
        self._set_spec("normalize", mean, std)

    def _check(self, image_spec: ImageSpec) -> None:
        image_spec.require_channels(self, "mean", self.mean)
        image_spec.require_channels(self, "std", self.std)
        if not image_spec.normalized and min(self.mean) > 1 and min(self.std) > 1:
            warn(
                f"Normalize has mean={self.mean}, which looks like levels from 0 to 255, as MXNet "
                "takes them. Here the values run from 0 to 1: divide mean and std by 255.",
                UserWarning,
            )
        image_spec.normalized = True
