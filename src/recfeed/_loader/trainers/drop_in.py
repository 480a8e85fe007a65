"""The torch drop-in inside Accelerate's own wrappers, which divide its samples among the ranks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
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
class _Share:
    """One rank's batch sampler. It says that there are other ranks, and keeps its latest batch."""

    batches: Any
    num_replicas: int
    latest: Any = ()

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        for keys in self.batches:
            self.latest = keys
            yield keys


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
    if (shard := _layer(loader, BatchSamplerShard)) is not None:
        loader._share = _Share(loader._index_sampler, shard.num_processes)
        if shard.num_processes > 1 and replicas_of(shard.batch_sampler) > 1:
            raise ConfigError(
                "accelerator.prepare divides the samples among the ranks, and so does this "
                "loader's sampler, so most would never come. Remove the DistributedSampler."
            )
    if loader.on_error == "skip" and _dispatched_to(wrapper) > 1:
        raise ConfigError(
            "on_error='skip' conflicts with dispatch_batches=True, which loses samples from a "
            "short batch. Use on_error='replace'."
        )
    return made


def skipping(skip_first_batches: Any, loader: Any, steps: int) -> Any:
    """Accelerate's `skip_first_batches`, corrected so that the very next batch follows."""
    if not isinstance(loader.dataset, data.IterableDataset) and _dispatched_to(loader) > 1:
        steps *= 1 if loader.split_batches else _dispatched_to(loader)  # batches in one step
    made = restored(skip_first_batches(loader, steps), loader)
    if (skip := _layer(made, SkipBatchSampler)) is not None:
        # `set_epoch` looks for the sampler here, and would not find it two layers further in.
        sampler = skip.sampler = getattr(_layers(made)[-1], "sampler", None)
        is_seeded = isinstance(sampler, SeedableRandomSampler)
        if steps and isinstance(sampler, data.RandomSampler) and not is_seeded:
            warn(
                "shuffle=True draws a new order for each pass, so the skipped batches may not be "
                "the ones that were trained on. Give the Accelerator use_seedable_sampler=True "
                "and call set_epoch, or use rf.Loader.",
                UserWarning,
            )
    return made


def last_valid_rows(wrapper: Any) -> NDArray[np.bool_] | None:
    """For each row of an epoch's last batch, whether it is not a repeat that fills the step.

    This also corrects the wrapper's `remainder`. Accelerate counts the data set's samples for it,
    where a sampler may give only some. None means that the remainder is all that is needed.
    """
    inner = _layers(wrapper)[-1]
    is_counted = type(inner) is data.BatchSampler and hasattr(inner.sampler, "__len__")
    if not is_counted or inner.drop_last or isinstance(wrapper, DataLoaderDispatcher):
        return None
    step = wrapper.total_batch_size
    wrapper.remainder = len(inner.sampler) % step
    if wrapper.on_error != "skip" or (shard := _layer(wrapper, BatchSamplerShard)) is None:
        return None
    real = (wrapper.remainder or step) - shard.process_index * (step // shard.num_processes)
    bad = {error.index for error in wrapper.errors}
    keys = enumerate(wrapper._share.latest)
    return np.array([row < real for row, key in keys if key not in bad], bool)


def _dispatched_to(wrapper: Any) -> int:
    return PartialState().num_processes if isinstance(wrapper, DataLoaderDispatcher) else 1


def _layers(loader: Any) -> list[Any]:
    """Accelerate's batch samplers from the outermost on, and last the loader's own."""
    is_batched = isinstance(loader.sampler, data.BatchSampler)
    layers = [loader.sampler if is_batched else loader.batch_sampler]
    while isinstance(layers[-1], (BatchSamplerShard, SkipBatchSampler)):
        layers.append(layers[-1].batch_sampler)
    return layers


def _layer(loader: Any, kind: type) -> Any:
    return next((layer for layer in _layers(loader) if isinstance(layer, kind)), None)
