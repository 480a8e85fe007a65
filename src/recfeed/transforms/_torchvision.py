"""Turns torchvision's transforms into native steps where they mean the same, and nowhere else."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from recfeed._core import user_code
from recfeed._core.errors import ConfigError
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed.transforms import (
    _colour,
    _containers,
    _detection,
    _geometry,
    _policies,
    _scaling,
    _warps,
)
from recfeed.transforms._adapters import call_library, through_torchvision
from recfeed.transforms._agreement import Agreement, Holding, agreement
from recfeed.transforms._auto_augment_policies import operations
from recfeed.transforms._erasing import RandomErasing
from recfeed.transforms._hugging_face import processed, timm_transform
from recfeed.transforms._loader_plan import LoaderPlan
from recfeed.transforms._mask_fill import MaskFill
from recfeed.transforms._normalize import Normalize
from recfeed.transforms._ready_made import in_torchvisions_terms, library_step
from recfeed.transforms._step import ImageSpec, Step
from recfeed.transforms._user import (
    Call,
    PixelValues,
    UserCodeStep,
    as_pillow,
    is_altered,
    is_image_processor,
    is_library_transform,
)

# Each has torchvision's name, and keeps its arguments under torchvision's names too.
_TWINS: dict[str, Any] = {
    step.__name__: step
    for step in (
        *(_geometry.RandomHorizontalFlip, _geometry.RandomVerticalFlip),
        *(_geometry.Resize, _geometry.RandomResizedCrop),
        *(_scaling.RandomResize, _scaling.RandomShortestSize, _scaling.ScaleJitter),
        *(_geometry.CenterCrop, _geometry.RandomCrop, _geometry.Pad),
        *(_detection.RandomIoUCrop, _detection.RandomZoomOut),
        *(_warps.RandomRotation, _warps.RandomAffine, _warps.RandomPerspective),
        *(_colour.ColorJitter, _colour.Grayscale, _colour.RandomGrayscale, _colour.GaussianBlur),
        *(_colour.RandomSolarize, _colour.RandomPosterize, _colour.RandomEqualize),
        *(_colour.RandomAutocontrast, _colour.RandomInvert, _colour.RandomAdjustSharpness),
        *(_policies.RandAugment, _policies.TrivialAugmentWide, Normalize, RandomErasing),
        *(_policies.AutoAugment, _policies.AugMix, _colour.RandomPhotometricDistort),
        *(_containers.Compose, _containers.RandomApply),
        *(_containers.RandomChoice, _containers.RandomOrder),
    )
} | {"SanitizeBoundingBoxes": _detection.Sanitize, "ClampBoundingBoxes": _detection.Clamp}
_KEPT_AS = {"sampler_options": "options"}


_NEED_TENSORS = ("Normalize", "RandomErasing", "ToDtype", "ConvertImageDtype")
_PILLOW, _TV_IMAGE = "PIL.Image", "torchvision.Image"


def _own_name(transform: Any) -> str | None:
    """Its class's name, if that is torchvision's own and nothing has been hung on it."""
    if is_altered(transform):
        return None
    kind = type(transform)
    modules = map(sys.modules.get, ("torchvision.transforms", "torchvision.transforms.v2"))
    is_own = any(getattr(module, kind.__name__, None) is kind for module in modules)
    return kind.__name__ if is_own else None


def _is_v2(transform: Any) -> bool:
    return ".v2" in type(transform).__module__


def _flattened(transforms: Iterable[Any], depth: int = 0) -> Iterator[Any]:
    for transform in transforms:
        if _own_name(transform) == "Compose" and depth < _containers.MAX_DEPTH:
            yield from _flattened(transform.transforms, depth + 1)
        else:
            yield transform


def _require_possible(transform: Any) -> None:
    name = _own_name(transform)
    is_format = name == "ConvertBoundingBoxFormat"
    if is_format and getattr(transform.format, "name", transform.format).upper() != "XYXY":
        raise ConfigError(
            f"{transform!r} cannot be honoured: Boxes are always xyxy. Convert them in a T.Map."
        )
    if name in ("MixUp", "CutMix"):
        raise ConfigError(
            f"torchvision's {name} takes a whole batch, so it cannot be among a sample's "
            f"transforms. Put recfeed's T.{name} last among the steps."
        )


def _converted(transform: Any, holding: Holding) -> Holding | None:
    """What is held after a transform that only changes the type; None for any other."""
    name, is_pillow = _own_name(transform), holding is Holding.PILLOW
    if name in ("ToTensor", "PILToTensor") and is_pillow:
        return Holding.FLOATS if name == "ToTensor" else Holding.BYTES
    if name == "ToImage":
        return Holding.BYTES if is_pillow else holding
    # ToPILImage opens the chain of many a data set of arrays.
    is_idle = name == "ToPILImage" and is_pillow and transform.mode is None
    if is_idle or name in ("ToPureTensor", "Identity", "ConvertBoundingBoxFormat"):
        return holding
    if name in ("ToDtype", "ConvertImageDtype") and not is_pillow:
        dtype, scales = str(transform.dtype), getattr(transform, "scale", True)
        if holding is Holding.BYTES:
            return {
                "torch.uint8": holding,
                "torch.float32": Holding.FLOATS if scales else None,
            }.get(dtype)
        return holding if dtype == "torch.float32" else None
    return None


def _keeps_bytes(transform: Any, depth: int = 0) -> bool:
    """Whether it is known to make one uint8 image of another."""
    if _own_name(transform) not in _TWINS.keys() - {"Normalize"} or depth > _containers.MAX_DEPTH:
        return False
    return all(_keeps_bytes(member, depth + 1) for member in getattr(transform, "transforms", ()))


def _class_after(transform: Any, held: str) -> str:
    """The module and name of the image's class, which a dictionary of fills goes by."""
    name = _own_name(transform)
    if name == "ToImage":
        return _TV_IMAGE
    is_pure = name in ("ToTensor", "PILToTensor") or (name == "ToPureTensor" and held != _PILLOW)
    return "torch.Tensor" if is_pure else held


