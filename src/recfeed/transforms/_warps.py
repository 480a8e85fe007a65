"""Steps that turn, shear and tilt. What they uncover gets `fill`. Points are (x, y)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from recfeed._core import validate
from recfeed.transforms import _arguments
from recfeed.transforms._step import ImageSpec, Step


class Warping(Step):
    """A step with these two arguments."""

    interpolation: Any
    fill: Any

    def __post_init__(self) -> None:
        self._keep(
            interpolation=_arguments.warp_interpolation(self.interpolation),
            fill=_arguments.fill(self.fill),
        )

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.require_channels(self, "fill", self.fill or (0,))

    def _warp_by(self, name: str, *arguments: Any) -> None:
        self._set_spec(name, *arguments, self.interpolation, self.fill)


@dataclass(frozen=True)
class RandomRotation(Warping):
    """Turn the image anticlockwise by a random angle.

    As in torchvision, a box becomes the upright box around its four moved corners, which is looser
    than the object. An object with a mask gets the box of its moved mask.

    Args:
        degrees: The (min, max) of the angle, or one bound on both sides of zero.
        interpolation: "nearest", "bilinear" or "bicubic".
        expand: Whether the image grows to hold all of a turn about its middle.
        center: The (x, y) to turn about. By default it is the middle.
        fill: The level of what the warp uncovers, from 0 to 255, for all channels or for each.

    Example:
        >>> steps = [T.RandomRotation(15, interpolation="bilinear")]
    """

    _takes_stored_values = True

    degrees: Any
    interpolation: Any = "nearest"
    expand: bool = False
    center: Any = None
    fill: Any = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(
            degrees=_arguments.angles("degrees", self.degrees),
            expand=validate.flag("expand", self.expand),
            center=_arguments.center(self.center),
        )
        self._warp_by("random_rotation", self.degrees, self.expand, self.center)


@dataclass(frozen=True)
class RandomAffine(Warping):
    """Turn, shift, scale and shear the image at random.

    Boxes follow as they do in `RandomRotation`.

    Args:
        degrees: The range of the clockwise turn, as (min, max) or one bound on both sides of zero.
        translate: The largest shift, as fractions of the result's (width, height).
        scale: The (min, max) of the factor by which the image grows.
        shear: In degrees: one bound or (min, max) along x, which (min, max) along y may follow.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: The level of what the warp uncovers, for all channels or for each.
        center: The (x, y) to turn and scale about. By default it is the middle.
        size: The result's (height, width), or one number for a square. It shares its middle with
            the image. By default it is the image's own size.

    Example:
        >>> steps = [T.RandomAffine(0, (0.1, 0.1), (0.5, 1.5), interpolation="bilinear", size=640)]
    """

    _takes_stored_values = True

    degrees: Any
    translate: Any = None
    scale: Any = None
    shear: Any = None
    interpolation: Any = "nearest"
    fill: Any = 0
    center: Any = None
    size: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(
            degrees=_arguments.angles("degrees", self.degrees),
            center=_arguments.center(self.center),
        )
        if self.translate is not None:
            shares = validate.items("translate", self.translate, (2,))
            self._keep(translate=tuple(validate.real("translate", v, 0, 1) for v in shares))
        if self.scale is not None:
            most = _arguments.LARGEST
            self._keep(scale=validate.interval("scale", self.scale, 1 / most, most))
        if self.shear is not None:
            self._keep(shear=_arguments.angles("shear", self.shear, (1, 2, 4)))
        draws = self.degrees, self.translate, self.scale, self.shear, self.center
        if self.size is None:
            self._warp_by("random_affine", *draws)
        else:
            self._keep(size=_arguments.size(self.size))
            self._warp_by("random_affine_to", self.size, *draws)


@dataclass(frozen=True)
class RandomPerspective(Warping):
    """Warp the image by moving each corner inwards at random.

    Boxes follow as they do in `RandomRotation`. If three of the drawn corners lie in a line, the
    image is left as it is.

    Args:
        distortion_scale: The farthest that a corner moves, as a fraction of half a side.
        p: The probability of applying the step.
        interpolation: "nearest", "bilinear" or "bicubic".
        fill: The level of what the warp uncovers, from 0 to 255, for all channels or for each.

    Example:
        >>> steps = [T.RandomPerspective(0.5, p=1)]
    """

    _takes_stored_values = True

    distortion_scale: float = 0.5
    p: float = 0.5
    interpolation: Any = "bilinear"
    fill: Any = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(
            distortion_scale=validate.real("distortion_scale", self.distortion_scale, 0, 1),
            p=_arguments.probability(self.p),
        )
        self._warp_by("random_perspective", self.distortion_scale, self.p)
