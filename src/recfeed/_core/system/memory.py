"""Memory that processes share. It has no name, so nothing is left behind by a kill, and is not
in /dev/shm, which containers keep small."""

from __future__ import annotations

import ctypes
import functools
import mmap
import os
import sys
import tempfile
from typing import Any

from recfeed._core.system.files import memory_file
from recfeed._core.system.leases import leased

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
