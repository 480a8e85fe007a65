"""Works out which records a damaged file holds, their keys, and their order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._io import File
from recfeed._sources.recordio import rec
from recfeed._sources.recordio.idx import Index
from recfeed._tools.check.frames import HEADER_BYTES, RecordSpans, frame_bytes
from recfeed._tools.repair.index_matcher import UNLISTED, exchangeable, match

NOT_FOUND = -1
NO_KEY = -1  # the bits of `rec.NO_ID`

_ID = slice(8, 16)  # where a payload has its id
_AT_ONCE = 1 << 18
_MAX_MISSING = 1_000_000  # a larger jump is a damaged id
_HOST_SIZES = 4  # a run this many times as long as the largest record cannot be in a payload


class RecordNote(NamedTuple):
    key: int | str | None
    offset: int
    reason: str


@dataclass
class Inventory:
    """The records of a damaged file. Each array but `rows` has an item for each record."""

    records: RecordSpans
    index: Index | None  # None if there is no index, or if it belongs to another packing
    rows: NDArray[np.int64]  # the record of each line of the index, or `NOT_FOUND`
    is_listed: NDArray[np.bool_]
    numbers: NDArray[np.int64]  # the key, or a substitute if the key is not an integer
    is_renamed: NDArray[np.bool_]  # its own key is unknown or taken
    is_doubtful: NDArray[np.bool_]  # it may have been inside another record
    nested: int  # the number of records that were dropped for being inside another
    is_exchangeable: NDArray[np.bool_]  # its key may be that of a neighbour

    @classmethod
    def of(
        cls, file: File, records: RecordSpans, index: Index | None, is_valid: Callable[[int], bool]
    ) -> Inventory:
        ids = _header_ids(file, records)
        rows = np.empty(0, np.int64) if index is None else _match_index(file, records, ids, index)
        is_listed = np.zeros(len(records), bool)
        is_listed[rows[rows != NOT_FOUND]] = True
        if 2 * is_listed.sum() < min(len(records), len(rows)) or not is_listed.any():
            index, rows, is_listed[:] = None, rows[:0], False
        is_nested, is_doubtful = _find_nested(file, records, ids, is_listed, is_valid)
        real = ~is_nested
        rows = np.where(rows == NOT_FOUND, NOT_FOUND, np.cumsum(real)[rows] - 1)
        records, ids, is_listed = records[real], ids[real], is_listed[real]

        if _are_keys(ids):
            numbers = _without_repeats(
                _fix_ids(ids), lambda row: is_valid(int(records.offsets[row]))
            )
        else:
            numbers = _position_keys(records)
        taken = np.empty(0, np.int64) if index is None else _integer_keys(index)
        is_renamed = ~is_listed & ((numbers == NO_KEY) | np.isin(numbers, taken))
        is_exchangeable = np.zeros(len(records), bool)
        if index is not None:
            alignments = np.flatnonzero(rows != NOT_FOUND)
            numbers[rows[alignments]] = index.numbers_at(alignments)
            listed, first = np.unique(index.offsets, return_index=True)
            is_exchangeable = exchangeable(records, file.size, listed, rows[first])
            if _are_keys(ids):
                is_exchangeable &= numbers != ids
        # A damaged id may be so large that nothing fits above it.
        top = max(int(some[some < 2**62].max(initial=-1)) for some in (numbers, taken))
        numbers[is_renamed] = top + 1 + np.arange(is_renamed.sum())
        doubts = is_doubtful[real], int(is_nested.sum()), is_exchangeable
        return cls(records, index, rows, is_listed, numbers, is_renamed, *doubts)

    def in_order(self) -> Iterator[tuple[int, int | str]]:
        """Yield each record's row and key: first in the index's order, and then the unlisted."""
        for line, row in enumerate(self.rows.data):
            if self.index is not None and row != NOT_FOUND:
                yield row, self._key_at(line)
        for row in np.flatnonzero(~self.is_listed).data:
            yield row, int(self.numbers[row]) % 2**64

    def not_found(self) -> Iterator[RecordNote]:
        reason = "no whole record is there"
        if self.index is None:
            yield from (
                RecordNote(*place, reason) for place in _missing_keys(self.records, self.numbers)
            )
            return
        alignments = np.flatnonzero(self.rows == NOT_FOUND)
        for line, offset in zip(
            alignments.tolist(), self.index.offsets_at(alignments).tolist(), strict=True
        ):
            yield RecordNote(self._key_at(line), offset, reason)

    def _key_at(self, line: int) -> int | str:
        assert self.index is not None
        stored = self.index.keys
        key = int(stored[line]) if isinstance(stored, np.ndarray) else self.index.key(line)
        assert key is not None
        return key


def _match_index(
    file: File, records: RecordSpans, ids: NDArray[np.int64], index: Index
) -> NDArray[np.int64]:
    if not len(index):
        return np.empty(0, np.int64)
    listed, first, entry_of_line = np.unique(index.offsets, return_index=True, return_inverse=True)
    numbers = index.numbers_at(first)
    # Both may be the same numbers and yet not belong together, so the places must agree as well.
    at = np.minimum(listed.searchsorted(records.offsets), len(listed) - 1)
    is_there = listed[at] == records.offsets
    agree = (numbers[at] == ids)[is_there]
    overlap = agree if len(agree) > 2 else np.isin(ids, numbers)
    is_agreed = 2 * overlap.sum() > len(overlap) or _ids_follow_index(records, ids, listed, numbers)
    has_keys = _are_keys(ids) and is_agreed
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


def _ids_follow_index(
    records: RecordSpans,
    ids: NDArray[np.int64],
    listed: NDArray[np.int64],
    numbers: NDArray[np.int64],
) -> bool:
    """Whether the ids match the index's keys, going by the records' order and sizes.

    Offsets cannot tell: after a deletion among records of one size, each lies in another's place.
    """
    by_key = np.argsort(numbers)
    entries = by_key[np.minimum(numbers.searchsorted(ids, sorter=by_key), len(numbers) - 1)]
    fits = np.append(np.diff(listed), 0)[entries] == records.ends - records.offsets
    is_in_order = (numbers[entries] == ids).all() and (np.diff(entries) > 0).all()
    return bool(is_in_order and 2 * fits.sum() >= len(fits))


def _integer_keys(index: Index) -> NDArray[np.int64]:
    """Return the keys that a record's id could clash with."""
    stored = index.keys
    if isinstance(stored, np.ndarray) and stored.dtype != object:
        return stored.astype(np.int64, copy=False)
    texts = (str(index.key(line)) for line in range(len(index)))
    return np.array(
        [int(t) for t in texts if t.isascii() and t.isdigit() and len(t) < 19], np.int64
    )


