"""The size of image that some anchors were made for."""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError
from recfeed.detection._layouts import stride_of


class SizedAnchors(np.ndarray[Any, np.dtype[np.float32]]):
    """An array of anchors that knows its height and width, for as long as its values stay."""

    _made_for: tuple[int, int, int] | None = None  # those, and the checksum of the values

    @classmethod
    def of(cls, anchors: NDArray[np.float32], height: int, width: int) -> SizedAnchors:
        sized = anchors.view(cls)
        sized._made_for = height, width, zlib.crc32(anchors.data)
        return sized

    def __array_finalize__(self, other: Any) -> None:
        self._made_for = getattr(other, "_made_for", None)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """What is computed from anchors is a plain array."""
        return array[()] if return_scalar else np.asarray(array)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (np.asarray(self), self._made_for)


def _restored(array: NDArray[Any], made_for: tuple[int, int, int] | None) -> SizedAnchors:
    sized = array.view(SizedAnchors)
    sized._made_for = made_for
    return sized


class AnchorSize(NamedTuple):
    """An image suits the anchors if each of its sides differs from these by less than `slack`."""

    height: float
    width: float
    slack: float

    @classmethod
    def of(cls, given: Any, anchors: NDArray[np.float32]) -> AnchorSize:
        """`anchors` are `given` as checked. Any size suits those that show none."""
        made_for = given._made_for if isinstance(given, SizedAnchors) else None
        if made_for and made_for[2] == zlib.crc32(anchors.data):
            return cls(made_for[0], made_for[1], 1)
        # A tensor or a file keeps only the values. Their finest grid gives the size to one cell.
        left, top = anchors[:, :2].min(axis=0).tolist()
        columns = np.unique(anchors[anchors[:, 1] == top, 0])
        rows = np.unique(anchors[anchors[:, 0] == left, 1])
        stride = 2 * left
        is_grid = (
            min(len(rows), len(columns)) > 1
            and stride > 0
            and all(
                np.allclose(centres, (np.arange(len(centres)) + 0.5) * stride, rtol=1e-3)
                for centres in (rows, columns)
            )
        )
        if is_grid:
            stride = stride_of(anchors, (len(rows), len(columns)), stride)
        return cls(len(rows) * stride, len(columns) * stride, stride if is_grid else np.inf)

    def require(self, height: int, width: int) -> None:
        if max(abs(height - self.height), abs(width - self.width)) >= self.slack:
            size = f"{'' if self.slack == 1 else 'about '}{self.height:g} x {self.width:g}"
            raise ConfigError(
                f"The anchors were made for images of {size} pixels (height x width), but these "
                f"are {height} x {width}. Resize the images to the anchors' size, or make the "
                f"anchors with ssd_anchors(..., height={height}, width={width})."
            )
