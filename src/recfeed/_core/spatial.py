"""The parts of a target that lie on the picture, however they are nested."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import plain_arrays, trees
from recfeed._core.errors import ConfigError, SampleFault
from recfeed._core.object_rows import ObjectSchema
from recfeed._core.targets import (
    Boxes,
    Mask,
    as_numbers,
    own_copy,
    row_count,
    select_objects,
)
from recfeed._core.user_code import UsageFault


def _map_object_dicts(
    function: Callable[[Boxes, dict[Any, Any]], dict[Any, Any]], node: Any
) -> Any:
    """`node`, with `function(boxes, fields)` in place of each dict that holds one `Boxes`."""
    if isinstance(node, Boxes) or (keys := trees.keys_of(node)) is None:
        return node
    fields = {key: _map_object_dicts(function, trees.child(node, key)) for key in keys}
    boxes = [value for value in fields.values() if isinstance(value, Boxes)]
    if isinstance(node, Mapping) and len(boxes) == 1:
        fields = function(boxes[0], fields)
    return trees.rebuilt(node, keys, list(fields.values()))


def _with_binary_masks(boxes: Boxes, fields: dict[Any, Any]) -> dict[Any, Any]:
    """A mask of one object is no map of classes, which its values of 0 and 1 alone do not show."""
    masks = fields.get("masks")
    if isinstance(masks, (list, tuple)) and len(masks) == len(boxes):
        fields["masks"] = [
            Mask._of(mask.array, 0) if isinstance(mask, Mask) and not mask._is_fill_given else mask
            for mask in masks
        ]
    return fields


def _keypoints_of(fields: Mapping[Any, Any], count: int) -> NDArray[Any] | None:
    """Those in torchvision's form: for each object, rows of x and y in pixels, and a visibility."""
    given = fields.get("keypoints")
    if row_count("keypoints", given) != count or "tv_tensors" in type(given).__module__:
        return None
    try:
        points = as_numbers("keypoints", given)
    except ConfigError:
        return None
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        return None
    return None if 0 < points[..., :2].max(initial=0) <= 1 else points


class SpatialTargets:
    """The boxes and masks of a target, however nested. It is false if there are none."""

    __slots__ = ("boxes", "masks", "others", "target")

    def __init__(self, target: Any) -> None:
        self.target = target
        self.boxes: list[Boxes] = []
        self.masks: list[Mask] = []
        self.others: list[Any] = []
        for leaf in trees.leaves(target, whole=(Boxes,)):
            if isinstance(leaf, Boxes):
                self.boxes.append(leaf)
            elif isinstance(leaf, Mask):
                self.masks.append(leaf)
            elif type(leaf) not in (int, float, str):
                self.others.append(leaf)

    def __bool__(self) -> bool:
        return bool(self.boxes or self.masks)

    def with_object_fills(self) -> SpatialTargets:
        """The same, with a default fill of 0 for each mask that is listed beside its box."""
        if not self.boxes or all(mask._is_fill_given for mask in self.masks):
            return self
        return SpatialTargets(_map_object_dicts(_with_binary_masks, self.target))

    def obstacle(
        self,
        height: int,
        width: int,
        matters: Callable[[plain_arrays.PlainArray], bool] | None = None,
        moves_keypoints: bool = True,
    ) -> SampleFault | None:
        """Why the target of an image of that size cannot follow a step that moves pixels."""
        for mask in self.masks:
            if (shape := mask.array.shape)[:2] != (height, width):
                return SampleFault(
                    "label",
                    f"its Mask has shape {shape}, but the image is {height} x {width}. A Mask has "
                    "its image's height and width first",
                )

        for boxes in self.boxes:
            if boxes.masks is not None and (shape := tuple(boxes.masks.shape))[1:] != (
                height,
                width,
            ):
                return SampleFault(
                    "label",
                    f"its Boxes have masks of shape {shape}, but the image is {height} x {width}. "
                    "Give each mask its image's height and width",
                )

        def without_keypoints(boxes: Boxes, fields: dict[Any, Any]) -> dict[Any, Any]:
            is_moved = _keypoints_of(fields, len(boxes)) is not None
            return fields | {"keypoints": None} if is_moved else fields

        target = self.target
        if moves_keypoints and self.boxes:
            target = _map_object_dicts(without_keypoints, target)
        for found in filter(matters, plain_arrays.find(target, height, width, (Boxes, Mask))):
            return UsageFault("steps", found.reason)
        return None

    def xyxy(self) -> NDArray[np.float64]:
        """All the boxes, one `Boxes` after another, with any swapped corners sorted."""
        xyxy = np.concatenate([boxes.xyxy for boxes in self.boxes], dtype=np.float64)
        return np.sort(xyxy.reshape(-1, 2, 2), axis=1).reshape(-1, 4)

    def moved(
        self,
        xyxy: NDArray[Any],
        rows: NDArray[Any],
        masks: Sequence[Mask],
        move_keypoints: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
        columns: Sequence[Mapping[str, Any]] = (),
        object_schema: ObjectSchema | None = None,
    ) -> Any:
        """The target with those masks, when `rows` of `xyxy()` have gone to `xyxy`.

        What else belongs to an object goes or stays with its box. `columns` has, for each `Boxes`,
        any more that have been moved. Without `object_schema`, values under unknown keys stay
        whole.
        """
        moved, origins, end = [], {}, 0
        for boxes, more in itertools.zip_longest(self.boxes, columns):
            start, end = end, end + len(boxes)
            own = slice(None) if len(self.boxes) == 1 else (start <= rows) & (rows < end)
            kept = boxes[own_rows := rows[own] - start]
            kept.xyxy = xyxy[own].astype(np.float32)
            vars(kept).update(more or {})
            moved.append(kept)
            origins[id(kept)] = len(boxes), own_rows

        def follow(boxes: Boxes, fields: dict[Any, Any]) -> dict[Any, Any]:
            count, own_rows = origins[id(boxes)]
            if move_keypoints and (points := _keypoints_of(fields, count)) is not None:
                fields["keypoints"] = move_keypoints(points)
            return select_objects(fields, count, own_rows)

        target = self.replaced(moved, masks)
        target = _map_object_dicts(follow, target) if moved else target
        return object_schema.selected(target, origins) if object_schema else target

    def replaced(self, boxes: Iterable[Boxes], masks: Iterable[Mask]) -> Any:
        """The target with these in the places of its own."""
        next_boxes, next_mask = iter(boxes).__next__, iter(masks).__next__

        def replace(leaf: Any) -> Any:
            if isinstance(leaf, Boxes):
                return next_boxes()
            return next_mask() if isinstance(leaf, Mask) else leaf

        return trees.map_leaves(replace, self.target, whole=(Boxes,))

    def copied(self) -> Any:
        """The target, with boxes and masks that may be changed in place."""
        if not self:
            return self.target
        return self.replaced(map(own_copy, self.boxes), map(own_copy, self.masks))
