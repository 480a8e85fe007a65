"""The host's share of `device="cuda"`, and the rate that it allows. It needs torch, and no GPU.

Usage: gpu_host.py PHOTOS [CORES], where the rate is worked out for CORES cores (16).

The loader is the real one, with as many workers, but its GPU does nothing, at once. The time that
the GIL is held is found as gil.py finds it. The driver's own time is left out:
about ten calls for each batch.
"""

import contextlib
import ctypes
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from types import SimpleNamespace

import psutil

import gil

ROUNDS, BATCHES = 3, 32
IDLE_NS = 15_000_000  # in 0.3 s. Watching 16 idle worker processes takes a tenth of that
CASES = {
    "train": {"workload": "train"},
    "train on processes": {"workload": "train", "isolation": "fork"},
    "heavy": {"workload": "heavy"},
    "heavy on processes": {"workload": "heavy", "isolation": "fork"},
    "first epoch": {"workload": "train", "name": "plain", "seek_memory_mb": 0},
}


class IdleDriver:
    name = "no GPU"

    def __init__(self, ordinal):
        self._nothing = ctypes.CDLL(None).pthread_getconcurrency  # returns 0
        self.calls = [ctypes.cast(self._nothing, ctypes.c_void_p).value] * 3
        self._pinned = {}

    def current(self):
        return contextlib.nullcontext()

    def allocate_pinned(self, size):
        block = ctypes.create_string_buffer(size)
        self._pinned[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def __getattr__(self, name):
        return lambda *arguments: 0


def install():
    import torch

    from recfeed._loader.cuda import allocators, driver, kernels

    class Meta(allocators.Torch):
        def __init__(self, device):
            self._torch, self._device, self.ordinal = torch, torch.device("meta"), 0

        check = new_stream = handle_of = hand_over = staticmethod(lambda _: 0)
        using = staticmethod(contextlib.nullcontext)

    driver.Driver, allocators.ALLOCATORS["torch"] = IdleDriver, Meta
    kernels.prepare = lambda gpu, allocator: gpu.kernels.extend([0, 0])


def cpu_ns():
    """Of this process with its children."""
    children = psutil.Process().children()
    stats = (Path(f"/proc/{child.pid}/schedstat").read_text() for child in children)
    return time.process_time_ns() + sum(int(stat.split()[0]) for stat in stats)


def rounds(loader, held_ns):
    """Microseconds for each sample: of CPU time in all, and of this process's GIL."""
    import gpu

    def at_rest():
        """The times so far once the workers have stopped, and what this wait has cost."""
        began, others = time.thread_time_ns(), -1e9
        while (now := cpu_ns() - time.thread_time_ns()) - others > IDLE_NS:
            others = now
            time.sleep(0.3)
        return cpu_ns(), held_ns(), time.thread_time_ns() - began

    batches = gpu.endless(loader)
    for turn in range(2 + ROUNDS):  # in the first two, memory is new
        cpu, held, _ = at_rest()
        samples = sum(len(next(batches).images) for _ in range(BATCHES))
        # Waiting reads /proc mostly without the GIL, so it stays in that figure, as a bound.
        cpu_after, held_after, waiting = at_rest()
        if turn >= 2:
            yield [
                spent / samples / 1000 for spent in (cpu_after - cpu - waiting, held_after - held)
            ]


def main(photos, cores="16"):
    with tempfile.TemporaryDirectory() as folder:
        held_ns = gil.meter(folder)
        import gpu

        install()
        gpu.prepare(Path(photos), Path(folder), 2048)
        args = SimpleNamespace(data=Path(folder), batch=gpu.BATCH, workers=int(cores))
        print("| case | CPU us | GIL us | KB uploaded | by Pillow | images/s allowed |")
        print("|---|--:|--:|--:|--:|--:|")
        for case, options in CASES.items():
            with gpu.loader_of(args, **options) as loader:
                cpu_us, gil_us = map(median, zip(*rounds(loader, held_ns)))
                stats = loader.stats()
            print(
                f"| {case} | {cpu_us:.0f} | {gil_us:.1f} "
                f"| {1024 * stats['uploaded_mb'] / stats['samples']:.0f} "
                f"| {stats['decoded_by_pillow'] / stats['samples']:.1%} "
                f"| {1e6 / max(cpu_us / args.workers, gil_us):,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
