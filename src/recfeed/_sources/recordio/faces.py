"""InsightFace's face sets: their bookkeeping records and their `property` file.

In the indexed layout the images have keys 1 to N. Key 0 is labelled with the range of the keys that
follow them, and each of those with the range of one identity's images. Labels are float32, so past
2**24 they only say roughly where a range ends, and the records there have to be looked at.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable, warn
from recfeed._io import File, Storage, join, read_listing
from recfeed._io.paths import absolute, split_query
from recfeed._sources import splits
from recfeed._sources.recordio import rec
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.recordio.idx import PIECE_ROWS, Index

PROPERTY = "property"
MAX_CLASSES = 2**32
_USUAL_NAME = "train.rec"
_COMPARED = 9  # images, and identity records, that are checked to confirm a layout
_IMAGE_START = re.compile(rb"\xff\xd8|\x89PNG|BM|GIF8|RIFF|II\*\0|MM\0\*|P[1-7]\s|....ftyp", re.S)
_PART_NUMBER = re.compile(r"(^|[-_.])(part|shard)?[-_]?[0-9]+([-_]of[-_][0-9]+)?$", re.I)
_PROPERTY_LINE = re.compile(rb'^[ \t"]*([0-9]{1,10})(?:[ \t,;"]+[0-9]+){2}[ \t,;"]*$', re.M)


class Layout(NamedTuple):
    """The keys of the bookkeeping records."""

    first_identity: int
    end: int
    hides_zero: bool = True  # False where keys are positions, and the first record is an image

    def hides(self, keys: NDArray[Any]) -> NDArray[np.bool_]:
        hidden: NDArray[np.bool_] = (keys >= self.first_identity) & (keys < self.end)
        return hidden | (keys == 0) if self.hides_zero else hidden


def rounding(bounds: Any) -> Any:
    """Return how far each float32 may be from the whole number that was stored in it."""
    return np.spacing(np.asarray(bounds, np.float32)).astype(np.int64) // 2


class _RecordKind(NamedTuple):
    """What a record looks like. An unreadable record is neither an image nor bare."""

    is_image: bool = False
    is_bare: bool = False  # no image, and labelled as bookkeeping is
    bounds: tuple[int, int] | None = None  # of a bare record with two labels

    @classmethod
    def all_at(cls, file: File, offsets: Iterable[int]) -> list[_RecordKind]:
        found = rec.heads(file, np.fromiter(offsets, np.int64))
        return list(map(cls._of, found, rec.body_bytes(found).tolist()))

    @classmethod
    def _of(cls, head: Any, body_bytes: int) -> _RecordKind:
        flag = int(head["flag"])
        if body_bytes < 0:
            return cls()
        if flag > 2 or _IMAGE_START.match(head["after"][flag:].tobytes()[:body_bytes]):
            return cls(is_image=True)
        is_short = body_bytes < rec.SHORT_BODY_BYTES
        if flag < 2:  # as some merged sets label their identities
            return cls(is_bare=is_short)
        low, high = head["after"][:2].tolist()
        are_keys = all(bound.is_integer() and 0 < bound < 2**32 for bound in (low, high))
        if are_keys and (is_short or low <= high):
            return cls(is_bare=True, bounds=(int(low), int(high)))
        return cls()


class _RecordsByKey:
    """Reads a few records by their keys, without a table of all keys."""

    def __init__(self, file: File, index: Index) -> None:
        self._file, self._index = file, index
        self._spans = [
            (int(keys.min()), int(keys.max())) for keys in map(self._keys, index.starts())
        ]
        self.last = max((high for _, high in self._spans), default=-1)

    def at(self, wanted: Iterable[int]) -> dict[int, _RecordKind]:
        """Read the records of the `wanted` keys. Keys that the index lacks are left out."""
        asked = list(wanted)
        rows: dict[int, int] = {}
        for start, (low, high) in zip(self._index.starts(), self._spans, strict=True):
            if inside := [key for key in asked if low <= key <= high]:
                found = np.flatnonzero(np.isin(keys := self._keys(start), inside))
                rows.update(zip(keys[found].tolist(), (start + found).tolist(), strict=True))
        return self._in_rows(list(rows.values()))

    def spread(self) -> dict[int, _RecordKind]:
        return self._in_rows(spread(len(self._index), 4 * _COMPARED))

    def _keys(self, start: int) -> NDArray[np.int64]:
        return self._index.numbers_at(self._index.piece_rows(start))

    def _in_rows(self, rows: list[int]) -> dict[int, _RecordKind]:
        records = _RecordKind.all_at(self._file, self._index.offsets_at(rows))
        return dict(zip(self._index.numbers_at(rows).tolist(), records, strict=True))


def find_layout(path: str | File, index: Index) -> Layout | None:
    """Return a face set's layout, or None unless the records that it hides hold no images."""
    records = _RecordsByKey(rec.file_at(path), index)
    zero, last = map(records.at([0, records.last]).get, [0, records.last])
    if zero and zero.bounds:
        return _stated_layout(records, *zero.bounds)
    # Key 0 is damaged or missing, or the keys are only positions. The last record is then that of
    # the last identity, whose images end where the bookkeeping starts, or it is the lost key 0.
    for guess in reversed(last.bounds) if last and last.bounds else ():
        first = _first_bare(records, guess, 1 + int(rounding(guess)))
        layout = Layout(first, records.last + 1, not (zero and zero.is_image))
        is_alone = first == records.last and not (zero and layout.hides_zero)
        if first <= records.last and not is_alone and _is_confirmed(records, layout):
            return layout
    return None


