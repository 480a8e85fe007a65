"""The boxes of many images in one set of arrays, since NumPy takes long to start on a few."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.targets import Boxes


def unpacked(memory: tuple[bytearray, bytearray]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """The corners that the core gives, and the rows at which they first stood."""
    return np.frombuffer(memory[0], np.float32).reshape(-1, 4), np.frombuffer(memory[1], np.int64)


@dataclass(eq=False)
class RaggedBoxes(Sequence[Boxes]):
    """The fields of `Boxes`, and the row at which each image's end."""

    xyxy: NDArray[np.float32]
    labels: NDArray[np.int64]
    difficult: NDArray[np.bool_]
    crowd: NDArray[np.bool_]
    ends: list[int]

    @classmethod
    def of(cls, targets: Sequence[Any]) -> RaggedBoxes | None:
        """The targets as one run, if each is a plain `Boxes` of a built-in source."""
        if isinstance(targets, RaggedBoxes):
            return targets
        if set(map(type, targets)) != {Boxes}:
            return None
        return cls(
            np.concatenate([boxes.xyxy for boxes in targets], dtype=np.float32),
            np.concatenate([boxes.labels for boxes in targets]),
            np.concatenate([boxes.difficult for boxes in targets]),
            np.concatenate([boxes.crowd for boxes in targets]),
            list(accumulate(map(len, targets))),
        )

    def moved(self, memory: tuple[bytearray, bytearray], ends: list[int]) -> RaggedBoxes:
        """Those that the core has kept, where it has taken them."""
        xyxy, rows = unpacked(memory)
        return RaggedBoxes(xyxy, self.labels[rows], self.difficult[rows], self.crowd[rows], ends)

    @cached_property
    def apart(self) -> list[Boxes]:
        """They share the arrays, but no row."""
        xyxy, labels, difficult, crowd = self.xyxy, self.labels, self.difficult, self.crowd
        return [
            Boxes._of(xyxy[rows], labels[rows], difficult[rows], crowd[rows])
            for rows in map(slice, [0, *self.ends], self.ends)
        ]

    def but_for(self, slots: Iterable[int], others: Sequence[Any]) -> Sequence[Any]:
        """With the items of `others` in those slots."""
        if not (replaced := set(slots)):
            return self
        return [others[slot] if slot in replaced else own for slot, own in enumerate(self.apart)]

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, slot: Any) -> Any:
        return self.apart[slot]

    def __iter__(self) -> Iterator[Boxes]:
        return iter(self.apart)
