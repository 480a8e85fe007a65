"""What `ImageRecordIter` does to each image, as steps."""

from __future__ import annotations

import math
from array import array
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed.compat.mxnet import _chance, _ops
from recfeed.compat.mxnet._keywords import Keywords, Shared
from recfeed.transforms._loader_plan import LoaderPlan
from recfeed.transforms._step import Step
from recfeed.transforms._user import PythonStep


def _single(value: float) -> float:
    """Rounded to float32, as MXNet's sizes are before it truncates them."""
    return array("f", [value])[0]


def _nearest(value: float) -> int:
    return int(math.copysign(math.floor(abs(value) + 0.5), value))


def augmenting(keywords: Keywords) -> list[Step]:
    """Only those that have work to do, since each costs time for every sample."""
    k = keywords
    needed: dict[type[_Keyed], Any] = {
        _Resize: k.resize > 0,
        _Warp: k.warps,
        _Pad: k.pad,
        _Crop: True,
        _Jitter: k.brightness or k.contrast or k.saturation,
        _ShiftHls: k.random_h or k.random_s or k.random_l,
        _Light: k.pca_noise,
    }
    steps: list[Step] = [kind(k) for kind, is_needed in needed.items() if is_needed]
    return steps * k.aug_seq or [RequireShape(k)]


def finishing(keywords: Shared, mean_image: NDArray[np.float32] | None) -> Step:
    if mean_image is None:
        return _Finish(keywords)
    if keywords.dtype == "int8":
        mean_image = np.copysign(np.floor(np.abs(mean_image) + 0.5), mean_image)
    return _FinishByImage(keywords, mean_image)


def fill_of(keywords: Shared, plan: Plan) -> list[int]:
    """What is added is transparent."""
    return ([min(max(keywords.fill_value, 0), 255)] * 3 + [0])[: plan.channels]


@dataclass(frozen=True, repr=False, eq=False)
class RequireShape(Step):
    keywords: Shared

    def describe(self, plan: Plan, rng: Rng) -> None:
        if (plan.height, plan.width) != self.keywords.data_shape[1:]:
            raise SampleFault(
                "steps",
                f"it has {plan.height} x {plan.width} pixels, and with "
                "aug_seq='' nothing fits it to data_shape",
            )


@dataclass(frozen=True, repr=False, eq=False)
class _Keyed(Step):
    keywords: Keywords


class _Resize(_Keyed):
    def describe(self, plan: Plan, rng: Rng) -> None:
        _ops.resize_short(plan, self.keywords.resize, self.keywords.inter_method, rng)


class _Warp(_Keyed):
    def describe(self, plan: Plan, rng: Rng) -> None:
        k = self.keywords
        shear = rng.uniform(-k.max_shear_ratio, k.max_shear_ratio)
        if k.rotate_list:
            degrees = k.rotate_list[rng.below(len(k.rotate_list))]
        else:
            degrees = (
                k.rotate
                if k.rotate > 0
                else rng.below(2 * k.max_rotate_angle + 1) - k.max_rotate_angle
            )
        cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        scale, ratio = 1.0, 1.0
        if not k.random_resized_crop:
            scale = _single(rng.uniform(k.min_random_scale, k.max_random_scale))
            ratio = rng.uniform(*k.aspects)
        across = 2 * scale / (1 + ratio)
        down = ratio * across
        a, b = across * cosine - shear * down * sine, across * sine + shear * down * cosine
        c, d = -down * sine, down * cosine
        height = max(min(_single(scale * plan.height), k.max_img_size), k.min_img_size)
        width = max(min(_single(scale * plan.width), k.max_img_size), k.min_img_size)
        x = (width - a * plan.width - b * plan.height) / 2
        y = (height - c * plan.width - d * plan.height) / 2
        forward = array("f", (a, b, x, c, d, y))
        _ops.warp(plan, int(height), int(width), forward, k.inter_method, fill_of(k, plan), rng)


class _Pad(_Keyed):
    def describe(self, plan: Plan, rng: Rng) -> None:
        plan.pad([self.keywords.pad] * 4, "constant", fill_of(self.keywords, plan))


