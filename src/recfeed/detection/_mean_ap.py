"""Pascal VOC's mean average precision, for batches as the loader and the decoder give them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.arrays import Padded
from recfeed._core.errors import ConfigError
from recfeed._core.targets import Boxes, NoSample
from recfeed.detection import _arrays

_MAX_PAIRS = 2**20  # pairs of boxes whose IoUs are held at once
_NO_ENCODER = "A loader for validation has no SSDTargets among its steps."


class Objects(NamedTuple):
    """The objects of one image. `values` are scores for predictions, and else difficult flags."""

    xyxy: NDArray[np.float64]
    labels: NDArray[np.int64]
    values: NDArray[np.float64]

    @classmethod
    def checked(cls, names: tuple[str, str, str], xyxy: Any, labels: Any, values: Any) -> Objects:
        """Validate the columns, and drop the rows with a negative label, which are padding."""
        corners = _arrays.corners_of(names[0], xyxy).astype(float)
        count = len(corners)
        numbers = _arrays.labels_of(names[1], labels, count)
        column = np.zeros(count) if values is None else _arrays.column_of(names[2], values, count)
        is_real = numbers >= 0
        return cls(corners[is_real], numbers[is_real], column[is_real].astype(float))


def overlaps(first: NDArray[Any], second: NDArray[Any], extra: float = 0) -> NDArray[Any]:
    """Return the IoU of each box of `first` with each of `second`. `extra` lengthens each side."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:4], second[:, 2:4])
    with np.errstate(all="ignore"):
        both = np.maximum(high - low + extra, 0).prod(2)
        areas = [(boxes[:, 2:4] - boxes[:, :2] + extra).prod(1) for boxes in (first, second)]
        return np.where(both > 0, both / (areas[0][:, None] + areas[1] - both), 0)


