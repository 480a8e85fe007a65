"""What `ImageDetRecordIter` does to each image and its label, as steps."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed.compat.mxnet import _chance, _ops
from recfeed.compat.mxnet._augment import RequireShape, _single, fill_of
from recfeed.compat.mxnet._det_keywords import DetKeywords, Sampler
from recfeed.compat.mxnet._det_labels import DetLabel
from recfeed.transforms._step import Step

# Left, top, width and height, as fractions of the image.
_Frame = tuple[float, float, float, float]
_LEAST_PAD_SCALE, _LEAST_CONTRAST = 1.05, 1e-3


def augmenting(k: DetKeywords) -> list[Step]:
    steps: list[Step] = [_Augment(k)]
    return [*(steps * k.aug_seq or [RequireShape(k)]), _FillUp(k)]


@dataclass(frozen=True, repr=False, eq=False)
class _FillUp(Step):
    keywords: DetKeywords

    def describe(self, plan: Plan, rng: Rng) -> None:
        plan.target.shape = (plan.channels, plan.height, plan.width)
        _, height, width = self.keywords.data_shape
        sides = (0, 0, width - plan.width, height - plan.height)
        plan.pad(sides, "constant", fill_of(self.keywords, plan))


@dataclass(frozen=True, repr=False, eq=False)
class _Augment(Step):
    keywords: DetKeywords

    @functools.cached_property
    def _samplers(self) -> list[Sampler]:
        return self.keywords.samplers()

    def describe(self, plan: Plan, rng: Rng) -> None:
        k = self.keywords
        label: DetLabel = plan.target
        if k.resize > 0:
            _ops.resize_short(plan, k.resize, k.inter_method, rng)
        label.objects = label.objects[(label.objects[:, 3:5] > label.objects[:, 1:3]).all(1)]
        self._colour(plan, rng)
        if rng.random() < k.rand_mirror_prob:
            plan.mirror_x()
            label.objects[:, 1:4:2] = 1 - label.objects[:, 3:0:-2]
        if rng.random() < k.rand_pad_prob:
            self._pad(plan, label, rng)
        if rng.random() < k.rand_crop_prob:
            self._crop(plan, label, rng)
        self._resize(plan, rng)

    def _colour(self, plan: Plan, rng: Rng) -> None:
        k = self.keywords

        def drawn(most: float, chance: float) -> float:
            return most * rng.uniform(-1, 1) if rng.random() < chance else 0

        amounts = (
            int(drawn(k.max_random_hue, k.random_hue_prob)),
            int(drawn(k.max_random_illumination, k.random_illumination_prob)),
            int(drawn(k.max_random_saturation, k.random_saturation_prob)),
        )
        if any(amounts):
            plan.add(_ops.HLS, *(min(max(amount, -255), 255) for amount in amounts))
        if abs(contrast := drawn(k.max_random_contrast, k.random_contrast_prob)) > _LEAST_CONTRAST:
            plan.add(_ops.BRIGHTNESS, 1 + contrast, _ops.ROUNDED)

    def _pad(self, plan: Plan, label: DetLabel, rng: Rng) -> None:
        if (scale := rng.uniform(1, self.keywords.max_pad_scale)) < _LEAST_PAD_SCALE:
            return
        x, y = rng.uniform(0, scale - 1), rng.uniform(0, scale - 1)
        shares = (x, y, scale - 1 - x, scale - 1 - y)
        sides = [int(a * b) for a, b in zip(shares, (plan.width, plan.height) * 2, strict=True)]
        plan.pad(sides, "constant", fill_of(self.keywords, plan))
        _reframe(label, (-x, -y, scale, scale))

    def _crop(self, plan: Plan, label: DetLabel, rng: Rng) -> None:
        boxes = label.objects[:, 1:5].tolist()
        for sampler in _chance.shuffled(self._samplers, rng):
            for _ in range(sampler.trials):
                x, y, width, height = frame = _any_frame(sampler, plan.width / plan.height, rng)
                rows, columns = int(height * plan.height), int(width * plan.width)
                if not (rows and columns) or (boxes and not _suits(sampler, frame, boxes)):
                    continue
                is_kept = [self._keeps(frame, box) for box in boxes]
                if any(is_kept) or not boxes:
                    label.objects = label.objects[np.array(is_kept, bool)]
                    _reframe(label, frame)
                    plan.crop(int(y * plan.height), int(x * plan.width), rows, columns)
                    return

    def _keeps(self, frame: _Frame, box: list[float]) -> bool:
        x, y, width, height = frame
        left, top, right, bottom = box
        if self.keywords.crop_emit_mode == "center":
            return x <= (left + right) / 2 < x + width and y <= (top + bottom) / 2 < y + height
        share = _shared(frame, box) / ((right - left) * (bottom - top))
        return share > self.keywords.emit_overlap_thresh

    def _resize(self, plan: Plan, rng: Rng) -> None:
        k = self.keywords
        _, height, width = k.data_shape
        if k.resize_mode != "force":
            ratio = _single(min(height / plan.height, width / plan.width))
            if k.resize_mode == "shrink" and ratio >= 1:
                return
            height = min(max(int(_single(ratio * plan.height)), 1), height)
            width = min(max(int(_single(ratio * plan.width)), 1), width)
        _ops.resize(plan, height, width, k.inter_method, rng)


def _any_frame(sampler: Sampler, aspect: float, rng: Rng) -> _Frame:
    scale = max(rng.uniform(*sampler.scales), 1e-9)
    low, high = sampler.aspect_ratios
    ratio = rng.uniform(max(low / aspect, scale * scale), min(high / aspect, 1 / (scale * scale)))
    stretch = math.sqrt(ratio)
    width, height = min(scale * stretch, 1), min(scale / stretch, 1)
    return rng.random() * (1 - width), rng.random() * (1 - height), width, height


def _shared(frame: _Frame, box: list[float]) -> float:
    x, y, width, height = frame
    across = min(x + width, box[2]) - max(x, box[0])
    down = min(y + height, box[3]) - max(y, box[1])
    return across * down if across > 0 and down > 0 else 0


def _suits(sampler: Sampler, frame: _Frame, boxes: list[Any]) -> bool:
    """Whether one box is within all three of the sampler's ranges."""
    own = frame[2] * frame[3]
    for box in boxes:
        area = (box[2] - box[0]) * (box[3] - box[1])
        both = min(_shared(frame, box), own, area)  # rounding must not give a share above 1
        if (
            sampler.overlaps[0] <= both / (own + area - both) <= sampler.overlaps[1]
            and sampler.sample_coverages[0] <= both / own <= sampler.sample_coverages[1]
            and sampler.object_coverages[0] <= both / area <= sampler.object_coverages[1]
        ):
            return True
    return False


def _reframe(label: DetLabel, frame: _Frame) -> None:
    x, y, width, height = frame
    corners = (label.objects[:, 1:5] - (x, y, x, y)) / (width, height, width, height)
    label.objects[:, 1:5] = np.minimum(np.maximum(corners, 0), 1)
