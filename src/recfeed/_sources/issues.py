"""What is wrong with a sample or its annotation, or was repaired in it, and where."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from recfeed._core.errors import (
    OriginalTraceback,
    SampleError,
    SampleFault,
    printable,
    traceback_text,
    warn,
)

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
    """For a caller that lists every issue itself: opening goes on past bad lines, quietly."""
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


class SampleLocation(NamedTuple):
    """A sample's place, for a person to find it."""

    path: str | None = None
    key: int | str | None = None
    offset: int | None = None
    line: tuple[str, int] | None = None  # the list that names it, and the line in that
    table: str | None = None  # that has the sample, in which case `key` is its row


def location_text(index: Any, where: SampleLocation) -> str:
    details = [f"{'row' if where.table else 'key'} {where.key}"] * (where.key is not None)
    details += [f"of {where.table}"] * bool(where.table and where.path not in (None, where.table))
    details += [f"at byte {where.offset}"] * (where.offset is not None)
    if where.line:
        listing, line = where.line
        details.append(f"on line {line}" + f" of {listing}" * (listing != where.path))
    text = f"sample {index}" + (f" ({' '.join(details)})" if details else "")
    return printable(text if where.path is None else f"{where.path}, {text}")


def sample_error(index: Any, where: SampleLocation, fault: SampleFault) -> SampleError:
    """A cause that was raised becomes text, since its frames would keep a chunk's bytes."""
    message = f"{location_text(index, where)}: {printable(fault.reason).rstrip('.')}."
    text = traceback_text(fault.__cause__) if fault.__cause__ else None
    path, key, offset = where[:3]
    error = SampleError(
        message, index=index, path=path, key=key, offset=offset, stage=fault.stage, traceback=text
    )
    was_raised = text and fault.__cause__ and fault.__cause__.__traceback__
    error.__cause__ = OriginalTraceback(text) if was_raised else fault.__cause__
    return error
