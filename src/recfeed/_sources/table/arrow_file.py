"""One Arrow file, in the stream format that `datasets` writes or in the file format (Feather)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recfeed._io import File
from recfeed._sources.table.arrow_messages import Batch, batches_in, list_batches
from recfeed._sources.table.cells import CELL, Cells, Codec, Shard, cells_in, decompress
from recfeed._sources.table.exact_reader import ExactReader
from recfeed._sources.table.row_index import RowIndex

_Span = tuple[int, int]
_PREFIX = 8  # of a compressed buffer: its unpacked length, or -1 if it was left as it is
_MAX_INLINE_BYTES = 12  # a value this short lies in its view


class _Node(NamedTuple):
    """One array of a batch."""

    type: pa.DataType
    length: int
    buffers: list[_Span]
    children: list[_Node]
    codec: Codec

    def spans(self) -> list[_Span]:
        return self.buffers + [span for child in self.children for span in child.spans()]

    def buffer(self, number: int, held: dict[_Span, bytes]) -> pa.Buffer:
        data = held[self.buffers[number]]
        if self.codec is Codec.PLAIN or not data:
            return pa.py_buffer(data)
        length, rest = _unpacked_length(data), data[_PREFIX:]
        return pa.py_buffer(rest) if length < 1 else decompress(rest, length, self.codec)

    def array(self, held: dict[_Span, bytes]) -> pa.Array:
        if pa.types.is_null(self.type):
            return pa.nulls(self.length)
        validity, *others = (self.buffer(n, held) for n in range(len(self.buffers)))
        buffers = [validity if len(validity) else None, *others]
        children = [child.array(held) for child in self.children] or None
        return pa.Array.from_buffers(self.type, self.length, buffers, children=children)

    def is_null(self, held: dict[_Span, bytes]) -> NDArray[np.bool_]:
        bits = np.unpackbits(np.frombuffer(self.buffer(0, held), np.uint8), bitorder="little")
        return bits[: self.length] == 0 if len(bits) else np.zeros(self.length, bool)


class ArrowShard(Shard):
    """pyarrow reads a stream's batches whole, images and all, so this picks out the buffers."""

    def __init__(self, file: File, index: RowIndex, is_stream: bool) -> None:
        self.file, self._is_stream = file, is_stream
        self.schema = self._reader().schema
        self._listing = index.section("batches", lambda: list_batches(file, is_stream))
        self.count = 0
        for batch in batches_in(self._listing, file.size):
            self.count, self.is_marked = self.count + batch.rows, batch.end < file.size

    def read(self, name: str, child: str | None) -> pa.ChunkedArray:
        kind = self.schema.field(name).type
        kind = kind if child is None else pa.struct([kind.field(child)])
        if _is_self_contained(kind):
            nodes = self._nodes(name, child)
            held = self._fetch([span for node in nodes for span in node.spans()])
            arrays = [node.array(held) for node in nodes]
        else:  # copied, since a view would keep its whole batch in memory
            arrays = [pa.concat_arrays([own.cast(kind)]) for own in self._columns(name)]
        column = pa.chunked_array(arrays, kind)
        column.validate(full=True)
        return column if child is None else column.flatten()[0]

    def scan(self, name: str, child: str | None) -> Cells:
        tops = self._nodes(name, child)
        leaves = tops if child is None else [top.children[0] for top in tops]
        spans = [top.buffers[0] for top in tops] + [s for leaf in leaves for s in leaf.buffers[:2]]
        packed = [leaf for leaf in leaves if leaf.codec is not Codec.PLAIN]
        held = self._fetch(spans + [(at, _PREFIX) for leaf in packed for at, _ in leaf.buffers[2:]])
        parts = [np.empty(0, CELL)]
        for top, leaf in zip(tops, leaves, strict=True):
            parts.append(_cells_of(leaf, ~(top.is_null(held) | leaf.is_null(held)), held))
        return np.concatenate(parts)

    def _fetch(self, spans: list[_Span]) -> dict[_Span, bytes]:
        spans = list(dict.fromkeys(spans))
        return dict(zip(spans, self.file.read_many(spans), strict=True))

    def _nodes(self, name: str, child: str | None) -> list[_Node]:
        """The column in each batch that has rows. A struct keeps only `child`, if one is given."""
        kinds = self.schema.types[: self.schema.names.index(name) + 1]
        batches = (batch for batch in batches_in(self._listing, self.file.size) if batch.rows)
        nodes = [_last_node(batch, kinds) for batch in batches]
        if child is None:
            return nodes
        at, kind = kinds[-1].get_field_index(child), pa.struct([kinds[-1].field(child)])
        return [node._replace(type=kind, children=[node.children[at]]) for node in nodes]

    def _reader(self, **options: Any) -> Any:
        opener = pa.ipc.open_stream if self._is_stream else pa.ipc.open_file
        settings = pa.ipc.IpcReadOptions(use_threads=False, **options)
        return opener(ExactReader(self.file), options=settings)

    def _columns(self, name: str) -> Iterator[pa.Array]:
        reader = self._reader(included_fields=[self.schema.names.index(name)])
        if not self._is_stream:
            reader = map(reader.get_batch, range(reader.num_record_batches))
        return (batch[0] for batch in reader)


