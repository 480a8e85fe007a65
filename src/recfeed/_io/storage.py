"""The one door to files, wherever they are."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from recfeed._core import system
from recfeed._core.errors import FormatError
from recfeed._core.threads import in_parallel
from recfeed._io import memo
from recfeed._io.disk import Disk, writing
from recfeed._io.file import File
from recfeed._io.paths import folder_of, is_url, is_web
from recfeed._io.settings import Settings

if TYPE_CHECKING:
    from recfeed._io.remote import Remote, Store

_T = TypeVar("_T")
_DISK = Disk()
_AT_ONCE = 32
_TRIED, _SLOW_S = 16, 0.002  # files that show how fast a disk is, and what is slow for one
_WORTH_LISTING = 16  # files of one folder


class Storage:
    """Each method takes a path or a URL. `options` are a source's `storage_options`."""

    def __init__(self, options: Mapping[str, Any] | None = None) -> None:
        self.settings = Settings.checked({} if options is None else options)
        self._remotes: dict[str, Remote] = {}

    @staticmethod
    def of(options: Mapping[str, Any] | None) -> Storage:
        """While `opening`, the parts of one data set get the same, and so share a cache's state."""
        for given, storage in memo.storages():
            if given is options:
                return cast(Storage, storage)
        memo.storages().append((options, storage := Storage(options)))
        return storage

    def file(self, path: str) -> File:
        """Raises `MissingFileError`, or `FormatError` if it is not a regular file."""
        return self._place_of(path).file(path)

    def exists(self, path: str) -> bool:
        return self._place_of(path).exists(path)

    def is_folder(self, path: str) -> bool:
        return self._place_of(path).is_folder(path)

    def real(self, path: str) -> str:
        """With links resolved."""
        return self._place_of(path).real(path)

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """The names of the folders and of the files in it, hidden ones too, each sorted."""
        folders, files = self._place_of(folder).entries(folder)
        return sorted(folders), sorted(files)

    def glob(self, pattern: str) -> list[str]:
        """The matches, sorted. `**` goes into folders."""
        return sorted(self._place_of(pattern).glob(pattern))

    def read_text(self, path: str) -> bytes:
        """As UTF-8 with LF line ends, however it was saved."""
        return self.file(path).text()

    def each(self, function: Callable[[str], _T], paths: Sequence[str]) -> list[_T]:
        """`function` of each path, in order. If they have to wait, many run at once, on threads."""
        if len(paths) > 1 and any(map(is_url, paths)):
            return in_parallel(function, paths, _AT_ONCE)
        began, slept = time.perf_counter(), system.sleeps()
        results, rest = list(map(function, paths[:_TRIED])), paths[_TRIED:]
        if system.sleeps() - slept >= _TRIED and time.perf_counter() - began > _TRIED * _SLOW_S:
            return results + in_parallel(function, rest, _AT_ONCE)
        return results + list(map(function, rest))

    def look_around(self, paths: Iterable[str]) -> None:
        """While `opening`, one listing of a folder saves asking a store about each file in it."""
        urls = (path for path in paths if is_url(path) and not is_web(path))
        for folder, count in Counter(map(folder_of, urls)).items():
            if count >= _WORTH_LISTING:
                with contextlib.suppress(FormatError):  # reading may be allowed and listing not
                    self.entries(folder)

    @contextlib.contextmanager
    def writing(self, path: str) -> Iterator[BinaryIO]:
        """A file that appears whole or not at all. A failure to write is an `OSError`."""
        if not is_url(path):
            with writing(path) as file:
                yield file
            return
        import tempfile

        with tempfile.TemporaryDirectory(prefix="recfeed-") as folder:
            with open(local := os.path.join(folder, "upload"), "wb") as file:
                yield file
            self._store_of(path).put(local, path)

    def remote(self, url: str) -> Remote:
        """What reads from the store that holds `url`."""
        start = url[: url.find("/", url.index("://") + 3) + 1] or url
        if (remote := self._remotes.get(start)) is None:
            # asyncio and fsspec take time to import, which data on a disk should not cost.
            from recfeed._io.remote import Remote

            remote = self._remotes.setdefault(start, Remote(url, self.settings))
        return remote

    def _store_of(self, url: str) -> Store:
        from recfeed._io.remote import Store

        return Store(self.remote(url))

    def _place_of(self, path: str) -> Disk | Store:
        return self._store_of(path) if is_url(path) else _DISK


def read_text(path: str) -> bytes:
    return Storage().read_text(path)
