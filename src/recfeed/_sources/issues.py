"""What is wrong with an annotation, or was repaired in it, and where."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

from recfeed._core.errors import printable, warn

_tolerant = ContextVar("tolerant", default=False)


class Issue(NamedTuple):
    """
    Attributes:
        kind: "bad" (it cannot be read), "clipped" or "dropped" (a box), "size" or "exif" (it
            disagrees with its image), or "stray" (it belongs to no sample).
        path: the annotation's file, or None if it is stored with the image.
        place: within that, such as "line 7".
    """

    kind: str
    text: str
    path: str | None = None
    place: str | None = None

    def __str__(self) -> str:
        where = ", ".join(printable(part) for part in (self.path, self.place) if part)
        return f"{where}: {printable(self.text)}" if where else printable(self.text)


@contextlib.contextmanager
def tolerant() -> Iterator[None]:
    """For a caller that lists every finding itself: opening goes on past bad lines, quietly."""
    token = _tolerant.set(True)
    try:
        yield
    finally:
        _tolerant.reset(token)


def is_tolerant() -> bool:
    return _tolerant.get()


def summarise(message: str) -> None:
    """Warn of issues by their number."""
    if not is_tolerant():
        warn(message)


def first_of(issues: Sequence[Issue]) -> str:
    others = f" (and {len(issues) - 1} more)" if len(issues) > 1 else ""
    return str(issues[0]).rstrip(".") + others


def quoted(value: object) -> str:
    """A value from a file, short enough for a message."""
    text = repr(value.decode(errors="replace") if isinstance(value, bytes) else value)
    return text if len(text) <= 60 else text[:57] + "..."
