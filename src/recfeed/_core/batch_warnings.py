"""Warnings from deep inside the building of a batch, which the loader gives once for each topic.

A worker process cannot warn by itself: each would repeat the warning, past the user's filters.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from recfeed._core.errors import warn

_collected: ContextVar[dict[str, str] | None] = ContextVar("batch_warnings", default=None)


@contextlib.contextmanager
def collected_in(messages: dict[str, str]) -> Iterator[None]:
    """Put this thread's warnings into `messages`, by topic."""
    token = _collected.set(messages)
    try:
        yield
    finally:
        _collected.reset(token)


def add(topic: str, message: str) -> None:
    """Outside a loader it warns at once."""
    if (messages := _collected.get()) is None:
        warn(message)
    else:
        messages.setdefault(topic, message)
