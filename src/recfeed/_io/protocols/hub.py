"""Requests to the Hugging Face Hub, whose URLs start with hf://."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import quote
from weakref import WeakValueDictionary

from recfeed._io.failures import HttpError, Reason, reason_of
from recfeed._io.protocols.base import FOLDER, FileStatus, FsspecProtocol
from recfeed._io.protocols.session import LazySession, exact_url, ranged_get

# A process asks the Hub about one of its files this often, on average, whatever their number.
_RESOLVE_EVERY_S = 5
_MAX_TARGETS = 16384


class _Target(NamedTuple):
    """Where the Hub last redirected a file to."""

    address: Any
    headers: dict[str, str]
    own_status: FileStatus  # as that address gives it
    status: FileStatus  # as the Hub gives it
    resolved_at: float


class HubProtocol(FsspecProtocol):
    """huggingface_hub lists the folders, and files are read as plain HTTP.

    The Hub limits how often it may be asked, and answers with a redirect to the file's content. So
    later ranges are read straight from there. That address goes on giving the same bytes after a
    commit, and the change shows when the Hub is next asked.
    """

    reads_status = True
    lists_status = False  # a listing's hash need not be the ETag, above all on a mirror

    def __init__(self, make: Callable[[], Any], first: Any, stall_s: float) -> None:
        super().__init__(make, first)
        self.max_requests = 64
        self._session = LazySession(stall_s)
        self._targets: dict[str, _Target] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def status(self, url: str) -> FileStatus:
        if not await self._on_thread(lambda fs: _inner_path(fs.resolve_path(self.path_of(url)))):
            return FOLDER
        try:
            return (await self._resolve(url, 0, 1))[1]
        except HttpError as error:
            if error.status not in (400, 404) or not (found := await super().status(url)).is_folder:
                raise
            return found

    async def read(self, url: str, start: int, stop: int) -> tuple[bytes, FileStatus]:
        # Of the reads that start together, only the first asks the Hub.
        async with self._locks.setdefault(url, asyncio.Lock()):
            target, life_s = self._targets.get(url), _RESOLVE_EVERY_S * len(self._targets)
            if target is None or time.monotonic() - target.resolved_at > life_s:
                return await self._resolve(url, start, stop)
        try:
            reply = await ranged_get(
                self._session, target.address, start, stop, headers=target.headers
            )
            if reply.status == target.own_status:
                return reply.data, target.status
        except HttpError as error:
            if reason_of(error) is Reason.outage:
                raise
        # The address has expired, or has other bytes.
        if self._targets.get(url) is target:
            del self._targets[url]
        return await self.read(url, start, stop)

    async def close(self) -> None:
        await self._session.close()

    def _forget(self, fs: Any) -> None:
        fs.dircache.clear()  # `invalidate_cache` would make it look for the repository again

    async def _resolve(self, url: str, start: int, stop: int) -> tuple[bytes, FileStatus]:
        address, headers = await self._on_thread(lambda fs: _request_for(fs, self.path_of(url)))
        data, own, reply = await ranged_get(self._session, address, start, stop, headers=headers)
        linked = (hop.headers.get("X-Linked-ETag") for hop in reply.history)
        status = own._replace(stamp=next(filter(None, linked), own.stamp))
        self._targets.pop(url, None)
        if len(data) < status.size:  # a file that came whole, such as an image, needs no more
            if len(self._targets) >= _MAX_TARGETS:
                self._targets.clear()
            # The token is for the Hub alone.
            headers = headers if reply.url.origin() == address.origin() else {}
            self._targets[url] = _Target(reply.url, headers, own, status, time.monotonic())
        return data, status


def _inner_path(resolved: Any) -> str:
    """Return the path inside the repository or the bucket."""
    return str(resolved.path if hasattr(resolved, "bucket_id") else resolved.path_in_repo)


def _request_for(fs: Any, path: str) -> tuple[Any, dict[str, str]]:
    """Return a file's address and the headers for it. `fs.url` would list the file's folder."""
    hub = import_module("huggingface_hub")
    found = fs.resolve_path(path)
    if hasattr(found, "bucket_id"):
        address = f"{fs.endpoint}/buckets/{found.bucket_id}/resolve/{quote(found.path)}"
    else:
        address = hub.hf_hub_url(
            found.repo_id,
            found.path_in_repo,
            repo_type=found.repo_type,
            revision=found.revision,
            endpoint=fs.endpoint,
        )
    return exact_url(address), hub.utils.build_hf_headers(token=fs.token)
