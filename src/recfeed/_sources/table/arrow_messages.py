"""The messages of Arrow's IPC formats, for the places of their buffers, which pyarrow hides."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from recfeed._core.threads import require_wanted
from recfeed._io import File
from recfeed._sources.table.cells import Codec

FILE_MAGIC = b"ARROW1"
CONTINUATION = b"\xff" * 4

_RECORD_BATCH = 3  # as a message's kind
_PREFIX = 8  # of a message: `CONTINUATION` and the length of its metadata
_FIRST_READ = 1024  # of a message, which is usually all of its metadata
_MAX_METADATA_BYTES = 64 << 20
_ENTRY = struct.Struct("<qq")  # in a listing: where a batch's body is, and its metadata's length


class Batch(NamedTuple):
    """The lists are for all fields, depth first."""

    rows: int
    nodes: list[tuple[int, int]]  # the length and the number of nulls
    buffers: list[tuple[int, int]]  # the offset in the file, and the length
    variadic_counts: list[int]  # of the data buffers of each field of views
    codec: Codec
    end: int  # in the file


def list_batches(file: File, is_stream: bool) -> bytes:
    """The metadata of every record batch, in a form that `batches_in` takes."""
    found = _walk_stream(file) if is_stream else _follow_footer(file)
    return b"".join(_ENTRY.pack(body, len(metadata)) + metadata for body, metadata in found)


def batches_in(listing: bytes, file_size: int) -> Iterator[Batch]:
    at = 0
    while at < len(listing):
        body, length = _ENTRY.unpack_from(listing, at)
        start, at = at + _ENTRY.size, at + _ENTRY.size + max(length, 0)
        message = _Table.root(listing[start:at])
        header, end = message.table(2), body + message.number(3, "<Q")
        buffers = [(body + offset, count) for offset, count in header.structs(2, "<qq")]
        rows = header.number(0, "<q")
        if rows < 0 or not all(0 <= own <= own + count <= file_size for own, count in buffers):
            raise ValueError(f"the batch at byte {body} does not fit the file")
        codec = Codec.PLAIN
        if header.has(3):
            codec = (Codec.LZ4, Codec.ZSTD)[header.table(3).number(0, "B")]
        counts = [count for (count,) in header.structs(4, "<q")]
        yield Batch(rows, header.structs(1, "<qq"), buffers, counts, codec, end)


def _walk_stream(file: File) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at != file.size:
        require_wanted()
        data = file.read(at, _FIRST_READ)
        if len(data) < _PREFIX:
            raise ValueError(f"it ends at byte {file.size}, inside a batch")
        length = int.from_bytes(data[4:_PREFIX], "little")
        if not data.startswith(CONTINUATION) or length > _MAX_METADATA_BYTES:
            raise ValueError(f"no valid message is at byte {at}")
        if not length:
            return
        if _PREFIX + length > len(data):
            data = file.read(at, _PREFIX + length)
        message = _Table.root(metadata := data[_PREFIX : _PREFIX + length])
        body = at + _PREFIX + length
        if message.number(1, "B") == _RECORD_BATCH:
            yield body, metadata
        at = body + message.number(3, "<Q")


def _follow_footer(file: File) -> Iterator[tuple[int, bytes]]:
    end = file.size - len(FILE_MAGIC) - 4
    length = int.from_bytes(file.read(end, 4), "little")
    blocks = _Table.root(file.read(max(end - length, 0), length)).structs(3, "<QI4xQ")
    if sum(count for _, count, _ in blocks) > file.size:
        raise ValueError("its footer lists more than the file holds")
    read = file.read_many([(offset, count) for offset, count, _ in blocks])
    for (offset, count, _), data in zip(blocks, read, strict=True):
        yield offset + count, data[_PREFIX:]


class _Table:
    """A table of a FlatBuffer, whose fields are known by their numbers in Arrow's .fbs files."""

    def __init__(self, data: bytes, at: int) -> None:
        self._data, self._at = data, at
        vtable = at - struct.unpack_from("<i", data, at)[0]
        (length,) = struct.unpack_from("<H", data, vtable)
        self._places = dict(enumerate(struct.unpack_from(f"<{length // 2}H", data, vtable)[2:]))

    @classmethod
    def root(cls, data: bytes) -> _Table:
        return cls(data, struct.unpack_from("<I", data)[0])

    def has(self, field: int) -> bool:
        return bool(self._places.get(field))

    def number(self, field: int, form: str) -> int:
        if not self.has(field):
            return 0
        return int(struct.unpack_from(form, self._data, self._at + self._places[field])[0])

    def table(self, field: int) -> _Table:
        return _Table(self._data, self._target(field))

    def structs(self, field: int, form: str) -> list[Any]:
        if not self.has(field):
            return []
        start = self._target(field) + 4
        length = struct.unpack_from("<I", self._data, start - 4)[0] * struct.calcsize(form)
        return list(struct.iter_unpack(form, self._data[start : start + length]))

    def _target(self, field: int) -> int:
        return int(self._at + self._places[field] + self.number(field, "<I"))
