"""Keeps the boxes and masks in a target on their pixels while the plan moves those."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import masks
from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan
from recfeed._core.ragged_boxes import unpacked
from recfeed._core.targets import Parts


def follow(target: Any, height: int, width: int) -> SpatialTargets | None:
    """A plan's follower for the target of an image of that size, unless it needs none."""
    parts = Parts(target)
    obstacle = _obstacle(parts, height, width)
    return SpatialTargets(parts, obstacle) if parts or obstacle else None


def _obstacle(parts: Parts, height: int, width: int) -> SampleFault | None:
    """Why the target cannot follow a geometric step."""
    for mask in parts.masks:
        if (shape := mask.array.shape)[:2] != (height, width):
            advice = "A Mask has its image's height and width first"
            return SampleFault(
                "label",
                f"its Mask has shape {shape}, but the image is {height} x {width}. {advice}",
            )
    for leaf in parts.others:
        shape = leaf.size[::-1] if hasattr(leaf, "getbands") else getattr(leaf, "shape", ())
        if isinstance(shape, tuple) and (height, width) in (shape[:2], shape[-2:]):
            return SampleFault(
                "steps",
                f"its target holds an array of the image's own {height} x {width} pixels, which "
                "would stay behind when a step moves them. Wrap it in rf.Mask",
            )
        if type(leaf).__module__.startswith("torchvision.tv_tensors"):
            return SampleFault(
                "steps",
                f"its target holds torchvision's {type(leaf).__name__}, which would stay behind "
                "when a step moves the pixels. Use rf.Boxes or rf.Mask",
            )
    return None


class SpatialTargets(NamedTuple):
    """What `Follower` describes. Boxes move at once, and masks when asked for."""

    parts: Parts
    obstacle: SampleFault | None

    def xyxy(self) -> NDArray[np.float64] | None:
        return self.parts.xyxy() if self.parts.boxes else None

    def after(self, plan: Plan) -> Any:
        parts, moves = self.parts, plan.moves()
        if moves and self.obstacle:
            raise self.obstacle
        if not (parts.boxes or (moves and parts.masks)):
            return parts.target
        return parts.replaced(
            parts.boxes_at(*unpacked(plan.corners())) if parts.boxes else (),
            [masks.moved(mask, moves) if moves else mask for mask in parts.masks],
        )
