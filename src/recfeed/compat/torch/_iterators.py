"""One epoch. torch's base class reads the sampler and draws the seed, so the order is torch's."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import multiprocessing
import weakref
from collections.abc import Callable
from typing import Any

import torch
import torch.utils.data as data
from torch.utils.data import dataloader
from torch.utils.data._utils.pin_memory import pin_memory

from recfeed._core import _native, randomness, user_code
from recfeed._core.errors import ConfigError, RecfeedError, warn
from recfeed._core.interrupts import InterruptGuard
from recfeed._loader.error_policy import ErrorPolicy
from recfeed._loader.order import Run, replicas_of
from recfeed._loader.partial_batch import NO_INDICES, NO_SAMPLE, BatchResult, WorkerContext
from recfeed._loader.prefetch import InFlight, Prefetcher
from recfeed._loader.seek_tables import SeekTables
from recfeed._loader.workers.executor import CallingThread, Executor
from recfeed._loader.workers.launch import Launcher
from recfeed._loader.workers.process_pool import ProcessPool, WorkerError
from recfeed._loader.workers.processes import ProcessExecutor, shared_descriptors
from recfeed._loader.workers.threads import ThreadExecutor
from recfeed.compat.torch._builder import DatasetBuilder, TorchRequest, catchable
from recfeed.compat.torch._folder import NativeFolder
from recfeed.compat.torch._program import Program

_PATIENCE_S = 120  # with no timeout, how long a wait goes without a word
_ROWS = 2**24  # positions set aside for each batch of a folder that is read natively


def suits_threads(loader: Any, folder: NativeFolder | None) -> bool:
    """Whether none of the user's code runs. Starting processes, and the first touch of their shared
    memory, cost more than a short epoch's decoding does."""
    needs_process = loader.timeout or loader.multiprocessing_context
    return folder is not None and folder.stacks and not needs_process


def _pin(device: int | None, result: BatchResult) -> None:
    if device is not None:  # or another thread would make a context on the first GPU
        torch.cuda.set_device(device)
    result.data = pin_memory(result.data)


def _in_turn(*steps: Callable[[BatchResult], None] | None) -> Callable[[BatchResult], None]:
    def apply(result: BatchResult) -> None:
        for step in filter(None, steps):
            step(result)

    return apply


