"""A source's `storage_options`: three of recfeed's own, and the rest for fsspec."""

from __future__ import annotations

import contextlib
import math
import numbers
import os
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from recfeed._core.errors import ConfigError, printable
from recfeed._io.paths import split_query

DEFAULT_TIMEOUT_S = 120.0
_DEFAULT_MAX_PAUSE_S = 600.0  # the Hugging Face Hub asks for up to five minutes

_SECRET_NAME = re.compile(r"key|secret|token|pass|auth|cred|cookie|sig|sas|connection", re.I)
_URL_PASSWORD = re.compile(r"://[^/:@]*:(?!\d*/)(.*)@")
_CACHE_PART = re.compile(r"kernels|tables|tars|unzipped|spans-\d+")


def cache_folder(*parts: str) -> str:
    """Return the folder for files that recfeed can make again. It may not exist yet."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(os.environ.get("RECFEED_CACHE") or os.path.join(home, "recfeed"), *parts)


def proxy_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}


def make_cache_folder(part: str, root: str | None = None) -> str:
    """Make the folder `part` of the cache for its owner alone, and return it. Raises `OSError`.

    The cache's own folder, which is `root` if the user names one, is closed to others too, unless
    it also holds something else.
    """
    root = root or cache_folder()
    for folder in (root, path := os.path.join(root, part)):
        os.makedirs(folder, 0o700, exist_ok=True)
        with contextlib.suppress(OSError):  # another user's, or on a disk without permissions
            if os.stat(folder).st_mode & 0o077 and (
                folder == path or all(map(_CACHE_PART.fullmatch, os.listdir(folder)))
            ):
                os.chmod(folder, 0o700)
    return path


@dataclass(frozen=True, eq=False)
class Settings:
    for_fsspec: dict[str, Any] = field(default_factory=dict, repr=False)
    timeout_s: float = DEFAULT_TIMEOUT_S
    cache_dir: str = ""
    cache_bytes: int = 0  # 0: no cache
    opened_ns: int = 0
    max_pause_s: float = _DEFAULT_MAX_PAUSE_S  # the longest Retry-After that is waited for

    @classmethod
    def checked(cls, options: Any) -> Settings:
        if not isinstance(options, Mapping) or not all(isinstance(name, str) for name in options):
            raise ConfigError("storage_options must be a dict of options by their names.")
        rest = dict(options)
        timeout_s = _positive(rest, "timeout_s")
        cache_mb, folder = _positive(rest, "cache_mb"), rest.pop("cache_dir", None)
        if folder is not None and not isinstance(folder, (str, os.PathLike)):
            raise ConfigError("cache_dir in storage_options must be the path of a folder.")
        if folder is not None and not cache_mb:
            raise ConfigError("cache_dir in storage_options needs cache_mb, the cache's size.")
        if rest.get("asynchronous") or "loop" in rest:
            raise ConfigError(
                "storage_options cannot set `asynchronous` or `loop`: recfeed runs the requests."
            )
        folder = os.path.abspath(os.path.expanduser(folder or cache_folder())) if cache_mb else ""
        return cls(
            rest,
            timeout_s or DEFAULT_TIMEOUT_S,
            folder,
            math.ceil(cache_mb * 2**20),
            time.time_ns(),
            timeout_s or _DEFAULT_MAX_PAUSE_S,
        )

    def without_secrets(self, text: str, url: str) -> str:
        """Hide the secrets in a library's message, which may quote its options or part of `url`."""
        secrets = [*_secrets(self.for_fsspec, False), *_secrets_in(url)]
        secrets += [secret for proxy in proxy_variables().values() for secret in _secrets_in(proxy)]
        for secret in sorted(filter(None, secrets), key=len, reverse=True):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", "***", text)
        return printable(text)


def _positive(options: dict[str, Any], name: str) -> float:
    """Pop the option `name`, which must be above 0. Return 0 if it is not given."""
    if (value := options.pop(name, None)) is None:
        return 0
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not 0 < float(value) < 1e15
    ):
        raise ConfigError(f"{name}={value!r} in storage_options must be a number above 0.")
    return float(value)


def _secrets_in(url: str) -> list[str]:
    password = found[1] if (found := _URL_PASSWORD.search(url)) else ""
    # A parser takes what comes before a slash in a password for the port, and quotes that.
    return [password, re.split("[/?#]", password)[0], split_query(url)[1][1:]]


def _secrets(value: Any, is_secret: bool) -> Iterator[str]:
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _secrets(item, is_secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _secrets(item, is_secret)
    elif is_secret and isinstance(value, str) and value:
        yield value
