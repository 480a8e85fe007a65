"""The boxes of every sample of a source."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.ragged_boxes import RaggedBoxes
from recfeed._sources import repairs
from recfeed._sources.chunk import Chunk
from recfeed._sources.drawn import Drawn, judge
from recfeed._sources.issues import Issue
from recfeed._sources.objects import CROWD, DIFFICULT, Objects
from recfeed._sources.pending import Pending
from recfeed._sources.recordio.catalogue import SPREAD, spread
from recfeed._sources.strings import Strings

_AT_ONCE = 1 << 20  # boxes, which bounds the memory of judging them


@dataclass
class BoxTable:
    objects: Objects
    sizes: NDArray[np.int32]  # each sample's declared (height, width), or 0
    files: Strings | str | None  # each sample's annotation file, or the one for all
    place_of: Callable[[int], str]  # a box's mark in words
    problems: dict[int, list[Issue]] = field(default_factory=dict)  # by the sample they spoil
    fractions: bool = False  # of the upright picture, which is YOLO's way

    def __post_init__(self) -> None:
        images = self.objects.images
        if (images[1:] < images[:-1]).any():
            self.objects = self.objects.take(np.argsort(images, kind="stable"))
        self._bounds = np.searchsorted(self.objects.images, np.arange(len(self.sizes) + 1))
        self._has_size = (self.sizes.min(1) > 0) | self.fractions
        self._told = False

    def pending(self, indices: list[int]) -> list[Pending]:
        return [_Entry(self, index) for index in indices]

    def drawn(self, index: int) -> Drawn:
        _, xyxy, labels, flags, _ = self.objects
        rows = slice(*self._bounds[index : index + 2].tolist())
        height, width = self.sizes[index].tolist()
        return Drawn(
            xyxy[rows],
            labels[rows],
            flags[rows],
            partial(self._origin, index),
            self.fractions,
            (height, width) if height and width else None,
            usually_upright=self.fractions,
            problems=self.problems.get(index, ()),
            told=self._told,
        )

    def plain(self, indices: list[int], sizes: NDArray[np.int64]) -> tuple[RaggedBoxes, list[int]]:
        """The boxes as they are stored, and the slots for which those will not do.

        `sizes` are the images' own, or zero.
        """
        samples = np.array(indices, np.int64)
        starts, declared = self._bounds[samples], self.sizes[samples]
        counts = self._bounds[samples + 1] - starts
        ends, slots = counts.cumsum(), np.arange(len(samples)).repeat(counts)
        rows = (starts + counts - ends)[slots] + np.arange(len(slots))
        _, xyxy, labels, flags, _ = self.objects
        xyxy, labels, flags = xyxy[rows], labels[rows].astype(np.int64), flags[rows]
        pixels = sizes[:, [1, 0, 1, 0]].astype(np.float32)[slots]
        is_inside = ((xyxy >= 0) & (xyxy <= (1 if self.fractions else pixels))).all(1)
        is_plain = ((sizes > 0) & ((declared == sizes) | (declared == 0))).all(1)
        is_plain[slots[~(is_inside & (xyxy[:, :2] < xyxy[:, 2:]).all(1))]] = False
        if self.problems:
            is_plain &= [index not in self.problems for index in indices]
        xyxy = xyxy * pixels if self.fractions else xyxy
        run = RaggedBoxes(xyxy, labels, flags & DIFFICULT > 0, flags & CROWD > 0, ends.tolist())
        return run, np.flatnonzero(~is_plain).tolist()

    def renumber(self, numbers: list[int]) -> None:
        """Class `n` becomes `numbers[n]`."""
        self.objects = self.objects._replace(
            labels=np.array(numbers, np.int32)[self.objects.labels]
        )

    def tally(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
        """Each sound sample's number of boxes; and their labels, `difficult` and `crowd`."""
        is_sound = np.ones(len(self.sizes), bool)
        is_sound[list(self.problems)] = False
        images, _, labels, flags, _ = self.objects
        kept = is_sound[images] & ~self._judged()[1]
        counts = np.bincount(images[kept], minlength=len(is_sound))[is_sound]
        return counts, labels[kept], flags[kept] & DIFFICULT > 0, flags[kept] & CROWD > 0

    def report_repairs(self, name: str, source: Any) -> None:
        """Boxes are judged by their declared size, and without one by a spread of the images."""
        has_size = self._has_size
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
        seen = repairs.find(source, rows)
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
        repairs.report(
            name, counts[0], counts[1], first, len(has_size) - unseen if unseen else None
        )
        self._told = True

    def _judged(self) -> NDArray[np.bool_]:
        """Which boxes are clipped, and which are dropped."""
        verdicts = np.zeros((2, len(self.objects.images)), bool)
        for start in range(0, verdicts.shape[1], _AT_ONCE):
            rows = slice(start, start + _AT_ONCE)
            images = self.objects.images[rows]
            sizes = self.sizes[images][:, [1, 0, 1, 0]].astype(np.float32)
            xyxy = self.objects.xyxy[rows]
            _, clipped, empty = judge(xyxy, 1 if self.fractions else sizes, self.fractions)
            verdicts[:, rows] = np.stack((clipped, empty)) & self._has_size[images]
        return verdicts

    def _origin(self, index: int, box: int | None) -> tuple[str | None, str | None]:
        files = self.files
        path = (
            files[index].decode(errors="surrogateescape") if isinstance(files, Strings) else files
        )
        if box is None:
            return path, None
        return path, self.place_of(int(self.objects.marks[self._bounds[index] + box]))


@dataclass(slots=True)
class _Entry(Pending):
    table: BoxTable
    index: int

    def resolve(self, chunk: Chunk, slot: int) -> Any:
        return self.table.drawn(self.index).resolve(chunk, slot)

    def resolve_plain(self, chunk: Chunk, targets: list[Any]) -> tuple[Sequence[Any], bool]:
        table = self.table
        indices = [each.index for each in targets if type(each) is _Entry and each.table is table]
        if len(indices) < len(targets):
            return targets, False
        run, left = table.plain(indices, chunk.plain_sizes())
        return run.but_for(left, targets), not left
