"""What becomes of transparency when an image is loaded without it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault

if TYPE_CHECKING:
    from PIL.Image import Image

_SAME_LEVELS = 8  # values that differ by no more than this look the same
_LOST_PER_KEPT = 9  # a drawing is lost if over nine tenths of it show only in its alpha
_SAMPLE_SIDE = 32


def composited(image: Image, background: tuple[int, ...]) -> Image:
    from PIL.Image import alpha_composite, new

    return alpha_composite(new("RGBA", image.size, background), image.convert("RGBA"))


def require_visible_without_alpha(image: Image) -> None:
    """Refuse an image whose drawing has the same colour as the transparent ground around it."""
    from PIL.Image import Resampling

    # Such an image is nearly all of one colour, which a few pixels rule out for most.
    few = image.resize((_SAMPLE_SIDE, _SAMPLE_SIDE), Resampling.NEAREST).convert("RGBA")
    sample = np.asarray(few).reshape(-1, 4)
    ground = np.sort(sample, axis=0)[len(sample) // 2]
    if _has_colour(sample, ground).mean() < 0.75:
        return
    pixels = np.asarray(image.convert("RGBA"))
    alpha = pixels[..., 3]
    clearest, densest = int(alpha.min()), int(alpha.max())
    if densest - clearest <= _SAME_LEVELS:
        return
    is_plain = _has_colour(pixels, ground)
    plain = np.count_nonzero(is_plain)
    inked = np.count_nonzero(is_plain & (alpha > (clearest + densest) // 2))
    if min(inked, plain - inked) > _LOST_PER_KEPT * (alpha.size - plain):
        raise SampleFault(
            "decode",
            "its picture is in its alpha channel, and without that it is blank. Give the colour to "
            f"draw it on, such as background={255 if ground[:3].mean() < 128 else 0}, or keep the "
            'alpha with mode="RGBA"',
        )


def _has_colour(pixels: NDArray[np.uint8], colour: NDArray[np.uint8]) -> NDArray[np.bool_]:
    red, green, blue = (
        np.abs(pixels[..., band].astype(np.int16) - colour[band]) <= _SAME_LEVELS
        for band in range(3)
    )
    return np.asarray(red & green & blue)
