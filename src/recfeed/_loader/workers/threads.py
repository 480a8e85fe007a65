"""Threads that share each batch, a chunk at a time. The native calls release the GIL."""

from __future__ import annotations

import math
import queue
import threading
import time

from recfeed._core._native import Event
from recfeed._core.errors import RecfeedError
from recfeed._io import give_up_when
from recfeed._loader.buffer_pool import Pool
from recfeed._loader.builder import CHUNK_SAMPLES, BatchBuilder, chunks
from recfeed._loader.order import BatchRequest
from recfeed._loader.partial_batch import BatchResult, PartialBatch, WorkerContext
from recfeed._loader.workers.executor import CLOSED, uninterrupted

# How long `close` waits. A thread needs only to end its chunk, unless its storage has hung.
_CLOSING_S = 10
# A chunk of any size holds the GIL for about this long. Only many threads can fill the GIL so.
_CHUNK_GIL_S, _MANY_THREADS = 200e-6, 8


def chunk_size(in_work: int, threads: int, sample_s: float) -> int:
    """`in_work` samples are in the making, and each takes `sample_s` of CPU time.

    There is a chunk for every thread, unless so many would hold the GIL over half of the time.
    Fewer threads with larger chunks are then faster.
    """
    size = in_work / threads
    if threads > _MANY_THREADS:
        size = max(size, math.sqrt(2 * in_work * _CHUNK_GIL_S / sample_s))
    return min(math.ceil(size), CHUNK_SAMPLES)


class Ticket:
    made: BatchResult  # once it is done

    def __init__(self, draft: PartialBatch, parts: int) -> None:
        self.draft: PartialBatch | None = draft
        self.is_done = False
        self.news = Event()
        self.lock = threading.Lock()
        self.parts_left = parts


class Threads:
    def __init__(self, job: BatchBuilder, count: int, prefetch: int) -> None:
        self._job = job
        self._ahead = max(prefetch, 1)  # batches, which between them must occupy every thread
        self._is_closed = False
        # The user's code may wait and not compute, so it keeps every thread.
        self._is_timed = count > _MANY_THREADS and not job.runs_user_code
        self._sample_s = math.inf
        self._bench = WorkerContext(Pool(4 * (prefetch + 2)).allocate)
        self._queue: queue.SimpleQueue[tuple[Ticket, range] | None] = queue.SimpleQueue()
        self._threads: list[threading.Thread] = []
        try:
            with uninterrupted():
                for number in range(count):
                    thread = threading.Thread(
                        target=self._serve, name=f"recfeed-{number}", daemon=True
                    )
                    thread.start()
                    self._threads.append(thread)
        except BaseException:
            self.close()
            raise

    def submit(self, task: BatchRequest) -> Ticket:
        count = len(task.indices)
        parts = chunks(count, chunk_size(count * self._ahead, len(self._threads), self._sample_s))
        ticket = Ticket(self._job.begin(task, self._bench), len(parts))
        for rows in parts:
            self._queue.put((ticket, rows))
        return ticket

    def result(self, ticket: Ticket) -> BatchResult:
        while not ticket.is_done:
            if self._is_closed:
                raise RecfeedError(CLOSED)
            ticket.news.wait(0.25)  # not every system interrupts a wait that has no time limit
        return ticket.made

    def cancel(self, ticket: Ticket) -> None:
        ticket.draft = None

    def close(self) -> None:
        self._is_closed = True
        for _ in self._threads:
            self._queue.put(None)
        # The garbage collector may call this on a worker, which the others may be waiting for.
        if threading.current_thread() not in self._threads:
            deadline = time.monotonic() + _CLOSING_S
            for thread in self._threads:
                thread.join(max(deadline - time.monotonic(), 0))

    def _serve(self) -> None:
        give_up_when(lambda: self._is_closed)
        while work := self._queue.get():
            self._do(*work)
            del work  # an idle thread must not keep a batch alive
        # From Python 3.14 on, a thread's context outlives it, and would keep this and the pool.
        give_up_when(bool)

    def _do(self, ticket: Ticket, rows: range) -> None:
        if (draft := ticket.draft) is None:
            return
        try:
            began = time.thread_time() if self._is_timed else 0
            self._job.fill(draft, rows)
            if self._is_timed and (took := time.thread_time() - began):  # its clock may be coarse
                self._sample_s = took / len(rows)
            with ticket.lock:
                ticket.parts_left -= 1
                if ticket.parts_left:
                    return
            ticket.made = self._job.finish(draft)
        except BaseException as error:  # whatever it is, the consumer must not wait for ever
            ticket.made = BatchResult(failure=error)
        ticket.draft = None
        ticket.is_done = True
        ticket.news.tell()
