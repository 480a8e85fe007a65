"""Hands a target's boxes and masks to torchvision or Albumentations, and takes them back.

Each box goes with its row number as its label, by which its own label and flags are found again.
"""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import trees, tv_tensors, user_code
from recfeed._core.errors import ConfigError
from recfeed._core.plain_arrays import PlainArray
from recfeed._core.spatial import SpatialTargets
from recfeed._core.targets import Boxes, Mask, as_numbers
from recfeed.transforms._loader_plan import LoaderPlan
from recfeed.transforms._moved_pixels import Watcher

# Those of timm's and of torchvision's first transforms that move pixels. They take only the image.
_MOVING = frozenset(
    {
        *("Resize", "RandomResizedCrop", "CenterCrop", "RandomCrop", "FiveCrop", "TenCrop", "Pad"),
        *("RandomHorizontalFlip", "RandomVerticalFlip", "ElasticTransform"),
        *("RandomRotation", "RandomAffine", "RandomPerspective"),
        *("AutoAugment", "RandAugment", "TrivialAugmentWide", "AugMix"),
        *("AugmentOp", "RandomResizedCropAndInterpolation"),
    }
)


def call_library(
    sample: LoaderPlan,
    what: str,
    seed: int,
    through: Callable[..., tuple[Any, ...]],
    takes_keypoints: Callable[[Any], bool] = lambda target: False,
) -> tuple[Any, ...]:
    """Call `through(pixels, target, *masks)`, which runs another library's transforms.

    Only a run shows whether those move pixels. So if the target holds something that cannot follow,
    a mask that numbers the pixels goes along, and must come back as it was.
    """
    pixels, given = sample.take_pixels(), sample.target
    has_tv_tensors = tv_tensors.holds_tv_tensors(given)
    parts = SpatialTargets(tv_tensors.as_spatial(given) if has_tv_tensors else given)
    target, size = parts.target, pixels.shape[:2]
    masks = [Mask._of(np.moveaxis(b.masks, 0, 2), 0) for b in parts.boxes if b.masks is not None]
    if parts.boxes:
        target = parts.replaced(map(_with_rows, parts.boxes), parts.masks)
    if reason := _left_behind(parts, size, sample, takes_keypoints):
        places = np.arange(1, size[0] * size[1] + 1, dtype=np.float32).reshape(size)
        masks.append(Mask._of(places, 0))
    image, target, *after = user_code.call("steps", what, seed, through, pixels, target, *masks)
    after, rest = after[: len(masks)], after[len(masks) :]
    if reason and not np.array_equal(after.pop().array, places):
        raise user_code.UsageFault("steps", f"{what} moves pixels, but {reason}")
    moved_masks, origins = iter(after), {}
    for before, boxes in zip(parts.boxes, SpatialTargets(target).boxes, strict=True):
        origins[id(boxes)] = len(before), (rows := vars(boxes).pop("first_rows"))
        if before.masks is not None:
            boxes.masks = np.moveaxis(next(moved_masks).array, 2, 0)[rows]
    target = sample.object_schema.selected(target, origins)
    if has_tv_tensors:
        shape = (image.height, image.width) if hasattr(image, "getbands") else image.shape
        is_planar = not isinstance(image, np.ndarray)
        target = tv_tensors.restored(given, target, tuple(shape[-2:] if is_planar else shape[:2]))
    return image, target, *rest


def _with_rows(boxes: Boxes) -> Boxes:
    """Without its masks, and with a column by which the objects that are left are found again."""
    lent = copy.copy(boxes)
    vars(lent).pop("masks", None)
    vars(lent)["first_rows"] = np.arange(len(boxes))
    return lent


def _left_behind(
    parts: SpatialTargets,
    size: tuple[int, ...],
    sample: LoaderPlan,
    takes_keypoints: Callable[[Any], bool],
) -> str | None:
    """What of the target another library would not move with the pixels."""
    if any(boxes.keypoints is not None or boxes.corners is not None for boxes in parts.boxes):
        return "the keypoints and corners of rf.Boxes follow only built-in steps. Use one of those"
    keypoints_path = ("keypoints",) if isinstance(parts.target, Mapping) else ()

    def matters(found: PlainArray) -> bool:
        is_moved = found.path == keypoints_path and takes_keypoints(parts.target)
        return not is_moved and (sample.matters is None or sample.matters(found))

    obstacle = parts.obstacle(size[0], size[1], matters, moves_keypoints=False)
    return obstacle.reason if isinstance(obstacle, user_code.UsageFault) else None


