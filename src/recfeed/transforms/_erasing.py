"""Hiding a part of the image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.transforms import _arguments
from recfeed.transforms._step import ImageSpec, Step


@dataclass(frozen=True)
class RandomErasing(Step):
    """Overwrite a random rectangle of the image.

    `value` is in the units that the image has at that point. After `Normalize`, 0 is the mean
    colour. Before it, or with no `Normalize`, `value` is a whole level from 0 to 255, so 0 is
    black. To erase on a scale of 0 to 1, as torchvision does between `ToTensor` and `Normalize`,
    put `T.Normalize(0, 1)` first.

    The noise of `value="random"` has 65,536 distinct values, within about 4.3 of zero. Use it after
    `Normalize`. Before it, the noise is cast to 8 bits as torchvision casts it, which gives black
    with white specks.

    Args:
        p: The probability of applying the step.
        scale: The (min, max) of the rectangle's area, as fractions of the image's.
        ratio: The (min, max) of the rectangle's height over its width.
        value: One number, one for each channel, or "random" for standard normal noise.
        inplace: Is accepted from torchvision's calls, and makes no difference.

    Example:
        >>> steps = [T.Normalize(0.5, 0.5), T.RandomErasing(0.25, value="random")]
    """

    _may_follow_encoder = True

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: Any = 0.0
    inplace: bool = False

    def __post_init__(self) -> None:
        most = _arguments.LARGEST
        if isinstance(self.value, str):
            self._keep(value=validate.choice("value", self.value, ["random"]))
        else:
            given = validate.items("value", self.value, (1, 3, 4))
            self._keep(value=tuple(validate.real("value", item, -most, most) for item in given))
        self._keep(
            p=_arguments.probability(self.p),
            scale=validate.interval("scale", self.scale, 0, 1),
            ratio=validate.interval("ratio", self.ratio, 1 / most, most),
            inplace=validate.flag("inplace", self.inplace),
        )
        values = None if self.value == "random" else self.value
        self._set_spec("random_erasing", self.p, self.scale, self.ratio, values)

    def _check(self, image_spec: ImageSpec) -> None:
        if self.value == "random":
            return
        image_spec.require_channels(self, "value", self.value)
        for value in () if image_spec.normalized else self.value:
            if not (0 <= value <= 255 and value.is_integer()):
                raise ConfigError(
                    f"RandomErasing has value={value}, but with no Normalize before it a value is "
                    "a whole level from 0 to 255. Give a level, or move it after Normalize."
                )
