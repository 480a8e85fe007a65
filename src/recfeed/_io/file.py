"""The interface of a file, whose size and version are fixed when it is first looked at."""

from __future__ import annotations

import codecs
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, BinaryIO

from recfeed._core.errors import FormatError, printable

MAX_TEXT_BYTES = 2**32


class MissingFileError(FormatError, FileNotFoundError):
    """A file does not exist. It is a `FileNotFoundError` too, as `open` would raise."""


class DeniedError(FormatError):
    """A store will not give the file to these credentials."""


def unreadable(path: str, error: OSError) -> FormatError:
    kind = MissingFileError if isinstance(error, FileNotFoundError) else FormatError
    return kind(f"{printable(path)} cannot be read: {error.strerror or error}. Check the path.")


class File(ABC):
    """A picklable file on a disk or at a URL, with no descriptor. Reads raise `FormatError`."""

    path: str  # as it was given
    size: int
    version: str  # changes whenever the content may have, so a cache can be checked against it
    is_stamped = True  # False if `version` is only the size, with no time or ETag
    core: Any  # what stands for the file in a call to the native core
    identity: tuple[int, int, int] | None  # lets the core see that the file was replaced

    @abstractmethod
    def read_many(self, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """Read each (offset, count), up to the file's end. All the reads share one wait."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """Return a buffered reader, for going through the file in order."""

    def read(self, offset: int = 0, count: int | None = None) -> bytes:
        return self.read_many([(offset, self.size if count is None else count)])[0]

    def text(self) -> bytes:
        if self.size > MAX_TEXT_BYTES:
            raise FormatError(
                f"{printable(self.path)} has {self.size:,} bytes, and the limit for a text file is "
                f"{MAX_TEXT_BYTES:,}. Split the data set into several files."
            )
        return as_text(self.read())


def as_text(data: bytes) -> bytes:
    """Convert a text file to UTF-8 with LF line ends, however it was saved.

    Bytes that are not UTF-8 are kept, since file names need not be UTF-8.
    """
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", "replace").encode()
    data = data.removeprefix(codecs.BOM_UTF8)
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
