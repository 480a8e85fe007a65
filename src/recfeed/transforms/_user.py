"""Steps that run the user's own code. The built-in steps around them stay native."""

from __future__ import annotations

import copy
import importlib
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from recfeed._core import user_code, validate
from recfeed._core.errors import ConfigError
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed._core.targets import SpatialTargets
from recfeed.transforms._adapters import through_albumentations, through_torchvision
from recfeed.transforms._step import ImageSpec, Step


class Live(Protocol):
    """What the plan of a chain with user code can also do."""

    @property
    def target(self) -> Any:
        """With its boxes and masks as they lie now."""

    def take_pixels(self) -> NDArray[np.uint8]:
        """Render what is planned so far, as an array of the caller's own."""

    def go_on_from(self, result: Any, what: str) -> None:
        """Plan anew from what the code named `what` returned, which has moved no pixel."""

    def go_on_with(self, result: Any, target: Any, what: str, is_final: bool = False) -> None:
        """The same, after code that has seen to the target. A final result is kept as it is."""


class UserStep(Step):
    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.channels = None

    def _user_parts(self) -> Sequence[Any]:
        """The user's own objects in it."""
        return [getattr(self, fields(cast(Any, self))[0].name)]


def _require_callable(owner: str, function: Any) -> None:
    if not callable(function):
        raise ConfigError(f"{owner} needs something to call, not {function!r}.")


@dataclass(frozen=True, repr=False)
class Call(UserStep):
    """A plain callable among the steps."""

    function: Callable[[Any], Any]
    takes_pillow: bool = False

    def __repr__(self) -> str:
        return user_code.name_of(self.function)

    def describe(self, plan: Plan, rng: Rng) -> None:
        live, what = cast(Live, plan), f"the step {self!r}"
        pixels, seed = live.take_pixels(), rng.bits()
        if self.takes_pillow:
            sample = [self.function], as_pillow(pixels), live.target
            image, target = user_code.call("steps", what, seed, through_torchvision, *sample)
            live.go_on_with(image, target, what)
        else:
            live.go_on_from(user_code.call("steps", what, seed, self.function, pixels), what)


@dataclass(frozen=True, repr=False)
class Map(UserStep):
    """Call `fn(image, target)`, which returns both. The image is uint8 HWC."""

    fn: Callable[[Any, Any], tuple[Any, Any]]

    def __post_init__(self) -> None:
        _require_callable("Map", self.fn)

    def __repr__(self) -> str:
        return f"Map({user_code.name_of(self.fn)})"

    def describe(self, plan: Plan, rng: Rng) -> None:
        live, what = cast(Live, plan), f"the step {self!r}"
        image, target = user_code.call(
            "steps",
            what,
            rng.bits(),
            self._pair,
            live.take_pixels(),
            SpatialTargets(live.target).copied(),
        )
        live.go_on_with(image, target, what)

    def _pair(self, image: Any, target: Any) -> Any:
        result = self.fn(image, target)
        if not isinstance(result, (tuple, list)) or len(result) != 2:
            raise TypeError(f"it must return (image, target), not a {type(result).__name__}")
        return result


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.pipelines: dict[bool, Any] = {}  # by whether the target has boxes

    def __reduce__(self) -> tuple[Any, ...]:
        return _PerThread, ()


@dataclass(frozen=True, repr=False)
class Albumentations(UserStep):
    """Pass the image, its boxes and its masks through an Albumentations pipeline, seeded for each
    sample."""

    pipeline: Any
    _own: _PerThread = field(default_factory=_PerThread, init=False, compare=False)

    def __post_init__(self) -> None:
        _require_callable("Albumentations", self.pipeline)

    def __repr__(self) -> str:
        return f"Albumentations({type(self.pipeline).__name__})"

    def describe(self, plan: Plan, rng: Rng) -> None:
        live, what = cast(Live, plan), f"the step {self!r}"
        image, target = user_code.call(
            "steps", what, rng.bits(), self._apply, live.take_pixels(), live.target
        )
        live.go_on_with(image, target, what)

    def _apply(self, image: Any, target: Any) -> tuple[Any, Any]:
        has_boxes = bool(SpatialTargets(target).boxes)
        if (pipeline := self._own.pipelines.get(has_boxes)) is None:
            # Seeding changes the pipeline, which is the user's and may be in use on another thread.
            pipeline = copy.deepcopy(self.pipeline)
            if has_boxes and "bboxes" not in getattr(pipeline, "processors", ()):
                library = importlib.import_module("albumentations")
                pipeline = library.Compose([pipeline], bbox_params=library.BboxParams("pascal_voc"))
            self._own.pipelines[has_boxes] = pipeline
        if hasattr(pipeline, "set_random_seed"):  # before 1.4.21 it drew from the global generators
            pipeline.set_random_seed(user_code.sample_seed())
        return through_albumentations(pipeline, image, target)


def _comes_from(prefix: str, item: Any) -> bool:
    return any(str(kind.__module__).startswith(prefix) for kind in type(item).__mro__)


def is_torchvision(item: Any) -> bool:
    """Whether it is one of torchvision's transforms, or of a subclass."""
    return _comes_from("torchvision.transforms.", item) and callable(item)


def as_pillow(pixels: NDArray[np.uint8]) -> Any:
    from PIL.Image import fromarray

    return fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def as_step(item: Any) -> Step:
    """A built-in step as it is, or a callable as a step."""
    if isinstance(item, Step):
        return item
    if isinstance(item, type) and issubclass(item, Step):
        raise ConfigError(f"{item.__name__} is a class. Make a step of it: {item.__name__}(...).")
    if not callable(item):
        raise ConfigError(f"{item!r} is neither a step nor a callable.")
    if _comes_from("albumentations.", item):
        return Albumentations(item)
    return Call(item, takes_pillow=is_torchvision(item))


def as_steps(given: Any) -> list[Step]:
    """One step or a list of them. Each run of torchvision's transforms is one chain of its own."""
    validate.require_ordered("steps", given)
    is_list = isinstance(given, Iterable) and not isinstance(given, str) and not callable(given)
    steps: list[Step] = []
    for is_theirs, group in itertools.groupby(given if is_list else [given], is_torchvision):
        run = list(group)
        if is_theirs:  # the translation imports every step there is
            from recfeed.transforms._torchvision import translated

            steps.append(translated(run))
        else:
            steps += map(as_step, run)
    return steps
