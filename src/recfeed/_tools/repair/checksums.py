"""What a `.seek` file knows of the records, whatever has become of their places."""

from __future__ import annotations

import struct
from array import array

import numpy as np

from recfeed._core.errors import FormatError
from recfeed._io import File
from recfeed._sources import seek
from recfeed._tools.writer.sets import Record


class Checksums:
    """Raises `FormatError` if any of the file is damaged, since it could then condemn a record."""

    def __init__(self, file: File) -> None:
        self.count = seek.read_count(file)
        bounds = np.frombuffer(file.read(seek.bounds_at(0), 8 * (self.count + 1)), "<i8")
        damaged = FormatError(f"{file.path} is damaged.")
        lengths = np.diff(bounds)
        if bounds[0] < 0 or bounds.max() > file.size or (lengths < 0).any():
            raise damaged
        known = array("Q")
        with file.open() as stream:
            stream.seek(int(bounds[0]))
            for entry in filter(None, map(stream.read, lengths.data)):
                if len(entry) < 12 or entry[:4] != _crc32c(entry[4:]):
                    raise damaged
                known.append(_fingerprint(entry))
        self._known = np.sort(np.frombuffer(known, np.uint64))

    def knows(self, entry: bytes) -> bool:
        """`entry` is a record's own, as it is now."""
        return self._holds(_fingerprint(entry), _fingerprint(entry))

    def knows_length(self, entry: bytes) -> bool:
        """Whether some record took as much room as this one."""
        padded = (_fingerprint(entry) >> 32) + 3 & ~3
        return self._holds(max(padded - 3, 0) << 32, padded << 32 | 0xFFFFFFFF)

    def _holds(self, low: int, high: int) -> bool:
        at = int(self._known.searchsorted(np.uint64(low)))
        return at < len(self._known) and int(self._known[at]) <= high


def _fingerprint(entry: bytes) -> int:
    length, checksum = struct.unpack_from("<II", entry, 4)
    return int(length << 32 | checksum)


def _crc32c(data: bytes) -> bytes:
    return Record.of(0, data).entry[8:12]
