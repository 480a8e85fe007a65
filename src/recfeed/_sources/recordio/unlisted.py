"""Looks for records that a `.rec` has and its `.idx` does not list."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from recfeed._io import File, is_url, share_of
from recfeed._sources.recordio import rec
from recfeed._sources.recordio.idx import Index

SCANNED_BYTES = 256 << 20  # a smaller file on a disk is gone through whole
_MISTYPED = 16  # the most unlisted records that wrong offsets may explain
_SPOTS_ON_DISK, _SPOTS_AT_URL = 512, 16  # of each of the three kinds
_GAPS_FOR_LOST_KEYS = 1 << 15  # a lost line leaves a gap of two records, so one of the widest
_MAX_LOST_KEYS = 16  # with more, the keys are those of a part of some larger list


def unlisted_images(file: File, index: Index) -> NDArray[np.int64]:
    """Return the offsets of some such records. A face set's bookkeeping does not count."""
    if is_url(file.path):
        starts = _after_spots(file, index, share_of(_SPOTS_AT_URL, 1))
    elif file.size < share_of(SCANNED_BYTES, 1 << 20):
        starts = rec.scan(file, 0, file.size).offsets
    else:
        gaps = share_of(_GAPS_FOR_LOST_KEYS, 4) if _lacks_shuffled_keys(index) else 0
        starts = _after_spots(file, index, share_of(_SPOTS_ON_DISK, 4), gaps)
    for _, offsets in index.pieces():
        if len(starts):
            listed = np.sort(offsets)  # np.isin would hash them all, which takes far longer
            starts = starts[listed.searchsorted(starts) == listed.searchsorted(starts, "right")]
    if not len(starts):
        return starts
    # What is left of a damaged record has no header, and so no body either.
    starts = starts[rec.body_bytes(rec.heads(file, starts)) >= rec.SHORT_BODY_BYTES]
    is_explained = len(starts) <= _MISTYPED and all(_has_bad_line(file, index, s) for s in starts)
    return starts[:0] if is_explained else starts


def _lacks_shuffled_keys(index: Index) -> bool:
    """Whether the keys would be a whole range but for a few, in an order that hides where."""
    first = index.numbers_at(index.piece_rows(0))
    if (np.diff(first) > 0).all():
        return False
    pieces = map(index.numbers_at, map(index.piece_rows, index.starts()))
    bounds = [(int(keys.min()), int(keys.max())) for keys in pieces]
    lows, highs = zip(*bounds, strict=True)
    lost: int = max(highs) - min(lows) + 1 - len(index)
    return 0 < lost <= _MAX_LOST_KEYS


def _has_bad_line(file: File, index: Index, start: int) -> bool:
    """Whether the line in a record's place points at no record, so that reading it will fail."""
    row = 0
    for first, (_, offsets) in zip(index.starts(), index.pieces(), strict=True):
        if len(before := np.flatnonzero(offsets < start)):
            row = first + int(before[-1]) + 1
    rows = [near for near in (row - 1, row) if 0 <= near < len(index)]
    return not all(rec.are_starts(file, index.offsets_at(rows).tolist()))


def _after_spots(file: File, index: Index, count: int, min_gaps: int = 0) -> NDArray[np.int64]:
    """Return where records must start: at 0, and after some that the index lists.

    Those are spread evenly, or come before a skipped key or before one of the widest gaps.
    """
    rows = [np.linspace(0, len(index) - 1, min(count, len(index)), dtype=np.int64)]
    each, wide = (-(-total // len(index.starts())) for total in (count, max(count, min_gaps)))
    last = 0
    for start, (keys, offsets) in zip(index.starts(), index.pieces(), strict=True):
        gaps = np.diff(offsets)
        widest = np.argpartition(gaps, -wide)[-wide:] if len(gaps) > wide else np.arange(len(gaps))
        rows += [start + widest, start + np.flatnonzero(np.diff(keys) != 1)[:each]]
        last = max(last, int(offsets.max()))
    spots = np.unique(np.append(index.offsets_at(np.concatenate(rows)), last))
    heads = rec.heads(file, spots)
    lengths = (heads["frame"] & rec.MAX_PAYLOAD_BYTES).astype(np.int64)
    ends = (spots + 8 + (lengths + 3 & ~3))[heads["magic"] == rec.MAGIC]
    return np.append(0, ends[ends < file.size])
