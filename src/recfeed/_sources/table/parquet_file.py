"""One Parquet file. pyarrow reads its schema and its ordinary columns."""

from __future__ import annotations

import contextlib
import io
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from recfeed._io import File
from recfeed._sources.table.cells import CELL, DAMAGE, Cells, Codec, Shard, cells_in
from recfeed._sources.table.exact_reader import ExactReader
from recfeed._sources.table.parquet_pages import UnknownEncodingError, scan_chunk
from recfeed._sources.table.row_index import RowIndex
from recfeed._sources.table.thrift import read_struct

MAGIC = b"PAR1"

# One leaf column in one row group.
_CHUNK = np.dtype([(name, "<i8") for name in ("offset", "size", "rows", "codec")])
# From parquet.thrift.
_BYTE_ARRAY = 6
_CODECS = dict(enumerate([Codec.PLAIN, Codec.SNAPPY, Codec.GZIP]))
_CODECS |= {4: Codec.BROTLI, 6: Codec.ZSTD, 7: Codec.LZ4_RAW}


class ParquetShard(Shard):
    """pyarrow reads the footer again for each column, since many footers are large to keep."""

    def __init__(self, file: File, index: RowIndex) -> None:
        parquet = pq.ParquetFile(ExactReader(file))
        self.file, self.schema = file, parquet.schema_arrow
        listing = index.section("chunks", lambda: _list_chunks(file))
        self._chunks = np.frombuffer(listing, _CHUNK).reshape(-1, len(parquet.schema))
        self.count = sum(self._chunks["rows"][:, 0].tolist())

    def read(self, name: str, child: str | None) -> pa.ChunkedArray:
        return self._column(name, child).read(list(range(len(self._chunks))))

    def scan(self, name: str, child: str | None) -> Cells:
        column = self._column(name, child)
        with self.file.open() as file:
            groups = [column.scan(file, group) for group in range(len(self._chunks))]
        return np.concatenate([np.empty(0, CELL), *groups])

    def page(self, name: str, child: str | None, cell: np.void) -> pa.Buffer:
        if cell["codec"] != Codec.ROW_GROUP:
            return super().page(name, child, cell)
        return self._column(name, child).values(int(cell["offset"])).buffers()[2]

    def _column(self, name: str, child: str | None) -> _ParquetColumn:
        return _ParquetColumn(self.file, self._chunks, name, child)


def _list_chunks(file: File) -> bytes:
    """pyarrow has these facts too, but asking it for a damaged one aborts the process."""
    end = file.size - len(MAGIC) - 4
    length = int.from_bytes(file.read(end, 4), "little")
    chunks = []
    for group in read_struct(io.BytesIO(file.read(end - length, length)))[4]:
        for facts in (column[3] for column in group[1]):
            data, dictionary = facts[9], facts.get(11, 0)
            codec = _CODECS.get(facts[4]) if facts[1] == _BYTE_ARRAY else None
            start = dictionary if 0 < dictionary < data else data
            if min(start, facts[7], group[3]) < 0:
                raise ValueError("its footer has a negative size")
            chunks.append((start, facts[7], group[3], codec or Codec.ROW_GROUP))
    return np.array(chunks, _CHUNK).tobytes()


class _ParquetColumn:
    def __init__(self, file: File, chunks: NDArray[np.void], name: str, child: str | None) -> None:
        self._size, self._reader, self._child = file.size, ExactReader(file), child
        self._parquet = pq.ParquetFile(self._reader, pre_buffer=False)
        # By number, since pyarrow takes a dot in a name for a step into a struct.
        wanted = [name] if child is None else [name, child]
        paths = self._parquet.reader.column_paths
        self._leaves = [n for n, path in enumerate(paths) if path[: len(wanted)] == wanted]
        self._chunks = chunks[:, self._leaves]

    def read(self, groups: list[int]) -> pa.ChunkedArray:
        chunks = self._chunks[groups]
        self._reader.prefetch([(offset, size) for offset, size, _, _ in chunks.ravel().tolist()])
        table = self._parquet.reader.read_row_groups(groups, self._leaves, use_threads=False)
        if len(table) != chunks["rows"][:, 0].sum():
            raise ValueError("a column has another number of rows than its groups")
        return table[0] if self._child is None else table[0].flatten()[0]

    def values(self, group: int) -> pa.LargeBinaryArray:
        return pa.concat_arrays(self.read([group]).cast(pa.large_binary()).chunks)

    def scan(self, file: BinaryIO, group: int) -> Cells:
        """Rows that cannot be found are marked, so that the others can still be read."""
        offset, _, rows, codec = self._chunks[group, 0].item()
        level = self._parquet.schema.column(self._leaves[0]).max_definition_level
        cells, done = np.zeros(rows, CELL), 0
        cells["codec"] = Codec.DAMAGED
        with contextlib.suppress(*DAMAGE):
            if codec == Codec.ROW_GROUP:
                return self._scan_values(group)
            try:
                # Up to the file's end, since some writers understate a chunk's size.
                for found in scan_chunk(file, offset, self._size, rows, Codec(codec), level):
                    cells[done : done + len(found)] = found
                    done += len(found)
            except UnknownEncodingError:
                return self._scan_values(group)
        return cells

    def _scan_values(self, group: int) -> Cells:
        values = self.values(group)
        bounds = np.frombuffer(values.buffers()[1], np.int64, len(values) + 1)
        cells = cells_in(bounds[:-1], np.diff(bounds), group, Codec.ROW_GROUP, 0, bounds[-1])
        cells[values.is_null().to_numpy(zero_copy_only=False)] = 0
        return cells
