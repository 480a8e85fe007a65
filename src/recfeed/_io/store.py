"""The files and folders at URLs, as `Disk` has those on a disk."""

from __future__ import annotations

from recfeed._core.errors import FormatError, printable
from recfeed._io import memo
from recfeed._io.file import DeniedError, MissingFileError
from recfeed._io.paths import absolute
from recfeed._io.protocols import Status
from recfeed._io.remote import Remote, RemoteFile


class Store:
    """`Storage` describes the methods. They block."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def file(self, path: str) -> RemoteFile:
        status = self._status(path)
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
            found = self._remote.wait(folder, lambda: protocol.entries(folder), is_long=True)
            if not found:
                self._status(folder)  # a store lists what is not there as empty
            if protocol.lists_status:
                memo.listings()[folder] = found
        folders = [name for name, status in found.items() if status.is_folder]
        return folders, [name for name, status in found.items() if not status.is_folder]

    def glob(self, pattern: str) -> list[str]:
        protocol = self._remote.connect(pattern).protocol
        try:
            found = self._remote.wait(pattern, lambda: protocol.glob(pattern), is_long=True)
        except MissingFileError:
            return []
        if protocol.lists_status:
            memo.statuses().update(found)
        # As on a disk, where a star does not match a leading dot.
        shown = "/." in pattern
        return [url for url in found if shown or "/." not in url]

    def put(self, local: str, path: str) -> None:
        protocol = self._remote.connect(path).protocol
        try:
            self._remote.wait(path, lambda: protocol.put(local, absolute(path)), is_long=True)
        except FormatError as error:
            raise OSError(str(error).partition(" cannot be read: ")[2].rstrip(".")) from None

    def _find(self, path: str) -> Status | None:
        try:
            return self._status(path)
        except (MissingFileError, DeniedError):  # S3 denies what is missing to one who cannot list
            return None

    def _status(self, path: str) -> Status:
        url, protocol = absolute(path), self._remote.connect(path).protocol
        folder, _, name = url.rpartition("/")
        listing, statuses = memo.listings().get(folder), memo.statuses()
        if url not in statuses and listing is None:
            try:
                statuses[url] = self._remote.wait(url, lambda: protocol.status(url))
            except MissingFileError:
                statuses[url] = None
        status: Status | None = statuses.get(url) if listing is None else listing.get(name)
        if status is None:
            raise MissingFileError(
                f"{printable(path)} cannot be read: there is no such file. Check the URL."
            )
        self._remote.is_known = True
        return status
