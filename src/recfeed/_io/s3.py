"""Requests to S3, through s3fs.

botocore spends over a millisecond on each request, with the GIL held, which is more than decoding
the image takes. So it signs an object's address once, and ranges of that are read as plain HTTP.
"""

from __future__ import annotations

import contextlib
import errno
import time
import urllib.request
from collections.abc import Callable
from typing import Any

from recfeed._io.protocols import Generic, Refused, Status, range_header, ranged_get

_VALID_S, _USED_S = 3600, 300  # of a signature, which may end sooner with its credentials
_MOST_SIGNED = 16384
_MOST_MISSES = 256  # in a row, where botocore read what a signed address could not


def with_defaults(options: dict[str, Any], stall_s: float) -> dict[str, Any]:
    defaults = {
        "max_pool_connections": Generic.most_at_once,
        "connect_timeout": stall_s,
        "read_timeout": stall_s,
        "signature_version": "s3v4",  # for an address, botocore would choose the retired one
        "retries": {"total_max_attempts": 1},  # the client does the retrying
    }
    return {**options, "config_kwargs": {**defaults, **(options.get("config_kwargs") or {})}}


class S3(Generic):
    def __init__(self, make: Callable[[], Any], first: Any, stall_s: float) -> None:
        super().__init__(make, first)
        first.retries = 2  # s3fs's own, which spare a long listing from starting again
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
        self._misses = _MOST_MISSES if is_special else 0

    async def read(self, url: str, start: int, stop: int) -> tuple[bytes, Status]:
        import aiohttp

        if self._misses < _MOST_MISSES and (address := await self._address(url)):
            try:
                found = await ranged_get(await self._http(), address, start, stop, {})
                self._misses = 0
                return found
            except (Refused, PermissionError, aiohttp.ClientSSLError):
                # botocore follows a bucket to its region and renews credentials. Its word stands.
                self._signed.pop(url, None)
        found = await self._get_object(url, start, stop)
        self._misses += 1
        return found

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def _address(self, url: str) -> Any:
        """None if the way to it is through a proxy."""
        import yarl

        address, until = self._signed.get(url, (None, 0.0))
        if time.monotonic() > until:
            is_first = not self._signed
            address = yarl.URL(await self.fs._url(self.path_of(url), _VALID_S), encoded=True)
            if is_first and _has_proxy(address):
                self._misses = _MOST_MISSES
                return None
            if len(self._signed) >= _MOST_SIGNED:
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

    async def _get_object(self, url: str, start: int, stop: int) -> tuple[bytes, Status]:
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
            # Which is how s3fs tells that the object ends before `start`, among other things.
            if (status := await self.status(url)).size > start:
                raise
            return b"", status
        with contextlib.closing(reply["Body"]):
            size = str(reply.get("ContentRange") or reply["ContentLength"]).rpartition("/")[2]
            return await reply["Body"].read(), Status(int(size), reply.get("ETag", ""))


def _has_proxy(address: Any) -> bool:
    proxies = urllib.request.getproxies()
    return address.scheme in proxies and not urllib.request.proxy_bypass(address.host)
