"""A worker's result on its way to the parent: large arrays in shared slots, the rest as a pickle.

A slot is written again only when the parent has released it and the worker's own views have died.
One that a forked child of the parent may hold is retired instead.
"""

from __future__ import annotations

import functools
import io
import itertools
import math
import os
import pickle
import sys
import types
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from numpy.typing import DTypeLike, NDArray

from recfeed._core.system import memory
from recfeed._core.system.memory import leased
from recfeed._core.system.sockets import MAX_DESCRIPTORS
from recfeed._loader.workers.tensors import reduce_tensor

# Smaller arrays are copied, so that keeping a batch's labels does not keep its images.
_SHARED_BYTES = 1 << 16
_MAX_SLOTS = MAX_DESCRIPTORS // 2  # of one result
# Past this many slots of one worker the holder is collecting batches, and gets private copies: a
# process may have only so many mappings.
_MAX_HELD = 40


class ShmMessage(NamedTuple):
    pickled: bytes
    buffers: list[tuple[int, int, int]]  # slot, offset, size
    opened: list[int]  # the slots whose descriptors come with this message
    closed: list[int]

    @property
    def nbytes(self) -> int:
        return len(self.pickled) + sum(size for _, _, size in self.buffers)


@dataclass
class _Slot:
    number: int
    memory: memoryview
    descriptor: int | None  # until the parent has it
    holders: int = 0

    def let_go(self) -> None:
        self.holders -= 1


def _address(buffer: Any) -> int:
    return int(np.frombuffer(buffer, np.uint8).ctypes.data)


def _known(number: int) -> Any:
    """Stands for a class or function that the parent sent. Its unpickler puts that in."""


def _in_main(qualified_name: str) -> Any:
    found: Any = sys.modules["__main__"]
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    known: dict[int, int]
    shares_main: bool

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, (type, types.FunctionType)):
            return reduce_tensor(value)
        # Sending such a class back by value would send its methods' globals with every batch.
        if id(value) in self.known:
            return _known, (self.known[id(value)],)
        if self.shares_main and _in_main(value.__qualname__) is value:
            return NotImplemented
        return super().reducer_override(value)


