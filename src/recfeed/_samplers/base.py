"""The base class of the samplers, and the helpers that they share."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness, validate
from recfeed._core.errors import ConfigError

PIECE = 1 << 20  # items in a temporary array, so that millions of samples fit beside many ranks


class Drawn(NamedTuple):
    """The samples of one epoch.

    Attributes:
        indices: The samples' indices in the source, in order.
        bounds: Where each batch starts and where the last ends, or None if the loader makes the
            batches.
    """

    indices: NDArray[np.int64]
    bounds: NDArray[np.int64] | None = None


class Sampler(validate.Checked):
    _source_length: int
    _makes_batches = False
    # If the ranks cannot have equally many of its batches, some are halved or else left out.
    _splits_batches = False

    def __len__(self) -> int:
        """The number of indices in an epoch, or of batches if it makes whole ones."""
        raise NotImplementedError

    def draw(self, seed: int = 0, epoch: int = 0) -> list[Any]:
        """Return one epoch as a loader would take it: a list of indices, or of lists of them.

        Args:
            seed: The loader's seed.
            epoch: The epoch's number, from 0.
        """
        seed = validate.integer("seed", seed, 0, randomness.MAX_SEED)
        indices, bounds = self._epoch(
            seed, validate.integer("epoch", epoch, 0, randomness.MAX_SEED)
        )
        if bounds is None:
            return list(indices.tolist())
        return [batch.tolist() for batch in np.split(indices, bounds[1:-1])]

    def __repr__(self) -> str:
        unit = "batches" if self._makes_batches else "samples"
        return f"{type(self).__name__}({len(self)} {unit} from {self._source_length})"

    def _bucket_of(self, index: int) -> tuple[int, int]:
        """The height and width of a batch that has that sample, or zeros if it chooses none."""
        return 0, 0

    def _overlays_among(self, drawn: NDArray[np.int64]) -> NDArray[np.int64] | None:
        """The samples that a mosaic may take in an epoch that has those indices. None is all."""
        return drawn

    def _epoch(self, seed: int, epoch: int) -> Drawn:
        return self._draw(randomness.Rng(randomness.key(seed, randomness.Purpose.SAMPLER, epoch)))

    def _draw(self, rng: randomness.Rng) -> Drawn:
        raise NotImplementedError


def per_sample_array(name: str, values: Any) -> NDArray[Any]:
    validate.require_ordered(name, values)
    try:
        array = np.asarray(values if hasattr(values, "__array__") else list(values))
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim == 0 or len(array) == 0:
        raise ConfigError(f"{name} must have one value for each sample of the source.")
    return array


def permutation(rng: randomness.Rng, count: int) -> NDArray[np.int64]:
    return randomness.shuffled(rng.bits(), count, 0, count)


def pieces(count: int, size: int = PIECE) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


class Groups:
    """Samples that share a value."""

    def __init__(self, values: NDArray[Any]) -> None:
        is_whole = values.ndim == 1 and values.dtype.kind == "i"
        if is_whole and values.min() >= 0 and values.max() < len(values):  # needs no sorting
            counts = np.bincount(values)
            self._numbers, self.sizes = values.astype(np.uint32), counts[counts > 0]
        else:
            axis = 0 if values.ndim > 1 else None
            _, numbers, self.sizes = np.unique(
                values, return_inverse=True, return_counts=True, axis=axis
            )
            self._numbers = numbers.reshape(-1).astype(np.uint32)
        self.starts = np.cumsum(self.sizes) - self.sizes

    def shuffled(self, rng: randomness.Rng) -> NDArray[np.int64]:
        """All samples, group after group, each group in a new order."""
        key, count = rng.bits(), len(self._numbers)
        # The group above the place in a shuffle: sorting these in place is a stable sort by group.
        order, ranks = np.empty(count, np.uint32), np.arange(count, dtype=np.uint64)
        for piece in pieces(count):
            order[piece] = randomness.shuffled(key, count, piece.start, piece.stop)
            ranks[piece] |= self._numbers[order[piece]].astype(np.uint64) << np.uint64(32)
        ranks.sort()
        for piece in pieces(count):
            ranks[piece] = order[ranks[piece].astype(np.uint32)]
        return ranks.view(np.int64)
