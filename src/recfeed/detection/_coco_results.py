"""From a model's predictions on loaded images to COCO's results on the stored ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.errors import ConfigError
from recfeed._core.targets import Boxes
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.loader import Loader
from recfeed._sources.base import Source
from recfeed.detection._arrays import as_array, column_of, corners_of, labels_of
from recfeed.transforms._original import Placement, placement_of


def coco_results(
    loader: Loader, predictions: Iterable[Any], indices: Any = None
) -> list[dict[str, Any]]:
    """Map a batch's predictions back to the stored images, as results for pycocotools' `loadRes`.

    Boxes, masks and keypoints all go back through the loader's steps, which must draw nothing at
    random. With a COCO source the results have its image and category ids. With any other they
    have the samples' indices and the labels. Ground truth that is passed through scores 1.0 in
    `COCOeval` for boxes and keypoints, and at least 0.95 for masks.

    Args:
        loader: The loader that gave the batch. Its source must be an `rf.Source`.
        predictions: For each row, `rf.Boxes` or a dict of "boxes" (n, 4) as xyxy and "labels", in
            pixels of the loaded image. A dict may also have "scores", "keypoints" (n, k, 2 or 3)
            and "masks" (n, height, width), which count from 0.5. A dict's labels count from 1
            under collate="torchvision", and otherwise from 0. `Boxes` may have "scores" in `extra`.
        indices: The batch's positions in the source. By default they are the latest batch's.

    Example:
        >>> coco = rf.COCO("recfeed-demo/coco", split="val")
        >>> loader = rf.Loader(coco, [T.Letterbox(320)], batch_size=8)
        >>> results = []
        >>> for images, targets in loader:
        ...     results += rf.detection.coco_results(loader, targets)  # a perfect model's
    """
    builder = loader._builder if isinstance(loader, Loader) else None
    if not (isinstance(builder, ImageBuilder) and isinstance(source := builder.source, Source)):
        raise ConfigError("loader must be the rf.Loader of an rf.Source, which gave the batch.")
    if (indices := loader.last_indices if indices is None else indices) is None:
        raise ConfigError("The loader has given no batch yet. Pass the batch's `indices`.")
    positions, predictions = as_array("indices", indices).tolist(), list(predictions)
    if len(positions) != len(predictions):
        raise ConfigError(
            f"There are {len(predictions)} predictions for a batch of {len(positions)} images. "
            "Give one for each. For a batch that is not the latest, pass its `indices`."
        )
    image_ids, results = getattr(source, "image_ids", range(len(source))), []
    bucket_of = getattr(loader.sampler, "_bucket_of", lambda index: (0, 0))
    for index, prediction in zip(positions, predictions, strict=True):
        if index < 0:  # a row of padding
            continue
        placement = placement_of(
            builder.pipeline.steps, source.sizes[index], bucket_of(positions[0])
        )
        fields = _fields(prediction, first_label=int(builder.collate == "torchvision"))
        results += [
            {"image_id": image_ids[index], "category_id": _category_id(source, label), **result}
            for label, result in zip(fields["labels"], _results(fields, placement), strict=True)
        ]
    return results


def _fields(prediction: Any, first_label: int) -> dict[str, Any]:
    if isinstance(prediction, Boxes):
        columns = {**prediction._columns(), **(prediction.extra or {})}
        prediction, first_label = columns | {"boxes": prediction.xyxy}, 0
    if not (isinstance(prediction, Mapping) and {"boxes", "labels"} <= prediction.keys()):
        raise ConfigError("Each prediction must be rf.Boxes, or a dict of 'boxes' and 'labels'.")
    count = len(boxes := corners_of("boxes", prediction["boxes"]))
    fields = {
        "boxes": boxes,
        "labels": (labels_of("labels", prediction["labels"], count) - first_label).tolist(),
        "scores": column_of("scores", prediction.get("scores", np.ones(count)), count),
    }
    for name, shape in (("masks", "height, width"), ("keypoints", "k, 2 or 3")):
        if name in prediction and count:
            own = as_array(name, prediction[name])
            own = fields[name] = own[:, 0] if own.ndim == 4 and own.shape[1] == 1 else own
            if (
                own.ndim != 3
                or len(own) != count
                or (name != "masks" and own.shape[2] not in (2, 3))
            ):
                raise ConfigError(f"{name} has shape {own.shape}, not ({count}, {shape}).")
    return fields


def _category_id(source: Source, label: int) -> Any:
    ids = getattr(source, "category_ids", None)
    if label < 0 or (ids is not None and (label >= len(ids) or ids[label] is None)):
        raise ConfigError(
            f"A prediction has the class {label}, counting from 0, for which the source has no "
            "category. Leave the background out."
        )
    return label if ids is None else ids[label]


def _results(fields: Mapping[str, Any], placement: Placement) -> Iterator[dict[str, Any]]:
    for row, (left, top, right, bottom) in enumerate(
        placement.boxes_back(fields["boxes"]).tolist()
    ):
        result = {
            "bbox": [left, top, right - left, bottom - top],
            "score": float(fields["scores"][row]),
        }
        if "masks" in fields:
            columns = np.ascontiguousarray(_mask_back(fields["masks"][row], placement).T)
            counts = _native.rle_text(columns.view(np.uint8))
            result["segmentation"] = {"size": list(placement.size), "counts": counts}
        if "keypoints" in fields:
            given = fields["keypoints"][row]
            points = np.ones((len(given), 3))
            points[:, :2], points[:, 2:] = (
                placement.points_back(given[:, :2]),
                given[:, 2:] if given.shape[1] == 3 else 1,
            )
            points[(given == 0).all(axis=1)] = 0
            result["keypoints"] = points.ravel().tolist()
        yield result


def _mask_back(mask: NDArray[Any], placement: Placement) -> NDArray[np.bool_]:
    """Each stored pixel takes the value at its centre, between the four nearest of the mask."""
    if mask.shape[0] < placement.loaded_size[0] or mask.shape[1] < placement.loaded_size[1]:
        raise ConfigError(
            "A mask is {} x {} pixels, but its loaded image is {} x {}. Resize the masks to the "
            "image.".format(*mask.shape, *placement.loaded_size)
        )
    back, is_set = np.zeros(placement.size, bool), mask >= 0.5
    spans, taps = [], []
    for axis, used in enumerate(np.asarray(is_set.any(axis=other)) for other in (1, 0)):
        at = (np.arange(placement.size[axis]) + 0.5) * placement.scale[1 - axis]
        at += placement.offset[1 - axis]
        side = placement.loaded_size[axis]
        centred = np.clip(at - 0.5, 0, side - 1)
        first, second = np.floor(centred).astype(np.intp), np.ceil(centred).astype(np.intp)
        near = np.flatnonzero((used[first] | used[second]) & (at >= 0) & (at < side))
        spans.append(near)
        taps.append((first[near], second[near], (centred - first)[near].astype(np.float32)))
    (above, below, down), (left, right, across) = taps
    rows = mask[above] * (1 - down[:, None]) + mask[below] * down[:, None]
    back[np.ix_(*spans)] = rows[:, left] * (1 - across) + rows[:, right] * across >= 0.5
    return back
