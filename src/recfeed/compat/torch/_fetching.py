"""Makes one batch as torch does, but a sample at a time, so that a bad one can be named."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch.utils.data as data

from recfeed._core import randomness, user_code
from recfeed._core.collate import Collator
from recfeed._core.errors import RecfeedError, SampleError, SampleFault, printable, traceback_text
from recfeed._loader.builder import listed, substitutes
from recfeed._loader.partial_batch import BatchResult, Report, WorkerContext
from recfeed._sources.location import SampleLocation, sample_error
from recfeed.compat.torch import _targets
from recfeed.compat.torch._folder import NativeFolder

_targets.register()  # here, since every worker imports this

_ALL_AT_ONCE = -1  # as an attempt: the data set's own `__getitems__`


class Request(NamedTuple):
    epoch: int
    number: int  # of the batch in its epoch
    indices: Any  # what the batch sampler gave; without batching, the sampler's one index
    shared_seed: int | None  # for data pipes
    tables: list[bytes | None] | None  # for a folder that is read natively


class Trouble(NamedTuple):
    """An error, and the classes of the exception behind it, as names that can always be sent."""

    error: RecfeedError
    kinds: list[tuple[str, str]]

    @classmethod
    def of(cls, error: RecfeedError, cause: BaseException | None) -> Trouble:
        kinds = type(cause).__mro__ if cause else ()
        return cls(error, [(kind.__module__, kind.__qualname__) for kind in kinds])


@dataclass
class Fetched:
    data: Any = None
    has_data: bool = False
    is_end: bool = False  # of an IterableDataset
    bad_samples: list[Trouble] = field(default_factory=list)
    failure: Trouble | None = None
    traceback: str | None = None  # of the failure
    reports: list[Report] = field(default_factory=list)

    @classmethod
    def whole(cls, made: BatchResult) -> Fetched:
        """A natively stacked batch, as the list that torch's collating gives."""
        return cls(list(made.data), has_data=True, reports=made.reports)


