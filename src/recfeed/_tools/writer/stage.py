"""A hidden folder in which files are made, until all of them are whole."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator
from typing import BinaryIO

from recfeed._core import system
from recfeed._core.errors import ConfigError, printable
from recfeed._io import is_url

_LOCK = ".lock"


def require_disk(path: str) -> None:
    if is_url(path):
        raise ConfigError(f"{printable(path)} is a URL. Write to a disk, and copy from there.")


@contextlib.contextmanager
def staged(stage: str, goal: str) -> Iterator[str]:
    """Make the folder `stage`, and remove it at the end. `goal` names the work in an error.

    Its name is the same in every run, so that what a killed run left is cleared by the next.
    """
    with contextlib.suppress(FileExistsError):
        os.mkdir(stage)
    if os.path.islink(stage) or not os.path.isdir(stage):
        raise ConfigError(f"{printable(stage)} is in the way of {printable(goal)}. Remove it.")
    lock = os.open(os.path.join(stage, _LOCK), os.O_RDWR | os.O_CREAT | system.NO_FOLLOW, 0o666)
    try:
        _take(lock, goal)
        try:
            work = os.path.join(stage, "files")
            shutil.rmtree(work, ignore_errors=True)
            os.mkdir(work)
            yield work
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    finally:
        os.close(lock)
        # NFS and Windows keep a file that is still open, and so its folder.
        system.remove_closed(os.path.join(stage, _LOCK))
        with contextlib.suppress(OSError):
            os.rmdir(stage)


def _take(lock: int, goal: str) -> None:
    try:
        system.lock(lock, wait=False)
        is_taken = not os.fstat(lock).st_nlink  # by a run that has just ended
    except OSError as error:  # some cluster file systems have no locks
        is_taken = isinstance(error, BlockingIOError)
    if is_taken:
        raise ConfigError(
            f"{printable(goal)} is being written by another process. Wait for it, or use "
            "another name."
        )


def sync(file: BinaryIO) -> None:
    """Put the bytes on the disk. This is the last step that a full disk can stop."""
    file.flush()
    os.fsync(file.fileno())
