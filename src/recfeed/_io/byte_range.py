"""Where a sample's bytes are, in the form that the core reads."""

from __future__ import annotations

import os
from collections.abc import Callable
from itertools import repeat
from typing import Any, NamedTuple, TypeAlias

from recfeed._core._native import Status
from recfeed._io import File, Storage, is_url

# | what               | 0          | 1                       | 2                        |
# | a record           | its file   | its offset              | the file's `identity`    |
# | a record at a URL  | its file   | its offset              | its likely bytes, or 0   |
# | a span             | its file   | image's and label's     | the file's `identity`    |
# |                    |            | offset and count        |                          |
# | a file             | path, URL  | WHOLE_FILE              | None                     |
# | an image in memory | the bytes  | IN_MEMORY               | a span's label, or None  |
# | a record in memory | the bytes  | -3, from the core       | None                     |
# | the same as stored | the bytes  | FRAMES                  | offset, the file's size  |
# | a failed read      | b""        | FAILED                  | a status and two figures |
#
# Then come the .seek file or None, and the sample's row in it; or its entry, and ENTRY_IN_MEMORY.
# A file is its `File.core`. What is at a URL must be moved into memory before the core sees it.
ByteRange: TypeAlias = tuple[Any, Any, Any, Any, int]
WHOLE_FILE, IN_MEMORY, FRAMES, FAILED = -1, -2, -4, -5
ENTRY_IN_MEMORY = -1

NOWHERE: ByteRange = (b"", IN_MEMORY, None, None, 0)


class Address(NamedTuple):
    """A file at a URL, of which nothing is known yet."""

    storage: Storage
    url: str


def in_memory(encoded: Any) -> ByteRange:
    return (encoded if type(encoded) is bytes else bytes(memoryview(encoded))), *NOWHERE[1:]


def failed(status: Status, figure: int) -> ByteRange:
    return b"", FAILED, (status, figure, 0), None, 0


def records_in(
    file: File,
    offsets: list[int],
    seek: Any,
    rows: list[int],
    ends: Callable[[], list[int]] | None = None,
) -> list[ByteRange]:
    """`ends` gives where each record ends at the latest. Only a file at a URL asks for that."""
    known: Any = repeat(file.identity or 0)
    if file.identity is None and ends is not None:
        known = [max(end - offset, 0) for offset, end in zip(offsets, ends(), strict=True)]
    return list(zip(repeat(file.core), offsets, known, repeat(seek), rows))


def span_in(
    file: File,
    offset: int,
    count: int,
    seek: Any = None,
    row: int = 0,
    label: tuple[int, int] = (0, 0),
) -> ByteRange:
    """An image that is stored as it is inside a larger file, and the span of its label there."""
    return file.core, (offset, count, *label), file.identity, seek, row


def whole_files(
    storage: Storage, paths: list[bytes], seek: Any, rows: list[int]
) -> list[ByteRange]:
    """`paths` are absolute, or URLs."""
    files = [
        path if path[:1] == b"/" or not is_url(url := os.fsdecode(path)) else Address(storage, url)
        for path in paths
    ]
    return list(zip(files, repeat(WHOLE_FILE), repeat(None), repeat(seek), rows))


def any_remote(places: list[ByteRange]) -> bool:
    """Asked for every chunk. A generator would take twice as long."""
    for file, _, _, seek, _ in places:
        if type(file) is not bytes or (seek is not None and type(seek) is not bytes):
            return True
    return False


def held_bytes(places: list[ByteRange]) -> int:
    return sum(len(place[0]) for place in places if type(place[0]) is bytes)
