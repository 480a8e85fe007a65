"""A table that was read from text, and the rules by which its columns become numbers."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable
from recfeed._sources.classes import class_name
from recfeed._sources.issues import quoted
from recfeed._sources.strings import Strings

MAX_COLUMNS = 50_000
MAX_CELLS = 2**31  # empty ones too, since a short row is filled up
BLOCK_CELLS = 2**16  # how many are held as Python objects at once

_END = b"\xff"  # follows each cell. UTF-8 never has this byte.
# These stand for a missing value only among numbers. Among words they are words.
_NO_VALUE = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none"])
_FLAGS = {"true": 1, "false": 0}
# A leading zero marks an id, and so do more digits than int64 holds.
_WHOLE = r"(?:0|[1-9][0-9]{0,18})"
_INTEGER = re.compile(rf"[+-]?{_WHOLE}")
_POINT = re.compile(rf"[+-]?(?:(?:{_WHOLE}(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)")
_GROUPED_POINT = re.compile(r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+\.[0-9]+")
_THOUSANDS = r"[1-9][0-9]{0,2}(?:[. ][0-9]{3})+"
_COMMA = re.compile(rf"[+-]?(?:{_WHOLE}|{_THOUSANDS})(?:,[0-9]+)?(?:e[+-]?[0-9]+)?")
# "1,2" may be two labels and "1,234" a thousand. These can be neither.
_SURE_COMMA = re.compile(
    r"-(?!1,)[0-9]+,(?![0-9]{3}$).*|[^,]*,0[0-9](?:[0-9]{2,})?|0,0[0-9]+|.*,.*e.*|.*\..*,.*"
)
_DIGITS_AND_MARKS = re.compile(r"[+-]?[0-9][0-9.,' ]*%?")


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any spelling, which may be one that stays text."""
    return bool(_DIGITS_AND_MARKS.fullmatch(cell) or _POINT.fullmatch(cell.lower()))


def packed(cells: Sequence[str]) -> bytes:
    """Return some cells of one column as a block for `TextColumn`."""
    block = "\0".join([*cells, ""]).encode(errors="replace")
    if block.count(0) == len(cells):
        return block.replace(b"\0", _END)
    return b"".join(cell.encode(errors="replace") + _END for cell in cells)


def unpacked(block: bytes) -> list[bytes]:
    return block.split(_END)[:-1]


def _plain(cell: bytes) -> str:
    text = cell.decode().lower()
    return text if cell.isascii() else unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def decimal_mark(columns: list[list[bytes]], separator: str) -> str | None:
    """Return "comma" or "point", or None if nothing shows whether 3.000 is three thousand."""
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    if any(_shows_decimal_commas(own, separator == ";") for own in columns):
        return "comma"
    return "point" if separator != ";" or any(map(_shows_decimal_points, columns)) else None


def _shows_decimal_points(blocks: list[bytes]) -> bool:
    texts = (_plain(cell) for block in blocks if b"." in block for cell in set(unpacked(block)))
    return any(
        "." in text and _number(text, "point") is not None and _number(text, "comma") is None
        for text in texts
    )


def _shows_decimal_commas(blocks: list[bytes], is_likely: bool) -> bool:
    """Whether a column has decimal commas. Unless those are likely, a cell must prove it."""
    if not any(b"," in block for block in blocks):
        return False
    is_shown = False
    for block in blocks:
        for text in map(_plain, set(unpacked(block))):
            if _number(text, "comma") is None:
                return False
            is_shown |= "," in text and (is_likely or bool(_SURE_COMMA.fullmatch(text)))
    return is_shown


