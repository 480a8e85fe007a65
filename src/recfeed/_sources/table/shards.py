"""Parquet and Arrow files as one table, whose columns are read only when they are asked for."""

from __future__ import annotations

import copy
import os
import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from recfeed._core.errors import ConfigError, FormatError, printable, warn
from recfeed._io import File, Storage, in_parallel
from recfeed._io.zip.unpacked import out_of_zip
from recfeed._sources.columns import Column, Concatenated, Selected
from recfeed._sources.files import Files, Paths
from recfeed._sources.issues import SampleLocation
from recfeed._sources.strings import Strings
from recfeed._sources.table import arrow_messages, page_cache, parquet_file
from recfeed._sources.table.arrow_file import ArrowShard
from recfeed._sources.table.cells import CELL, MAX_ROWS, Cells, Codec, Shard, reading
from recfeed._sources.table.encoded import Encoded, Part
from recfeed._sources.table.row_index import RowIndex, beside

_T = TypeVar("_T")
_SCANS_AT_ONCE = 8
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


class Shards:
    """The rows of some files, one file after another.

    Attributes:
        starts: the first row of each file, and then the number of rows.
        schema: of all files together, with the first one's metadata.
        schemas: of each file.
    """

    def __init__(self, storage: Storage, paths: Sequence[str]) -> None:
        self._storage = storage
        opened = storage.each(self._open, paths)
        self._lay_out([shard for shard, _ in opened], [index for _, index in opened])
        try:
            self.schema = pa.unify_schemas(self.schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise FormatError(
                printable(f"{paths[0]} and the files with it do not have the same columns: ")
                + f"{printable(error)}. Open only those that belong together."
            ) from error
        if complaints := [index.complaint for index in self._indexes if index.complaint]:
            warn(
                f"{complaints[0]} It is not used ({len(complaints)} such files); run "
                "`recfeed index` to write it again."
            )
        if unmarked := [shard.file.path for shard in self._shards if not shard.is_marked]:
            warn(
                f"{unmarked[0]} lacks the mark that ends an Arrow stream ({len(unmarked)} such "
                "files), so it may be cut or still being written. The rows that it has are read."
            )

    def _lay_out(self, shards: list[Shard], indexes: list[RowIndex]) -> None:
        self._shards, self._indexes = shards, indexes
        self._columns: dict[tuple[Any, ...], Column] = {}
        self.files = [shard.file for shard in shards]
        self.schemas = [shard.schema for shard in shards]
        self.starts = np.cumsum([0, *(shard.count for shard in shards)], dtype=np.int64)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read(self, name: str, child: str | None = None) -> pa.ChunkedArray:
        """A column for all rows, or one child of a struct column, such as an image's "path".

        It is null in the rows of a file that lacks it.
        """
        kind = _type_in(self.schema, name, child)
        parts = self._each(lambda number: self._read(number, name, child, kind))
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], kind)

    def encoded(self, name: str, root: str, seeks: Sequence[Any] | None = None) -> Column:
        """The images of a binary column, or of a struct of "bytes" and "path".

        Args:
            root: where the path starts from, in a row that has no bytes.
            seeks: the `core` of each file's .seek file, or None.
        """
        # `recfeed index` asks again for every few rows.
        key = name, root, tuple(seeks or [None] * len(self.files))
        if key not in self._columns:
            self._columns[key] = self._new_column(*key)
        return self._columns[key]

    def location(self, row: int) -> SampleLocation:
        """The file, and as the key the row in it."""
        number = int(np.searchsorted(self.starts, row, "right")) - 1
        return SampleLocation(self.files[number].path, row - int(self.starts[number]))

    def part(self, number: int) -> Shards:
        """One of the files by itself."""
        part = copy.copy(self)
        part._lay_out([self._shards[number]], [self._indexes[number]])
        return part

    def seek_path(self, number: int) -> str:
        """Where that file's .seek file belongs."""
        return beside(self._storage, self.files[number].path, ".rows.seek")

    def write_indexes(self, name: str) -> None:
        """Save beside each file where the images of that column are."""
        for file, index in zip(self.files, self._indexes, strict=True):
            index.forget_if_of_copy()
            with reading(file):
                shard = _shard_of(file, index)
            _cells(shard, index, name, self._child_of(name), is_checked=False)
            index.write()
        self._columns = {}

    def _child_of(self, name: str) -> str | None:
        return "bytes" if pa.types.is_struct(self.schema.field(name).type) else None

    def _open(self, path: str) -> tuple[Shard, RowIndex]:
        index = RowIndex(self._storage, file := out_of_zip(self._storage.file(path)))
        with reading(file):
            shard = _shard_of(file, index)
            repeated = [name for name, uses in Counter(shard.schema.names).items() if uses > 1]
        if repeated:
            raise FormatError(
                printable(f"{path} has several columns named {repeated[0]!r}. Rename them.")
            )
        if shard.count > MAX_ROWS:
            raise FormatError(
                f"{printable(path)} has {shard.count:,} rows, and the limit for one file is "
                f"{MAX_ROWS:,}. Divide it into several."
            )
        return shard, index

    def _each(self, function: Callable[[int], _T]) -> list[_T]:
        """`function` of each file's number, on threads if the storage is slow."""
        numbers = {file.path: number for number, file in enumerate(self.files)}
        return self._storage.each(
            lambda path: function(numbers[path]), [f.path for f in self.files]
        )

    def _read(self, number: int, name: str, child: str | None, kind: Any) -> pa.ChunkedArray:
        shard = self._shards[number]
        if not shard.count or pa.types.is_null(_type_in(shard.schema, name, child)):
            return pa.chunked_array([pa.nulls(shard.count, kind)])
        with reading(shard.file):
            column = shard.read(name, child)
            return column if column.type == kind else column.cast(kind)

    def _new_column(self, name: str, root: str, seeks: Sequence[Any]) -> Column:
        child = self._child_of(name)
        scans = self._scan(name, child, seeks)
        parts = [
            Part(shard, name, child, cells, seek)
            for shard, cells, seek in zip(self._shards, scans, seeks, strict=True)
        ]
        images = Encoded(parts)
        if images.page_bytes > page_cache.MAX_BYTES:
            warn(
                f"{self.files[0].path} has its images in compressed pages that can only be "
                "unpacked whole, so shuffling them is slow. Write the files with no compression "
                "or with snappy, or convert them with `recfeed pack`."
            )
        return self._with_paths(images, parts, root) if child else images

    def _scan(self, name: str, child: str | None, seeks: Sequence[Any]) -> list[Cells]:
        # Ranks that start together then scan different files, and find the others' in the cache.
        numbers = list(range(len(self.files)))
        random.SystemRandom().shuffle(numbers)
        found = in_parallel(
            lambda n: _cells(self._shards[n], self._indexes[n], name, child, seeks[n] is not None),
            numbers,
            _SCANS_AT_ONCE,
        )
        return [found[at] for at in np.argsort(numbers)]

    def _with_paths(self, images: Encoded, parts: list[Part], root: str) -> Column:
        """Take the rows that have a path and no bytes from their own files."""
        columns: list[Column] = [images]
        positions, total = np.arange(len(self)), len(self)
        for number, part in enumerate(parts):
            if not len(rows := np.flatnonzero(part.cells["codec"] == Codec.NULL)):
                continue
            paths = np.full(len(part.cells), b"", object)
            stored = self._read(number, part.name, "path", pa.large_string()).take(rows)
            paths[rows] = [os.fsencode(path or "") for path in stored.to_pylist()]
            if len(rows := np.flatnonzero(paths)):
                columns.append(
                    Files(Paths.of(self._storage, root, Strings(paths)), None, part.seek)
                )
                positions[self.starts[number] + rows] = total + rows
                total += len(paths)
        return images if len(columns) == 1 else Selected(Concatenated(columns), positions)


