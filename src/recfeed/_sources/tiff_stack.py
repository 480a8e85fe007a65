"""The stored values of a TIFF, through tifffile: all its bands, of all its pages."""

from __future__ import annotations

import contextlib
import io
import itertools
import math
import re
import weakref
from collections.abc import Iterator
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from recfeed._core._native import MAX_BANDS
from recfeed._core.errors import SampleFault

Region = tuple[int, int, int, int]  # top, left, height, width

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 274  # a tag
_ENDS_EARLY = "the TIFF ends early. The copy may be incomplete"
_IMAGEJ_COUNT = re.compile(r"ImageJ=.*\nimages=(\d+)")


def is_tiff(encoded: memoryview) -> bool:
    return bytes(encoded[:4]) in _SIGNATURES


@contextlib.contextmanager
def as_fault(need: str = 'it is a TIFF, which mode="stored" reads with') -> Iterator[None]:
    """Around calls of tifffile. `need` begins the message for when that is not installed."""
    try:
        yield
    except SampleFault:
        raise
    except Exception as error:
        reason = f"tifffile cannot decode the image: {error}"
        if isinstance(error, ImportError) or "'imagecodecs'" in str(error):
            reason = (
                f'{need} tifffile and imagecodecs. Install them with `pip install "recfeed[tiff]"`'
            )
        raise SampleFault("decode", reason) from error


def encode(values: NDArray[Any]) -> bytes:
    """A TIFF of height x width x bands."""
    with as_fault("its values are handed on as a TIFF, which needs"):
        import tifffile

        layout: Any = "contig" if values.shape[2] > 1 else None
        pixels = values if layout else values[..., 0]
        tifffile.imwrite(
            file := io.BytesIO(), pixels, photometric="minisblack", planarconfig=layout
        )
    return file.getvalue()


def page_values(page: Any) -> NDArray[Any]:
    """Decode a page of tifffile's as height x width x bands. Slices of a volume become bands."""
    return _bands_last(page.asarray(squeeze=False, maxworkers=1))


def _bands_last(values: NDArray[Any]) -> NDArray[Any]:
    # The axes are planes, depth, height, width, and the samples that are stored together.
    return values.transpose(2, 3, 1, 0, 4).reshape(*values.shape[2:4], -1)


class _ViewAsFile(io.RawIOBase):
    """It does not keep the view alive, since tifffile's objects last until a garbage collection."""

    def __init__(self, view: memoryview) -> None:
        self._view, self._size, self._at = weakref.proxy(view), len(view), 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(offset + (0, self._at, self._size)[whence], 0)
        return self._at

    def read(self, size: int = -1) -> bytes:
        data = bytes(self._view[self._at : None if size < 0 else self._at + size])
        self._at += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read((target := memoryview(buffer).cast("B")).nbytes)
        target[: len(data)] = data
        return len(data)


