"""Steps that run the user's own code. The built-in steps around them stay native."""

from __future__ import annotations

import copy
import functools
import importlib
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from recfeed._core import user_code, validate
from recfeed._core.errors import ConfigError
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed._core.spatial import SpatialTargets
from recfeed._core.targets import Mask
from recfeed.transforms._adapters import (
    call_library,
    keypoints_for,
    through_albumentations,
    through_torchvision,
)
from recfeed.transforms._loader_plan import LoaderPlan
from recfeed.transforms._moved_pixels import Watcher
from recfeed.transforms._normalize import check_library_normalize
from recfeed.transforms._step import ImageSpec, Step

if TYPE_CHECKING:
    from recfeed._core.own_generators import OwnGenerators


class PythonStep(Step):
    """A step that runs Python code on the pixels."""

    def _check(self, image_spec: ImageSpec) -> None:
        super()._check(image_spec)
        image_spec.channels = None

    def _user_parts(self) -> Sequence[Any]:
        """The user's own objects in it."""
        return [getattr(self, fields(cast(Any, self))[0].name)]


class UserCodeStep(PythonStep):
    """A step whose code is the user's or another library's, and knows nothing of the loader."""

    @functools.cached_property
    def _watcher(self) -> Watcher:
        return Watcher()

    def _check(self, image_spec: ImageSpec) -> None:
        before = copy.copy(image_spec)
        # This comes first, since its error says more about a misplaced Normalize.
        check_library_normalize(self._user_parts(), image_spec)
        super()._check(before)
        image_spec.channels = None


def _require_callable(owner: str, function: Any) -> None:
    if not callable(function):
        raise ConfigError(f"{owner} needs something to call, not {function!r}.")


@dataclass(frozen=True, repr=False)
class Call(UserCodeStep):
    """A plain callable among the steps."""

    function: Callable[[Any], Any]
    takes_pillow: bool = False

    @property
    def _takes_stored_values(self) -> bool:  # type: ignore[override]
        return not self.takes_pillow

    def __repr__(self) -> str:
        return user_code.name_of(self.function)

    def describe(self, plan: Plan, rng: Rng) -> None:
        sample, what = cast(LoaderPlan, plan), f"the step {self!r}"
        if self.takes_pillow:
            image, target = call_library(sample, what, rng.bits(), self._on_pillow)
            sample.go_on_with(image, target, what)
            return
        function = self.function
        if sample.has_spatial_target:
            function = functools.partial(self._watcher.call, function)
        result = user_code.call("steps", what, rng.bits(), function, sample.take_pixels())
        sample.go_on_from(result, what)

    def _on_pillow(self, pixels: Any, *targets: Any) -> tuple[Any, ...]:
        return through_torchvision([self.function], self._watcher, as_pillow(pixels), *targets)


