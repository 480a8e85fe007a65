"""The prefetcher's last stage on a GPU: it puts batches on a stream while the consumer trains."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.errors import RecfeedError
from recfeed._core.threads import DaemonPool, uninterrupted
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.cuda.allocators import DeviceAllocator
from recfeed._loader.cuda.command_buffer import CommandBuffer, DeviceArray, Recorded
from recfeed._loader.cuda.gpu import STREAMS, Gpu, PinnedPool
from recfeed._loader.partial_batch import BatchResult
from recfeed._loader.workers.executor import CLOSED, Future

_ALIGNMENT = 64
_IDLE_STAGING_BLOCKS = 4  # a batch has two, and their sizes may differ from the last one's
_WORK_MARGIN = 1.25  # so that memory for one batch suits the next


@dataclass(eq=False)
class Transfer:
    """One batch on its way.

    Attributes:
        arrays: on the device. The command buffer's come first, by their numbers.
        refused: once it is complete, the rows that the device could not decode.
    """

    arrays: list[Any] = field(default_factory=list)
    refused: list[int] = field(default_factory=list)
    uploaded_bytes: int = 0
    value: Any = None
    event: int = 0
    damage_flags: NDArray[np.uint8] | None = None  # by view and row
    held: list[Any] = field(default_factory=list)  # memory that the stream may still touch


class _Copy(NamedTuple):
    """Between two addresses, each on the host or on the device."""

    destination: int
    source: int
    size: int


class _KernelCall(NamedTuple):
    """A loaded kernel and its grid, and then the kernel's four parameters."""

    function: int
    blocks: int
    threads: int
    commands_address: int
    scratch_address: int
    stages_at: int
    stage_count: int


class _HostArray(NamedTuple):
    """An array that is to be uploaded to a device address."""

    address: int
    data: NDArray[Any]


@dataclass
class _Commands:
    """What `_native.enqueue` does for one batch, in this order.

    Attributes:
        staging: copies on the host, into pinned memory. The rest goes on the stream.
    """

    staging: list[_Copy] = field(default_factory=list)
    uploads: list[_Copy] = field(default_factory=list)
    launches: list[_KernelCall] = field(default_factory=list)
    downloads: list[_Copy] = field(default_factory=list)


class _WorkArea(NamedTuple):
    array: Any
    address: int
    size: int


class Stream:
    """Call methods inside the driver's `current()`, and `send` from one thread at a time."""

    def __init__(self, gpu: Gpu, allocator: DeviceAllocator, number: int = 0) -> None:
        self._gpu = gpu
        self._stream = gpu.streams[number]
        self._allocator = allocator
        self._staging = PinnedPool(gpu.driver, _IDLE_STAGING_BLOCKS)
        # The stream does one batch after another, so all can use the same device memory.
        self._work: dict[str, _WorkArea] = {}

    @property
    def device_bytes(self) -> int:
        return sum(area.size for area in list(self._work.values()))

    def send(
        self,
        buffer: CommandBuffer | None,
        dtype: str,
        is_pinned: bool,
        build: Callable[[list[Any], Callable[[Any], Any]], Any],
    ) -> Transfer:
        """`build(arrays, move)` gives the transfer's value, from the arrays that the commands
        fill and a function that takes any other array to the device. `wait` must follow."""
        allocator, transfer, commands = self._allocator, Transfer(), _Commands()
        uploads: list[_HostArray] = []

        def upload(address: int, data: NDArray[Any]) -> None:
            uploads.append(_HostArray(address, data))

        def move(leaf: Any) -> Any:
            return allocator.moved(leaf, upload, transfer.arrays)

        with allocator.using(self._stream):
            if buffer:
                at = self._add_kernels(buffer, dtype, transfer, commands)
                if is_pinned:
                    commands.uploads.append(
                        _Copy(at, buffer.memory.ctypes.data, len(buffer.memory))
                    )
                    transfer.held.append(buffer.memory)
                else:
                    upload(at, buffer.memory)
            transfer.value = build(list(transfer.arrays), move)
            self._add_uploads(uploads, transfer, commands)
            self._enqueue(commands, transfer)
        return transfer

    def wait(self, transfer: Transfer) -> None:
        """Wait until the batch is complete. Any stream may then use it."""
        self._gpu.driver.wait(transfer.event)
        self._gpu.idle_events.append(transfer.event)
        if transfer.damage_flags is not None and 1 in transfer.damage_flags.tobytes():
            transfer.refused = np.flatnonzero(transfer.damage_flags.any(axis=0)).tolist()
        transfer.damage_flags, transfer.held = None, []

    def _add_kernels(
        self, buffer: CommandBuffer, dtype: str, transfer: Transfer, commands: _Commands
    ) -> int:
        """Returns the address that the command buffer must go to."""
        for number, shape in enumerate(buffer.shapes):
            array, address = self._allocator.empty(shape, dtype)
            transfer.arrays.append(array)
            struct.pack_into("<Q", buffer.memory.data, buffer.addresses_at + 8 * number, address)
        upload = self._work_area("upload", len(buffer.memory), transfer)
        scratch = self._work_area("scratch", buffer.scratch_bytes, transfer)
        commands.launches.extend(
            _KernelCall(
                self._gpu.kernels[kernel], blocks, threads, upload, scratch, stages_at, count
            )
            for kernel, blocks, threads, stages_at, count in buffer.launches
        )
        transfer.damage_flags = flags = self._staging.allocate(
            (buffer.views, buffer.rows), np.uint8
        )
        commands.downloads.append(_Copy(flags.ctypes.data, upload + buffer.flags_at, flags.size))
        return upload

    def _work_area(self, name: str, size: int, transfer: Transfer) -> int:
        if name not in self._work or self._work[name].size < size:
            self._work.pop(name, None)
            size = int(_WORK_MARGIN * size) + 1
            self._work[name] = _WorkArea(*self._allocator.empty((size,), "uint8"), size)
        transfer.held.append(self._work[name].array)
        return self._work[name].address

    def _add_uploads(
        self, uploads: list[_HostArray], transfer: Transfer, commands: _Commands
    ) -> None:
        """They go by way of one pinned block."""
        if not uploads:
            return
        size = sum(data.nbytes + _ALIGNMENT for _, data in uploads)
        transfer.held.append(block := self._staging.allocate((size,), np.uint8))
        at = block.ctypes.data
        for address, data in uploads:
            if data.nbytes:
                commands.staging.append(_Copy(at, data.ctypes.data, data.nbytes))
                commands.uploads.append(_Copy(address, at, data.nbytes))
                at += data.nbytes + -data.nbytes % _ALIGNMENT

    def _enqueue(self, commands: _Commands, transfer: Transfer) -> None:
        gpu, handle = self._gpu, self._allocator.handle_of(self._stream)
        transfer.uploaded_bytes = sum(copy.size for copy in commands.uploads)
        try:
            transfer.event = gpu.idle_events.pop()
        except IndexError:
            transfer.event = gpu.driver.new_event()
        lists = commands.staging, commands.uploads, commands.launches, commands.downloads
        try:
            gpu.driver.check(_native.enqueue(gpu.driver.calls, handle, *lists, transfer.event))
        except BaseException:  # a part may be on the stream, and its memory is about to be freed
            with contextlib.suppress(RecfeedError):
                gpu.driver.drain(handle)
            raise


