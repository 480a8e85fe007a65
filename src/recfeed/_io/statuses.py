"""Asks for the statuses of many files in few requests, for a store whose replies carry none."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from recfeed._core.errors import FormatError
from recfeed._io.client import all_of, unlogged
from recfeed._io.file import MissingFileError, OutageError
from recfeed._io.paths import folder_of
from recfeed._io.protocols import FileStatus, FsspecProtocol
from recfeed._io.protocols.base import Listing

Ask: TypeAlias = Callable[[str, Callable[[], Awaitable[Any]]], Awaitable[Any]]
_Statuses: TypeAlias = dict[str, FileStatus | None]

_ENTRIES_FOR_REQUEST = 200  # listing this many costs about as much as asking about one file
_LIKELY_ENTRIES = 500  # of a folder that has not been listed yet


class StatusRounds:
    """Questions that come while one round is under way are all answered by the next.

    Bytes are good only if their file is seen unchanged after they were read. So no answer is kept,
    and none comes from a request that began before the question.
    """

    def __init__(self, protocol: FsspecProtocol) -> None:
        self._protocol = protocol
        self._wanted: dict[str, FileStatus] = {}
        self._next: asyncio.Task[_Statuses] | None = None
        self._turn = asyncio.Lock()
        self._sizes: dict[str, float] = {}  # of folders; infinite where a listing was of no use

    async def status(self, url: str, expected: FileStatus, ask: Ask) -> FileStatus | None:
        """Return the file's status, or None if it is gone. `ask` runs a request for a URL."""
        self._wanted[url] = expected
        if self._next is None:
            self._next = unlogged(asyncio.ensure_future(self._round(ask)))
        return (await asyncio.shield(self._next))[url]

    async def _round(self, ask: Ask) -> _Statuses:
        async with self._turn:
            wanted, self._wanted, self._next = self._wanted, {}, None
            folders: dict[str, dict[str, FileStatus]] = defaultdict(dict)
            for url, expected in wanted.items():
                folders[folder_of(url)][url] = expected
            parts = await all_of(self._in_folder(*group, ask) for group in folders.items())
            return {url: status for part in parts for url, status in part.items()}

    async def _in_folder(self, folder: str, wanted: dict[str, FileStatus], ask: Ask) -> _Statuses:
        found: _Statuses = {}
        if self._sizes.get(folder, _LIKELY_ENTRIES) < _ENTRIES_FOR_REQUEST * (len(wanted) - 1):
            try:
                entries = (await ask(folder, lambda: self._protocol.page(Listing(folder)))).entries
            except OutageError:
                raise
            except FormatError:  # reading may be allowed and listing not
                entries = {}
            # A listing may give stamps in another form, so it proves only that nothing changed.
            found = {u: s for u, s in wanted.items() if entries.get(u.rpartition("/")[2]) == s}
            self._sizes[folder] = len(entries) if found else math.inf
        rest = [url for url in wanted if url not in found]
        return found | dict(zip(rest, await all_of(self._of(u, ask) for u in rest), strict=True))

    async def _of(self, url: str, ask: Ask) -> FileStatus | None:
        status: FileStatus | None = None
        with contextlib.suppress(MissingFileError):
            status = await ask(url, lambda: self._protocol.status(url))
        return status
