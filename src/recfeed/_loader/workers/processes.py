"""A loader's batches, each made whole by a worker process, which contains a crash or a hang."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from recfeed._core import user_code
from recfeed._core.errors import OriginalTraceback, RecfeedError, printable, traceback_text
from recfeed._loader.builder import BatchBuilder, listed
from recfeed._loader.order import BatchRequest
from recfeed._loader.partial_batch import BatchResult, WorkerContext
from recfeed._loader.workers.launch import FreshLauncher, Launcher
from recfeed._loader.workers.long_lists import Packer
from recfeed._loader.workers.process_pool import ProcessPool
from recfeed._loader.workers.worker import Ticket


@dataclass
class _Making:
    job: BatchBuilder

    def start(self, number: int, memento: None) -> None:
        pass

    def run(
        self, task: BatchRequest, bench: WorkerContext
    ) -> tuple[tuple[BatchResult, str | None], None]:
        with user_code.seeding_globals():
            made = self.job.make(task, bench)
        cause = made.failure and made.failure.__cause__
        return (made, traceback_text(cause) if cause else None), None


def batch_error(indices: Any, error: BaseException) -> RecfeedError:
    named = RecfeedError(printable(f"The batch of samples {listed(indices)} failed: {error}."))
    named.__cause__ = error.__cause__
    return named


class _Submitted(NamedTuple):
    task: BatchRequest
    ticket: Ticket

    @property
    def is_done(self) -> bool:
        return self.ticket.is_done


class Processes:
    def __init__(self, job: BatchBuilder, count: int, timeout_s: float | None, forks: bool) -> None:
        program = _Making(job)
        launcher = (
            Launcher(program, None, job.source, Packer())
            if forks
            else FreshLauncher(program, job.user_parts())
        )
        self._crew = ProcessPool(launcher, count, timeout_s)
        self._reported = 0

    def submit(self, task: BatchRequest) -> _Submitted:
        return _Submitted(task, self._crew.submit(task))

    def result(self, item: _Submitted) -> BatchResult:
        task, ticket = item
        self._crew.wait([ticket])
        made = BatchResult()
        if ticket.error is not None:
            made.failure = batch_error(task.indices, ticket.error)
        else:
            made, cause = ticket.result
            if made.failure and cause:
                made.failure.__cause__ = OriginalTraceback(cause)
        made.workers_replaced, self._reported = (
            self._crew.replaced - self._reported,
            self._crew.replaced,
        )
        return made

    def cancel(self, item: _Submitted) -> None:
        self._crew.cancel(item.ticket)

    def close(self) -> None:
        self._crew.close()
