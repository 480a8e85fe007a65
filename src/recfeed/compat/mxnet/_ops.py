"""MXNet's words of a plan, and the geometry that the iterator and the transforms share.

native/kernels/mxnet/operations.h says what each operation does. Sizes here are height, then width.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from recfeed._core import validate
from recfeed._core._native import MAX_CV_WARP_SIDE, MAX_SIDE, Op
from recfeed._core.errors import ConfigError, SampleFault
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng

Window: TypeAlias = tuple[int, int, int, int]  # top, left, height, width

NEAREST, BILINEAR, CUBIC, AREA, LANCZOS4, BY_SIZE, AT_RANDOM = 0, 1, 2, 3, 4, 9, 10
# What is added to a level before it is truncated.
ROUNDED, TRUNCATED = 0.5, 0.0
MAX_JITTER = 1000

BRIGHTNESS, CONTRAST = Op.mx_brightness.value, Op.mx_contrast.value
SATURATION, HUE = Op.mx_saturation.value, Op.mx_hue.value
HLS, LIGHT, SIGNED = Op.mx_hls.value, Op.mx_light.value, Op.mx_signed.value
RESIZE, AFFINE, LUMA = Op.cv_resize.value, Op.cv_affine.value, Op.luma.value
STANDARDIZE, FLOAT_RESIZE = Op.standardize.value, Op.float_resize.value
ITERATOR_FORMULA, GLUON_FORMULA = 0, 1

# ImageNet's principal components of colour, in levels: a row for each of red, green and blue.
EIGENVALUES = (55.46, 4.794, 1.148)
EIGENVECTORS = ((-0.5675, 0.7192, 0.4009), (-0.5808, -0.0045, -0.8140), (-0.5836, -0.6948, 0.4203))
_COMPONENTS = [[a * b for a, b in zip(EIGENVALUES, row, strict=True)] for row in EIGENVECTORS]


def checked_method(name: str, value: Any) -> int:
    method = validate.integer(name, value)
    if method not in (NEAREST, BILINEAR, CUBIC, AREA, LANCZOS4, BY_SIZE, AT_RANDOM):
        raise ConfigError(
            f"{name}={value!r} is not one of 0 (nearest), 1 (bilinear), 2 (cubic), 3 (area), "
            "4 (Lanczos), 9 (by size) and 10 (at random)."
        )
    return method


def checked_size(name: str, value: Any) -> tuple[int, int]:
    """Height and width, from MXNet's (width, height) or one side."""
    sides = [
        validate.integer(name, side, 1, MAX_SIDE) for side in validate.items(name, value, (1, 2))
    ]
    return sides[-1], sides[0]


def checked_areas(name: str, value: Any) -> list[float]:
    """One number is the lower bound, and 1 the upper."""
    return [
        validate.real(name, bound, 0, 1e6)
        for bound in (*validate.items(name, value, (1, 2)), 1)[:2]
    ]


def checked_ratios(value: Any) -> list[float]:
    return [
        validate.real("ratio", bound, 1e-6, 1e6) for bound in validate.items("ratio", value, (2,))
    ]


def filter_for(plan: Plan, height: int, width: int, method: int, rng: Rng) -> int:
    if method < BY_SIZE:
        return method
    if method == AT_RANDOM:
        return rng.below(5)
    if height > plan.height and width > plan.width:
        return CUBIC
    return AREA if height < plan.height and width < plan.width else BILINEAR


def resize(plan: Plan, height: int, width: int, method: int, rng: Rng) -> None:
    if height != plan.height or width != plan.width:
        plan.add(RESIZE, height, width, filter_for(plan, height, width, method, rng))
        plan.note_resize(height, width)


def resize_short(plan: Plan, side: int, method: int, rng: Rng) -> None:
    short = min(plan.height, plan.width)
    resize(plan, side * plan.height // short, side * plan.width // short, method, rng)


def warp(
    plan: Plan,
    height: int,
    width: int,
    forward: Sequence[float],
    method: int,
    fill: Sequence[int],
    rng: Rng,
) -> None:
    """`forward` is the matrix, by rows, from the image's pixels to the result's."""
    if min(height, width) < 1 or max(height, width, plan.height, plan.width) > MAX_CV_WARP_SIDE:
        raise SampleFault(
            "steps",
            f"the affine step takes {plan.height} x {plan.width} pixels to {height} x {width}, and "
            f"a side must be from 1 to {MAX_CV_WARP_SIDE:,}. "
            "Set resize, min_img_size or max_img_size",
        )
    a, b, x, c, d, y = forward
    determinant = a * d - b * c
    by = 1 / determinant if determinant else 0
    a, b, c, d = d * by, -b * by, -c * by, a * by
    chosen = filter_for(plan, height, width, method, rng)
    x, y = -a * x - b * y, -c * x - d * y
    plan.add(AFFINE, height, width, chosen, a, b, x, c, d, y, *fill)
    # OpenCV's pixel centres are at whole numbers, and a plan's at halves.
    plan.note_warp(height, width, (a, b, x + (1 - a - b) / 2, c, d, y + (1 - c - d) / 2))


def light(plan: Plan, first: float, second: float, third: float) -> None:
    plan.add(LIGHT, *[a * first + b * second + c * third for a, b, c in _COMPONENTS])


def centred(plan: Plan, height: int, width: int) -> Window:
    return (plan.height - height) // 2, (plan.width - width) // 2, height, width


def anywhere(plan: Plan, height: int, width: int, rng: Rng) -> Window:
    return rng.below(plan.height - height + 1), rng.below(plan.width - width + 1), height, width


def fitted(plan: Plan, height: float, width: float) -> tuple[int, int]:
    """The size, shrunk in proportion until it fits in the image."""
    if height > plan.height:
        height, width = plan.height, width * plan.height / height
    if width > plan.width:
        height, width = height * plan.width / width, plan.width
    return max(int(height), 1), max(int(width), 1)


def random_window(
    plan: Plan, size: tuple[int, int], areas: Sequence[float], ratios: Sequence[float], rng: Rng
) -> Window:
    """Gluon's random resized crop. The iterator draws its own in another way."""
    low, high = math.log(ratios[0]), math.log(ratios[1])
    for _ in range(10):
        area = plan.height * plan.width * rng.uniform(areas[0], areas[1])
        ratio = math.exp(rng.uniform(low, high))
        height, width = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < height <= plan.height and 0 < width <= plan.width:
            return anywhere(plan, height, width, rng)
    return centred(plan, *fitted(plan, *size))


def require_inside(plan: Plan, window: Window) -> None:
    top, left, height, width = window
    if top + height > plan.height or left + width > plan.width:
        raise SampleFault(
            "steps",
            f"the window of width {width} and height {height} at x={left}, y={top} does not fit in "
            f"an image of width {plan.width} and height {plan.height}",
        )
