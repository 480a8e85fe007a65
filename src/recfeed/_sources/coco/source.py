"""A COCO annotation file, or a folder with one for each split, as a source."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._core.instances import InstanceLayout
from recfeed._core.targets import checked_flip_index
from recfeed._io import absolute, join
from recfeed._io.memo import opens_data
from recfeed._io.paths import split_query
from recfeed._sources import layouts
from recfeed._sources.annotated import AnnotatedSource, checked_scale_boxes, require_pixels
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.classes import numbering, union
from recfeed._sources.coco import coco_json, image_paths
from recfeed._sources.coco.coco_json import Categories, Instances
from recfeed._sources.folders import Remembering, stem
from recfeed._sources.issues import Issue
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.objects import Objects, checked_task
from recfeed._sources.splits import is_split, shared_classes
from recfeed._sources.strings import Strings


class COCO(AnnotatedSource):
    """A detection set in COCO's format, with one JSON file for each split.

    Each target is an `rf.Boxes` in pixels, with COCO's `crowd` flags. Images and classes are in the
    order of their ids, and an image with no objects is kept. Labels count from 0, so they are not
    COCO's category ids. The classes include the categories of the other splits' files, so that all
    splits are numbered alike.

    `image_ids` and `category_ids` lead back to the file's own ids, also in a subset.
    `rf.detection.coco_results` uses them to write the results that pycocotools scores.

    Args:
        annotations: A JSON file, or a folder that has one for each split.
        split: The split to open, such as "train" or "val2017". A folder with several files needs
            it. "all" gives the images of one file after another.
        task: "detect" reads boxes. "segment" also reads masks, from polygons and RLE, and "pose"
            also reads keypoints.
        flip_index: For each keypoint, the one that takes its place in a mirror image. By default
            it comes from names such as "left_eye" and "right_eye".
        images: The folder or the zip that has the images. By default it is looked for beside the
            JSON file, and beside the file's folder if that is `annotations`.
        scale_boxes: What to do if an image has another size than its annotation declares. True
            scales the boxes, and False takes them as pixels of the image. "auto" decides from the
            sizes and the boxes, and makes the sample a bad one if they leave it unclear.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Attributes:
        image_ids: Each sample's id in the file.
        category_ids: Each class's id in the file. A class that only another split has keeps its
            id from there, or has None if this file uses that id for something else.

    Example:
        >>> coco = rf.COCO("recfeed-demo/coco/instances_train.json", task="segment")
        >>> coco.classes, list(coco.category_ids)
        (['balloon', 'kite'], [1, 2])
    """

    @opens_data
    def __init__(
        self,
        annotations: str | os.PathLike[str],
        *,
        split: str | None = None,
        task: str = "detect",
        flip_index: Sequence[int] | None = None,
        images: str | os.PathLike[str] | None = None,
        scale_boxes: bool | str = "auto",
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
        name = validate.path("annotations", annotations)
        given = None if images is None else validate.path("images", images)
        scale = checked_scale_boxes(scale_boxes)
        task = checked_task(task, ("detect", "segment", "pose"), flip_index)
        storage = Remembering(self._storage)
        every = layouts.coco_files(storage, name) if storage.is_folder(name) else [name]
        if not every:
            raise FormatError(f"{printable(name)} has no COCO file. Pass the path of one.")
        by_split = _by_split(every)
        self._choose(name, split, list(by_split), [])
        files = every if self._split is None else [by_split[self._split]]
        self._path = files[0] if len(files) == 1 else name

        parts = [coco_json.read(storage.file(file), task) for file in files]
        places = [
            image_paths.locate(storage, file, given, part.file_names)
            for file, part in zip(files, parts, strict=True)
        ]
        own = [part.categories for part in parts]
        known = dict(zip(files, own, strict=True))
        # The user's classes settle the numbering, so no other split need be read.
        names = union([c.names for c in own]) if self.classes else self._shared(known)
        self.image_ids: list[Any] = [given for part in parts for given in part.image_ids]
        self.category_ids: list[Any] = _category_ids(names, known.values())
        folder, paths = places[0] if len(files) == 1 else (name, _paths_from(name, places))
        strays = [issue for part in parts for issue in part.strays]
        table = _table(files, parts, [_numbering(c, names, known.values()) for c in own])
        table.layout = _layout(task, parts, flip_index)
        require_pixels(self._path, table)
        if scale is not None:
            table.scale_boxes(scale)
        self._fill(folder, paths, table, names, strays)
        self._use_seek_file_beside(files[0] if len(files) == 1 else absolute(name) + ".coco", None)

    def _shared(self, known: dict[str, Categories]) -> list[str]:
        """Return the classes of all splits. Their categories are added to `known`."""

        def classes_at(path: str) -> list[str]:
            if path not in known:
                known[path] = coco_json.read_categories(self._storage.file(path))
            return known[path].names

        lists = [
            shared_classes(self._storage, path, categories.names, classes_at)
            for path, categories in list(known.items())
        ]
        return union(lists)

    def _number_by(self, classes: list[str]) -> None:
        own = Categories(self.category_ids, list(self.classes or ()))
        super()._number_by(classes)
        self.category_ids = _category_ids(classes, [own])


def _by_split(files: list[str]) -> dict[str, str]:
    """Name each file by the words that tell it from the others, such as "val2017"."""
    words = [layouts.words_of(stem(split_query(file)[0])) for file in files]
    if len(files) == 1:
        near = layouts.words_of("/".join(split_query(files[0])[0].split("/")[-2:]))
        return dict.fromkeys(list(filter(is_split, near))[-1:], files[0])
    alike = takewhile(lambda same: len(set(same)) == 1, zip(*words, strict=False))
    start = len(list(alike))
    common = set(words[0][start:]).intersection(*(own[start:] for own in words))
    names = ["_".join(dict.fromkeys(w for w in own[start:] if w not in common)) for own in words]
    if not all(names) or len(set(names)) < len(names):
        names = ["_".join(own[max(start - 1, 0) :]) for own in words]
    return dict(zip(names if len(set(names)) == len(names) else files, files, strict=True))


def _numbering(own: Categories, classes: list[str], files: Collection[Categories]) -> list[int]:
    """The ids tell two classes of one name apart, if the file that has all classes agrees."""
    for full in (file for file in files if file.names == classes):
        number_of = {pair: number for number, pair in enumerate(zip(*full, strict=True))}
        if own is not full and all(pair in number_of for pair in zip(*own, strict=True)):
            return [number_of[pair] for pair in zip(*own, strict=True)]
    return numbering(own.names, classes)


def _category_ids(classes: list[str], files: Collection[Categories]) -> list[Any]:
    """Return each class's id in the first of `files` that has it, unless that id is taken."""
    ids: dict[int, Any] = {}
    taken: set[Any] = set()
    for file in files:
        pairs = zip(_numbering(file, classes, files), file.ids, strict=True)
        # Of two categories with one name, Roboflow's boxes have the later.
        ids = {n: given for n, given in pairs if given is not None and given not in taken} | ids
        taken.update(ids.values())
    return [ids.get(number) for number in range(len(classes))]


