"""Chooses who makes a loader's batches."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from recfeed._core import system, validate
from recfeed._core.errors import ConfigError
from recfeed._core.text import counted
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.workers.executor import CallingThread, Executor, usable_cores
from recfeed._loader.workers.threads import Threads

DEFAULT_TIMEOUT_S = 120


@dataclass(frozen=True)
class WorkerConfig:
    count: int
    isolation: str  # never "auto"
    prefetch: int
    timeout_s: float | None

    @classmethod
    def checked(
        cls, job: BatchBuilder, workers: Any, prefetch: Any, isolation: Any, timeout_s: Any
    ) -> WorkerConfig:
        count = usable_cores() if workers is None else validate.integer("workers", workers, 0, 4096)
        validate.choice("isolation", isolation, ("auto", "thread", "process", "fork"))
        if timeout_s is not None:
            timeout_s = validate.real("timeout_s", timeout_s, 0.001)
        if count == 0 and isolation in ("process", "fork"):
            raise ConfigError(
                f"isolation={isolation!r} conflicts with workers=0, which runs everything on the "
                "calling thread. Remove one."
            )
        if isolation == "fork" and not system.CAN_FORK:
            raise ConfigError("isolation='fork' cannot work on Windows. Use isolation='process'.")
        if isolation == "thread" and timeout_s not in (None, DEFAULT_TIMEOUT_S):
            raise ConfigError(
                f"timeout_s={timeout_s:g} conflicts with isolation='thread': only a process can be "
                "stopped. Remove one."
            )
        if isolation == "auto":
            isolation = "process" if job.runs_user_code and count else "thread"
        return cls(count, isolation, validate.integer("prefetch", prefetch, 0, 4096), timeout_s)

    @property
    def ahead(self) -> int:
        """Threads share each batch, but a process needs one of its own to be busy."""
        if self.count == 0:
            return 0
        return self.prefetch + (0 if self.isolation == "thread" else 2 * self.count - 1)

    def start(self, job: BatchBuilder) -> Executor:
        if self.count == 0:
            return CallingThread(job)
        if self.isolation == "thread":
            return Threads(job, self.count, self.prefetch)
        # Importing this takes time that a loader on threads should not spend.
        from recfeed._loader.workers.processes import Processes

        return Processes(job, self.count, self.timeout_s, forks=self.isolation == "fork")

    def describe(self) -> str:
        if self.count == 0:
            return "the calling thread"
        kind = "thread" if self.isolation == "thread" else "process"
        kind = f"forked {kind}" if self.isolation == "fork" else kind
        workers = counted(self.count, kind, "" if kind == "thread" else f"{kind}es")
        return f"{workers}, {counted(self.ahead, 'batch', 'batches')} ahead"
