"""An image file of class numbers as a target."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from recfeed._core.errors import SampleFault
from recfeed._core.targets import Mask
from recfeed._io.byte_range import ByteRange
from recfeed._sources import pillow, rotation
from recfeed._sources.chunk import Chunk, Decoding
from recfeed._sources.pending import Pending


@dataclass(slots=True)
class StoredMask(Pending):
    place: ByteRange | Mask  # of its file, or the mask itself
    path: str | None
    decoding: Decoding

    def resolve(self, chunk: Chunk, slot: int) -> Any:
        if slot in chunk.faults:
            return self
        height, width, orientation = chunk.header(slot)
        if isinstance(self.place, Mask):
            values, own_orientation, fill = self.place.array.copy(), 1, self.place.fill
        else:
            values, own_orientation, fill = *self._read(self.place), 255
        # A mask with an orientation of its own was saved to be seen upright.
        if own_orientation != 1:
            values = rotation.turned_pixels(values, own_orientation)
        size = values.shape[0], values.shape[1]
        drawn = shown = False
        if orientation != 1:
            known = own_orientation != 1 or rotation.told_by_size(size, orientation, height, width)
            fits_both = known is None and size == (height, width)
            drawn, shown = rotation.settle(chunk, slot, known, fits_both, self.path)
        wanted = rotation.upright_size(orientation if drawn else 1, height, width)
        if size != wanted:
            raise self._fault(
                f"it is {size[1]} wide by {size[0]} high, but the image is {wanted[1]} by "
                f"{wanted[0]}. Give them one size"
            )
        if drawn != shown:
            values = rotation.turned_pixels(values, orientation, back=drawn)
        return Mask(values, fill)

    def _read(self, place: ByteRange) -> tuple[NDArray[Any], int]:
        chunk = Chunk([place], self.decoding)
        try:
            if chunk.faults:
                raise chunk.faults[0]
            chunk.plan(0)  # for its limit on the pixels
            image = pillow.open_image(chunk.encoded(0))
            return pillow.values(image), chunk.header(0)[2]
        except SampleFault as fault:
            raise self._fault(fault.reason) from fault.__cause__

    def _fault(self, reason: str) -> SampleFault:
        return SampleFault("label", f"its mask{f' {self.path}' if self.path else ''}: {reason}")
