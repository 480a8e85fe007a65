"""Moves samples that are at URLs into memory, with all their requests under way at once."""

from __future__ import annotations

import asyncio
import errno
import struct
from collections import Counter
from concurrent.futures import Future
from typing import Any

from recfeed._core._native import MAX_ENCODED_BYTES, RangeKind, Status
from recfeed._io import MissingFileError
from recfeed._io.byte_range import Address, ByteRange, failed, in_memory
from recfeed._io.client import all_of, start, unlogged
from recfeed._io.remote import OversizedError, RemoteFile
from recfeed._io.zip.member import Member, MemberFile
from recfeed._sources import seek
from recfeed._sources.columns import Located
from recfeed._sources.recordio.rec import MAGIC
from recfeed._sources.zipped import unpacked

# Of a record's first request: where nothing is known of its length, and at most, since an index
# need not list every record.
_GUESS_BYTES, _MOST_BYTES = 1 << 17, 2 << 20
_SPARE_BYTES = 12  # a frame's header; or the next one's magic word, which the core looks for
_SNAPPY_GROWTH = 6  # the most stored bytes for a byte of output
_DAMAGED_ENTRY = b"\0"
_BOUNDS = struct.Struct("<QQ")

_Cell = tuple[int, int]  # a column's number in `Located`, and a row


def download(located: Located, limit: int, counts: Counter[str]) -> Future[Located]:
    """Only the first `limit` bytes of each image are wanted. `counts` grows until it is done."""
    ranges = {
        (column, row): own
        for column, listed in enumerate(located)
        for row, own in enumerate(listed or ())
        if own is not None
    }
    counts["slow_reads"] += max(len(listed or ()) for listed in located)
    named = (file for own in ranges.values() for file in (own.data, own.seek))
    files = (file.archive if isinstance(file, MemberFile) else file for file in named)
    for file in {file for file in files if type(file) is not bytes}:
        if isinstance(file, Address):
            file.storage.remote(file.url).connect(file.url)
        elif isinstance(file, RemoteFile):
            file.remote.connect(file.url)
    return start(_Download(ranges, limit, counts).run(located))


