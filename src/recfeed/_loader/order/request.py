"""One batch to be built."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from recfeed._sources.columns import Located

SPARES = 64


class Run(NamedTuple):
    """Rows whose random draws are keyed by an epoch, and by consecutive positions in it."""

    epoch: int
    position: int
    rows: int


@dataclass(slots=True)
class BatchRequest:
    """
    Attributes:
        indices: of the samples in the source.
        runs: which cover the rows. A sample that was rolled over keeps its own epoch.
        end: the epoch's position once this batch, and those of the other ranks, are delivered.
        spares: samples that stand by in case all of its own fail, since on several ranks no step
            may be left out.
        is_blank: the batch is all padding, and its one sample only shows the shapes.
        epoch: in which it is delivered.
        bucket: the height and width that the sampler chose for it, or zeros.
        held: the samples' bytes, if they were read ahead.
        host_rows: rows that a GPU could not decode, and that the host is to render.
        worker: the only worker process that may build it.
        overlays: for each row, the other samples that its steps may draw over it.
    """

    indices: NDArray[np.int64]
    runs: list[Run]
    end: int = 0
    spares: Sequence[int] = ()
    is_blank: bool = False
    epoch: int = 0
    bucket: tuple[int, int] = (0, 0)
    held: Located | None = None
    host_rows: Sequence[int] = ()
    worker: int | None = None
    overlays: NDArray[np.int64] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain values are pickled much faster than an array and named tuples are."""
        kind: Any = type(self)
        _, runs, *others = _fields_of(kind)(self)
        return _rebuilt, (kind, self.indices.tobytes(), list(map(tuple, runs)), *others)

    @property
    def samples(self) -> NDArray[np.int64]:
        """All that are read for it: those of its rows, and then each row's overlays."""
        return self.indices if self.overlays is None else np.append(self.indices, self.overlays)

    def named(self) -> list[Any]:
        """Its samples, for a message."""
        return list(self.indices.tolist())

    def position_of(self, row: int) -> tuple[int, int]:
        """The epoch and the position that key a row's draws."""
        for epoch, position, rows in self.runs:
            if row < rows:
                return epoch, position + row
            row -= rows
        raise IndexError(row)


@functools.cache
def _fields_of(kind: Any) -> operator.attrgetter[tuple[Any, ...]]:
    return operator.attrgetter(*(field.name for field in fields(kind)))


def _rebuilt(
    kind: type[BatchRequest], indices: bytes, runs: list[Any], *others: Any
) -> BatchRequest:
    return kind(np.frombuffer(indices, np.int64).copy(), [*map(Run._make, runs)], *others)
