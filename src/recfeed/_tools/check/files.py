"""What is wrong with a source's files as wholes, which opening them has seen."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from recfeed._core.errors import DataWarning, printable
from recfeed._sources import issues
from recfeed._sources.base import Source
from recfeed._sources.joined import Joined
from recfeed._sources.recordio.image_list import ImageList
from recfeed._sources.recordio.source import RecordIO
from recfeed._sources.stored import StoredSource
from recfeed._tools.check.problems import Problem, Problems


@contextlib.contextmanager
def noting() -> Iterator[list[str]]:
    """For opening a source past its bad lines. The list gets the warnings, which are not shown."""
    heard: list[str] = []
    with warnings.catch_warnings(record=True) as caught, issues.tolerant():
        warnings.simplefilter("always", DataWarning)
        yield heard
    for warning in caught:
        if issubclass(warning.category, DataWarning):
            heard.append(str(warning.message))
        else:
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )


def parts_of(source: Source) -> Sequence[Source]:
    return source._parts if isinstance(source, Joined) else [source]


def report(source: Source, heard: Sequence[str], problems: Problems) -> None:
    """`heard` are the warnings of opening, if check did that itself."""
    untold = list(dict.fromkeys(heard))
    for part in dict.fromkeys(parts_of(source)):
        # A bad line stops a loader. A bad entry of an annotation file is only left out.
        bad = "line" if isinstance(part, (RecordIO, ImageList)) else "stray"
        for issue in getattr(part, "_issues", ()):
            kind = bad if issue.kind == "bad" else issue.kind
            problems.add(Problem(kind, issue.text, path=issue.path, place=issue.place))
        if isinstance(part, RecordIO) and part._index_path is not None:
            # Those say less than `Coverage` does.
            untold = [text for text in untold if printable(part._index_path) not in text]
            _report_index(part, problems)
        for piece in part._apart() if isinstance(part, StoredSource) else ():
            if (path := piece._seek_path) and not piece._seek:
                told = [text for text in untold if text.startswith(printable(path))]
                untold = [text for text in untold if text not in told]
                if told or piece._storage.exists(path):
                    usual = "it is stale or damaged, and is not used. Run `recfeed index` again"
                    reason = told[0].replace(printable(path), "it", 1) if told else usual
                    problems.add(Problem("seek", reason, path=path))
    for text in untold:
        problems.add(Problem("other", text))


def _report_index(source: RecordIO, problems: Problems) -> None:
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