def _fill_for(held: str, fills: dict[Any, Any]) -> Any:
    named = {
        key if isinstance(key, str) else f"{key.__module__.partition('.')[0]}.{key.__name__}": fill
        for key, fill in fills.items()
    }
    return named.get(held, named.get("others", fills))  # with neither, no native step takes it


def _mask_fill(transform: Any) -> float | None:
    """The fill that one of v2 was given for masks. The default of 0, and a colour, say nothing."""
    fill = getattr(transform, "fill", None)
    if not _is_v2(transform):
        return None
    if isinstance(fill, dict):
        fill = _fill_for("torchvision.Mask", fill)
    elif not fill or "Aug" in type(transform).__name__:  # whose own would refuse a mask
        return None
    fill = fill[0] if isinstance(fill, (list, tuple)) and len(fill) == 1 else fill
    return fill if isinstance(fill, (int, float)) else None


def _as_drawn(bounds: Any) -> Any:
    """torchvision draws in float32, which shows where the two bounds of a range are equal."""
    is_fixed = isinstance(bounds, (list, tuple)) and bounds[::2] == bounds[1::2]
    return [float(np.float32(bound)) for bound in bounds] if is_fixed else bounds


def _has_published_policy(transform: Any) -> bool:
    """Scripts replace an `AutoAugment`'s list of operations, to try their own."""
    pairs = getattr(transform, "_policies" if _is_v2(transform) else "policies", ())
    return [each for pair in pairs for each in pair] == operations(transform.policy.value)


