"""Whether the installed Pillow and torchvision give what the recorded operations give."""

from __future__ import annotations

import functools
import io
from collections.abc import Callable
from types import ModuleType

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter
from PIL.JpegImagePlugin import JpegImageFile

from recfeed._deferred.files import DeferredJpeg
from recfeed._deferred.hooks import IMAGE_OPS, Hook, hook
from recfeed._deferred.image import pending_of

Call = Callable[[Image.Image], Image.Image]

_CALLS: dict[str, Call] = {
    "decoding": lambda image: image.copy(),
    "resize": lambda image: image.resize((21, 7), Image.Resampling.BILINEAR).resize((13, 29)),
    "crop": lambda image: image.crop((-2, 1.5, 17, 30)).transpose(Image.Transpose.ROTATE_90),
    "convert": lambda image: image.convert("L").convert("RGB"),
    "rotate": lambda image: image.rotate(31, fillcolor="teal"),
    "transform": lambda image: image.rotate(31, Image.Resampling.BICUBIC).transform(
        (25, 25), Image.Transform.AFFINE, (1, 0.2, 0, 0.1, 1, 0.3), Image.Resampling.BILINEAR
    ),
    "point": lambda image: image.point(lambda level: 1.5 * level - 40),
    "GaussianBlur": lambda image: image.filter(ImageFilter.GaussianBlur(1.3)),
    "Brightness": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "Color": lambda image: ImageEnhance.Color(image).enhance(0.7),
    "Contrast": lambda image: ImageEnhance.Contrast(image).enhance(1.3),
    "Sharpness": lambda image: ImageEnhance.Sharpness(image).enhance(1.7),
}
_ARGUMENTS = {"expand": ((1, 2), "teal"), "adjust_hue": (-0.3,), "to_grayscale": (3,)}


def difference() -> str | None:
    """The first thing in which Pillow differs, if there is one."""
    try:
        for name, call in _CALLS.items():
            if not _agree(call, call):
                return name
        names = (str(each.key) for each in IMAGE_OPS if not _is_exact(each, str(each.key)))
        return next(names, None)
    except Exception:  # another version may lack anything that the subclasses use
        return "the private attributes of an image"


def torchvision_hooks(module: ModuleType, is_v2: bool) -> list[Hook]:
    """Those that are exact. Without the others, torchvision calls Pillow as it always does."""
    try:
        if is_v2:
            kernels = module._utils._KERNEL_REGISTRY[module.adjust_hue]
            found = {"adjust_hue": hook(kernels, Image.Image, "adjust_hue", False)}
        else:
            names = "adjust_hue", "to_grayscale"
            found = {name: hook(vars(module), name, name, False) for name in names}
        return [each for name, each in found.items() if _is_exact(each, name)]
    except Exception:
        return []


def _is_exact(candidate: Hook, name: str) -> bool:
    args = _ARGUMENTS.get(name, ())
    return _agree(
        lambda image: candidate.wrapper(image, *args),
        lambda image: candidate.original(image, *args),
    )


def _agree(ours: Call, theirs: Call) -> bool:
    data, real = _sample()
    deferred = JpegImageFile(io.BytesIO(data))
    deferred.__class__ = DeferredJpeg
    result = ours(deferred)
    return pending_of(result) is not None and result == theirs(real)


@functools.cache
def _sample() -> tuple[bytes, Image.Image]:
    """A small JPEG of noise, and Pillow's decoding of it."""
    levels = (np.arange(27 * 23 * 3) ** 2 % 199 + 20).astype(np.uint8).reshape(27, 23, 3)
    file = io.BytesIO()
    Image.fromarray(levels).save(file, "JPEG", quality=95)
    image = JpegImageFile(io.BytesIO(file.getvalue()))
    JpegImageFile.load(image)
    return file.getvalue(), Image.Image.copy(image)
