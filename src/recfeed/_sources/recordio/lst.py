"""The `.lst` file: an index, one or more labels and a path on each line."""

from __future__ import annotations

import csv
import os
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable
from recfeed._io import File, Storage, read_text
from recfeed._io.text import path_bytes
from recfeed._sources.folders import IMAGE_SUFFIXES
from recfeed._sources.issues import Issue, is_tolerant, quoted
from recfeed._sources.strings import Strings

MAX_KEY = 2**63 - 1

_INTEGER = re.compile(r"([-+]?[0-9]{1,40})([.,]0*)?")
_DECIMAL_COMMA = re.compile(r"[-+]?(0,[0-9]+|[0-9]+,(?![0-9]{3}$)[0-9]+)([eE][-+]?[0-9]+)?")
_SEPARATORS = "\t;,| "
_BLANK = _SEPARATORS + '"'  # a spreadsheet's empty row has only these
_LABEL_TITLE = re.compile(r"label|class|target|categor", re.I)
_MAX_TITLE_LINES = 32
_EXAMPLES = 256  # the lines that show how many labels each has


class Line(NamedTuple):
    key: int
    labels: list[float]
    path: bytes


class Listing(NamedTuple):
    keys: NDArray[np.int64]
    paths: Strings
    labels: NDArray[np.float64]  # of all lines, one after another
    label_bounds: NDArray[np.int64]
    lines: NDArray[np.uint32]
    passed_over: list[Issue]  # the bad lines, where those are tolerated


def line(key: int, labels: Sequence[float], path: str) -> bytes:
    """Format a line as `im2rec.py` writes it."""
    # Readers drop a space or a quote at the start of a field, and would load another file.
    path = f"./{path}" if path[:1].isspace() or path.startswith('"') else path
    return os.fsencode("\t".join([str(key), *(f"{label:f}" for label in labels), path]) + "\n")


def _number(field: str, separator: str = "") -> float | None:
    try:
        return float(field.replace("_", "?"))  # Python alone reads 1_0 as ten
    except ValueError:
        # "1,5" may be two classes, except from a spreadsheet that separates with semicolons.
        found = _DECIMAL_COMMA.fullmatch(field := field.strip())
        is_number = found and (separator == ";" or len(field.partition(",")[2]) > 3)
        return float(field.replace(",", ".")) if is_number else None


class _Dialect(NamedTuple):
    """How one list is written.

    Attributes:
        skipped: the number of columns before the index, as pandas adds one.
        has_one_label: whether all after the first label is the path, even if it looks like more.
    """

    separator: str = "\t"
    skipped: int = 0
    has_one_label: bool = False

    def fields(self, row: str) -> list[str]:
        separator = self.separator
        row = row.rstrip(" \t" + separator)
        if separator == " ":
            row = row.lstrip(" ")
        if '"' not in row:
            return row.split(separator)[self.skipped :]
        try:
            (fields,) = csv.reader([row], delimiter=separator, skipinitialspace=True, strict=True)
        except csv.Error:  # the quote is part of a name
            fields = row.split(separator)
        return fields[self.skipped :]

    def parse(self, row: str) -> Line:
        fields, separator = self.fields(row), self.separator
        if separator != "\t":  # which a path may hold too
            fields = self._with_whole_path(fields)
        if len(fields) < 3:
            raise ValueError(
                f"it has {len(fields)} of the 3 or more fields that {separator!r} must separate: "
                "an index, the labels and a path"
            )
        if not (key := _INTEGER.fullmatch(fields[0].strip())):
            raise ValueError(f"its index, {quoted(fields[0])}, is not a whole number")
        labels = []
        for field in fields[1:-1]:
            if (label := _number(field, separator)) is None:
                raise ValueError(f"its label, {quoted(field)}, is not a number")
            labels.append(label)
        return Line(int(key[1]), labels, path_bytes(fields[-1]))

    def _with_whole_path(self, fields: list[str]) -> list[str]:
        numbers: list[str] = []
        for at, field in enumerate(fields):
            if field or self.separator != " ":
                is_full = len(numbers) == 2 and self.has_one_label
                is_text = len(numbers) > 1 and _number(field, self.separator) is None
                if at == len(fields) - 1 or is_full or is_text:
                    return [*numbers, self.separator.join(fields[at:])]
                numbers.append(field)
        return numbers

    def parsed(self, row: str) -> Line | None:
        try:
            return self.parse(row)
        except ValueError:
            return None


