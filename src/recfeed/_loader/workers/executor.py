"""What a loader asks of those who make its batches, and the simplest answer: the calling thread."""

from __future__ import annotations

import contextlib
import math
import signal
import threading
from collections.abc import Iterator
from typing import Any, Protocol

from recfeed._core import ranks, system, user_code
from recfeed._loader.buffer_pool import Pool
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.order import BatchRequest
from recfeed._loader.partial_batch import BatchResult, WorkerContext

CLOSED = "The loader was closed while it waited for a batch. Iterate again to go on."


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold a Ctrl-C back until the end. Python swallows one that lands in the hooks of a fork, and
    one that lands in a start leaves a thread or a process that nobody knows of."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    heard: list[Any] = []
    signal.signal(signal.SIGINT, lambda *arguments: heard.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if heard:
            handler(*heard[0])


class Executor(Protocol):
    def submit(self, task: BatchRequest) -> Any:
        """Start on a batch. Returns the ticket that `result` and `cancel` take."""

    def result(self, ticket: Any, /) -> BatchResult:
        """Wait for the batch. After an interrupt it may be asked for again."""

    def cancel(self, ticket: Any, /) -> None: ...

    def close(self) -> None: ...


class CallingThread:
    def __init__(self, job: BatchBuilder) -> None:
        self._job = job
        self._seeds = job.runs_user_code
        self._pool = Pool(4)

    def submit(self, task: BatchRequest) -> BatchRequest:
        return task

    def result(self, ticket: BatchRequest) -> BatchResult:
        with user_code.seeding_globals() if self._seeds else contextlib.nullcontext():
            return self._job.make(ticket, WorkerContext(self._pool.allocate))

    def cancel(self, ticket: BatchRequest) -> None:
        pass

    def close(self) -> None:
        pass


def usable_cores() -> int:
    """This process's share, among the ranks on its machine."""
    own = system.cores()
    # A launcher that gives each rank cores of its own has done the dividing already.
    common = math.ceil(min(max(own, system.cores(of_parent=True)), system.core_quota()))
    return max(min(own, common // ranks.on_this_machine()), 1)
