"""Worker processes, and the thread that feeds, watches and reaps them.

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

from recfeed._core import outside_faults
from recfeed._core._native import Event
from recfeed._core.errors import ConfigError, OriginalTraceback, RecfeedError
from recfeed._core.system import processes, sockets
from recfeed._core.threads import uninterrupted
from recfeed._loader.partial_batch import NO_SAMPLE
from recfeed._loader.workers import blame, launch
from recfeed._loader.workers.blame import WorkerError as WorkerError
from recfeed._loader.workers.child import Failure
from recfeed._loader.workers.executor import CLOSED
from recfeed._loader.workers.worker import DEPTH, Worker, WorkerTask

_TICK_S = 0.1
_STARTING_S = 600  # imports from a cold network disk can take minutes
_FAILED_STARTS = 5  # in a row, of one worker
_ABANDONED_S = 1  # a worker that is stuck for this long in a cancelled task is replaced
# For workers to leave by themselves. One that is killed never releases a lock that it shares.
_LEAVING_S = 0.5


class ProcessPool:
    """
    Args:
        timeout_s: for one sample, or None.
        retries: whether a task can be run again by a new worker.
        accept: is given each task and its worker's reply, on the pool's thread, to set its result.
    """

    def __init__(
        self,
        launcher: launch.Launcher,
        count: int,
        timeout_s: float | None,
        retries: bool,
        accept: Callable[[WorkerTask, Any], None],
    ) -> None:
        self.replaced = 0
        self._launcher = launcher
        self._timeout_s = timeout_s
        self._retries = retries
        self._on_reply: Callable[[WorkerTask, Any], None] | None = accept
        self._workers: list[Worker | None] = [None] * count
        self._states: list[Any] = [None] * count
        self._failed_starts = [0] * count
        self._submitted: deque[WorkerTask] = deque()
        self._waiting: list[WorkerTask] = []
        self._proven: WorkerTask | None = None  # the latest that a worker has got through
        self._fatal: BaseException | None = None
        self._is_closing = False
        self._process = os.getpid()
        self._event = Event()
        self._spawning = threading.Lock()
        self._wakeup_reader, self._wakeup_writer = launch.socket_pair()
        self._wakeup_writer.setblocking(False)
        self._thread = threading.Thread(target=self._supervise, name="recfeed-pool", daemon=True)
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

    def submit(self, task: WorkerTask) -> WorkerTask:
        self._submitted.append(task)
        self._wake()
        return task

    def wait(self, tasks: Sequence[WorkerTask], limit_s: float = float("inf")) -> WorkerTask | None:
        """The first of `tasks` that is done, or None if none is within the limit."""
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
            for task in tasks:
                if task.is_done:
                    return task
            if time.monotonic() > deadline:
                return None
            self._event.wait(_TICK_S)

    def row_under_way(self, task: WorkerTask) -> int:
        for worker in filter(None, self._workers):
            if list(worker.tasks)[:1] == [task] and (attempt := worker.current_attempt()):
                return attempt.row
        return NO_SAMPLE

    def close(self) -> None:
        if self._process == os.getpid():
            self._is_closing = True
            self._wake()
            # The collector may call this on that thread, and a signal handler during a spawn.
            if threading.current_thread() is not self._thread and not self._spawning.locked():
                self._thread.join()

    def _wake(self) -> None:
        with contextlib.suppress(OSError):  # full, so it is about to wake; or closed
            self._wakeup_writer.send(b"!")

    def _start_missing(self) -> None:
        workers = self._workers
        for number, worker in enumerate(workers):
            if worker is None:
                with uninterrupted(), self._spawning:
                    if workers is self._workers:  # or they have all been ended meanwhile
                        workers[number] = Worker(self._launcher, number, self._states[number])
                self._wake()

    def _supervise(self) -> None:
        try:
            then = time.monotonic()
            while not self._is_closing:
                readable = self._poll()
                # A whole job that was suspended, or a thread that was starved, is not a hang.
                now = time.monotonic()
                elapsed_s, then = min(now - then, 5 * _TICK_S), now
                for worker in filter(None, self._workers):
                    self._check_on(worker, worker.channel.socket.fileno() in readable, elapsed_s)
                self._dispatch()
        except BaseException as error:
            self._fatal = error
        finally:
            self._end_all()
            self._event.set()

    def _end_all(self) -> None:
        with self._spawning:
            workers, self._workers = list(filter(None, self._workers)), []
        for worker in workers:
            worker.ask_to_exit()
        deadline = time.monotonic() + _LEAVING_S
        for worker in workers:
            worker.handle.reap(max(deadline - time.monotonic(), 0))
            worker.end()
        self._waiting.clear()
        self._proven = None
        self._on_reply = None  # which holds this pool
        self._wakeup_writer.close()
        self._wakeup_reader.close()
        self._launcher.close()

    def _poll(self) -> set[int]:
        channels = [worker.channel for worker in filter(None, self._workers)]
        ready = sockets.ready(
            [self._wakeup_reader, *(channel.socket for channel in channels)],
            [channel.socket for channel in channels if channel.is_backed_up],
            _TICK_S,
        )
        if self._wakeup_reader.fileno() in ready:
            self._wakeup_reader.recv(4096)
        return ready

    def _dispatch(self) -> None:
        while self._submitted:
            self._waiting.append(self._submitted.popleft())
        waiting, self._waiting = self._waiting, []
        ready = [worker for worker in self._workers if worker and worker.is_ready]
        for task in (task for task in waiting if not task.is_cancelled):
            free = (
                w for w in ready if len(w.tasks) < DEPTH and task.request.worker in (None, w.number)
            )
            # Each worker keeps the memory of its batches, so few should hold several.
            if worker := min(free, key=lambda w: (len(w.tasks), w.reader.held), default=None):
                if task.deaths and not (worker.is_warm or worker.tasks):
                    others = [other for other in waiting if other is not task]
                    if warm_up := blame.warm_up_for(task, self._proven, others):
                        worker.send(warm_up)
                worker.send(task)
            else:
                self._waiting.append(task)

    def _check_on(self, worker: Worker, is_readable: bool, elapsed_s: float) -> None:
        # A process that the worker started may keep the channel open after the worker has died.
        is_gone = not is_readable and elapsed_s >= _TICK_S and worker.handle.exit_code() is not None
        try:
            worker.channel.flush()
            while (is_readable or is_gone) and (received := worker.channel.receive()):
                self._accept(worker, pickle.loads(received[0]), received[1])
        except EOFError:
            is_gone = True
        worker.pass_on_cancellations()
        worker.watch(elapsed_s)
        limit_s = self._timeout_s if worker.is_ready else max(_STARTING_S, self._timeout_s or 0)
        if is_gone:
            self._reap(worker, hung_s=None)
        elif limit_s is not None and worker.stalled_s > limit_s:
            self._reap(worker, hung_s=limit_s)
        elif self._retries and worker.stalled_s > _ABANDONED_S and worker.is_on_cancelled_task():
            self._reap(worker, hung_s=_ABANDONED_S)

    def _accept(self, worker: Worker, reply: Any, descriptors: list[int]) -> None:
        if not worker.is_ready:
            if isinstance(reply, Failure):
                message = f"Worker {worker.number} cannot start: {reply.summary}"
                raise reply.outside or ConfigError(message) from OriginalTraceback(reply.traceback)
            worker.is_ready = True
            self._failed_starts[worker.number] = 0
            return
        task = worker.answered()
        error: BaseException | None = None
        if isinstance(reply, Failure):
            error = reply.outside or WorkerError(f"its worker raised {reply.summary}")
            error.__cause__ = OriginalTraceback(reply.traceback)
        elif reply is not None and self._on_reply is not None:
            sent, self._states[worker.number] = reply
            self._proven = blame.copy_of(task)
            try:
                task.result_bytes = sent.nbytes
                self._on_reply(task, worker.reader.open(sent, descriptors))
            except Exception as cause:
                raised = f"raised {type(cause).__name__}: {cause}"
                outside = outside_faults.behind(cause, f"Receiving a batch {raised}")
                error = outside or WorkerError(f"receiving it {raised}")
                error.__cause__ = cause
        task.error = error
        self._event.set()

    def _reap(self, worker: Worker, hung_s: float | None) -> None:
        """Requeue a dead worker's tasks. Its sample may be found bad."""
        attempt = worker.current_attempt()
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
            if attempt is not None and not worker.is_on_cancelled_task():
                blame.record_death(worker, attempt, blame.cause_of(code, hung_s is not None), death)
        except BaseException as error:
            self._fatal = error  # before the consumer can see the gap, and fill it
            raise
        finally:
            self._workers[worker.number] = None
        self._waiting[:0] = [
            task for task in worker.tasks if not (task.is_done or task.prepares_for)
        ]
        self._event.set()
