"""How near a native step comes to the pixels of torchvision's transform of the same name.

The steps follow Pillow. torchvision has other kernels for tensors, so the answer depends on what
the chain holds when it reaches the transform.
"""

from __future__ import annotations

import enum
from typing import Any


class Holding(enum.Enum):
    """What torchvision would hold at some point of its chain."""

    PILLOW = enum.auto()
    BYTES = enum.auto()  # a uint8 tensor
    FLOATS = enum.auto()  # a float32 tensor from 0 to 1
    NORMALIZED = enum.auto()
    UNKNOWN = enum.auto()


class Agreement(enum.IntEnum):
    NONE = enum.auto()
    ROUNDING = enum.auto()  # the same operation, rounded otherwise by up to one level
    EXACT = enum.auto()  # the same levels


_MOVE_NO_LEVEL = (
    *("RandomHorizontalFlip", "RandomVerticalFlip", "SanitizeBoundingBoxes", "ClampBoundingBoxes"),
    *("Compose", "RandomApply", "RandomChoice", "RandomOrder"),  # whose members decide
)
_CROPS = ("CenterCrop", "RandomCrop", "Pad", "RandomIoUCrop", "RandomZoomOut")
_RESIZES = ("Resize", "RandomResizedCrop", "RandomResize", "RandomShortestSize", "ScaleJitter")
_POLICIES = ("RandAugment", "TrivialAugmentWide")
_WARPS = ("RandomRotation", "RandomAffine", "RandomPerspective", "AutoAugment", *_POLICIES)
_ON_TENSORS_ONLY = ("Normalize", "RandomErasing")
_EXACT_ON_BYTES = ("RandomInvert", "RandomEqualize", "RandomSolarize", "RandomPosterize")
_ROUNDED_ON_BYTES = (
    *("Grayscale", "RandomGrayscale", "GaussianBlur"),
    *("RandomAutocontrast", "RandomAdjustSharpness"),
)


def agreement(name: str, arguments: dict[str, Any], holding: Holding, is_v2: bool) -> Agreement:
    """For the transform of that name, with the arguments that it keeps."""
    if name in _MOVE_NO_LEVEL:
        return Agreement.EXACT
    if name in _CROPS:
        return Agreement.EXACT if _pads_alike(arguments, holding, is_v2) else Agreement.NONE
    if name == "AugMix" and holding in (Holding.PILLOW, Holding.BYTES):
        # It works on a tensor either way. Its float32 positions decide a tie for the nearest pixel.
        return Agreement.ROUNDING if _filter(arguments) in ("bilinear", 2) else Agreement.NONE
    if holding is Holding.PILLOW:
        return _on_pillow(name, arguments, is_v2)
    if holding is Holding.BYTES:
        return _on_bytes(name, arguments, is_v2)
    return Agreement.EXACT if name in _ON_TENSORS_ONLY else Agreement.NONE


def _filter(arguments: dict[str, Any]) -> Any:
    return getattr(arguments["interpolation"], "value", arguments["interpolation"])


def _pads_alike(arguments: dict[str, Any], holding: Holding, is_v2: bool) -> bool:
    padding = arguments.get("padding") or ()
    sides = padding if isinstance(padding, (list, tuple)) else (padding,)
    cuts = any(side < 0 for side in sides)
    mirrors = arguments.get("padding_mode") in ("reflect", "symmetric")
    if arguments.get("pad_if_needed") and not is_v2 and any(sides) and (cuts or mirrors):
        return False  # v1 pads a second time, from the edges that the first time has made
    if holding is Holding.PILLOW:
        return True
    if cuts and mirrors:  # a tensor is mirrored before it is cut, and a Pillow image after
        return False
    return holding is Holding.BYTES or (
        holding is Holding.FLOATS and arguments.get("fill", 0) in (0, None)
    )


def _on_pillow(name: str, arguments: dict[str, Any], is_v2: bool) -> Agreement:
    if name in _ON_TENSORS_ONLY:
        return Agreement.NONE
    is_rounded = name == "GaussianBlur" or (
        name in _WARPS and _filter(arguments) not in ("nearest", "nearest-exact", 0)
    )
    if name in _POLICIES and not is_v2:
        # Where the threshold for solarizing is a whole level, v2 and the step may take the next.
        grade, bins = arguments.get("magnitude", 0), arguments["num_magnitude_bins"]
        is_rounded |= 255 * grade % max(bins - 1, 1) == 0
    return Agreement.ROUNDING if is_rounded else Agreement.EXACT


def _on_bytes(name: str, arguments: dict[str, Any], is_v2: bool) -> Agreement:
    if name in _EXACT_ON_BYTES or (name == "RandomErasing" and arguments["value"] != "random"):
        return Agreement.EXACT
    # v1 resizes in floats, so it does not clip a bicubic filter's overshoot between the passes.
    filters = ("bilinear", "bicubic") if is_v2 else ("bilinear",)
    is_like_pillow = name in _RESIZES and _filter(arguments) in filters and arguments["antialias"]
    return Agreement.ROUNDING if is_like_pillow or name in _ROUNDED_ON_BYTES else Agreement.NONE
