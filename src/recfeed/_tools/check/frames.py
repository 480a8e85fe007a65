"""Finds the whole records in a `.rec` whose framing may be broken anywhere.

A loader's scan looks for records only at multiples of 4 bytes. Inserted or deleted bytes shift all
that follows, so here a record may start at any byte. As a result, a record inside the payload of a
damaged record looks like a real one, and the caller must tell the two apart.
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
class RecordSpans:
    """The byte ranges of some records, in file order. They do not overlap."""

    offsets: NDArray[np.int64]
    ends: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.offsets)

    def __getitem__(self, keep: NDArray[np.bool_]) -> RecordSpans:
        return RecordSpans(self.offsets[keep], self.ends[keep])

    def runs(self) -> list[range]:
        """Return the rows of each run of records that follow one another without a gap."""
        breaks = (np.flatnonzero(self.offsets[1:] != self.ends[:-1]) + 1).tolist()
        return list(map(range, [0, *breaks], [*breaks, len(self)])) if len(self) else []

    def gaps(self, start: int, stop: int) -> list[tuple[int, int]]:
        """Return the byte ranges between `start` and `stop` that belong to no record."""
        starts, stops = np.append(start, self.ends), np.append(self.offsets, stop)
        is_gap = starts < stops
        return list(zip(starts[is_gap].tolist(), stops[is_gap].tolist(), strict=True))


def frame_bytes(word: int) -> int:
    """Return the size of a frame with this length word, including its header and padding."""
    return HEADER_BYTES + ((word & MAX_PAYLOAD_BYTES) + 3 & ~3)


def find_records(
    file: File,
    start: int,
    stop: int,
    is_valid: Callable[[int], bool] = lambda offset: True,
    advance: Callable[[int], None] = lambda byte_count: None,
) -> RecordSpans:
    """Find the records from `start` to `stop`, which is the file's end or a record's start.

    `is_valid(offset)` checks a record's content. It is called only where the frames leave a doubt.
    """
    frames = _Frames(file, start, stop, advance)
    offsets, ends, position = array("q"), array("q"), start
    for frame, offset in enumerate(frames.offsets):
        if offset < position or not (end := frames.record_end(frame)):
            continue
        # With no frame at its end, either the next record is damaged or this one has lost bytes.
        if not frames.ends_at_frame(frame, end) and (inner := list(frames.inside(frame, end))):
            crossing = [(first, last) for first, last in inner if last > end]
            if any(
                frames.ends_at_frame(frame, last) or is_valid(first) for first, last in crossing
            ):
                continue
            if not is_valid(offset):
                continue
        offsets.append(offset)
        ends.append(position := min(end, stop))
    return RecordSpans(np.frombuffer(offsets, np.int64), np.frombuffer(ends, np.int64))


class _Frames:
    """The offset and length word of every magic word in a byte range, numbered in file order."""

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
        # For each frame, the offset of the next frame that is a multiple of 4 bytes further on.
        offsets = np.frombuffer(self.offsets, np.int64)
        aligned = np.full(len(offsets), stop + 4)
        for residue in range(4):
            group = np.flatnonzero(offsets & 3 == residue)
            aligned[group[:-1]] = offsets[group[1:]]
        self._next_aligned = aligned.data

    def record_end(self, frame: int) -> int:
        """Return the end of the record that starts at `frame`, or 0 if no whole record does."""
        flag = self._words[frame] >> 29
        if flag not in (WHOLE, FIRST):
            return 0
        while (end := self._frame_end(frame)) and flag not in (WHOLE, LAST):
            if self._words[frame] % 4 or (following := self._at(frame, end)) is None:
                return 0
            frame, flag = following, self._words[following] >> 29
            if flag not in (MIDDLE, LAST):
                return 0
        return end

    def ends_at_frame(self, frame: int, end: int) -> bool:
        return end >= self._stop or self._at(frame, end) is not None

    def inside(self, frame: int, end: int) -> Iterator[tuple[int, int]]:
        """Yield the start and the end of each record that starts between `frame` and `end`."""
        for inner in range(frame + 1, bisect_left(self.offsets, end, frame)):
            if last := self.record_end(inner):
                yield self.offsets[inner], last

    def _at(self, frame: int, offset: int) -> int | None:
        """Return the number of the frame at `offset`, which lies after `frame`, if there is one."""
        offsets, found = self.offsets, frame + 1
        if found < len(offsets) and offsets[found] < offset:
            found = bisect_left(offsets, offset, found)
        return found if found < len(offsets) and offsets[found] == offset else None

    def _frame_end(self, frame: int) -> int:
        offset, word = self.offsets[frame], self._words[frame]
        if offset + HEADER_BYTES + (word & MAX_PAYLOAD_BYTES) > self._stop:
            return 0
        end = offset + frame_bytes(word)
        if self._next_aligned[frame] >= end:
            return end
        # The payload holds an aligned magic word. MXNet's writer cuts those out, so this length
        # probably spans other frames. Some writers leave them in, but then no frame starts there.
        if not self.ends_at_frame(frame, end):
            return 0
        while self._next_aligned[frame] < end:
            frame = bisect_left(self.offsets, self._next_aligned[frame], frame)
            word = self._words[frame]
            if word >> 29 <= LAST and self.offsets[frame] + frame_bytes(word) <= end:
                return 0
        return end
