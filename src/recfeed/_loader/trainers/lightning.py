"""How Lightning tells a loader the epoch, and what a loader checks in Lightning's trainer."""

from __future__ import annotations

import sys
from types import FrameType
from typing import TYPE_CHECKING, Any

from recfeed._core.errors import ConfigError
from recfeed._loader.order import replicas_of

if TYPE_CHECKING:
    from recfeed._loader.loader import Loader

_CALLERS = 3  # between the hook and the loop that holds the trainer


class EpochHook:
    """Stands where torch's batch sampler would, since Lightning calls `set_epoch` only on
    `loader.sampler` and on `loader.batch_sampler.sampler`."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    @property
    def sampler(self) -> EpochHook:
        return self

    def set_epoch(self, epoch: int) -> None:
        loader, cursor = self._loader, self._loader._cursor
        if trainer := _trainer_of(sys._getframe(1)):
            _check(loader, trainer)
        # A short loader that Lightning cycles beside a longer one is ahead of the trainer's epoch.
        if not (cursor.is_resuming and cursor.epoch > epoch):
            # Under `overfit_batches`, Lightning stops torch's loaders shuffling, and no other.
            cursor.set_epoch(0 if trainer and trainer.overfit_batches else epoch)
        if trainer and trainer.training and cursor.is_resuming and cursor.epoch == epoch:
            _recount(loader, trainer.fit_loop)


def _trainer_of(frame: FrameType | None) -> Any:
    for _ in range(_CALLERS):
        if frame is None:
            break
        trainer = getattr(frame.f_locals.get("self"), "trainer", None)
        if hasattr(trainer, "fit_loop"):
            return trainer
        frame = frame.f_back
    return None


def _check(loader: Loader, trainer: Any) -> None:
    if loader._order.last_batch == "rollover":
        raise ConfigError(
            "last_batch='rollover' conflicts with Lightning, which counts the batches once and "
            "would cut the longer epochs short. Use last_batch='discard' or 'keep'."
        )
    # Lightning divides the sampler of a torch loader, and leaves ours as it is.
    divides = trainer.world_size > 1 and trainer._accelerator_connector.use_distributed_sampler
    if divides and not loader._order.looks_ahead and replicas_of(loader.sampler) == 1:
        loader._take_share("Lightning")


def _recount(loader: Loader, loop: Any) -> None:
    """Lightning ends a resumed epoch by its count of the batches that are done. On another number
    of devices, or with another batch size, those samples make another number of batches."""
    progress = loop.epoch_loop.batch_progress.current
    is_alone = len(loop._combined_loader.flattened) == 1
    if is_alone and loader._position and (left := loader._steps_left()) is not None:
        shift = max(len(loader) - left, 0) - progress.ready
        for name in ("ready", "started", "processed", "completed"):
            setattr(progress, name, max(getattr(progress, name) + shift, 0))
