"""A YOLO set, as Ultralytics, Roboflow and Darknet lay it out, as a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._io import Storage, absolute
from recfeed._io.memo import opens_data
from recfeed._sources import annotated, layouts
from recfeed._sources.annotated import AnnotatedSource
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.classes import numbering
from recfeed._sources.folders import Remembering
from recfeed._sources.issues import Issue
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.objects import Collector
from recfeed._sources.strings import Strings
from recfeed._sources.yolo import label_file, pose
from recfeed._sources.yolo.class_names import ClassNames, class_names
from recfeed._sources.yolo.layout import YoloFiles

_AT_ONCE = 4096  # files, whose objects are Python's until they go into the table
_POLYGONS_JUDGED = 1000


class YOLO(AnnotatedSource):
    """Images with a text file each, as `Boxes`. A polygon gives the box around it.

    Args:
        path: a `data.yaml`, Darknet's `obj.data`, or the folder of a set with or without one.
        split: such as "train" or "val", or "all". A set with several splits needs it.
        missing_labels: for an image with no text file. "empty" gives it no objects, and "skip"
            leaves it out. "auto" is as "empty", but refuses a split in which most images are so.
        kpt_shape: how many keypoints follow each box and how many numbers each has, such as
            (17, 3), in place of the `data.yaml`'s. (0, 0) says that long lines are polygons.

    `Source` describes the other options.
    """

    @opens_data
    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        split: str | None = None,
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
        storage = Remembering(self._storage)
        files = YoloFiles(storage, name)
        if kpt_shape is not None:
            shape = validate.items("kpt_shape", kpt_shape, (2,))
            points, width = (validate.integer("kpt_shape", number, 0) for number in shape)
            files.description = files.description._replace(keypoint_numbers=points * width)
        # The folders in `images` may be cameras or days, which need not be kept apart.
        splits = list(files.splits)
        are_apart = files.description.splits or any(map(layouts.names_split, splits))
        self._choose(name, split, *((splits, []) if are_apart else ([], splits)))
        images, labels = _samples(files, name, self._split, missing_labels, bool(are_apart))
        named = class_names(storage, files, with_siblings=self.classes is None)
        if named.names is None and not self.classes and (count := files.description.class_count):
            named = ClassNames([f"class_{number}" for number in range(count)], {})
        known = named.names or self.classes
        table = _table(
            storage,
            labels,
            named,
            len(known) if known else None,
            files.description.keypoint_numbers,
        )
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


def _table(
    storage: Storage,
    labels: list[str],
    named: ClassNames,
    class_count: int | None,
    keypoint_numbers: int | None,
) -> ObjectTable:
    lists = {id(own): own for own in named.by_folder.values() if own != named.names}
    renumbered = {key: numbering(own, named.names or ()) for key, own in lists.items()}

    def read(path: str) -> tuple[list[label_file.Object], list[Issue]]:
        numbers = renumbered and renumbered.get(id(named.by_folder.get(os.path.dirname(path))))
        count = len(numbers) if numbers else class_count
        objects, bad = label_file.read(storage, path, count, keypoint_numbers)
        if numbers:
            objects = [item._replace(label=numbers[item.label]) for item in objects]
        return objects, bad

    collector, problems, polygons = Collector(), {}, list[tuple[str, int, str]]()
    labelled = [sample for sample, path in enumerate(labels) if path]
    for start in range(0, len(labelled), _AT_ONCE):
        samples = labelled[start : start + _AT_ONCE]
        found = storage.each(read, [labels[sample] for sample in samples])
        for sample, (objects, bad) in zip(samples, found, strict=True):
            for label, xyxy, line, polygon in objects:
                collector.add(sample, xyxy, label, 0, line)
                if polygon and len(polygons) < _POLYGONS_JUDGED:
                    polygons.append((labels[sample], line, polygon))
            if bad:
                problems[sample] = bad
    if keypoint_numbers is None and pose.are_poses([label_file.numbers_in(p[2]) for p in polygons]):
        raise FormatError(
            f"{printable(polygons[0][0])}, line {polygons[0][1]}: this line and those like it seem "
            "to be a box with keypoints, but no kpt_shape says so. Add it to data.yaml or pass it, "
            "as in kpt_shape=(17, 3). If they are polygons, pass kpt_shape=(0, 0)."
        )
    sizes, files = np.zeros((len(labels), 2), np.int32), Strings(map(os.fsencode, labels))
    return ObjectTable(collector.objects(), sizes, files, "line {}".format, problems, True)
