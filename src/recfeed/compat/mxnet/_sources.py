"""Sources that read labels and decode as MXNet does."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recfeed._core._native import RangeKind
from recfeed._core.errors import RecfeedError, SampleFault
from recfeed._io import DiskFile
from recfeed._io.byte_range import ByteRange
from recfeed._sources.base import TARGET
from recfeed._sources.chunk import WHOLE, Chunk, Decoding
from recfeed._sources.columns import Column, Listed, Located, Schema
from recfeed._sources.issues import SampleLocation, tolerant
from recfeed._sources.recordio import idx, rec
from recfeed._sources.recordio.source import RecordIO, beside
from recfeed._sources.stored import StoredSource
from recfeed.compat.mxnet._decoding import CvChunk

# Gives a record's target from its stored label (a float, or the bytes of several) and its id.
Labeller: TypeAlias = Callable[[Any, int], Any]


def _seek_rows(path: str, offsets: NDArray[np.int64]) -> tuple[bytes | None, NDArray[np.int64]]:
    """The `.seek` file, if it is valid, and each record's row in it or -1."""
    rows = np.full(len(offsets), -1, np.int64)
    try:
        with tolerant():  # the index may be partial
            indexed = RecordIO(path, labels="vector")
    except RecfeedError:  # about an index that the caller has not asked for
        return None, rows
    order = np.argsort(indexed._index.offsets)
    found = order[np.searchsorted(indexed._index.offsets, offsets, sorter=order) % len(order)]
    return indexed._seek, np.where(indexed._index.offsets[found] == offsets, found, rows)


class _CvSource(StoredSource):
    """A subclass defines `_ranges` and `_labels_of`."""

    _chunk_type = CvChunk
    _python_reason = "MXNet's labels and decoding are written in Python"

    def _ranges(self, indices: list[int]) -> list[ByteRange]:
        raise NotImplementedError

    def _labels_of(self, chunk: Chunk, indices: list[int]) -> list[Any]:
        """The targets. It adds the faults of those that have none to the chunk."""
        raise NotImplementedError

    def _image_column(self, seek: Any) -> Column:
        return Listed(len(self), self._ranges)

    def _column_kinds(self) -> dict[str, str]:
        return {TARGET: "other"}

    def _schema(self, fields: Sequence[str] = (), reads_image: bool = True) -> Schema:
        return super()._schema(())

    def _stored(
        self, indices: list[int], limit: int = WHOLE, held: Located | None = None, **wanted: Any
    ) -> Chunk:
        chunk = super()._stored(indices, limit, held)
        chunk.values[TARGET] = self._labels_of(chunk, indices)
        return chunk


class Records(_CvSource):
    """Chosen records of some files. `offsets` count through the files as if they were one."""

    def __init__(
        self,
        files: Sequence[DiskFile],
        offsets: NDArray[np.int64],
        decoding: Decoding,
        labeller: Labeller,
        index: idx.Index | None = None,
    ) -> None:
        self._index = index
        self._decoding, self._labeller, self._files = decoding, labeller, files
        self._path = files[0].path
        starts = np.cumsum([0, *(file.size for file in files[:-1])])
        numbers = np.searchsorted(starts, offsets, "right") - 1
        # For each record: its file, its offset in that, and its row in the .seek file.
        self._table = np.stack([numbers, offsets - starts[numbers], np.full_like(offsets, -1)], 1)
        self._seeks: dict[int, bytes | None] = {}
        for number in np.unique(numbers).tolist():
            if not os.path.exists(beside(path := files[number].path, ".seek")):
                continue
            own = numbers == number
            self._seeks[number], self._table[own, 2] = _seek_rows(path, self._table[own, 1])

    def __len__(self) -> int:
        return len(self._table)

    def _ranges(self, indices: list[int]) -> list[ByteRange]:
        ranges = []
        for n, offset, row in self._table[indices].tolist():
            file, in_seek = self._files[n], (None, 0) if row < 0 else (self._seeks[n], row)
            ranges.append(
                ByteRange(RangeKind.record, file.core, offset, 0, file.identity, *in_seek)
            )
        return ranges

    def _labels_of(self, chunk: Chunk, indices: list[int]) -> list[Any]:
        targets: list[Any] = [None] * len(indices)
        for slot, record_id in enumerate(chunk.record_ids()):
            try:
                if slot not in chunk.faults:
                    targets[slot] = self._labeller(chunk.probes[slot].label, record_id)
            except SampleFault as fault:
                chunk.faults[slot] = fault
        return targets

    def _location(self, index: int) -> SampleLocation:
        number, offset, _ = self._table[index].tolist()
        file = self._files[number]
        if self._index is not None:
            return SampleLocation(file.path, self._index.key(index), offset)
        # Packers copy the key into the header.
        with contextlib.suppress(RecfeedError, IndexError):
            offsets, ids, _ = rec.scan(file, offset, offset + 1)
            return SampleLocation(file.path, idx.Index(ids, offsets).key(0), offset)
        return SampleLocation(file.path, None, offset)


class Files(_CvSource):
    """Image files, given as (path, label). It sees later changes to that list."""

    def __init__(self, items: Sequence[tuple[str, Any]], decoding: Decoding) -> None:
        self._items, self._decoding = items, decoding

    def __len__(self) -> int:
        return len(self._items)

    def _ranges(self, indices: list[int]) -> list[ByteRange]:
        return [ByteRange(RangeKind.file, os.fsencode(self._path_of(i))) for i in indices]

    def _path_of(self, index: int) -> Any:
        return self._items[index][0]

    def _labels_of(self, chunk: Chunk, indices: list[int]) -> list[Any]:
        return [self._items[index][1] for index in indices]

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation(os.fsdecode(self._path_of(index)))
