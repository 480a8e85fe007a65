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
from PIL.JpegImagePlugin import JpegImageFile

from recfeed._core._native import EncodedImage
from recfeed._deferred import operations
from recfeed._deferred.core import Core, UnusedPixelAccess
from recfeed._deferred.pending import Pending, decoded_by_pillow
from recfeed._deferred.session import count, count_left_to_pillow, this_thread

_set_class = vars(object)["__class__"].__set__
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
        _set_class(self, new)  # as Pillow does to a JPEG that turns out to have several pictures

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


class DeferredJpeg(DeferredImage, JpegImageFile):
    """Pillow has opened it. It is read and checked in the call in which Pillow would decode it."""

    pillows = JpegImageFile

    def _pending(self) -> Pending | None:
        if self._im is None:
            pending = self._read()
            if pending is None:
                _set_class(self, JpegImageFile)
                return None
            count("deferred")
            self._im, self.tile, self.readonly = Core(pending), [], 0
            if self._exclusive_fp and self.fp:
                self.fp.close()
            self.fp = None
        return DeferredImage._pending(self)

    def _read(self) -> Pending | None:
        """The file's pixels, unless Pillow might raise over the file or decode it otherwise."""
        if self.decoderconfig or self.mode == "CMYK":
            count_left_to_pillow("JPEG after draft()" if self.decoderconfig else "CMYK JPEG")
            return None
        if self.tile != [("jpeg", (0, 0, *self.size), 0, (self.mode, ""))]:
            return None  # the caller has changed how it is to be decoded
        try:
            assert self.fp is not None
            self.fp.seek(0)
            data = self.fp.read()
            if "progressive" in self.info:
                # It can have no seek table, and Pillow is the quicker at a whole one.
                levels = decoded_by_pillow(data, self.mode, self.size)
                return Pending(levels, (), *levels.shape)
            source = EncodedImage(data)
        except Exception:
            source = None  # Pillow meets the same fault
        shape = source and source.shape
        if source and shape and shape[1::-1] == self.size and _find_table(source):
            return Pending(source, (), *shape)
        count_left_to_pillow("unusual or damaged JPEG")
        return None


def _called_by_user() -> str:
    """The name of the function of Pillow that has led to this call, such as `save` or `Draw`."""
    frame: FrameType | None = sys._getframe()
    name = "im"
    while frame and (module := frame.f_globals.get("__name__", "")).startswith(_OWN_MODULES):
        name = frame.f_code.co_name if module.startswith("PIL.") else name
        frame = frame.f_back
    return name


def _find_table(source: EncodedImage) -> bool:
    """Give it its seek table. That there is one proves that the whole scan is valid."""
    tables = this_thread.session.tables if this_thread.session else None
    entry = None if tables is None else tables.get(source.key)
    if entry and source.use_entry(entry):
        return True
    count("without_table")
    entry = source.build_entry()
    if entry and tables is not None:
        tables.put(source.key, entry)
    return entry is not None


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
