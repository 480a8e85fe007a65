"""Finds the whole records in a `.rec` whose framing may be broken anywhere.

A loader's scan goes on only at multiples of 4 bytes. Bytes that were put in or taken out move all
that follows, so here a record may start at any byte. The price is that a record inside another's
payload looks like a real one once its host is damaged, which the caller must judge.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from recfeed._io import File
from recfeed._sources.recordio.rec import FIRST, LAST, MAGIC, MAX_PAYLOAD_BYTES, MIDDLE, WHOLE

HEADER_BYTES = 8

_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class Records:
    """In the order of the file. They do not overlap."""

    offsets: NDArray[np.int64]
    ends: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, keep: NDArray[np.bool_]) -> Records:
        return Records(self.offsets[keep], self.ends[keep])

    def runs(self) -> list[range]:
        """The rows of each run of records that follow one another without a gap."""
        breaks = (np.flatnonzero(self.offsets[1:] != self.ends[:-1]) + 1).tolist()
        return list(map(range, [0, *breaks], [*breaks, len(self)])) if len(self) else []

    def gaps(self, start: int, stop: int) -> list[tuple[int, int]]:
        """The stretches from `start` to `stop` that belong to no record."""
        starts, stops = np.append(start, self.ends), np.append(self.offsets, stop)
        is_gap = starts < stops
        return list(zip(starts[is_gap].tolist(), stops[is_gap].tolist(), strict=True))


def frame_bytes(word: int) -> int:
    """Of a frame with this length word, with its header and its padding."""
    return HEADER_BYTES + ((word & MAX_PAYLOAD_BYTES) + 3 & ~3)


def find_records(
    file: File,
    start: int,
    stop: int,
    is_sound: Callable[[int], bool] = lambda offset: True,
    advance: Callable[[int], None] = lambda byte_count: None,
) -> Records:
    """Those that lie from `start` to `stop`, which is the end of the file or a record's start.

    `is_sound` judges the content of a record, when its frames alone leave a doubt.
    """
    frames = _Frames(file, start, stop, advance)
    offsets, ends, position = array("q"), array("q"), start
    for mark, offset in enumerate(frames.offsets):
        if offset < position or not (end := frames.record_end(mark)):
            continue
        # With no frame at its end, either the next record is damaged or this one has lost bytes.
        if not frames.meets(mark, end) and (inner := list(frames.inside(mark, end))):
            crossing = [(first, last) for first, last in inner if last > end]
            if any(frames.meets(mark, last) or is_sound(first) for first, last in crossing):
                continue
            if not is_sound(offset):
                continue
        offsets.append(offset)
        ends.append(position := min(end, stop))
    return Records(np.frombuffer(offsets, np.int64), np.frombuffer(ends, np.int64))


class _Frames:
    """Every magic word in a stretch, each known by its number, with the word that follows it."""

    def __init__(self, file: File, start: int, stop: int, advance: Callable[[int], None]) -> None:
        self.offsets, self._words, self._stop = array("q"), array("I"), stop
        for first in range(start, stop, _BLOCK_BYTES):
            count = min(_BLOCK_BYTES, stop - first)
            block = file.read(first, min(count + HEADER_BYTES - 1, stop - first))
            at = block.find(MAGIC)
            while 0 <= at <= len(block) - HEADER_BYTES:
                self.offsets.append(first + at)
                self._words.append(int.from_bytes(block[at + 4 : at + 8], "little"))
                at = block.find(MAGIC, at + 4)
            advance(count)
        # For each, the offset of the next that is a multiple of 4 bytes further on.
        offsets = np.frombuffer(self.offsets, np.int64)
        aligned = np.full(len(offsets), stop + 4)
        for residue in range(4):
            marks = np.flatnonzero(offsets & 3 == residue)
            aligned[marks[:-1]] = offsets[marks[1:]]
        self._next_aligned = aligned.data

    def record_end(self, mark: int) -> int:
        """Where the record that starts there ends. 0 if none does, or if its frames are broken."""
        flag = self._words[mark] >> 29
        if flag not in (WHOLE, FIRST):
            return 0
        while (end := self._frame_end(mark)) and flag not in (WHOLE, LAST):
            if self._words[mark] % 4 or (following := self._at(mark, end)) is None:
                return 0
            mark, flag = following, self._words[following] >> 29
            if flag not in (MIDDLE, LAST):
                return 0
        return end

    def meets(self, mark: int, end: int) -> bool:
        return end >= self._stop or self._at(mark, end) is not None

    def inside(self, mark: int, end: int) -> Iterator[tuple[int, int]]:
        """The two ends of each record that starts inside this one."""
        for inner in range(mark + 1, bisect_left(self.offsets, end, mark)):
            if last := self.record_end(inner):
                yield self.offsets[inner], last

    def _at(self, mark: int, offset: int) -> int | None:
        """The mark at `offset`, which lies after `mark`."""
        offsets, found = self.offsets, mark + 1
        if found < len(offsets) and offsets[found] < offset:
            found = bisect_left(offsets, offset, found)
        return found if found < len(offsets) and offsets[found] == offset else None

    def _frame_end(self, mark: int) -> int:
        offset, word = self.offsets[mark], self._words[mark]
        if offset + HEADER_BYTES + (word & MAX_PAYLOAD_BYTES) > self._stop:
            return 0
        end = offset + frame_bytes(word)
        if self._next_aligned[mark] >= end:
            return end
        # MXNet's writer cuts such a word out, so this length has swallowed other frames. Some
        # other writers do not, and then it is followed by nothing that could be a frame.
        if not self.meets(mark, end):
            return 0
        while self._next_aligned[mark] < end:
            mark = bisect_left(self.offsets, self._next_aligned[mark], mark)
            word = self._words[mark]
            if word >> 29 <= LAST and self.offsets[mark] + frame_bytes(word) <= end:
                return 0
        return end
