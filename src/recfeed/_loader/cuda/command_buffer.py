"""The engine's output for a GPU: each picture's work is recorded in a command buffer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.arrays import Allocate, Padded
from recfeed._loader.collate import Collator
from recfeed._loader.cuda.gpu import rounded_up
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import PartialBatch

Shape = tuple[int, int, int]  # height, width, channels


class CommandBuffer(NamedTuple):
    """Ready to be uploaded. native/cuda/command_buffer.h describes its bytes.

    Attributes:
        launches: for each the kernel, its blocks and threads, and its stages' offset and count.
        flags_at: the offset of the flags that the kernels set for a damaged scan.
        shapes: of the arrays that it fills.
    """

    memory: NDArray[np.uint8]
    launches: list[tuple[int, int, int, int, int]]
    scratch_bytes: int
    addresses_at: int
    flags_at: int
    shapes: list[tuple[int, ...]]
    views: int
    rows: int


class Recorded(NamedTuple):
    """The data of a batch whose images are `DeviceArray`s."""

    data: Any
    commands: CommandBuffer


class DeviceArray:
    """Stands in a batch for an array that the commands will fill. It is also a plan for MixUp."""

    def __init__(self, number: int, shape: Shape, output: _native.DeviceOutput | None = None):
        self.number = number
        self.height, self.width, self._channels = shape
        self._output, self._rows = output, 0

    def __reduce__(self) -> tuple[Any, ...]:
        return DeviceArray, (self.number, (self.height, self.width, self._channels))

    def mixer(self, rows: int) -> DeviceArray:
        self._rows = rows
        return self

    def blend(self, own_share: float) -> None:
        assert self._output is not None
        self._output.blend(self.number, self._rows, own_share)

    def paste(self, top: int, left: int, bottom: int, right: int) -> None:
        assert self._output is not None
        self._output.paste(self.number, self._rows, top, left, bottom - top, right - left)


@dataclass
class CudaDevice:
    """
    Attributes:
        pinned_memory: for workers that share the consumer's process.
        expected_bytes: how large the next command buffer may be.
    """

    output: OutputSpec
    views: int
    pinned_memory: Allocate | None = None
    expected_bytes: float = 2**20
    batches_at_once: int = 1

    def new_pictures(self, partial: PartialBatch) -> DevicePictures:
        allocate = self.pinned_memory or partial.context.allocate
        memory = allocate((rounded_up(self.expected_bytes),), np.uint8)
        return DevicePictures(self, memory, len(partial.indices), partial.request.host_rows)


class DevicePictures:
    """The commands go into `memory` for as long as that is large enough."""

    def __init__(
        self,
        device: CudaDevice,
        memory: NDArray[np.uint8],
        rows: int,
        host_rows: Sequence[int] = (),
    ) -> None:
        self._device, self._memory, self._rows = device, memory, rows
        dtype, interleaved = device.output.native_dtype, device.output.interleaved
        self.native = _native.DeviceOutput(
            dtype, interleaved, device.views, rows, memory, host_rows, _native.WAVE_BYTES
        )
        self.shapes: list[tuple[int, ...]] = []

    def array(self, view: int, rows: Sequence[int], count: int | None, shape: Shape) -> DeviceArray:
        """Those rows' pictures in an array of `count` images, or with None as one bare image."""
        stored = self._device.output.stored_shape(*shape)
        self.shapes.append(stored if count is None else (count, *stored))
        return DeviceArray(self.native.arrange(view, rows, count or 1, shape), shape, self.native)

    def seal(self, allocate: Allocate) -> CommandBuffer:
        size, memory = self.native.finish(), self._memory
        if size > len(memory):
            memory = allocate((rounded_up(size),), np.uint8)
        manifest = self.native.seal(memory)
        return CommandBuffer(memory[:size], *manifest, self.shapes, self._device.views, self._rows)

    def join(self, view: int, kept: Sequence[int], collator: Collator) -> Any:
        shapes, real = self.native.shapes(view, kept), collator.real(kept)
        stored_shape = self._device.output.stored_shape
        if collator.mode == "stack":
            if shapes.count(shapes[0]) < len(shapes):  # the collator has the words for that
                collator.images([np.broadcast_to(0, stored_shape(*each)) for each in shapes])
            return self.array(view, real, collator.rows, shapes[0])
        if collator.mode == "pad":
            sizes = np.zeros((collator.rows, 3), np.int64)
            for at in range(len(real)):
                sizes[at] = stored_shape(*shapes[at])
            height, width, channels = map(max, zip(*shapes, strict=True))
            frame = collator.padding.rounded(height), collator.padding.rounded(width), channels
            return Padded(self.array(view, real, collator.rows, frame), sizes)
        images = [self.array(view, [row], None, shapes[at]) for at, row in enumerate(real)]
        return images + [
            None if collator.mode == "list" else self.array(view, [], None, shapes[0])
            for _ in range(collator.rows - len(real))
        ]

    def finish(self, partial: PartialBatch, kept: Sequence[int]) -> None:
        if not self.shapes:
            return
        device, result = self._device, partial.result
        commands = self.seal(device.pinned_memory or partial.context.allocate)
        result.data = Recorded(result.data, commands)
        device.expected_bytes = max(1.1 * len(commands.memory), 0.95 * device.expected_bytes)
        if result.samples:
            decoded, rendered, _ = self.native.ways(kept)
            result.count({"decoded_on_device": decoded, "rendered_on_device": decoded + rendered})
