"""Reads a JSON object of long lists one item at a time.

`json.load` needs about six times a file's size in memory, and annotation files reach gigabytes.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from recfeed._core.errors import FormatError, printable
from recfeed._io import File, open_text
from recfeed._sources.issues import quoted
from recfeed._sources.objects import MAX_DEPTH, limit_size

MAX_BYTES = 16 << 30
MAX_ITEM_CHARACTERS = 64 << 20
_BLOCK = 1 << 20
_LONGEST_TOKEN = 64  # an item that ends or fails this near the end of the text read may be cut
_SPACE = re.compile(r"[ \t\n\r]*")
_COMMA = re.compile(r"[ \t\n\r]*,[ \t\n\r]*")


def members(file: File) -> Iterator[tuple[str, Any]]:
    """Yield each key of the outer object with its value, or with each item if that is a list."""
    limit_size(file, MAX_BYTES, "a JSON file")
    with open_text(file) as text:
        yield from _JsonScanner(text, file.path).members()


def _depth(value: Any) -> int:
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, (list, dict))]:
        level = [x for item in level for x in (item.values() if isinstance(item, dict) else item)]
        depth += 1
    return depth


class _JsonScanner:
    def __init__(self, stream: TextIO, path: str) -> None:
        self._stream, self._path = stream, path
        self._decode = json.JSONDecoder().raw_decode
        self._text, self._at = "", 0
        self._line, self._column = 1, 1  # of the start of `_text`

    def members(self) -> Iterator[tuple[str, Any]]:
        if not self._accept("{"):
            found = f"starts with {quoted(self._peek())}" if self._peek() else "is empty"
            raise self._error(f"it {found}, where an object with its lists is needed")
        seen: set[str] = set()
        while not self._accept("}"):
            if seen:
                self._expect(",", "}")
            if self._peek() != '"':
                self._expect('"')
            if (key := self._value()) in seen:
                raise self._error(f"the key {quoted(key)} comes twice")
            seen.add(key)
            self._expect(":")
            if not self._accept("["):
                yield key, self._value()
            elif not self._accept("]"):
                yield from self._items(key)
        if self._peek():
            raise self._error("more follows the end of the object")

    def _items(self, key: str) -> Iterator[tuple[str, Any]]:
        while True:
            yield key, self._value()
            if comma := _COMMA.match(self._text, self._at):
                self._at = comma.end()
            elif self._accept("]"):
                return
            else:
                self._expect(",", "]")

    def _value(self) -> Any:
        if not self._text.startswith("{", self._at):
            self._peek()
        while True:
            text, start = self._text, self._at
            try:
                value, end = self._decode(text, start)
            except json.JSONDecodeError as error:
                is_open = error.msg.startswith("Unterminated")
                if (is_open or error.pos + _LONGEST_TOKEN > len(text)) and self._read_more():
                    continue
                self._at = error.pos
                raise self._error(f"it is not valid JSON ({error.msg})") from None
            except RecursionError:
                raise self._too_deep() from None
            except ValueError:
                raise self._error("it has a number with thousands of digits") from None
            if end + _LONGEST_TOKEN > len(text) and self._read_more():
                continue
            brackets = text.count("[", start, end) + text.count("{", start, end)
            if brackets > MAX_DEPTH and _depth(value) > MAX_DEPTH:
                raise self._too_deep()
            self._at = end
            return value

    def _read_more(self) -> bool:
        rest = self._text[self._at :]
        if len(rest) >= MAX_ITEM_CHARACTERS:
            raise self._error(f"one item is over the limit of {MAX_ITEM_CHARACTERS:,} characters")
        # Doubling keeps the time linear, although a long item is parsed again each time.
        if not (more := self._stream.read(max(_BLOCK, len(rest)))):
            return False
        self._line, self._column = self._position()
        self._text, self._at = rest + more, 0
        return True

    def _peek(self) -> str:
        """Return the next character that is not a space, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _accept(self, character: str) -> bool:
        found = self._peek() == character
        self._at += found
        return found

    def _expect(self, character: str, *others: str) -> None:
        if not self._accept(character):
            wanted = " or ".join(map(repr, (character, *others)))
            found = f"has {quoted(self._peek())}" if self._peek() else "ends"
            raise self._error(f"it is not valid JSON (it {found} where {wanted} is needed)")

    def _position(self) -> tuple[int, int]:
        if lines := self._text.count("\n", 0, self._at):
            return self._line + lines, self._at - self._text.rfind("\n", 0, self._at)
        return self._line, self._column + self._at

    def _too_deep(self) -> FormatError:
        return self._error(f"it nests lists and objects deeper than the limit of {MAX_DEPTH}")

    def _error(self, reason: str) -> FormatError:
        line, column = self._position()
        return FormatError(
            f"{printable(self._path)}, line {line}, column {column}: {reason}. "
            "Fix the file, or export it again."
        )
