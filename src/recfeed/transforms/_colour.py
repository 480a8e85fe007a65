"""Steps that change colours and sharpness. Only `Grayscale` and the blurs touch alpha."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil
from typing import Any

from recfeed._core import validate
from recfeed._core._native import MAX_BLUR_RADIUS, MAX_FACTOR, Op
from recfeed._core.errors import ConfigError
from recfeed.transforms import _arguments
from recfeed.transforms._step import ImageSpec, Step


def _jitter(name: str, value: Any) -> tuple[float, float] | None:
    """The bounds of one of ColorJitter's draws, or None if it changes nothing."""
    if value is None:
        return None
    neutral, low, high = (0.0, -0.5, 0.5) if name == "hue" else (1.0, 0.0, MAX_FACTOR)
    given = validate.items(name, value, (1, 2))
    if len(given) == 1:
        spread = validate.real(name, given[0], 0, high - neutral)
        given = max(neutral - spread, low), neutral + spread
    bounds = validate.interval(name, given, low, high)
    return None if bounds == (neutral, neutral) else bounds


@dataclass(frozen=True)
class ColorJitter(Step):
    """Change the brightness, contrast, saturation and hue, in a random order.

    Args:
        brightness: The (min, max) of the factor, or its largest distance from 1. None changes
            nothing.
        contrast: As for `brightness`.
        saturation: As for `brightness`.
        hue: The (min, max) of the shift, or its largest size, in turns from -0.5 to 0.5.

    Example:
        >>> steps = [T.ColorJitter(0.4, 0.4, 0.4, 0.1)]
    """

    brightness: Any = None
    contrast: Any = None
    saturation: Any = None
    hue: Any = None

    def __post_init__(self) -> None:
        names = ("brightness", "contrast", "saturation", "hue")
        bounds = {name: _jitter(name, getattr(self, name)) for name in names}
        self._keep(**bounds)
        self._set_spec("color_jitter", *bounds.values())


@dataclass(frozen=True)
class RandomPhotometricDistort(Step):
    """Change the colours as SSD does.

    Each of four changes may happen, and then a shuffle of the channels. Contrast comes second or
    fourth, equally often.

    Args:
        brightness: The (min, max) of the factor.
        contrast: The (min, max) of the factor.
        saturation: The (min, max) of the factor.
        hue: The (min, max) of the shift, in turns.
        p: The probability of each change, and of the shuffle.

    Example:
        >>> steps = [T.RandomPhotometricDistort()]
    """

    brightness: Any = (0.875, 1.125)
    contrast: Any = (0.5, 1.5)
    saturation: Any = (0.5, 1.5)
    hue: Any = (-0.05, 0.05)
    p: float = 0.5

    def __post_init__(self) -> None:
        for name in ("brightness", "contrast", "saturation", "hue"):
            low, high = (-0.5, 0.5) if name == "hue" else (0, MAX_FACTOR)
            self._keep(**{name: validate.interval(name, getattr(self, name), low, high)})
        self._keep(p=_arguments.probability(self.p))
        changes = self.brightness, self.contrast, self.saturation, self.hue
        self._set_spec("random_photometric_distort", *changes, self.p)


@dataclass(frozen=True)
class RandomHSV(Step):
    """Shift the hue and scale the saturation and the value, as YOLO does.

    Args:
        hue: The largest shift, as a fraction of the colour circle, up to 0.5.
        saturation: The factor is drawn from 1 - saturation to 1 + saturation.
        value: The factor is drawn from 1 - value to 1 + value.

    Example:
        >>> steps = [T.RandomHSV(hue=0.015, saturation=0.7, value=0.4)]
    """

    hue: float = 0.015
    saturation: float = 0.7
    value: float = 0.4

    def __post_init__(self) -> None:
        for name, most in (("hue", 0.5), ("saturation", 1), ("value", 1)):
            self._keep(**{name: validate.real(name, getattr(self, name), 0, most)})
        self._set_spec("random_hsv", self.hue, self.saturation, self.value)


@dataclass(frozen=True)
class Grayscale(Step):
    """Convert the image to grey. Alpha is dropped.

    Args:
        num_output_channels: 1, or 3 for three equal channels.

    Example:
        >>> steps = [T.Grayscale(num_output_channels=3)]
    """

    num_output_channels: int = 1

    def __post_init__(self) -> None:
        channels = validate.integer("num_output_channels", self.num_output_channels)
        if channels not in (1, 3):
            raise ConfigError(f"num_output_channels={channels} must be 1 or 3.")
        self._keep(num_output_channels=channels)
        self._set_spec("grayscale", channels)

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.channels = self.num_output_channels


@dataclass(frozen=True)
class RandomLighting(Step):
    """Add AlexNet's PCA noise: a random amount of each principal component of ImageNet's colours.

    The image must be in colour. One with a single channel is refused.

    Args:
        alpha: The standard deviation of the amounts.

    Example:
        >>> steps = [T.RandomLighting(0.1)]
    """

    alpha: float

    def __post_init__(self) -> None:
        self._keep(alpha=validate.real("alpha", self.alpha, 0, _arguments.LARGEST))
        self._set_spec("random_lighting", self.alpha)

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        if image_spec.channels == 1:
            raise ConfigError(
                "RandomLighting needs colour, but the images have 1 channel. Remove it, or put it "
                "where the images are RGB."
            )


