"""Every call of CUDA's driver and of NVRTC. Handles and addresses are plain numbers."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from recfeed._core.errors import ConfigError, RecfeedError

INSTALLING = "In recfeed's checkout run pip install '.[cuda13]', or '.[cuda12]' for CUDA 12."
# The version whose signatures native/python/cuda.cpp has.
_API_VERSION = 12000


def bindings() -> tuple[Any, Any]:
    """The modules `driver` and `nvrtc`. They load no library until they are called."""
    try:
        from cuda.bindings import driver, nvrtc
    except Exception as error:  # some releases break beside a newer cuda-pathfinder
        raise ConfigError(
            f"device='cuda' needs cuda-bindings, which cannot be imported ({error}). {INSTALLING}"
        ) from error
    return driver, nvrtc


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        raise RecfeedError(f"CUDA's {function.__name__} failed with {status.name}.")
    return results[0] if len(results) == 1 else results


def count() -> int:
    """The GPUs that this process may use."""
    cuda = bindings()[0]
    try:
        _call(cuda.cuInit, 0)
        return int(_call(cuda.cuDeviceGetCount))
    except (RuntimeError, RecfeedError) as error:  # the first if there is no driver
        raise ConfigError(
            f"device='cuda' needs an NVIDIA GPU, and its driver cannot start ({error}). Check "
            "nvidia-smi and CUDA_VISIBLE_DEVICES, or leave `device` out."
        ) from error


class Compiler:
    """NVRTC, which needs no GPU."""

    def __init__(self) -> None:
        self._nvrtc = nvrtc = bindings()[1]
        try:
            self.version = tuple(_call(nvrtc.nvrtcVersion))
        except RuntimeError as error:
            raise RecfeedError(f"NVRTC cannot be loaded. {INSTALLING}") from error
        self.architectures: list[int] = _call(nvrtc.nvrtcGetSupportedArchs)

    def compile(
        self, text: str, headers: Mapping[str, str], options: Sequence[str], kind: str
    ) -> tuple[bytes, str]:
        """The code, of `kind` "CUBIN" or "PTX", and the compiler's log."""
        nvrtc = self._nvrtc
        names = [name.encode() for name in headers]
        bodies = [body.encode() for body in headers.values()]
        program = _call(
            nvrtc.nvrtcCreateProgram, text.encode(), b"recfeed.cu", len(names), bodies, names
        )

        def get(what: str) -> bytes:
            out = bytearray(_call(getattr(nvrtc, f"nvrtcGet{what}Size"), program))
            _call(getattr(nvrtc, f"nvrtcGet{what}"), program, out)
            return bytes(out)

        try:
            encoded = [option.encode() for option in options]
            (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
            log = get("ProgramLog").rstrip(b"\0").decode(errors="replace")
            if status:
                raise RecfeedError(f"NVRTC failed with {status.name}: {log[:1000]}")
            return get(kind), log
        finally:
            nvrtc.nvrtcDestroyProgram(program)


class Driver:
    """One GPU's primary context, which torch and JAX use too. Call methods inside `current()`.

    Attributes:
        architecture: 90 for compute capability 9.0.
        calls: the functions that `_native.enqueue` takes.
    """

    def __init__(self, ordinal: int) -> None:
        count()
        self._cuda = cuda = bindings()[0]
        device = _call(cuda.cuDeviceGet, ordinal)
        self.name: str = _call(cuda.cuDeviceGetName, 256, device).partition(b"\0")[0].decode()
        major, minor = (
            _call(cuda.cuDeviceGetAttribute, attribute, device)
            for attribute in (
                cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        self.architecture: int = 10 * major + minor
        self._context = _call(cuda.cuDevicePrimaryCtxRetain, device)
        self.calls = [
            self._address_of(name)
            for name in (b"cuMemcpyAsync", b"cuLaunchKernel", b"cuEventRecord")
        ]

    def _address_of(self, name: bytes) -> int:
        flags = int(self._cuda.CUdriverProcAddress_flags.CU_GET_PROC_ADDRESS_LEGACY_STREAM)
        address, _ = _call(self._cuda.cuGetProcAddress, name, _API_VERSION, flags)
        if not address:
            raise RecfeedError(f"The CUDA driver has no {name.decode()}. Update it.")
        return int(address)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        cuda = self._cuda
        with contextlib.ExitStack() as stack:
            _call(cuda.cuCtxPushCurrent, self._context)
            stack.callback(cuda.cuCtxPopCurrent)
            # Otherwise a wait or an allocation here would break a graph that the user is capturing.
            relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            before = _call(cuda.cuThreadExchangeStreamCaptureMode, relaxed)
            stack.callback(cuda.cuThreadExchangeStreamCaptureMode, before)
            yield

    def check(self, status: int) -> None:
        """For what `_native.enqueue` returns."""
        if status:
            name = self._cuda.cuGetErrorName(self._cuda.CUresult(status))[1] or b"an error"
            raise RecfeedError(f"CUDA refused a copy or a launch with {name.decode()}.")

    def load(self, image: bytes, names: Sequence[str]) -> list[int]:
        """The kernels with those names, which stay loaded for good."""
        module = _call(self._cuda.cuModuleLoadData, image)
        return [int(_call(self._cuda.cuModuleGetFunction, module, name.encode())) for name in names]

    def allocate_pinned(self, size: int) -> int:
        return int(_call(self._cuda.cuMemHostAlloc, size, 0))

    def free_pinned(self, address: int) -> None:
        _call(self._cuda.cuMemFreeHost, address)

    def new_stream(self) -> int:
        """It does not wait for the default stream, and its kernels go before the model's."""
        _, highest = _call(self._cuda.cuCtxGetStreamPriorityRange)
        flags = int(self._cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)
        return int(_call(self._cuda.cuStreamCreateWithPriority, flags, highest))

    def drain(self, stream: int) -> None:
        _call(self._cuda.cuStreamSynchronize, stream)

    def new_event(self) -> int:
        """A thread that waits for it sleeps, and leaves its core to the workers."""
        flags = self._cuda.CUevent_flags
        both = int(flags.CU_EVENT_BLOCKING_SYNC) | int(flags.CU_EVENT_DISABLE_TIMING)
        return int(_call(self._cuda.cuEventCreate, both))

    def wait(self, event: int) -> None:
        _call(self._cuda.cuEventSynchronize, event)
