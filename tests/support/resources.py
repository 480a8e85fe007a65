"""Counts the processes, threads, descriptors and shared memory that loaders hold."""

import contextlib
import gc
import threading
from pathlib import Path

import psutil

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
    """Python's, and where the system shows their names the engine's too."""
    names = [thread.name for thread in threading.enumerate()]
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            names += [text] if (text := name.read_text()) == "recfeed-engine\n" else []
    return sum(name.startswith("recfeed") for name in names)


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
