"""`rf.check`: checks the samples range by range, and merges the results into a report."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._core.ranks import usable_cores
from recfeed._core.threads import Progress, Runner, advancing, on_threads
from recfeed._sources import open_paths, splits
from recfeed._sources.base import Source
from recfeed._sources.face_pairs import FacePairs
from recfeed._sources.issues import location_text
from recfeed._sources.recordio.source import RecordIO
from recfeed._tools.check import class_lists, files
from recfeed._tools.check.files import Coverage
from recfeed._tools.check.problems import LIMIT, Problem, ProblemList, of_sample
from recfeed._tools.check.report import ClassCount, Report
from recfeed._tools.check.samples import RangeResult, Totals, check_range
from recfeed._tools.check.targets import unusual_labels

_JOB_SAMPLES = 256
_MAX_CLASSES = 100_000  # with more classes than this, only those that have samples are listed
_DIGESTS_AT_ONCE = 1 << 20
_COPIES_SHOWN = 3  # in the message about a duplicate


class OpenedSource(NamedTuple):
    source: Source
    warnings: list[str]  # that opening it gave
    problems: Sequence[Problem] = ()  # of the paths as a whole


def check(
    source: Any,
    *,
    workers: int | None = None,
    limit: int = LIMIT,
    progress: Progress | None = None,
    **options: Any,
) -> Report:
    """Read every sample, and report everything that is wrong with the data. Nothing is changed.

    An error is something that a loader would refuse, such as a cut JPEG or an unreadable label. If
    there is none, only your steps or your own code can fail on a sample. A warning is something
    that a loader would repair, leave out or let through, such as an overhanging box or a duplicate.
    Check a training and a validation set together to find the images that are in both.

    Duplicates are images with the same bytes, so a resized copy is not found. A changed label or
    pixel that breaks nothing is found only if `recfeed index` has saved checksums. Of a subset only
    the samples are checked, and not the files around them. Data that cannot be opened at all
    raises, as it does in `rf.open`.

    Args:
        source: An `rf.Source`, or anything that `rf.open` takes. All splits are checked unless
            `split` names one.
        workers: The number of threads, by default one for each usable core. With 0, or with a
            source that runs the user's code, the calling thread does the work.
        limit: The most problems of one kind to list. All problems are counted.
        progress: A function that is called with the number of samples done and their total.
        options: Options for `rf.open`, if `source` is not open yet.

    Returns:
        A report, which `print` or a notebook shows. `ok` says whether there is no error, and
        `problems` lists each problem with its `severity`, `kind`, `index`, `path` and `reason`.
        `counts`, `classes` and `sizes` hold totals. `html()` gives a page with thumbnails, and
        `as_dict()` what `recfeed check --json` prints.

    Example:
        >>> rf.check("recfeed-demo/photos").ok
        True
        >>> report = rf.check(rf.Images([b"not an image"]))
        >>> [(problem.severity, problem.kind, problem.index) for problem in report.problems]
        [('error', 'decode', 0)]
    """
    count = usable_cores() if workers is None else validate.integer("workers", workers, 0)
    _check_options(limit, progress)
    return check_locally(open_source(source, options), count, limit, progress)


def check_locally(
    opened: OpenedSource, workers: int, limit: int, progress: Progress | None
) -> Report:
    # The user's code was not written for threads.
    if not _reads_as_stored(opened.source):
        workers = 0
    share = -(-len(opened.source) // (8 * max(workers, 1)))
    run = functools.partial(on_threads, workers=workers)
    return _check_ranges(run, opened, limit, max(min(share, _JOB_SAMPLES), 1), progress)


def check_by(
    run: Runner,
    data: Any,
    options: Mapping[str, Any],
    *,
    limit: int = LIMIT,
    job_samples: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Like `check`, but `run` executes the jobs, each a range of `job_samples` samples."""
    _check_options(limit, progress)
    return _check_ranges(
        run, open_source(data, options), limit, job_samples or _JOB_SAMPLES, progress
    )


