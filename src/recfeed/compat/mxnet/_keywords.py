"""The keywords of the iterators: their defaults, and their checks against each other."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from recfeed._core import validate
from recfeed._core._native import MAX_SIDE
from recfeed._core.errors import ConfigError, warn
from recfeed.compat.mxnet import _parse
from recfeed.compat.mxnet._parse import keyword

_K = TypeVar("_K", bound="Shared")
SMALLEST_STD = 1e-9


def warn_unused(message: str) -> None:
    """For a setting that MXNet too lets pass, and that scripts therefore hold."""
    warn(message, UserWarning)


@dataclass(frozen=True)
class Shared:
    """What both iterators take. The defaults are MXNet's, but for the threads."""

    path_imgrec: str = keyword("", _parse.path)
    path_imgidx: str = keyword("", _parse.path)
    path_imglist: str = keyword("", _parse.path)
    data_shape: tuple[int, ...] = keyword((), _parse.shape)
    batch_size: int = keyword(0, _parse.whole(1, 2**24))
    label_width: int = keyword(1, _parse.whole(1))
    round_batch: bool = keyword(True, _parse.flag)
    shuffle: bool = keyword(False, _parse.flag)
    seed: int = keyword(0, _parse.whole(-(2**63), 2**64 - 1))
    shuffle_chunk_size: int = keyword(0, _parse.whole(0))
    shuffle_chunk_seed: int = keyword(0, _parse.whole(-(2**63), 2**64 - 1))
    seed_aug: int | None = keyword(None, _parse.or_none(_parse.whole(-(2**63), 2**64 - 1)))
    num_parts: int = keyword(1, _parse.whole(1))
    part_index: int = keyword(0, _parse.whole(0))
    dtype: str = keyword("float32", _parse.dtype)
    preprocess_threads: int = keyword(_parse.LIMIT, _parse.whole(1))
    prefetch_buffer: int = keyword(4, _parse.whole(0))
    ctx: str = keyword("gpu", _parse.one_of("gpu", "cpu", "cpu_pinned"))
    device_id: int = keyword(0, _parse.whole(-1))
    aug_seq: int = keyword(
        1, _parse.augmenters("aug_default")
    )  # how many times the one augmenter runs
    verbose: bool = keyword(True, _parse.flag)
    data_name: str = keyword("data", _parse.text)
    label_name: str = keyword("softmax_label", _parse.text)
    on_error: str = keyword("raise", _parse.one_of("raise", "skip", "replace"))
    max_errors: int = keyword(100, _parse.whole(0))

    resize: int = keyword(-1, _parse.whole(-1, MAX_SIDE))
    inter_method: int = keyword(1, _parse.method)
    fill_value: int = keyword(255, _parse.whole())
    mean_r: float = keyword(0, _parse.real())
    mean_g: float = keyword(0, _parse.real())
    mean_b: float = keyword(0, _parse.real())
    mean_a: float = keyword(0, _parse.real())
    std_r: float = keyword(1, _parse.real())
    std_g: float = keyword(1, _parse.real())
    std_b: float = keyword(1, _parse.real())
    std_a: float = keyword(1, _parse.real())
    scale: float = keyword(1, _parse.real())
    mean_img: str = keyword("", _parse.path)

    @classmethod
    def checked(cls: type[_K], owner: str, given: Mapping[str, Any]) -> _K:
        parsers = {field.name: field.metadata["parse"] for field in dataclasses.fields(cls)}
        validate.refuse_unknown(owner, given, parsers)
        keywords = cls(**{name: parsers[name](name, value) for name, value in given.items()})
        for name in ("path_imgrec", "data_shape", "batch_size"):
            if not getattr(keywords, name):
                raise ConfigError(f"{owner} needs the keyword {name}.")
        for conflict in keywords._conflicts():
            raise ConfigError(conflict)
        unused = [
            f"{', '.join(changed)} ({reason})"
            for names, reason in keywords._unused()
            if (changed := keywords._changed(*names))
        ]
        if unused:
            warn_unused(f"These keywords of {owner} have no effect: {'; '.join(unused)}.")
        return keywords

    @property
    def means(self) -> tuple[float, ...]:
        return (self.mean_r, self.mean_g, self.mean_b, self.mean_a)[: self.data_shape[0]]

    @property
    def stds(self) -> tuple[float, ...]:
        return (self.std_r, self.std_g, self.std_b, self.std_a)[: self.data_shape[0]]

    @property
    def uses_mean_image(self) -> bool:
        return bool(self.mean_img) and self.dtype != "uint8"

    def _changed(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) != getattr(type(self), name)]

    def _shown(self, *names: str) -> str:
        return " and ".join(f"{name}={getattr(self, name)!r}" for name in names)

    def _augmenting(self) -> list[str]:
        """The keywords that `aug_seq` turns off, as a rule."""
        others = {field.name for field in dataclasses.fields(Shared)}
        others -= {"resize", "inter_method", "fill_value"}
        names = (field.name for field in dataclasses.fields(self))
        return [name for name in names if name not in others and not name.startswith("label")]

    def _conflicts(self) -> Iterator[str]:
        if self.resize == 0:
            yield "resize=0 would leave no image. To keep the size, pass resize=-1."
        if self.part_index >= self.num_parts:
            yield f"{self._shown('part_index')} must be below {self._shown('num_parts')}."

    def _conflicts_with_grey(self, *names: str) -> Iterator[str]:
        if (colours := self._changed(*names)) and self.data_shape[0] == 1:
            yield (
                f"{self._shown('data_shape')} is grey, and conflicts with {self._shown(*colours)}. "
                f"Remove {' and '.join(colours)}, or ask for 3 channels."
            )

    def _unused(self) -> Iterator[tuple[list[str], str]]:
        """Keywords that the others leave without effect, and why."""
        lacking = "rgba"[self.data_shape[0] :]
        names = [f"{kind}_{channel}" for kind in ("mean", "std") for channel in lacking]
        yield names, "data_shape has no such channel"
        if self.device_id > 0:
            yield ["device_id"], "batches are in ordinary memory"


