"""A file that is read by ranges, as a stream."""

from __future__ import annotations

import io
import os
from typing import Any

from recfeed._io.file import File

_LEAST_BYTES, _MOST_BYTES = 1 << 16, 8 << 20
_STEP_BYTES = 2 << 20  # a seek forward by less still counts as reading in order


class RangeReader(io.RawIOBase):
    """Reads further ahead the longer it is read in order."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._at = self._start = 0
        self._held = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._file.size)[whence], 0)
        return self._at

    def readall(self) -> bytes:
        data = self._file.read(self._at)
        self._at += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._file.size:
            return 0
        if not 0 <= (skipped := self._at - self._start) < len(self._held):
            goes_on = 0 <= skipped < len(self._held) + _STEP_BYTES
            ahead = min(max(4 * len(self._held) * goes_on, _LEAST_BYTES), _MOST_BYTES)
            self._held, self._start = self._file.read(self._at, max(ahead, len(buffer))), self._at
            skipped = 0
        part = memoryview(self._held)[skipped : skipped + len(buffer)]
        buffer[: len(part)] = part
        self._at += len(part)
        return len(part)
