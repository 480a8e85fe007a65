"""Requests to a web server, whose index pages are its folders."""

from __future__ import annotations

import asyncio
import contextlib
import os
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote_to_bytes, urljoin, urlsplit

from recfeed._io.failures import HttpError, PermanentError
from recfeed._io.paths import split_query
from recfeed._io.protocols.base import FOLDER, Entries, FileStatus, FsspecProtocol, Listing, Page
from recfeed._io.protocols.session import exact_url, ranged_get, session_options

MAX_PAGE_BYTES = 1 << 30


def with_http_defaults(options: dict[str, Any], stall_s: float) -> dict[str, Any]:
    given = options.get("client_kwargs") or {}
    defaults = session_options(stall_s, uses_proxies="trust_env" not in given)
    return {**options, "encoded": True, "client_kwargs": {**defaults, **given}}


class HttpProtocol(FsspecProtocol):
    max_requests = 100  # aiohttp's own limit on connections
    reads_status = True
    lists_all = lists_status = False

    async def status(self, url: str) -> FileStatus:
        # A signed address is valid only for GET, so HEAD cannot be used.
        return (await self.read(url, 0, 1))[1]

    async def read(self, url: str, start: int, stop: int) -> tuple[bytes, FileStatus]:
        session = await self.fs.set_session()
        return (await ranged_get(session, exact_url(url), start, stop, **self.fs.kwargs))[:2]

    async def page(self, listing: Listing) -> Page:
        plain, query = split_query(listing.url)
        session, page = await self.fs.set_session(), bytearray()
        address = exact_url(plain.rstrip("/") + "/" + query)
        async with session.get(address, **self.fs.kwargs) as reply:
            if reply.status >= 300:
                raise HttpError(reply.status, reply.headers)
            if "Content-Type" in reply.headers and "html" not in reply.content_type:
                raise PermanentError("the server has no index page in HTML for this folder")
            async for part in reply.content.iter_any():
                page += part
                if len(page) > MAX_PAGE_BYTES:
                    raise PermanentError(f"its index page has over {MAX_PAGE_BYTES:,} bytes")
        # A long page takes seconds to parse, and other requests must go on meanwhile.
        parsing = self._threads.submit(entries_on, bytes(page), str(reply.url))
        return Page(await asyncio.wrap_future(parsing))

    async def put(self, local: str, url: str) -> None:
        raise PermanentError("recfeed does not write to a web server")

    async def close(self) -> None:
        with contextlib.suppress(Exception):
            await (await self.fs.set_session()).close()


def entries_on(page: bytes, url: str) -> Entries:
    """Return what an index page links to in its own folder. A final slash marks a subfolder.

    Other links lead up, away, or to the same page in another order.
    """
    parser, here, entries = _LinkParser(), urlsplit(url), {}
    parser.feed(page.decode("utf-8", "surrogateescape"))
    own = _unquoted(here.path.rpartition("/")[0])
    for link in parser.links:
        with contextlib.suppress(ValueError):
            target = urlsplit(urljoin(url, link.strip()))
            folder, _, name = _unquoted(target.path.removesuffix("/")).rpartition("/")
            if (target.hostname, folder) == (here.hostname, own) and name not in ("", ".", ".."):
                entries[name] = FOLDER if target.path.endswith("/") else FileStatus(0)
    return entries


def _unquoted(path: str) -> str:
    return os.fsdecode(unquote_to_bytes(path.encode("utf-8", "surrogateescape")))


class _LinkParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (link := dict(attrs).get("href")):
            self.links.append(link)
