"""Decodes whatever the native core does not, with Pillow, whose globals stay as they are."""

from __future__ import annotations

import contextlib
import io
import struct
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault
from recfeed._sources import alpha, depth, png
from recfeed._sources.deep_files import stored_bands
from recfeed._sources.pillow_limit import DEFAULT_MAX_PIXELS, with_limit

if TYPE_CHECKING:
    from PIL.Image import Image

# Decoding these starts another program.
_REFUSED_FORMATS = {"EPS", "WMF"}
# How a plug-in says that the bytes are not of its format.
_NOT_MINE = (SyntaxError, IndexError, TypeError, struct.error)
_ORIENTATION = 0x0112  # an EXIF tag
_MAX_JPEG_SIDE = 65_500  # libjpeg's limit


class Conversion(NamedTuple):
    """A source's options for what its mode cannot hold.

    Attributes:
        is_set_on_full_scale: tells whether the set's other 16-bit images use their highest bits.
    """

    value_range: tuple[float, float] | None
    background: tuple[int, ...] | None
    is_set_on_full_scale: Callable[[], bool]


@contextlib.contextmanager
def as_fault() -> Iterator[None]:
    try:
        yield
    except SampleFault:
        raise
    except Exception as error:
        reason = str(error) or type(error).__name__
        raise SampleFault("decode", f"Pillow cannot decode the image: {reason}") from error


def open_image(encoded: bytes, max_pixels: int = DEFAULT_MAX_PIXELS) -> Image:
    """Read the header only.

    `PIL.Image.open` would apply Pillow's global pixel limit, which `max_pixels` must be able to
    raise, so this asks the plug-ins itself.
    """
    from PIL import Image as Pillow

    tried, complaint = set(_REFUSED_FORMATS), ""
    with as_fault():
        for load_plugins in (Pillow.preinit, Pillow.init):
            load_plugins()
            for name in [name for name in Pillow.ID if name not in tried]:
                tried.add(name)
                factory, accepts = Pillow.OPEN[name]
                accepted = False
                try:
                    if accepts is None or (accepted := accepts(encoded[:16]) is True):
                        return _open_as(name, factory, encoded, max_pixels)
                except _NOT_MINE as error:
                    if accepted and not complaint:
                        complaint = (
                            f"it starts as a {name} file, but Pillow cannot open it: {error}"
                        )
    if not encoded:
        raise SampleFault("decode", "it holds no image: there are 0 bytes")
    unknown = f"its {len(encoded)} bytes are not an image of any known format"
    raise SampleFault("decode", complaint or f"{unknown}. They start with {encoded[:16]!r}")


def _open_as(name: str, plugin: Any, encoded: bytes, max_pixels: int) -> Image:
    info: dict[str, Any] = {}
    if name == "PNG":
        encoded, info = png.split_metadata(encoded)
    elif name == "TIFF":
        from recfeed._sources.tiff import Tiff

        plugin = Tiff
    elif name == "JPEG":
        from PIL.JpegImagePlugin import JpegImageFile

        plugin = JpegImageFile  # Pillow's factory also parses an MPO's index, which may be broken
    image = with_limit(plugin, max_pixels)(io.BytesIO(encoded), "")
    image.info.update(info)
    if name == "JPEG":
        image.decodermaxblock = len(encoded)  # arithmetic decoding cannot pause between blocks
        if max(image.size) > _MAX_JPEG_SIDE:
            raise SampleFault(
                "decode",
                f"it is a JPEG of {image.height} x {image.width} pixels, and the decoder's limit "
                f"is {_MAX_JPEG_SIDE:,} on a side. Save it as a PNG or a TIFF",
            )
    return cast("Image", image)


def size(image: Image) -> tuple[int, int]:
    """The height and width of what `pixels` and `values` give."""
    is_swapped = getattr(image, "turn", 1) in (5, 6, 7, 8)
    return (image.width, image.height) if is_swapped else (image.height, image.width)


def orientation(image: Image, *, reads_xmp: bool = True) -> int:
    """The orientation that `ImageOps.exif_transpose` would undo, 1 to 8. No pixel is decoded."""
    from PIL import Image as Pillow

    if image.format == "TIFF":  # which is turned as it is decoded
        return 1
    try:
        if reads_xmp:
            tags = Pillow.Image.getexif(image)  # a PNG's own method would decode
        else:
            (tags := Pillow.Exif()).load(image.info.get("exif", b""))
        value = tags.get(_ORIENTATION, 1)
    except Exception:  # broken metadata does not spoil the picture
        return 1
    return int(value) if value in range(1, 9) else 1


