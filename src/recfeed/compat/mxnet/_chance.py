"""Where a transform that is called directly gets its random numbers."""

from __future__ import annotations

import contextlib
import os
import random
import threading
from collections.abc import Iterator
from typing import TypeVar

from recfeed._core import user_code
from recfeed._core.randomness import Rng

_T = TypeVar("_T")


class _Sample(threading.local):
    rng: Rng | None = None


_sample = _Sample()
# By process, since a forked worker would repeat its parent's draws.
_seeded: dict[int, Rng] = {}


def seed(value: int) -> None:
    _seeded[os.getpid()] = Rng(value)


def key() -> int:
    """From the sample under way, or else `mx.random.seed`, or else Python's `random`."""
    rng = _sample.rng or (None if user_code._state.seeds_globals else _seeded.get(os.getpid()))
    return rng.bits() if rng else random.getrandbits(64)


def generator() -> Rng:
    return Rng(key())


@contextlib.contextmanager
def for_sample() -> Iterator[None]:
    """Tie this thread's draws to the sample that a loader is reading."""
    outer, _sample.rng = _sample.rng, Rng(user_code.sample_seed())
    try:
        yield
    finally:
        _sample.rng = outer


def shuffled(items: list[_T], rng: Rng) -> list[_T]:
    left = list(items)
    return [left.pop(rng.below(count)) for count in range(len(left), 0, -1)]
