"""The built-in steps, with the names, arguments and defaults of torchvision's `transforms.v2`.

Give a list of steps to `rf.Loader`. A step cannot be called on an image. Steps are immutable, and
can be pickled. A bad argument raises `rf.ConfigError` when the step is made, and a step that does
not suit the source or the steps before it raises that error when the loader is made.

Sizes are (height, width), and points are (x, y). A level is a pixel's 8-bit value, from 0 to 255.

The steps give the pixels that torchvision gives on a Pillow image, except that bilinear and bicubic
warps and `GaussianBlur` may differ by one level. These things differ on purpose:

- The random draws have torchvision's distributions, but come from the loader's seed, the epoch and
  the sample's position. No global generator plays a part.
- An argument that would have no effect is refused. Those are `antialias=False`, unless the filter
  is nearest, and a `fill` with a `padding_mode` that does not use it.
- `fill` cannot be a dictionary, and is for the image only. An `rf.Mask` has its own fill.
- A box that leaves the picture is dropped at once, with no need for `SanitizeBoundingBoxes`.
- Boxes follow every `padding_mode`, where torchvision fails for all but "constant".
- Changes of colour keep an RGBA image's alpha, where torchvision loses it, shuffles it or fails.
  Only `Grayscale` and the blurs touch alpha.
- A side that would be resized to 0 pixels gets 1.
"""

import importlib as _importlib
import typing as _typing

from recfeed.transforms._geometry import (
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
    RandomResizedCrop,
    RandomRotate90,
    RandomVerticalFlip,
    Resize,
)
from recfeed.transforms._mix import CutMix, MixUp
from recfeed.transforms._normalize import IMAGENET_MEAN, IMAGENET_STD, Normalize
from recfeed.transforms._user import Albumentations, Map
from recfeed.transforms._views import Views

if _typing.TYPE_CHECKING:
    from recfeed.transforms._batch_sizes import BatchResize, ResizeToBucket
    from recfeed.transforms._colour import (
        ColorJitter,
        GaussianBlur,
        Grayscale,
        PillowBlur,
        RandomAdjustSharpness,
        RandomAutocontrast,
        RandomEqualize,
        RandomGrayscale,
        RandomHSV,
        RandomInvert,
        RandomLighting,
        RandomPhotometricDistort,
        RandomPosterize,
        RandomSolarize,
    )
    from recfeed.transforms._containers import Both, Compose, RandomApply, RandomChoice, RandomOrder
    from recfeed.transforms._detection import (
        FilterObjects,
        FixedSizeCrop,
        RandomIoUCrop,
        RandomSizeCrop,
        RandomZoomOut,
    )
    from recfeed.transforms._erasing import RandomErasing
    from recfeed.transforms._original import to_original
    from recfeed.transforms._overlays import CopyPaste, MixObjects, Mosaic
    from recfeed.transforms._policies import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
    from recfeed.transforms._scaling import (
        DiTCenterCrop,
        Letterbox,
        RandomResize,
        RandomShortestSize,
        ScaleJitter,
    )
    from recfeed.transforms._warps import RandomAffine, RandomPerspective, RandomRotation
else:
    # Each class takes a millisecond to make, in every worker too, and a loader uses few of them.
    def __getattr__(name: str) -> object:
        homes = "colour containers erasing policies warps detection scaling original batch_sizes"
        for home in [*homes.split(), "overlays"] if name in __all__ else ():
            if step := getattr(_importlib.import_module(f"{__name__}._{home}"), name, None):
                globals()[name] = step
                return step
        is_conversion = name in ("ToTensor", "PILToTensor", "ToImage", "ToDtype")
        advice = ". Leave it out: the loader's dtype and output make the tensors" * is_conversion
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}{advice}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "Albumentations",
    "AugMix",
    "AutoAugment",
    "BatchResize",
    "Both",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "CopyPaste",
    "CutMix",
    "DiTCenterCrop",
    "FilterObjects",
    "FixedSizeCrop",
    "GaussianBlur",
    "Grayscale",
    "Letterbox",
    "Map",
    "MixObjects",
    "MixUp",
    "Mosaic",
    "Normalize",
    "Pad",
    "PillowBlur",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomChoice",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHSV",
    "RandomHorizontalFlip",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomLighting",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomSizeCrop",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomZoomOut",
    "Resize",
    "ResizeToBucket",
    "ScaleJitter",
    "TrivialAugmentWide",
    "Views",
    "to_original",
]
