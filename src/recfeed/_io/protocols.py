"""Single requests to an fsspec file system: any kind, HTTP or S3. All run on fsspec's loop."""

from __future__ import annotations

import asyncio
import contextlib
import datetime
import errno
import os
import time
import urllib.request
from collections.abc import Callable
from typing import Any, NamedTuple

from recfeed._core.threads import DaemonPool

# The fields of fsspec's `info` that show a change, the most reliable first.
_STAMPS = (
    *("ETag", "etag", "generation", "sha", "blob_id", "md5", "mtime", "LastModified"),
    *("last_modified", "Last-Modified", "updated", "modify", "time", "created"),
)

_VALID_S, _USED_S = 3600, 300  # a signature is renewed early, as its credentials may expire
_MAX_SIGNED = 16384
_MAX_MISSES = 256  # stop signing addresses after this many reads in a row have needed botocore


class FileStatus(NamedTuple):
    size: int
    stamp: str = ""  # empty if the file system has none
    is_folder: bool = False


FOLDER = FileStatus(0, is_folder=True)


class PermanentError(Exception):
    """A failure that a retry would not fix. Its text completes a sentence about the file."""


def status_of(info: dict[str, Any]) -> FileStatus:
    if info["type"] == "directory":
        return FOLDER
    stamp = next(filter(None, map(info.get, _STAMPS)), "")
    # One file system may give a time as a number in a listing, and as a date elsewhere.
    stamp = stamp.timestamp() if isinstance(stamp, datetime.datetime) else stamp
    return FileStatus(int(info.get("size") or 0), str(stamp))


class FsspecProtocol:
    """Requests to any fsspec file system. `make` returns a new instance of that file system."""

    max_requests = 128
    lists_status = True

    def __init__(self, make: Callable[[], Any], first: Any, is_shared: bool = False) -> None:
        self.fs = first
        self._make = make
        # A blocking file system, such as FTP, may not allow two threads in one instance.
        self._idle = [first]
        if not first.async_impl:
            self.max_requests = 1 if is_shared else 16
        self._threads = DaemonPool(self.max_requests)

    def path_of(self, url: str) -> str:
        return str(self.fs._strip_protocol(url.rpartition("::")[2]))

    async def status(self, url: str) -> FileStatus:
        return status_of(await self._call("info", self.path_of(url)))

    async def read(self, url: str, start: int, stop: int) -> tuple[bytes, FileStatus | None]:
        """Return the bytes, and the file's status at that time if the reply gives it."""
        return await self._call("cat_file", self.path_of(url), start=start, end=stop), None

    async def entries(self, url: str) -> dict[str, FileStatus]:
        folder = self.path_of(url).rstrip("/")
        found = await self._call("ls", self.path_of(url), detail=True)
        # A store lists a file as itself, and may keep an empty object of a folder's own name.
        return {
            name.rpartition("/")[2]: status_of(info)
            for info in found
            if (name := info["name"].rstrip("/")).lstrip("/") != folder.lstrip("/")
        }

    async def glob(self, pattern: str) -> dict[str, FileStatus]:
        path = self.path_of(pattern)
        found = await self._call("glob", path, detail=True)
        # The matches keep the URL's own start, which may name a host or a user.
        inner = path.lstrip("/")
        start = pattern[: pattern.rindex(inner)] if inner in pattern else None
        return {
            self.fs.unstrip_protocol(name)
            if start is None
            else start + name.lstrip("/"): status_of(info)
            for name, info in found.items()
        }

    async def put(self, local: str, url: str) -> None:
        await self._call("put_file", local, self.path_of(url))

    async def close(self) -> None:
        pass

    async def _call(self, method: str, *arguments: Any, **options: Any) -> Any:
        if self.fs.async_impl:
            return await getattr(self.fs, "_" + method)(*arguments, **options)

        def call() -> Any:
            try:
                fs = self._idle.pop()
            except IndexError:
                fs = self._make()
            try:
                result = getattr(fs, method)(*arguments, **options)
            except FileNotFoundError:  # after any other failure its connection may be dead
                self._idle.append(fs)
                raise
            self._idle.append(fs)
            return result

        return await asyncio.wrap_future(self._threads.submit(call))


def range_header(start: int, stop: int) -> str:
    return f"bytes={start}-{stop - 1}"


def http_error(code: int) -> Exception:
    if code in (404, 410):
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    if code in (401, 403):
        return PermissionError(errno.EACCES, f"HTTP status {code}")
    if code in (408, 429) or code >= 500:
        return OSError(f"HTTP status {code}")
    return PermanentError(f"the server answers with HTTP status {code}")


async def ranged_get(
    session: Any, url: Any, start: int, stop: int, options: dict[str, Any]
) -> tuple[bytes, FileStatus]:
    """GET a range. fsspec's own accepts a whole file as the reply, and hides the ETag."""
    headers = {
        **(options.get("headers") or {}),
        "Range": range_header(start, stop),
        "Accept-Encoding": "identity",
    }
    async with session.get(url, **{**options, "headers": headers}) as reply:
        stamp = reply.headers.get("ETag") or reply.headers.get("Last-Modified") or ""
        span, _, total = reply.headers.get("Content-Range", "").partition("/")
        if reply.status == 416:  # the file ends before `start`
            return b"", FileStatus(int(total) if total.isdecimal() else 0, stamp)
        if reply.status == 206 and span.startswith(f"bytes {start}-") and total.isdecimal():
            return await reply.read(), FileStatus(int(total), stamp)
        if reply.status >= 300:
            raise http_error(reply.status)
        if reply.content_type == "text/html" and reply.url.path.endswith("/"):
            return b"", FOLDER
        if reply.status != 200 or start or (size := reply.content_length) is None:
            raise PermanentError(
                "the server does not serve ranges of bytes. Use one that does, or copy the data "
                "to a disk"
            )
        return await reply.content.readexactly(min(stop, size)), FileStatus(size, stamp)


