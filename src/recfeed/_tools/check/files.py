"""Problems of whole files: bad lines, stale indexes, and bytes that no sample covers."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import DataWarning, printable
from recfeed._core.text import counted
from recfeed._sources import issues
from recfeed._sources.base import Source
from recfeed._sources.files import Paths
from recfeed._sources.joined import Joined
from recfeed._sources.recordio import rec
from recfeed._sources.recordio.image_list import ImageList
from recfeed._sources.recordio.source import RecordIO
from recfeed._sources.stored import StoredSource
from recfeed._tools.check.frames import HEADER_BYTES, RecordSpans, find_records
from recfeed._tools.check.problems import Problem, ProblemList

_NEAR_BYTES = 1 << 18  # gaps closer than this are searched in one go
_REPAIR = "`recfeed repair` writes a set"


@contextlib.contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Let a source open despite bad lines. Its data warnings go into the list and are not shown."""
    open_warnings: list[str] = []
    with warnings.catch_warnings(record=True) as caught, issues.tolerant():
        warnings.simplefilter("always", DataWarning)
        yield open_warnings
    for warning in caught:
        if issubclass(warning.category, DataWarning):
            open_warnings.append(str(warning.message))
        else:
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )


def parts_of(source: Source) -> Sequence[Source]:
    return source._parts if isinstance(source, Joined) else [source]


def by_file(messages: Iterable[str], paths: Iterable[str]) -> dict[str | None, list[str]]:
    """Group messages by the one of `paths` that each names, or under None. It takes linear time."""
    shown = {printable(path): path for path in paths}
    lengths = sorted({len(name) for name in shown}, reverse=True)
    groups: dict[str | None, list[str]] = {}
    for text in messages:
        starts = [0, *(at + 1 for at, char in enumerate(text) if char == " ")]
        pieces = (text[start : start + length] for start in starts for length in lengths)
        groups.setdefault(next(filter(None, map(shown.get, pieces)), None), []).append(text)
    return groups


def report_files(source: Source, open_warnings: Sequence[str], problems: ProblemList) -> None:
    """Add the problems that opening found. `open_warnings` is empty if the user opened it."""
    parts = dict.fromkeys(parts_of(source))
    pieces = [piece for part in parts if isinstance(part, StoredSource) for piece in part._apart()]
    unused = {path: piece for piece in pieces if (path := piece._seek_path) and not piece._seek}
    # The warnings about an index say less than `Coverage` will.
    indexes = [part._index_path for part in parts if isinstance(part, RecordIO)]
    warned = by_file(dict.fromkeys(open_warnings), [*unused, *filter(None, indexes)])
    for part in parts:
        # A bad line stops a loader. A bad entry of an annotation file is only left out.
        bad = "line" if isinstance(part, (RecordIO, ImageList)) else "stray"
        for issue in getattr(part, "_issues", ()):
            kind = bad if issue.kind == "bad" else issue.kind
            problems.add(Problem(kind, issue.text, path=issue.path, place=issue.place))
        if isinstance(part, RecordIO) and part._index_path is not None:
            _report_index(part, problems)
    for piece in pieces:
        if isinstance(paths := getattr(piece, "_files", None), Paths) and paths.zipped:
            for row in paths.zipped.damaged_rows():
                reason = "it differs from its checksum in the zip. Copy the zip again"
                problems.add(Problem("suspect", reason, path=paths.shown(row)))
    for path, piece in unused.items():
        if path in warned or piece._storage.exists(path):
            usual = "it is stale or damaged, and is not used. Run `recfeed index` again"
            reason = warned.get(path, [usual])[0].replace(printable(path), "it", 1)
            problems.add(Problem("seek", reason, path=path))
    for text in warned.get(None, ()):
        problems.add(Problem("other", text))


def _report_index(source: RecordIO, problems: ProblemList) -> None:
    path, index = source._index_path, source._index
    if source._is_scanned:
        reason = (
            f"it is stale: its entries do not point at the records of {source._path}, so those "
            "are found by a scan. Remove it, or have `recfeed repair` write a new set"
        )
        problems.add(Problem("index", reason, path=path))
        return
    keys = np.concatenate([numbers for numbers, _ in index.pieces()])
    keys.sort()
    repeated = np.unique(keys[1:][keys[1:] == keys[:-1]])
    reason = "the key comes more than once. Each is loaded, but MXNet would give only the last"
    found = (Problem("index", reason, path=path, key=int(k), place=f"key {k}") for k in repeated)
    problems.add_some("index", len(repeated), found)


