"""Memory for batches, which is reused only after a batch's last view has died."""

from __future__ import annotations

import functools
import math
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recfeed._core import system


class Pool:
    """Fresh memory costs a page fault for every page, which is as slow as decoding into it.

    There is no limit on leases, so the loader never waits for a holder; only on idle blocks.
    """

    _smallest_bytes = 1 << 17  # below this the allocator reuses memory by itself

    def __init__(self, idle_blocks: int) -> None:
        self._idle: deque[memoryview] = deque(maxlen=idle_blocks)

    def __reduce__(self) -> tuple[Any, ...]:
        return Pool, (self._idle.maxlen,)

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < self._smallest_bytes:
            return np.empty(shape, dtype)
        block = self._take(size)
        # Running this puts the block back if the pool is alive by then, with no Python code.
        putting_back = map(deque.append, iter(weakref.ref(self._idle), None), [block])
        return system.leased(block, shape, dtype, functools.partial(any, putting_back))

    def _take(self, size: int) -> memoryview:
        # A deque needs no lock, which matters since a release can happen inside any allocation.
        for _ in range(len(self._idle)):
            try:
                block = self._idle.popleft()
            except IndexError:
                break
            if size <= len(block) <= 2 * size:
                return block
            self._idle.append(block)
        return self._fresh(size)

    def _fresh(self, size: int) -> memoryview:
        return system.fresh_pages(size)