class Upload(Future):
    transfer: Transfer | None = None

    def __init__(self, built: BatchResult) -> None:
        super().__init__(built.request)
        self.done = _native.Event()


class Uploader:
    """A batch is complete before it is handed over, so no stream of the consumer's has to wait.

    Args:
        depth: the most batches to keep on the device, besides the one asked for. With None there
            is no thread, and `submit` does the work.
        is_pinned: whether the builder's command buffers are in pinned memory.
    """

    def __init__(
        self,
        builder: BatchBuilder,
        gpu: Gpu,
        allocator: DeviceAllocator,
        depth: int | None,
        is_pinned: bool,
    ) -> None:
        self.depth = depth or 0
        self._streams = [Stream(gpu, allocator, number) for number in range(STREAMS)]
        # The last to be put back is taken first, so the others get no memory until they are needed.
        self._idle_streams = list(self._streams)
        self._builder, self._gpu, self._allocator = builder, gpu, allocator
        self._is_pinned = is_pinned
        self._pool = None if depth is None else DaemonPool(STREAMS, "recfeed-cuda")
        self._sending = threading.Lock()
        self._is_closed = False

    @property
    def device_bytes(self) -> int:
        return sum(stream.device_bytes for stream in self._streams)

    def submit(self, built: BatchResult) -> Upload:
        upload = Upload(built)
        if self._pool is None:
            with uninterrupted():
                self._upload(built, upload)
        else:
            self._pool.run(functools.partial(self._upload, built, upload))
        return upload

    def result(self, upload: Any) -> tuple[BatchResult, list[int]]:
        """The batch as its holder gets it, and the rows that the device could not decode."""
        while upload.result is None:
            if self._is_closed:
                raise RecfeedError(CLOSED)
            upload.done.wait(0.25)
        if upload.transfer is None:
            return upload.result, []
        self._allocator.hand_over(upload.transfer.arrays)
        return upload.result, upload.transfer.refused

    def close(self) -> None:
        self._is_closed = True
        if self._pool is not None:
            self._pool.close()

    def _upload(self, built: BatchResult, upload: Upload) -> None:
        result = dataclasses.replace(built, data=None, counts=dict(built.counts))
        result.count({"refused_by_device": len(built.request.host_rows)})
        stream = self._idle_streams.pop()
        try:
            if built.has_data and built.failure is None and not upload.is_cancelled:
                with self._gpu.driver.current():
                    with self._sending:
                        transfer = self._send(built, stream)
                    stream.wait(transfer)
                result.data, upload.transfer = transfer.value, transfer
                result.count({"uploaded_bytes": transfer.uploaded_bytes})
        except BaseException as error:  # such as a lack of device memory
            result.failure = error
        self._idle_streams.append(stream)
        upload.result = result
        upload.done.set()

    def _send(self, built: BatchResult, stream: Stream) -> Transfer:
        builder = self._builder
        data, commands = built.data if type(built.data) is Recorded else (built.data, None)

        def present(filled: list[Any], move: Callable[[Any], Any]) -> Any:
            def to_device(leaf: Any) -> Any:
                return filled[leaf.number] if type(leaf) is DeviceArray else move(leaf)

            output = dataclasses.replace(builder.output, to_device=to_device)
            if callable(builder.collate):
                return output.arrays(data)
            return builder.present(dataclasses.replace(built, data=data), output)

        return stream.send(commands, builder.output.dtype, self._is_pinned, present)
