"""A loader's position in its order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recfeed._core import validate
from recfeed._loader.order import EpochPosition, Order, saved_state

_START = EpochPosition(0)


@dataclass(eq=False)
class Cursor:
    """
    Attributes:
        at: after the last batch that was delivered.
        is_resuming: the next pass goes on from there, and does not start the next epoch.
        is_chosen: the position was set from outside, and nothing has been delivered since.
        choices: how often that has happened.
    """

    order: Order
    at: EpochPosition = _START
    is_resuming: bool = False
    is_chosen: bool = False
    choices: int = 0

    @property
    def epoch(self) -> int:
        return self.at.epoch

    def start(self) -> EpochPosition:
        """Move to where the next pass starts."""
        if self.at.position and not self.is_resuming:
            self.at = self.at.next_epoch()
        return self.at

    def set_epoch(self, epoch: int) -> None:
        epoch = validate.integer("epoch", epoch, 0, saved_state.MAX_EPOCH)
        if not (self.is_resuming and epoch == self.epoch):
            self.at, self.is_resuming = EpochPosition(epoch), False
            self.order.restart(epoch)
        self.is_chosen, self.choices = True, self.choices + 1

    def load(self, state: Mapping[str, Any], seed: int) -> None:
        """`seed` is the one that the state must have."""
        self.at = saved_state.load(self.order, state, seed)
        self.is_resuming, self.is_chosen, self.choices = True, True, self.choices + 1
