"""Moves samples that are at URLs into memory, with all their requests under way at once."""

from __future__ import annotations

import errno
import struct
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import Future

from recfeed._core._native import MAX_ENCODED_BYTES, Status
from recfeed._io import MissingFileError
from recfeed._io.byte_range import (
    ENTRY_IN_MEMORY,
    FRAMES,
    IN_MEMORY,
    Address,
    ByteRange,
    failed,
)
from recfeed._io.client import all_of, start
from recfeed._io.remote import OversizedError, RemoteFile
from recfeed._sources import seek
from recfeed._sources.recordio.rec import MAGIC

# Of a record's first request: where nothing is known of its length, and at most, since an index
# need not list every record.
_GUESS_BYTES, _MOST_BYTES = 1 << 17, 2 << 20
_SPARE_BYTES = 12  # a frame's header; or the next one's magic word, which the core looks for
_DAMAGED_ENTRY = b"\0"
_BOUNDS = struct.Struct("<QQ")


def download(places: list[ByteRange], limit: int, counts: Counter[str]) -> Future[list[ByteRange]]:
    """Only the first `limit` bytes of each are wanted. `counts` is added to until it is done."""
    for where in {
        place[field] for place in places for field in (0, 3) if type(place[field]) is not bytes
    }:
        if isinstance(where, Address):
            where.storage.remote(where.url).connect(where.url)
        elif isinstance(where, RemoteFile):
            where.remote.connect(where.url)
    return start(_Download(places, limit, counts).run())


class _Download:
    def __init__(self, places: list[ByteRange], limit: int, counts: Counter[str]) -> None:
        self._places = places
        self._limit = limit
        self._is_whole = limit > MAX_ENCODED_BYTES
        self._counts = counts
        self._held = list(places)
        self._entries: dict[int, bytes] = {}

    async def run(self) -> list[ByteRange]:
        places, held = self._places, self._held
        files = [self._file(slot) for slot, place in enumerate(places) if type(place[0]) is Address]
        parts = [self._parts(*group) for group in self._by_file(0)]
        entries = [self._read_entries(*group) for group in self._by_file(3) if self._is_whole]
        await all_of([*files, *parts, *entries])
        for slot, place in enumerate(places):
            in_seek = place[3:]
            if type(place[3]) is RemoteFile:
                in_seek = self._entries.get(slot), ENTRY_IN_MEMORY
            held[slot] = (*held[slot][:3], *in_seek)
        return held

    def _by_file(self, field: int) -> Iterable[tuple[RemoteFile, list[int]]]:
        groups: dict[RemoteFile, list[int]] = {}
        for slot, place in enumerate(self._places):
            if isinstance(file := place[field], RemoteFile):
                groups.setdefault(file, []).append(slot)
        return groups.items()

    async def _file(self, slot: int) -> None:
        storage, url = self._places[slot][0]
        try:
            data = await storage.remote(url).whole(
                url, self._limit, MAX_ENCODED_BYTES, self._counts
            )
            self._held[slot] = (data, IN_MEMORY, None, None, 0)
        except MissingFileError:
            self._held[slot] = failed(Status.os_error, errno.ENOENT)
        except OversizedError as error:
            self._held[slot] = failed(Status.oversized, error.args[0])

    async def _parts(self, file: RemoteFile, slots: list[int]) -> None:
        """Records and spans. Each asks for two spans, of which a record's second is empty."""
        wanted: dict[int, list[tuple[int, int]]] = {}
        for slot in slots:
            _, where, likely, *_ = self._places[slot]
            if type(where) is not tuple:
                count = min(likely or _GUESS_BYTES, _MOST_BYTES, self._limit) + _SPARE_BYTES
                wanted[slot] = [(where, count), (0, 0)]
            elif (most := max(where[1], where[3])) > MAX_ENCODED_BYTES:
                self._held[slot] = failed(Status.oversized, most)
            else:
                wanted[slot] = [(where[0], min(where[1], self._limit)), where[2:]]
        while wanted:
            spans = [span for pair in wanted.values() for span in pair]
            read = await file.remote.spans(file, spans, self._counts, keep=self._is_whole)
            asked, wanted = wanted, {}
            for (slot, ((offset, count), _)), data, label in zip(
                asked.items(), read[::2], read[1::2], strict=True
            ):
                if type(self._places[slot][1]) is tuple:
                    self._held[slot] = (data, IN_MEMORY, label, None, 0)
                elif (needed := _bytes_needed(data, file.size - offset, self._limit)) > count:
                    wanted[slot] = [(offset, max(needed, 2 * count)), (0, 0)]
                else:
                    self._held[slot] = (data, FRAMES, (offset, file.size), None, 0)

    async def _read_entries(self, file: RemoteFile, slots: list[int]) -> None:
        rows = [(seek.bounds_at(self._places[slot][4]), _BOUNDS.size) for slot in slots]
        spans = {}
        for slot, bounds in zip(
            slots, await file.remote.small(file, rows, self._counts), strict=True
        ):
            first, stop = _BOUNDS.unpack(bounds.ljust(_BOUNDS.size, b"\xff"))
            if first <= stop <= min(file.size, first + seek.MAX_ENTRY_BYTES):
                spans[slot] = first, stop - first
            else:
                self._entries[slot] = _DAMAGED_ENTRY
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