def _shard_of(file: File, index: RowIndex) -> Shard:
    head = file.read(0, 8)
    if head.startswith(parquet_file.MAGIC):
        return parquet_file.ParquetShard(file, index)
    if not head.startswith((arrow_messages.FILE_MAGIC, arrow_messages.CONTINUATION)):
        raise ValueError("it does not start as they do" if head else "it is empty")
    return ArrowShard(file, index, is_stream=head.startswith(arrow_messages.CONTINUATION))


def _cells(shard: Shard, index: RowIndex, name: str, child: str | None, is_checked: bool) -> Cells:
    """`is_checked`: whether a .seek file has a checksum for each of these images."""
    kind = _type_in(shard.schema, name, child)
    if pa.types.is_null(kind):
        return np.zeros(shard.count, CELL)
    if kind not in _BINARY:
        raise ConfigError(
            printable(f"{shard.file.path} has {kind} in {name!r}, where images are binary. ")
            + "Choose another column, or write this one as binary."
        )

    def is_undamaged(data: bytes) -> bool:
        """A file that is copied again must not inherit the damage."""
        return Codec.DAMAGED not in np.frombuffer(data, CELL)["codec"]

    with reading(shard.file):
        data = index.section(
            f"cells {name}", lambda: shard.scan(name, child).tobytes(), is_undamaged, is_checked
        )
        return np.frombuffer(data, CELL, shard.count)


def _type_in(schema: pa.Schema, name: str, child: str | None) -> pa.DataType:
    """The type of null, if there is no such column or child."""
    kind = schema.field(name).type if name in schema.names else pa.null()
    if child is None:
        return kind
    has_child = pa.types.is_struct(kind) and kind.get_field_index(child) >= 0
    return kind.field(child).type if has_child else pa.null()
