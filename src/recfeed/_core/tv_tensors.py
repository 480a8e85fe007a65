"""torchvision's `tv_tensors` in a target, as `Boxes` and `Mask` while the steps move them."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from recfeed._core import trees
from recfeed._core.targets import Boxes, Mask


def is_tv(value: Any, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("torchvision.tv_tensors"), name, ()))


def holds_tv_tensors(target: Any) -> bool:
    if "torchvision.tv_tensors" not in sys.modules:
        return False
    return any(is_tv(leaf, "TVTensor") for leaf in trees.leaves(target, whole=(Boxes,)))


def boxes_key(node: Any) -> Any:
    """The key of a dict's only `BoundingBoxes`, or None."""
    items = node.items() if isinstance(node, Mapping) else ()
    keys = [key for key, value in items if is_tv(value, "BoundingBoxes")]
    return keys[0] if len(keys) == 1 else None


def _converted(boxes: Any, old: Any, new: Any) -> Any:
    from torchvision.transforms.v2.functional import convert_bounding_box_format

    return convert_bounding_box_format(boxes.as_subclass(sys.modules["torch"].Tensor), old, new)


def _as_boxes(given: Any, masks: Any = None) -> Boxes:
    """Each label is the box's row, by which its own labels are found again."""
    rows = np.arange(len(given))
    if given.shape[-1] == 4:
        return Boxes(_converted(given.float(), given.format, "XYXY"), rows, masks=masks)
    corners = _converted(given.float(), given.format, "XYXYXYXY").numpy().reshape(-1, 4, 2)
    xyxy = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    return Boxes(xyxy, rows, masks=masks, corners=corners)


def _as_tv_boxes(boxes: Boxes, like: Any, size: tuple[int, int]) -> Any:
    is_rotated = boxes.corners is not None
    numbers = boxes.corners.reshape(-1, 8) if is_rotated else boxes.xyxy
    tensor = sys.modules["torch"].from_numpy(numbers)
    tensor = _converted(tensor, "XYXYXYXY" if is_rotated else "XYXY", like.format)
    return sys.modules["torchvision.tv_tensors"].wrap(tensor, like=like, canvas_size=size)


def _has_instance_masks(fields: Mapping[Any, Any], key: Any) -> bool:
    masks: Any = fields.get("masks")
    return is_tv(masks, "Mask") and masks.ndim == 3 and len(masks) == len(fields[key])


def as_spatial(node: Any, depth: int = 0) -> Any:
    """Boxes are taken only alone or in a dict, where their labels can be dropped with them."""
    if is_tv(node, "BoundingBoxes") and not depth:
        return _as_boxes(node)
    if is_tv(node, "Mask") and node.ndim in (2, 3):
        return Mask(node if node.ndim == 2 else np.moveaxis(node.numpy(), 0, 2))
    if isinstance(node, Boxes) or (keys := trees.keys_of(node)) is None:
        return node
    fields = {key: trees.child(node, key) for key in keys}
    if (key := boxes_key(node)) is not None:
        masks = fields.pop("masks") if _has_instance_masks(fields, key) else None
        fields[key] = _as_boxes(fields[key], masks)
        if is_tv(points := fields.get("keypoints"), "KeyPoints"):
            fields["keypoints"] = points.numpy()  # type: ignore[union-attr]
        return {name: as_spatial(value, depth + 1) for name, value in fields.items()}
    return trees.rebuilt(node, keys, [as_spatial(value, depth + 1) for value in fields.values()])


def restored(given: Any, moved: Any, size: tuple[int, int]) -> Any:
    """What has become of `as_spatial(given)`, with the types and the keys of `given`."""
    torch, tv_tensors = sys.modules["torch"], sys.modules["torchvision.tv_tensors"]
    if is_tv(given, "BoundingBoxes") and isinstance(moved, Boxes):
        return _as_tv_boxes(moved, given, size)
    if is_tv(given, "Mask") and isinstance(moved, Mask):
        planes = moved.array if given.ndim == 2 else np.moveaxis(moved.array, 2, 0)
        return tv_tensors.Mask(np.ascontiguousarray(planes))
    if is_tv(given, "KeyPoints") and isinstance(moved, np.ndarray):
        return tv_tensors.KeyPoints(moved, canvas_size=size)
    if not holds_tv_tensors(given) or (keys := trees.keys_of(given)) is None:
        return moved
    if isinstance(given, (list, tuple)) and len(moved) != len(given):  # it has lost objects
        return type(given)(restored(given[0], each, size) for each in moved)
    if (key := boxes_key(given)) is None:
        pairs = ((trees.child(given, name), trees.child(moved, name)) for name in keys)
        return trees.rebuilt(given, keys, [restored(*pair, size) for pair in pairs])
    fields = {name: restored(given[name], value, size) for name, value in moved.items()}
    boxes = moved[key]
    if boxes.masks is not None:
        fields["masks"] = tv_tensors.Mask(torch.from_numpy(boxes.masks).to(given["masks"].dtype))
    return trees.rebuilt(given, keys, [fields[name] for name in keys])
