"""The objects of every sample of a source in one ragged table, and the words for their repairs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core._native import IssueKind
from recfeed._core.instances import PLAIN, InstanceLayout, split_objects
from recfeed._core.targets import Boxes
from recfeed._core.text import counted
from recfeed._sources.chunk import HEAD_BYTES, WHOLE
from recfeed._sources.columns import Column, CoreIssue
from recfeed._sources.issues import Issue, summarise
from recfeed._sources.objects import CROWD, DIFFICULT, MUST_SCALE, Objects
from recfeed._sources.recordio.catalogue import SPREAD, spread
from recfeed._sources.rotation import rotation_issue
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings

_CLIPPED, _DROPPED = 1, 2  # as `_native.repairs_of` gives them


@dataclass(eq=False)
class ObjectTable(Column):
    """The boxes as their annotations store them. The core fits them to each image on reading it."""

    kind = "objects"

    objects: Objects
    sizes: NDArray[np.int32]  # each sample's declared (height, width), or 0
    files: Strings | str | None  # each sample's annotation file, or the one for all
    place_of: Callable[[int], str]  # a box's mark in words
    problems: dict[int, list[Issue]] = field(default_factory=dict)  # by the sample they spoil
    fractions: bool = False  # of the upright picture, which is YOLO's way
    layout: InstanceLayout = PLAIN
    words: NDArray[np.uint32] = field(
        default_factory=lambda: np.empty(0, np.uint32)
    )  # of instances

    def __post_init__(self) -> None:
        images = self.objects.images
        if (images[1:] < images[:-1]).any():
            self.objects = self.objects.take(np.argsort(images, kind="stable"))
        self._bounds = np.searchsorted(self.objects.images, np.arange(len(self.sizes) + 1))
        self._told = False

    def __len__(self) -> int:
        return len(self.sizes)

    def decode(self, values: _native.Values) -> list[Boxes]:
        return split_objects(values, self.layout)

    def describe(self, row: int, found: CoreIssue) -> Sequence[Issue]:
        # With figures, it is the core that found the fault: a size that settles nothing.
        if found.kind is IssueKind.bad_annotation and not found.figures[0]:
            return self.problems[row]
        return [box_issue(found, *self._origin(row, found.box if found.box >= 0 else None))]

    def _to_native(self) -> _native.Column:
        _, xyxy, labels, flags, _, spans = self.objects
        return _native.object_column(
            np.ascontiguousarray(self._bounds, np.int64),
            np.ascontiguousarray(xyxy, np.float32),
            np.ascontiguousarray(labels, np.int32),
            np.ascontiguousarray(flags, np.uint8),
            np.ascontiguousarray(self.sizes, np.int32),
            np.array(sorted(self.problems), np.int64),
            self.fractions,
            self._told,
            self.layout.native(),
            self.words,
            np.ascontiguousarray(spans, np.int64),
        )

    def renumber(self, numbers: list[int]) -> None:
        """Class `n` becomes `numbers[n]`."""
        self.objects = self.objects._replace(
            labels=np.array(numbers, np.int32)[self.objects.labels]
        )
        vars(self).pop("native", None)

    def spoil(self, sample: int, reason: str) -> None:
        """Make it a bad sample."""
        self.problems.setdefault(sample, []).append(Issue("bad", reason, *self._origin(sample, 0)))

    def scale_boxes(self, scale: bool) -> None:
        """Settle whether boxes are in pixels of the declared size, or of the image."""
        if scale:
            self.objects.flags[:] |= MUST_SCALE
        else:
            self.sizes = np.zeros_like(self.sizes)

    def tally(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Each valid sample's number of boxes; and their labels, `difficult` and `crowd`."""
        is_valid = np.ones(len(self.sizes), bool)
        is_valid[list(self.problems)] = False
        images, _, labels, flags, *_ = self.objects
        kept = is_valid[images] & ~self._judged()[1]
        counts = np.bincount(images[kept], minlength=len(is_valid))[is_valid]
        return counts, labels[kept], flags[kept] & DIFFICULT > 0, flags[kept] & CROWD > 0

    def report_repairs(self, name: str, source: StoredSource) -> None:
        """Boxes are judged by their declared size, and without one by a spread of the images."""
        has_size = (self.sizes.min(1) > 0) | self.fractions
        clipped, dropped = self._judged()
        images = self.objects.images
        unsized = np.flatnonzero(~has_size & (np.diff(self._bounds) > 0))
        rows = unsized[spread(len(unsized))].tolist()
        unseen = len(unsized) - len(rows)
        # A box may overhang only because the declared size is wrong, which its image shows.
        faulted = [] if self.fractions else np.unique(images[clipped | dropped]).tolist()
        if len(faulted) <= SPREAD and (faulted := [i for i in faulted if i not in self.problems]):
            rows = sorted(rows + faulted)
            clipped, dropped = (judged & ~np.isin(images, faulted) for judged in (clipped, dropped))
        seen = find_repairs(source, rows)
        counts = [
            int(judged.sum()) + sum(issue.kind == kind for _, issue in seen)
            for judged, kind in ((clipped, "clipped"), (dropped, "dropped"))
        ]
        if not any(counts):
            return
        if seen:
            origin = seen[0][1].path, seen[0][1].place
        else:
            row = int((clipped | dropped).argmax())
            origin = self._origin(int(images[row]), row - int(self._bounds[images[row]]))
        first = ", ".join(part for part in origin if part and part != name)
        report_repairs(
            name, counts[0], counts[1], first, len(has_size) - unseen if unseen else None
        )
        self._told = True
        vars(self).pop("native", None)

    def _judged(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Which boxes are clipped and which are dropped, by the sizes that are declared."""
        codes = _native.repairs_of(
            np.ascontiguousarray(self.objects.xyxy, np.float32),
            np.ascontiguousarray(self.objects.images, np.int32),
            np.ascontiguousarray(self.sizes, np.int32),
            self.fractions,
        )
        repairs = np.frombuffer(codes, np.uint8)
        return repairs == _CLIPPED, repairs == _DROPPED

    def _origin(self, index: int, box: int | None) -> tuple[str | None, str | None]:
        files = self.files
        path = (
            files[index].decode(errors="surrogateescape") if isinstance(files, Strings) else files
        )
        if box is None:
            return path, None
        return path, self.place_of(int(self.objects.marks[self._bounds[index] + box]))


_AT_ONCE = 32


def box_issue(found: CoreIssue, path: str | None, place: str | None) -> Issue:
    """Put the core's issue into words. `place` is that of the box, if any."""
    if found.kind in (IssueKind.size_differs, IssueKind.bad_annotation):
        height, width, image_height, image_width, is_scaled = map(int, found.figures[:5])
        text = (
            f"the annotation gives the size {width} wide by {height} high, but the image is "
            f"{image_width} by {image_height}"
        )
        if found.kind is IssueKind.bad_annotation:
            advice = (
                "which has other proportions. Pass scale_boxes=True if the image was stretched, "
                "or scale_boxes=False if the boxes are in its pixels"
            )
            return Issue("bad", f"{text}, {advice}", path)
        done = "are scaled to it" if is_scaled else "fit it, and are taken as its pixels"
        return Issue("size", f"{text}. The boxes {done}", path)
    if found.kind not in (IssueKind.clipped, IssueKind.dropped):
        return rotation_issue(found, path)
    *corners, high, wide = found.figures
    box = f"the box ({', '.join(f'{round(value, 2):g}' for value in corners)})"
    picture = f"the picture, which is {int(wide)} wide by {int(high)} high"
    if found.kind is IssueKind.dropped:
        return Issue("dropped", f"{box} has no area in {picture}. It is dropped", path, place)
    return Issue("clipped", f"{box} overhangs {picture}. It is clipped", path, place)


def find_repairs(source: StoredSource, rows: list[int]) -> list[tuple[int, Issue]]:
    """The repairs that those samples get, each with its sample."""
    found: dict[int, list[Issue]] = {}
    for limit, step in ((HEAD_BYTES, len(rows) or 1), (WHOLE, _AT_ONCE)):
        unread = []
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            chunk = source._stored(part, limit)
            unread += [part[slot] for slot in chunk.faults]
            found |= {part[slot]: issues for slot, issues in chunk.issues.items()}
        rows = unread
    return [(r, f) for r in sorted(found) for f in found[r] if f.kind in ("clipped", "dropped")]


def report_repairs(
    name: str, clipped: int, dropped: int, first: str, examined: int | None = None
) -> None:
    """`examined` is the number of samples that the counts are from, if that is not all."""
    done = [f"{counted(clipped, 'overhanging box', 'overhanging boxes')} clipped"] * bool(clipped)
    done += [f"{counted(dropped, 'empty box', 'empty boxes')} dropped"] * bool(dropped)
    extent = (
        "" if examined is None else f" in the {examined} samples examined, as any others will be"
    )
    summarise(
        f"{name} has {' and '.join(done)}{extent}. The first is in {first}. "
        "`recfeed check` lists them all."
    )
