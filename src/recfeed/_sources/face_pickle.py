"""A face verification `.bin`: a pickle of encoded images, and of whether each pair is one person.

Nothing that the pickle names is imported or called. Each of the few names that such files use is
replaced by a plain holder of its arguments, which are inspected afterwards.
"""

from __future__ import annotations

import io
import pickle
import pickletools
import re
import struct
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from recfeed._core.errors import FormatError, printable
from recfeed._io import File

MAX_BYTES = 4 << 30
MAX_INSTRUCTIONS = 4_000_000  # an image takes 2 of them, or about 20 if it is an array

# Lists, tuples, strings, integers and calls. With no dicts or sets, nothing is ever hashed.
_INSTRUCTIONS = re.compile(
    r"PROTO|FRAME|STOP|MARK|POP|MEMOIZE|(LONG_)?(BIN)?(PUT|GET)|NONE|NEWTRUE|NEWFALSE"
    r"|(BIN)?INT\d?|LONG1?|(BIN)?FLOAT|(SHORT_)?(BIN)?(STRING|BYTES|UNICODE)8?|BYTEARRAY8"
    r"|READONLY_BUFFER|(EMPTY_)?(LIST|TUPLE)\d?|APPENDS?|(STACK_)?GLOBAL|REDUCE|BUILD"
)
_NAMES = re.compile(
    r"numpy\.(ndarray|dtype|_?core\.(multiarray\.(_reconstruct|scalar)|numeric\._frombuffer))"
    r"|_codecs\.encode|(builtins|__builtin__)\.(bytes|bytearray)"
)


class Pairs(NamedTuple):
    images: list[bytes]  # each stored image, once
    rows: list[int]  # each sample's row in `images`
    same: list[bool]


class _RefusedError(Exception):
    """Why the file is refused. Its text completes a sentence about the file."""


