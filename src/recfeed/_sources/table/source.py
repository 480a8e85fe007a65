"""A table as a source."""

from __future__ import annotations

import dataclasses
import functools
import os
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, printable
from recfeed._io.memo import opens_data
from recfeed._sources.annotated import require_pixels
from recfeed._sources.base import OWN_COLUMN, TARGET
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.columns import Column, Concatenated, Numbers, Selected
from recfeed._sources.images import as_vectors
from recfeed._sources.issues import SampleLocation
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.recordio.labels import Labels
from recfeed._sources.stored import StoredSource
from recfeed._sources.table import boxes, field_columns, targets
from recfeed._sources.table.field_columns import LookedUp, Targets
from recfeed._sources.table.image_choice import chosen_image, default_root, is_template
from recfeed._sources.table.opening import OpenedTable, open_table
from recfeed._sources.table.part import TablePart
from recfeed._sources.table.pixels import PixelChunk
from recfeed._sources.table.series import Numeric


class Table(StoredSource):
    """A table with a row for each image: a Hugging Face data set, Parquet, CSV or a DataFrame.

    Parquet and Arrow files are read in place, with a true shuffle. They and `datasets.Dataset`s
    need pyarrow, which the extra `table` installs. A `Dataset`'s `shuffle`, `select` and `filter`
    are honoured. One that has a transform is refused, since recfeed would not run the transform.

    What a sample's target is depends on the target column:

    - A `ClassLabel` or a pandas `Categorical` gives its number, and `classes` has its names.
    - Text gives a class number. The classes are the sorted texts of all splits, or `classes`. From
      100 rows on, texts of which over 90% differ look like captions, and need `classes`.
    - Integers and booleans give an int. `classes` names the numbers from 0 on, or renumbers them
      if it spells them out, as `["3", "7"]` does.
    - Other numbers give a float.
    - A list of columns, or a column of equally long lists, gives a float32 vector. An empty cell
      in a list of columns is NaN.
    - Anything else, such as a JSON object, is the target as it is.

    A row with no image or no label is a bad sample. But if no row of a split has a label, as in
    many test splits, its classes are -1 and its numbers are NaN. A stored class of -1 stays -1.

    Every column is one of the source's `fields`, and a loader reads only those that it is asked
    for. The names "image" and "target" also stand for the chosen image and target, unless other
    columns have those names.

    Args:
        data: Parquet, Arrow, CSV, TSV or JSONL files, as a path, a glob, a list or a URL; a
            Hugging Face folder, or a folder with a metadata.csv, .jsonl or .parquet; a
            `datasets.Dataset` or `DatasetDict`; a pandas or Arrow table; or a dict of columns.
        image: The column of paths, URLs, encoded images or pixels. It may instead be a template
            that makes each row's path from its cells, such as "train/{id:06d}.jpg". Leave it out
            if only one column can be the images, or if one is named image, img, jpg or file_name.
        target: A column, a list of columns that make a vector, or False for none. By default it
            is the only `ClassLabel` column, or else the column "label". With neither, all
            targets are -1.
        box_format: Makes the target an `rf.Boxes`, and says how the boxes are stored: "xyxy",
            "xywh" (as in COCO), "cxcywh" or "yxyx" in pixels, or one of those after "normalized_"
            for fractions. `target` is then a column of objects, or a column of boxes and one of
            their classes. Only boxes, classes and crowd flags are read.
        root: The folder that relative paths start from. By default it is the table's folder, or a
            folder or a zip beside the table that has the images. For a table in memory it is the
            working directory.
        split: The split to open, or "all". Data with several splits needs it.
        config: For a Hugging Face folder whose README.md lists several configs, the one to open.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> rf.Table("recfeed-demo/photos.csv").fields
        {'file': 'image', 'label': 'class', 'caption': 'text'}
        >>> pixels = np.zeros((10, 32, 32, 3), np.uint8)
        >>> rf.Table({"image": pixels, "label": ["cat", "dog"] * 5}).classes
        ['cat', 'dog']
    """

    @opens_data
    def __init__(
        self,
        data: Any,
        *,
        image: str | None = None,
        target: str | Iterable[str] | bool | None = None,
        box_format: str | None = None,
        root: str | os.PathLike[str] | None = None,
        split: str | None = None,
        config: str | None = None,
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
        if not isinstance(image, str | None):
            raise ConfigError("image must be the name of a column, or a template for the paths.")
        self._root = None if root is None else validate.path("root", root)
        opened = open_table(self._storage, data, split, config)
        self._path, self._splits, self._split = opened.path, opened.splits, opened.split
        self._frames = frames = opened.frames
        self._starts = [0, *accumulate(frame.count for frame in frames)]
        self._view = self._shown_rows()
        first = next((frame for frame in frames if "train" in frame.split), frames[0])
        image = chosen_image(self._storage, first, self._root) if image is None else image
        self._image_field = "image" if is_template(first, image) else first.name_of(image, "image")
        self._columns: dict[str, Column] = {}
        if box_format is None:
            name = targets.chosen_target(first, target, self._image_field)
            self._take_target(name, opened.shared_classes)
        else:
            self._take_objects(boxes.object_columns(first, target), box_format, opened)
        self._table_parts = [TablePart(self, frame, image, self._root) for frame in frames]
        if any(part.holds_pixels for part in self._table_parts):
            self._chunk_type = PixelChunk
            self._decoding = dataclasses.replace(self._decoding, draft=False)  # it is for JPEGs
            self._indexed_images()  # which refuses a wrong shape or dtype
        if isinstance(self._target, ObjectTable) and self._view is None:
            self._target.report_repairs(self._path or "The table", self)

    def __len__(self) -> int:
        return self._starts[-1] if self._view is None else len(self._view)

    def _shown_rows(self) -> NDArray[np.int64] | None:
        if all(frame.view is None for frame in self._frames):
            return None
        views = (np.arange(f.count) if f.view is None else f.view for f in self._frames)
        return np.concatenate([v + start for v, start in zip(views, self._starts, strict=False)])

    def _viewed(self, column: Column) -> Column:
        return column if self._view is None else Selected(column, self._view)

    def _take_target(
        self, name: str | list[str] | None, shared: Callable[[str, list[str]], list[str]]
    ) -> None:
        frames, count = self._frames, self._starts[-1]
        if isinstance(name, str) and boxes.holds_objects(frames[0], name):
            raise ConfigError(
                f"The column {printable(repr(name))} holds boxes, but not how to read them. Pass "
                f"box_format, one of {', '.join(map(repr, boxes.BOX_FORMATS))}. COCO's is 'xywh'."
            )
        # A column that is named "target" keeps its name, whether or not it is the target.
        unnamed = "" if TARGET in frames[0].columns else TARGET
        self._target_field = name if isinstance(name, str) else unnamed
        self._labels = Labels("class")
        self._target: Column = Numbers(np.full(count, targets.NO_LABEL, np.int64))
        if isinstance(name, list):
            self._take_numbers("", Numeric.of(targets.vectors(frames, name)))
        elif name is not None and targets.has_classes(frames, name):
            self.classes, numbers = targets.classes_of(
                frames, name, self.classes, functools.partial(shared, name)
            )
            numbers = targets.without_unlabelled_splits(frames, numbers, targets.NO_LABEL)
            self._target = Targets(name, numbers, self.classes)
        elif name is not None and (found := targets.joined_numbers(frames, name)):
            values = found.values
            values = as_vectors(values) if values.ndim > 1 else values.astype(np.float64)
            found, fill = (
                Numeric(values, found.is_missing),
                np.nan if values.dtype.kind == "f" else -1,
            )
            self._take_numbers(name, targets.without_unlabelled_splits(frames, found, fill))
        elif name is not None:
            self._target, self._labels = self._new_column(name), Labels("other")
        if self.classes is not None and self._labels.kind in ("float", "other"):
            raise ConfigError(
                f"`classes` is for class numbers or names, but the column {name!r} holds neither. "
                "Leave it out."
            )

    def _take_objects(self, names: list[str], box_format: str, opened: OpenedTable) -> None:
        validate.choice("box_format", box_format, boxes.BOX_FORMATS)
        others = functools.partial(boxes.named_classes, names=names)
        shared = functools.partial(opened.shared_classes, names[-1], own_classes=others)
        table, self.classes = boxes.read_objects(
            self._frames, names, box_format, self.classes, shared
        )
        if not table.fractions:
            require_pixels(self._path or "The table", table)
        self._target, self._labels, self._target_field = table, Labels("boxes"), names[0]

    def _take_numbers(self, name: str, numbers: Numeric) -> None:
        self._target = Targets(name, numbers, None)
        width = int(np.prod(numbers.values.shape[1:]))
        self._labels = Labels("vector", width=width) if numbers.values.ndim > 1 else Labels("float")

    def _field_kinds(self) -> dict[str, str]:
        if self._runs_user_code() or self._decodes_itself():
            return super()._field_kinds()
        return dict(self._kinds)

    @functools.cached_property
    def _kinds(self) -> dict[str, str]:
        frames = self._frames
        names = [n for n in frames[0].columns if all(n in f.columns for f in frames[1:])]
        kinds = {n: field_columns.field_kind([f.columns[n] for f in frames]) for n in names}
        if self._target_field in kinds or (self._target_field and self._labels.kind == "vector"):
            kinds[self._target_field] = self._target.kind
        return {self._image_field: "image"} | kinds | {self._image_field: "image"}

    def _indexed_images(self) -> Column:
        """Shards are scanned only now, since captions and labels do not need that."""
        if "image" not in self._columns:
            images = [part._indexed_images() for part in self._table_parts]
            self._columns["image"] = self._viewed(Concatenated(images) if images[1:] else images[0])
        return self._columns["image"]

    def _field_column(self, name: str) -> Column:
        if name not in self._columns:
            own = name.removeprefix(OWN_COLUMN)
            column = self._target if name == TARGET else self._new_column(own)
            self._columns[name] = self._viewed(column)
        return self._columns[name]

    def _new_column(self, name: str) -> Column:
        frames, cells = self._frames, targets.series_of(self._frames, name)
        kind = field_columns.field_kind(cells)
        if kind == "class" and any(own.class_names for own in cells):
            numbers = targets.classes_of(frames, name, None, list).numbers
            return Numbers(np.where(numbers.is_missing, targets.NO_LABEL, numbers.values))
        if kind in ("class", "array") and (found := targets.joined_numbers(frames, name)):
            values = found.with_nan()
            fits_int64 = values.dtype.kind in "iu" and values.dtype != np.uint64
            return Numbers(values.astype(np.int64) if fits_int64 else values)
        lookups: list[field_columns.Lookup] = []
        for frame, own in zip(frames, cells, strict=True):
            if kind == "text":
                lookups.append(functools.partial(field_columns.texts_at, own.strings()))
            elif own.kind == "encoded":
                images = own.images(self._storage, default_root(frame, self._root))
                lookups.append(functools.partial(field_columns.bytes_at, images))
            else:
                lookups.append(functools.partial(field_columns.values_at, own))
        return LookedUp(kind, [(f.count, own) for f, own in zip(frames, lookups, strict=True)])

    def _targets_array(self) -> NDArray[Any] | None:
        own = self._target
        if self._runs_user_code() or not isinstance(own, Numbers) or own._values.ndim > 1:
            return None
        rows = np.arange(len(own)) if self._view is None else self._view
        return None if np.isin(own.bad_rows, rows).any() else own._values[rows]

    def _find(self, index: int) -> tuple[TablePart, int]:
        row = index if self._view is None else int(self._view[index])
        number = bisect_right(self._starts, row) - 1
        return self._table_parts[number], row - self._starts[number]

    def _location(self, index: int) -> SampleLocation:
        part, row = self._find(index)
        return part._location(row)

    def _names(self, indices: list[int]) -> list[str]:
        found = zip(indices, map(self._find, indices), strict=True)
        return [part._names([row])[0] or str(index) for index, (part, row) in found]

    def _apart(self) -> list[TablePart]:
        parts = [own for part in self._table_parts for own in part._apart()]
        for part in parts:
            part._labels = self._labels
        return parts

    def _describe(self) -> str:
        parts = self._apart()
        indexed = sum(part._seek is not None for part in parts)
        tables = f", {indexed} of {len(parts)} files with a .seek file" if indexed else ""
        place = "" if self._path is None else f" {printable(self._path)}"
        return f"{type(self).__name__}{place}, {len(self)} samples{tables}"
