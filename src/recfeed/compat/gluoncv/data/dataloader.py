"""A loader that changes its transform every few batches, as YOLO's training at many sizes does.

It is Gluon's loader over the dataset repeated once for each transform. The sampler picks a batch's
transform by moving its indices into that repeat, so batches are made ahead across a change.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._sources.base import TARGET, Source, Subset
from recfeed._sources.chunk import WHOLE, Chunk
from recfeed._sources.lazy import position_in
from recfeed.compat import _absent
from recfeed.compat.gluoncv._pairs import Moving, PairTransform
from recfeed.compat.mxnet.gluon.data._fusion import Fusable, Fused, fuse
from recfeed.compat.mxnet.gluon.data.dataloader import DataLoader, _batch_sampler
from recfeed.compat.mxnet.gluon.data.dataset import Dataset
from recfeed.compat.mxnet.gluon.data.sampler import Sampler, _require

__all__ = ["RandomTransformDataLoader"]
__getattr__ = _absent.attributes(__name__)


class RandomTransformDataLoader(DataLoader):
    """Draws one of `transform_fns` for every `interval` batches, from `numpy.random`.

    The other arguments are `DataLoader`'s.
    """

    def __init__(
        self,
        transform_fns: Sequence[Callable[..., Any]],
        dataset: Any,
        interval: int = 1,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        *,
        on_error: str = "raise",
        max_errors: int = 100,
    ) -> None:
        _require(
            isinstance(transform_fns, (list, tuple)) and len(transform_fns) > 0,
            f"transform_fns must be a list of one or more transforms, not {transform_fns!r}.",
        )
        batches = _batch_sampler(dataset, batch_size, shuffle, sampler, last_batch, batch_sampler)
        every = max(validate.integer("interval", interval), 1)
        super().__init__(
            _Repeated(dataset, transform_fns),
            batch_sampler=_ChoosingSampler(batches, len(dataset), len(transform_fns), every),
            batchify_fn=batchify_fn,
            num_workers=num_workers,
            pin_memory=pin_memory,
            pin_device_id=pin_device_id,
            prefetch=prefetch,
            on_error=on_error,
            max_errors=max_errors,
        )


class _ChoosingSampler(Sampler):
    def __init__(self, batches: Any, length: int, choices: int, interval: int) -> None:
        self._batches, self._length = batches, length
        self._choices, self._interval = choices, interval

    def __iter__(self) -> Iterator[list[int]]:
        choice = np.random.randint(self._choices)  # GluonCV too draws one that it never uses
        for number, batch in enumerate(self._batches):
            if number % self._interval == 0:
                choice = np.random.randint(self._choices)
            yield [choice * self._length + position_in(index, self._length) for index in batch]

    def __len__(self) -> int:
        return len(self._batches)


class _Repeated(Dataset):
    """The dataset under the first transform, then under the second, and so on."""

    def __init__(self, data: Any, transforms: Sequence[Callable[..., Any]]) -> None:
        self._data = data
        self._views = [Dataset.transform(data, transform) for transform in transforms]
        self._transform = _OneOf(transforms)  # where `fuse` looks for a dataset's own transform

    def __getitem__(self, idx: Any) -> Any:
        choice, index = divmod(idx, len(self._data))
        return self._views[choice][index]

    def __len__(self) -> int:
        return len(self._views) * len(self._data)


class _OneOf(Fusable):
    """Presets of one class that make no targets are batched alike, so one loader can plan all."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        self._transforms = tuple(transforms)

    def _fused(self, dataset: Any, batchify_fn: Callable[[list[Any]], Any]) -> Fused | None:
        kind = type(self._transforms[0])
        is_alike = issubclass(kind, PairTransform) and all(
            type(own) is kind and own._matcher is None for own in self._transforms
        )
        fused = fuse(dataset._views[0], batchify_fn, stacks=False) if is_alike else None
        if fused is None:
            return None
        source = _RepeatedSource(fused.source, len(self._transforms))
        return fused._replace(source=source, steps=[Moving(self._transforms)])


class _RepeatedSource(Subset):
    """Each label says which repeat its sample is from."""

    def __init__(self, source: Source, repeats: int) -> None:
        super().__init__(source, np.tile(np.arange(len(source)), repeats))
        self._length = len(source)

    def _fetch(self, indices: list[int], limit: int = WHOLE, **options: Any) -> Chunk:
        chunk = super()._fetch(indices, limit, **options)
        for index, label in zip(indices, chunk.values[TARGET], strict=True):
            if label is not None:
                label.choice = index // self._length
        return chunk
