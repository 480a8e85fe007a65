"""The interface between the prefetcher and the workers, and the calling thread as a worker."""

from __future__ import annotations

from typing import Any, Protocol

from recfeed._core import _native, outside_faults, user_code
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.order import BatchRequest
from recfeed._loader.partial_batch import BatchResult, PartialBatch, WorkerContext
from recfeed._loader.seeding import Seeding
from recfeed._loader.seek_tables import SeekTables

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

    def __init__(self, builder: BatchBuilder, tables: SeekTables) -> None:
        self._builder, self._seeding = builder, Seeding(builder)
        self._context = WorkerContext(_native.BufferPool(4), tables, builder.new_engine(0, tables))

    def submit(self, request: BatchRequest) -> Future:
        return Future(request)

    def result(self, future: Future) -> BatchResult:
        with self._seeding.of(future.request):
            try:
                return self._builder.build(future.request, self._context)
            except Exception as error:  # which, as on other workers, costs only this batch
                failure: BaseException = error
                if not outside_faults.is_outside(error):
                    failure = outside_faults.behind(error, user_code.summary(error)) or error
                return BatchResult(future.request, {}, {}, failure=failure)

    def close(self) -> None:
        pass


class Resumable:
    """An executor whose outside faults are raised in place of a result.

    A batch that has failed is passed over, but one that has no result is made again.
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    @property
    def depth(self) -> int:
        return self._executor.depth

    def submit(self, request: BatchRequest) -> Future:
        return self._executor.submit(request)

    def result(self, future: Future) -> BatchResult:
        result = self._executor.result(future)
        if result.failure is not None and outside_faults.is_outside(result.failure):
            raise result.failure
        return result

    def close(self) -> None:
        self._executor.close()
