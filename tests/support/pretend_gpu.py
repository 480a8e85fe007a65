"""A strict stand-in for a GPU, whose kernels are the real ones built as host C++.

Work on a stream happens as late as it may: only when something waits for it. Memory is handed out
again as early as the real allocators may, and is scribbled on in between. So a missing wait, or a
buffer that is reused too soon, gives wrong bytes or a complaint.
"""

import contextlib
import ctypes
import fcntl
import hashlib
import itertools
import math
import os
import shutil
import subprocess
import threading
import weakref
from collections import deque

import numpy as np
import pytest

from recfeed._core.errors import RecfeedError
from recfeed._loader.cuda import driver, gpu, kernels
from support import ROOT

SCRIBBLE = 0xA5
INVALID_VALUE = 1


def built(tmp_path_factory, name, *flags):
    """A file of this folder, compiled once for all the processes of a run of the tests."""
    compiler = shutil.which(os.environ.get("CXX", "c++")) or pytest.skip("needs a C++ compiler")
    folder = tmp_path_factory.getbasetemp()
    folder = folder.parent if os.environ.get("PYTEST_XDIST_WORKER") else folder
    path = folder / f"{name}-{hashlib.sha256(repr(flags).encode()).hexdigest()[:8]}"
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            common = ["-std=c++17", "-O1", "-ffp-contract=off", "-I", ROOT / "native", "-o", path]
            subprocess.run(
                [compiler, *common, *flags, ROOT / "tests" / "support" / name], check=True
            )
    return path


def host_kernels(tmp_path_factory):
    return built(tmp_path_factory, "on_host.cpp", "-shared", "-fPIC")


class Stream:
    def __init__(self, device):
        self._work = deque()
        self.queued = self.done = 0
        self.cuda_stream = next(device.handles)
        device.streams[self.cuda_stream] = self

    def later(self, work):
        self._work.append(work)
        self.queued += 1

    def run(self, until=None):
        while self.done < (self.queued if until is None else until):
            self._work.popleft()()
            self.done += 1


class Block:
    def __init__(self, size, stream=None):
        self.bytes = np.full(size + 256, SCRIBBLE, np.uint8)
        self.bytes = self.bytes[-self.bytes.ctypes.data % 256 :][:size]
        self.address, self.size, self.stream = self.bytes.ctypes.data, size, stream
        self.is_free = False
        self.users = set()  # other streams, which `record_stream` has named
        self.waits = []  # once it is free: how far those must have come


def _callback(*types):
    return ctypes.CFUNCTYPE(ctypes.c_int, *types)


