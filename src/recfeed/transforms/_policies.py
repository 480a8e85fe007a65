"""torchvision's automatic augmentation: operations drawn from a list, at a graded strength."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.transforms._timm import MAX_OPERATIONS, TimmRandAugment
from recfeed.transforms._warps import Warping

_MAX_BINS = 10_000


class _Policy(Warping):
    num_magnitude_bins: int

    def __post_init__(self) -> None:
        super().__post_init__()
        bins = validate.integer("num_magnitude_bins", self.num_magnitude_bins, 2, _MAX_BINS)
        self._keep(num_magnitude_bins=bins)


@dataclass(frozen=True)
class RandAugment(_Policy):
    """Apply `num_ops` random operations, each at grade `magnitude` of `num_magnitude_bins`.

    timm's RandAugment has other operations and strengths: see `from_timm`.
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
            num_ops=validate.integer("num_ops", given, 0, MAX_OPERATIONS),
            magnitude=validate.integer("magnitude", self.magnitude, 0, self.num_magnitude_bins - 1),
        )
        self._warp_by("rand_augment", self.num_ops, self.magnitude, self.num_magnitude_bins)

    from_timm = TimmRandAugment


@dataclass(frozen=True)
class TrivialAugmentWide(_Policy):
    """Apply one random operation, at a random one of `num_magnitude_bins` grades."""

    num_magnitude_bins: int = 31
    interpolation: Any = "nearest"
    fill: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._warp_by("trivial_augment_wide", self.num_magnitude_bins)
