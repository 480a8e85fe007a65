"""Keeps batches in the making ahead of the consumer, across the ends of epochs too."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from recfeed._core.errors import RecfeedError
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.order import BatchRequest, Order
from recfeed._loader.partial_batch import BatchResult
from recfeed._loader.readahead import Reader, Reads
from recfeed._loader.seek_tables import SeekTableCache
from recfeed._loader.workers.executor import CLOSED, Executor

_BURST_SAMPLES = 1024


@dataclass(slots=True)
class _Coming:
    """A batch, a failure, or with neither the end of an epoch."""

    task: BatchRequest | None = None
    reads: Reads | None = None
    ticket: Any = None  # None until its reads are done, and its turn to be made has come
    failure: Exception | None = None
    number: int = 0  # of a batch, among those since the last `cancel`


def _in_bursts(tasks: Iterator[BatchRequest]) -> Iterator[BatchRequest]:
    """The same tasks. Made one at a time, each would run from cold caches."""
    burst: list[BatchRequest] = []
    try:
        for task in tasks:
            burst.append(task)
            if len(burst) * len(task.indices) >= _BURST_SAMPLES:
                yield from burst
                burst.clear()
    except Exception:
        yield from burst
        raise
    yield from burst


def _coming(order: Order, epoch: int, position: int) -> Iterator[_Coming]:
    while True:
        try:
            tasks = order.tasks(epoch, position)
            yield from map(_Coming, _in_bursts(tasks) if order.looks_ahead else tasks)
        except Exception as error:  # a sampler's, which is raised when its turn comes
            yield _Coming(failure=error)
            return
        yield _Coming()
        if not order.looks_ahead:
            return
        epoch, position = epoch + 1, 0


class _Line:
    """The batches on their way from one set of workers. Only the consumer changes its queues."""

    def __init__(
        self,
        order: Order,
        tables: SeekTableCache,
        reader: Reader,
        start_workers: Callable[[], Executor],
    ) -> None:
        self._order = order
        self._tables = tables
        self._reader = reader
        self._process = os.getpid()
        self._is_closed = False
        # The epoch and position of the next batch to be taken, or None if nothing is on its way.
        self._cursor: tuple[int, int] | None = None
        self._upcoming: Iterator[_Coming] = iter(())
        self._pending: deque[_Coming] = deque()
        # Kept apart, so that the work for a batch does not grow with the number made ahead.
        self._unsent: deque[_Coming] = deque()
        self._batches_added = self._batches_taken = 0
        self._workers = start_workers()

    @property
    def is_open(self) -> bool:
        return not self._is_closed and self._process == os.getpid()  # no worker survives a fork

    def top_up(self, batches: int, epoch: int, position: int) -> None:
        if self._cursor != (epoch, position):
            self.cancel()
            self._upcoming = _coming(self._order, epoch, position)
        self._cursor = None  # an interrupt in here then costs a restart, and never a batch
        self._extend(batches)
        unsent, unread = self._unsent, []
        while unsent and unsent[0].number < self._batches_taken + batches:
            self._submit(item := unsent.popleft())
            if item.ticket is None and item.failure is None:
                unread.append(item)
        unsent.extendleft(reversed(unread))
        self._cursor = (epoch, position)

    def take(
        self, ahead: int, epoch: int, position: int
    ) -> tuple[BatchRequest, BatchResult] | None:
        self.top_up(max(ahead, 1), epoch, position)
        head = self._pending[0]
        waited_s = 0.0
        if head.task is not None:
            self.top_up(ahead + 1, epoch, position)
        if head.reads is not None and head.ticket is None and head.failure is None:
            waited_s = self._reader.wait(head.reads, lambda: self._is_closed)
            self._require_open()
            self.top_up(ahead + 1, epoch, position)
        self._require_open()
        if head.failure is not None:
            self.cancel()
            raise head.failure
        try:
            taken = None if head.task is None else (head.task, self._workers.result(head.ticket))
        except Exception:  # of the workers as a whole, so another try needs new ones
            self.close()
            self.cancel()  # or the traceback would keep the batches
            raise
        self._require_open()
        self._cursor = None
        self._pending.popleft()
        if taken is not None:
            self._batches_taken += 1
            self._reader.note(taken[0], head.reads, taken[1], waited_s)
        if head.task is not None:
            self._cursor = (epoch, head.task.end)
        elif self._order.looks_ahead:
            self._cursor = (epoch + 1, 0)
        return taken

    def ends_at(self, epoch: int, position: int) -> bool:
        if self._cursor != (epoch, position):
            return False
        self.top_up(1, epoch, position)
        return self._pending[0].task is None and self._pending[0].failure is None

    def cancel(self) -> None:
        self._cursor = None
        self._unsent.clear()
        self._batches_added = self._batches_taken = 0
        self._drop(self._pending)

    def close(self) -> None:
        """Another thread or a signal handler may call this at any point of the consumer's work."""
        if self.is_open:
            # Cancelling a read wakes whoever waits for it, who must then find the line closed.
            self._is_closed = True
            self._drop(self._pending.copy())
            self._workers.close()

    def _require_open(self) -> None:
        if self._is_closed:
            self.cancel()  # what has been added since
            raise RecfeedError(CLOSED)

    def _drop(self, pending: deque[_Coming]) -> None:
        while pending:
            item = pending.pop()
            if item.reads is not None:
                item.reads.reading.cancel()
            if item.ticket is not None:
                self._workers.cancel(item.ticket)

    def _extend(self, batches: int) -> None:
        """Have that many batches pending, and beyond them those that are only read for now."""
        count, window = self._batches_added - self._batches_taken, self._reader.window
        beyond = 0
        if window:
            beyond = sum([len(item.task.indices) for item in self._pending if item.task][batches:])
        # Epochs may be empty, so their number is bounded too.
        while (count < batches or beyond < window) and len(self._pending) - count <= batches:
            if (item := next(self._upcoming, None)) is None:
                break
            if item.task is not None:
                count += 1
                beyond += len(item.task.indices) * (count > batches)
                item.reads = self._reader.start(item.task)
                item.number = self._batches_added
                self._batches_added += 1
                self._unsent.append(item)
            self._pending.append(item)

    def _submit(self, item: _Coming) -> None:
        assert item.task is not None
        if item.reads is not None:
            if not item.reads.reading.is_done:
                return
            try:
                self._reader.hand_over(item.reads, item.task)
            except Exception as error:  # the storage's, which is raised when its turn comes
                item.failure = error
                return
        item.task.tables = self._tables.look_up(item.task.indices)
        item.ticket = self._workers.submit(item.task)


