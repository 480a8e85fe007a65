"""The `.idx` file, which has a key and an offset for each record, and how it is held in memory."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from recfeed._core import _native
from recfeed._core.errors import FormatError, printable
from recfeed._io import File, Storage
from recfeed._io.text import open_text, path_bytes, require_text_size
from recfeed._sources.issues import Issue, is_tolerant
from recfeed._sources.recordio.rec import NO_ID, file_at
from recfeed._sources.strings import Strings, unquoted

MAX_LINE = 1 << 16  # bytes
MAX_BAD_LINES = 100_000  # with more bad lines, even a tolerant caller gets an error
_READ_AT_ONCE = 1 << 19

# A key such as 007 stays text, so that it comes back as it was written.
_INTEGER = re.compile(rb"0|-?[1-9][0-9]{0,39}")
_OFFSET = re.compile(rb"[0-9]{1,18}")
_OFFSET_TITLE = re.compile(rb"[a-z_ ]*(offset|pos|byte|start)[a-z_ ]*", re.I)
# What a spreadsheet writes for a row with nothing in it.
_EMPTY_ROW = b" \t,;"

# Keys and offsets of some consecutive rows.
Piece: TypeAlias = tuple[NDArray[np.int64], NDArray[np.int64]]


class Index:
    """A key and an offset for each row, in about three bytes if the rows are in file order."""

    def __init__(self, keys: NDArray[Any] | Packed | Strings, offsets: NDArray[Any] | Packed):
        is_plain = isinstance(keys, np.ndarray) and keys.dtype != object
        self._keys = Packed.of(keys) if is_plain else keys  # type: ignore[arg-type]
        self._offsets = offsets if isinstance(offsets, Packed) else Packed.of(offsets)
        self.issues: list[Issue] = []  # the skipped lines, for a tolerant caller

    def __len__(self) -> int:
        return len(self._offsets)

    @functools.cached_property
    def keys(self) -> NDArray[Any] | Strings:
        """All the keys, which takes 8 bytes a row."""
        return self._keys.array() if isinstance(self._keys, Packed) else self._keys

    @functools.cached_property
    def offsets(self) -> NDArray[np.int64]:
        """All the offsets, which takes 8 bytes a row."""
        return self._offsets.array()

    def key(self, row: int) -> int | str | None:
        """Return a row's key, or None for a damaged record that a scan found."""
        key = self._keys[row]
        if isinstance(key, np.uint64) and key == NO_ID:
            return None
        return os.fsdecode(key) if isinstance(key, bytes) else int(key)

    def numbers_at(self, rows: ArrayLike) -> NDArray[np.int64]:
        """Return the keys of `rows`, or the rows themselves if not all keys are 64-bit integers."""
        if isinstance(self._keys, Packed):
            return self._keys.take(rows).view(np.int64)
        return np.asarray(rows, np.int64)

    def offsets_at(self, rows: ArrayLike) -> NDArray[np.int64]:
        return self._offsets.take(rows)

    def ends_at(self, rows: list[int], size: int) -> list[int]:
        """Guess where each record ends in a file of `size` bytes: usually where the next starts."""
        starts, usual = self.offsets_at(rows), size // len(self)
        following = self.offsets_at(np.minimum(np.add(rows, 1), len(self) - 1))
        is_near = (starts < following) & (following <= starts + 16 * usual)
        return list(np.where(is_near, following, np.minimum(starts + 2 * usual, size)).tolist())

    def starts(self) -> range:
        """Return the first row of each piece."""
        return range(0, len(self), PIECE_ROWS)

    def piece_rows(self, start: int) -> NDArray[np.int64]:
        return np.arange(start, min(start + PIECE_ROWS, len(self)), dtype=np.int64)

    def pieces(self) -> Iterator[Piece]:
        """Yield all rows in bounded memory, with keys as `numbers_at` gives them."""
        for rows in map(self.piece_rows, self.starts()):
            yield self.numbers_at(rows), self.offsets_at(rows)

    def split(self, chooses: Callable[[NDArray[np.int64]], NDArray[np.bool_]]) -> list[Index]:
        """Return two indexes: the rows whose keys are chosen, and the others."""
        dtype = self._keys.dtype if isinstance(self._keys, Packed) else np.int64
        sides = [(Packer(dtype), Packer()) for _ in range(2)]
        for piece in self.pieces():
            chosen = chooses(piece[0])
            for packers, mask in zip(sides, (chosen, ~chosen), strict=True):
                for packer, column in zip(packers, piece, strict=True):
                    packer.add(column[mask])
        return [Index(self._keys_of(keys.finish()), offsets.finish()) for keys, offsets in sides]

    def _keys_of(self, numbers: Packed) -> NDArray[Any] | Packed | Strings:
        if isinstance(self._keys, Strings):
            return Strings(self._keys.take(numbers.array().tolist()))
        return numbers if isinstance(self._keys, Packed) else self._keys[numbers.array()]


