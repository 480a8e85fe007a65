"""The transforms of timm and open_clip, and torchvision's presets, as what we have steps for.

A transform is known by the module and name of its own class, so a subclass is never translated.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from recfeed._core import validate
from recfeed._core._native import TIMM_OPERATIONS
from recfeed._core.errors import ConfigError
from recfeed._core.plan import PADDINGS
from recfeed.transforms import _arguments
from recfeed.transforms._agreement import Holding
from recfeed.transforms._containers import Compose
from recfeed.transforms._geometry import Pad, RandomResizedCrop
from recfeed.transforms._normalize import Normalize
from recfeed.transforms._step import ImageSpec, Step
from recfeed.transforms._user import is_altered

_PRESETS, _OPEN_CLIP = "torchvision.transforms._presets", "open_clip.transform"
_TIMM, _POLICIES = "timm.data.transforms", "timm.data.auto_augment"
_NAFLEX, _ERASING = "timm.data.naflex_transforms", "timm.data.random_erasing"

# The values of `Centring` in native/plan/steps/ready_made.cpp.
AS_TORCHVISION, TOWARDS_ZERO, DOWNWARDS = range(3)


@dataclass(frozen=True, repr=False)
class LibraryStep(Step):
    """A step of the core that only another library's transform stands for.

    Attributes:
        name: of its function in native/plan/steps.
        shown: what `explain` calls it.
        fill: the levels that it may fill with, which must suit the image's channels.
    """

    name: str
    arguments: tuple[Any, ...]
    shown: str
    fill: tuple[int, ...] = (0,)
    members: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        self._set_spec(self.name, *self.arguments, members=self.members)

    def __repr__(self) -> str:
        return self.shown

    def _members(self) -> Sequence[Step]:
        return self.members

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.require_channels(self, "fill", self.fill)
        for member in self.members:
            member._check(image_spec)

    def _name(self) -> str:
        return self.shown.partition("(")[0]


class _Erasing(LibraryStep):
    _may_follow_normalize = _may_follow_encoder = True


@dataclass(frozen=True)
class ToRGB(Step):
    """Pillow's `convert("RGB")`."""

    def __post_init__(self) -> None:
        self._set_spec("to_rgb")

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.channels = 3


def _key(transform: Any) -> tuple[str, str] | None:
    kind = transform if type(transform).__name__ == "function" else type(transform)
    return None if is_altered(transform) else (kind.__module__, kind.__qualname__)


def in_torchvisions_terms(transform: Any) -> list[Any] | None:
    """torchvision's plain transforms that do the same to a Pillow image, if there are any."""
    key, v1 = _key(transform), sys.modules.get("torchvision.transforms")
    if key is None or v1 is None:
        return None
    if key in [(_TIMM, "MaybeToTensor"), (_OPEN_CLIP, "MaybeToTensor")]:
        return [v1.ToTensor()]
    if key == (_TIMM, "MaybePILToTensor"):
        return [v1.PILToTensor()]
    if key in [(_OPEN_CLIP, "color_jitter"), (_OPEN_CLIP, "gray_scale")]:
        return [v1.RandomApply([transform.transf], transform.p)]
    if key == (_PRESETS, "ObjectDetection"):
        return [v1.ToTensor()]
    if key in [(_PRESETS, "ImageClassification"), (_PRESETS, "SemanticSegmentation")]:
        size, crop = transform.resize_size, getattr(transform, "crop_size", None)
        return [
            *([v1.Resize(size, transform.interpolation)] if size else []),
            *([v1.CenterCrop(crop)] if crop else []),
            v1.ToTensor(),
            v1.Normalize(transform.mean, transform.std),
        ]
    return None


def library_step(transform: Any, holding: Holding) -> Step | None:
    """The native step for one of timm's or open_clip's transforms, if there is one."""
    key = _key(transform)
    try:
        if key == (_ERASING, "RandomErasing") and holding in (Holding.FLOATS, Holding.NORMALIZED):
            erasing = _erasing(transform)
            return Compose([Normalize(0, 1), erasing]) if holding is Holding.FLOATS else erasing
        if key in _ON_PILLOW and holding is Holding.PILLOW:
            return _ON_PILLOW[key](transform)
    except (ConfigError, AttributeError):  # a setting that no step has, or another version
        pass
    return None


def _require(condition: Any) -> None:
    if not condition:
        raise ConfigError("No step does the same.")


