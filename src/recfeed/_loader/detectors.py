"""The targets of a batch as torchvision's detectors, DETR and YOLO take them."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import trees, tv_tensors
from recfeed._core.arrays import Padded
from recfeed._core.errors import ConfigError, RecfeedError, printable
from recfeed._core.object_rows import ObjectSchema
from recfeed._core.targets import (
    OBJECT_KEYS,
    Boxes,
    Mask,
    as_numbers,
    joined_boxes,
    row_count,
    select_objects,
)
from recfeed._loader.collate import Collator, delivered, structure_of
from recfeed._sources.base import TARGET, Source

MODES = ("torchvision", "detr", "yolo")
IMAGE_KEYS = {"detr": "pixel_values", "yolo": "img"}  # of the modes whose batches are dicts
TARGET_KEYS = {
    "detr": ("pixel_mask", "labels"),
    "yolo": ("cls", "bboxes", "batch_idx", "masks", "keypoints"),
}

Size = Sequence[int]  # a height and a width


class Objects(NamedTuple):
    """One image's target: its `Boxes`, and the other items of a dict that holds them.

    Attributes:
        first_label: what torchvision's detectors add to a label. A dict in torchvision's own
            form already leaves room for the background.
    """

    boxes: Boxes
    rest: dict[Any, Any]
    first_label: int = 1

    @classmethod
    def of(cls, target: Any) -> Objects | None:
        """None for any other target."""
        has_tv_form = isinstance(target, Mapping) and tv_tensors.holds_tv_tensors(target)
        has_tv_form = (
            has_tv_form and tv_tensors.boxes_key(target) is not None and "labels" in target
        )
        target = tv_tensors.as_spatial(target) if has_tv_form else target
        rest = dict(target) if isinstance(target, Mapping) else {"boxes": target}
        keys = [key for key, value in rest.items() if isinstance(value, Boxes)]
        if len(keys) != 1:
            return None
        boxes = rest.pop(keys[0])
        if has_tv_form and row_count("labels", rest["labels"]) == len(boxes):
            boxes.labels = as_numbers("labels", rest.pop("labels")).astype(np.int64)
        return (
            None if "boxes" in rest or "labels" in rest else cls(boxes, rest, int(not has_tv_form))
        )

    def usable(self) -> NDArray[np.bool_]:
        """A detector refuses a box with no extent, and has no use for a crowd."""
        boxes = self.boxes
        has_extent = (boxes.xyxy[:, 2:] > boxes.xyxy[:, :2]).all(axis=1)
        usable: NDArray[np.bool_] = (boxes.labels >= 0) & ~boxes.crowd & has_extent
        for own in self.rest, boxes.extra or {}:
            if row_count("iscrowd", own.get("iscrowd")) == len(boxes):
                usable &= as_numbers("iscrowd", own["iscrowd"]).reshape(len(boxes)) == 0
        return usable

    def kept(self, size: Size, is_new: bool) -> tuple[Boxes, dict[Any, Any]]:
        """The usable boxes, and whatever else there is, with a row for each of them."""
        boxes, keep = self.boxes, self.usable()
        kept = boxes if is_new and keep.all() else boxes[keep]
        items = {name: getattr(kept, name) for name in ("masks", "keypoints", "corners")}
        items = {name: own for name, own in items.items() if own is not None} | (kept.extra or {})
        for key, value in select_objects(self.rest, len(boxes), np.flatnonzero(keep)).items():
            if key in OBJECT_KEYS and row_count(key, value) is not None:
                value = _objects_first(value, size if key == "masks" else ())
            items[key] = trees.map_leaves(delivered, value)
        return kept, items


def needs_boxes(mode: str) -> str:
    return (
        f"collate={mode!r} needs each target to be rf.Boxes, or a dict with one rf.Boxes and no "
        "other 'boxes' or 'labels'"
    )


def field_names(mode: str, names: Mapping[Any, str]) -> dict[Any, str]:
    """The fields of a batch that is a dict, by key, with the user's own `names`."""
    for key, name in names.items():
        if name in ("image", TARGET) or key in (IMAGE_KEYS[mode], *TARGET_KEYS[mode], TARGET):
            raise ConfigError(
                f"fields has {key!r}, but collate={mode!r} delivers the image and the objects "
                "under keys of its own. Name only other fields, such as 'name'."
            )
    return {IMAGE_KEYS[mode]: "image", TARGET: TARGET, **names}


def as_one_dict(batch: dict[Any, Any], mode: Any) -> dict[Any, Any]:
    """Spread the target of such a batch among its other fields."""
    if not isinstance(mode, str) or mode not in TARGET_KEYS:
        return batch
    images = batch.pop(key := IMAGE_KEYS[mode])
    return {
        key: images.data if isinstance(images, Padded) else images,
        **batch.pop(TARGET),
        **batch,
    }


