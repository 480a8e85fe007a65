"""What a failed request means, whichever library reports it."""

from __future__ import annotations

import contextlib
import email.utils
import enum
import errno
import re
import ssl
import time
from collections.abc import Mapping
from typing import Any

# These match the names of errors' classes. gcsfs says "Forbidden" only in the text of an OSError.
_DENIED = re.compile(r"(Client)?Authentication\w*|OSError: Forbidden\b|error_perm: 53")
_PERMANENT = re.compile(
    r"Credential|ParamValidation|ProfileNotFound|SSO|Certificate|InvalidURL|Redirect|error_perm"
)
_RATE_LIMIT = re.compile(r"\br=0\s*;\s*t=(\d+)")  # the Hub's form of Retry-After


class Reason(enum.Enum):
    missing = enum.auto()
    denied = enum.auto()  # the store has understood, and refuses
    permanent = enum.auto()  # a retry would fail in the same way
    outage = enum.auto()


class PermanentError(Exception):
    """A failure that a retry would not fix. Its text completes a sentence about the file."""


class HttpError(Exception):
    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        super().__init__(f"HTTP status {status}")
        self.status, self.headers = status, headers


def reason_of(error: Exception) -> Reason:
    if isinstance(error, (FileNotFoundError, NotADirectoryError)):
        return Reason.missing
    name = type(error).__name__
    if isinstance(error, PermissionError) or _DENIED.match(f"{name}: {error}"):
        return Reason.denied
    if status := _reply_of(error)[0]:
        if status in (404, 410):
            return Reason.missing
        return Reason.outage if status in (408, 429) or 500 <= status != 501 else Reason.denied
    if isinstance(error, OSError) and not isinstance(error, ssl.SSLCertVerificationError):
        if error.errno in (errno.EINVAL, errno.ENOSYS) or isinstance(error, IsADirectoryError):
            return Reason.permanent
    elif isinstance(error, (ValueError, TypeError, ImportError, NotImplementedError, LookupError)):
        return Reason.permanent
    is_permanent = isinstance(error, PermanentError) or _PERMANENT.search(name)
    return Reason.permanent if is_permanent else Reason.outage


def retry_after_s(error: Exception) -> float:
    """Return how long the store asks to be left alone, or 0."""
    given = _reply_of(error)[1] or _reply_of(error.__cause__)[1]
    headers = {str(name).lower(): str(value) for name, value in given.items()}
    after = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", after):
        return float(after)
    if then := _time_of(after):  # by the server's clock, which need not agree with ours
        return max(then - (_time_of(headers.get("date", "")) or time.time()), 0)
    return float(found[1]) if (found := _RATE_LIMIT.search(headers.get("ratelimit", ""))) else 0


def _time_of(date: str) -> float:
    with contextlib.suppress(ValueError, OverflowError):
        if parts := email.utils.parsedate_tz(date):
            return email.utils.mktime_tz(parts)
    return 0


def _reply_of(error: BaseException | None) -> tuple[int, Mapping[Any, Any]]:
    """Return the status and the headers of the HTTP reply behind an error, or 0 and none."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore's, whose status s3fs has already judged
        return 0, response.get("ResponseMetadata", {}).get("HTTPHeaders", {})
    for holder in (response, error):
        for name in ("status_code", "status", "code"):
            if isinstance(status := getattr(holder, name, None), int) and 300 <= status < 600:
                return status, getattr(holder, "headers", None) or {}
    return 0, {}
