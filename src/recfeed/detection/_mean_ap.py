"""Pascal VOC's mean average precision, for batches as the loader and the decoder give them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.collate import Padded
from recfeed._core.errors import ConfigError
from recfeed._core.targets import Boxes
from recfeed.detection import _arrays

_MOST_PAIRS = 2**20  # whose IoUs are held at once


class Objects(NamedTuple):
    """Those of one image. `values` are the scores of predictions, or else the difficult flags."""

    xyxy: NDArray[np.float64]
    labels: NDArray[np.int64]
    values: NDArray[np.float64]

    @classmethod
    def checked(cls, names: tuple[str, str, str], xyxy: Any, labels: Any, values: Any) -> Objects:
        """Rows with a negative label are padding, and go."""
        corners = _arrays.corners_of(names[0], xyxy).astype(float)
        count = len(corners)
        numbers = _arrays.labels_of(names[1], labels, count)
        column = np.zeros(count) if values is None else _arrays.column_of(names[2], values, count)
        is_real = numbers >= 0
        return cls(corners[is_real], numbers[is_real], column[is_real].astype(float))


def overlaps(first: NDArray[Any], second: NDArray[Any], extra: float = 0) -> NDArray[Any]:
    """Each box's IoU with each other, after adding `extra` to every side's length."""
    low = np.maximum(first[:, None, :2], second[:, :2])
    high = np.minimum(first[:, None, 2:4], second[:, 2:4])
    with np.errstate(all="ignore"):
        both = np.maximum(high - low + extra, 0).prod(2)
        areas = [(boxes[:, 2:4] - boxes[:, :2] + extra).prod(1) for boxes in (first, second)]
        return np.where(both > 0, both / (areas[0][:, None] + areas[1] - both), 0)


class Tally:
    """The verdicts on all predictions so far."""

    def __init__(self, iou_threshold: float) -> None:
        self._threshold = iou_threshold
        self._wanted: Counter[int] = Counter()  # by class, the boxes that are not difficult
        self._verdicts: list[tuple[NDArray[Any], ...]] = []  # labels, scores and hits

    def add(self, found: Objects, truth: Objects) -> None:
        is_difficult = truth.values != 0
        self._wanted.update(truth.labels[~is_difficult].tolist())
        ranked = np.argsort(-found.values, kind="stable")
        labels, scores = found.labels[ranked], found.values[ranked]
        boxes = self._nearest(found.xyxy[ranked], labels, truth)
        is_hit = np.zeros(len(boxes), bool)
        is_hit[np.unique(boxes, return_index=True)[1]] = True
        is_hit &= boxes >= 0
        counts = ~np.append(is_difficult, False)[boxes]
        self._verdicts.append((labels[counts], scores[counts], is_hit[counts]))

    def _nearest(self, xyxy: NDArray[Any], labels: NDArray[Any], truth: Objects) -> NDArray[Any]:
        """For each prediction, the box of its class that it overlaps most, if enough; or -1."""
        boxes = np.full(len(labels), -1)
        step = max(_MOST_PAIRS // max(len(truth.labels), 1), 1)
        for start in range(0, len(labels) if len(truth.labels) else 0, step):
            part = slice(start, start + step)
            # VOC's corners are pixels that both belong to the box.
            ious = overlaps(xyxy[part], truth.xyxy, 1)
            ious[labels[part, None] != truth.labels] = -1
            boxes[part] = np.where(ious.max(1) >= self._threshold, ious.argmax(1), -1)
        return boxes

    def precisions(self, voc07: bool) -> dict[int, float]:
        """By class, for those that have a box that is not difficult."""
        if not self._verdicts:
            return {}
        labels, scores, hits = map(np.concatenate, zip(*self._verdicts, strict=True))
        order = np.lexsort((-scores, labels))
        labels, hits = labels[order], hits[order]
        return {
            label: _area(hits[slice(*np.searchsorted(labels, (label, label + 1)))], wanted, voc07)
            for label, wanted in sorted(self._wanted.items())
        }


def _area(hits: NDArray[np.bool_], wanted: int, voc07: bool) -> float:
    found = np.cumsum(hits)
    precision = found / np.arange(1, len(hits) + 1)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    if not voc07:
        return float(envelope[hits].sum() / wanted)
    # Three of these are a little above their tenths, as in the code behind published figures.
    recalls = np.arange(11) * 0.1
    return float(np.append(envelope, 0)[np.searchsorted(found / wanted, recalls)].mean())


def mean(precisions: Iterable[float]) -> float:
    values = list(precisions)
    return sum(values) / len(values) if values else math.nan


class VOCMeanAP(validate.Checked):
    """Call `update` for each batch, and then `compute`.

    Args:
        classes: their names, such as a source's `classes`.
        voc07: take the mean at 11 recalls, as VOC 2007 does, instead of the area under the curve.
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
        """Add a batch. Both must be in the same pixels.

        Args:
            predictions: `(xyxy, labels, scores)` for each image, as from `decode_ssd`.
            targets: a batch's `Boxes`, listed or padded. Crowds count as difficult.

        Either may be torchvision's dicts, whose labels count from 1.
        """
        given = targets.data if isinstance(targets, Padded) else targets
        truths = _unpadded(given) if isinstance(given, Boxes) else list(given)
        if len(predictions) != len(truths):
            raise ConfigError(
                f"There are predictions for {len(predictions)} images and targets for "
                f"{len(truths)}. Give a list of each, with an item for every image."
            )
        pairs = zip(predictions, truths, strict=True)
        # A batch that is refused must leave no trace. None stands for a row of padding.
        images = [(_found(found), _truth(truth)) for found, truth in pairs if truth is not None]
        for image in images:
            require_named(self._classes, *image)
        for image in images:
            self._tally.add(*image)

    def compute(self) -> float:
        """From 0 to 1: the mean over the classes that have a box. NaN if none has."""
        return mean(self._tally.precisions(self._voc07).values())

    def per_class(self) -> dict[Any, float]:
        """By name, with NaN for a class that has no box; or without `classes`, by label."""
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