def image_ids_of(source: Any, indices: Sequence[int]) -> list[int]:
    """A COCO file's own ids if those are whole numbers, and otherwise the indices."""
    ids = getattr(source, "image_ids", None) if isinstance(source, Source) else None
    own = [ids[index] for index in indices] if ids is not None else indices
    return list(own if all(type(n) is int and abs(n) < 2**63 for n in own) else indices)


@dataclass
class DetectorBatch:
    """Padding has no objects.

    Attributes:
        targets: of the samples.
        sizes: of each row's own image, without any padding.
        object_schema: tells which of their other values have a row for each object.
        is_new: whether the targets' arrays are the batch's own, and need no copy.
    """

    collator: Collator
    source: Any
    targets: Sequence[Any]
    sizes: Sequence[Size]
    object_schema: ObjectSchema
    is_new: bool = False

    def for_torchvision(self) -> list[dict[Any, Any]]:
        batch = []
        for objects, size, image_id in self._rows():
            boxes, items = objects.kept(size, self.is_new)
            moved = {"boxes": boxes.xyxy, "labels": boxes.labels + objects.first_label}
            target = moved | {"difficult": boxes.difficult} | _as_in_coco(boxes, image_id)
            # A metric needs to know what was left out.
            every = objects.boxes
            if (
                len(boxes) < len(every)
                and (is_ignored := (every.labels >= 0) & ~objects.usable()).any()
            ):
                target["ignored_boxes"] = every.xyxy[is_ignored]
                target["ignored_labels"] = every.labels[is_ignored] + objects.first_label
            batch.append(target | items | moved)
        return batch

    def for_detr(self, frame: Size, original_sizes: NDArray[np.int64]) -> dict[str, Any]:
        """`frame` is the size of the padded images."""
        is_image = self.collator.allocate((self.collator.rows, *frame), bool)
        labels = []
        for row, (objects, (height, width), image_id) in enumerate(self._rows()):
            is_image[row, :height, :width] = True
            is_image[row, :height, width:] = is_image[row, height:] = False
            boxes, items = objects.kept((height, width), self.is_new)
            target = {
                "boxes": _centred_fractions(boxes.xyxy, height, width),
                "class_labels": boxes.labels,
                "orig_size": original_sizes[row],
                "size": np.array([height, width], np.int64),
            }
            labels.append(target | _as_in_coco(boxes, image_id) | items | target)
        return {"pixel_mask": is_image, "labels": labels}

    def for_yolo(self, frame: Size) -> dict[str, Any]:
        kept = [objects.kept(size, self.is_new) for objects, size, _ in self._rows()]
        boxes = joined_boxes([_bare(boxes) for boxes, _ in kept])
        counts = [len(boxes) for boxes, _ in kept]
        batch = {
            "cls": boxes.labels.astype(np.float32)[:, None],
            "bboxes": _centred_fractions(boxes.xyxy, *frame),
            "batch_idx": np.repeat(np.arange(len(kept), dtype=np.float32), counts),
        }
        columns = {name: _column(name, kept) for name in ("masks", "keypoints", "corners")}
        if masks := columns["masks"]:
            batch["masks"] = self._stacked_masks(masks, frame)
        if points := columns["keypoints"]:
            scale = np.array([frame[1], frame[0], 1][: points[0].shape[2]], np.float32)
            batch["keypoints"] = np.concatenate(points, dtype=np.float32) / scale
        if corners := columns["corners"]:
            batch["bboxes"] = _rotated_fractions(np.concatenate(corners), *frame)
        return batch

    def _stacked_masks(self, masks: list[NDArray[Any]], frame: Size) -> NDArray[np.uint8]:
        stacked, end = self.collator.allocate((sum(map(len, masks)), *frame), np.uint8), 0
        for own in masks:
            count, height, width = own.shape
            rows = stacked[end : (end := end + count)]
            rows[:, :height, :width] = own
            rows[:, :height, width:] = rows[:, height:] = 0
        return stacked

    def _rows(self) -> list[tuple[Objects, Size, int]]:
        collator = self.collator
        rows = list(map(self._objects, collator.indices, self.targets))
        boxes, rest, _ = rows[0]
        own = {key: rest[key] for key in OBJECT_KEYS if row_count(key, rest.get(key)) is not None}
        blank = select_objects(own, len(boxes), np.empty(0, np.intp)) | {"padding": np.array(True)}
        rows, ids = collator.real(rows), image_ids_of(self.source, collator.real(collator.indices))
        rows += [Objects(boxes[:0], blank)] * (collator.rows - len(rows))
        sizes = itertools.chain(self.sizes, itertools.repeat((0, 0)))
        return list(zip(rows, sizes, itertools.chain(ids, itertools.repeat(-1)), strict=False))

    def _objects(self, index: int, target: Any) -> Objects:
        mode = self.collator.mode
        if (objects := Objects.of(target)) is None:
            message = f"{needs_boxes(mode)}, but sample {index} has {structure_of(target)}."
            raise RecfeedError(printable(f"{message} Use another collate."))
        for key in OBJECT_KEYS:
            if (count := row_count(key, objects.rest.get(key))) not in (None, len(objects.boxes)):
                raise RecfeedError(
                    f"collate={mode!r} needs a row of {key!r} for each box, but sample {index} "
                    f"has {count} of them and {len(objects.boxes)} boxes. Drop them together, or "
                    "use another key."
                )
        if not objects.rest:
            return objects
        # `kept` sees to the boxes, and to what is under torchvision's keys.
        boxes = objects.boxes
        origins = {id(boxes): (len(boxes), np.flatnonzero(objects.usable()))}
        rest = self.object_schema.selected(objects.rest | {"boxes": boxes}, origins)
        return objects._replace(rest={key: rest[key] for key in objects.rest})


