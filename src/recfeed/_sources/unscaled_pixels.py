"""A file's own values and bands, for `mode="stored"`, where the core cannot decode it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core._native import MAX_BANDS
from recfeed._core.arrays import stored_dtype
from recfeed._core.errors import SampleFault
from recfeed._sources import pillow
from recfeed._sources.deep_files import stated_dtype, stored_bands
from recfeed._sources.tiff_stack import Region, TiffStack

_VALUES_PER_PIXEL = 4  # that `max_pixels` allows for, as in an RGBA image


class StoredFormat(NamedTuple):
    bands: int
    dtype: np.dtype[Any]

    def require_size(self, height: int, width: int, max_pixels: int) -> None:
        if self.bands > MAX_BANDS:
            raise SampleFault("decode", f"it has more bands than the limit of {MAX_BANDS:,}")
        if height * width * self.bands > _VALUES_PER_PIXEL * max_pixels:
            raise SampleFault(
                "decode",
                f"it has {self.bands} bands of {height} x {width} pixels, and the limit is "
                f"{_VALUES_PER_PIXEL} values times max_pixels={max_pixels}. Raise that option",
            )


def format_of(image: Any) -> StoredFormat:
    """From the header of a `TiffStack` or of a Pillow image."""
    if isinstance(image, TiffStack):
        return StoredFormat(image.bands, stored_dtype(image.dtype))
    bands = 2 if _is_deep_grey_with_alpha(image) else len(_shown_mode(image) or image.getbands())
    return StoredFormat(bands, stated_dtype(image))


def read(image: Any, region: Region) -> NDArray[Any]:
    """A region of the upright picture, as height x width x bands of one of `stored_dtype`'s."""
    top, left, height, width = region
    is_turned = getattr(image, "turn", 1) in range(2, 9)
    if isinstance(image, TiffStack) and not is_turned:
        values = image.read(region)
    else:
        whole = image.read((0, 0, *image.size)) if is_turned else _by_pillow(image)
        values = pillow.upright(whole, image)[top : top + height, left : left + width]
    with np.errstate(over="ignore"):
        return np.require(values, stored_dtype(values.dtype), "A")


def _by_pillow(image: Any) -> NDArray[Any]:
    count, is_grey = format_of(image).bands, _is_deep_grey_with_alpha(image)
    with pillow.as_fault():
        if bands := stored_bands(image, True):
            # The alpha that stands for a transparent colour is no band of the file.
            return bands.values[..., ::3] if is_grey else bands.values[..., :count]
        return np.atleast_3d(image.convert(mode) if (mode := _shown_mode(image)) else image)


def _shown_mode(image: Any) -> str | None:
    """The mode whose bands it has, if its own holds bits or the indices of a palette."""
    if image.mode in ("P", "PA"):
        return "RGBA" if image.has_transparency_data else "RGB"
    return "L" if image.mode == "1" else None


def _is_deep_grey_with_alpha(image: Any) -> bool:
    """Pillow opens such a PNG as RGBA."""
    return image.format == "PNG" and [tile[3] for tile in image.tile] == ["LA;16B"]
