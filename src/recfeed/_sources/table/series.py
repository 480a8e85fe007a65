"""The columns of a table, behind one interface for text files, Arrow and Python's own values."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError
from recfeed._core.targets import Boxes, Mask
from recfeed._io import Storage
from recfeed._sources.columns import Column
from recfeed._sources.files import Files, Paths
from recfeed._sources.strings import Strings
from recfeed._sources.table.pixels import is_picture
from recfeed._sources.table.text_table import TextColumn

_BYTES = (bytes, bytearray, memoryview)


class Numeric(NamedTuple):
    """A number or a vector for each row. The value of a row that `is_missing` means nothing."""

    values: NDArray[Any]
    is_missing: NDArray[np.bool_]

    @classmethod
    def of(cls, values: NDArray[Any]) -> Numeric:
        is_real = values.dtype.kind == "f" and values.ndim == 1
        return cls(values, np.isnan(values) if is_real else np.zeros(len(values), bool))

    def with_nan(self) -> NDArray[Any]:
        if not self.is_missing.any():
            return self.values
        values = self.values.astype(np.float64)
        values[self.is_missing] = np.nan
        return values


class Series:
    """One column. Nothing is read until a method asks for it.

    Attributes:
        kind: "integers" (flags too), "reals", "arrays", "text", "encoded" (images), "pixels",
            "empty" or "other".
        class_names: what a column declares its classes to be, as a `ClassLabel` does.
    """

    kind: str
    class_names: Sequence[str] | None = None

    def strings(self) -> Strings:
        """Each cell as text, which is empty for a missing value. An image gives its path."""
        raise NotImplementedError

    def numbers(self) -> Numeric | None:
        """None unless the cells are numbers, or arrays of one shape."""
        raise NotImplementedError

    def values(self, rows: list[int]) -> list[Any]:
        """Some cells as Python objects."""
        raise NotImplementedError

    def images(self, storage: Storage, root: str) -> Column:
        """The column of "encoded" cells, in which a path starts from `root`."""
        raise NotImplementedError

    def pixels(self) -> NDArray[Any] | list[Any]:
        """Cells of "pixels", as one array or as a picture for each row."""
        raise NotImplementedError

    def doubt(self) -> tuple[int, str] | None:
        """A row that keeps a text column from being numbers, as was probably meant, and why."""
        return None


class TextSeries(Series):
    """A column of a CSV or JSONL file."""

    def __init__(self, column: TextColumn) -> None:
        self._column = column

    @cached_property
    def kind(self) -> str:  # type: ignore[override]
        if self._numeric is not None:
            return _kind_of(self._numeric.values)
        return "other" if self._column.is_json else "empty" if self._column.is_empty() else "text"

    @cached_property
    def _numeric(self) -> Numeric | None:
        if (values := self._column.numbers()) is None:
            return None
        found = Numeric.of(values)
        if found.is_missing.any() and not any(map(self.strings().any_holds, (b".", b","))):
            # Only the empty cells have made them floats.
            filled = np.where(found.is_missing, 0, values)
            if (abs(filled) <= 2**53).all() and (filled % 1 == 0).all():
                return Numeric(filled.astype(np.int64), found.is_missing)
        return found

    @cached_property
    def _strings(self) -> Strings:
        return self._column.strings()

    def strings(self) -> Strings:
        return self._strings

    def numbers(self) -> Numeric | None:
        return self._numeric

    def values(self, rows: list[int]) -> list[Any]:
        parse = json.loads if self._column.is_json else bytes.decode
        return [parse(cell) if cell else None for cell in self._strings.take(rows)]

    def doubt(self) -> tuple[int, str] | None:
        return self._column.doubt()


class ValueSeries(Series):
    """An array, or a list of Python objects in which None and NaN stand for a missing value."""

    def __init__(self, name: str, values: NDArray[Any] | list[Any]) -> None:
        self._values = values
        if isinstance(values, np.ndarray):
            self.kind = (
                "pixels" if values.ndim > 2 and values.dtype == np.uint8 else _kind_of(values)
            )
            return
        self._values = list(map(_plain, values))
        present = [value for value in self._values if value is not None]
        if any(isinstance(value, (Boxes, Mask)) for value in present):
            raise ConfigError(
                f"The column {name!r} holds Boxes or Masks, which follow the steps only as the "
                "targets of rf.Images(items, targets). Use that."
            )
        self.kind = _kind_of_values(present)

    def strings(self) -> Strings:
        if self.kind == "pixels":
            return Strings([b""] * len(self._values))
        values = self._values
        return Strings(map(as_text, values.tolist() if isinstance(values, np.ndarray) else values))

    def numbers(self) -> Numeric | None:
        if isinstance(self._values, np.ndarray):
            return Numeric.of(self._values)
        if self.kind not in ("integers", "reals", "arrays"):
            return None
        first = next(value for value in self._values if value is not None)
        try:
            values = np.array([first if value is None else value for value in self._values])
        except ValueError:  # of several lengths
            return None
        return Numeric(values, np.array([value is None for value in self._values]))

    def values(self, rows: list[int]) -> list[Any]:
        return [self._values[row] for row in rows]

    def pixels(self) -> NDArray[Any] | list[Any]:
        return self._values

    def images(self, storage: Storage, root: str) -> Column:
        encoded = [_encoded(value) for value in self._values]
        paths = (b"" if e else as_text(v) for e, v in zip(encoded, self._values, strict=True))
        return Files(Paths.of(storage, root, Strings(paths)), Strings(encoded))


def as_text(value: Any) -> bytes:
    """pandas makes floats of a column of ids that has a gap, so 7.0 is "7"."""
    if isinstance(value, Mapping):
        value = value.get("path")
    if value is None or _is_nan(value) or isinstance(value, _BYTES):
        return b""
    is_whole = isinstance(value, (float, np.floating)) and float(value).is_integer()
    return os.fsencode(str(int(value) if is_whole else value))


def _is_nan(value: Any) -> bool:
    return isinstance(value, (float, np.floating)) and math.isnan(value)


def _plain(value: Any) -> Any:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    return None if _is_nan(value) else value


def _encoded(value: Any) -> bytes:
    value = value.get("bytes") if isinstance(value, Mapping) else value
    return bytes(value) if isinstance(value, _BYTES) else b""


def _kind_of(array: NDArray[Any]) -> str:
    return "arrays" if array.ndim > 1 else "reals" if array.dtype.kind == "f" else "integers"


def _kind_of_value(value: Any) -> str:
    if isinstance(value, (str, os.PathLike)):
        return "text"
    if isinstance(value, (int, np.integer, np.bool_)):
        return "integers" if -(2**63) <= value < 2**63 else "other"
    if isinstance(value, (float, np.floating)):
        return "reals"
    if isinstance(value, _BYTES):
        return "encoded"
    if isinstance(value, Mapping):
        return "encoded" if value and value.keys() <= {"bytes", "path"} else "other"
    if is_picture(value):
        return "pixels"
    try:
        return "arrays" if np.asarray(value).dtype.kind in "biuf" else "other"
    except ValueError:
        return "other"


def _kind_of_values(values: list[Any]) -> str:
    kinds = set(map(_kind_of_value, values))
    if len(kinds) < 2:
        return kinds.pop() if kinds else "empty"
    if kinds == {"integers", "reals"}:
        return "reals"
    return "encoded" if kinds == {"text", "encoded"} else "other"
