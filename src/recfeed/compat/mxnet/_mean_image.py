"""The `mean_img` file: one float32 array, as `mx.nd.save` writes it."""

from __future__ import annotations

import io
import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable
from recfeed._io import file_status, unreadable, writing
from recfeed._loader.loader import Loader

_LIST = 0x112
_VERSION_1, _VERSION_2, _VERSION_3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_NAME = b"mean_img"
_HEADER_BYTES = 256  # more than any file of one image has before its values


def compute(path: str, loader: Loader) -> None:
    """Write the mean of one epoch of uint8 batches."""
    total: Any = 0
    # Opening first finds a path that cannot be written before the epoch is spent.
    with loader, writing(path) as file:
        for images, _ in loader:
            total += images.sum(axis=0, dtype=np.int64)
        if not (count := loader.stats()["samples"]):
            raise FormatError(f"{printable(path)} cannot be computed: every record is bad.")
        mean = total / count
        file.write(struct.pack("<3QIii3q3i", _LIST, 0, 1, _VERSION_2, 0, 3, *mean.shape, 1, 0, 0))
        file.write(mean.astype("<f4").tobytes())
        file.write(struct.pack("<2Q", 1, len(_NAME)) + _NAME)


def read(path: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
    file_status(path)
    try:
        with open(path, "rb") as file:
            data = file.read(_HEADER_BYTES + 4 * math.prod(shape))
        stored, start = _header(data)
        if stored != shape:
            raise ValueError(f"its shape is {stored}, and data_shape is {shape}")
        return np.frombuffer(data, "<f4", math.prod(shape), start).astype(np.float32).reshape(shape)
    except OSError as error:
        raise unreadable(path, error) from error
    except (ValueError, struct.error) as error:
        raise FormatError(
            f"{printable(path)} cannot be mean_img: {error}. Remove the file to have it computed."
        ) from None


def _header(data: bytes) -> tuple[tuple[int, ...], int]:
    """The shape, and where the values start."""
    stream = io.BytesIO(data)

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))

    kind, _, count, version = take("3QI")
    if (kind, count) != (_LIST, 1) or (version in (_VERSION_2, _VERSION_3) and take("i") != (0,)):
        raise ValueError("it is not a file of one dense MXNet array")
    is_versioned = _VERSION_1 <= version <= _VERSION_3  # the oldest files have the axes there
    if (take("i")[0] if is_versioned else version) != 3:
        raise ValueError("its array is not channels x height x width")
    shape = take("3q" if is_versioned else "3I")
    if take("3i")[2] != 0:
        raise ValueError("its values are not float32")
    return shape, stream.tell()
