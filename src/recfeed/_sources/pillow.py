"""Decodes whatever the native core does not, with Pillow, whose globals stay as they are."""

from __future__ import annotations

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault
from recfeed._sources import png

if TYPE_CHECKING:
    from PIL.Image import Image

# Decoding these starts another program.
_REFUSED_FORMATS = {"EPS", "WMF"}
# How a plug-in says that the bytes are not of its format.
_NOT_MINE = (SyntaxError, IndexError, TypeError, struct.error)
_BITS_PER_SAMPLE, _ORIENTATION = 0x0102, 0x0112  # TIFF and EXIF tags


@contextlib.contextmanager
def _as_fault() -> Iterator[None]:
    try:
        yield
    except SampleFault:
        raise
    except Exception as error:
        reason = str(error) or type(error).__name__
        raise SampleFault("decode", f"Pillow cannot decode the image: {reason}") from error


def open_image(encoded: bytes) -> Image:
    """Read the header only.

    `PIL.Image.open` would apply Pillow's global pixel limit, which `max_pixels` must be able to
    raise, so this asks the plug-ins itself.
    """
    from PIL import Image as Pillow

    tried, complaint = set(_REFUSED_FORMATS), ""
    with _as_fault():
        for load_plugins in (Pillow.preinit, Pillow.init):
            load_plugins()
            for name in [name for name in Pillow.ID if name not in tried]:
                tried.add(name)
                factory, accepts = Pillow.OPEN[name]
                accepted = False
                try:
                    if accepts is None or (accepted := accepts(encoded[:16]) is True):
                        kept, info = png.split_metadata(encoded) if name == "PNG" else (encoded, {})
                        image = factory(io.BytesIO(kept), "")
                        image.info.update(info)
                        return image
                except _NOT_MINE as error:
                    if accepted and not complaint:
                        complaint = (
                            f"it starts as a {name} file, but Pillow cannot open it: {error}"
                        )
    if not encoded:
        raise SampleFault("decode", "it holds no image: there are 0 bytes")
    unknown = f"its {len(encoded)} bytes are not an image of any known format"
    raise SampleFault("decode", complaint or f"{unknown}. They start with {encoded[:16]!r}")


def orientation(image: Image) -> int:
    """The orientation that `ImageOps.exif_transpose` would undo, 1 to 8. No pixel is decoded."""
    from PIL import Image as Pillow

    if image.format == "TIFF":  # which is turned as it is decoded
        return 1
    try:
        value = Pillow.Image.getexif(image).get(_ORIENTATION, 1)  # a PNG's own method would decode
    except Exception:  # broken metadata does not spoil the picture
        return 1
    return int(value) if value in range(1, 9) else 1


def _eight_bits(image: Image) -> Image:
    """Pillow's `convert` would clip deep grey to white. It keeps the high byte of deep colour."""
    from PIL.Image import fromarray

    # Pillow reads these two formats' 16 bits as "I". Elsewhere that mode is signed, or has 32.
    has_16_bits = image.mode.startswith("I;16") or (
        image.mode == "I" and image.format in ("PNG", "PPM")
    )
    if not has_16_bits or getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE, (16,))[0] != 16:
        raise SampleFault(
            "decode",
            f"its pixels (Pillow's mode {image.mode}) have no standard scale to 8 bits. "
            "Save it with 8 or 16 bits",
        )
    values = np.asarray(image)
    grey = fromarray((values >> 8).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(fromarray(values != image.info["transparency"]))
    return grey


def pixels(image: Image, mode: str) -> NDArray[np.uint8]:
    """Height x width x channels, in Pillow's `mode`."""
    with _as_fault():
        image.load()
        if image.mode.startswith(("I", "F")):
            image = _eight_bits(image)
        elif image.mode == "P" and "transparency" in image.info:
            image = image.convert("RGBA")  # going straight to RGB gives the same, with a warning
        array = np.asarray(image if image.mode == mode else image.convert(mode))
    return array.reshape(image.height, image.width, -1)


def values(image: Image) -> NDArray[Any]:
    """Height x width, as the file has them: a palette's indices, or grey levels of any depth."""
    # Pillow stretches greys of 2 and 4 bits over 0 to 255.
    packing = image.format == "PNG" and [tile[3] for tile in getattr(image, "tile", ())]
    step = {"L;2": 85, "L;4": 17}.get(packing[0] if packing else "", 1)
    with _as_fault():
        array: NDArray[Any] = np.array(image)
    if array.ndim == 3:
        colours = array[..., : 1 if image.mode in ("LA", "PA") else 3]
        if (colours != colours[..., :1]).any():
            raise SampleFault(
                "decode", "it has colours, which are not class numbers. Save it with a palette"
            )
        if image.mode.endswith("A") and np.ptp(array[..., -1]) and not np.ptp(colours):
            raise SampleFault("decode", "it varies only in its alpha. Save that channel as grey")
        array = array[..., 0].copy()
    if array.dtype == bool:
        array = np.not_equal(array, 0).astype(np.uint8)  # Pillow's true is the byte 255
    elif array.dtype.kind == "u" and array.itemsize > 1:  # few frameworks can work on uint16
        array = array.astype(np.int32)
    return array // np.uint8(step) if step > 1 else array
