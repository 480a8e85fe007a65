"""The job that leaves a batch's pixels to a GPU: it reads and plans, and packs a parcel."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.collate import Allocate, Collator, Padded
from recfeed._loader.cuda.gpu import rounded_up
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.order import BatchRequest
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult, PartialBatch, Report, WorkerContext

Shape = tuple[int, int, int]  # height, width, channels


class Sealed(NamedTuple):
    """A parcel that is ready to go up. native/cuda/command_buffer.h describes its bytes."""

    memory: NDArray[np.uint8]
    launches: list[tuple[int, int, int, int, int]]
    scratch_bytes: int
    addresses_at: int
    verdicts_at: int
    shapes: list[tuple[int, ...]]  # of the arrays that it fills
    views: int
    rows: int


class Pending:
    """Stands in a batch for one of those arrays."""

    def __init__(
        self, number: int, shape: Shape, parcel: _native.CommandBuffer | None = None
    ) -> None:
        self.number = number
        self._shape = shape
        self._parcel = parcel

    def __reduce__(self) -> tuple[Any, ...]:
        return Pending, (self.number, self._shape)

    def mixer(self, rows: int) -> _Mixer:
        assert self._parcel is not None
        return _Mixer(self._parcel, self.number, rows, *self._shape[:2])


@dataclass
class _Mixer:
    parcel: _native.CommandBuffer
    array: int
    rows: int
    height: int
    width: int

    def blend(self, own_share: float) -> None:
        self.parcel.blend(self.array, self.rows, own_share)

    def paste(self, top: int, left: int, bottom: int, right: int) -> None:
        self.parcel.paste(self.array, self.rows, top, left, bottom - top, right - left)


class Packing:
    """A parcel in the making, in `memory` for as long as that is large enough."""

    def __init__(
        self,
        memory: NDArray[np.uint8],
        form: OutputSpec,
        views: int,
        rows: int,
        host_rows: Sequence[int] = (),
    ) -> None:
        dtype = _native.Dtype[form.dtype]
        self.parcel = _native.CommandBuffer(
            memory, views, rows, dtype, form.interleaved, host_rows, _native.WAVE_BYTES
        )
        self.shapes: list[tuple[int, ...]] = []
        self._memory, self._form, self._views, self._rows = memory, form, views, rows

    def array(self, view: int, rows: list[int], count: int | None, shape: Shape) -> Pending:
        """Those rows' pictures in an array of `count` images, or with None as one bare image."""
        stored = self._form.stored_shape(*shape)
        self.shapes.append(stored if count is None else (count, *stored))
        return Pending(self.parcel.arrange(view, rows, count or 1, shape), shape, self.parcel)

    def seal(self, allocate: Allocate) -> Sealed:
        size, memory = self.parcel.finish(), self._memory
        if size > len(memory):
            memory = allocate((rounded_up(size),), np.uint8)
        return Sealed(
            memory[:size], *self.parcel.seal(memory), self.shapes, self._views, self._rows
        )


class Packed(NamedTuple):
    """The data of a batch whose images are `Pending`."""

    data: Any
    sealed: Sealed


@dataclass(slots=True)
class Retry(BatchRequest):
    """A task again, since the device could not decode some of its rows."""

    host_rows: list[int] = field(default_factory=list)

    @classmethod
    def after(cls, task: BatchRequest, rows: list[int]) -> Retry:
        given = {each.name: getattr(task, each.name) for each in dataclasses.fields(task)}
        return cls(**{**given, "host_rows": given.get("host_rows", []) + rows})


class _Draft(PartialBatch):
    packing: Packing


@dataclass
class _Room:
    """How large the coming parcels may be."""

    expected: float = 2**20

    def note(self, size: int) -> None:
        self.expected = max(1.1 * size, 0.95 * self.expected)


@dataclass(frozen=True)
class PackingJob(ImageBuilder):
    # Pinned memory, for workers that share the consumer's process.
    allocate: Allocate | None = None
    room: _Room = field(default_factory=_Room)

    @classmethod
    def like(cls, job: ImageBuilder, allocate: Allocate | None) -> PackingJob:
        given = {each.name: getattr(job, each.name) for each in dataclasses.fields(job)}
        return cls(**given, allocate=allocate)

    def begin(self, task: BatchRequest, bench: WorkerContext) -> PartialBatch:
        draft = _Draft(task, max(len(task.indices), self.pad_to), bench)
        memory = (self.allocate or bench.allocate)((rounded_up(self.room.expected),), np.uint8)
        views, host_rows = len(self.chain.views), task.host_rows if type(task) is Retry else ()
        draft.packing = Packing(memory, self.form, views, len(task.indices), host_rows)
        # Where an order would have an array of images, it has the number of its view.
        numbers: Any = {view: view for view in range(views)}
        draft.canvases = numbers
        return draft

    def finish(self, draft: PartialBatch) -> BatchResult:
        made, packing = super().finish(draft), _packing_of(draft)
        if made.data is not None and packing.shapes:
            made.data = Packed(made.data, packing.seal(self.allocate or draft.bench.allocate))
            self.room.note(len(made.data.sealed.memory))
            if made.samples:
                rows = [row for row, index in enumerate(draft.indices) if index >= 0]
                decoded, rendered, _ = packing.parcel.ways(len(self.chain.views), rows)
                counts = Counter(decoded_on_device=decoded, rendered_on_device=decoded + rendered)
                made.reports.append(Report(counts=counts))
        return made

    def _canvas(
        self, draft: PartialBatch, view: int, height: int, width: int, channels: int
    ) -> Any:
        return draft.canvases[view]

    def _maker(self, draft: PartialBatch) -> Any:
        return _packing_of(draft).parcel

    def _join_view(
        self, draft: PartialBatch, view: int, kept: list[int], collator: Collator
    ) -> Any:
        packing, form = _packing_of(draft), self.form
        shapes, real = packing.parcel.shapes(view, kept), collator.real(kept)
        if self.collate == "stack":
            if len(set(shapes)) > 1:  # the collator has the words for that
                collator.images([np.broadcast_to(0, form.stored_shape(*each)) for each in shapes])
            return packing.array(view, real, collator.rows, shapes[0])
        if self.collate == "pad":
            sizes = np.zeros((collator.rows, 3), np.int64)
            for at in range(len(real)):
                sizes[at] = form.stored_shape(*shapes[at])
            height, width, channels = map(max, zip(*shapes, strict=True))
            return Padded(
                packing.array(view, real, collator.rows, (height, width, channels)), sizes
            )
        images = [packing.array(view, [row], None, shapes[at]) for at, row in enumerate(real)]
        return images + [
            None if self.collate == "list" else packing.array(view, [], None, shapes[0])
            for _ in range(collator.rows - len(real))
        ]


def _packing_of(draft: PartialBatch) -> Packing:
    assert isinstance(draft, _Draft)
    return draft.packing
