"""Arithmetic on boxes. As in VOC, a box of width 1 starts and ends on the same pixel."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError
from recfeed.compat import _absent
from recfeed.compat.gluoncv._labels import checked_rows
from recfeed.detection._arrays import as_array
from recfeed.detection._mean_ap import overlaps

__all__ = ["bbox_clip_xyxy", "bbox_iou", "bbox_xywh_to_xyxy", "bbox_xyxy_to_xywh"]
__getattr__ = _absent.attributes(__name__)


def bbox_iou(bbox_a: Any, bbox_b: Any, offset: float = 0) -> NDArray[Any]:
    """(N, M), from the first four columns of each. `offset` is added to every side's length."""
    return overlaps(checked_rows("bbox_a", bbox_a), checked_rows("bbox_b", bbox_b), offset)


def _halves(name: str, boxes: Any) -> list[NDArray[Any]]:
    values = as_array(name, boxes)
    if values.shape[-1:] != (4,):
        raise ConfigError(f"{name} has shape {values.shape}, but a box is 4 numbers.")
    return np.split(values, 2, -1)


def _joined(like: Any, *halves: NDArray[Any]) -> Any:
    boxes = np.concatenate(halves, -1)
    return tuple(boxes.tolist()) if isinstance(like, (tuple, list)) else boxes


def bbox_xywh_to_xyxy(xywh: Any) -> Any:
    """This and the next two give a tuple for one box, and an array for an array."""
    corner, size = _halves("xywh", xywh)
    return _joined(xywh, corner, corner + np.maximum(size, 1) - 1)


def bbox_xyxy_to_xywh(xyxy: Any) -> Any:
    first, last = _halves("xyxy", xyxy)
    return _joined(xyxy, first, last - first + 1)


def bbox_clip_xyxy(xyxy: Any, width: float, height: float) -> Any:
    last = (width - 1, height - 1)
    return _joined(xyxy, *(np.clip(corner, 0, last) for corner in _halves("xyxy", xyxy)))
