"""The seek tables that a loader has built."""

from __future__ import annotations

import contextlib
import os
import struct
import weakref
from functools import cached_property

import numpy as np

from recfeed._core import _native

DEFAULT_CAP_MB = 2048

_BYTES_PER_BUCKET = 4096  # about a photo's table
_LINK = struct.Struct("Qqq")  # before each entry: its key, the bucket's previous link, its size
_TAKEN, _COUNT, _BYTES, _FIRST_BUCKET = range(4)  # among the first words


class SharedTables:
    """The tables of deferred images, by their files' content, in memory that all workers share.

    It is a hash table that only grows, with no lock for a killed worker to keep. Two workers that
    add to one bucket at once lose one of their entries, which is then built again.

    Args:
        descriptor: of the memory, which starts as zeros. It stays the caller's to close.
    """

    def __init__(self, descriptor: int) -> None:
        from recfeed._core.system import memory

        self.descriptor = descriptor
        self._memory = memory.attach(descriptor)
        self._buckets = len(self._memory) // _BYTES_PER_BUCKET
        self._start = 8 * (_FIRST_BUCKET + self._buckets)
        self._words = self._memory[: self._start].cast("B").cast("q")
        self._counters = np.frombuffer(self._words, np.int64, _FIRST_BUCKET)

    def get(self, key: int) -> bytes | None:
        at = self._words[_FIRST_BUCKET + key % self._buckets]
        while at:
            start = at + _LINK.size
            found, at, size = _LINK.unpack_from(self._memory, at)
            if found == key:
                return bytes(self._memory[start : start + size])
        return None

    def put(self, key: int, entry: bytes) -> None:
        """Does nothing once the memory is full."""
        size, bucket = _LINK.size + len(entry), _FIRST_BUCKET + key % self._buckets
        at = self._start + _native.fetch_add(self._counters, _TAKEN, size)
        if at + size <= len(self._memory):
            self._memory[at : at + size] = _LINK.pack(key, self._words[bucket], len(entry)) + entry
            self._words[bucket] = at
            _native.fetch_add(self._counters, _COUNT, 1)
            _native.fetch_add(self._counters, _BYTES, size)

    def usage(self) -> tuple[int, int, bool]:
        """The number of tables, their bytes, and whether one has not fitted."""
        is_full = self._start + self._words[_TAKEN] > len(self._memory)
        return self._words[_COUNT], self._words[_BYTES], is_full


class SeekTables(_native.SeekTableCache):
    """By sample index, up to a cap. A copy of the loader has them too, but not `shared`."""

    def __init__(self, cap_mb: float = DEFAULT_CAP_MB, dumped: bytes = b"") -> None:
        super().__init__(cap_mb * 2**20)
        self.cap_mb = cap_mb
        self.load(dumped)

    @cached_property
    def shared(self) -> SharedTables | None:
        """Those of a data set that opens its own images. None if the limits leave no room."""
        from recfeed._core.system import memory

        size = int(min(self.cap_mb * 2**20, memory.MAX_SPARSE_BYTES))
        if size >= _BYTES_PER_BUCKET:
            with contextlib.suppress(OSError), contextlib.ExitStack() as on_failure:
                descriptor = memory.create(size)
                on_failure.callback(os.close, descriptor)
                tables = SharedTables(descriptor)
                weakref.finalize(tables, on_failure.pop_all().close)
                return tables
        return None

    def usage(self) -> tuple[int, int, bool]:
        shared = vars(self).get("shared")  # a loader has only one kind
        return shared.usage() if shared and not super().usage()[0] else super().usage()

    def release_if_empty(self) -> None:
        """Give up the descriptor of `shared`, if that holds no table. No worker may be running."""
        if (shared := vars(self).get("shared")) and not shared.usage()[0]:
            del self.shared

    def take_over(self, other: _native.SeekTableCache) -> None:
        super().take_over(other)
        if (
            isinstance(other, SeekTables)
            and "shared" in vars(other)
            and other.cap_mb == self.cap_mb
        ):
            self.shared = other.shared

    def __reduce__(self) -> tuple[type[SeekTables], tuple[float, bytes]]:
        return SeekTables, (self.cap_mb, self.dump(self.indices()))
