"""Steps that crop, pad, resize and mirror. Sizes are (height, width)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from recfeed._core import _native, validate
from recfeed._core.errors import ConfigError
from recfeed._core.plan import PADDINGS, Plan
from recfeed._core.randomness import Rng
from recfeed.transforms import _arguments
from recfeed.transforms._step import ImageSpec, Step


@dataclass(frozen=True)
class Resize(Step):
    """Resize the image, with the pixels that Pillow gives.

    `Resize(300)` keeps the image's proportions, and `Resize((300, 300))` makes a square.

    Args:
        size: The (height, width), or one number for the shorter side. With None, `max_size` is the
            longer side.
        interpolation: "nearest", "bilinear", "bicubic", "lanczos", "box", "hamming", torchvision's
            or Pillow's constant for one of those, or "random" for an even chance of bilinear and
            bicubic.
        max_size: The cap on the longer side, if `size` is one number.
        antialias: Must be True or None, unless the filter is nearest, since Pillow always
            antialiases.

    Example:
        >>> steps = [T.Resize(256), T.CenterCrop(224)]
    """

    _takes_stored_values = True

    size: Any
    interpolation: Any = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def __post_init__(self) -> None:
        sides = () if self.size is None else validate.items("size", self.size, (1, 2))
        sides = tuple(_arguments.side("size", side) for side in sides)
        cap = None if self.max_size is None else _arguments.side("max_size", self.max_size)
        if not sides and cap is None:
            raise ConfigError("Resize needs size or max_size.")
        if cap is not None and len(sides) == 2:
            raise ConfigError(
                f"size={sides} sets both sides, so max_size={cap} has nothing to cap. Remove one."
            )
        if cap is not None and sides and cap <= sides[0]:
            raise ConfigError(f"max_size={cap} must be greater than size={sides[0]}.")
        name = _arguments.interpolation(self.interpolation)
        self._keep(
            size=sides[0] if len(sides) == 1 else sides or None,
            interpolation=name,
            max_size=cap,
            antialias=_arguments.antialias(self.antialias, name),
        )
        if len(sides) == 2:
            self._set_spec("resize", sides, name)
        else:
            self._set_spec("resize_shorter", self.size or 0, cap or 0, name)


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Crop a random part of the image and resize it to a fixed size.

    Boxes, masks and keypoints follow. Only the cropped part of the file is decoded.

    Args:
        size: The result's (height, width), or one number for a square.
        scale: The (min, max) of the crop's area, as fractions of the image's.
        ratio: The (min, max) of the crop's width over its height.
        interpolation: The filter, as for `Resize`.
        antialias: Must be True or None, as for `Resize`.

    Example:
        >>> steps = [T.RandomResizedCrop(224, scale=(0.2, 1.0))]
    """

    _takes_stored_values = True

    size: Any
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = "bilinear"
    antialias: bool | None = True

    def __post_init__(self) -> None:
        name = _arguments.interpolation(self.interpolation)
        self._keep(
            size=_arguments.size(self.size),
            scale=validate.interval("scale", self.scale, 0, 1e9),
            ratio=validate.interval("ratio", self.ratio, 1e-9, 1e9),
            interpolation=name,
            antialias=_arguments.antialias(self.antialias, name),
        )
        self._set_spec("random_resized_crop", self.size, self.scale, self.ratio, name)


@dataclass(frozen=True)
class CenterCrop(Step):
    """Keep the centre of the image. A smaller image is padded with black.

    Args:
        size: The result's (height, width), or one number for a square.

    Example:
        >>> steps = [T.Resize(256), T.CenterCrop(224)]
    """

    _takes_stored_values = True

    size: Any

    def __post_init__(self) -> None:
        self._keep(size=_arguments.size(self.size))
        self._set_spec("center_crop", self.size)


def _padding_style(fill: Any, padding_mode: str) -> dict[str, Any]:
    levels = _arguments.fill(fill)
    if validate.choice("padding_mode", padding_mode, PADDINGS) != "constant" and any(levels):
        raise ConfigError(
            f"fill={fill!r} is used only with padding_mode='constant', not {padding_mode!r}. "
            "Remove one of the two."
        )
    return {"fill": levels, "padding_mode": padding_mode}


