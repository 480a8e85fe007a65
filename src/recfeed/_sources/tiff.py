"""Reads a TIFF's layout, and decodes with tifffile the layouts that Pillow misreads or lacks.

This module imports Pillow, so it is itself imported only when a file is opened.
"""

from __future__ import annotations

import importlib.util
import io
import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import TiffImagePlugin as Tags

from recfeed._core.errors import SampleFault
from recfeed._sources import tiff_stack
from recfeed._sources.depth import Bands

_SUBFILE_TYPE, _OLD_SUBFILE_TYPE, _ORIENTATION, _IMAGE_DEPTH = 254, 255, 274, 32997
_REDUCED, _MASK = 1, 4  # flags of a subfile's type
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK, _YCBCR = 0, 1, 2, 5, 6
_COLOUR_BANDS = {_RGB: 3, _CMYK: 4, _YCBCR: 3, 8: 3}  # 8 is CIELAB; any other has one
_PREMULTIPLIED, _ALPHA = 1, 2  # kinds of extra sample; 0 is a band of data
_UNSIGNED = 1
_UNCOMPRESSED, _PACKBITS = 1, 32773
_MAX_PAGES = 64  # that are looked at; a pyramid has about ten
_MAX_BANDS = 5  # that are ever decoded


@dataclass(frozen=True)
class Layout:
    """What the samples of a pixel are: colours, then perhaps an alpha, then spare bands."""

    photometric: int
    bits: int
    is_unsigned: bool
    is_planar: bool
    samples: int
    colours: int
    alpha: int  # the kind of extra sample, or 0 if there is no alpha

    @classmethod
    def of(cls, tags: Any) -> Layout:
        photometric = tags.get(Tags.PHOTOMETRIC_INTERPRETATION, _BLACK_IS_ZERO)
        colours = _COLOUR_BANDS.get(photometric, 1)
        samples = tags.get(Tags.SAMPLESPERPIXEL, colours)
        # Early writers did not mark an alpha.
        extras = tags.get(Tags.EXTRASAMPLES) or (_ALPHA * (samples == colours + 1),)
        # GDAL writes deep colour as bands of grey.
        if colours == 1 and samples >= 3 and not any(extras[:2]):
            colours, extras = 3, extras[2:] or (0,)
        return cls(
            photometric,
            tags.get(Tags.BITSPERSAMPLE, (1,))[0],
            tags.get(Tags.SAMPLEFORMAT, (_UNSIGNED,))[0] == _UNSIGNED,
            tags.get(Tags.PLANAR_CONFIGURATION) == 2,
            samples,
            min(colours, samples),
            extras[0] if samples > colours else 0,
        )

    @property
    def spare(self) -> int:
        return self.samples - self.colours - bool(self.alpha)

    @property
    def has_fourth_channel(self) -> bool:
        """Whether its one spare band can take the place of an alpha."""
        return self.spare == 1 and not self.alpha and self.photometric in (_BLACK_IS_ZERO, _RGB)

    @property
    def mode(self) -> str:
        colours = {1: "L", 3: "RGB", 4: "CMYK"}.get(self.colours, "L")
        if colours == "CMYK" or not (self.alpha or self.has_fourth_channel):
            return colours
        return colours + ("a" if self.alpha == _PREMULTIPLIED else "A")

    def suits_pillow(self, is_little_endian: bool) -> bool:
        """Whether Pillow either reads it right or says that it cannot."""
        if self.colours == 3 and self.photometric not in _COLOUR_BANDS:
            return False
        if self.bits <= 8:
            return self.is_unsigned and not (self.is_planar and (self.spare or self.alpha))
        if self.is_planar or self.photometric == _WHITE_IS_ZERO or self.alpha == _PREMULTIPLIED:
            return False
        return self.bits <= 16 if self.is_unsigned else is_little_endian


