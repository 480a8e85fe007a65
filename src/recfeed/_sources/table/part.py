"""The images of one frame of a table, with their .seek files."""

from __future__ import annotations

import copy
import dataclasses
import os
from functools import cached_property
from typing import Any

from recfeed._core.errors import without_secrets
from recfeed._io import in_parallel, opening, renamed, suffix_of
from recfeed._sources.base import Source
from recfeed._sources.columns import Column
from recfeed._sources.files import Files, Paths
from recfeed._sources.issues import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings
from recfeed._sources.table.frame import Frame
from recfeed._sources.table.image_choice import (
    IMAGE_KINDS,
    default_root,
    image_files,
    is_template,
)
from recfeed._sources.table.pixels import Pixels

_AT_ONCE = 16  # .seek files being checked


class TablePart(StoredSource):
    """It has no fields. The tools see one such part for each .seek file."""

    _files: Paths | None = None  # unless the images are in the table
    _labels: Any = None  # the table's

    def __init__(self, table: Source, frame: Frame, image: str, root: str | None) -> None:
        self._storage, self._decoding = table._storage, table._decoding
        self._frame, self._path, self._root = frame, frame.path, default_root(frame, root)
        self._image = image if is_template(frame, image) else frame.name_of(image, "image")
        kind = None if is_template(frame, image) else frame.columns[self._image].kind
        self.holds_pixels = kind == "pixels" or (kind == "arrays" and self._decoding.is_stored)
        if not (self.holds_pixels or kind in IMAGE_KINDS):
            self._files = image_files(self._storage, frame, self._image, root)
        is_encoded = not self._files and frame.columns[self._image].kind == "encoded"
        self._shards = frame.shards if is_encoded else None
        self._seeks: list[Any] | None = None
        self._images: dict[bool, Column] = {}  # with the .seek file, and without it
        if self._shards is not None:
            with opening(count := len(self._shards.files)):
                self._seeks = in_parallel(self._seek_of_shard, range(count), _AT_ONCE)
        elif self._files and frame.path is not None:
            self._use_seek_file(
                renamed(frame.path, suffix_of(frame.path), ".table.seek"), frame.count
            )

    def __len__(self) -> int:
        return self._frame.count

    def _seek_of_shard(self, number: int) -> Any:
        part = self._of_shard(number)
        return part._usable_seek_file(str(part._seek_path), len(part), part._image_column)

    def _of_shard(self, number: int) -> TablePart:
        assert self._shards is not None
        part, shard = copy.copy(self), self._shards.part(number)
        part._shards, part._path = shard, shard.files[0].path
        part._frame = dataclasses.replace(
            self._frame, count=len(shard), path=part._path, shards=shard, origin=shard.location
        )
        part._seek_path, part._seek = shard.seek_path(0), self._seeks and self._seeks[number]
        part._seeks, part._images = [part._seek], {}
        return part

    def _apart(self) -> list[TablePart]:
        if self._shards is None:
            return [self]
        return list(map(self._of_shard, range(len(self._shards.files))))

    def _image_column(self, seek: Any) -> Column:
        if (has_seek := seek is not None) not in self._images:
            self._images[has_seek] = self._new_images(seek)
        return self._images[has_seek]

    def _new_images(self, seek: Any) -> Column:
        if self._files:
            # A row with no path is an image of no bytes.
            has_gaps = len(self._files.paths.filled()) < len(self)
            return Files(self._files, Strings([b""] * len(self)) if has_gaps else None, seek)
        if self._shards is None:
            cells = self._frame.columns[self._image]
            if self.holds_pixels:
                return Pixels(self._image, cells.pixels(), self._decoding)
            return cells.images(self._storage, self._root)
        return self._shards.encoded(self._image, self._root, [seek] * len(self._shards.files))

    def _indexed_images(self) -> Column:
        if self._shards is None:
            return super()._indexed_images()
        return self._shards.encoded(self._image, self._root, self._seeks)

    def _write_companions(self) -> None:
        if self._shards is not None:
            self._shards.write_indexes(self._image)

    def _location(self, index: int) -> SampleLocation:
        return self._frame.location(index, self._files.shown(index) if self._files else None)

    @cached_property
    def _paths(self) -> Strings:
        if self.holds_pixels:
            return Strings([b""] * len(self))
        return self._files.paths if self._files else self._frame.columns[self._image].strings()

    def _names(self, indices: list[int]) -> list[str]:
        """They are empty for images that have no path."""
        return [without_secrets(os.fsdecode(path)) for path in self._paths.take(indices)]
