"""What every batch builder does: fill the rows, replace bad samples, and collate."""

from __future__ import annotations

import contextlib
import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recfeed._core import _native, batch_warnings, outside_faults, randomness, user_code
from recfeed._core.errors import RecfeedError, SampleError, SampleFault
from recfeed._core.object_rows import Group, ObjectSchema, groups_of, needs_examples
from recfeed._core.randomness import Purpose
from recfeed._loader import deferral
from recfeed._loader.collate import NO_RULE, Collator, PaddingRule
from recfeed._loader.error_policy import note_blame
from recfeed._loader.fields import Fields
from recfeed._loader.order import BatchRequest
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult, PartialBatch, WorkerContext
from recfeed._sources.base import Source
from recfeed._sources.columns import Schema
from recfeed._sources.issues import SampleLocation, sample_error

CHUNK_SAMPLES = 64  # the most that Python reads at once
_SPARE_ATTEMPTS = 2**30  # where their numbers start, clear of the substitutes'
_EXAMPLE_ATTEMPTS = 2**29
_EXAMPLES = 16  # samples with objects that show what a data set's objects have
_MAX_EXAMPLE_READS = 256


def chunks(rows: Sequence[int], most: int) -> list[Sequence[int]]:
    """The rows in the fewest even parts of no more than `most`."""
    count, parts = len(rows), -(-len(rows) // most)
    return [rows[part * count // parts : (part + 1) * count // parts] for part in range(parts)]


def substitutes(key: int, candidates: Sequence[Any], bad: Any) -> Iterator[Any]:
    """The other candidates, in an order that depends on the key alone."""
    for turn in range(len(candidates)):
        candidate = candidates[int(randomness.shuffled(key, len(candidates), turn, turn + 1)[0])]
        if candidate != bad:
            yield candidate


def listed(indices: Sequence[Any]) -> str:
    return ", ".join(map(str, indices[:16])) + (", ..." if len(indices) > 16 else "")


@dataclass(eq=False)
class BatchBuilder:
    """How every batch of a loader is built. It is sent to worker processes as it is.

    A batch goes through `start`, `collect`, `fill` for any rows that are left, and `finish`.

    Attributes:
        fields: those of a dict batch, or None for `(images, targets)`.
        pad_to: the rows of every batch, or 0.
        is_sampled: a sampler may hold part of the source back, so substitutes then come from the
            same batch.
        defer: the loader's option.
        padding: its options for a padded batch.
        object_schema: of the objects in the user's own targets. Each worker infers it when it is
            needed.
    """

    source: Any
    output: OutputSpec
    collate: str | Callable[[list[Any]], Any]
    fields: Fields | None
    seed: int
    pad_to: int
    on_error: str
    max_errors: float
    is_sampled: bool
    defer: bool = field(default=True, kw_only=True)
    padding: PaddingRule = field(default=NO_RULE, kw_only=True)
    object_schema: ObjectSchema = field(default_factory=ObjectSchema, init=False)

    @property
    def runs_dataset(self) -> bool:
        """Whether the source's own `__getitem__` reads and decodes the samples."""
        return True

    @property
    def defers(self) -> bool:
        return self.defer and self.runs_dataset

    @property
    def runs_user_code(self) -> bool:
        return True

    @property
    def python_reason(self) -> str | None:
        """Why Python runs for every sample, if it does."""
        return "the data set decodes its own samples"

    @property
    def seeds_globals(self) -> bool:
        """Whether the global generators are seeded for each sample, where that can be done."""
        return self.runs_user_code

    @property
    def finishes_quickly(self) -> bool:
        """Whether `finish` only hands over what the engine has made."""
        return False

    @property
    def schema(self) -> Schema | None:
        """What the core reads of each sample, unless the user's code does the reading."""
        return None

    @property
    def uses_seek_tables(self) -> bool:
        return False

    @property
    def _named(self) -> Any:
        """What a batch looks its names up in. It must not keep the user's open files alive."""
        if self.schema is not None:
            return self.source
        return weakref.ref(self.source) if isinstance(self.source, Source) else None

    @property
    def overlays_per_row(self) -> int:
        return 0

    def user_parts(self) -> list[Any]:
        """The objects in this builder that may be the user's own."""
        return [self.source, self.collate]

    def seeded_parts(self) -> list[Any]:
        """Those of `user_parts` whose steps seed their generators themselves."""
        return []

    def new_engine(self, threads: int, tables: _native.SeekTableCache) -> _native.Engine | None:
        return None

    def build(self, request: BatchRequest, context: WorkerContext) -> BatchResult:
        """All the stages, on the calling thread."""
        partial = self.start(request, context)
        for rows in chunks(self.collect(partial), CHUNK_SAMPLES):
            self.fill(partial, rows)
        return self.finish(partial)

    def start(self, request: BatchRequest, context: WorkerContext) -> PartialBatch:
        """Give the batch to the engine, if there is one."""
        return PartialBatch(request, context, max(len(request.indices), self.pad_to))

    def collect(self, partial: PartialBatch) -> Sequence[int]:
        """Wait for the engine. Returns the rows that are left. It may be called again."""
        if partial.left is None:
            partial.values = {name: [None] * len(partial.indices) for name in self._value_names()}
            partial.result.counts["planned_in_python"] = len(partial.indices)
            partial.left = range(len(partial.indices))
        return partial.left

    def fill(self, partial: PartialBatch, rows: Sequence[int]) -> None:
        with batch_warnings.collected_in(partial.result.warnings):
            self._attempt(partial, rows, 0)
            if self.on_error == "replace" and not partial.request.is_blank:
                for row in sorted(partial.failed.intersection(rows)):
                    self._substitute(partial, row)

    def finish(self, partial: PartialBatch) -> BatchResult:
        result, is_blank = partial.result, partial.request.is_blank
        kept: Sequence[int] = range(len(partial.indices))
        errors = []
        if partial.errors:
            errors = [error for _, error in sorted(partial.errors, key=lambda pair: pair[0])]
            kept = [row for row in kept if row not in partial.failed]
        result.loaded = len(kept) - partial.untried
        while partial.counts:
            result.count(partial.counts.pop())
        if is_blank:
            result.counts, result.warnings = {}, {}
        else:
            result.errors = errors
        raises = result.errors and self.on_error == "raise"
        if not kept and not raises and self.pad_to:
            kept, is_blank = self._take_spare(partial), True
        if not kept or raises:
            result.errors = errors
            return result
        partial.context.leave()
        try:
            with batch_warnings.collected_in(result.warnings):
                self._collate(partial, kept, is_blank)
            result.has_data = True
        except RecfeedError as error:
            result.failure = error
        return result

    def present(self, result: BatchResult, output: OutputSpec) -> Any:
        """The batch in the user's framework."""
        raise NotImplementedError

    def _value_names(self) -> list[str]:
        """The keys of `PartialBatch.values`."""
        raise NotImplementedError

    def _attempt(self, partial: PartialBatch, rows: Sequence[int], attempt: int) -> None:
        """Fill rows with the samples that `partial.indices` names, or `_fail` them."""
        raise NotImplementedError

    def _join(self, partial: PartialBatch, kept: Sequence[int], collator: Collator) -> Any:
        raise NotImplementedError

    def _samples(self, partial: PartialBatch, kept: Sequence[int]) -> list[Any]:
        """What the user's own collate function is given."""
        raise NotImplementedError

    def _collate(self, partial: PartialBatch, kept: Sequence[int], is_blank: bool) -> None:
        """Set the result's data and indices."""
        result, indices, rows = partial.result, partial.indices, max(len(kept), self.pad_to)
        if partial.errors or is_blank or rows > len(kept):
            indices = [indices[row] for row in kept]
            real = [] if is_blank else indices
            result.indices = np.array(real + [-1] * (rows - len(real)), np.int64)
        else:
            result.indices = partial.request.indices
        result.samples = 0 if is_blank else len(kept)
        if isinstance(self.collate, str):
            floats = np.float32 if isinstance(self.source, Source) else np.float64
            allocate = partial.context.allocate
            collator = Collator(
                self.collate, indices, rows, allocate, floats, is_blank, self.padding
            )
            result.data = self._join(partial, kept, collator)
            return
        what, key = f"collate={user_code.name_of(self.collate)}", self.batch_key(partial.request)
        try:
            samples = self._samples(partial, kept)
            result.data = user_code.call("collate", what, key, self.collate, samples)
        except SampleFault as fault:
            message = f"The batch of samples {listed(indices)}: {fault.reason}."
            raise RecfeedError(message) from fault.__cause__

    def batch_key(self, request: BatchRequest) -> int:
        return randomness.key(self.seed, Purpose.BATCH, *request.position_of(0))

    def _fail(self, partial: PartialBatch, row: int, fault: SampleFault) -> None:
        self._report(partial, row, partial.indices[row], fault)
        partial.failed.add(row)

    def _report(self, partial: PartialBatch, row: int, index: Any, fault: SampleFault) -> None:
        """Note the fault of a sample that a row needs."""
        error = self._error(index, fault)
        # A decoder's exceptions become faults too.
        if outside := fault.__cause__ and outside_faults.behind(fault.__cause__, str(error)):
            raise outside
        note_blame(error, fault)
        if self.on_error == "raise" and self.runs_user_code:
            error.__cause__ = fault.__cause__  # for a debugger
        # The frames of these hold the fault and the batch, which only a collection would then free.
        fault.__traceback__ = fault.__cause__ = fault.__context__ = None
        partial.errors.append((row, error))

    def _error(self, index: Any, fault: SampleFault) -> SampleError:
        is_source = isinstance(self.source, Source)
        location = self.source._location(index) if is_source else SampleLocation()
        return sample_error(index, location, fault)

    def _read_seed(self, partial: PartialBatch, row: int, attempt: int) -> int | None:
        """Call before the user's code reads a row. Returns the seed for that code."""
        partial.context.enter(row, attempt)
        return randomness.key(self.seed, Purpose.READ, *partial.request.position_of(row))

    def _item(self, partial: PartialBatch, row: int, attempt: int) -> Any:
        """`source[index]`, by the user's own code."""
        seed, index = self._read_seed(partial, row, attempt), partial.indices[row]
        return user_code.call("read", self._getitem_name, seed, self.source.__getitem__, index)

    def _completed(
        self, partial: PartialBatch, attempt: int, row: int, target: Any, size: Sequence[int]
    ) -> Any:
        """The user's target, in which no objects have the same fields as some objects do."""
        if self.schema is not None or not needs_examples(groups := groups_of(target)):
            return target
        if not self.object_schema.is_known:
            self.object_schema.infer(self._examples(partial, row))
            partial.context.enter(row, attempt)
        return self.object_schema.completed(target, groups, size)

    def _examples(self, partial: PartialBatch, row: int) -> Iterator[list[Group]]:
        """The objects of some samples, which are the same for every worker and every seed."""
        length, found = len(self.source), 0
        indices = randomness.shuffled(0, length, 0, min(length, _MAX_EXAMPLE_READS)).tolist()
        for attempt, index in enumerate(indices, _EXAMPLE_ATTEMPTS):
            try:
                partial.context.enter(row, attempt)  # so a crash is not blamed on the row's sample
                target = self._target_at(partial, index, randomness.key(index, Purpose.READ))
            except SampleFault:  # which is reported in the sample's own turn
                continue
            yield (groups := groups_of(target))
            if (found := found + any(len(group.boxes) for group in groups)) == _EXAMPLES:
                return

    def _target_at(self, partial: PartialBatch, index: int, seed: int) -> Any:
        """A sample's target as `_completed` gets it. Raises the sample's fault."""
        raise NotImplementedError

    def _deferring(self, partial: PartialBatch) -> contextlib.AbstractContextManager[None]:
        """Call the data set inside this, and none of the user's other code."""
        return deferral.deferring(partial) if self.defers else contextlib.nullcontext()

    @functools.cached_property
    def _getitem_name(self) -> str:
        return f"{type(self.source).__name__}.__getitem__"

    def _substitutes(self, request: BatchRequest, row: int) -> Iterator[Any]:
        key = randomness.key(self.seed, Purpose.SUBSTITUTE, *request.position_of(row))
        indices = request.indices.tolist()
        candidates = indices if self.is_sampled else range(len(self.source))
        return itertools.chain(substitutes(key, candidates, indices[row]), request.spares)

    def _substitute(self, partial: PartialBatch, row: int) -> None:
        for attempt, index in enumerate(self._substitutes(partial.request, row), 1):
            if self._is_hopeless(partial) or self._try(partial, row, index, attempt):
                return

    def _is_hopeless(self, partial: PartialBatch) -> bool:
        """Past the limit the loader raises, so there is no use in going on."""
        return len({repr(error.index) for _, error in partial.errors}) > self.max_errors

    def _take_spare(self, partial: PartialBatch) -> list[int]:
        """The row, if any, of a spare sample that shows the shapes of a batch of only padding."""
        spares = enumerate(partial.request.spares, _SPARE_ATTEMPTS)
        return [0] * any(self._try(partial, 0, index, attempt) for attempt, index in spares)

    def _try(self, partial: PartialBatch, row: int, index: Any, attempt: int) -> bool:
        partial.indices[row] = index
        partial.failed.discard(row)
        self._attempt(partial, [row], attempt)
        return row not in partial.failed
