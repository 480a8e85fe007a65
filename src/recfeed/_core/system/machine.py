"""Which system this is, and what it lets a process use."""

from __future__ import annotations

import contextlib
import math
import os
import sys
import time
from collections.abc import Callable

from recfeed._core.errors import ConfigError

if sys.platform == "linux":
    import resource

_WANTED = os.environ.get("RECFEED_SYSTEM", "")
if _WANTED not in ("", "portable"):
    raise ConfigError(
        f"RECFEED_SYSTEM={_WANTED!r} is not known. Set it to 'portable', or unset it."
    )

# Whether to use what only Linux has. A test of `sys.platform` beside it is for mypy.
IS_LINUX: bool = sys.platform == "linux" and not _WANTED
CAN_FORK: bool = sys.platform != "win32"


def at_fork(**hooks: Callable[[], object]) -> None:
    """As `os.register_at_fork`."""
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def host_name() -> str:
    if sys.platform == "win32":
        return os.environ.get("COMPUTERNAME", "")
    else:
        return os.uname().nodename


def cores(*, of_parent: bool = False) -> int:
    """How many this process may run on. For its parent the answer is 0 if it is not known."""
    if sys.platform == "linux" and IS_LINUX:
        with contextlib.suppress(OSError):
            return len(os.sched_getaffinity(os.getppid() if of_parent else 0))
    return 0 if of_parent else os.cpu_count() or 1


def sleeps() -> int:
    """A count that rises when this thread waits, and not when it is only kept off the processor.
    Where the system does not say, it always rises."""
    if sys.platform == "linux" and IS_LINUX:
        return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    return time.perf_counter_ns()


def _words(name: str) -> list[str]:
    with open(f"/sys/fs/cgroup/{name}") as file:
        return file.read().split()


def core_quota() -> float:
    """The cores that a container may use, which can be far fewer than it sees."""
    versions = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])
    for files in versions if IS_LINUX else ():
        try:
            quota, period = (int(word) for name in files for word in _words(name))
        except (OSError, ValueError):
            continue
        if quota > 0 and period > 0:
            return quota / period
    return math.inf
