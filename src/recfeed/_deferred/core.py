"""What stands for the C objects of Pillow that hold an image's pixels, until they are needed."""

from __future__ import annotations

from typing import Any

from PIL import Image

from recfeed._deferred.pending import Pending


class Core:
    """Stands for one image's C object, which can be drawn on and so is never shared."""

    readonly = 0

    def __init__(self, pending: Pending) -> None:
        self.pending: Pending | None = pending

    @property
    def mode(self) -> Any:
        """`putpalette` reads this without going through the property `im`."""
        return self.real().mode

    def real(self) -> Any:
        if pending := self.pending:
            mode, size = pending.mode, (pending.width, pending.height)
            rendered = Image.frombytes(mode, size, pending.levels(True).data).im
            vars(self).setdefault("rendered", rendered)  # of two threads, the first one wins
            self.pending = None
        return vars(self)["rendered"]


class _PixelAccess:
    """What `load` returns. Most callers drop it, so it renders only when it is used."""

    # Python finds special methods on the class. These two then lead straight to Pillow's C code.
    __slots__ = ("__getitem__", "__setitem__", "core")


class UnusedPixelAccess(_PixelAccess):
    __slots__ = ()

    def __init__(self, core: Core) -> None:
        self.core = core

    def __getitem__(self, xy: Any) -> Any:
        return self._real()[xy]

    def __setitem__(self, xy: Any, colour: Any) -> None:
        self._real()[xy] = colour

    def _real(self) -> Any:
        access = self.core.real().pixel_access(0)
        for name in ("__getitem__", "__setitem__"):
            vars(_PixelAccess)[name].__set__(self, getattr(access, name))
        self.__class__ = _PixelAccess  # type: ignore[assignment]
        return access
