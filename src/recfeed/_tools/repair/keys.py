"""Keys for the records that no index lists."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._io import File
from recfeed._sources.recordio import rec
from recfeed._tools.check.frames import Records

NO_KEY = -1  # the bits of `rec.NO_ID`

_ID = slice(8, 16)  # of a payload
_AT_ONCE = 1 << 18
_MAX_MISSING = 1_000_000  # a larger jump is a damaged id


def header_ids(file: File, records: Records) -> NDArray[np.int64]:
    ids = np.empty(len(records), np.int64)
    for start in range(0, len(records), _AT_ONCE):
        heads = rec.heads(file, records.offsets[start : start + _AT_ONCE])
        ids[start : start + _AT_ONCE] = heads["ids"][:, 0].astype(np.int64)
        # The record is split inside its header, or has none.
        for row in start + np.flatnonzero(heads["frame"] & rec.MAX_PAYLOAD_BYTES < _ID.stop):
            stored = _native.read_record(file.core, int(records.offsets[row]))[1][_ID]
            ids[row] = int.from_bytes(stored, "little", signed=True) if len(stored) == 8 else NO_KEY
    return ids


def are_keys(ids: NDArray[np.int64]) -> bool:
    """Packers copy the key into the header, or leave 0 there. Damage may make a few repeat."""
    return 4 * len(np.unique(ids[ids != NO_KEY])) >= 3 * len(ids)


def positions(records: Records) -> NDArray[np.int64]:
    """As a loader's scan numbers them, where each damaged stretch counts as one record."""
    follows_gap = records.offsets != np.append(0, records.ends[:-1])
    return np.cumsum(1 + follows_gap, dtype=np.int64) - 1


def mended(ids: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where ids count up, a damaged one gets the key that its neighbours leave free."""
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


def without_repeats(ids: NDArray[np.int64], is_sound: Callable[[int], bool]) -> NDArray[np.int64]:
    """Of the rows that share an id, the likeliest keeps it and the others get `NO_KEY`."""
    keys, order = ids.copy(), np.argsort(ids, kind="stable")
    ordered = ids[order]

    def doubt(row: int) -> tuple[bool, bool, int]:
        before, own, after = ids[[max(row - 1, 0), row, min(row + 1, len(ids) - 1)]].tolist()
        is_in_place = 1 in (own - before, after - own, after - before)
        return not is_in_place, not is_sound(row), abs(own - before) + abs(own - after)

    for value in np.unique(ordered[1:][ordered[1:] == ordered[:-1]]).tolist():
        rows = order[ordered.searchsorted(value) : ordered.searchsorted(value, "right")].tolist()
        if value != NO_KEY:
            keys[rows] = NO_KEY
            keys[min(rows, key=doubt)] = value
    return keys


def missing(records: Records, keys: NDArray[np.int64]) -> Iterator[tuple[int, int]]:
    """Where keys count up, those that each gap has swallowed, with the offset of that gap."""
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
