"""The frameworks, which allocate all the device memory that a loader uses."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from recfeed._core.arrays import BFLOAT16, as_numpy
from recfeed._core.errors import ConfigError
from recfeed._loader.cuda import driver
from recfeed._loader.output import jax_put

# Has contiguous bytes copied to an address on the device, in the order of the loader's stream.
Upload = Callable[[int, NDArray[Any]], None]


class DeviceAllocator(Protocol):
    """
    Attributes:
        ordinal: the driver's number for the GPU.
    """

    ordinal: int

    def new_stream(self, own: driver.Driver) -> Any: ...

    def handle_of(self, stream: Any) -> int: ...

    def using(self, stream: Any) -> contextlib.AbstractContextManager[Any]:
        """The next two are called inside this. Leaving it may change the current context."""

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        """An array that the stream may write at once, and its address."""

    def moved(self, leaf: Any, upload: Upload, made: list[Any]) -> Any:
        """An array of the host's on the device, or anything else as it is. Adds to `made` the
        arrays that `hand_over` must get."""

    def put(self, leaf: Any) -> Any:
        """Have the framework copy an array to the device. Anything else stays as it is."""

    def to_host(self, array: Any) -> NDArray[Any]: ...

    def hand_over(self, arrays: list[Any]) -> None:
        """On the consumer's thread, when the arrays are complete."""


def _require_gpu(device: str, who: str, count: int) -> None:
    if not count:
        raise ConfigError(
            f"device={device!r} needs an NVIDIA GPU, and {who} sees none. Check nvidia-smi, "
            f"CUDA_VISIBLE_DEVICES and that the framework is a CUDA build, or leave `device` out."
        )
    if (_number_in(device) or 0) >= count:
        raise ConfigError(
            f"device={device!r} does not exist: {who} sees {count} GPU{'s' * (count > 1)}, "
            "numbered from 0."
        )


def _number_in(device: str) -> int | None:
    return int(number) if (number := device.partition(":")[2]) else None


class Torch:
    def __init__(self, device: str) -> None:
        import torch

        self._torch = torch
        number = _number_in(device)
        self.ordinal: int = torch.cuda.current_device() if number is None else number
        self._device = torch.device("cuda", self.ordinal)

    @staticmethod
    def check(device: str) -> None:
        """Does not start CUDA, so that a trainer may still fork, or choose each rank's GPU."""
        import torch

        _require_gpu(device, f"PyTorch {torch.__version__}", torch.cuda.device_count())
        driver.bindings()

    def new_stream(self, own: driver.Driver) -> Any:
        # One of torch's, which last for ever: its allocator remembers the stream of every block.
        return self._torch.cuda.Stream(self._device, priority=-1)

    def handle_of(self, stream: Any) -> int:
        return int(stream.cuda_stream)

    @contextlib.contextmanager
    def using(self, stream: Any) -> Iterator[None]:
        # On leaving, `stream` alone would select the GPU that torch was on. That starts a context
        # there, and puts it in the place of the one that the driver's `current()` has pushed.
        with self._torch.cuda.device(self._device), self._torch.cuda.stream(stream):
            yield

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        tensor = self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)
        return tensor, tensor.data_ptr()

    def moved(self, leaf: Any, upload: Upload, made: list[Any]) -> Any:
        array = as_numpy(leaf) if type(leaf) is self._torch.Tensor and leaf.is_cpu else leaf
        # A sparse tensor, a subclass, or a batch of the user's own class moves itself.
        if callable(getattr(array, "to", None)):
            with self.using(self._torch.cuda.default_stream(self._device)):
                moved = array.to(self._device)
            return leaf if moved is None else moved
        if not isinstance(array, np.ndarray) or not (dtype := _torch_name(array.dtype)):
            return leaf
        # The tensor gets the array's order in memory, which is how channels_last arrives.
        axes = None
        if not array.flags.c_contiguous:
            axes = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
            array = array.transpose(axes)
        tensor, address = self.empty(array.shape, dtype)
        upload(address, np.ascontiguousarray(array, array.dtype.newbyteorder("=")))
        made.append(tensor)
        return tensor if axes is None else tensor.permute(np.argsort(axes).tolist())

    def put(self, leaf: Any) -> Any:
        return leaf.to(self._device) if isinstance(leaf, self._torch.Tensor) else leaf

    def to_host(self, array: Any) -> Any:
        return array.cpu().numpy()

    def hand_over(self, arrays: list[Any]) -> None:
        # Once a tensor is dropped, its memory then waits for what this stream has still to do.
        stream = self._torch.cuda.current_stream(self._device)
        for tensor in arrays:
            tensor.record_stream(stream)


@functools.cache
def _torch_name(dtype: np.dtype[Any]) -> str | None:
    if dtype == BFLOAT16:
        return "bfloat16"
    return dtype.name if dtype.kind in "biufc" else None


class Jax:
    def __init__(self, device: str) -> None:
        import jax

        self._jax = jax
        try:
            devices = jax.local_devices(backend="cuda")
        except RuntimeError:
            devices = []
        _require_gpu(device, f"JAX {jax.__version__}", len(devices))
        self._device = devices[_number_in(device) or 0]
        self.ordinal: int = self._device.local_hardware_id or 0

    @staticmethod
    def check(device: str) -> None:
        """Asks the driver and not JAX, which would start its backends before the ranks can join."""
        _require_gpu(device, "CUDA", driver.count())

    def new_stream(self, own: driver.Driver) -> int:
        return own.new_stream()

    def handle_of(self, stream: int) -> int:
        return stream

    def using(self, stream: int) -> Any:
        return self._jax.default_device(self._device)

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, int]:
        # JAX allocates in the order of its own stream, so the memory is ours only once the zeros
        # are there. Nobody has seen this array, so writing into it changes no value that exists.
        array = self._jax.numpy.zeros(shape, dtype, device=self._device).block_until_ready()
        return array, array.unsafe_buffer_pointer()

    def moved(self, leaf: Any, upload: Upload, made: list[Any]) -> Any:
        # JAX has a stream and pinned memory for this. `empty` would compile for every new shape.
        return self.put(leaf)

    def put(self, leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return jax_put(leaf, self._device)
        return (
            self._jax.device_put(leaf, self._device) if isinstance(leaf, self._jax.Array) else leaf
        )

    def to_host(self, array: Any) -> NDArray[Any]:
        return np.asarray(array)

    def hand_over(self, arrays: list[Any]) -> None:
        pass  # JAX knows of every later use


ALLOCATORS: dict[str, type[Torch] | type[Jax]] = {"torch": Torch, "jax": Jax}
