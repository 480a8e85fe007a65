"""Encodes pixels with Pillow."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import system
from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan
from recfeed._sources.chunk import Chunk
from recfeed._sources.jpeg_segments import segments

if TYPE_CHECKING:
    from PIL.Image import Image

PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_EXIF_OR_XMP = 0xE1  # a JPEG's marker
_MAX_JPEG_SIDE = 65_500
_PNG_LEVEL = 3  # higher ones take several times as long, for a few percent


def picture(pixels: NDArray[np.uint8], has_alpha: bool = True) -> Image:
    """Wrap (height, width, channels) pixels. With 1 or 4 channels, Pillow copies nothing."""
    from PIL.Image import frombuffer

    height, width, channels = pixels.shape
    mode = {1: "L", 3: "RGB", 4: "RGBA" if has_alpha else "RGBX"}[channels]
    return frombuffer(mode, (width, height), np.ascontiguousarray(pixels), "raw", mode, 0, 1)


def rendered_for_jpeg(chunk: Chunk, plan: Plan) -> Image:
    """Render the chunk's only sample for the JPEG encoder. Raises `SampleFault`."""
    if max(plan.height, plan.width) > _MAX_JPEG_SIDE:
        raise SampleFault("steps", f"a side of a JPEG has {_MAX_JPEG_SIDE:,} pixels at most")
    if plan.channels == 3:
        plan.convert(4)  # Pillow stores RGB in 4 bytes, so this saves a copy
    return picture(chunk.pixels(0, plan), has_alpha=False)


def jpeg(image: Image, quality: int) -> bytes:
    return _saved(image, "JPEG", quality=quality)


def png(image: Image, level: int = _PNG_LEVEL) -> bytes:
    return _saved(image, "PNG", compress_level=level)


def plane(values: NDArray[Any]) -> bytes:
    """Height x width values: a PNG for uint8 and uint16, and a TIFF for int32 and float32."""
    from PIL.Image import fromarray

    image = fromarray(values)
    return png(image) if values.itemsize < 4 else _saved(image, "TIFF", compression="packbits")


def without_orientation(encoded: bytes) -> bytes:
    """Take the EXIF and XMP data out of a JPEG. Its pixels stay as they are."""
    pieces, at = [], 0
    for segment in segments(encoded):
        if segment.marker == _EXIF_OR_XMP:
            pieces.append(encoded[at : segment.start])
            at = segment.stop
    return b"".join([*pieces, encoded[at:]])


def _saved(image: Image, kind: str, **options: Any) -> bytes:
    with system.encoding_buffer() as file:
        image.save(file, kind, **options)
        file.seek(0)
        return file.read()
