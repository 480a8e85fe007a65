"""Which cores this process may run on, and which of them it shares with the other ranks."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from recfeed._core import system


def cores(pid: int = 0) -> int:
    """How many a process may run on."""
    if sys.platform == "linux" and system.IS_LINUX:
        with contextlib.suppress(OSError):
            return len(os.sched_getaffinity(pid))
    return os.cpu_count() or 1


def launchers_cores(ranks: int) -> int | None:
    """Those of the process that started that many ranks, or None if it is not found.

    Wrapper scripts may stand between it and this process, pinned like this process. The launcher is
    the first ancestor that has more cores, or that has a child of one name for each rank.
    """
    own = cores()
    with contextlib.suppress(OSError):
        for child, parent in _lineage() if system.IS_LINUX else ():
            if cores(parent) > own or _namesakes(child, parent) >= ranks:
                return cores(parent)
    return None


def _lineage() -> Iterator[tuple[int, int]]:
    child, parent = os.getpid(), os.getppid()
    while parent:
        yield child, parent
        status = Path(f"/proc/{parent}/stat").read_bytes()
        child, parent = parent, int(status.rpartition(b")")[2].split()[1])


def _namesakes(child: int, parent: int) -> int:
    name, count = Path(f"/proc/{child}/comm").read_bytes(), 0
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        for pid in children.read_text().split():
            with contextlib.suppress(OSError):  # it has just ended
                count += Path(f"/proc/{pid}/comm").read_bytes() == name
    return count
