"""The global random generators of Python, NumPy and torch."""

from __future__ import annotations

import contextlib
import random
import sys
import threading
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np


class _State(threading.local):
    seed: int | None = None  # the latest, which torch gets if it is imported afterwards
    torch_state: Any = None  # to be put back


_state = _State()


def _torch_generator() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def by_name() -> dict[str, Any]:
    """Each under the name of the module that has it."""
    return {
        "random": random.random.__self__,  # type: ignore[attr-defined]
        "numpy": np.random.get_state.__self__,  # type: ignore[attr-defined]
        "torch": _torch_generator() or NotImplemented,
    }


@contextlib.contextmanager
def preserved() -> Iterator[None]:
    """Put their state back afterwards."""
    generator, outer = _torch_generator(), (_state.seed, _state.torch_state)
    saved = random.getstate(), np.random.get_state()
    _state.torch_state = generator and generator.get_state()
    try:
        yield
    finally:
        random.setstate(saved[0])
        np.random.set_state(saved[1])
        if _state.torch_state is not None:
            _torch_generator().set_state(_state.torch_state)
        _state.seed, _state.torch_state = outer


def seed(value: int) -> None:
    """From 64 bits. Call it inside `preserved`."""
    # All three are Mersenne Twisters, which would draw in step from one seed.
    random.seed(value)
    np.random.seed(value & 0xFFFFFFFF)
    _state.seed = value
    if not _seed_torch() and _TorchFinder not in sys.meta_path:
        # It stays, since removing it could make another thread's import skip a finder.
        sys.meta_path.insert(0, _TorchFinder)


def _seed_torch() -> bool:
    if _state.seed is None or not (generator := _torch_generator()):
        return False
    if _state.torch_state is None:
        _state.torch_state = generator.get_state()
    generator.manual_seed(_state.seed >> 16)
    return True


class _TorchFinder:
    """Seeds torch as its import ends, for code that first imports it inside a sample."""

    @classmethod
    def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "torch" or _state.seed is None:
            return None
        others = (other for other in sys.meta_path if other is not cls)
        specs = (other.find_spec(name, path) for other in others if hasattr(other, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = _SeedingLoader(spec.loader)  # type: ignore[assignment]
        return spec


class _SeedingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._loader
        with preserved():  # what the import draws must not show in the sample
            self._loader.exec_module(module)
        _seed_torch()
