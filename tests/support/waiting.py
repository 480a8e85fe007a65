"""Waits for events, so that no test depends on how fast the machine is."""

import contextlib
import os
import threading
from time import monotonic, sleep

import psutil

from support.resources import workers

# The longest wait for something that must happen. It only guards against hangs.
HANG_S = 60


def eventually(condition):
    """The first true result of `condition()`, or its last false one after `HANG_S`."""
    deadline = monotonic() + HANG_S
    while not (outcome := condition()) and monotonic() < deadline:
        sleep(0.01)
    return outcome


def has_ended(process_id):
    try:
        return psutil.Process(process_id).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def are_blocked(thread_ids):
    """Whether all these threads are asleep, and stay so between two looks. Linux only.

    A thread that is only waiting for a processor is not asleep, and one that is waiting for the
    GIL wakes every few milliseconds.
    """

    def look():
        threads = map(psutil.Process, thread_ids)
        return [(thread.status(), thread.num_ctx_switches()) for thread in threads]

    try:
        before = look()
        sleep(0.03)
        return look() == before and all(status == psutil.STATUS_SLEEPING for status, _ in before)
    except psutil.NoSuchProcess:
        return False


def is_blocked(process_id):
    """Whether every thread of the process is blocked."""
    return are_blocked([thread.id for thread in psutil.Process(process_id).threads()])


class BlockedClock:
    """A mock of `time.monotonic` that stands still while any worker process is running.

    On a busy machine a valid sample can overrun a short `timeout_s`, because its worker waits for
    a processor. By this clock, time passes only while the workers sleep or are stopped.
    """

    SHORTEST_STEP_S, LONGEST_STEP_S = 0.02, 0.15

    def __init__(self):
        self._process_id, self._lock = os.getpid(), threading.Lock()
        self._now = self._looked_at = monotonic()

    def __call__(self):
        if os.getpid() != self._process_id:  # in a forked worker
            return monotonic()
        # It must not wait for the lock: a finalizer may ask the time while its thread holds that.
        if self._lock.acquire(blocking=False):
            try:
                self._advance()
            finally:
                self._lock.release()
        return self._now

    def _advance(self):
        passed_s = monotonic() - self._looked_at
        if passed_s >= self.SHORTEST_STEP_S:
            self._looked_at += passed_s
            busy = {psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP}
            with contextlib.suppress(psutil.NoSuchProcess):
                if not any(worker.status() in busy for worker in workers()):
                    self._now += min(passed_s, self.LONGEST_STEP_S)