class ShmWriter:
    """The worker's side. `known` are what the parent sent by value, or None if it sent nothing."""

    def __init__(self, known: Sequence[Any] | None) -> None:
        self._known = {id(value): number for number, value in enumerate(known or ())}
        self._shares_main = known is None
        self._numbers = itertools.count()
        self._slots: dict[int, _Slot] = {}  # the longest unused first
        self._filling: list[_Slot] = []

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size < _SHARED_BYTES or len(self._filling) >= _MAX_SLOTS - 1:
            return np.empty(shape, dtype)
        slot = self._take(size)
        slot.holders += 1
        return leased(slot.memory, shape, dtype, slot.let_go)

    def begin(self, released: Iterable[int], retired: Iterable[int]) -> None:
        """Call before each task, with the slots that the parent has let go of."""
        for slot in self._filling:
            slot.let_go()
        self._filling = []
        for number in released:
            self._slots[number].let_go()
        for number in retired:
            del self._slots[number]

    def pack(self, result: Any) -> tuple[ShmMessage, list[int]]:
        """The message, and the descriptors to send with it and then close."""
        large: list[memoryview] = []

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            if (raw := buffer.raw()).nbytes >= _SHARED_BYTES:
                large.append(raw)
            return raw.nbytes < _SHARED_BYTES

        out = io.BytesIO()
        pickler = _Pickler(out, protocol=5, buffer_callback=is_in_band)
        pickler.known, pickler.shares_main = self._known, self._shares_main
        pickler.dump(result)
        buffers = self._placed(large)
        large.clear()  # the pickler is part of a cycle, and would keep the slots until collected
        pickler.clear_memo()
        opened, descriptors = [], []
        for number in {buffer[0] for buffer in buffers}:
            slot = self._slots[number]
            slot.holders += 1
            if slot.descriptor is not None:
                opened.append(number)
                descriptors.append(slot.descriptor)
                slot.descriptor = None
        return ShmMessage(out.getvalue(), buffers, opened, self._trim()), descriptors

    def _placed(self, buffers: list[memoryview]) -> list[tuple[int, int, int]]:
        """Where each lies. Those that were not made in a slot are copied into one."""
        starts = [(slot, _address(slot.memory)) for slot in self._filling]
        places, strays, size = {}, [], 0
        for position, buffer in enumerate(buffers):
            address = _address(buffer)
            for slot, start in starts:
                if start <= address <= start + len(slot.memory) - buffer.nbytes:
                    places[position] = (slot.number, address - start, buffer.nbytes)
                    break
            else:
                strays.append((position, size))
                size += -(-buffer.nbytes // 64) * 64
        if strays:
            slot = self._take(size)
            for position, offset in strays:
                slot.memory[offset : offset + buffers[position].nbytes] = buffers[position]
                places[position] = (slot.number, offset, buffers[position].nbytes)
        return [places[position] for position in range(len(buffers))]

    def _take(self, size: int) -> _Slot:
        idle = (slot for slot in reversed(self._slots.values()) if not slot.holders)
        slot = next((slot for slot in idle if size <= len(slot.memory) <= 2 * size), None)
        if slot is None:
            step = 1 << (size.bit_length() - 3)  # batches of a slightly different size fit too
            descriptor = memory.create(-(-size // step) * step)
            slot = _Slot(next(self._numbers), memory.attach(descriptor), descriptor)
        self._slots.pop(slot.number, None)
        self._slots[slot.number] = slot
        slot.holders += 1
        self._filling.append(slot)
        return slot

    def _trim(self) -> list[int]:
        idle = [slot for slot in self._slots.values() if not slot.holders]
        surplus = idle[: -(2 + 2 * len(self._filling))]
        for slot in surplus:
            del self._slots[slot.number]
            if slot.descriptor is not None:
                os.close(slot.descriptor)
        return [slot.number for slot in surplus]


class _Unpickler(pickle.Unpickler):
    known: Sequence[Any]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _known.__name__):
            return self.known.__getitem__
        return super().find_class(module, name)


class ShmReader:
    """The parent's side, for one worker. Batches outlive both it and the worker."""

    def __init__(self, known: Sequence[Any]) -> None:
        self._known = known
        self._slots: dict[int, memory.Received] = {}
        self._released: deque[int] = deque()
        self._held = 0

    @property
    def held(self) -> int:
        """The worker's slots that batches in this process still use."""
        return self._held - len(self._released)

    def take_released(self) -> tuple[list[int], list[int]]:
        """The slots that the worker may write again, and those that it must not."""
        numbers = [self._released.popleft() for _ in range(len(self._released))]
        self._held -= len(numbers)
        retired = [number for number in numbers if self._slots[number].is_inherited]
        for number in retired:
            del self._slots[number]
        return [number for number in numbers if number not in retired], retired

    def open(self, message: ShmMessage, descriptors: list[int]) -> Any:
        try:
            self._slots.update(zip(message.opened, map(memory.Received, descriptors), strict=True))
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        for number in message.closed:
            self._slots.pop(number, None)
        leases = {number: self._lease(number) for number in {b[0] for b in message.buffers}}
        buffers = [
            leases[number][offset : offset + size] for number, offset, size in message.buffers
        ]
        if self.held > max(_MAX_HELD, 2 * len(leases)):
            buffers = [buffer.copy() for buffer in buffers]
        unpickler = _Unpickler(io.BytesIO(message.pickled), buffers=buffers)
        unpickler.known = self._known
        return unpickler.load()

    def _lease(self, number: int) -> NDArray[np.uint8]:
        self._held += 1
        return self._slots[number].lease(functools.partial(self._released.append, number))
