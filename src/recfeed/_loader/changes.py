"""Notices that the user has changed a data set or a step, of which workers have only a copy."""

from __future__ import annotations

import contextlib
import pickle
import random
import sys
import zlib
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from recfeed._core.user_modules import globals_in
from recfeed._loader.workers.module_globals import GlobalsCollector, is_importable
from recfeed._loader.workers.tensors import reduce_tensor
from recfeed._sources.base import Source

# Workers seed these for each sample, so their state does not matter.
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


class _Checksum:
    value = 0

    def write(self, data: Any) -> None:
        is_buffer = isinstance(data, pickle.PickleBuffer)
        self.value = zlib.crc32(data.raw() if is_buffer else data, self.value)


class _Pickler(pickle.Pickler):
    """Its pickle is never loaded. So it can take anything: what has no pickle goes by its `id`.

    Args:
        is_quick: once one object of a type has had a pickle, all others are taken to have one.
    """

    def __init__(
        self, file: Any, collector: GlobalsCollector, ignored: type, is_quick: bool
    ) -> None:
        super().__init__(file, protocol=5)
        self._collector, self._ignored, self._is_quick = collector, ignored, is_quick
        self._plain: set[type] = set()

    def reducer_override(self, value: Any) -> Any:
        if type(value) in self._plain:
            return NotImplemented
        if isinstance(value, PurePath):
            return id, (str(value),)
        if value is id or type(value) is pickle.PickleBuffer:
            return NotImplemented
        if isinstance(value, (type, FunctionType, ModuleType)):
            self._collector.see(value)
            return id, (id(value),), _contents(value)
        if isinstance(value, (self._ignored, *_GENERATORS)) or _never_changes(value):
            return id, (id(value),)
        torch = sys.modules.get("torch")
        if torch and isinstance(value, torch.Tensor) and value.device.type != "cpu":
            return id, (id(value), value._version)
        with contextlib.suppress(Exception):
            tensor = reduce_tensor(value)
            reduced = value.__reduce_ex__(5) if tensor is NotImplemented else tensor
            if not isinstance(reduced, str):
                if (
                    self._is_quick
                    and tensor is NotImplemented
                    and not isinstance(value, (np.ndarray, Source))
                ):
                    self._plain.add(type(value))
                # As state, the parts may refer back to the value.
                return id, (0,), (*reduced[:3], *(list(rest or ()) for rest in reduced[3:5]))
        return id, (id(value),), getattr(value, "__dict__", None)


def _never_changes(value: Any) -> bool:
    """In the workers' eyes, who share a mapped file."""
    if isinstance(value, Source):
        return not value._runs_user_code() and not value._decodes_itself()
    while isinstance(value, np.ndarray) and isinstance(value.base, np.ndarray):
        value = value.base
    return isinstance(value, np.memmap) and value.mode != "c"


def _contents(code: Any) -> Any:
    """The data in a function or class, apart from that in modules which can be imported."""
    if isinstance(code, ModuleType):
        return None
    is_imported = is_importable(code.__module__ or "")
    if isinstance(code, type):
        if is_imported and "<locals>" not in code.__qualname__:
            return None
        members = vars(code).items()
        return code.__bases__, [
            _unwrapped(member)
            for name, member in members
            if name not in ("_abc_impl", "__slotnames__")
        ]
    cells = []
    for cell in code.__closure__ or ():
        with contextlib.suppress(ValueError):  # not yet assigned
            cells.append(cell.cell_contents)
    names = () if is_imported else sorted(globals_in(code.__code__))
    named = [code.__globals__.get(name) for name in names]
    return cells, named, code.__defaults__, code.__kwdefaults__


def _unwrapped(member: Any) -> Any:
    return member.fget if isinstance(member, property) else getattr(member, "__func__", member)


def checksum(parts: list[Any], ignored: type) -> int | None:
    """Of these objects and all the data that their code names, or None if that cannot be had."""
    for is_quick in (True, False):
        out, collector = _Checksum(), GlobalsCollector(parts)
        pickler = _Pickler(out, collector, ignored, is_quick)
        try:
            pickler.dump(parts)
            for _, _, value in collector.data():
                pickler.dump(value)
        except Exception:  # or, at the second try, nested too deeply or changing right now
            continue
        finally:
            pickler.clear_memo()
        return out.value
    return None
