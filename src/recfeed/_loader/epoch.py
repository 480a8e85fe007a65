"""The iterator over one epoch of a loader."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from recfeed._loader.cursor import Cursor
from recfeed._loader.error_policy import ErrorPolicy
from recfeed._loader.order import EpochPosition
from recfeed._loader.partial_batch import BatchResult
from recfeed._loader.producer import Producer

if TYPE_CHECKING:
    from recfeed._loader.order.agreement import Pass


class Host(Protocol):
    """What an iterator needs of its loader."""

    _cursor: Cursor
    _policy: ErrorPolicy
    _producer: Producer
    _last_indices: Any

    def _begin(self, iterator: EpochIterator) -> tuple[EpochPosition, Pass | None]: ...


class _Step(NamedTuple):
    """The position after a step, and its batch or its error. With neither, it is passed over."""

    at: EpochPosition
    batch: Any = None
    indices: Any = None
    error: Exception | None = None


class EpochIterator(Iterator[Any]):
    """Unlike a generator, it can go on after it has raised.

    Its epoch is settled when the first batch is asked for. Lightning names the epoch only after
    `iter()`, and `zip(loader, loader)` makes both iterators before it uses either.

    Python raises a Ctrl-C only at a call or at the turn of a loop. So a batch moves from the
    prefetcher to `_ready`, and from there to the caller, by runs of statements that have neither.

    Attributes:
        at: the position of the next batch.
        choices: the cursor's, when this was made.
    """

    def __init__(self, loader: Host) -> None:
        self.at, self.choices = loader._cursor.at, loader._cursor.choices
        self.made_ns = time.perf_counter_ns()
        self._loader: Host | None = loader
        self._has_begun = False
        self._pass: Pass | None = None
        self._ready: _Step | None = None
        self._applied: BatchResult | None = None  # the policy has counted it

    def __next__(self) -> Any:
        while (loader := self._loader) is not None:
            if self._ready is None:
                self._prepare(loader)
                continue
            at, batch, indices, error = self._ready
            cursor = loader._cursor
            # An iterator that a later one has overtaken does not move the loader back.
            if cursor.at == self.at:
                cursor.at, cursor.is_resuming, cursor.is_chosen = at, False, False
            if at.epoch != self.at.epoch:
                self._loader = None
            elif self._pass is not None:
                self._pass.taken += 1
            self.at, self._ready = at, None
            if indices is not None:
                loader._last_indices = indices
                return batch
            if error is not None:
                try:
                    raise error
                finally:
                    del error  # or its traceback would hold it, and with it the loader
        raise StopIteration

    def is_at_end(self) -> bool:
        """Whether the batch that was just delivered is the epoch's last.

        It waits for the next batch only under "skip", which may leave nothing of that one.
        """
        loader = self._loader
        assert loader is not None
        while True:
            prefetcher = loader._producer.prefetcher_of(self, self.at)
            if not prefetcher.pending:
                prefetcher.fill(1)
            head = prefetcher.pending[0]
            if head.request is None or head.failure is not None or not loader._policy.skips:
                return head.request is None and head.failure is None
            if (result := prefetcher.peek()) is None or result.has_data:
                return result is None
            self._prepare(loader)
            if (step := self._ready) is None or step.error is not None:
                return False
            if loader._cursor.at == self.at:
                loader._cursor.at = step.at
            if self._pass is not None:
                self._pass.taken += 1
            self.at, self._ready = step.at, None

    def _prepare(self, loader: Host) -> None:
        """Set `_ready`. After an interrupt it is called again."""
        began = time.perf_counter()
        if not self._has_begun:
            (self.at, self._pass), self._has_begun = loader._begin(self), True
        if self._pass is not None and self._pass.taken == self._pass.due:
            self._pass.report()
        prefetcher = loader._producer.prefetcher_of(self, self.at)
        try:
            result = prefetcher.peek()
        except Exception:
            if not prefetcher.is_open:  # it still holds memory
                loader._producer.workers.close()
            raise
        loader._policy.counts["waited_s"] += time.perf_counter() - began
        if result is not None:
            step = self._step_of(loader, result)
        else:
            step = _Step(self.at.next_epoch())
            if self._pass is not None:
                self._pass.end()
        prefetcher.at = step.at if result is not None or prefetcher.goes_on else None
        if prefetcher.pending:
            del prefetcher.pending[0]
        self._ready, self._applied = step, None
        del step

    def _step_of(self, loader: Host, result: BatchResult) -> _Step:
        at = EpochPosition(self.at.epoch, result.request.end)
        try:
            if self._applied is not result:
                advice = None if result.has_data else loader._producer.advice_for_ranks()
                loader._policy.apply(result, advice)
                self._applied = result
            if not result.has_data:
                return _Step(at)
            return _Step(at, loader._producer.present(result), result.indices.copy())
        except Exception as error:
            return _Step(at, error=error)
