"""JSONL files: a JSON object for each row, whose keys are the columns."""

from __future__ import annotations

import json
import re
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, TextIO

import numpy as np

from recfeed._core.errors import FormatError, printable
from recfeed._io.file import File
from recfeed._io.text import open_text, require_text_size
from recfeed._sources.table.text_table import (
    TextColumn,
    TextTable,
    packed,
    require_table_size,
    unpacked,
)

_BLOCK_ROWS = 4096
_BETWEEN = re.compile(r"[\s,\ufeff]*")
_NULL = type(None)
_decode = json.JSONDecoder().raw_decode
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def read_jsonl(file: File) -> TextTable:
    """Read a whole file. A key that a row lacks is an empty cell. Raises `FormatError`."""
    require_text_size(file)
    lines = array("q")
    builders: dict[str, _ColumnBuilder] = {}
    with open_text(file) as stream:
        rows = _rows(file.path, stream, lines)
        while block := list(islice(rows, _BLOCK_ROWS)):
            names = dict.fromkeys(chain(builders, chain.from_iterable(block)))
            require_table_size(file.path, len(lines), len(names))
            for name in names:
                if name not in builders:
                    builders[name] = _ColumnBuilder(len(lines) - len(block))
                builders[name].add([row.get(name) for row in block])
    columns = {name: builder.column() for name, builder in builders.items()}
    return TextTable(columns, np.array(lines, np.int64))


def _rows(path: str, stream: TextIO, lines: array[int]) -> Iterator[dict[str, Any]]:
    for number, line in enumerate(stream, 1):
        try:
            row, end = _decode(line)
            if type(row) is dict and line[end:] == "\n":
                lines.append(number)
                yield row
                continue
        except (ValueError, RecursionError):
            pass
        # People also save one list of all the rows, or indent each row over several lines.
        if not lines and (line.lstrip().startswith("[") or line.strip() == "{"):
            line = (line + stream.read()).rstrip()
            if line.lstrip().startswith("[") and line.endswith("]"):
                line = line.lstrip()[1:-1]
        yield from _objects(path, line, number, lines)


def _objects(path: str, text: str, line: int, lines: array[int]) -> Iterator[dict[str, Any]]:
    """Yield the objects in `text`, which starts on `line`."""
    counted = end = 0
    while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, start), start
        try:
            row, end = _decode(text, start)
        except (ValueError, RecursionError) as error:
            reason = "it is nested too deeply, or has a number that is too long"
            if isinstance(error, json.JSONDecodeError):
                line += text.count("\n", start, min(error.pos, len(text) - 1))
                reason = error.msg.removesuffix(" at")
            raise FormatError(
                f"{printable(path)}, line {line}, is not valid JSON ({reason}). Correct the line, "
                "or copy the file again if it was cut short."
            ) from None
        if not isinstance(row, dict):
            raise FormatError(
                f"{printable(path)}, line {line}, is not a JSON object. Write each row on a line "
                'of its own, as in {"file_name": "0.jpg", "label": "cat"}.'
            )
        lines.append(line)
        yield row


def _cell(value: Any, is_json: bool) -> str:
    if value is None or value != value:  # pandas writes NaN for a missing caption
        return ""
    if type(value) is str and not is_json:
        return value
    return repr(value) if type(value) in (int, float) else _encode(value)


class _ColumnBuilder:
    """Packs one key's values a block at a time, and notes which types each block had."""

    def __init__(self, rows_before: int) -> None:
        self._blocks: list[tuple[bytes, set[type]]] = []
        if rows_before:
            self._blocks.append((packed([""]) * rows_before, set()))

    def add(self, values: list[Any]) -> None:
        types = set(map(type, values))
        if types == {int}:
            values = list(map(str, values))
        elif types != {str}:
            types = {type(value) for value in values if value == value} - {_NULL}
            is_json = bool(types & {list, dict})
            values = [_cell(value, is_json) for value in values]
        self._blocks.append((packed(values), types))

    def column(self) -> TextColumn:
        types = set().union(*(own for _, own in self._blocks))
        is_json = bool(types & {list, dict})
        blocks = [
            packed([_cell(cell.decode() or None, True) for cell in unpacked(block)])
            if is_json and str in own and not own & {list, dict}
            else block
            for block, own in self._blocks
        ]
        # JSON says what is text, so "7" stays text unless other rows have plain numbers.
        return TextColumn(blocks, is_json=is_json, is_text=types == {str})
