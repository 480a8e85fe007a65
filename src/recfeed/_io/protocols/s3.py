"""Requests to S3, through s3fs."""

from __future__ import annotations

import contextlib
import errno
import time
from collections.abc import Callable
from typing import Any

from recfeed._io.failures import HttpError, PermanentError, Reason, reason_of
from recfeed._io.protocols.base import FOLDER, FileStatus, FsspecProtocol, Listing, Page
from recfeed._io.protocols.session import LazySession, exact_url, range_header, ranged_get

_VALID_S, _USED_S = 3600, 300  # a signature is renewed early, as its credentials may expire
_MAX_SIGNED = 16384
_MAX_MISSES = 256  # stop signing addresses after this many reads in a row have needed botocore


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
    """botocore signs an object's address once, and ranges of that address are read as plain HTTP.

    botocore spends over a millisecond on each request with the GIL held, which is longer than
    decoding the image takes.
    """

    reads_status = has_pages = True

    def __init__(self, make: Callable[[], Any], first: Any, stall_s: float) -> None:
        super().__init__(make, first)
        first.retries = 1  # s3fs's own would not heed Retry-After
        self._session = LazySession(stall_s)
        self._signed: dict[str, tuple[Any, float]] = {}
        # These need headers or connections that only botocore makes.
        is_special = (
            first.req_kw
            or any(name.startswith("SSECustomer") for name in first.s3_additional_kwargs)
            or first.config_kwargs.keys() & {"proxies", "proxies_config", "client_cert"}
            or first.client_kwargs.get("verify") not in (None, True)
        )
        self._misses = _MAX_MISSES if is_special else 0

    async def read(self, url: str, start: int, stop: int) -> tuple[bytes, FileStatus]:
        import aiohttp

        if self._misses < _MAX_MISSES:
            try:
                reply = await ranged_get(self._session, await self._address(url), start, stop)
                self._misses = 0
                return reply.data, reply.status
            except (HttpError, PermanentError, aiohttp.ClientSSLError) as error:
                if isinstance(error, HttpError) and reason_of(error) is not Reason.denied:
                    raise
                # botocore follows a bucket to its region and renews credentials, so it decides.
                self._signed.pop(url, None)
        found = await self._get_object(url, start, stop)
        self._misses += 1
        return found

    async def page(self, listing: Listing) -> Page:
        bucket, key, _ = self.fs.split_path(self.path_of(listing.url))
        if not bucket:
            if listing.is_deep:
                raise PermanentError("** cannot stand for buckets")
            return await super().page(listing)
        folder = key.rstrip("/") + "/" if key else ""
        asked = {"Bucket": bucket, "Prefix": folder + listing.prefix, **self.fs.req_kw}
        asked |= {} if listing.is_deep else {"Delimiter": "/"}
        asked |= {"ContinuationToken": listing.token} if listing.token else {}
        reply = await self.fs._call_s3("list_objects_v2", **asked)
        token = reply.get("NextContinuationToken", "") if reply.get("IsTruncated") else ""
        if reply.get("IsTruncated") and token in ("", listing.token):
            raise PermanentError("the store cuts its listing short, and does not give the rest")
        found = {item["Prefix"]: FOLDER for item in reply.get("CommonPrefixes", ())}
        for item in reply.get("Contents", ()):
            status = FileStatus(item["Size"], str(item.get("ETag") or item.get("LastModified", "")))
            found[item["Key"]] = FOLDER if item["Key"].endswith("/") else status
        named = ((key[len(folder) :].rstrip("/"), status) for key, status in found.items())
        return Page({name: status for name, status in named if name}, token)

    async def close(self) -> None:
        await self._session.close()

    async def _address(self, url: str) -> Any:
        address, until = self._signed.get(url, (None, 0.0))
        if time.monotonic() > until:
            address = exact_url(await self.fs._url(self.path_of(url), _VALID_S))
            if len(self._signed) >= _MAX_SIGNED:
                self._signed.clear()
            self._signed[url] = address, time.monotonic() + _USED_S
        return address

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
