"""A process that forks workers on request and reports how each ends, and handles on both.

Only Linux uses it, where closing a worker's lifeline kills that worker.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import struct
from collections.abc import Callable
from typing import NoReturn, Protocol

from recfeed._core.system import processes, sockets

_NUMBER = struct.Struct("i")


class ForkedWorker:
    """The parent's handle on a worker that the server forks, once it has got that far."""

    def __init__(self, status: socket.socket) -> None:
        """The worker's id comes through `status`, and later its exit code."""
        self.pid = 0
        self._status = status
        self._code: int | None = None

    def exit_code(self) -> int | None:
        return self.reap(0)

    def kill(self) -> None:
        """Closing its lifeline does that. This only gives up on one that has not been forked."""
        self.reap(0)
        if not self.pid:
            self._status.close()

    def reap(self, limit_s: float = processes.REAPING_S) -> int | None:
        self.pid = self.pid or self._receive(limit_s) or 0
        if self.pid and self._code is None:
            self._code = self._receive(limit_s)
        if self._code is not None:
            self._status.close()
        return self._code

    def _receive(self, limit_s: float) -> int | None:
        if self._status.fileno() < 0 or not sockets.ready([self._status], [], limit_s):
            return None
        try:
            return int(_NUMBER.unpack(self._status.recv(_NUMBER.size))[0])
        except (OSError, struct.error):  # the server has died
            self._status.close()
            return None


class _Process(Protocol):
    def kill(self) -> None: ...
    def reap(self) -> int | None: ...


class ForkServer:
    """The parent's handle on a process that runs `serve`. It owns the parent's ends of the
    server's two sockets."""

    def __init__(self, process: _Process, requests: socket.socket, lifeline: socket.socket) -> None:
        self._process, self._requests, self._lifeline = process, requests, lifeline
        requests.setblocking(True)

    def request(self, end: socket.socket, lifeline: socket.socket, status: socket.socket) -> None:
        """Ask for a worker that has `end` and `lifeline`. The server reports on it to `status`.

        Raises:
            ConnectionError: if the server has died.
        """
        wire = sockets.Wire(self._requests, None)
        while not wire.send(memoryview(b"!"), [each.fileno() for each in (end, lifeline, status)]):
            pass  # too many descriptors are in flight, until the server takes some

    def close(self) -> None:
        self._process.kill()
        self._requests.close()
        self._lifeline.close()
        self._process.reap()


def serve(
    requests: socket.socket,
    lifeline: socket.socket,
    run: Callable[[socket.socket, socket.socket], NoReturn],
) -> None:
    """A request brings a worker's channel and lifeline, which `run` gets, and a status socket."""
    statuses: dict[int, socket.socket] = {}
    signals, signalled = sockets.pair()
    signalled.setblocking(False)
    signal.set_wakeup_fd(signalled.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        ready = sockets.ready([requests, signals], [], 3600)
        if signals.fileno() in ready:
            signals.recv(4096)
        if requests.fileno() in ready:
            message, descriptors, _, _ = socket.recv_fds(requests, 1, 3)
            if not message:
                return
            end, own_lifeline, status = (socket.socket(fileno=each) for each in descriptors)
            if not (worker := os.fork()):
                signal.set_wakeup_fd(-1)
                for other in requests, lifeline, signals, signalled, status, *statuses.values():
                    other.close()
                run(end, own_lifeline)
            end.close()
            own_lifeline.close()
            statuses[worker] = status
            with contextlib.suppress(OSError):
                status.send(_NUMBER.pack(worker))
        for worker in list(statuses):
            ended, code = os.waitpid(worker, os.WNOHANG)
            if ended:
                processes.Family(worker).kill()  # whatever it has started
                with contextlib.suppress(OSError), statuses.pop(worker) as status:
                    status.send(_NUMBER.pack(os.waitstatus_to_exitcode(code)))
