"""From the boxes of a batch to what each anchor should predict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.collate import Allocate

Targets = tuple[NDArray[Any], NDArray[np.float32]]


class Matcher:
    """Takes arguments that are already checked. native/detection/match.h has the rules."""

    def __init__(
        self, anchors: NDArray[np.float32], iou_threshold: float, stds: Sequence[float]
    ) -> None:
        self.anchors, self.iou_threshold, self.stds = anchors, iou_threshold, stds
        self._native = _native.Anchors(anchors)

    def __reduce__(self) -> tuple[Any, ...]:
        return Matcher, (self.anchors, self.iou_threshold, self.stds)

    def targets(
        self,
        corners: Sequence[NDArray[Any]],
        labels: Sequence[NDArray[Any]],
        dtype: Any,
        rows: int = 0,
        allocate: Allocate = np.empty,
        overlaps: NDArray[np.float32] | None = None,
    ) -> Targets:
        """Classes (rows, A), with 0 for the background, and offsets (rows, A, 4).

        Args:
            corners, labels: for each image. A box with a negative label is padding.
            dtype: of the classes, int64 or float32.
            rows: those after the images have no objects.
            overlaps: gets each anchor's highest IoU.
        """
        counts = np.zeros(max(rows, len(labels)), np.int64)
        counts[: len(labels)] = [len(own) for own in labels]
        classes = allocate((len(counts), len(self.anchors)), dtype)
        offsets = allocate((*classes.shape, 4), np.float32)
        boxes = np.concatenate([np.empty((0, 4)), *corners], dtype=np.float32)
        numbers = np.concatenate([[], *labels], dtype=np.int64, casting="unsafe")
        boxes[numbers < 0] = 0  # an empty box meets no anchor
        self._native.assign(
            np.ascontiguousarray(boxes),
            numbers + 1,
            counts,
            self.iou_threshold,
            self.stds,
            classes,
            offsets,
            overlaps,
        )
        return classes, offsets