@dataclass(frozen=True)
class GaussianBlur(Step):
    """Blur the image with a Gaussian kernel of random width.

    The image is mirrored at its edges, repeatedly if the kernel is larger than the image.

    Args:
        kernel_size: The kernel's odd side in pixels, or its (width, height).
        sigma: The standard deviation, or its (min, max).

    Example:
        >>> steps = [T.GaussianBlur(23, sigma=(0.1, 2.0))]
    """

    kernel_size: Any
    sigma: Any = (0.1, 2.0)

    def __post_init__(self) -> None:
        sides = [
            validate.integer("kernel_size", side, 1, 2 * MAX_BLUR_RADIUS + 1)
            for side in validate.items("kernel_size", self.kernel_size, (1, 2))
        ]
        if not all(side % 2 for side in sides):
            raise ConfigError(f"kernel_size={self.kernel_size!r} must be odd.")
        sigmas, most = validate.items("sigma", self.sigma, (1, 2)), _arguments.LARGEST
        self._keep(
            kernel_size=(sides[0], sides[-1]),
            sigma=validate.interval("sigma", (sigmas[0], sigmas[-1]), 1 / most, most),
        )
        self._set_spec("gaussian_blur", self.kernel_size[::-1], self.sigma)


@dataclass(frozen=True)
class PillowBlur(Step):
    """Blur exactly as Pillow's `ImageFilter.GaussianBlur` does, which DINO and MoCo use.

    Args:
        radius: The standard deviation in pixels, or the (min, max) from which it is drawn.

    Example:
        >>> steps = [T.RandomApply([T.PillowBlur((0.1, 2.0))], p=0.5)]
    """

    radius: Any

    def __post_init__(self) -> None:
        radii = validate.items("radius", self.radius, (1, 2))
        self._keep(radius=validate.interval("radius", (radii[0], radii[-1]), 0, MAX_BLUR_RADIUS))
        self._set_spec("pillow_blur", self.radius)


class _Sometimes(Step):
    """Makes one fixed change with probability `p`."""

    p: float

    def _change_by(self, op: Op | None, *arguments: float) -> None:
        self._keep(p=_arguments.probability(self.p))
        self._set_spec("sometimes", self.p, op and (op.value, *arguments))


@dataclass(frozen=True)
class RandomGrayscale(_Sometimes):
    """Turn the image grey, and keep its number of channels.

    Args:
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomGrayscale(p=0.5)]
    """

    p: float = 0.1

    def __post_init__(self) -> None:
        self._change_by(Op.saturation, 0)


@dataclass(frozen=True)
class RandomInvert(_Sometimes):
    """Take the negative of the image.

    Args:
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomInvert(p=0.5)]
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        self._change_by(Op.solarize, 0)


@dataclass(frozen=True)
class RandomSolarize(_Sometimes):
    """Invert the levels from a threshold up.

    Args:
        threshold: The lowest level that is inverted, from 0 to 255.
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomSolarize(128, p=0.2)]
    """

    threshold: float
    p: float = 0.5

    def __post_init__(self) -> None:
        self._keep(threshold=validate.real("threshold", self.threshold, 0, 256))
        self._change_by(Op.solarize, ceil(self.threshold))


@dataclass(frozen=True)
class RandomPosterize(_Sometimes):
    """Keep only the top bits of each level.

    Args:
        bits: The number of bits to keep, from 0 to 8. With 0 the image is black.
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomPosterize(bits=4)]
    """

    bits: int
    p: float = 0.5

    def __post_init__(self) -> None:
        self._keep(bits=validate.integer("bits", self.bits, 0, 8))
        self._change_by(Op.posterize if self.bits < 8 else None, self.bits)


@dataclass(frozen=True)
class RandomAutocontrast(_Sometimes):
    """Stretch each channel to run from 0 to 255.

    Args:
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomAutocontrast(p=0.5)]
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        self._change_by(Op.autocontrast)


@dataclass(frozen=True)
class RandomEqualize(_Sometimes):
    """Flatten each channel's histogram.

    Args:
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomEqualize(p=0.5)]
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        self._change_by(Op.equalize)


@dataclass(frozen=True)
class RandomAdjustSharpness(_Sometimes):
    """Blur or sharpen the image.

    Args:
        sharpness_factor: Below 1 it blurs, and above 1 it sharpens.
        p: The probability of applying the step.

    Example:
        >>> steps = [T.RandomAdjustSharpness(2.0)]
    """

    sharpness_factor: float
    p: float = 0.5

    def __post_init__(self) -> None:
        factor = validate.real("sharpness_factor", self.sharpness_factor, 0, MAX_FACTOR)
        self._keep(sharpness_factor=factor)
        self._change_by(Op.sharpness, factor)