class _Crop(_Keyed):
    def describe(self, plan: Plan, rng: Rng) -> None:
        k = self.keywords
        _, height, width = k.data_shape
        if k.random_resized_crop and (window := self._random_window(plan, rng)):
            plan.crop(*window)
        elif k.max_crop_size > 0:
            if k.max_crop_size > min(plan.height, plan.width):
                raise SampleFault(
                    "steps",
                    f"max_crop_size={k.max_crop_size} does not fit in its {plan.height} x "
                    f"{plan.width} pixels. Lower that, or set resize={k.max_crop_size}",
                )
            side = k.min_crop_size + rng.below(k.max_crop_size - k.min_crop_size + 1)
            self._cut(plan, side, side, rng)
        else:
            # MXNet chooses by data_shape, and not by the sizes that it resizes to.
            method = _ops.filter_for(plan, height, width, k.inter_method, rng)
            if plan.height < height:
                grown = int(_single(_single(height / plan.height) * plan.width))
                _ops.resize(plan, height, grown, method, rng)
            if plan.width < width:
                grown = int(_single(_single(width / plan.width) * plan.height))
                _ops.resize(plan, grown, width, method, rng)
            self._cut(plan, height, width, rng)
        _ops.resize(plan, height, width, k.inter_method, rng)

    def _cut(self, plan: Plan, height: int, width: int, rng: Rng) -> None:
        if self.keywords.rand_crop:
            plan.crop(*_ops.anywhere(plan, height, width, rng))
        else:
            plan.crop(*_ops.centred(plan, height, width))

    def _random_window(self, plan: Plan, rng: Rng) -> _ops.Window | None:
        k = self.keywords
        low, high = k.aspects
        if low == high == k.min_random_area == k.max_random_area == 1:
            return None
        for _ in range(10):
            area = plan.height * plan.width * rng.uniform(k.min_random_area, k.max_random_area)
            ratio = rng.uniform(low, high)
            height, width = int(math.sqrt(area / ratio) + 0.5), int(math.sqrt(area * ratio) + 0.5)
            if rng.below(2):
                height, width = width, height
            if 0 < height <= plan.height and 0 < width <= plan.width:
                return _ops.anywhere(plan, height, width, rng)
        return None


class _Jitter(_Keyed):
    def describe(self, plan: Plan, rng: Rng) -> None:
        k = self.keywords
        kinds = [
            (_ops.BRIGHTNESS, k.brightness),
            (_ops.CONTRAST, k.contrast),
            (_ops.SATURATION, k.saturation),
        ]
        for op, most in _chance.shuffled(kinds, rng):
            if most:
                plan.add(op, 1 + rng.uniform(-most, most), _ops.ROUNDED)


class _ShiftHls(_Keyed):
    def describe(self, plan: Plan, rng: Rng) -> None:
        plan.add(_ops.HLS)
        for most in (self.keywords.random_h, self.keywords.random_l, self.keywords.random_s):
            share = (rng.random() + 4 * rng.random()) / 5
            plan.add(min(max(int(most * (2 * share - 1)), -255), 255))


class _Light(_Keyed):
    def describe(self, plan: Plan, rng: Rng) -> None:
        _ops.light(plan, *(self.keywords.pca_noise * rng.normal() for _ in range(3)))


@dataclass(frozen=True, repr=False, eq=False)
class _Finish(Step):
    """Normalises. For `ImageRecordIter` it also mirrors, and varies contrast and light."""

    keywords: Shared

    def describe(self, plan: Plan, rng: Rng) -> None:
        k = self.keywords
        if self._mirrors(rng):
            plan.mirror_x()
        if k.dtype == "int8":
            plan.add(_ops.SIGNED, *(min(max(_nearest(m), -512), 512) for m in k.means))
        elif k.dtype == "float32":
            plan.add(_ops.STANDARDIZE, _ops.ITERATOR_FORMULA)
            gain, bias = self._gain_and_bias(rng)
            for mean, std in zip(k.means, array("f", k.stds), strict=True):
                plan.add(mean, gain / std, bias / std)

    def _mirrors(self, rng: Rng) -> bool:
        k = self.keywords
        return isinstance(k, Keywords) and (k.mirror or (k.rand_mirror and rng.below(2) == 1))

    def _gain_and_bias(self, rng: Rng) -> array[float]:
        k = self.keywords
        if not isinstance(k, Keywords):
            return array("f", (k.scale, 0))
        contrast = 1 + rng.uniform(-k.max_random_contrast, k.max_random_contrast)
        light = rng.uniform(-k.max_random_illumination, k.max_random_illumination)
        return array("f", (contrast * k.scale, light * k.scale))


@dataclass(frozen=True, repr=False, eq=False)
class _FinishByImage(_Finish, PythonStep):
    """A plan is a few numbers and cannot hold an image, so NumPy does this on the same threads."""

    mean: NDArray[np.float32]

    def describe(self, plan: Plan, rng: Rng) -> None:
        sample, mirrors = cast(LoaderPlan, plan), self._mirrors(rng)
        values = np.subtract(sample.take_pixels().transpose(2, 0, 1), self.mean, order="C")
        if self.keywords.dtype == "int8":
            values = np.clip(values, -128, 127).astype(np.int8)
        else:
            gain, bias = self._gain_and_bias(rng)
            stds = np.array(self.keywords.stds, np.float32)[:, None, None]
            values *= gain / stds
            values += bias / stds
        sample.go_on_from(values[..., ::-1] if mirrors else values, "mean_img")
