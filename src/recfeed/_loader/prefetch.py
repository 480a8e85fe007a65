"""Keeps batches in flight ahead of the consumer: being read, being built, and being uploaded."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from recfeed._core.errors import RecfeedError
from recfeed._core.interrupts import InterruptGuard
from recfeed._loader.order import BatchRequest, EpochPosition
from recfeed._loader.partial_batch import BatchResult
from recfeed._loader.readahead import ReadAhead, Reads
from recfeed._loader.workers.executor import CLOSED, Executor, Future

if TYPE_CHECKING:
    from recfeed._loader.cuda.uploader import Uploader

_EXHAUSTED: Any = object()


@dataclass(slots=True, eq=False)
class InFlight:
    """A batch, a failure, or with neither the end of an epoch."""

    request: BatchRequest | None = None
    failure: Exception | None = None
    reads: Reads | None = None
    build: Future | None = None  # None until its reads are done, and its turn has come
    upload: Future | None = None
    result: BatchResult | None = None  # once it has been peeked at


class Prefetcher:
    """Only the consumer's thread calls it, except for `close`.

    It holds no reference to its loader, so that dropping the loader stops the workers.

    Attributes:
        pending: in the order in which they are delivered.
        at: for the caller to note where the next batch is. It is None after an interrupt that
            may have lost a request, so that the caller restarts and never misses a batch.
        goes_on: whether the requests go on after the end of an epoch.
    """

    def __init__(
        self,
        executor: Executor,
        read_ahead: ReadAhead | None = None,
        uploader: Uploader | None = None,
    ) -> None:
        self.executor = executor
        self.pending: deque[InFlight] = deque()
        self.at: EpochPosition | None = None
        self.goes_on = False
        self._is_repeatable = True
        self._read_ahead, self._uploader = read_ahead, uploader
        self._requests: Iterator[BatchRequest | None] = iter(())
        self._unsent: deque[InFlight] = deque()  # those that the executor does not have yet
        self._process = os.getpid()
        self._is_closed = False

    @property
    def is_open(self) -> bool:
        return not self._is_closed and self._process == os.getpid()  # no worker survives a fork

    def sibling(self) -> Prefetcher:
        """Another on the same workers."""
        return Prefetcher(self.executor, self._read_ahead, self._uploader)

    def restart(
        self,
        requests: Iterator[BatchRequest | None],
        *,
        goes_on: bool = False,
        is_repeatable: bool = True,
    ) -> None:
        """Drop what is in flight, and go on with these. None among them ends an epoch.

        Args:
            is_repeatable: whether the caller can draw the same requests again after an interrupt.
        """
        self.at, self._requests = None, requests
        self.goes_on, self._is_repeatable = goes_on, is_repeatable
        self._unsent.clear()
        self._cancel(self.pending)

    def pass_end(self, at: EpochPosition) -> None:
        """Go on to the next epoch, which starts at `at`, if only the end of this one is left."""
        head = self.pending[0] if self.pending and self.goes_on else None
        if head and head.request is None and head.failure is None:
            self.at = at
            del self.pending[0]

    def fill(self, batches: int) -> None:
        """Have that many batches with the executor, and beyond them any that are read ahead."""
        if self._is_repeatable:
            self._fill(batches)
        else:
            InterruptGuard().holding(functools.partial(self._fill, batches))

    def _fill(self, batches: int) -> None:
        at, self.at = self.at, None
        read_ahead = self._read_ahead if self._read_ahead and self._read_ahead.is_on else None
        pending, unsent = self.pending, self._unsent
        count = len([item for item in pending if item.request])  # the rest are ends and failures
        window = read_ahead.window if read_ahead else 0
        if window:
            window -= sum([len(item.request.indices) for item in pending if item.request][batches:])
        # Epochs may be empty, so their number is bounded too.
        while (count < batches or window > 0) and len(pending) - count <= batches:
            try:
                request = next(self._requests, _EXHAUSTED)
            except Exception as error:  # a sampler's, which is raised when its turn comes
                pending.append(InFlight(failure=error))
                break
            if request is _EXHAUSTED:
                break
            pending.append(item := InFlight(request))
            if request is not None:
                count += 1
                window -= len(request.indices) * (count > batches)
                item.reads = read_ahead.start(request) if read_ahead else None
                unsent.append(item)
        while unsent and count - len(unsent) < batches and self._submit(unsent[0]):
            unsent.popleft()
        self.at = at

    def peek(self, item: InFlight | None = None) -> BatchResult | None:
        """The next batch, or None at the end of an epoch. Either stays in `pending`.

        Args:
            item: one of `pending` to wait for instead. The caller then does the filling.
        """
        if item is None:
            depth = self.executor.depth
            if not self.pending:
                self.fill(max(depth, 1))
            item = self.pending[0] if self.pending else InFlight()
            if item.request is not None:
                self.fill(depth + 1)
                if item.build is None and item.reads is not None and item.failure is None:
                    item.reads.wait(lambda: self._is_closed)
                    self._require_open()
                    self.fill(depth + 1)
        self._require_open()
        if item.failure is not None:
            self.at = None
            self.pending.remove(item)
            raise item.failure
        if item.request is not None and item.result is None:
            try:
                item.result = self._result(item)
            except Exception:  # of the workers as a whole, so another try needs new ones
                self.close()
                self.restart(iter(()))  # or the traceback would keep the batches
                raise
            self._require_open()
            if self._read_ahead:
                self._read_ahead.note(item.reads, item.result)
        return item.result

    def take(self, item: InFlight) -> BatchResult | None:
        """As `peek`, but the batch leaves `pending`. Afterwards `at` is None."""
        result = self.peek(item)
        self.at = None
        self.pending.remove(item)
        return result

    def close(self) -> None:
        """Another thread or a signal handler may call this at any point of the consumer's work."""
        if self.is_open:
            # Cancelling a read wakes whoever waits for it, who must then find this closed.
            self._is_closed = True
            self._cancel(self.pending.copy())
            self.executor.close()
            if self._uploader:
                self._uploader.close()

    def _require_open(self) -> None:
        if self._is_closed:
            self.restart(iter(()))  # which drops what has been added since
            raise RecfeedError(CLOSED)

    def _submit(self, item: InFlight) -> bool:
        """False if its reads are not done yet."""
        assert item.request is not None
        if item.reads is not None:
            if not item.reads.is_done:
                return False
            try:
                item.request.held = item.reads.result()
            except Exception as error:  # the storage's, which is raised when its turn comes
                item.failure = error
                return True
        item.build = item.build or self.executor.submit(item.request)
        return True

    def _result(self, item: InFlight) -> BatchResult:
        executor, uploader = self.executor, self._uploader
        if uploader is None:
            assert item.build is not None
            return executor.result(item.build)
        while True:
            # Those next in line go to the device as soon as the host has built them.
            batches = (each for each in self.pending if each.request)
            for each in itertools.islice(batches, uploader.depth + 1):
                if each.build and (each is item or each.build.is_done):
                    each.upload, each.build = uploader.submit(executor.result(each.build)), None
            assert item.upload is not None
            assert item.request is not None
            result, refused = uploader.result(item.upload)
            if not refused:
                return result
            # The host goes over those rows as it would with no device, so it builds their tables
            # again or gives the error that it would, and `on_error` takes its course.
            host_rows = [*item.request.host_rows, *refused]
            item.request = dataclasses.replace(item.request, host_rows=host_rows)
            item.build = executor.submit(item.request)

    def _cancel(self, pending: deque[InFlight]) -> None:
        while pending:
            item = pending.pop()
            for stage in (item.reads, item.build, item.upload):
                if stage is not None:
                    stage.cancel()