class Tiff(Tags.TiffImageFile):
    """The main picture of a TIFF, as it is stored.

    Attributes:
        turn: the orientation that must be undone after decoding.
        has_more_pages: whether there are other pictures, besides smaller copies and masks.
        needs_tifffile: whether `bands` must be used in place of `load`.
    """

    def _open(self) -> None:
        super()._open()
        self._encoded = self.fp.getvalue()  # type: ignore[union-attr]
        pages = [self.tag_v2, *itertools.islice(self._later_pages(), _MAX_PAGES)]
        pictures = [number for number, page in enumerate(pages) if not _is_accessory(page)] or [0]
        areas = {number: _area(pages[number]) for number in pictures}
        pictures = [number for number in pictures if 2 * areas[number] > max(areas.values())]
        if pictures and pictures[0]:
            self.seek(pictures[0])
        # ImageJ writes a very large stack with one directory.
        described = re.match(
            r"ImageJ=.*\nimages=(\d+)", str(self.tag_v2.get(Tags.IMAGEDESCRIPTION))
        )
        slices = int(described[1]) if described else self.tag_v2.get(_IMAGE_DEPTH, 1)
        self.has_more_pages = len(pictures) > 1 or slices > 1

    def _later_pages(self) -> Iterator[Any]:
        file, at, seen = io.BytesIO(self._encoded), self.tag_v2.next, {self.tag_v2.offset}
        header = self._encoded[: 16 if self._encoded[2] == 43 else 8]  # 43 marks a BigTIFF
        while at and at < len(self._encoded) and at not in seen:
            seen.add(at)
            file.seek(at)
            page = Tags.ImageFileDirectory_v2(header)
            try:
                page.load(file)
            except (OSError, ValueError, struct.error):
                return
            yield page
            at = page.next

    def _setup(self) -> None:
        tags = self.tag_v2
        self.layout = layout = Layout.of(tags)
        try:
            self.turn = self.getexif().get(_ORIENTATION, 1)
        except Exception:  # broken metadata does not spoil the picture
            self.turn = 1
        tags.pop(_ORIENTATION, None)
        if layout.has_fourth_channel:
            tags[Tags.EXTRASAMPLES] = (_ALPHA,)
        if layout.photometric == _YCBCR and tags.get(Tags.COMPRESSION, 1) == _UNCOMPRESSED:
            # Only libtiff converts YCbCr, and Pillow calls it only for a compressed file. libtiff
            # reads the file's own tags.
            tags[Tags.COMPRESSION] = _PACKBITS
        self.needs_tifffile = layout.samples > _MAX_BANDS or not layout.suits_pillow(
            tags.prefix == b"II"
        )
        try:
            if not self.needs_tifffile:
                return super()._setup()
        except SyntaxError as error:
            if str(error) != "unknown pixel mode":
                raise
        self.needs_tifffile, self.tile = True, []
        self._mode = layout.mode.upper()
        self._size = int(tags[Tags.IMAGEWIDTH]), int(tags[Tags.IMAGELENGTH])
        return None

    def load_end(self) -> None:
        """Pillow would turn the picture here, to a size that it may not have announced."""

    def require_one_page(self) -> None:
        if self.has_more_pages:
            raise SampleFault(
                "decode",
                "it is a TIFF of several pages, and all but the first would be lost. Pass "
                'mode="stored" to get them as bands, or save each page as a file',
            )

    def lost_bands(self) -> SampleFault:
        layout = self.layout
        advice = 'Pass mode="stored" to keep them all'
        if layout.has_fourth_channel:
            advice += ', or mode="RGBA" to get the last as a fourth channel of 8 bits'
        return SampleFault(
            "decode",
            f"it is a TIFF of {layout.samples} bands, of which {layout.spare} would be lost. "
            + advice,
        )

    def verify_bands(self) -> None:
        """Decode with tifffile, if the layout is one that can be decoded here."""
        has_decoders = all(map(importlib.util.find_spec, ("tifffile", "imagecodecs")))
        if has_decoders and self.layout.samples <= _MAX_BANDS:
            self._by_tifffile()

    def bands(self) -> Bands:
        """Decode with tifffile."""
        layout = self.layout
        if layout.samples > _MAX_BANDS:
            raise self.lost_bands()
        if layout.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _CMYK):
            raise SampleFault(
                "decode",
                f"it is a TIFF with {layout.bits} bits in colour space {layout.photometric}, which "
                "cannot be decoded. Save it as grey or RGB",
            )
        values = self._by_tifffile()
        if values.dtype.kind not in "buif" or values.shape[1::-1] != self.size:
            raise SampleFault("decode", f"its {values.dtype.name} values are not a picture")
        return Bands(
            values[..., : len(layout.mode)].astype(
                np.uint8 if values.dtype == bool else values.dtype
            ),
            layout.mode,
            2**layout.bits - 1 if layout.is_unsigned and layout.bits <= 16 else None,
            has_alpha=bool(layout.alpha) and layout.photometric != _CMYK,
            is_inverted=layout.photometric == _WHITE_IS_ZERO,
            has_profile=Tags.ICCPROFILE in self.tag_v2,
        )

    def _by_tifffile(self) -> NDArray[Any]:
        with tiff_stack.as_fault("it is a TIFF in a layout that is read right only by"):
            import tifffile

            with tifffile.TiffFile(io.BytesIO(self._encoded)) as file:
                return tiff_stack.page_values(file.pages[self.tell()])


def _is_accessory(page: Any) -> bool:
    return bool(page.get(_SUBFILE_TYPE, 0) & (_REDUCED | _MASK)) or page.get(_OLD_SUBFILE_TYPE) == 2


def _area(page: Any) -> int:
    return int(page.get(Tags.IMAGEWIDTH, 0)) * int(page.get(Tags.IMAGELENGTH, 0))
