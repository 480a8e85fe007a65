"""Samplers for `rf.Loader`, which take the place of `shuffle`.

An epoch of each depends only on the loader's seed and the epoch's number. So they resume exactly,
and divide their samples among several ranks by themselves. `sampler.draw(seed, epoch)` shows one.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness, validate
from recfeed._core.errors import ConfigError, SampleError, warn
from recfeed._samplers.base import (
    PIECE,
    Drawn,
    Groups,
    Sampler,
    per_sample_array,
    permutation,
    pieces,
)
from recfeed._samplers.buckets import AspectBuckets, RectangularBatches, SizeBuckets

__all__ = [
    "PK",
    "AspectBuckets",
    "Mixture",
    "RectangularBatches",
    "Repeated",
    "SizeBuckets",
    "Weighted",
]

_MAX_SAMPLES = 2**32


class Weighted(Sampler):
    """Draws each sample in proportion to its weight, like torch's `WeightedRandomSampler`.

    Args:
        weights: A weight for each sample. They need not add up to 1.
        num_samples: The number of samples in an epoch. By default, one for each weight.
        replacement: Whether a sample may come more than once in an epoch.

    Example:
        >>> labels = np.array(source.targets)
        >>> sampler = rf.samplers.Weighted(1 / np.bincount(labels)[labels])  # classes come evenly
    """

    def __init__(
        self, weights: Iterable[float], num_samples: int | None = None, *, replacement: bool = True
    ) -> None:
        array = per_sample_array("weights", weights)
        is_numbers = array.ndim == 1 and array.dtype.kind in "biuf"
        if not (is_numbers and np.isfinite(array).all() and (array >= 0).all() and array.any()):
            raise ConfigError("weights must be finite numbers, none negative and not all zero.")
        self._source_length = len(array)
        self._candidates = None if array.all() else np.flatnonzero(array).astype(np.int64)
        positive = array if self._candidates is None else array[self._candidates]
        self._weights = positive.astype(np.float64)
        self._weights /= float(array.max())
        self._count = len(array) if num_samples is None else num_samples
        self._count = validate.integer("num_samples", self._count, 1, _MAX_SAMPLES)
        self._replacement = validate.flag("replacement", replacement)
        if not replacement and self._count > len(self._weights):
            raise ConfigError(
                f"num_samples={self._count} conflicts with replacement=False: only "
                f"{len(self._weights)} samples have a weight. Lower num_samples."
            )

    def __len__(self) -> int:
        return self._count

    def _draw(self, rng: randomness.Rng) -> Drawn:
        key = rng.bits()
        if self._replacement:
            ends, drawn = np.cumsum(self._weights), np.empty(self._count, np.int64)
            for piece in pieces(self._count):
                points = randomness.uniform(key, piece.stop - piece.start, piece.start) * ends[-1]
                order = np.argsort(points)  # searches in order stay in the processor's cache
                drawn[piece][order] = np.searchsorted(ends[:-1], points[order], side="right")
        else:
            # A race of exponential clocks finishes in the order of successive weighted draws.
            times = -np.log1p(-randomness.uniform(key, len(self._weights))) / self._weights
            drawn = np.argsort(times, kind="stable")[: self._count]
        return Drawn(drawn if self._candidates is None else self._candidates[drawn])


class Mixture(Sampler):
    """Several sources mixed by weight: each has its share of every epoch, whatever its length.

    A source goes through all of its samples before it repeats one, also from epoch to epoch.

    Args:
        sources: The sources, or their lengths, in the order in which `rf.open` joins them.
        weights: A weight for each source. They need not add up to 1.
        num_samples: The number of samples in an epoch. By default, as many as all sources have.

    Example:
        >>> paths = ["recfeed-demo/photos/train", "recfeed-demo/photos/val"]
        >>> sampler = rf.samplers.Mixture([rf.open(path) for path in paths], [0.7, 0.3])
        >>> loader = rf.Loader(rf.open(paths), steps, sampler=sampler, batch_size=16)
    """

    def __init__(
        self,
        sources: Iterable[Sized | int],
        weights: Iterable[float],
        *,
        num_samples: int | None = None,
    ) -> None:
        validate.require_ordered("sources", sources)
        parts = list(sources) if isinstance(sources, (Sequence, Iterator, np.ndarray)) else []
        if not parts or any(isinstance(part, (str, bytes)) for part in parts):
            raise ConfigError("sources must be a list of opened sources, or of their lengths.")
        self._lengths = [
            validate.integer("A length in sources", len(p) if isinstance(p, Sized) else p, 1)
            for p in parts
        ]
        self._source_length = sum(self._lengths)
        given = validate.items("weights", weights, (len(parts),))
        shares = np.array([validate.real("weights", weight, 0, 1e300) for weight in given])
        if not shares.any():
            raise ConfigError("weights must not all be zero.")
        count = self._source_length if num_samples is None else num_samples
        count = validate.integer("num_samples", count, 1, _MAX_SAMPLES)
        counts, remainders = np.divmod(shares / shares.sum() * count, 1)
        counts[np.argsort(-remainders, kind="stable")[: count - int(counts.sum())]] += 1
        if (lost := np.flatnonzero((counts == 0) & (shares > 0))).size:
            raise ConfigError(
                f"weights gives source {lost[0]} less than one of an epoch's {count} samples. "
                "Raise its weight, or num_samples."
            )
        self._counts = list(map(int, counts))

    def __len__(self) -> int:
        return sum(self._counts)

    def _epoch(self, seed: int, epoch: int) -> Drawn:
        key = randomness.key(seed, randomness.Purpose.SAMPLER, epoch)
        owners = np.repeat(np.arange(len(self._counts), dtype=np.int32), self._counts)
        owners = owners[randomness.shuffled(key, len(self), 0, len(self))]
        drawn, first = [], 0
        for part, (length, count) in enumerate(zip(self._lengths, self._counts, strict=True)):
            # Each source is one shuffle after another, and an epoch takes the next `count` of them.
            start, stop = epoch * count, (epoch + 1) * count
            while start < stop:
                turn, offset = divmod(start, length)
                key = randomness.key(seed, randomness.Purpose.SAMPLER, part, turn % 2**64)
                end = min(offset + stop - start, length)
                drawn.append(first + randomness.shuffled(key, length, offset, end))
                start += end - offset
            first += length
        indices = np.empty(len(self), np.int64)
        indices[np.argsort(owners, kind="stable")] = np.concatenate(drawn)
        return Drawn(indices)


class Repeated(Sampler):
    """Repeated augmentation: a shuffle in which each sample comes `repeats` times in a row.

    Args:
        source: The source, or its length.
        repeats: How many times each sample comes, each time with other random draws.
        num_samples: The number of samples in an epoch. By default it is the source's length, so an
            epoch takes as many steps as without repeats, and sees only a share of the samples.

    Example:
        >>> loader = rf.Loader(source, steps, sampler=rf.samplers.Repeated(source), batch_size=12)
    """

    def __init__(
        self, source: Sized | int, repeats: int = 3, *, num_samples: int | None = None
    ) -> None:
        length = len(source) if isinstance(source, Sized) else source
        self._source_length = validate.integer("source", length, 1)
        self._repeats = validate.integer("repeats", repeats, 1, 2**20)
        count = self._source_length if num_samples is None else num_samples
        self._count = validate.integer("num_samples", count, 1, self._source_length * repeats)

    def __len__(self) -> int:
        return self._count

    def _draw(self, rng: randomness.Rng) -> Drawn:
        order = randomness.shuffled(
            rng.bits(), self._source_length, 0, -(-self._count // self._repeats)
        )
        return Drawn(np.repeat(order, self._repeats)[: self._count])


class PK(Sampler):
    """Batches of `p` different classes with `k` samples each, for metric learning.

    Every class comes equally often, give or take once, and goes through all of its samples before
    it repeats one. It makes whole batches, so the loader takes `batch_size=None`. If the batches do
    not divide evenly among several ranks, the last few are left out.

    Args:
        labels: The class of each sample, such as `source.targets`. A sample whose label cannot be
            read gives a warning, and is never drawn.
        p: The number of classes in a batch.
        k: The number of samples of each class.
        num_batches: The number of batches in an epoch. By default, as many as the samples fill.

    Example:
        >>> sampler = rf.samplers.PK(source.targets, p=4, k=2)
        >>> loader = rf.Loader(source, steps, sampler=sampler, batch_size=None)
    """

    _makes_batches = True
    _readable: NDArray[np.int64] | None = None  # the samples that have a label, if some have none

    def __init__(
        self, labels: Iterable[Any], p: int, k: int, *, num_batches: int | None = None
    ) -> None:
        unread = 0
        try:
            array = per_sample_array("labels", labels)
        except SampleError as error:
            assert isinstance(labels, Sequence)
            warn(f"{error} PK never draws it, nor any other sample whose label cannot be read.")
            by_index = dict(_readable_items(labels, 0, len(labels)))
            array, unread = (
                per_sample_array("labels", list(by_index.values())),
                len(labels) - len(by_index),
            )
            self._readable = np.array(list(by_index), np.int64)
        if array.ndim != 1:
            raise ConfigError("labels must have one class for each sample, not a vector.")
        self._source_length = len(array) + unread
        try:
            self._classes = Groups(array)
        except TypeError:  # such as boxes, which cannot be sorted
            raise ConfigError(
                "labels must have one class for each sample: a number or a name."
            ) from None
        self._p = validate.integer("p", p, 1)
        self._k = validate.integer("k", k, 1, 2**20)
        if p > len(self._classes.sizes):
            raise ConfigError(f"p={p}, but labels has only {len(self._classes.sizes)} classes.")
        count = max(len(array) // (p * k), 1) if num_batches is None else num_batches
        self._count = validate.integer("num_batches", count, 1, _MAX_SAMPLES // (p * k))

    def __len__(self) -> int:
        return self._count

    def _draw(self, rng: randomness.Rng) -> Drawn:
        classes, p, k = self._classes, self._p, self._k
        total, wanted = len(classes.sizes), self._count * p
        picks = np.empty(wanted + total, np.int64)
        for start in range(0, wanted, total):
            turn = permutation(rng, total)
            # A batch that spans two rounds of the classes must not get one twice.
            begun = np.isin(turn, picks[start - start % p : start])
            first = np.flatnonzero(~begun)[: -start % p]
            picks[start : start + total] = np.concatenate([turn[first], np.delete(turn, first)])
        grouped, indices = classes.shuffled(rng), np.empty((wanted, k), np.int64)
        for piece in pieces(wanted, PIECE // k):
            picked, rounds = picks[piece, None], np.arange(piece.start, piece.stop) // total
            within = (rounds[:, None] * k + np.arange(k)) % classes.sizes[picked]
            indices[piece] = grouped[classes.starts[picked] + within]
        indices = indices if self._readable is None else self._readable[indices]
        return Drawn(indices.reshape(-1), np.arange(self._count + 1, dtype=np.int64) * (p * k))


def _readable_items(values: Sequence[Any], start: int, stop: int) -> Iterator[tuple[int, Any]]:
    """Each index and its value, of those that raise no `SampleError`. Slices are read fastest."""
    step = -(-(stop - start) // 64)
    for first in range(start, stop, step):
        last = min(first + step, stop)
        try:
            yield from enumerate(values[first:last], first)
        except SampleError:
            if last - first > 1:
                yield from _readable_items(values, first, last)
