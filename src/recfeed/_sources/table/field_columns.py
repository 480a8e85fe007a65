"""A table's columns as the fields of its samples."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.errors import SampleFault
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._sources.columns import Column, CoreIssue, Numbers, Schema
from recfeed._sources.issues import quoted
from recfeed._sources.strings import Strings
from recfeed._sources.table.series import Numeric, Series

Lookup = Callable[[list[int]], list[Any]]


def field_kind(cells: Sequence[Series]) -> str:
    """The kind of a column that several frames have."""
    kinds = {own.kind for own in cells} - {"empty"}
    if kinds == {"integers"}:
        return "class"
    if kinds and kinds <= {"integers", "reals", "arrays", "pixels"}:
        return "array"
    return "text" if kinds <= {"text", "integers", "reals"} else "other"


class Targets(Numbers):
    """Numbers among which a missing one, or a class with no name, makes its row a bad sample."""

    def __init__(self, name: str, numbers: Numeric, classes: Sequence[str] | None) -> None:
        super().__init__(numbers.values)
        self._name, self._is_missing, self._classes = name, numbers.is_missing, classes
        is_bad = numbers.is_missing
        if classes is not None and self.kind == "class":
            is_bad = is_bad | (numbers.values < -1) | (numbers.values >= len(classes))
        self.bad_rows = np.flatnonzero(is_bad).astype(np.int64)

    def describe(self, row: int, found: CoreIssue) -> SampleFault:
        if self._is_missing[row]:
            return SampleFault("label", f"it has no value in the column {quoted(self._name)}")
        count = len(self._classes or ())
        return SampleFault(
            "label", f"its class is {self._values[row]}, but the classes are 0 to {count - 1}"
        )


class LookedUp(Column):
    """The core passes on only the numbers of the rows, by which Python looks up a batch's values.

    Args:
        parts: for each frame, its number of rows and a function that gives some of them.
    """

    def __init__(self, kind: str, parts: Sequence[tuple[int, Lookup]]) -> None:
        self.kind, self._lookups = kind, [lookup for _, lookup in parts]
        self._starts = [0, *accumulate(count for count, _ in parts)]

    def __len__(self) -> int:
        return self._starts[-1]

    def decode(self, values: _native.Values) -> list[Any]:
        rows: NDArray[np.int64] = np.frombuffer(values, np.int64)
        parts = np.searchsorted(self._starts, rows, "right") - 1
        found: list[Any] = [None] * len(rows)
        for part in np.unique(parts).tolist():
            slots = np.flatnonzero(parts == part)
            own = self._lookups[part]((rows[slots] - self._starts[part]).tolist())
            for slot, value in zip(slots.tolist(), own, strict=True):
                found[slot] = value
        return found

    def _to_native(self) -> _native.Column:
        return Numbers(np.arange(len(self), dtype=np.int64)).native


def texts_at(strings: Strings, rows: list[int]) -> list[str]:
    return [cell.decode(errors="replace") for cell in strings.take(rows)]


def values_at(cells: Series, rows: list[int]) -> list[Any]:
    """Copies, since the batch is its holder's to change."""
    values = cells.values(rows)
    if cells.kind in ("arrays", "pixels"):
        return [np.array([] if value is None else value) for value in values]
    return copy.deepcopy(values)


def bytes_at(images: Column, rows: list[int]) -> list[bytes | SampleFault]:
    """Read a binary column by its byte ranges."""
    chunk = Chunk(Schema(images, {}, False), rows, Decoding())
    return [chunk.faults.get(slot) or chunk.encoded(slot) for slot in range(len(rows))]
