"""The step that turns boxes into an SSD's training targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.collate import Allocate
from recfeed._core.errors import SampleFault
from recfeed._core.targets import Boxes
from recfeed.detection import _arrays
from recfeed.detection._matching import Matcher, Targets
from recfeed.transforms._step import Encoder


class SSDTargets(Encoder):
    """Match each sample's boxes to anchors, as GluonCV does. It comes after the geometric steps.

    A batch's targets are then `(classes, offsets)`: int64 (B, A), with 0 for the background and
    otherwise a label plus 1; and float32 (B, A, 4), with zeros for the background. Crowds are left
    out.

    Args:
        anchors: (A, 4) or (1, A, 4), as from `ssd_anchors`.
        iou_threshold: from which an anchor takes its best box. Each box also gets its best anchor.
        stds: what the offsets of x, y, log width and log height are divided by.
    """

    def __init__(
        self, anchors: Any, *, iou_threshold: float = 0.5, stds: Sequence[float] = _arrays.STDS
    ) -> None:
        self._matcher = Matcher(
            _arrays.checked_anchors(anchors),
            validate.real("iou_threshold", iou_threshold, 0, 1),
            _arrays.checked_stds("stds", stds),
        )

    def __repr__(self) -> str:
        own = self._matcher
        return (
            f"SSDTargets({len(own.anchors)} anchors, iou_threshold={own.iou_threshold}, "
            f"stds={own.stds})"
        )

    def _accept(self, target: Any) -> None:
        if not isinstance(target, Boxes):
            raise SampleFault(
                "steps",
                f"SSDTargets needs rf.Boxes as the target, not a {type(target).__name__}. Open a "
                "detection set, or return Boxes from a T.Map",
            )

    def _encode(self, targets: list[Any], rows: int, allocate: Allocate) -> Targets:
        labels = [np.where(boxes.crowd, -1, boxes.labels) for boxes in targets]
        corners = [boxes.xyxy for boxes in targets]
        return self._matcher.targets(corners, labels, np.int64, rows, allocate)
