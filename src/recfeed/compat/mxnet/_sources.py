"""Sources that read labels and decode as MXNet does."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import RecfeedError, SampleFault
from recfeed._io import DiskFile
from recfeed._io.byte_range import WHOLE_FILE, ByteRange
from recfeed._sources.ahead import Held
from recfeed._sources.chunk import WHOLE, Chunk, Decoding
from recfeed._sources.location import SampleLocation
from recfeed._sources.recordio import idx, rec
from recfeed._sources.recordio.source import RecordIO, beside
from recfeed._sources.stored import StoredSource
from recfeed.compat.mxnet._decoding import CvChunk

# Gives a record's target from its stored label (a float, or the bytes of several) and its id.
Labeller: TypeAlias = Callable[[Any, int], Any]


def _seek_rows(path: str, offsets: NDArray[np.int64]) -> tuple[bytes | None, NDArray[np.int64]]:
    """The `.seek` file, if it is sound, and each record's row in it or -1."""
    rows = np.full(len(offsets), -1, np.int64)
    try:
        indexed = RecordIO(path, labels="vector")
    except RecfeedError:  # about an index that the caller has not asked for
        return None, rows
    order = np.argsort(indexed._index.offsets)
    found = order[np.searchsorted(indexed._index.offsets, offsets, sorter=order) % len(order)]
    return indexed._seek, np.where(indexed._index.offsets[found] == offsets, found, rows)


class Records(StoredSource):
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

    def _places(self, indices: list[int]) -> list[ByteRange]:
        files, seeks = self._files, self._seeks
        return [
            (files[n].core, offset, files[n].identity, None if row < 0 else seeks[n], row)
            for n, offset, row in self._table[indices].tolist()
        ]

    def _targets_of(self, indices: list[int]) -> list[Any]:
        return [None] * len(indices)

    def _fetch(
        self, indices: list[int], limit: int = WHOLE, held: list[Held] | None = None
    ) -> tuple[Chunk, list[Any]]:
        places = [place for place, _ in held] if held else self._places(indices)
        chunk = CvChunk(places, self._decoding, limit)
        targets = self._targets_of(indices)
        for slot, record_id in enumerate(chunk._native.record_ids()):
            try:
                if slot not in chunk.faults:
                    targets[slot] = self._labeller(chunk.probes[slot][4], record_id)
            except SampleFault as fault:
                chunk.faults[slot] = fault
        return chunk, targets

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


class Files(StoredSource):
    """Image files, given as (path, label). It sees later changes to that list."""

    def __init__(self, items: Sequence[tuple[str, Any]], decoding: Decoding) -> None:
        self._items, self._decoding = items, decoding

    def __len__(self) -> int:
        return len(self._items)

    def _places(self, indices: list[int]) -> list[ByteRange]:
        return [(os.fsencode(self._path_of(i)), WHOLE_FILE, None, None, 0) for i in indices]

    def _path_of(self, index: int) -> Any:
        return self._items[index][0]

    def _targets_of(self, indices: list[int]) -> list[Any]:
        return [self._items[index][1] for index in indices]

    def _fetch(
        self, indices: list[int], limit: int = WHOLE, held: list[Held] | None = None
    ) -> tuple[Chunk, list[Any]]:
        places = [place for place, _ in held] if held else self._places(indices)
        return CvChunk(places, self._decoding, limit), self._targets_of(indices)

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation(os.fsdecode(self._path_of(index)))