class HttpProtocol(FsspecProtocol):
    max_requests = 100  # aiohttp's own limit on connections
    lists_status = False

    def __init__(self, make: Callable[[], Any], first: Any, stall_s: float) -> None:
        import aiohttp

        super().__init__(make, first)
        timeout = aiohttp.ClientTimeout(sock_connect=stall_s, sock_read=stall_s)
        self._options = {"timeout": timeout, **first.kwargs}

    async def status(self, url: str) -> FileStatus:
        # A signed address is valid only for GET, so HEAD cannot be used.
        return (await self.read(url, 0, 1))[1]

    async def read(self, url: str, start: int, stop: int) -> tuple[bytes, FileStatus]:
        session = await self.fs.set_session()
        return await ranged_get(session, self.fs.encode_url(url), start, stop, self._options)

    async def entries(self, url: str) -> dict[str, FileStatus]:
        from urllib.parse import unquote

        found = await super().entries(url.rstrip("/") + "/")
        # An index page also has links that sort it.
        return {unquote(name): status for name, status in found.items() if "?" not in name}

    async def put(self, local: str, url: str) -> None:
        raise PermanentError("recfeed does not write to a web server")

    async def close(self) -> None:
        with contextlib.suppress(Exception):
            await (await self.fs.set_session()).close()


def with_s3_defaults(options: dict[str, Any], stall_s: float) -> dict[str, Any]:
    defaults = {
        "max_pool_connections": FsspecProtocol.max_requests,
        "connect_timeout": stall_s,
        "read_timeout": stall_s,
        "signature_version": "s3v4",  # for an address, botocore would choose the retired one
        "retries": {"total_max_attempts": 1},  # the client does the retrying
    }
    return {**options, "config_kwargs": {**defaults, **(options.get("config_kwargs") or {})}}


class S3Protocol(FsspecProtocol):
    """Requests to S3, through s3fs.

    botocore spends over a millisecond on each request with the GIL held, which is longer than
    decoding the image takes. So botocore signs an object's address once, and ranges of that address
    are read as plain HTTP.
    """

    def __init__(self, make: Callable[[], Any], first: Any, stall_s: float) -> None:
        super().__init__(make, first)
        first.retries = 2  # s3fs's own retries save a long listing from starting again
        self._stall_s = stall_s
        self._session: Any = None
        self._signed: dict[str, tuple[Any, float]] = {}
        # These need headers or connections that only botocore makes.
        is_special = (
            first.req_kw
            or any(name.startswith("SSECustomer") for name in first.s3_additional_kwargs)
            or first.config_kwargs.keys() & {"proxies", "client_cert"}
            or first.client_kwargs.get("verify") not in (None, True)
        )
        self._misses = _MAX_MISSES if is_special else 0

    async def read(self, url: str, start: int, stop: int) -> tuple[bytes, FileStatus]:
        import aiohttp

        if self._misses < _MAX_MISSES and (address := await self._address(url)):
            try:
                found = await ranged_get(await self._http(), address, start, stop, {})
                self._misses = 0
                return found
            except (PermanentError, PermissionError, aiohttp.ClientSSLError):
                # botocore follows a bucket to its region and renews credentials, so it decides.
                self._signed.pop(url, None)
        found = await self._get_object(url, start, stop)
        self._misses += 1
        return found

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def _address(self, url: str) -> Any:
        """Return the object's signed address, or None if requests to it go through a proxy."""
        import yarl

        address, until = self._signed.get(url, (None, 0.0))
        if time.monotonic() > until:
            is_first = not self._signed
            address = yarl.URL(await self.fs._url(self.path_of(url), _VALID_S), encoded=True)
            if is_first and _has_proxy(address):
                self._misses = _MAX_MISSES
                return None
            if len(self._signed) >= _MAX_SIGNED:
                self._signed.clear()
            self._signed[url] = address, time.monotonic() + _USED_S
        return address

    async def _http(self) -> Any:
        import aiohttp

        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                timeout=aiohttp.ClientTimeout(sock_connect=self._stall_s, sock_read=self._stall_s),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                read_bufsize=1 << 20,
            )
        return self._session

    async def _get_object(self, url: str, start: int, stop: int) -> tuple[bytes, FileStatus]:
        bucket, key, version = self.fs.split_path(self.path_of(url))
        asked = {"Bucket": bucket, "Key": key, "Range": range_header(start, stop)}
        asked |= {"VersionId": version} if version else {}
        try:
            reply = await self.fs._call_s3(
                "get_object", self.fs.s3_additional_kwargs, **asked, **self.fs.req_kw
            )
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            # s3fs raises EINVAL if the object ends before `start`, but for other reasons too.
            if (status := await self.status(url)).size > start:
                raise
            return b"", status
        with contextlib.closing(reply["Body"]):
            size = str(reply.get("ContentRange") or reply["ContentLength"]).rpartition("/")[2]
            return await reply["Body"].read(), FileStatus(int(size), reply.get("ETag", ""))


def _has_proxy(address: Any) -> bool:
    proxies = urllib.request.getproxies()
    return address.scheme in proxies and not urllib.request.proxy_bypass(address.host)