def _shown(transform: Any, **settings: Any) -> str:
    listed = ", ".join(f"{name}={value!r}" for name, value in settings.items())
    return f"{type(transform).__module__.partition('.')[0]}'s {type(transform).__name__}({listed})"


def _filter(given: Any, check: Callable[[Any], str] = _arguments.interpolation) -> str:
    """timm keeps "random" as the two filters that it draws from."""
    if not isinstance(given, (tuple, list)):
        return check(given)
    _require(list(map(check, given)) == ["bilinear", "bicubic"])
    return "random"


def _positive_range(bounds: Any) -> tuple[float, float]:
    return validate.interval("range", bounds, 1 / _arguments.LARGEST, _arguments.LARGEST)


def _crop_or_pad(transform: Any, name: str, *more: Any) -> Step:
    size, fill = _arguments.size(transform.size), _arguments.fill(transform.fill)
    mode = validate.choice("padding_mode", getattr(transform, "padding_mode", "constant"), PADDINGS)
    shown = _shown(transform, size=size, fill=fill, padding_mode=mode)
    return LibraryStep(name, (size, *more, mode, fill), shown, fill)


def _center_crop_or_pad(transform: Any) -> Step:
    return _crop_or_pad(transform, "center_crop_or_pad", AS_TORCHVISION)


def _resize_keep_ratio(transform: Any) -> Step:
    is_timms = type(transform).__module__ == _TIMM
    _require(is_timms or not transform.random_aspect_prob)  # open_clip draws that otherwise
    size, interpolation = _arguments.size(transform.size), _filter(transform.interpolation)
    arguments = (
        size,
        validate.real("longest", transform.longest, 0, 1),
        _arguments.probability(transform.random_scale_prob),
        _positive_range(transform.random_scale_range),
        is_timms and bool(transform.random_scale_area),
        _arguments.probability(transform.random_aspect_prob),
        _positive_range(transform.random_aspect_range),
        interpolation,
    )
    shown = _shown(transform, size=size, longest=transform.longest, interpolation=interpolation)
    return LibraryStep("resize_keep_ratio", arguments, shown)


def _resize_to_sequence(transform: Any, patch_size: Any) -> Step:
    _require(transform.divisible_by_patch and transform.max_ratio is None)
    patch, interpolation = _arguments.size(patch_size), _filter(transform.interpolation)
    length = validate.integer("max_seq_len", transform.max_seq_len, 1)
    shown = _shown(transform, patch_size=patch, max_seq_len=length, interpolation=interpolation)
    return LibraryStep("resize_to_sequence", (patch, length, interpolation), shown)


def _crop_to_sequence(transform: Any) -> Step:
    _require(transform.attempts == 10 and transform.final_scale_range is None)
    scale, ratio = _positive_range(transform.scale), _positive_range(transform.ratio)
    _require(ratio[0] <= 1 <= ratio[1])  # else timm's last resort is another window
    shown = _shown(transform, scale=scale, ratio=ratio)
    resize = _resize_to_sequence(transform, (transform.patch_h, transform.patch_w))
    return Compose([LibraryStep("random_relative_crop", (scale, ratio), shown), resize])


def _operation(operation: Any) -> Step:
    _require(_key(operation) == (_POLICIES, "AugmentOp") and operation.name in TIMM_OPERATIONS)
    timm, name, hparams = sys.modules[_POLICIES], operation.name, operation.hparams
    # A copied `partial` is equal to its original only in its text.
    functions = repr((operation.aug_fn, operation.level_fn))
    _require(functions == repr((timm.NAME_TO_OP[name], timm.LEVEL_TO_ARG[name])))
    _require(operation.aug_fn.__module__ == _POLICIES)
    _require(operation.kwargs.keys() == {"fillcolor", "resample"})
    _require(name not in ("TranslateX", "TranslateY") or "translate_const" in hparams)
    fill, spread = operation.kwargs["fillcolor"], operation.magnitude_std
    _require(isinstance(fill, tuple))  # Pillow takes one number as a colour with only red
    arguments = (
        TIMM_OPERATIONS.index(name),
        _arguments.probability(operation.prob),
        validate.real("magnitude", operation.magnitude, 0, _arguments.MAX_MAGNITUDE),
        # The core takes a spread above 100 as a uniform draw, and timm an infinite one.
        101 if spread == math.inf else validate.real("magnitude_std", spread, 0, 100),
        validate.real("magnitude_max", operation.magnitude_max or 10, 0, _arguments.MAX_MAGNITUDE),
        validate.real("translate_pct", hparams.get("translate_pct", 0.45), 0, _arguments.LARGEST),
        validate.real("translate_const", hparams.get("translate_const", 0), 0, _arguments.LARGEST),
        _filter(operation.kwargs["resample"], _arguments.warp_interpolation),
        levels := _arguments.fill(fill),
    )
    return LibraryStep("timm_operation", arguments, f"timm's {operation!r}", levels)


