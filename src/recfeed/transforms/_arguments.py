"""The arguments that several steps share, in the forms that torchvision takes."""

from __future__ import annotations

from collections.abc import Collection
from itertools import islice
from typing import Any

from recfeed._core import _native, validate
from recfeed._core.errors import ConfigError
from recfeed._core.plan import FILTERS

LARGEST = 1e9  # of a real argument that has no natural bound
MAX_SIZES = 10_000  # that a step chooses from
MAX_OPERATIONS = 1000  # of a policy, for one image
MAX_MAGNITUDE = 1000  # of timm's operations

_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box", 5: "hamming"}


def side(name: str, value: Any) -> int:
    return validate.integer(name, value, 1, _native.MAX_SIDE)


def size(value: Any, name: str = "size") -> tuple[int, int]:
    """Height and width, from both or from one for a square."""
    sides = [side(name, item) for item in validate.items(name, value, (1, 2))]
    return sides[0], sides[-1]


def several(name: str, value: Any, most: int) -> tuple[Any, ...]:
    """One value, or a sequence of them."""
    is_sequence = isinstance(value, Collection) and getattr(value, "ndim", None) != 0
    values = tuple(islice(value, most + 1)) if is_sequence else (value,)
    if not 1 <= len(values) <= most:
        raise ConfigError(f"{name} must have from 1 to {most:,} values.")
    return values


def probability(value: Any) -> float:
    return validate.real("p", value, 0, 1)


def interpolation(value: Any) -> str:
    """From a name, torchvision's `InterpolationMode` or Pillow's constant."""
    name = getattr(value, "value", value)
    if type(name) is int:
        name = _PILLOW_FILTERS.get(name, name)
    if name == "nearest-exact":  # Pillow's nearest is the exact one
        return "nearest"
    return validate.choice("interpolation", name, [*FILTERS, "random"])


def warp_interpolation(value: Any) -> str:
    name = interpolation(value)
    if name in ("lanczos", "box", "hamming"):
        raise ConfigError(
            f"interpolation={name!r} is only for resizing, as in Pillow. A step that rotates or "
            "shears takes 'nearest', 'bilinear' or 'bicubic'."
        )
    return name


def antialias(value: Any, interpolation_name: str) -> bool:
    if (
        value is not None
        and not validate.flag("antialias", value)
        and interpolation_name != "nearest"
    ):
        raise ConfigError(
            f"antialias=False cannot be honoured with interpolation={interpolation_name!r}: the "
            "filters are Pillow's, which always antialias. Remove antialias."
        )
    return True


def padding(value: Any) -> tuple[int, ...]:
    """Left, top, right and bottom."""
    sides = [
        validate.integer("padding", item, -_native.MAX_SIDE, _native.MAX_SIDE)
        for item in validate.items("padding", value, (1, 2, 4))
    ]
    return tuple(sides * (4 // len(sides)))


def fill(value: Any) -> tuple[int, ...]:
    """One level for all channels, or one for each. Fractions are dropped, as in torchvision."""
    levels = validate.items("fill", 0 if value is None else value, (1, 3, 4))
    return tuple(int(validate.real("fill", level, 0, 255)) for level in levels)


def angles(name: str, value: Any, lengths: Collection[int] = (1, 2)) -> tuple[float, ...]:
    """Pairs of bounds in degrees. One number is a bound on both sides of zero."""
    given = validate.items(name, value, lengths)
    if len(given) == 1:
        bound = validate.real(name, given[0], 0, LARGEST)
        return -bound, bound
    pairs = (given[:2], given[2:]) if len(given) == 4 else (given,)
    return tuple(v for pair in pairs for v in validate.interval(name, pair, -LARGEST, LARGEST))


def center(value: Any) -> tuple[float, ...] | None:
    """(x, y) in pixels."""
    if value is None:
        return None
    point = validate.items("center", value, (2,))
    return tuple(validate.real("center", item, -LARGEST, LARGEST) for item in point)


def mixture(alpha: Any, width: Any, depth: Any) -> tuple[float, int, int]:
    """AugMix's settings. A depth below 1 is drawn for each chain, and is at most 3."""
    depth = validate.integer("chain_depth", depth, high=MAX_OPERATIONS)
    most_chains = MAX_OPERATIONS // (depth if depth > 0 else 3)
    return (
        validate.real("alpha", alpha, 1 / LARGEST, LARGEST),
        validate.integer("mixture_width", width, 1, most_chains),
        max(depth, -1),
    )
