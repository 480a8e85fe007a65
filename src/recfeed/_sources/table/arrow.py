"""Arrow's columns as cells: from shards, from a table in memory, or from a `datasets.Dataset`."""

from __future__ import annotations

import functools
import json
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.errors import ConfigError
from recfeed._io import Storage, absolute
from recfeed._sources.columns import Column, Concatenated, Ranges
from recfeed._sources.files import Files, Paths
from recfeed._sources.issues import SampleLocation
from recfeed._sources.strings import Strings
from recfeed._sources.table.folder_layout import declared_classes
from recfeed._sources.table.frame import Frame
from recfeed._sources.table.series import Numeric, Series, as_text
from recfeed._sources.table.shards import Shards

_TEXT = (pa.string(), pa.large_string(), pa.string_view())
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())


def shard_frames(storage: Storage, paths: Sequence[str]) -> list[Frame]:
    """Return one frame, or one for each file if they name their classes differently."""
    whole = Shards(storage, paths)
    classes = [_classes_in(schema) for schema in whole.schemas]
    if all(own == classes[0] for own in classes):
        return [shard_frame(whole, classes[0])]
    return [shard_frame(whole.part(number), own) for number, own in enumerate(classes)]


def shard_frame(shards: Shards, classes: Mapping[str, list[str]]) -> Frame:
    columns = _columns(shards, classes)
    return Frame(columns, len(shards), shards.files[0].path, shards, origin=shards.location)


def table_frame(data: Any) -> Frame:
    table = pa.table(data)
    if len(set(table.column_names)) < table.num_columns:
        raise ConfigError("data has two columns of the same name. Rename one.")
    return Frame(_columns(_Held(table), _classes_in(table.schema)), len(table))


def dataset_frame(dataset: Any) -> Frame:
    """Its table is mapped from its files, and is pickled as their paths."""
    if dataset.format["type"] == "custom":
        raise ConfigError(
            "The Dataset has a transform, which rf.Table would not run. Pass "
            "dataset.with_format(None) and give the steps to the loader, or pass the Dataset "
            "itself to the loader."
        )
    table, indices = dataset.data, dataset._indices
    return Frame(
        _columns(_Held(table), declared_classes(dataset.features.to_dict())),
        len(table),
        origin=functools.partial(_origin, table),
        view=None if indices is None else indices.column(0).to_numpy().astype(np.int64),
    )


def _origin(table: Any, row: int) -> SampleLocation:
    blocks = [beside[0] for beside in getattr(table, "blocks", [[table]])]
    starts = [0, *accumulate(map(len, blocks))]
    block = blocks[number := bisect_right(starts, row) - 1]
    if not hasattr(block, "path"):
        return SampleLocation(None, row)
    skipped = sum(arguments[0] for name, arguments, _ in block.replays if name == "slice")
    return SampleLocation(block.path, row - starts[number] + skipped)


