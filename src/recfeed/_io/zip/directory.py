"""The names and places of a zip's members, in flat arrays. Python's `zipfile` parses them."""

from __future__ import annotations

import contextlib
import posixpath
import struct
import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable
from recfeed._io.file import File, unreadable
from recfeed._io.zip.member import ENCRYPTED, MAX_HEADER_BYTES, STORED, Member

MAX_DIRECTORY_BYTES = 2**30  # about ten million members
MAX_GROWTH, FREE_BYTES = 250, 2**30  # a zip may unpack to so many times its size, or to this
_ENCRYPTED_FLAG, _UTF8_FLAG = 1, 1 << 11
_FIELD, _UNICODE_NAME = struct.Struct("<HH"), 0x7075


class Directory:
    """The sorted names, as a sequence. Those of folders end with a slash.

    Attributes:
        members: for each name, the fields of its `Member`.
    """

    def __init__(self, file: File) -> None:
        infos = _infos(file)
        members = _members(file, infos)
        rows = {_name_of(info): row for row, info in enumerate(infos)}  # the last one counts
        names = sorted(rows)
        self.members = members[[rows[name] for name in names]]
        self._text = "".join(names)
        self._bounds = np.cumsum([0, *map(len, names)], dtype=np.int64)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, row: int) -> str:
        return self._text[self._bounds.item(row) : self._bounds.item(row + 1)]

    def row_of(self, name: str) -> int:
        """Return -1 if there is no such member."""
        row = bisect_left(self, name)
        return row if name and row < len(self) and self[row] == name else -1

    def rows_of(self, names: Sequence[str]) -> NDArray[np.int64]:
        rows = {self[row]: row for row in range(len(self))}
        return np.array([rows.get(name, -1) for name in names], np.int64)

    def member(self, row: int) -> Member:
        return Member(*self.members[row].tolist())

    def is_folder(self, name: str) -> bool:
        row = bisect_left(self, name + "/")
        return not name or (row < len(self) and self[row].startswith(name + "/"))

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        folders, files, start = [], [], folder and folder + "/"
        row = bisect_left(self, start)
        while row < len(self) and (path := self[row]).startswith(start):
            name, slash, _ = path[len(start) :].partition("/")
            if name and slash:
                folders.append(name)
                row = bisect_left(self, f"{start}{name}0", row)  # "0" follows the slash
            else:
                files += [name] * bool(name)
                row += 1
        return folders, files


class _Limited:
    """A stream for `zipfile`, which reads the whole directory at once."""

    def __init__(self, path: str, stream: BinaryIO) -> None:
        self._path, self._stream = path, stream
        self.seek, self.tell = stream.seek, stream.tell

    def read(self, count: int = -1) -> bytes:
        if count > MAX_DIRECTORY_BYTES:
            raise FormatError(
                f"{printable(self._path)} lists its members in {count:,} bytes, and the limit is "
                f"{MAX_DIRECTORY_BYTES:,}. Split it into several zips."
            )
        return self._stream.read(count)


def _infos(file: File) -> list[zipfile.ZipInfo]:
    try:
        with file.open() as stream:
            limited: Any = _Limited(file.path, stream)
            return zipfile.ZipFile(limited).infolist()
    except FormatError:
        raise
    except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
        # `zipfile` takes a failed read for a bad file.
        if isinstance(error.__context__, FormatError):
            raise error.__context__ from None
        raise FormatError(
            f"{printable(file.path)} is not a whole zip ({printable(str(error))}). It may be an "
            "unfinished download, a Git LFS pointer or one part of a split zip. Copy it again."
        ) from None
    except OSError as error:
        raise unreadable(file.path, error) from error


def _members(file: File, infos: list[zipfile.ZipInfo]) -> NDArray[np.int64]:
    """Refuse what is built to exhaust a reader: members that share bytes, or grow hugely."""
    total = sum(info.file_size for info in infos)
    if total > max(MAX_GROWTH * file.size, FREE_BYTES):
        raise FormatError(
            f"{printable(file.path)} would unpack to {total:,} bytes, and the limit is "
            f"{MAX_GROWTH} times its own size. If you trust it, unpack it."
        )
    members = np.zeros((len(infos), len(Member._fields)), np.int64)
    end = file.size
    for row in sorted(range(len(infos)), key=lambda row: -infos[row].header_offset):
        info = infos[row]
        offset, packed_size = info.header_offset, info.compress_size
        method = ENCRYPTED if info.flag_bits & _ENCRYPTED_FLAG else info.compress_type
        has_two_sizes = method == STORED and packed_size != info.file_size
        if info.volume or has_two_sizes or not 0 <= offset < end - packed_size:
            raise FormatError(
                f"{printable(file.path)} is damaged, or is one part of a split zip: "
                f"{printable(_name_of(info))} is not where it is listed. Copy it again, or join "
                "the parts."
            )
        extent, end = min(end - offset, packed_size + MAX_HEADER_BYTES), offset
        members[row] = Member(offset, packed_size, extent, info.file_size, info.CRC, method)
    return members


def _name_of(info: zipfile.ZipInfo) -> str:
    name = info.filename
    if not (name.isascii() or info.flag_bits & _UTF8_FLAG):
        # `zipfile` has assumed code page 437, but macOS and Linux write UTF-8 without saying so.
        with contextlib.suppress(UnicodeError):
            stored = info.orig_filename.encode("cp437")
            name = (_unicode_name(info.extra, stored) or stored).decode()
    if "/" not in name:  # PowerShell writes backslashes. In Shift JIS they are part of letters.
        name = name.replace("\\", "/")
    if name.startswith(("/", ".")) or "/." in name or "//" in name:
        name = posixpath.normpath("/" + name).lstrip("/") + "/" * name.endswith("/")
    return name


def _unicode_name(extra: bytes, stored: bytes) -> bytes | None:
    """Return the UTF-8 name that some tools add to one in the system's code page."""
    at = 0
    while at + _FIELD.size <= len(extra):
        kind, size = _FIELD.unpack_from(extra, at)
        field = extra[at + _FIELD.size : (at := at + _FIELD.size + size)]
        if kind == _UNICODE_NAME and field[1:5] == zlib.crc32(stored).to_bytes(4, "little"):
            return field[5:]
    return None