def pixels(image: Image, mode: str, conversion: Conversion | None = None) -> NDArray[np.uint8]:
    """Height x width x channels, in Pillow's `mode`.

    Without a `conversion`, what the mode cannot hold is dropped, as other libraries drop it.
    """
    with as_fault():
        shown = _eight_bits(image) if conversion is None else _converted(image, mode, conversion)
        if shown.mode == "LAB" or (shown.mode == "P" and "transparency" in shown.info):
            # Pillow does not go straight to every mode from these, or does so with a warning.
            shown = shown.convert("RGBA")
        array = np.asarray(shown if shown.mode == mode else shown.convert(mode))
    return upright(array.reshape(shown.height, shown.width, -1), image)


def _eight_bits(image: Image) -> Image:
    """Pillow's `convert` would clip deep grey to white. It keeps the high byte of deep colour."""
    is_narrowed = not image.mode.startswith(("I", "F")) and getattr(image, "tile", True)
    bands = None if is_narrowed else stored_bands(image, False)
    return image if bands is None else depth.eight_bits(bands, None)


def _converted(image: Any, mode: str, conversion: Conversion) -> Image:
    """Return the image in 8 bits. Raises `SampleFault` if `mode` would lose its content."""
    has_spare_band = image.format == "TIFF" and image.layout.spare
    if image.format == "TIFF":
        image.require_one_page()
        if has_spare_band and not image.layout.has_fourth_channel:
            raise image.lost_bands()
    shown: Image = image
    if bands := stored_bands(image, conversion.value_range is not None):
        is_dim = not conversion.value_range and bands.fills_range() is False
        if is_dim and not conversion.is_set_on_full_scale():
            raise depth.unknown_range(bands)
        shown = depth.eight_bits(bands, conversion.value_range)
    if has_spare_band:
        # A band of one value is padding.
        if mode != "RGBA" and np.ptp(np.asarray(shown.getchannel("A"))):
            raise image.lost_bands()
    elif shown.has_transparency_data:
        if conversion.background is not None:
            return alpha.composited(shown, conversion.background)
        if mode != "RGBA":
            alpha.require_visible_without_alpha(shown)
    return shown


def verify(image: Any) -> None:
    """Raise `SampleFault` if the file is damaged, whatever options its pixels would need."""
    with as_fault():
        if getattr(image, "needs_tifffile", False):
            image.verify_bands()
        else:
            image.load()


def fills_16_bits(image: Image) -> bool | None:
    """Whether a 16-bit image is on the full scale, or None if it is blank or has another depth."""
    with as_fault():
        bands = stored_bands(image, True)
    return bands.fills_range() if bands and bands.full == depth.FULL_16_BITS else None


def upright(array: NDArray[Any], image: Image) -> NDArray[Any]:
    """Undo a TIFF's orientation, which Pillow too does whatever is asked for."""
    turn = getattr(image, "turn", 1)
    if turn not in range(2, 9):
        return array
    array = array.swapaxes(0, 1) if turn >= 5 else array
    down, across = (-1 if turn in turns else 1 for turns in [(3, 4, 7, 8), (2, 3, 6, 7)])
    return np.ascontiguousarray(array[::down, ::across])


def values(image: Any) -> NDArray[Any]:
    """Height x width, as the file has them: a palette's indices, or grey levels of any depth."""
    # Pillow stretches greys of 2 and 4 bits over 0 to 255.
    packing = image.format == "PNG" and [tile[3] for tile in getattr(image, "tile", ())]
    step = {"L;2": 85, "L;4": 17}.get(packing[0] if packing else "", 1)
    if image.format == "TIFF":
        image.require_one_page()
        if image.layout.spare:
            raise image.lost_bands()
    with as_fault():
        bands = stored_bands(image, True)
        array = upright(np.array(image if bands is None else bands.values), image)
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
    elif array.dtype.kind in "iu" and array.itemsize > 1:  # few frameworks can work on uint16
        array = array.astype(np.promote_types(array.dtype, np.int32))
    return array // np.uint8(step) if step > 1 else array
