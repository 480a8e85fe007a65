"""Writes the `.seek` file of a source."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from recfeed._core.errors import ConfigError, SampleError
from recfeed._core.threads import Runner, on_threads
from recfeed._loader.builder import CHUNK_SAMPLES
from recfeed._sources import seek
from recfeed._sources.stored import StoredSource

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


def write_seek_file(source: StoredSource, workers: int, advance: Callable[[int], None]) -> Indexed:
    """Index `source` on threads. `advance` is called with each number of samples done."""
    return index_by(functools.partial(on_threads, workers=workers), source, advance)


def index_by(run: Runner, source: StoredSource, advance: Callable[[int], None]) -> Indexed:
    if source._seek_path is None:
        raise ConfigError(NOT_INDEXABLE)
    result = Indexed(source._seek_path)
    rows = range(len(source))
    jobs = (rows[start : start + CHUNK_SAMPLES] for start in rows[::CHUNK_SAMPLES])

    def entries(parts: Iterable[_Indexed]) -> Iterator[bytes]:
        for part in parts:
            result.errors += part.errors
            result.checksum_only += part.checksum_only
            result.tables += len(part.entries) - len(part.errors) - part.checksum_only
            advance(len(part.entries))
            yield from part.entries

    with contextlib.closing(run(functools.partial(_index, source), jobs)) as parts:
        seek.write(result.path, len(rows), entries(parts), source._storage)
    source._write_companions()
    return result


def _index(source: StoredSource, rows: range) -> _Indexed:
    # Ignore any earlier .seek file, so that the samples are indexed as they are now.
    chunk = source._bare_chunk(source._image_column(None), list(rows))
    entries = chunk.entries()
    errors = [source._error(rows[slot], fault) for slot, fault in sorted(chunk.faults.items())]
    return _Indexed(entries, len(chunk.by_pillow), errors)