def open_source(data: Any, options: Mapping[str, Any]) -> OpenedSource:
    if not isinstance(data, Source):
        is_known = isinstance(data, (str, bytes, list, tuple)) or open_paths.is_table(data)
        if hasattr(data, "__getitem__") and not is_known:
            raise ConfigError(
                f"check takes an rf.Source, a table or paths, not a {type(data).__name__}. "
                "For a column of paths or images, use rf.Images."
            )
        with splits.all_by_default():
            return _open_paths(list(data) if isinstance(data, Iterator) else data, options)
    if options:
        raise ConfigError(
            f"{next(iter(options))} is not an option of check, and the source is already open. "
            "Give a source's options where it is made."
        )
    return OpenedSource(data, [])


def _open_paths(data: Any, options: Mapping[str, Any]) -> OpenedSource:
    with files.collecting_warnings():
        lists = {} if open_paths.is_table(data) else class_lists.own_classes(data, options)
    with files.collecting_warnings() as open_warnings:
        source = open_paths.open(data, **options)
    return OpenedSource(source, open_warnings, class_lists.differences(lists))


def _check_options(limit: int, progress: Progress | None) -> None:
    validate.integer("limit", limit, 1)
    advancing(progress, 0)  # refuses a bad `progress` before the source is opened


def _check_ranges(
    run: Runner, opened: OpenedSource, limit: int, job_samples: int, progress: Progress | None
) -> Report:
    source, open_warnings, differences = opened
    count, builder = len(source), _ReportBuilder(source, limit)
    advance = advancing(progress, count)
    files.report_files(source, open_warnings, builder.problems)
    builder.problems.add_some("classes", len(differences), differences)
    jobs = (range(at, min(at + job_samples, count)) for at in range(0, count, job_samples))
    with contextlib.closing(run(functools.partial(check_range, source, limit), jobs)) as results:
        for result in results:
            builder.add(result)
            advance(len(result.samples))
    return builder.finish()


class _ReportBuilder:
    """Merges the results of all ranges. It holds 16 bytes for each sample."""

    def __init__(self, source: Source, limit: int) -> None:
        self.problems = ProblemList(limit)
        self._source, self._totals = source, Totals()
        self._digests, self._label_codes = np.zeros(len(source), np.uint64), np.zeros(len(source))
        parts = files.parts_of(source)
        self._starts = np.array([0, *accumulate(map(len, parts))])
        self._coverages = [
            Coverage(part) if isinstance(part, RecordIO) and _reads_as_stored(part) else None
            for part in parts
        ]

    def add(self, result: RangeResult) -> None:
        start, stop = result.samples.start, result.samples.stop
        self.problems.merge(result.problems)
        self._totals.merge(result.totals)
        self._digests[start:stop], self._label_codes[start:stop] = (
            result.digests,
            result.label_codes,
        )
        first, last = self._starts.searchsorted([start, stop - 1], "right") - 1
        for part in range(first, last + 1):
            if coverage := self._coverages[part]:
                origin, end = self._starts[part : part + 2].tolist()
                low, high = max(start, origin), min(stop, end)
                lengths = result.lengths[low - start : high - start]
                coverage.add(range(low - origin, high - origin), lengths)

    def finish(self) -> Report:
        source, kind, copies = self._source, self._totals.target_counts.kind, 0
        for coverage in filter(None, self._coverages):
            coverage.report(self.problems)
        if kind == "class" and ((self._label_codes == -1) | (self._digests == 0)).all():
            self._totals.target_counts.kinds.clear()  # the set has no labels
            kind = None
        classes = self._class_counts(kind)
        # Verification pairs are drawn from one pool of images, each many times.
        if not isinstance(source, FacePairs):
            text = self._label_text if kind in ("class", "float") else None
            copies = _report_duplicates(
                source, self._digests, self._label_codes, text, self.problems
            )
        bad = len(source) - int(np.count_nonzero(self._digests))
        return Report(source, self.problems, self._totals, classes, bad, copies)

    def _class_counts(self, kind: str | None) -> list[ClassCount]:
        target_counts, names = self._totals.target_counts, self._source.classes
        counts, images = dict(target_counts.objects), target_counts.images
        if kind in ("class", "float"):
            labels = self._label_codes[self._digests != 0]
            labels.sort()
            starts = np.flatnonzero(np.append(True, labels[1:] != labels[:-1]))
            values, totals = labels[starts], np.diff(starts, append=len(labels))
            del labels
            if kind == "class" and names is not None:  # -1 is then a sample with no label
                values, totals = values[values != -1], totals[values != -1]
            for odd, reason in unusual_labels(values, totals, kind, names is not None):
                self._report_labels(odd, reason)
            if kind == "class":
                counts = dict(zip(map(int, values.tolist()), totals.tolist(), strict=True))
        if kind in ("class", "boxes", "mask") and names is not None and len(names) <= _MAX_CLASSES:
            counts = dict.fromkeys(range(len(names)), 0) | counts
        return [
            ClassCount(label, self._name(label), count, images[label] if kind == "boxes" else count)
            for label, count in sorted(counts.items())
        ]

    def _report_labels(self, values: NDArray[np.float64], reason: str) -> None:
        label_codes, where = self._label_codes, self._source._location
        indices = np.flatnonzero(np.isin(label_codes, values) & (self._digests != 0))
        found = (
            of_sample("odd_label", f"its label, {label_codes[n]:.9g}, {reason}", n, where(n))
            for n in map(int, indices)
        )
        self.problems.add_some("odd_label", len(indices), found)

    def _name(self, label: int) -> str:
        names = self._source.classes
        return str(names[label] if names is not None and 0 <= label < len(names) else label)

    def _label_text(self, code: float) -> str:
        is_class = self._totals.target_counts.kind == "class"
        if is_class and code == -1:
            return "none"
        return self._name(int(code)) if is_class else f"{code:.9g}"


