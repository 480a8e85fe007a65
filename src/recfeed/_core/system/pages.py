"""Large blocks of this process's own memory."""

from __future__ import annotations

import contextlib
import mmap
import sys

from recfeed._core.system.machine import IS_LINUX

_HUGE_BYTES = 4 << 20  # from which NumPy too asks for huge pages


def fresh_pages(size: int) -> memoryview:
    """`size` bytes from the start of a page. They go back to the system when their last view dies.

    glibc would keep a block of up to 32 MB in the arena of the thread that asked for it. There are
    eight arenas for each core, and as threads come and go, each grows to the most that it has held.
    """
    try:
        if sys.platform == "win32":
            pages = mmap.mmap(-1, size)
        else:
            pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"cannot allocate {size:,} bytes") from error
    if sys.platform == "linux" and IS_LINUX and size >= _HUGE_BYTES:
        with contextlib.suppress(OSError):  # a kernel without them
            pages.madvise(mmap.MADV_HUGEPAGE)
    return memoryview(pages)
