"""Folders at URLs, and what is in them."""

from __future__ import annotations

import functools

from recfeed._core.errors import FormatError, printable
from recfeed._io import memo
from recfeed._io.file import DeniedError, MissingFileError
from recfeed._io.globs import Glob
from recfeed._io.paths import absolute
from recfeed._io.protocols import FileStatus
from recfeed._io.protocols.base import Entries, Listing
from recfeed._io.remote import Remote, RemoteFile


class Store:
    """The methods of `Storage`, for URLs. They block."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def file(self, path: str) -> RemoteFile:
        status = self._status(path, is_exact=True)
        if status.is_folder:
            raise FormatError(f"{printable(path)} is a folder. Give the URL of a file.")
        return RemoteFile(self._remote, path, status)

    def exists(self, path: str) -> bool:
        return self._find(path) is not None

    def is_folder(self, path: str) -> bool:
        return (status := self._find(path)) is not None and status.is_folder

    def real(self, path: str) -> str:
        return absolute(path)

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        folder, protocol = absolute(folder), self._remote.connect(folder).protocol
        found = memo.listings().get(folder)
        if found is None:
            found = self._list(Listing(folder))
            if not found:
                self._status(folder)  # a store lists what is not there as empty
            if protocol.lists_all:
                memo.listings()[folder] = found
        folders = [name for name, status in found.items() if status.is_folder]
        return folders, [name for name, status in found.items() if not status.is_folder]

    def glob(self, pattern: str) -> list[str]:
        protocol = self._remote.connect(pattern).protocol
        found = Glob(self._list, lists_deep=protocol.has_pages).matches(pattern)
        if protocol.lists_status:
            memo.statuses().update(found)
        return list(found)

    def put(self, local: str, path: str) -> None:
        protocol = self._remote.connect(path).protocol
        try:
            self._remote.wait(path, lambda: protocol.put(local, absolute(path)), is_long=True)
        except FormatError as error:
            raise OSError(str(error).partition(" cannot be read: ")[2].rstrip(".")) from None

    def _list(self, listing: Listing) -> Entries:
        """Each page is a request of its own, so a failure costs only that page."""
        protocol, found = self._remote.protocol, {}
        while True:
            request = functools.partial(protocol.page, listing)
            page = self._remote.wait(listing.url, request, is_long=not protocol.has_pages)
            found.update(page.entries)
            if not page.token:
                return found
            listing = listing._replace(token=page.token)

    def _find(self, path: str) -> FileStatus | None:
        try:
            return self._status(path)
        except (MissingFileError, DeniedError):  # without listing rights, S3 denies missing files
            return None

    def _status(self, path: str, is_exact: bool = False) -> FileStatus:
        """Without `is_exact`, the size and the stamp may differ from those that reads will give."""
        url, protocol = absolute(path), self._remote.connect(path).protocol
        folder, _, name = url.rpartition("/")
        listing, statuses = memo.listings().get(folder), memo.statuses()
        if listing is not None and name in listing and is_exact and not protocol.lists_status:
            listing = None
        if url not in statuses and listing is None:
            try:
                statuses[url] = self._remote.wait(url, lambda: protocol.status(url))
            except MissingFileError:
                statuses[url] = None
        status: FileStatus | None = statuses.get(url) if listing is None else listing.get(name)
        if status is None:
            raise MissingFileError(
                f"{printable(path)} cannot be read: there is no such file. Check the URL."
            )
        self._remote.is_known = True
        return status
