"""Puts one batch after another on a GPU's stream, and keeps their memory until they have landed."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.errors import RecfeedError
from recfeed._loader.cuda.allocators import DeviceAllocator
from recfeed._loader.cuda.command_buffer import Sealed
from recfeed._loader.cuda.gpu import Gpu, PinnedPool, rounded_up

_ALIGNMENT = 64
# Two batches are on their way at most. Each has two blocks, and their sizes may differ.
_IDLE_STAGING_BLOCKS = 8


@dataclass(eq=False)
class Transfer:
    """One batch on its way.

    Attributes:
        arrays: on the device. The parcel's come first, by their numbers.
        refused: once it has landed, the rows that the device could not decode.
    """

    arrays: list[Any] = field(default_factory=list)
    refused: list[int] = field(default_factory=list)
    uploaded_bytes: int = 0
    value: Any = None
    event: int = 0
    verdicts: NDArray[np.uint8] | None = None  # by view and row
    held: list[Any] = field(default_factory=list)  # memory that the stream may still touch


@dataclass
class _Commands:
    """The arguments of `_native.enqueue`."""

    staged: list[tuple[int, int, int]] = field(default_factory=list)
    before: list[tuple[int, int, int]] = field(default_factory=list)
    launches: list[tuple[int, ...]] = field(default_factory=list)
    after: list[tuple[int, int, int]] = field(default_factory=list)


class Uploader:
    """For one thread, inside the driver's `current()`."""

    def __init__(self, gpu: Gpu, owner: DeviceAllocator) -> None:
        self._gpu = gpu
        self._owner = owner
        self._staging = PinnedPool(gpu.driver, _IDLE_STAGING_BLOCKS)
        # The stream does one batch after another, so all can use the same device memory.
        self._work: dict[str, tuple[Any, int, int]] = {}

    @property
    def device_bytes(self) -> int:
        return sum(size for _, _, size in list(self._work.values()))

    def send(
        self,
        sealed: Sealed | None,
        dtype: str,
        is_pinned: bool,
        build: Callable[[list[Any], Callable[[Any], Any]], Any],
    ) -> Transfer:
        """`build(arrays, move)` gives the flight's value, from the arrays that the parcel fills
        and a function that takes any other array to the device. `land` must follow."""
        owner, flight, commands = self._owner, Transfer(), _Commands()
        uploads: list[tuple[int, NDArray[Any]]] = []

        def move(leaf: Any) -> Any:
            return owner.moved(leaf, lambda *upload: uploads.append(upload), flight.arrays)

        with owner.using(self._gpu.stream):
            if sealed:
                at = self._add_kernels(sealed, dtype, flight, commands)
                if is_pinned:
                    commands.before.append((at, sealed.memory.ctypes.data, len(sealed.memory)))
                    flight.held.append(sealed.memory)
                else:
                    uploads.append((at, sealed.memory))
            flight.value = build(list(flight.arrays), move)
            self._add_uploads(uploads, flight, commands)
            self._enqueue(commands, flight)
        return flight

    def land(self, flight: Transfer) -> None:
        """Wait until the batch is complete. Any stream may then use it."""
        self._gpu.driver.wait(flight.event)
        self._gpu.idle_events.append(flight.event)
        if flight.verdicts is not None and 1 in flight.verdicts.tobytes():
            flight.refused = np.flatnonzero(flight.verdicts.any(axis=0)).tolist()
        flight.verdicts, flight.held = None, []

    def _add_kernels(
        self, sealed: Sealed, dtype: str, flight: Transfer, commands: _Commands
    ) -> int:
        """Returns the address that the parcel must go to."""
        for number, shape in enumerate(sealed.shapes):
            array, address = self._owner.empty(shape, dtype)
            flight.arrays.append(array)
            struct.pack_into("<Q", sealed.memory.data, sealed.addresses_at + 8 * number, address)
        upload = self._work_area("upload", len(sealed.memory), flight)
        scratch = self._work_area("scratch", sealed.scratch_bytes, flight)
        commands.launches.extend(
            (self._gpu.kernels[kernel], blocks, threads, upload, scratch, stages_at, count)
            for kernel, blocks, threads, stages_at, count in sealed.launches
        )
        flight.verdicts = verdicts = self._staging.allocate((sealed.views, sealed.rows), np.uint8)
        commands.after.append((verdicts.ctypes.data, upload + sealed.verdicts_at, verdicts.size))
        return upload

    def _work_area(self, name: str, size: int, flight: Transfer) -> int:
        if name not in self._work or self._work[name][2] < size:
            self._work.pop(name, None)
            self._work[name] = (*self._owner.empty((rounded_up(size),), "uint8"), rounded_up(size))
        flight.held.append(self._work[name][0])
        return self._work[name][1]

    def _add_uploads(
        self, uploads: list[tuple[int, NDArray[Any]]], flight: Transfer, commands: _Commands
    ) -> None:
        """They go by way of one pinned block."""
        if not uploads:
            return
        size = sum(data.nbytes + _ALIGNMENT for _, data in uploads)
        flight.held.append(block := self._staging.allocate((size,), np.uint8))
        at = block.ctypes.data
        for address, data in uploads:
            if data.nbytes:
                commands.staged.append((at, data.ctypes.data, data.nbytes))
                commands.before.append((address, at, data.nbytes))
                at += data.nbytes + -data.nbytes % _ALIGNMENT

    def _enqueue(self, commands: _Commands, flight: Transfer) -> None:
        gpu = self._gpu
        flight.uploaded_bytes = sum(size for _, _, size in commands.before)
        try:
            flight.event = gpu.idle_events.pop()
        except IndexError:
            flight.event = gpu.driver.new_event()
        lists = commands.staged, commands.before, commands.launches, commands.after
        try:
            gpu.driver.check(_native.enqueue(gpu.driver.calls, gpu.handle, *lists, flight.event))
        except BaseException:  # a part may be on the stream, and its memory is about to be freed
            with contextlib.suppress(RecfeedError):
                gpu.driver.drain(gpu.handle)
            raise
