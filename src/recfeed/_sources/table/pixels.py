"""Images that are arrays of pixels, which the core reads where they lie."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from recfeed._core import _native
from recfeed._core.arrays import has_channels_first, stored_dtype
from recfeed._core.errors import ConfigError
from recfeed._sources import tiff_stack
from recfeed._sources.chunk import WHOLE, Chunk, Decoding
from recfeed._sources.columns import Column, Schema

AS_UINT8 = (
    "Pixels must be an array (N, H, W, C) of uint8, with values from 0 to 255, or else need "
    'mode="stored"'
)
_CHANNELS = (1, 3, 4)


def is_picture(value: Any) -> bool:
    """Whether one cell is a Pillow image, or an array that can be one."""
    if hasattr(value, "getbands"):
        return True
    return getattr(value, "ndim", 0) in (2, 3) and np.asarray(value).dtype == np.uint8


class Pixels(Column):
    """An array (N, H, W, C) or (N, H, W), or a list of pictures with None for a missing one."""

    def __init__(self, name: str, given: NDArray[Any] | list[Any], decoding: Decoding) -> None:
        self._keeps_alpha = decoding.mode in ("RGBA", "stored")
        self.is_stored = is_stored = decoding.is_stored
        if isinstance(given, np.ndarray):
            self._shapes = np.tile(_shape(name, given[0], is_stored), (len(given), 1)).astype(
                np.int32
            )
            self._data = np.ascontiguousarray(given).reshape(-1)
        else:
            arrays = [_array(picture, decoding.exif is not False) for picture in given]
            self._shapes = np.array([_shape(name, array, is_stored) for array in arrays], np.int32)
            self._data = np.concatenate([array.reshape(-1) for array in arrays])
        self._data = self._data.astype(stored_dtype(self._data.dtype), copy=False)

    def __len__(self) -> int:
        return len(self._shapes)

    def picture(self, row: int, data: bytes) -> NDArray[Any]:
        return np.frombuffer(data, self._data.dtype).reshape(self._shapes[row])

    def _to_native(self) -> _native.Column:
        bounds = np.concatenate([[0], self._shapes.prod(axis=1, dtype=np.int64).cumsum()])
        # What becomes of transparency is decided with Pillow, as it is for files.
        shapes = self._shapes * ((self._shapes[:, 2:] < 4) | self._keeps_alpha)
        sample_type = _native.SampleType[self._data.dtype.name] if self.is_stored else None
        ragged = self._data.view(np.uint8), bounds * self._data.itemsize
        table = _native.pixel_table(ragged, shapes.reshape(-1), sample_type)
        return _native.Column(len(self), table)


class PixelChunk(Chunk):
    """Whatever wants a sample as a file, such as `read`, `pack` or Pillow, gets a PNG.

    Stored values make a TIFF.
    """

    def __init__(
        self, schema: Schema, indices: list[int], decoding: Decoding, limit: int, held: Any
    ) -> None:
        self._indices = indices
        super().__init__(schema, indices, decoding, WHOLE, held)

    def encoded(self, slot: int) -> bytes:
        if not (data := super().encoded(slot)):
            return data
        column: Any = self._all_images
        column, row = column.find(self._indices[slot])
        picture = column.picture(row, data)
        if column.is_stored:
            return tiff_stack.encode(picture)
        image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
        image.save(file := io.BytesIO(), "PNG", compress_level=1)
        return file.getvalue()


def _array(picture: Any, turns_upright: bool) -> NDArray[Any]:
    if picture is None:
        return np.empty((0, 0), np.uint8)
    if not hasattr(picture, "getbands"):
        return np.asarray(picture)
    if turns_upright:
        picture = ImageOps.exif_transpose(picture)
    if picture.mode in ("1", "P", "PA", "LA", "CMYK", "YCbCr", "HSV", "RGBX"):
        picture = picture.convert("RGBA" if picture.has_transparency_data else "RGB")
    return np.asarray(picture)


def _shape(name: str, picture: NDArray[Any], is_stored: bool) -> tuple[int, ...]:
    shape = picture.shape + (1,) * (picture.ndim == 2)
    if picture.dtype != np.uint8 and not is_stored:
        raise ConfigError(f"The column {name!r} has a picture of {picture.dtype}. {AS_UINT8}.")
    counts = range(1, _native.MAX_BANDS + 1) if is_stored else _CHANNELS
    if len(shape) != 3 or shape[2] not in counts or has_channels_first(shape):
        is_planar = len(shape) == 3 and shape[0] in counts
        allowed = f"up to {len(counts):,}" if is_stored else "1, 3 or 4"
        advice = (
            "Move the channels last, with .transpose(0, 2, 3, 1)" if is_planar else "Reshape it"
        )
        if len(shape) == 3 and not (is_planar or is_stored):
            advice = 'Pass mode="stored" to keep any number of bands'
        raise ConfigError(
            f"The column {name!r} has pictures of the shape {picture.shape}, but they must be "
            f"(height, width) or (height, width, channels), with {allowed} channels. {advice}."
        )
    return shape