class Device:
    """The driver, with the methods of `Driver`, and the memory that the frameworks hand out.

    Attributes:
        complaints: what a real GPU would have let pass, or crashed on.
        spoil: is called with the arguments of each launch when it has run.
    """

    name, architecture = "Pretend H100", 90

    def __init__(self, library):
        word, size, handle = ctypes.c_uint, ctypes.c_uint64, ctypes.c_void_p
        self._run = ctypes.CDLL(str(library)).launch
        self._run.argtypes = [ctypes.c_int, word, size, size, size, word, ctypes.c_bool]
        self._callbacks = [
            _callback(size, size, size, handle)(self._guarded(self._copy)),
            _callback(handle, *[word] * 7, handle, ctypes.POINTER(handle), handle)(
                self._guarded(self._launch)
            ),
            _callback(handle, handle)(self._guarded(self._record)),
        ]
        self.calls = [ctypes.cast(each, handle).value for each in self._callbacks]
        self.lock = threading.RLock()
        self.local = threading.local()
        self.handles = itertools.count(1000)
        self.streams, self.events, self.pinned, self.memory = {}, {}, {}, {}
        self.consumer = Stream(self)
        self.complaints, self.ordinals = [], []
        self.launches = self.pinnings = 0
        self.spoil = self.failure = None
        self._process = os.getpid()

    def require(self, condition, complaint):
        if not condition:
            self.complaints.append(complaint)
        return condition

    def _entered(self):
        assert os.getpid() == self._process, "CUDA was called in a forked child"
        self.require(getattr(self.local, "depth", 0), "no context is current")
        return self.lock

    def _guarded(self, method):
        def call(*arguments):
            with self._entered():
                return 0 if method(*arguments) is not False else INVALID_VALUE

        return call

    def _inside(self, blocks, address, size):
        return any(
            start <= address and address + size <= start + block.size and not block.is_free
            for start, block in list(blocks.items())
        )

    def _copy(self, to, source, size, stream):
        def is_sound():
            up = self._inside(self.pinned, source, size) and self._inside(self.memory, to, size)
            down = self._inside(self.memory, source, size) and self._inside(self.pinned, to, size)
            return self.require(up or down, "a copy is not between pinned and device memory")

        self.streams[stream].later(lambda: is_sound() and ctypes.memmove(to, source, size))
        return is_sound()

    def _launch(self, function, blocks, *rest):
        *shape, shared, stream, parameters, extra = rest
        kernel = function - 1
        if not self.require(
            blocks and shape == [1, 1, (256, 32)[kernel], 1, 1] and not shared and not extra,
            "a launch has the wrong shape",
        ):
            return False
        upload, scratch, stages_at = (
            ctypes.c_uint64.from_address(parameters[i]).value for i in range(3)
        )
        count = ctypes.c_uint.from_address(parameters[3]).value

        def run():
            alive = self._inside(self.memory, upload, stages_at) and scratch in self.memory
            if self.require(
                alive and not self.memory[scratch].is_free, "a kernel's memory is gone"
            ):
                self.launches += 1
                self._run(kernel, blocks, upload, scratch, stages_at, count, self.launches % 2)
                if self.spoil:
                    self.spoil(self.memory[scratch].bytes)

        self.streams[stream].later(run)
        return True

    def _record(self, event, stream):
        self.require(self.events[event] is None, "an event is reused before it was waited for")
        self.events[event] = self.streams[stream], self.streams[stream].queued

    @contextlib.contextmanager
    def current(self):
        self.local.depth = getattr(self.local, "depth", 0) + 1
        try:
            yield
        finally:
            self.local.depth -= 1

    def check(self, status):
        if status:
            raise RecfeedError("CUDA refused a copy or a launch with CUDA_ERROR_INVALID_VALUE.")

    def load(self, image, names):
        with self._entered():
            return [1 + ["pixels", "segments"].index(name) for name in names]

    def allocate_pinned(self, size):
        with self._entered():
            block = Block(size)
            self.pinned[block.address] = block
            self.pinnings += 1
            return block.address

    def free_pinned(self, address):
        with self._entered():
            self.pinned.pop(address).bytes[:] = SCRIBBLE

    def new_stream(self):
        with self._entered():
            return Stream(self).cuda_stream

    def drain(self, stream):
        with self._entered():
            self.streams[stream].run()

    def new_event(self):
        with self._entered():
            self.events[event := next(self.handles)] = None
            return event

    def wait(self, event):
        with self._entered():
            stream, place = self.events[event]
            self.events[event] = None
            stream.run(place)
            if self.failure:
                raise RecfeedError(f"CUDA's cuEventSynchronize failed with {self.failure}.")

    def allocate(self, size, stream):
        """As torch does: a free block goes to its own stream at once, unless others were named."""
        with self.lock:
            for block in self.memory.values():
                is_idle = block.is_free and all(user.done >= place for user, place in block.waits)
                if is_idle and (block.size, block.stream) == (size, stream):
                    block.is_free, block.users = False, set()
                    stream.later(lambda block=block: block.bytes.fill(SCRIBBLE))
                    return block
            block = Block(size, stream)
            self.memory[block.address] = block
            return block

    @staticmethod
    def free(block):
        block.waits = [(user, user.queued) for user in block.users]
        block.is_free = True

    def holds(self, address):
        return self._inside(self.memory, address, 0)


def install(monkeypatch, library):
    """Put a new device behind `recfeed._loader.cuda.driver`."""
    device = Device(library)

    def opened(ordinal):
        device.ordinals.append(ordinal)
        return device

    monkeypatch.setattr(driver, "Driver", opened)
    monkeypatch.setattr(driver, "count", lambda: 2)
    monkeypatch.setattr(driver, "bindings", lambda: None)
    monkeypatch.setattr(kernels, "image_for", lambda architecture: b"")
    monkeypatch.setattr(gpu, "_gpus", {})
    return device


