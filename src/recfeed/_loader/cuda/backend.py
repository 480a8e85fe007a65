"""What a loader with `device="cuda"` does differently."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Mapping
from typing import Any

from recfeed._loader.builder import BatchBuilder
from recfeed._loader.cuda import self_test
from recfeed._loader.cuda.allocators import OWNERS
from recfeed._loader.cuda.command_buffer import PackingJob
from recfeed._loader.cuda.gpu import PinnedPool, gpu_of
from recfeed._loader.cuda.relay import Relay
from recfeed._loader.image_builder import ImageBuilder
from recfeed._loader.workers.config import WorkerConfig
from recfeed._loader.workers.executor import Executor

_COUNTS = ("decoded_on_device", "rendered_on_device", "refused_by_device")


class CudaBackend:
    """Construction only checks that there is a GPU. CUDA starts with the first epoch."""

    def __init__(self, job: BatchBuilder) -> None:
        assert job.form.cuda is not None
        self._job = job
        self._device = job.form.cuda
        self._obstacle = _obstacle_in(job)
        self._name = ""
        self._relay: weakref.ref[Relay] | None = None
        OWNERS[job.form.output].check(self._device)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_relay": None}

    def ahead(self, staffing: WorkerConfig) -> int:
        return self._on_host(staffing).ahead

    def _on_host(self, staffing: WorkerConfig) -> WorkerConfig:
        """`prefetch` counts the batches on the device. The host makes more, to stay busy while
        those travel. Parcels are small, and with many of them threads take large chunks."""
        if not staffing.prefetch:
            return staffing
        more = 1 if self._obstacle or staffing.isolation != "thread" else staffing.prefetch + 2
        return dataclasses.replace(staffing, prefetch=staffing.prefetch + more)

    def start(self, staffing: WorkerConfig) -> Executor:
        job, on_host = self._job, self._on_host(staffing)
        owner = OWNERS[job.form.output](self._device)
        gpu = gpu_of(owner)
        self._name = f"cuda:{owner.ordinal}, {gpu.driver.name}"
        if isinstance(job, ImageBuilder) and not self._obstacle:
            self_test.prepare(gpu, owner)
            if gpu.kernels:
                pool = PinnedPool(gpu.driver, 2 * (on_host.prefetch + 3))
                job = PackingJob.like(
                    job, pool.allocate if staffing.isolation == "thread" else None
                )
            else:
                self._obstacle = f"the kernels cannot be used. {gpu.obstacle}"
        ahead = staffing.prefetch if staffing.count else None
        relay = Relay(on_host.start(job), job, gpu, owner, ahead)
        self._relay = weakref.ref(relay)
        return relay

    def stats(self, counts: Mapping[str, int]) -> dict[str, float]:
        relay = self._relay() if self._relay else None
        return {
            **{name: counts[name] for name in _COUNTS},
            "uploaded_mb": counts["uploaded_bytes"] / 2**20,
            "device_mb": relay.sender.device_bytes / 2**20 if relay else 0,
        }

    def describe(self, counts: Mapping[str, int]) -> list[tuple[str, str]]:
        lines = [("device", self._name or f"{self._device}, not started yet")]
        if self._obstacle:
            return [*lines, ("", f"batches are made on the host and uploaded: {self._obstacle}")]
        decoded, rendered = counts["decoded_on_device"], counts["rendered_on_device"]
        return [
            *lines,
            ("", "the host reads and plans; kernels decode JPEGs and carry out the steps"),
            (
                "",
                f"so far {decoded} wholly on the device, {rendered - decoded} decoded on the host, "
                f"{counts['samples'] - rendered} wholly on the host",
            ),
        ]


def _obstacle_in(job: BatchBuilder) -> str | None:
    """Why the kernels have no part in this job."""
    if not isinstance(job, ImageBuilder) or not job.reads_encoded:
        return "the data set decodes its own samples"
    if job.chain.runs_user_code:
        return "a step runs user code"
    if callable(job.collate):
        return "the collate function needs the pixels"
    if job.form.output == "jax" and job.collate != "stack":
        return f"under collate={job.collate!r}, JAX would compile for every new shape"
    return None
