"""Gets the stored values of a deep image out of Pillow, which rescales or narrows most of them."""

from __future__ import annotations

import io
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault
from recfeed._sources.depth import DIM_LIMIT, FULL_16_BITS, Bands, has_bright_part

_BITS_PER_SAMPLE = 0x0102  # a TIFF tag
_CODESTREAM = b"\xff\x4f\xff\x51"  # of JPEG 2000, whose first band's depth is 42 bytes further on
# For each byte order of a raw mode, the one with which Pillow keeps the low byte.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def stored_bands(image: Any, is_exact: bool) -> Bands | None:
    """Decode an image that has not been loaded, or return None if it has no more than 8 bits.

    Deep colour takes a second decoding. Unless `is_exact`, that is left out where the highest 8
    bits show that the image is on the full scale, and the result has only those.
    """
    if getattr(image, "needs_tifffile", False):
        bands: Bands = image.bands()
        return bands
    has_profile = bool(image.info.keys() & {"icc_profile", "srgb"})
    if image.mode.startswith(("I", "F")):
        return _grey(image, has_profile)
    if (full := _stated_full(image)) <= 255:
        return None
    encoded, tiles = image.fp.getvalue(), image.tile
    has_alpha = image.mode.endswith("A") and not (image.format == "TIFF" and image.layout.spare)
    high = np.atleast_3d(np.asarray(image))
    narrowed = Bands(high, image.mode, 255, has_alpha)
    may_be_dim = full == FULL_16_BITS and not has_profile
    is_dim = may_be_dim and not has_bright_part(narrowed.colours, (DIM_LIMIT + 1) >> 8)
    is_keyed = "transparency" in image.info
    if not (is_exact or is_dim or is_keyed):
        return narrowed
    if image.format in ("PNG", "TIFF"):
        values = high.astype(np.uint16) << 8 | _low_bytes(type(image), encoded)
    elif tiles[0][0] == "ppm":
        values = np.frombuffer(encoded, ">u2", high.size, tiles[0][2]).reshape(high.shape)
    elif is_exact or np.ptp(narrowed.colours, axis=(0, 1)).any():
        raise SampleFault(
            "decode",
            "it needs more than the highest 8 bits of its colours, which are all that Pillow reads "
            f"of this {image.format} file. Save it as a PNG or a TIFF, and give value_range=",
        )
    else:
        return narrowed
    if is_keyed:
        return _with_key(values, image, has_profile)
    return Bands(values, image.mode, full, has_alpha, has_profile=has_profile)


def stated_dtype(image: Any) -> np.dtype[Any]:
    """The type that holds the values of an image that has not been loaded. It is not for TIFF."""
    if image.format == "JPEG2000" and _jpeg2000_depth(image) in range(0x88, 0x90):  # signed
        return np.dtype(np.int16)
    if image.mode.startswith("I;16") or 255 < _stated_full(image) <= FULL_16_BITS:
        return np.dtype(np.uint16)
    is_wide = image.mode == "F" or (image.mode == "I" and image.format not in ("PNG", "PPM"))
    return np.dtype(np.float32 if is_wide else np.uint16 if image.mode == "I" else np.uint8)


def _grey(image: Any, has_profile: bool) -> Bands:
    full: int | None = _stated_full(image)
    is_signed = image.format == "JPEG2000" and _jpeg2000_depth(image) & 0x80
    values = np.asarray(image)[..., None]
    if image.format == "PPM" and image.mode == "I" and full:  # which is stretched to 16 bits
        values = np.rint(values * (full / FULL_16_BITS)).astype(np.uint16)
    elif image.format == "JPEG2000" and full and full <= FULL_16_BITS:  # shifted to 16 bits
        values = values >> 16 - full.bit_length()
        if is_signed:
            values, full = (values.astype(np.int32) - (full + 1) // 2).astype(np.int16), None
    elif not image.mode.startswith("I;16") and image.format != "PNG":
        full = None
    elif image.format != "TIFF":
        full = FULL_16_BITS
    if "transparency" in image.info:
        return _with_key(values, image, has_profile)
    return Bands(values, "L", full, has_profile=has_profile)


def _with_key(values: NDArray[Any], image: Any, has_profile: bool) -> Bands:
    """Add an alpha to a 16-bit PNG that names one colour as transparent."""
    is_opaque = (values != image.info["transparency"]).any(axis=2, keepdims=True)
    both = np.concatenate([values, is_opaque * np.uint16(FULL_16_BITS)], axis=2)
    mode = "LA" if both.shape[2] == 2 else "RGBA"
    return Bands(both, mode, FULL_16_BITS, has_alpha=True, has_profile=has_profile)


def _stated_full(image: Any) -> int:
    """Return the largest value that the header allows."""
    if image.format == "TIFF":
        return int(2 ** image.tag_v2.get(_BITS_PER_SAMPLE, (1,))[0] - 1)
    if image.format == "JPEG2000":
        return int(2 ** ((_jpeg2000_depth(image) & 0x7F) + 1) - 1)
    if image.format not in ("PNG", "PPM") or not image.tile:
        return 255
    arguments = image.tile[0][3]
    if isinstance(arguments, str):
        return FULL_16_BITS if ";16" in arguments else 255
    return int(arguments[1]) if image.format == "PPM" and len(arguments) == 2 else 255


def _jpeg2000_depth(image: Any) -> int:
    encoded = image.fp.getvalue()
    at = encoded.find(_CODESTREAM)
    return int(encoded[at + 42]) if at >= 0 else 7


def _low_bytes(plugin: Any, encoded: bytes) -> NDArray[np.uint8]:
    """Decode again, with the byte order reversed, so that Pillow keeps the other byte."""
    image = plugin(io.BytesIO(encoded), "")
    arguments = image.tile[0][3]
    raw_mode = arguments if isinstance(arguments, str) else arguments[0]
    # Pillow has no reversed mode for grey with alpha, whose four bytes can be read as they are.
    is_grey = raw_mode == "LA;16B"
    other = "RGBA" if is_grey else raw_mode[:-1] + _OTHER_ORDER[raw_mode[-1]]
    for number, tile in enumerate(image.tile):
        changed = (*tile[:3], other if isinstance(tile[3], str) else (other, *tile[3][1:]))
        image.tile[number] = getattr(tile, "_make", tuple)(changed)
    low = np.asarray(image)
    return low[..., [1, 1, 1, 3]] if is_grey else low