def _paths_from(root: str, places: list[tuple[str, list[bytes]]]) -> list[bytes]:
    start = os.fsencode(absolute(root) + "/")
    return [
        path and os.fsencode(join(folder, os.fsdecode(path))).removeprefix(start)
        for folder, paths in ((absolute(folder), paths) for folder, paths in places)
        for path in paths
    ]


def _layout(task: str, parts: list[Instances], given: Any) -> InstanceLayout:
    count = max(part.keypoints for part in parts)
    by_names = set[Any]().union(*(part.flip_indices for part in parts))
    flip_index = by_names.pop() if len(by_names) == 1 else None
    if given is not None:
        flip_index = checked_flip_index(given, count)
    is_whole = flip_index is not None and len(flip_index) == count
    return InstanceLayout(task == "segment", False, count, None, flip_index if is_whole else None)


def _table(files: list[str], parts: list[Instances], numberings: list[list[int]]) -> ObjectTable:
    """Join the boxes of the files, each with its classes renumbered."""
    objects, problems, start, first_word = [], dict[int, list[Issue]](), 0, 0
    for part, renumbered in zip(parts, numberings, strict=True):
        own = part.objects
        labels = np.array(renumbered, np.int32)[own.labels]
        objects.append(
            own._replace(images=own.images + start, labels=labels, spans=own.spans + first_word)
        )
        problems |= {start + row: found for row, found in part.problems.items()}
        start, first_word = start + len(part.sizes), first_word + len(part.words)
    sizes = np.concatenate([part.sizes for part in parts])
    if len(parts) == 1:
        words = parts[0].words
        return ObjectTable(objects[0], sizes, files[0], coco_json.place_of, problems, words=words)
    filled = [own for own in objects if len(own.marks)] or objects[:1]
    joined = Objects._make(map(np.concatenate, zip(*filled, strict=True)))
    origins = Strings(
        os.fsencode(file) for file, part in zip(files, parts, strict=True) for _ in part.image_ids
    )
    words = np.concatenate([part.words for part in parts])
    return ObjectTable(joined, sizes, origins, coco_json.place_of, problems, words=words)
