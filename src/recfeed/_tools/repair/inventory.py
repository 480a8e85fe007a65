"""Works out which records a damaged file holds, their keys, and their order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._io import File
from recfeed._sources.recordio.idx import Index
from recfeed._tools.check.frames import Records
from recfeed._tools.repair import keys, nesting
from recfeed._tools.repair.index_matcher import UNLISTED, exchangeable, match

NOT_FOUND = -1


class Loss(NamedTuple):
    key: int | str | None
    offset: int
    reason: str


@dataclass
class Salvage:
    """The arrays have an item for each of `records`, except `rows`."""

    records: Records
    index: Index | None  # None if there is none, or if it is of another packing
    rows: NDArray[np.int64]  # for each line of the index its record, or `NOT_FOUND`
    is_listed: NDArray[np.bool_]
    numbers: NDArray[np.int64]  # the key, or what stands in for one that is no integer
    is_renamed: NDArray[np.bool_]  # its own key is unknown or taken
    is_doubtful: NDArray[np.bool_]  # it may have been inside another record
    nested: int  # how many were
    is_exchangeable: NDArray[np.bool_]  # its key may be that of a neighbour

    @classmethod
    def of(
        cls, file: File, records: Records, index: Index | None, is_sound: Callable[[int], bool]
    ) -> Salvage:
        ids = keys.header_ids(file, records)
        rows = np.empty(0, np.int64) if index is None else _rows(file, records, ids, index)
        is_listed = np.zeros(len(records), bool)
        is_listed[rows[rows != NOT_FOUND]] = True
        if 2 * is_listed.sum() < min(len(records), len(rows)) or not is_listed.any():
            index, rows, is_listed[:] = None, rows[:0], False
        is_nested, is_doubtful = nesting.sort_out(file, records, ids, is_listed, is_sound)
        real = ~is_nested
        rows = np.where(rows == NOT_FOUND, NOT_FOUND, np.cumsum(real)[rows] - 1)
        records, ids, is_listed = records[real], ids[real], is_listed[real]

        if keys.are_keys(ids):
            numbers = keys.without_repeats(
                keys.mended(ids), lambda row: is_sound(int(records.offsets[row]))
            )
        else:
            numbers = keys.positions(records)
        taken = np.empty(0, np.int64) if index is None else _whole_keys(index)
        is_renamed = ~is_listed & ((numbers == keys.NO_KEY) | np.isin(numbers, taken))
        is_exchangeable = np.zeros(len(records), bool)
        if index is not None:
            lines = np.flatnonzero(rows != NOT_FOUND)
            numbers[rows[lines]] = index.numbers_at(lines)
            listed, first = np.unique(index.offsets, return_index=True)
            is_exchangeable = exchangeable(records, file.size, listed, rows[first])
            if keys.are_keys(ids):
                is_exchangeable &= numbers != ids
        # A damaged id may be so large that nothing fits above it.
        top = max(int(some[some < 2**62].max(initial=-1)) for some in (numbers, taken))
        numbers[is_renamed] = top + 1 + np.arange(is_renamed.sum())
        doubts = is_doubtful[real], int(is_nested.sum()), is_exchangeable
        return cls(records, index, rows, is_listed, numbers, is_renamed, *doubts)

    def in_order(self) -> Iterator[tuple[int, int | str]]:
        """Each record's row and key: as the index lists them, and then the others."""
        for line, row in enumerate(self.rows.data):
            if self.index is not None and row != NOT_FOUND:
                yield row, self._key_at(line)
        for row in np.flatnonzero(~self.is_listed).data:
            yield row, int(self.numbers[row]) % 2**64

    def not_found(self) -> Iterator[Loss]:
        reason = "no whole record is there"
        if self.index is None:
            yield from (Loss(*place, reason) for place in keys.missing(self.records, self.numbers))
            return
        lines = np.flatnonzero(self.rows == NOT_FOUND)
        for line, offset in zip(lines.tolist(), self.index.offsets_at(lines).tolist(), strict=True):
            yield Loss(self._key_at(line), offset, reason)

    def _key_at(self, line: int) -> int | str:
        assert self.index is not None
        stored = self.index.keys
        key = int(stored[line]) if isinstance(stored, np.ndarray) else self.index.key(line)
        assert key is not None
        return key


def _rows(file: File, records: Records, ids: NDArray[np.int64], index: Index) -> NDArray[np.int64]:
    if not len(index):
        return np.empty(0, np.int64)
    listed, first, entry_of_line = np.unique(index.offsets, return_index=True, return_inverse=True)
    numbers = index.numbers_at(first)
    # Both may be the same numbers and yet not belong together, so the places must agree as well.
    at = np.minimum(listed.searchsorted(records.offsets), len(listed) - 1)
    is_there = listed[at] == records.offsets
    agree = (numbers[at] == ids)[is_there]
    overlap = agree if len(agree) > 2 else np.isin(ids, numbers)
    is_agreed = 2 * overlap.sum() > len(overlap) or _follow(records, ids, listed, numbers)
    has_keys = keys.are_keys(ids) and is_agreed
    best = np.empty(0, np.int64)
    for evidence in [numbers, None] if has_keys else [None]:
        entries = match(records, file.size, ids, listed, evidence)
        row_of_entry = np.full(len(listed), NOT_FOUND)
        row_of_entry[entries[entries != UNLISTED]] = np.flatnonzero(entries != UNLISTED)
        if (row_of_entry != NOT_FOUND).sum() >= (best != NOT_FOUND).sum():
            best = row_of_entry
        if 2 * (best != NOT_FOUND).sum() >= min(len(records), len(listed)):
            break
    rows: NDArray[np.int64] = best[entry_of_line]
    return rows


def _follow(
    records: Records, ids: NDArray[np.int64], listed: NDArray[np.int64], numbers: NDArray[np.int64]
) -> bool:
    """Whether the ids are keys by their order and sizes.

    After a deletion among records of one size, each lies in another's place.
    """
    by_key = np.argsort(numbers)
    entries = by_key[np.minimum(numbers.searchsorted(ids, sorter=by_key), len(numbers) - 1)]
    fits = np.append(np.diff(listed), 0)[entries] == records.ends - records.offsets
    is_in_order = (numbers[entries] == ids).all() and (np.diff(entries) > 0).all()
    return bool(is_in_order and 2 * fits.sum() >= len(fits))


def _whole_keys(index: Index) -> NDArray[np.int64]:
    """The keys that a record's id could clash with."""
    stored = index.keys
    if isinstance(stored, np.ndarray) and stored.dtype != object:
        return stored.astype(np.int64, copy=False)
    texts = (str(index.key(line)) for line in range(len(index)))
    return np.array(
        [int(t) for t in texts if t.isascii() and t.isdigit() and len(t) < 19], np.int64
    )
