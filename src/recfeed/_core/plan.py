"""What is to be done to one image. Steps write a plan, and the core carries it out."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.errors import SampleFault
from recfeed._core.status import require_ok
from recfeed._core.targets import Mask, SpatialTargets

FILTERS: dict[str, int] = {item.name: item.value for item in _native.Filter}
PADDINGS: dict[str, int] = {item.name: item.value for item in _native.Padding}


class Plan(_native.Plan):
    """The core's plan, and the target that follows its geometry.

    Attributes:
        obstacle: why the target cannot follow a step that moves pixels, if it cannot.
    """

    obstacle: SampleFault | None = None
    _target: Any = None
    _spatial: SpatialTargets | None = None

    def carry(self, target: Any, follows: bool = True) -> None:
        """Take the target of the image as it is now through the coming steps, if it `follows`."""
        self._target, self._spatial, self.obstacle = target, None, None
        if follows and target is not None and not is_numeric(target):
            self._spatial = SpatialTargets(target)
            self.obstacle = self._spatial.obstacle(self.height, self.width)
        self.track(self._spatial.xyxy() if self._spatial and self._spatial.boxes else None)

    @property
    def target(self) -> Any:
        """With its boxes and masks as they lie now. It may share memory with the source's."""
        spatial = self._spatial
        if self.obstacle and self.has_moved:
            raise self.obstacle
        if not spatial or not (spatial.boxes or self.has_moved):
            return self._target
        return spatial.replaced(
            spatial.boxes_at(*self.boxes()) if spatial.boxes else (),
            map(self._moved, spatial.masks) if self.has_moved else spatial.masks,
        )

    def boxes(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The corners of the tracked boxes that are left, and the rows at which they began."""
        corners, rows = self.moved_boxes()
        return np.frombuffer(corners, np.float64).reshape(-1, 4), np.frombuffer(rows, np.int64)

    def _moved(self, mask: Mask) -> Mask:
        values, fill = mask._as_bytes()
        moved = np.empty((self.height, self.width, len(fill)), np.uint8)
        require_ok(self.move_mask(values, fill, moved))
        return mask._with_bytes(moved, self.height, self.width)


def is_numeric(target: Any) -> bool:
    """Whether it is a number or a vector, which no step changes."""
    return type(target) in (int, float) or (type(target) is np.ndarray and target.ndim < 2)


def draw(
    pixels: NDArray[np.uint8], plan: Plan, images: NDArray[Any], row: int, interleaved: bool
) -> None:
    """Carry out a plan on decoded pixels, into one row of `images`. Raises `SampleFault`."""
    require_ok(_native.render_pixels(pixels, plan.numbers, images, row, interleaved))
