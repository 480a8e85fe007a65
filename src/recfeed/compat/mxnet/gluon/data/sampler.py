"""The orders in which a dataset is read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.compat import _absent

__all__ = ["BatchSampler", "FilterSampler", "RandomSampler", "Sampler", "SequentialSampler"]
__getattr__ = _absent.attributes(__name__)


class _BadArgumentError(ConfigError, AssertionError):
    """Also what MXNet raises."""


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise _BadArgumentError(message)


class Sampler:
    """A subclass yields indices, and has a length."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")


class SequentialSampler(Sampler):
    def __init__(self, length: int, start: int = 0) -> None:
        self._length = validate.integer("length", length, 0)
        self._start = validate.integer("start", start)

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._start, self._start + self._length))

    def __len__(self) -> int:
        return self._length


class RandomSampler(Sampler):
    """Each pass is a new permutation from NumPy's global generator: MXNet's, for the same seed."""

    def __init__(self, length: int) -> None:
        self._length = validate.integer("length", length, 0)

    def __iter__(self) -> Iterator[int]:
        return map(int, np.random.permutation(self._length))

    def __len__(self) -> int:
        return self._length


class FilterSampler(Sampler):
    """The indices of the samples for which `fn(sample)` is true. It reads them all, now."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        self._indices = [index for index in range(len(dataset)) if fn(dataset[index])]

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class BatchSampler(Sampler):
    """Lists of indices. A short last one is kept, discarded, or opens the next pass."""

    def __init__(self, sampler: Any, batch_size: int, last_batch: str = "keep") -> None:
        self._sampler = sampler
        self._batch_size = validate.integer("batch_size", batch_size, 1)
        self._last_batch = validate.choice(
            "last_batch", last_batch, ("keep", "discard", "rollover")
        )
        self._carried: list[Any] = []

    def __iter__(self) -> Iterator[list[Any]]:
        indices, self._carried = chain(self._carried, self._sampler), []
        while len(batch := list(islice(indices, self._batch_size))) == self._batch_size:
            yield batch
        if self._last_batch == "rollover":
            self._carried = batch
        elif batch and self._last_batch == "keep":
            yield batch

    def __len__(self) -> int:
        rounding = self._batch_size - 1 if self._last_batch == "keep" else 0
        return (len(self._carried) + len(self._sampler) + rounding) // self._batch_size