def _is_self_contained(kind: pa.DataType) -> bool:
    """Whether an array is made from its buffers alone, and its first one is for the nulls."""
    others = (pa.DictionaryType, pa.BaseExtensionType, pa.UnionType, pa.RunEndEncodedType)
    return not isinstance(kind, others) and all(map(_is_self_contained, _children_of(kind)))


def _children_of(kind: pa.DataType) -> list[pa.DataType]:
    return [kind.field(n).type for n in range(kind.num_fields)]


def _has_views(kind: pa.DataType) -> bool:
    return bool(pa.types.is_binary_view(kind) or pa.types.is_string_view(kind))


def _last_node(batch: Batch, kinds: list[pa.DataType]) -> _Node:
    nodes, buffers, counts = batch.nodes[::-1], batch.buffers[::-1], batch.variadic_counts[::-1]

    def take(kind: pa.DataType) -> _Node:
        kind = getattr(kind, "storage_type", kind)
        count = kind.num_buffers + (counts.pop() if _has_views(kind) else 0)
        # These have a place for the nulls in memory, and none in a file.
        count -= pa.types.is_null(kind) or isinstance(kind, (pa.UnionType, pa.RunEndEncodedType))
        length, own = nodes.pop()[0], [buffers.pop() for _ in range(count)]
        return _Node(kind, length, own, list(map(take, _children_of(kind))), batch.codec)

    last = list(map(take, kinds))[-1]
    whole = [last, *last.children] if pa.types.is_struct(last.type) else [last]
    if any(node.length != batch.rows for node in whole):
        raise ValueError("a column has another number of rows than its batch")
    return last


def _unpacked_length(data: bytes) -> int:
    return int.from_bytes(data[:_PREFIX], "little", signed=True)


def _cells_of(leaf: _Node, is_there: NDArray[np.bool_], held: dict[_Span, bytes]) -> Cells:
    places, numbers = leaf.buffer(1, held), np.zeros(leaf.length, np.int64)
    if _has_views(leaf.type):
        views = np.frombuffer(places, "<i4", 4 * leaf.length).reshape(-1, 4).astype(np.int64)
        sizes, _, numbers, starts = views.T
        # No image is that short, so it can stand as an empty value.
        is_short = sizes <= _MAX_INLINE_BYTES
        sizes[is_short] = numbers[is_short] = 0
    else:
        width = "<i8" if pa.types.is_large_binary(leaf.type) else "<i4"
        bounds = np.frombuffer(places, width, leaf.length + 1).astype(np.int64)
        starts, sizes = bounds[:-1], np.diff(bounds)
    cells = np.zeros(leaf.length, CELL)
    cells["codec"][is_there] = np.where(sizes[is_there] == 0, Codec.PLAIN, Codec.DAMAGED)
    for number, (offset, stored) in enumerate(leaf.buffers[2:]):
        codec, unpacked = Codec.PLAIN, stored
        if leaf.codec is not Codec.PLAIN and stored > _PREFIX:
            length = _unpacked_length(held[offset, _PREFIX])
            offset, stored = offset + _PREFIX, stored - _PREFIX
            codec, unpacked = (Codec.PLAIN, stored) if length < 0 else (leaf.codec, length)
        fits = (starts >= 0) & (sizes > 0) & (sizes <= unpacked - starts)
        own = is_there & (numbers == number) & fits
        cells[own] = cells_in(starts[own], sizes[own], offset, codec, stored, unpacked)
    return cells
