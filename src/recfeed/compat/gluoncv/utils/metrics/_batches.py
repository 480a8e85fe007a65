"""The arguments of a metric's `update`, each of which is a batch or a list of batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from recfeed._core.errors import ConfigError
from recfeed.detection._arrays import as_array

FOUND = ("pred_bboxes", "pred_labels", "pred_scores")


def by_image(names: Sequence[str], arguments: Sequence[Any]) -> list[tuple[Any, ...]]:
    """For each image, its part of every argument."""
    fields = [_images_of(name, value) for name, value in zip(names, arguments, strict=True)]
    if names[-1] == "gt_difficults":  # a list of None where the labels have no such column
        fields[-1] = fields[-1] or [None] * len(fields[0])
    for name, field in zip(names, fields, strict=True):
        if len(field) != len(fields[0]):
            raise ConfigError(
                f"{name} is for {len(field)} images, and {names[0]} for {len(fields[0])}. "
                "Give each a batch axis."
            )
    return list(zip(*fields, strict=True))


def _images_of(name: str, value: Any) -> list[Any]:
    images: list[Any] = []
    for part in value if isinstance(value, (list, tuple)) else [value]:
        if part is None:
            continue
        batch = as_array(name, part)
        is_one_image = batch.ndim < (3 if name.endswith("bboxes") else 2)
        images += [batch] if is_one_image else list(batch)
    return images
