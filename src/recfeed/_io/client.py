"""One process's connection to one store: its limits, time-outs and retries."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import math
import os
import re
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from recfeed._core import system
from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._core.threads import DaemonPool, wait_for
from recfeed._io.failures import HttpError, PermanentError, Reason, reason_of, retry_after_s
from recfeed._io.file import DeniedError, MissingFileError, OutageError
from recfeed._io.protocols import protocol_for
from recfeed._io.settings import Settings, proxy_variables

_T = TypeVar("_T")

_MIN_SETUP_S = 60
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 2
_TRIES_AT_FIRST = 3  # a store that has never answered is more likely misnamed than down
_UNSTABLE_S = 10  # for this long after an outage, a store may wrongly deny that it has a file
_STORE = re.compile(r".*?://[^/?]*")

_clients: dict[str, Client] = {}
_clients_lock = threading.Lock()
# A forked child keeps its parent's clients alive, since freeing them would close shared sockets.
_inherited: list[Client] = []


def start(work: Coroutine[Any, Any, _T]) -> Future[_T]:
    from fsspec.asyn import get_loop

    return asyncio.run_coroutine_threadsafe(work, get_loop())


def unlogged(task: asyncio.Task[_T]) -> asyncio.Task[_T]:
    """asyncio would log the task's failure if all who wait for it have just been cancelled."""
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return task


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
    environment = proxy_variables() | {
        name: value for name, value in os.environ.items() if name.startswith(("AWS_", "FSSPEC_"))
    }
    limits = settings.timeout_s, settings.max_pause_s
    key = tokenize(store_of(url), settings.for_fsspec, limits, sorted(environment.items()))
    with _clients_lock:
        if key not in _clients:
            _clients[key] = Client(url, settings)
        return _clients[key]


@dataclass
class _Tries:
    """The history of one request."""

    is_known: bool
    began: float
    count: int = 0
    excused_s: float = 0  # the longest pause that the store has asked for
    doubts_until: float = math.inf  # until when a denial is put down to an outage


class Client:
    def __init__(self, url: str, settings: Settings) -> None:
        self._settings = settings
        self._has_answered = False
        self._unstable_until = self._quiet_until = 0.0
        problem = None
        try:
            # Some file systems connect at once, and set no time limit on that.
            making, began = DaemonPool(1).submit(protocol_for, url, settings), time.monotonic()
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
            tries = _Tries(is_known, time.monotonic())
            while True:
                if (quiet_s := self._quiet_until - time.monotonic()) > 0:
                    tries.excused_s = max(tries.excused_s, quiet_s)
                    await asyncio.sleep(quiet_s)
                tries.count += 1
                try:
                    result = await asyncio.wait_for(request(), timeout_s * (30 if is_long else 0.5))
                    self._has_answered = True
                    return result
                except Exception as error:
                    failure = self._final_error(url, error, tries)
                if failure is not None:
                    raise failure
                # Requests that failed together should not all come back together.
                pause_s = _FIRST_PAUSE_S * 2 ** min(tries.count, 16)
                pause_s = min(pause_s, _LONGEST_PAUSE_S, timeout_s / 4)
                await asyncio.sleep(pause_s * (0.5 + os.urandom(1)[0] / 512))

    def _final_error(self, url: str, error: Exception, tries: _Tries) -> FormatError | None:
        """Return the error to raise, or None to try again."""
        failed, text = f"{printable(url)} cannot be read:", self._text_of(error, url)
        reason, now = reason_of(error), time.monotonic()
        spent_s = now - tries.began
        is_late = tries.count > 1 and spent_s - tries.excused_s >= self._settings.timeout_s
        if reason in (Reason.missing, Reason.denied):
            self._has_answered = True
            tries.doubts_until = min(tries.doubts_until, self._unstable_until)
            if tries.is_known and not is_late and now < tries.doubts_until:
                return None
            if reason is Reason.missing:
                return MissingFileError(f"{failed} there is no such file. Check the URL.")
            is_other = isinstance(error, HttpError) and error.status not in (401, 403)
            refusal = "the request is refused" if is_other else "access is denied"
            return DeniedError(f"{failed} {refusal} ({text}). Check the credentials and the URL.")
        if isinstance(error, PermanentError):
            return FormatError(f"{failed} {error}.")
        if "NoCredentials" in text:
            return FormatError(
                f"{failed} no credentials were found. Give them in the environment or in "
                "storage_options, where anon=True reads a public bucket."
            )
        if reason is Reason.permanent:
            return FormatError(f"{failed} {text}. Check the URL and storage_options.")
        self._unstable_until = now + _UNSTABLE_S
        if (after_s := retry_after_s(error)) > self._settings.max_pause_s:
            return OutageError(
                f"{failed} the store answers with {text}, and asks for a pause of {after_s:.0f} s. "
                "Try again then, or raise timeout_s in storage_options to wait that long."
            )
        if after_s:  # which holds for all requests to the store
            self._has_answered, self._quiet_until = True, max(self._quiet_until, now + after_s)
        is_silent = not (tries.is_known or self._has_answered)
        if not (is_late or (is_silent and tries.count >= _TRIES_AT_FIRST)):
            return None
        return OutageError(
            f"{failed} {tries.count} tries in {spent_s:.1f} s failed, the last with {text}. Check "
            "the network and the store's address. timeout_s in storage_options says how long an "
            "outage is waited out."
        )

    def _text_of(self, error: Exception, url: str) -> str:
        if isinstance(error, (TimeoutError, asyncio.TimeoutError)):
            return "no answer in time"
        if isinstance(error, HttpError):
            return str(error)
        text = self._settings.without_secrets(f"{type(error).__name__}: {error}", url)
        return text[:500].rstrip(".")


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
