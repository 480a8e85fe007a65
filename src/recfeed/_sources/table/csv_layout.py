"""What the first lines of a CSV file show: its separator, its header and where its rows start."""

from __future__ import annotations

import contextlib
import csv
import re
from collections import Counter
from enum import IntEnum
from typing import NamedTuple

from recfeed._sources.table.text_table import MAX_COLUMNS, is_number

_SEPARATORS = ",\t;|"
_JUDGED_COLUMNS = 256
_EXCEL_SEPARATOR = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n?', re.I)
_FILE = re.compile(r"[^,;|\t]*\w\.(jpe?g|jfif|png|bmp|gif|webp|avif|tiff?|p[bgpn]m|jp2)", re.I)
_ID = re.compile(r"[^\s,;|]*[0-9][^\s,;|]*")
_USUAL_NAME = re.compile(r"(file|image|img|path|label|class|target|caption|id\b)", re.I)


class Shape(IntEnum):
    """What a cell looks like. The higher, the less likely it is in a header."""

    EMPTY = 0
    WORDS = 1
    ID = 2
    NUMBER = 3
    FILE = 4


def shape_of(cell: str) -> Shape:
    cell = cell.strip()
    if len(cell) > 1024:
        return Shape.WORDS
    if _FILE.fullmatch(cell):
        return Shape.FILE
    if is_number(cell):
        return Shape.NUMBER
    return Shape.ID if _ID.fullmatch(cell) else Shape.WORDS if cell else Shape.EMPTY


class Layout(NamedTuple):
    """`header` is None if there is none. `skipped` counts the lines before the first row."""

    separator: str
    header: list[str] | None
    width: int
    skipped: int


class _Row(NamedTuple):
    cells: list[str]
    shapes: list[Shape]
    lines_before: int
    last_line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def has(self, column: int, shape: Shape) -> bool:
        """Ids are sometimes all digits, so those two shapes count as one."""
        own = self.shapes[column] if column < len(self.shapes) else Shape.EMPTY
        return own == shape or (own, shape) == (Shape.NUMBER, Shape.ID)


def layout_of(lines: list[str]) -> Layout:
    if lines and (stated := _EXCEL_SEPARATOR.fullmatch(lines[0])):
        separator, lines = stated[1], ["\n", *lines[1:]]
    else:
        separator = _separator(lines)
    rows = _rows(lines, separator)
    if not rows:
        return Layout(separator, None, 0, len(lines))
    header, first = _header(rows)
    if header is None:
        width = Counter(len(row.cells) for row in rows[first:]).most_common(1)[0][0]
        width = max(width, len(rows[first].cells))
        return Layout(separator, None, width, rows[first].lines_before)
    names = [re.sub(r"^# +(?=\S)", "", header.cells[0]), *header.cells[1:]]  # as NumPy writes it
    body = [row for row in rows if row.last_line > header.last_line]
    # R leaves the column of row numbers out of the header.
    if body and all(
        len(row.cells) == len(names) + 1 and row.cells[0] == str(number) and row.cells[-1]
        for number, row in enumerate(body, 1)
    ):
        names.insert(0, "")
    return Layout(separator, names, len(names), header.last_line)


def _rows(lines: list[str], separator: str) -> list[_Row]:
    """Return those that are not empty."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, before = [], 0
    with contextlib.suppress(csv.Error):  # reading the rows in earnest will name it
        for row in reader:
            if any(cells := [cell.strip() for cell in row[: MAX_COLUMNS + 1]]):
                shapes = list(map(shape_of, cells[:_JUDGED_COLUMNS]))
                rows.append(_Row(cells, shapes, before, reader.line_num))
            before = reader.line_num
    return rows


def _separator(lines: list[str]) -> str:
    """Return the one that gives the most rows of one width, with whole file names and numbers."""
    scores = {}
    for separator in _SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        rows = _rows(lines, separator)
        split = [row for row in rows if len(row.cells) > 1]
        named = sum(Shape.FILE in row.shapes for row in split)
        # A list of files stays one column though some of their names have a comma.
        if split and (len(split) * 2 > len(rows) or (len(rows[-1].cells) > 1 and named > 1)):
            even = Counter(len(row.cells) for row in split).most_common(1)[0][1]
            typed = sum(shape > Shape.WORDS for row in split for shape in row.shapes)
            cells = sum(len(row.cells) for row in split)
            scores[separator] = (len(split) + even + 2 * named, typed / cells)
    if scores:
        return max(scores, key=scores.__getitem__)
    rows = _rows([line.strip() + "\n" for line in lines], " ")
    is_spaced = len({len(row.cells) for row in rows}) == 1 and len(rows[0].cells) > 1
    # In "my photo.jpg" the space is part of a name.
    return " " if is_spaced and rows[-1].shapes[-2:] != [Shape.WORDS, Shape.FILE] else ","


def _header(rows: list[_Row]) -> tuple[_Row | None, int]:
    """Return the header, and the position of the first row that looks like data."""
    usual = _usual_shapes(rows[len(rows) // 2 :])
    files = {column: shape for column, shape in usual.items() if shape == Shape.FILE}
    least = min(max(row.filled for row in rows[len(rows) // 2 :]), 2)  # a title has one cell

    def is_data(row: _Row) -> bool:
        if files:
            return any(row.has(*pair) for pair in files.items())
        known = [pair for pair in usual.items() if not row.has(pair[0], Shape.EMPTY)]
        return bool(known) and row.filled >= least and all(row.has(*pair) for pair in known)

    first = next((position for position, row in enumerate(rows) if is_data(row)), None)
    above = [row for row in rows[:first] if row.filled >= least or row.cells[0] == ""]
    if first is None:  # all are words, so the header is the first that is no title
        return next((row for row in above if not row.cells[0].startswith("# ")), above[0]), 0

    def likeness(row: _Row) -> tuple[bool, bool, int]:
        is_wide = len(row.cells) >= len(rows[first].cells) - 1
        names = [cell.lstrip("# ") for cell in row.cells]
        is_named = is_wide and max(row.shapes) < Shape.FILE and any(map(_USUAL_NAME.match, names))
        is_words = is_wide and not any(row.has(*pair) for pair in usual.items())
        return is_words, is_named, row.filled

    return max(above, key=likeness, default=None), first


def _usual_shapes(rows: list[_Row]) -> dict[int, Shape]:
    """Return the columns that mostly hold files, numbers or ids."""
    counts = Counter(pair for row in rows for pair in enumerate(row.shapes))
    return {
        column: shape
        for (column, shape), count in counts.items()
        if shape > Shape.WORDS and count * 2 > len(rows)
    }
