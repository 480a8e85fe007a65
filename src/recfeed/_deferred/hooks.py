"""Wrappers for the parts of Pillow and torchvision that are not methods of an image.

Each passes an ordinary image straight on to the original.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from PIL import Image, ImageEnhance, ImageFile, ImageOps

from recfeed._deferred import operations
from recfeed._deferred.files import DEFERRED
from recfeed._deferred.image import image_of, pending_of, recorded
from recfeed._deferred.session import count_left_to_pillow, this_thread

Function = Callable[..., Any]


class Hook(NamedTuple):
    """A function in a module or in a registry, and what stands there while a thread defers."""

    namespace: dict[Any, Any]
    key: object
    original: Function
    wrapper: Function


def hook(namespace: dict[Any, Any], key: object, name: str, keeps_info: bool) -> Hook:
    """Have `operations.<name>` record the calls of a function whose first argument is an image."""
    original = namespace[key]
    wrapper = recorded(getattr(operations, name), original, keeps_info)
    return Hook(namespace, key, original, wrapper)


# The rest of `ImageOps` only calls methods of the image.
IMAGE_OPS = [
    hook(vars(ImageOps), name, name, keeps_info=name != "expand")
    for name in ("autocontrast", "equalize", "expand")
]


@functools.cache
def wrap_classes() -> None:
    """Wrap methods for good: each change to a class slows Python's calls to it for a while."""
    _wrap(ImageFile.ImageFile, "__init__", _open)
    _wrap(ImageEnhance._Enhance, "enhance", _enhance)
    _wrap(ImageEnhance.Brightness, "__init__", _degenerate, "brightness")
    _wrap(ImageEnhance.Contrast, "__init__", _degenerate, "contrast")
    _wrap(ImageEnhance.Color, "__init__", _degenerate, "saturation")


def _wrap(owner: type, name: str, make: Callable[..., Function], *args: str) -> None:
    original = getattr(owner, name)
    setattr(owner, name, functools.wraps(original)(make(original, *args)))


def _open(original: Function) -> Function:
    """`Image.open` comes through here, under whatever name the caller has imported it."""

    def wrapper(self: ImageFile.ImageFile, *args: Any, **options: Any) -> None:
        original(self, *args, **options)
        if this_thread.session is None:
            return
        if deferred := DEFERRED.get(type(self)):
            self.__class__ = deferred
        else:
            count_left_to_pillow(str(self.format))

    return wrapper


def _degenerate(original: Function, operation: str) -> Function:
    def wrapper(self: Any, image: Image.Image) -> None:
        pending, is_colour = pending_of(image), operation == "saturation"
        if not pending or (is_colour and pending.channels == 1):
            original(self, image)
            return
        if is_colour:
            self.intermediate_mode = "L"
        info = image._copy_info() if is_colour else {}
        self.image = image
        self.degenerate = image_of(pending.then(operations.OPS[operation], 0), info)

    return wrapper


def _enhance(original: Function) -> Function:
    def wrapper(self: Any, factor: float) -> Any:
        degenerate = pending_of(self.degenerate)
        if degenerate and (pending := pending_of(self.image)):
            try:
                result = operations.blend(degenerate, pending, factor)
            except operations.UNUSUAL:
                result = None
            if result:
                return image_of(result, self.degenerate._copy_info())
        return original(self, factor)

    return wrapper
