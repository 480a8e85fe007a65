"""What recfeed raises and warns of."""

from __future__ import annotations

import os
import re
import sys
import traceback
import unicodedata
import warnings
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# A password may hold a slash or a space. The colon before a port does not start one.
_PASSWORD = re.compile(
    r"://[^\s/:@?]*:(?!\d*/)(?:(?:(?!://)[^\s@])*|(?!\d*\s)[^/@\n]*)@(?:[^\s/@]*@)*"
)
# A bare name before the @ is a token on the web, but elsewhere a user or a container.
_TOKEN = re.compile(r"(https?://)[^\s/@?]+@", re.I)
_WEB_QUERY = re.compile(r"""\?\S*[^\s'"`.,:;)\]}>]""")
# Off the web a question mark is a glob's, unless a field follows it.
_OTHER_QUERY = re.compile(r"""\?[\w.-]+=(?:\S*[^\s'"`.,:;)\]}>])?""")
_JOINERS = "\u200c\u200d"  # part of the spelling of Persian, Indic scripts and emoji


def without_secrets(text: str) -> str:
    """`text` with the password, token or query of any URL in it hidden."""
    if "://" not in text:
        return text
    text = _TOKEN.sub(r"\1***@", _PASSWORD.sub("://***@", text))
    # A URL's path may hold spaces, so its query is looked for up to the end of the line.
    text = re.sub(r"(?i)https?://.*", lambda rest: _WEB_QUERY.sub("?***", rest[0]), text)
    return re.sub(r"://.*", lambda rest: _OTHER_QUERY.sub("?***", rest[0]), text)


def printable(text: object) -> str:
    """`text` without secrets or control characters, so that a name cannot drive a terminal."""
    plain = without_secrets(str(text))
    if plain.isprintable():
        return plain
    return "".join(char if _is_harmless(char) else repr(char)[1:-1] for char in plain)


def _is_harmless(char: str) -> bool:
    return char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"


class RecfeedError(Exception):
    """The base of every error that recfeed raises. Its message hides the secrets of any URL."""

    __module__ = "recfeed"

    def __init__(self, *args: object) -> None:
        super().__init__(*(without_secrets(arg) if type(arg) is str else arg for arg in args))


class ConfigError(RecfeedError, ValueError):
    """An option, or a pair of options, cannot be honoured. It is also a `ValueError`."""

    __module__ = "recfeed"


class FormatError(RecfeedError):
    """A file, a folder or a store as a whole cannot be read. `on_error` does not apply to it."""

    __module__ = "recfeed"


class SampleError(RecfeedError):
    """One sample cannot be loaded. A loader's `on_error` can skip or replace it.

    Attributes:
        message: What is wrong with the sample, and what to do.
        index: The sample's index in the source.
        path: The file that holds it, or None.
        key: Its key in the `.idx` or `.lst`, or None.
        offset: The byte at which its record starts, or None.
        stage: Where it failed: "read", "label", "decode", "steps" or "worker".
        traceback: The traceback of the exception behind it, as text, or None. With `workers=0`
            that exception itself is the error's `__cause__`.

    Example:
        >>> loader = rf.Loader(rf.Images([b"no image"]), batch_size=1)
        >>> try:
        ...     next(iter(loader))
        ... except rf.SampleError as error:
        ...     print(error.index, error.stage)
        0 decode
    """

    __module__ = "recfeed"

    def __init__(
        self,
        message: str,
        *,
        index: int | None = None,
        path: str | None = None,
        key: int | str | None = None,
        offset: int | None = None,
        stage: str | None = None,
        traceback: str | None = None,
    ) -> None:
        super().__init__(message)
        self.index = index
        self.path = path and without_secrets(path)
        self.key = key
        self.offset = offset
        self.stage = stage
        self.traceback = traceback and without_secrets(traceback)

    def __setstate__(self, state: dict[str, Any] | None) -> None:
        # Copying or pickling an exception drops its cause, so the text stands in.
        self.__dict__.update(state or {})
        if self.traceback:
            self.__cause__ = OriginalTraceback(self.traceback)


class OriginalTraceback(Exception):  # noqa: N818
    """Stands in for an exception that was raised in another process, or is no longer kept."""

    def __str__(self) -> str:
        return f"\n{self.args[0]}"


def traceback_text(error: BaseException) -> str:
    lines = "".join(traceback.format_exception(error)).splitlines()
    return "\n".join(map(printable, lines))


class DataWarning(UserWarning):
    """Something about the data was repaired, left out or ignored."""

    __module__ = "recfeed"


class SampleFault(Exception):  # noqa: N818
    """What is wrong with one sample. Its source adds the location, to make a `SampleError`."""

    is_absence = False

    def __init__(self, stage: str, reason: str) -> None:
        super().__init__(stage, reason)
        self.stage = stage
        self.reason = reason

    @classmethod
    def absent(cls, reason: str) -> SampleFault:
        """The sample lacks a field that others have. That matters only to who asks for it."""
        fault = cls("label", reason)
        fault.is_absence = True
        return fault


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the nearest line of the user's code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), category, stacklevel=level)
