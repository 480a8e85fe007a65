"""A second image for each sample, which is a whole multiple of the first one's size."""

from __future__ import annotations

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core.errors import SampleFault
from recfeed._core.plan import Plan, scale_mismatch
from recfeed._io.byte_range import in_memory
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._sources.files import Paths, TargetFiles
from recfeed._sources.strings import Strings

_SHAPE = struct.Struct("3q")  # before each partner that the engine has drawn


def drawn_partners(values: _native.Values, storage: np.dtype[Any]) -> list[NDArray[Any]]:
    """View what the engine has drawn, which has the loader's dtype and layout."""
    images, start = [], 0
    for end in values.ends():
        shape = _SHAPE.unpack_from(values, start)
        images.append(
            np.frombuffer(values, storage, math.prod(shape), start + _SHAPE.size).reshape(shape)
        )
        start = end
    return images


class Partners(TargetFiles):
    kind = "partner"
    _noun = "target"

    def __init__(
        self, paths: Paths, encoded: Strings | None, decoding: Decoding, seek: Any = None
    ) -> None:
        super().__init__(paths, encoded, seek)
        self._decoding = decoding

    def decode(self, values: _native.Values) -> list[Any]:
        """Outside the engine the core leaves every row to `opened`."""
        return []

    def opened(self, row: int, encoded: bytes, image: Plan) -> NDArray[Any]:
        """Decode the partner of that image, as height x width x channels."""
        chunk = Chunk.of([in_memory(encoded)], self._decoding)
        try:
            plan = chunk.plan(0)
            if reason := scale_mismatch((plan.height, plan.width), (image.height, image.width)):
                raise SampleFault("label", f"{reason}. Crop it to one, or swap the two")
            return chunk.whole(0)
        except SampleFault as fault:
            raise self._fault(row, fault.reason) from fault.__cause__

    def _to_native(self) -> _native.Column:
        return _native.partner_column(self._table())
