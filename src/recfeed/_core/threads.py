"""Python threads, and waits for them that Ctrl-C and `close()` can always end."""

from __future__ import annotations

import atexit
import contextlib
import contextvars
import functools
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from typing import Any, TypeAlias, TypeVar

from recfeed._core.errors import ConfigError, RecfeedError

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

# `on_threads` with its workers given, or Ray's tasks. The function must be pure and picklable.
# Closing the generator drops the jobs that have not started.
Runner: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Generator[Any, None, None]]
Progress: TypeAlias = Callable[[int, int], object]  # of the samples done, and their total

_TICK_S = 0.05
_ENDING_S = 2
_CLOSING_S = 10  # a thread needs only to end its task, unless its storage has hung
_READER = "recfeed-read"

_is_unwanted: contextvars.ContextVar[Callable[[], bool]] = contextvars.ContextVar("is_unwanted")


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C and SIGTERM back until the end. Python swallows what their handlers raise in the
    hooks of a fork, and in a start it leaves a thread or a process that nobody knows of."""
    with _held_back(signal.SIGTERM), _held_back(signal.SIGINT):
        yield


@contextlib.contextmanager
def _held_back(number: int) -> Iterator[None]:
    handler = signal.getsignal(number)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    heard: list[Any] = []
    signal.signal(number, lambda *arguments: heard.append(arguments))
    try:
        yield
    finally:
        signal.signal(number, handler)
        if heard:
            handler(*heard[0])


def require_wanted() -> None:
    """Raise on a thread of a pool that has been closed. Such a thread does not hear Ctrl-C."""
    if _is_unwanted.get(bool)():
        raise RecfeedError("A read was given up, since its result is no longer wanted.")


def wait_for(future: Future[Any], is_unwanted: Callable[[], bool]) -> None:
    """Until it is done or unwanted. An interrupt leaves it running."""
    # A Ctrl-C at the wrong moment would leave the lock of the future's own wait held.
    done = threading.Lock()
    done.acquire()
    future.add_done_callback(lambda _: done.release())
    while not done.acquire(timeout=_TICK_S):
        if is_unwanted():
            return


def result_of(future: Future[_Result]) -> _Result:
    try:
        while not future.done():
            wait_for(future, _is_unwanted.get(bool))
            require_wanted()
        return future.result()
    finally:
        future.cancel()


class DaemonPool:
    """Up to `count` threads, which start when there is work.

    The interpreter waits at its exit for the threads of a `ThreadPoolExecutor`, and a read from a
    dead mount never returns.

    Args:
        name: of the threads. Those of a named pool stay until `close`, and others end when idle.
    """

    def __init__(self, count: int, name: str | None = None) -> None:
        self._count, self._name = count, name
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._queue: queue.SimpleQueue[Callable[[], Any] | None] = queue.SimpleQueue()
        self._is_closed = False

    def run(self, task: Callable[[], Any]) -> None:
        """Have a thread call `task`, which must not raise. A closed pool drops it."""
        with self._lock:
            if self._is_closed:
                return
            self._queue.put(task)
            if len(self._threads) < self._count:
                name = f"{self._name}-{len(self._threads)}" if self._name else _READER
                thread = threading.Thread(target=self._serve, name=name, daemon=True)
                with uninterrupted():
                    thread.start()
                    self._threads.append(thread)
        if self._is_closed:  # meanwhile, by a signal handler or another thread
            self.close()

    def submit(self, function: Callable[..., _Result], *arguments: Any) -> Future[_Result]:
        """The function runs in a copy of the caller's context variables."""
        future: Future[_Result] = Future()
        context, is_unwanted = contextvars.copy_context(), _is_unwanted.get(bool)
        context.run(_is_unwanted.set, lambda: self._is_closed or is_unwanted())
        self.run(functools.partial(context.run, _settle, future, function, arguments))
        return future

    def close(self, patience_s: float = _CLOSING_S) -> None:
        """Drop the tasks that have not started, and wait that long for the others."""
        self._is_closed = True
        threads = self._threads.copy()
        for _ in threads:
            self._queue.put(None)
        # The garbage collector may call this on one of the threads, which others may wait for.
        if threading.current_thread() not in threads and not self._lock.locked():
            deadline = time.monotonic() + patience_s
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))

    def _serve(self) -> None:
        token = _is_unwanted.set(lambda: self._is_closed)
        while (task := self._next_task()) is not None:
            if not self._is_closed:
                task()
            del task  # an idle thread must keep nothing alive
        _is_unwanted.reset(token)  # from Python 3.14 on, a thread's context outlives it

    def _next_task(self) -> Callable[[], Any] | None:
        if self._name:
            return self._queue.get()
        with self._lock:
            if not self._queue.empty():
                return self._queue.get()
            self._threads.remove(threading.current_thread())
            return None


def _settle(future: Future[Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)


@atexit.register
def _let_readers_end() -> None:
    """A thread that the core calls back while Python is shutting down aborts the process."""
    deadline = time.monotonic() + _ENDING_S
    for thread in threading.enumerate():
        if thread.name == _READER:
            thread.join(max(deadline - time.monotonic(), 0))


def on_threads(
    function: Callable[[_Job], _Result],
    jobs: Iterable[_Job],
    workers: int,
    patience_s: float = 3600,
) -> Generator[_Result, None, None]:
    """`function` of each job, in their order. Only a few results are made ahead.

    With no workers the calling thread does it all. The first job to fail ends the rest, and those
    that are running get `patience_s` to end.
    """
    if not workers:
        yield from map(function, jobs)
        return
    pool = DaemonPool(workers, "recfeed" if patience_s else None)
    running: deque[Future[_Result]] = deque()
    try:
        for job in jobs:
            running.append(pool.submit(function, job))
            if len(running) > (2 if patience_s else 4) * workers:
                yield result_of(running.popleft())
        while running:
            yield result_of(running.popleft())
    finally:
        pool.close(patience_s)


def in_parallel(
    function: Callable[[_Job], _Result], jobs: Iterable[_Job], count: int
) -> list[_Result]:
    """For work that waits on storage. A thread that hangs there is left behind."""
    return list(on_threads(function, jobs, count, patience_s=0))


def advancing(progress: Progress | None, total: int) -> Callable[[int], None]:
    """A function to call with each number of samples done, which tells the user's `progress`."""
    if progress is not None and not callable(progress):
        raise ConfigError(f"progress={progress!r} must be a function of (done, total).")
    done = 0

    def advance(count: int) -> None:
        nonlocal done
        done += count
        if progress is not None:
            progress(done, total)

    return advance
