"""The life of a worker process."""

from __future__ import annotations

import contextlib
import enum
import gc
import os
import pickle
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, Protocol

from recfeed._core import global_generators, outside_faults, user_code
from recfeed._core.arrays import Allocate
from recfeed._core.errors import ConfigError, RecfeedError, traceback_text
from recfeed._core.system import memory, processes
from recfeed._core.system.descriptors import OpenFile, take_own_offsets
from recfeed._loader.partial_batch import NO_SAMPLE, Attempt
from recfeed._loader.workers import payload
from recfeed._loader.workers.channel import Channel
from recfeed._loader.workers.shared_memory import ShmWriter


class TaskContext(NamedTuple):
    """What the worker process adds to a `WorkerContext` for one task."""

    shared_memory: Allocate
    heartbeat: Callable[[int, int], None]
    bad_attempts: Mapping[Attempt, str]


class Program(Protocol):
    """What workers run. Its state is what a replacement needs to go on as a dead worker would."""

    def start(self, number: int, state: Any, shared: Sequence[int]) -> None:
        """`shared` are the launcher's descriptors, which are closed afterwards."""

    def run(self, task: Any, given: TaskContext) -> tuple[Any, Any]:
        """The result, and the state after it."""


class Heartbeat(enum.IntEnum):
    """A few numbers in shared memory, which the parent can read after a crash."""

    BEATS = 0  # goes up with every sample
    TASK = 1  # the number of the latest task begun, from 1
    ROW = 2
    ATTEMPT = 3
    CANCELLED = 4  # written by the parent: a task's number, here or in the next cell by its parity


HEARTBEAT_BYTES = 8 * 6


class InitMessage(NamedTuple):
    """The parent's first message. It comes with the heartbeat, what is shared, and any payload."""

    number: int
    state: Any
    argv: list[str]
    files: list[OpenFile]


class Failure(NamedTuple):
    """An exception, as text, which can always be sent, and any outside fault behind it."""

    summary: str
    traceback: str
    outside: RecfeedError | None

    @classmethod
    def of(cls, error: BaseException) -> Failure:
        summary = str(error) if isinstance(error, ConfigError) else user_code.summary(error)
        outside = outside_faults.behind(error, f"A worker raised {summary}")
        sent = outside if isinstance(outside, RecfeedError) else None
        return cls(summary, traceback_text(error), sent)


class _Cancelled(BaseException):
    """Passes through the user's `except Exception`."""


# Whether this process is a worker that is still importing the user's modules.
is_loading_payload = False


def fresh() -> NoReturn:
    end, lifeline = processes.inherited_ends()
    main(end, lifeline, None)


def main(end: socket.socket, lifeline: socket.socket, program: Program | None) -> NoReturn:
    """`program` is None if it comes in a `WorkerPayload`."""
    status = 1
    try:
        processes.detach(lifeline)
        user_code.is_worker_process = True
        end.setblocking(True)
        end.set_inheritable(False)
        # The collector would write to every inherited object, and so copy it.
        gc.freeze()
        memory.keep_freed()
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
    global is_loading_payload
    message, descriptors = _next(channel)
    init: InitMessage = pickle.loads(message)
    heartbeat = memory.attach(descriptors[0]).cast("q")
    known, shared = None, descriptors[1:]
    try:
        take_own_offsets(init.files)
        if program is None:
            sys.argv, is_loading_payload = init.argv, True
            program, known = payload.unpack(shared.pop())
            is_loading_payload = False
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        program.start(init.number, init.state, shared)
    except BaseException as error:
        channel.send(pickle.dumps(Failure.of(error)))
        _next(channel)
        return
    for descriptor in descriptors:
        os.close(descriptor)
    channel.send(pickle.dumps(None))
    writer = ShmWriter(known)
    while True:
        message, _ = _next(channel)
        heartbeat[Heartbeat.ROW] = NO_SAMPLE
        heartbeat[Heartbeat.TASK] += 1
        reply, descriptors = _work(program, message, _beating(heartbeat), writer)
        _flush()
        channel.send(pickle.dumps(reply), descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _beating(heartbeat: Any) -> Callable[[int, int], None]:
    task = heartbeat[Heartbeat.TASK]
    beats, row_cell, attempt_cell = (
        Heartbeat.BEATS.value,
        Heartbeat.ROW.value,
        Heartbeat.ATTEMPT.value,
    )
    cancelled = Heartbeat.CANCELLED + task % 2

    def beat(row: int, attempt: int) -> None:
        heartbeat[row_cell] = row
        heartbeat[attempt_cell] = attempt
        heartbeat[beats] += 1
        if heartbeat[cancelled] == task:
            raise _Cancelled

    return beat


def _work(
    program: Program, message: bytes, beat: Callable[[int, int], None], writer: ShmWriter
) -> tuple[Any, list[int]]:
    """A `ShmMessage` and the program's state, or a failure, or None if no result is wanted."""
    try:
        released, retired, bad_attempts, task, is_warm_up = pickle.loads(message)
        writer.begin(released, retired)
        beat(NO_SAMPLE, 0)
        given = TaskContext(writer.allocate, beat, bad_attempts)
        if is_warm_up:
            with global_generators.preserved():
                program.run(pickle.loads(task), given)
            return None, []
        result, state = program.run(pickle.loads(task), given)
        beat(NO_SAMPLE, 0)
        packed, descriptors = writer.pack(result)
    except _Cancelled:
        return None, []
    except BaseException as error:
        return Failure.of(error), []
    return (packed, state), descriptors