def line(key: int | str, offset: int) -> bytes:
    return f"{key}\t{offset}\n".encode()


def write(path: str, indexes: Iterable[Index], storage: Storage | None = None) -> None:
    """Write the `indexes` from a scan, one after the other. A damaged record gets the key -1."""
    with (storage or Storage()).writing(path) as file:
        for keys, offsets in chain.from_iterable(index.pieces() for index in indexes):
            file.write(b"".join(map(line, keys.tolist(), offsets.tolist())))


def read(path: str | File) -> Index:
    """Parse an `.idx` in one pass, holding little more memory than the result needs."""
    file = file_at(path)
    numbers, offsets = Packer(), Packer()
    names: list[bytes] | None = None  # all the keys as text, once one is not a 64-bit integer
    issues: list[Issue] = []
    for first_line, text in _parts(file):
        keys: Iterable[Any]
        if columns := _native.parse_index(text):
            keys, found = (np.frombuffer(column, np.int64) for column in columns)
        else:
            keys, found = _read_lines(file.path, text, first_line, issues)
        offsets.add(found)
        if names is None and isinstance(keys, np.ndarray):
            numbers.add(keys)
            continue
        if names is None:
            names = _as_text(numbers.finish().array())
        names += _as_text(keys) if isinstance(keys, np.ndarray) else keys
    index = Index(numbers.finish() if names is None else _wide_keys(names), offsets.finish())
    index.issues = issues
    return index


def _wide_keys(keys: list[bytes]) -> NDArray[Any] | Strings:
    is_numbers = all(map(_INTEGER.fullmatch, keys))
    return np.array(list(map(int, keys)), object) if is_numbers else Strings(keys)


def _parts(file: File) -> Iterator[tuple[int, bytes]]:
    """Yield runs of whole lines as UTF-8 with LF line ends, each with its first line's number."""
    require_text_size(file)
    number = 1
    with open_text(file, has_paths=True) as stream:
        while text := stream.read(_READ_AT_ONCE):
            part = path_bytes(text + stream.readline(MAX_LINE + 1))
            if line := _long_line(part):
                raise FormatError(
                    f"{printable(file.path)}, line {number + line - 1}: it has more than "
                    f"{MAX_LINE:,} bytes, so this is no index. Remove the file to have the .rec "
                    "scanned."
                )
            yield number, part
            number += part.count(b"\n")


def _long_line(text: bytes) -> int | None:
    """Return the number of the first line that is over the limit."""
    start = 0
    while start + MAX_LINE < len(text):
        if (end := text.rfind(b"\n", start, start + MAX_LINE + 1)) < 0:
            return text.count(b"\n", 0, start) + 1
        start = end + 1
    return None


