"""What each anchor of an SSD should predict."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.compat import _absent
from recfeed.compat.mxnet.ndarray import _wrap
from recfeed.detection import _arrays
from recfeed.detection._targets import Matcher

__all__ = ["SSDTargetGenerator"]
__getattr__ = _absent.attributes(__name__)


class SSDTargetGenerator(validate.Checked):
    """Matches boxes to anchors, and picks the background that the network gets most wrong.

    Args:
        neg_thresh: only an anchor whose IoU with every box is lower can be picked.
        negative_mining_ratio: picks for each matched anchor. With 0 or less, all are background.
    """

    def __init__(
        self,
        iou_thresh: float = 0.5,
        neg_thresh: float = 0.5,
        negative_mining_ratio: float = 3,
        stds: Sequence[float] = _arrays.STDS,
    ) -> None:
        self._iou_thresh = validate.real("iou_thresh", iou_thresh, 0, 1)
        self._neg_thresh = validate.real("neg_thresh", neg_thresh, 0, 1)
        self._ratio = validate.real("negative_mining_ratio", negative_mining_ratio)
        self._stds = _arrays.checked_stds("stds", stds)

    def __call__(self, anchors: Any, cls_preds: Any, gt_boxes: Any, gt_ids: Any) -> Any:
        return self.forward(anchors, cls_preds, gt_boxes, gt_ids)

    def forward(self, anchors: Any, cls_preds: Any, gt_boxes: Any, gt_ids: Any) -> Any:
        """float32 classes (B, A), offsets (B, A, 4) and their mask. A class of -1 is to be ignored.

        Args:
            cls_preds: (B, A, 1 + classes) before the softmax, or None without mining.
            gt_boxes, gt_ids: (B, M, 4) and (B, M, 1). A negative id marks padding.
        """
        matcher = Matcher(_arrays.checked_anchors(anchors), self._iou_thresh, self._stds)
        boxes, ids = _arrays.as_array("gt_boxes", gt_boxes), _arrays.as_array("gt_ids", gt_ids)
        if boxes.shape[2:] != (4,) or ids.shape not in (boxes.shape[:2], (*boxes.shape[:2], 1)):
            raise ConfigError(
                f"gt_boxes and gt_ids have shapes {boxes.shape} and {ids.shape}, not (B, M, 4) "
                "and (B, M, 1)."
            )
        labels = [_arrays.labels_of("gt_ids", own, boxes.shape[1]) for own in ids]
        overlaps = np.empty((len(boxes), len(matcher.anchors)), np.float32)
        classes, offsets = matcher.targets(list(boxes), labels, np.float32, overlaps=overlaps)
        masks = np.repeat(classes[..., None] > 0, 4, 2).astype(np.float32)
        if self._ratio > 0:
            logits = _logits(cls_preds, classes.shape)
            for image in zip(classes, overlaps, logits, strict=True):
                self._mine(*image)
        return _wrap(classes), _wrap(offsets), _wrap(masks)

    def _mine(self, classes: NDArray[Any], overlaps: NDArray[Any], logits: NDArray[Any]) -> None:
        is_free = classes == 0
        eligible = np.flatnonzero(is_free & (overlaps < self._neg_thresh))
        shifted = logits[eligible] - logits[eligible].max(1, keepdims=True)
        losses = np.log(np.exp(shifted).sum(1)) - shifted[:, 0]
        count = int(self._ratio * np.count_nonzero(classes))
        classes[is_free] = -1
        classes[eligible[np.argsort(-losses, kind="stable")[:count]]] = 0


def _logits(cls_preds: Any, shape: tuple[int, ...]) -> NDArray[np.float32]:
    logits = np.empty(0) if cls_preds is None else _arrays.as_array("cls_preds", cls_preds)
    if logits.shape[:-1] != shape or logits.shape[-1] < 2:
        raise ConfigError(
            f"Hard negative mining needs cls_preds of shape ({shape[0]}, {shape[1]}, 1 + classes), "
            f"not {None if cls_preds is None else logits.shape}. To do without, pass "
            "negative_mining_ratio=-1."
        )
    return logits.astype(np.float32, copy=False)
