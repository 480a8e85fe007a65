"""Detection labels: read from records or a list, and written as an `ImageDetRecordIter`'s rows.

One is stored as `[A, B, more header..., B numbers for each object]`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError, SampleFault
from recfeed._sources.base import TARGET
from recfeed._sources.chunk import HEAD_BYTES, WHOLE, Chunk
from recfeed._sources.recordio import box_labels, lst
from recfeed.compat.mxnet._decoding import CvChunk
from recfeed.compat.mxnet._det_keywords import DetKeywords
from recfeed.compat.mxnet._sources import Labeller, Records

_SCANNED_AT_ONCE = 256


class DetLabel:
    """A sample's target, which the steps change. Its corners are fractions of the image."""

    __slots__ = ("header", "is_packed", "objects", "record_id", "shape")

    def __init__(self, values: NDArray[np.float32], record_id: int) -> None:
        self.header, self.objects = split(values)
        self.record_id, self.is_packed = record_id, box_labels.is_packed(values)
        self.shape: tuple[int, ...] = ()  # channels, rows and columns of the image in the end

    def length(self) -> int:
        return self.header.size + self.objects.size


class DetRecords(Records):
    """MXNet turns every picture upright, but the boxes that recfeed packs lie on the stored one."""

    def _labels_of(self, chunk: Chunk, indices: list[int]) -> list[Any]:
        labels = super()._labels_of(chunk, indices)
        packed = {slot for slot, label in enumerate(labels) if label and label.is_packed}
        cast(CvChunk, chunk).as_stored = packed
        return labels


def labeller(k: DetKeywords) -> Labeller:
    listed = None
    if k.path_imglist:
        listing = lst.read(k.path_imglist)
        lines = np.split(listing.labels.astype(np.float32), listing.label_bounds[1:-1])
        listed = dict(zip(listing.keys.tolist(), lines, strict=True))

    def label_of(stored: Any, record_id: int) -> DetLabel:
        if listed is None:
            values = numbers_of(stored)
        elif record_id in listed:
            values = listed[record_id][: k.label_width if k.label_width > 0 else None]
        else:
            raise SampleFault(
                "label", f"its id, {record_id}, is not in path_imglist={k.path_imglist!r}"
            )
        if 0 < k.label_width != len(values):
            raise SampleFault(
                "label",
                f"its label has {len(values)} values, but label_width={k.label_width}. For labels "
                "of any length, pass label_width=-1",
            )
        return DetLabel(values, record_id)

    return label_of


def padded_width(k: DetKeywords, records: Records) -> int:
    """Reads the start of every record. Bad ones are reported when they are loaded."""
    longest = 0
    for start in range(0, len(records), _SCANNED_AT_ONCE):
        indices = list(range(start, min(start + _SCANNED_AT_ONCE, len(records))))
        labels = records._fetch(indices, HEAD_BYTES).values[TARGET]
        for index, label in zip(indices, labels, strict=True):
            if whole := label or records._fetch([index], WHOLE).values[TARGET][0]:
                longest = max(longest, whole.length())
    if 0 < k.label_pad_width < longest:
        raise ConfigError(
            f"label_pad_width={k.label_pad_width} is too small: the longest label has {longest} "
            "values. Pass at least that, or 0."
        )
    return max(k.label_pad_width, longest)


def rows(labels: Sequence[DetLabel], count: int, width: int, padding: float) -> NDArray[np.float32]:
    table = np.full((count, 4 + width), padding, np.float32)
    for row, label in zip(table, labels, strict=False):
        start, stop = 4 + len(label.header), 4 + label.length()
        row[:4] = (*label.shape, label.length())
        row[4:start], row[start:stop] = label.header, label.objects.ravel()
    return table


def numbers_of(stored: Any) -> NDArray[np.float32]:
    """From a record's label, which is a float or the bytes of several."""
    return np.frombuffer(stored, "<f4") if isinstance(stored, bytes) else np.array([stored], "f4")


def split(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The header, and a row of `[class, xmin, ymin, xmax, ymax, extras...]` for each object."""
    if len(values) < 2:
        raise _fault("its label is one number, not boxes. im2rec packs those with --pack-label")
    if not box_labels.has_layout(values):
        raise _fault(
            f"its label has {len(values)} numbers, and opens with {values[0]:g} and {values[1]:g}. "
            "Those must be the length of the header, 2 or more, and that of an object, 5 or more, "
            "and whole objects must follow"
        )
    objects = box_labels.rows_of(values)
    if not np.isfinite(objects[:, :5]).all():
        raise _fault("its label has NaN or infinity for a class or a corner")
    return values[: int(values[0])], objects


def _fault(reason: str) -> SampleFault:
    fault = SampleFault("label", reason)
    fault.__cause__ = ValueError(reason)  # which is what scripts catch
    return fault
