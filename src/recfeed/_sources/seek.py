"""The `.seek` file: a checksum and a seek table for each sample.

The native core makes and reads the entries; this is the file around them.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable

import numpy as np

from recfeed._core.errors import FormatError
from recfeed._io import File, Storage

MAGIC = b"RFSEEK\r\n"
VERSION = 2  # a file with no PNG's table is written as version 1
MAX_ENTRY_BYTES = 1 << 27  # as in the core

_HEADER = struct.Struct("<8sIIQ")  # magic, version, zero, number of entries
_ENTRY_HEADER = 12
_PNG_TABLE = b"\x89PNG"


def bounds_at(row: int) -> int:
    """Where the start and the end of that row's entry are stored."""
    return _HEADER.size + 8 * row


def write(path: str, count: int, entries: Iterable[bytes], storage: Storage | None = None) -> None:
    """Write `count` entries, in the order of the source. An empty one stands for none."""
    bounds = np.empty(count + 1, "<u8")
    bounds[0] = end = _HEADER.size + bounds.nbytes
    version = 1
    with (storage or Storage()).writing(path) as file:
        file.seek(end)
        for row, entry in zip(range(1, count + 1), entries, strict=True):
            bounds[row] = end = end + file.write(entry)
            if entry.startswith(_PNG_TABLE, _ENTRY_HEADER):
                version = 2
        file.seek(0)
        file.write(_HEADER.pack(MAGIC, version, 0, count))
        file.write(bounds.data)


def read_count(file: File) -> int:
    """The number of entries. The error's text ends a sentence that starts with the path."""
    path, size, header = file.path, file.size, file.read(0, _HEADER.size)
    magic, version, zero, count = _HEADER.unpack(header.ljust(_HEADER.size, b"\xff"))
    if magic == MAGIC and version > VERSION and len(header) == _HEADER.size:
        raise FormatError(f"{path} has format version {version}, which needs a newer recfeed.")
    if (
        (magic, zero) != (MAGIC, 0)
        or not 1 <= version <= VERSION
        or size < _HEADER.size + 8 * (count + 1)
    ):
        raise FormatError(f"{path} is damaged, or is not a .seek file.")
    return int(count)
