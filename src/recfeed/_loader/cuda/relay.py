"""Workers whose batches end on a GPU. A thread sends the next few while the consumer trains."""

from __future__ import annotations

import dataclasses
import itertools
import queue
import threading
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from recfeed._core._native import Event
from recfeed._core.errors import RecfeedError
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.cuda.allocators import DeviceAllocator
from recfeed._loader.cuda.command_buffer import Packed, PackingJob, Pending, Retry
from recfeed._loader.cuda.gpu import Gpu
from recfeed._loader.cuda.uploader import Transfer, Uploader
from recfeed._loader.order import BatchRequest
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult, Report
from recfeed._loader.workers.executor import CLOSED, Executor, uninterrupted

# One is copied and launched while the device works on the other.
_IN_FLIGHT = 2
_CLOSING_S = 10


@dataclass(frozen=True)
class _DeviceForm(OutputSpec):
    """Presents one batch."""

    filled: list[Any] = field(default_factory=list)  # for each `Pending`
    move: Callable[[Any], Any] = lambda leaf: leaf

    def images(self, stored: Any) -> Any:
        if type(stored) is not Pending:
            return super().images(stored)
        array = self.filled[stored.number]
        return array.movedim(-1, -3) if self.layout == "channels_last" else array

    def _array(self, leaf: Any) -> Any:
        return self.move(leaf)


@dataclass(eq=False)
class _Ticket:
    task: BatchRequest
    inner: Any  # the workers' own ticket, until the host's part has been collected
    made: BatchResult | None = None
    flight: Transfer | None = None
    is_done: bool = False
    is_cancelled: bool = False
    workers_replaced: int = 0


class Relay:
    """`result` gives a `BatchResult` whose data is the batch as its holder gets it.

    Only the consumer talks to the workers, as it would with no device. A batch is complete before
    it is handed over, so no stream of the consumer's has anything to wait for.

    Args:
        ahead: the most batches to keep on the device, besides the one asked for. With None there
            is no thread, and `result` does all the work.
    """

    def __init__(
        self,
        workers: Executor,
        job: BatchBuilder,
        gpu: Gpu,
        owner: DeviceAllocator,
        ahead: int | None,
    ) -> None:
        self.sender = Uploader(gpu, owner)
        self._workers, self._job, self._gpu, self._owner = workers, job, gpu, owner
        self._ahead = ahead
        self._tickets: dict[_Ticket, None] = {}  # in the order in which they will be asked for
        self._queue: queue.SimpleQueue[_Ticket | None] = queue.SimpleQueue()
        self._news = Event()
        self._is_closed = False
        self._fatal: BaseException | None = None
        self._thread = threading.Thread(target=self._serve, name="recfeed-cuda", daemon=True)
        try:
            with uninterrupted():
                if ahead is not None:
                    self._thread.start()
        except BaseException:
            self.close()
            raise

    def submit(self, task: BatchRequest) -> _Ticket:
        ticket = _Ticket(task, self._workers.submit(task))
        self._tickets[ticket] = None
        return ticket

    def result(self, ticket: _Ticket) -> BatchResult:
        while (made := self._landed(ticket)) and ticket.flight and ticket.flight.refused:
            # The host goes over those rows as it would with no device, so it learns their tables
            # again or gives the error that it would, and `on_error` takes its course.
            task = Retry.after(ticket.task, ticket.flight.refused)
            with uninterrupted():
                ticket.task, ticket.inner = task, self._workers.submit(task)
                ticket.made, ticket.flight, ticket.is_done = None, None, False
        self._tickets.pop(ticket, None)
        counts: Counter[str] = Counter()
        if type(ticket.task) is Retry:
            counts["refused_by_device"] = len(ticket.task.host_rows)
        if flight := ticket.flight:
            self._owner.hand_over(flight.arrays)
            counts["uploaded_bytes"] = flight.uploaded_bytes
        return dataclasses.replace(
            made,
            data=flight.value if flight else None,
            reports=[*made.reports, Report(counts=counts)],
            workers_replaced=ticket.workers_replaced,
        )

    def cancel(self, ticket: _Ticket) -> None:
        ticket.is_cancelled = True
        self._tickets.pop(ticket, None)
        if ticket.made is None:
            self._workers.cancel(ticket.inner)

    def close(self) -> None:
        self._is_closed = True
        self._queue.put(None)
        self._workers.close()
        # The garbage collector may call this on that thread.
        if self._thread.ident is not None and threading.current_thread() is not self._thread:
            self._thread.join(_CLOSING_S)

    def _landed(self, ticket: _Ticket) -> BatchResult:
        if self._ahead is None:
            if not ticket.is_done:
                ticket.made = self._workers.result(ticket.inner)
                with self._gpu.driver.current(), uninterrupted():
                    if self._send(ticket):
                        self._land(ticket)
        elif ticket.made is None:
            self._collect(ticket)
        while True:
            soon = 0 if self._ahead is None else self._ahead + 1
            for later in list(itertools.islice(self._tickets, soon)):
                if later.made is None and later.inner.is_done:
                    self._collect(later)
            if ticket.is_done:
                assert ticket.made is not None
                return ticket.made
            if self._fatal is not None:
                raise self._fatal
            if self._is_closed:
                raise RecfeedError(CLOSED)
            self._news.wait(0.25)

    def _collect(self, ticket: _Ticket) -> None:
        made = self._workers.result(ticket.inner)
        with uninterrupted():
            ticket.made, ticket.inner = made, None
            ticket.workers_replaced += made.workers_replaced
            self._queue.put(ticket)

    def _serve(self) -> None:
        flying: deque[_Ticket] = deque()
        try:
            with self._gpu.driver.current():
                while self._step(flying):
                    self._news.tell()
                while flying:
                    self._land(flying.popleft())
        except BaseException as error:  # whatever it is, the consumer must not wait for ever
            self._fatal = error
            self._news.tell()

    def _step(self, flying: deque[_Ticket]) -> bool:
        """A call of its own, so that an idle thread keeps no batch alive."""
        if len(flying) >= _IN_FLIGHT or (flying and self._queue.empty()):
            self._land(flying.popleft())
        elif (ticket := self._queue.get()) is None:
            return False
        elif not (ticket.is_cancelled or self._is_closed) and self._send(ticket):
            flying.append(ticket)
        return True

    def _send(self, ticket: _Ticket) -> bool:
        """False if there is nothing to wait for."""
        made, job = ticket.made, self._job
        assert made is not None
        if made.failure is None and len(made.indices):
            data, sealed = made.data if type(made.data) is Packed else (made.data, None)

            def build(filled: list[Any], move: Callable[[Any], Any]) -> Any:
                form = _DeviceForm(**vars(job.form), filled=filled, move=move)
                if callable(job.collate):
                    return form.arrays(data)
                return dataclasses.replace(job, form=form).present(BatchResult(data, made.indices))

            is_pinned = isinstance(job, PackingJob) and job.allocate is not None
            try:
                ticket.flight = self.sender.send(sealed, job.form.dtype, is_pinned, build)
            except Exception as error:  # such as a lack of device memory
                made.failure = error
        made.data = None
        ticket.is_done = ticket.flight is None
        return not ticket.is_done

    def _land(self, ticket: _Ticket) -> None:
        assert ticket.flight is not None
        assert ticket.made is not None
        try:
            self.sender.land(ticket.flight)
        except RecfeedError as error:
            ticket.made.failure, ticket.flight = error, None
        ticket.is_done = True
