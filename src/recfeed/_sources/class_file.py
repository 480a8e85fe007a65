"""A text file with the name of one class on each line, as people and spreadsheets write it.

A class's number is its place, so one line that is wrongly kept or dropped shifts all the others.
A line that may or may not be a class is therefore an error.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable
from typing import NamedTuple

from recfeed._core.errors import FormatError, printable
from recfeed._io import File, read_text
from recfeed._sources.classes import class_name
from recfeed._sources.issues import quoted

_INVISIBLE = re.compile("[\ufeff\u200b\x1a]")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_RULE = re.compile(r"([-=#*_])\1{2,}")
_COMMENT = re.compile(r"(#+|//)\s+\w.*|sep=.$|```\w*$")
_TRAILING_COMMENT = re.compile(r"\s+#\s+\D.*")
_QUOTED = re.compile(r'"((?:[^"]|"")+)"|\'([^\']+)\'')
_NOUN = r"(class(es)?|labels?|names?|categor(y|ies)|objects?)"
_HEADER = re.compile(rf"((list of|the|all) )*{_NOUN}([-_ ]?(names?|labels?|list))?", re.I)
_TITLE = re.compile(r".*\b(classes|labels|names|categories)\b.*|.*\w\.(txt|csv|names)", re.I)
# Headers that are also what a set of cards, forms or bottles calls one of its classes.
_ALSO_CLASSES = ("name", "label", "class", "category", "object")
_EMPTY = re.compile(r'""([,;\t]"")*')  # a row of a spreadsheet
_NUMBER_CELL = re.compile(r'"?[0-9]+"?[,;\t:]\s*[^\s0-9]')
_NUMBERED = re.compile(r"([0-9]{1,9})(\s*[:=]\s*|[.)]\s+|\s+-\s+|\s+)(.*)")
_ADVICE = "Remove it, or if it is a class put that line alone in double quotes"


class _Line(NamedTuple):
    number: int
    text: str


class _DoubtError(Exception):
    """`args` holds the line, and what is unclear about it."""


def read_class_names(file: File, count: Callable[[], int] | None = None) -> list[str]:
    """Return the names in the order of their numbers.

    Args:
        count: gives how many classes the data is known to have at least. It is asked only if the
            first line may be either a class or a header.
    """
    try:
        lines = _lines(read_text(file))
        return _table(lines) or _numbered(lines) or _plain(lines, count or (lambda: 0))
    except _DoubtError as error:
        line, reason = error.args
        raise FormatError(
            f"{printable(file.path)}, line {line.number}: {printable(quoted(line.text))} {reason}."
        ) from None


def _lines(text: str) -> list[_Line]:
    """Return the lines that are neither blank nor comments."""
    lines: list[_Line] = []
    for number, row in enumerate(_INVISIBLE.sub("", text).split("\n"), 1):
        line = _Line(number, row := class_name(row))
        if _CONTROL.search(row):
            raise _DoubtError(line, "is not text, or has another encoding. Save it as UTF-8")
        if _RULE.fullmatch(row):
            if len(lines) == 1 and lines[0].number == number - 1 and row[0] in "-=":
                lines.clear()  # an underlined title
        elif not _COMMENT.match(row.lstrip('"')) or _QUOTED.fullmatch(row):
            row = row if row.startswith('"') else _TRAILING_COMMENT.sub("", row)
            # Spreadsheets fill rows with empty cells. A set of characters has "," as a class.
            if row := (row.rstrip(",;\t ") if len(row) > 1 else row):
                lines.append(_Line(number, row))
    rows = "\n".join(row for row in text.split("\n") if len(row.strip()) > 1)
    empty = {separator for separator in ",;" if separator in rows}
    lines = [line for line in lines if line.text not in empty and not _EMPTY.fullmatch(line.text)]
    if len(lines) == 1:  # all in one row
        number, row = lines[0]
        row = row[1:-1] if row[0] + row[-1] == "[]" else row
        separator = next((s for s in "\t;," if s in row[1:]), "\0")
        if len(cells := _cells(row, separator)) > 1 and not cells[0].isdecimal():
            return [_Line(number, '"{}"'.format(cell.replace('"', '""'))) for cell in cells if cell]
    return lines


def _cells(row: str, separator: str) -> list[str]:
    if separator not in row or len(row) > csv.field_size_limit():
        return [_unquoted(row)]
    cells = next(csv.reader([row], delimiter=separator, skipinitialspace=True))
    return [_unquoted(cell.strip()) for cell in cells]


def _unquoted(text: str) -> str:
    if found := _QUOTED.fullmatch(text):
        return class_name(found[2] or found[1].replace('""', '"'))
    return text


def _is_heading(text: str) -> bool:
    return bool(_HEADER.fullmatch(text) or _TITLE.fullmatch(text) or text[1:].endswith(":"))


def _table(lines: list[_Line]) -> list[str] | None:
    """Read rows of cells, if one column has numbers or a header says which has the names."""
    for separator in "\t;,":
        start = next((n for n, line in enumerate(lines[:3]) if separator in line.text), None)
        if start is None or not all(separator in line.text for line in lines[start:]):
            continue
        body, rows = lines[start:], [_cells(line.text, separator) for line in lines[start:]]
        width = min(map(len, rows))
        numbers = [
            n
            for n in range(width)
            if all(row[n].isdecimal() for row in rows[-max(len(rows) - 1, 1) :])
        ]
        headed = [n for n in range(width) if _HEADER.fullmatch(rows[0][n]) and n not in numbers]
        if width < 2 or not (numbers or headed):
            continue
        if not numbers or not all(rows[0][n].isdecimal() for n in numbers):
            body, rows = body[1:], rows[1:]  # the header
        else:
            headed = []
            if start:
                _require_heading(lines[start - 1])
        column = (headed or [n for n in range(width) if n not in numbers] or [1])[0]
        if not numbers:
            return [row[column] for row in rows]
        if width == 2 and numbers == [0]:  # the name may hold the separator
            rows = [[row[0], f"{separator} ".join(row[1:])] for row in rows]
        # Of several columns of numbers, the others are counts or colours.
        first = min(numbers, key=lambda n: (int(rows[0][n][:9]) > 1, n))
        return _in_order(body, [(int(row[first][:9]), row[column]) for row in rows])
    return None


def _numbered(lines: list[_Line]) -> list[str] | None:
    """Read lines such as "0 cat", "0: cat" and "1. cat"."""
    matches = [_NUMBERED.fullmatch(line.text) for line in lines]
    start = next((n for n, match in enumerate(matches[:3]) if match), None)
    if start is None or not all(matches[start:]):
        return None
    found = list(filter(None, matches))
    pairs = [(int(match[1]), _unquoted(match[3])) for match in found]
    numbers = sorted(number for number, _ in pairs)
    counts = numbers[0] <= 1 and numbers == list(range(numbers[0], numbers[0] + len(pairs)))
    # "1 euro" and "2 euros", or "4:3" and "16:9", are names.
    differ = 2 * len({name.rstrip("s") for _, name in pairs}) > len(pairs) > bool(start)
    is_marked = all(match[2].strip() and not match[3].isdecimal() for match in found)
    if not (is_marked or (counts and differ and (len(pairs) > 1 or not numbers[0]))):
        return None
    if start:
        _require_heading(lines[start - 1])
    return _in_order(lines[start:], pairs)


def _require_heading(line: _Line) -> None:
    if not (_is_heading(_unquoted(line.text)) or any(map(_HEADER.fullmatch, line.text.split()))):
        raise _DoubtError(line, "has no number, but the lines after it do. Number or remove it")


def _in_order(lines: list[_Line], pairs: list[tuple[int, str]]) -> list[str]:
    rows = sorted(zip(pairs, lines, strict=True))
    for expected, ((number, name), line) in enumerate(rows, min(rows[0][0][0], 1)):
        if number != expected or not name:
            reason = f"is not the name of the class {expected}"
            raise _DoubtError(line, f"{reason}. Number the classes with no gap, or not at all")
    return [name for (_, name), _ in rows]


def _plain(lines: list[_Line], count: Callable[[], int]) -> list[str]:
    if len(lines) > 1 and all(line.text.startswith("- ") for line in lines[1:]):  # a YAML list
        lines = [line._replace(text=line.text.removeprefix("- ")) for line in lines]
    others = [line for line in lines if not _NUMBER_CELL.match(line.text)]
    if others and len(lines) - len(others) > max(len(others), 1):
        line = others[len(others) > 1 and others[0] is lines[0]]  # the first may be their header
        raise _DoubtError(line, "has no number, but most lines do. Number or remove it")
    # Quotes mark a line as a class, unless a spreadsheet has put them on all.
    is_marked = [bool(_QUOTED.fullmatch(line.text)) for line in lines]
    if all(is_marked):
        is_marked = [False] * len(lines)
    hashed = [n for n, line in enumerate(lines) if re.match(r"#+[^\W\d]", line.text)]
    if hashed and len(hashed) < len(lines) and count() < len(lines):
        raise _DoubtError(lines[hashed[0]], f"may be a comment. {_ADVICE}")
    names, start = [_unquoted(line.text) for line in lines], 0
    while start < min(len(lines) - 1, 3) and not is_marked[start]:
        name, rest = names[start], lines[start + 1 :]
        is_header = _HEADER.fullmatch(name) and name.lower() not in _ALSO_CLASSES
        is_sure = is_header or name[1:].endswith(":") or _COMMENT.match(name)
        is_apart = rest[0].number > lines[start].number + 1 and _are_together(rest)
        is_column = name == "0" and not any(map(str.isdecimal, names[1:]))  # as pandas names it
        if not (is_sure or is_apart or is_column or _is_heading(name)):
            break
        if count() > len(rest):
            break
        if not (is_sure or (is_apart and _is_heading(name))):
            raise _DoubtError(lines[start], f"may be a header or a title. {_ADVICE}")
        start += 1
    return names[start:]


def _are_together(lines: list[_Line]) -> bool:
    return len(lines) > 1 and lines[-1].number - lines[0].number < len(lines)
