"""Decoding as OpenCV does it, where that differs from Pillow."""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault, warn
from recfeed._core.plan import Plan
from recfeed._io.byte_range import in_memory
from recfeed._sources import pillow
from recfeed._sources.chunk import Chunk, Decoding
from recfeed.compat.mxnet import _ops

MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"


class CvChunk(Chunk):
    """Its grey is the codec's own: a JPEG's stored luma, or what libpng makes of colours."""

    as_stored: Container[int] = ()  # the slots whose EXIF rotation is not to be undone

    def plan(self, slot: int) -> Plan:
        plan = super().plan(slot)
        if slot in self.as_stored or self._is_rotated_by_xmp(slot):
            plan = Plan(*self.header(slot)[:2], plan.channels)
        if plan.channels == 1:
            plan.numbers = (_ops.LUMA, *plan.numbers)
        return plan

    def _is_rotated_by_xmp(self, slot: int) -> bool:
        """OpenCV reads only EXIF."""
        is_rotated = self.rotation(slot) != 1
        return is_rotated and pillow.orientation(self._open(slot), reads_xmp=False) == 1

    def _decoded(self, slot: int) -> NDArray[np.uint8]:
        if self.decoding.mode != "L":
            return super()._decoded(slot)
        self.by_pillow.add(slot)
        return _grey(self.encoded(slot))


def _grey(encoded: bytes) -> NDArray[np.uint8]:
    image = pillow.open_image(encoded)
    if image.format != "PNG":
        image.draft("L", None)
        return pillow.pixels(image, "L")
    weighed = pillow.pixels(image, "RGB") @ np.array([9797, 19234, 3737], np.uint32)
    grey: NDArray[np.uint8] = (weighed[..., None] >> 15).astype(np.uint8)
    return grey


def stored_channels(encoded: bytes) -> int:
    """What OpenCV gives when it is told to leave an image unchanged."""
    image = pillow.open_image(encoded)
    if image.mode in ("1", "L", "F") or image.mode.startswith("I"):
        return 1
    return 4 if image.has_transparency_data else 3


def with_end_marker(encoded: bytes) -> bytes | None:
    """None unless it is a JPEG that lacks one. Given that, libjpeg makes up the rest."""
    is_cut = encoded.startswith(_JPEG_START) and not encoded.endswith(_JPEG_END)
    return encoded + _JPEG_END if is_cut else None


def decode(encoded: bytes, channels: int, upright: bool = False) -> NDArray[np.uint8]:
    """Grey, RGB or RGBA. Raises `SampleFault`."""
    chunk = CvChunk.of(
        [in_memory(encoded)], Decoding(MODES[channels], exif=upright, drops_silently=True)
    )
    if chunk.faults:
        raise chunk.faults[0]
    plan = chunk.plan(0)
    try:
        return chunk.pixels(0, plan)
    except SampleFault:
        if (ended := with_end_marker(encoded)) is None:
            raise
    pixels = decode(ended, channels, upright)
    warn(f"A JPEG of {len(encoded)} bytes ends before its last pixel. The rest is filled in.")
    return pixels


def swap_red_and_blue(pixels: NDArray[Any]) -> NDArray[Any]:
    channels = pixels.shape[2]
    return pixels if channels == 1 else np.ascontiguousarray(pixels[..., [2, 1, 0, 3][:channels]])
