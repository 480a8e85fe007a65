"""The order in which Faster R-CNN's script reads its images."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed.compat import _absent
from recfeed.compat.mxnet.gluon.data.sampler import Sampler, _require

__all__ = ["SplitSortedBucketSampler"]
__getattr__ = _absent.attributes(__name__)


class SplitSortedBucketSampler(Sampler):
    """Batches of samples with like keys, such as aspect ratios, which then need little padding.

    The order is GluonCV's for the same seeds of `random` and `numpy.random`. A last batch that
    would be short repeats earlier samples.

    Args:
        mult: the batches in a bucket, whose samples are sorted by their keys.
        num_parts, part_index: the number of ranks, and this one. Their parts are equally long.
        seed: of the shuffle that deals the parts. It must be the same on all ranks.
    """

    def __init__(
        self,
        sort_keys: Sequence[Any],
        batch_size: int,
        mult: float = 32,
        num_parts: int = 1,
        part_index: int = 0,
        shuffle: bool = False,
        seed: int = 233,
    ) -> None:
        _require(len(sort_keys) > 0, "sort_keys is empty. It needs a key for each sample.")
        self._keys, self._shuffle = sort_keys, validate.flag("shuffle", shuffle)
        self._batch_size = validate.integer("batch_size", batch_size, 1)
        self._bucket_size = int(validate.real("mult", mult, 1) * self._batch_size)
        self._num_parts = validate.integer("num_parts", num_parts, 1)
        part = validate.integer("part_index", part_index, 0, self._num_parts - 1)
        length = -(-len(sort_keys) // self._num_parts)
        start = min(part * length, len(sort_keys) - length)
        self._part = range(start, start + length)
        self._seed = validate.integer("seed", seed, 0, 2**32 - 1)
        self._deal = np.random.RandomState(self._seed).permutation(len(sort_keys))

    def __iter__(self) -> Iterator[list[int]]:
        if self._num_parts > 1:
            self._deal = np.random.RandomState(self._seed).permutation(self._deal)
        indices = list(self._part)
        if self._shuffle:
            indices = np.random.permutation(self._deal[indices]).tolist()
        for bucket in self._runs(indices, self._bucket_size):
            bucket.sort(key=self._keys.__getitem__, reverse=bool(random.randint(0, 1)))
            batches = self._runs(bucket, self._batch_size)
            if self._shuffle:
                np.random.shuffle(batches)
            yield from batches

    def __len__(self) -> int:
        buckets, rest = divmod(len(self._part), self._bucket_size)
        return buckets * -(-self._bucket_size // self._batch_size) + -(-rest // self._batch_size)

    def _runs(self, indices: list[int], size: int) -> list[list[int]]:
        """Runs of that size. The last starts early if it would not fill a batch."""
        latest = max(len(indices) - self._batch_size, 0)
        return [indices[min(at, latest) : at + size] for at in range(0, len(indices), size)]
