"""The kinds of problem that a data set can have, one such problem, and a bounded list of them."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from recfeed._core.errors import printable, without_secrets
from recfeed._sources.issues import SampleLocation, location_text

LIMIT = 100_000  # the most problems of one kind that a report lists by default


class Kind(NamedTuple):
    is_error: bool
    title: str


# In the order of a report. A problem is an error exactly if a loader would refuse it.
KINDS = {
    "read": Kind(True, "Records or files that cannot be read"),
    "decode": Kind(True, "Images that cannot be decoded"),
    "label": Kind(True, "Bad labels"),
    "line": Kind(True, "Bad lines"),
    "framing": Kind(False, "Bytes that belong to no record"),
    "unlisted": Kind(False, "Records that are left out"),
    "index": Kind(False, "Faults of the index"),
    "seek": Kind(False, "Faults of the .seek file"),
    "suspect": Kind(False, "Images that decode, but seem damaged"),
    "classes": Kind(False, "Sets whose classes differ"),
    "conflict": Kind(False, "Duplicates whose labels differ"),
    "odd_label": Kind(False, "Labels unlike the others"),
    "size": Kind(False, "Annotations that give another size"),
    "dropped": Kind(False, "Empty boxes, which are dropped"),
    "clipped": Kind(False, "Overhanging boxes, which are clipped"),
    "exif": Kind(False, "Annotations of rotated images"),
    "stray": Kind(False, "Files and entries of no sample"),
    "duplicate": Kind(False, "Duplicates"),
    "other": Kind(False, "Other warnings"),
}


@dataclass(frozen=True, slots=True)
class Problem:
    """One problem. `str(problem)` says where and what. A field that does not apply is None.

    Attributes:
        kind: A name such as "decode" or "duplicate". docs/reference/command.md lists them all.
        reason: What is wrong, without the place.
        index: The sample's position in the source.
        path: The file that holds the sample, or else the file at fault.
        key: The sample's key in its `.idx` or `.lst`, or its row in a table.
        offset, end: The first byte of the sample's record, or the two ends of a range of bytes.
        annotation: The list that names the sample, or the label file that is at fault.
        place: The place within that file, such as "line 7".
        copies: The positions of the other samples that have the same image.
    """

    kind: str
    reason: str
    index: int | None = None
    path: str | None = None
    key: int | str | None = None
    offset: int | None = None
    end: int | None = None
    annotation: str | None = None
    place: str | None = None
    copies: tuple[int, ...] | None = None

    def __post_init__(self) -> None:
        for name in ("reason", "path", "annotation"):
            if text := getattr(self, name):
                object.__setattr__(self, name, without_secrets(text))

    @property
    def severity(self) -> str:
        """Either "error", which a loader refuses, or "warning"."""
        return "error" if KINDS[self.kind].is_error else "warning"

    def __str__(self) -> str:
        where = where_text(self)
        return f"{where}{': ' * bool(where)}{printable(self.reason).rstrip('.')}."


def of_sample(kind: str, reason: str, index: int, where: SampleLocation, **more: Any) -> Problem:
    if where.line and not more.get("annotation"):
        line = ", ".join(filter(None, (f"line {where.line[1]}", more.get("place"))))
        more |= {"annotation": where.line[0], "place": line}
    elif where.table:
        more |= {"annotation": where.table, "place": f"row {where.key}"}
    return Problem(kind, reason, index, where.path, where.key, where.offset, **more)


def where_text(problem: Problem) -> str:
    parts = [problem.path]
    if problem.index is not None:
        key = None if problem.place == f"row {problem.key}" else problem.key
        parts = [location_text(problem.index, SampleLocation(problem.path, key, problem.offset))]
    elif problem.offset is not None:
        span = f"bytes {problem.offset} to {problem.end}"
        parts.append(f"at byte {problem.offset}" if problem.end is None else span)
    if problem.annotation not in (None, problem.path):
        parts.append(f"in {problem.annotation}")
    return printable(", ".join(filter(None, [*parts, problem.place])))


def as_dict(problem: Problem) -> dict[str, Any]:
    fields = {field.name: getattr(problem, field.name) for field in dataclasses.fields(problem)}
    fields["copies"] = problem.copies and list(problem.copies)
    return {"severity": problem.severity, **fields, "message": str(problem)}


class ProblemList:
    """Counts all problems, and keeps the first `limit` of each kind."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.counts: Counter[str] = Counter()
        self._kept: dict[str, list[Problem]] = {}

    def add(self, problem: Problem) -> None:
        self.counts[problem.kind] += 1
        self._keep([problem])

    def room(self, kind: str) -> int:
        return self.limit - len(self._kept.get(kind, ()))

    def add_some(self, kind: str, count: int, first: Iterable[Problem]) -> None:
        """Count `count` problems, and take from `first` only as many as there is room for."""
        self.counts[kind] += count
        self._keep(problem for _, problem in zip(range(self.room(kind)), first, strict=False))

    def merge(self, other: ProblemList) -> None:
        self.counts.update(other.counts)
        self._keep(other.listed())

    def listed(self) -> list[Problem]:
        return [problem for kind in KINDS for problem in self._kept.get(kind, ())]

    def _keep(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            if self.room(problem.kind) > 0:
                self._kept.setdefault(problem.kind, []).append(problem)
