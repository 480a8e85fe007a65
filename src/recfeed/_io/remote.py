"""Files at URLs, which are read by byte ranges."""

from __future__ import annotations

import asyncio
import functools
import io
import os
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, BinaryIO, TypeAlias, TypeVar

from recfeed._core.errors import FormatError, printable
from recfeed._core.threads import DaemonPool, result_of
from recfeed._io import memo
from recfeed._io.cache import Cache, digest
from recfeed._io.client import Client, all_of, client_for, start, store_of
from recfeed._io.file import File, MissingFileError
from recfeed._io.paths import absolute, unsigned
from recfeed._io.protocols import FileStatus, FsspecProtocol
from recfeed._io.settings import Settings
from recfeed._io.statuses import StatusRounds

_T = TypeVar("_T")
Span: TypeAlias = tuple[int, int]  # offset, count

_PIECE_BYTES = 2 << 20  # the most that one request reads, so that a retry loses little
_GAP_BYTES = 8 << 10  # spans that are this close share a request
_MAX_RUNS = 1024  # merged reads in flight for one call, however many spans it has
_BLOCK_BYTES, _MAX_BLOCKS = 4096, 8192  # of the small reads that a process remembers

_blocks: OrderedDict[tuple[Any, ...], bytes] = OrderedDict()

_MIN_AHEAD_BYTES, _MAX_AHEAD_BYTES = 1 << 16, 8 << 20
_STEP_BYTES = 2 << 20  # a shorter seek forward still counts as reading in order


class ChangedError(FormatError):
    pass


class OversizedError(Exception):
    """A file is larger than the caller allows. `args` holds its size."""