@dataclass(frozen=True)
class Pad(Step):
    """Add a border around the image.

    Boxes are shifted. An object that the border repeats or mirrors gets no second box.

    Args:
        padding: One amount in pixels for all sides, (left and right, top and bottom), or (left,
            top, right, bottom).
        fill: The level of constant padding, from 0 to 255, for all channels or for each.
        padding_mode: "constant", "edge", "reflect" or "symmetric".

    Example:
        >>> steps = [T.Pad(4, padding_mode="reflect")]
    """

    _takes_stored_values = True

    padding: Any
    fill: Any = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        style = _padding_style(self.fill, self.padding_mode)
        self._keep(padding=_arguments.padding(self.padding), **style)
        self._set_spec("pad", self.padding, self.padding_mode, self.fill)

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.require_channels(self, "fill", self.fill)


@dataclass(frozen=True)
class RandomCrop(Step):
    """Crop the image at a random place.

    Args:
        size: The result's (height, width), or one number for a square.
        padding: A border to add first, as for `Pad`.
        pad_if_needed: Whether to pad an image that is smaller than `size`, which is otherwise an
            error.
        fill: The level of constant padding, from 0 to 255, for all channels or for each.
        padding_mode: "constant", "edge", "reflect" or "symmetric".
        max_class_share: With a mask as the target, the place is drawn again, up to 10 times, while
            one class covers more than this share of the crop's labelled pixels. The mask's fill is
            no label, unless it is 0.

    Example:
        >>> steps = [T.RandomCrop(32, padding=4)]
    """

    _takes_stored_values = True

    size: Any
    padding: Any = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"
    max_class_share: float | None = None

    def __post_init__(self) -> None:
        self._keep(
            size=_arguments.size(self.size),
            padding=None if self.padding is None else _arguments.padding(self.padding),
            pad_if_needed=validate.flag("pad_if_needed", self.pad_if_needed),
            **_padding_style(self.fill, self.padding_mode),
        )
        padding = self.padding or (0, 0, 0, 0), self.pad_if_needed, self.padding_mode, self.fill
        if self.max_class_share is None:
            self._set_spec("random_crop", self.size, *padding)
        else:
            share = validate.real("max_class_share", self.max_class_share, 0, 1)
            self._keep(max_class_share=share)
            self._set_spec("random_crop_by_class", self.size, *padding, share)

    def describe(self, plan: Plan, rng: Rng) -> None:
        if self.max_class_share is None or len(plan.masks) != 1:
            super().describe(plan, rng)
        elif plan.obstacle:
            raise plan.obstacle
        else:
            _native.describe_with_mask(self._recipe, plan, rng, *plan.masks[0]._as_bytes())

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.require_channels(self, "fill", self.fill)


@dataclass(frozen=True)
class _Flip(Step):
    _takes_stored_values = True
    _may_follow_normalize = True
    _function: ClassVar[str]

    p: float = 0.5

    def __post_init__(self) -> None:
        self._keep(p=_arguments.probability(self.p))
        self._set_spec(self._function, self.p)


@dataclass(frozen=True)
class RandomHorizontalFlip(_Flip):
    """Mirror the image left to right.

    Args:
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomHorizontalFlip(p=0.5)]
    """

    _function = "random_horizontal_flip"


@dataclass(frozen=True)
class RandomVerticalFlip(_Flip):
    """Mirror the image top to bottom.

    Args:
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomVerticalFlip(p=0.5)]
    """

    _function = "random_vertical_flip"


@dataclass(frozen=True)
class RandomRotate90(Step):
    """Turn the image by zero to three quarter turns, each as likely as the others.

    Boxes, masks and a second image follow. An odd number of turns swaps the height and the width.

    Args:
        p: The probability that a number of turns is drawn at all.

    Example:
        >>> steps = [T.RandomCrop(48), T.RandomHorizontalFlip(), T.RandomRotate90()]
    """

    _takes_stored_values = True

    p: float = 1.0

    def __post_init__(self) -> None:
        self._keep(p=_arguments.probability(self.p))
        self._set_spec("random_rotate_90", self.p)
