"""Pairs the records found in a damaged file with the entries of its index.

Inserted or deleted bytes move all later records by one amount, the shift. A record fits an entry if
the shift takes the record to the entry's offset, and the record reaches to the next entry.
"""

from __future__ import annotations

from bisect import bisect_left

import numpy as np
from numpy.typing import NDArray

from recfeed._tools.check.frames import RecordSpans

UNLISTED = -1

_PERFECT = 6  # the points of a record that has the key and the size of its entry
_VOTERS = 8  # the records that are scored to choose a new shift
_CANDIDATES = 32  # entries of the right size that are tried
_MAX_SEARCHES = 1000  # a run is given up after this many failed searches in a row


def match(
    records: RecordSpans,
    size: int,
    ids: NDArray[np.int64],
    listed: NDArray[np.int64],
    keys: NDArray[np.int64] | None,
) -> NDArray[np.int64]:
    """Return each record's position in `listed`, the sorted offsets of an index, or `UNLISTED`.

    Pass the entries' `keys` if they are the ids in the records' headers, which is better evidence.
    """
    matcher = _IndexMatcher(records, size, ids, listed, keys)
    for run in records.runs():
        matcher.follow(run)
    entries = np.full(len(records), UNLISTED)
    taken = np.flatnonzero(matcher.owners != UNLISTED)
    entries[matcher.owners[taken]] = taken
    return entries


def exchangeable(
    records: RecordSpans, size: int, listed: NDArray[np.int64], owners: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Mark the records that fit other entries too, because records of their size vanished.

    `owners` has the record of each entry of `listed`, or a negative number.
    """
    marked, count = np.zeros(len(records), bool), len(listed)
    spans = np.diff(listed)
    # The last size is unknown, unless the others are alike.
    spans = np.append(spans, spans[-1] if count > 2 and spans[-1] == spans[-2] else 0)
    edges = np.flatnonzero(np.diff(owners < 0, prepend=False, append=False))
    for start, stop in edges.reshape(-1, 2).tolist():
        place = records.ends[owners[start - 1]] if start else 0
        if place != (records.offsets[owners[stop]] if stop < count else size):
            continue  # what remains of the lost records shows where they were
        for entries, step, near, far in (
            (range(start - 1, -1, -1), stop - start, records.ends, records.offsets),
            (range(stop, count), start - stop, records.offsets, records.ends),
        ):
            reached = place
            for entry in entries:
                row = owners[entry]
                if (
                    row < 0
                    or near[row] != reached
                    or abs(far[row] - reached) != spans[entry + step]
                ):
                    break
                marked[row], reached = True, far[row]
    return marked


class _IndexMatcher:
    def __init__(
        self,
        records: RecordSpans,
        size: int,
        ids: NDArray[np.int64],
        listed: NDArray[np.int64],
        keys: NDArray[np.int64] | None,
    ) -> None:
        # Memory views, because indexing a NumPy array for one number is several times slower.
        self._offsets, self._ends, self._ids = records.offsets.data, records.ends.data, ids.data
        self._listed, self._spans = listed.data, np.diff(listed)
        self._keys = None if keys is None else keys.data
        self._by_key = None if keys is None else np.argsort(keys, kind="stable").data
        self._size = size  # of the file
        self._shift = self._next = 0
        self.owners = np.full(len(listed), UNLISTED)
        self._scores = np.zeros(len(listed), np.uint8)  # how good each owner's evidence is

    def follow(self, run: range) -> None:
        owners, scores = self.owners.data, self._scores.data
        is_in_step, searches = False, 0
        for row in run:
            entry, fit = self._fit(row, self._shift)
            if is_in_step and entry == UNLISTED and self._lands(self._next, row, run):
                continue  # an index need not list every record
            score = 255
            if not (is_in_step and fit and self._is_certain(entry, row, run)):
                if searches >= _MAX_SEARCHES:
                    return
                score, shift = self._best_shift(range(row, min(row + _VOTERS, run.stop)))
                searches = 0 if score else searches + 1
                if not score:
                    continue
                self._shift = shift
                entry, fit = self._fit(row, shift)
                is_in_step = score > fit
            self._next = entry + 1
            if score > scores[entry]:
                owners[entry], scores[entry] = row, score

    def _is_certain(self, entry: int, row: int, run: range) -> bool:
        if self._keys is None:
            return self._lands(entry + 1, row, run)
        return self._keys[entry] == self._ids[row]

    def _lands(self, entry: int, row: int, run: range) -> bool:
        """Whether the shift takes an entry to a record after `row`, or past the end of its run."""
        if entry >= len(self._listed):
            return True
        offset = self._listed[entry] - self._shift
        if offset == self._ends[row] or offset >= self._ends[run[-1]]:
            return True
        return self._offsets[bisect_left(self._offsets, offset, row, run[-1])] == offset

    def _fit(self, row: int, shift: int) -> tuple[int, int]:
        """Return the entry that `shift` takes a record to, and points for how well they agree."""
        listed, offset, entry = self._listed, self._offsets[row] + shift, self._next
        if entry >= len(listed) or listed[entry] != offset:
            entry = bisect_left(listed, offset)
            if entry == len(listed) or listed[entry] != offset:
                return UNLISTED, 0
        # The last entry has no known size, and any other may be followed by unlisted records.
        room = listed[entry + 1] - self._ends[row] - shift if entry + 1 < len(listed) else 1
        if room < 0:
            return entry, 0
        has_key = self._keys is not None and self._keys[entry] == self._ids[row]
        return entry, 1 + (room == 0) + 4 * has_key

    def _best_shift(self, rows: range) -> tuple[int, int]:
        """Return the points and the shift that suit `rows` best. It must suit the first row."""
        best = 0, self._shift
        moved = [
            self._listed[entry] - self._offsets[row]
            for row in rows[:2]
            for entry in self._candidates(row)
        ]
        for shift in [self._shift, *sorted(moved, key=lambda shift: abs(shift - self._shift))]:
            fits = [self._fit(row, shift)[1] for row in rows]
            # Any record fits into an entry with room to spare, which alone shows nothing.
            is_confirmed = shift == self._shift or fits[0] > 1 or self._ends_index(rows, shift)
            if fits[0] and is_confirmed and sum(fits) > best[0]:
                best = sum(fits), shift
        if self._keys is not None:
            # Records of equal size after a deletion outvote the record before it. Trust its id.
            own = self._candidates(rows[0])[-1]
            shift = self._listed[own] - self._offsets[rows[0]]
            is_passed_over = self._next <= own < self._fit(rows[0], best[1])[0]
            if is_passed_over and (fit := self._fit(rows[0], shift)[1]) == _PERFECT:
                return fit, shift
        return best

    def _ends_index(self, rows: range, shift: int) -> bool:
        is_last = self._ends[rows[0]] == self._size
        return is_last and self._offsets[rows[0]] + shift == self._listed[-1] and self._keys is None

    def _candidates(self, row: int) -> list[int]:
        """List the entries with this record's key or size, and the last, whose size is unknown."""
        found = [len(self._listed) - 1]
        if self._keys is not None and self._by_key is not None:
            at = bisect_left(self._by_key, self._ids[row], key=self._keys.__getitem__)
            return found + self._by_key[at : at + 1].tolist()
        same = np.flatnonzero(self._spans == self._ends[row] - self._offsets[row])
        at = int(np.searchsorted(same, self._next))
        return found + list(same[max(at - _CANDIDATES // 4, 0) : at + _CANDIDATES].tolist())