class _Download:
    def __init__(self, ranges: dict[_Cell, ByteRange], limit: int, counts: Counter[str]) -> None:
        self._ranges = ranges
        self._limit = limit
        self._is_whole = limit > MAX_ENCODED_BYTES
        self._counts = counts
        self._held = dict(ranges)
        self._entries: dict[_Cell, bytes] = {}

    async def run(self, located: Located) -> Located:
        if task := asyncio.current_task():
            unlogged(task)
        requests = []
        parts: dict[RemoteFile, list[_Cell]] = {}
        entries: dict[RemoteFile, list[_Cell]] = {}
        members: dict[Any, dict[_Cell, Member]] = {}
        for cell, own in self._ranges.items():
            if isinstance(own.data, Address):
                requests.append(self._read_file(cell, own.data))
            elif isinstance(own.data, MemberFile):
                members.setdefault(own.data.archive, {})[cell] = own.data.member
            elif isinstance(own.data, RemoteFile):
                parts.setdefault(own.data, []).append(cell)
            if isinstance(own.seek, RemoteFile) and self._is_whole:
                entries.setdefault(own.seek, []).append(cell)
        requests += [self._read_parts(*group) for group in parts.items()]
        requests += [self._read_members(*group) for group in members.items()]
        await all_of([*requests, *(self._read_entries(*group) for group in entries.items())])
        return [
            listed and [self._result((column, row)) for row in range(len(listed))]
            for column, listed in enumerate(located)
        ]

    def _result(self, cell: _Cell) -> ByteRange | None:
        if (own := self._ranges.get(cell)) is None:
            return None
        if isinstance(own.seek, RemoteFile):
            return self._held[cell]._replace(seek=None, entry=self._entries.get(cell))
        return self._held[cell]._replace(seek=own.seek, seek_row=own.seek_row)

    def _limit_of(self, cell: _Cell) -> int:
        return MAX_ENCODED_BYTES + 1 if cell[0] else self._limit

    async def _read_file(self, cell: _Cell, file: Address) -> None:
        remote, limit = file.storage.remote(file.url), self._limit_of(cell)
        try:
            data = await remote.whole(file.url, limit, MAX_ENCODED_BYTES, self._counts)
            self._held[cell] = in_memory(data)
        except MissingFileError:
            self._held[cell] = failed(Status.os_error, errno.ENOENT)
        except OversizedError as error:
            self._held[cell] = failed(Status.oversized, error.args[0])

    async def _read_parts(self, file: RemoteFile, cells: list[_Cell]) -> None:
        """Records and spans. A record that proves longer than expected is asked for again."""
        wanted: dict[_Cell, tuple[int, int]] = {}
        for cell in cells:
            own, limit = self._ranges[cell], self._limit_of(cell)
            if own.kind is RangeKind.record:
                count = min(own.count or _GUESS_BYTES, _MOST_BYTES, limit) + _SPARE_BYTES
                wanted[cell] = own.offset, count
            elif own.count > MAX_ENCODED_BYTES:
                self._held[cell] = failed(Status.oversized, own.count)
            elif own.snappy:
                wanted[cell] = own.offset, min(own.count, _SNAPPY_GROWTH * (own.snappy[1] + limit))
            else:
                wanted[cell] = own.offset, min(own.count, limit)
        while asked := wanted:
            spans, wanted = list(asked.values()), {}
            read = await file.remote.spans(file, spans, self._counts, keep=self._is_whole)
            for (cell, (offset, count)), data in zip(asked.items(), read, strict=True):
                if self._ranges[cell].kind is not RangeKind.record:
                    self._held[cell] = in_memory(data)._replace(snappy=self._ranges[cell].snappy)
                elif (needed := _bytes_needed(data, file.size - offset, self._limit)) > count:
                    wanted[cell] = offset, max(needed, 2 * count)
                else:
                    self._held[cell] = ByteRange(RangeKind.frames, data, offset, file.size)

    async def _read_members(self, file: RemoteFile, members: dict[_Cell, Member]) -> None:
        """Those of a zip. They are read whole, since only that can be checked."""
        spans = [(member.offset, member.extent) for member in members.values()]
        read = await file.remote.spans(file, spans, self._counts, keep=self._is_whole)
        contents = map(unpacked, members.values(), read)
        self._held.update(zip(members, await file.remote.off_loop(list, contents), strict=True))

    async def _read_entries(self, file: RemoteFile, cells: list[_Cell]) -> None:
        rows = [(seek.bounds_at(self._ranges[cell].seek_row), _BOUNDS.size) for cell in cells]
        spans = {}
        for cell, bounds in zip(
            cells, await file.remote.small(file, rows, self._counts), strict=True
        ):
            first, stop = _BOUNDS.unpack(bounds.ljust(_BOUNDS.size, b"\xff"))
            if first <= stop <= min(file.size, first + seek.MAX_ENTRY_BYTES):
                spans[cell] = first, stop - first
            else:
                self._entries[cell] = _DAMAGED_ENTRY
        read = await file.remote.spans(file, list(spans.values()), self._counts, keep=True)
        self._entries.update(zip(spans, read, strict=True))


def _bytes_needed(data: bytes, remaining: int, limit: int) -> int:
    """At least how far the core will read into a record that starts with `data`.

    It finds any damage by itself. `remaining` is the rest of the file, from the record on.
    """
    at = joined = 0
    while at + 8 <= len(data):
        word = int.from_bytes(data[at + 4 : at + 8], "little")
        length, is_last = word & MAX_ENCODED_BYTES, word >> 29 not in (1, 2)
        if data[at : at + 4] != MAGIC or at + 8 + length > remaining:
            return 0
        if joined + length > min(limit, MAX_ENCODED_BYTES):
            return at + 8 + min(limit - joined, length)
        at += 8 + length + -length % 4
        joined += length + 4
        if is_last:
            return min(at + 4, remaining)
    return min(at + 8, remaining)
