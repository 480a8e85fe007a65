"""Pascal VOC's mean average precision, with GluonCV's calls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.compat import _absent
from recfeed.detection._arrays import as_array
from recfeed.detection._mean_ap import Objects, Tally, mean, require_named

__all__ = ["VOC07MApMetric", "VOCMApMetric"]
__getattr__ = _absent.attributes(__name__)

_FOUND = ("pred_bboxes", "pred_labels", "pred_scores")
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
        names = _FOUND + _TRUTH
        fields = [_by_image(name, value) for name, value in zip(names, given, strict=True)]
        # Scripts pass a list of None where the labels have no such column.
        fields[-1] = fields[-1] or [None] * len(fields[0])
        for name, field in zip(names, fields, strict=True):
            if len(field) != len(fields[0]):
                raise ConfigError(
                    f"{name} is for {len(field)} images, and pred_bboxes for {len(fields[0])}. "
                    "Give each a batch axis."
                )
        images = [
            (Objects.checked(_FOUND, *own[:3]), Objects.checked(_TRUTH, *own[3:]))
            for own in zip(*fields, strict=True)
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


def _by_image(name: str, value: Any) -> list[Any]:
    images: list[Any] = []
    for part in value if isinstance(value, (list, tuple)) else [value]:
        if part is None:
            continue
        batch = as_array(name, part)
        is_one_image = batch.ndim < (3 if name.endswith("bboxes") else 2)
        images += [batch] if is_one_image else list(batch)
    return images
