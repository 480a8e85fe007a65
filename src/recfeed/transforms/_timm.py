"""timm's RandAugment. Operations have timm's names."""

from __future__ import annotations

import re
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from recfeed._core import validate
from recfeed._core._native import TIMM_OPERATIONS
from recfeed._core.errors import ConfigError
from recfeed.transforms import _arguments
from recfeed.transforms._warps import Warping

_WARPS = ("Rotate", "ShearX", "ShearY", "TranslateXRel", "TranslateYRel")
_GRADED = ("Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness")
_COMMON = ("AutoContrast", "Equalize", "Invert", "SolarizeAdd", *_WARPS)
_PLAIN = (*_COMMON, *_GRADED)
_INCREASING = (*_COMMON, *(f"{name}Increasing" for name in _GRADED))
_THREE = ("SolarizeIncreasing", "Desaturate", "GaussianBlur")
_TURNS = {"Rotate": 3, "ShearX": 2, "ShearY": 2}
_OFTEN = ("ColorIncreasing", "SharpnessIncreasing", "AutoContrast")
_SELDOM = (
    "PosterizeIncreasing",
    "ContrastIncreasing",
    "BrightnessIncreasing",
    "Equalize",
    "Invert",
)
_WEIGHTED: dict[str, dict[str, float]] = {
    "3aw": {**dict.fromkeys(_THREE, 6), **_TURNS, **dict.fromkeys(_OFTEN + _SELDOM, 1)},
    "weights": {
        **_TURNS,
        **dict.fromkeys(("TranslateXRel", "TranslateYRel"), 1),
        **dict.fromkeys(_OFTEN, 0.25),
        **dict.fromkeys(("SolarizeIncreasing", "SolarizeAdd", *_SELDOM), 0.05),
    },
}

# The type, the default and the largest value of each key that takes a number.
_KEYS: dict[str, tuple[type, float, float]] = {
    "m": (int, 10, _arguments.MAX_MAGNITUDE),
    "n": (int, 2, _arguments.MAX_OPERATIONS),
    "p": (float, 0.5, 1),
    "mstd": (float, 0, _arguments.LARGEST),
    "mmax": (int, 10, _arguments.MAX_MAGNITUDE),
    "inc": (int, 0, 1),
}


def _parsed(config: Any) -> dict[str, Any]:
    if not isinstance(config, str) or config.split("-")[0] != "rand":
        raise ConfigError(
            f"config={config!r} is not a string of timm's RandAugment, such as "
            "'rand-m9-mstd0.5-inc1'. For its AutoAugment and AugMix, give the loader "
            "timm's own transform."
        )
    given: dict[str, Any] = {}
    for section in config.split("-")[1:]:
        value: Any
        if section.startswith("t"):
            key, value = (
                "t",
                validate.choice(f"In config={config!r}, t", section[1:], ["3a", *_WEIGHTED]),
            )
        else:
            match = re.fullmatch(r"([a-z]+)([0-9]{1,20}(\.[0-9]*)?)", section)
            if not match or match[1] not in _KEYS:
                raise ConfigError(
                    f"In config={config!r}, {section!r} is not a key and its value. The keys are: "
                    f"{', '.join(_KEYS)}, t."
                )
            key, number = match[1], float(match[2]) if match[3] else int(match[2])
            kind, _, most = _KEYS[key]
            check = validate.integer if kind is int else validate.real
            value = check(f"In config={config!r}, {key}", number, 0, most)
        if key in given:
            raise ConfigError(f"In config={config!r}, {key} is given twice.")
        given[key] = value
    return {key: default for key, (_, default, _) in _KEYS.items()} | given


@dataclass(frozen=True, repr=False)
class TimmRandAugment(Warping):
    """timm's RandAugment, from a string such as "rand-m9-mstd0.5-inc1": `RandAugment.from_timm`.

    Args:
        config: timm's string, whose keys `RandAugment` describes.
        fill: The level of what a warp uncovers, for all channels or for each.
        interpolation: The filter of the warps. "random" is bilinear or bicubic, equally often.
    """

    config: str
    _: KW_ONLY
    fill: Any = 128
    interpolation: Any = "random"
    _names: tuple[str, ...] = field(init=False, compare=False)
    _weights: tuple[float, ...] = field(init=False, compare=False)  # none for an even chance

    def __post_init__(self) -> None:
        super().__post_init__()
        keys = _parsed(self.config)
        weights = _WEIGHTED.get(keys.get("t", ""), {})
        if weights and keys["n"] > len(weights):
            raise ConfigError(
                f"In config={self.config!r}, n={keys['n']} is more than the {len(weights)} "
                f"operations of t{keys['t']}, which are drawn without replacement."
            )
        names = tuple(weights) or (
            _THREE if "t" in keys else _INCREASING if keys["inc"] else _PLAIN
        )
        self._keep(_names=names, _weights=tuple(weights.values()))
        operations = tuple(map(TIMM_OPERATIONS.index, names))
        numbers = keys["n"], keys["p"], keys["m"], keys["mstd"], keys["mmax"] or 10
        self._warp_by("timm_rand_augment", operations, self._weights, *numbers)

    def __repr__(self) -> str:
        options = f"fill={self.fill!r}, interpolation={self.interpolation!r}"
        return f"RandAugment.from_timm({self.config!r}, {options})"
