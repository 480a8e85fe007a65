"""What every job does: fill the rows, replace bad samples, and collate."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recfeed._core import randomness, user_code
from recfeed._core.collate import Collator
from recfeed._core.errors import RecfeedError, SampleFault
from recfeed._loader.order import BatchRequest
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult, PartialBatch, WorkerContext
from recfeed._sources.base import Source
from recfeed._sources.location import SampleLocation, sample_error

# After each native call the interpreter runs from cold caches, which costs as much as planning a
# hundred samples. So a chunk is as large as it can be and still leave work for every thread.
CHUNK_SAMPLES = 64
_SPARE_ATTEMPTS = 2**30  # where their numbers start, clear of the substitutes'


def chunks(count: int, most: int) -> list[range]:
    """`range(count)` in the fewest even parts of no more than `most`."""
    if 0 < count <= most:
        return [range(count)]
    parts = -(-count // most)
    return [range(part * count // parts, (part + 1) * count // parts) for part in range(parts)]


def substitutes(key: int, candidates: Sequence[Any], bad: Any) -> Iterator[Any]:
    """The other candidates, in an order that depends on the key alone."""
    for turn in range(len(candidates)):
        candidate = candidates[int(randomness.shuffled(key, len(candidates), turn, turn + 1)[0])]
        if candidate != bad:
            yield candidate


def picked(values: list[Any], rows: Sequence[int]) -> list[Any]:
    """`rows` go up, and seldom have a gap."""
    if rows[-1] - rows[0] < len(rows):
        return values[rows[0] : rows[-1] + 1]
    return [values[row] for row in rows]


def listed(indices: Sequence[Any]) -> str:
    return ", ".join(map(str, indices[:16])) + (", ..." if len(indices) > 16 else "")


@dataclass(frozen=True)
class BatchBuilder:
    """How every batch of a loader is made."""

    source: Any
    form: OutputSpec
    collate: str | Callable[[list[Any]], Any]
    seed: int
    pad_to: int  # rows, or 0
    on_error: str
    max_errors: int
    # A sampler may hold part of the source back, so substitutes then come from the same batch.
    is_sampled: bool

    @property
    def runs_user_code(self) -> bool:
        raise NotImplementedError

    def user_parts(self) -> list[Any]:
        """The objects in this job that may be the user's own."""
        return [self.source, self.collate]

    def make(self, task: BatchRequest, bench: WorkerContext) -> BatchResult:
        draft = self.begin(task, bench)
        for rows in chunks(len(task.indices), CHUNK_SAMPLES):
            self.fill(draft, rows)
        return self.finish(draft)

    def begin(self, task: BatchRequest, bench: WorkerContext) -> PartialBatch:
        return PartialBatch(task, max(len(task.indices), self.pad_to), bench)

    def fill(self, draft: PartialBatch, rows: Sequence[int]) -> None:
        self._attempt(draft, rows, 0)
        for row in rows if self.on_error == "replace" and not draft.task.is_blank else ():
            if draft.indices[row] < 0:
                self._substitute(draft, row)

    def finish(self, draft: PartialBatch) -> BatchResult:
        errors, is_blank, kept = [], draft.task.is_blank, list(range(len(draft.indices)))
        if draft.errors:
            errors = [error for _, error in sorted(draft.errors, key=lambda pair: pair[0])]
            kept = [row for row in kept if draft.indices[row] >= 0]
        made = (
            BatchResult() if is_blank else BatchResult(errors=errors, reports=list(draft.reports))
        )
        raises = made.errors and self.on_error == "raise"
        if not kept and not raises and self.pad_to:
            kept, is_blank = self._stand_in(draft), True
        draft.bench.leave()
        if not kept or raises:
            made.errors = errors
            return made
        indices, rows = picked(draft.indices, kept), max(len(kept), self.pad_to)
        real = [] if is_blank else indices
        made.indices = np.array(real + [-1] * (rows - len(real)), np.int64)
        made.samples = len(real)
        try:
            if isinstance(self.collate, str):
                floats = np.float32 if isinstance(self.source, Source) else np.float64
                collator = Collator(
                    self.collate, indices, rows, draft.bench.allocate, floats, is_blank
                )
                made.data = self._joined(draft, kept, collator)
            else:
                made.data = self._call_collate(self.collate, draft, kept, indices)
        except RecfeedError as error:
            made.failure = error
        return made

    def present(self, made: BatchResult) -> Any:
        """The batch as its holder gets it. This runs in the consumer's thread."""
        raise NotImplementedError

    def _attempt(self, draft: PartialBatch, rows: Sequence[int], attempt: int) -> None:
        """Fill a run of rows with the samples that `draft.indices` names, or `_fail` them."""
        raise NotImplementedError

    def _joined(self, draft: PartialBatch, kept: list[int], collator: Collator) -> Any:
        raise NotImplementedError

    def _samples(self, draft: PartialBatch, kept: list[int]) -> list[Any]:
        """What the user's own collate function is given."""
        raise NotImplementedError

    def _fail(self, draft: PartialBatch, row: int, fault: SampleFault) -> None:
        index, draft.indices[row] = draft.indices[row], -1
        where = (
            self.source._location(index) if isinstance(self.source, Source) else SampleLocation()
        )
        error = sample_error(index, where, fault)
        if self.on_error == "raise" and self.runs_user_code:
            error.__cause__ = fault.__cause__  # for a debugger
        # The frames of these hold the fault and the batch, which only a collection would then free.
        fault.__traceback__ = fault.__cause__ = fault.__context__ = None
        draft.errors.append((row, error))

    def _read_seed(self, draft: PartialBatch, row: int) -> int:
        return randomness.key(
            self.seed, randomness.Purpose.READ, draft.task.epochs[row], draft.task.positions[row]
        )

    def _batch_key(self, draft: PartialBatch) -> int:
        return randomness.key(
            self.seed, randomness.Purpose.BATCH, draft.task.epochs[0], draft.task.positions[0]
        )

    def _item(self, draft: PartialBatch, row: int, attempt: int) -> Any:
        """`source[index]`, by the user's own code."""
        draft.bench.enter(row, attempt)
        source, seed = self.source, self._read_seed(draft, row)
        what = f"{type(source).__name__}.__getitem__"
        return user_code.call("read", what, seed, source.__getitem__, draft.indices[row])

    def _substitute(self, draft: PartialBatch, row: int) -> None:
        task = draft.task
        key = randomness.key(
            self.seed, randomness.Purpose.SUBSTITUTE, task.epochs[row], task.positions[row]
        )
        candidates = task.indices if self.is_sampled else range(len(self.source))
        others = itertools.chain(substitutes(key, candidates, task.indices[row]), task.spares)
        for attempt, index in enumerate(others, 1):
            # Past the limit the loader raises, so there is no use in going on.
            if len({error.index for _, error in draft.errors}) > self.max_errors:
                return
            draft.indices[row] = index
            self._attempt(draft, [row], attempt)
            if draft.indices[row] >= 0:
                return

    def _stand_in(self, draft: PartialBatch) -> list[int]:
        """The row, if any, of a spare sample that shows the shapes of a batch of only padding."""
        for attempt, index in enumerate(draft.task.spares, _SPARE_ATTEMPTS):
            draft.indices[0] = index
            self._attempt(draft, [0], attempt)
            if draft.indices[0] >= 0:
                return [0]
        return []

    def _call_collate(
        self, collate: Any, draft: PartialBatch, kept: list[int], indices: list[int]
    ) -> Any:
        what, samples = f"collate={user_code.name_of(collate)}", self._samples(draft, kept)
        try:
            return user_code.call("collate", what, self._batch_key(draft), collate, samples)
        except SampleFault as fault:
            message = f"The batch of samples {listed(indices)}: {fault.reason}."
            raise RecfeedError(message) from fault.__cause__
