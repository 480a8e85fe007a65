"""Pillow's operations, as far as the core gives the same pixels.

Each function takes the pending pixels and then the arguments of the Pillow call of that name. It
returns None, or raises one of `UNUSUAL`, where Pillow must do the work or find fault with them.
"""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from operator import index
from typing import Any

from PIL import Image, ImageFilter

from recfeed._core import _native
from recfeed._core._native import EncodedImage
from recfeed._core.plan import FILTERS, PADDINGS
from recfeed._deferred.pending import Numbers, Pending

UNUSUAL = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError)

OPS: dict[str, int] = {op.name: op.value for op in _native.Op}

_CHANNELS = {"L": 1, "RGB": 3}
_FILTERS = {
    int(each): FILTERS[each.name.lower()]
    for each in Image.Resampling
    if each.name.lower() in FILTERS
}
_WARP_FILTERS = Image.Resampling.NEAREST, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
_MIRROR_X, _MIRROR_Y, _TRANSPOSE = OPS["mirror_x"], OPS["mirror_y"], OPS["transpose"]
_TRANSPOSITIONS: dict[int, Numbers] = {
    Image.Transpose.FLIP_LEFT_RIGHT: (_MIRROR_X,),
    Image.Transpose.FLIP_TOP_BOTTOM: (_MIRROR_Y,),
    Image.Transpose.ROTATE_90: (_TRANSPOSE, _MIRROR_Y),
    Image.Transpose.ROTATE_180: (_MIRROR_X, _MIRROR_Y),
    Image.Transpose.ROTATE_270: (_TRANSPOSE, _MIRROR_X),
    Image.Transpose.TRANSPOSE: (_TRANSPOSE,),
    Image.Transpose.TRANSVERSE: (_TRANSPOSE, _MIRROR_X, _MIRROR_Y),
}

# Pillow makes anything larger, so that it is Pillow that runs out of memory, and in that call.
_MOST_PIXELS = 1 << 26
# Farther out than 2 ** 15, Pillow finds a warp's nearest pixels by other arithmetic.
_FARTHEST = 32_000


def copy(pending: Pending) -> Pending:
    return pending


def convert(pending: Pending, mode: str | None = None) -> Pending:
    channels = pending.channels if mode is None else _CHANNELS[mode]
    if channels == pending.channels:
        return pending
    return pending.then(OPS["channels"], channels, channels=channels)


def crop(pending: Pending, box: Sequence[float] | None = None) -> Pending | None:
    if box is None:
        return pending
    if box[2] < box[0] or box[3] < box[1]:
        return None
    left, top, right, bottom = map(int, map(round, box))
    limit = Image.MAX_IMAGE_PIXELS
    if limit is not None and (right - left) * (bottom - top) > limit:
        return None  # Pillow warns or raises
    return _framed(pending, left, top, right, bottom, (0,) * pending.channels)


def expand(pending: Pending, border: Any = 0, fill: Any = 0) -> Pending | None:
    sides = border if isinstance(border, tuple) else (border,) * 4
    left, top, right, bottom = map(index, sides * 2 if len(sides) == 2 else sides)
    right, bottom = pending.width + right, pending.height + bottom
    return _framed(pending, -left, -top, right, bottom, _levels_of(fill, pending))


def resize(
    pending: Pending,
    size: Sequence[int],
    resample: int | None = None,
    box: tuple[float, ...] | None = None,
    reducing_gap: float | None = None,
) -> Pending | None:
    width, height = _checked_size(size[0], size[1], len(size))
    chosen = _FILTERS[Image.Resampling.BICUBIC if resample is None else index(resample)]
    whole = 0, 0, pending.width, pending.height
    left, top, right, bottom = whole if box is None else map(_real, box[:])
    if reducing_gap is not None:
        shrinkage = max((right - left) / width, (bottom - top) / height)
        if not (reducing_gap >= 1 and shrinkage / reducing_gap < 2):
            return None  # Pillow first reduces it by a whole factor
    if (left, top, right, bottom) == whole:
        if width == pending.width and height == pending.height:
            return pending
        return pending.then(OPS["resize"], height, width, chosen, height=height, width=width)
    if not (_is_extent(left, right, pending.width) and _is_extent(top, bottom, pending.height)):
        return None
    numbers = OPS["resize_box"], height, width, chosen, top, bottom, left, right
    return pending.then(*numbers, height=height, width=width)


def transpose(pending: Pending, method: int) -> Pending:
    numbers = _TRANSPOSITIONS[index(method)]
    if numbers[0] == _TRANSPOSE:
        return pending.then(*numbers, height=pending.width, width=pending.height)
    return pending.then(*numbers)


def transform(
    pending: Pending,
    size: Sequence[int],
    method: int,
    data: Any = None,
    resample: int = Image.Resampling.NEAREST,
    fill: int = 1,
    fillcolor: Any = None,
) -> Pending | None:
    if not isinstance(size, (list, tuple)):
        return None
    width, height = _checked_size(size[0], size[1], len(size))
    matrix = _matrix_of(index(method), data, width, height)
    chosen = _FILTERS[index(resample)]
    if matrix is None or resample not in _WARP_FILTERS:
        return None
    if len(matrix) == 6 and resample == Image.Resampling.NEAREST:
        name = "affine"
    else:
        name, matrix = "exact_warp", [*matrix, 0, 0][:8]
    numbers = OPS[name], height, width, chosen, *matrix, *_levels_of(fillcolor, pending)
    return pending.then(*numbers, height=height, width=width)


