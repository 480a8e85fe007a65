"""What is remembered while a data set is opened, and no longer, so that a change always shows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple


class _Opening(NamedTuple):
    parts: int
    statuses: dict[str, Any]
    listings: dict[str, dict[str, Any]]
    storages: list[tuple[Any, Any]]


_current: ContextVar[_Opening] = ContextVar("opening")


def _now() -> _Opening:
    return _current.get(None) or _Opening(1, {}, {}, [])


@contextlib.contextmanager
def opening(parts: int = 1) -> Iterator[None]:
    """In here a store is asked only once about each file. `parts` make up the data set."""
    token = _current.set(_now()._replace(parts=max(parts, _now().parts)))
    try:
        yield
    finally:
        _current.reset(token)


def share_of(looks: int, least: int) -> int:
    """How many samples of one part to look at, where a set in one file would get `looks`."""
    return min(max(4 * looks // _now().parts, least), looks)


def statuses() -> dict[str, Any]:
    return _now().statuses


def storages() -> list[tuple[Any, Any]]:
    return _now().storages


def listings() -> dict[str, dict[str, Any]]:
    return _now().listings