class Remote:
    """One source's reads from one store, through its cache."""

    def __init__(self, url: str, settings: Settings) -> None:
        self._store = store_of(url)
        self._settings = settings
        self._process = 0
        self.is_known = False  # whether the store has been seen to answer

    def __getstate__(self) -> dict[str, Any]:
        kept = {name: vars(self)[name] for name in ("_store", "_settings", "is_known")}
        return {**kept, "_process": 0}

    def connect(self, url: str) -> Remote:
        """Set up the client. Call this in each process before any coroutine, and never from one."""
        if self._process != os.getpid():
            self._client: Client = client_for(url, self._settings)
            self._rounds = StatusRounds(self._client.protocol)
            self._cache = Cache(self._settings) if self._settings.cache_bytes else None
            self._threads = DaemonPool(4)
            options = self._settings.for_fsspec
            self._endpoint = (
                options.get("endpoint_url")
                or (options.get("client_kwargs") or {}).get("endpoint_url")
                or os.environ.get("AWS_ENDPOINT_URL")
            )
            self._process = os.getpid()
        return self

    @property
    def protocol(self) -> FsspecProtocol:
        return self._client.protocol

    def wait(self, url: str, request: Callable[[], Awaitable[_T]], is_long: bool = False) -> _T:
        """Run `Client.ask` and wait for it, for a caller that is not a coroutine."""
        with memo.asking():
            result = result_of(start(self._client.ask(url, request, is_long=is_long)))
        self.is_known = True
        return result

    async def spans(
        self, file: RemoteFile, spans: Sequence[Span], counts: Counter[str], *, keep: bool
    ) -> list[bytes]:
        """Read like `File.read_many`. With `keep`, the spans are worth caching."""
        cut = [(offset, max(min(count, file.size - offset), 0)) for offset, count in spans]
        found: dict[Span, bytes] = {span: b"" for span in cut if not span[1]}
        wanted = sorted(set(cut).difference(found))
        cache = self._cache if keep and file.is_stamped else None
        if cache is not None:
            keys = {span: self._key(file.url, file.version, span) for span in wanted}
            found |= (hits := await self.off_loop(_look_up, cache, keys))
            counts["cache_hits"] += len(hits)
            wanted = [span for span in wanted if span not in found]
        runs = _runs(wanted)
        is_checked = True
        for first in range(0, len(runs), _MAX_RUNS):
            some = runs[first : first + _MAX_RUNS]
            read = await all_of(self._run(file, *run[:2], counts) for run in some)
            for (offset, _, members), (data, has_status) in zip(some, read, strict=True):
                found |= {(at, n): data[at - offset : at - offset + n] for at, n in members}
                is_checked &= has_status
        if not is_checked:
            file.require_unchanged(await self._status_now(file, counts))
        if cache is not None and wanted:
            fresh = {keys[span]: found[span] for span in wanted}
            await self.off_loop(_put_all, cache, digest(file.version), fresh)
        return [found[span] for span in cut]

    async def small(
        self, file: RemoteFile, spans: Sequence[Span], counts: Counter[str]
    ) -> list[bytes]:
        """Like `spans`, for a table of small items. The process remembers some of its blocks."""
        covers = [range(at // _BLOCK_BYTES, (at + n - 1) // _BLOCK_BYTES + 1) for at, n in spans]
        name = (self._endpoint, file.url, file.version)
        known = {number: _blocks.get((*name, number)) for cover in covers for number in cover}
        missing = [number for number, block in known.items() if block is None]
        wanted = [(number * _BLOCK_BYTES, _BLOCK_BYTES) for number in missing]
        for number, block in zip(
            missing, await self.spans(file, wanted, counts, keep=True), strict=True
        ):
            known[number] = _blocks[(*name, number)] = block
            if len(_blocks) > _MAX_BLOCKS:
                _blocks.popitem(last=False)
        return [
            b"".join(known[number] or b"" for number in cover)[at % _BLOCK_BYTES :][:n]
            for (at, n), cover in zip(spans, covers, strict=True)
        ]

    async def whole(self, url: str, limit: int, most: int, counts: Counter[str]) -> bytes:
        """Read a file's first `limit` bytes as it is now. Raise if it has more than `most`."""
        protocol, cache = self.protocol, self._cache if limit > most else None
        key, status = self._key(url), None
        if cache is not None:
            entry = await self.off_loop(cache.get, key)
            if not entry.is_recent if entry else not protocol.reads_status:
                status = await self._ask(url, lambda: protocol.status(url), counts)
            if entry and (status is None or entry.version == digest(_version_of(status))):
                await self.off_loop(cache.note_use, key)
                counts["cache_hits"] += 1
                return entry.data
        first = min(limit, _PIECE_BYTES)
        data, replied = await self._ask(url, lambda: protocol.read(url, 0, first), counts)
        counts["read_bytes"] += len(data)
        if replied is None and (len(data) < first or first == limit):
            # If the bytes are newer than the status, the next run just reads them again.
            if cache is not None and status is not None and status.stamp:
                await self.off_loop(cache.put, key, digest(_version_of(status)), data)
            return data
        file = RemoteFile(
            self, url, replied or await self._ask(url, lambda: protocol.status(url), counts)
        )
        if file.size > most:
            raise OversizedError(file.size)
        if replied is None or len(data) < min(limit, file.size):
            done = 0 if replied is None else len(data)  # or the bytes may be older than the status
            data = (
                data[:done]
                + (await self.spans(file, [(done, limit - done)], counts, keep=False))[0]
            )
        if cache is not None and file.is_stamped:
            await self.off_loop(cache.put, key, digest(file.version), data)
        return data

    async def _run(
        self, file: RemoteFile, offset: int, stop: int, counts: Counter[str]
    ) -> tuple[bytes, bool]:
        """Return the bytes, and whether the replies showed that the file has not changed."""
        if stop - offset > _PIECE_BYTES:
            pieces = await all_of(
                self._run(file, at, min(at + _PIECE_BYTES, stop), counts)
                for at in range(offset, stop, _PIECE_BYTES)
            )
            return b"".join(data for data, _ in pieces), all(replied for _, replied in pieces)
        protocol = self.protocol

        async def request() -> tuple[bytes, FileStatus | None]:
            data, status = await protocol.read(file.url, offset, stop)
            if len(data) != stop - offset:
                status = status or await protocol.status(file.url)
                if file.is_unchanged(status):
                    raise OSError(f"{len(data)} bytes came where {stop - offset} were asked for")
            return data, status

        try:
            data, status = await self._ask(file.url, request, counts)
        except MissingFileError:
            raise file.changed("was removed") from None
        if status is not None:
            file.require_unchanged(status)
        counts["read_bytes"] += len(data)
        return data, status is not None

    async def _status_now(self, file: RemoteFile, counts: Counter[str]) -> FileStatus:
        ask = functools.partial(self._ask, counts=counts)
        if (status := await self._rounds.status(file.url, file.status, ask)) is None:
            raise file.changed("was removed")
        return status

    def _ask(
        self, url: str, request: Callable[[], Awaitable[_T]], counts: Counter[str]
    ) -> Coroutine[Any, Any, _T]:
        is_first = True

        def counted() -> Awaitable[_T]:
            nonlocal is_first
            counts["requests" if is_first else "retries"] += 1
            is_first = False
            return request()

        return self._client.ask(url, counted, is_known=self.is_known)

    def off_loop(self, function: Callable[..., _T], *arguments: Any) -> Awaitable[_T]:
        """Run `function` on a thread, since the event loop must never be kept waiting."""
        return asyncio.wrap_future(self._threads.submit(function, *arguments))

    def _key(self, url: str, *more: object) -> bytes:
        """Make a cache key. A span's key omits the signature, so a new one finds the same entry."""
        return digest(self._endpoint, unsigned(url) if more else url, *more)


def _look_up(cache: Cache, keys: dict[Span, bytes]) -> dict[Span, bytes]:
    found = {}
    for span, key in keys.items():
        if (entry := cache.get(key)) is not None:
            found[span] = entry.data
            if not entry.is_recent:
                cache.note_use(key)
    return found


def _put_all(cache: Cache, version: bytes, entries: dict[bytes, bytes]) -> None:
    for key, data in entries.items():
        cache.put(key, version, data)


def _runs(spans: list[Span]) -> list[tuple[int, int, list[Span]]]:
    """Merge sorted spans into requests, each a start, a stop, and the spans between them."""
    runs: list[tuple[int, int, list[Span]]] = []
    for offset, count in spans:
        if (
            runs
            and offset <= runs[-1][1] + _GAP_BYTES
            and offset + count - runs[-1][0] <= _PIECE_BYTES
        ):
            first, stop, members = runs[-1]
            members.append((offset, count))
            runs[-1] = first, max(stop, offset + count), members
        else:
            runs.append((offset, offset + count, [(offset, count)]))
    return runs


def _version_of(status: FileStatus) -> str:
    # A listing and a reply may quote an ETag differently.
    return f"{status.size} " + status.stamp.removeprefix("W/").strip('"')


class RemoteFile(File):
    identity = None

    def __init__(self, remote: Remote, path: str, status: FileStatus) -> None:
        self.remote = remote
        self.path = path
        self.url = absolute(path)
        self.status = status
        self.size = status.size
        self.version = _version_of(status)
        self.is_stamped = bool(status.stamp)

    @property
    def core(self) -> RemoteFile:
        return self

    def is_unchanged(self, status: FileStatus) -> bool:
        if not (status.stamp and self.status.stamp):
            return status.size == self.size
        return status == self.status or _version_of(status) == self.version

    def require_unchanged(self, status: FileStatus) -> None:
        if not self.is_unchanged(status):
            raise self.changed("has changed")

    def changed(self, how: str) -> ChangedError:
        return ChangedError(
            f"{printable(self.path)} {how} since it was opened, so its samples are no longer where "
            "they were. Open the data again."
        )

    def read_many(self, spans: Sequence[Span]) -> list[bytes]:
        remote = self.remote.connect(self.url)
        with memo.asking():
            return result_of(start(remote.spans(self, spans, Counter(), keep=False)))

    def open(self) -> BinaryIO:
        return io.BufferedReader(_RangeReader(self))


class _RangeReader(io.RawIOBase):
    """A file as a stream. The longer it is read in order, the further it reads ahead."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._at = self._start = 0
        self._held = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._file.size)[whence], 0)
        return self._at

    def readall(self) -> bytes:
        data = self._file.read(self._at)
        self._at += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._file.size:
            return 0
        if not 0 <= (skipped := self._at - self._start) < len(self._held):
            goes_on = 0 <= skipped < len(self._held) + _STEP_BYTES
            ahead = min(max(4 * len(self._held) * goes_on, _MIN_AHEAD_BYTES), _MAX_AHEAD_BYTES)
            self._held, self._start = self._file.read(self._at, max(ahead, len(buffer))), self._at
            skipped = 0
        part = memoryview(self._held)[skipped : skipped + len(buffer)]
        buffer[: len(part)] = part
        self._at += len(part)
        return len(part)
