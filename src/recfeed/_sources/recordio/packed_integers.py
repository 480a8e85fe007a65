"""A column of 64-bit integers in a few bytes each, or in almost none where they count up."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recfeed._core import _native

PIECE_ROWS = 1 << 17  # of the arrays in which a whole column is gone through


class Packed:
    """Two flat arrays, which worker processes share. native/io/index.h has the arithmetic."""

    def __init__(self, blocks: Any, data: Any, length: int, dtype: DTypeLike) -> None:
        self._blocks, self._data = np.frombuffer(blocks, np.uint8), np.frombuffer(data, np.uint8)
        self._length = length
        self.dtype = np.dtype(dtype)

    @classmethod
    def of(cls, values: NDArray[Any]) -> Packed:
        packer = Packer(np.uint64 if values.dtype == np.uint64 else np.int64)
        packer.add(values)
        return packer.finish()

    @classmethod
    def counting(cls, length: int) -> Packed:
        packer = Packer()
        for start in range(0, length, PIECE_ROWS):
            packer.add(np.arange(start, min(start + PIECE_ROWS, length)))
        return packer.finish()

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, row: int) -> Any:
        return self.take([range(self._length)[row]])[0]

    def arrays(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """For the core: the blocks and their data."""
        return self._blocks, self._data

    def take(self, rows: Any) -> NDArray[Any]:
        """`rows` are between 0 and the length."""
        values = np.array(rows, np.int64)
        _native.unpack_integers(self._blocks, self._data, values)
        return values.view(self.dtype)

    def array(self) -> NDArray[Any]:
        whole = np.arange(self._length, dtype=np.int64)
        _native.unpack_integers(self._blocks, self._data, whole)
        return whole.view(self.dtype)


class Packer:
    """Makes a `Packed` from values that come a part at a time."""

    def __init__(self, dtype: DTypeLike = np.int64) -> None:
        self._blocks, self._data = bytearray(), bytearray()
        self._waiting = np.empty(0, np.int64)
        self._length = 0
        self._dtype = dtype

    def add(self, values: NDArray[Any]) -> None:
        self._length += len(values)
        waiting = np.concatenate([self._waiting, values.astype(np.int64, copy=False)])
        whole = len(waiting) - len(waiting) % _native.BLOCK_VALUES
        self._pack(waiting[:whole])
        self._waiting = waiting[whole:]

    def finish(self) -> Packed:
        self._pack(self._waiting)
        return Packed(self._blocks, self._data, self._length, self._dtype)

    def _pack(self, values: NDArray[np.int64]) -> None:
        blocks, data = _native.pack_integers(values, len(self._data))
        self._blocks += blocks
        self._data += data
