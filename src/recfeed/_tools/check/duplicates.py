"""Finds the samples whose images have the same bytes."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from recfeed._sources.base import Source
from recfeed._sources.location import location_text
from recfeed._tools.check.problems import Problem, Problems, of_sample

_AT_ONCE = 1 << 20
_NAMED = 3  # copies in a message


def report(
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
