"""Matches boxes to anchors, which gives an SSD's training targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, validate
from recfeed._core.arrays import Allocate
from recfeed._core.targets import Boxes
from recfeed._core.user_code import UsageFault
from recfeed.detection import _arrays
from recfeed.detection._anchor_size import AnchorSize
from recfeed.transforms._step import Encoder

Targets = tuple[NDArray[Any], NDArray[np.float32]]


class Matcher:
    """Matches boxes to anchors by the rules in native/detection/match.h. It checks no arguments."""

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
        """Return the classes (rows, A), with 0 for the background, and the offsets (rows, A, 4).

        Args:
            corners, labels: An array for each image. A box with a negative label is padding.
            dtype: The type of the classes, int64 or float32.
            rows: The number of rows, if more than the images. The extra rows have no objects.
            overlaps: An array that receives each anchor's highest IoU.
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


class SSDTargets(Encoder):
    """Match each sample's boxes to anchors, as GluonCV does. Put it after the geometric steps.

    A batch's targets are then `(classes, offsets)`. `classes` is int64 (B, A), with 0 for the
    background and otherwise the label plus 1. `offsets` is float32 (B, A, 4), with zeros for the
    background and otherwise `((x - ax) / aw, (y - ay) / ah, log(w / aw), log(h / ah)) / stds`.

    An anchor is matched by the first of these rules that applies. IoU is computed in float32, so
    that ties fall as they do in GluonCV.

    1. Anchors and boxes pair off one to one, by falling IoU.
    2. The anchor takes its best box, if no other anchor overlaps that box more.
    3. The anchor takes its best box, if their IoU reaches `iou_threshold`.

    Difficult boxes count like any other. Crowds, and boxes that meet no anchor, are left out. An
    image with no boxes is all background, and so is a row of padding. Hard negative mining needs
    the logits, so it belongs in the loss, as docs/detection.md shows.

    The images must have the size that the anchors were made for, so resize with
    `T.Resize((300, 300))` and not `T.Resize(300)`. An array from `ssd_anchors` knows that size. For
    any other array it is inferred, to within one cell, if the anchors lie on a grid.

    Args:
        anchors: Shape (A, 4) or (1, A, 4), as from `ssd_anchors`.
        iou_threshold: The IoU from which an anchor takes its best box. Each box also gets its best
            anchor.
        stds: The divisors of the offsets of x, y, log width and log height.

    Example:
        >>> anchors = rf.detection.ssd_anchors("ssd_512_resnet50_v1_voc", 512, 512)
        >>> steps = [T.Resize((512, 512)), rf.detection.SSDTargets(anchors)]
    """

    def __init__(
        self, anchors: Any, *, iou_threshold: float = 0.5, stds: Sequence[float] = _arrays.STDS
    ) -> None:
        self._matcher = Matcher(
            _arrays.checked_anchors(anchors),
            validate.real("iou_threshold", iou_threshold, 0, 1),
            _arrays.checked_stds("stds", stds),
        )
        self._size = AnchorSize.of(anchors, self._matcher.anchors)

    def __repr__(self) -> str:
        own = self._matcher
        return (
            f"SSDTargets({len(own.anchors)} anchors, iou_threshold={own.iou_threshold}, "
            f"stds={own.stds})"
        )

    def _accept(self, target: Any) -> None:
        if not isinstance(target, Boxes):
            raise UsageFault(
                "steps",
                f"SSDTargets needs rf.Boxes as the target, not a {type(target).__name__}. Open a "
                "detection set, or return Boxes from a T.Map",
            )

    def _require_size(self, height: int, width: int) -> None:
        self._size.require(height, width)

    def _encode(self, targets: list[Any], rows: int, allocate: Allocate) -> Targets:
        labels = [np.where(boxes.crowd, -1, boxes.labels) for boxes in targets]
        corners = [boxes.xyxy for boxes in targets]
        return self._matcher.targets(corners, labels, np.int64, rows, allocate)
