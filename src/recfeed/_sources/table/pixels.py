"""Images that are arrays of pixels, which the core reads where they lie."""

from __future__ import annotations

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from recfeed._core import _native
from recfeed._core.errors import ConfigError
from recfeed._sources.chunk import WHOLE, Chunk, Decoding
from recfeed._sources.columns import Column, Schema

AS_UINT8 = "Pixels must be an array (N, H, W, C) of uint8, with values from 0 to 255"
_CHANNELS = (1, 3, 4)


def is_picture(value: Any) -> bool:
    """Whether one cell is a Pillow image, or an array that can be one."""
    if hasattr(value, "getbands"):
        return True
    return getattr(value, "ndim", 0) in (2, 3) and np.asarray(value).dtype == np.uint8


class Pixels(Column):
    """An array (N, H, W, C) or (N, H, W), or a list of pictures with None for a missing one."""

    def __init__(self, name: str, given: NDArray[Any] | list[Any], decoding: Decoding) -> None:
        self._keeps_alpha = decoding.mode == "RGBA"
        if isinstance(given, np.ndarray):
            self._shapes = np.tile(_shape(name, given[0]), (len(given), 1)).astype(np.int32)
            self._data = np.ascontiguousarray(given).reshape(-1)
        else:
            arrays = [_array(picture, decoding.exif is not False) for picture in given]
            self._shapes = np.array([_shape(name, array) for array in arrays], np.int32)
            self._data = np.concatenate([array.reshape(-1) for array in arrays])

    def __len__(self) -> int:
        return len(self._shapes)

    def picture(self, row: int, data: bytes) -> NDArray[np.uint8]:
        return np.frombuffer(data, np.uint8).reshape(self._shapes[row])

    def _to_native(self) -> _native.Column:
        bounds = np.concatenate([[0], self._shapes.prod(axis=1, dtype=np.int64).cumsum()])
        # What becomes of transparency is decided with Pillow, as it is for files.
        shapes = self._shapes * ((self._shapes[:, 2:] < 4) | self._keeps_alpha)
        table = _native.pixel_table((self._data, bounds), shapes.reshape(-1))
        return _native.Column(len(self), table)


class PixelChunk(Chunk):
    """Whatever wants a sample as a file, such as `read`, `pack` or Pillow, gets a PNG."""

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


def _shape(name: str, picture: NDArray[Any]) -> tuple[int, ...]:
    shape = picture.shape + (1,) * (picture.ndim == 2)
    if picture.dtype != np.uint8:
        raise ConfigError(f"The column {name!r} has a picture of {picture.dtype}. {AS_UINT8}.")
    if len(shape) != 3 or shape[2] not in _CHANNELS:
        is_planar = len(shape) == 3 and shape[0] in _CHANNELS
        advice = (
            "Move the channels last, with .transpose(0, 2, 3, 1)" if is_planar else "Reshape it"
        )
        raise ConfigError(
            f"The column {name!r} has pictures of the shape {picture.shape}, but they must be "
            f"(height, width) or (height, width, channels), with 1, 3 or 4 channels. {advice}."
        )
    return shape
