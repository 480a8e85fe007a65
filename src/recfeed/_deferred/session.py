"""What a thread keeps while it defers images: where the seek tables are, and the counts."""

from __future__ import annotations

import threading
import weakref
from collections import defaultdict
from typing import Protocol

from recfeed._deferred.core import Core


class SeekTables(Protocol):
    """Seek tables by the content of their files. An entry is checked before it is used."""

    def get(self, key: int) -> bytes | None: ...

    def put(self, key: int, entry: bytes) -> None: ...


class Session:
    __slots__ = ("cores", "counts", "tables")

    def __init__(self, tables: SeekTables | None) -> None:
        self.tables = tables
        self.counts: defaultdict[str, int] = defaultdict(int)
        self.cores: list[weakref.ref[Core]] = []

    def shrink_kept_images(self) -> None:
        """A data set that keeps a small copy of each photo must not keep the photos with them."""
        for reference in self.cores:
            if (core := reference()) and (pending := core.pending):
                pending.shrink()


class _Thread(threading.local):
    session: Session | None = None


this_thread = _Thread()


def count(name: str) -> None:
    if session := this_thread.session:
        session.counts[name] += 1


def count_left_to_pillow(kind: str) -> None:
    count("not_deferred")
    count(f"left to Pillow: {kind}")