def _bare(boxes: Boxes) -> Boxes:
    return Boxes._of(boxes.xyxy, boxes.labels, boxes.difficult, boxes.crowd)


def _column(name: str, kept: Sequence[tuple[Boxes, Mapping[Any, Any]]]) -> list[NDArray[Any]]:
    """The rows of those images that have it. One with no objects need not."""
    found = [items[name] for _, items in kept if name in items]
    if found and any(len(boxes) and name not in items for boxes, items in kept):
        raise RecfeedError(
            f"Some objects of a batch have {name}, and others do not. Make them alike."
        )
    return [own for own in found if len(own)] or found[:1]


def _as_in_coco(boxes: Boxes, image_id: int) -> dict[str, Any]:
    sides = boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]
    return {
        "image_id": np.array(image_id, np.int64),
        "area": sides[:, 0] * sides[:, 1],
        "iscrowd": np.zeros(len(boxes), np.int64),
    }


def _centred_fractions(xyxy: NDArray[Any], height: int, width: int) -> NDArray[np.float32]:
    start, end = xyxy[:, :2], xyxy[:, 2:]
    centred = np.concatenate([(start + end) / 2, end - start], axis=1)
    fractions: NDArray[np.float32] = centred / np.array([width, height] * 2, np.float32)
    return fractions


def _rotated_fractions(corners: NDArray[Any], height: int, width: int) -> NDArray[np.float32]:
    """The smallest rectangle along one of each box's edges: its centre, its sides and its angle.

    The longer side comes first, and the angle is from -45 up to 135 degrees, in radians.
    """
    edges = np.roll(corners, -1, axis=1).astype(np.float64) - corners
    angles = np.arctan2(edges[..., 1], edges[..., 0])
    cos, sin = np.cos(angles), np.sin(angles)
    axes = np.stack([np.stack([cos, sin], -1), np.stack([-sin, cos], -1)], -2)
    along = np.einsum("neax,npx->neap", axes, corners)
    low, high = along.min(axis=3), along.max(axis=3)
    best = np.arange(len(corners)), (high - low).prod(axis=2).argmin(axis=1)
    centres = np.einsum("na,nax->nx", (low + high)[best] / 2, axes[best])
    sides = (high - low)[best]
    angle = angles[best] + np.pi / 2 * (sides[:, 1] > sides[:, 0])
    angle = (angle + np.pi / 4) % np.pi - np.pi / 4
    numbers = np.column_stack([centres, sides.max(axis=1), sides.min(axis=1), angle])
    fractions: NDArray[np.float32] = (numbers / [width, height, width, height, 1]).astype(
        np.float32
    )
    return fractions


def _objects_first(value: Any, shape: Sequence[int]) -> Any:
    """One array with a row for each object. `shape` is that of a row, in case there is none."""
    if isinstance(value, Mask):
        return np.ascontiguousarray(np.moveaxis(value.array, 2, 0))
    if not isinstance(value, (list, tuple)):
        return value
    if not value:
        return np.empty((0, *shape), np.uint8 if shape else np.float32)
    rows = [np.asarray(delivered(row)) for row in value]
    is_regular = all(row.shape == rows[0].shape and row.dtype.kind in "biuf" for row in rows)
    return np.stack(rows) if is_regular else value