def point(pending: Pending, lut: Any) -> Pending | None:
    """`lut` is a table by now: see `DeferredImage.point`."""
    if not isinstance(lut, (list, tuple)) or len(lut) != 256 * pending.channels:
        return None
    try:
        levels = bytes(lut)
    except (TypeError, ValueError):
        whole = array("i", map(round, lut))  # Pillow too makes them C's ints
        levels = bytes(min(max(level, 0), 255) for level in whole)
    return pending.then(OPS["look_up"], *levels)


def filter(pending: Pending, filter: Any) -> Pending | None:
    if filter is ImageFilter.SMOOTH:
        return pending.then(OPS["sharpness"], 0)
    if filter is ImageFilter.GaussianBlur:
        filter = filter()
    if type(filter) is not ImageFilter.GaussianBlur or not isinstance(filter.radius, (int, float)):
        return None
    if not 0 <= filter.radius <= _native.MAX_BLUR_RADIUS:
        return None
    return pending.then(OPS["box_blur"], filter.radius) if filter.radius else pending


def autocontrast(pending: Pending, cutoff: Any = 0) -> Pending | None:
    return None if cutoff else pending.then(OPS["autocontrast"])


def equalize(pending: Pending) -> Pending:
    return pending.then(OPS["equalize"])


def blend(degenerate: Pending, pending: Pending, factor: float) -> Pending | None:
    """For `ImageEnhance`, whose degenerate image is one operation with a factor of 0."""
    factor = _real(factor)
    if degenerate is pending and abs(factor) <= _native.MAX_FACTOR:
        return pending
    base, numbers = degenerate.origin
    if base is not pending or numbers not in _DEGENERATES or not 0 <= factor <= _native.MAX_FACTOR:
        return None
    return pending.then(numbers[0], factor, uses=0)  # the degenerate has counted as the use


_DEGENERATES = {(OPS[name], 0) for name in ("brightness", "contrast", "saturation", "sharpness")}


def adjust_hue(pending: Pending, hue_factor: float) -> Pending | None:
    """torchvision's, which goes through Pillow's HSV."""
    if pending.channels == 1 or not -0.5 <= hue_factor <= 0.5:
        return None
    return pending.then(OPS["hue"], int(hue_factor * 255) & 255)


def to_grayscale(pending: Pending, num_output_channels: int) -> Pending | None:
    """torchvision's. For one channel it only calls `convert`."""
    return convert(convert(pending, "L"), "RGB") if num_output_channels == 3 else None


def _framed(
    pending: Pending, left: int, top: int, right: int, bottom: int, fill: Numbers
) -> Pending | None:
    """A rectangle, with the fill where it lies outside the image."""
    width, height = _checked_size(right - left, bottom - top)
    x, y = max(left, 0), max(top, 0)
    columns, rows = min(right, pending.width) - x, min(bottom, pending.height) - y
    if columns < 1 or rows < 1:
        return None
    if columns < pending.width or rows < pending.height:
        uses = _uses_of_crop(pending, columns * rows)
        pending = pending.then(
            OPS["crop"], y, x, rows, columns, height=rows, width=columns, uses=uses
        )
    if columns == width and rows == height:
        return pending
    margins = y - top, x - left, bottom - y - rows, right - x - columns
    return pending.then(
        OPS["pad"], *margins, PADDINGS["constant"], *fill, height=height, width=width
    )


def _matrix_of(method: int, data: Any, width: int, height: int) -> list[float] | None:
    """6 numbers, or 8 with perspective. None if the output shows points far outside the image."""
    if method == Image.Transform.EXTENT:
        left, top, right, bottom = data
        data = (right - left) / width, 0, left, 0, (bottom - top) / height, top
    elif method not in (Image.Transform.AFFINE, Image.Transform.PERSPECTIVE):
        return None
    length = 8 if method == Image.Transform.PERSPECTIVE else 6
    matrix = [_real(data[at]) for at in range(length)]
    sizes = [abs(number) for number in matrix]
    if not sum(sizes[:2] + sizes[3:5] + sizes[6:]) * max(width, height) + sum(sizes) < _FARTHEST:
        return None
    if length == 8 and min(matrix[6] * width, 0) + min(matrix[7] * height, 0) < -0.999:
        return None  # the horizon
    return matrix


def _uses_of_crop(pending: Pending, area: int) -> float:
    """Crops of a file are decoded one by one, until they add up to its area."""
    if type(pending.origin[0]) is EncodedImage:
        return max(2 * area / (pending.width * pending.height), 1 / 16)
    return 1


def _checked_size(width: int, height: int, length: int = 2) -> tuple[int, int]:
    width, height = index(width), index(height)
    most = _native.MAX_WARP_SIDE
    if length != 2 or not (0 < width <= most and 0 < height <= most):
        raise ValueError
    if width * height > _MOST_PIXELS:
        raise ValueError
    return width, height


def _is_extent(start: float, end: float, size: int) -> bool:
    return start >= 0 and start + 1 <= end <= size


def _real(number: Any) -> float:
    """As Pillow's C code reads a number: `float` alone would also read text."""
    return float(number.__float__())


def _levels_of(colour: Any, pending: Pending) -> Numbers:
    levels: Any = Image.new(pending.mode, (1, 1), 0 if colour is None else colour).getpixel((0, 0))
    return tuple(levels) if pending.channels > 1 else (levels,)
