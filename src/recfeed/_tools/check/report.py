"""What `rf.check` returns."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

from recfeed._sources.base import Source
from recfeed._tools.check import page, summary
from recfeed._tools.check.problems import KINDS, Problems, as_dict
from recfeed._tools.check.samples import Totals


class ClassCount(NamedTuple):
    """`total` counts boxes where the targets are boxes, and otherwise samples."""

    label: int
    name: str
    total: int
    samples: int


class Report:
    """`print` shows it, and so does a notebook. Counts and sizes are of the sound samples.

    Attributes:
        ok: whether a loader would take every sample. There may be warnings.
        samples: how many the source has.
        bad: how many of them a loader would refuse.
        problems: the errors and then the warnings, by kind.
        counts: the number of problems of each kind that was found, listed or not.
        classes: `(label, name, total, samples)` for each class.
        sizes: how many images have each (height, width).
    """

    def __init__(
        self,
        source: Source,
        problems: Problems,
        totals: Totals,
        classes: list[ClassCount],
        bad: int,
        copies: int,
    ) -> None:
        self.samples = len(source)
        self.bad = bad
        self.problems = problems.listed()
        self.counts = {kind: problems.counts[kind] for kind in KINDS if problems.counts[kind]}
        self.ok = not any(KINDS[kind].is_error for kind in self.counts)
        self.classes = classes
        self.sizes = dict(totals.sizes.most_common())
        self._source, self._totals, self._copies = source, totals, copies

    def as_dict(self) -> dict[str, Any]:
        """All of it, as plain JSON."""
        return {**self._facts(), "problems": list(map(as_dict, self.problems))}

    def html(self) -> str:
        """A page in one file. The thumbnails are read from the source now."""
        return page.document(self._facts(), self.problems, self._source)

    def __str__(self) -> str:
        return "\n".join(text for _, text in self._lines())

    def __repr__(self) -> str:
        return f"<Report: {summary.verdict(self._facts())}>"

    def __bool__(self) -> bool:
        return self.ok

    def _repr_html_(self) -> str:
        return page.fragment(self._facts(), self.problems, self._source)

    def _lines(self) -> list[tuple[str, str]]:
        return summary.lines(self._facts(), self.problems)

    def _respelt(self, respell: Callable[[str], str]) -> Report:
        """A copy whose advice is in another's terms."""
        other = copy.copy(self)
        other.problems = [dataclasses.replace(p, reason=respell(p.reason)) for p in self.problems]
        return other

    def _facts(self) -> dict[str, Any]:
        totals, census = self._totals, self._totals.census
        has_boxes = census.kind == "boxes"
        return {
            "ok": self.ok,
            "data": summary.title_of(self._source),
            "samples": self.samples,
            "bad": self.bad,
            "copies": self._copies,
            "counts": dict(self.counts),
            "labels": census.kind,
            "classes": [counted._asdict() for counted in self.classes],
            "boxes": sum(census.objects.values()) if has_boxes else None,
            "without_boxes": census.without_boxes if has_boxes else None,
            "box_sides": [
                {"from": top // 2, "to": top, "boxes": n} for top, n in sorted(census.sides.items())
            ],
            "formats": dict(totals.formats.most_common()),
            "image_bytes": totals.image_bytes,
            "sizes": [{"height": h, "width": w, "samples": n} for (h, w), n in self.sizes.items()],
        }
