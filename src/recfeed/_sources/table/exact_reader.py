"""A file for pyarrow to read, which fetches no more than pyarrow asks for."""

from __future__ import annotations

import io
import os

from recfeed._io import File


class ExactReader(io.RawIOBase):
    def __init__(self, file: File) -> None:
        self._file, self._at = file, 0
        self._held: dict[tuple[int, int], bytes] = {}

    def prefetch(self, spans: list[tuple[int, int]]) -> None:
        """Read these (offset, count) at once, where pyarrow would wait for each in turn."""
        self._held = dict(zip(spans, self._file.read_many(spans), strict=True))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._file.size)[whence], 0)
        return self._at

    def read(self, size: int = -1) -> bytes:
        data = self._held.pop((self._at, size), None)
        if data is None:
            data = self._file.read(self._at, None if size < 0 else size)
        self._at += len(data)
        return data
