"""Plans samples one by one in Python, where the user's code runs or the engine leaves a row.

It calls the same native steps as the engine does, so a sample comes out the same either way.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from recfeed._core import randomness
from recfeed._core.arrays import Pixels, as_pixels, described
from recfeed._core.errors import SampleFault
from recfeed._core.object_rows import ObjectSchema
from recfeed._core.plan import Layout, Plan, draw_into, empty_plan
from recfeed._core.spatial import SpatialTargets
from recfeed._core.status import require_ok
from recfeed._loader import deferral, mix
from recfeed._loader.eager_plan import EagerPlan
from recfeed._loader.fields import IMAGE, PLACEMENT, Fields
from recfeed._loader.order import BatchRequest
from recfeed._loader.output import OutputSpec
from recfeed._loader.overlays import OpenedSample, OverlayLoader
from recfeed._loader.partial_batch import PartialBatch
from recfeed._loader.pictures import HostPictures
from recfeed._loader.pipeline import Pipeline
from recfeed._sources.base import TARGET, Source
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS, Chunk, Drawing

if TYPE_CHECKING:
    from recfeed._deferred import Pending


class NoTarget:
    """The target of a data set that returns bare images."""


class Item(NamedTuple):
    """A data set's sample. With `is_record` the target is a dict of its other fields."""

    image: Any
    pending: Pending | None
    target: Any
    is_record: bool


def most_objects(values: Any) -> int:
    return max(map(len, SpatialTargets(values).boxes), default=0)


