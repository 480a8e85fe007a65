"""Plans that can stop for the user's code and go on from its result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import kernels
from recfeed._core._native import Status
from recfeed._core.collate import as_numpy
from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan
from recfeed._core.spatial_targets import follow
from recfeed._core.targets import Parts

Pixels = NDArray[np.uint8]


class RawOutput(NamedTuple):
    """What a last callable returned, when that is no image."""

    value: Any


def described(value: Any) -> str:
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{str(value.dtype).removeprefix('torch.')} of shape {tuple(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"


def as_image(value: Any) -> Pixels | None:
    """`value` as contiguous height x width x channels, if it is an 8-bit image."""
    if getattr(value, "mode", "L") not in ("L", "RGB", "RGBA") and hasattr(value, "getbands"):
        value = value.convert("RGB")  # a palette's indices, or inks, are not levels
    array = as_numpy(value)
    if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or array.size == 0:
        return None
    if array.ndim == 2:
        array = array[..., None]
    return np.ascontiguousarray(array) if array.shape[2:] in ((1,), (3,), (4,)) else None


def draw(pixels: Pixels, plan: Plan, images: NDArray[Any], row: int, interleaved: bool) -> None:
    renderer = kernels.renderer()
    status = renderer.render_pixels(pixels, plan.numbers, images, row, interleaved)
    if status is not Status.ok:
        raise kernels.fault_of(status)


class EagerPlan(Plan):
    """It starts from `pixels`, or while those are None from the encoded image, by `decode`."""

    def __init__(
        self,
        start: Plan,
        source: Pixels | Callable[[Plan], Pixels],
        target: Any,
        check_size: Callable[[Plan], None],
    ) -> None:
        super().__init__(start.height, start.width, start.channels)
        self.numbers = start.numbers
        self.pixels: Pixels | None = None if callable(source) else source
        self._decode = source if callable(source) else None
        self.carry(target, follow(target, self.height, self.width))
        self._check_size = check_size
        self._odd: tuple[Any, str] | None = None  # a result that is no plain image, and its maker
        self._start = -1

    def take_pixels(self) -> Pixels:
        self.require_image()
        self._check_size(self)
        if self.pixels is None:
            assert self._decode is not None
            return self._decode(self)
        images = np.empty((1, self.height, self.width, self.channels), np.uint8)
        draw(self.pixels, self, images, 0, interleaved=True)
        image: Pixels = images[0]
        return image

    def go_on_from(self, result: Any, what: str) -> None:
        size, target = (self.height, self.width), self.target
        self.go_on_with(result, target, what)
        shape = tuple(getattr(result if self.pixels is None else self.pixels, "shape", ()))
        if len(shape) == 3 and size not in (shape[:2], shape[1:]) and Parts(target):
            raise SampleFault(
                "steps",
                f"{what} turned {size[0]} x {size[1]} pixels into shape {shape}, and the boxes or "
                "mask cannot follow a plain callable. Use T.Map, which gets the target too",
            )

    def go_on_with(self, result: Any, target: Any, what: str, is_final: bool = False) -> None:
        if result is None:
            raise SampleFault("steps", f"{what} returned None. It must return the image")
        self.pixels = None if is_final else as_image(result)
        # A flat array is a grey image only if a step follows.
        is_flat = getattr(result, "ndim", 3) == 2
        self._odd = (result, what) if self.pixels is None or is_flat else None
        self.restart(*((1, 1, self.channels) if self.pixels is None else self.pixels.shape))
        self._start = len(self.numbers)
        self.carry(target, None if self.pixels is None else follow(target, self.height, self.width))

    def require_image(self) -> None:
        """Call before each step."""
        if self._odd is not None and self.pixels is None:
            raise SampleFault(
                "steps",
                f"{self._odd[1]} returned {described(self._odd[0])}, but another step follows, so "
                "it must return uint8 height x width x channels",
            )
        self._odd = None

    def as_it_is(self) -> RawOutput | None:
        """The last step's result, if that is to be delivered unchanged."""
        if len(self.numbers) != self._start:  # a step inside the same container came after it
            self.require_image()
        return None if self._odd is None else RawOutput(self._odd[0])
