"""The interface between the prefetcher and the workers, and the calling thread as a worker."""

from __future__ import annotations

import contextlib
from typing import Any, Protocol

from recfeed._core import _native, user_code
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.order import BatchRequest
from recfeed._loader.partial_batch import BatchResult, PartialBatch, WorkerContext

CLOSED = "The loader was closed while it waited for a batch. Iterate again to go on."


class Future:
    """One request, until its result is taken."""

    result: BatchResult | None = None
    partial: PartialBatch | None = None  # while this process builds it
    is_cancelled = False

    def __init__(self, request: BatchRequest) -> None:
        self.request = request

    @property
    def is_done(self) -> bool:
        return self.result is not None

    def cancel(self) -> None:
        self.is_cancelled = True
        partial, self.partial = self.partial, None
        if partial is not None and partial.job is not None:
            partial.job.cancel()


class Executor(Protocol):
    @property
    def depth(self) -> int:
        """The batches to have in flight, besides the one that the consumer waits for."""

    def submit(self, request: BatchRequest) -> Future: ...

    def result(self, future: Any, /) -> BatchResult:
        """Wait for what `submit` has returned. After an interrupt it may be asked for again."""

    def close(self) -> None: ...


class CallingThread:
    """Builds each batch when it is asked for."""

    depth = 0

    def __init__(self, builder: BatchBuilder, tables: _native.SeekTableCache) -> None:
        self._builder = builder
        self._context = WorkerContext(_native.BufferPool(4), tables, builder.new_engine(0, tables))

    def submit(self, request: BatchRequest) -> Future:
        return Future(request)

    def result(self, future: Future) -> BatchResult:
        seeds = self._builder.seeds_globals
        with user_code.seeding_globals() if seeds else contextlib.nullcontext():
            try:
                return self._builder.build(future.request, self._context)
            except Exception as error:  # which, as on other workers, costs only this batch
                return BatchResult(future.request, {}, {}, failure=error)

    def close(self) -> None:
        pass
