"""Data sets that misbehave, and ways to see what a loader leaves behind. Workers import this."""

import contextlib
import ctypes
import gc
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import psutil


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


_earlier = set()


def start_afresh():
    """Keep what other tests have left, such as servers and dropped loaders, out of the counts."""
    if workers() or own_threads():
        gc.collect()
        _earlier.update(workers())


def workers():
    return [
        child
        for child in set(psutil.Process().children()) - _earlier
        if "resource_tracker" not in _command(child) and "forkserver" not in _command(child)
    ]


def own_threads():
    return sum(thread.name.startswith("recfeed") for thread in threading.enumerate())


def _command(process):
    with contextlib.suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def holdings():
    """Processes, threads, descriptors and shared mappings."""
    gc.collect()
    with open("/proc/self/maps") as maps:
        mappings = sum("memfd:recfeed" in line or "recfeed-memory-" in line for line in maps)
    return len(workers()), threading.active_count(), psutil.Process().num_fds(), mappings


def no_more_than(before):
    return all(now <= then for now, then in zip(holdings(), before, strict=True))


def eventually(condition, limit_s=20):
    deadline = time.monotonic() + limit_s
    while not (outcome := condition()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return outcome


def is_at_rest(process_id):
    process = psutil.Process(process_id)
    before = process.cpu_times()
    time.sleep(0.2)
    return process.cpu_times() == before


def start_script(folder, text, prefix=(), **options):
    """Run `text` as a main script, with no guard, that can import the tests' modules."""
    script = folder / "script.py"
    script.write_text(textwrap.dedent(text))
    paths = [
        os.path.dirname(os.path.dirname(__file__)),
        *filter(None, [os.environ.get("PYTHONPATH")]),
    ]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.Popen(
        [*prefix, sys.executable, script],
        cwd=folder,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def run_script(folder, text, prefix=()):
    process = start_script(folder, text, prefix)
    try:
        out, err = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out.strip()
