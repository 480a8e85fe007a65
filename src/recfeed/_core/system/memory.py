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
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recfeed._core.system import memory_file

_PREFIX = "recfeed-memory-"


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
        # Python's `mmap` would keep a descriptor for each mapping, and a kept batch must hold none.
        libc, size = _libc(), os.fstat(descriptor).st_size
        sharing = mmap.MAP_PRIVATE if private else mmap.MAP_SHARED
        address = libc.mmap(None, size, mmap.PROT_READ | mmap.PROT_WRITE, sharing, descriptor, 0)
        if address == ctypes.c_void_p(-1).value:
            raise OSError(ctypes.get_errno(), f"cannot map {size} bytes of shared memory")
        mapping = memoryview((ctypes.c_ubyte * size).from_address(address))
        return leased(mapping, (size,), "u1", functools.partial(libc.munmap, address, size)).data


@functools.cache
def _libc() -> Any:
    libc = ctypes.PyDLL(None, use_errno=True)
    address, size, integer = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    libc.mmap.argtypes = (address, size, integer, integer, integer, ctypes.c_int64)
    libc.mmap.restype = address
    libc.munmap.argtypes = (address, size)
    return libc


class _Lease:
    """The base of every view, slice and tensor of a leased array. Each has its own `__del__`."""

    __slots__ = ("__array_struct__", "__del__")
    __array_struct__: Any
    __del__: Callable[[], Any]


def leased(
    memory: memoryview, shape: tuple[int, ...], dtype: DTypeLike, release: Callable[[], Any]
) -> NDArray[Any]:
    """An array over `memory`. `release()` is called when nothing refers to that array any more.

    In the user's process it must run no Python code. A signal that came during a long native call,
    as in `images = images / 255`, would be handled in there, and Python drops what is raised in a
    finalizer, even Ctrl-C.
    """
    lease = _Lease()
    lease.__del__ = release
    lease.__array_struct__ = np.frombuffer(memory, np.uint8).__array_struct__
    return np.frombuffer(np.asarray(lease).data, dtype, math.prod(shape)).reshape(shape)
