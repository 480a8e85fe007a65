"""One worker process, as its parent sees it."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
from collections import deque
from typing import Any, NamedTuple

from recfeed._core.system import memory
from recfeed._loader.order import BatchRequest
from recfeed._loader.partial_batch import NO_SAMPLE, Attempt
from recfeed._loader.workers import launch
from recfeed._loader.workers.channel import Channel
from recfeed._loader.workers.child import HEARTBEAT_BYTES, Heartbeat, InitMessage
from recfeed._loader.workers.executor import Future
from recfeed._loader.workers.shared_memory import ShmReader

DEPTH = 2  # tasks sent to a worker at a time, so that it never waits for the next


class Death(NamedTuple):
    """The end of a worker inside a task.

    Attributes:
        cause: "crash", "stall", or "kill" for a signal that comes from outside.
        text: goes on a sentence about the worker.
        is_cold: it was in its first sample, where code often loads a model or an index.
        attempt: None in the warm-up before the task.
    """

    cause: str
    text: str
    is_cold: bool
    attempt: Attempt | None


class WorkerTask(Future):
    """A request for a worker process.

    Attributes:
        error: why it failed as a whole.
        deaths: of the workers that ran it.
        bad_attempts: why the sample of each attempt is bad, once enough workers have died in it.
        prepares_for: if this task only warms a worker up, the task that follows it.
    """

    error: BaseException | None = None
    result_bytes = 0
    prepares_for: WorkerTask | None = None

    def __init__(self, request: BatchRequest, pickled: bytes) -> None:
        super().__init__(request)
        self.pickled = pickled
        self.deaths: list[Death] = []
        self.bad_attempts: dict[Attempt, str] = {}
        self.left_out_of_warm_up: dict[Attempt, str] = {}

    @property
    def is_done(self) -> bool:
        return self.result is not None or self.error is not None


class Worker:
    def __init__(self, launcher: launch.Launcher, number: int, state: Any) -> None:
        self.number = number
        self.is_ready = False
        self.is_warm = False  # whether it has got through a task
        self.tasks: deque[WorkerTask] = deque()
        self.reader = ShmReader(launcher.known)
        self.stalled_s = 0.0
        self._answered = 0
        self._progress: Any = None
        with contextlib.ExitStack() as always, contextlib.ExitStack() as on_failure:
            heartbeat = memory.create(HEARTBEAT_BYTES)
            always.callback(os.close, heartbeat)
            self._heartbeat = memory.attach(heartbeat).cast("q")
            (end, their_end), (self._lifeline, their_lifeline) = (
                launch.socket_pair() for _ in "ab"
            )
            for ours, theirs in ((end, their_end), (self._lifeline, their_lifeline)):
                on_failure.enter_context(ours)
                always.enter_context(theirs)
            files = launcher.files()
            self.handle = launcher.start(their_end, their_lifeline, files)
            their_end.close()  # or a long init to a dead worker would wait for ever
            self.channel = Channel(end, self.handle.pid)
            end.setblocking(True)  # the descriptors must be on their way before they are closed
            init = pickle.dumps(InitMessage(number, state, sys.argv, files))
            self.channel.send(init, [heartbeat, *launcher.descriptors])
            end.setblocking(False)
            on_failure.pop_all()

    def send(self, task: WorkerTask) -> None:
        self.tasks.append(task)
        message = (
            *self.reader.take_released(),
            task.bad_attempts,
            task.pickled,
            bool(task.prepares_for),
        )
        self.channel.send(pickle.dumps(message))

    def answered(self) -> WorkerTask:
        self._answered += 1
        task = self.tasks.popleft()
        self.is_warm |= not task.is_cancelled
        return task

    def pass_on_cancellations(self) -> None:
        for number, task in enumerate(self.tasks, self._answered + 1):
            if task.prepares_for and task.prepares_for.is_cancelled:
                task.is_cancelled = True
            if task.is_cancelled:
                self._heartbeat[Heartbeat.CANCELLED + number % 2] = number

    def is_on_cancelled_task(self) -> bool:
        return bool(self.tasks) and self.tasks[0].is_cancelled

    def watch(self, elapsed_s: float) -> None:
        """Keep `stalled_s`: how long it has had work and shown no progress."""
        progress = (self.is_ready, self._answered, self._heartbeat[Heartbeat.BEATS])
        is_idle = self.is_ready and not self.tasks
        self.stalled_s = 0 if is_idle or progress != self._progress else self.stalled_s + elapsed_s
        self._progress = progress

    def current_attempt(self) -> Attempt | None:
        """The row and attempt that it is at in its first task; None if it has not begun one."""
        if not self.tasks or self._heartbeat[Heartbeat.TASK] != self._answered + 1:
            return None
        row = self._heartbeat[Heartbeat.ROW]
        return Attempt(row, 0 if row == NO_SAMPLE else self._heartbeat[Heartbeat.ATTEMPT])

    def ask_to_exit(self) -> None:
        """Have it leave by itself, after the sample that it is at."""
        for task in self.tasks:
            task.is_cancelled = True
        self.pass_on_cancellations()
        self.channel.close()

    def end(self) -> int | None:
        """Make sure that it is gone. Returns its exit code."""
        self.handle.kill()
        self._lifeline.close()
        self.channel.close()
        return self.handle.reap()