@dataclass(frozen=True)
class PythonPlanner:
    """
    Attributes:
        key: of the steps' draws.
        columns: of the source, that are read.
        plans: whether any field depends on the steps.
        draws: whether the image is one of them.
        places: whether one says where the steps have put the image.
        max_objects: the loader's option.
        object_schema: of the objects in the user's own targets.
    """

    source: Any
    pipeline: Pipeline
    output: OutputSpec
    fields: Fields | None
    key: int
    columns: list[str]
    plans: bool
    draws: bool
    places: bool
    max_objects: int | None
    object_schema: ObjectSchema

    @functools.cached_property
    def pairs(self) -> bool:
        """Whether the target is a second image, which is drawn as the first is."""
        source = self.source
        is_source = isinstance(source, Source) and TARGET in self.columns
        return is_source and source._field_kinds().get(source._target_field) == "partner"

    @functools.cached_property
    def _layout(self) -> Layout:
        return Layout(self.output.storage, self.output.native_dtype, self.output.interleaved)

    def batch_info(self, request: BatchRequest) -> tuple[int, int, int]:
        """For `Plan.set_batch`. In a step all ranks have the same key, and so draw one size."""
        key = randomness.key(self.key, randomness.Purpose.BATCH, request.epoch, request.end)
        return key, *request.bucket

    def fill_encoded(
        self,
        partial: PartialBatch,
        rows: Sequence[int],
        attempt: int,
        seed_for: Callable[[int], int | None],
        complete: Callable[[int, Any, tuple[int, int]], Any],
        overlays: OverlayLoader | None = None,
    ) -> dict[int, SampleFault]:
        """Read, plan and draw some rows of a source. Returns the faults, by row.

        Args:
            complete: takes a row, its target and its image's size, and gives the target to use.
        """
        context, indices = partial.context, [partial.indices[row] for row in rows]
        chunk = self._fetch(partial, rows, not attempt, lambda slot: seed_for(rows[slot]))
        context.leave()
        drawings: list[Drawing] = []
        for slot, (row, index) in enumerate(zip(rows, indices, strict=True)):
            if slot in chunk.faults:
                continue
            try:
                sample = {name: chunk.values[name][slot] for name in self.columns}
                if self.plans:
                    if self.pipeline.runs_user_code:
                        context.enter(row, attempt)
                    decode = functools.partial(
                        chunk.pixels, slot, tables=context.tables, index=index
                    )
                    start, target = chunk.plan(slot), chunk.undrawn(slot, TARGET)
                    sample |= {} if target is None else {TARGET: target}
                    if TARGET in sample:
                        sample[TARGET] = complete(row, sample[TARGET], (start.height, start.width))
                    undrawn = self._plan(partial, row, sample, start, decode, overlays)
                    drawings += [Drawing(slot, index, view, row, plan) for view, plan in undrawn]
                for name, value in self.accepted(sample).items():
                    partial.values[name][row] = value
            except SampleFault as fault:
                chunk.faults[slot] = fault
        if drawings and partial.pictures:
            context.leave()
            chunk.draw(partial.pictures.native, drawings, context.tables)
        by_pillow, good = (
            len(chunk.by_pillow.difference(chunk.faults)),
            len(rows) - len(chunk.faults),
        )
        counts = {
            "decoded_natively": (good - by_pillow) * self.draws,
            "decoded_by_pillow": by_pillow,
            "without_table": len(chunk.scanned),
        }
        # The engine has counted its own reads of these rows.
        partial.counts += [counts, chunk.read_counts] if attempt or not partial.job else [counts]
        for topic, warning in self.source._chunk_warnings(chunk, indices).items():
            partial.result.warnings.setdefault(topic, warning)
        return {rows[slot]: fault for slot, fault in chunk.faults.items()}

    def open_overlay(
        self, partial: PartialBatch, row: int, slot: int, index: int, seed: int
    ) -> OpenedSample:
        """Read a sample of a source. It is decoded now, so that a fault is known to be its own."""
        request, held = partial.request, None
        at = len(request.indices) + row * self.pipeline.overlays_before[-1] + slot
        if request.held and request.samples[at] == index:
            held = [ranges and [ranges[at]] for ranges in request.held]
        chunk: Chunk = self.source._fetch(
            [index], fields=self.columns, held=held, seed_for=lambda _: seed
        )
        if chunk.faults:
            raise chunk.faults[0]
        decode = functools.partial(chunk.pixels, 0, tables=partial.context.tables, index=index)
        pixels, target = decode(chunk.plan(0)), chunk.undrawn(0, TARGET) or chunk.values[TARGET][0]
        if chunk.decoding.draft:
            return OpenedSample(chunk.plan(0), decode, target)
        return OpenedSample(Plan(*pixels.shape), pixels, target)

    def split_item(self, item: Any) -> Item:
        """What a data set's `__getitem__` has returned. A deferred image's file is read now."""
        is_pair = isinstance(item, (tuple, list)) and len(item) == 2
        image, target = item if is_pair else (item, NoTarget)
        if is_record := bool(self.fields) and isinstance(item, Mapping) and IMAGE in item:
            image, target = item[IMAGE], {key: item[key] for key in item if key != IMAGE}
        return Item(image, deferral.pending_of(image), target, is_record)

    def opened(self, item: Item) -> OpenedSample:
        """A data set's sample as pixels. Raises its fault."""
        is_stored = isinstance(self.source, Source) and self.source._decoding.is_stored
        if (pixels := as_pixels(item.image, is_stored)) is None:
            raise SampleFault(
                "read",
                f"{type(self.source).__name__}.__getitem__ gave {described(item.image)} as its "
                "image. Steps need (image, target), a bare image, or with `fields` a dict that has "
                "an 'image', as a Pillow image or as uint8 height x width x channels. For a NumPy "
                'array of that shape with deeper pixels, subclass rf.Source with mode="stored"',
            )
        return OpenedSample(empty_plan(pixels.shape, is_stored), pixels, item.target)

    def fill_item(
        self, partial: PartialBatch, row: int, item: Item, overlays: OverlayLoader | None = None
    ) -> None:
        """Plan and draw it. Raises the sample's fault."""
        _, pending, target, is_record = item
        sample = {TARGET: target}
        is_stored = isinstance(self.source, Source) and self.source._decoding.is_stored
        if pending and not is_stored and not overlays:
            start = Plan(pending.height, pending.width, pending.channels)
            decode = functools.partial(pending.levels, True)
            for view, plan in self._plan(partial, row, sample, start, decode):
                if partial.pictures:
                    require_ok(pending.draw(partial.pictures.native, view, row, plan))
        else:
            start, pixels, _ = self.opened(item)
            self._plan(partial, row, sample, start, pixels, overlays)
        for name, value in self.accepted(sample, is_record).items():
            partial.values[name][row] = value

    def accepted(self, sample: dict[str, Any], is_record: bool = False) -> dict[str, Any]:
        """A sample's columns after the steps, with the fields that lie inside them.

        Raises the sample's fault if the batch cannot take them. With `is_record` the target is a
        dict of the data set's own fields.
        """
        for value in sample.values():
            if type(value) is SampleFault:  # a copy, since a traceback would hold the whole batch
                raise SampleFault(value.stage, value.reason)
        if self.fields and self.fields.picked_names:
            sample = sample | self._picked(self.fields, sample, is_record)
        if self.pipeline.mixing:
            sample[TARGET] = mix.checked_target(sample[TARGET], self.pipeline.mixing)
        if self.pipeline.encoder:
            self.pipeline.encoder._accept(sample[TARGET])
        if self.max_objects is not None and (count := most_objects(sample)) > self.max_objects:
            raise SampleFault(
                "label",
                f"it has {count} objects, more than max_objects={self.max_objects}. Raise that",
            )
        return sample

    def _picked(self, fields: Fields, sample: dict[str, Any], is_record: bool) -> dict[str, Any]:
        target = sample.get(TARGET)
        is_by_view = type(target) is tuple and self.pipeline.has_views and SpatialTargets(target)
        records: list[Any] = [
            own if is_record else {} if own is NoTarget else sample | {TARGET: own}
            for own in (target if type(target) is tuple and is_by_view else [target])
        ]
        views = [fields.pick(record) for record in records]
        return {name: self._of_views(None, [view[name] for view in views]) for name in views[0]}

    def warnings_of(self, partial: PartialBatch, row: int) -> dict[str, str]:
        """The words for what the engine has found in a row that it finished."""
        chunk = self._fetch(partial, [row], True, None)
        if self.plans and not chunk.faults:
            with contextlib.suppress(SampleFault):
                chunk.pixels(0, chunk.plan(0))  # which shows a damaged seek table
        warnings: dict[str, str] = self.source._chunk_warnings(chunk, [partial.indices[row]])
        return warnings

    def _fetch(
        self, partial: PartialBatch, rows: Sequence[int], is_first: bool, seed_for: Any
    ) -> Chunk:
        source: Source = self.source
        held = partial.request.held if is_first else None
        return source._fetch(
            [partial.indices[row] for row in rows],
            fields=self.columns,
            reads_image=self.plans,
            held=held and [ranges and [ranges[row] for row in rows] for ranges in held],
            seed_for=seed_for,
        )

    def _plan(
        self,
        partial: PartialBatch,
        row: int,
        sample: dict[str, Any],
        start: Plan,
        source: Pixels | Callable[[Plan], Pixels],
        overlays: OverlayLoader | None = None,
    ) -> list[tuple[int, Plan]]:
        """Run each view's steps, and move the sample's target.

        Returns the views that are still to be drawn from the encoded image, with their plans.
        """
        start.set_batch(self.batch_info(partial.request))
        rng = randomness.Rng(self.key)
        rng.start(self.key, *partial.request.position_of(row))
        is_source, pictures = isinstance(self.source, Source), partial.pictures
        max_pixels = self.source._decoding.max_pixels if is_source else DEFAULT_MAX_PIXELS
        given, targets, placements, undrawn = sample.get(TARGET, NoTarget), [], [], []
        matters = self.fields.delivers if self.fields and not self.pipeline.maps_targets else None
        load = None
        if overlays:
            load = functools.partial(self._overlay, overlays, row, rng, max_pixels, 0)
        for view, steps in enumerate(self.pipeline.views):
            target = None if given is NoTarget else given
            plan = EagerPlan(
                start, source, target, max_pixels, matters, self.object_schema, self.pairs
            )
            # With no user code to fix it, a mask of another size is wrong whatever the steps draw.
            is_fixed = is_source and callable(source) and not self.pipeline.runs_user_code
            if is_fixed and plan.obstacle and plan.obstacle.stage == "label":
                raise plan.obstacle
            placement = self.places and plan.geometry()
            plan.describe(steps, rng, load)
            if self.places and not self.pipeline.runs_user_code:
                whole = plan
                if self.pipeline.fills_masks and plan.masks:  # which made it forget earlier moves
                    boxes = SpatialTargets(target).boxes
                    whole = EagerPlan(start, source, boxes, max_pixels, None, self.object_schema)
                    whole.describe(steps, rng)
                placement = whole.geometry()
            placements.append(placement)
            raw = plan.raw_output(self.output)
            if isinstance(pictures, HostPictures):
                pictures.raw.pop((view, row), None)  # of an earlier attempt
                if raw:
                    pictures.raw[view, row] = raw
                    partial.counts.append({"raw_outputs": 1})
            if not raw:
                plan.require_size()
                if plan.pixels is None:
                    undrawn.append((view, plan))
                elif pictures:
                    require_ok(draw_into(pictures.native, view, row, plan.pixels, plan))
            targets.append(plan.drawn_partner(self._layout) if self.pairs else plan.target)
        if TARGET in sample and (given is not NoTarget or targets[0] is not None):
            sample[TARGET] = self._of_views(given, targets)
        if self.places:
            sample[PLACEMENT] = tuple(placements)
        return list(undrawn)

    def _overlay(
        self,
        overlays: OverlayLoader,
        row: int,
        rng: randomness.Rng,
        max_pixels: int,
        first_slot: int,
        step: int,
        number: int,
    ) -> EagerPlan | None:
        """One of the other samples of that step, after the steps before it."""
        before = self.pipeline.overlays_before[step]
        slot = first_slot + before + number * (1 + before)

        def planned(sample: OpenedSample) -> EagerPlan:
            sample.start.set_batch(self.batch_info(overlays.partial.request))
            plan = EagerPlan(*sample, max_pixels, None, self.object_schema)
            if plan.obstacle:
                raise plan.obstacle
            load = functools.partial(self._overlay, overlays, row, rng, max_pixels, slot + 1)
            plan.describe(self.pipeline.views[0][:step], rng.of_overlay(slot), load)
            return plan

        return overlays.load(row, slot, planned)

    def _of_views(self, given: Any, targets: Sequence[Any]) -> Any:
        """A sample's target, from those of its views. Boxes and masks differ from view to view."""
        differ = self.pipeline.has_views and (
            self.pairs or SpatialTargets(given) or SpatialTargets(targets)
        )
        return tuple(targets) if differ else targets[0]
