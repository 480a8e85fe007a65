"""Finds and seeds the random generators that the user's objects and modules hold.

Each worker has a copy of such a generator in the same state, so workers would repeat each other.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from recfeed._core import _native, global_generators
from recfeed._core.user_modules import UserModules, globals_in, names_in

_MAX_DEPTH = 64
_MAX_BARREN = 256  # a collection is left after so many items in a row with no generator
_ATOMS = {str, bytes, int, float, bool, type(None), np.ndarray, FrameType, GeneratorType}
_COLLECTIONS = (list, tuple, set, frozenset, deque)


class _Access(NamedTuple):
    seed: Callable[[int], object]
    get_state: Callable[[], Any]
    set_state: Callable[[Any], object]


def _seed_bits(bits: np.random.BitGenerator, seed: int) -> None:
    if type(bits) is np.random.PCG64:  # the usual one, for a tenth of the time of making one
        state: Any = {"state": seed << 64 | _native.key(seed, 0), "inc": _native.key(seed, 1) | 1}
        bits.state = {"bit_generator": "PCG64", "state": state, "has_uint32": 0, "uinteger": 0}
    else:
        bits.state = type(bits)(seed).state


def _seed_legacy(generator: np.random.RandomState, seed: int) -> None:
    bits = generator._bit_generator
    if type(bits) is np.random.MT19937:
        generator.seed(seed & 0xFFFFFFFF)
    else:  # by way of another, which has no normal deviate left over
        generator.set_state(np.random.RandomState(type(bits)(seed)).get_state(legacy=False))


def _access(value: Any) -> _Access | None:
    """None unless it is a generator. NumPy's `Generator` is seeded through its bit generator."""
    kind = type(value)  # `isinstance` would wake a lazy proxy
    if issubclass(kind, np.random.BitGenerator):
        state = functools.partial(setattr, value, "state")
        return _Access(functools.partial(_seed_bits, value), lambda: value.state, state)
    if issubclass(kind, np.random.RandomState):
        state = functools.partial(value.get_state, legacy=False)
        return _Access(functools.partial(_seed_legacy, value), state, value.set_state)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return _Access(value.seed, value.getstate, value.setstate)
    if kind is getattr(sys.modules.get("torch"), "Generator", None):
        return _Access(value.manual_seed, value.get_state, value.set_state)
    return None


class _Search:
    """Through attributes, collections, closures, and the globals that the user's functions name.

    Its order does not depend on whether the objects have been pickled.
    """

    def __init__(self, roots: list[Any], left_out: Iterable[Any]) -> None:
        self.found: dict[int, _Access] = {}
        self._modules = UserModules(roots)
        # The values keep the ids from being used again.
        self._seen = {id(v): v for v in (*left_out, *global_generators.by_name().values())}
        for root in roots:
            self._visit(root, 0)

    def _visit(self, value: Any, depth: int) -> None:
        if type(value) in _ATOMS or id(value) in self._seen or depth > _MAX_DEPTH:
            return
        self._seen[id(value)] = value
        if access := _access(value):
            self.found[id(value)] = access
            return
        for part in self._attributes(value):
            self._visit(part, depth + 1)
        barren = 0
        with contextlib.suppress(RuntimeError):  # another thread has changed the collection
            for item in _items(value):
                before = len(self.found)
                self._visit(item, depth + 1)
                barren = 0 if len(self.found) > before else barren + 1
                if barren == _MAX_BARREN:
                    break

    def _attributes(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind is dict or kind in _COLLECTIONS or issubclass(kind, ModuleType):
            return []
        if kind is FunctionType:
            own = [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
            return own + self._globals(value)
        if issubclass(kind, type):
            is_covered = self._modules.covers(value.__module__)
            return [*_by_name(vars(value)), *value.__bases__] if is_covered else []
        if kind is np.random.Generator:
            return [value.bit_generator]
        try:
            named = _by_name(object.__getattribute__(value, "__dict__"))
        except (AttributeError, TypeError):
            named = []
        # The collector knows of slots, and of what methods, cells and partials hold.
        hidden = [] if issubclass(kind, (dict, *_COLLECTIONS)) else gc.get_referents(value)
        return [*named, kind, *hidden]

    def _globals(self, function: FunctionType) -> list[Any]:
        scope, code = function.__globals__, function.__code__
        if not self._modules.covers(scope.get("__name__")):
            return []
        values = [scope.get(name) for name in sorted(globals_in(code))]
        names = sorted(set(names_in(code)))
        for value in values:  # which grows, for `package.module.rng`
            if type(value) is ModuleType and self._modules.covers(value.__name__):
                members = map(vars(value).get, names)
                values += [new for new in members if not any(new is old for old in values)]
        return values


def _by_name(attributes: Any) -> list[Any]:
    return [value for _, value in sorted(attributes.items(), key=lambda item: str(item[0]))]


def _items(value: Any) -> Iterable[Any]:
    """Without running a subclass's own code."""
    if issubclass(type(value), dict):
        return dict.values(value)
    kinds: Iterator[Any] = (kind for kind in _COLLECTIONS if issubclass(type(value), kind))
    return next((kind.__iter__(value) for kind in kinds), ())


def _fingerprint(state: Any) -> bytes:
    return pickle.dumps(state.tolist() if hasattr(state, "tolist") else state)


class OwnGenerators:
    """Those that `roots` lead to, other than through `left_out`.

    Generators in equal states get equal seeds: that is how code keeps the draws for an image and
    for its mask in step.
    """

    def __init__(self, roots: list[Any], left_out: Iterable[Any] = ()) -> None:
        self._roots, self._left_out = roots, list(left_out)
        self._found: dict[int, tuple[int, _Access]] = {}  # with the number of its stream
        self._streams: dict[bytes, int] = {}
        self._callers: set[str] = set()
        self._search()

    def seed(self, seed: int) -> None:
        for stream, access in self._found.values():
            access.seed(_native.key(seed, stream))

    def note_call(self, what: str) -> None:
        """Code often makes its generator on first use."""
        if what not in self._callers:
            self._callers.add(what)
            self._search()

    def keep_shared_with(self, other: OwnGenerators) -> None:
        self._found = {key: found for key, found in self._found.items() if key in other._found}

    @contextlib.contextmanager
    def preserved(self) -> Iterator[None]:
        """Put their state back afterwards."""
        saved = [(access, access.get_state()) for _, access in self._found.values()]
        try:
            yield
        finally:
            for access, state in saved:
                access.set_state(state)

    def _search(self) -> None:
        for key, access in _Search(self._roots, [self, *self._left_out]).found.items():
            if key not in self._found:
                state = _fingerprint(access.get_state())
                self._found[key] = self._streams.setdefault(state, len(self._streams)), access
