"""The lines and fields of text files, and many strings held in little memory."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from recfeed._io import File, read_listing


def unquoted(field: bytes) -> bytes:
    """Spreadsheets put quotes around text."""
    field = field.strip(b" ")
    if len(field) > 1 and field.startswith(b'"') and field.endswith(b'"'):
        return field[1:-1].replace(b'""', b'"')
    return field


def lines_of(file: File) -> list[str]:
    """Those that are not blank, without the spaces or quotes around them."""
    rows = (unquoted(row.strip()) for row in read_listing(file).split(b"\n"))
    return [os.fsdecode(row) for row in rows if row]


class Strings:
    """Byte strings in two arrays: a list of millions would cost four times the memory."""

    def __init__(self, strings: Iterable[bytes]) -> None:
        parts = list(strings)
        self._bytes = np.frombuffer(b"".join(parts), np.uint8)
        self._bounds = np.zeros(len(parts) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, parts), np.int64, len(parts)), out=self._bounds[1:])

    @classmethod
    def terminated(cls, text: bytes, end: bytes = b"\0") -> Strings:
        """From strings that are each followed by the byte `end`."""
        strings = cls(())
        ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(end))
        strings._bytes = np.frombuffer(text.replace(end, b""), np.uint8)
        strings._bounds = np.concatenate([[0], ends - np.arange(len(ends))], dtype=np.int64)
        return strings

    @classmethod
    def of(cls, data: NDArray[np.uint8], bounds: NDArray[np.int64]) -> Strings:
        """In the memory of `data`. `bounds` has each string's start, and then the last end."""
        strings = cls(())
        strings._bytes, strings._bounds = data[bounds[0] : bounds[-1]], bounds - bounds[0]
        return strings

    def replaced(self, old: bytes, new: bytes) -> Strings:
        """With one byte in place of another."""
        return self.of(
            np.where(self._bytes == ord(old), np.uint8(ord(new)), self._bytes), self._bounds
        )

    def filled(self) -> NDArray[np.intp]:
        """The positions of those that are not empty."""
        return np.flatnonzero(np.diff(self._bounds))

    def between(self, start: int, stop: int) -> Strings:
        """Those strings, in the same memory."""
        return self.of(self._bytes, self._bounds[start : stop + 1])

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> bytes:
        return self._bytes[self._bounds[index] : self._bounds[index + 1]].tobytes()

    def arrays(self) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        """For the core: the bytes, and where each string starts and ends in them."""
        return self._bytes, self._bounds

    def holding(self, part: bytes) -> Iterator[bytes]:
        """The strings in which `part` starts."""
        for found in re.finditer(re.escape(part), self._bytes.data):
            yield self[int(np.searchsorted(self._bounds, found.start(), "right")) - 1]

    def any_holds(self, byte: bytes) -> bool:
        return bool((self._bytes == ord(byte)).any())

    def take(self, indices: list[int]) -> list[bytes]:
        rows, data = np.array(indices, np.int64), self._bytes.data
        bounds = zip(self._bounds[rows].tolist(), self._bounds[rows + 1].tolist(), strict=True)
        return [data[start:stop].tobytes() for start, stop in bounds]