def _from_torchvision(name: str, fields: Mapping[str, Any], values: Any) -> Objects:
    if missing := {"boxes", "labels"}.difference(fields):
        raise ConfigError(f"A dict in {name} has no {' or '.join(map(repr, sorted(missing)))}.")
    labels = _arrays.as_array(f"{name}: labels", fields["labels"]).astype(float) - 1
    return Objects.checked(_names(name), fields["boxes"], labels, values)


def _names(name: str) -> tuple[str, str, str]:
    last = "scores" if name == "predictions" else "difficult"
    return f"{name}: xyxy", f"{name}: labels", f"{name}: {last}"


def _found(given: Any) -> Objects:
    if isinstance(given, Mapping) and "scores" in given:
        return _from_torchvision("predictions", given, given["scores"])
    if not (isinstance(given, (tuple, list)) and len(given) == 3) or given[2] is None:
        raise ConfigError(
            "Each of predictions must be (xyxy, labels, scores), or a dict of boxes, labels and "
            f"scores, not this {type(given).__name__}."
        )
    return Objects.checked(_names("predictions"), *given)


def _truth(given: Any) -> Objects:
    if isinstance(given, Mapping):
        return _from_torchvision("targets", given, given.get("difficult"))
    if not isinstance(given, Boxes):
        raise ConfigError(
            f"Each of targets must be rf.Boxes, not a {type(given).__name__}. A loader for "
            "validation has no SSDTargets among its steps."
        )
    flags = given.difficult | given.crowd
    return Objects.checked(
        _names("targets"), given.xyxy.reshape(-1, 4), given.labels.reshape(-1), flags.reshape(-1)
    )
