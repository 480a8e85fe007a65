"""The encoded images in a column of Parquet or Arrow files, as the core reads them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recfeed._core import _native, outside_faults
from recfeed._core._native import RangeKind, Status
from recfeed._core.errors import FormatError, SampleFault
from recfeed._io import in_parallel
from recfeed._io.byte_range import ByteRange, Container, failed, in_memory
from recfeed._sources.columns import Column, Ranges
from recfeed._sources.table.cells import DAMAGE, Cells, Codec, Shard, reading

KEPT_PAGE_BYTES = 512 << 20  # of unpacked pages, in each process
_PAGES_AT_ONCE = 8

# By file, version, column and offset, with the last one used at the end. Each step on it is atomic,
# since a lock could be held at a fork.
_pages: OrderedDict[tuple[Any, ...], pa.Buffer] = OrderedDict()


class Part(NamedTuple):
    """A column in one file, and the `core` of that file's .seek file or None."""

    shard: Shard
    name: str
    child: str | None
    cells: Cells
    seek: Any

    def page_cells(self) -> Cells:
        """One cell of each page that must be unpacked whole."""
        cells = self.cells[self.cells["codec"] > Codec.SNAPPY_PART]
        return cells[np.unique(cells["offset"], return_index=True)[1]]


class Encoded(Column):
    """The rows of all parts, one part after another.

    Attributes:
        page_bytes: the unpacked size of all pages that the core cannot read by itself.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts
        self._starts = np.cumsum([0, *(len(part.cells) for part in parts)])
        self.page_bytes = sum(int(part.page_cells()["unpacked"].sum()) for part in parts)
        self.is_remote = any(type(part.shard.file.core) is not bytes for part in parts)
        self.is_slow_to_locate = self.page_bytes > 0
        self.is_located_in_python = self.is_remote or self.is_slow_to_locate

    def __len__(self) -> int:
        return int(self._starts[-1])

    def ranges(self, rows: list[int]) -> Ranges:
        ranges: list[ByteRange | None] = [None] * len(rows)
        pages: dict[tuple[int, int], dict[int, int]] = {}
        for slot, (number, row) in enumerate(self._places(rows)):
            shard, _, _, cells, seek = self._parts[number]
            offset, stored, codec, _, *snappy = cells[row].item()
            if codec > Codec.SNAPPY_PART:
                pages.setdefault((number, offset), {})[slot] = row
            elif codec >= Codec.PLAIN and shard.file.identity is None:
                span = ByteRange(RangeKind.span, shard.file.core, offset, stored, None, seek, row)
                is_part = codec == Codec.SNAPPY_PART
                ranges[slot] = span._replace(snappy=tuple(snappy)) if is_part else span

        def take(page: tuple[int, int]) -> None:
            found = _from_page(self._parts[page[0]], list(pages[page].values()))
            for slot, own in zip(pages[page], found, strict=True):
                ranges[slot] = own

        try:
            in_parallel(take, pages, min(len(pages), _PAGES_AT_ONCE))
        except FormatError as error:  # of the store, or of a whole file
            outside_faults.marked(error)
            raise
        return ranges

    def fault(self, row: int, status: Status, *figures: int) -> SampleFault:
        if status not in (Status.missing, Status.bad_length):
            return super().fault(row, status, *figures)
        ((number, row),) = self._places([row])
        part = self._parts[number]
        if part.cells[row]["codec"] == Codec.NULL:
            return SampleFault("read", f"it has no image: its {part.name!r} is null")
        return SampleFault("read", "the page that holds its image is damaged. Copy the file again")

    def _places(self, rows: list[int]) -> list[tuple[int, int]]:
        """The number of each row's file, and its row in that."""
        numbers = np.searchsorted(self._starts, rows, "right") - 1
        return list(zip(numbers.tolist(), (rows - self._starts[numbers]).tolist(), strict=True))

    def _to_native(self) -> _native.Column:
        columns = []
        for shard, _, _, cells, seek in self._parts:
            file = Container(b"", None, None)
            if shard.file.identity is not None:
                file = Container(shard.file.core, shard.file.identity, seek)
            columns.append(_native.Column(len(cells), _native.cell_table(file, cells.view("u1"))))
        return _native.concatenation(columns)


def _from_page(part: Part, rows: list[int]) -> list[ByteRange]:
    file, cells = part.shard.file, part.cells[rows]
    key = file.path, file.identity, file.version, part.name, int(cells[0]["offset"])
    page = _pages.pop(key, None)
    if is_new := page is None:
        with reading(file):
            try:
                page = part.shard.page(part.name, part.child, cells[0])
            except DAMAGE:
                return [failed(Status.bad_length)] * len(rows)
    _pages[key] = page
    if is_new:
        _evict()
    view = memoryview(page)
    return [
        in_memory(view[skip : skip + size])._replace(seek=part.seek, seek_row=row)
        for row, (skip, size) in zip(rows, cells[["skip", "size"]].tolist(), strict=True)
    ]


def _evict() -> None:
    """The newest page stays whatever its size, or reading in order would unpack it many times."""
    kept = list(_pages.items())
    excess = sum(len(page) for _, page in kept) - KEPT_PAGE_BYTES
    for key, page in kept[:-1]:
        if excess <= 0:
            return
        _pages.pop(key, None)
        excess -= len(page)
