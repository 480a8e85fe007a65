"""The order of an iterator: passes over a part, one after another, cut into batches."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sized
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import randomness
from recfeed._core.errors import FormatError, printable
from recfeed.compat.mxnet._keywords import Shared


class Span(NamedTuple):
    """One batch, as positions in the run of all passes."""

    start: int
    stop: int
    fresh: int  # how many of its samples belong to its epoch; any others top it up
    is_last: bool  # of its epoch


@dataclass
class Rounds:
    """An endless batch sampler, so that the loader reads ahead across the ends of epochs."""

    keywords: Shared
    count: int
    chunks: NDArray[np.int64] | None
    first_pass: int = 0
    bad: Sized = ()  # the records that the loader has found bad

    def set_epoch(self, first_pass: int) -> None:
        self.first_pass = first_pass

    def spans(self, first_pass: int) -> Iterator[Span]:
        size, start = self.keywords.batch_size, first_pass * self.count
        while True:
            left = self.count - start % self.count
            stop = start + (size if self.keywords.round_batch else min(size, left))
            yield Span(start, stop, min(size, left), left <= size)
            start = stop

    def __iter__(self) -> Iterator[list[int]]:
        indices = itertools.chain.from_iterable(map(self._pass, itertools.count(self.first_pass)))
        for span in self.spans(self.first_pass):
            if len(self.bad) == self.count:  # skipping them would never end
                raise self.all_bad()
            yield list(map(int, itertools.islice(indices, span.stop - span.start)))

    def all_bad(self) -> FormatError:
        return FormatError(
            f"All {self.count} records read from {printable(self.keywords.path_imgrec)} are bad. "
            "Pass on_error='raise' to see why."
        )

    def count_fresh(self, span: Span, delivered: list[int]) -> int:
        """How many of a batch's own samples are among those that were not skipped."""
        if span.fresh == span.stop - span.start:
            return len(delivered)
        number, first = divmod(span.start, self.count)
        return len(set(delivered).intersection(self._pass(number)[first:].tolist()))

    def _pass(self, number: int) -> NDArray[np.int64]:
        k = self.keywords

        def shuffled(seed: int, count: int, kind: int) -> NDArray[np.int64]:
            key = randomness.key(seed % 2**64, randomness.Purpose.ORDER, number, k.part_index, kind)
            return randomness.shuffled(key, count, 0, count)

        order = shuffled(k.seed, self.count, 0) if k.shuffle else np.arange(self.count)
        if self.chunks is not None:
            turns = shuffled(k.shuffle_chunk_seed, int(self.chunks[-1]) + 1, 1)
            order = order[np.argsort(turns[self.chunks[order]], kind="stable")]
        return order
