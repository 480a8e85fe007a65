"""Errors that the `except` clauses written for another library's loader still catch."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable
from typing import Any, TypeVar

from recfeed._core.errors import RecfeedError

_Error = TypeVar("_Error", bound=RecfeedError)

# One of these would end the user's loop, or the program, in silence.
_NEVER = (StopIteration, StopAsyncIteration)


@functools.cache
def _both(ours: Any, theirs: type) -> Any:
    # A pickle of it is just our error, since the joint class has no name to be found by.
    members: dict[str, Any] = {
        "__module__": ours.__module__,
        "__str__": lambda self: str(self.args[0]),
        "__reduce__": lambda self: (ours, self.args, self.__dict__),
    }
    # Fields of SyntaxError and ImportError would hide ours, and a traceback prints `msg`.
    members |= {name: None for name in ("path", "offset") if hasattr(theirs, name)}
    if issubclass(theirs, SyntaxError):
        members["msg"] = property(str)
    return type(ours.__name__, (ours, theirs), members)


def also_as(error: _Error, kinds: Iterable[Any]) -> _Error:
    """`error`, as an instance of the first of `kinds` that allows it, if any does."""
    for theirs in kinds:
        is_error = isinstance(theirs, type) and issubclass(theirs, Exception)
        if is_error and not issubclass(theirs, _NEVER):
            with contextlib.suppress(TypeError):  # not every class can be a base
                kind = _both(error.__class__, theirs)  # type: ignore[arg-type]
                joint: _Error = kind.__new__(kind)
                joint.args, joint.__cause__ = error.args, error.__cause__
                joint.__dict__.update(error.__dict__)
                return joint
    return error
