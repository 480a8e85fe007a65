"""Writes the `.seek` file of a source."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recfeed._core._native import SeekEntry, Status
from recfeed._core.errors import ConfigError, FormatError, SampleError, printable, without_secrets
from recfeed._core.threads import Runner, on_threads
from recfeed._loader.builder import CHUNK_SAMPLES
from recfeed._sources import open_paths, seek, splits
from recfeed._sources.base import Source
from recfeed._sources.stored import StoredSource
from recfeed._tools.repair.validator import Checksums

NOT_INDEXABLE = "Only a whole data set that is stored in files can have a .seek file."


@dataclass
class Indexed:
    path: str
    tables: int = 0
    checksum_only: int = 0  # samples with a checksum but no table
    errors: list[SampleError] = field(default_factory=list)  # samples with neither


class _Indexed(NamedTuple):
    entries: list[bytes]
    checksum_only: int
    errors: list[SampleError]
    same: int  # samples that have the length and the checksum of the earlier file
    resized: int  # samples that have another length
    changed: dict[int, bytes]  # the new entries of those that have only another checksum, by row


def open_splits(data: Any, options: Mapping[str, Any]) -> list[Source]:
    """Open what is to be indexed. Unless one is chosen that is each split, as loaders open them."""
    with splits.all_by_default():
        source = open_paths.open(data, **options)
    names = () if "split" in options else getattr(source, "_splits", ())
    if len(names) < 2:
        return [source]
    # VOC has three more for each class.
    usual = list(filter(splits.is_split, names))
    return [open_paths.open(data, **options, split=name) for name in usual or names]


def write_seek_file(
    source: StoredSource, workers: int, advance: Callable[[int], None], *, force: bool = False
) -> Indexed:
    """Index `source` on threads. `advance` is called with each number of samples done."""
    return index_by(functools.partial(on_threads, workers=workers), source, advance, force=force)


def index_by(
    run: Runner, source: StoredSource, advance: Callable[[int], None], *, force: bool = False
) -> Indexed:
    """Without `force`, raise `FormatError` and keep an earlier file that shows damage."""
    if (path := source._seek_path) is None:
        raise ConfigError(NOT_INDEXABLE)
    result = Indexed(without_secrets(path))
    # First, since it may correct where the samples are.
    source._write_companions()
    earlier = _EarlierFile(source, path, is_ignored=force)
    rows = range(len(source))
    jobs = (rows[start : start + CHUNK_SAMPLES] for start in rows[::CHUNK_SAMPLES])

    def entries(parts: Iterable[_Indexed]) -> Iterator[bytes]:
        for part in parts:
            result.errors += part.errors
            result.checksum_only += part.checksum_only
            result.tables += len(part.entries) - len(part.errors) - part.checksum_only
            earlier.compare(part)
            advance(len(part.entries))
            yield from part.entries
        earlier.refuse_damage()

    work = functools.partial(_index, source, earlier.core, earlier.count)
    with contextlib.closing(run(work, jobs)) as parts:
        seek.write(path, len(rows), entries(parts), source._storage)
    return result


def _index(source: StoredSource, earlier: Any, earlier_rows: int, rows: range) -> _Indexed:
    images = source._image_column(earlier if rows.start < earlier_rows else None)
    chunk = source._bare_chunk(images, list(rows))
    same, resized = (len(chunk.slots_with(state)) for state in (SeekEntry.valid, SeekEntry.stale))
    slots = [slot for slot, probe in enumerate(chunk.probes) if probe.status is Status.checksum]
    if slots:  # they are indexed as they are now
        chunk = source._bare_chunk(source._image_column(None), list(rows))
    entries = chunk.entries()
    errors = [source._error(rows[slot], fault) for slot, fault in sorted(chunk.faults.items())]
    changed = {rows[slot]: entries[slot] for slot in slots}
    return _Indexed(entries, len(chunk.by_pillow), errors, same, resized, changed)


class _EarlierFile:
    """The `.seek` file that is to be replaced, and the damage that its checksums show.

    Damage keeps a sample's length. A set that was written anew has mostly other lengths.
    """

    def __init__(self, source: StoredSource, path: str, is_ignored: bool) -> None:
        self._source, self._path = source, path
        self.core, self.count = None, 0
        self._same = self._resized = self._damaged = 0
        self._first: int | None = None
        with contextlib.suppress(FormatError):
            if not is_ignored and source._storage.exists(path):
                self._file = source._storage.file(path)
                self.core, self.count = self._file.core, seek.read_count(self._file)

    def compare(self, part: _Indexed) -> None:
        self._same += part.same
        self._resized += part.resized
        for row, entry in part.changed.items():
            has_moved = entry and self._checksums and self._checksums.knows(entry)
            if not has_moved:
                self._damaged += 1
                self._first = row if self._first is None else self._first

    def refuse_damage(self) -> None:
        fitting = self._same + self._damaged * (self.count == len(self._source))
        if self._first is None or fitting <= self._resized:
            return
        more = f", as do {self._damaged - 1:,} more samples" * (self._damaged > 1)
        raise FormatError(
            f"{self._source._cite(self._first)} has its old length but another checksum{more}, "
            f"which is how damage looks. {printable(self._path)} is left as it is, since a new "
            "one would hide that. `recfeed check` lists them. Restore the data or, if it was "
            "changed on purpose, pass force=True."
        )

    @functools.cached_property
    def _checksums(self) -> Checksums | None:
        try:
            return Checksums(self._file)
        except FormatError:
            return None
