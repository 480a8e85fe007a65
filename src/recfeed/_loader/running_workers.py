"""A loader's running workers, and the prefetchers through which its iterators share them."""

from __future__ import annotations

import weakref
from typing import Any

from recfeed._loader.prefetch import Prefetcher


class RunningWorkers:
    """Does not hold the loader, so that dropping the loader can stop the workers.

    Attributes:
        prefetcher: the newest iterator's, which the next one takes over with what it made ahead.
    """

    def __init__(self) -> None:
        self.prefetcher: Prefetcher | None = None
        self._user: weakref.ref[Any] | None = None
        self._older: list[tuple[weakref.ref[Any], Prefetcher]] = []

    def running(self) -> Prefetcher | None:
        prefetcher = self.prefetcher
        return prefetcher if prefetcher and prefetcher.is_open else None

    def of(self, iterator: object, running: Prefetcher) -> Prefetcher:
        """That of an iterator which has begun."""
        if self._user is None:
            self._user = weakref.ref(iterator)
        if self._user() is iterator:
            return running
        own = next((each for user, each in self._older if user() is iterator), None)
        if own is None:
            own = running.sibling()
            self._older.append((weakref.ref(iterator), own))
        return own

    def hand_over(self, *, keeps_batches: bool) -> None:
        """Free the prefetcher for a new iterator.

        Args:
            keeps_batches: an iterator that is still in use keeps what is in flight, since that
                could not be drawn again.
        """
        for user, prefetcher in self._older:
            if user() is None:
                prefetcher.restart(iter(()))
        self._older = [(user, prefetcher) for user, prefetcher in self._older if user()]
        if keeps_batches and self._user and self._user() and (running := self.running()):
            self._older.append((self._user, running))
            self.prefetcher = running.sibling()
        self._user = None

    def close(self) -> None:
        prefetchers = [self.prefetcher, *(prefetcher for _, prefetcher in self._older)]
        self.prefetcher, self._user, self._older = None, None, []
        for prefetcher in filter(None, prefetchers):
            prefetcher.close()
