"""Builds one batch as torch does, but a sample at a time, so that a bad one can be named."""

from __future__ import annotations

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import torch
import torch.utils.data as data
from torch.utils.data._utils.collate import default_collate, default_collate_fn_map

from recfeed._core import _native, randomness, user_code
from recfeed._core.errors import RecfeedError, SampleError, SampleFault, printable
from recfeed._core.targets import Boxes, Mask, own_copy
from recfeed._loader.builder import listed, substitutes
from recfeed._loader.collate import Collator
from recfeed._loader.error_policy import error_limit
from recfeed._loader.item_builder import SAMPLE, ItemBuilder
from recfeed._loader.order import BatchRequest
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult, PartialBatch, WorkerContext
from recfeed._sources.issues import SampleLocation, sample_error
from recfeed.compat._joint_errors import also_as
from recfeed.compat.torch._folder import NativeFolder

_ALL_AT_ONCE = -1  # as an attempt: the engine, or the data set's own `__getitems__`


def _listed(batch: list[Boxes], **_: Any) -> list[Boxes]:
    return [own_copy(boxes)._mapped(torch.from_numpy) for boxes in batch]


def _stacked(batch: list[Mask], **_: Any) -> Any:
    return default_collate([mask.array.copy() for mask in batch])


# torch keeps this table for teaching `default_collate`. Every worker imports this module.
default_collate_fn_map.update({Boxes: _listed, Mask: _stacked})


@dataclass(slots=True)
class TorchRequest(BatchRequest):
    """Its `indices` are positions in a folder that is read natively, and otherwise empty.

    Attributes:
        keys: what the batch sampler gave, or without batching a list of the sampler's one index.
        number: of the batch in its epoch.
        shared_seed: for data pipes.
    """

    keys: Any = ()
    number: int = 0
    shared_seed: int | None = None

    def named(self) -> list[Any]:
        return list(self.keys)


def catchable(error: Any) -> Any:
    """`error` as the `except` clauses that were written for torch's loader still catch it.

    It becomes an instance of the class of the exception behind it too, or else of RuntimeError.
    """
    names = getattr(error, "_cause_classes", ())
    found = [getattr(sys.modules.get(module), name, None) for module, name in names]
    return also_as(error, [*found, RuntimeError])


def _note_cause(error: RecfeedError, cause: BaseException | None) -> None:
    """Names can be sent from a worker, which the classes themselves may not."""
    classes = type(cause).__mro__ if cause else ()
    vars(error)["_cause_classes"] = [(kind.__module__, kind.__qualname__) for kind in classes]


