"""Parquet and Arrow files as one table, whose columns are read only when they are asked for."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recfeed._io import File, Storage
from recfeed._sources.columns import Column
from recfeed._sources.files import Files, Paths
from recfeed._sources.issues import SampleLocation
from recfeed._sources.strings import Strings


def _table_of(file: File) -> pa.Table:
    data = pa.py_buffer(head := file.read())
    if head.startswith(b"PAR1"):
        return pq.read_table(pa.BufferReader(data))
    return (pa.ipc.open_file if head.startswith(b"ARROW1") else pa.ipc.open_stream)(data).read_all()


class Shards:
    """The rows of some files, one file after another.

    Attributes:
        starts: the first row of each file, and then the number of rows.
        schema: of all files together, with the first one's metadata.
        schemas: of each file.
    """

    def __init__(self, storage: Storage, paths: Sequence[str]) -> None:
        self._storage, self.files = storage, storage.each(storage.file, paths)
        self._tables = list(map(_table_of, self.files))
        self.schemas = [table.schema for table in self._tables]
        self.schema = self.schemas[0]
        self.starts = np.cumsum([0, *map(len, self._tables)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read(self, name: str, child: str | None = None) -> pa.ChunkedArray:
        """A column for all rows, or one child of a struct column, such as an image's "path"."""
        column = pa.concat_tables(self._tables)[name]
        return column if child is None else column.flatten()[column.type.get_field_index(child)]

    def encoded(self, name: str, root: str, seeks: Sequence[Any] | None = None) -> Column:
        """The images of a binary column, or of a struct of "bytes" and "path".

        Args:
            root: where the path starts from, in a row that has no bytes.
            seeks: the `core` of each file's .seek file, or None.
        """
        cells = self.read(name).to_pylist()
        pairs = [(c["bytes"], c.get("path")) if isinstance(c, dict) else (c, "") for c in cells]
        paths = Strings(b"" if data else os.fsencode(path or "") for data, path in pairs)
        return Files(Paths.of(self._storage, root, paths), Strings(d or b"" for d, _ in pairs))

    def location(self, row: int) -> SampleLocation:
        """The file, and as the key the row in it."""
        number = int(np.searchsorted(self.starts, row, "right")) - 1
        return SampleLocation(self.files[number].path, row - int(self.starts[number]))

    def part(self, number: int) -> Shards:
        """One of the files by itself."""
        part = copy.copy(self)
        part.files, part._tables = [self.files[number]], [self._tables[number]]
        part.schemas = [self.schemas[number]]
        part.starts = self.starts[number : number + 2] - self.starts[number]
        return part

    def seek_path(self, number: int) -> str:
        """Where that file's .seek file belongs."""
        return os.path.splitext(self.files[number].path)[0] + ".seek"

    def write_indexes(self) -> None:
        """Save beside each file where the images of the columns given to `encoded` are."""
