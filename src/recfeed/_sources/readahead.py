"""Moves samples into memory from wherever they are, apart from decoding them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from recfeed._core import _native
from recfeed._core.threads import DaemonPool, result_of, wait_for
from recfeed._io.byte_range import ByteRange, any_remote

WHOLE = 2**32  # as a limit on the bytes read of each sample
# The core spreads each call over 16 threads of its own, which never need the GIL.
_CORE_LANES, _DISK_SAMPLES, _DISK_READS = 16, 64, 128


def lanes_for(batch_size: int) -> DaemonPool:
    """Enough to keep `_DISK_READS` under way."""
    return DaemonPool(min(_DISK_READS // min(batch_size, _CORE_LANES), 32))


def off_the_network(places: list[ByteRange], limit: int) -> tuple[list[ByteRange], dict[str, int]]:
    """The places as the core can read them, and the counts of what that took."""
    if not any_remote(places):
        return places, {"slow_reads": 0}
    counts: Counter[str] = Counter()
    return result_of(_download(places, limit, counts)), counts


def _download(places: list[ByteRange], limit: int, counts: Counter[str]) -> Future[list[ByteRange]]:
    from recfeed._sources.download import download

    counts["slow_reads"] += len(places)
    return download(places, limit, counts)


class Reading:
    """Some samples on their way into memory. `lanes` wait for disks."""

    def __init__(self, places: list[ByteRange], lanes: DaemonPool) -> None:
        self.is_remote = any_remote(places)
        self._counts: Counter[str] = Counter()
        self._futures: list[Future[Any]]
        if self.is_remote:
            self._futures = [_download(places, WHOLE, self._counts)]
        else:
            starts = range(0, len(places), _DISK_SAMPLES)
            parts = (places[start : start + _DISK_SAMPLES] for start in starts)
            self._futures = [lanes.submit(_native.read_places, part) for part in parts]

    @property
    def is_done(self) -> bool:
        return all(future.done() for future in self._futures)

    def wait(self, is_unwanted: Callable[[], bool]) -> None:
        for future in self._futures:
            wait_for(future, is_unwanted)

    def result(self) -> tuple[list[ByteRange], Counter[str]]:
        """Once it is done. Raises what went wrong with the storage as a whole."""
        if self.is_remote:
            return self._futures[0].result(), self._counts
        parts = [future.result() for future in self._futures]
        held = [place for places, _ in parts for place in places]
        read_bytes = sum(len(place[0]) for place in held)
        return held, Counter(slow_reads=sum(slow for _, slow in parts), read_bytes=read_bytes)

    def cancel(self) -> None:
        for future in self._futures:
            future.cancel()
