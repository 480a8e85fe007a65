"""The files that this process has open, which on POSIX its workers inherit."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from typing import NamedTuple

from recfeed._core.system import IS_LINUX, memory

if sys.platform != "win32":
    import fcntl

_LISTING = "/proc/self/fd" if sys.platform == "linux" else "/dev/fd"


class OpenFile(NamedTuple):
    descriptor: int
    offset: int
    inode: int


def path_of(descriptor: int) -> str | None:
    """Where the file is now, if the system says."""
    with contextlib.suppress(OSError):
        if sys.platform == "darwin":
            return os.fsdecode(
                fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).split(b"\0")[0]
            )
        elif sys.platform == "linux":
            return os.readlink(f"{_LISTING}/{descriptor}")
    return None


def _mode_of(descriptor: int) -> int:
    if sys.platform == "win32":
        raise OSError("Windows does not say")
    else:
        return fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)


def readable_files() -> list[OpenFile]:
    """The regular files that are open for reading, as far as they can be listed."""
    logs = set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            logs.add(os.fstat(descriptor)[1:3])
    found = []
    can_list = sys.platform != "win32" and os.path.isdir(_LISTING)
    for descriptor in map(int, os.listdir(_LISTING) if can_list else ()):
        with contextlib.suppress(OSError):  # such as the listing's own, which is closed by now
            status = os.fstat(descriptor)
            is_read = not _mode_of(descriptor) & os.O_WRONLY and status[1:3] not in logs
            is_ours = memory.is_ours(path_of(descriptor) or "")
            if descriptor > 2 and stat.S_ISREG(status.st_mode) and is_read and not is_ours:
                found.append(
                    OpenFile(descriptor, os.lseek(descriptor, 0, os.SEEK_CUR), status.st_ino)
                )
    return found


def take_own_offsets(files: list[OpenFile]) -> None:
    """In a worker that has inherited those descriptors."""
    for descriptor, offset, inode in files:
        try:
            if os.fstat(descriptor).st_ino != inode:
                continue
            mode = _mode_of(descriptor)
        except OSError:  # another thread closed it before the worker started
            continue
        try:
            own = os.open(_way_to(descriptor), mode)
        except OSError:
            # Reading must fail, rather than race. The number stays taken.
            own = os.open(os.devnull, os.O_WRONLY)
        with contextlib.suppress(OSError):
            os.lseek(own, offset, os.SEEK_SET)
        os.dup2(own, descriptor, inheritable=False)
        os.close(own)


def _way_to(descriptor: int) -> str:
    if IS_LINUX:
        return f"{_LISTING}/{descriptor}"  # which finds even a file that has been removed
    # Elsewhere that would share the offset.
    path = path_of(descriptor)
    if path is None or not os.path.samestat(os.stat(path), os.fstat(descriptor)):
        raise FileNotFoundError
    return path
