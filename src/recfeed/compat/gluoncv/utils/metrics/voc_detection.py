"""Pascal VOC's mean average precision, with GluonCV's calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from recfeed._core import validate
from recfeed.compat import _absent
from recfeed.compat.gluoncv.utils.metrics._batches import FOUND, by_image
from recfeed.detection._mean_ap import Objects, Tally, mean, require_named

__all__ = ["VOC07MApMetric", "VOCMApMetric"]
__getattr__ = _absent.attributes(__name__)

_TRUTH = ("gt_bboxes", "gt_labels", "gt_difficults")


class VOCMApMetric(validate.Checked):
    """The area under each class's curve of precision over recall."""

    _voc07: ClassVar[bool] = False

    def __init__(self, iou_thresh: float = 0.5, class_names: Sequence[str] | None = None) -> None:
        self.iou_thresh = validate.real("iou_thresh", iou_thresh, 0, 1)
        names = None if class_names is None else validate.names("class_names", class_names)
        self.class_names = names
        self.name: Any = "VOCMeanAP" if names is None else [*names, "mAP"]
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def reset(self) -> None:
        self._tally = Tally(self.iou_thresh)

    def update(
        self,
        pred_bboxes: Any,
        pred_labels: Any,
        pred_scores: Any,
        gt_bboxes: Any,
        gt_labels: Any,
        gt_difficults: Any = None,
    ) -> None:
        """Each is a batch, or a list of batches. Rows with a negative label are padding."""
        given = (pred_bboxes, pred_labels, pred_scores, gt_bboxes, gt_labels, gt_difficults)
        images = [
            (Objects.checked(FOUND, *own[:3]), Objects.checked(_TRUTH, *own[3:]))
            for own in by_image(FOUND + _TRUTH, given)
        ]
        for image in images:
            require_named(self.class_names, *image)
        for image in images:
            self._tally.add(*image)

    def get(self) -> tuple[Any, Any]:
        """The names and the values, with the mean last; without `class_names`, only the mean."""
        precisions = self._tally.precisions(self._voc07)
        overall = mean(precisions.values())
        if self.class_names is None:
            return self.name, overall
        each = [precisions.get(label, math.nan) for label in range(len(self.class_names))]
        return list(self.name), [*each, overall]

    def get_name_value(self) -> list[tuple[str, float]]:
        names, values = self.get()
        return [(names, values)] if self.class_names is None else [*zip(names, values, strict=True)]


class VOC07MApMetric(VOCMApMetric):
    """The mean of the best precisions at 11 recalls."""

    _voc07 = True
