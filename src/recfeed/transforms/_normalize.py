"""From levels to the values that a model takes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core._native import MAX_BANDS
from recfeed._core.errors import ConfigError
from recfeed.transforms._step import ImageSpec, Step

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)

_LIMIT = 1e9  # keeps every result far inside float32
_MAX_DEPTH = 64


@dataclass(frozen=True)
class Normalize(Step):
    """Deliver `(x - mean) / std` for each channel, where x runs from 0 to 1.

    With `mode="stored"`, x is the stored value, and `mean` and `std` are in its units.

    Put it after every step that works on 8-bit levels. Only flips, `RandomErasing`,
    `FilterObjects`, `MixUp`, `CutMix` and `SSDTargets` may follow it.

    The loader refuses two common mistakes, also in torchvision's and Albumentations' `Normalize`.
    One is a second `Normalize`, unless the first has a mean of 0 and so only rescales. The other is
    a mean in levels, such as 123.7: divide that mean and its std by 255.

    Args:
        mean: One number, or one for each channel.
        std: One number, or one for each channel.
        inplace: Is accepted from torchvision's calls. It makes no difference, since nothing is
            copied.

    Example:
        >>> steps = [T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)]
    """

    _may_follow_normalize = _may_follow_encoder = _takes_stored_values = True

    mean: Any
    std: Any
    inplace: bool = False

    def __post_init__(self) -> None:
        mean, std = (
            tuple(
                validate.real(name, v, -_LIMIT, _LIMIT)
                for v in validate.items(name, given, range(1, MAX_BANDS + 1))
            )
            for name, given in (("mean", self.mean), ("std", self.std))
        )
        if min(map(abs, std)) < 1 / _LIMIT:
            raise ConfigError(f"std={self.std!r} holds a zero, which nothing can be divided by.")
        channels = max(len(mean), len(std))
        if {len(mean), len(std)} - {1, channels}:
            raise ConfigError(f"mean has {len(mean)} values but std has {len(std)}.")
        self._keep(mean=mean, std=std, inplace=validate.flag("inplace", self.inplace))
        self._set_spec("normalize", mean, std)

    def _check(self, image_spec: ImageSpec) -> None:
        image_spec.require_channels(self, "mean", self.mean)
        image_spec.require_channels(self, "std", self.std)
        if not image_spec.normalized:
            image_spec.white = math.inf if image_spec.is_stored else 1.0
        _note_normalize(image_spec, self.mean, self.std)
        image_spec.normalized = True


def _note_normalize(image_spec: ImageSpec, mean: Any, std: Any, unit: float = 1) -> None:
    """Check `(x - mean * unit) / (std * unit)` against the values that reach it."""
    if image_spec.centred:
        raise ConfigError(
            f"Normalize(mean={mean}, std={std}) comes after another Normalize, so the images "
            "would be normalised twice. Remove one. Only one with a mean of 0 may come first."
        )
    if np.asarray(mean).max() * unit > max(image_spec.white, 1) * (1 + 1e-6):
        remedy = "Divide mean and std by 255" if unit == 1 else "Set max_pixel_value=1"
        scaled = "" if unit == 1 else f" times max_pixel_value={unit:g}"
        raise ConfigError(
            f"Normalize has mean={mean}{scaled}, but the values that reach it run from 0 to "
            f"{image_spec.white:g}. {remedy}."
        )
    image_spec.centred = bool(np.asarray(mean).any())
    least = float(np.abs(np.asarray(std)).min()) * unit
    image_spec.white = image_spec.white / least if least else math.inf


def check_library_normalize(transforms: Iterable[Any], image_spec: ImageSpec) -> None:
    """Hold torchvision's and Albumentations' `Normalize` to the same rules, from 8-bit levels."""
    image_spec.white = math.inf if image_spec.is_stored else 255.0
    for transform in transforms:
        _follow(transform, image_spec, 0)


def _follow(transform: Any, image_spec: ImageSpec, depth: int) -> None:
    libraries = ("torch", "torchvision", "albumentations")
    kinds = [kind for kind in type(transform).__mro__ if _library_of(kind) in libraries]
    name = kinds[0].__name__ if kinds else ""
    if kinds[:1] != [type(transform)] or name == "Lambda":
        image_spec.white = math.inf
    members = getattr(transform, "transforms", transform if name == "Sequential" else None)
    if not kinds or depth > _MAX_DEPTH or getattr(transform, "p", None) == 0:
        return
    if not isinstance(members, Iterable):
        _follow_single(transform, name, image_spec)
    elif name in ("RandomChoice", "OneOf", "OneOrOther") or getattr(transform, "n", 0) == 1:
        branches = [replace(image_spec) for _ in members]
        for member, branch in zip(members, branches, strict=True):
            _follow(member, branch, depth + 1)
        image_spec.join(branches or [image_spec])
    else:
        for member in members:
            _follow(member, image_spec, depth + 1)


def _library_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _follow_single(transform: Any, name: str, image_spec: ImageSpec) -> None:
    if name == "Normalize" and getattr(transform, "normalization", "standard") != "standard":
        _note_normalize(image_spec, 0, 1)  # by each image's own statistics
        image_spec.white, image_spec.centred = 1.0, "min_max" not in transform.normalization
    elif name == "Normalize":
        unit = getattr(transform, "max_pixel_value", 1)
        _note_normalize(image_spec, transform.mean, transform.std, unit)
    elif name in ("ImageClassification", "SemanticSegmentation"):  # `weights.transforms()`
        image_spec.white = 1.0
        _note_normalize(image_spec, transform.mean, transform.std)
    elif name in ("ToPILImage", "FromFloat"):
        image_spec.white, image_spec.centred = 255.0, False
    elif name == "ToFloat":
        image_spec.white /= transform.max_value or 255
    elif name in ("ToTensor", "ToDtype", "ConvertImageDtype") and image_spec.white == 255:
        gives_floats = "float" in str(getattr(transform, "dtype", "float"))
        if gives_floats and getattr(transform, "scale", True):
            image_spec.white = 1.0
