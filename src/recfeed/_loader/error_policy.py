"""What a loader does about bad samples, and what it has met so far."""

from __future__ import annotations

import copy
import enum
import math
from collections import defaultdict
from typing import Any

from recfeed._core import validate
from recfeed._core.errors import RecfeedError, SampleError, SampleFault, printable, warn
from recfeed._core.user_code import UsageFault, UserCodeFault
from recfeed._loader.partial_batch import BatchResult
from recfeed._loader.seek_tables import SeekTables

_MAX_REPEATS = 1000


def error_limit(max_errors: Any) -> float:
    """Check the option `max_errors`, of which None is no limit."""
    return math.inf if max_errors is None else validate.integer("max_errors", max_errors, 0)


def explanation(lines: list[tuple[str, str]]) -> str:
    """Headings and their texts, as `explain` gives them."""
    return "\n".join(f"{heading:8} {printable(text)}" for heading, text in lines)


class Blame(enum.Enum):
    """What a sample's error says about its cause."""

    DATA = enum.auto()  # the sample's bytes are bad
    LIKELY_DATA = enum.auto()  # unless every sample fails alike, as under a wrong option
    UNKNOWN = enum.auto()  # the sample is at fault only if others get through the same code
    USAGE = enum.auto()


def note_blame(error: SampleError, fault: SampleFault) -> None:
    """Keep on the error, which may come from a worker, what only its fault shows."""
    cause = fault.__cause__
    if isinstance(fault, UsageFault):
        blame = Blame.USAGE
    elif isinstance(cause, (OSError, SampleError)) and not isinstance(cause, FileNotFoundError):
        blame = Blame.LIKELY_DATA
    elif isinstance(fault, UserCodeFault) or fault.stage == "worker":
        blame = Blame.UNKNOWN
    else:
        blame = Blame.DATA if fault.stage == "decode" else Blame.LIKELY_DATA
    vars(error)["_blame"] = blame


def going_on(error: SampleError) -> str:
    """The advice on a bad sample that stops a loader. There is none unless the data is at fault."""
    if vars(error).get("_blame") is not Blame.DATA:
        return ""
    is_stored = error.path is not None and error.stage in ("read", "label", "decode")
    hint = " `recfeed check` or `rf.check` finds them all." * is_stored
    return f"To go on past bad samples, pass on_error='skip' or 'replace'.{hint}"


class ErrorPolicy:
    """Applies `on_error` and `max_errors`, and gives each warning once.

    Only the consumer's thread uses this.

    Attributes:
        errors: the distinct bad samples.
        counts: for `stats()`.
    """

    def __init__(self, on_error: str, max_errors: float, tables: SeekTables) -> None:
        self.errors: dict[str, SampleError] = {}
        self.counts: dict[str, float] = defaultdict(int)
        self._on_error, self.skips = on_error, on_error == "skip"
        self._max_errors = max_errors
        self._tables = tables
        self._in_a_row = 0
        self._told: set[str] = set()

    def apply(self, result: BatchResult, advice_for_ranks: str | None = None) -> None:
        """Take note of a batch, and raise if it is not to be delivered.

        Args:
            advice_for_ranks: what else to do about a batch of which nothing is left, if other
                ranks would wait for it.
        """
        counts = self.counts
        for name, count in result.counts.items():
            counts[name] += count
        for topic, message in result.warnings.items():
            self._warn_once(topic, message)
        is_indexable = "deferred" not in result.counts
        if "without_table" in result.counts and is_indexable and self._tables.usage()[2]:
            self._warn_once(
                "tables",
                f"Seek tables have reached seek_memory_mb={self._tables.cap_mb:g}, so the other "
                "samples stay at the speed of a first epoch. Run `recfeed index` on the data to "
                "keep all tables on disk.",
            )
        self._in_a_row = 0 if result.has_data else self._in_a_row + len(result.errors)
        if result.errors:
            self._judge(result)
        if result.failure is not None:
            raise result.failure
        if result.has_data:
            counts["batches"] += 1
            counts["samples"] += result.samples
        elif result.errors and advice_for_ranks is not None:
            raise RecfeedError(
                f"{result.errors[-1]} Nothing is left of its batch, and a rank that left out a "
                f"step would leave the others waiting. Fix the data{advice_for_ranks}."
            )

    def _judge(self, result: BatchResult) -> None:
        errors = result.errors
        for error in errors:
            # A copy has its traceback as text. The real one would keep a whole batch alive.
            self.errors.setdefault(repr(error.index), copy.copy(error))
        has_loaded = bool(self.counts["samples"] or result.loaded)
        if self._on_error == "raise":
            blame = vars(errors[0]).get("_blame")
            is_alone = blame is Blame.LIKELY_DATA and len(self.errors) == 1
            if blame is not Blame.USAGE and (has_loaded or is_alone):
                vars(errors[0])["_blame"] = Blame.DATA
            raise _extended(errors[0], going_on(errors[0]))
        if len(self.errors) > self._max_errors:
            remedy = (
                "Fix the data or raise that option; `loader.errors` lists them, and "
                "`recfeed check` finds all."
                if has_loaded or vars(errors[-1]).get("_blame") is Blame.DATA
                else "None has loaded, so look for a mistake in the code or the options."
            )
            raise _extended(
                errors[-1],
                f"That makes {len(self.errors)} different bad samples, more than "
                f"max_errors={self._max_errors}. {remedy}",
            )
        # An endless sampler could go round a few bad samples for ever.
        distinct = len(self.errors) if self._max_errors == math.inf else self._max_errors
        if self._in_a_row > distinct + _MAX_REPEATS:
            advice = f"The last {self._in_a_row} samples were all bad. Fix the data."
            raise _extended(errors[-1], advice)
        done = "skipped" if self._on_error == "skip" else "replaced"
        self._warn_once(
            "bad sample",
            f"{errors[0]} It is {done}, as others will be; `loader.errors` lists them all.",
        )

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._told:
            self._told.add(topic)
            warn(message)


def _extended(error: SampleError, advice: str) -> SampleError:
    error.args = (f"{error} {advice}".rstrip(),)
    return error
