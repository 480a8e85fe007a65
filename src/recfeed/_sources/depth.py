"""Turns pixels of more than 8 bits into 8, or says why the file does not tell how."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault

if TYPE_CHECKING:
    from PIL.Image import Image

FULL_16_BITS = 2**16 - 1
# A sensor of up to 14 bits stays in the lowest quarter of 16.
DIM_LIMIT = FULL_16_BITS // 4
_HOT_SHARE = 1000  # at most one pixel in this many is a hot one


@dataclass(frozen=True)
class Bands:
    """An image's values as its file has them.

    Attributes:
        values: height x width x bands.
        mode: Pillow's name for those bands at 8 bits, such as "L" or "RGBA".
        full: the value of full intensity, or None if the type has none, as for floats.
        has_alpha: whether the last band is transparency, which is not scaled as the others are.
        is_inverted: whether zero is white.
        has_profile: whether a colour profile says that the values are ready for display.
    """

    values: NDArray[Any]
    mode: str
    full: int | None
    has_alpha: bool = False
    is_inverted: bool = False
    has_profile: bool = False

    @property
    def colours(self) -> NDArray[Any]:
        return self.values[..., :-1] if self.has_alpha else self.values

    @property
    def is_deep(self) -> bool:
        return self.full is None or self.full > 255

    def fills_range(self) -> bool | None:
        """Whether the values are known to be on the scale up to `full`, or None if it is blank."""
        colours = self.colours
        if self.full != FULL_16_BITS or self.has_profile:
            return True
        if has_bright_part(colours, DIM_LIMIT):
            return True
        if (colours == colours[0, 0]).all():
            return None
        # Eight bits that were widened to 16 are multiples of one of these.
        return any(not (colours % step).any() for step in (257, 256))


def has_bright_part(colours: NDArray[Any], limit: int) -> bool:
    """Whether values pass `limit`, other than in a few lone pixels, which are a sensor's faults."""
    is_bright = colours > limit
    if np.count_nonzero(is_bright) * _HOT_SHARE > colours.size:
        return True
    places = np.unique(np.flatnonzero(is_bright) // colours.shape[2])
    return bool(4 * np.count_nonzero(np.diff(places) == 1) > len(places))


def unknown_range(bands: Bands) -> SampleFault:
    colours = bands.colours
    finite = colours[np.isfinite(colours) if bands.full is None else colours <= DIM_LIMIT]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    if bands.full is None:
        cause = f"its {colours.dtype.name} pixels have no standard scale to 8 bits"
        example = ""
    else:
        bits = max(int(high).bit_length(), 8)
        shade = "white" if bands.is_inverted else "black"
        cause = f"it uses only {bits} of its 16 bits, so it would load nearly {shade}"
        example = (
            f", such as (0, {2**bits - 1}) for a sensor of {bits} bits, or (0, {FULL_16_BITS}) if "
            "the picture is meant so"
        )
    return SampleFault(
        "decode",
        f"{cause}. Its values run from {low:g} to {high:g}. Give the values that become 0 and 255, "
        f'as value_range=(low, high){example}. Or keep the values, with mode="stored"',
    )


def eight_bits(bands: Bands, value_range: tuple[float, float] | None) -> Image:
    """Scale by `value_range` if the image is deep, and otherwise by its `full`."""
    from PIL.Image import frombytes

    if value_range and bands.is_deep:
        levels = _stretched(bands.colours, *value_range)
    elif bands.full is None:
        raise unknown_range(bands)
    else:
        levels = _narrowed(bands.colours, bands.full)
    if bands.is_inverted:
        levels = ~levels
    if bands.has_alpha:
        alpha = bands.values[..., -1:]
        opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
        alpha = _narrowed(alpha, bands.full) if bands.full else _stretched(alpha, 0, opaque)
        levels = np.concatenate([levels, alpha], axis=2)
    image = frombytes(bands.mode, levels.shape[1::-1], levels.tobytes())
    # Pillow's lower-case "a" is an alpha that the colours have been multiplied by.
    return image.convert(image.mode.upper()) if image.mode.endswith("a") else image


def for_display(values: NDArray[Any]) -> NDArray[np.uint8]:
    """The first three bands of stored values, or else the first, stretched over their range."""
    shown = values[..., : 3 if values.shape[2] >= 3 else 1]
    finite = shown[np.isfinite(shown)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    return _stretched(shown, low, high if high > low else math.inf)


def _narrowed(values: NDArray[Any], full: int) -> NDArray[np.uint8]:
    """Keep the highest 8 bits, as Pillow and OpenCV do."""
    if full >= 255 and not full & (full + 1):
        return np.asarray(values >> (full.bit_length() - 8), np.uint8)
    return _stretched(values, 0, full)


def _stretched(values: NDArray[Any], low: float, high: float) -> NDArray[np.uint8]:
    levels: NDArray[Any] = values.astype(np.float32 if values.itemsize <= 2 else np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        levels -= low
        levels *= 255 / (high - low)
    np.fmax(levels, 0, out=levels)  # which also makes NaN 0
    return np.asarray(np.rint(np.minimum(levels, 255, out=levels), out=levels), np.uint8)
