"""How Lightning tells a loader the epoch."""

from __future__ import annotations

import sys
from types import FrameType

from recfeed._loader.cursor import Cursor

_CALLERS = 3  # between the hook and the loop that holds the trainer


class EpochHook:
    """Stands where torch's batch sampler would, since Lightning calls `set_epoch` only on
    `loader.sampler` and on `loader.batch_sampler.sampler`."""

    def __init__(self, cursor: Cursor) -> None:
        self._cursor = cursor

    @property
    def sampler(self) -> EpochHook:
        return self

    def set_epoch(self, epoch: int) -> None:
        cursor = self._cursor
        # A short loader that Lightning cycles beside a longer one is ahead of the trainer's epoch.
        if not (cursor.is_resuming and cursor.epoch > epoch):
            cursor.set_epoch(0 if _is_overfitting(sys._getframe(1)) else epoch)


def _is_overfitting(frame: FrameType | None) -> bool:
    """Under `overfit_batches`, Lightning stops torch's loaders shuffling, and tells no other."""
    for _ in range(_CALLERS):
        if frame is None:
            break
        if trainer := getattr(frame.f_locals.get("self"), "trainer", None):
            return bool(getattr(trainer, "overfit_batches", 0))
        frame = frame.f_back
    return False
