"""Writes files in a hidden staging folder, so that they appear together or not at all.

A set is a `.rec` with its companion files: the `.idx`, `.seek` and `.meta`.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, NamedTuple

from recfeed._core import _native, system
from recfeed._core.errors import ConfigError, printable
from recfeed._core.threads import uninterrupted
from recfeed._io import is_url, keep_permissions
from recfeed._sources import seek
from recfeed._sources.recordio import idx, meta, rec
from recfeed._sources.recordio.source import beside

COMPANIONS = (".seek", ".idx", ".meta")
_BUFFER_BYTES = 1 << 20
_MAX_NAME = 48  # characters of up to 4 bytes, which leaves room in a file name

_LOCK = ".lock"


class Record(NamedTuple):
    key: int | str
    frames: bytes
    entry: bytes  # for the .seek file

    @classmethod
    def of(cls, key: int | str, payload: bytes, image_entry: bytes = b"") -> Record:
        """Frame a payload. Raises ValueError if the payload is too long.

        `image_entry` comes from `Chunk.entries`. Without it the entry is only a checksum.
        """
        frames = rec.frames(payload)
        return cls(key, frames, _native.entry_for(payload, image_entry))


class SetWriter:
    """Writes one `.rec` and its companions in the staging folder."""

    def __init__(self, path: str, has_seek: bool, files: contextlib.ExitStack) -> None:
        self._path = path
        self._records = files.enter_context(open(path, "xb", _BUFFER_BYTES))  # noqa: SIM115
        self._index = files.enter_context(open(beside(path, ".idx"), "xb"))  # noqa: SIM115
        # The .seek file starts with a table, whose length is known only at the end.
        spool = tempfile.TemporaryFile(dir=os.path.dirname(path)) if has_seek else None  # noqa: SIM115
        self._entries = spool and files.enter_context(spool)
        self._lengths = array("I")
        self.meta: meta.Meta | None = None  # set it to have a .meta file
        self.count = self.size = 0

    def add(self, record: Record) -> None:
        self._records.write(record.frames)
        self._index.write(idx.line(record.key, self.size))
        if self._entries:
            self._lengths.append(self._entries.write(record.entry))
        self.count += 1
        self.size += len(record.frames)

    def _complete(self) -> None:
        sync(self._records)
        sync(self._index)
        if self._entries:
            self._entries.seek(0)
            entries = map(self._entries.read, self._lengths)
            seek.write(beside(self._path, ".seek"), self.count, entries)
        if self.meta is not None:
            with open(beside(self._path, ".meta"), "xb") as file:
                file.write(meta.text(self.meta, self.count, self.size))
                sync(file)


class StagedSets:
    """The sets of one staging folder, which are written one after another."""

    def __init__(self, stage: str) -> None:
        self._stage = stage

    @contextlib.contextmanager
    def writer(self, path: str, *, has_seek: bool = True) -> Iterator[SetWriter]:
        with contextlib.ExitStack() as files:
            writer = SetWriter(os.path.join(self._stage, os.path.basename(path)), has_seek, files)
            yield writer
            writer._complete()


@contextlib.contextmanager
def writing_sets(
    paths: Sequence[str], overwrite: bool, superseded: Sequence[str] = ()
) -> Iterator[StagedSets]:
    """Stage the sets at `paths`, which share a folder. Write each with the result's `writer`.

    `superseded` are other sets that count as being in the way, and are removed at the end.
    """
    require_disk(paths[0])
    refuse_existing([*paths, *superseded], overwrite)
    folder, name = os.path.split(os.path.abspath(paths[0]))
    os.makedirs(folder, exist_ok=True)
    if len(name) > _MAX_NAME:
        name = f"{name[:_MAX_NAME]}.{zlib.crc32(os.fsencode(name)):08x}"
    with staged(os.path.join(folder, f".{name}.writing"), paths[0]) as stage:
        yield StagedSets(stage)
        refuse_existing([*paths, *superseded], overwrite)  # hours may have passed
        with uninterrupted():
            earlier = [os.path.join(folder, os.path.basename(path)) for path in superseded]
            for path in paths:
                _publish(stage, os.path.join(folder, os.path.basename(path)), earlier[:1])
            for path in earlier:
                for file in files_of(path):
                    remove(file)


@contextlib.contextmanager
def writing_set(path: str, overwrite: bool, *, has_seek: bool = True) -> Iterator[SetWriter]:
    with writing_sets([path], overwrite) as sets, sets.writer(path, has_seek=has_seek) as writer:
        yield writer


def files_of(path: str) -> list[str]:
    return [path, *(beside(path, suffix) for suffix in COMPANIONS)]


def refuse_existing(paths: Sequence[str], overwrite: bool) -> None:
    for file in (file for path in paths for file in files_of(path)):
        if os.path.isdir(file):
            raise ConfigError(f"{printable(file)} is a folder. Give the path of a new .rec file.")
        if os.path.lexists(file) and not overwrite:
            raise ConfigError(
                f"{printable(file)} exists, and is left as it is. Use another name, or pass "
                "overwrite=True to replace it."
            )


def remove(path: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(path)


def _publish(stage: str, path: str, superseded: list[str]) -> None:
    """Move a set into place. After a kill, any .rec there is whole and has only its own files."""
    records, *companions = files_of(path)
    for file in files_of(path):
        keep_permissions(os.path.join(stage, os.path.basename(file)), file, records, *superseded)
    for file in companions:
        remove(file)
    for file in [records, *companions] if os.path.lexists(records) else [*companions, records]:
        if os.path.exists(made := os.path.join(stage, os.path.basename(file))):
            os.replace(made, file)


def require_disk(path: str) -> None:
    if is_url(path):
        raise ConfigError(f"{printable(path)} is a URL. Write to a disk, and copy from there.")


@contextlib.contextmanager
def staged(stage: str, output: str) -> Iterator[str]:
    """Make the staging folder `stage`, and remove it at the end. Errors name `output`.

    Its name is the same in every run, so the next run clears what a killed run left.
    """
    with contextlib.suppress(FileExistsError):
        os.mkdir(stage)
    if os.path.islink(stage) or not os.path.isdir(stage):
        raise ConfigError(f"{printable(stage)} is in the way of {printable(output)}. Remove it.")
    lock = os.open(os.path.join(stage, _LOCK), os.O_RDWR | os.O_CREAT | system.NO_FOLLOW, 0o666)
    try:
        _acquire(lock, output)
        try:
            work = os.path.join(stage, "files")
            shutil.rmtree(work, ignore_errors=True)
            os.mkdir(work, 0o700)  # its files may replace private ones
            yield work
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    finally:
        os.close(lock)
        # NFS and Windows keep a file that is still open, and so its folder.
        system.remove_closed(os.path.join(stage, _LOCK))
        with contextlib.suppress(OSError):
            os.rmdir(stage)


@contextlib.contextmanager
def staged_into(
    folder: str, stage_name: str, require_usable: Callable[[str], None], *, last: str = ""
) -> Iterator[str]:
    """Yield a staging folder whose entries move into `folder` if the block succeeds.

    They move in the order of their names, except that `last` goes last. `require_usable(folder)`
    runs before and after the block. If `folder` is made here, a failure removes it again.
    """
    require_disk(folder)
    is_new = not os.path.lexists(folder)
    os.makedirs(folder, exist_ok=True)
    try:
        require_usable(folder)
        with staged(os.path.join(folder, stage_name), folder) as stage:
            yield stage
            require_usable(folder)
            with uninterrupted():
                for name in sorted(os.listdir(stage), key=lambda name: (name == last, name)):
                    made, goal = os.path.join(stage, name), os.path.join(folder, name)
                    keep_permissions(made, goal)
                    os.replace(made, goal)
    finally:
        if is_new:
            with contextlib.suppress(OSError):  # it stays unless it is empty
                os.rmdir(folder)


def _acquire(lock: int, output: str) -> None:
    try:
        system.lock(lock, wait=False)
        is_taken = not os.fstat(lock).st_nlink  # a run that has just ended removed the lock
    except OSError as error:  # some cluster file systems have no locks
        is_taken = isinstance(error, BlockingIOError)
    if is_taken:
        raise ConfigError(
            f"{printable(output)} is being written by another process. Wait for it, or use "
            "another name."
        )


def sync(file: BinaryIO) -> None:
    """Flush `file` to the disk. This is the last step that a full disk can stop."""
    file.flush()
    os.fsync(file.fileno())
