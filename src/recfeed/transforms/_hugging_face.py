"""The image processors of transformers as native steps: their resize, crop and normalising."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.transforms import _arguments
from recfeed.transforms._geometry import Resize
from recfeed.transforms._normalize import Normalize
from recfeed.transforms._ready_made import DOWNWARDS, TOWARDS_ZERO, LibraryStep, ToRGB
from recfeed.transforms._step import ImageSpec, Step

_BACKENDS = "transformers.image_processing_backends"
# These models' processors have methods of their own, which the steps here allow for. All but
# ConvNeXt's differ from the common ones only in what they do to segmentation maps.
_KNOWN = {"convnext", "beit", "mobilenet_v2", "segformer"}


@dataclass(frozen=True)
class Processed(Step):
    """An image processor's steps. They take no alpha, which each backend treats in its own way."""

    steps: tuple[Step, ...]

    _is_listed_by_members = _runs_members_in_line = True

    def __post_init__(self) -> None:
        self._set_spec("without_alpha", members=self.steps)

    def _members(self) -> Sequence[Step]:
        return self.steps

    def _check(self, image_spec: ImageSpec) -> None:
        if image_spec.channels == 4:
            raise ConfigError(
                "An image processor of transformers is given RGBA images, but takes only grey or "
                'RGB ones here. Open the source with mode="RGB".'
            )
        for step in self.steps:
            step._check(image_spec)


def _has_replaced_method(processor: Any) -> bool:
    kind = type(processor)
    return any(callable(value) and hasattr(kind, name) for name, value in vars(processor).items())


def _model_of(kind: type) -> str | None:
    """The model in transformers that the class belongs to, if any."""
    match = re.match(r"transformers\.models\.(\w+)\.", kind.__module__)
    return match[1] if match else None


def _models_with_methods(processor: Any) -> set[str | None]:
    """Of its classes above the library's common ones, those that change what it does."""
    classes = takewhile(lambda kind: kind.__module__ != _BACKENDS, type(processor).__mro__)
    return {
        _model_of(kind)
        for kind in classes
        for name, value in vars(kind).items()
        if inspect.isroutine(value) or isinstance(value, property)
        if name != "__init__" and not name.startswith("post_process")
    }


def timm_transform(processor: Any) -> Any:
    """The transform of timm that the processor only wraps, or None."""
    is_wrapper = _model_of(type(processor)) == "timm_wrapper"
    return processor.val_transforms if is_wrapper and not _has_replaced_method(processor) else None


def processed(processor: Any) -> Processed | None:
    """The steps that give its `pixel_values` for a Pillow image, or None if none do."""
    models = _models_with_methods(processor)
    if models - _KNOWN or _has_replaced_method(processor) or getattr(processor, "do_pad", None):
        return None
    try:
        on_tensor = validate.choice("backend", processor.backend, ["pil", "torchvision"]) != "pil"
        steps: list[Step] = [ToRGB()] if processor.do_convert_rgb else []
        if processor.do_resize:
            steps += _resizing(processor, on_tensor, "convnext" in models)
        if processor.do_center_crop:
            steps.append(_center_crop(_sides(processor.crop_size), on_tensor))
        return Processed((*steps, *_normalizing(processor)))
    except (ConfigError, AttributeError):  # a setting that no step has, or another version
        return None


def _sides(size: Any) -> tuple[int, ...]:
    """Height and width, or the shorter side alone."""
    given = {name: side for name, side in dict(size or {}).items() if side}
    for names in (("height", "width"), ("shortest_edge",)):
        if given.keys() == set(names):
            return tuple(_arguments.side(name, given[name]) for name in names)
    raise ConfigError(f"No step resizes to {size!r}.")


def _resizing(processor: Any, on_tensor: bool, is_convnext: bool) -> list[Step]:
    name = _arguments.interpolation(2 if processor.resample is None else processor.resample)

    def resize(*sides: int) -> Step:
        if not on_tensor:
            return Resize(sides, name)
        validate.choice("resample", name, ["bilinear", "bicubic"])
        shown = f"transformers' resize(size={sides}, interpolation={name!r})"
        return LibraryStep("tensor_resize", (sides, name), shown)

    sides = _sides(processor.size)
    if not is_convnext:
        return [resize(*sides)]
    (side,) = validate.items("size", sides, (1,))
    if side >= 384:
        return [resize(side, side)]
    share = validate.real("crop_pct", processor.crop_pct, 1e-3)
    return [
        resize(_arguments.side("size", int(side / share))),
        _center_crop((side,) * 2, on_tensor),
    ]


def _center_crop(sides: tuple[int, ...], on_tensor: bool) -> Step:
    size = validate.items("crop_size", sides, (2,))
    arguments = size, TOWARDS_ZERO if on_tensor else DOWNWARDS, "constant", 0
    return LibraryStep("center_crop_or_pad", arguments, f"transformers' center_crop(size={size})")


def _normalizing(processor: Any) -> list[Step]:
    if not (processor.do_rescale or processor.do_normalize):
        return []
    factor = processor.rescale_factor if processor.do_rescale else 1
    white = 255 * validate.real("rescale_factor", factor, 1e-9)
    given = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    mean, std = (
        [validate.real("statistic", value) / white for value in validate.items("", each, (1, 3))]
        for each in given
    )
    return [Normalize(mean, std)]
