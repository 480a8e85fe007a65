"""Parsers of the iterators' keywords. MXNet passes each on as text, so text is taken too."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core._native import MAX_SIDE
from recfeed._core.errors import ConfigError
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed.compat.mxnet import _ops

Parser = Callable[[str, Any], Any]  # from a keyword's name and its value
LIMIT = 2**31 - 1


def _number(kind: type, value: Any) -> Any:
    with contextlib.suppress(ValueError):
        return kind(value) if isinstance(value, str) else value
    return value


def whole(low: float = -LIMIT, high: float = LIMIT) -> Parser:
    return lambda name, value: validate.integer(name, _number(int, value), low, high)


def real(low: float = -1e9, high: float = 1e9) -> Parser:
    return lambda name, value: validate.real(name, _number(float, value), low, high)


def flag(name: str, value: Any) -> bool:
    words = {"true": True, "1": True, "false": False, "0": False}
    return validate.flag(name, words.get(value.lower(), value) if isinstance(value, str) else value)


def _words(value: Any) -> list[str]:
    """The numbers in a list, or in the text of one."""
    listed = str(value.tolist() if hasattr(value, "tolist") else value)
    if isinstance(value, (tuple, list)):
        listed = ",".join(map(str, value))
    return [word for word in re.split(r"[\s,()\[\]]+", listed) if word]


def wholes(name: str, value: Any) -> tuple[int, ...]:
    try:
        return tuple(whole()(name, word) for word in _words(value))
    except ConfigError:
        raise ConfigError(f"{name}={value!r} must be a list of whole numbers.") from None


def shape(name: str, value: Any) -> tuple[int, ...]:
    sides = wholes(name, value)
    if len(sides) != 3 or sides[0] not in (1, 3, 4) or min(sides) < 1:
        raise ConfigError(
            f"{name}={value!r} must be (channels, height, width), with 1, 3 or 4 channels first."
        )
    if max(sides) > MAX_SIDE or sides[1] * sides[2] > DEFAULT_MAX_PIXELS:
        raise ConfigError(f"{name}={value!r} is over the limit of {DEFAULT_MAX_PIXELS:,} pixels.")
    return sides


def path(name: str, value: Any) -> str:
    return "" if value is None or value == "" else validate.path(name, value)


def dtype(name: str, value: Any) -> str:
    with contextlib.suppress(TypeError):
        value = "float32" if str(value) == "None" else np.dtype(value).name
    return validate.choice(name, value, ("float32", "uint8", "int8"))


def text(name: str, value: Any) -> str:
    return str(value)


def method(name: str, value: Any) -> int:
    return _ops.checked_method(name, _number(int, value))


def augmenters(only: str) -> Parser:
    return lambda name, value: len(
        [validate.choice(name, word, [only]) for word in str(value).split(",") if word]
    )


def one_of(*choices: str) -> Parser:
    # A context prints as "cpu(0)".
    return lambda name, value: validate.choice(name, str(value).partition("(")[0], choices)


def or_none(parse: Parser) -> Parser:
    return lambda name, value: None if str(value) == "None" else parse(name, value)


def each(parse: Parser) -> Parser:
    return lambda name, value: tuple(parse(name, word) for word in _words(value))


def keyword(default: Any, parse: Parser) -> Any:
    """A field of a dataclass of keywords."""
    return dataclasses.field(default=default, metadata={"parse": parse})


JITTER = real(0, _ops.MAX_JITTER)
