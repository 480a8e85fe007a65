"""One process's connection to one store: its limits, time-outs and retries."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import errno
import os
import re
import ssl
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from recfeed._core import system
from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._core.threads import DaemonPool, wait_for
from recfeed._io.file import DeniedError, MissingFileError
from recfeed._io.paths import is_web
from recfeed._io.protocols import (
    FsspecProtocol,
    HttpProtocol,
    PermanentError,
    S3Protocol,
    with_s3_defaults,
)
from recfeed._io.settings import Settings

_T = TypeVar("_T")

_MIN_SETUP_S = 60
_STALL_S = 10  # a connection that is silent for this long is dropped for a new one
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2
_TRIES_AT_FIRST = 3  # a store that has never answered is more likely misnamed than down
_UNSTABLE_S = 10  # for this long after an outage, a store may wrongly deny that it has a file
_STORE = re.compile(r".*?://[^/?]*")
# Matches the class names of errors, from any library, that a retry would only meet again.
_PERMANENT = re.compile(r"Credential|ParamValidation|ProfileNotFound|SSO|Certificate|InvalidURL")

_clients: dict[str, Client] = {}
_clients_lock = threading.Lock()
# A forked child keeps its parent's clients alive, since freeing them would close shared sockets.
_inherited: list[Client] = []


def start(work: Coroutine[Any, Any, _T]) -> Future[_T]:
    from fsspec.asyn import get_loop

    return asyncio.run_coroutine_threadsafe(work, get_loop())


async def all_of(works: Iterable[Awaitable[_T]]) -> list[_T]:
    """Like `asyncio.gather`, but one failure cancels the others."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        for task in tasks:
            task.cancel()
        raise


def store_of(url: str) -> str:
    """Return the start of a URL, up to its host or its bucket."""
    found = _STORE.match(url)
    assert found is not None
    return found[0]


def client_for(url: str, settings: Settings) -> Client:
    """Return the client for `url`. This may block, so do not call it on the event loop."""
    try:
        from fsspec.utils import tokenize
    except ImportError:
        raise ConfigError(
            f"{printable(url)} is a URL, which needs fsspec. Run `pip install 'fsspec[http]'`, "
            "or for s3:// `pip install s3fs`."
        ) from None
    # The libraries read their endpoint and keys from the environment, once.
    environment = sorted(
        pair for pair in os.environ.items() if pair[0].startswith(("AWS_", "FSSPEC_"))
    )
    key = tokenize(store_of(url), settings.for_fsspec, settings.timeout_s, environment)
    with _clients_lock:
        if key not in _clients:
            _clients[key] = Client(url, settings)
        return _clients[key]


