"""From the boxes that an annotation gives to those of the picture that is shown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault
from recfeed._core.targets import Boxes
from recfeed._sources import rotation
from recfeed._sources.chunk import Chunk
from recfeed._sources.issues import Issue, first_of
from recfeed._sources.objects import CROWD, DIFFICULT
from recfeed._sources.pending import Pending

# Files round their numbers, to as few as two places for pixels and four for fractions. A box that
# overhangs by no more than that is clipped without a word.
_SLACK = {False: 0.011, True: 0.00011}
_IS_DIFFICULT, _IS_CROWD = (np.arange(4) & flag > 0 for flag in (DIFFICULT, CROWD))


def judge(
    xyxy: NDArray[np.float32], limits: Any, fractions: bool
) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]:
    """The boxes within `limits`; which of them overhang but remain; and which are empty."""
    inside = np.minimum(np.maximum(xyxy, 0), limits)
    empty = (inside[:, 2] <= inside[:, 0]) | (inside[:, 3] <= inside[:, 1])
    return inside, (np.abs(inside - xyxy) > _SLACK[fractions]).any(1) & ~empty, empty


@dataclass(slots=True)
class Drawn(Pending):
    """The boxes of one image, as they are stored. The arrays are not changed or handed on."""

    xyxy: NDArray[np.float32]
    labels: NDArray[Any]
    flags: NDArray[np.uint8]
    origin: Callable[[int | None], tuple[str | None, str | None]]  # file and place, of a box or all
    fractions: bool = False
    size: tuple[int, int] | None = None  # (height, width), as the annotation declares it
    size_is_hint: bool = False  # the image may have been resized since
    upright: bool | None = None  # whether they are of the upright picture, if that is stored
    usually_upright: bool = False
    problems: Sequence[Issue] = ()
    told: bool = False  # whether opening has warned of repairs
    is_sound: bool = False  # whether they are known to lie wholly in the picture

    def resolve(self, chunk: Chunk, slot: int) -> Any:
        for problem in self.problems:
            chunk.note(slot, problem)
        target: Any = self
        if slot not in chunk.faults:
            try:
                target = self._shown(chunk, slot)
            except SampleFault as fault:
                chunk.faults[slot] = fault
        if self.problems:
            if own := chunk.faults.get(slot):
                reason = f"{own.reason.rstrip('.')}. Also, {first_of(self.problems)}"
                chunk.faults[slot] = SampleFault(own.stage, reason)
            raise SampleFault("label", first_of(self.problems))
        # `targets` needs no image, if the annotation gives its size.
        if target is self and self.size and not self.size_is_hint:
            return self._fitted(chunk, slot, *self.size)
        return target

    def _shown(self, chunk: Chunk, slot: int) -> Boxes:
        height, width, orientation = chunk.header(slot)
        if orientation == 1:
            return self._fitted(chunk, slot, height, width)
        known, path = self._is_upright(orientation, height, width), self.origin(None)[0]
        upright = rotation.upright_size(orientation, height, width)
        fits_both = known is None and self.size == upright
        drawn, shown = rotation.settle(chunk, slot, known, fits_both, path, self.usually_upright)
        boxes = self._fitted(chunk, slot, *(upright if drawn else (height, width)))
        if drawn != shown:
            turn = rotation.to_upright if shown else rotation.to_stored
            boxes.xyxy = turn(boxes.xyxy, orientation, height, width)
        return boxes

    def _is_upright(self, orientation: int, height: int, width: int) -> bool | None:
        if self.upright is not None:
            return self.upright
        known = rotation.told_by_size(self.size, orientation, height, width)
        if known is None and orientation >= 5 and len(self.xyxy) and not self.fractions:
            right, bottom = self.xyxy[:, 2:].max(0).tolist()
            fits_upright = right <= height and bottom <= width
            if fits_upright != (right <= width and bottom <= height):
                return bool(fits_upright)
        return known

    def _fitted(self, chunk: Chunk, slot: int, height: int, width: int) -> Boxes:
        size = np.array((width, height, width, height), np.float32)
        differs = self.size not in (None, (height, width))
        if differs and self.size and not self.size_is_hint:
            text = (
                f"the annotation gives the size {self.size[1]} wide by {self.size[0]} high, but "
                f"the image is {width} by {height}. The boxes are taken as pixels of the image; if "
                "it was resized, scale them too"
            )
            chunk.note(slot, Issue("size", text, *self.origin(None)), "size")
        labels, flags = self.labels.astype(np.int64), self.flags
        if self.is_sound and (self.fractions or not differs):
            xyxy = self.xyxy.copy()
        else:
            limits = np.float32(1) if self.fractions else size
            xyxy, clipped, empty = judge(self.xyxy, limits, self.fractions)
            if (repaired := clipped | empty).any():
                for row in np.flatnonzero(repaired).tolist():
                    issue = self._repair(row, bool(empty[row]), size)
                    chunk.note(slot, issue, None if self.told else "repaired")
                xyxy, labels, flags = xyxy[~empty], labels[~empty], flags[~empty]
        if self.fractions:
            xyxy *= size
        return Boxes._of(xyxy, labels, _IS_DIFFICULT.take(flags), _IS_CROWD.take(flags))

    def _repair(self, row: int, is_empty: bool, size: NDArray[np.float32]) -> Issue:
        corners = self.xyxy[row] * (size if self.fractions else 1)
        box = f"the box ({', '.join(f'{round(value, 2):g}' for value in corners.tolist())})"
        picture = f"the picture, which is {int(size[0])} wide by {int(size[1])} high"
        if is_empty:
            text = f"{box} has no area in {picture}. It is dropped"
        else:
            text = f"{box} overhangs {picture}. It is clipped"
        return Issue("dropped" if is_empty else "clipped", text, *self.origin(row))
