"""Pascal VOC's mean average precision, for batches as the loader and the decoder give them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from recfeed._core import validate
from recfeed._core.collate import Padded
from recfeed._core.errors import ConfigError
from recfeed._core.targets import Boxes
from recfeed.detection import _arrays
from recfeed.detection._precision import Objects, Tally, mean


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
