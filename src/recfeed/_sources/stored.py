"""The built-in sources, which say where their samples are and leave the reading to the core."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from recfeed._core._native import SeekEntry, Status
from recfeed._core.errors import FormatError, printable, warn
from recfeed._io import share_of
from recfeed._sources import seek
from recfeed._sources.base import TARGET, Source
from recfeed._sources.chunk import WHOLE, Chunk
from recfeed._sources.columns import Column, Located, Schema
from recfeed._sources.lazy import position_in
from recfeed._sources.recordio import catalogue

_SEEK_SPREAD = 16  # the samples that opening compares with the .seek file


class StoredSource(Source):
    """A subclass defines `__len__`, `_image_column` and `_field_column`."""

    _path: str | None = None  # as the user gave it
    _seek_path: str | None = None  # where `recfeed index` writes
    _seek: Any = None  # the `File.core` of that file, if it is in use
    _splits: Sequence[str] = ()  # that the set has
    _split: str | None = None  # that this source is, or None for all
    _chunk_type: type[Chunk] = Chunk

    def _field_kinds(self) -> dict[str, str]:
        is_own = self._runs_user_code() or self._decodes_itself()
        return super()._field_kinds() if is_own else {"image": "image", **self._column_kinds()}

    def read(self, index: int) -> tuple[bytes, Any]:
        position = position_in(index, len(self))
        chunk = self._stored([position])
        for fault in chunk.faults.values():
            raise self._error(position, fault) from fault.__cause__
        self._warn_once(self._target_warnings(chunk, [position]))
        is_spatial = self._field_column(TARGET).kind in ("objects", "mask")
        return chunk.marked(0) if is_spatial else chunk.encoded(0), chunk.values[TARGET][0]

    def __repr__(self) -> str:
        return f"<{self._describe()}>"

    def _image_column(self, seek: Any) -> Column:
        """The column of images, with that .seek file or with none."""
        raise NotImplementedError

    def _field_column(self, name: str) -> Column:
        """The column of the target, or of another of `_column_kinds`."""
        raise NotImplementedError

    def _number_by(self, classes: list[str]) -> None:
        """Take other classes, which include this source's own, and renumber the targets by name."""
        raise NotImplementedError

    def _column_kinds(self) -> dict[str, str]:
        return {TARGET: self._field_column(TARGET).kind}

    def _indexed_images(self) -> Column:
        return self._image_column(self._seek)

    def _schema(self, fields: Sequence[str] = (TARGET,), reads_image: bool = True) -> Schema:
        columns = {name: self._field_column(name) for name in fields}
        reads_image = reads_image or any(column.native.needs_image for column in columns.values())
        return Schema(
            self._indexed_images() if reads_image else None,
            columns,
            self._decoding.exif,
            self._decoding.rules,
        )

    def _fetch(self, indices: list[int], limit: int = WHOLE, **options: Any) -> Chunk:
        if self._runs_user_code():
            return super()._fetch(indices, limit, **options)
        options.pop("seed_for", None)
        return self._stored(indices, limit, **options)

    def _stored(
        self, indices: list[int], limit: int = WHOLE, held: Located | None = None, **wanted: Any
    ) -> Chunk:
        """As `_fetch`, but without a subclass's own `read`."""
        return self._chunk_type(self._schema(**wanted), indices, self._decoding, limit, held)

    def _bare_chunk(self, images: Column, rows: list[int], limit: int = WHOLE) -> Chunk:
        """Some images, without their other fields."""
        return Chunk(
            Schema(images, {}, self._decoding.exif, self._decoding.rules),
            rows,
            self._decoding,
            limit,
        )

    def _runs_user_code(self) -> bool:
        return type(self).read is not StoredSource.read

    def _describe(self) -> str:
        place = "" if self._path is None else f" {printable(self._path)}"
        tables = ", with its .seek file" if self._seek else ""
        return f"{type(self).__name__}{place}, {len(self)} samples{tables}"

    def _apart(self) -> Sequence[StoredSource]:
        """The parts that have a .seek file each."""
        return [self]

    def _write_companions(self) -> None:
        """Whatever `recfeed index` writes besides the .seek file."""

    def _use_seek_file(self, path: str, count: int) -> None:
        """Take tables and checksums from `path`, if it exists and belongs to these samples."""
        path = self._storage.beside_zip(path)
        self._seek_path, self._seek = path, None
        self._seek = self._usable_seek_file(path, count, self._image_column)

    def _usable_seek_file(self, path: str, count: int, images_with: Callable[[Any], Column]) -> Any:
        """The file's `core`, or None. `images_with` gives the images that it should describe."""
        if not (self._storage.exists(path) or os.path.islink(path)):
            return None
        try:
            file = self._storage.file(path)
            if (listed := seek.read_count(file)) != count:
                raise FormatError(f"{path} is stale: it has {listed} entries for {count} samples.")
            rows = catalogue.spread(count, share_of(_SEEK_SPREAD, 2))
            chunk = self._bare_chunk(images_with(file.core), rows)
            # Samples that differ here and there are damage, which reading them reports.
            problems = [probe.status for probe in chunk.probes]
            differing = len(chunk.slots_with(SeekEntry.stale)) + problems.count(Status.checksum)
            if differing > len(chunk.slots_with(SeekEntry.valid)):
                raise FormatError(
                    f"{path} is stale: {differing} of {len(rows)} samples compared differ from it."
                )
        except FormatError as error:
            warn(f"{error} It is not used; run `recfeed index` to write it again.")
            return None
        return file.core
