"""What the loaders of a process share of one GPU."""

from __future__ import annotations

import contextlib
import ctypes
import os
import weakref

from recfeed._core.errors import RecfeedError
from recfeed._loader.buffer_pool import Pool
from recfeed._loader.cuda import driver
from recfeed._loader.cuda.allocators import DeviceAllocator

_LEAST_PINNED_BYTES = 1 << 16


class Gpu:
    """There is one stream for all loaders, since torch keeps freed memory apart for each stream.

    Attributes:
        kernels: loaded and tested, once a loader has needed them.
        obstacle: why there are none, if they failed.
    """

    def __init__(self, owner: DeviceAllocator) -> None:
        self.driver = driver.Driver(owner.ordinal)
        with self.driver.current():
            self.stream = owner.new_stream(self.driver)
        self.handle = owner.handle_of(self.stream)
        self.kernels: list[int] = []
        self.obstacle: str | None = None
        self.idle_events: list[int] = []


_gpus: dict[tuple[int, type, int], Gpu] = {}


def gpu_of(owner: DeviceAllocator) -> Gpu:
    key = os.getpid(), type(owner), owner.ordinal
    return _gpus.get(key) or _gpus.setdefault(key, Gpu(owner))


def rounded_up(size: float) -> int:
    """To a power of two, so that memory for one batch suits the next."""
    return 1 << max(int(size) - 1, 1).bit_length()


class PinnedPool(Pool):
    """Memory that a GPU can read while the host goes on. Pinning takes milliseconds."""

    _smallest_bytes = 0

    def __init__(self, own: driver.Driver, idle_blocks: int) -> None:
        super().__init__(idle_blocks)
        self._driver = own

    def _take(self, size: int) -> memoryview:
        return super()._take(rounded_up(max(size, _LEAST_PINNED_BYTES)))

    def _fresh(self, size: int) -> memoryview:
        with self._driver.current():
            address = self._driver.allocate_pinned(size)
        block = (ctypes.c_uint8 * size).from_address(address)
        weakref.finalize(block, _unpin, self._driver, address, os.getpid()).atexit = False
        return memoryview(block).cast("B")


def _unpin(own: driver.Driver, address: int, process: int) -> None:
    if process == os.getpid():  # a forked child must not call CUDA
        with contextlib.suppress(RecfeedError), own.current():
            own.free_pinned(address)
