"""Long lists of paths, in a form that workers share.

Reading an item of a plain list changes its reference count, so even after a fork each worker ends
up with a copy of its own.
"""

from __future__ import annotations

import pathlib
import pickle
from collections import UserList
from collections.abc import Iterator
from itertools import chain
from typing import Any

from recfeed._sources.lazy import position_in
from recfeed._sources.strings import Strings

_LONG = 50_000
_PLAIN = {str, bytes, int, float, bool, type(None), type(pathlib.Path())}
_MAX_DEPTH = 4  # of data sets inside data sets


class SharedList(UserList[Any]):
    """Reads from shared bytes. Any other use of it makes a private list first."""

    def __init__(self, items: Any = None) -> None:
        self._packed = items if isinstance(items, Strings) else None
        self._private = None if isinstance(items, Strings) else list(items or ())

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return list  # code that asks `isinstance` must take the same branch as in the parent

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedList, (self._packed if self._private is None else self._private,)

    @property
    def data(self) -> list[Any]:
        if self._private is None:
            self._private = list(self)
        return self._private

    @data.setter
    def data(self, items: list[Any]) -> None:
        self._private = items

    def __len__(self) -> int:
        return len(self._private if self._private is not None else self._packed or ())

    def __getitem__(self, index: Any) -> Any:
        if self._private is not None or self._packed is None:
            return self.data[index]
        if isinstance(index, slice):
            return [self[position] for position in range(len(self))[index]]
        return pickle.loads(self._packed[position_in(index, len(self))])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __copy__(self) -> Any:
        return list(self)


class Packer:
    """Remembers its work, since torch's way is to start workers anew for each epoch."""

    def __init__(self) -> None:
        self._packed: dict[int, tuple[list[Any], SharedList | None]] = {}

    def shared(self, value: Any) -> SharedList | None:
        """None unless `value` is a long list of items that cannot change."""
        if type(value) is not list or len(value) < _LONG or not _is_plain(value[:1]):
            return None
        earlier = self._packed.get(id(value))
        if earlier is None or not _is_same(earlier[0], value):
            packed = SharedList(Strings(map(pickle.dumps, value))) if _is_plain(value) else None
            earlier = self._packed[id(value)] = (value.copy(), packed)
        return earlier[1]

    def attributes(self, holder: Any) -> list[tuple[dict[str, Any], str, SharedList]]:
        """The long lists that a data set, or one inside it, has as attributes."""
        found = list(self._search(holder, _MAX_DEPTH))
        live = {id(attributes[name]) for attributes, name, _ in found}
        self._packed = {key: entry for key, entry in self._packed.items() if key in live}
        return found

    def _search(self, holder: Any, depth: int) -> Iterator[tuple[dict[str, Any], str, SharedList]]:
        attributes = getattr(holder, "__dict__", None)
        for name, value in list(attributes.items()) if type(attributes) is dict else ():
            if (shared := self.shared(value)) is not None:
                yield holder.__dict__, name, shared
            elif depth:
                is_few = type(value) in (list, tuple) and len(value) <= 1000
                for inner in value if is_few else [value]:
                    if hasattr(type(inner), "__getitem__") and not isinstance(inner, type):
                        yield from self._search(inner, depth - 1)


def _is_plain(items: list[Any]) -> bool:
    kinds = set(map(type, items))
    return (set(map(type, chain.from_iterable(items))) if kinds == {tuple} else kinds) <= _PLAIN


def _is_same(earlier: list[Any], items: list[Any]) -> bool:
    try:
        return earlier == items
    except Exception:  # an item has become an array
        return False
