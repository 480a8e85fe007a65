"""One worker process, as its parent sees it."""

from __future__ import annotations

import contextlib
import os
import pickle
import sys
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from recfeed._core.system import memory
from recfeed._loader.partial_batch import NO_SAMPLE
from recfeed._loader.workers import launch
from recfeed._loader.workers.channel import Channel
from recfeed._loader.workers.child import BOARD_BYTES, Cell, InitMessage
from recfeed._loader.workers.shared_memory import ShmReader

DEPTH = 2  # tasks sent to a worker at a time, so that it never waits for the next


@dataclass(eq=False)
class Ticket:
    """One task, until its result is taken."""

    pickled: bytes
    worker: int | None  # the only one that may run it
    is_done: bool = False
    is_cancelled: bool = False
    result: Any = None
    error: BaseException | None = None
    # By row and attempt: how many workers died there, and the verdict once there is one.
    deaths: Counter[tuple[int, int]] = field(default_factory=Counter)
    doomed: dict[tuple[int, int], str] = field(default_factory=dict)


class Worker:
    def __init__(self, launcher: launch.Launcher, number: int, memento: Any) -> None:
        self.number = number
        self.is_ready = False
        self.tickets: deque[Ticket] = deque()
        self.inbox = ShmReader(launcher.known)
        self.stalled_s = 0.0
        self._answered = 0
        self._progress: Any = None
        with contextlib.ExitStack() as always, contextlib.ExitStack() as on_failure:
            board = memory.create(BOARD_BYTES)
            always.callback(os.close, board)
            self._board = memory.attach(board).cast("q")
            (end, their_end), (self._lifeline, their_lifeline) = (
                launch.socket_pair() for _ in "ab"
            )
            for ours, theirs in ((end, their_end), (self._lifeline, their_lifeline)):
                on_failure.enter_context(ours)
                always.enter_context(theirs)
            files = launcher.files()
            self.handle = launcher.start(their_end, their_lifeline, files)
            their_end.close()  # or a long greeting to a dead worker would wait for ever
            self.channel = Channel(end, self.handle.pid)
            end.setblocking(True)  # the descriptors must be on their way before they are closed
            greeting = pickle.dumps(InitMessage(number, memento, sys.argv, files))
            self.channel.send(greeting, [board, *launcher.descriptors])
            end.setblocking(False)
            on_failure.pop_all()

    def send(self, ticket: Ticket) -> None:
        self.tickets.append(ticket)
        self.channel.send(pickle.dumps((self.inbox.take_released(), ticket.doomed, ticket.pickled)))

    def answered(self) -> Ticket:
        self._answered += 1
        return self.tickets.popleft()

    def pass_on_cancellations(self) -> None:
        for number, ticket in enumerate(self.tickets, self._answered + 1):
            if ticket.is_cancelled:
                self._board[Cell.CANCELLED + number % 2] = number

    def is_on_cancelled_task(self) -> bool:
        return bool(self.tickets) and self.tickets[0].is_cancelled

    def watch(self, elapsed_s: float) -> None:
        """Keep `stalled_s`: how long it has had work and shown no progress."""
        progress = (self.is_ready, self._answered, self._board[Cell.BEATS])
        is_idle = self.is_ready and not self.tickets
        self.stalled_s = 0 if is_idle or progress != self._progress else self.stalled_s + elapsed_s
        self._progress = progress

    def place(self) -> tuple[int, int] | None:
        """The row and attempt that it is at in its first ticket; None if it has not begun one."""
        if not self.tickets or self._board[Cell.TASK] != self._answered + 1:
            return None
        row = self._board[Cell.ROW]
        return (row, 0 if row == NO_SAMPLE else self._board[Cell.ATTEMPT])

    def dismiss(self) -> None:
        """Have it leave by itself, after the sample that it is at."""
        for ticket in self.tickets:
            ticket.is_cancelled = True
        self.pass_on_cancellations()
        self.channel.close()

    def end(self) -> int | None:
        """Make sure that it is gone. Returns its exit code."""
        self.handle.kill()
        self._lifeline.close()
        self.channel.close()
        return self.handle.reap()