def _classes_in(schema: pa.Schema) -> dict[str, list[str]]:
    try:
        return declared_classes(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (TypeError, KeyError, ValueError, RecursionError):  # `datasets` did not write it
        return {}


def _columns(table: Shards | _Held, classes: Mapping[str, list[str]]) -> dict[str, Series]:
    return {f.name: _ArrowSeries(table, f.name, f.type, classes.get(f.name)) for f in table.schema}


def _is_list(type: pa.DataType) -> bool:
    types = pa.types
    return bool(types.is_list(type) or types.is_large_list(type) or types.is_fixed_size_list(type))


def _plain(type: pa.DataType) -> pa.DataType:
    type = getattr(type, "storage_type", type)
    return type.value_type if pa.types.is_dictionary(type) else type


def _holds_pixels(type: pa.DataType) -> bool:
    """Whether it is a tensor or nested lists of uint8."""
    depth = len(type.shape) - 1 if isinstance(type, pa.FixedShapeTensorType) else 0
    type = _plain(type)
    while _is_list(type):
        depth, type = depth + 1, type.value_type
    return depth > 1 and type == pa.uint8()


def _kind_of(type: pa.DataType) -> str:
    if pa.types.is_integer(type := _plain(type)) or pa.types.is_boolean(type):
        return "integers"
    if pa.types.is_floating(type) or pa.types.is_decimal(type):
        return "reals"
    if _is_list(type) and _kind_of(type.value_type) in ("integers", "reals", "arrays"):
        return "arrays"
    if type in _BINARY or (pa.types.is_struct(type) and type.get_field_index("bytes") >= 0):
        return "encoded"
    return "text" if type in _TEXT else "empty" if pa.types.is_null(type) else "other"


def _strings(array: pa.Array) -> Strings:
    """In the array's own memory, where its type allows that."""
    array = array.cast(pa.large_binary())
    array = array.fill_null(b"") if array.null_count else array
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    return Strings.of(np.frombuffer(data or b"", np.uint8), bounds)


class _ArrowSeries(Series):
    def __init__(
        self, table: Shards | _Held, name: str, type: pa.DataType, classes: list[str] | None
    ) -> None:
        self._table, self._name, self._type = table, name, _plain(type)
        self.kind, self.class_names = "pixels" if _holds_pixels(type) else _kind_of(type), classes
        self._tensor = type if isinstance(type, pa.FixedShapeTensorType) else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_whole"}

    @cached_property
    def _whole(self) -> pa.ChunkedArray:
        return self._table.read(self._name)

    def strings(self) -> Strings:
        if self.kind == "text":
            column = self._table.read(self._name)
        elif self.kind not in ("encoded", "pixels"):
            return Strings(map(as_text, self._table.read(self._name).to_pylist()))
        elif pa.types.is_struct(self._type) and self._type.get_field_index("path") >= 0:
            column = self._table.read(self._name, "path")
        else:
            return Strings([b""] * len(self._table))
        return _strings(column.cast(pa.large_binary()).combine_chunks())

    def numbers(self) -> Numeric | None:
        if self.kind not in ("integers", "reals", "arrays", "pixels"):
            return None
        column, shape = self._table.read(self._name).cast(self._type), list[int]()
        is_missing = column.is_null(nan_is_null=True).to_numpy()
        column = column.filter(~is_missing) if is_missing.any() else column
        while _is_list(column.type):
            if len(lengths := pc.list_value_length(column).unique()) != 1 or column.null_count:
                return None
            column, shape = pc.list_flatten(column), [*shape, lengths[0].as_py()]
        present = (column.cast("float64") if self.kind == "reals" else column).to_numpy()
        values = np.zeros((len(is_missing), *shape), present.dtype)
        values[~is_missing] = present.reshape((~is_missing).sum(), *shape)
        if self._tensor is not None:
            values = values.reshape(-1, *self._tensor.shape)
            order = self._tensor.permutation or range(values.ndim - 1)
            values = values.transpose(0, *(axis + 1 for axis in order))
        return Numeric(values, is_missing)

    def pixels(self) -> NDArray[Any] | list[Any]:
        if (found := self.numbers()) is None:
            cells = self._table.read(self._name).to_pylist()
            dtype = np.uint8 if self.kind == "pixels" else np.float32
            return [None if cell is None else np.array(cell, dtype) for cell in cells]
        if not found.is_missing.any():
            return found.values
        return [None if is_missing else own for own, is_missing in zip(*found, strict=True)]

    def values(self, rows: list[int]) -> list[Any]:
        return [self._whole[row].as_py() for row in rows]

    def images(self, storage: Storage, root: str) -> Column:
        if isinstance(self._table, _Held):
            return _HeldImages(self._table, self._name, storage, root)
        return self._table.encoded(self._name, root)


class _Held:
    """A table in memory, read as `Shards` are."""

    def __init__(self, table: Any) -> None:
        self._table, self.schema = table, table.schema

    def __len__(self) -> int:
        return len(self._table)

    def read(self, name: str, child: str | None = None) -> pa.ChunkedArray:
        column = self._table.column(name)
        return column if child is None else pc.struct_field(column, child)


class _HeldImages(Column):
    """Encoded images that the core reads from Arrow's own buffers, which are never pickled."""

    def __init__(self, table: _Held, name: str, storage: Storage, root: str) -> None:
        self._table, self._name, self._storage, self._root = table, name, storage, absolute(root)
        self.is_remote = self._chunks.is_remote
        self.is_located_in_python = self._chunks.is_located_in_python
        self.is_slow_to_locate = self._chunks.is_slow_to_locate

    def __len__(self) -> int:
        return len(self._table)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_chunks"}

    @cached_property
    def _chunks(self) -> Column:
        return Concatenated([self._files(c) for c in self._table.read(self._name).chunks if len(c)])

    def _files(self, chunk: pa.Array) -> Files:
        fields = {"bytes": chunk}
        if pa.types.is_struct(chunk.type):
            fields = dict(zip((field.name for field in chunk.type), chunk.flatten(), strict=True))
        encoded, paths = fields["bytes"], fields.get("path", pa.nulls(len(chunk)))
        # Beside bytes, a path is only a name.
        paths = pc.if_else(encoded.is_null(), paths.cast(pa.large_binary()), b"")
        return Files(Paths.of(self._storage, self._root, _strings(paths)), _strings(encoded))

    def find(self, index: int) -> tuple[Column, int]:
        return self._chunks.find(index)

    def ranges(self, rows: list[int]) -> Ranges:
        return self._chunks.ranges(rows)

    def _to_native(self) -> _native.Column:
        return self._chunks.native
