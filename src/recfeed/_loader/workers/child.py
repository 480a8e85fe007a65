"""The life of a worker process."""

from __future__ import annotations

import contextlib
import enum
import gc
import os
import pickle
import socket
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn, Protocol

from recfeed._core import user_code
from recfeed._core.errors import ConfigError, traceback_text
from recfeed._core.system import memory, processes
from recfeed._core.system.descriptors import OpenFile, take_own_offsets
from recfeed._loader.partial_batch import NO_SAMPLE, WorkerContext
from recfeed._loader.workers import payload
from recfeed._loader.workers.channel import Channel
from recfeed._loader.workers.shared_memory import ShmWriter


class Program(Protocol):
    """What workers run. A memento is what a replacement needs to go on as its forerunner would."""

    def start(self, number: int, memento: Any) -> None: ...

    def run(self, task: Any, bench: WorkerContext) -> tuple[Any, Any]:
        """The result and a memento."""


class Cell(enum.IntEnum):
    """The board: a few numbers in shared memory, which the parent can read after a crash."""

    BEATS = 0  # goes up with every sample
    TASK = 1  # the number of the latest task begun, from 1
    ROW = 2
    ATTEMPT = 3
    CANCELLED = 4  # written by the parent: a task's number, here or in the next cell by its parity


BOARD_BYTES = 8 * 6


class InitMessage(NamedTuple):
    """The parent's first message. It comes with the board, and any shipment."""

    number: int
    memento: Any
    argv: list[str]
    files: list[OpenFile]


class Failure(NamedTuple):
    """An exception, as text, which can always be sent."""

    summary: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        summary = str(error) if isinstance(error, ConfigError) else user_code.summary(error)
        return cls(summary, traceback_text(error))


class _Cancelled(BaseException):
    """Passes through the user's `except Exception`."""


# Whether this process is a worker that is still importing the user's modules.
is_unpacking = False


def fresh() -> NoReturn:
    end, lifeline = processes.inherited_ends()
    main(end, lifeline, None, [])


def main(
    end: socket.socket, lifeline: socket.socket, program: Program | None, swaps: list[Any]
) -> NoReturn:
    """`program` is None if it comes in a shipment. `swaps` put shared lists for plain ones."""
    status, replaced = 1, []
    try:
        processes.detach(lifeline)
        end.setblocking(True)
        end.set_inheritable(False)
        # The collector would write to every inherited object, and so copy it.
        gc.freeze()
        for attributes, name, shared in swaps:
            replaced.append(attributes[name])  # freeing it would, too
            attributes[name] = shared
        _serve(Channel(end), program)
    except EOFError:
        status = 0
        if util := sys.modules.get("multiprocessing.util"):
            util._exit_function()  # sends on what the user's code has put in a queue
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        _flush()
        os._exit(status)  # the parent's exit handlers are not this process's to run


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _next(channel: Channel) -> tuple[bytes, list[int]]:
    received = channel.receive()
    assert received is not None  # the socket blocks
    return received


def _serve(channel: Channel, program: Program | None) -> None:
    global is_unpacking
    message, descriptors = _next(channel)
    greeting: InitMessage = pickle.loads(message)
    board = memory.attach(descriptors[0]).cast("q")
    known = None
    try:
        take_own_offsets(greeting.files)
        if program is None:
            sys.argv, is_unpacking = greeting.argv, True
            program, known = payload.unpack(descriptors[1])
            is_unpacking = False
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        program.start(greeting.number, greeting.memento)
    except BaseException as error:
        channel.send(pickle.dumps(Failure.of(error)))
        _next(channel)
        return
    for descriptor in descriptors:
        os.close(descriptor)
    channel.send(pickle.dumps(None))
    outbox = ShmWriter(known)
    while True:
        message, _ = _next(channel)
        board[Cell.ROW] = NO_SAMPLE
        board[Cell.TASK] += 1
        reply, descriptors = _work(program, message, _noter(board), outbox)
        _flush()
        channel.send(pickle.dumps(reply), descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _noter(board: Any) -> Callable[[int, int], None]:
    task = board[Cell.TASK]
    beats, row_cell, attempt_cell = Cell.BEATS.value, Cell.ROW.value, Cell.ATTEMPT.value
    cancelled = Cell.CANCELLED + task % 2

    def note(row: int, attempt: int) -> None:
        board[row_cell] = row
        board[attempt_cell] = attempt
        board[beats] += 1
        if board[cancelled] == task:
            raise _Cancelled

    return note


def _work(program: Program, message: bytes, note: Any, outbox: ShmWriter) -> tuple[Any, list[int]]:
    """A parcel and a memento, or a failure, or None for a cancelled task."""
    try:
        released, doomed, task = pickle.loads(message)
        outbox.begin(released)
        note(NO_SAMPLE, 0)
        result, memento = program.run(
            pickle.loads(task), WorkerContext(outbox.allocate, note, doomed)
        )
        note(NO_SAMPLE, 0)
        parcel, descriptors = outbox.pack(result)
    except _Cancelled:
        return None, []
    except BaseException as error:
        return Failure.of(error), []
    return (parcel, memento), descriptors