def _read_lines(
    path: str, text: bytes, first_line: int, issues: list[Issue]
) -> tuple[NDArray[np.int64] | list[bytes], NDArray[np.int64]]:
    """Parse the lines that the native parser leaves: quotes, text keys and mistakes."""
    keys, offsets = [], []
    for number, row in enumerate(text.split(b"\n"), first_line):
        if not row.strip(_EMPTY_ROW):
            continue
        row = row.rstrip(_EMPTY_ROW)
        fields = [field.strip(b" ") for field in _fields(row)]
        if fields[-1].startswith(b'"'):  # otherwise quotes are part of the key
            fields = list(map(unquoted, fields))
        if number == 1 and len(fields) == 2 and _OFFSET_TITLE.fullmatch(fields[1]):
            continue
        if len(fields) != 2 or not fields[0] or not _OFFSET.fullmatch(fields[1]):
            reason = f"{os.fsdecode(row[:80])!r} is not a key, a tab and a byte offset"
            issues.append(Issue("bad", reason, path, f"line {number}"))
            if is_tolerant() and len(issues) <= MAX_BAD_LINES:
                continue
            raise FormatError(
                f"{issues[0]}. Fix the line, or remove the file to have the .rec scanned."
            )
        keys.append(fields[0])
        offsets.append(int(fields[1]))
    fit = all(_INTEGER.fullmatch(key) and -(2**63) <= int(key) < 2**63 for key in keys)
    return np.array(list(map(int, keys)), np.int64) if fit else keys, np.array(offsets, np.int64)


def _fields(row: bytes) -> list[bytes]:
    return row.split(b"\t") if b"\t" in row else re.split(rb" *[,;] *| +", row.strip(b" ,;"))


def _as_text(numbers: NDArray[np.int64]) -> list[bytes]:
    return [b"%d" % number for number in numbers.tolist()]


PIECE_ROWS = 1 << 17  # of the arrays in which a whole column is gone through


class Packed:
    """Two flat arrays, which worker processes share. native/io/index.h has the arithmetic."""

    def __init__(self, blocks: Any, data: Any, length: int, dtype: DTypeLike) -> None:
        self._blocks, self._data = np.frombuffer(blocks, np.uint8), np.frombuffer(data, np.uint8)
        self._length = length
        self.dtype = np.dtype(dtype)

    @classmethod
    def of(cls, values: NDArray[Any]) -> Packed:
        packer = Packer(np.uint64 if values.dtype == np.uint64 else np.int64)
        packer.add(values)
        return packer.finish()

    @classmethod
    def counting(cls, length: int) -> Packed:
        packer = Packer()
        for start in range(0, length, PIECE_ROWS):
            packer.add(np.arange(start, min(start + PIECE_ROWS, length)))
        return packer.finish()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: int) -> Any:
        return self.take([range(self._length)[row]])[0]

    def arrays(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """For the core: the blocks and their data."""
        return self._blocks, self._data

    def take(self, rows: Any) -> NDArray[Any]:
        """`rows` are between 0 and the length."""
        values = np.array(rows, np.int64)
        _native.unpack_integers(self._blocks, self._data, values)
        return values.view(self.dtype)

    def array(self) -> NDArray[Any]:
        whole = np.arange(self._length, dtype=np.int64)
        _native.unpack_integers(self._blocks, self._data, whole)
        return whole.view(self.dtype)


class Packer:
    """Makes a `Packed` from values that come a part at a time."""

    def __init__(self, dtype: DTypeLike = np.int64) -> None:
        self._blocks, self._data = bytearray(), bytearray()
        self._waiting = np.empty(0, np.int64)
        self._length = 0
        self._dtype = dtype

    def add(self, values: NDArray[Any]) -> None:
        self._length += len(values)
        waiting = np.concatenate([self._waiting, values.astype(np.int64, copy=False)])
        whole = len(waiting) - len(waiting) % _native.BLOCK_VALUES
        self._pack(waiting[:whole])
        self._waiting = waiting[whole:]

    def finish(self) -> Packed:
        self._pack(self._waiting)
        return Packed(self._blocks, self._data, self._length, self._dtype)

    def _pack(self, values: NDArray[np.int64]) -> None:
        blocks, data = _native.pack_integers(values, len(self._data))
        self._blocks += blocks
        self._data += data