class TiffStack:
    """The pages of a TIFF's main picture, without its smaller copies and masks.

    Attributes:
        size: the height and width, as it is stored.
        turn: the orientation that must be undone after decoding.
    """

    format = "TIFF"  # as Pillow names it

    def __init__(self, encoded: memoryview) -> None:
        self._encoded = encoded
        with as_fault():
            import tifffile

            file = tifffile.TiffFile(cast(IO[bytes], _ViewAsFile(encoded)))
            self._byte_order = file.byteorder
            self._pages = _main_pages(list(itertools.islice(file.pages, 2 * MAX_BANDS)))
            first = self._pages[0]
            _require_last_page(file, encoded)
            self.size: tuple[int, int] = first.shaped[2:4]
            self.bands = len(self._pages) * math.prod(first.shaped) // math.prod(self.size)
            self.dtype: np.dtype[Any] = first.dtype
            self.turn = first.tags.valueof(_ORIENTATION, 1)
            count = _IMAGEJ_COUNT.match(first.description)
        if self.dtype is None or self.dtype.kind not in "buif":
            raise SampleFault("decode", f"its values, of the type {self.dtype}, are not a picture")
        if (count and int(count[1]) > self.bands) or '"truncated": true' in first.description:
            raise SampleFault(
                "decode", "it is a stack that lists only its first page. Save it with all of them"
            )

    @property
    def upright_size(self) -> tuple[int, int]:
        return self.size[::-1] if self.turn in (5, 6, 7, 8) else self.size

    def read(self, region: Region) -> NDArray[Any]:
        """Height x width x bands. Only the strips or tiles under the region are decoded."""
        with as_fault():
            parts = [self._read_page(page, region) for page in self._pages]
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([part.transpose(2, 0, 1) for part in parts]).transpose(1, 2, 0)

    def _read_page(self, page: Any, region: Region) -> NDArray[Any]:
        top, left, height, width = region
        if page.is_final:  # not compressed, and in one piece
            dtype, start = page.dtype.newbyteorder(self._byte_order), page.dataoffsets[0]
            whole = np.frombuffer(self._encoded, dtype, math.prod(page.shaped), start)
            part = whole.reshape(page.shaped)[:, :, top : top + height, left : left + width]
            return _bands_last(part)
        planes, depth, _, _, samples = page.shaped
        if depth > 1:
            return page_values(page)[top : top + height, left : left + width]
        values = np.empty((planes, 1, height, width, samples), page.dtype)
        for (plane, _, y, x, _), shape, segment in self._segments(page, region):
            rows, own_rows = _overlap(top, height, y, shape[1])
            columns, own_columns = _overlap(left, width, x, shape[2])
            values[plane, 0, rows, columns] = (
                page.nodata if segment is None else segment[0, own_rows, own_columns]
            )
        return _bands_last(values)

    def _segments(self, page: Any, region: Region) -> Iterator[tuple[Any, Any, Any]]:
        """The place, the shape and the values of each strip or tile. One not stored has None."""
        (top, left, height, width), (all_rows, all_columns) = region, self.size
        rows, columns = page.tile or (page.rowsperstrip, all_columns)
        down, across = -(-all_rows // rows), -(-all_columns // columns)
        for plane, y, x in itertools.product(
            range(page.shaped[0]),
            range(top // rows, (top + height - 1) // rows + 1),
            range(left // columns, (left + width - 1) // columns + 1),
        ):
            index = (plane * down + y) * across + x
            start, length = page.dataoffsets[index], page.databytecounts[index]
            data = bytes(self._encoded[start : start + length]) if start and length else None
            if data is not None and len(data) < length:
                raise SampleFault("decode", _ENDS_EARLY)
            segment, place, shape = page.decode(
                data, index, jpegtables=page.jpegtables, jpegheader=page.jpegheader
            )
            yield place, shape, segment


def _require_last_page(file: Any, encoded: memoryview) -> None:
    """tifffile stops at a page that is missing, and keeps those before it."""
    at = file.pages.next_page_offset
    if at is None or any(encoded[at : at + file.tiff.offsetsize]):
        raise SampleFault("decode", _ENDS_EARLY)


def _overlap(start: int, count: int, own_start: int, own_count: int) -> tuple[slice, slice]:
    """What two ranges share, as a slice of each."""
    low, high = max(start, own_start), min(start + count, own_start + own_count)
    return slice(low - start, high - start), slice(low - own_start, high - own_start)


def _main_pages(pages: list[Any]) -> list[Any]:
    pictures = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
    largest = max(page.imagelength * page.imagewidth for page in pictures)
    pictures = [page for page in pictures if 2 * page.imagelength * page.imagewidth > largest]
    if len({(page.shaped, page.dtype) for page in pictures}) > 1:
        raise SampleFault(
            "decode",
            "it is a TIFF whose pages differ in size or type, so they are not the bands of one "
            "image. Save each page as a file",
        )
    return pictures
