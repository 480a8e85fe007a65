"""The keywords of `ImageDetRecordIter`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from recfeed._core import validate
from recfeed.compat.mxnet import _parse
from recfeed.compat.mxnet._keywords import SMALLEST_STD, Shared
from recfeed.compat.mxnet._parse import keyword

_SHARE = _parse.real(0, 1)
_MAX_SAMPLERS, _MAX_TRIALS, _MAX_LABEL = 1000, 10_000, 2**24
_RANGES = ("scales", "aspect_ratios", "overlaps", "sample_coverages", "object_coverages")
_LISTS = (*(f"{end}_crop_{kind}" for kind in _RANGES for end in ("min", "max")), "max_crop_trials")
_COLOURS = ("hue", "saturation", "illumination", "contrast")


def _floats_only(name: str, value: Any) -> str:
    return validate.choice(name, _parse.dtype(name, value), ["float32"])


class Sampler(NamedTuple):
    """The lowest and the highest of each, and how often to try."""

    scales: tuple[float, float]
    aspect_ratios: tuple[float, float]
    overlaps: tuple[float, float]
    sample_coverages: tuple[float, float]
    object_coverages: tuple[float, float]
    trials: int


@dataclass(frozen=True)
class DetKeywords(Shared):
    """The keywords of `ImageDetRecordIter`, which docs/reference/mxnet.md lists."""

    path_imgidx: ClassVar[str] = ""  # type: ignore[misc]

    path_imgrec: str = keyword("./data/imgrec.rec", _parse.path)
    dtype: str = keyword("float32", _floats_only)
    aug_seq: int = keyword(1, _parse.augmenters("det_aug_default"))
    label_width: int = keyword(-1, _parse.whole(-1))
    label_pad_width: int = keyword(0, _parse.whole(high=_MAX_LABEL))
    label_pad_value: float = keyword(-1, _parse.real(-1e38, 1e38))
    std_r: float = keyword(0, _parse.real(0))
    std_g: float = keyword(0, _parse.real(0))
    std_b: float = keyword(0, _parse.real(0))
    std_a: float = keyword(0, _parse.real(0))

    max_random_hue: int = keyword(0, _parse.whole(0))
    max_random_saturation: int = keyword(0, _parse.whole(0))
    max_random_illumination: int = keyword(0, _parse.whole(0))
    max_random_contrast: float = keyword(0, _parse.JITTER)
    random_hue_prob: float = keyword(0, _SHARE)
    random_saturation_prob: float = keyword(0, _SHARE)
    random_illumination_prob: float = keyword(0, _SHARE)
    random_contrast_prob: float = keyword(0, _SHARE)
    rand_mirror_prob: float = keyword(0, _SHARE)
    rand_pad_prob: float = keyword(0, _SHARE)
    max_pad_scale: float = keyword(1, _parse.real(1, 1000))
    fill_value: int = keyword(127, _parse.whole())
    rand_crop_prob: float = keyword(0, _SHARE)
    num_crop_sampler: int = keyword(1, _parse.whole(0, _MAX_SAMPLERS))
    min_crop_scales: tuple[float, ...] = keyword((0,), _parse.each(_SHARE))
    max_crop_scales: tuple[float, ...] = keyword((1,), _parse.each(_SHARE))
    min_crop_aspect_ratios: tuple[float, ...] = keyword((1,), _parse.each(_parse.real(1e-6)))
    max_crop_aspect_ratios: tuple[float, ...] = keyword((1,), _parse.each(_parse.real(1e-6)))
    min_crop_overlaps: tuple[float, ...] = keyword((0,), _parse.each(_SHARE))
    max_crop_overlaps: tuple[float, ...] = keyword((1,), _parse.each(_SHARE))
    min_crop_sample_coverages: tuple[float, ...] = keyword((0,), _parse.each(_SHARE))
    max_crop_sample_coverages: tuple[float, ...] = keyword((1,), _parse.each(_SHARE))
    min_crop_object_coverages: tuple[float, ...] = keyword((0,), _parse.each(_SHARE))
    max_crop_object_coverages: tuple[float, ...] = keyword((1,), _parse.each(_SHARE))
    max_crop_trials: tuple[int, ...] = keyword((25,), _parse.each(_parse.whole(0, _MAX_TRIALS)))
    crop_emit_mode: str = keyword("center", _parse.one_of("center", "overlap"))
    emit_overlap_thresh: float = keyword(0.3, _SHARE)
    resize_mode: str = keyword("force", _parse.one_of("force", "shrink", "fit"))

    @property
    def has_means(self) -> bool:
        return max(self.mean_r, self.mean_g, self.mean_b, self.mean_a) > 0

    @property
    def means(self) -> tuple[float, ...]:
        return super().means if self.has_means else (0,) * self.data_shape[0]

    @property
    def stds(self) -> tuple[float, ...]:
        return tuple(std or 1 for std in super().stds)

    @property
    def uses_mean_image(self) -> bool:
        return bool(self.mean_img) and not self.has_means

    def samplers(self) -> list[Sampler]:
        count = self.num_crop_sampler
        columns = [(getattr(self, name) * count)[:count] for name in _LISTS]
        ranges = [zip(columns[i], columns[i + 1], strict=True) for i in range(0, 10, 2)]
        return list(map(Sampler, *ranges, columns[-1]))

    def _conflicts(self) -> Iterator[str]:
        yield from super()._conflicts()
        count = self.num_crop_sampler
        for name in _LISTS if count else ():
            if len(getattr(self, name)) not in (1, count):
                yield (
                    f"{self._shown(name)} must have one value for all samplers or one for each, "
                    f"and {self._shown('num_crop_sampler')}."
                )
        for sampler in self.samplers():
            for kind, (low, high) in zip(_RANGES, sampler[:-1], strict=True):
                if low > high or (kind == "scales" and not high):
                    bounds = self._shown(f"min_crop_{kind}", f"max_crop_{kind}")
                    yield f"{bounds} leave no crop. Put the smaller bounds first."
        colours = [f"max_random_{kind}" for kind in _COLOURS[:3]]
        yield from self._conflicts_with_grey(*colours)
        for name, std in zip(("std_r", "std_g", "std_b", "std_a"), self.stds, strict=False):
            if std < SMALLEST_STD:
                yield f"{name}={std:g} is too small to divide by. For no division, pass 0."

    def _unused(self) -> Iterator[tuple[list[str], str]]:
        yield from super()._unused()
        if not self.has_means:
            yield ["mean_r", "mean_g", "mean_b", "mean_a"], "none of them is above 0"
        elif self.mean_img:
            yield ["mean_img"], "mean_r, mean_g and mean_b are used instead"
        if not self.aug_seq:
            yield self._augmenting(), "aug_seq is empty"
            return
        pairs = [(f"max_random_{kind}", f"random_{kind}_prob") for kind in _COLOURS]
        for amount, chance in (*pairs, ("max_pad_scale", "rand_pad_prob")):
            if not self._changed(chance):
                yield [amount], f"{chance} is 0"
            elif not self._changed(amount):
                yield [chance], f"{amount} is not set"
        if not self.num_crop_sampler:
            yield ["rand_crop_prob", *_LISTS], "num_crop_sampler is 0"
        elif not self.rand_crop_prob:
            yield ["num_crop_sampler", *_LISTS, "crop_emit_mode"], "rand_crop_prob is 0"
        if self.crop_emit_mode != "overlap":
            yield ["emit_overlap_thresh"], "crop_emit_mode is 'center'"
