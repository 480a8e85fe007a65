"""`rf.check`: checks the samples range by range, and merges the results into a report."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._core.threads import Progress, Runner, advancing, on_threads
from recfeed._loader.workers.executor import usable_cores
from recfeed._sources import open_paths
from recfeed._sources.base import Source
from recfeed._sources.face_pairs.source import FacePairs
from recfeed._sources.location import location_text
from recfeed._sources.recordio.source import RecordIO
from recfeed._tools.check import files
from recfeed._tools.check.files import Coverage
from recfeed._tools.check.problems import LIMIT, Problem, Problems, of_sample
from recfeed._tools.check.report import ClassCount, Report
from recfeed._tools.check.samples import Examined, Totals, examine
from recfeed._tools.check.targets import unusual

_JOB_SAMPLES = 256
_MAX_NAMED = 100_000  # of more classes than this, only those with samples are listed

_AT_ONCE = 1 << 20
_NAMED = 3  # copies in a message


def check(
    source: Any,
    *,
    workers: int | None = None,
    limit: int = LIMIT,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Read every sample, and report all that is wrong. docs/checking.md describes the report.

    Args:
        source: an `rf.Source`, or what `rf.open` takes, with `options` for that.
        workers: threads, by default one for each usable core. 0 uses the calling thread, as does
            a source that runs the user's code.
        limit: the most problems of one kind to list. All are counted.
        progress: is called with the number of samples done, and their total.
    """
    count = usable_cores() if workers is None else validate.integer("workers", workers, 0)
    _check_options(limit, progress)
    source, heard = opened(source, options)
    return on_this_machine(source, heard, count, limit, progress)


