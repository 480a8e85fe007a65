"""Steps that mix the samples of a batch. They come last, and make the targets soft."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass
from typing import Any, Protocol, cast

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed.transforms._step import ImageSpec, Step


class BatchPlan(Protocol):
    """Each image is mixed with the one before it, and the first with the last."""

    height: int
    width: int

    def blend(self, own_share: float) -> None: ...

    def paste(self, top: int, left: int, bottom: int, right: int) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Mix(Step):
    _takes_stored_values = True
    _may_follow_normalize = True

    alpha: float = 1.0
    num_classes: int | None = None
    labels_getter: Any = "default"
    label_smoothing: float = 0.0

    def __post_init__(self) -> None:
        if self.labels_getter != "default":
            raise ConfigError(
                "labels_getter is not supported, since the target is the label. Remove it."
            )
        count = self.num_classes
        self._keep(
            alpha=validate.real("alpha", self.alpha, 0, 1e6),
            num_classes=None if count is None else validate.integer("num_classes", count, 1, 2**26),
            label_smoothing=validate.real("label_smoothing", self.label_smoothing, 0, 1),
        )

    def _check(self, image_spec: ImageSpec) -> None:
        pass

    def describe(self, plan: Plan, rng: Rng) -> None:
        if self.alpha:
            share = random.Random(rng.bits()).betavariate(self.alpha, self.alpha)
            self._mix(cast(BatchPlan, plan), share, rng)

    def _mix(self, plan: BatchPlan, own_share: float, rng: Rng) -> None:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class MixUp(Mix):
    """Blend each image and its target with those of the previous sample in the batch.

    Put it last, alone or in a `RandomChoice` or `RandomApply`, which then draws once for each
    batch. As in torchvision, the whole batch is mixed by one share. timm pairs the first sample
    with the last, which comes to the same in a shuffled batch.

    The targets must be classes or vectors. They always come as float32 rows, also in a batch that
    is not mixed. Boxes, masks and a sample with no label are errors. Rows of padding take no part,
    and with `dtype="uint8"` the blend is rounded.

    Args:
        alpha: The share is drawn from Beta(alpha, alpha). 0 turns the mixing off, and keeps the
            soft targets.
        num_classes: The width of the soft targets. By default it is the number of the source's
            classes.
        labels_getter: Only "default" is accepted, since the target is always the label.
        label_smoothing: The share of each target that is spread evenly over all classes.

    Example:
        >>> steps = [T.RandomResizedCrop(224), T.MixUp(alpha=0.8)]
    """

    def _mix(self, plan: BatchPlan, own_share: float, rng: Rng) -> None:
        plan.blend(own_share)


@dataclass(frozen=True, kw_only=True)
class CutMix(Mix):
    """Paste a rectangle of the previous sample into each image, and mix their targets.

    Put it last. It follows the rules of `MixUp`, and so makes the targets float32 rows.

    Args:
        alpha: The share is drawn from Beta(alpha, alpha). 0 turns the mixing off, and keeps the
            soft targets.
        num_classes: The width of the soft targets. By default it is the number of the source's
            classes.
        labels_getter: Only "default" is accepted, since the target is always the label.
        label_smoothing: The share of each target that is spread evenly over all classes.

    Example:
        >>> steps = [T.RandomResizedCrop(224), T.CutMix(alpha=1.0)]
    """

    def _mix(self, plan: BatchPlan, own_share: float, rng: Rng) -> None:
        reach = math.sqrt(1 - own_share) / 2
        y, x = rng.below(plan.height), rng.below(plan.width)
        down, across = int(reach * plan.height), int(reach * plan.width)
        bottom, right = min(y + down, plan.height), min(x + across, plan.width)
        plan.paste(max(y - down, 0), max(x - across, 0), bottom, right)
