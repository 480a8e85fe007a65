"""The pages that this process has unpacked whole, of which it keeps the last used."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Hashable

from recfeed._core import system

MAX_BYTES = 512 << 20

_lock = threading.Lock()
system.at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class PageCache:
    def __init__(self) -> None:
        self._pages: OrderedDict[Hashable, memoryview] = OrderedDict()
        self._bytes = 0

    def get(self, key: Hashable) -> memoryview | None:
        with _lock:
            if key in self._pages:
                self._pages.move_to_end(key)
            return self._pages.get(key)

    def put(self, key: Hashable, page: memoryview) -> None:
        """The page stays whatever its size, or reading in order would unpack it many times."""
        with _lock:
            self._bytes += len(page) - len(self._pages.pop(key, b""))
            self._pages[key] = page
            while self._bytes > MAX_BYTES and len(self._pages) > 1:
                self._bytes -= len(self._pages.popitem(last=False)[1])
