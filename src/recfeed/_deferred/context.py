"""Turning deferring on, for one thread."""

from __future__ import annotations

import contextlib
import functools
import io
import os
import sys
import threading
from typing import IO

import PIL
from PIL import Image

from recfeed._core import system
from recfeed._deferred import hooks, self_test
from recfeed._deferred.session import SeekTables, Session, this_thread

_TORCHVISION = "torchvision.transforms._functional_pil"
_TORCHVISION_V2 = "torchvision.transforms.v2.functional"


class _Functions:
    """Puts the hooks into their modules while any thread defers.

    They must not stay, since `pickle` refuses a function that its module no longer holds.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.hooks = list(hooks.IMAGE_OPS)
        self.awaited = [_TORCHVISION, _TORCHVISION_V2]
        self.users = 0

    def acquire(self) -> None:
        with self.lock:
            self.users += 1
            if self.users > 1:
                return
            while self.awaited and self.awaited[0] in sys.modules:
                name = self.awaited.pop(0)
                self.hooks += self_test.torchvision_hooks(
                    sys.modules[name], name == _TORCHVISION_V2
                )
            for namespace, key, original, wrapper in self.hooks:
                if namespace[key] is original:
                    namespace[key] = wrapper

    def release(self) -> None:
        with self.lock:
            self.users -= 1
            if self.users:
                return
            for namespace, key, original, wrapper in self.hooks:
                if namespace[key] is wrapper:
                    namespace[key] = original


_functions = _Functions()
system.at_fork(after_in_child=lambda: setattr(_functions, "lock", threading.Lock()))


class deferring:  # noqa: N801
    """Within this context, the JPEGs and PNGs that this thread opens with Pillow are deferred.

    It does nothing if there is an `obstacle`. Entering it gives these counts, which grow:

    - "deferred" and "not_deferred": images, and "left to Pillow: KIND" for each of the latter;
    - "without_table": images that had to be scanned;
    - "forced by NAME": images that were rendered for a function that cannot be deferred.
    """

    __slots__ = ("_outer", "_session")

    def __init__(self, tables: SeekTables | None = None) -> None:
        self._session = Session(tables)

    def __enter__(self) -> dict[str, int]:
        self._outer = this_thread.session
        if obstacle() is None:
            _functions.acquire()
            this_thread.session = self._session
        return self._session.counts

    def __exit__(self, *error: object) -> None:
        if this_thread.session is self._session:
            this_thread.session = self._outer
            _functions.release()
            self._session.shrink_kept_images()


@functools.cache
def obstacle() -> str | None:
    """Why deferring is off, if it is."""
    hooks.wrap_classes()
    difference = self_test.difference()
    if difference is None:
        return None
    return (
        f"Pillow {PIL.__version__} differs from recfeed in {difference}. "
        "recfeed's pixels are those of Pillow 13"
    )


def imread(source: str | os.PathLike[str] | bytes | IO[bytes]) -> Image.Image:
    """Open an image as `PIL.Image.open` does, and put off the work on its pixels.

    The result is a deferred image: a Pillow image that only records `crop`, `resize` and the like.
    When something needs the pixels, it decodes just the part of the file that they depend on. They
    are the pixels that Pillow would have made. You seldom need this function, since `Image.open`
    itself gives deferred images while a loader has your data set read a sample.

    These calls are deferred. The transforms of torchvision and timm are made of them.

    | Where | Calls |
    |---|---|
    | the image | `load`, `copy`, `crop`, `resize`, `transpose`, `rotate`, `point` |
    | `convert` | to "RGB" or "L" |
    | `transform` | `AFFINE`, `EXTENT`, `PERSPECTIVE` |
    | `filter` | `GaussianBlur` with one radius, `SMOOTH` |
    | `ImageEnhance` | `Brightness`, `Color`, `Contrast`, `Sharpness`, with a factor of 0 or more |
    | `ImageOps`, geometry | `exif_transpose`, `crop`, `contain`, `cover`, `fit`, `scale` |
    | `ImageOps`, flips | `flip`, `mirror` |
    | `ImageOps`, colour | `grayscale`, `colorize`, `invert`, `posterize`, `solarize` |
    | `ImageOps`, under a loader | `expand`, `equalize`, `autocontrast` with its defaults |
    | torchvision, under a loader | `adjust_hue`, `rgb_to_grayscale` with three channels |

    Any other call works too: what has been recorded is rendered, and Pillow goes on from there.
    So crop and resize first, and draw on the image or make an array of it afterwards. Several crops
    of one image share one read of the file.

    Only a part is decoded of a baseline JPEG, and of an 8-bit grey or RGB PNG with no transparency
    or interlacing. Pillow decodes a progressive JPEG whole, and the later calls are deferred. Any
    other file gives an ordinary Pillow image, as does a CMYK or cut JPEG, or one after `draft` or
    `thumbnail`.

    `size`, `mode`, `format`, `info` and `getexif()` are Pillow's own. A bad file raises Pillow's
    exception in the call that would have decoded it, such as `load` or `convert`, where your `try`
    expects it. You can pickle, copy, draw on and save a deferred image, and share it between
    threads. It differs from an ordinary one in three ways:

    - Its type is a subclass, so `type(image) is Image.Image` is false. `isinstance`, `==` and
      `image.__class__` give the usual answers.
    - It holds the bytes of its file until it is rendered. A loader renders a small image that your
      data set keeps. Outside a loader, call `tobytes()` on a thumbnail that you keep.
    - A call with wrong arguments, or making an `ImageEnhance.Brightness`, loads the file, so a
      later `draft` has no effect.

    recfeed's pixels are those of Pillow 13, and earlier versions round differently when they
    resize. recfeed therefore first compares a few operations with the installed Pillow. If one
    differs, all images are ordinary ones, and a loader's `explain()` gives the reason.

    Args:
        source: A path, the bytes of an image file, or a binary file. A file is read at once, so
            it may be closed afterwards.

    Example:
        >>> from PIL import Image
        >>> def corner(photo):
        ...     return np.asarray(photo.crop((0, 0, 32, 32)).resize((16, 16)))
        >>> path = "recfeed-demo/photos/train/aurora/0.jpg"
        >>> np.array_equal(corner(rf.imread(path)), corner(Image.open(path)))
        True
    """
    if hasattr(source, "read"):
        with contextlib.suppress(AttributeError, io.UnsupportedOperation):
            source.seek(0)  # type: ignore[union-attr]
        source = source.read()
    if isinstance(source, (bytes, bytearray, memoryview)):
        source = io.BytesIO(source)
    with deferring():
        return Image.open(source)
