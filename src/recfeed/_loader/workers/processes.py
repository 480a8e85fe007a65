"""Builds each batch whole in a worker process, which contains a crash or a hang."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from recfeed._core import _native, outside_faults
from recfeed._core.errors import OriginalTraceback, RecfeedError, printable, traceback_text
from recfeed._loader import deferral
from recfeed._loader.builder import BatchBuilder, listed
from recfeed._loader.order import BatchRequest
from recfeed._loader.partial_batch import BatchResult, WorkerContext
from recfeed._loader.seeding import Seeding
from recfeed._loader.seek_tables import SeekTables, SharedTables
from recfeed._loader.workers import tensors
from recfeed._loader.workers.child import TaskContext
from recfeed._loader.workers.process_pool import ProcessPool
from recfeed._loader.workers.worker import WorkerTask

MAX_BYTES_IN_FLIGHT = 4 * 10**9
_FIRST_DEPTH = 4  # until a batch has shown its size


class _Reply(NamedTuple):
    result: BatchResult
    tables: bytes  # that the worker has built
    cause: str | None  # the traceback behind the result's failure, which pickling drops


class BuildProgram:
    """What a worker process runs: the same builder as threads, with an engine of its own."""

    def __init__(self, builder: BatchBuilder) -> None:
        self.builder = builder

    def start(self, number: int, state: Any, shared: Sequence[int]) -> None:
        tables = SeekTables(math.inf)
        tables.shared = SharedTables(shared[0]) if shared else None
        engine = self.builder.new_engine(0, tables)
        self._seeding = Seeding(self.builder)
        self._resources = _native.BufferPool(0), tables, engine

    def run(self, task: tuple[BatchRequest, bytes], given: TaskContext) -> tuple[_Reply, Any]:
        request, known_tables = task
        context = WorkerContext(*self._resources, *given)
        context.tables.clear()
        context.tables.load(known_tables)
        with self._seeding.of(request):
            result = self.builder.build(request, context)
        has_built = result.counts.get("without_table") and not self.builder.defers
        tables = context.tables.dump(context.tables.indices()) if has_built else b""
        cause = result.failure and result.failure.__cause__
        return _Reply(result, tables, traceback_text(cause) if cause else None), None


def shared_descriptors(builder: BatchBuilder, tables: SeekTables) -> list[int]:
    """What the workers of a `BuildProgram` start with."""
    if not builder.defers:
        return []
    deferral.prepare()
    return [tables.shared.descriptor] if tables.shared else []


class ProcessExecutor:
    """
    Args:
        depths: the fewest and the most batches to have in flight. Between the two, they take no
            more than `MAX_BYTES_IN_FLIGHT`.
        tables: the loader's seek tables, if the workers use any. They travel with each request.
        after: is applied to each result, off the consumer's thread.
    """

    def __init__(
        self,
        start_pool: Callable[[Callable[[WorkerTask, Any], None]], ProcessPool],
        depths: tuple[int, int],
        tables: SeekTables | None,
        after: Callable[[BatchResult], None] | None = None,
    ) -> None:
        self._depths, self._tables, self._after = depths, tables, after
        self._batch_bytes = 0.0
        self._replacements_told = 0
        self.pool = start_pool(self._accept)

    @property
    def depth(self) -> int:
        fewest, most = self._depths
        # One more is the batch that the consumer waits for.
        fitting = (
            MAX_BYTES_IN_FLIGHT // self._batch_bytes - 1 if self._batch_bytes else _FIRST_DEPTH
        )
        return max(fewest, min(most, int(fitting)))

    def submit(self, request: BatchRequest) -> WorkerTask:
        tables = b"" if self._tables is None else self._tables.dump(request.indices.tolist())
        return self.pool.submit(WorkerTask(request, tensors.dumps((request, tables))))

    def result(self, task: WorkerTask) -> BatchResult:
        if not task.is_done:
            self.pool.wait([task])
        result = task.result or BatchResult(task.request, {}, {})
        if outside_faults.is_outside(task.error):
            result.failure = task.error
        elif task.error is not None:
            message = f"The batch of samples {listed(task.request.named())} failed: {task.error}."
            result.failure = RecfeedError(printable(message))
            result.failure.__cause__ = task.error.__cause__
        if (replaced := self.pool.replaced) > self._replacements_told:
            result.count({"workers_replaced": replaced - self._replacements_told})
            self._replacements_told = replaced
        return result

    def close(self) -> None:
        self.pool.close()

    def _accept(self, task: WorkerTask, reply: _Reply) -> None:
        """On the pool's thread, when a worker has answered."""
        result = reply.result
        result.request = task.request
        if result.failure and reply.cause:
            result.failure.__cause__ = OriginalTraceback(reply.cause)
        if self._tables is not None:
            self._tables.load(reply.tables)
        if result.has_data:  # a large batch counts at once, and a small one by degrees
            self._batch_bytes = max(task.result_bytes, 0.9 * self._batch_bytes, 1)
        if self._after:
            self._after(result)
        task.result = result