def lend_to_torch(monkeypatch, device, torch):
    """Tensors "on the device" are the host's, over the device's blocks."""
    plain_empty, local = torch.empty, threading.local()

    def current_stream(_=None):
        return getattr(local, "stream", device.consumer)

    def new_stream(place, **_):
        stream = Stream(device)
        stream.ordinal = place.index
        return stream

    @contextlib.contextmanager
    def on(place):
        before, local.ordinal = getattr(local, "ordinal", 0), place.index
        try:
            yield
        finally:
            local.ordinal = before

    @contextlib.contextmanager
    def using(stream):
        own = getattr(local, "ordinal", 0)
        device.require(getattr(stream, "ordinal", own) == own, "torch would select another GPU")
        before, local.stream = current_stream(), stream
        try:
            yield
        finally:
            local.stream = before

    def empty(*shape, **options):
        if not str(options.get("device")).startswith("cuda"):
            return plain_empty(*shape, **options)
        (shape,), dtype = shape, options["dtype"]
        size = math.prod(shape) * dtype.itemsize
        if not size:
            return plain_empty(shape, dtype=dtype)
        block = device.allocate(size, current_stream())
        root = np.frombuffer(block.bytes.data, np.uint8)
        weakref.finalize(root, device.free, block)
        return torch.from_numpy(root).view(dtype).reshape(shape)

    def record_stream(tensor, stream):
        if tensor.numel():
            device.memory[tensor.untyped_storage().data_ptr()].users.add(stream)

    monkeypatch.setattr(torch, "empty", empty)
    monkeypatch.setattr(torch.Tensor, "record_stream", record_stream)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "Stream", new_stream)
    monkeypatch.setattr(torch.cuda, "device", on)
    monkeypatch.setattr(torch.cuda, "stream", using)
    monkeypatch.setattr(torch.cuda, "default_stream", lambda _: device.consumer)
    monkeypatch.setattr(torch.cuda, "current_stream", current_stream)


def lend_to_jax(monkeypatch, device, jax):
    """JAX's real arrays on the CPU serve. New zeros arrive late, unless they are waited for."""
    local_devices, zeros = jax.local_devices, jax.numpy.zeros

    class Coming:
        def __init__(self, array):
            self._array = array

        def block_until_ready(self):
            array = self._array.block_until_ready()
            block = Block(0)
            block.address, block.size = array.unsafe_buffer_pointer(), array.nbytes
            block.bytes = np.ctypeslib.as_array(
                (ctypes.c_uint8 * block.size).from_address(block.address)
            )
            device.memory[block.address] = block
            weakref.finalize(array, device.free, block)
            return array

    def devices(process_index=None, backend=None):
        return local_devices(process_index, "cpu" if backend == "cuda" else backend)

    def late_zeros(*arguments, **options):
        array = zeros(*arguments, **options)
        return Coming(array) if "device" in options else array

    monkeypatch.setattr(jax, "local_devices", devices)
    monkeypatch.setattr(jax.numpy, "zeros", late_zeros)


class Sanitized:
    """The kernels under ASan and UBSan, in a process of their own."""

    def __init__(self, tmp_path_factory):
        flags = ["-DAS_PROGRAM", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
        self._command = [built(tmp_path_factory, "on_host.cpp", *flags)]
        self._process = None

    def run(self, sealed, dtype):
        """The damage flags and the arrays' bytes."""
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(self._command, stdin=-1, stdout=-1)
        width = {"uint8": 1, "float32": 4}.get(dtype, 2)
        sizes = [math.prod(shape) * width for shape in sealed.shapes]
        pictures = sealed.views * sealed.rows
        head = [len(sealed.memory), sealed.scratch_bytes, sealed.addresses_at, sealed.flags_at]
        tail = [len(sizes), *sizes, len(sealed.launches), *itertools.chain(*sealed.launches)]
        for part in (np.array([*head, pictures]), sealed.memory, np.array(tail)):
            self._process.stdin.write(part.tobytes())
        self._process.stdin.flush()
        flags, *arrays = (self._process.stdout.read(size) for size in [pictures, *sizes])
        assert [*map(len, arrays)] == sizes, "the kernels were stopped: see stderr"
        return flags, arrays

    def close(self):
        if self._process:
            self._process.communicate()