class _Call:
    __slots__ = ("arguments", "name", "state")

    def __init__(self, name: str, arguments: tuple[Any, ...]) -> None:
        self.name, self.arguments, self.state = name, arguments, ()

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _RestrictedUnpickler(pickle._Unpickler):
    """Builds on the unpickler in Python, since the one in C allocates whatever a file asks for."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data), encoding="bytes")
        self.dispatch = _Instructions()  # type: ignore[misc]

    def find_class(self, module: str, name: str) -> Any:
        if not _NAMES.fullmatch(f"{module}.{name}"):
            raise _RefusedError(f"it would call {module[:80]}.{name[:80]}, which was not done")
        return lambda *arguments: _Call(name, arguments)


class _Instructions(dict[int, Callable[[Any], None]]):
    def __init__(self) -> None:
        for opcode in pickletools.opcodes:
            if _INSTRUCTIONS.fullmatch(opcode.name):
                self[ord(opcode.code)] = pickle._Unpickler.dispatch[ord(opcode.code)]
        # The first would allocate whatever size the file states, and the second would make a view.
        self[pickle.BYTEARRAY8[0]] = super().__getitem__(pickle.BINBYTES8[0])
        self[pickle.READONLY_BUFFER[0]] = lambda _: None
        self._left = MAX_INSTRUCTIONS

    def __getitem__(self, code: int) -> Callable[[Any], None]:
        self._left -= 1
        if self._left < 0:
            raise _RefusedError(f"it has more than the limit of {MAX_INSTRUCTIONS:,} instructions")
        if (handler := self.get(code)) is None:
            raise _RefusedError("it is no pickle, or holds more than lists, bytes and arrays")
        return handler


def read(file: File) -> Pairs:
    try:
        if file.size > MAX_BYTES:
            raise _RefusedError(f"it has {file.size:,} bytes, and the limit is {MAX_BYTES:,}")
        if file.read(0, 1) not in (pickle.PROTO, pickle.MARK, pickle.EMPTY_LIST):
            raise _RefusedError("it is no pickle of a tuple or a list")
        return _pairs(_loaded(file.read()))
    except _RefusedError as error:
        raise FormatError(
            printable(f"{file.path} cannot be read as face pairs: {error}. ")
            + "A verification .bin is a pickle of (encoded images, a flag for each pair)."
        ) from None


def _loaded(data: bytes) -> Any:
    try:
        return _RestrictedUnpickler(data).load()
    except (pickle.PickleError, EOFError, struct.error, ValueError, LookupError) as error:
        raise _RefusedError("it is cut short or damaged") from error
    except (TypeError, AttributeError, OverflowError) as error:
        raise _RefusedError("it is damaged") from error


def _pairs(content: Any) -> Pairs:
    if not isinstance(content, (tuple, list)) or len(content) != 2:
        raise _RefusedError("it does not hold two lists")
    items, same = _listed(content[0]), _flags(content[1])
    if not items or len(items) != 2 * len(same):
        raise _RefusedError(f"it has {len(items)} images for {len(same)} pairs")
    # A pickle can name one string many times, so each is converted once.
    images: list[bytes] = []
    rows, seen = [], {}
    for position, item in enumerate(items):
        kind, stored = _contents(item)
        if kind != "u1" or not isinstance(stored, (bytes, str)):
            raise _RefusedError(f"image {position} is neither bytes nor a flat uint8 array")
        if id(stored) not in seen:
            seen[id(stored)] = len(images)
            images.append(_as_bytes(stored))
        rows.append(seen[id(stored)])
    return Pairs(images, rows, same)


def _listed(value: Any) -> Any:
    kind, stored = _contents(value)
    items = stored if kind in ("O4", "O8") else value
    if not isinstance(items, (list, tuple)):
        raise _RefusedError("it does not hold two lists")
    return items


def _flags(value: Any) -> list[bool]:
    flags = _numbers(value, MAX_INSTRUCTIONS) or [
        (_numbers(item, 1) or [item])[0] for item in _listed(value)
    ]
    for position, flag in enumerate(flags):
        if not isinstance(flag, (int, float)) or flag not in (0, 1):
            raise _RefusedError(f"the flag of pair {position} is neither true nor false")
    return list(map(bool, flags))


def _numbers(value: Any, most: int) -> list[Any] | None:
    """Return the values of a NumPy array or scalar with up to `most` of them, or else None."""
    kind, stored = _contents(value)
    if not isinstance(value, _Call) or not re.fullmatch(r"b1|[iu][1248]|f[248]", kind):
        return None
    width = int(kind[1])
    if not isinstance(stored, (bytes, str)) or len(stored) % width or len(stored) > most * width:
        return None
    return list(np.frombuffer(_as_bytes(stored), f"<{kind}").tolist())


def _contents(value: Any) -> tuple[str, Any]:
    """Return NumPy's code for the element type, and the stored data. Bytes count as uint8."""
    match value:
        case _Call(name="_reconstruct", state=(_, shape, dtype, _, stored)):
            pass
        case _Call(name="_frombuffer", arguments=(stored, dtype, shape, *_)):
            pass
        case _Call(name="scalar", arguments=(dtype, stored)):
            shape = ()
        case _:
            return "u1", _string(value)
    is_flat = isinstance(shape, tuple) and len(shape) < 3 and (len(shape) < 2 or 1 in shape)
    match dtype:
        case _Call(name="dtype", arguments=(bytes() | str() as code, *_)) if is_flat:
            kind = code[:8].decode("latin-1") if isinstance(code, bytes) else code[:8]
            return kind, stored if isinstance(stored, list) else _string(stored)
    return "", None


def _string(value: Any) -> bytes | str | None:
    """Unwrap pickled bytes. Under protocols 0 to 2, Python 3 writes them as Latin-1 text."""
    match value:
        case _Call(name="bytearray", arguments=(_Call(name="encode") | bytes() as inner,)):
            return _string(inner)
        case _Call(name="encode" | "bytearray", arguments=(str() as text, _)):
            return text
        case _Call(name="bytes" | "bytearray", arguments=()):
            return b""
    return value if isinstance(value, bytes) else None


def _as_bytes(stored: bytes | str) -> bytes:
    try:
        return stored.encode("latin-1") if isinstance(stored, str) else stored
    except UnicodeError:
        raise _RefusedError("it is damaged") from None
