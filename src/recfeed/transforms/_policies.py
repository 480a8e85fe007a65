"""torchvision's automatic augmentation: operations drawn from a list, at a graded strength."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.transforms import _arguments
from recfeed.transforms._auto_augment_policies import POLICIES, operations
from recfeed.transforms._timm import TimmRandAugment
from recfeed.transforms._warps import Warping

_MAX_BINS = 10_000

_WARPS = ("ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate")
_ENHANCERS = ("Brightness", "Color", "Contrast", "Sharpness")
_LEVELS = ("Posterize", "Solarize", "AutoContrast", "Equalize")
_OPERATIONS = ("Identity", *_WARPS, *_ENHANCERS, *_LEVELS, "Invert")  # as the core numbers them


class _Policy(Warping):
    num_magnitude_bins: int

    def __post_init__(self) -> None:
        super().__post_init__()
        bins = validate.integer("num_magnitude_bins", self.num_magnitude_bins, 2, _MAX_BINS)
        self._keep(num_magnitude_bins=bins)


@dataclass(frozen=True)
class RandAugment(_Policy):
    """Apply a few of torchvision's 14 RandAugment operations, chosen at random.

    timm's RandAugment has other operations and strengths, and needs no timm here. Make it with
    `RandAugment.from_timm(config, *, fill=128, interpolation="random")`. timm's `create_transform`
    passes the data's mean in levels as `fill`. `config` is a string such as "rand-m9-mstd0.5-inc1",
    with these keys:

    - `m`: the magnitude, by default 10.
    - `n`: the number of operations that are drawn, by default 2.
    - `p`: the probability that each of those is applied, by default 0.5.
    - `mstd`: the standard deviation of noise on the magnitude, by default 0. Above 100, the
      magnitude is uniform from 0 to `m`.
    - `mmax`: the cap on the magnitude, by default 10.
    - `inc`: 1 makes every operation stronger as the magnitude grows. The default is 0.
    - `tweights`, `t3a` or `t3aw`: another list of operations, to which `inc` makes no difference.

    Args:
        num_ops: The number of operations for each image.
        magnitude: The grade of their strength, below `num_magnitude_bins`.
        num_magnitude_bins: The number of grades of strength.
        interpolation: The filter of the warps: "nearest", "bilinear" or "bicubic".
        fill: The level of what a warp uncovers, for all channels or for each. None is black.

    Example:
        >>> steps = [T.RandomResizedCrop(224), T.RandAugment(num_ops=2, magnitude=9)]
        >>> timms = T.RandAugment.from_timm("rand-m9-mstd0.5-inc1", fill=(124, 116, 104))
    """

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None

    def __post_init__(self) -> None:
        given: Any = self.num_ops
        if isinstance(given, str):
            raise ConfigError(
                f"num_ops={given!r} must be a whole number. For timm's RandAugment, write "
                f"RandAugment.from_timm({given!r})."
            )
        super().__post_init__()
        self._keep(
            num_ops=validate.integer("num_ops", given, 0, _arguments.MAX_OPERATIONS),
            magnitude=validate.integer("magnitude", self.magnitude, 0, self.num_magnitude_bins - 1),
        )
        self._warp_by("rand_augment", self.num_ops, self.magnitude, self.num_magnitude_bins)

    from_timm = TimmRandAugment


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """Apply one random operation at a random strength.

    Args:
        num_magnitude_bins: The number of grades of strength.
        interpolation: The filter of the warps: "nearest", "bilinear" or "bicubic".
        fill: The level of what a warp uncovers, for all channels or for each. None is black.

    Example:
        >>> steps = [T.RandomResizedCrop(224), T.TrivialAugmentWide()]
    """

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._warp_by("trivial_augment_wide", self.num_magnitude_bins)


@dataclass(frozen=True)
class AutoAugment(Warping):
    """Apply a random one of a policy's 25 pairs of operations, each with its own probability.

    For timm's policies, give the loader timm's own transform.

    Args:
        policy: "imagenet", "cifar10", "svhn", or torchvision's `AutoAugmentPolicy`.
        interpolation: The filter of the operations that turn, shear and shift.
        fill: The level, or one for each channel, of what those uncover. None is black.

    Example:
        >>> steps = [T.RandomResizedCrop(224), T.AutoAugment("imagenet")]
    """

    policy: Any = "imagenet"
    interpolation: Any = "nearest"
    fill: Any = None

    _white: ClassVar[int] = 1  # the scale of the thresholds for solarizing

    def __post_init__(self) -> None:
        super().__post_init__()
        given = getattr(self.policy, "value", self.policy)
        self._keep(policy=validate.choice("policy", given, POLICIES))
        rows = ((_OPERATIONS.index(op), p, grade or 0) for op, p, grade in operations(self.policy))
        self._warp_by("auto_augment", tuple(chain.from_iterable(rows)), self._white)


class AutoAugmentV1(AutoAugment):
    """As in torchvision's first transforms, whose thresholds for solarizing round otherwise."""

    _white = 255


@dataclass(frozen=True)
class AugMix(Warping):
    """Blend the image with the results of several short chains of random operations.

    Boxes and masks stay where they are. For timm's AugMix, give the loader timm's own transform.

    Args:
        severity: How many of the 10 grades are drawn from, starting at the weakest.
        mixture_width: The number of chains.
        chain_depth: The number of operations in a chain. Below 1, each chain draws one to three.
        alpha: The parameter of the Dirichlet distributions that the weights are drawn from.
        all_ops: Whether brightness, saturation, contrast and sharpness are among the operations.
        interpolation: "bilinear" or "nearest", for the operations that turn and shear.
        fill: The level, or one for each channel, of what those uncover. None is black.

    Example:
        >>> steps = [T.RandomResizedCrop(224), T.AugMix(severity=3)]
    """

    severity: int = 3
    mixture_width: int = 3
    chain_depth: int = -1
    alpha: float = 1.0
    all_ops: bool = True
    interpolation: Any = "bilinear"
    fill: Any = None

    def __post_init__(self) -> None:
        has_fill = self.fill is not None  # torchvision's edges differ between None and 0
        super().__post_init__()
        validate.choice("interpolation", self.interpolation, ["nearest", "bilinear"])
        alpha, width, depth = _arguments.mixture(self.alpha, self.mixture_width, self.chain_depth)
        self._keep(
            severity=validate.integer("severity", self.severity, 1, 10),
            mixture_width=width,
            chain_depth=depth,
            alpha=alpha,
            all_ops=validate.flag("all_ops", self.all_ops),
            fill=self.fill if has_fill else None,
        )
        names = (*_WARPS, *_LEVELS, *_ENHANCERS * self.all_ops)
        numbers = tuple(map(_OPERATIONS.index, names))
        self._warp_by("aug_mix", numbers, self.severity, width, depth, alpha)
