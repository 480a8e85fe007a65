"""Single requests to a store, with a module for each kind. All run on fsspec's loop."""

from __future__ import annotations

from typing import Any

from recfeed._io.paths import is_web
from recfeed._io.protocols.base import FileStatus, FsspecProtocol
from recfeed._io.protocols.http import HttpProtocol, with_http_defaults
from recfeed._io.protocols.hub import HubProtocol
from recfeed._io.protocols.s3 import S3Protocol, with_s3_defaults
from recfeed._io.settings import Settings

__all__ = ["FileStatus", "FsspecProtocol", "protocol_for"]

_STALL_S = 10  # a connection that is silent for this long is dropped for a new one


def protocol_for(url: str, settings: Settings) -> FsspecProtocol:
    """This may block, since some file systems connect at once."""
    from fsspec.core import url_to_fs

    chain, _, rest = url.partition("://")
    if "::" in rest.rpartition("]")[2]:  # brackets hold an IPv6 address
        raise ValueError("a file inside an archive cannot be read by ranges; unpack it")
    stall_s = min(_STALL_S, settings.timeout_s / 4)
    options = {**settings.for_fsspec, "skip_instance_cache": True}

    def make() -> Any:
        fs = url_to_fs(url, **options)[0]
        # A listing that is remembered would hide a change.
        if hasattr(getattr(fs, "dircache", None), "use_listings_cache"):
            fs.dircache.use_listings_cache = False
        return fs

    if "::" in chain:
        if is_web(url):
            scheme = chain.rpartition("::")[2]
            options[scheme] = with_http_defaults(options.get(scheme, {}), stall_s)
        return FsspecProtocol(make, make(), is_chained=True)
    if chain in ("s3", "s3a"):
        options = with_s3_defaults(options, stall_s)
        return S3Protocol(make, make(), stall_s)
    if is_web(url):
        options = with_http_defaults(options, stall_s)
        return HttpProtocol(make, make())
    return HubProtocol(make, make(), stall_s) if chain == "hf" else FsspecProtocol(make, make())
