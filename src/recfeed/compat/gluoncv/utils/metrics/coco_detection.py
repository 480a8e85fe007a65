"""COCO's mean average precision, as pycocotools computes it, with GluonCV's calls."""

from __future__ import annotations

import contextlib
import importlib
import io
import json
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, printable, warn
from recfeed.compat import _absent
from recfeed.compat.gluoncv.utils.metrics._batches import FOUND, by_image
from recfeed.detection._mean_ap import Objects

__all__ = ["COCODetectionMetric"]
__getattr__ = _absent.attributes(__name__)


class COCODetectionMetric(validate.Checked):
    """Scores the predictions for a `COCODetection`, which must come in that dataset's order.

    Args:
        save_prefix: `get` saves the predictions in COCO's format, as this path with ".json".
        use_time: put the date and time before ".json".
        cleanup: leave no such file.
        score_thresh: predictions with a lower score are dropped.
        data_shape: the (height, width) of the network's input, if the boxes are in its pixels.
        post_affine: takes the photo's width and height and then the input's, and gives the 2 x 3
            matrix from the input's pixels to the photo's. By default they are stretched.
    """

    def __init__(
        self,
        dataset: Any,
        save_prefix: str | os.PathLike[str],
        use_time: bool = True,
        cleanup: bool = False,
        score_thresh: float = 0.05,
        data_shape: Sequence[int] | None = None,
        post_affine: Callable[[int, int, int, int], Any] | None = None,
    ) -> None:
        self.name, self.dataset = "COCOMeanAP", dataset
        self._score_thresh = validate.real("score_thresh", score_thresh)
        sides = () if data_shape is None else validate.items("data_shape", data_shape, (2,))
        self._data_shape = [validate.integer("data_shape", side, 1) for side in sides]
        if post_affine is not None and not (callable(post_affine) and sides):
            raise ConfigError("post_affine must be something to call, and needs data_shape.")
        self._post_affine = post_affine or _stretch
        if not hasattr(dataset, "contiguous_id_to_json"):
            raise ConfigError(
                f"dataset must be the COCODetection itself, before any transform, not a "
                f"{type(dataset).__name__}."
            )
        self._img_ids = getattr(dataset, "_image_ids", None) or sorted(dataset.coco.getImgIds())
        self._coco = dataset.coco
        stamp = time.strftime("_%Y_%m_%d_%H_%M_%S") if validate.flag("use_time", use_time) else ""
        self._filename = os.path.abspath(
            validate.path("save_prefix", save_prefix) + stamp + ".json"
        )
        self._saves = not validate.flag("cleanup", cleanup)
        self.reset()
        self._save()  # a bad path should not wait for the end of the first epoch

    def reset(self) -> None:
        self._current_id = 0
        self._results: list[dict[str, Any]] = []

    def update(
        self, pred_bboxes: Any, pred_labels: Any, pred_scores: Any, *args: Any, **kwargs: Any
    ) -> None:
        """Each is a batch, or a list of batches. Rows with a negative label are padding.

        Scripts also pass the true boxes, as for VOC's metric. These come from the dataset instead.
        """
        given = by_image(FOUND, (pred_bboxes, pred_labels, pred_scores))
        images = [Objects.checked(FOUND, *own) for own in given]
        start, stop = self._current_id, self._current_id + len(images)
        if stop > len(self._img_ids):
            raise ConfigError(
                f"That makes predictions for {stop} images, and the dataset has "
                f"{len(self._img_ids)}. Call reset() before each pass."
            )
        for image_id, found in zip(self._img_ids[start:stop], images, strict=True):
            self._add(image_id, found)
        self._current_id = stop

    def _add(self, image_id: Any, found: Objects) -> None:
        corners, categories = found.xyxy.reshape(-1, 2, 2), self.dataset.contiguous_id_to_json
        if self._data_shape:
            entry, (height, width) = self._coco.imgs[image_id], self._data_shape
            matrix = np.asarray(self._post_affine(entry["width"], entry["height"], width, height))
            corners = corners @ matrix[:, :2].T + matrix[:, 2]
        # COCODetection's corners are both pixels of the box.
        boxes = np.hstack([corners[:, 0], corners[:, 1] - corners[:, 0] + 1])
        rows = zip(boxes.tolist(), found.labels.tolist(), found.values.tolist(), strict=True)
        self._results += [
            {"image_id": image_id, "category_id": categories[label], "bbox": box, "score": score}
            for box, label, score in rows
            if score >= self._score_thresh and label in categories
        ]

    def get(self) -> tuple[list[str], list[str]]:
        """Names and values, as text: COCO's summary, each class's AP in percent, and the mean."""
        if self._current_id < len(self._img_ids):
            warn(
                f"There are predictions for {self._current_id} of the {len(self._img_ids)} images. "
                "The objects of the others count as missed."
            )
        self._save()
        evaluation, summary = self._evaluated()
        # By IoU, recall and category, for objects of any area and 100 predictions an image.
        precisions = evaluation.eval["precision"][..., 0, -1]
        columns = dict(zip(evaluation.params.catIds, np.moveaxis(precisions, 2, 0), strict=True))
        classes, categories = self.dataset.classes, self.dataset.contiguous_id_to_json
        each = [_percent(columns[categories[label]]) for label in range(len(classes))]
        names = ["~~~~ Summary metrics ~~~~\n", *classes, "~~~~ MeanAP @ IoU=[0.50,0.95] ~~~~\n"]
        return names, [summary, *each, _percent(precisions)]

    def get_name_value(self) -> list[tuple[str, str]]:
        return list(zip(*self.get(), strict=True))

    def _evaluated(self) -> tuple[Any, str]:
        # pycocotools needs one prediction at least, and it changes those that it is given.
        nothing = {"image_id": self._img_ids[0], "category_id": -1, "bbox": [0] * 4, "score": 0}
        results = [dict(result) for result in self._results or [nothing]]
        with contextlib.redirect_stdout(io.StringIO()):
            scorer = importlib.import_module("pycocotools.cocoeval").COCOeval
            evaluation = scorer(self._coco, self._coco.loadRes(results), "bbox")
            evaluation.params.imgIds = self._img_ids
            evaluation.evaluate()
            evaluation.accumulate()
        with contextlib.redirect_stdout(io.StringIO()) as summary:
            evaluation.summarize()
        return evaluation, summary.getvalue().strip()

    def _save(self) -> None:
        try:
            if self._saves:
                Path(self._filename).write_text(json.dumps(self._results), "ascii")
        except OSError as error:
            raise ConfigError(
                f"{printable(self._filename)} cannot be written: {error.strerror}. Change "
                "save_prefix, or pass cleanup=True."
            ) from error


def _stretch(width: int, height: int, input_width: int, input_height: int) -> NDArray[Any]:
    return np.array([[width / input_width, 0, 0], [0, height / input_height, 0]])


def _percent(precisions: NDArray[Any]) -> str:
    """pycocotools gives -1 for a category that has no object."""
    known = precisions[precisions >= 0]
    return f"{100 * known.mean() if known.size else math.nan:.1f}"
