"""Nested tuples, lists, dicts, named tuples and dataclasses, whose kinds are kept."""

from __future__ import annotations

import copy
import dataclasses
from collections import UserDict
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from recfeed._core.errors import RecfeedError

MAX_DEPTH = 64

_LEAVES = frozenset({int, float, bool, str, bytes, type(None), np.ndarray})


def keys_of(node: Any) -> Sequence[Any] | None:
    """What `child` takes, or None if `node` is a leaf."""
    if type(node) in _LEAVES:
        return None
    if isinstance(node, (tuple, list)):
        return range(len(node))
    if isinstance(node, Mapping):
        return list(node)
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        return [field.name for field in dataclasses.fields(node)]
    return None


def child(node: Any, key: Any) -> Any:
    return node[key] if isinstance(node, (tuple, list, Mapping)) else getattr(node, key)


def step_to(node: Any, key: Any) -> str:
    """How Python spells the way from `node` to a child."""
    if isinstance(node, tuple) and (fields := getattr(node, "_fields", None)):
        return f".{fields[key]}"
    return f"[{key!r}]" if isinstance(node, (tuple, list, Mapping)) else f".{key}"


def rebuilt(node: Any, keys: Sequence[Any], children: list[Any]) -> Any:
    """A node of the same kind with other children."""
    if isinstance(node, tuple):
        return type(node)(*children) if hasattr(node, "_fields") else tuple(children)
    if isinstance(node, list):
        return children
    if type(node) is dict:
        return dict(zip(keys, children, strict=True))
    if isinstance(node, Mapping) and not isinstance(node, (dict, UserDict)):
        # A copy could share its store with the sample, which may be the data set's own.
        items = dict(zip(keys, children, strict=True))
        try:
            return type(node)(items)  # type: ignore[call-arg]
        except Exception:
            return items
    # A copy keeps a subclass's other attributes, and runs no check meant for a single sample.
    clone = copy.copy(node)
    for key, value in zip(keys, children, strict=True):
        if isinstance(clone, MutableMapping):
            clone[key] = value
        else:
            object.__setattr__(clone, key, value)
    return clone


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise RecfeedError(
            f"A sample is nested more than {MAX_DEPTH} levels deep, or holds itself. Flatten it."
        )


def map_leaves(
    function: Callable[[Any], Any], node: Any, depth: int = 0, whole: tuple[type, ...] = ()
) -> Any:
    """Instances of the classes in `whole` count as leaves."""
    if type(node) in _LEAVES or isinstance(node, whole) or (keys := keys_of(node)) is None:
        return function(node)
    check_depth(depth)
    children = [map_leaves(function, child(node, key), depth + 1, whole) for key in keys]
    return rebuilt(node, keys, children)


def leaves(node: Any, depth: int = 0, whole: tuple[type, ...] = ()) -> list[Any]:
    """In the order in which `map_leaves` meets them."""
    if isinstance(node, whole) or (keys := keys_of(node)) is None:
        return [node]
    check_depth(depth)
    return [leaf for key in keys for leaf in leaves(child(node, key), depth + 1, whole)]
