"""The interface of a file, files on a local or mounted disk, and writing that loses nothing."""

from __future__ import annotations

import contextlib
import glob
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from recfeed._core import system
from recfeed._core.errors import FormatError, printable


class MissingFileError(FormatError, FileNotFoundError):
    """A file does not exist. It is a `FileNotFoundError` too, as `open` would raise."""


class DeniedError(FormatError):
    """A store will not give the file to these credentials."""


class OutageError(FormatError):
    """A store has not answered, so nothing is known about the file."""


def unreadable(path: str, error: OSError) -> FormatError:
    kind = MissingFileError if isinstance(error, FileNotFoundError) else FormatError
    return kind(f"{printable(path)} cannot be read: {error.strerror or error}. Check the path.")


class File(ABC):
    """A picklable file on a disk or at a URL, with no descriptor. Reads raise `FormatError`."""

    path: str  # as it was given
    size: int
    version: str  # changes whenever the content may have, so a cache can be checked against it
    is_stamped = True  # False if `version` is only the size, with no time or ETag
    core: Any  # what stands for the file in a call to the native core
    identity: tuple[int, int, int] | None  # lets the core see that the file was replaced

    @abstractmethod
    def read_many(self, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        """Read each (offset, count), up to the file's end. All the reads share one wait."""

    @abstractmethod
    def open(self) -> BinaryIO:
        """Return a buffered reader, for going through the file in order."""

    def read(self, offset: int = 0, count: int | None = None) -> bytes:
        return self.read_many([(offset, self.size if count is None else count)])[0]

    def has_changed(self) -> bool:
        """Whether a file on a disk was changed or removed. A read from a URL checks itself."""
        return False


def file_status(path: str) -> os.stat_result:
    """Return a regular file's status. A pipe is refused, since opening one may never return."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise unreadable(path, error) from error
    if not stat.S_ISREG(status.st_mode):
        raise FormatError(f"{printable(path)} is not a regular file. Give the path of a file.")
    return status


class DiskFile(File):
    def __init__(self, path: str) -> None:
        status = file_status(path)
        self.path = path
        self.size = status.st_size
        self.version = f"{status.st_size} {status.st_mtime_ns}"
        self.core = os.fsencode(os.path.abspath(path))
        self.identity = system.identity(status)

    def __getstate__(self) -> tuple[str, dict[str, Any]]:
        return system.host_name(), vars(self)

    def __setstate__(self, state: tuple[str, dict[str, Any]]) -> None:
        vars(self).update(state[1])
        # Another machine may have a copy of its own at that path.
        if state[0] != system.host_name():
            with contextlib.suppress(FormatError):
                if (here := DiskFile(os.fsdecode(self.core))).size == self.size:
                    self.identity = here.identity

    def read_many(self, spans: Sequence[tuple[int, int]]) -> list[bytes]:
        found = []
        try:
            with self.open() as file:
                for offset, count in spans:
                    file.seek(min(offset, self.size))
                    found.append(file.read(max(min(count, self.size - offset), 0)))
        except OSError as error:
            raise unreadable(self.path, error) from error
        return found

    def has_changed(self) -> bool:
        try:
            now = system.identity(os.stat(self.core))
        except OSError:
            return True
        # As in the core, the inode is no proof.
        return self.identity is None or now[1:] != self.identity[1:]

    def open(self) -> BinaryIO:
        try:
            return open(self.core, "rb")
        except OSError as error:
            raise unreadable(self.path, error) from error


class Disk:
    """The methods of `Storage`, for paths on a disk."""

    file = DiskFile
    exists = staticmethod(os.path.exists)
    is_folder = staticmethod(os.path.isdir)

    def real(self, path: str) -> str:
        return os.path.realpath(path)

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        folders: list[str] = []
        files: list[str] = []
        try:
            with os.scandir(folder or os.curdir) as entries:
                for entry in entries:
                    (folders if _is_folder(entry) else files).append(entry.name)
        except OSError as error:
            raise unreadable(folder, error) from error
        return folders, files

    def glob(self, pattern: str) -> list[str]:
        return glob.glob(pattern, recursive=True)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def keep_permissions(new: str, *replaced: str) -> None:
    """Give the file `new` the mode and the group of the first of `replaced` that is a file."""
    if old := next(filter(os.path.isfile, replaced), None):
        # Only a member can give a file to a group, and some disks have no permissions at all.
        with contextlib.suppress(OSError, AttributeError):
            os.chown(new, -1, os.stat(old).st_gid)
        with contextlib.suppress(OSError):
            os.chmod(new, os.stat(old).st_mode & 0o777)


class PendingFile:
    """A file that appears under its name only when it is committed.

    It has the permissions of the file that it replaces, or else those of the file `like`.
    """

    def __init__(self, path: str, like: str = "") -> None:
        self._path = os.path.abspath(path)
        folder, name = os.path.split(self._path)
        self._temporary = os.path.join(folder, f".{name[:48]}.{os.urandom(6).hex()}.tmp")
        try:
            self.file: BinaryIO = open(self._temporary, "xb")  # noqa: SIM115
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        keep_permissions(self._temporary, self._path, like)

    def complete(self) -> None:
        """Flush the file to the disk. This is the last step that a full disk can stop."""
        if not self.file.closed:
            self.file.flush()
            os.fsync(self.file.fileno())
            self.file.close()

    def commit(self) -> None:
        self.complete()
        os.replace(self._temporary, self._path)

    def discard(self) -> None:
        """Remove the temporary file. After `commit` this does nothing."""
        with contextlib.suppress(OSError):
            self.file.close()
        with contextlib.suppress(OSError):
            os.unlink(self._temporary)

    def disown(self) -> None:
        """Close without flushing, in a forked child, whose buffer would be written twice."""
        self.file.raw.close()  # type: ignore[attr-defined]


@contextlib.contextmanager
def writing(path: str) -> Iterator[BinaryIO]:
    pending = PendingFile(path)
    try:
        yield pending.file
        pending.commit()
    finally:
        pending.discard()