@dataclass
class Fetcher:
    dataset: Any
    collate_fn: Any
    is_batched: bool
    drop_last: bool
    on_error: str
    max_errors: int
    seed: int
    # Whether the sampler covers the data set. If not, a substitute must come from the same batch.
    covers_dataset: bool
    folder: NativeFolder | None
    _epoch: int = field(default=-1, init=False)
    _stream: Iterator[Any] = field(default=iter(()), init=False)

    @classmethod
    def of(cls, loader: Any, dataset: Any, seed: int) -> Fetcher:
        whole = (data.SequentialSampler, data.RandomSampler, data.DistributedSampler)
        covers = type(loader.sampler) in whole and loader.batch_size is not None
        folder = NativeFolder.recognise(loader, seed)
        if not isinstance(folder, str):
            folder.use_seek_file()
        native = None if isinstance(folder, str) else folder
        options = (loader.drop_last, loader.on_error, loader.max_errors, seed, covers, native)
        return cls(dataset, loader.collate_fn, loader.batch_sampler is not None, *options)

    def fetch(self, request: Request, bench: WorkerContext) -> Fetched:
        fetched = Fetched()
        indices = request.indices if self.is_batched else [request.indices]
        try:
            if isinstance(self.dataset, data.IterableDataset):
                samples = self._streamed(request, len(indices), bench)
                fetched.is_end = not samples or (self.drop_last and len(samples) < len(indices))
                if fetched.is_end:
                    return fetched
                indices = list(range(len(samples)))
            elif self.folder and (made := self._natively(self.folder, request, bench)):
                if self.folder.stacks:
                    return Fetched.whole(made)
                fetched.reports, samples = made.reports, made.data
            elif (samples := self._all_at_once(request, bench)) is None:
                samples, indices = self._one_by_one(request, indices, bench, fetched.bad_samples)
                if fetched.bad_samples and (not samples or self.on_error == "raise"):
                    return fetched
            bench.leave()
            fetched.data, fetched.has_data = self._collated(samples, indices), True
        except SampleFault as fault:
            error = RecfeedError(printable(f"Batch {request.number}: {fault.reason.rstrip('.')}."))
            error.__cause__ = cause = fault.__cause__
            fetched.failure = Trouble.of(error, cause)
            fetched.traceback = traceback_text(cause) if cause else None
        return fetched

    def open_stream(self, epoch: int) -> None:
        if epoch != self._epoch:
            self._epoch, self._stream = epoch, iter(())
            self._stream = iter(self.dataset)

    def _streamed(self, request: Request, count: int, bench: WorkerContext) -> list[Any]:
        def take() -> list[Any]:
            self.open_stream(request.epoch)
            samples = []
            for row, sample in enumerate(islice(self._stream, count)):
                bench.note(row, 0)
                samples.append(sample)
            return samples

        what = f"{type(self.dataset).__name__}.__iter__"
        samples: list[Any] = user_code.call("read", what, None, take)
        if len(samples) < count:
            self._stream = iter(())  # not every iterator stays exhausted
        return samples

    def _natively(
        self, folder: NativeFolder, request: Request, bench: WorkerContext
    ) -> BatchResult | None:
        if bench.doomed:
            return None
        # A death in here is laid to the batch, which is then read a sample at a time.
        whole = WorkerContext(bench.allocate, lambda row, attempt: bench.note(0, _ALL_AT_ONCE))
        return folder.make(request.indices, request.epoch, request.number, request.tables, whole)

    def _all_at_once(self, request: Request, bench: WorkerContext) -> Any:
        """By `__getitems__`. None if there is none, or if it fails and a sample must be found."""
        dataset = self.dataset
        while type(dataset) is data.Subset:  # whose own only passes the call on
            dataset = dataset.dataset
        if not self.is_batched or not getattr(dataset, "__getitems__", None):
            return None
        what = f"{type(dataset).__name__}.__getitems__"
        try:
            bench.enter(0, _ALL_AT_ONCE)
            return user_code.call("read", what, None, self.dataset.__getitems__, request.indices)
        except SampleFault as fault:
            if getattr(type(dataset), "__getitem__", None) in (None, data.Dataset.__getitem__):
                raise
            bad: list[Trouble] = []
            dataclasses.replace(self, on_error="raise")._one_by_one(
                request, request.indices, bench, bad
            )
            if not bad:  # the fault is in the batched read itself
                raise fault from fault.__cause__
            return None

    def _one_by_one(
        self, request: Request, indices: list[Any], bench: WorkerContext, bad: list[Trouble]
    ) -> tuple[list[Any], list[Any]]:
        """The samples, and their indices."""
        samples, kept = [], []
        getitem, what = self.dataset.__getitem__, f"{type(self.dataset).__name__}.__getitem__"
        for row, index in enumerate(indices):
            others, attempt = None, 0
            while True:
                try:
                    bench.enter(row, attempt)
                    samples.append(user_code.call("read", what, None, getitem, index))
                    kept.append(index)
                    break
                except SampleFault as fault:
                    bad.append(Trouble.of(self._error(index, fault), fault.__cause__))
                if self.on_error == "raise":
                    return samples, kept
                others = others or self._substitutes(request, row, indices)
                if (
                    len(bad) > self.max_errors + len(indices)
                    or (index := next(others, others)) is others
                ):
                    break
                attempt += 1
        return samples, kept

    def _substitutes(self, request: Request, row: int, indices: list[Any]) -> Iterator[Any]:
        if self.on_error == "replace":
            key = randomness.key(
                self.seed, randomness.Purpose.SUBSTITUTE, request.epoch, request.number, row
            )
            if self.covers_dataset:
                yield from substitutes(key, range(len(self.dataset)), indices[row])
            else:
                yield from (indices[other] for other in substitutes(key, range(len(indices)), row))

    def _error(self, index: Any, fault: SampleFault) -> SampleError:
        index = index.item() if getattr(index, "ndim", None) == 0 else index
        is_folder = type(self.dataset).__module__ == "torchvision.datasets.folder"
        where = (
            SampleLocation(str(self.dataset.samples[index][0])) if is_folder else SampleLocation()
        )
        error = sample_error(index, where, fault)
        if self.on_error == "raise":
            error.__cause__ = fault.__cause__  # for a debugger
        return error

    def _collated(self, samples: Any, indices: list[Any]) -> Any:
        name = user_code.name_of(self.collate_fn)
        what = f"for samples {listed(indices)}, collate_fn={name}"
        try:
            return user_code.call(
                "collate", what, None, self.collate_fn, samples if self.is_batched else samples[0]
            )
        except SampleFault as fault:
            if self.collate_fn is data.default_collate:  # say which field and which samples
                try:
                    Collator("stack", indices, len(indices), np.empty, float).join(
                        samples, "sample"
                    )
                except RecfeedError as error:
                    where = str(error).removeprefix("collate='stack' ").partition(". ")[0]
                    advice = "Make them alike, or pass a collate_fn that pads or lists them"
                    fault.reason = f"{name} {where}. {advice}"
            raise
