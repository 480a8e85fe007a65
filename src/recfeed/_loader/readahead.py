"""Reads batches ahead of those who make them, for as long as the storage is slow."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from recfeed._core.threads import DaemonPool
from recfeed._io.byte_range import any_remote, held_bytes
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.order import BatchRequest
from recfeed._loader.partial_batch import BatchResult, Report
from recfeed._sources import ahead
from recfeed._sources.readahead import Reading, lanes_for

# Read beyond the batches in the making. That covers 200 ms of delay at 5,000 samples/s.
MOST_SAMPLES, MOST_BYTES = 1024, 256 << 20
_UNKNOWN_BYTES = 1 << 20  # of a sample, until some have been read
# The share of samples that must have waited, and over how many. A thread also sleeps for the
# kernel's locks now and then, but only a disk keeps nearly every chunk waiting.
_TO_START, _TO_GO_ON = (0.75, 64), (0.25, 2048)

COUNTS = ("read_ahead", "slow_reads", "requests", "retries", "cache_hits")


@dataclass(slots=True)
class Reads:
    """One batch's reads."""

    reading: Reading
    with_masks: list[int]
    counts: Counter[str] | None = None


class Reader:
    """Only the consumer's thread uses this.

    Args:
        ahead: the batches that are made ahead. With none, nothing is read ahead either.
        knows_order: if not, the order is drawn from the user's sampler, and how far ahead that is
            must not hang on the speed of a disk.
    """

    def __init__(self, job: BatchBuilder, ahead: int, knows_order: bool) -> None:
        source = job.source if isinstance(job, ImageBuilder) and job.reads_encoded else None
        self._source = None if source is None or source._runs_user_code() else source
        self._ahead = ahead
        self._knows_order = knows_order
        self._is_remote: bool | None = None
        self._is_slow = False
        self._seen = self._slow = 0
        self._sample_bytes: float = _UNKNOWN_BYTES
        self._lanes: DaemonPool | None = None

    @property
    def is_remote(self) -> bool:
        if self._is_remote is None:
            source = self._source
            self._is_remote = source is not None and any_remote(
                ahead.wanted(*source._locate([0, len(source) - 1]))[0]
            )
        return self._is_remote

    @property
    def is_on(self) -> bool:
        return self.is_remote or self._is_slow

    @property
    def window(self) -> int:
        """The samples to have read beyond the batches in the making."""
        if not (self._ahead and (self.is_remote or (self._is_slow and self._knows_order))):
            return 0
        assert self._source is not None
        return max(min(MOST_SAMPLES, int(MOST_BYTES / self._sample_bytes), len(self._source)), 1)

    def start(self, task: BatchRequest) -> Reads | None:
        if self._source is None or not self.is_on:
            return None
        places, with_masks = ahead.wanted(*self._source._locate(task.indices))
        self._lanes = self._lanes or lanes_for(len(places))
        return Reads(Reading(places, self._lanes), with_masks)

    def wait(self, reads: Reads, is_unwanted: Callable[[], bool]) -> float:
        """Returns the seconds that it took."""
        began = time.perf_counter()
        reads.reading.wait(is_unwanted)
        return time.perf_counter() - began

    def hand_over(self, reads: Reads, task: BatchRequest) -> None:
        """Give the task what was read for it. Raises if the storage has failed."""
        read, reads.counts = reads.reading.result()
        task.held = ahead.by_sample(read, reads.with_masks)
        reads.counts["read_ahead"] = len(task.held)
        reads.counts["held_bytes"] = held_bytes(read)

    def note(
        self, task: BatchRequest, reads: Reads | None, made: BatchResult, waited_s: float
    ) -> None:
        """Learn from a batch that has been made, and add to its counts."""
        if self._source is None:
            return
        count = len(task.indices)
        if reads is not None and reads.counts is not None:
            size = reads.counts.pop("held_bytes") / count
            self._sample_bytes = max(size, 0.75 * self._sample_bytes + 0.25 * size, 1)
            counts: Any = reads.counts
            counts["read_waited_s"] = waited_s
            made.reports.append(Report(counts=counts))
            task.held = []
        self._seen += count
        self._slow += sum(report.counts.get("slow_reads", 0) for report in made.reports)
        share, enough = _TO_GO_ON if self._is_slow else _TO_START
        if self._seen >= enough:
            self._is_slow = self._slow >= share * self._seen and self._ahead > 0
            self._seen = self._slow = 0

    def forget(self) -> None:
        """Threads do not survive a fork."""
        self._lanes = None

    def describe(self, stats: dict[str, float]) -> list[tuple[str, str]]:
        if self._source is None:
            return []
        if not self.is_on:
            later = "ahead if the disk proves slow" if self._ahead else "in parallel if it is slow"
            return [("read", f"from the disk as needed, and {later}")]
        place = "from URLs, by ranges" if self.is_remote else "from a slow disk"
        depth = f"{self.window} samples ahead of decoding" if self.window else "a batch at a time"
        facts = [f"{stats['read_mb']:.1f} MB", f"{stats['read_waited_s']:.1f} s waited"]
        if self.is_remote:
            facts += [f"{stats[name]} {name.replace('_', ' ')}" for name in COUNTS[2:]]
        return [("read", f"{place}, in parallel, {depth}"), ("", "so far " + ", ".join(facts))]
