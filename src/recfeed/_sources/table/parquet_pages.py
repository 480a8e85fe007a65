"""Finds the values of a binary column in Parquet's pages, of which pyarrow shows nothing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.threads import require_wanted
from recfeed._sources.table.cells import CELL, Cells, Codec, cells_in, decompress
from recfeed._sources.table.thrift import read_struct, read_varint

# From parquet.thrift: the kinds of page, and the encodings.
_DATA_PAGE, _DICTIONARY_PAGE, _DATA_PAGE_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8

# The most that the core unpacks to reach a value. The usual compressor needs under half of it.
_MAX_SKIPPED_BYTES = 128 << 10


class UnknownEncodingError(Exception):
    pass


def scan_chunk(
    file: BinaryIO, start: int, stop: int, rows: int, codec: Codec, level: int
) -> Iterator[Cells]:
    """Yield the cells of each data page of a column chunk.

    Args:
        level: the definition level of a row that is not null.
    """
    dictionary = np.empty(0, CELL)
    while rows:
        require_wanted()
        file.seek(start)
        header = read_struct(file)
        kind, unpacked, stored, offset = header[1], header[2], header[3], file.tell()
        start = offset + stored
        if not offset <= start <= stop:
            raise ValueError("a page runs past its column")
        if kind == _DICTIONARY_PAGE:
            dictionary = _Page(file, stored, unpacked, codec).values(header[7][1])
            continue
        if kind == _DATA_PAGE:
            count, encoding = _row_count(header[5][1], rows), header[5][2]
            if level and header[5][3] != _RLE:
                raise UnknownEncodingError
            page = _Page(file, stored, unpacked, codec)
            levels = page.read(int.from_bytes(page.read(4), "little")) if level else b""
        elif kind == _DATA_PAGE_V2:  # whose levels are never compressed
            count, encoding, length = _row_count(header[8][1], rows), header[8][4], header[8][5]
            if not 0 <= length <= stored:
                raise ValueError("a page's levels run past it")
            levels, own = file.read(length), codec if header[8].get(7, True) else Codec.PLAIN
            page = _Page(file, stored - length, unpacked - length, own)
        else:
            continue
        is_there = _runs(levels, level.bit_length(), count) == level
        cells, present = np.zeros(count, CELL), int(is_there.sum())
        if present and encoding == _PLAIN:
            cells[is_there] = page.values(present)
        elif present and encoding in (_PLAIN_DICTIONARY, _RLE_DICTIONARY):
            width = page.read(1)[0]
            cells[is_there] = dictionary[_runs(page.read(page.left), width, present)]
        elif present:
            raise UnknownEncodingError
        rows -= count
        yield cells


def _row_count(count: int, left: int) -> int:
    if not 0 <= count <= left:
        raise ValueError("a page has more rows than its group")
    return count


class _Page:
    """The bytes at the file's position. Of a plain page, only the values' lengths are read."""

    def __init__(self, file: BinaryIO, stored: int, unpacked: int, codec: Codec) -> None:
        self._offset, self._codec = file.tell(), codec if unpacked else Codec.PLAIN
        if self._codec is Codec.PLAIN:
            self._stored, self._reader, self._size = b"", file, stored
        else:
            self._stored, self._size = file.read(stored), unpacked
            self._reader = pa.BufferReader(decompress(self._stored, unpacked, codec))
        self._first = self._reader.tell()

    @property
    def left(self) -> int:
        return self._size - (self._reader.tell() - self._first)

    def read(self, count: int) -> bytes:
        if count > self.left:
            raise ValueError("a page ends too soon")
        return self._reader.read(count)

    def values(self, count: int) -> Cells:
        """Each value follows its length."""
        reader, at, found = self._reader, self._size - self.left, []
        for _ in range(count):
            reader.seek(self._first + at)
            size = int.from_bytes(reader.read(4), "little")
            found.append((at + 4, size))
            if (at := at + 4 + size) > self._size:
                raise ValueError("a value runs past its page")
        starts, sizes = np.array(found, np.int64).reshape(-1, 2).T
        cells = cells_in(starts, sizes, self._offset, self._codec, len(self._stored), self._size)
        return _snappy_parts(self._stored, cells) if self._codec is Codec.SNAPPY else cells


def _snappy_parts(stream: bytes, cells: Cells) -> Cells:
    """Narrow each cell to the part of its page that it needs, unless that is most of the page."""
    values = np.zeros((len(cells), 6), np.uint32)
    values[:, 0], values[:, 1] = cells["skip"], cells["size"]
    if not _native.locate_in_snappy(np.frombuffer(stream, np.uint8), values):
        raise ValueError("a page is not in snappy's format")
    _, size, offset, stored, literal, skip = values.T
    if skip.max(initial=0) <= _MAX_SKIPPED_BYTES:
        cells["codec"] = np.where((skip == 0) & (literal >= size), Codec.PLAIN, Codec.SNAPPY_PART)
        cells["offset"] += offset
        cells["stored"], cells["literal"], cells["skip"] = stored, literal, skip
        cells["unpacked"] = 0
    return cells


def _runs(data: bytes, width: int, count: int) -> NDArray[np.int64]:
    """Decode `count` numbers of `width` bits, in runs that are repeated or bit-packed."""
    if width > 32:
        raise ValueError("a page's numbers are too wide")
    numbers, reader, done = np.zeros(count, np.int64), pa.BufferReader(data), 0
    while width and done < count:
        length, is_packed = divmod(read_varint(reader), 2)
        run = numbers[done : done + length * (8 if is_packed else 1)]
        if is_packed:
            packed = np.frombuffer(reader.read(min(length * width, len(data))), np.uint8)
            bits = np.unpackbits(packed, bitorder="little")[: len(run) * width]
            run[:] = bits.reshape(len(run), width) @ (1 << np.arange(width))
        else:
            run[:] = int.from_bytes(reader.read((width + 7) // 8), "little")
        done += len(run)
    return numbers
