"""One batch to be made."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

SPARES = 64


@dataclass(slots=True)
class BatchRequest:
    """The first four lists have an item for each sample."""

    end: int  # the epoch's position once this batch, and those of the other ranks, are delivered
    indices: list[int] = field(default_factory=list)
    # What each sample's random draws are keyed by. A rolled-over sample keeps its own epoch.
    epochs: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    tables: list[bytes | None] = field(default_factory=list)
    # On several ranks no step may be left out. These samples stand by in case all of its own fail.
    spares: list[int] = field(default_factory=list)
    # The batch is all padding, and its one sample only shows the shapes.
    is_blank: bool = False
    held: list[Any] = field(default_factory=list)  # for each sample, if they were read ahead

    @classmethod
    def of(cls, epoch: int, start: int, indices: list[int]) -> BatchRequest:
        end = start + len(indices)
        return cls(end, indices, [epoch] * len(indices), list(range(start, end)))