def _stated_layout(records: _RecordsByKey, first: int, end: int) -> Layout | None:
    top = records.last + 1
    first = _first_bare(records, first, int(rounding(first)))
    slack = int(rounding(end))
    if first < end + slack < top:  # images were added after the bookkeeping
        near = records.at(range(end - slack, end + slack + 1))
        top = min((key for key, record in near.items() if record.is_image), default=end)
    layout = Layout(first, max(first, top))
    # In a copy that was cut short, the keys are all that is left of the identity records.
    keys_agree = first >= top or abs(end - top) <= slack
    return layout if _is_confirmed(records, layout, keys_agree) else None


def _first_bare(records: _RecordsByKey, guess: int, slack: int) -> int:
    """Return the key at which the images end, given that it is within `slack` of `guess`."""
    low = max(guess - slack, 1)
    near = records.at(range(low, guess + slack))
    return 1 + max((key for key, record in near.items() if not record.is_bare), default=low - 1)


def _is_confirmed(records: _RecordsByKey, layout: Layout, keys_agree: bool = False) -> bool:
    first, end = layout.first_identity, layout.end
    seen = records.spread() | records.at(
        [first - 1, *(first + n for n in spread(end - first, _COMPARED))]
    )
    images = [record for key, record in seen.items() if 0 <= key < first]
    hidden = [record for key, record in seen.items() if first <= key < end]
    latest = first + 1 + int(rounding(first))
    return (
        any(record.is_image for record in images)
        and not any(record.is_image for record in hidden)
        and (keys_agree or any(record.is_bare for record in hidden))
        and all(record.bounds[0] <= latest for record in hidden if record.bounds)
    )


def _main_rec(names: list[str]) -> str | None:
    """Return the `.rec` that a folder with these files is opened by, if there is one."""
    found = [name for name in names if name.lower().endswith(".rec") and name[0] != "."]
    return _USUAL_NAME if _USUAL_NAME in found else found[0] if len(found) == 1 else None


def rec_in(storage: Storage, folder: str) -> str:
    if (name := _main_rec(storage.entries(folder).files)) is None:
        raise FormatError(
            f"{printable(folder)} is a folder with neither a {_USUAL_NAME} nor just one other "
            ".rec. Give the path of a file."
        )
    return join(folder, name)


def holds_set(folder: str, storage: Storage | None = None) -> bool:
    """Whether a folder is a face set: by its `property`, or else by the two ends of its `.rec`."""
    storage = storage or Storage()
    names = storage.entries(folder).files
    if (name := _main_rec(names)) is None or PROPERTY in names:
        return name is not None
    file = storage.file(join(folder, name))
    start = max(file.size - 4096, 0) // 4 * 4
    tail = start + max(file.read(start).rfind(rec.MAGIC), 0)
    return any(record.bounds for record in _RecordKind.all_at(file, [0, tail]))


def set_name(path: str) -> str:
    """Return what the paths of one face set's parts and splits have in common."""
    folder, name = posixpath.split(split_query(absolute(path))[0])
    folder = posixpath.dirname(folder) if splits.is_split(posixpath.basename(folder)) else folder
    name = posixpath.splitext(name)[0].replace(splits.word_in(name), "")
    return posixpath.join(folder, _PART_NUMBER.sub("", name).strip("-_. "))


def stated_classes(storage: Storage, path: str) -> int | None:
    """Return the number of classes in the `property` file, if one describes this `.rec`.

    It is 0 if that file cannot be read.
    """
    folder, name = os.path.split(path)
    if not storage.exists(where := join(folder, PROPERTY)) or storage.is_folder(where):
        return None
    if not name.startswith("train") and _main_rec(storage.entries(folder or ".").files) != name:
        return None
    text = read_listing(storage.file(where))[:256]
    if (found := _PROPERTY_LINE.search(text)) and 0 < int(found[1]) <= MAX_CLASSES:
        return int(found[1])
    first_line = os.fsdecode(text.split(b"\n")[0][:40])
    warn(
        f"{where} starts with {first_line!r}, and not with classes,height,width. The number of "
        "classes is taken from the labels."
    )
    return 0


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
    sure = ranges.astype(np.int64) + rounding(ranges) * [1, -1]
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
