"""What is to be done to one image. Steps write it; a renderer carries it out."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native

FILTERS: dict[str, int] = {item.name: item.value for item in _native.Filter}
PADDINGS: dict[str, int] = {item.name: item.value for item in _native.Padding}


class Follower(Protocol):
    """A target with boxes or masks in it."""

    def xyxy(self) -> NDArray[np.float64] | None:
        """All its boxes, (n, 4). None if it has no `Boxes`."""

    def after(self, plan: Plan) -> Any:
        """The whole target after the plan's moves. It may share memory with the source."""


class Plan(_native.Plan):
    """The core's plan, and its sample's target."""

    _target: Any = None
    _follower: Follower | None = None

    def carry(self, target: Any, follower: Follower | None = None) -> None:
        """The target is that of the image as it is now. Without a follower, no move changes it."""
        self._target, self._follower = target, follower
        self.watch(follower.xyxy() if follower else None)

    @property
    def target(self) -> Any:
        """With its boxes and masks as they lie now. Raises `SampleFault` if they cannot follow."""
        return self._follower.after(self) if self._follower else self._target