def _native(
    transform: Any, holding: Holding, held: str, least: Agreement, depth: int = 0
) -> Step | None:
    twin = _TWINS.get(own_name := _own_name(transform) or "")
    if depth > _containers.MAX_DEPTH:
        return None
    if twin is None:
        # In a container, a step that turns levels into floats would apply to only some samples.
        may_use = least < Agreement.EXACT and not (depth and holding is Holding.FLOATS)
        return library_step(transform, holding) if may_use else None
    if twin is _policies.AutoAugment:
        if least is Agreement.EXACT or not _has_published_policy(transform):
            return None
        twin = twin if _is_v2(transform) else _policies.AutoAugmentV1
    names = {f.name: _KEPT_AS.get(f.name, f.name) for f in dataclasses.fields(twin) if f.init}
    names.pop("size" if twin is _warps.RandomAffine else "max_class_share", None)  # our own
    if not all(hasattr(transform, name) for name in names.values()):  # another torchvision
        return None
    arguments = {name: getattr(transform, kept_as) for name, kept_as in names.items()}
    if isinstance(arguments.get("fill"), dict):
        arguments["fill"] = _fill_for(held, arguments["fill"])
    if twin is RandomErasing and arguments["value"] is None:
        arguments["value"] = "random"
    if agreement(own_name, arguments, holding, _is_v2(transform)) < least:
        return None
    for name in arguments.keys() & {"degrees", "scale", "shear", "hue"}:
        arguments[name] = _as_drawn(arguments[name])
    if "antialias" in arguments:
        arguments["antialias"] = True  # torchvision ignores it for a Pillow image
    if twin is _geometry.RandomCrop and arguments["padding"] and _is_v2(transform):
        left, right, top, bottom = arguments["padding"]
        arguments["padding"] = (left, top, right, bottom)
    if "transforms" in arguments:
        members = [
            _native(member, holding, held, least, depth + 1) for member in arguments["transforms"]
        ]
        if not all(members) or any(isinstance(member, Normalize) for member in members):
            return None
        arguments["transforms"] = members
    try:
        step: Step = twin(**arguments)
    except ConfigError:  # an argument that only torchvision takes
        return None
    if twin is RandomErasing and holding is Holding.FLOATS:  # its value is then not a level
        return _containers.Compose([Normalize(0, 1), step]) if depth == 0 else None
    return step if (fill := _mask_fill(transform)) is None else MaskFill(step, fill)


@dataclass(frozen=True, repr=False)
class Untranslated(UserCodeStep):
    """Transforms that run as they are, starting from a Pillow image."""

    transforms: tuple[Any, ...]
    # The rest of the chain, for when these return something that no native step stands for. None
    # if their result is the chain's, whatever it is.
    rest: tuple[Any, ...] | None = None
    gives_bytes: bool = False  # a uint8 tensor, which native steps go on from

    def __repr__(self) -> str:
        return ", ".join(map(user_code.name_of, self.transforms))

    def _user_parts(self) -> Sequence[Any]:
        return self.transforms

    def goes_on(self, plan: Plan, rng: Rng) -> bool:
        """Run them, and say whether the native steps after them apply."""
        sample, what = cast(LoaderPlan, plan), f"the step {self!r}"
        result, target, goes_on = call_library(sample, what, rng.bits(), self._run)
        sample.go_on_with(result, target, what, is_final=not goes_on)
        return bool(goes_on)

    def _run(self, pixels: Any, *given: Any) -> tuple[Any, ...]:
        result, *targets = through_torchvision(
            self.transforms, self._watcher, as_pillow(pixels), *given
        )
        if self.gives_bytes:
            return np.ascontiguousarray(result.numpy().transpose(1, 2, 0)), *targets, True
        is_plain = hasattr(result, "getbands") and result.mode in ("L", "RGB", "RGBA")
        if is_plain and self.rest is not None:
            return result, *targets, True
        return *through_torchvision(self.rest or (), self._watcher, result, *targets), False