@dataclass(frozen=True)
class Keywords(Shared):
    """The keywords of `ImageRecordIter`, which docs/reference/mxnet.md lists."""

    max_rotate_angle: int = keyword(0, _parse.whole(0))
    rotate: int = keyword(-1, _parse.whole())
    rotate_list: tuple[int, ...] = keyword((), _parse.wholes)
    max_shear_ratio: float = keyword(0, _parse.real(0))
    min_random_scale: float = keyword(1, _parse.real(0))
    max_random_scale: float = keyword(1, _parse.real(0))
    min_img_size: float = keyword(0, _parse.real(0))
    max_img_size: float = keyword(1e10, _parse.real(1, 1e30))
    min_aspect_ratio: float | None = keyword(None, _parse.or_none(_parse.real()))
    max_aspect_ratio: float = keyword(0, _parse.real())
    pad: int = keyword(0, _parse.whole(0, MAX_SIDE // 4))
    random_resized_crop: bool = keyword(False, _parse.flag)
    min_random_area: float = keyword(1, _parse.real(0))
    max_random_area: float = keyword(1, _parse.real(0))
    min_crop_size: int = keyword(-1, _parse.whole(-1))
    max_crop_size: int = keyword(-1, _parse.whole(-1))
    rand_crop: bool = keyword(False, _parse.flag)
    mirror: bool = keyword(False, _parse.flag)
    rand_mirror: bool = keyword(False, _parse.flag)

    brightness: float = keyword(0, _parse.JITTER)
    contrast: float = keyword(0, _parse.JITTER)
    saturation: float = keyword(0, _parse.JITTER)
    random_h: int = keyword(0, _parse.whole())
    random_s: int = keyword(0, _parse.whole())
    random_l: int = keyword(0, _parse.whole())
    pca_noise: float = keyword(0, _parse.JITTER)
    max_random_contrast: float = keyword(0, _parse.JITTER)
    max_random_illumination: float = keyword(0, _parse.real(0))

    @property
    def aspects(self) -> tuple[float, float]:
        if self.min_aspect_ratio is None:
            return 1 - self.max_aspect_ratio, 1 + self.max_aspect_ratio
        return self.min_aspect_ratio, self.max_aspect_ratio

    @property
    def warps(self) -> bool:
        bounds = ("min_random_scale", "max_random_scale", "min_img_size", "max_img_size")
        stretches = self.aspects != (1, 1) and not self.random_resized_crop
        turns = self.rotate > 0 or self._changed("max_rotate_angle", "rotate_list")
        return bool(turns or stretches or self._changed("max_shear_ratio", *bounds))

    def _conflicts(self) -> Iterator[str]:
        yield from super()._conflicts()
        sizes, areas = ("min_crop_size", "max_crop_size"), ("min_random_area", "max_random_area")
        low, high = self.aspects
        bounds = self._shown("min_aspect_ratio", "max_aspect_ratio")
        aspects = f"{bounds} give ratios from {low:g} to {high:g}"
        remedy = "Set both bounds; max_aspect_ratio alone means 1 - max to 1 + max."
        if self.random_resized_crop:
            if others := self._changed("rand_crop", "min_random_scale", "max_random_scale", *sizes):
                yield (
                    f"random_resized_crop=True conflicts with {self._shown(*others)}: it chooses "
                    f"the crop's size and place itself. Remove {' and '.join(others)}."
                )
            if not 0 < low <= high:
                yield f"{aspects}, but random_resized_crop needs them positive and rising. {remedy}"
            if self.min_random_area > self.max_random_area:
                yield f"{self._shown(*areas)} are the wrong way round."
        elif min(low, high) <= -1:
            yield f"{aspects}, which make no image. {remedy}"
        if self._changed(*sizes) and not 0 < self.min_crop_size <= self.max_crop_size:
            yield f"{self._shown(*sizes)} must both be positive, with the first no larger."
        yield from self._conflicts_with_grey(
            "saturation", "random_h", "random_s", "random_l", "pca_noise"
        )
        for name, std in zip(("std_r", "std_g", "std_b", "std_a"), self.stds, strict=False):
            if abs(std) < SMALLEST_STD and self.dtype == "float32":
                yield f"{name}={std:g} would divide by zero. Its default is 1."

    def _unused(self) -> Iterator[tuple[list[str], str]]:
        yield from super()._unused()
        channels = "rgba"[: self.data_shape[0]]
        means, stds = ([f"{kind}_{c}" for c in channels] for kind in ("mean", "std"))
        if self.dtype != "float32":
            floats = [*stds, "scale", "max_random_contrast", "max_random_illumination"]
            yield floats + [*means, "mean_img"] * (self.dtype == "uint8"), f"dtype is {self.dtype}"
        if self.mean_img and self.dtype != "uint8":
            yield means, "mean_img is used instead"
        if not self.random_resized_crop:
            yield ["min_random_area", "max_random_area"], "random_resized_crop is off"
        if self.rotate_list:
            yield ["rotate", "max_rotate_angle"], "rotate_list sets the angle"
        elif self.rotate > 0:
            yield ["max_rotate_angle"], "rotate sets the angle"
        elif self.rotate < -1:
            yield ["rotate"], f"it must be positive: use {self.rotate % 360}"
        if self.mirror:
            yield ["rand_mirror"], "mirror is on"
        if self.path_imgidx:
            yield ["shuffle_chunk_size", "shuffle_chunk_seed"], "path_imgidx is given"
        if not self.aug_seq:
            later = ("mirror", "rand_mirror", "max_random_contrast", "max_random_illumination")
            yield [name for name in self._augmenting() if name not in later], "aug_seq is empty"
