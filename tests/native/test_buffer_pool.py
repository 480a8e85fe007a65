"""The large blocks that batches lie in."""

import os
import sys

import numpy as np
import psutil
import pytest

from recfeed._core import _native


def fresh_pages(size):
    return memoryview(_native.BufferPool(0).lease(size))


def test_pages_are_aligned_and_go_back_with_their_last_view():
    size, me = 24 << 20, psutil.Process()
    for _ in range(3):  # glibc would give back the first such block, and keep the later ones
        array = np.frombuffer(fresh_pages(size), np.uint8)
        assert (len(array), array.ctypes.data % 4096) == (size, 0)
        array[:] = 7
        tail, filled = array[-9:], me.memory_info().rss
        del array
        assert tail.tolist() == [7] * 9
        del tail
        assert me.memory_info().rss < filled - size // 2


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_what_a_forked_child_writes_to_pages_stays_its_own():
    pages = fresh_pages(1 << 17)
    pages[0] = 1
    if not (child := os.fork()):
        pages[0] = 2
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert pages[0] == 1


@pytest.mark.parametrize("size", [1 << 60, 1 << 63])
def test_too_many_pages_are_a_memory_error(size):
    with pytest.raises(MemoryError, match=f"{size:,} bytes"):
        fresh_pages(size)
