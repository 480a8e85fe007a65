"""Images that Pillow has opened, and whose files the core decodes."""

from __future__ import annotations

import numpy as np
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from recfeed._core._native import EncodedImage, Status
from recfeed._deferred.core import Core
from recfeed._deferred.image import DeferredImage, set_class
from recfeed._deferred.pending import Pending, decoded_by_pillow
from recfeed._deferred.session import count, count_left_to_pillow, this_thread

_CHUNK_HEADER, _CRC = 8, 4  # bytes of a PNG's chunk


class _DeferredFile(DeferredImage, ImageFile):
    """It is read and checked in the call in which Pillow would decode it."""

    def _pending(self) -> Pending | None:
        if self._im is None:
            pending = self._read() if self._is_as_opened() else None
            if pending is None:
                set_class(self, self.pillows)
                return None
            count("deferred")
            self._im, self.tile, self.readonly = Core(pending), [], 0
            self.load_end()
            if self._exclusive_fp and self.fp:
                self.fp.close()
            self.fp = None
        return DeferredImage._pending(self)

    def _is_as_opened(self) -> bool:
        """Whether it is of a kind that is deferred, and the caller has not changed its decoding."""
        raise NotImplementedError

    def _read(self) -> Pending | None:
        """The file's pixels, unless Pillow might raise over the file or decode it otherwise."""
        try:
            assert self.fp is not None
            self.fp.seek(0)
            pending = self._pixels_of(self.fp.read())
        except Exception:
            pending = None  # Pillow meets the same fault
        if pending is None:
            count_left_to_pillow(f"unusual or damaged {self.format}")
        return pending

    def _pixels_of(self, data: bytes) -> Pending | None:
        source = EncodedImage(data)
        if not (shape := source.shape) or shape[1::-1] != self.size:
            return None
        if source.takes_table:
            return Pending(source, (), *shape) if _find_table(source) else None
        # Only decoding it proves that it is valid.
        levels = np.empty(shape, np.uint8)
        is_valid = source.render((), levels[None], 0, True) is Status.ok
        return Pending(levels, (), *shape) if is_valid else None


class DeferredJpeg(_DeferredFile, JpegImageFile):
    pillows = JpegImageFile

    def _is_as_opened(self) -> bool:
        if self.decoderconfig or self.mode == "CMYK":
            count_left_to_pillow("JPEG after draft()" if self.decoderconfig else "CMYK JPEG")
            return False
        return self.tile == [("jpeg", (0, 0, *self.size), 0, (self.mode, ""))]

    def _pixels_of(self, data: bytes) -> Pending | None:
        if "progressive" not in self.info:
            return super()._pixels_of(data)
        # It can have no seek table, and Pillow is the quicker at a whole one.
        levels = decoded_by_pillow(data, self.mode, self.size)
        return Pending(levels, (), *levels.shape)


class DeferredPng(_DeferredFile, PngImageFile):
    pillows = PngImageFile

    def _is_as_opened(self) -> bool:
        tiles = [(tile[0], tile[1], tile[3]) for tile in self.tile]
        is_plain = self.mode in ("L", "RGB") and {"transparency", "interlace"}.isdisjoint(self.info)
        if is_plain and tiles == [("zip", (0, 0, *self.size), self.mode)]:
            return True
        count_left_to_pillow("PNG that is not plain grey or RGB")
        return False

    def _pixels_of(self, data: bytes) -> Pending | None:
        """Leaves the file where Pillow's decoder would, so that `load_end` reads the last texts."""
        if pending := super()._pixels_of(data):
            at = self.tile[0][2] - _CHUNK_HEADER
            while data[at + 4 : at + _CHUNK_HEADER] == b"IDAT":
                at += _CHUNK_HEADER + int.from_bytes(data[at : at + 4], "big") + _CRC
            assert self.fp is not None
            self.fp.seek(at - _CRC)
            self._PngImageFile__idat = 0
        return pending


DEFERRED: dict[type, type] = {own.pillows: own for own in (DeferredJpeg, DeferredPng)}


def _find_table(source: EncodedImage) -> bool:
    """Give it its seek table. That there is one proves that all of its data is valid."""
    tables = this_thread.session.tables if this_thread.session else None
    entry = None if tables is None else tables.get(source.key)
    if entry and source.use_entry(entry):
        return True
    count("without_table")
    entry = source.build_entry()
    if entry and tables is not None:
        tables.put(source.key, entry)
    return entry is not None
