"""`recfeed index`."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import click

from recfeed._cli import terminal
from recfeed._cli.command import CommandResult, WarningLog, command_body, unwritable
from recfeed._cli.data import DataCommand, data_arguments, expanded, opening_data
from recfeed._core.errors import ConfigError, SampleError, printable
from recfeed._core.ranks import usable_cores
from recfeed._io import suffix_of
from recfeed._sources.recordio import idx
from recfeed._sources.recordio.source import RecordIO, beside
from recfeed._sources.stored import StoredSource
from recfeed._sources.tar import toc
from recfeed._tools.check.files import by_file
from recfeed._tools.seek_index import open_splits, write_seek_file


@click.command(
    cls=DataCommand, short_help="Write a .seek file, so that the first epoch is fast too."
)
@data_arguments
@click.option(
    "--idx", "with_idx", is_flag=True, help="Also write an .idx for each .rec that has none."
)
@click.option("--force", is_flag=True, help="Replace checksums even if they show damage.")
@command_body
def index(
    warning_log: WarningLog,
    paths: Sequence[str],
    options: dict[str, Any],
    with_idx: bool,
    force: bool,
) -> CommandResult:
    """Write a .seek file beside each PATH, so that a loader's first epoch is as fast as later ones.

    The file holds a seek table for each JPEG and large PNG, which a loader would otherwise build in
    its first epoch and keep in memory. It also holds a checksum of each sample, which shows later
    damage. Loaders find the file by themselves. The data is not changed.

    A tar also gets a .toc file, which lists its members so that it opens at once. A Parquet or
    Arrow file gets a .rows file, which says where its images are. Each split of a set is indexed by
    itself, unless --split names one. What `recfeed pack` has written needs no indexing.

    Run it again after you change the data. A sample that has its old length but another checksum
    looks damaged, so the command then names it, keeps the old file and exits with 1. Pass --force
    if you meant the change. Adding, removing or reordering samples needs no flag.

    A sample that cannot be read, or a baseline JPEG that is cut short, is listed and gets no entry.
    The file is still written, and the exit status is 1. Use `recfeed check` to find other damage
    and bad labels.

    \b
    Examples:
      recfeed index recfeed-demo/photos
      recfeed index 'shards/*.tar'
      recfeed index train.lst --root images
    """
    # All are opened first, so that a mistake in the last does not show only after hours.
    given = dict.fromkeys(expanded(paths, options))
    sources = [part for path in given for part in _open(path, options)]
    # Whatever is wrong with these files is about to be fixed.
    own = [path for s in sources for path in (str(s._seek_path), toc.beside(str(s._path)))]
    warning_log.messages = dict.fromkeys(by_file(warning_log.messages, own).get(None, ()))
    files: list[dict[str, Any]] = []
    bad: list[SampleError] = []
    with terminal.progress("Indexing", sum(map(len, sources))) as advance:
        for source in sources:
            try:
                done = write_seek_file(source, usable_cores(), advance, force=force)
                if with_idx and isinstance(source, RecordIO) and source._index_path is None:
                    path = beside(str(source._path), ".idx")
                    idx.write(path, [source._index, source._bookkeeping], source._storage)
            except OSError as error:
                advice = "It goes beside the data, so that folder must be writable and have room"
                raise unwritable(str(source._seek_path), error, advice) from error
            bad += done.errors
            files.append(
                {
                    "path": source._path,
                    "seek_path": done.path,
                    "seek_bytes": source._storage.file(str(source._seek_path)).size,
                    "samples": len(source),
                    "tables": done.tables,
                    "checksum_only": done.checksum_only,
                    "bad": len(done.errors),
                }
            )
    return CommandResult({"files": files}, [terminal.text(_summary(file)) for file in files], bad)


def _open(path: str, options: dict[str, Any]) -> Sequence[StoredSource]:
    # Indexing reads no labels, so none are guessed at, or refused.
    has_labels = suffix_of(path) in (".rec", ".lst") and not os.path.isdir(path)
    with opening_data([path], options):
        opened = open_splits(path, {"labels": "vector", **options} if has_labels else options)
    parts = [part for own in opened if isinstance(own, StoredSource) for part in own._apart()]
    if any(part._seek_path is None for part in parts):
        raise ConfigError(
            f"{printable(path)} cannot have a .seek file. Give a data set, such as a .rec."
        )
    # The splits inside one tar share its file.
    return list({part._seek_path: part for part in parts}.values())


def _summary(file: dict[str, Any]) -> str:
    counts = [f"{file['tables']:,} with a seek table"]
    if file["checksum_only"]:
        counts.append(f"{file['checksum_only']:,} with only a checksum")
    if file["bad"]:
        counts.append(f"{file['bad']:,} bad")
    return (
        f"Wrote {file['seek_path']} ({terminal.byte_size(file['seek_bytes'])}) for "
        f"{terminal.counted(file['samples'], 'sample')}: {', '.join(counts)}."
    )