def _taken_back(parts: SpatialTargets, xyxy: Any, rows: Any, masks: Sequence[NDArray[Any]]) -> Any:
    xyxy = np.asarray(xyxy, np.float32).reshape(-1, 4)
    rows = np.asarray(rows).astype(np.intp)
    if len(rows) != len(xyxy):
        raise ValueError("it dropped boxes but not their labels")
    has_extent = (xyxy[:, 2:] > xyxy[:, :2]).all(axis=1)
    return parts.moved(
        xyxy[has_extent],
        rows[has_extent],
        [Mask._of(array, mask.fill) for array, mask in zip(masks, parts.masks, strict=True)],
    )


def _lent(mask: Mask) -> NDArray[Any]:
    """Neither library takes the masks of no objects, so a blank one shows what becomes of them."""
    return mask.array if mask.array.size else np.zeros(mask.array.shape[:2], mask.array.dtype)


def _returned(array: NDArray[Any], mask: Mask) -> NDArray[Any]:
    shape = (*array.shape[:2], *mask.array.shape[2:])
    return (array.reshape(shape) if mask.array.size else np.empty(shape)).astype(mask.array.dtype)


def _size(image: Any) -> tuple[int, ...] | None:
    if hasattr(image, "getbands"):
        return image.height, image.width
    is_tensor = isinstance(image, sys.modules["torch"].Tensor)
    return tuple(image.shape[-2:] if is_tensor else getattr(image, "shape", ())[:2]) or None


def _moves_the_image_alone(transform: Any) -> bool:
    libraries = ("torchvision.", "timm.")
    kinds = [kind for kind in type(transform).__mro__ if kind.__module__.startswith(libraries)]
    members = getattr(transform, "transforms", ()) if kinds else ()
    return any(kind.__name__ in _MOVING for kind in kinds) or any(
        map(_moves_the_image_alone, members)
    )


def _may_run_user_code(transform: Any) -> bool:
    is_library = type(transform).__module__.startswith(("torchvision.", "timm."))
    members = getattr(transform, "transforms", ())
    return not is_library or hasattr(transform, "lambd") or any(map(_may_run_user_code, members))


def through_torchvision(
    transforms: Sequence[Any], watcher: Watcher, image: Any, target: Any, *more_masks: Mask
) -> tuple[Any, ...]:
    """Apply torchvision's transforms, and any callables among them, in turn.

    Returns the image, the target and each of `more_masks`.
    """
    v2, target = sys.modules.get("torchvision.transforms.v2"), (target, *more_masks)
    for transform in transforms:
        parts = SpatialTargets(target)
        is_v2 = v2 and isinstance(transform, v2.Transform) and type(transform) is not v2.Lambda
        if parts and is_v2:
            image, target = _through_v2(transform, image, parts)
            continue
        if parts and _moves_the_image_alone(transform):
            raise TypeError(
                f"{type(transform).__name__} would move the image without its boxes or mask. Use "
                "the one in torchvision.transforms.v2"
            )
        before, is_watched = image, parts and _may_run_user_code(transform)
        image = watcher.call(transform, image) if is_watched else transform(image)
        if parts and _size(image) != _size(before):
            raise TypeError(
                "it changed the image's size, which boxes and masks cannot follow. Use T.Map"
            )
    return image, *target


def _through_v2(transform: Any, image: Any, parts: SpatialTargets) -> tuple[Any, Any]:
    import torch
    from torchvision.tv_tensors import BoundingBoxes
    from torchvision.tv_tensors import Mask as TvMask

    lent: dict[str, Any] = {}
    if parts.boxes:
        xyxy = torch.from_numpy(parts.xyxy()).float()
        lent["boxes"] = BoundingBoxes(xyxy, format="XYXY", canvas_size=_size(image))
        lent["labels"] = torch.arange(len(xyxy))
    lent["masks"] = [
        TvMask(np.moveaxis(np.atleast_3d(_lent(mask)), 2, 0).copy()[None]) for mask in parts.masks
    ]
    # SanitizeBoundingBoxes would take a mask's first axis for one of objects.
    held = lent.pop("masks") if type(transform).__name__ == "SanitizeBoundingBoxes" else None
    image, lent = transform(image, lent)
    masks = [
        _returned(np.moveaxis(tensor.numpy()[0], 0, 2), mask)
        for tensor, mask in zip(lent.get("masks", held), parts.masks, strict=True)
    ]
    return image, _taken_back(parts, lent.get("boxes", ()), lent.get("labels", ()), masks)


