"""A column of masks: image files of class numbers, their bytes, or arrays."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from recfeed._core import _native
from recfeed._core._native import IssueKind, Status
from recfeed._core.errors import SampleFault
from recfeed._core.targets import Mask
from recfeed._sources import pillow
from recfeed._sources.chunk import Decoding
from recfeed._sources.columns import CoreIssue
from recfeed._sources.files import Files, Paths
from recfeed._sources.issues import Issue
from recfeed._sources.rotation import rotation_issue
from recfeed._sources.strings import Strings

_HEADER = struct.Struct("3q")  # before each mask from the core: its row, height and width


class Masks(Files):
    kind = "mask"

    def __init__(self, paths: Paths, encoded: Strings, arrays: dict[int, Mask]) -> None:
        super().__init__(paths, encoded)
        self._arrays = arrays

    def decode(self, values: _native.Values, like: Mask | None = None) -> list[Mask]:
        """`like` has the dtype and the fill of masks that are not among the arrays."""
        data, masks, start = np.frombuffer(values, np.uint8), [], 0
        for end in values.ends():
            row, height, width = _HEADER.unpack_from(data.data, start)
            own = data[start + _HEADER.size : end].copy()  # which aligns it
            masks.append((like or self._arrays[row])._with_bytes(own, height, width))
            start = end
        return masks

    def opened(self, row: int, encoded: bytes, decoding: Decoding) -> tuple[Mask, int]:
        """An encoded mask as Pillow decodes it, and its own EXIF orientation."""
        try:
            image = pillow.open_image(encoded)
            decoding.require_size(image.height, image.width)
            orientation = pillow.orientation(image)
            return Mask(pillow.values(image), 255), orientation
        except SampleFault as fault:
            raise self._fault(row, fault.reason) from fault.__cause__

    def fault(self, row: int, status: Status, *figures: int) -> SampleFault:
        return self._fault(row, super().fault(row, status, *figures).reason)

    def describe(self, row: int, found: CoreIssue) -> SampleFault | Sequence[Issue]:
        if found.kind is not IssueKind.mask_size:
            return [rotation_issue(found, self._paths.shown(row))]
        height, width, image_height, image_width = map(int, found.figures[:4])
        return self._fault(
            row,
            f"it is {width} wide by {height} high, but the image is {image_width} by "
            f"{image_height}. Give them one size",
        )

    def _fault(self, row: int, reason: str) -> SampleFault:
        path = self._paths.shown(row)
        return SampleFault("label", f"its mask{f' {path}' if path else ''}: {reason}")

    def _to_native(self) -> _native.Column:
        arrays = {row: mask._as_bytes() for row, mask in self._arrays.items()}
        return _native.mask_column(self._table(), arrays)
