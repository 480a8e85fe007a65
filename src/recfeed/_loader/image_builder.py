"""The job for images: read, plan and render a chunk at a time, straight into the batch."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness
from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan
from recfeed._core.ragged_boxes import RaggedBoxes
from recfeed._core.spatial_targets import SpatialTargets, follow
from recfeed._core.targets import Parts
from recfeed._io.byte_range import NOWHERE
from recfeed._loader import mix
from recfeed._loader.builder import picked
from recfeed._loader.eager_plan import EagerPlan, as_image, described, draw
from recfeed._loader.image_output import CanvasJob, NoTarget
from recfeed._loader.partial_batch import PartialBatch, Report
from recfeed._sources.base import Source
from recfeed._sources.chunk import Chunk, Order
from recfeed._sources.fetching import fetch


@dataclass(frozen=True)
class ImageBuilder(CanvasJob):
    @functools.cached_property
    def reads_encoded(self) -> bool:
        """Otherwise the source's own `__getitem__` gives pixels."""
        return isinstance(self.source, Source) and not self.source._decodes_itself()

    @property
    def runs_user_code(self) -> bool:
        is_native = self.reads_encoded and not self.source._runs_user_code()
        return not is_native or self.chain.runs_user_code or callable(self.collate)

    @functools.cached_property
    def _steps_key(self) -> int:
        return randomness.key(self.seed, randomness.Purpose.STEPS)

    def user_parts(self) -> list[Any]:
        return [*super().user_parts(), *self.chain.user_parts()]

    def _attempt(self, draft: PartialBatch, rows: Sequence[int], attempt: int) -> None:
        if self.reads_encoded:
            self._from_encoded(draft, rows, attempt)
        encoder = self.chain.encoder
        for row in rows if self.chain.mixing or encoder or not self.reads_encoded else ():
            try:
                if not self.reads_encoded:
                    self._from_item(draft, row, attempt)
                if self.chain.mixing and draft.indices[row] >= 0:
                    draft.values[row] = mix.checked_target(draft.values[row], self.chain.mixing)
                if encoder and draft.indices[row] >= 0:
                    encoder._accept(draft.values[row])
            except SampleFault as fault:
                self._fail(draft, row, fault)

    def _from_encoded(self, draft: PartialBatch, rows: Sequence[int], attempt: int) -> None:
        indices = picked(draft.indices, rows)
        chunk, targets = self._read(draft, rows, attempt)
        slots: Sequence[int] = range(len(rows))
        is_plain = type(chunk) is Chunk and not attempt and not chunk.faults
        if is_plain and self.chain.recipes:
            slots, targets = self._by_recipe(draft, rows[0], chunk, targets)
        draft.values[rows[0] : rows[-1] + 1] = targets
        if slots:
            tables = [None] * len(rows) if attempt else picked(draft.task.tables, rows)
            if self.chain.runs_user_code:
                self._render_live(draft, rows, attempt, chunk, tables)
            else:
                orders = self._orders(draft, rows, slots, chunk, tables)
                chunk.render(orders, self.form.interleaved, self._maker(draft))
        for slot in chunk.faults:
            self._fail(draft, rows[slot], chunk.faults[slot])
        by_pillow = len(chunk.by_pillow.difference(chunk.faults))
        counts = defaultdict(
            int,
            decoded_natively=len(rows) - len(chunk.faults) - by_pillow,
            decoded_by_pillow=by_pillow,
            without_table=len(chunk.learnt),
            **chunk.read_counts,
        )
        learnt = {indices[slot]: table for slot, table in chunk.learnt.items()}
        remarks = self.source._remarks(chunk, indices) if chunk.is_remarkable else {}
        draft.reports.append(Report(learnt, remarks, counts))

    def _by_recipe(
        self, draft: PartialBatch, first_row: int, chunk: Chunk, targets: Sequence[Any]
    ) -> tuple[Sequence[int], Sequence[Any]]:
        """Have the core plan and render what it can.

        Returns the slots that are left, and the targets, of which only the others have moved.
        """
        boxes = None if self.source._runs_user_code() else RaggedBoxes.of(targets)
        if boxes is None and not _stay_as_they_are(targets):
            return range(len(targets)), targets
        left: set[int] = set()
        views = []
        for view, recipe in enumerate(self.chain.recipes):
            place_for = functools.partial(self._place, draft, view)
            slots, moved = chunk.follow(
                *(recipe, self._steps_key, draft.task, first_row, boxes),
                *(place_for, self.form.interleaved, self._maker(draft)),
            )
            left.update(slots)
            views += [moved.apart] if moved else []
        if not views:
            return sorted(left), targets
        followed: list[Any] = list(zip(*views, strict=True)) if self.chain.has_views else views[0]
        for slot in left:
            followed[slot] = targets[slot]
        return sorted(left), followed

    def _read(
        self, draft: PartialBatch, rows: Sequence[int], attempt: int
    ) -> tuple[Chunk, Sequence[Any]]:
        source: Source = self.source
        if not source._runs_user_code():
            draft.bench.leave()
            if draft.task.held and not attempt:
                held = picked(draft.task.held, rows)
                return source._fetch(picked(draft.indices, rows), held=held)
            return source._fetch(picked(draft.indices, rows))
        places, targets = [], []
        for row in rows:
            try:
                draft.bench.enter(row, attempt)
                (place,), (target,) = source._locate(
                    [draft.indices[row]], self._read_seed(draft, row)
                )
            except SampleFault as fault:
                place, target = NOWHERE, fault
            places.append(place)
            targets.append(target)
        draft.bench.leave()
        return fetch(places, targets, source._decoding)

    def _orders(
        self,
        draft: PartialBatch,
        rows: Sequence[int],
        slots: Sequence[int],
        chunk: Chunk,
        tables: list[bytes | None],
    ) -> list[Order]:
        """Plan each of these samples in Python, and find its place."""
        orders: list[Order] = []
        task, key = draft.task, self._steps_key
        rng = randomness.Rng(key)
        for slot in slots:
            if slot in chunk.faults:
                continue
            row = rows[slot]
            target, followed = draft.values[row], []
            rng.start(key, task.epochs[row], task.positions[row])
            try:
                for view, steps in enumerate(self.chain.views):
                    plan = chunk.plan(slot)
                    plan.carry(target, _follower(target, plan))
                    for stream, step in steps:
                        rng.select(stream)
                        step.describe(plan, rng)
                    place = self._place_of(draft, view, row, plan)
                    followed.append(plan.target)
                    orders.append((slot, tables[slot], plan.numbers, *place))
                draft.values[row] = self._of_views(target, followed)
            except SampleFault as fault:
                chunk.faults[slot] = fault
        return orders

    def _maker(self, draft: PartialBatch) -> Any:
        """What stands in for this thread's renderer, if anything does."""
        return None

    def _render_live(
        self,
        draft: PartialBatch,
        rows: Sequence[int],
        attempt: int,
        chunk: Chunk,
        tables: list[Any],
    ) -> None:
        for slot, row in enumerate(rows):
            if slot in chunk.faults:
                continue
            try:
                draft.bench.enter(row, attempt)
                decode = functools.partial(chunk.pixels, slot, table=tables[slot])
                for plan, images, at in self._live_plans(draft, row, chunk.plan(slot), decode):
                    chunk.render(
                        [(slot, tables[slot], plan.numbers, images, at)], self.form.interleaved
                    )
            except SampleFault as fault:
                chunk.faults[slot] = fault

    def _from_item(self, draft: PartialBatch, row: int, attempt: int) -> None:
        item = self._item(draft, row, attempt)
        is_pair = isinstance(item, (tuple, list)) and len(item) == 2
        image, draft.values[row] = item if is_pair else (item, NoTarget)
        if (pixels := as_image(image)) is None:
            raise SampleFault(
                "read",
                f"{type(self.source).__name__}.__getitem__ gave {described(image)} as its image. "
                "Steps need (image, target) or a bare image, as a Pillow image or as uint8 "
                "height x width x channels",
            )
        self._live_plans(draft, row, Plan(*pixels.shape), pixels)

    def _live_plans(
        self, draft: PartialBatch, row: int, start: Plan, source: Any
    ) -> list[tuple[Plan, NDArray[Any], int]]:
        """Run each view's steps. Returns the plans that still start from the encoded image."""
        rng = randomness.Rng(key := self._steps_key)
        rng.start(key, draft.task.epochs[row], draft.task.positions[row])
        target, targets, undecoded = draft.values[row], [], []
        for view, steps in enumerate(self.chain.views):
            plan = EagerPlan(
                start, source, None if target is NoTarget else target, self._check_size
            )
            for stream, step in steps:
                plan.require_image()
                rng.select(stream)
                step.describe(plan, rng)
            if result := plan.as_it_is():
                draft.loose[view, row] = result
            elif plan.pixels is None:
                undecoded.append((plan, *self._place_of(draft, view, row, plan)))
            else:
                draw(
                    plan.pixels,
                    plan,
                    *self._place_of(draft, view, row, plan),
                    self.form.interleaved,
                )
            targets.append(plan.target)
        if target is not NoTarget or targets[0] is not None:
            draft.values[row] = self._of_views(target, targets)
        return list(undecoded)

    def _of_views(self, given: Any, targets: Sequence[Any]) -> Any:
        """A sample's target, from those of its views. Boxes and masks differ from view to view."""
        differ = self.chain.has_views and (Parts(given) or Parts(targets))
        return tuple(targets) if differ else targets[0]


def _is_numeric(target: Any) -> bool:
    return type(target) in (int, float) or (type(target) is np.ndarray and target.ndim < 2)


def _stay_as_they_are(targets: Sequence[Any]) -> bool:
    return set(map(type, targets)) == {int} or all(map(_is_numeric, targets))


def _follower(target: Any, plan: Plan) -> SpatialTargets | None:
    if _is_numeric(target):
        return None
    follower = follow(target, plan.height, plan.width)
    # With no user code to mend it, a mask of another size is wrong whatever the steps draw.
    if follower and follower.obstacle and follower.obstacle.stage == "label":
        raise follower.obstacle
    return follower
