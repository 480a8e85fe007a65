"""The source's order, a shuffle or one of our samplers, divided into steps and among the ranks.

It is a pure function of the seed and the epoch. Each division depends only on what is left of the
epoch, so a resume needs no more than a position.
"""

from __future__ import annotations

from collections.abc import Iterator, Sized
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness
from recfeed._core.errors import ConfigError
from recfeed._core.ranks import ALONE, Shard
from recfeed._loader.order.request import SPARES, BatchRequest, Run

_BURST = 16


class EpochPosition(NamedTuple):
    """A point in the order: an epoch, and how many of its samples all ranks have had."""

    epoch: int
    position: int = 0

    def next_epoch(self) -> EpochPosition:
        return EpochPosition(self.epoch + 1)


class Anchor(NamedTuple):
    """A position where a step is known to start. From there on the steps have the present size."""

    epoch: int
    position: int
    rolled: int  # the samples that were rolled over into that epoch


@dataclass(eq=False)
class Order:
    """A position counts the samples that all ranks have had of an epoch, rolled-over ones too."""

    length: int
    batch_size: int | None
    shuffle: bool
    seed: int
    last_batch: str
    sampler: Any
    shard: Shard = ALONE

    # Whether an epoch can be known before the user asks for it.
    looks_ahead = True
    # The other samples that the steps may draw over each one, as a mosaic does.
    overlays_per_row = 0

    def __post_init__(self) -> None:
        self._drawn: tuple[int, Any] = (-1, None)
        self.anchor = self._earlier = Anchor(0, 0, 0)
        self.carried: dict[
            int, list[int]
        ] = {}  # only a user-supplied sampler needs these remembered

    @property
    def has_peers(self) -> bool:
        """Whether other ranks take other samples in step with this one."""
        return self.shard.world > 1

    @property
    def is_counted(self) -> bool:
        """Whether an epoch's length and the batch size say where each step ends."""
        return self.batch_size is not None and isinstance(self.sampler, Sized | None)

    def go_on_from(self, other: Order, epoch: int, position: int) -> None:
        """Take over at the start of an epoch: that one, or the next if it has begun."""
        following = epoch + bool(position)
        self._earlier = Anchor(epoch, position, other.rolled_into(epoch))
        self.anchor = Anchor(following, 0, other.rolled_into(following))

    def reseed(self, seed: int) -> None:
        self.seed, self._drawn = seed, (-1, None)

    def restart(self, epoch: int) -> None:
        """Its steps will start at 0, and no longer where it was resumed."""
        if epoch == self.anchor.epoch:
            self.anchor = self.anchor._replace(position=0)

    def batch_count(self, epoch: int) -> int:
        world = self.shard.world
        if self.batch_size is None:
            is_split = getattr(self.sampler, "_splits_batches", True)
            return (len(self.sampler) + is_split * (world - 1)) // world
        samples = self.rolled_into(epoch) + self.epoch_length()
        samples -= self._undivided(samples)
        return step_count(samples, self.batch_size, world, self.last_batch)

    def require_divisible(self) -> None:
        """Raise now if the ranks cannot share an epoch, and not at its last step."""
        if self.batch_size is not None:
            samples = self.epoch_length()
            require_divisible(samples, self.batch_size, self.shard.world, self.last_batch)

    def requests_from(self, epoch: int, position: int) -> Iterator[BatchRequest | None]:
        """This rank's batches from that position on, with None at the end of each epoch."""
        while True:
            requests = self.requests(epoch, position)
            # Made one at a time, each request would run from cold caches.
            while burst := list(islice(requests, _BURST)):
                yield from burst
            yield None
            epoch, position = epoch + 1, 0

    def requests(self, epoch: int, position: int) -> Iterator[BatchRequest]:
        """This rank's batches of `epoch` from `position` on."""
        count, rolled = self.epoch_length(), 0
        if self.batch_size is None:
            count = len(self._sampled(epoch)[0])
            own = shares_of_batches(self._bounds(epoch, position), self.shard)
        else:
            rolled, own = self.rolled_into(epoch), self._shares(epoch, position)
        has_peers = self.shard.world > 1
        spares = self._indices(epoch, 0, min(count, SPARES)).tolist() if has_peers else []
        if self.sampler is not None:
            self._sampled(epoch)
        drawn = self._drawn
        for start, stop, end in own:
            self._drawn = drawn  # another iterator may have drawn its own epoch meanwhile
            is_blank, runs = start == stop, []
            start, stop = (0, 1) if is_blank else (start - rolled, stop - rolled)
            while start < stop:
                back, first = divmod(start, count)
                runs.append(Run(epoch + back, first, min(stop - start, count - first)))
                start += runs[-1].rows
            parts = [self._indices(its, first, first + rows) for its, first, rows in runs]
            indices = parts[0] if len(parts) == 1 else np.concatenate(parts)
            bucket = (0, 0) if self.sampler is None else self.sampler._bucket_of(indices[0])
            request = BatchRequest(indices, runs, end, spares, is_blank, epoch, bucket)
            if self.overlays_per_row:
                request.overlays = np.concatenate([self._overlays(run) for run in runs])
            yield request

    def step_ends(self, epoch: int, position: int) -> Iterator[int]:
        """The position after each step of `epoch` from `position` on."""
        steps = (self._shares if self.is_counted else self.requests)(epoch, position)
        return (step.end for step in steps)

    def describe(self) -> str:
        order = "shuffled" if self.shuffle else "in order"
        order = order if self.sampler is None else f"{type(self.sampler).__name__} sampler"
        rank, world = self.shard
        return order if world == 1 else f"{order}, rank {rank} of {world}"

    def epoch_length(self) -> int:
        return self.length if self.sampler is None else len(self.sampler)

    def rolled_into(self, epoch: int) -> int:
        """How many samples of earlier epochs open this one."""
        anchors = (self.anchor, self._earlier, Anchor(0, 0, 0))
        anchor = next(each for each in anchors if epoch >= each.epoch)
        if epoch == anchor.epoch:
            return anchor.rolled
        if self.last_batch != "rollover":
            left = self._undivided(anchor.rolled - anchor.position + self.epoch_length())
            is_next = epoch == anchor.epoch + 1
            return left if is_next or not left else self._undivided(left + self.epoch_length())
        since = anchor.rolled - anchor.position + (epoch - anchor.epoch) * self.epoch_length()
        return since % ((self.batch_size or 1) * self.shard.world)

    def _shares(self, epoch: int, position: int) -> Iterator[Share]:
        assert self.batch_size is not None
        samples = self.rolled_into(epoch) + self.epoch_length()
        last = samples - self._undivided(samples - position)
        return shares(position, last, self.batch_size, self.shard, self.last_batch)

    def _undivided(self, samples: int) -> int:
        """Those of an epoch's remaining samples that must open the next one instead.

        After a resume on more ranks, too few may be left to give each rank a batch.
        """
        world = self.shard.world
        if self.batch_size is None or is_divisible(
            samples, self.batch_size, world, self.last_batch
        ):
            return 0
        return samples % world

    def _bounds(self, epoch: int, position: int) -> NDArray[np.int64]:
        """Of the sampler's batches from `position` on."""
        bounds: NDArray[np.int64] = self._sampled(epoch)[1]
        world = self.shard.world
        rest = np.concatenate([[position], bounds[bounds > position]])
        if not self.sampler._splits_batches:
            return rest
        # A resume on as many ranks gets the very batches that the first run would have had.
        planned = whole_steps(bounds, world)
        is_planned = position in planned[::world]
        return planned[planned >= position] if is_planned else whole_steps(rest, world, pads=True)

    def _overlays(self, run: Run, among: NDArray[np.int64] | None = None) -> NDArray[np.int64]:
        """A sampler may hold part of the source back, so they are among those that it gives."""
        if among is None and self.sampler is not None:
            among = self.sampler._overlays_among(self._sampled(run.epoch)[0])
        each, key = self.overlays_per_row, randomness.Purpose.OVERLAYS
        draws = randomness.uniform(
            randomness.key(self.seed, key, run.epoch), run.rows * each, run.position * each
        )
        chosen = (draws * (self.length if among is None else len(among))).astype(np.int64)
        return (chosen if among is None else among[chosen].astype(np.int64)).reshape(-1, each)

    def _sampled(self, epoch: int) -> Any:
        if self._drawn[0] != epoch:
            self._drawn = epoch, self.sampler._epoch(self.seed, epoch)
        return self._drawn[1]

    def _indices(self, epoch: int, start: int, stop: int) -> NDArray[np.int64]:
        if self.sampler is not None:
            return np.array(self._sampled(epoch)[0][start:stop], np.int64)
        if not self.shuffle:
            return np.arange(start, stop, dtype=np.int64)
        key = randomness.key(self.seed, randomness.Purpose.ORDER, epoch)
        return randomness.shuffled(key, self.length, start, stop)


class Share(NamedTuple):
    """One rank's run of positions in a step, which may be empty, and where the step ends."""

    start: int
    stop: int
    end: int


def step_count(samples: int, batch_size: int, world: int, last_batch: str) -> int:
    step = batch_size * world
    return samples // step if last_batch in ("discard", "rollover") else -(-samples // step)


def is_divisible(samples: int, batch_size: int, world: int, last_batch: str) -> bool:
    return last_batch != "keep" or samples >= world * step_count(samples, batch_size, world, "keep")


def require_divisible(samples: int, batch_size: int, world: int, last_batch: str) -> None:
    if not is_divisible(samples, batch_size, world, last_batch):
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


def whole_steps(bounds: NDArray[np.int64], world: int, *, pads: bool = False) -> NDArray[np.int64]:
    """The bounds of batches, with the largest halved until every rank gets equally many.

    Args:
        pads: with too few samples for that, some batches are empty. They are delivered as padding.
    """
    batches = len(bounds) - 1
    if not pads and bounds[-1] - bounds[0] < batches + -batches % world:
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
