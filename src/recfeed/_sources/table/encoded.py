"""The encoded images in a column of Parquet or Arrow files, as the core reads them."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recfeed._core import _native, outside_faults
from recfeed._core._native import RangeKind, Status
from recfeed._core.errors import FormatError, SampleFault
from recfeed._io import in_parallel
from recfeed._io.byte_range import ByteRange, Container, failed
from recfeed._sources.columns import Column, Ranges
from recfeed._sources.table.cells import DAMAGE, Cells, Codec, Shard, reading
from recfeed._sources.table.page_cache import PageCache

_PAGES_AT_ONCE = 8

_pages = PageCache()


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

    def page_key(self, offset: int) -> tuple[Any, ...]:
        file = self.shard.file
        return file.path, file.identity, file.version, self.name, offset

    def unpack(self, row: int) -> memoryview | None:
        """The page that holds a row, or None if it is damaged."""
        with reading(self.shard.file), contextlib.suppress(*DAMAGE):
            page = memoryview(self.shard.page(self.name, self.child, self.cells[row]))
            _pages.put(self.page_key(int(self.cells[row]["offset"])), page)
            return page
        return None

    def in_page(self, page: memoryview | None, row: int) -> ByteRange:
        if page is None:
            return failed(Status.bad_length)
        *_, skip, size = self.cells[row].item()
        data = bytes(page[skip : skip + size])
        return ByteRange(RangeKind.memory, data, seek=self.seek, seek_row=row)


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
        # By file and offset, each page that must be unpacked, and the row for each of its slots.
        wanted: dict[tuple[int, int], dict[int, int]] = {}
        for slot, (number, row) in enumerate(self._places(rows)):
            part = self._parts[number]
            file, (offset, stored, codec, _, *snappy) = part.shard.file, part.cells[row].item()
            if codec > Codec.SNAPPY_PART:
                if (page := _pages.get(part.page_key(offset))) is None:
                    wanted.setdefault((number, offset), {})[slot] = row
                else:
                    ranges[slot] = part.in_page(page, row)
            elif codec >= Codec.PLAIN and file.identity is None:
                span = ByteRange(RangeKind.span, file.core, offset, stored, None, part.seek, row)
                is_part = codec == Codec.SNAPPY_PART
                ranges[slot] = span._replace(snappy=tuple(snappy)) if is_part else span

        def unpack(key: tuple[int, int]) -> None:
            part, own = self._parts[key[0]], wanted[key]
            page = part.unpack(min(own.values()))
            for slot, row in own.items():
                ranges[slot] = part.in_page(page, row)

        try:
            in_parallel(unpack, wanted, min(len(wanted), _PAGES_AT_ONCE))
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
