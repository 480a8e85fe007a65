"""A batch while it is built, the worker that builds it, and the result."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recfeed._core import _native
from recfeed._core.arrays import Allocate
from recfeed._core.errors import SampleError, SampleFault
from recfeed._loader.order import BatchRequest
from recfeed._loader.seek_tables import SeekTables

if TYPE_CHECKING:
    from recfeed._loader.pictures import Pictures

NO_SAMPLE = -1
NO_INDICES = np.empty(0, np.int64)


class Attempt(NamedTuple):
    """One try at filling a row of a batch. Numbers above 0 are substitutes for a bad sample."""

    row: int
    number: int


@dataclass(frozen=True)
class WorkerContext:
    """What a worker has for building batches: the engine, memory, and a way to report progress.

    Attributes:
        engine: None if Python plans every sample.
        shared_memory: in a worker process, allocates memory that the parent can map.
        heartbeat: is told the row under way and the attempt at filling it. It raises if the batch
            is no longer wanted.
        bad_attempts: those that have killed or hung a worker, with what happened.
    """

    pool: _native.BufferPool
    tables: SeekTables
    engine: _native.Engine | None = None
    shared_memory: Allocate | None = None
    heartbeat: Callable[[int, int], None] = lambda row, attempt: None
    bad_attempts: Mapping[Attempt, str] = field(default_factory=dict)

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        if self.shared_memory:
            return self.shared_memory(shape, dtype)
        return np.ndarray(
            shape, dtype, self.pool.lease(math.prod(shape) * np.dtype(dtype).itemsize)
        )

    def enter(self, row: int, attempt: int) -> None:
        """Call before the user's code runs for a sample."""
        self.heartbeat(row, attempt)
        if (
            self.bad_attempts
            and (reason := self.bad_attempts.get(Attempt(row, attempt))) is not None
        ):
            raise SampleFault("worker", reason)

    def leave(self) -> None:
        self.heartbeat(NO_SAMPLE, 0)


@dataclass(slots=True)
class BatchResult:
    """A finished batch, still in NumPy arrays, and what the loader should know of it.

    Attributes:
        has_data: False if every sample was skipped, or if the batch failed.
        indices: of the samples in its rows, with -1 for padding.
        samples: the rows that are not padding.
        loaded: the samples that were good, even if the batch is not delivered.
        failure: of the batch as a whole.
        counts: to be added to the loader's `stats()`.
        warnings: by topic. The user gets the first of each.
    """

    request: BatchRequest
    counts: dict[str, float]
    warnings: dict[str, str]
    errors: Sequence[SampleError] = ()
    failure: BaseException | None = None
    has_data: bool = False
    data: Any = None
    indices: NDArray[np.int64] = field(default_factory=lambda: NO_INDICES)
    samples: int = 0
    loaded: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker's reply, which leaves out the request. Plain values are pickled fastest."""
        fields = self.counts, self.warnings, self.errors, self.failure, self.has_data, self.data
        return _replied, (self.indices.tobytes(), self.samples, self.loaded, *fields)

    def count(self, counts: Mapping[str, float]) -> None:
        for name, number in counts.items():
            self.counts[name] = self.counts.get(name, 0) + number


def _replied(indices: bytes, samples: int, loaded: int, *fields: Any) -> BatchResult:
    result = BatchResult(None, *fields)  # type: ignore[arg-type]
    result.indices, result.samples = np.frombuffer(indices, np.int64).copy(), samples
    result.loaded = loaded
    return result


class PartialBatch:
    """Several threads may fill it, each in rows of its own.

    Attributes:
        rows: of the finished batch, with any padding.
        indices: of the samples now in the rows, which may be substitutes.
        left: the rows that Python must fill, once that is known.
        values: for each field a value for each row. While every row is the engine's, a field of
            numbers is one array.
        failed: the rows that hold no sample.
        untried: how many rows were left as they are, since an earlier one had failed.
        errors: each with its row.
        counts: one entry for each chunk that Python has filled.
    """

    job: _native.Job | None = None
    pictures: Pictures | None = None
    left: Sequence[int] | None = None
    untried = 0

    def __init__(self, request: BatchRequest, context: WorkerContext, rows: int) -> None:
        self.result = BatchResult(request, {}, {}, indices=NO_INDICES)
        self.request = request
        self.context = context
        self.rows = rows
        self.indices: list[Any] = request.indices.tolist()
        self.values: dict[str, Any] = {}
        self.failed: set[int] = set()
        self.errors: list[tuple[int, SampleError]] = []
        self.counts: list[Mapping[str, float]] = []
