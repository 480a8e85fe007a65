"""One epoch. torch's base class reads the sampler and draws the seed, so the order is torch's."""

from __future__ import annotations

import functools
import itertools
import multiprocessing
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
import torch.utils.data as data
from torch.utils.data import dataloader
from torch.utils.data._utils.pin_memory import pin_memory

from recfeed._core.errors import ConfigError, RecfeedError, warn
from recfeed._loader.error_policy import ErrorPolicy
from recfeed._loader.order import replicas_of
from recfeed._loader.partial_batch import NO_SAMPLE, WorkerContext
from recfeed._loader.seek_tables import SeekTableCache
from recfeed._loader.workers.launch import Launcher
from recfeed._loader.workers.process_pool import ProcessPool, WorkerError
from recfeed._loader.workers.processes import batch_error
from recfeed._loader.workers.worker import Ticket
from recfeed.compat.torch._fetching import Fetched, Fetcher, Request
from recfeed.compat.torch._program import Program
from recfeed.compat.torch._raising import also, judge

_PATIENCE_S = 120  # with no timeout, how long a wait goes without a word


class Epoch(dataloader._BaseDataLoaderIter):  # type: ignore[misc]
    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self._ledger: ErrorPolicy = loader._ledger
        self._tables: SeekTableCache = loader._tables
        self._fetcher = Fetcher.of(loader, self._dataset, self._base_seed)
        self._numbers = itertools.count()
        self._shared_seed: int | None

    def _next_request(self, epoch: int) -> Request:
        """Raises `StopIteration` at the sampler's end."""
        indices = self._next_index()
        if self._auto_collation and not hasattr(indices, "__len__"):
            indices = list(indices)
        positions = self._fetcher.folder and self._fetcher.folder.positions(indices)
        tables = self._tables.look_up(positions) if positions else None
        return Request(epoch, next(self._numbers), indices, self._shared_seed, tables)

    def _account_for(self, fetched: Fetched) -> None:
        self._ledger.enter(fetched.reports, self._tables)
        judge(fetched, self._ledger)
        if fetched.bad_samples and not fetched.has_data and replicas_of(self._index_sampler) > 1:
            message = (
                f"{fetched.bad_samples[-1].error} Nothing is left of its batch, and a rank that "
                "left out a step would leave the others waiting. Mend the data"
                + (", or use on_error='replace'." if self._fetcher.on_error == "skip" else ".")
            )
            raise also(RecfeedError(message), [])


class InProcess(Epoch):
    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        if loader.timeout:
            raise ConfigError("timeout conflicts with num_workers=0: only a worker can be stopped.")
        self._bench = WorkerContext(loader._pool.allocate)
        if isinstance(self._dataset, (data.IterDataPipe, data.MapDataPipe)):
            data.graph_settings.apply_sharding(self._dataset, self._world_size, self._rank)
        if isinstance(self._dataset, data.IterableDataset):
            self._fetcher.open_stream(0)

    def _next_data(self) -> Any:
        while True:
            fetched = self._fetcher.fetch(self._next_request(0), self._bench)
            if fetched.is_end:
                raise StopIteration
            self._account_for(fetched)
            if fetched.has_data:
                return pin_memory(fetched.data) if self._pin_memory else fetched.data


def _pinned(device: int | None, fetched: Fetched) -> Fetched:
    if device is not None:  # or this thread would make a context on the first GPU
        torch.cuda.set_device(device)
    fetched.data = pin_memory(fetched.data)
    return fetched


def pinner() -> Callable[[Fetched], Fetched]:
    """Pins a batch on another thread, for this thread's device."""
    return functools.partial(
        _pinned, torch.cuda.current_device() if torch.cuda.is_available() else None
    )


