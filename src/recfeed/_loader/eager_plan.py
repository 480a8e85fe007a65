"""The plan of a sample that Python takes through its steps."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from recfeed._core import _native, randomness
from recfeed._core.arrays import Pixels, as_pixels, described, pixels_wanted
from recfeed._core.errors import SampleFault
from recfeed._core.object_rows import ObjectSchema
from recfeed._core.plain_arrays import PlainArray
from recfeed._core.plan import Plan, draw_into, new_image
from recfeed._core.spatial import SpatialTargets
from recfeed._core.status import require_ok
from recfeed._core.user_code import UsageFault
from recfeed._loader.output import OutputSpec
from recfeed._loader.raw_output import RawOutput
from recfeed.transforms._step import Step


class EagerPlan(Plan):
    """A plan that can stop for the user's code, and go on from its result.

    It starts from `pixels`, or while those are None from the encoded image, by `decode`.
    """

    _unusual: tuple[Any, str] | None = None  # a result that is no plain image, and its maker
    _restarted_at = -1
    _load_overlay: Callable[[int], EagerPlan | None] | None = None

    def __init__(
        self,
        start: Plan,
        source: Pixels | Callable[[Plan], Pixels],
        target: Any,
        max_pixels: int,
        matters: Callable[[PlainArray], bool] | None,
        object_schema: ObjectSchema,
        is_paired: bool = False,
    ) -> None:
        super().__init__(start)
        self.pixels: Pixels | None = None if callable(source) else source
        self._decode = source
        self._max_pixels = max_pixels
        self.matters, self.object_schema, self.is_paired = matters, object_schema, is_paired
        self.carry(target)

    def describe(
        self,
        steps: Sequence[tuple[int, Step]],
        rng: randomness.Rng,
        load_overlay: Callable[[int, int], EagerPlan | None] | None = None,
    ) -> None:
        """Add the steps, each with the draws of its own stream.

        Args:
            load_overlay: takes a step's position, and the number of one of its overlays.
        """
        for stream, step in steps:
            self.require_image()
            rng.select(stream)
            self._load_overlay = load_overlay and functools.partial(load_overlay, stream)
            step.describe(self, rng)
        self._load_overlay = None

    def overlay(self, name: str, spec: Any, rng: randomness.Rng) -> None:
        others: dict[int, EagerPlan] = {}

        def load(number: int) -> EagerPlan | None:
            assert self._load_overlay is not None
            if (other := self._load_overlay(number)) is not None:
                other.require_only_boxes(name)
                others[number] = other
            return other

        self.require_only_boxes(name)
        _native.describe_with_overlays(spec, self, rng, load, lambda n: others[n].take_pixels())
        self.join_objects(list(others.values()))

    def require_size(self) -> None:
        if self.height * self.width > self._max_pixels:
            raise SampleFault(
                "steps",
                f"the steps make it {self.height} x {self.width} pixels, and the limit is "
                f"max_pixels={self._max_pixels}. Cap the size, or raise that option",
            )

    @property
    def has_spatial_target(self) -> bool:
        return bool(self._spatial or self.obstacle or self.is_paired)

    def take_pixels(self) -> Pixels:
        self.require_image()
        self.require_size()
        if self.pixels is None:
            assert callable(self._decode)
            return self._decode(self)
        image, output = new_image(self)
        require_ok(draw_into(output, 0, 0, self.pixels, self))
        return image

    def go_on_from(self, result: Any, what: str) -> None:
        size, target, has_parts = (self.height, self.width), self.target, bool(self._spatial)
        self.go_on_with(result, target, what)
        shape = tuple(getattr(result if self.pixels is None else self.pixels, "shape", ()))
        if len(shape) != 3 or size in (shape[:2], shape[1:]):
            return

        def matters(found: PlainArray) -> bool:
            # To shrink only the input of a pair of images is how super-resolution is trained.
            return found.is_coordinates and (self.matters is None or self.matters(found))

        if has_parts or SpatialTargets(target).obstacle(*size, matters):
            raise UsageFault(
                "steps",
                f"{what} turned {size[0]} x {size[1]} pixels into shape {shape}, and boxes, masks "
                "and keypoints cannot follow a plain callable. Use T.Map, which gets the target "
                "too",
            )

    def go_on_with(self, result: Any, target: Any, what: str, is_final: bool = False) -> None:
        if result is None:
            raise UsageFault("steps", f"{what} returned None. It must return the image")
        is_stored = self.is_stored
        self.pixels = None if is_final else as_pixels(result, is_stored)
        # A flat array is a grey image only if a step follows.
        is_flat = getattr(result, "ndim", 3) == 2
        self._unusual = (result, what) if self.pixels is None or is_flat else None
        self.restart(*((1, 1, self.channels) if self.pixels is None else self.pixels.shape))
        if is_stored:
            self.keep_stored()
        self._restarted_at = len(self.numbers)
        self.carry(target, follows=self.pixels is not None)

    def require_image(self) -> None:
        """Call before each step."""
        if self._unusual is not None and self.pixels is None:
            raise UsageFault(
                "steps",
                f"{self._unusual[1]} returned {described(self._unusual[0])}, but another step "
                f"follows, so it must return {pixels_wanted(self.is_stored)}",
            )
        self._unusual = None

    def raw_output(self, output: OutputSpec) -> RawOutput | None:
        """The last step's result, if that is no image for the engine to draw."""
        # A step inside the same container may have come after it.
        if self._unusual is not None and len(self.numbers) != self._restarted_at:
            self.require_image()
        if self._unusual is None:
            return None
        return RawOutput(self._unusual[0]).conformed(output, self._unusual[1])
