"""Writing so that a failure loses nothing."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import BinaryIO


class PendingFile:
    """A file that appears under its name only when it is committed."""

    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)
        folder, name = os.path.split(self._path)
        self._temporary = os.path.join(folder, f".{name[:64]}.{os.urandom(6).hex()}.tmp")
        try:
            self.file: BinaryIO = open(self._temporary, "xb")  # noqa: SIM115
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None

    def complete(self) -> None:
        """Put the bytes on the disk. This is the last step that a full disk can stop."""
        if not self.file.closed:
            self.file.flush()
            os.fsync(self.file.fileno())
            self.file.close()

    def commit(self) -> None:
        self.complete()
        os.replace(self._temporary, self._path)

    def discard(self) -> None:
        """Does nothing after `commit`."""
        with contextlib.suppress(OSError):
            self.file.close()
        with contextlib.suppress(OSError):
            os.unlink(self._temporary)

    def disown(self) -> None:
        """For a forked child, whose copy of the buffer would be written a second time."""
        self.file.raw.close()  # type: ignore[attr-defined]


@contextlib.contextmanager
def writing(path: str) -> Iterator[BinaryIO]:
    pending = PendingFile(path)
    try:
        yield pending.file
        pending.commit()
    finally:
        pending.discard()
