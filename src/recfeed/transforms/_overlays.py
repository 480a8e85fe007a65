"""Steps that make one picture of several samples, and join their objects.

The other samples go through the earlier steps, with draws of their own. Which samples they are
depends on the seed, the epoch and the position.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, cast

from recfeed._core import validate
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed.transforms import _arguments
from recfeed.transforms._loader_plan import LoaderPlan
from recfeed.transforms._step import ImageSpec, Step


class _Overlaying(Step):
    _overlays = 1

    def describe(self, plan: Plan, rng: Rng) -> None:
        cast(LoaderPlan, plan).overlay(self._name(), self._recipe, rng)


@dataclass(frozen=True)
class Mosaic(_Overlaying):
    """Put this sample and three others around a random centre, on a canvas of twice `size`.

    Each image gets `size` as its longer side. Only what the later steps keep is decoded, so follow
    this step with `RandomAffine(..., size=size)` or a crop. The target must be `rf.Boxes`.

    The other samples go through the earlier steps too. They come from the epoch's own indices, or
    with a sampler of your own from the same batch, so a sample that the sampler holds back never
    appears. They depend only on the seed, the epoch and the position, so a resumed run gets the
    same ones. From a remote store they are read ahead, even where `p` then leaves them unused.

    A bad sample among them is named, and follows the loader's `on_error`: "skip" leaves it out of
    the picture, and "replace" takes another. In a container such as `RandomApply`, this step must
    come first. It cannot be used with `Views`.

    Args:
        size: The longer side of each image.
        p: The probability of a mosaic. Any other sample is letterboxed to a square of `size`.
        fill: The level of the canvas, for all channels or for each.

    Example:
        >>> warp = T.RandomAffine(0, (0.1, 0.1), (0.5, 1.5), None, "bilinear", fill=114, size=640)
        >>> steps = [T.Mosaic(640), warp, T.FilterObjects()]
    """

    _overlays = 3

    size: int
    p: float = 1.0
    fill: Any = 114

    def __post_init__(self) -> None:
        self._keep(
            size=validate.integer("size", self.size, 2, 2**15),
            p=_arguments.probability(self.p),
            fill=_arguments.fill(self.fill),
        )
        self._set_spec("mosaic", self.size, self.p, self.fill)

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.require_channels(self, "fill", self.fill)


@dataclass(frozen=True)
class MixObjects(_Overlaying):
    """Blend the image with another sample's, and keep the objects of both, as YOLO's MixUp does.

    The other sample goes through the earlier steps too, and is then resized to this one's size.
    It is chosen as for `Mosaic`, whose rules apply.

    Args:
        p: The probability of mixing.
        alpha: The other image's share is drawn from Beta(alpha, alpha).

    Example:
        >>> steps = [T.Letterbox(640), T.MixObjects(p=0.15)]
    """

    p: float = 1.0
    alpha: float = 32.0

    def __post_init__(self) -> None:
        most = _arguments.LARGEST
        self._keep(
            p=_arguments.probability(self.p),
            alpha=validate.real("alpha", self.alpha, 1 / most, most),
        )
        self._set_spec("mix_objects", self.p, self.alpha)


@dataclass(frozen=True)
class CopyPaste(_Overlaying):
    """Paste another sample's objects by their masks, and trim the masks that they hide.

    The other sample goes through the earlier steps too, and is then resized to this one's size.
    It is chosen as for `Mosaic`, whose rules apply. Its crowds are not pasted. The objects must
    have masks.

    Args:
        p: The probability of pasting.

    Example:
        >>> steps = [T.ScaleJitter((1024, 1024)), T.FixedSizeCrop(1024), T.CopyPaste()]
    """

    p: float = 0.5

    def __post_init__(self) -> None:
        self._keep(p=_arguments.probability(self.p))
        self._set_spec("copy_paste", self.p)
