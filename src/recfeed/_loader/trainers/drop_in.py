"""The torch drop-in inside Accelerate's own wrappers, which divide its samples among the ranks."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.utils.data as data
from accelerate.data_loader import (
    BatchSamplerShard,
    DataLoaderDispatcher,
    SeedableRandomSampler,
    SkipBatchSampler,
)
from accelerate.state import PartialState
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError, warn
from recfeed._loader.order import replicas_of


@dataclass
class _Shuffle:
    """The state that a sampler's generator had when the latest pass began."""

    state: torch.Tensor | None = None


@dataclass
class _Batches:
    """The drop-in's batch sampler on one rank, which remembers how to draw its order again.

    Attributes:
        sampler: the one inside it, if each pass draws another order from a generator.
        num_replicas: the ranks, so that the drop-in never leaves a step out.
        repeats: the next pass has the order of the last, since it is the rest of that one.
        latest: the keys of the batch that was drawn last.
    """

    batches: Any
    sampler: Any
    num_replicas: int
    shuffle: _Shuffle
    repeats: bool = False
    latest: Any = ()

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        with self._drawing():
            batches = iter(self.batches)
            first = list(itertools.islice(batches, 1))
        for keys in itertools.chain(first, batches):
            self.latest = keys
            yield keys

    @contextlib.contextmanager
    def _drawing(self) -> Iterator[None]:
        if self.sampler is None:
            yield
            return
        generator = self.sampler.generator or torch.default_generator
        repeats, self.repeats = self.repeats and self.shuffle.state is not None, False
        with torch.random.fork_rng([], enabled=repeats):
            if repeats:
                generator.set_state(self.shuffle.state)
            self.shuffle.state = generator.get_state()
            yield


def is_drop_in(loader: Any) -> bool:
    """Whether it is the drop-in, or Accelerate's wrapper around one."""
    return isinstance(loader, data.DataLoader) and hasattr(loader, "_with_options_of")


def restored(made: Any, drop_in: Any) -> Any:
    """What Accelerate has `made` from the drop-in, with the drop-in in place of torch's loader."""
    wrapper = getattr(made, "dataloader", made)  # on XLA there is a second wrapper
    if not hasattr(wrapper, "base_dataloader"):
        return drop_in._with_options_of(made)
    if wrapper.use_stateful_dataloader:
        raise ConfigError(
            "use_stateful_dataloader=True conflicts with recfeed's DataLoader, which has no state. "
            "Resume with skip_first_batches, or use rf.Loader, which has one."
        )
    loader = wrapper.base_dataloader = drop_in._with_options_of(wrapper.base_dataloader)
    ranks = getattr(_layer(loader, BatchSamplerShard), "num_processes", 1)
    if ranks > 1 and replicas_of(_layers(loader)[-1]) > 1:
        raise ConfigError(
            "accelerator.prepare divides the samples among the ranks, and so does this loader's "
            "sampler, so most would never come. Remove the DistributedSampler."
        )
    shuffle = _Shuffle() if drop_in._batches is None else drop_in._batches.shuffle
    ranks = max(ranks, replicas_of(_layers(loader)[-1]))
    loader._batches = _Batches(loader._index_sampler, _random_sampler(loader), ranks, shuffle)
    if loader.on_error == "skip" and dispatched_to(wrapper) > 1:
        raise ConfigError(
            "on_error='skip' conflicts with dispatch_batches=True, which loses samples from a "
            "short batch. Use on_error='replace'."
        )
    return made


def skipping(skip_first_batches: Any, loader: Any, steps: int) -> Any:
    """Accelerate's `skip_first_batches`, corrected so that the very next batch follows."""
    if not isinstance(loader.dataset, data.IterableDataset) and dispatched_to(loader) > 1:
        steps *= 1 if loader.split_batches else dispatched_to(loader)  # batches in one step
    made = restored(skip_first_batches(loader, steps), loader)
    if (skip := _layer(made, SkipBatchSampler)) is not None:
        # `set_epoch` looks for the sampler here, and would not find it two layers further in.
        skip.sampler = getattr(_layers(made)[-1], "sampler", None)
    if steps and _random_sampler(made) is not None:
        if made._batches is not None and made._batches.shuffle.state is not None:
            made._batches.repeats = True
        elif PartialState().is_main_process:
            warn(
                "This loader draws a new order for each pass, so the skipped batches may not be "
                "the ones that were trained on. Prepare it, and call accelerator.load_state "
                "before skip_first_batches.",
                UserWarning,
            )
    return made


def last_valid_rows(wrapper: Any) -> NDArray[np.bool_] | None:
    """For each row of an epoch's last batch, whether it is not a repeat that fills the step.

    This also corrects the wrapper's `remainder`. Accelerate counts the data set's samples for it,
    where a sampler may give only some. None means that the remainder is all that is needed.
    """
    inner, shard = _layers(wrapper)[-1], _layer(wrapper, BatchSamplerShard)
    if getattr(inner, "drop_last", False) or isinstance(wrapper, DataLoaderDispatcher):
        return None
    if type(inner) is data.BatchSampler and isinstance(inner.sampler, Sized):
        step = wrapper.total_batch_size
        wrapper.remainder = len(inner.sampler) % step
        if wrapper.on_error != "skip" or shard is None:
            return None
        real = (wrapper.remainder or step) - shard.process_index * (step // shard.num_processes)
    elif (
        shard is not None
        and not shard.batch_size
        and shard.even_batches
        and isinstance(inner, Sized)
    ):
        # Batches of no one size are repeated whole, on the ranks that would go without.
        is_repeat = 0 < len(inner) % shard.num_processes <= shard.process_index
        real = 0 if is_repeat else len(wrapper._batches.latest)
    else:
        return None
    bad = {error.index for error in wrapper.errors}
    keys = enumerate(wrapper._batches.latest)
    return np.array([row < real for row, key in keys if key not in bad], bool)


def dispatched_to(wrapper: Any) -> int:
    return PartialState().num_processes if isinstance(wrapper, DataLoaderDispatcher) else 1


def _layers(loader: Any) -> list[Any]:
    """Accelerate's batch samplers from the outermost on, and last the loader's own."""
    is_batched = isinstance(loader.sampler, data.BatchSampler)
    layers = [loader.sampler if is_batched else loader.batch_sampler]
    while isinstance(layers[-1], (BatchSamplerShard, SkipBatchSampler)):
        layers.append(layers[-1].batch_sampler)
    return layers


def _random_sampler(loader: Any) -> Any:
    """Its sampler, if that draws from a generator which the epoch does not seed."""
    sampler = getattr(_layers(loader)[-1], "sampler", None)
    is_torchs = isinstance(getattr(sampler, "generator", False), torch.Generator | None)
    return sampler if is_torchs and not isinstance(sampler, SeedableRandomSampler) else None


def _layer(loader: Any, kind: type) -> Any:
    return next((layer for layer in _layers(loader) if isinstance(layer, kind)), None)
