"""Divides an epoch into steps, and each step among the ranks.

Each division depends only on what is left of the epoch, so a resume needs no more than a position.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError
from recfeed._core.ranks import Shard


class Share(NamedTuple):
    """One rank's run of positions in a step, which may be empty, and where the step ends."""

    start: int
    stop: int
    end: int


def step_count(samples: int, batch_size: int, world: int, last_batch: str) -> int:
    step = batch_size * world
    return samples // step if last_batch in ("discard", "rollover") else -(-samples // step)


def require_divisible(samples: int, batch_size: int, world: int, last_batch: str) -> None:
    if last_batch == "keep" and samples < world * step_count(samples, batch_size, world, "keep"):
        raise ConfigError(
            f"last_batch='keep' cannot give {world} ranks equally many batches, none of them "
            f"empty, from {samples} samples with batch_size={batch_size}. Use last_batch='pad', "
            "and mask the padding with `batch.valid`."
        )


def shares(
    start: int, stop: int, batch_size: int, shard: Shard, last_batch: str
) -> Iterator[Share]:
    """A rank's part of each step that the positions from `start` to `stop` make."""
    rank, world = shard
    step = batch_size * world
    require_divisible(stop - start, batch_size, world, last_batch)
    for _ in range(step_count(stop - start, batch_size, world, last_batch)):
        left = stop - start
        # Evening the last two out leaves no rank without a sample, or with a tiny batch.
        is_evened = last_batch == "keep" and world > 1 and step < left < 2 * step
        size = -(-left // 2) if is_evened else min(step, left)
        each, more = divmod(size, world)
        first = start + rank * each + min(rank, more)
        start += size
        yield Share(first, first + each + (rank < more), start)


def whole_steps(bounds: NDArray[np.int64], world: int) -> NDArray[np.int64]:
    """The bounds of batches, with the largest halved until every rank gets equally many."""
    batches = len(bounds) - 1
    if bounds[-1] - bounds[0] < batches + -batches % world:
        raise ConfigError(
            f"The sampler's last {batches} batches hold {bounds[-1] - bounds[0]} samples, too few "
            f"to give {world} ranks equally many batches. Use a sampler of single indices with "
            "last_batch='pad', or fewer ranks."
        )
    for _ in range(-batches % world):
        sizes = np.diff(bounds)
        largest = len(sizes) - 1 - int(sizes[::-1].argmax())
        bounds = np.insert(bounds, largest + 1, bounds[largest] + -(-sizes[largest] // 2))
    return bounds


def shares_of_batches(bounds: NDArray[np.int64], shard: Shard) -> Iterator[Share]:
    """The ranks take whole batches in turn. Those that do not fill a step are left out."""
    rank, world = shard
    for first in range(0, len(bounds) - world, world):
        yield Share(*bounds[[first + rank, first + rank + 1, first + world]].tolist())
