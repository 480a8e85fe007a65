"""HTTP as web servers, S3 and the Hub all need it: exact addresses, proxies and ranges."""

from __future__ import annotations

import contextlib
import functools
import ipaddress
import re
import urllib.request
from typing import Any, NamedTuple
from urllib.parse import quote

from recfeed._io.failures import HttpError, PermanentError
from recfeed._io.protocols.base import FOLDER, FileStatus

_URL_PARTS = re.compile(r"([^/]*//[^/?#]*)([^?#]*)([^#]*)")
_NOT_IN_PATH = re.compile(r"""[^!-~]|["<>\\^`{|}]|%(?![0-9A-Fa-f]{2})""")
_NOT_IN_QUERY = re.compile(r"[^!-~]")


class RangeReply(NamedTuple):
    data: bytes
    status: FileStatus
    response: Any  # aiohttp's, for its address and its redirects


def exact_url(text: str) -> Any:
    """Quote only what cannot be sent. A signature covers the exact text, which yarl would tidy."""
    import yarl

    def quoted(found: re.Match[str]) -> str:
        return quote(found[0], errors="surrogateescape")

    parts = _URL_PARTS.match(text)
    assert parts is not None
    origin, path, query = parts.groups()
    rest = _NOT_IN_PATH.sub(quoted, path) + _NOT_IN_QUERY.sub(quoted, query)
    return yarl.URL(str(yarl.URL(origin)) + rest, encoded=True)


def session_options(stall_s: float, uses_proxies: bool = True) -> dict[str, Any]:
    """Return the arguments for an `aiohttp.ClientSession`."""
    import aiohttp

    # aiohttp's `trust_env` would read the environment and .netrc on a thread, for every request.
    proxy_for = functools.cache(_proxy_for)

    class Request(aiohttp.ClientRequest):  # type: ignore[misc]
        """Also made for each redirect, which may lead to another host or hold a bare space."""

        def __init__(self, method: str, url: Any, **options: Any) -> None:
            if _NOT_IN_PATH.search(url.raw_path_qs):
                url = exact_url(str(url))
            if uses_proxies and options.get("proxy") is None:
                options["proxy"] = proxy_for(url.scheme, url.raw_host, url.port)
            super().__init__(method, url, **options)

    return {
        "timeout": aiohttp.ClientTimeout(sock_connect=stall_s, sock_read=stall_s),
        "request_class": Request,
        "requote_redirect_url": False,
    }


def _proxy_for(scheme: str, host: str, port: int) -> Any:
    import yarl

    proxies = urllib.request.getproxies()
    if scheme not in proxies or urllib.request.proxy_bypass(f"{host}:{port}"):
        return None
    for network in proxies.get("no", "").split(","):  # urllib does not know 10.0.0.0/8
        with contextlib.suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return None
    # The parser's own message may quote the proxy's password.
    with contextlib.suppress(ValueError):
        proxy = yarl.URL("http://" * ("://" not in proxies[scheme]) + proxies[scheme])
        if proxy.scheme in ("http", "https") and proxy.host and proxy.port:
            return proxy
    raise PermanentError(
        f"{scheme}_proxy is not the address of an HTTP proxy. Fix it, or add {host} to no_proxy"
    )


class LazySession:
    """A session with no credentials of its own. It can be made only on the event loop."""

    def __init__(self, stall_s: float) -> None:
        self._stall_s = stall_s
        self._session: Any = None

    def get(self, url: Any, **options: Any) -> Any:
        if self._session is None:
            import aiohttp

            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                cookie_jar=aiohttp.DummyCookieJar(),
                auto_decompress=False,
                read_bufsize=1 << 20,
                **session_options(self._stall_s),
            )
        return self._session.get(url, **options)

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()


def range_header(start: int, stop: int) -> str:
    return f"bytes={start}-{stop - 1}"


async def ranged_get(session: Any, url: Any, start: int, stop: int, **options: Any) -> RangeReply:
    """GET a range. fsspec's own accepts a whole file as the reply, and hides the ETag."""
    options["headers"] = {
        **(options.get("headers") or {}),
        "Range": range_header(start, stop),
        "Accept-Encoding": "identity",
    }
    async with session.get(url, **options) as reply:
        stamp = reply.headers.get("ETag") or reply.headers.get("Last-Modified") or ""
        span, _, total = reply.headers.get("Content-Range", "").partition("/")
        if reply.status >= 300 and reply.status != 416:
            raise HttpError(reply.status, reply.headers)
        if reply.content_type == "text/html" and reply.url.path.endswith("/"):
            return RangeReply(b"", FOLDER, reply)
        if reply.status == 416:  # the file ends before `start`
            data, size = b"", int(total) if total.isdecimal() else 0
        elif reply.status == 206 and span.startswith(f"bytes {start}-") and total.isdecimal():
            data, size = await reply.read(), int(total)
        elif reply.status == 200 and not start and (size := reply.content_length) is not None:
            data = await reply.content.readexactly(min(stop, size))
        else:
            raise PermanentError(
                "the server does not serve ranges of bytes. Use one that does, or copy the data "
                "to a disk"
            )
        return RangeReply(data, FileStatus(size, stamp), reply)
