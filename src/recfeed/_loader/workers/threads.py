"""Builds batches on threads: the engine's own, and Python's for what the engine cannot do."""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Sequence

from recfeed._core import _native
from recfeed._core.errors import RecfeedError
from recfeed._core.threads import DaemonPool
from recfeed._loader.builder import CHUNK_SAMPLES, BatchBuilder, chunks
from recfeed._loader.order import BatchRequest
from recfeed._loader.partial_batch import BatchResult, WorkerContext
from recfeed._loader.seek_tables import SeekTables
from recfeed._loader.workers.executor import CLOSED, Future

# After so many batches in a row that the engine has finished alone, Python's threads stop watching.
_CLEAN_BATCHES = 32


class _Build(Future):
    done: _native.Event | None = None  # once Python's threads have it
    parts_left: int = -1  # of the rows that they fill, once one of them has claimed it


class ThreadExecutor:
    """While the engine finishes every row, the consumer only submits and waits.

    Otherwise a thread of the pool waits, shares out the rows that are left, and collates.

    Args:
        depth: the batches in flight, which between them must occupy every thread.
        after: is applied to each result, off the consumer's thread.
    """

    def __init__(
        self,
        builder: BatchBuilder,
        tables: SeekTables,
        count: int,
        depth: int,
        after: Callable[[BatchResult], None] | None = None,
    ) -> None:
        self.depth = depth
        self._builder, self._count, self._after = builder, count, after
        self._closed = closed = threading.Event()
        self._pool = DaemonPool(count, "recfeed")
        self._is_quick = builder.finishes_quickly and after is None
        self._clean_batches = _CLEAN_BATCHES
        self._claiming = threading.Lock()

        def heartbeat(row: int, attempt: int) -> None:
            if closed.is_set():
                raise RecfeedError(CLOSED)

        self._context = WorkerContext(
            _native.BufferPool(4 * (depth + 2)),
            tables,
            builder.new_engine(count, tables),
            heartbeat=heartbeat,
        )

    def submit(self, request: BatchRequest) -> _Build:
        future = _Build(request)
        future.partial = self._builder.start(request, self._context)
        if not self._is_quick or self._clean_batches < _CLEAN_BATCHES:
            self._hand_to_pool(future)
        return future

    def result(self, future: _Build) -> BatchResult:
        if future.done is None and future.result is None and (partial := future.partial):
            if self._builder.collect(partial):
                self._hand_to_pool(future)
            else:
                future.result = self._builder.finish(partial)
        while future.result is None:
            self._context.leave()
            if future.done is None:  # it was cancelled by a `close` that is under way
                raise RecfeedError(CLOSED)
            future.done.wait(0.25)  # not every system interrupts a wait that has no time limit
        return future.result

    def close(self) -> None:
        self._closed.set()
        if self._context.engine is not None:
            self._context.engine.close()
        self._pool.close()

    def _hand_to_pool(self, future: _Build) -> None:
        # After an interrupt between these two lines, only the first of two tasks does anything.
        done = _native.Event()
        self._pool.run(functools.partial(self._share_out, future, done))
        future.done = done

    def _share_out(self, future: _Build, done: _native.Event) -> None:
        with self._claiming:
            if (partial := future.partial) is None or future.parts_left >= 0:
                return
            future.parts_left = 1
        try:
            rows = self._builder.collect(partial)
        except BaseException as error:
            self._settle(future, done, error)
            return
        self._clean_batches = 0 if rows else self._clean_batches + 1
        size = math.ceil(len(rows) * max(self.depth, 1) / self._count)
        first, *others = chunks(rows, min(size, CHUNK_SAMPLES)) if rows else [()]
        future.parts_left += len(others)
        for part in others:
            self._pool.run(functools.partial(self._fill, future, done, part))
        self._fill(future, done, first)

    def _fill(self, future: _Build, done: _native.Event, rows: Sequence[int]) -> None:
        if (partial := future.partial) is None:
            return
        try:
            if rows:
                self._builder.fill(partial, rows)
            with self._claiming:
                future.parts_left -= 1
                if future.parts_left:
                    return
            result = self._builder.finish(partial)
            if self._after:
                self._after(result)
        except BaseException as error:  # whatever it is, the consumer must not wait for ever
            self._settle(future, done, error)
        else:
            self._settle(future, done, result)

    def _settle(
        self, future: _Build, done: _native.Event, outcome: BatchResult | BaseException
    ) -> None:
        if isinstance(outcome, BaseException):
            outcome = BatchResult(future.request, {}, {}, failure=outcome)
        future.partial, future.result = None, outcome
        done.set()