class InWorkers(Epoch):
    """Batches go to the workers in turn, as in torch, so that each makes the same random draws."""

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        if not loader.prefetch_factor:
            raise ConfigError("prefetch_factor must be at least 1.")
        self._in_order = loader.in_order
        self._ahead = loader.prefetch_factor * self._num_workers
        self._is_stream = isinstance(self._dataset, data.IterableDataset)
        self._pending: deque[tuple[Ticket, Request]] = deque()
        self._epoch = -1
        self._crew = self._hire(loader)
        self._dismiss = weakref.finalize(self, self._crew.close)
        self._reset(loader, first_iter=True)

    def _hire(self, loader: Any) -> ProcessPool:
        init = loader.worker_init_fn
        if isinstance(self._dataset, (data.IterDataPipe, data.MapDataPipe)):
            init = functools.partial(
                dataloader._sharding_worker_init_fn, init, self._world_size, self._rank
            )
        program = Program(self._fetcher, init, self._num_workers)
        context = loader.multiprocessing_context or multiprocessing.get_context()
        launcher = Launcher(program, context, self._dataset, loader._packer)
        # A stream cannot be taken up where a dead worker left it.
        return ProcessPool(
            launcher,
            self._num_workers,
            self._timeout or None,
            retries=not self._is_stream,
            finish=pinner() if self._pin_memory else None,
        )

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        first_seed = self._shared_seed
        super()._reset(loader, first_iter)
        if first_iter:  # torch draws it twice, and its workers start with the first
            self._shared_seed = first_seed
        if not self._crew.is_at_work:  # persistent workers that failed, or a parent's
            self._crew = self._hire(loader)
            self._dismiss = weakref.finalize(self, self._crew.close)
        while self._pending:
            self._crew.cancel(self._pending.pop()[0])
        self._epoch += 1
        self._numbers = itertools.count()
        self._turns = itertools.cycle(range(self._num_workers))
        self._active = set(range(self._num_workers))
        for _ in range(self._ahead):
            self._submit()

    def _submit(self, freed: int | None = None) -> None:
        if not self._active:
            return
        try:
            request = self._next_request(self._epoch)
        except StopIteration:
            return
        if self._in_order or freed not in self._active:
            freed = next(worker for worker in self._turns if worker in self._active)
        self._pending.append((self._crew.submit(request, freed), request))

    def _next_data(self) -> Any:
        while self._pending:
            ticket, request = self._take()
            fetched = ticket.result
            if fetched is not None and fetched.is_end:
                self._active.discard(ticket.worker or 0)
            self._submit(ticket.worker)
            if ticket.error is not None:
                indices = request.indices if self._auto_collation else [request.indices]
                raise also(batch_error(list(indices), ticket.error), [])
            self._account_for(fetched)
            if fetched.has_data:
                return fetched.data
        if not self._persistent_workers:
            self._shutdown_workers()
        raise StopIteration

    def _take(self) -> tuple[Ticket, Request]:
        tickets = [
            item[0] for item in itertools.islice(self._pending, 1 if self._in_order else None)
        ]
        try:
            done = self._crew.wait(tickets, _PATIENCE_S)
            if done is None and not self._timeout:
                self._say_what_is_slow()
            done = done or self._crew.wait(tickets)
        except RecfeedError as error:
            self._dismiss()
            if isinstance(error, WorkerError):
                name = type(self._dataset).__name__
                error.args = (
                    f"DataLoader {error} in {name}, which cannot be taken up from there.",
                )
            raise also(error, []) from error.__cause__
        item = next(item for item in self._pending if item[0] is done)
        self._pending.remove(item)
        return item

    def _say_what_is_slow(self) -> None:
        ticket, request = self._pending[0]
        row, what = self._crew.row_under_way(ticket), f"batch {request.number}"
        if row != NO_SAMPLE and not self._is_stream:
            what = f"sample {request.indices[row] if self._auto_collation else request.indices}"
        message = (
            f"DataLoader has waited {_PATIENCE_S} s for {what}, and goes on waiting. "
            "Pass timeout= to make that an error."
        )
        warn(message, UserWarning)

    def _shutdown_workers(self) -> None:
        """The name is torch's, which trainers call."""
        self._pending.clear()
        self._dismiss()
