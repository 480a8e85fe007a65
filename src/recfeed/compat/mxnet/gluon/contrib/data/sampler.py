"""The sampler that Gluon keeps apart from the others."""

from __future__ import annotations

from collections.abc import Iterator

from recfeed._core import validate
from recfeed.compat import _absent
from recfeed.compat.mxnet.gluon.data.sampler import Sampler, _require

__all__ = ["IntervalSampler"]
__getattr__ = _absent.attributes(__name__)


class IntervalSampler(Sampler):
    """0, k, 2k and so on; then, with `rollover`, 1, k + 1 and so on, until all have come."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        self._length = validate.integer("length", length, 0)
        self._interval = validate.integer("interval", interval, 1)
        self._rollover = validate.flag("rollover", rollover)
        _require(interval <= length, f"interval={interval} must not be above length={length}.")

    def __iter__(self) -> Iterator[int]:
        for first in range(self._interval if self._rollover else 1):
            yield from range(first, self._length, self._interval)

    def __len__(self) -> int:
        return self._length if self._rollover else -(-self._length // self._interval)