class Client:
    def __init__(self, url: str, settings: Settings) -> None:
        self._settings = settings
        self._has_answered = False
        self._unstable_until = 0.0
        problem = None
        try:
            # Some file systems connect at once, and set no time limit on that.
            making, began = DaemonPool(1).submit(_protocol_for, url, settings), time.monotonic()
            limit_s = max(settings.timeout_s, _MIN_SETUP_S)
            wait_for(making, lambda: time.monotonic() - began > limit_s)
            if not making.done():
                raise TimeoutError
            self.protocol = making.result()
        except Exception as error:
            problem = self._text_of(error, url)
        if problem is not None:  # outside `except`, so the cause and its secrets are not chained
            raise ConfigError(
                f"fsspec cannot open {printable(url)}: {problem}. Check the URL and "
                "storage_options, and that the package for this kind of URL is installed."
            )
        self._slots = asyncio.Semaphore(self.protocol.max_requests)

    async def ask(
        self,
        url: str,
        request: Callable[[], Awaitable[_T]],
        *,
        is_known: bool = False,
        is_long: bool = False,
    ) -> _T:
        """Run `request`, and retry it for as long as `timeout_s` allows. Raises `FormatError`.

        Args:
            is_known: The file has been seen before, perhaps by another process.
            is_long: The request is a listing or an upload, which may take many times as long.
        """
        timeout_s = self._settings.timeout_s
        async with self._slots:
            began, tries = time.monotonic(), 0
            while True:
                tries += 1
                try:
                    result = await asyncio.wait_for(request(), timeout_s * (30 if is_long else 0.5))
                    self._has_answered = True
                    return result
                except Exception as error:
                    spent_s = time.monotonic() - began
                    is_last = tries > 1 and spent_s >= timeout_s
                    is_last |= tries >= _TRIES_AT_FIRST and not (is_known or self._has_answered)
                    failure = self._final_error(url, error, is_known, is_last, tries, spent_s)
                if failure is not None:
                    raise failure
                # Requests that failed together should not all come back together.
                pause_s = min(_FIRST_PAUSE_S * 2 ** min(tries, 16), _LONGEST_PAUSE_S, timeout_s / 4)
                await asyncio.sleep(pause_s * (0.5 + os.urandom(1)[0] / 512))

    def _final_error(
        self, url: str, error: Exception, is_known: bool, is_last: bool, tries: int, spent_s: float
    ) -> FormatError | None:
        """Return the error to raise, or None to try again."""
        name, text = printable(url), self._text_of(error, url)
        if isinstance(error, (FileNotFoundError, NotADirectoryError, PermissionError)):
            self._has_answered = True
            if is_known and not is_last and time.monotonic() < self._unstable_until:
                return None
            if isinstance(error, PermissionError):
                return DeniedError(
                    f"{name} cannot be read: access is denied ({text}). Check the credentials and "
                    "the URL."
                )
            return MissingFileError(f"{name} cannot be read: there is no such file. Check the URL.")
        if isinstance(error, PermanentError):
            return FormatError(f"{name} cannot be read: {error}.")
        if "NoCredentials" in text:
            return FormatError(
                f"{name} cannot be read: no credentials were found. Give them in the environment "
                "or in storage_options, where anon=True reads a public bucket."
            )
        if _is_permanent(error):
            return FormatError(f"{name} cannot be read: {text}. Check the URL and storage_options.")
        self._unstable_until = time.monotonic() + _UNSTABLE_S
        if not is_last:
            return None
        return FormatError(
            f"{name} cannot be read: {tries} tries in {spent_s:.1f} s failed, the last with "
            f"{text}. Check the network and the store's address. timeout_s in storage_options says "
            "how long an outage is waited out."
        )

    def _text_of(self, error: Exception, url: str) -> str:
        if isinstance(error, (TimeoutError, asyncio.TimeoutError)):
            return "no answer in time"
        text = self._settings.without_secrets(f"{type(error).__name__}: {error}", url)
        return text[:500].rstrip(".")


def _is_permanent(error: Exception) -> bool:
    if isinstance(error, OSError) and not isinstance(error, ssl.SSLCertVerificationError):
        if error.errno in (errno.EINVAL, errno.ENOSYS) or isinstance(error, IsADirectoryError):
            return True
    elif isinstance(error, (ValueError, TypeError, ImportError, NotImplementedError, LookupError)):
        return True
    return _PERMANENT.search(type(error).__name__) is not None


def _protocol_for(url: str, settings: Settings) -> FsspecProtocol:
    from fsspec.core import url_to_fs

    if "::" in url.partition("://")[2].rpartition("]")[2]:  # brackets hold an IPv6 address
        raise ValueError("a file inside an archive cannot be read by ranges; unpack it")
    stall_s = min(_STALL_S, settings.timeout_s / 4)
    options = {**settings.for_fsspec, "skip_instance_cache": True}
    if is_s3 := url.startswith(("s3://", "s3a://")):
        options = with_s3_defaults(options, stall_s)

    def make() -> Any:
        fs = url_to_fs(url, **options)[0]
        # A listing that is remembered would hide a change.
        if hasattr(getattr(fs, "dircache", None), "use_listings_cache"):
            fs.dircache.use_listings_cache = False
        return fs

    if is_s3:
        return S3Protocol(make, make(), stall_s)
    if "::" in url.partition("://")[0]:
        return FsspecProtocol(make, make(), is_shared=True)
    return HttpProtocol(make, make(), stall_s) if is_web(url) else FsspecProtocol(make, make())


def _after_fork() -> None:
    global _clients_lock
    _clients_lock = threading.Lock()
    _inherited.extend(_clients.values())
    _clients.clear()


@atexit.register
def _close() -> None:
    async def close() -> None:
        await all_of(client.protocol.close() for client in list(_clients.values()))

    if _clients:
        with contextlib.suppress(Exception):
            start(close()).result(1)


system.at_fork(after_in_child=_after_fork)
