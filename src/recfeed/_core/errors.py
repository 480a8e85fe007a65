"""What recfeed raises and warns of."""

from __future__ import annotations

import os
import re
import sys
import traceback
import warnings
from typing import Any

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def without_secrets(text: str) -> str:
    """`text` with the password, token or signature of any URL in it hidden."""
    if "://" not in text:
        return text
    # A bare name before the @ is a token on the web, but elsewhere a user or a container.
    text = re.sub(r"://[^\s/:@]{0,256}:(?!\d*/)[^\s@]{0,4096}@(?:[^\s/@]*@)*", "://***@", text)
    text = re.sub(r"(https?://)[^\s/@]{1,4096}@", r"\1***@", text)
    return re.sub(
        r"""(://[^\s?]{0,4096})\?[^\s='"]{1,256}=(?:[^\s'"]*[^\s'".,:;)])?""", r"\1?***", text
    )


def printable(text: object) -> str:
    """`text` without secrets or control characters, so that a name cannot drive a terminal."""
    plain = without_secrets(str(text))
    if plain.isprintable():
        return plain
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in plain)


class RecfeedError(Exception):
    """The base of every error that recfeed raises."""

    __module__ = "recfeed"


class ConfigError(RecfeedError, ValueError):
    """An option, or a pair of options, cannot be honoured. Raised on construction."""

    __module__ = "recfeed"


class FormatError(RecfeedError):
    """A file or folder as a whole cannot be read."""

    __module__ = "recfeed"


class SampleError(RecfeedError):
    """One sample cannot be loaded. A loader's `on_error` can skip or replace it.

    Attributes:
        index: its position in the source.
        path: the file that holds it, or None.
        key: its key in the `.idx` or `.lst`, or None.
        offset: the byte at which its record starts, or None.
        stage: where it failed: "read", "label", "decode", "steps" or "worker".
        traceback: as text, of the exception behind it, or None.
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
        self.traceback = traceback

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
    """What is wrong with one sample. Its source adds the place, which makes it a `SampleError`."""

    def __init__(self, stage: str, reason: str) -> None:
        super().__init__(stage, reason)
        self.stage = stage
        self.reason = reason


def warn(message: str, category: type[Warning] = DataWarning) -> None:
    """Warn at the nearest line of the user's code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(printable(message), category, stacklevel=level)
