"""A sequence that works its items out when they are asked for."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_AT_ONCE = 256
_ONE_BY_ONE = 16384


def position_in(index: Any, length: int) -> int:
    """A possibly negative index as a position."""
    position = operator.index(index)
    if not -length <= position < length:
        raise IndexError(f"index {position} is out of range for {length} samples")
    return position % length


class LazySequence(Sequence[Any]):
    """`whole` gives all items at once, or None where that would be no faster."""

    def __init__(
        self,
        length: int,
        look_up: Callable[[list[int]], list[Any]],
        whole: Callable[[], NDArray[Any] | None] | None = None,
    ) -> None:
        self._length = length
        self._look_up = look_up
        self._whole = whole

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(self._values(range(self._length)[index]))
        return self._look_up([position_in(index, self._length)])[0]

    def take(self, positions: list[int]) -> list[Any]:
        return self._look_up(positions)

    def __iter__(self) -> Iterator[Any]:
        # The first items come without the wait for all.
        yield from self._values(range(min(self._length, _ONE_BY_ONE)))
        if self._length > _ONE_BY_ONE and self._whole and (whole := self._whole()) is not None:
            for start in range(_ONE_BY_ONE, self._length, _ONE_BY_ONE):
                yield from whole[start : start + _ONE_BY_ONE].tolist()
        else:
            yield from self._values(range(_ONE_BY_ONE, self._length))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        whole = self._whole() if self._whole else None
        return np.asarray(list(self) if whole is None else whole, dtype)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    __hash__ = None  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<lazy sequence of {self._length}>"

    def _values(self, positions: range) -> Iterator[Any]:
        for start in range(0, len(positions), _AT_ONCE):
            yield from self._look_up(list(positions[start : start + _AT_ONCE]))


class Numerals(LazySequence):
    """The names "0", "1" and so on, for classes that have only numbers. There may be millions."""

    def __init__(self, length: int) -> None:
        super().__init__(length, _as_text)

    def __contains__(self, name: object) -> bool:
        is_numeral = isinstance(name, str) and name.isdecimal() and len(name) < 20
        return is_numeral and (number := int(str(name))) < len(self) and str(number) == name

    def index(self, name: Any, start: int = 0, stop: int | None = None) -> int:
        if name not in self or int(name) not in range(len(self))[start:stop]:
            raise ValueError(f"{name!r} is not one of the classes")
        return int(name)

    def __eq__(self, other: object) -> bool:
        return len(self) == len(other) if isinstance(other, Numerals) else super().__eq__(other)

    def __repr__(self) -> str:
        return f"<{len(self)} classes, named '0' to '{len(self) - 1}'>"


def _as_text(numbers: list[int]) -> list[str]:
    return list(map(str, numbers))


class Lazy:
    """A `LazySequence` attribute of a source. Unlike a property, a subclass can assign over it."""

    def __init__(self, method: str, doc: str) -> None:
        self._method = method
        self.__doc__ = doc

    def __get__(self, source: Any, owner: type | None = None) -> Any:
        if source is None:
            return self
        whole = getattr(source, f"{self._method}_array", None)
        return LazySequence(len(source), getattr(source, self._method), whole)