def _header_ids(file: File, records: RecordSpans) -> NDArray[np.int64]:
    ids = np.empty(len(records), np.int64)
    for start in range(0, len(records), _AT_ONCE):
        heads = rec.heads(file, records.offsets[start : start + _AT_ONCE])
        ids[start : start + _AT_ONCE] = heads["ids"][:, 0].astype(np.int64)
        # The record is split inside its header, or has none.
        for row in start + np.flatnonzero(heads["frame"] & rec.MAX_PAYLOAD_BYTES < _ID.stop):
            stored = _native.read_record(file.core, int(records.offsets[row]))[1][_ID]
            ids[row] = int.from_bytes(stored, "little", signed=True) if len(stored) == 8 else NO_KEY
    return ids


def _are_keys(ids: NDArray[np.int64]) -> bool:
    """Whether the ids are keys. Packers put the key or 0 there, and damage may repeat a few."""
    return 4 * len(np.unique(ids[ids != NO_KEY])) >= 3 * len(ids)


def _position_keys(records: RecordSpans) -> NDArray[np.int64]:
    """Number the records as a loader's scan does, which counts each damaged range as one."""
    follows_gap = records.offsets != np.append(0, records.ends[:-1])
    return np.cumsum(1 + follows_gap, dtype=np.int64) - 1


