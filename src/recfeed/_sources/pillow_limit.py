"""Puts `max_pixels` in the place of Pillow's own limit, which is a global that stays as it is."""

from __future__ import annotations

import functools
import inspect
from types import FunctionType, SimpleNamespace
from typing import Any

from recfeed._core.errors import SampleFault

DEFAULT_MAX_PIXELS = 178_956_970  # where Pillow too refuses by default
_CHECK = "_decompression_bomb_check"


def require_size(height: int, width: int, max_pixels: int) -> None:
    if not 0 < height * width <= max_pixels:
        raise SampleFault(
            "decode",
            f"its header claims {height} x {width} pixels, and the limit is "
            f"max_pixels={max_pixels}. If the image is valid, raise that option",
        )


@functools.lru_cache(256)
def with_limit(plugin: Any, max_pixels: int) -> Any:
    """Return a subclass of a Pillow plug-in that checks sizes against `max_pixels`.

    Some plug-ins, such as those of TIFF, GIF and WebP, call Pillow's check in the middle of a
    method. The subclass has copies of those methods, in which the name `Image` leads to ours.
    """
    from PIL import Image

    def check(size: tuple[int, int], **_: Any) -> None:
        require_size(max(size[1], 1), max(size[0], 1), max_pixels)

    if not isinstance(plugin, type):
        return plugin
    module, copies = SimpleNamespace(**vars(Image) | {_CHECK: check}), {}
    for name, method in inspect.getmembers(plugin, inspect.isfunction):
        if _CHECK in method.__code__.co_names and method.__globals__.get("Image") is Image:
            scope = method.__globals__ | {"Image": module}
            copy = FunctionType(
                method.__code__, scope, name, method.__defaults__, method.__closure__
            )
            copy.__kwdefaults__ = method.__kwdefaults__
            copies[name] = copy
    return type(plugin.__name__, (plugin,), copies) if copies else plugin
