"""From a model's boxes back to the image as it is stored."""

from __future__ import annotations

from typing import Any, NoReturn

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


def _placement(steps: list[Step], height: int, width: int, channels: int) -> tuple[Any, Any]:
    """Where the stored image lies: (x, y) goes to `(x, y) * scale + offset`."""
    frame = _Frame(height, width, channels)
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
    return matrix.diagonal()[:2], matrix[:2, 2]


def to_original(xyxy: Any, steps: Any, size: Any) -> NDArray[np.float32]:
    """Map boxes on a loaded image back to the stored one, and clip them to it.

    Args:
        xyxy: (..., 4), an array or a tensor.
        steps: the loader's. They must draw nothing at random and run no code of the user's.
        size: the stored image's (height, width), as in `source.sizes`.
    """
    corners = as_numbers("xyxy", xyxy)
    if corners.shape == (0,):
        corners = corners.reshape(0, 4)
    if corners.shape[-1:] != (4,):
        raise ConfigError(f"xyxy has shape {corners.shape}, not (..., 4).")
    height, width = _arguments.size(size)
    chain, faults = as_steps(steps), []
    for channels in (3, 1, 4):  # no pixel is made, so any that suit the steps will do
        try:
            scale, offset = _placement(chain, height, width, channels)
        except SampleFault as fault:
            faults.append(fault)
        else:
            original = (corners - np.tile(offset, 2)) / np.tile(scale, 2)
            return np.asarray(np.clip(original, 0, (width, height, width, height)), np.float32)
    raise ConfigError(f"size={size!r} does not suit the steps: {faults[0].reason}.")