def on_this_machine(
    source: Source, heard: Sequence[str], workers: int, limit: int, progress: Progress | None
) -> Report:
    # The user's code was not written for threads.
    if not _reads_as_stored(source):
        workers = 0
    share = -(-len(source) // (8 * max(workers, 1)))
    run = functools.partial(on_threads, workers=workers)
    return _checked(run, source, heard, limit, max(min(share, _JOB_SAMPLES), 1), progress)


def check_by(
    run: Runner,
    data: Any,
    options: Mapping[str, Any],
    *,
    limit: int = LIMIT,
    job_samples: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """As `check`, where `run` does the work on each range of `job_samples` samples."""
    _check_options(limit, progress)
    return _checked(run, *opened(data, options), limit, job_samples or _JOB_SAMPLES, progress)


def opened(data: Any, options: Mapping[str, Any]) -> tuple[Source, list[str]]:
    """The source, and the warnings of opening it."""
    if not isinstance(data, Source):
        if hasattr(data, "__getitem__") and not isinstance(data, (str, bytes, list, tuple)):
            raise ConfigError(
                f"check takes an rf.Source or paths, not a {type(data).__name__}. For a column "
                "of paths or images, use rf.Images."
            )
        with files.noting() as heard:
            source = open_paths.open(data, **options)
        return source, heard
    if options:
        raise ConfigError(
            f"{next(iter(options))} is not an option of check, and the source is already open. "
            "Give a source's options where it is made."
        )
    return data, []


def _check_options(limit: Any, progress: Any) -> None:
    validate.integer("limit", limit, 1)
    advancing(progress, 0)  # refuses it before the source is opened


def _checked(
    run: Runner,
    source: Source,
    heard: Sequence[str],
    limit: int,
    job_samples: int,
    progress: Progress | None,
) -> Report:
    count, merger = len(source), _Merger(source, limit)
    advance = advancing(progress, count)
    files.report(source, heard, merger.problems)
    jobs = (range(at, min(at + job_samples, count)) for at in range(0, count, job_samples))
    with contextlib.closing(run(functools.partial(examine, source, limit), jobs)) as results:
        for examined in results:
            merger.add(examined)
            advance(len(examined.samples))
    return merger.finish()


class _Merger:
    """Holds 16 bytes for each sample."""

    def __init__(self, source: Source, limit: int) -> None:
        self.problems = Problems(limit)
        self._source, self._totals = source, Totals()
        self._digests, self._marks = np.zeros(len(source), np.uint64), np.zeros(len(source))
        parts = files.parts_of(source)
        self._starts = np.array([0, *accumulate(map(len, parts))])
        self._coverages = [
            Coverage(part) if isinstance(part, RecordIO) and _reads_as_stored(part) else None
            for part in parts
        ]

    def add(self, examined: Examined) -> None:
        start, stop = examined.samples.start, examined.samples.stop
        self.problems.merge(examined.problems)
        self._totals.merge(examined.totals)
        self._digests[start:stop], self._marks[start:stop] = examined.digests, examined.marks
        first, last = self._starts.searchsorted([start, stop - 1], "right") - 1
        for part in range(first, last + 1):
            if coverage := self._coverages[part]:
                origin, end = self._starts[part : part + 2].tolist()
                low, high = max(start, origin), min(stop, end)
                lengths = examined.lengths[low - start : high - start]
                coverage.add(range(low - origin, high - origin), lengths)

    def finish(self) -> Report:
        source, kind, copies = self._source, self._totals.census.kind, 0
        for coverage in filter(None, self._coverages):
            coverage.report(self.problems)
        classes = self._class_counts(kind)
        # Verification pairs are drawn from one pool of images, each many times.
        if not isinstance(source, FacePairs):
            text = self._label_text if kind in ("class", "float") else None
            copies = _report_duplicates(source, self._digests, self._marks, text, self.problems)
        bad = len(source) - int(np.count_nonzero(self._digests))
        return Report(source, self.problems, self._totals, classes, bad, copies)

    def _class_counts(self, kind: str | None) -> list[ClassCount]:
        census, names = self._totals.census, self._source.classes
        counts, images = dict(census.objects), census.images
        if kind in ("class", "float"):
            labels = self._marks[self._digests != 0]
            labels.sort()
            starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
            values, totals = labels[starts], np.diff(starts, append=len(labels))
            del labels
            for odd, reason in unusual(values, totals, kind, names is not None):
                self._report_labels(odd, reason)
            if kind == "class":
                counts = dict(zip(map(int, values.tolist()), totals.tolist(), strict=True))
        if kind in ("class", "boxes", "mask") and names is not None and len(names) <= _MAX_NAMED:
            counts = dict.fromkeys(range(len(names)), 0) | counts
        return [
            ClassCount(label, self._name(label), count, images[label] if kind == "boxes" else count)
            for label, count in sorted(counts.items())
        ]

    def _report_labels(self, values: Any, reason: str) -> None:
        marks, where = self._marks, self._source._location
        indices = np.flatnonzero(np.isin(marks, values) & (self._digests != 0))
        found = (
            of_sample("odd_label", f"its label, {marks[n]:.9g}, {reason}", n, where(n))
            for n in map(int, indices)
        )
        self.problems.add_some("odd_label", len(indices), found)

    def _name(self, label: int) -> str:
        names = self._source.classes
        return str(names[label] if names is not None and 0 <= label < len(names) else label)

    def _label_text(self, mark: float) -> str:
        is_class = self._totals.census.kind == "class"
        return self._name(int(mark)) if is_class else f"{mark:.9g}"


def _reads_as_stored(source: Source) -> bool:
    return not (source._runs_user_code() or source._decodes_itself())


def _report_duplicates(
    source: Source,
    digests: NDArray[np.uint64],
    marks: NDArray[np.float64],
    label_text: Callable[[float], str] | None,
    problems: Problems,
) -> int:
    """Adds a problem for each image that comes several times. Returns the number of copies."""
    members = _repeated(digests)
    if not len(members):
        return 0
    members = members[np.argsort(digests[members], kind="stable")]
    ordered, bits = digests[members], marks[members].view(np.int64)
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    stops = np.append(starts[1:], len(members))
    differs = np.minimum.reduceat(bits, starts) != np.maximum.reduceat(bits, starts)

    def problem(kind: str, group: int) -> Problem:
        first, *copies = members[starts[group] : stops[group]].tolist()
        shown = copies
        if kind == "conflict":
            shown = sorted(copies, key=lambda copy: bool(marks[copy] == marks[first]))
        places = [location_text(copy, source._location(copy)) for copy in shown[:_NAMED]]
        reason = "the same image is also in"
        if kind == "conflict" and label_text:
            reason = f"its label is {label_text(marks[first])}, but the same image is labelled"
            places = [f"{label_text(marks[n])} in {p}" for n, p in zip(shown, places, strict=False)]
        elif kind == "conflict":
            reason = "the same image has other labels in"
        places += [f"and {len(copies) - _NAMED:,} more"] * (len(copies) > _NAMED)
        reason = f"{reason} {'; '.join(places)}"
        return of_sample(kind, reason, first, source._location(first), copies=tuple(copies))

    for kind, groups in (("conflict", differs), ("duplicate", ~differs)):
        chosen = np.flatnonzero(groups)
        chosen = chosen[np.argsort(members[starts[chosen]])]
        problems.add_some(kind, len(chosen), (problem(kind, group) for group in chosen.data))
    return len(members) - len(starts)


def _repeated(digests: NDArray[np.uint64]) -> NDArray[np.intp]:
    """The positions whose digest comes more than once. 0 stands for no image."""
    ordered = np.sort(digests)
    values = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    del ordered
    if not len(values := values[values != 0]):
        return np.empty(0, np.intp)
    found = []
    for start in range(0, len(digests), _AT_ONCE):
        part = digests[start : start + _AT_ONCE]
        found.append(
            start + np.flatnonzero(values[values.searchsorted(part) % len(values)] == part)
        )
    return np.concatenate(found)
