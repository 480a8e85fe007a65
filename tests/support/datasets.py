"""Small Python data sets, and the faults that their samples can have. Workers import this."""

import ctypes
import os
import random
import signal
import sys
import threading
import time

import numpy as np


class Numbers:
    """Sample i is an array full of i, and i. It is large enough to travel in shared memory."""

    def __init__(self, count=24, size=3000, bad=(), accident=None, delay_s=0):
        self.count, self.size, self.delay_s = count, size, delay_s
        self.bad, self.accident = bad, accident

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        if index in self.bad:
            self.accident()
        if self.delay_s:
            time.sleep(self.delay_s)
        return np.full(self.size, index, np.int64), index


class Drawing(Numbers):
    """Each sample also holds a draw from every global generator that is there."""

    def __getitem__(self, index):
        image, _ = super().__getitem__(index)
        torch = sys.modules.get("torch") if getattr(self, "uses_torch", False) else None
        return image, np.array(
            [random.random(), np.random.rand(), torch.rand(1).item() if torch else 0]
        )


def raise_value_error():
    raise ValueError("the label file is missing")


class UnpicklableError(Exception):
    def __init__(self, first, second):
        super().__init__("it holds a lock")
        self.lock = threading.Lock()


def raise_unpicklable():
    raise UnpicklableError(1, 2)


def raise_stop_iteration():
    next(iter(()))


def call_sys_exit():
    sys.exit(3)


def segfault():
    signal.signal(signal.SIGSEGV, signal.SIG_DFL)  # without pytest's dump of the stack
    ctypes.string_at(0)


def abort():
    signal.signal(signal.SIGABRT, signal.SIG_DFL)
    os.abort()


def exit_at_once():
    os._exit(7)


def hang():
    time.sleep(3600)


def hang_holding_the_gil():
    ctypes.PyDLL(None).sleep(3600)
