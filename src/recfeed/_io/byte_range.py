"""Where some bytes of a sample are, in the form that the core reads."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from recfeed._core._native import RangeKind, Status
from recfeed._io.paths import is_url
from recfeed._io.storage import Storage

if TYPE_CHECKING:
    from recfeed._io.remote import RemoteFile
    from recfeed._io.zip.member import MemberFile


class Address(NamedTuple):
    """A file at a URL, of which nothing is known yet."""

    storage: Storage
    url: str


class ByteRange(NamedTuple):
    """native/io/byte_range.h describes the kinds. What is at a URL must be downloaded first.

    Attributes:
        data: the file's path, or for the kinds in memory the bytes themselves.
        count: the bytes of a span; the likely bytes of a record, or 0; for frames, the file's size.
        identity: by which the core sees that a record's or a span's file was replaced.
        seek, seek_row: the .seek file and the sample's row in it, unless `entry` has been read.
        problem: of a failed read, a status and two figures for its message.
        snappy: if the bytes are part of a snappy stream, the `SnappyPart` of native/io/snappy.h.
    """

    kind: RangeKind
    data: bytes | RemoteFile | Address | MemberFile
    offset: int = 0
    count: int = 0  # type: ignore[assignment]
    identity: tuple[int, int, int] | None = None
    seek: bytes | RemoteFile | None = None
    seek_row: int = 0
    entry: bytes | None = None
    problem: tuple[Status, int, int] | None = None
    snappy: tuple[int, int, int] | None = None


class Container(NamedTuple):
    """A local file that holds many samples, and its .seek file."""

    path: bytes
    identity: tuple[int, int, int] | None
    seek: bytes | None


def whole_file(storage: Storage, path: str, seek: Any = None, seek_row: int = 0) -> ByteRange:
    """`path` is absolute, or a URL."""
    file = Address(storage, path) if is_url(path) else os.fsencode(path)
    return ByteRange(RangeKind.file, file, seek=seek, seek_row=seek_row)


def in_memory(encoded: Any) -> ByteRange:
    data = encoded if type(encoded) is bytes else bytes(memoryview(encoded))
    return ByteRange(RangeKind.memory, data)


def failed(status: Status, figure: int = 0) -> ByteRange:
    return ByteRange(RangeKind.failed, b"", problem=(status, figure, 0))