class Tally:
    """Records which of the predictions so far were hits."""

    def __init__(self, iou_threshold: float) -> None:
        self._threshold = iou_threshold
        self._box_counts: Counter[int] = Counter()  # by class, the boxes that are not difficult
        self._results: list[tuple[NDArray[Any], ...]] = []  # labels, scores and hits

    def add(self, found: Objects, truth: Objects) -> None:
        is_difficult = truth.values != 0
        self._box_counts.update(truth.labels[~is_difficult].tolist())
        ranked = np.argsort(-found.values, kind="stable")
        labels, scores = found.labels[ranked], found.values[ranked]
        boxes = self._nearest(found.xyxy[ranked], labels, truth)
        is_hit = np.zeros(len(boxes), bool)
        is_hit[np.unique(boxes, return_index=True)[1]] = True
        is_hit &= boxes >= 0
        counts = ~np.append(is_difficult, False)[boxes]
        self._results.append((labels[counts], scores[counts], is_hit[counts]))

    def _nearest(self, xyxy: NDArray[Any], labels: NDArray[Any], truth: Objects) -> NDArray[Any]:
        """Return each prediction's best box of its class, or -1 if the IoU is too low."""
        boxes = np.full(len(labels), -1)
        step = max(_MAX_PAIRS // max(len(truth.labels), 1), 1)
        for start in range(0, len(labels) if len(truth.labels) else 0, step):
            part = slice(start, start + step)
            # In VOC both corner pixels belong to the box, so each side is 1 longer.
            ious = overlaps(xyxy[part], truth.xyxy, 1)
            ious[labels[part, None] != truth.labels] = -1
            boxes[part] = np.where(ious.max(1) >= self._threshold, ious.argmax(1), -1)
        return boxes

    def precisions(self, voc07: bool) -> dict[int, float]:
        """Return the average precision of each class that has a box that is not difficult."""
        if not self._results:
            return {}
        labels, scores, hits = map(np.concatenate, zip(*self._results, strict=True))
        order = np.lexsort((-scores, labels))
        labels, hits = labels[order], hits[order]
        return {
            label: _average_precision(
                hits[slice(*np.searchsorted(labels, (label, label + 1)))], box_count, voc07
            )
            for label, box_count in sorted(self._box_counts.items())
        }


def _average_precision(hits: NDArray[np.bool_], box_count: int, voc07: bool) -> float:
    found = np.cumsum(hits)
    precision = found / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    if not voc07:
        return float(envelope[hits].sum() / box_count)
    # Three of these round to just above their tenths, as in the code behind published figures.
    recalls = np.arange(11) * 0.1
    return float(np.append(envelope, 0)[np.searchsorted(found / box_count, recalls)].mean())


def mean(precisions: Iterable[float]) -> float:
    values = list(precisions)
    return sum(values) / len(values) if values else math.nan


class VOCMeanAP(validate.Checked):
    """Pascal VOC's mean average precision. Call `update` for each batch, and then `compute`.

    The figures are GluonCV's, from 0 to 1. A prediction is compared only with the box of its class
    that it overlaps most. The best-scored prediction that hits a box is right, and the others are
    wrong. Difficult boxes and crowds need not be found, and a hit on one counts neither way. As in
    VOC, both corners are pixels of the box, so each side counts as 1 longer.

    Args:
        classes: The class names, such as a source's `classes`.
        iou_threshold: The IoU with a true box from which a prediction can be a hit.
        voc07: Take the mean at 11 recalls, as VOC 2007 does, instead of the area under the curve.
            As in the code behind published figures, a recall of exactly 0.3, 0.6 or 0.7 just
            misses its step.

    Example:
        >>> metric, truth = rf.detection.VOCMeanAP(["cat"]), rf.Boxes([[0, 0, 9, 9]], [0])
        >>> metric.update([(truth.xyxy, truth.labels, [0.9])], [truth])
        >>> metric.compute()
        1.0
    """

    def __init__(
        self,
        classes: Sequence[str] | None = None,
        *,
        iou_threshold: float = 0.5,
        voc07: bool = False,
    ) -> None:
        self._classes = None if classes is None else validate.names("classes", classes)
        self._threshold = validate.real("iou_threshold", iou_threshold, 0, 1)
        self._voc07 = validate.flag("voc07", voc07)
        self.reset()

    def reset(self) -> None:
        """Forget every batch."""
        self._tally = Tally(self._threshold)

    def update(self, predictions: Sequence[Any], targets: Any) -> None:
        """Add a batch. Predictions and targets must be in the same pixel coordinates.

        Either may be torchvision's dicts, whose labels count from 1, and in which "difficult",
        "iscrowd" and "ignored_boxes" mark what need not be found. Boxes with a negative label are
        left out. So are the rows that `last_batch="pad"` adds, with their predictions.

        Args:
            predictions: `(xyxy, labels, scores)` for each image, as from `decode_ssd`.
            targets: A batch's `Boxes`, listed or padded. GluonCV's labels work too, as one array
                (B, M, 5 or more) or an array for each image. A row of those has the corners, the
                class, and then whether the box is difficult.
        """
        given = targets.data if isinstance(targets, Padded) else targets
        if _is_array(given):
            given = _arrays.as_array("targets", given)
        truths = _unpadded(given) if isinstance(given, Boxes) else list(given)
        if len(predictions) != len(truths):
            raise ConfigError(
                f"There are predictions for {len(predictions)} images and targets for "
                f"{len(truths)}. Give a list of each, with an item for every image."
            )
        pairs = zip(predictions, truths, strict=True)
        # A batch that is refused must leave no trace.
        images = [
            (_predicted_objects(found), _true_objects(truth))
            for found, truth in pairs
            if not _is_padding(truth)
        ]
        for image in images:
            require_named(self._classes, *image)
        for image in images:
            self._tally.add(*image)

    def compute(self) -> float:
        """Return the mean, from 0 to 1, over the classes that have a box. NaN if none has."""
        return mean(self._tally.precisions(self._voc07).values())

    def per_class(self) -> dict[Any, float]:
        """Return each class's AP by name (NaN if it has no box), or without `classes` by label."""
        precisions = self._tally.precisions(self._voc07)
        if self._classes is None:
            return precisions
        return {name: precisions.get(label, math.nan) for label, name in enumerate(self._classes)}


def require_named(names: list[str] | None, found: Objects, truth: Objects) -> None:
    for kind, objects in (("prediction", found), ("target", truth)):
        if names is not None and (highest := objects.labels.max(initial=-1)) >= len(names):
            raise ConfigError(
                f"A {kind} has the label {highest}, but there are {len(names)} class names. "
                "Labels count from 0, with no background."
            )


def _unpadded(batch: Boxes) -> list[Boxes]:
    if batch.xyxy.ndim != 3:
        raise ConfigError("targets is the Boxes of one image. Put it in a list.")
    return [batch[row : row + 1] for row in range(len(batch))]


def _is_padding(target: Any) -> bool:
    """Each way of collating has its own mark for a row that holds no sample."""
    if isinstance(target, Mapping):
        return bool(target.get("padding", False))
    if not isinstance(target, Boxes) or isinstance(target, NoSample):
        return target is None or isinstance(target, NoSample)
    marks = _arrays.as_array("targets", target.crowd & (target.labels < 0))
    return bool(marks.size and marks.all())


def _from_torchvision(name: str, fields: Mapping[str, Any], values: Any) -> Objects:
    if missing := {"boxes", "labels"}.difference(fields):
        raise ConfigError(f"A dict in {name} has no {' or '.join(map(repr, sorted(missing)))}.")
    labels = _arrays.as_array(f"{name}: labels", fields["labels"]).astype(float) - 1
    return Objects.checked(_names(name), fields["boxes"], labels, values)


def _names(name: str) -> tuple[str, str, str]:
    last = "scores" if name == "predictions" else "difficult"
    return f"{name}: xyxy", f"{name}: labels", f"{name}: {last}"


def _predicted_objects(given: Any) -> Objects:
    if isinstance(given, Mapping) and "scores" in given:
        return _from_torchvision("predictions", given, given["scores"])
    if not (isinstance(given, (tuple, list)) and len(given) == 3) or given[2] is None:
        raise ConfigError(
            "Each of predictions must be (xyxy, labels, scores), or a dict of boxes, labels and "
            f"scores, not this {type(given).__name__}."
        )
    return Objects.checked(_names("predictions"), *given)


def _true_from_torchvision(given: Mapping[str, Any]) -> Objects:
    """The boxes that the collation has set aside count as difficult."""
    flags = None
    for key in {"difficult", "iscrowd"}.intersection(given):
        count = len(given.get("labels", given[key]))
        column = _arrays.column_of(f"targets: {key}", given[key], count) != 0
        flags = column if flags is None else flags | column
    objects = _from_torchvision("targets", given, flags)
    if "ignored_boxes" not in given:
        return objects
    aside = {"boxes": given["ignored_boxes"], "labels": given["ignored_labels"]}
    ignored = _from_torchvision("targets", aside, np.ones(len(aside["labels"])))
    return Objects._make(map(np.concatenate, zip(objects, ignored, strict=True)))


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") or hasattr(value, "asnumpy")


def _true_from_gluoncv(given: Any) -> Objects:
    rows = _arrays.as_array("targets", given)
    if rows.ndim == 3 and len(rows) == 1:  # as `Append` gives it
        rows = rows[0]
    if rows.shape == (0,):
        rows = rows.reshape(0, 5)
    if rows.ndim != 2 or rows.shape[1] < 5:
        raise ConfigError(
            f"An image's targets have shape {rows.shape}. They must be rf.Boxes, or rows of xmin, "
            f"ymin, xmax, ymax and the class. {_NO_ENCODER}"
        )
    flags = rows[:, 5] if rows.shape[1] > 5 else None
    return Objects.checked(_names("targets"), rows[:, :4], rows[:, 4], flags)


def _true_objects(given: Any) -> Objects:
    if isinstance(given, Mapping):
        return _true_from_torchvision(given)
    if _is_array(given):
        return _true_from_gluoncv(given)
    if not isinstance(given, Boxes):
        raise ConfigError(
            f"Each of targets must be rf.Boxes or an array of GluonCV's rows, not a "
            f"{type(given).__name__}. {_NO_ENCODER}"
        )
    flags = given.difficult | given.crowd
    return Objects.checked(
        _names("targets"), given.xyxy.reshape(-1, 4), given.labels.reshape(-1), flags.reshape(-1)
    )
