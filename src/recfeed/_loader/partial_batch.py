"""A batch in the making, the place where it is made, and the result."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.collate import Allocate
from recfeed._core.errors import SampleError, SampleFault
from recfeed._loader.order import BatchRequest

NO_SAMPLE = -1
_NO_INDICES = np.empty(0, np.int64)


@dataclass(frozen=True)
class WorkerContext:
    """What a worker lends to the code that makes a batch.

    Attributes:
        note: tells the parent which row is under way, and which attempt at filling it.
        doomed: for the attempts that have killed or hung a worker, what happened.
    """

    allocate: Allocate
    note: Callable[[int, int], None] = lambda row, attempt: None
    doomed: Mapping[tuple[int, int], str] = field(default_factory=dict)

    def enter(self, row: int, attempt: int) -> None:
        """Call before the user's code runs for a sample."""
        self.note(row, attempt)
        if self.doomed and (row, attempt) in self.doomed:
            raise SampleFault("worker", self.doomed[row, attempt])

    def leave(self) -> None:
        self.note(NO_SAMPLE, 0)


@dataclass
class Report:
    """What the loader should know, besides the batch."""

    learnt: dict[int, bytes] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    counts: dict[str, Any] = field(default_factory=lambda: defaultdict(int))


@dataclass
class BatchResult:
    """A finished batch, still in NumPy arrays. `indices` is empty if every sample was skipped."""

    data: Any = None
    indices: NDArray[np.int64] = field(default_factory=lambda: _NO_INDICES)
    errors: list[SampleError] = field(default_factory=list)
    failure: BaseException | None = None  # of the batch as a whole
    reports: list[Report] = field(default_factory=list)
    workers_replaced: int = 0
    samples: int = 0  # the rows that are not padding


class PartialBatch:
    """Several threads may fill it, each in rows of its own."""

    def __init__(self, task: BatchRequest, rows: int, bench: WorkerContext) -> None:
        self.task = task
        self.rows = rows
        self.bench = bench
        self.indices = list(task.indices)  # of the samples in the rows; -1 for a bad one
        self.values: list[Any] = [None] * len(task.indices)  # the targets, or whole samples
        self.errors: list[tuple[int, SampleError]] = []  # with their rows
        self.reports: list[Report] = []
        # For each view. The first sample's shape sets the batch's.
        self.canvases: dict[int, NDArray[Any]] = {}
        # By view and row, whatever is not in a canvas.
        self.loose: dict[tuple[int, int], Any] = {}
