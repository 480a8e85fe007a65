"""A column of masks: image files of class numbers, their bytes, or arrays."""

from __future__ import annotations

import contextlib
import numbers
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native
from recfeed._core._native import IssueKind
from recfeed._core.errors import ConfigError, SampleFault
from recfeed._core.targets import Mask
from recfeed._sources import pillow
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._sources.columns import CoreIssue, Schema
from recfeed._sources.files import Files, Paths, TargetFiles
from recfeed._sources.issues import Issue
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.rotation import rotation_issue
from recfeed._sources.strings import Strings

_HEADER = struct.Struct("3q")  # before each mask from the core: its row, height and width
_IGNORED = 255  # what label maps hold, by custom, where no class is known
# The default fill is decided from the first few masks that are not empty, among so many.
_TELLING_MASKS, _SEARCHED_MASKS = 8, 64
_RINGING = 16  # how far from 0 and 255 a JPEG or a soft edge leaves most values


class Masks(TargetFiles):
    """Without a `fill`, each `Mask` among the arrays keeps its own, and the rest share one.

    `remap` maps the values in files to classes, and every other value to the fill.
    """

    kind = "mask"
    _noun = "mask"

    def __init__(
        self,
        paths: Paths,
        encoded: Strings | None,
        arrays: Mapping[int, Any],
        fill: float | None,
        decoding: Decoding,
        remap: Mapping[int, int] | None = None,
    ) -> None:
        super().__init__(paths, encoded)
        self._decoding = decoding
        self._fill = self._default_fill(arrays) if fill is None else fill
        self._arrays = {
            row: own
            if isinstance(own, Mask) and own._is_fill_given and fill is None
            else Mask(_array_of(own), self._fill)
            for row, own in arrays.items()
        }
        self._remap = remap
        # What each byte of an 8-bit file stands for, which the core looks up.
        self._byte_values: Mask | None = None
        with contextlib.suppress(ConfigError):  # only floats can hold the fill
            self._byte_values = self._mask_of(np.arange(256, dtype=np.uint8)[None])

    def decode(self, values: _native.Values, like: Mask | None = None) -> list[Mask]:
        """`like` has the dtype and the fill of masks that are not among the arrays."""
        data, masks, start = np.frombuffer(values, np.uint8), [], 0
        for end in values.ends():
            row, height, width = _HEADER.unpack_from(data.data, start)
            own = data[start + _HEADER.size : end].copy()  # which aligns it
            known = like or self._arrays.get(row, self._byte_values)
            assert known is not None
            masks.append(known._with_bytes(own, height, width))
            start = end
        return masks

    def opened(self, row: int, encoded: bytes) -> tuple[Mask, int]:
        """An encoded mask as Pillow decodes it, and its own EXIF orientation."""
        try:
            values, orientation = self._decoded(encoded)
            return self._mask_of(values), orientation
        except SampleFault as fault:
            raise self._fault(row, fault.reason) from fault.__cause__
        except ConfigError:
            raise self._fault(row, f"its type cannot hold mask_fill={self._fill}") from None

    def describe(self, row: int, found: CoreIssue) -> SampleFault | Sequence[Issue]:
        if found.kind is not IssueKind.mask_size:
            return [rotation_issue(found, self._paths.shown(row))]
        height, width, image_height, image_width = map(int, found.figures[:4])
        return self._fault(
            row,
            f"it is {width} wide by {height} high, but the image is {image_width} by "
            f"{image_height}. Give them one size",
        )

    def _mask_of(self, stored: NDArray[Any]) -> Mask:
        if self._remap is None:
            return Mask(stored, self._fill)
        if stored.dtype == np.uint8 and self._byte_values is not None:
            return Mask(self._byte_values.array[0][stored], self._fill)
        keys = sorted(self._remap)
        classes = np.array([*map(self._remap.get, keys), self._fill], np.int64)
        at = np.searchsorted(keys, stored).clip(max=len(keys) - 1)
        return Mask(_as_narrow(classes)[np.where(np.take(keys, at) == stored, at, -1)], self._fill)

    def _decoded(self, encoded: bytes) -> tuple[NDArray[Any], int]:
        image = pillow.open_image(encoded, self._decoding.max_pixels)
        self._decoding.require_size(image.height, image.width)
        orientation = pillow.orientation(image)
        return pillow.values(image), orientation

    def _default_fill(self, arrays: Mapping[int, Any]) -> int:
        """Return 255 for 8-bit label maps, and 0 for masks of 0 and 255 and for deeper ones."""
        seen, telling = 0, []
        for values in self._spread_masks(arrays):
            if values.dtype != np.uint8:
                return 0
            seen += 1
            if values.any():
                telling.append(_is_black_and_white(values))
                if len(telling) == _TELLING_MASKS:
                    break
        return 0 if seen and all(telling) else _IGNORED

    def _spread_masks(self, arrays: Mapping[int, Any]) -> Iterator[NDArray[Any]]:
        """Yield the readable ones of some masks, in rounds that each span the set."""
        rows, rounds = spread(len(self), _SEARCHED_MASKS), _SEARCHED_MASKS // _TELLING_MASKS
        schema = Schema(Files(self._paths, self._encoded), {}, False)
        for own in (rows[start::rounds] for start in range(rounds)):
            yield from (
                _as_narrow(Mask(_array_of(arrays[row])).array) for row in own if row in arrays
            )
            if stored := [row for row in own if row not in arrays]:
                chunk = Chunk(schema, stored, self._decoding)
                for slot in range(len(stored)):
                    with contextlib.suppress(SampleFault):  # which its sample reports
                        yield self._decoded(chunk.encoded(slot))[0]

    def _to_native(self) -> _native.Column:
        arrays = {row: mask._as_bytes() for row, mask in self._arrays.items()}
        values, table = self._byte_values, b""
        if values is not None:
            table = values.array.tobytes() + values._as_bytes()[1]
        return _native.mask_column(self._table(), arrays, table)


def check_mask_fill(fill: Any) -> None:
    if not isinstance(fill, numbers.Real | None):
        raise ConfigError(f"mask_fill={fill!r} must be a number.")


def _array_of(mask: Any) -> Any:
    return mask.array if isinstance(mask, Mask) else mask


def _as_narrow(values: NDArray[Any]) -> NDArray[Any]:
    """Classes are often held as int64 or int32, which says nothing of their depth."""
    is_wide = values.dtype.kind == "i" and values.itemsize >= 4
    fits = is_wide and 0 <= values.min(initial=0) <= values.max(initial=0) <= 255
    return values.astype(np.uint8) if fits else values


def _is_black_and_white(values: NDArray[np.uint8]) -> bool:
    """Whether it holds only 0 and 255, or did so before it was saved as a JPEG or resized."""
    counts = np.bincount(values.reshape(-1), minlength=256)
    is_blurred = counts[-_RINGING:-1].any() and counts[_RINGING:-_RINGING].sum() < values.size / 4
    return bool(is_blurred or not counts[1:-1].any())