def _rand_augment(transform: Any) -> Step:
    members, given = tuple(map(_operation, transform.ops)), transform.choice_weights
    weights = () if given is None else tuple(validate.real("weight", w, 0) for w in given)
    most = sum(map(bool, weights)) if weights else _arguments.MAX_OPERATIONS
    count = validate.integer("num_layers", transform.num_layers, 0, most)
    _require(members and len(weights) in (0, len(members)))
    shown = _shown(
        transform, n=count, operations=len(members), magnitude=transform.ops[0].magnitude
    )
    return LibraryStep("timm_several", (weights, count), shown, members=members)


def _auto_augment(transform: Any) -> Step:
    members = tuple(Compose(list(map(_operation, pair))) for pair in transform.policy)
    _require(members)
    shown = _shown(transform, sub_policies=len(members))
    return LibraryStep("timm_several", ((), 1), shown, members=members)


def _aug_mix(transform: Any) -> Step:
    alpha, width, depth = _arguments.mixture(transform.alpha, transform.width, transform.depth)
    members, blended = tuple(map(_operation, transform.ops)), bool(transform.blended)
    _require(members)
    shown = _shown(transform, alpha=alpha, width=width, depth=depth, blended=blended)
    return LibraryStep("timm_aug_mix", (alpha, width, depth, blended), shown, members=members)


def _erasing(transform: Any) -> Step:
    p = _arguments.probability(transform.probability)
    scale = validate.interval("area", (transform.min_area, transform.max_area), 0, 1)
    ratio = _positive_range(tuple(map(math.exp, transform.log_aspect_ratio)))
    fewest = validate.integer("min_count", transform.min_count, 1, _arguments.MAX_OPERATIONS)
    most = validate.integer("max_count", transform.max_count, fewest, _arguments.MAX_OPERATIONS)
    erasure = 2 if transform.per_pixel else 1 if transform.rand_color else 0
    shown = _shown(transform, p=p, mode=transform.mode, count=(fewest, most))
    return _Erasing("timm_random_erasing", (p, scale, ratio, fewest, most, erasure), shown)


def _convert(transform: Any) -> Step:
    _require(getattr(transform, "mode", "RGB") == "RGB")
    return ToRGB()


_ON_PILLOW: dict[tuple[str, str] | None, Callable[[Any], Step]] = {
    (_TIMM, "RandomResizedCropAndInterpolation"): lambda crop: RandomResizedCrop(
        crop.size, crop.scale, crop.ratio, _filter(crop.interpolation)
    ),
    (_TIMM, "ResizeKeepRatio"): _resize_keep_ratio,
    (_TIMM, "CenterCropOrPad"): _center_crop_or_pad,
    (_TIMM, "RandomCropOrPad"): lambda crop: _crop_or_pad(crop, "random_crop_or_pad"),
    (_TIMM, "TrimBorder"): lambda trim: Pad(-validate.integer("border", trim.border_size, 0)),
    (_NAFLEX, "ResizeToSequence"): lambda resize: _resize_to_sequence(resize, resize.patch_size),
    (_NAFLEX, "RandomResizedCropToSequence"): _crop_to_sequence,
    (_POLICIES, "AugmentOp"): _operation,
    (_POLICIES, "RandAugment"): _rand_augment,
    (_POLICIES, "AutoAugment"): _auto_augment,
    (_POLICIES, "AugMixAugment"): _aug_mix,
    (_OPEN_CLIP, "ResizeKeepRatio"): _resize_keep_ratio,
    (_OPEN_CLIP, "CenterCropOrPad"): _center_crop_or_pad,
    (_OPEN_CLIP, "MaybeConvertMode"): _convert,
    (_OPEN_CLIP, "_convert_to_rgb"): _convert,
}
