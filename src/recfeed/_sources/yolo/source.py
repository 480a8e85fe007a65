"""A YOLO set, as Ultralytics, Roboflow and Darknet lay it out, as a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._sources.annotated import AnnotatedSource
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.issues import Issue
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.objects import Collector
from recfeed._sources.splits import chosen_split
from recfeed._sources.strings import Strings
from recfeed._sources.yolo import label_file
from recfeed._sources.yolo.layout import YoloFiles

_AT_ONCE = 4096  # files, whose objects are Python's until they go into the table


class YOLO(AnnotatedSource):
    """Images with a text file each, as `Boxes`. A polygon gives the box around it.

    An image without a text file has no objects.

    Args:
        path: a `data.yaml`, or the folder of a set with or without one.
        split: such as "train" or "val". By default all of them.

    `Source` describes the other options.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        split: str | None = None,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: int = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        value_range: Sequence[float] | None = None,
        background: int | Sequence[int] | None = None,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._take_source_options(
            classes, mode, max_pixels, exif, value_range, background, storage_options
        )
        self._path = name = validate.path("path", path)
        files = YoloFiles(self._storage, name)
        self._splits = list(files.splits)
        self._split = chosen_split(name, split, self._splits)
        images = files.images(self._split)
        labels = files.labels_of(images)
        # The images of a test split may come with no answers.
        if not any(labels) and self._split != "test":
            raise FormatError(
                f"{printable(name)}: none of its {len(images)} images has a label file, such as "
                f"{printable(files.usual_label_of(images[0]))}. Check the path."
            )
        names = files.class_names()
        if isinstance(names, int):  # which `classes` may name
            names = None if self.classes else [f"class_{number}" for number in range(names)]
        known = names or self.classes
        table = self._read(labels, None if known is None else len(known), files.keypoint_numbers)
        self._fill(files.root, list(map(files.relative, images)), table, names, files.strays)
        self._use_seek_file_beside(files.seek_stem, self._split)

    def _read(
        self, labels: list[str], class_count: int | None, keypoint_numbers: int
    ) -> ObjectTable:
        def read(path: str) -> tuple[list[label_file.Object], list[Issue]]:
            try:
                return label_file.read(self._storage.file(path), class_count, keypoint_numbers)
            except FormatError as error:
                return [], [Issue("bad", str(error))]

        collector, problems = Collector(), {}
        labelled = [sample for sample, path in enumerate(labels) if path]
        for start in range(0, len(labelled), _AT_ONCE):
            samples = labelled[start : start + _AT_ONCE]
            found = self._storage.each(read, [labels[sample] for sample in samples])
            for sample, (objects, bad) in zip(samples, found, strict=True):
                for label, xyxy, line in objects:
                    collector.add(sample, xyxy, label, 0, line)
                if bad:
                    problems[sample] = bad
        sizes, files = np.zeros((len(labels), 2), np.int32), Strings(map(os.fsencode, labels))
        return ObjectTable(collector.objects(), sizes, files, "line {}".format, problems, True)