@dataclass(frozen=True, repr=False)
class Map(UserCodeStep):
    """Call your function with the image and its target.

    The function gets its own copies of the image, the boxes and the masks, as the earlier steps
    have left them. If it moves pixels, it must move the target too. Boxes and masks that it returns
    follow the later steps.

    Args:
        fn: Takes `(image, target)` and returns both. The image is height x width x channels, of
            uint8 or, with `mode="stored"`, of float32.

    Example:
        >>> steps = [T.Map(lambda image, label: (255 - image, label))]
    """

    _takes_stored_values = True

    fn: Callable[[Any, Any], tuple[Any, Any]]

    def __post_init__(self) -> None:
        _require_callable("Map", self.fn)

    def __repr__(self) -> str:
        return f"Map({user_code.name_of(self.fn)})"

    def describe(self, plan: Plan, rng: Rng) -> None:
        sample, what = cast(LoaderPlan, plan), f"the step {self!r}"
        image, target = user_code.call(
            "steps",
            what,
            rng.bits(),
            self._pair,
            sample.take_pixels(),
            SpatialTargets(sample.target).copied(),
        )
        sample.go_on_with(image, target, what)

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
class Albumentations(UserCodeStep):
    """Pass the image, its boxes and its masks through an Albumentations pipeline.

    The pipeline is seeded for each sample, and runs in worker processes. It gets the boxes in the
    format of its `bbox_params`, which it need not have, and its own filters and `fill_mask` apply.
    With `keypoint_params` it also moves the "keypoints" of a dict target, or a target that is an
    array of points.

    Args:
        pipeline: An `albumentations.Compose`, or a single transform.

    Example:
        >>> import albumentations as A
        >>> steps = [T.Albumentations(A.Compose([A.CLAHE()]))]
    """

    pipeline: Any
    _own: _PerThread = field(default_factory=_PerThread, init=False, compare=False)

    def __post_init__(self) -> None:
        _require_callable("Albumentations", self.pipeline)

    def __repr__(self) -> str:
        return f"Albumentations({type(self.pipeline).__name__})"

    def describe(self, plan: Plan, rng: Rng) -> None:
        sample, what = cast(LoaderPlan, plan), f"the step {self!r}"
        image, target = call_library(sample, what, rng.bits(), self._apply, self._takes_keypoints)
        sample.go_on_with(image, target, what)

    def _takes_keypoints(self, target: Any) -> bool:
        return keypoints_for(self.pipeline, target) is not None

    def _apply(self, image: Any, target: Any, *masks: Mask) -> tuple[Any, ...]:
        has_boxes = bool(SpatialTargets(target).boxes)
        if has_boxes not in self._own.pipelines:
            self._own.pipelines[has_boxes] = self._copy(has_boxes)
        (pipeline, others), seed = self._own.pipelines[has_boxes], user_code.sample_seed()
        _set_seed(pipeline, seed)
        others.seed(seed)
        return through_albumentations(pipeline, image, target, *masks)

    def _copy(self, has_boxes: bool) -> tuple[Any, OwnGenerators]:
        """With the generators that Albumentations does not seed, as in the user's own transforms.

        Seeding changes the pipeline, which is the user's and may be in use on another thread.
        """
        from recfeed._core.own_generators import OwnGenerators

        pipeline = copy.deepcopy(self.pipeline)
        if has_boxes and "bboxes" not in getattr(pipeline, "processors", ()):
            library = importlib.import_module("albumentations")
            points = getattr(pipeline, "processors", {}).pop("keypoints", None)
            pipeline = library.Compose(
                [pipeline], library.BboxParams("pascal_voc"), points and points.params
            )
        others = OwnGenerators([pipeline])
        _set_seed(pipeline, 0)  # which replaces the library's own
        others.keep_shared_with(OwnGenerators([pipeline]))
        return pipeline, others


def _set_seed(pipeline: Any, seed: int) -> None:
    if hasattr(pipeline, "set_random_seed"):  # before 1.4.21 it drew from the global generators
        pipeline.set_random_seed(seed)


def _comes_from(prefix: str | tuple[str, ...], item: Any) -> bool:
    return any(str(kind.__module__).startswith(prefix) for kind in type(item).__mro__)


def is_image_processor(item: Any) -> bool:
    return _comes_from("transformers.image_processing_", item) and callable(item)


def is_library_transform(item: Any) -> bool:
    """Whether it is a transform for Pillow images from a library that we know, or of a subclass."""
    libraries = ("torchvision.transforms.", "timm.data.", "open_clip.transform")
    return is_image_processor(item) or (_comes_from(libraries, item) and callable(item))


def is_altered(transform: Any) -> bool:
    """Whether a hook, or a method of its own, has been hung on it."""
    attributes = getattr(transform, "__dict__", {})
    hooks = ("forward", "transform", "get_params", "make_params")
    return any(attributes.get(name) for name in (*hooks, "_forward_hooks", "_forward_pre_hooks"))


class PixelValues:
    """Calls one of transformers' image processors on one image, and takes the batch axis off."""

    def __init__(self, processor: Any) -> None:
        self.processor, self.__qualname__ = processor, type(processor).__qualname__

    def __call__(self, image: Any) -> Any:
        result = self.processor(image, return_tensors="pt")
        if all(len(value) == 1 for value in result.values()):
            result = {name: value[0] for name, value in result.items()}
        return result["pixel_values"] if len(result) == 1 else dict(result)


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
    function = PixelValues(item) if is_image_processor(item) else item
    return Call(function, takes_pillow=is_library_transform(item))


def _may_join_chain(item: Any) -> bool:
    is_step = isinstance(item, Step) or (isinstance(item, type) and issubclass(item, Step))
    return callable(item) and not is_step and not _comes_from("albumentations.", item)


def as_steps(given: Any) -> list[Step]:
    """One step or a list of them.

    A run of callables with a library's transform among them is one chain, as in a `Compose`.
    """
    validate.require_ordered("steps", given)
    is_list = isinstance(given, Iterable) and not isinstance(given, str) and not callable(given)
    steps: list[Step] = []
    for may_join, group in itertools.groupby(given if is_list else [given], _may_join_chain):
        run = list(group)
        if may_join and any(map(is_library_transform, run)):
            # The translation imports every step there is.
            from recfeed.transforms._torchvision import translated

            steps.append(translated(run))
        else:
            steps += map(as_step, run)
    return steps
