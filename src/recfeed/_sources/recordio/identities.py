"""Reads the labels of all records, with few reads where a face set's ranges can be trusted."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from recfeed._io import File
from recfeed._sources.recordio import faces, rec
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.recordio.idx import Index
from recfeed._sources.recordio.packed_integers import PIECE_ROWS

READ_WHOLE = 100_000  # up to this many records, every label is read
_SPOT_CHECKS = 4096


def labels_of(
    file: File, images: Index, bookkeeping: Index, *, leading: bool
) -> NDArray[np.float32]:
    """Return each record's only label, or with `leading` its first. NaN means: read the record."""

    def read(rows: NDArray[np.int64]) -> NDArray[np.float32]:
        labels = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), PIECE_ROWS):
            part = slice(start, start + PIECE_ROWS)
            found = rec.heads(file, images.offsets_at(rows[part]))
            labels[part] = np.where(leading | (found["flag"] < 2), rec.first_labels(found), np.nan)
        return labels

    count = len(images)
    labels = np.full(count, np.nan, np.float32)
    if count > READ_WHOLE and (runs := _runs(file, images, bookkeeping)) is not None:
        # Neighbours in the file are read one after the other.
        firsts, lasts = read(np.subtract(runs, [0, 1]).ravel()).reshape(-1, 2).T
        lengths = np.diff(runs.reshape(-1), prepend=0, append=count)
        values = np.full(len(lengths), np.nan, np.float32)
        values[1::2] = np.where(firsts == lasts, firsts, np.nan)
        guessed = np.repeat(values, lengths)
        spots = np.array(spread(count, _SPOT_CHECKS))
        if not (_differ(firsts, lasts) or _differ(guessed[spots], read(spots))):
            labels = guessed
    for start in range(0, count, PIECE_ROWS):
        rows = start + np.flatnonzero(np.isnan(labels[start : start + PIECE_ROWS]))
        labels[rows] = read(rows)
    return labels


def _differ(some: NDArray[np.float32], others: NDArray[np.float32]) -> bool:
    """NaN differs from nothing, so that one damaged record does not discredit the ranges."""
    return bool(((some < others) | (some > others)).any())


def _runs(file: File, images: Index, bookkeeping: Index) -> NDArray[np.int64] | None:
    """Return sorted (start, stop) ranges of rows that are each surely one identity, or None."""
    bounds = [np.empty((0, 2), np.float32)]
    for keys, offsets in bookkeeping.pieces():
        found = rec.heads(file, offsets[keys != 0])
        bounds.append(found["after"][(found["flag"] == 2) & (rec.body_bytes(found) >= 0), :2])
    ranges = np.concatenate(bounds)
    ranges = ranges[((ranges >= 0) & (ranges < 2**32)).all(axis=1)]
    sure = ranges.astype(np.int64) + faces.rounding(ranges) * [1, -1]
    sure = sure[np.argsort(sure[:, 0], kind="stable")]
    sure = sure[sure[:, 0] < sure[:, 1]].reshape(-1)
    if not len(sure) or (np.diff(sure) < 0).any():
        return None
    rows, previous = np.zeros(len(sure), np.int64), -1
    for keys, _ in images.pieces():
        if (np.diff(keys, prepend=previous) <= 0).any():  # then a range of keys is no run of rows
            return None
        low, high = np.searchsorted(sure, [keys[0], keys[-1]], "right")
        rows[low:high] += np.searchsorted(keys, sure[low:high])
        rows[high:] += len(keys)
        previous = keys[-1]
    runs = rows.reshape(-1, 2)
    return runs[runs[:, 0] < runs[:, 1]]
