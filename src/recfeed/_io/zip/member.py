"""One file in a zip: where its bytes are, and unpacking them."""

from __future__ import annotations

import contextlib
import io
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from recfeed._core import _native
from recfeed._core.errors import FormatError, printable
from recfeed._io.file import File

STORED, DEFLATED = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED
ENCRYPTED = -1  # in place of a method

_HEADER = struct.Struct("<4s22xHH")  # the signature, and the lengths of the two fields after it
MAX_HEADER_BYTES = _HEADER.size + 2 * 0xFFFF
_METHODS = {9: "Deflate64", 12: "bzip2", 14: "LZMA", 93: "Zstandard", 95: "XZ", 98: "PPMd"}
_STREAMED_BYTES = 1 << 20  # a smaller member is unpacked in one piece


class DamagedError(Exception):
    """A member's bytes do not fit what the zip's directory says of them."""


class Member(NamedTuple):
    """A member's header starts at `offset`, and its data ends within `extent` bytes of that."""

    offset: int
    packed_size: int
    extent: int
    size: int
    crc: int
    method: int

    def unpacked(self, stored: bytes) -> bytes:
        """Return the content, given the `extent` bytes at `offset`. Raises `DamagedError`.

        This is where deflated images are inflated. The core reads stored ones, in native/io/zip.h.
        """
        start = _data_start(stored)
        packed = memoryview(stored)[start : start + self.packed_size]
        if self.method == DEFLATED:
            data = _native.inflate(np.frombuffer(packed, np.uint8), self.size, self.crc)
        else:
            is_valid = len(packed) == self.size and zlib.crc32(packed) == self.crc
            data = bytes(packed) if is_valid else None
        if data is None:
            raise DamagedError
        return data


def _data_start(header: bytes) -> int:
    if len(header) < _HEADER.size or (fields := _HEADER.unpack_from(header))[0] != b"PK\3\4":
        raise DamagedError
    return int(_HEADER.size + fields[1] + fields[2])


def require_method(path: str, method: int) -> None:
    if method == ENCRYPTED:
        raise FormatError(f"{printable(path)} is encrypted. Unpack the zip with its password.")
    if method not in (STORED, DEFLATED):
        raise FormatError(
            f"{printable(path)} is compressed with {_METHODS.get(method, f'method {method}')}, and "
            "only stored and deflated members are read in place. Unpack the zip."
        )


class MemberFile(File):
    identity = None

    def __init__(self, path: str, archive: File, member: Member) -> None:
        require_method(path, member.method)
        self.path, self.archive, self.member = path, archive, member
        self.size, self.version = member.size, f"{member.size} {member.crc}"

    @property
    def core(self) -> Any:
        raise FormatError(
            f"{printable(self.path)} is inside a zip, where only images, annotations and tables "
            "are read. Unpack the zip."
        )

    def read_many(self, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        found = []
        with self.open() as stream:
            for offset, count in spans:
                stream.seek(min(offset, self.size))
                found.append(stream.read(max(min(count, self.size - offset), 0)))
        return found

    def open(self) -> BinaryIO:
        member = self.member
        with self.reporting_damage():
            if max(member.size, member.extent) < _STREAMED_BYTES:
                return io.BytesIO(member.unpacked(self.archive.read(member.offset, member.extent)))
            start = _data_start(self.archive.read(member.offset, _HEADER.size))
            return io.BufferedReader(_Stream(self, member.offset + start))

    @contextlib.contextmanager
    def reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except (DamagedError, zipfile.BadZipFile, zlib.error, EOFError):
            raise FormatError(f"{printable(self.path)} is damaged. Copy the zip again.") from None


class _Stream(io.RawIOBase):
    """A large member, such as COCO's annotations, unpacked as it is read."""

    def __init__(self, file: MemberFile, start: int) -> None:
        info, member = zipfile.ZipInfo(), file.member
        info.compress_type, info.CRC = member.method, member.crc
        info.compress_size, info.file_size = member.packed_size, member.size
        self._file, self._packed = file, file.archive.open()
        self._packed.seek(start)
        self._content = zipfile.ZipExtFile(self._packed, "r", info)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        with self._file.reporting_damage():
            return self._content.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        with self._file.reporting_damage():
            return self._content.readinto(buffer)

    def close(self) -> None:
        self._packed.close()
        super().close()
