"""Waiting for storage in such a way that Ctrl-C and `close()` always get through."""

from __future__ import annotations

import atexit
import contextvars
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

from recfeed._core.errors import ConfigError, RecfeedError

_T = TypeVar("_T")
_TICK_S = 0.05
_ENDING_S = 2
_NAME = "recfeed-read"

_is_unwanted: contextvars.ContextVar[Callable[[], bool]] = contextvars.ContextVar("is_unwanted")


def give_up_when(is_unwanted: Callable[[], bool]) -> None:
    """For a thread that works for another, and so does not hear Ctrl-C itself."""
    _is_unwanted.set(is_unwanted)


def require_wanted() -> None:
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


def result_of(future: Future[_T]) -> _T:
    try:
        while not future.done():
            wait_for(future, _is_unwanted.get(bool))
            require_wanted()
        return future.result()
    finally:
        future.cancel()


class DaemonPool:
    """Up to `count` threads, which live only while there is work.

    The interpreter waits at its exit for the threads of a `ThreadPoolExecutor`, and a read from a
    dead mount never returns.
    """

    def __init__(self, count: int) -> None:
        self._free = count
        self._lock = threading.Lock()
        self._queue: deque[tuple[Future[Any], Callable[[], Any]]] = deque()

    def submit(self, function: Callable[..., _T], *arguments: Any) -> Future[_T]:
        future: Future[_T] = Future()
        context = contextvars.copy_context()
        with self._lock:
            self._queue.append((future, lambda: context.run(function, *arguments)))
            starts = self._free > 0
            self._free -= starts
        if starts:
            threading.Thread(target=self._serve, name=_NAME, daemon=True).start()
        return future

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._free += 1
                    return
                future, call = self._queue.popleft()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(call())
                except BaseException as error:
                    future.set_exception(error)


@atexit.register
def _let_lanes_end() -> None:
    """A thread that the core calls back while Python is shutting down aborts the process."""
    deadline = time.monotonic() + _ENDING_S
    for thread in threading.enumerate():
        if thread.name == _NAME:
            thread.join(max(deadline - time.monotonic(), 0))


def in_parallel(function: Callable[[Any], _T], items: Sequence[Any], count: int) -> list[_T]:
    """`function` of each item, on `count` threads. The first item to fail ends the rest."""
    lanes, results = DaemonPool(count), []
    running: deque[Future[_T]] = deque()
    is_over = False

    def call(item: Any) -> _T:
        give_up_when(lambda: is_over)
        return function(item)

    try:
        for item in items:
            running.append(lanes.submit(call, item))
            if len(running) > 4 * count:
                results.append(result_of(running.popleft()))
        return results + list(map(result_of, running))
    finally:
        is_over = True
        for future in running:
            future.cancel()


_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

# `on_threads` with its workers given, or Ray's tasks. The function must be pure and picklable.
# Closing the generator drops the jobs that have not started.
Runner: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Generator[Any, None, None]]
Progress: TypeAlias = Callable[[int, int], object]  # of the samples done, and their total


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


def on_threads(
    function: Callable[[_Job], _Result], jobs: Iterable[_Job], workers: int
) -> Generator[_Result, None, None]:
    """With no workers the calling thread does it all. Only a few results are made ahead."""
    if not workers:
        yield from map(function, jobs)
        return
    running: deque[Future[_Result]] = deque()
    is_over = False
    pool = ThreadPoolExecutor(workers, "recfeed", give_up_when, (lambda: is_over,))
    try:
        for job in jobs:
            running.append(pool.submit(function, job))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        is_over = True
        pool.shutdown(cancel_futures=True)
