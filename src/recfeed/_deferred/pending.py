"""Pixels that have not been made yet: a file, and the operations that are to be done to it."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from recfeed._core import _native
from recfeed._core._native import EncodedImage, Status
from recfeed._core.status import require_ok

Levels: TypeAlias = NDArray[np.uint8]
Numbers: TypeAlias = tuple[float, ...]

_MODES = {1: "L", 3: "RGB"}
_DAMAGED = Status.bad_table, Status.irregular

# Each use repeats the work that leads up to an image, so past these limits its pixels are kept.
_MOST_USES = 2
_MOST_OPERATIONS = 32


class Pending:
    """An image's pixels. What they will be never changes, so images and threads share them.

    Attributes:
        origin: what they are made from, and the numbers of the plan that makes them. It is
            replaced in one assignment once they are rendered.
    """

    __slots__ = ("_depth", "_uses", "channels", "height", "origin", "width")

    def __init__(
        self,
        base: Pending | EncodedImage | Levels,
        numbers: Numbers,
        height: int,
        width: int,
        channels: int,
    ) -> None:
        self.origin = base, numbers
        self.height, self.width, self.channels = height, width, channels
        self._uses = 0.0
        self._depth: int = base._depth + 1 if type(base) is Pending else 0

    @property
    def mode(self) -> str:
        return _MODES[self.channels]

    def then(
        self, *numbers: float, height: int = 0, width: int = 0, channels: int = 0, uses: float = 1
    ) -> Pending:
        """The result of more operations, with whichever parts of its shape they change."""
        self._use(uses)
        return Pending(
            self, numbers, height or self.height, width or self.width, channels or self.channels
        )

    def levels(self, interleaved: bool, plan: _native.Plan | None = None) -> Levels:
        """Render into a new array, (height, width, channels) or (channels, height, width).

        A `plan` goes on from these pixels, and so starts at their shape.
        """
        self._use(1)
        return self._render(interleaved, plan)

    def draw(self, output: _native.Output, view: int, row: int, plan: _native.Plan) -> Status:
        """Carry out a plan that goes on from these pixels, into a loader's output."""
        self._use(1)
        source, numbers = self.flattened()
        joined = _native.Plan(plan)
        joined.numbers = numbers + plan.numbers
        if isinstance(source, EncodedImage):
            status = source.draw(output, view, row, joined)
            if status not in _DAMAGED:
                return status
            source = _decoded_despite_damage(source)
        return output.draw_pixels(view, row, source, joined)

    def keep(self) -> Levels:
        """Render the pixels, and hold them in place of their origin. They must not be changed."""
        base, numbers = self.origin
        if numbers or not isinstance(base, np.ndarray):
            base = self._render(True)
            self.origin, self._depth = (base, ()), 0
        return base

    def shrink(self) -> None:
        """Keep the pixels if they take less memory than what they would be made from."""
        source = self.flattened()[0]
        if self.height * self.width * self.channels < memoryview(source.data).nbytes:
            self.keep()

    def flattened(self) -> tuple[EncodedImage | Levels, Numbers]:
        """The file or the rendered pixels at the start, and the whole plan from there."""
        base, numbers = self.origin
        while isinstance(base, Pending):
            base, earlier = base.origin
            numbers = earlier + numbers
        return base, numbers

    def _use(self, uses: float) -> None:
        if self._uses >= _MOST_USES or self._depth >= _MOST_OPERATIONS:
            self.keep()
        self._uses += uses

    def _render(self, interleaved: bool, plan: _native.Plan | None = None) -> Levels:
        source, numbers = self.flattened()
        result = self if plan is None else plan
        if plan is not None:
            numbers += plan.numbers
        sides = result.height, result.width
        shape = (*sides, result.channels) if interleaved else (result.channels, *sides)
        levels = np.empty(shape, np.uint8)
        if isinstance(source, EncodedImage):
            status = source.render(numbers, levels[None], 0, interleaved)
            if status not in _DAMAGED:
                require_ok(status)
                return levels
            source = _decoded_despite_damage(source)
        require_ok(_native.render_pixels(source, numbers, levels[None], 0, interleaved))
        return levels


def decoded_by_pillow(data: bytes, mode: str, size: tuple[int, int]) -> Levels:
    return np.atleast_3d(np.asarray(Image.frombytes(mode, size, data, "jpeg", mode, "")))


def _decoded_despite_damage(source: EncodedImage) -> Levels:
    """For damage that shows only when the scan is decoded, over which Pillow does not raise."""
    assert source.shape
    height, width, channels = source.shape
    return decoded_by_pillow(source.data, _MODES[channels], (width, height))
