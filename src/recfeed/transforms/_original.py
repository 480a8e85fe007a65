"""From a model's boxes back to the image as it is stored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError, SampleFault
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed._core.targets import as_numbers
from recfeed.transforms import _arguments
from recfeed.transforms._step import ImageSpec, Step
from recfeed.transforms._user import as_steps


class _NotFixedError(Exception):
    pass


class _Frame(Plan):
    def __getattr__(self, name: str) -> NoReturn:
        """Steps ask for more than a plan has only to run the user's code, or to mix a batch."""
        raise _NotFixedError


class Placement(NamedTuple):
    """Where the steps put a stored image: (x, y) goes to `(x, y) * scale + offset`."""

    scale: NDArray[np.float64]
    offset: NDArray[np.float64]
    size: tuple[int, int]  # the height and width of the stored image
    loaded_size: tuple[int, int]

    def points_back(self, xy: NDArray[Any]) -> NDArray[np.float64]:
        return np.asarray((xy - self.offset) / self.scale)

    def boxes_back(self, xyxy: NDArray[Any]) -> NDArray[np.float64]:
        corners = self.points_back(xyxy.reshape(*xyxy.shape[:-1], 2, 2))
        return np.clip(corners, 0, self.size[::-1]).reshape(xyxy.shape)


def placement_of(steps: Sequence[Step], size: Any, bucket: tuple[int, int] = (0, 0)) -> Placement:
    """Of an image of that height and width, in a batch for which a sampler chose `bucket`."""
    faults = []
    for channels in (3, 1, 4):  # no pixel is made, so any that suit the steps will do
        try:
            return _placement(steps, *_arguments.size(size), channels, bucket)
        except SampleFault as fault:
            faults.append(fault)
    raise ConfigError(f"size={size!r} does not suit the steps: {faults[0].reason}.")


def _placement(
    steps: Sequence[Step], height: int, width: int, channels: int, bucket: tuple[int, int]
) -> Placement:
    frame = _Frame(height, width, channels)
    frame.set_batch((0, *bucket))
    frame.track(np.array([[0, 0, width, height]], np.float64))  # for steps that need boxes
    for step in steps:
        try:
            step._check(ImageSpec(None))
            step.describe(frame, rng := Rng(0))
            matrix = np.reshape(frame.matrix(), (3, 3))
            is_upright = (
                min(matrix[0, 0], matrix[1, 1]) > 0 and not matrix[[0, 1, 2, 2], [1, 0, 0, 1]].any()
            )
            if rng.bits() != Rng(0).bits() or not is_upright:
                raise _NotFixedError
        except _NotFixedError:
            raise ConfigError(
                f"{step!r} cannot be undone, since it is random or runs your own code. Pass only "
                "steps such as Resize, Letterbox, Pad, CenterCrop and Normalize."
            ) from None
    matrix = np.reshape(frame.matrix(), (3, 3))
    loaded = frame.height, frame.width
    return Placement(matrix.diagonal()[:2], matrix[:2, 2], (height, width), loaded)


def to_original(xyxy: Any, steps: Any, size: Any) -> NDArray[np.float32]:
    """Map boxes on a loaded image back to the stored one, and clip them to it.

    The result is a float32 array. `rf.detection.coco_results` does the same for a whole batch,
    with masks and keypoints.

    Args:
        xyxy: The boxes, as an array or a tensor of shape (..., 4).
        steps: The loader's steps. They must draw nothing at random, and run none of your code.
        size: The stored image's (height, width), as in `source.sizes`.

    Example:
        >>> T.to_original([[0, 0, 50, 50]], [T.Resize((100, 100))], (200, 400)).tolist()
        [[0.0, 0.0, 200.0, 100.0]]
    """
    corners = as_numbers("xyxy", xyxy)
    if corners.shape == (0,):
        corners = corners.reshape(0, 4)
    if corners.shape[-1:] != (4,):
        raise ConfigError(f"xyxy has shape {corners.shape}, not (..., 4).")
    return placement_of(as_steps(steps), size).boxes_back(corners).astype(np.float32)