class Coverage:
    """Accounts for each byte of a `.rec`. Bytes that no sample covers are unlisted or damaged.

    It takes each sample's length as the sample is read, so a valid file needs no second pass.
    """

    def __init__(self, source: RecordIO) -> None:
        self._source = source
        self._starts: list[NDArray[np.int64]] = []  # of the runs of valid records
        self._ends: list[NDArray[np.int64]] = []

    def add(self, rows: range, lengths: NDArray[np.uint32]) -> None:
        """Cover the records of `rows`. `lengths` has each payload's length, or 0 if it is bad."""
        offsets = self._source._index.offsets_at(np.arange(rows.start, rows.stop))
        self._cover(offsets[lengths > 0], lengths[lengths > 0].astype(np.int64))

    def report(self, problems: ProblemList) -> None:
        source, file = self._source, self._source._file
        hidden = source._bookkeeping.offsets
        heads = rec.heads(file, hidden)
        lengths = (heads["frame"] & rec.MAX_PAYLOAD_BYTES).astype(np.int64)
        is_bare = (rec.body_bytes(heads) == 0) & (hidden + HEADER_BYTES + lengths <= file.size)
        self._cover(hidden[is_bare], lengths[is_bare])
        for offset in hidden[hidden >= file.size].tolist():
            reason = "the file ends before this bookkeeping record of the face set"
            problems.add(Problem("index", reason, path=file.path, offset=offset))
        if not len((gaps := self._gaps())[0]):
            return
        samples = np.sort(source._index.offsets_at(np.arange(len(source._index))))
        listed = np.sort(np.append(samples, hidden)) if len(hidden) else samples
        unlisted = 0
        for start, stop in _search_ranges(*gaps, listed):
            found = find_records(file, start, stop)
            left_out = found[~_among(found.offsets, listed)]
            unlisted += len(left_out)
            for problem in self._left_out(left_out):
                problems.add(problem)
            for first, end in found.gaps(start, stop):
                # A gap that is just one unreadable sample was reported with that sample.
                is_reported = _among(np.array([first]), samples)[0] and (
                    end == file.size or _among(np.array([end]), listed)[0]
                )
                if not is_reported:
                    reason = f"no whole record lies there. {_REPAIR} without them"
                    problems.add(Problem("framing", reason, path=file.path, offset=first, end=end))
        if unlisted and not source._is_scanned and not problems.counts["read"]:
            reason = (
                f"it lists {len(listed)} of the {len(listed) + unlisted} records in {file.path}. "
                "Remove it to read them all"
            )
            problems.add(Problem("index", reason, path=source._index_path))

    def _cover(self, offsets: NDArray[np.int64], lengths: NDArray[np.int64]) -> None:
        # A split record is a little longer than this. Searching its small gap finds no problem.
        records = RecordSpans(offsets, offsets + HEADER_BYTES + (lengths + 3 & ~3))
        is_break = records.offsets[1:] != records.ends[:-1]
        self._starts.append(np.append(offsets[:1], offsets[1:][is_break]))
        self._ends.append(np.append(records.ends[:-1][is_break], records.ends[-1:]))

    def _gaps(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        # Sorting the starts and the ends separately does not change the union of the runs.
        stops = np.sort(np.concatenate([*self._starts, [self._source._file.size]]))
        starts = np.sort(np.concatenate([[0], *self._ends]))
        return starts[starts < stops], stops[starts < stops]

    def _left_out(self, records: RecordSpans) -> Iterator[Problem]:
        source = self._source
        if source._is_scanned:
            why = "which a loader does not find after the damage"
        else:
            why = f"at which no line of {source._index_path} points"
        for run in records.runs():
            reason = f"they hold {counted(len(run), 'whole record')}, {why}. {_REPAIR} with them"
            start, end = int(records.offsets[run[0]]), int(records.ends[run[-1]])
            yield Problem("unlisted", reason, path=source._file.path, offset=start, end=end)


def _search_ranges(
    starts: NDArray[np.int64], stops: NDArray[np.int64], listed: NDArray[np.int64]
) -> Iterator[tuple[int, int]]:
    """Widen each gap to include the record before it, and join gaps that are close together."""
    before = listed.searchsorted(starts) - 1
    starts = np.where(before < 0, 0, listed[before])
    is_far = starts[1:] - stops[:-1] > _NEAR_BYTES
    firsts, lasts = starts[np.append(True, is_far)], stops[np.append(is_far, True)]
    return zip(firsts.tolist(), lasts.tolist(), strict=True)


def _among(values: NDArray[np.int64], ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    is_there: NDArray[np.bool_] = ordered[ordered.searchsorted(values) % len(ordered)] == values
    return is_there
