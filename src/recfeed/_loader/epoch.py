"""The iterator over one epoch of a loader."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from recfeed._loader.cursor import Cursor, Place
from recfeed._loader.error_policy import ErrorPolicy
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

    def _begin(self, iterator: EpochIterator) -> tuple[Place, Pass | None]: ...


class _Step(NamedTuple):
    """The place after a step, and its batch or its error. With neither, the step is passed over."""

    place: Place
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
        place: of the next batch.
        choices: the cursor's, when this was made.
    """

    def __init__(self, loader: Host) -> None:
        self.place, self.choices = loader._cursor.place, loader._cursor.choices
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
            place, batch, indices, error = self._ready
            cursor = loader._cursor
            # An iterator that a later one has overtaken does not move the loader back.
            if cursor.place == self.place:
                cursor.place, cursor.is_resuming, cursor.is_chosen = place, False, False
            if place[0] != self.place[0]:
                self._loader = None
            elif self._pass is not None:
                self._pass.taken += 1
            self.place, self._ready = place, None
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
            prefetcher = loader._producer.prefetcher_of(self, self.place)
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
            if loader._cursor.place == self.place:
                loader._cursor.place = step.place
            if self._pass is not None:
                self._pass.taken += 1
            self.place, self._ready = step.place, None

    def _prepare(self, loader: Host) -> None:
        """Set `_ready`. After an interrupt it is called again."""
        began = time.perf_counter()
        if not self._has_begun:
            (self.place, self._pass), self._has_begun = loader._begin(self), True
        if self._pass is not None and self._pass.taken == self._pass.due:
            self._pass.report()
        prefetcher = loader._producer.prefetcher_of(self, self.place)
        try:
            result = prefetcher.peek()
        except Exception:
            if not prefetcher.is_open:  # it still holds memory
                loader._producer.prefetchers.close()
            raise
        loader._policy.counts["waited_s"] += time.perf_counter() - began
        if result is not None:
            step = self._step_of(loader, result)
        else:
            step = _Step((self.place[0] + 1, 0))
            if self._pass is not None:
                self._pass.end()
        prefetcher.place = step.place if result is not None or prefetcher.goes_on else None
        if prefetcher.pending:
            del prefetcher.pending[0]
        self._ready, self._applied = step, None
        del step

    def _step_of(self, loader: Host, result: BatchResult) -> _Step:
        place = self.place[0], result.request.end
        try:
            if self._applied is not result:
                advice = None if result.has_data else loader._producer.advice_for_ranks()
                loader._policy.apply(result, advice)
                self._applied = result
            if not result.has_data:
                return _Step(place)
            return _Step(place, loader._producer.present(result), result.indices.copy())
        except Exception as error:
            return _Step(place, error=error)