@dataclass(frozen=True)
class Translated(Step):
    """A chain of torchvision's transforms, and of those that other libraries make for it.

    Attributes:
        holding: what it ends with, if its own code does not decide.
        ends_in_tv_image: whether that is a `tv_tensors.Image`, and not a plain tensor.
        first_untranslated: the name of the first transform that gets 8-bit levels, and has not
            become a native step.
    """

    steps: tuple[Step, ...]
    holding: Holding
    ends_in_tv_image: bool = False
    first_untranslated: str | None = None

    _is_listed_by_members = _runs_members_in_line = True

    def __post_init__(self) -> None:
        self._set_spec("compose", members=self.steps)

    def _members(self) -> Sequence[Step]:
        return self.steps

    def _check(self, image_spec: ImageSpec) -> None:
        for step in self.steps:
            step._check(image_spec)
        image_spec.needs_floats |= self.holding is Holding.FLOATS

    def describe(self, plan: Plan, rng: Rng) -> None:
        for step in self.steps:
            if not isinstance(step, Untranslated):
                step.describe(plan, rng)
            elif not step.goes_on(plan, rng):
                return


def _ending_in_pixels(chain: list[Any]) -> list[Any]:
    """An image processor gives a dict, of which the loader wants the image, unless code follows."""
    if not chain or not is_image_processor(chain[-1]):
        return chain
    return [*chain[:-1], *_flattened([timm_transform(chain[-1]) or PixelValues(chain[-1])])]


def translated(transforms: Sequence[Any], least: Agreement = Agreement.ROUNDING) -> Translated:
    """A transform becomes a native step if the two agree at least that well.

    With `Agreement.EXACT`, ready-made transforms and `AutoAugment` are left as they are, so that
    the torch drop-in keeps their draws.
    """
    takes_ready_made = least < Agreement.EXACT
    chain = list(_flattened(transforms))
    chain = _ending_in_pixels(chain) if takes_ready_made else chain
    for transform in chain:
        _require_possible(transform)
    steps: list[Step] = []
    holding, held = Holding.PILLOW, _PILLOW
    # User code that wants a tensor gets it from torchvision's own conversions, and from whatever
    # has worked on floats since.
    redone: list[Any] = []
    on_levels = 0  # the steps that work on levels
    first = None
    for position, transform in enumerate(chain):
        if takes_ready_made and holding is Holding.PILLOW:
            if isinstance(transform, PixelValues) and (own := processed(transform.processor)):
                has_floats = any(isinstance(step, Normalize) for step in own.steps)
                holding = Holding.NORMALIZED if has_floats else Holding.BYTES
                return Translated((*steps, own), holding, False, first)
            if plain := in_torchvisions_terms(transform):
                chain[position : position + 1] = plain
                transform = plain[0]
        if (after := _converted(transform, holding)) is not None:
            holding, held = after, _class_after(transform, held)
            redone += [transform] * (holding is not Holding.PILLOW)
            continue
        if (step := _native(transform, holding, held, least)) is None:
            if holding in (Holding.PILLOW, Holding.BYTES):
                first = first or user_code.name_of(transform)
            ends_list = position == len(chain) - 1 and transform is transforms[-1]
            if holding is Holding.PILLOW and ends_list and not is_library_transform(transform):
                step = Call(transform, takes_pillow=True)  # native steps go on from an array too
            elif holding is Holding.PILLOW and _own_name(transform) not in _NEED_TENSORS:
                step = Untranslated((transform,), tuple(chain[position + 1 :]))
            elif holding is Holding.BYTES and _keeps_bytes(transform):
                step = Untranslated((*redone, transform), gives_bytes=True)
            else:
                last = Untranslated((*redone, *chain[position:]))
                return Translated((*steps[:on_levels], last), Holding.UNKNOWN, False, first)
        steps.append(step)
        if holding in (Holding.PILLOW, Holding.BYTES):
            on_levels = len(steps)
        else:
            redone.append(transform)
            if type(transform).__name__ in ("Normalize", "RandomErasing"):
                holding = Holding.NORMALIZED
    return Translated(tuple(steps), holding, held == _TV_IMAGE, first)
