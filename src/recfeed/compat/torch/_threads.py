"""An epoch in which none of the user's code runs, and which so needs no process.

Starting processes, and the first touch of their shared memory, cost more than a short epoch's
decoding does.
"""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import weakref
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from recfeed._loader.partial_batch import WorkerContext
from recfeed.compat.torch._fetching import Fetched, Request
from recfeed.compat.torch._folder import NativeFolder
from recfeed.compat.torch._iterators import Epoch, pinner


def suits_threads(loader: Any) -> bool:
    folder = NativeFolder.recognise(loader, 0)
    needs_process = loader.worker_init_fn or loader.timeout or loader.multiprocessing_context
    return not (isinstance(folder, str) or needs_process) and folder.stacks


def _natively(
    folder: NativeFolder, request: Request, bench: WorkerContext, pin: Any
) -> Fetched | None:
    made = folder.make(request.indices, request.epoch, request.number, request.tables, bench)
    return pin(Fetched.whole(made)) if made else None


class InThreads(Epoch):
    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self._bench = WorkerContext(loader._pool.allocate)
        self._pin = pinner() if self._pin_memory else lambda fetched: fetched
        self._ahead = max(loader.prefetch_factor, 1) * self._num_workers
        self._pending: deque[tuple[Future[Fetched | None], Request]] = deque()
        self._epoch = -1
        self._process = 0
        self._reset(loader, first_iter=True)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        if self._process != os.getpid():  # threads do not survive a fork
            self._process, self._threads = (
                os.getpid(),
                ThreadPoolExecutor(self._num_workers, "recfeed"),
            )
            weakref.finalize(self, self._threads.shutdown, False, cancel_futures=True)
            self._pending.clear()
        while self._pending:
            self._pending.pop()[0].cancel()
        self._epoch += 1
        self._numbers = itertools.count()
        for _ in range(self._ahead):
            self._submit()

    def _submit(self) -> None:
        with contextlib.suppress(StopIteration):
            request = self._next_request(self._epoch)
            work: Any = (_natively, self._fetcher.folder, request, self._bench, self._pin)
            self._pending.append((self._threads.submit(*work), request))

    def _next_data(self) -> Any:
        while self._pending:
            fetched = self._pending[0][0].result()
            request = self._pending.popleft()[1]
            self._submit()
            if fetched is None:  # here, since torchvision's own code draws from global generators
                fetched = dataclasses.replace(self._fetcher, folder=None).fetch(
                    request, self._bench
                )
                fetched = self._pin(fetched)
            self._account_for(fetched)
            if fetched.has_data:
                return fetched.data
        if not self._persistent_workers:
            self._threads.shutdown()
        raise StopIteration
