"""The builder for images. The engine does what it can, and Python fills the rows that are left."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from recfeed._core import _native, randomness, user_code
from recfeed._core.arrays import Padded, size_of
from recfeed._core.errors import RecfeedError, SampleError, SampleFault
from recfeed._core.plan import is_numeric
from recfeed._core.spatial import SpatialTargets
from recfeed._core.targets import Mask
from recfeed._loader import detectors, mix
from recfeed._loader.batch import Batch
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.collate import Collator
from recfeed._loader.fields import GEOMETRY_FIELDS, IMAGE, PLACEMENT
from recfeed._loader.order import BatchRequest
from recfeed._loader.output import OutputSpec
from recfeed._loader.overlays import OpenedSample, OverlayLoader
from recfeed._loader.partial_batch import BatchResult, PartialBatch, WorkerContext
from recfeed._loader.pictures import Device, HostPictures
from recfeed._loader.pipeline import Pipeline
from recfeed._loader.python_planner import NoTarget, PythonPlanner, most_objects
from recfeed._loader.raw_output import RawOutput, is_interleaved
from recfeed._sources.base import TARGET, Source
from recfeed._sources.chunk import CHANNELS
from recfeed._sources.columns import SPATIAL_KINDS, Schema, as_list
from recfeed._sources.partners import drawn_partners
from recfeed.transforms._user import Albumentations

_FIRST_SAMPLES = 8


class _Views(NamedTuple):
    """The collated images of each view, or their `RawOutput`."""

    images: list[Any]


@dataclass(eq=False)
class ImageBuilder(BatchBuilder):
    pipeline: Pipeline
    device: Device
    # By the engine's kind of warning, the words that Python has found for it.
    _warnings: dict[int, dict[str, str]] = field(default_factory=dict, init=False)

    @functools.cached_property
    def reads_encoded(self) -> bool:
        """Otherwise the source's own `__getitem__` gives pixels."""
        return isinstance(self.source, Source) and not self.source._decodes_itself()

    @property
    def runs_dataset(self) -> bool:
        return not self.reads_encoded

    @functools.cached_property
    def runs_user_code(self) -> bool:
        return self.schema is None or self.pipeline.runs_user_code or callable(self.collate)

    @functools.cached_property
    def python_reason(self) -> str | None:
        if not self.reads_encoded:
            return super().python_reason
        if self.source._runs_user_code():
            return "the source has a `read` of its own"
        if self.pipeline.runs_user_code:
            return "a step runs user code"
        kind = self.source._field_kinds().get(self.source._target_field)
        if self.pipeline.steps and self._planner.plans and TARGET in self._planner.columns:
            if kind == "mask" and self.pipeline.fills_masks:
                return "a transform has a fill of its own for masks"
            if kind in ("array", "other") and self._has_plain_arrays():
                return "the targets hold plain arrays that cannot follow a step that moves pixels"
        is_native = self.pipeline.specs or not self._planner.plans
        return self.source._python_reason or (None if is_native else "a step is written in Python")

    def _has_plain_arrays(self) -> bool:
        """The engine would pass them on unmoved, so the first samples speak for the rest."""
        source, matters = self.source, self.fields.delivers if self.fields else None
        for index in range(min(len(source), _FIRST_SAMPLES)):
            with contextlib.suppress(SampleError):
                if is_numeric(target := source.targets[index]):
                    return False
                (size,) = source._header_sizes([index])
                if type(size) is tuple and SpatialTargets(target).obstacle(
                    size[0], size[1], matters
                ):
                    return True
        return False

    @functools.cached_property
    def finishes_quickly(self) -> bool:
        has_work = self.python_reason or self.pipeline.mixing or self.pipeline.encoder
        columns = self.schema.fields.values() if self.schema else ()
        is_parsed = any(column.kind in ("other", "mask", "partner") for column in columns)
        return self.collate == "stack" and not (has_work or is_parsed or self.output.cuda)

    @functools.cached_property
    def schema(self) -> Schema | None:
        if not self.reads_encoded or self.source._runs_user_code():
            return None
        schema: Schema = self.source._schema(self._planner.columns, self._planner.plans)
        return schema

    @property
    def uses_seek_tables(self) -> bool:
        return self.reads_encoded

    @functools.cached_property
    def _planner(self) -> PythonPlanner:
        fields, pipeline, source = self.fields, self.pipeline, self.source
        key = randomness.key(self.seed, randomness.Purpose.STEPS)
        if fields is None:
            return PythonPlanner(
                source,
                pipeline,
                self.output,
                None,
                key,
                [TARGET],
                True,
                True,
                False,
                self.padding.max_objects,
                self.object_schema,
            )
        kind = source._field_kinds().get(source._target_field) if self.reads_encoded else None
        is_spatial = kind in SPATIAL_KINDS
        draws, places = (
            fields.wants(IMAGE),
            fields.wants(*GEOMETRY_FIELDS) or self.collate == "detr",
        )
        # The user's own target may hold boxes too, and the user's step may change any target.
        may_move = (
            is_spatial
            or pipeline.maps_targets
            or not self.reads_encoded
            or source._runs_user_code()
        )
        plans = draws or places or (may_move and (TARGET in fields.columns or kind is None))
        # Boxes and masks settle the EXIF rotation, and some steps draw by them or change them.
        uses_target = may_move or pipeline.runs_user_code or pipeline.mixing or pipeline.encoder
        columns = list(dict.fromkeys(fields.columns + [TARGET] * bool(plans and uses_target)))
        return PythonPlanner(
            source,
            pipeline,
            self.output,
            fields,
            key,
            columns,
            plans,
            draws,
            places,
            self.padding.max_objects,
            self.object_schema,
        )

    @functools.cached_property
    def _locates_in_python(self) -> bool:
        return self.schema is not None and self.schema.is_located_in_python

    @property
    def overlays_per_row(self) -> int:
        return max(self.pipeline.overlays_before, default=0) * self._planner.plans

    def user_parts(self) -> list[Any]:
        return [*super().user_parts(), *self.pipeline.user_parts()]

    def seeded_parts(self) -> list[Any]:
        return self.pipeline.user_parts(Albumentations)

    def new_engine(self, threads: int, tables: _native.SeekTableCache) -> _native.Engine | None:
        if self.python_reason or self.schema is None:
            return None
        planner, decoding = self._planner, self.source._decoding
        return _native.Engine(
            threads=threads,
            batches_at_once=self.device.batches_at_once,
            schema=self.schema.native(),
            views=self.pipeline.specs if planner.plans else [],
            key=planner.key,
            channels=CHANNELS[decoding.mode],
            max_pixels=min(decoding.max_pixels, 2**53),
            draft=decoding.draft,
            wants_geometry=planner.places,
            tables=tables,
            dtype=self.output.native_dtype,
            interleaved=self.output.interleaved,
            overlays_before=self.pipeline.overlays_before if planner.plans else (),
        )

    def start(self, request: BatchRequest, context: WorkerContext) -> PartialBatch:
        partial = PartialBatch(request, context, max(len(request.indices), self.pad_to))
        if not partial.indices:
            return partial
        output = None
        if self._planner.draws:
            partial.pictures = self.device.new_pictures(partial)
            output = partial.pictures.native
        if context.engine is not None:
            located, samples = request.held, request.samples
            if located is None and self._locates_in_python:
                located = self.schema and self.schema.locate(samples.tolist())
            batch = self._planner.batch_info(request)
            partial.job = context.engine.submit(samples, request.runs, batch, located, output)
        return partial

    def collect(self, partial: PartialBatch) -> Sequence[int]:
        engine, schema = partial.context.engine, self.schema
        if partial.job is None or partial.left is not None or engine is None or schema is None:
            return super().collect(partial)
        while (outcome := engine.wait(partial.job)) is None:
            partial.context.leave()
        left, fields, tables_built, slow_reads, warnings = outcome
        values, counts = {}, partial.result.counts
        for (name, column), views in zip(schema.fields.items(), fields, strict=False):
            decode: Callable[[_native.Values], Any] = column.decode
            if column.kind == "partner":
                decode = functools.partial(drawn_partners, storage=self.output.storage)
            if self.pipeline.has_views and column.kind in SPATIAL_KINDS:
                values[name] = list(zip(*map(decode, views), strict=True))
            else:
                values[name] = decode(views[0])
        if self._planner.places:
            values[PLACEMENT] = list(zip(*(view.split() for view in fields[-1]), strict=True))
        if left or not self._are_valid(values, schema):
            left = self._spread(values, len(partial.indices), left)
        for kind, row in warnings:
            partial.result.warnings |= self._warnings_of(kind, partial, row)
        counts["decoded_natively"] = (len(partial.indices) - len(left)) * self._planner.draws
        if tables_built or slow_reads or left:
            counts.update(without_table=tables_built, slow_reads=slow_reads)
            counts["planned_in_python"] = len(left)
        partial.values, partial.left = values, left
        return left

    def _are_valid(self, values: dict[str, Any], schema: Schema) -> bool:
        """Whether the engine's values need no look at each row."""
        if self.fields and self.fields.picked_names:
            return False
        for name in schema.fields:
            if type(values[name]) is list and SampleFault in map(type, values[name]):
                return False
        if (most := self.padding.max_objects) is not None and most_objects(values) > most:
            return False
        if self.pipeline.encoder:
            return schema.fields[TARGET].kind == "objects"
        return not self.pipeline.mixing or mix.can_mix(values[TARGET], self.pipeline.mixing)

    def _spread(self, values: dict[str, Any], count: int, left: Sequence[int]) -> list[int]:
        """Put the values of the engine's rows in lists with an item for every row.

        Returns the rows that are left, with those whose values prove bad. Python meets the same
        fault again there, and reports it.
        """
        rows, bad = sorted(set(range(count)).difference(left)), []
        dense = {name: as_list(column) for name, column in values.items()}
        values.update({name: [None] * count for name in self._value_names()})
        if self.schema and self._are_valid(dense, self.schema):
            for name, column in dense.items():
                for row, value in zip(rows, column, strict=True):
                    values[name][row] = value
            return list(left)
        for at, row in enumerate(rows):
            try:
                sample = self._planner.accepted({name: dense[name][at] for name in dense})
            except SampleFault:
                bad.append(row)
                continue
            for name, value in sample.items():
                values[name][row] = value
        return sorted([*left, *bad])

    def _warnings_of(self, kind: int, partial: PartialBatch, row: int) -> dict[str, str]:
        if kind not in self._warnings:
            self._warnings[kind] = self._planner.warnings_of(partial, row)
        return self._warnings[kind]

    def _value_names(self) -> list[str]:
        picked = self.fields.picked_names if self.fields else []
        return [*self._planner.columns, *picked, *[PLACEMENT] * self._planner.places]

    def _attempt(self, partial: PartialBatch, rows: Sequence[int], attempt: int) -> None:
        overlays = self._overlay_loader(partial, attempt) if self.overlays_per_row else None
        complete = functools.partial(self._completed, partial, attempt)
        if self.reads_encoded:
            seed_for = functools.partial(self._read_seed, partial, attempt=attempt)
            # Files of stored values are large. One at a time, each takes the memory of the last.
            for part in [[row] for row in rows] if self.source._decoding.is_stored else [rows]:
                faults = self._planner.fill_encoded(
                    partial, part, attempt, seed_for, complete, overlays
                )
                for row, fault in faults.items():
                    self._fail(partial, row, fault)
            return
        for row in rows:
            try:
                with self._deferring(partial):
                    item = self._planner.split_item(self._item(partial, row, attempt))
                item = item._replace(target=complete(row, item.target, size_of(item.image)))
                self._planner.fill_item(partial, row, item, overlays)
            except SampleFault as fault:
                self._fail(partial, row, fault)

    def _target_at(self, partial: PartialBatch, index: int, seed: int) -> Any:
        if self.reads_encoded:
            chunk = self.source._fetch([index], seed_for=lambda _: seed)
            return None if chunk.faults else chunk.values[TARGET][0]
        with self._deferring(partial):
            item = user_code.call("read", self._getitem_name, seed, self.source.__getitem__, index)
            return self._planner.split_item(item).target

    def _overlay_loader(self, partial: PartialBatch, attempt: int) -> OverlayLoader:
        def read(row: int, slot: int, index: int) -> OpenedSample:
            own_seed = self._read_seed(partial, row, attempt) or 0
            seed = randomness.key(own_seed, randomness.Purpose.OVERLAYS, slot)
            if self.reads_encoded:
                sample = self._planner.open_overlay(partial, row, slot, index, seed)
            else:
                getitem = self.source.__getitem__
                item = user_code.call("read", self._getitem_name, seed, getitem, index)
                sample = self._planner.opened(self._planner.split_item(item))
            size = sample.start.height, sample.start.width
            target = self._completed(partial, attempt, row, sample.target, size)
            return sample._replace(target=target)

        def substitutes(row: int) -> Iterator[int]:
            others = self._substitutes(partial.request, row) if self.on_error == "replace" else ()
            return itertools.takewhile(lambda _: not self._is_hopeless(partial), others)

        return OverlayLoader(partial, read, functools.partial(self._report, partial), substitutes)

    def _join(self, partial: PartialBatch, kept: Sequence[int], collator: Collator) -> Any:
        pictures, joined = partial.pictures, {}
        views = range(len(self.pipeline.views) if pictures else 0)
        images = joined[IMAGE] = _Views(
            [pictures.join(v, kept, collator.for_images()) for v in views if pictures]
        )
        if self._planner.pairs:
            partners = zip(*(self._partners(partial, row) for row in kept), strict=True)
            joined[TARGET] = _Views([collator.join(list(view), "targets") for view in partners])
        elif TARGET in partial.values and (self.fields is None or self._uses_target):
            joined[TARGET] = self._join_targets(partial, kept, collator, images)
        return joined if self.fields is None else self.fields.join(partial, kept, collator, joined)

    def _partners(self, partial: PartialBatch, row: int) -> list[Any]:
        """A sample's second image in each view."""
        drawn = partial.values[TARGET][row]
        return list(drawn) if self.pipeline.has_views else [drawn]

    def _widen_masks(self, values: list[Any], kept: Sequence[int]) -> None:
        """Make whole numbers int64. An array that is joined from several takes their widest."""
        for row in kept[:1] if self.collate in ("stack", "pad") else kept:
            parts = SpatialTargets(values[row])
            values[row] = parts.replaced(parts.boxes, map(Mask._as_int64, parts.masks))

    @functools.cached_property
    def _uses_target(self) -> bool:
        """Whether collating the target does more than collating any other field."""
        pipeline = self.pipeline
        return bool(pipeline.mixing or pipeline.encoder or self.collate in detectors.MODES)

    def _join_targets(
        self, partial: PartialBatch, kept: Sequence[int], collator: Collator, images: _Views
    ) -> Any:
        values, pipeline = partial.values[TARGET], self.pipeline
        if self.collate in detectors.MODES:
            return self._for_detector(partial, kept, collator, images)
        if not pipeline.encoder:
            if not self.reads_encoded and all(values[row] is NoTarget for row in kept):
                return NoTarget
            joined = collator.column(values, kept, "targets", bool(partial.job))
            if not pipeline.mixing:
                return joined
            first = images.images[0]
            is_raw, rows = type(first) is RawOutput, len(collator.real(kept))
            pixels, interleaved = first.value if is_raw else first, self.output.interleaved
            if is_raw and not self.output.is_layout_given and getattr(pixels, "ndim", 0) == 4:
                interleaved = bool(is_interleaved(pixels.shape))
            key = self.batch_key(partial.request)
            return mix.mix(pixels, interleaved, joined, rows, pipeline.mixing, key)
        values = as_list(values)
        targets = [values[row] for row in kept]
        sizes = self._sizes(images.images[0]) if images.images else []
        self._require_sizes(sizes)
        if pipeline.encoder and self.collate != "list":
            return pipeline.encoder._encode(
                list(collator.real(targets)), collator.rows, collator.allocate
            )
        return collator.join(self._encoded_singly(targets), "targets")

    def _for_detector(
        self, partial: PartialBatch, kept: Sequence[int], collator: Collator, images: _Views
    ) -> Any:
        values = as_list(partial.values[TARGET])
        first: Any = images.images[0] if images.images else []
        targets = [None if values[row] is NoTarget else values[row] for row in kept]
        frames = self._sizes(first)
        sizes = frames if self.collate == "torchvision" else self._own_sizes(first, collator.rows)
        batch = detectors.DetectorBatch(
            collator, self.source, targets, sizes, self.object_schema, bool(partial.job)
        )
        if self.collate == "torchvision":
            return batch.for_torchvision()
        if not frames:
            raise RecfeedError(
                f"collate={self.collate!r} needs images, and the last step has returned something "
                "else. Use another collate."
            )
        if self.collate == "yolo":
            return batch.for_yolo(frames[0])
        assert self.fields is not None
        return batch.for_detr(frames[0], self.fields.own("original_size", partial, kept, collator))

    def _own_sizes(self, images: Any, rows: int) -> list[tuple[int, int]]:
        """The height and width of each image of one array, without any padding."""
        is_raw = type(images) is RawOutput
        if not isinstance(padded := images.value if is_raw else images, Padded):
            return self._sizes(images) * rows
        is_guessed = is_raw and not self.output.is_layout_given
        interleaved = is_interleaved(padded.data.shape) if is_guessed else self.output.interleaved
        return list(
            map(
                tuple,
                padded.sizes[:, :2].tolist() if interleaved else padded.sizes[:, -2:].tolist(),
            )
        )

    def _collate(self, partial: PartialBatch, kept: Sequence[int], is_blank: bool) -> None:
        if self.reads_encoded and self.source._has_int64_masks and TARGET in partial.values:
            self._widen_masks(partial.values[TARGET], kept)
        super()._collate(partial, kept, is_blank)
        if partial.pictures:
            partial.pictures.finish(partial, kept)

    def _sizes(self, images: Any) -> list[tuple[int, int]]:
        """The height and width of each of a list of images, or of all of an array of them."""
        interleaved = self.output.interleaved
        if is_raw := type(images) is RawOutput:
            images = images.value
        if isinstance(images, list):
            each = [RawOutput(image) if is_raw else image for image in images if image is not None]
            return [size for image in each for size in self._sizes(image)]
        if isinstance(images, Padded):
            images = images.data
        if hasattr(images, "mixer"):  # they are on a device
            return [(images.height, images.width)]
        if len(shape := tuple(getattr(images, "shape", ()))) < 3:
            return []
        if is_raw and not self.output.is_layout_given:
            interleaved = bool(is_interleaved(shape))
        height, width = shape[-3:-1] if interleaved else shape[-2:]
        return [(height, width)]

    def _require_sizes(self, sizes: Sequence[tuple[int, int]]) -> None:
        if self.pipeline.encoder:
            for size in dict.fromkeys(sizes):
                self.pipeline.encoder._require_size(*size)

    def _encoded_singly(self, targets: list[Any]) -> list[Any]:
        if not self.pipeline.encoder:
            return targets
        arrays = self.pipeline.encoder._encode(targets, len(targets), np.empty)
        return list(zip(*arrays, strict=True))

    def _samples(self, partial: PartialBatch, kept: Sequence[int]) -> list[Any]:
        partial.values = {name: as_list(column) for name, column in partial.values.items()}
        output, pictures, given = self.output, partial.pictures, [dict[str, Any]() for _ in kept]
        if isinstance(pictures, HostPictures):
            views = [pictures.each(view, kept) for view in range(len(self.pipeline.views))]
            self._require_sizes(self._sizes(views[0]) if self.pipeline.encoder else ())
            for sample, *images in zip(given, *views, strict=True):
                sample[IMAGE] = self._presented(_Views(images), output)
        if self._planner.pairs:
            for sample, row in zip(given, kept, strict=True):
                sample[TARGET] = self._presented(_Views(self._partners(partial, row)), output)
        elif TARGET in partial.values:
            targets = [SpatialTargets(partial.values[TARGET][row]).copied() for row in kept]
            for sample, target in zip(given, self._encoded_singly(targets), strict=True):
                sample[TARGET] = target if target is NoTarget else output.arrays(target)
        if self.fields:
            return [self.fields.of_sample(partial, r, s) for r, s in zip(kept, given, strict=True)]
        return [s[IMAGE] if s[TARGET] is NoTarget else (s[IMAGE], s[TARGET]) for s in given]

    def present(self, result: BatchResult, output: OutputSpec) -> Any:
        data = result.data
        if self.fields:
            batch = {key: self._presented(value, output) for key, value in data.items()}
            return detectors.as_one_dict(batch, self.collate)
        images = self._presented(data[IMAGE], output)
        if data[TARGET] is NoTarget:
            return images
        targets, indices = self._presented(data[TARGET], output), result.indices
        return Batch._of(images, targets, output.arrays(indices), self._named, indices)

    def _presented(self, views: Any, output: OutputSpec) -> Any:
        """Images, or any other field, in the user's framework."""
        if type(views) is not _Views:
            return output.arrays(views)
        shown = [
            view.presented(output) if type(view) is RawOutput else output.images(view)
            for view in views.images
        ]
        return tuple(shown) if self.pipeline.has_views else shown[0]
