"""The built-in sources, which say where their samples are and leave the reading to the core."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from recfeed._core._native import SeekEntry, Status
from recfeed._core.errors import FormatError, printable, warn
from recfeed._io import share_of
from recfeed._io.byte_range import ByteRange
from recfeed._sources import seek
from recfeed._sources.base import Located, Source
from recfeed._sources.chunk import Chunk
from recfeed._sources.fetching import fetch
from recfeed._sources.lazy import position_in
from recfeed._sources.recordio import catalogue
from recfeed._sources.rotation import Turned

_SEEK_SPREAD = 16  # the samples that opening compares with the .seek file


class StoredSource(Source):
    _path: str | None = None  # as the user gave it
    _seek_path: str | None = None  # where `recfeed index` writes
    _seek: Any = None  # the same as the core takes it, if that file is in use

    def read(self, index: int) -> tuple[bytes, Any]:
        position = position_in(index, len(self))
        chunk, targets = fetch(*self._stored([position]), self._decoding)
        for fault in chunk.faults.values():
            raise self._error(position, fault) from fault.__cause__
        self._warn_once(self._target_remarks(chunk, [position]))
        return Turned(chunk.encoded(0)) if chunk.turns else chunk.encoded(0), targets[0]

    def __repr__(self) -> str:
        return f"<{self._describe()}>"

    def _places(self, indices: list[int]) -> list[ByteRange]:
        raise NotImplementedError

    def _targets_of(self, indices: list[int]) -> list[Any]:
        raise NotImplementedError

    def _stored(self, indices: list[int]) -> tuple[list[ByteRange], list[Any]]:
        """As `_locate`, which also honours a subclass's own `read`."""
        return self._places(indices), self._targets_of(indices)

    def _runs_user_code(self) -> bool:
        return type(self).read is not StoredSource.read

    def _locate(self, indices: list[int], seed: int | None = None) -> Located:
        return super()._locate(indices, seed) if self._runs_user_code() else self._stored(indices)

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
        self._seek_path, self._seek = path, None
        self._seek = self._usable_seek_file(path, count, self._places)

    def _usable_seek_file(
        self, path: str, count: int, places_of: Callable[[list[int]], list[ByteRange]]
    ) -> Any:
        """The file as the core takes it, or None. `places_of` gives the places of some rows."""
        if not (self._storage.exists(path) or os.path.islink(path)):
            return None
        try:
            file = self._storage.file(path)
            if (listed := seek.read_count(file)) != count:
                raise FormatError(f"{path} is stale: it has {listed} entries for {count} samples.")
            rows = catalogue.spread(count, share_of(_SEEK_SPREAD, 2))
            places = zip(places_of(rows), rows, strict=True)
            chunk = Chunk([(*place[:3], file.core, row) for place, row in places], self._decoding)
            # Samples that differ here and there are damage, which reading them reports.
            problems = [probe[0][0] for probe in chunk.probes if probe[0]]
            differing = len(chunk.slots_with(SeekEntry.stale)) + problems.count(Status.checksum)
            if differing > len(chunk.slots_with(SeekEntry.sound)):
                raise FormatError(
                    f"{path} is stale: {differing} of {len(rows)} samples compared differ from it."
                )
        except FormatError as error:
            warn(f"{error} It is not used; run `recfeed index` to write it again.")
            return None
        return file.core
