"""The one place where bytes become text.

Text is UTF-8, or UTF-16 or UTF-32 if its first bytes show that, and may have any line ends.
Decoding is strict, except that a path need not be UTF-8, and keeps its bytes.
"""

from __future__ import annotations

import contextlib
import io
import json
from collections.abc import Iterator
from typing import BinaryIO, TextIO

from recfeed._core.errors import FormatError, printable
from recfeed._io.file import File, unreadable

MAX_TEXT_BYTES = 2**32


def _wrapped(stream: BinaryIO, head: bytes, has_paths: bool, newline: str | None = None) -> TextIO:
    errors = "surrogateescape" if has_paths else "strict"
    return io.TextIOWrapper(stream, json.detect_encoding(head), errors, newline)


def _not_text(path: str, error: UnicodeDecodeError, line: int | None = None) -> FormatError:
    place = printable(path) + ("" if line is None else f", line {line},")
    return FormatError(
        f"{place} is not valid {error.encoding.upper()} ({error.reason}), so it has another "
        "encoding or is not text. Save it as UTF-8."
    )


def decoded(data: bytes, newline: str | None = "") -> str:
    """Return a value that is stored as text. Raises `UnicodeError`.

    It keeps its own line ends, unless `newline` is None, which makes them LF.
    """
    return _wrapped(io.BytesIO(data), data, False, newline).read()


@contextlib.contextmanager
def open_text(file: File, *, has_paths: bool = False) -> Iterator[TextIO]:
    """Stream a file that is too large to hold. Its line ends become LF."""
    try:
        with _wrapped(file.open(), file.read(0, 4), has_paths) as stream:
            yield stream
    except UnicodeDecodeError as error:
        raise _not_text(file.path, error) from None
    except OSError as error:
        raise error if isinstance(error, FormatError) else unreadable(file.path, error) from None


def require_text_size(file: File) -> None:
    if file.size > MAX_TEXT_BYTES:
        raise FormatError(
            f"{printable(file.path)} has {file.size:,} bytes, and the limit for a text file is "
            f"{MAX_TEXT_BYTES:,}. Split the data set into several files."
        )


def read_text(file: File, *, has_paths: bool = False) -> str:
    """Return a whole file. Its line ends become LF."""
    require_text_size(file)
    data = file.read()
    try:
        return _wrapped(io.BytesIO(data), data, has_paths).read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise _not_text(file.path, error, line) from None


def path_bytes(text: str) -> bytes:
    """Return the bytes of paths that were read with `has_paths`, whatever the locale."""
    return text.encode("utf-8", "surrogateescape")


def read_listing(file: File) -> bytes:
    """Return a file that lists paths, with each path as the file system has it."""
    return path_bytes(read_text(file, has_paths=True))