class Prefetcher:
    """It holds no reference to its loader, so that dropping the loader stops the workers."""

    def __init__(
        self,
        order: Order,
        tables: SeekTableCache,
        start_workers: Callable[[], Executor],
        ahead: int,
        job: BatchBuilder,
    ) -> None:
        self.reader = Reader(job, ahead, order.looks_ahead)
        self._order = order
        self._tables = tables
        self._start_workers = start_workers
        self._ahead = ahead
        self._line: _Line | None = None

    def prepare(self, epoch: int, position: int) -> None:
        """Have the batches from there on made. What was made for another place is dropped."""
        self._open_line().top_up(self._ahead, epoch, position)

    def take(self, epoch: int, position: int) -> tuple[BatchRequest, BatchResult] | None:
        """The batch at that place, or None at the end of the epoch."""
        try:
            return self._open_line().take(self._ahead, epoch, position)
        except Exception:
            self._line = self._current_line()  # one that has closed itself still holds memory
            raise

    def ends_at(self, epoch: int, position: int) -> bool:
        """Whether the batch just taken, which ended there, was the last of its epoch."""
        line = self._current_line()
        return line is not None and line.ends_at(epoch, position)

    def cancel(self) -> None:
        """Drop whatever has been made ahead."""
        if line := self._current_line():
            line.cancel()

    def close(self) -> None:
        if line := self._current_line():
            self._line = None
            line.close()

    def _current_line(self) -> _Line | None:
        line = self._line
        return line if line and line.is_open else None

    def _open_line(self) -> _Line:
        if (line := self._current_line()) is None:
            self.reader.forget()
            line = self._line = _Line(self._order, self._tables, self.reader, self._start_workers)
        return line
