"""Checks for options, so that each is honoured or refused with a message that helps."""

from __future__ import annotations

import inspect
import math
import numbers
import operator
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeVar

from recfeed._core.errors import ConfigError

_T = TypeVar("_T")


class UnknownOptionError(ConfigError, TypeError):
    """Also what Python itself raises for an unexpected keyword."""


def _hint(word: object, known: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(str(word).lower(), [name.lower() for name in known], n=1)
    return next((f" Did you mean {name!r}?" for name in known if [name.lower()] == close), "")


def refuse_unknown(
    owner: str,
    given: Iterable[str],
    known: Collection[str],
    instead: Mapping[str, str] | None = None,
) -> None:
    """`instead` has what to write in place of another library's options."""
    for name in given:
        if name not in known:
            listing = ", ".join(known) or "none"
            hint = f" Use {instead[name]}." if instead and name in instead else _hint(name, known)
            raise UnknownOptionError(
                f"{owner} has no option {name!r}.{hint} Its options are: {listing}."
            )


def option_names(cls: type) -> list[str]:
    return list(inspect.signature(cls.__init__).parameters)[1:]  # type: ignore[misc]


class Checked:
    """A base whose constructor answers a misspelt option with the right name."""

    __slots__ = ()

    def __new__(cls: type[_T], *args: Any, **options: Any) -> _T:
        # A user's own constructor is the user's business.
        module = getattr(cls.__init__, "__module__", None) or ""  # `exec` may leave it None
        if options and module.startswith("recfeed."):
            refuse_unknown(cls.__name__, options, option_names(cls), getattr(cls, "_instead", None))
        return object.__new__(cls)


def choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        listing = ", ".join(map(repr, choices))
        raise ConfigError(f"{name}={value!r} is not one of {listing}.{_hint(value, choices)}")
    return value


def flag(name: str, value: object) -> bool:
    if not _is_scalar(value) or value not in (True, False):
        raise ConfigError(f"{name}={value!r} must be True or False.")
    return bool(value)


def _is_scalar(value: object) -> bool:
    return isinstance(value, numbers.Number) or getattr(value, "ndim", None) == 0


def _range(low: float, high: float) -> str:
    if high < math.inf:
        return f" from {low} to {high}"
    return f" of at least {low}" if low > -math.inf else ""


def integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    try:
        whole = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        whole = None
    if whole is None or not low <= whole <= high:
        raise ConfigError(f"{name}={value!r} must be a whole number{_range(low, high)}.")
    return whole


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    try:
        number = float(value) if _is_scalar(value) and not isinstance(value, bool) else math.nan
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not (math.isfinite(number) and low <= number <= high):
        raise ConfigError(f"{name}={value!r} must be a number{_range(low, high)}.")
    return number


def require_ordered(name: str, value: object) -> None:
    """Going through a set or a dict would seem to work, and give something else than was meant."""
    if isinstance(value, (set, frozenset)):
        raise ConfigError(f"{name} is a set, whose order changes from run to run. Sort it first.")
    if isinstance(value, Mapping):
        raise ConfigError(f"{name} is a dict, of which only the keys would count. Give a list.")


def names(name: str, value: Any) -> list[str]:
    require_ordered(name, value)
    if isinstance(value, (str, bytes)) or not isinstance(value, Iterable):
        raise ConfigError(f"{name}={value!r} must be a list of names, in their order.")
    return list(map(str, value))


def items(name: str, value: Any, lengths: Collection[int]) -> tuple[Any, ...]:
    """A sequence of one of the given lengths. A bare number counts as a sequence of one."""
    require_ordered(name, value)
    try:
        values = (value,) if _is_scalar(value) or isinstance(value, str) else tuple(value)
    except TypeError:
        values = ()
    if len(values) not in lengths:
        counts = (
            f"{min(lengths)} to {max(lengths)}"
            if len(lengths) > 4
            else " or ".join(map(str, lengths))
        )
        raise ConfigError(f"{name}={value!r} must have {counts} values.")
    return values


def interval(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf
) -> tuple[float, float]:
    first, second = (real(name, item, low, high) for item in items(name, value, (2,)))
    if first > second:
        raise ConfigError(f"{name}={value!r} must give the smaller bound first.")
    return first, second


def path(name: str, value: Any) -> str:
    try:
        text = os.fsdecode(value)
    except TypeError:
        raise ConfigError(f"{name} must be a path, not {type(value).__name__}.") from None
    if not text or "\0" in text:
        raise ConfigError(f"{name}={text!r} is not a path.")
    return os.path.expanduser(text.removeprefix("file://") or text)


def paths(name: str, value: Any) -> list[str]:
    """One path, or several."""
    require_ordered(name, value)
    is_one = isinstance(value, (str, bytes, os.PathLike)) or not isinstance(value, Iterable)
    return [path(name, item) for item in ([value] if is_one else value)]