def _reads_as_stored(source: Source) -> bool:
    return not (source._runs_user_code() or source._decodes_itself())


def _report_duplicates(
    source: Source,
    digests: NDArray[np.uint64],
    label_codes: NDArray[np.float64],
    label_text: Callable[[float], str] | None,
    problems: ProblemList,
) -> int:
    """Add a problem for each image whose bytes occur several times. Return the number of copies."""
    members = _repeated(digests)
    if not len(members):
        return 0
    members = members[np.argsort(digests[members], kind="stable")]
    ordered, bits = digests[members], label_codes[members].view(np.int64)
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    stops = np.append(starts[1:], len(members))
    differs = np.minimum.reduceat(bits, starts) != np.maximum.reduceat(bits, starts)

    def problem(kind: str, group: int) -> Problem:
        first, *copies = members[starts[group] : stops[group]].tolist()
        shown = copies
        if kind == "conflict":
            shown = sorted(copies, key=lambda copy: bool(label_codes[copy] == label_codes[first]))
        places = [location_text(copy, source._location(copy)) for copy in shown[:_COPIES_SHOWN]]
        reason = "the same image is also in"
        if kind == "conflict" and label_text:
            reason = (
                f"its label is {label_text(label_codes[first])}, but the same image is labelled"
            )
            places = [
                f"{label_text(label_codes[n])} in {p}" for n, p in zip(shown, places, strict=False)
            ]
        elif kind == "conflict":
            reason = "the same image has other labels in"
        places += [f"and {len(copies) - _COPIES_SHOWN:,} more"] * (len(copies) > _COPIES_SHOWN)
        reason = f"{reason} {'; '.join(places)}"
        return of_sample(kind, reason, first, source._location(first), copies=tuple(copies))

    for kind, groups in (("conflict", differs), ("duplicate", ~differs)):
        chosen = np.flatnonzero(groups)
        chosen = chosen[np.argsort(members[starts[chosen]])]
        problems.add_some(kind, len(chosen), (problem(kind, group) for group in chosen.data))
    return len(members) - len(starts)


def _repeated(digests: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return the positions whose digest occurs more than once. A digest of 0 means no image."""
    ordered = np.sort(digests)
    values = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    del ordered
    if not len(values := values[values != 0]):
        return np.empty(0, np.intp)
    found = []
    for start in range(0, len(digests), _DIGESTS_AT_ONCE):
        part = digests[start : start + _DIGESTS_AT_ONCE]
        found.append(
            start + np.flatnonzero(values[values.searchsorted(part) % len(values)] == part)
        )
    return np.concatenate(found)
