"""The subclasses of Pillow's images that defer their work.

Pillow keeps an image's pixels in a C object, which all of its code reaches through the property
`im`. Here a `Core` stands in that place until `im` is first read. So every method that is not
overridden below, and every other library, gets real pixels with no code of its own.
"""

from __future__ import annotations

import copyreg
import functools
import sys
import weakref
from abc import ABCMeta
from collections.abc import Callable
from types import FrameType
from typing import Any

from PIL import Image

from recfeed._deferred import operations
from recfeed._deferred.core import Core, UnusedPixelAccess
from recfeed._deferred.pending import Pending
from recfeed._deferred.session import count, this_thread

set_class = vars(object)["__class__"].__set__
_OWN_MODULES = "PIL.", "recfeed._deferred."


class _EqualsPillows(ABCMeta):
    """Keeps `type(image) == Image.Image` true, and with it `in` and look-ups by type."""

    pillows: type

    def __eq__(cls, other: object) -> bool:
        return cls.pillows is (other.pillows if isinstance(other, _EqualsPillows) else other)

    def __hash__(cls) -> int:
        return hash(cls.pillows)


def recorded(
    record: Callable[..., Pending | None], original: Callable[..., Any], keeps_info: bool = True
) -> Callable[..., Any]:
    """Stands for a function whose first argument is an image. `record` is from `operations`."""

    def wrapper(*args: Any, **options: Any) -> Any:
        if args and (pending := pending_of(args[0])):
            try:
                result = record(pending, *args[1:], **options)
            except operations.UNUSUAL:
                result = None
            if result:
                return image_of(result, args[0]._copy_info() if keeps_info else {})
        return original(*args, **options)

    return functools.wraps(original)(wrapper)


def _method(name: str) -> Callable[..., Any]:
    return recorded(getattr(operations, name), getattr(Image.Image, name))


class DeferredImage(Image.Image, metaclass=_EqualsPillows):
    pillows: type = Image.Image
    _im: Any

    copy = __copy__ = _method("copy")
    convert = _method("convert")
    crop = _method("crop")
    filter = _method("filter")
    _point = _method("point")
    resize = _method("resize")
    transform = _method("transform")
    transpose = _method("transpose")

    @property
    def __class__(self) -> Any:
        """Pillow's `==` and `repr` go by this, and so does `pickle`."""
        return self.pillows

    @__class__.setter
    def __class__(self, new: type) -> None:
        set_class(self, new)  # as Pillow does to a JPEG that turns out to have several pictures

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return copyreg.__newobj__, (self.pillows,), self.__getstate__()  # type: ignore[attr-defined]

    @property
    def im(self) -> Any:
        core = self._im
        if type(core) is not Core:
            return vars(Image.Image)["im"].fget(self)
        if core.pending:
            count(f"forced by {_called_by_user()}")
        return core.real()

    @im.setter
    def im(self, core: Any) -> None:
        self._im = core

    def load(self) -> Any:
        return UnusedPixelAccess(self._im) if self._pending() else self.__class__.load(self)

    def point(self, lut: Any, mode: str | None = None) -> Any:
        pending = self._pending()
        if not pending or mode is not None or isinstance(lut, Image.ImagePointHandler):
            return Image.Image.point(self, lut, mode)
        if callable(lut):  # the user's function must run once, whatever becomes of its table
            lut = [lut(level) for level in range(256)] * pending.channels
        return self._point(lut)

    def tobytes(self, *args: Any, **options: Any) -> bytes:
        """NumPy reads an image through this."""
        if not args and not options and (pending := self._pending()):
            return pending.keep().tobytes()
        return Image.Image.tobytes(self, *args, **options)

    def _pending(self) -> Pending | None:
        core = self._im
        # A palette or a transparent colour has rules of its own in most operations.
        if type(core) is Core and self.palette is None and "transparency" not in self.info:
            return core.pending
        return None


def _called_by_user() -> str:
    """The name of the function of Pillow that has led to this call, such as `save` or `Draw`."""
    frame: FrameType | None = sys._getframe()
    name = "im"
    while frame and (module := frame.f_globals.get("__name__", "")).startswith(_OWN_MODULES):
        name = frame.f_code.co_name if module.startswith("PIL.") else name
        frame = frame.f_back
    return name


def image_of(pending: Pending, info: dict[Any, Any]) -> DeferredImage:
    image = DeferredImage()
    image._im = core = Core(pending)
    image._mode, image._size, image.info = pending.mode, (pending.width, pending.height), info
    if session := this_thread.session:
        session.cores.append(weakref.ref(core))
    return image


def pending_of(image: object) -> Pending | None:
    """The pixels of a deferred image that nothing has rendered yet. None for any other object."""
    return image._pending() if type(type(image)) is _EqualsPillows else None  # type: ignore[attr-defined]