class TextColumn:
    """The cells of one column as they were written, with an empty one for a missing value.

    Attributes:
        is_json: whether each cell is JSON, as for the lists and objects of a JSONL file.
    """

    def __init__(
        self,
        blocks: list[bytes],
        *,
        is_json: bool = False,
        is_text: bool = False,
        decimal_mark: str | None = "point",
    ) -> None:
        """`is_text` and `decimal_mark` are what the file as a whole says of the column."""
        self._blocks, self.is_json = blocks, is_json
        self._is_text, self._decimal_mark = is_text, decimal_mark

    def __len__(self) -> int:
        return sum(block.count(_END) for block in self._blocks)

    def __iter__(self) -> Iterator[bytes]:
        for block in self._blocks:
            yield from unpacked(block)

    def is_empty(self) -> bool:
        return not any(block.strip(_END) for block in self._blocks)

    def has_same_cells(self, other: TextColumn) -> bool:
        return self._blocks == other._blocks

    def strings(self) -> Strings:
        """Return the cells as UTF-8. Paths and templates use these, so that 007 stays 007."""
        return Strings.terminated(b"".join(self._blocks), _END)

    def numbers(self) -> NDArray[Any] | None:
        """Return the column as bool, int64 or float64, or None if it is text.

        A missing value makes it float64, with NaN. Lists of one length make an array (rows, n).
        """
        if self._is_text or self.is_empty():
            return None
        if next(filter(None, self)).startswith(b"["):
            return self._vectors()
        if self.is_json or (not self._decimal_mark and any(b"." in own for own in self._blocks)):
            return None
        for spelling in ("flag", *["comma"] * (self._decimal_mark == "comma"), "point"):
            if (found := self._spelt(spelling)) is not None:
                return found
        return None

    def doubt(self) -> tuple[int, str] | None:
        """For a column that stayed text: a row that seems mistyped, and the reason.

        It is None if the cells are plainly names. Otherwise, making classes of them would turn
        one slip into a new numbering of all the labels.
        """
        counts = Counter(() if self.is_json else self)
        odd, reason = self._odd_numbers(counts) or _odd_spelling(counts) or ((), "")
        rows = enumerate(self if odd else ())
        return next(((row, f"{quoted(cell)} {reason}") for row, cell in rows if cell in odd), None)

    def _odd_numbers(self, counts: Counter[bytes]) -> tuple[set[bytes], str] | None:
        cells = {cell: text for cell in counts if (text := _plain(cell)) not in _NO_VALUE}
        marked = {cell for cell, text in cells.items() if is_number(text)}
        numbers, filled = (sum(counts[cell] for cell in some) for some in (marked, cells))
        if numbers * 2 <= filled:
            return None
        if self._is_text:
            odd = {
                cell for cell in marked if not _INTEGER.fullmatch(cells[cell].lstrip("0") or "0")
            }
            return (odd, "is a number in quotes. Remove them") if odd else None
        odd = set(cells) - marked
        reason = "is not a number, as most of the column is. Correct the cell"
        if not odd and not self._decimal_mark and (odd := {c for c in marked if b"." in c}):
            reason = (
                "may have a decimal point or a mark for thousands, since semicolons separate the "
                "cells. Save the file with commas, or write thousands with no mark"
            )
        elif not odd:
            odd = {c for c in marked if not cells[c].isdigit() and not _POINT.fullmatch(cells[c])}
            reason = (
                "can be read in more than one way. Write each number with a decimal point and no "
                "other marks, and give several numbers a column each"
            )
        elif all(cells[cell].isdigit() for cell in marked) and all(
            cells[cell].isalpha() and counts[cell] > 1 for cell in odd
        ):
            return None  # such as the digits and "blank"
        return (odd, reason) if odd else None

    def _spelt(self, spelling: str) -> NDArray[Any] | None:
        """Return the numbers if every cell has that spelling, or stands for a missing value."""
        parts = []
        for block in self._blocks:
            cells = unpacked(block)
            values: dict[bytes, float] = {}
            for cell in set(cells):
                if (value := _number(_plain(cell), spelling)) is None:
                    return None
                values[cell] = value
            is_whole = set(map(type, values.values())) <= {int}
            if any(type(v) is int and abs(v) >= 2**63 for v in values.values()):
                return None
            dtype = np.int64 if is_whole else np.float64
            parts.append(np.fromiter(map(values.__getitem__, cells), dtype, len(cells)))
        found = np.concatenate(parts)
        if np.isnan(found).all():
            return None
        return found.astype(bool) if spelling == "flag" and found.dtype == np.int64 else found

    def _vectors(self) -> NDArray[Any] | None:
        try:
            parts = [np.array(list(map(json.loads, unpacked(block)))) for block in self._blocks]
            if all(part.dtype.kind in "bif" and part.ndim > 1 and part.size for part in parts):
                return np.concatenate(parts)
        except (ValueError, RecursionError):  # not JSON, or of several lengths
            pass
        return None


def _odd_spelling(counts: Counter[bytes]) -> tuple[set[bytes], str] | None:
    """Find a name that is another but for its case, its width or a stray mark at its end."""
    usual: dict[str, str] = {}
    for cell, _ in counts.most_common():
        key, name = _plain(cell).strip(" .,;\0"), class_name(cell.decode())
        # A set of letters has both "a" and "A".
        if len(key) > 1 and usual.setdefault(key, name) != name:
            return {cell}, f"is spelled {quoted(usual[key])} in other rows. Spell them alike"
    return None


def _number(text: str, spelling: str) -> float | None:
    if text in _NO_VALUE:
        return math.nan
    if spelling == "flag":
        return _FLAGS.get(text)
    if _INTEGER.fullmatch(text):
        return int(text)
    if spelling == "comma":
        if not _COMMA.fullmatch(text):
            return None
        return _number(re.sub("[. ]", "", text).replace(",", "."), "point")
    is_valid = _POINT.fullmatch(text) or _GROUPED_POINT.fullmatch(text)
    return float(text.replace(",", "")) if is_valid else None


class TextTable(NamedTuple):
    """A CSV, TSV or JSONL file.

    Attributes:
        columns: by name, in the file's order. Without a header the names are "0", "1" and so on.
        lines: the line on which each row starts, counted from 1.
    """

    columns: dict[str, TextColumn]
    lines: NDArray[np.int64]
    has_header: bool = True


def require_table_size(path: str, rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise FormatError(
            f"{printable(path)} has at least {rows:,} rows and {columns:,} columns, and the limits "
            f"are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Split it, or save it as Parquet."
        )


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


def column_named(names: Iterable[str], wanted: str) -> str | None:
    """Return `wanted`, or else the one name that differs only in case, spaces, "_" and "-"."""
    names = list(names)
    if wanted in names:
        return wanted
    close = [name for name in names if _loosely(name) == _loosely(wanted)]
    return close[0] if len(close) == 1 else None
