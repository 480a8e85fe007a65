"""The ways to start a worker process, and a handle on one."""

from __future__ import annotations

import contextlib
import json
import multiprocessing
import os
import socket
import subprocess
import sys
import weakref
from collections.abc import Sequence
from typing import Any

from recfeed._core import system
from recfeed._core.errors import ConfigError
from recfeed._core.system import fork_server, processes, sockets
from recfeed._core.system.descriptors import OpenFile, readable_files
from recfeed._loader.workers import child, template
from recfeed._loader.workers.payload import WorkerPayload

_BOOTSTRAP = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from recfeed._loader.workers.{0} import {1}; {1}()"
)
# There is a worker for each core already.
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)

_parent_ends: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_parent_ends() -> None:
    """A worker lives while its lifeline is open, so no other child may hold that."""
    for end in list(_parent_ends):
        end.close()


system.at_fork(after_in_child=_close_parent_ends)


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """The parent's end, which does not block, and the other."""
    ours, theirs = sockets.pair()
    ours.setblocking(False)
    _parent_ends.add(ours)
    return ours, theirs


class Handle:
    """A `subprocess.Popen` or a `multiprocessing.Process`."""

    def __init__(self, process: Any) -> None:
        self._process = process
        self.pid: int = process.pid
        self._family = processes.Family(self.pid)

    def exit_code(self) -> int | None:
        process = self._process
        code: int | None = (
            process.poll() if isinstance(process, subprocess.Popen) else process.exitcode
        )
        return code

    def kill(self) -> None:
        """Also what the worker has started, such as a decoder that hangs."""
        self._family.kill()
        self._process.kill()

    def reap(self, limit_s: float = processes.REAPING_S) -> int | None:
        process = self._process
        if isinstance(process, subprocess.Popen):
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(limit_s)
            return process.returncode
        # Its pipes close with the object. `close` would trip multiprocessing's exit handler.
        process.join(limit_s)
        return self.exit_code()


AnyHandle = Handle | fork_server.ForkedWorker


class Launcher:
    """Starts workers in one of `multiprocessing`'s contexts, which passes them the program."""

    known: Sequence[Any] = ()

    def __init__(self, program: child.Program, context: Any, shared: Sequence[int]) -> None:
        self.descriptors = shared  # for the init
        self._program = program
        self._context: Any = context or multiprocessing.get_context("fork")
        self._forks = self._context.get_start_method() == "fork"

    def files(self) -> list[OpenFile]:
        """Those that a worker started now would inherit."""
        return readable_files() if self._forks else []

    def start(self, end: socket.socket, lifeline: socket.socket, files: Sequence[Any]) -> AnyHandle:
        arguments = (end, lifeline, self._program)
        process = self._context.Process(target=child.main, args=arguments, daemon=True)
        # A fork server that started now would stay deaf, and so would all that it starts later.
        has_server = self._context.get_start_method() == "forkserver"
        with contextlib.nullcontext() if has_server else processes.sigint_blocked():
            process.start()
        return Handle(process)

    def close(self) -> None:
        pass


class FreshLauncher(Launcher):
    """Starts new interpreters. They never import the main script, so it needs no guard.

    On Linux, several workers that need large libraries are forked from one such interpreter.
    """

    def __init__(
        self, program: child.Program, parts: list[Any], shared: Sequence[int], count: int
    ) -> None:
        if child.is_loading_payload:
            raise ConfigError(
                "A module that the workers import starts a loader as it is imported, which would "
                "start workers without end. Move that into a function, or pass isolation='fork'."
            )
        self._payload = WorkerPayload(program, parts)
        self.known = self._payload.known
        self.descriptors = [*shared, self._payload.descriptor]
        self._folder = os.getcwd()
        self._path = json.dumps([entry for entry in sys.path if isinstance(entry, str)])
        self._environment = {**dict.fromkeys(_THREAD_LIMITS, "1"), **os.environ}
        can_share = system.IS_LINUX and count > 1
        self._libraries = template.libraries_behind(self._payload.code) if can_share else []
        self._template: fork_server.ForkServer | None = None

    def files(self) -> list[OpenFile]:
        return readable_files()

    def start(self, end: socket.socket, lifeline: socket.socket, files: Sequence[Any]) -> AnyHandle:
        if self._libraries:
            try:
                return self._fork(end, lifeline, files)
            except ConnectionError:  # the template has died, so workers start by themselves
                self._libraries = []
        return self._run(_BOOTSTRAP.format("child", "fresh"), [], [end, lifeline], files)

    def close(self) -> None:
        self._payload.close()
        server, self._template = self._template, None
        if server:
            server.close()

    def _fork(self, end: socket.socket, lifeline: socket.socket, files: Sequence[Any]) -> AnyHandle:
        if self._template is None:
            (requests, theirs), (own_lifeline, their_lifeline) = socket_pair(), socket_pair()
            with theirs, their_lifeline:
                code = _BOOTSTRAP.format("template", "main")
                handle = self._run(code, self._libraries, [theirs, their_lifeline], files)
            self._template = fork_server.ForkServer(handle, requests, own_lifeline)
        status, theirs = socket_pair()
        with theirs, contextlib.ExitStack() as on_failure:
            on_failure.enter_context(status)
            self._template.request(end, lifeline, theirs)
            on_failure.pop_all()
        return fork_server.ForkedWorker(status)

    def _run(
        self, code: str, extra: Sequence[str], ends: Sequence[socket.socket], files: Sequence[Any]
    ) -> Handle:
        arguments = ["-c", code, self._path, *extra]
        # The user's code may hold a file by its bare descriptor. Such a file may be closed by
        # another thread at any moment, and the worker then starts without any.
        for inherited in ([file.descriptor for file in files], []):
            try:
                process = processes.start_python(
                    arguments, ends, inherited, self._folder, self._environment
                )
            except OSError:
                if not inherited:
                    raise
            else:
                break
        return Handle(process)
