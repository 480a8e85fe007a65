"""The optional cache, on a local disk, of what has been read from URLs.

A shuffle reads each sample once in an epoch, so evicting the least recently used would evict each
sample just before its turn. This cache fills up and then keeps what it has. To make room, it evicts
only entries that nobody has used since the source was opened.

Each entry is a file, which appears by a rename. Any number of processes may share the folder.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import struct
import threading
import time
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from recfeed._core import system
from recfeed._core.errors import ConfigError, printable
from recfeed._io.settings import Settings, make_cache_folder

VERSION = 1

_HEADER = struct.Struct("<8sII16s")  # magic, version, CRC-32 of the rest, the file's version hashed
_MAGIC = b"RFSPAN\r\n"
_BLOCK = 4096  # the least that a file takes on most disks
_FREED_SHARE = 0.1  # free this much at a time, since making room lists every entry

# A forked child would keep a lock on the count alive, so no fork may come while one is held.
_count_lock = threading.Lock()
system.at_fork(
    before=_count_lock.acquire,
    after_in_parent=_count_lock.release,
    after_in_child=_count_lock.release,
)


class CacheEntry(NamedTuple):
    data: bytes
    version: bytes  # as `digest` gives it
    is_recent: bool  # it has been checked or written since the source was opened


def digest(*parts: object) -> bytes:
    return hashlib.sha256("\n".join(map(ascii, parts)).encode()).digest()[:16]


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK) * _BLOCK


class Cache:
    """The cache in one folder. A disk failure only causes misses."""

    def __init__(self, settings: Settings) -> None:
        self._limit = settings.cache_bytes
        self._opened_ns = settings.opened_ns
        self._has_old = True  # whether there may still be entries to evict
        try:
            self._folder = make_cache_folder(f"spans-{VERSION}", settings.cache_dir)
            self._reserve(0)
        except OSError as error:
            raise ConfigError(
                f"The cache cannot be kept in {printable(settings.cache_dir)}: {error.strerror}. "
                "Give another cache_dir in storage_options."
            ) from error

    def get(self, key: bytes) -> CacheEntry | None:
        try:
            with open(self._path(key), "rb", buffering=0) as file:
                used_ns, stored = os.fstat(file.fileno()).st_mtime_ns, file.read()
            magic, version, checksum, of_file = _HEADER.unpack_from(stored)
        except (OSError, struct.error):
            return None
        data = stored[_HEADER.size :]
        if (magic, version, checksum) != (_MAGIC, VERSION, _checksum(key, of_file, data)):
            return None
        return CacheEntry(data, of_file, used_ns >= self._opened_ns)

    def note_use(self, key: bytes) -> None:
        with contextlib.suppress(OSError):
            os.utime(self._path(key), ns=(time.time_ns(),) * 2)

    def put(self, key: bytes, version: bytes, data: bytes) -> None:
        path = self._path(key)
        temporary = f"{path}.{os.urandom(6).hex()}"
        try:
            replaced = _on_disk(os.path.getsize(path)) if os.path.exists(path) else 0
            if not os.path.isdir(folder := os.path.dirname(path)):  # or the cache was cleared
                make_cache_folder(*os.path.split(self._folder)[::-1])
                os.makedirs(folder, exist_ok=True)
            if self._reserve(_on_disk(_HEADER.size + len(data)) - replaced):
                # The checksum finds what a crash leaves, so nothing is synced.
                with open(temporary, "xb") as file:
                    file.write(
                        _HEADER.pack(_MAGIC, VERSION, _checksum(key, version, data), version)
                    )
                    file.write(data)
                os.replace(temporary, path)
                self.note_use(key)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(temporary)

    def _path(self, key: bytes) -> str:
        return os.path.join(self._folder, key[:1].hex(), key[1:].hex())

    def _reserve(self, size: int) -> bool:
        """Count `size` more bytes as used, if they fit. The count may be high, and is never low."""
        path = os.path.join(self._folder, "used")
        with _count_lock, open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+b", 0) as file:
            system.lock(file.fileno(), wait=True)
            stored = file.read(20)
            used = int(stored) if len(stored) == 20 and stored.isdigit() else None
            if used is None or (used + size > self._limit >= size and self._has_old):
                used = self._make_room(size, used)
            fits = used + size <= self._limit
            file.seek(0)
            file.write(b"%020d" % max(used + size * fits, 0))
        return fits

    def _make_room(self, size: int, counted: int | None) -> int:
        """Evict old entries, and return the number of bytes still in use."""
        entries = sorted(self._entries())
        used = sum(taken for _, taken, _ in entries)
        # Others may be about to write what they have reserved, unless the count is from long ago.
        if counted is not None and entries and entries[-1][0] >= self._opened_ns:
            used = max(used, counted)
        if counted is None and used + size <= self._limit:
            return used
        wanted = self._limit - max(size, _FREED_SHARE * self._limit)
        for used_ns, taken, path in entries:
            if used <= wanted:
                break
            if used_ns >= self._opened_ns and used <= self._limit:
                self._has_old = False
                break
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
            used -= taken
        return used

    def _entries(self) -> Iterator[tuple[int, int, str]]:
        for number in range(256):
            with (
                contextlib.suppress(FileNotFoundError),
                os.scandir(os.path.join(self._folder, f"{number:02x}")) as files,
            ):
                for file in files:
                    with contextlib.suppress(FileNotFoundError):
                        status = file.stat()
                        yield status.st_mtime_ns, _on_disk(status.st_size), file.path


def _checksum(key: bytes, version: bytes, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(key + version))