@dataclass(eq=False)
class DatasetBuilder(ItemBuilder):
    """A result with no data, no errors and no failure is the end of an IterableDataset."""

    is_batched: bool
    drop_last: bool
    folder: NativeFolder | None
    obstacle: str | None  # why there is no `folder`
    _epoch: int = field(default=-1, init=False)
    _stream: Iterator[Any] = field(default=iter(()), init=False)

    @classmethod
    def of(cls, loader: Any, dataset: Any, seed: int) -> DatasetBuilder:
        whole = (data.SequentialSampler, data.RandomSampler, data.DistributedSampler)
        folder = NativeFolder.recognise(loader, seed)
        if not isinstance(folder, str):
            folder.use_seek_file()
            dataset = folder.dataset
        return cls(
            source=dataset,
            output=OutputSpec("torch", "float32", "NCHW"),
            collate=loader.collate_fn,
            fields=None,
            seed=seed,
            pad_to=0,
            on_error=loader.on_error,
            max_errors=error_limit(loader.max_errors),
            is_sampled=type(loader.sampler) not in whole or loader.batch_size is None,
            defer=loader.defer,
            is_batched=loader.batch_sampler is not None,
            drop_last=loader.drop_last,
            folder=None if isinstance(folder, str) else folder,
            obstacle=folder if isinstance(folder, str) else None,
        )

    @property
    def runs_dataset(self) -> bool:
        return self.folder is None

    @property
    def seeds_globals(self) -> bool:
        return False  # torch seeds each worker once

    def new_engine(self, threads: int, tables: _native.SeekTableCache) -> _native.Engine | None:
        return self.folder.builder.new_engine(threads, tables) if self.folder else None

    def build(self, request: Any, context: WorkerContext) -> BatchResult:
        partial = self.start(request, context)
        partial.indices = list(request.keys)
        try:
            if isinstance(self.source, data.IterableDataset):
                samples = self._streamed(partial, request.epoch)
                if not samples or (self.drop_last and len(samples) < len(partial.indices)):
                    return partial.result
                partial.indices = list(range(len(samples)))
            elif self.folder and (built := self._natively(self.folder, request, context)):
                if self.folder.stacks:
                    return built
                partial.result.counts, partial.result.warnings = built.counts, built.warnings
                samples = built.data
            else:
                samples = self._all_at_once(partial, request)
        except SampleFault as fault:
            partial.result.failure = self._failure(request, fault)
            return partial.result
        if samples is None:
            self._one_by_one(partial)
        else:
            partial.values[SAMPLE] = samples
            partial.result.counts.setdefault(
                "planned_in_python", len(partial.indices) * self.runs_dataset
            )
        return self.finish(partial)

    def open_stream(self, epoch: int) -> None:
        if epoch != self._epoch:
            self._epoch, self._stream = epoch, iter(())
            self._stream = iter(self.source)

    def _streamed(self, partial: PartialBatch, epoch: int) -> list[Any]:
        def take() -> list[Any]:
            self.open_stream(epoch)
            samples = []
            for row, sample in enumerate(islice(self._stream, len(partial.indices))):
                partial.context.heartbeat(row, 0)
                samples.append(sample)
            return samples

        what = f"{type(self.source).__name__}.__iter__"
        with self._deferring(partial):
            samples: list[Any] = user_code.call("read", what, None, take)
        if len(samples) < len(partial.indices):
            self._stream = iter(())  # not every iterator stays exhausted
        return samples

    def _natively(
        self, folder: NativeFolder, request: BatchRequest, context: WorkerContext
    ) -> BatchResult | None:
        if context.bad_attempts:
            return None
        # A death in here is laid to the batch, which is then read a sample at a time.
        whole = dataclasses.replace(
            context, heartbeat=lambda *_: context.heartbeat(0, _ALL_AT_ONCE)
        )
        built = folder.builder.build(request, whole)
        folder.present(built)
        return built if built.has_data else None

    def _all_at_once(self, partial: PartialBatch, request: TorchRequest) -> Any:
        """By `__getitems__`. None if there is none, or if it fails and a sample must be found."""
        dataset = self.source
        while type(dataset) is data.Subset:  # whose own only passes the call on
            dataset = dataset.dataset
        if not self.is_batched or not getattr(dataset, "__getitems__", None):
            return None
        what = f"{type(dataset).__name__}.__getitems__"
        try:
            partial.context.enter(0, _ALL_AT_ONCE)
            with self._deferring(partial):
                return user_code.call("read", what, None, self.source.__getitems__, request.keys)
        except SampleFault as fault:
            if getattr(type(dataset), "__getitem__", None) in (None, data.Dataset.__getitem__):
                raise
            trial = self.start(request, partial.context)
            trial.indices = list(request.keys)
            dataclasses.replace(self, on_error="raise")._one_by_one(trial)
            if not trial.errors:  # the fault is in the batched read itself
                raise fault from fault.__cause__
            return None

    def _one_by_one(self, partial: PartialBatch) -> None:
        """A bad sample is replaced at once, so that the data set's draws keep torch's order."""

        def rows() -> Iterator[int]:
            for row in self.collect(partial):
                yield row
                if row in partial.failed and self.on_error == "raise":
                    partial.untried = len(partial.indices) - row - 1
                    return
                if row in partial.failed and self.on_error == "replace":
                    self._substitute(partial, row)

        self._attempt(partial, rows(), 0)

    def _read_seed(self, partial: PartialBatch, row: int, attempt: int) -> None:
        partial.context.enter(row, attempt)

    def _substitutes(self, request: Any, row: int) -> Iterator[Any]:
        purpose, keys = randomness.Purpose.SUBSTITUTE, request.keys
        key = randomness.key(self.seed, purpose, request.epoch, request.number, row)
        if not self.is_sampled:
            return substitutes(key, range(len(self.source)), keys[row])
        return (keys[other] for other in substitutes(key, range(len(keys)), row))

    def _error(self, index: Any, fault: SampleFault) -> SampleError:
        index = index.item() if getattr(index, "ndim", None) == 0 else index
        is_folder = type(self.source).__module__ == "torchvision.datasets.folder"
        path = None
        with contextlib.suppress(IndexError, TypeError):  # the index itself may be the fault
            path = str(self.source.samples[index][0]) if is_folder else None
        error = sample_error(index, SampleLocation(path), fault)
        _note_cause(error, fault.__cause__)
        return error

    def _failure(self, request: Any, fault: SampleFault) -> RecfeedError:
        error = RecfeedError(printable(f"Batch {request.number}: {fault.reason.rstrip('.')}."))
        error.__cause__ = fault.__cause__
        _note_cause(error, fault.__cause__)
        return error

    def _collate(self, partial: PartialBatch, kept: Sequence[int], is_blank: bool) -> None:
        # What `__getitems__` returned goes to the collate function as it is.
        samples = self._samples(partial, kept) if partial.errors else partial.values[SAMPLE]
        indices, name = [partial.indices[row] for row in kept], user_code.name_of(self.collate)
        what = f"for samples {listed(indices)}, collate_fn={name}"
        given, collate = samples if self.is_batched else samples[0], self.collate
        assert callable(collate)
        partial.result.samples = len(kept)
        try:
            partial.result.data = user_code.call("collate", what, None, collate, given)
        except SampleFault as fault:
            if collate is data.default_collate:  # say which field and which samples
                try:
                    Collator("stack", indices, len(indices), np.empty, float).join(
                        samples, "sample"
                    )
                except RecfeedError as error:
                    where = str(error).removeprefix("collate='stack' ").partition(". ")[0]
                    advice = "Make them alike, or pass a collate_fn that pads or lists them"
                    fault.reason = f"{name} {where}. {advice}"
            raise self._failure(partial.request, fault) from fault.__cause__