def _dialect_of(path: str, rows: list[tuple[int, str]]) -> tuple[_Dialect, int]:
    """Return the dialect of the first line that is data, and how many `rows` are above that."""
    for at, (_, row) in enumerate(rows[:_MAX_TITLE_LINES]):
        has_image = _has_image(row)
        for dialect in map(_Dialect, _SEPARATORS):
            if not (first := dialect.parsed(row)):
                continue
            # The columns of a DataFrame are called 0, 1, 2 unless they have names.
            if [first.key, *first.labels, _number(os.fsdecode(first.path))] == [
                *range(len(first.labels) + 2)
            ]:
                break
            # A title such as "2024 03 export" parses too.
            if dialect.separator != "\t" and not has_image:
                following = [other for _, other in rows[at + 1 : at + 3]]
                if any(map(_has_image, following)) or not all(map(dialect.parsed, following)):
                    continue
            if at:
                dialect = _with_header(path, dialect, *rows[at - 1], len(first.labels) + 2)
            lines = filter(None, (dialect.parsed(other) for _, other in rows[at:]))
            return dialect._replace(has_one_label=any(len(each.labels) == 1 for each in lines)), at
        if has_image and not row.startswith("#"):  # a bad line, which is no title
            return next(filter(None, (_fitting(other) for _, other in rows[at:])), _Dialect()), at
    return _Dialect(), 0


def _has_image(row: str) -> bool:
    return any(suffix in row.lower() for suffix in IMAGE_SUFFIXES)


def _fitting(row: str) -> _Dialect | None:
    return next((each for each in map(_Dialect, _SEPARATORS) if each.parsed(row)), None)


def _with_header(path: str, dialect: _Dialect, number: int, row: str, width: int) -> _Dialect:
    titles = [title.strip() for title in dialect.fields(row)]
    if len(titles) != width:
        return dialect
    if _LABEL_TITLE.match(titles[0]):
        raise FormatError(
            f"{printable(path)}, line {number}: its first column is {quoted(titles[0])}, where a "
            "list has each image's index. Order the columns as index, labels, path."
        )
    is_row_number = titles[0] in ("", "Unnamed: 0") and not _LABEL_TITLE.match(titles[1])
    return dialect._replace(skipped=int(is_row_number and width > 3))


def lines_in(file: File) -> Iterator[tuple[int, Line | ValueError]]:
    """Yield the number of each line below any header, with its content or with what is wrong."""
    numbered = enumerate(read_text(file, has_paths=True).split("\n"), 1)
    rows = ((n, row) for n, row in numbered if row.strip(_BLANK) and not row.startswith("#"))
    first = list(islice(rows, _EXAMPLES))
    dialect, titles = _dialect_of(file.path, first)
    for some in (first[titles:], rows):
        for number, row in some:
            try:
                yield number, dialect.parse(row)
            except ValueError as error:
                yield number, error


def read(file: File | str) -> Listing:
    file = Storage().file(file) if isinstance(file, str) else file
    path, lines, bad = file.path, array("I"), []
    keys, paths, labels, bounds = array("q"), [], array("d"), array("q", [0])
    for number, found in lines_in(file):
        if isinstance(found, Line) and abs(found.key) > MAX_KEY:
            found = ValueError(f"its index, {found.key}, is over the limit of {MAX_KEY:,}")
        if isinstance(found, Line):
            keys.append(found.key)
            lines.append(number)
            paths.append(found.path)
            labels.extend(found.labels)
            bounds.append(len(labels))
        elif is_tolerant():
            bad.append(Issue("bad", str(found), path, f"line {number}"))
        else:
            raise FormatError(
                f"{printable(path)}, line {number}: {printable(str(found))}. A line looks like "
                "'0<tab>3.0<tab>cat/1.jpg'; fix or remove this one."
            )
    if not keys:
        state = f"has no valid line. {bad[0]}" if bad else "is empty: it lists no images"
        raise FormatError(f"{printable(path)} {state}. Make the list again.")
    return Listing(
        np.array(keys), Strings(paths), np.array(labels), np.array(bounds), np.array(lines), bad
    )


def has_second_index(listing: Listing) -> bool:
    """Whether the first label of each line looks like an index, as after pandas' `to_csv`."""
    count, bounds = len(listing.keys), listing.label_bounds
    if np.diff(bounds).min() < 2:
        return False
    first = listing.labels[bounds[:-1]]
    if len(np.unique(first)) < count or (first != np.floor(first)).any():
        return False
    if np.array_equal(first, listing.keys):
        return count >= 4
    # Real labels that all differ are spread more thinly, unless there are very few.
    return bool(count >= 16 and np.ptp(first) < 10 * count)
