"""Requests to any fsspec file system."""

from __future__ import annotations

import asyncio
import datetime
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

from recfeed._core.threads import DaemonPool
from recfeed._io.failures import retry_after_s

_T = TypeVar("_T")

# The fields of fsspec's `info` that show a change, the most reliable first.
_STAMPS = (
    *("ETag", "etag", "generation", "sha", "blob_id", "md5", "mtime", "LastModified"),
    *("last_modified", "Last-Modified", "updated", "modify", "time", "created"),
)


class FileStatus(NamedTuple):
    size: int
    stamp: str = ""  # empty if the file system has none
    is_folder: bool = False


FOLDER = FileStatus(0, is_folder=True)

Entries: TypeAlias = dict[str, FileStatus]  # of a folder, by name


class Listing(NamedTuple):
    """What is asked of a folder. A store may ignore `prefix` and `is_deep`.

    Attributes:
        prefix: only names that start with this are wanted.
        is_deep: the files in its subfolders are wanted too, named by their paths from it.
        token: says where the last page ended.
    """

    url: str
    prefix: str = ""
    is_deep: bool = False
    token: str = ""


class Page(NamedTuple):
    entries: Entries
    token: str = ""  # empty on the last page


def status_of(info: dict[str, Any]) -> FileStatus:
    if info["type"] == "directory":
        return FOLDER
    stamp = next(filter(None, map(info.get, _STAMPS)), "")
    # One file system may give a time as a number in a listing, and as a date elsewhere.
    stamp = stamp.timestamp() if isinstance(stamp, datetime.datetime) else stamp
    return FileStatus(int(info.get("size") or 0), str(stamp))


class FsspecProtocol:
    """`make` returns a new instance of the file system, and `first` is one."""

    max_requests = 128
    reads_status = False  # whether `read` gives the file's status
    lists_all = True  # whether a file that a listing lacks is absent
    lists_status = True  # whether a listing gives each file's status, as `status` would
    has_pages = False  # whether `page` honours all of a `Listing`, in one short request

    def __init__(self, make: Callable[[], Any], first: Any, is_chained: bool = False) -> None:
        from fsspec import AbstractFileSystem

        self.fs = first
        self._make = make
        # A blocking file system, such as FTP, may not allow two threads in one instance.
        self._idle = [first]
        if not first.async_impl:
            self.max_requests = 1 if is_chained else 16
        self._threads = DaemonPool(self.max_requests)
        self._opens_to_read = not is_chained and type(first).cat_file is AbstractFileSystem.cat_file
        self._is_buffered = False

    def path_of(self, url: str) -> str:
        return str(self.fs._strip_protocol(url.rpartition("::")[2]))

    async def status(self, url: str) -> FileStatus:
        return status_of(await self._call("info", self.path_of(url)))

    async def read(self, url: str, start: int, stop: int) -> tuple[bytes, FileStatus | None]:
        """Return the bytes, and the file's status at that time if the reply gives it."""
        path = self.path_of(url)
        if self._opens_to_read:
            return await self._on_thread(lambda fs: self._read_opened(fs, path, start, stop)), None
        return await self._call("cat_file", path, start=start, end=stop), None

    async def page(self, listing: Listing) -> Page:
        path = self.path_of(listing.url)
        found = await self._call("ls", path, detail=True)
        # A store lists a file as itself, and may keep an empty object of a folder's own name.
        return Page(
            {
                name.rpartition("/")[2]: status_of(info)
                for info in found
                if (name := info["name"].rstrip("/")).lstrip("/") != path.strip("/")
            }
        )

    async def put(self, local: str, url: str) -> None:
        await self._call("put_file", local, self.path_of(url))

    async def close(self) -> None:
        pass

    def _read_opened(self, fs: Any, path: str, start: int, stop: int) -> bytes:
        """fsspec's `cat_file` would ask for the size first, and then read 5 MB ahead."""
        from fsspec.caching import ReadAheadCache
        from fsspec.spec import AbstractBufferedFile

        def read(**options: int) -> bytes:
            with fs.open(path, "rb", **options) as file:
                self._is_buffered = isinstance(file, AbstractBufferedFile)
                if self._is_buffered:  # not every file system passes `cache_type` on
                    file.cache = ReadAheadCache(0, file._fetch_range, file.size)
                file.seek(start)
                return bytes(file.read(stop - start))

        if self._is_buffered:
            try:
                return read(size=stop)
            except Exception as error:
                # If the file is missing or shorter, only asking for its size gives a clear answer.
                if retry_after_s(error):
                    raise
        self._forget(fs)
        return read()

    def _forget(self, fs: Any) -> None:
        """Make the file system ask the store again, since what it remembers would hide a change."""
        fs.invalidate_cache()

    async def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        def call(fs: Any) -> Any:
            if method in ("info", "ls"):
                self._forget(fs)
            return getattr(fs, "_" * fs.async_impl + method)(*arguments, **options)

        return await (call(self.fs) if self.fs.async_impl else self._on_thread(call))

    async def _on_thread(self, function: Callable[[Any], _T]) -> _T:
        """Call `function` with a blocking file system that no other thread is using."""

        def call() -> _T:
            try:
                fs = self._idle.pop()
            except IndexError:
                fs = self._make()
            try:
                result = function(fs)
            except FileNotFoundError:  # after any other failure its connection may be dead
                self._idle.append(fs)
                raise
            self._idle.append(fs)
            return result

        return await asyncio.wrap_future(self._threads.submit(call))
