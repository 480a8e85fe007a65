"""Worker processes, and the thread that feeds, watches and buries them.

Only that thread touches a channel, so a Ctrl-C, which comes to the main thread, can never leave a
message half sent. Only the consumer starts workers, so a fork never happens behind its back.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from recfeed._core._native import Event
from recfeed._core.errors import ConfigError, OriginalTraceback, RecfeedError
from recfeed._core.system import processes, sockets
from recfeed._loader.partial_batch import NO_SAMPLE
from recfeed._loader.workers import launch, tensors
from recfeed._loader.workers.child import Failure
from recfeed._loader.workers.executor import CLOSED, uninterrupted
from recfeed._loader.workers.worker import DEPTH, Ticket, Worker

_TICK_S = 0.1
_STARTING_S = 600  # imports from a cold network disk can take minutes
_FAILED_STARTS = 5  # in a row, of one worker
_ABANDONED_S = 1  # a worker that is stuck for this long in a cancelled task is replaced
# For workers to leave by themselves. One that is killed never releases a lock that it shares.
_LEAVING_S = 0.5


class WorkerError(RecfeedError):
    """A task failed as a whole. The text goes on a sentence about the batch."""


class ProcessPool:
    """
    Args:
        timeout_s: for one sample, or None.
        retries: whether a task can be run again by a new worker.
        finish: is applied to each result, off the consumer's thread.
    """

    def __init__(
        self,
        launcher: launch.Launcher,
        count: int,
        timeout_s: float | None,
        *,
        retries: bool = True,
        finish: Callable[[Any], Any] | None = None,
    ) -> None:
        self.replaced = 0
        self._launcher = launcher
        self._timeout_s = timeout_s
        self._retries = retries
        self._finish = finish
        self._workers: list[Worker | None] = [None] * count
        self._mementos: list[Any] = [None] * count
        self._failed_starts = [0] * count
        self._submitted: deque[Ticket] = deque()
        self._waiting: list[Ticket] = []
        self._fatal: BaseException | None = None
        self._is_closing = False
        self._process = os.getpid()
        self._news = Event()
        self._hiring = threading.Lock()
        self._bell, self._rope = launch.socket_pair()
        self._rope.setblocking(False)
        self._thread = threading.Thread(target=self._supervise, name="recfeed-crew", daemon=True)
        try:
            self._start_missing()
            with uninterrupted():
                self._thread.start()
        except BaseException:
            if self._thread.ident is None:
                self._end_all()
            else:
                self.close()
            raise

    @property
    def is_at_work(self) -> bool:
        return self._thread.is_alive() and not self._is_closing  # no thread survives a fork

    def submit(self, task: Any, worker: int | None = None) -> Ticket:
        ticket = Ticket(tensors.dumps(task), worker)
        self._submitted.append(ticket)
        self._ring()
        return ticket

    def cancel(self, ticket: Ticket) -> None:
        ticket.is_cancelled = True
        self._ring()

    def wait(self, tickets: Sequence[Ticket], limit_s: float = float("inf")) -> Ticket | None:
        """The first of `tickets` that is done, or None if none is within the limit."""
        deadline = time.monotonic() + limit_s
        while True:
            if self._fatal is not None:
                raise self._fatal
            if self._is_closing:
                raise RecfeedError(CLOSED)
            if self._process != os.getpid():
                raise RecfeedError(
                    "The workers belong to the process that this one was forked from. "
                    "Iterate again to start new ones."
                )
            self._start_missing()
            if done := next((ticket for ticket in tickets if ticket.is_done), None):
                return done
            if time.monotonic() > deadline:
                return None
            self._news.wait(_TICK_S)

    def row_under_way(self, ticket: Ticket) -> int:
        for worker in filter(None, self._workers):
            if list(worker.tickets)[:1] == [ticket] and (place := worker.place()):
                return place[0]
        return NO_SAMPLE

    def close(self) -> None:
        if self._process == os.getpid():
            self._is_closing = True
            self._ring()
            # The collector can call this on that thread, and a signal handler while hiring.
            if threading.current_thread() is not self._thread and not self._hiring.locked():
                self._thread.join()

    def _ring(self) -> None:
        with contextlib.suppress(OSError):  # full, so it is ringing already; or closed
            self._rope.send(b"!")

    def _start_missing(self) -> None:
        workers = self._workers
        for number, worker in enumerate(workers):
            if worker is None:
                with uninterrupted(), self._hiring:
                    if workers is self._workers:  # or they have all been ended meanwhile
                        workers[number] = Worker(self._launcher, number, self._mementos[number])
                self._ring()

    def _supervise(self) -> None:
        try:
            then = time.monotonic()
            while not self._is_closing:
                readable = self._poll()
                # A whole job that was suspended, or a thread that was starved, is not a hang.
                now = time.monotonic()
                elapsed_s, then = min(now - then, 5 * _TICK_S), now
                for worker in filter(None, self._workers):
                    self._attend(worker, worker.channel.socket.fileno() in readable, elapsed_s)
                self._dispatch()
        except BaseException as error:
            self._fatal = error
        finally:
            self._end_all()
            self._news.tell()

    def _end_all(self) -> None:
        with self._hiring:
            workers, self._workers = list(filter(None, self._workers)), []
        for worker in workers:
            worker.dismiss()
        deadline = time.monotonic() + _LEAVING_S
        for worker in workers:
            worker.handle.reap(max(deadline - time.monotonic(), 0))
            worker.end()
        self._waiting.clear()
        self._rope.close()
        self._bell.close()
        self._launcher.close()

    def _poll(self) -> set[int]:
        channels = [worker.channel for worker in filter(None, self._workers)]
        ready = sockets.ready(
            [self._bell, *(channel.socket for channel in channels)],
            [channel.socket for channel in channels if channel.is_backed_up],
            _TICK_S,
        )
        if self._bell.fileno() in ready:
            self._bell.recv(4096)
        return ready

    def _dispatch(self) -> None:
        while self._submitted:
            self._waiting.append(self._submitted.popleft())
        waiting, self._waiting = self._waiting, []
        ready = [worker for worker in self._workers if worker and worker.is_ready]
        for ticket in (ticket for ticket in waiting if not ticket.is_cancelled):
            free = (
                w for w in ready if len(w.tickets) < DEPTH and ticket.worker in (None, w.number)
            )
            if worker := min(free, key=lambda w: len(w.tickets), default=None):
                worker.send(ticket)
            else:
                self._waiting.append(ticket)

    def _attend(self, worker: Worker, has_news: bool, elapsed_s: float) -> None:
        # A process that the worker started may keep the channel open after the worker has died.
        is_gone = not has_news and elapsed_s >= _TICK_S and worker.handle.exit_code() is not None
        try:
            worker.channel.flush()
            while (has_news or is_gone) and (received := worker.channel.receive()):
                self._accept(worker, pickle.loads(received[0]), received[1])
        except EOFError:
            is_gone = True
        worker.pass_on_cancellations()
        worker.watch(elapsed_s)
        limit_s = self._timeout_s if worker.is_ready else max(_STARTING_S, self._timeout_s or 0)
        if is_gone:
            self._bury(worker, hung_s=None)
        elif limit_s is not None and worker.stalled_s > limit_s:
            self._bury(worker, hung_s=limit_s)
        elif self._retries and worker.stalled_s > _ABANDONED_S and worker.is_on_cancelled_task():
            self._bury(worker, hung_s=_ABANDONED_S)

    def _accept(self, worker: Worker, reply: Any, descriptors: list[int]) -> None:
        if not worker.is_ready:
            if isinstance(reply, Failure):
                error = ConfigError(f"Worker {worker.number} cannot start: {reply.summary}")
                raise error from OriginalTraceback(reply.traceback)
            worker.is_ready = True
            self._failed_starts[worker.number] = 0
            return
        ticket = worker.answered()
        if isinstance(reply, Failure):
            ticket.error = WorkerError(f"its worker raised {reply.summary}")
            ticket.error.__cause__ = OriginalTraceback(reply.traceback)
        elif reply is not None:
            parcel, self._mementos[worker.number] = reply
            try:
                result = worker.inbox.open(parcel, descriptors)
                ticket.result = self._finish(result) if self._finish else result
            except Exception as error:
                ticket.error = WorkerError(f"receiving it raised {type(error).__name__}: {error}")
                ticket.error.__cause__ = error
        self._settle(ticket)

    def _settle(self, ticket: Ticket) -> None:
        ticket.is_done = True
        self._news.tell()

    def _bury(self, worker: Worker, hung_s: float | None) -> None:
        """Hand its tickets on, with a verdict on the sample that it was at, if one is due."""
        place = worker.place()
        code = worker.end()
        death = processes.death(code) if hung_s is None else f"gave no result within {hung_s:g} s"
        self.replaced += 1
        try:
            if not worker.is_ready:
                self._failed_starts[worker.number] += 1
                if hung_s is not None or self._failed_starts[worker.number] >= _FAILED_STARTS:
                    raise ConfigError(
                        f"Worker {worker.number} cannot start: it {death}. Look at its own output "
                        "above, or run with no workers to see the cause."
                    )
            if not self._retries and worker.is_ready:
                raise WorkerError(f"worker {worker.number} {death}")
        except BaseException as error:
            self._fatal = error  # before the consumer can see the gap, and fill it
            raise
        finally:
            self._workers[worker.number] = None
        if place is not None:
            self._judge(worker.tickets[0], place, death, is_stall=hung_s is not None)
        self._waiting[:0] = [ticket for ticket in worker.tickets if not ticket.is_done]
        self._news.tell()

    def _judge(self, ticket: Ticket, place: tuple[int, int], death: str, is_stall: bool) -> None:
        ticket.deaths[place] += 1
        # One death may be an outside kill. Between samples a verdict costs the whole batch under
        # any `on_error`, and one stall there may be a worker that was stopped or swapped out.
        if ticket.deaths[place] < (1 if is_stall else 2) + (place[0] == NO_SAMPLE):
            return
        verdict = f"its worker {death}"
        if is_stall:
            verdict += ", and was replaced. If it is only slow, raise the time limit (timeout_s)"
        else:
            verdict += f", on each of {ticket.deaths[place]} tries"
        if place[0] == NO_SAMPLE or place in ticket.doomed:
            ticket.error = WorkerError(f"outside any one sample, as when collating, {verdict}")
            self._settle(ticket)
        else:
            ticket.doomed[place] = verdict
