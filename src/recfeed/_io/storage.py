"""`Storage`, which reaches files and folders on a disk or at a URL."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeVar

from recfeed._core import system
from recfeed._core.errors import FormatError
from recfeed._core.threads import in_parallel
from recfeed._io import memo
from recfeed._io.file import Disk, File, writing
from recfeed._io.paths import folder_of, is_url, is_web, renamed, split_at_zips, unquoted
from recfeed._io.settings import Settings

if TYPE_CHECKING:
    from recfeed._io.remote import Remote
    from recfeed._io.store import Store
    from recfeed._io.zip.archive import Archive

_T = TypeVar("_T")
_DISK = Disk()
_AT_ONCE = 32
_PROBES, _SLOW_S = 16, 0.002  # a disk is slow if this many files take this long each
_MIN_TO_LIST = 16  # with this many files in one folder, listing it is quicker than asking


class FolderEntries(NamedTuple):
    folders: list[str]
    files: list[str]


class Storage:
    """Each method takes a path or a URL. `options` are a source's `storage_options`.

    A zip is a folder to every method but `file`, though its own folder lists it as a file.
    """

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self.settings = Settings.checked({} if options is None else options)
        self._remotes: dict[str, Remote] = {}

    @staticmethod
    def of(options: Mapping[str, Any] | None) -> Storage:
        """Return a storage. While `opening`, a set's parts share one, and so a cache's state."""
        for given, storage in memo.storages():
            if given is options:
                return storage
        memo.storages().append((options, storage := Storage(options)))
        return storage

    def file(self, path: str) -> File:
        """Return the file. Raises `MissingFileError`, or `FormatError` if it is not regular."""
        return self._backend_of(path).file(path)

    def exists(self, path: str) -> bool:
        return self._backend_of(path).exists(path)

    def is_folder(self, path: str) -> bool:
        return self._backend_of(path).is_folder(path)

    def real(self, path: str) -> str:
        """Return the path with its links resolved."""
        return self._backend_of(path).real(path)

    def entries(self, folder: str) -> FolderEntries:
        """Return the sorted names of the folders and of the files in it, hidden ones too."""
        folders, files = self._backend_of(folder).entries(folder)
        return FolderEntries(sorted(folders), sorted(files))

    def glob(self, pattern: str) -> list[str]:
        """Return the sorted matches. `**` goes into folders."""
        return sorted(self._backend_of(pattern).glob(pattern), key=unquoted)

    def each(self, function: Callable[[str], _T], paths: Sequence[str]) -> list[_T]:
        """Return `function` of each path, in order. Threads are used if the storage is slow."""
        if len(paths) > 1 and any(map(is_url, paths)):
            return in_parallel(function, paths, _AT_ONCE)
        began, slept = time.perf_counter(), system.sleeps()
        results, rest = list(map(function, paths[:_PROBES])), paths[_PROBES:]
        if system.sleeps() - slept >= _PROBES and time.perf_counter() - began > _PROBES * _SLOW_S:
            return results + in_parallel(function, rest, _AT_ONCE)
        return results + list(map(function, rest))

    def look_around(self, paths: Iterable[str]) -> None:
        """While `opening`, one listing of a folder saves asking a store about each file in it."""
        urls = (path for path in paths if is_url(path) and not is_web(path))
        for folder, count in Counter(map(folder_of, urls)).items():
            if count >= _MIN_TO_LIST:
                with contextlib.suppress(FormatError):  # reading may be allowed and listing not
                    self.entries(folder)

    @contextlib.contextmanager
    def writing(self, path: str) -> Iterator[BinaryIO]:
        """Write a file that appears whole or not at all. A failure to write is an `OSError`."""
        if not is_url(path):
            with writing(path) as file:
                yield file
            return
        import tempfile

        with tempfile.TemporaryDirectory(prefix="recfeed-") as folder:
            with open(local := os.path.join(folder, "upload"), "wb") as file:
                yield file
            self._store_of(path).put(local, path)

    def archive(self, path: str) -> Archive | None:
        """Return the zip that `path` names or leads through."""
        for outer, _ in split_at_zips(path):
            if found := memo.remembered(("zip", outer), functools.partial(self._zip_at, outer)):
                return found
        return None

    def beside_zip(self, path: str) -> str:
        """Return `path`, or a place that can be written: a.zip.train.seek for a.zip/train.seek."""
        archive = self.archive(path)
        if archive is None or not (name := archive.name_of(path)):
            return path
        return renamed(archive.whole.path, "", "." + name.replace("/", "."))

    def remote(self, url: str) -> Remote:
        """Return the reader for the store that holds `url`."""
        start = url[: url.find("/", url.index("://") + 3) + 1] or url
        if (remote := self._remotes.get(start)) is None:
            # asyncio and fsspec take time to import, which data on a disk should not cost.
            from recfeed._io.remote import Remote

            remote = self._remotes.setdefault(start, Remote(url, self.settings))
        return remote

    def _store_of(self, url: str) -> Store:
        from recfeed._io.store import Store

        return Store(self.remote(url))

    def _zip_at(self, path: str) -> Archive | None:
        from recfeed._io.zip.archive import Archive

        outer = self._disk_or_store(path)
        if not outer.exists(path) or outer.is_folder(path):
            return None
        return Archive(outer.file(path), outer.real(path))

    def _backend_of(self, path: str) -> Disk | Store | Archive:
        return self.archive(path) or self._disk_or_store(path)

    def _disk_or_store(self, path: str) -> Disk | Store:
        return self._store_of(path) if is_url(path) else _DISK
