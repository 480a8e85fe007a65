"""The prefetcher's last stage on a GPU: it uploads batches while the consumer trains."""

from __future__ import annotations

import dataclasses
import functools
import threading
from collections.abc import Callable
from typing import Any

from recfeed._core import _native
from recfeed._core.errors import RecfeedError
from recfeed._core.threads import DaemonPool, uninterrupted
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.cuda.allocators import DeviceAllocator
from recfeed._loader.cuda.command_buffer import DeviceArray, Recorded
from recfeed._loader.cuda.gpu import Gpu
from recfeed._loader.cuda.stream import Stream, Transfer
from recfeed._loader.partial_batch import BatchResult
from recfeed._loader.workers.executor import CLOSED, Future

_IN_FLIGHT = 2  # one batch is copied and launched while the device works on the other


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
        self.stream = Stream(gpu, allocator)
        self._builder, self._gpu, self._allocator = builder, gpu, allocator
        self._is_pinned = is_pinned
        self._pool = None if depth is None else DaemonPool(_IN_FLIGHT, "recfeed-cuda")
        self._sending = threading.Lock()
        self._is_closed = False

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
        try:
            if built.has_data and built.failure is None and not upload.is_cancelled:
                with self._gpu.driver.current():
                    with self._sending:
                        transfer = self._send(built)
                    self.stream.wait(transfer)
                result.data, upload.transfer = transfer.value, transfer
                result.count({"uploaded_bytes": transfer.uploaded_bytes})
        except BaseException as error:  # such as a lack of device memory
            result.failure = error
        upload.result = result
        upload.done.set()

    def _send(self, built: BatchResult) -> Transfer:
        builder = self._builder
        data, commands = built.data if type(built.data) is Recorded else (built.data, None)

        def present(filled: list[Any], move: Callable[[Any], Any]) -> Any:
            def to_device(leaf: Any) -> Any:
                return filled[leaf.number] if type(leaf) is DeviceArray else move(leaf)

            output = dataclasses.replace(builder.output, to_device=to_device)
            if callable(builder.collate):
                return output.arrays(data)
            return builder.present(dataclasses.replace(built, data=data), output)

        return self.stream.send(commands, builder.output.dtype, self._is_pinned, present)
