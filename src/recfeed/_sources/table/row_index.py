"""The `.rows` file: what scanning a Parquet or Arrow file has found, in named sections.

One lies beside a file that has been indexed. Others are kept in the user's cache folder.
"""

from __future__ import annotations

import contextlib
import os
import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

from recfeed._core.errors import FormatError
from recfeed._io import (
    File,
    Storage,
    absolute,
    cache_folder,
    is_url,
    make_cache_folder,
    renamed,
    suffix_of,
    writing,
)
from recfeed._io.cache import digest
from recfeed._io.file import file_status
from recfeed._io.paths import unsigned

MAGIC = b"RFROWS\r\n"
VERSION = 1
CACHED_BYTES = 4 << 20  # a smaller file on a disk is quick to scan, and is not cached

_WINDOWS, _WINDOW_BYTES = 8, 1024
_START = struct.Struct("<8sII")  # magic, version, CRC-32 of all that follows
_HEADER = struct.Struct("<Q16sI")  # the file's size, `_stamp_of` it, and `_checksum`
_SECTION = struct.Struct("<IQ")  # the bytes of its name and of its data


class _Stored(NamedTuple):
    size: int
    stamp: bytes
    checksum: int
    sections: dict[str, bytes]


def beside(storage: Storage, path: str, suffix: str) -> str:
    """The file's own suffix goes, since `datasets` would take `a.parquet.seek` for Parquet."""
    return storage.beside_zip(renamed(path, suffix_of(path), suffix))


def _stamp_of(file: File) -> bytes:
    """On a disk it has the time of the last change too, which no program can set back."""
    if file.identity is None:
        return digest(file.version)
    return digest(file.version, file_status(os.fsdecode(file.core)).st_ctime_ns)


class RowIndex:
    """The sections of one file: from beside it, from the cache, or from scans.

    A `.rows` with another stamp is of a copy, or of a file that was edited since and kept its size.
    Only a scan can tell which. On a disk the file is scanned. At a URL that would download it, so
    the `.rows` is used where each image is compared with its checksum.
    """

    def __init__(self, storage: Storage, file: File) -> None:
        self._storage, self._file = storage, file
        self._is_cached = file.size >= CACHED_BYTES or is_url(file.path)
        self._cache_name = digest(unsigned(absolute(file.path))).hex() + ".rows"
        self._path = beside(storage, absolute(file.path), ".rows")
        self._stamp = _stamp_of(file)
        self.complaint: str | None = None  # about the `.rows` beside the file
        self._saved = self._from_beside()
        if file.identity is not None:
            self.forget_if_of_copy()
        self._scanned: dict[str, bytes] = {}  # of this very file, by this process or another

    def section(
        self,
        name: str,
        scan: Callable[[], bytes],
        is_lasting: Callable[[bytes], bool] = bool,
        takes_copy: bool = True,
    ) -> bytes:
        """Return what an earlier scan found, or scan now. Racing processes write the same bytes."""
        saved = self._saved
        if saved and name in saved.sections and (takes_copy or saved.stamp == self._stamp):
            return saved.sections[name]
        if name not in self._scanned and self._is_cached:
            self._scanned |= self._from_cache()
        if name in self._scanned:
            return self._scanned[name]
        if is_lasting(data := scan()):
            self._scanned[name] = data
            if self._is_cached:
                self._to_cache(self._encoded(self._scanned))
        return data

    def forget_if_of_copy(self) -> None:
        if self._saved and self._saved.stamp != self._stamp:
            self._saved = None

    def write(self) -> None:
        data = self._encoded((self._saved.sections if self._saved else {}) | self._scanned)
        with self._storage.writing(self._path) as out:
            out.write(data)

    def _from_beside(self) -> _Stored | None:
        if not self._storage.exists(self._path):
            return None
        try:
            stored = _decoded(self._storage.file(self._path).read())
        except FormatError as error:
            self.complaint = str(error)
            return None
        if stored is not None and self._is_described_by(stored):
            return stored
        state = "damaged, or of a newer recfeed" if stored is None else "stale"
        self.complaint = f"{self._path} is {state}."
        return None

    def _to_cache(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # a cache that cannot be written only costs time
            make_cache_folder("tables")
            with writing(cache_folder("tables", self._cache_name)) as out:
                out.write(data)

    def _from_cache(self) -> dict[str, bytes]:
        path = cache_folder("tables", self._cache_name)
        with contextlib.suppress(OSError), open(path, "rb") as cached:
            stored = _decoded(cached.read())
            if stored and stored.stamp == self._stamp and self._is_described_by(stored):
                return stored.sections
        return {}

    def _is_described_by(self, stored: _Stored) -> bool:
        """A copy has another time or ETag, so some bytes are compared."""
        file = self._file
        if stored.size != file.size:
            return False
        # Trust the stamp only at a URL. A disk is cheap to read, and its clock may miss a change.
        is_same = file.identity is None and file.is_stamped and stored.stamp == self._stamp
        return is_same or stored.checksum == self._checksum()

    def _checksum(self) -> int:
        """Of windows spread up to the file's end. Rows that were added or moved shift them."""
        ends = (self._file.size * n // _WINDOWS for n in range(1, _WINDOWS + 1))
        spans = [(max(end - _WINDOW_BYTES, 0), _WINDOW_BYTES) for end in ends]
        return zlib.crc32(b"".join(self._file.read_many(spans)))

    def _encoded(self, sections: dict[str, bytes]) -> bytes:
        parts = [_HEADER.pack(self._file.size, self._stamp, self._checksum())]
        for name, data in sorted(sections.items()):
            parts += [_SECTION.pack(len(name.encode()), len(data)), name.encode(), data]
        body = b"".join(parts)
        return _START.pack(MAGIC, VERSION, zlib.crc32(body)) + body


def _decoded(data: bytes) -> _Stored | None:
    at, checksum = _START.size + _HEADER.size, zlib.crc32(memoryview(data)[_START.size :])
    if len(data) < at or _START.unpack_from(data) != (MAGIC, VERSION, checksum):
        return None
    sections = {}
    while at + _SECTION.size <= len(data):
        name_bytes, data_bytes = _SECTION.unpack_from(data, at)
        name_at, data_at = at + _SECTION.size, at + _SECTION.size + name_bytes
        at = data_at + data_bytes
        sections[data[name_at:data_at].decode(errors="replace")] = data[data_at:at]
    size, stamp, checksum = _HEADER.unpack_from(data, _START.size)
    return _Stored(size, stamp, checksum, sections) if at == len(data) else None
