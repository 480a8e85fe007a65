"""Memory that processes share, and arrays that say when their memory is free again.

Shared memory has no name, so a kill leaves nothing behind. It is not in /dev/shm, which containers
keep small.
"""

from __future__ import annotations

import ctypes
import functools
import math
import mmap
import os
import sys
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recfeed._core.system import IS_LINUX, at_fork, memory_file

# The most to `create` in case it is needed. Windows writes out a file's zeros.
MAX_SPARSE_BYTES = 2**26 if sys.platform == "win32" else 2**36
_PREFIX = "recfeed-memory-"
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MREMAP_TO_ADDRESS = 3  # MREMAP_MAYMOVE | MREMAP_FIXED


def create(size: int) -> int:
    """The descriptor of `size` zero bytes."""
    descriptor = _nameless_file()
    try:
        os.ftruncate(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def is_ours(path: str) -> bool:
    """Of the path that the system gives for a descriptor."""
    return path.startswith("/memfd:recfeed") or os.path.basename(path).startswith(_PREFIX)


def _nameless_file() -> int:
    if (descriptor := memory_file()) is not None:
        return descriptor
    if sys.platform == "win32":
        # It stays in memory while there is room, and goes with its last handle.
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_TEMPORARY | os.O_SHORT_LIVED
        return os.open(os.path.join(tempfile.gettempdir(), _PREFIX + os.urandom(12).hex()), flags)
    else:
        descriptor, path = tempfile.mkstemp(prefix=_PREFIX)
        os.unlink(path)
        return descriptor


def attach(descriptor: int, *, private: bool = False) -> memoryview:
    """Map all of it, for as long as the result or any view of it lives. With `private`, what this
    process writes stays its own."""
    if sys.platform == "win32":
        access = mmap.ACCESS_COPY if private else mmap.ACCESS_WRITE
        return memoryview(mmap.mmap(descriptor, 0, access=access))
    else:
        return _map(descriptor, private)[0]


def _map(descriptor: int, is_private: bool) -> tuple[memoryview, int, ctypes.c_size_t]:
    """The memory, its address, and the size that is unmapped once nothing views it."""
    assert sys.platform != "win32"
    # Python's `mmap` would keep a descriptor for each mapping, and a kept batch must hold none.
    libc, size = _libc(), os.fstat(descriptor).st_size
    sharing = mmap.MAP_PRIVATE if is_private else mmap.MAP_SHARED
    address = libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, sharing, descriptor, 0)
    if address == ctypes.c_void_p(-1).value:
        raise OSError(ctypes.get_errno(), f"cannot map {size} bytes of shared memory")
    mapping = memoryview((ctypes.c_ubyte * size).from_address(address))
    extent = ctypes.c_size_t(size)
    unmap = functools.partial(libc.munmap, address, extent)
    return leased(mapping, (size,), "u1", unmap).data, address, extent


def keep_freed() -> None:
    """In a worker: have glibc keep a batch's freed samples for the next batch. By default it gives
    them back, and the system then zeroes and maps every page again."""
    is_tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if IS_LINUX and not is_tuned and hasattr(_libc(), "mallopt"):
        _libc().mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        _libc().mallopt(_M_TRIM_THRESHOLD, 256 * 2**20)


@functools.cache
def _libc() -> Any:
    libc = ctypes.PyDLL(None, use_errno=True)
    address, size, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes = (address, size, integer, integer, integer, ctypes.c_int64)
    libc.mmap.restype = address
    libc.munmap.argtypes = (address, size)
    if IS_LINUX:
        libc.mremap.argtypes = (address, size, size, integer, address)
        libc.mremap.restype = address
    return libc


class Received:
    """Shared memory that another process fills again and again, until this one forks.

    A fork would leave it shared with the child. So on Linux an untouched private mapping of the
    same memory stands by, and is moved over it just before a fork. That copies nothing, and from
    then on neither process sees what the other writes.

    Attributes:
        is_inherited: a child may hold it, so it must not be filled again.
    """

    is_inherited = False

    def __init__(self, descriptor: int) -> None:
        self._memory = attach(descriptor)
        self._private = _map(descriptor, True) if IS_LINUX else None
        _received.add(weakref.ref(self, _received.discard))

    def lease(self, release: Callable[[], Any]) -> NDArray[np.uint8]:
        """All of it, as `leased` gives it."""
        return leased(self._memory, (len(self._memory),), np.uint8, release, owner=self)

    def _before_fork(self) -> None:
        self.is_inherited = True
        private, self._private = self._private, None
        if private is not None:
            _, address, extent = private
            size, place = extent.value, np.frombuffer(self._memory, np.uint8).ctypes.data
            extent.value = 0  # once it has moved, its old address may be another's
            if _libc().mremap(address, size, size, _MREMAP_TO_ADDRESS, place) != place:
                extent.value = size


_received: set[weakref.ref[Received]] = set()


def _before_fork() -> None:
    for reference in list(_received):
        if (received := reference()) is not None:
            received._before_fork()


at_fork(before=_before_fork)


class _Lease:
    """The base of every view, slice and tensor of a leased array. Each has its own `__del__`."""

    __slots__ = ("__array_struct__", "__del__", "owner")
    owner: object
    __array_struct__: Any
    __del__: Callable[[], Any]


def leased(
    memory: memoryview,
    shape: tuple[int, ...],
    dtype: DTypeLike,
    release: Callable[[], Any],
    owner: object = None,
) -> NDArray[Any]:
    """An array over `memory`. `release()` is called when nothing refers to that array any more,
    and `owner` is kept until then.

    In the user's process `release` must run no Python code. A signal that came during a long native
    call, as in `images = images / 255`, would be handled in there, and Python drops what is raised
    in a finalizer, even Ctrl-C.
    """
    lease = _Lease()
    lease.__del__, lease.owner = release, owner
    lease.__array_struct__ = np.frombuffer(memory, np.uint8).__array_struct__
    return np.frombuffer(np.asarray(lease).data, dtype, math.prod(shape)).reshape(shape)