class Epoch(dataloader._BaseDataLoaderIter):  # type: ignore[misc]
    """Batches go to worker processes in turn, as in torch, so that each makes the same draws."""

    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        if loader.timeout and not self._num_workers:
            raise ConfigError("timeout conflicts with num_workers=0: only a worker can be stopped.")
        self._builder = DatasetBuilder.of(loader, self._dataset, self._base_seed)
        self._on_threads = suits_threads(loader, self._builder.folder)
        self._in_processes = bool(self._num_workers) and not self._on_threads
        if self._in_processes and not loader.prefetch_factor:
            raise ConfigError("prefetch_factor must be at least 1.")
        self._policy: ErrorPolicy = loader._policy
        self._tables: SeekTables = loader._tables
        self._depth = max(loader.prefetch_factor or 0, 1) * self._num_workers
        self._in_order = loader.in_order or not self._in_processes
        self._is_stream = isinstance(self._dataset, data.IterableDataset)
        self._is_pipe = isinstance(self._dataset, (data.IterDataPipe, data.MapDataPipe))
        self._pin = None
        if self._pin_memory:
            device = torch.cuda.current_device() if torch.cuda.is_available() else None
            self._pin = functools.partial(_pin, device)
        self._epoch = -1
        self._guard = InterruptGuard()
        self._shared_seed: int | None
        self._start_workers(loader)
        if self._num_workers:
            self._reset(loader, first_iter=True)
            return
        if self._is_pipe:
            data.graph_settings.apply_sharding(self._dataset, self._world_size, self._rank)
        if self._is_stream:
            self._builder.open_stream(0)
        self._begin()

    def _start_workers(self, loader: Any) -> None:
        builder, count, executor = self._builder, self._num_workers, None
        if self._on_threads and (folder := builder.folder):
            after = _in_turn(folder.present, self._pin)
            executor = ThreadExecutor(folder.builder, self._tables, count, self._depth, after)
        self._prefetcher = Prefetcher(
            executor or (self._processes(loader) if count else CallingThread(builder, self._tables))
        )
        self._stop = weakref.finalize(self, self._prefetcher.close)

    def _processes(self, loader: Any) -> Executor:
        init = loader.worker_init_fn
        if self._is_pipe:
            sharding = dataloader._sharding_worker_init_fn
            init = functools.partial(sharding, init, self._world_size, self._rank)
        context = loader.multiprocessing_context or multiprocessing.get_context()
        shared = shared_descriptors(self._builder, self._tables)
        launcher = Launcher(Program(self._builder, init, self._num_workers), context, shared)
        # A stream cannot be taken up where a dead worker left it.
        pool = functools.partial(
            ProcessPool, launcher, self._num_workers, self._timeout or None, not self._is_stream
        )
        tables = self._tables if self._builder.folder else None
        return ProcessExecutor(pool, (self._depth, self._depth), tables, self._pin)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        first_seed = self._shared_seed
        super()._reset(loader, first_iter)
        if first_iter:  # torch draws it twice, and its workers start with the first
            self._shared_seed = first_seed
        # torch's workers finish what an abandoned epoch gave them, which moves their generators on.
        while self._in_processes and self._prefetcher.is_open and self._prefetcher.pending:
            with contextlib.suppress(Exception):
                self._take()
        if not self._prefetcher.is_open:  # persistent workers that failed, or a parent's
            self._start_workers(loader)
        self._begin()

    def _begin(self) -> None:
        self._epoch += 1
        self._outcome: tuple[Any, Exception | None] | None = None  # until `next` has given it
        self._numbers = itertools.count()
        self._turns = itertools.cycle(range(self._num_workers))
        self._active = set(range(self._num_workers))
        self._freed: int | None = None
        # The prefetcher must not keep this iterator alive, since dropping it stops the workers.
        next_request = weakref.WeakMethod(self._next_request)
        self._prefetcher.restart(iter(lambda: next_request()(), None))  # type: ignore[misc]
        self._prefetcher.fill(self._depth)

    def _next_request(self) -> TorchRequest | None:
        """Raises `StopIteration` at the sampler's end."""
        if self._in_processes and not self._active:
            return None
        given = self._next_index()
        keys = given if self._auto_collation else [given]
        keys = keys if hasattr(keys, "__len__") else list(keys)
        number, folder, worker = next(self._numbers), self._builder.folder, None
        if self._in_processes:
            worker = self._freed
            if self._in_order or worker not in self._active:
                worker = next(each for each in self._turns if each in self._active)
        positions = folder.positions(keys) if folder else NO_INDICES
        return TorchRequest(
            positions,
            [Run(self._epoch, number * _ROWS, len(positions))],
            worker=worker,
            keys=keys,
            epoch=self._epoch,
            number=number,
            shared_seed=self._shared_seed,
        )

    def __next__(self) -> Any:
        """After a Ctrl-C in here, the next call gives what this one would have."""
        if self._outcome is None:
            self._guard.holding(self._advance)
        # Python handles signals around calls, and from here on there is none.
        assert self._outcome is not None
        (batch, error), self._outcome = self._outcome, None
        if error is None:
            return batch
        try:
            raise error
        finally:
            del error  # whose traceback holds this frame

    def _advance(self) -> None:
        try:
            self._outcome = super().__next__(), None
        except Exception as error:
            self._outcome = None, error

    def _next_data(self) -> Any:
        prefetcher = self._prefetcher
        while prefetcher.is_open:
            if not prefetcher.pending:
                prefetcher.fill(max(self._depth, 1))
            if not prefetcher.pending:
                break
            result = self._take()
            is_end = self._is_stream and not (result.has_data or result.errors or result.failure)
            if is_end and not self._num_workers:
                break
            self._freed = result.request.worker
            if is_end:
                self._active.discard(self._freed or 0)
            prefetcher.fill(self._depth)
            if self._pin and result.has_data and not self._num_workers:
                self._pin(result)
            self._apply_policy(result)
            if result.has_data:
                return result.data
        if not self._persistent_workers:
            self._shutdown_workers()
        raise StopIteration

    def _take(self) -> BatchResult:
        prefetcher, item = self._prefetcher, self._prefetcher.pending[0]
        if item.request and not item.build:  # after an interrupt
            item.build = prefetcher.executor.submit(item.request)
        try:
            if isinstance(executor := prefetcher.executor, ProcessExecutor) and not item.failure:
                item = self._guard.lifted(functools.partial(self._wait, executor.pool))
        except RecfeedError as error:
            self._stop()
            if isinstance(error, WorkerError):
                name = type(self._dataset).__name__
                error.args = (
                    f"DataLoader {error} in {name}, which cannot be taken up from there.",
                )
            raise catchable(error) from error.__cause__
        if self._in_processes or item.failure:
            result = prefetcher.take(item)
            assert result is not None
            return result
        build = functools.partial(self._built_here, item)
        # What has been taken from a stream cannot be asked for again.
        result = build() if self._is_stream else self._guard.lifted(build)
        prefetcher.pending.remove(item)
        return result

    def _built_here(self, item: InFlight) -> BatchResult:
        result = self._prefetcher.executor.result(item.build)
        is_left = self._on_threads and not result.has_data
        return self._by_dataset(result.request) if is_left else result

    def _wait(self, pool: ProcessPool) -> InFlight:
        pending = self._prefetcher.pending
        if pending[0].build is not None and pending[0].build.is_done:
            return pending[0]
        items = itertools.islice(pending, 1 if self._in_order else None)
        tasks: dict[Any, InFlight] = {item.build: item for item in items if item.build}
        done = pool.wait(list(tasks), _PATIENCE_S)
        if done is None and not self._timeout:
            first = next(iter(tasks))
            row, what = pool.row_under_way(first), f"batch {first.request.number}"
            if row != NO_SAMPLE and not self._is_stream:
                what = f"sample {first.request.keys[row]}"
            warn(
                f"DataLoader has waited {_PATIENCE_S} s for {what}, and goes on waiting. "
                "Pass timeout= to make that an error.",
                UserWarning,
            )
        return tasks[done or pool.wait(list(tasks))]

    def _by_dataset(self, request: Any) -> BatchResult:
        """A batch that the engine could not make. It is made here, on the consumer's thread, since
        torchvision's own code draws from global generators. The script's draws do not change."""
        builder = dataclasses.replace(self._builder, folder=None, defer=False)
        context = WorkerContext(_native.BufferPool(0), self._tables)
        seed = randomness.key(builder.seed, randomness.Purpose.READ, request.epoch, request.number)
        with user_code.seeding_globals():
            result: BatchResult = user_code.call(
                "read", "ImageFolder", seed, builder.build, request, context
            )
        if self._pin and result.has_data:
            self._pin(result)
        return result

    def _apply_policy(self, result: BatchResult) -> None:
        if result.has_data and not result.errors:
            self._policy.apply(result)
            return
        result.errors = list(map(catchable, result.errors))
        if isinstance(result.failure, RecfeedError):
            result.failure = catchable(result.failure)
        advice = ", or use on_error='replace'" * (self._builder.on_error == "skip")
        has_peers = result.errors and replicas_of(self._index_sampler) > 1
        try:
            self._policy.apply(result, advice if has_peers else None)
        except RecfeedError as error:
            if type(error) is not RecfeedError:
                raise
            raise catchable(error) from None

    def _shutdown_workers(self) -> None:
        """The name is torch's, which trainers call."""
        self._stop()
