"""Remembers a store's answers only while a data set is being opened, so later changes show."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec, TypeVar

from recfeed._io.file import OutageError

if TYPE_CHECKING:
    from recfeed._io.protocols import FileStatus
    from recfeed._io.storage import Storage

_P = ParamSpec("_P")
_T = TypeVar("_T")


class _Opening(NamedTuple):
    parts: int
    statuses: dict[str, FileStatus | None]
    listings: dict[str, dict[str, FileStatus]]
    storages: list[tuple[object, Storage]]
    results: dict[Hashable, Any]
    outages: list[OutageError]


_current: ContextVar[_Opening] = ContextVar("opening")


def _now() -> _Opening:
    return _current.get(None) or _Opening(1, {}, {}, [], {}, [])


@contextlib.contextmanager
def opening(parts: int = 1) -> Iterator[None]:
    """Ask a store only once about each file in this block. The data set has `parts` parts.

    An outage is raised at the end even if it was caught. Opening passes over much that it cannot
    read, such as a sibling split, and an outage must not change a set's samples or classes.
    """
    token = _current.set(state := _now()._replace(parts=max(parts, _now().parts)))
    try:
        yield
    except Exception:
        if not state.outages:
            raise
    finally:
        _current.reset(token)
    if state.outages:
        raise state.outages[0]


def opens_data(constructor: Callable[_P, None]) -> Callable[_P, None]:
    """Run a source's constructor within `opening`."""

    @functools.wraps(constructor)
    def wrapper(*arguments: _P.args, **options: _P.kwargs) -> None:
        with opening():
            constructor(*arguments, **options)

    return wrapper


@contextlib.contextmanager
def asking() -> Iterator[None]:
    """Note an outage for `opening`. After one, no time is spent waiting out another."""
    if outages := _now().outages:
        raise outages[0]
    try:
        yield
    except OutageError as error:
        outages.append(error)
        raise


def share_of(looks: int, least: int) -> int:
    """Return how many samples of one part to check, where a set in one file gets `looks`."""
    return min(max(4 * looks // _now().parts, least), looks)


def remembered(key: Hashable, make: Callable[[], _T]) -> _T:
    """Return `make()`, which the parts of one data set work out once and share."""
    results = _now().results
    result: _T = results[key] if key in results else results.setdefault(key, make())
    return result


def statuses() -> dict[str, FileStatus | None]:
    return _now().statuses


def storages() -> list[tuple[object, Storage]]:
    return _now().storages


def listings() -> dict[str, dict[str, FileStatus]]:
    return _now().listings