def _fix_ids(ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where ids count up, give a damaged one the key that its neighbours leave free."""
    if 10 * (np.diff(ids) == 1).sum() < 7 * len(ids):
        return ids
    keys, ordered = ids.copy(), np.sort(ids)

    def uses(key: int) -> int:
        return int(ordered.searchsorted(key, "right") - ordered.searchsorted(key))

    is_alone = (ids[1:-1] - ids[:-2] != 1) & (ids[2:] - ids[1:-1] != 1)
    for row in (1 + np.flatnonzero(is_alone)).tolist():
        before, own, after = ids[row - 1 : row + 2].tolist()
        # Only a face set's key 0 lies between two keys that follow one another.
        wanted = {1: 0, 2: before + 1}.get(after - before)
        if wanted is not None and not uses(wanted):
            is_flipped = own != 0 and ((own ^ wanted) % 2**64).bit_count() == 1
            keys[row] = wanted if is_flipped or uses(own) > 1 else own
    return keys


def _without_repeats(ids: NDArray[np.int64], is_valid: Callable[[int], bool]) -> NDArray[np.int64]:
    """Of the rows that share an id, the likeliest keeps it and the others get `NO_KEY`."""
    keys, order = ids.copy(), np.argsort(ids, kind="stable")
    ordered = ids[order]

    def doubt(row: int) -> tuple[bool, bool, int]:
        before, own, after = ids[[max(row - 1, 0), row, min(row + 1, len(ids) - 1)]].tolist()
        is_in_place = 1 in (own - before, after - own, after - before)
        return not is_in_place, not is_valid(row), abs(own - before) + abs(own - after)

    for value in np.unique(ordered[1:][ordered[1:] == ordered[:-1]]).tolist():
        rows = order[ordered.searchsorted(value) : ordered.searchsorted(value, "right")].tolist()
        if value != NO_KEY:
            keys[rows] = NO_KEY
            keys[min(rows, key=doubt)] = value
    return keys


def _missing_keys(records: RecordSpans, keys: NDArray[np.int64]) -> Iterator[tuple[int, int]]:
    """Where keys count up, yield each key that was lost in a gap, and that gap's offset."""
    is_next = (keys[1:] == keys[:-1] + 1)[records.offsets[1:] == records.ends[:-1]]
    if 10 * is_next.sum() < 8 * len(is_next):
        return
    taken = np.sort(keys)
    for run in records.runs()[1:]:
        before, after = int(keys[run.start - 1]), int(keys[run.start])
        gap = int(records.offsets[run.start] - records.ends[run.start - 1])
        if before != NO_KEY and 1 < after - before <= min(gap, _MAX_MISSING):
            between = np.arange(before + 1, after)
            is_there = taken[taken.searchsorted(between)] == between
            yield from (
                (key, int(records.ends[run.start - 1])) for key in between[~is_there].tolist()
            )


def _find_nested(
    file: File,
    records: RecordSpans,
    ids: NDArray[np.int64],
    is_listed: NDArray[np.bool_],
    is_valid: Callable[[int], bool],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Return masks of the records that lay inside another's payload, and of those that may have.

    A writer cuts out each magic word at a multiple of 4 bytes in its record, so a nested record is
    misaligned with its host. A real record is misaligned with its neighbours only if bytes were
    inserted or deleted. A misaligned run is kept unless there is evidence against it.
    """
    runs = records.runs()
    is_nested, is_doubtful = np.zeros((2, len(records)), bool)
    for run in _misaligned(records, runs, file.size, is_listed):
        is_doubtful[run.start : run.stop] = True
    if not is_doubtful.any():
        return is_nested, is_doubtful
    real = np.flatnonzero(~is_doubtful)
    lists_all = 10 * is_listed.sum() >= 9 * len(real) > 0
    has_keys = len(real) > 0 and _are_keys(ids)
    taken, steps = np.sort(ids[real]), np.diff(ids)[records.offsets[1:] == records.ends[:-1]]
    is_rising = 10 * (steps > 0).sum() >= 8 * len(steps) > 0
    for run in (run for run in runs if is_doubtful[run.start]):
        own, at = ids[run.start : run.stop], int(real.searchsorted(run.start))
        start = int(records.ends[real[at - 1]]) if at else 0
        stop = int(records.offsets[real[at]]) if at < len(real) else file.size
        # The ids on either side may be damaged too.
        near = real[max(at - 2, 0) : at + 2]
        is_ordered = (
            is_rising
            and at < len(real)
            and (np.diff(ids[near], prepend=-1) > 0).all()
            and all(map(is_valid, records.offsets[near].tolist()))
        )
        low = ids[real[at - 1]] if at else -1
        is_between = is_ordered and ((low < own) & (own < ids[real[at]])).any()
        is_nested[run.start : run.stop] = (
            lists_all
            or _is_one_frame(file, start, stop)
            or (has_keys and bool((taken[taken.searchsorted(own) % len(taken)] == own).all()))
            # A face set has its key 0 after the images.
            or (is_ordered and not is_between and 0 not in own)
        )
        is_doubtful[run.start : run.stop] = not is_between
    return is_nested, is_doubtful & ~is_nested


def _misaligned(
    records: RecordSpans, runs: list[range], size: int, is_listed: NDArray[np.bool_]
) -> Iterator[range]:
    alignments = [int(records.offsets[run.start]) % 4 for run in runs]
    most = _HOST_SIZES * int((records.ends - records.offsets).max())
    # Two shifts may cancel out, so alignment counts only if there is no usable index, and only
    # if the next run confirms it.
    trusted, has_index = 0, 2 * is_listed.sum() > len(records)
    for run, before, own, after in zip(
        runs, [0, *alignments], alignments, [*alignments[1:], None], strict=False
    ):
        start, end = records.offsets[run.start], records.ends[run[-1]]
        is_aligned = own == before == trusted == after and not has_index
        is_free = start == 0 or end == size or end - start > most
        if is_aligned or is_free or is_listed[run.start : run.stop].any():
            trusted = own
        else:
            yield run


def _is_one_frame(file: File, start: int, stop: int) -> bool:
    """Whether the length word at `start`, after a broken magic word, leads exactly to `stop`."""
    word = int.from_bytes(file.read(start, HEADER_BYTES)[4:], "little")
    return start + frame_bytes(word) == stop