def through_albumentations(
    pipeline: Any, image: Any, target: Any, *more_masks: Mask
) -> tuple[Any, ...]:
    """`pipeline` is the caller's own copy, and has `bbox_params` if the target has boxes.

    Returns the image, the target and each of `more_masks`.
    """
    parts = SpatialTargets((target, *more_masks))
    # Masks may differ in their channels and dtypes, so each goes under a name of its own.
    mask_names = [f"mask_{number}" if number else "mask" for number in range(len(parts.masks))]
    if mask_names[1:]:
        pipeline.add_targets(dict.fromkeys(mask_names[1:], "mask"))
    lent: dict[str, Any] = {
        name: _for_opencv(_lent(mask)) for name, mask in zip(mask_names, parts.masks, strict=True)
    }
    for processor in getattr(pipeline, "processors", {}).values():
        lent |= {name: [] for name in processor.params.label_fields or ()}
        lent[processor.default_data_name] = []
    if (points := keypoints_for(pipeline, target)) is not None:
        flat = points.reshape(-1, points.shape[-1])
        numbers = list(range(len(flat)))
        lent["keypoints"] = np.column_stack((flat, numbers)).astype(np.float32)
        lent |= dict.fromkeys(pipeline.processors["keypoints"].params.label_fields or (), numbers)
    if parts.boxes:
        params = pipeline.processors["bboxes"].params
        # Albumentations refuses a box that overhangs or is empty.
        xyxy = np.clip(parts.xyxy(), 0, image.shape[1::-1] * 2)
        rows = np.flatnonzero((xyxy[:, 2:] > xyxy[:, :2]).all(axis=1))
        stored = xyxy[rows] @ _from_xyxy(params.format, image.shape[:2])
        lent["bboxes"] = np.column_stack((stored, rows))
        lent.update(dict.fromkeys(params.label_fields or (), rows.tolist()))
    result = pipeline(image=image, **lent)
    image, boxes = result["image"], np.asarray(result.get("bboxes", ()), float).reshape(-1, 5)
    size = image.shape[:2] if isinstance(image, np.ndarray) else image.shape[-2:]
    if parts.boxes:
        boxes[:, :4] = boxes[:, :4] @ np.linalg.inv(_from_xyxy(params.format, size))
    masks = [
        _returned(_channels_last(result[name], size), mask)
        for name, mask in zip(mask_names, parts.masks, strict=True)
    ]
    if points is not None:
        target = _with_keypoints(pipeline, target, points, result["keypoints"])
        parts = SpatialTargets((target, *more_masks))
    return image, *_taken_back(parts, boxes[:, :4], boxes[:, 4], masks)


def _channels_last(mask: Any, size: Sequence[int]) -> NDArray[Any]:
    array = np.asarray(mask)
    return array if array.shape[:2] == tuple(size) else np.moveaxis(array, 0, 2)


def keypoints_for(pipeline: Any, target: Any) -> NDArray[Any] | None:
    """What a pipeline with `keypoint_params` is to move: the target, or its "keypoints"."""
    if "keypoints" not in getattr(pipeline, "processors", ()):
        return None
    try:
        points = as_numbers("", target.get("keypoints") if isinstance(target, Mapping) else target)
    except ConfigError:
        return None
    return points if points.ndim in (2, 3) and points.shape[-1] >= 2 else None


def _with_keypoints(pipeline: Any, target: Any, given: NDArray[Any], result: Any) -> Any:
    """A point that the pipeline removes takes its labels along. In an object's row it is zeros."""
    rows = np.asarray(result, np.float32).reshape(-1, given.shape[-1] + 1)
    points, kept = rows[:, :-1], rows[:, -1].astype(np.intp)
    changed = {}
    if given.ndim == 3:
        points = np.zeros(given.shape, np.float32)
        points.reshape(-1, given.shape[-1])[kept] = rows[:, :-1]
    elif isinstance(target, Mapping):
        for name in pipeline.processors["keypoints"].params.label_fields or ():
            if isinstance(labels := target.get(name), (list, tuple)):
                changed[name] = [labels[row] for row in kept]
            elif labels is not None:
                changed[name] = labels[kept]
    if not isinstance(target, Mapping):
        return points
    fields = {**target, **changed, "keypoints": points}
    return trees.rebuilt(target, list(fields), list(fields.values()))


def _for_opencv(array: NDArray[Any]) -> NDArray[Any]:
    """A copy, of a dtype that OpenCV can warp."""
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    return array.astype(array.dtype if array.dtype.name in _OPENCV_DTYPES else np.float64)


_OPENCV_DTYPES = ("uint8", "uint16", "int16", "float32")


def _from_xyxy(name: str, size: Sequence[int]) -> NDArray[np.float64]:
    """The matrix that takes a row of corners in pixels to one of Albumentations' formats."""
    first = {"coco": (1, -1, 0, 1), "yolo": (0.5, -1, 0.5, 1)}.get(name, (1, 0, 0, 1))
    height, width = size if name in ("yolo", "albumentations") else (1, 1)
    return np.kron(np.reshape(first, (2, 2)), np.diag((1 / width, 1 / height)))
