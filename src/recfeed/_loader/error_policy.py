"""What a loader has met so far: its bad samples, its warnings and its counts."""

from __future__ import annotations

import copy
from collections import Counter

from recfeed._core.errors import SampleError, printable, warn
from recfeed._loader.partial_batch import Report
from recfeed._loader.seek_tables import SeekTableCache

_MAX_REPEATS = 1000


def explanation(lines: list[tuple[str, str]]) -> str:
    """Headings and their texts, as `explain` gives them."""
    return "\n".join(f"{heading:8} {printable(text)}" for heading, text in lines)


def going_on(error: SampleError) -> str:
    """The advice on a bad sample that stops a loader."""
    is_data = error.path is not None and error.stage in ("read", "label", "decode")
    issue = " `recfeed check` or `rf.check` finds them all." * is_data
    return f"To go on past bad samples, pass on_error='skip' or 'replace'.{issue}"


class ErrorPolicy:
    """Applies `on_error` and `max_errors`. Only the consumer's thread uses this."""

    def __init__(self, on_error: str, max_errors: int) -> None:
        self.errors: dict[str, SampleError] = {}
        self.counts: Counter[str] = Counter()
        self.waited_s = 0.0
        self._on_error = on_error
        self._max_errors = max_errors
        self._in_a_row = 0
        self._told: set[str] = set()

    def warn_once(self, kind: str, message: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            warn(message)

    def enter(self, reports: list[Report], tables: SeekTableCache) -> None:
        for report in reports:
            tables.add(report.learnt)
            for name, count in report.counts.items():
                self.counts[name] += count
            for kind, message in report.remarks.items():
                self.warn_once(kind, message)
        if tables.is_full:
            self.warn_once(
                "tables",
                f"Seek tables have reached seek_memory_mb={tables.cap_mb:g}, so the other samples "
                "stay at the speed of a first epoch. Run `recfeed index` on the data to keep all "
                "tables on disk.",
            )

    def judge(self, errors: list[SampleError], has_good_samples: bool) -> None:
        """Record a batch's bad samples, and raise if they are not to be borne."""
        self._in_a_row = 0 if has_good_samples else self._in_a_row + len(errors)
        for error in errors:
            # A copy has its traceback as text. The real one would keep a whole batch alive.
            self.errors.setdefault(repr(error.index), copy.copy(error))
        if not errors:
            return
        if self._on_error == "raise":
            raise _extended(errors[0], going_on(errors[0]))
        if len(self.errors) > self._max_errors:
            raise _extended(
                errors[-1],
                f"That makes {len(self.errors)} different bad samples, more than "
                f"max_errors={self._max_errors}. Mend the data or raise that option; "
                "`loader.errors` lists them, and `recfeed check` finds all.",
            )
        # An endless sampler could go round a few bad samples for ever.
        if self._in_a_row > self._max_errors + _MAX_REPEATS:
            advice = f"The last {self._in_a_row} samples were all bad. Mend the data."
            raise _extended(errors[-1], advice)
        done = "skipped" if self._on_error == "skip" else "replaced"
        self.warn_once(
            "bad sample",
            f"{errors[0]} It is {done}, as others will be; `loader.errors` lists them all.",
        )


def _extended(error: SampleError, advice: str) -> SampleError:
    error.args = (f"{error} {advice}",)
    return error
