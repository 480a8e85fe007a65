"""Reads a JSON object of long lists one item at a time.

`json.load` needs about six times a file's size in memory, and annotation files reach gigabytes.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Container, Iterator
from typing import Any, TextIO

from recfeed._core.errors import FormatError, printable
from recfeed._io import File, open_text
from recfeed._io.text import decoded
from recfeed._sources.issues import quoted
from recfeed._sources.objects import MAX_DEPTH, limit_size

MAX_BYTES = 16 << 30
MAX_ITEM_CHARACTERS = 64 << 20
_BLOCK = 1 << 20
_TAIL_BYTES = 1 << 20
_LONGEST_TOKEN = 64  # an item that ends or fails this near the end of the text read may be cut
_SPACE = re.compile(r"[ \t\n\r]*")
_COMMA = re.compile(r"[ \t\n\r]*,[ \t\n\r]*")


def members(file: File, keyed: Container[str] = ()) -> Iterator[tuple[str, Any]]:
    """Yield each key of the outer object with its value, or with each item if that is a list.

    Under the `keyed` keys, an object of objects counts as a list of them.
    """
    limit_size(file, MAX_BYTES, "a JSON file")
    with open_text(file) as text:
        yield from _JsonScanner(text, file.path).members(keyed)


def values_of(file: File, key: str) -> Iterator[Any]:
    """Yield the lists and objects that `key` has at any depth. The text between is not parsed.

    The end of the file is tried first, since that is where COCO has its short lists.
    """
    written = json.dumps(key)
    tail = file.read(max(file.size - _TAIL_BYTES, 0), _TAIL_BYTES)
    if (start := tail.rfind(written.encode())) >= 0:
        # The rest is one object only if the key is in the outer object.
        with contextlib.suppress(ValueError, RecursionError, KeyError):
            yield json.loads("{" + decoded(tail[start:]))[key]
    with open_text(file) as text:
        yield from _JsonScanner(text, file.path).values_after(written)


def _is_item(value: Any) -> bool:
    return type(value) is dict or (type(value) is list and all(type(v) is dict for v in value))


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

    def members(self, keyed: Container[str]) -> Iterator[tuple[str, Any]]:
        if not self._accept("{"):
            found = f"starts with {quoted(self._peek())}" if self._peek() else "is empty"
            raise self._error(f"it {found}, where an object with its lists is needed")
        seen: set[str] = set()
        for key in self._keys():
            if key in seen:
                raise self._error(f"the key {quoted(key)} comes twice")
            seen.add(key)
            if key in keyed and self._accept("{"):
                yield from ((key, item) for item in self._keyed_items())
            elif not self._accept("["):
                yield key, self._value()
            elif not self._accept("]"):
                yield from self._items(key)
        if self._peek():
            raise self._error("more follows the end of the object")

    def values_after(self, written_key: str) -> Iterator[Any]:
        while True:
            if (start := self._text.find(written_key, self._at)) < 0:
                self._at = max(self._at, len(self._text) - len(written_key))
                if not self._read_more():
                    return
                continue
            self._at = start + len(written_key)
            if self._accept(":") and self._peek() in ("[", "{"):
                yield self._value()

    def _keys(self) -> Iterator[str]:
        """Yield the keys of the object that was just opened. The caller reads each one's value."""
        is_first = True
        while not self._accept("}"):
            if not is_first:
                self._expect(",", "}")
            if self._peek() != '"':
                self._expect('"')
            key, is_first = self._value(), False
            self._expect(":")
            yield key

    def _keyed_items(self) -> Iterator[Any]:
        pairs = ((key, self._value()) for key in self._keys())
        for position, (key, value) in enumerate(pairs):
            if not position and not _is_item(value):  # some writers unwrap a list of one item
                yield {key: value, **dict(pairs)}
            else:
                yield from value if type(value) is list else [value]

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
            self._limit_item(end - start)
            brackets = text.count("[", start, end) + text.count("{", start, end)
            if brackets > MAX_DEPTH and _depth(value) > MAX_DEPTH:
                raise self._too_deep()
            self._at = end
            return value

    def _limit_item(self, length: int) -> None:
        if length > MAX_ITEM_CHARACTERS:
            raise self._error(f"one item is over the limit of {MAX_ITEM_CHARACTERS:,} characters")

    def _read_more(self) -> bool:
        rest = self._text[self._at :]
        self._limit_item(len(rest) - _LONGEST_TOKEN)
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
