"""A YOLO set, as Ultralytics, Roboflow and Darknet lay it out, as a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._core.instances import InstanceLayout
from recfeed._core.targets import checked_flip_index
from recfeed._io import Storage, absolute
from recfeed._io.memo import opens_data
from recfeed._sources import annotated, layouts
from recfeed._sources.annotated import AnnotatedSource
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.classes import numbering
from recfeed._sources.folders import Remembering
from recfeed._sources.issues import Issue
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.objects import MAX_KEYPOINTS, Collector, checked_task, report_rectangles
from recfeed._sources.strings import Strings
from recfeed._sources.yolo import label_file, pose
from recfeed._sources.yolo.class_names import ClassNames, class_names
from recfeed._sources.yolo.description import Description
from recfeed._sources.yolo.layout import YoloFiles

_AT_ONCE = 4096  # files, whose objects are Python's until they go into the table
_POLYGONS_JUDGED = 1000


class YOLO(AnnotatedSource):
    """A detection set in the format of Ultralytics or Darknet, with a text file for each image.

    Each target is an `rf.Boxes` in pixels. An image's labels are in the `.txt` of the same name,
    with `labels` in place of `images` in its path, or else beside the image.

    The splits and the class names come from the `data.yaml`, whose `download` script is never run.
    A folder with no `data.yaml` has its splits as folders or as lists such as `train.txt`, and its
    class names in a file such as `classes.txt`. With no such file, `classes` is None.

    Args:
        path: A `data.yaml`, Darknet's `obj.data`, or the set's folder.
        split: The split to open, such as "train" or "val". A set with several splits needs it.
            Under "all", an image that is in several splits comes only with the first.
        task: "detect" reads boxes, and takes the box around a polygon. "segment" also gives masks,
            "pose" keypoints, and "obb" the corners of rotated boxes.
        flip_index: For each keypoint, the one that takes its place in a mirror image. By default
            it is the `data.yaml`'s `flip_idx`.
        missing_labels: What becomes of an image with no text file. "empty" gives it no objects,
            and "skip" leaves it out. "auto" is like "empty", but refuses a split in which most
            images have no file, since the files were probably lost. A test split needs none.
        kpt_shape: How many keypoints follow each box and how many numbers each has, such as
            (17, 3). By default it is the `data.yaml`'s. (0, 0) says that long lines are polygons.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> yolo = rf.YOLO("recfeed-demo/yolo/data.yaml", split="train")
        >>> image, boxes = yolo[0]
        >>> yolo.classes, boxes.xyxy.shape[1]
        (['balloon', 'kite'], 4)
    """

    @opens_data
    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        split: str | None = None,
        task: str = "detect",
        flip_index: Sequence[int] | None = None,
        missing_labels: str = "auto",
        kpt_shape: Sequence[int] | None = None,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: int = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        value_range: Sequence[float] | None = None,
        background: int | Sequence[int] | None = None,
        draft: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._take_source_options(
            classes, mode, max_pixels, exif, value_range, background, storage_options, draft
        )
        self._path = name = validate.path("path", path)
        validate.choice("missing_labels", missing_labels, annotated.MISSING_LABELS)
        task = checked_task(task, ("detect", "segment", "pose", "obb"), flip_index)
        storage = Remembering(self._storage)
        files = YoloFiles(storage, name)
        if kpt_shape is not None:
            shape = validate.items("kpt_shape", kpt_shape, (2,))
            points, width = (validate.integer("kpt_shape", number, 0) for number in shape)
            files.description = files.description._replace(kpt_shape=(points, width))
        layout = _layout(name, task, files.description, flip_index)
        # The folders in `images` may be cameras or days, which need not be kept apart.
        splits = list(files.splits)
        are_apart = files.description.splits or any(map(layouts.names_split, splits))
        self._choose(name, split, *((splits, []) if are_apart else ([], splits)))
        images, labels = _samples(files, name, self._split, missing_labels, bool(are_apart))
        named = class_names(storage, files, with_siblings=self.classes is None)
        if named.names is None and not self.classes and (count := files.description.class_count):
            named = ClassNames([f"class_{number}" for number in range(count)], {})
        known = named.names or self.classes
        class_count = len(known) if known else None
        table = _table(storage, name, labels, named, class_count, task, files.description.kpt_shape)
        table.layout = layout
        self._fill(files.root, list(map(files.relative, images)), table, named.names, files.strays)
        self._use_seek_file_beside(files.seek_stem, self._split)


def _samples(
    files: YoloFiles, path: str, split: str | None, missing_labels: str, are_apart: bool
) -> tuple[list[str], list[str]]:
    """Return the images, and the label file of each or ""."""
    by_split = files.images(split)
    images = [image for own in by_split.values() for image in own]
    labels = files.labels_of(images)
    files.report_unused_labels(images, labels)
    # The images of a test split may come with no answers.
    if missing_labels == "auto" and not layouts.is_test(os.path.basename(absolute(path))):
        unlabelled = {image for image, label in zip(images, labels, strict=True) if not label}
        for name, own in (by_split if are_apart else {"": images}).items():
            is_test = any(map(layouts.is_test, [name, *layouts.words_of(name)]))
            if not is_test and (missing := [image for image in own if image in unlabelled]):
                example = files.usual_label_of(missing[0])
                annotated.require_labels(path, len(missing), len(own), "label", example)
    if missing_labels != "skip":
        return images, labels
    if not any(labels):
        raise FormatError(
            f"{printable(path)}: none of its images has a label file, such as "
            f"{printable(files.usual_label_of(images[0]))}. Check the path."
        )
    return [i for i, label in zip(images, labels, strict=True) if label], list(filter(None, labels))


def _layout(name: str, task: str, description: Description, flip_index: Any) -> InstanceLayout:
    if task != "pose":
        return InstanceLayout(task == "segment", task == "obb")
    count, each = description.kpt_shape or (0, 0)
    if not (0 < count <= MAX_KEYPOINTS and each in (2, 3)):
        raise ConfigError(
            f"task='pose' needs the kpt_shape of {printable(name)}: up to {MAX_KEYPOINTS:,} "
            "keypoints of 2 or 3 numbers. Add it to data.yaml, or pass it, as in kpt_shape=(17, 3)."
        )
    given = description.flip_index if flip_index is None else flip_index
    order = None if given is None else checked_flip_index(given, count)
    return InstanceLayout(keypoints=count, flip_index=order)


def _table(
    storage: Storage,
    name: str,
    labels: list[str],
    named: ClassNames,
    class_count: int | None,
    task: str,
    kpt_shape: tuple[int, int] | None,
) -> ObjectTable:
    line_format = label_file.LineFormat(task, kpt_shape or (0, 0))
    lists = {id(own): own for own in named.by_folder.values() if own != named.names}
    renumbered = {key: numbering(own, named.names or ()) for key, own in lists.items()}

    def read(path: str) -> tuple[list[label_file.Object], list[Issue]]:
        numbers = renumbered and renumbered.get(id(named.by_folder.get(os.path.dirname(path))))
        count = len(numbers) if numbers else class_count
        objects, bad = label_file.read(storage, path, count, line_format)
        if numbers:
            objects = [item._replace(label=numbers[item.label]) for item in objects]
        return objects, bad

    collector, problems, polygons = Collector(), {}, list[tuple[str, int, str]]()
    boxes_alone, first_alone = 0, ""
    labelled = [sample for sample, path in enumerate(labels) if path]
    for start in range(0, len(labelled), _AT_ONCE):
        samples = labelled[start : start + _AT_ONCE]
        found = storage.each(read, [labels[sample] for sample in samples])
        for sample, (objects, bad) in zip(samples, found, strict=True):
            for label, xyxy, line, polygon, instance in objects:
                collector.add(sample, xyxy, label, 0, line, instance)
                if task == "segment" and not polygon:
                    boxes_alone += 1
                    first_alone = first_alone or f"{labels[sample]}, line {line}"
                if polygon and len(polygons) < _POLYGONS_JUDGED:
                    polygons.append((labels[sample], line, polygon))
            if bad:
                problems[sample] = bad
    is_open = kpt_shape is None and task != "obb"
    if is_open and pose.are_poses([label_file.numbers_in(p[2]) for p in polygons]):
        raise FormatError(
            f"{printable(polygons[0][0])}, line {polygons[0][1]}: this line and those like it seem "
            "to be a box with keypoints, but no kpt_shape says so. Add it to data.yaml or pass it, "
            "as in kpt_shape=(17, 3). If they are polygons, pass kpt_shape=(0, 0)."
        )
    sizes, files = np.zeros((len(labels), 2), np.int32), Strings(map(os.fsencode, labels))
    every = collector.objects()
    report_rectangles(name, boxes_alone, len(every.marks), first_alone)
    return ObjectTable(
        every, sizes, files, "line {}".format, problems, True, words=collector.words()
    )
