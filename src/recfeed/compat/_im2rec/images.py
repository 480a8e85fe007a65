"""Reads, crops, resizes and encodes an image as `im2rec.py` has OpenCV do it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recfeed._core import _native
from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed._io.byte_range import in_memory
from recfeed._sources import pillow
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS, Decoding
from recfeed._tools.pack import codec
from recfeed.compat.mxnet import _decoding, _ops

_MAX_PNG_LEVEL = 9


@dataclass(frozen=True)
class Conversion:
    color: int
    center_crop: bool
    resize: int
    encoding: str
    quality: int

    def applied(self, encoded: bytes) -> tuple[bytes, bool]:
        """The new image, and whether the old one was a cut JPEG. Raises `SampleFault`."""
        try:
            return self._converted(encoded), False
        except SampleFault:
            if (ended := _decoding.with_end_marker(encoded)) is None:
                raise
        return self._converted(ended), True

    def _converted(self, encoded: bytes) -> bytes:
        channels = _decoding.stored_channels(encoded) if self.color < 0 else 1 + 2 * self.color
        is_png = self.encoding == ".png"
        if channels == 4 and not is_png:
            channels = 3
        decoding = Decoding(_decoding.MODES[channels], exif=self.color >= 0)
        chunk = _decoding.CvChunk.of([in_memory(encoded)], decoding)
        plan = chunk.plan(0)
        side = min(plan.height, plan.width)
        window = _ops.centred(
            plan, *((side, side) if self.center_crop else (plan.height, plan.width))
        )
        plan.crop(*window)
        if self.resize:
            _ops.resize_short(plan, self.resize, _ops.BILINEAR, Rng(0))
        if plan.height * plan.width > DEFAULT_MAX_PIXELS:
            raise SampleFault("steps", f"--resize makes it {plan.height} x {plan.width} pixels")
        if not is_png:
            return codec.jpeg(codec.rendered_for_jpeg(chunk, plan), self.quality)
        pixels = chunk.pixels(0, plan)
        level = min(self.quality, _MAX_PNG_LEVEL)
        if self.color < 0 and (deep := _deep_grey(encoded, window, plan, level)):
            return deep
        return codec.png(codec.picture(pixels), level=level)


def _deep_grey(encoded: bytes, window: _ops.Window, plan: Plan, level: int) -> bytes | None:
    """An image that is left unchanged keeps its 16 bits, which matters for depth maps."""
    from PIL.Image import fromarray

    if not (image := pillow.open_image(encoded)).mode.startswith("I"):
        return None
    top, left, height, width = window
    planes = np.array(np.asarray(image)[None, top : top + height, left : left + width], np.float32)
    out = np.empty((1, plan.height, plan.width), np.float32)
    _native.resize_floats(planes, out, _ops.BILINEAR)
    return codec.png(fromarray(np.rint(out[0]).astype(np.uint16)), level=level)
