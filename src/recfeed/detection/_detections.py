"""Decodes an SSD's output into the objects that it has found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, validate
from recfeed._core.errors import ConfigError
from recfeed.detection import _arrays

# The cap on a side's log scale. An untrained network's output could overflow float32.
_MAX_LOG_SCALE = 20


class Detections(NamedTuple):
    """The objects found in one image, by falling score. Labels count from 0, with no background."""

    xyxy: NDArray[np.float32]
    labels: NDArray[np.int64]
    scores: NDArray[np.float32]


def nms(
    xyxy: Any, scores: Any, iou_threshold: float = 0.45, *, labels: Any = None
) -> NDArray[np.int64]:
    """Return the positions of the boxes that non-maximum suppression keeps, by falling score.

    Args:
        xyxy: The boxes, of shape (n, 4).
        scores: A score for each box.
        iou_threshold: A box is dropped if its IoU with a kept box of higher score is above this.
        labels: A class for each box. If given, only boxes of the same class compete.

    Example:
        >>> rf.detection.nms([[0, 0, 9, 9], [0, 0, 9, 8]], [0.5, 0.9]).tolist()
        [1]
    """
    threshold = validate.real("iou_threshold", iou_threshold, 0, 1)
    corners = _arrays.corners_of("xyxy", xyxy)
    count = len(corners)
    ranked = np.argsort(-_arrays.column_of("scores", scores, count).astype(float), kind="stable")
    groups = _arrays.labels_of("labels", np.zeros(count) if labels is None else labels, count)
    return ranked[_suppress(corners[ranked], groups[ranked], threshold)]


def _suppress(corners: NDArray[Any], groups: NDArray[Any], threshold: float) -> NDArray[np.int64]:
    """Return the rows to keep, of boxes that are already sorted by falling score."""
    order = np.argsort(groups, kind="stable")
    is_kept = np.empty(len(order), bool)
    grouped = np.ascontiguousarray(corners[order], np.float32)
    _native.suppress(grouped, groups[order], threshold, is_kept)
    return np.sort(order[is_kept])


def decode_ssd(
    logits: Any,
    offsets: Any,
    anchors: Any,
    *,
    score_threshold: float = 0.01,
    iou_threshold: float = 0.45,
    max_candidates: int = 400,
    max_detections: int = 100,
    stds: Sequence[float] = _arrays.STDS,
    clip_to: Sequence[int] | None = None,
) -> list[Detections]:
    """Turn an SSD's output into a named tuple `(xyxy, labels, scores)` for each image.

    The objects come by falling score. Labels count from 0, with no background. Corners are in
    pixels of the network's input, and `T.to_original` maps them back to the stored image. The
    defaults are GluonCV's.

    Args:
        logits: Shape (B, A, 1 + classes), before the softmax, with the background first.
        offsets: Shape (B, A, 4), as `SSDTargets` encodes them with the same anchors and `stds`.
        anchors: Shape (A, 4), as from `ssd_anchors`.
        score_threshold: Detections whose score is not above this are left out.
        iou_threshold: The IoU above which the weaker of two boxes of one class is dropped.
        max_candidates: How many of an image's best scores above `score_threshold` go to `nms`.
        max_detections: The most detections for an image.
        stds: The divisors that `SSDTargets` was given.
        clip_to: The height and width to clip the boxes to, before `nms`.

    Example:
        >>> anchors = rf.detection.ssd_anchors("ssd_512_resnet50_v1_voc", 512, 512)
        >>> logits, offsets = np.zeros((1, len(anchors), 3)), np.zeros((1, len(anchors), 4))
        >>> ((xyxy, labels, scores),) = rf.detection.decode_ssd(logits, offsets, anchors)
    """
    min_score = validate.real("score_threshold", score_threshold, 0, 1)
    threshold = validate.real("iou_threshold", iou_threshold, 0, 1)
    candidates = validate.integer("max_candidates", max_candidates, 1)
    detections = validate.integer("max_detections", max_detections, 1)
    scales = np.array(_arrays.checked_stds("stds", stds), np.float32)
    sides = () if clip_to is None else validate.items("clip_to", clip_to, (2,))
    limits = [validate.real("clip_to", side, 0) for side in sides[::-1]] * 2
    centres = _arrays.checked_anchors(anchors)
    found = []
    for own_logits, own_offsets in zip(*_outputs(logits, offsets, len(centres)), strict=True):
        weights = np.exp(own_logits - own_logits.max(1, keepdims=True))
        scores = weights[:, 1:] / weights.sum(1, keepdims=True)
        best = _best(scores.ravel(), min_score, candidates)
        rows, labels = np.divmod(best, scores.shape[1])
        corners = _corners(own_offsets[rows] * scales, centres[rows])
        if limits:
            corners = np.clip(corners, 0, np.array(limits, np.float32))
        kept = _suppress(corners, labels, threshold)[:detections]
        found.append(Detections(corners[kept], labels[kept], scores.ravel()[best[kept]]))
    return found


def _outputs(logits: Any, offsets: Any, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
    classes = _arrays.as_array("logits", logits).astype(np.float32, copy=False)
    boxes = _arrays.as_array("offsets", offsets).astype(np.float32, copy=False)
    if classes.ndim != 3 or classes.shape[2] < 2 or classes.shape[1] != count:
        raise ConfigError(
            f"logits has shape {classes.shape}, but {count} anchors need (batch, {count}, "
            "1 + classes). Make the anchors for the size of the network's input."
        )
    if boxes.shape != (*classes.shape[:2], 4):
        raise ConfigError(f"offsets has shape {boxes.shape}, not {(*classes.shape[:2], 4)}.")
    if not (np.isfinite(boxes).all() and (classes < np.inf).all()):
        raise ConfigError("The network's output holds NaN or infinity: its training has diverged.")
    return classes, boxes


def _best(scores: NDArray[np.float32], above: float, most: int) -> NDArray[np.int64]:
    chosen = np.flatnonzero(scores > above)
    if len(chosen) > most:  # sorting them all would take most of the time
        chosen = chosen[scores[chosen] >= np.partition(scores[chosen], -most)[-most]]
    return chosen[np.argsort(-scores[chosen], kind="stable")[:most]]


def _corners(shifts: NDArray[Any], anchors: NDArray[Any]) -> NDArray[np.float32]:
    centres = shifts[:, :2] * anchors[:, 2:] + anchors[:, :2]
    halves = np.exp(np.minimum(shifts[:, 2:], _MAX_LOG_SCALE)) * anchors[:, 2:] / 2
    return np.concatenate([centres - halves, centres + halves], 1)
