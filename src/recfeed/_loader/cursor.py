"""A loader's place in its order."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recfeed._core import validate
from recfeed._loader.order import Order, saved_state

Place = tuple[int, int]  # an epoch, and a position in it


@dataclass(eq=False)
class Cursor:
    """
    Attributes:
        place: after the last batch that was delivered.
        is_resuming: the next pass goes on from there, and does not start the next epoch.
        is_chosen: the place was set from outside, and nothing has been delivered since.
        choices: how often that has happened.
    """

    order: Order
    place: Place = (0, 0)
    is_resuming: bool = False
    is_chosen: bool = False
    choices: int = 0

    @property
    def epoch(self) -> int:
        return self.place[0]

    def start(self) -> Place:
        """Move to where the next pass starts."""
        if self.place[1] and not self.is_resuming:
            self.place = self.epoch + 1, 0
        return self.place

    def set_epoch(self, epoch: int) -> None:
        epoch = validate.integer("epoch", epoch, 0, saved_state.MAX_EPOCH)
        if not (self.is_resuming and epoch == self.epoch):
            self.place, self.is_resuming = (epoch, 0), False
            self.order.restart(epoch)
        self.is_chosen, self.choices = True, self.choices + 1

    def load(self, state: Mapping[str, Any], seed: int) -> None:
        """`seed` is the one that the state must have."""
        self.place = saved_state.load(self.order, state, seed)
        self.is_resuming, self.is_chosen, self.choices = True, True, self.choices + 1
