"""Takes each image of a chunk as far as a loader could, to see whether it can be decoded."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault
from recfeed._sources import pillow
from recfeed._sources.chunk import Chunk

END_MARKER = b"\xff\xd9"

_ENTRY_HEADER, _CHECKPOINT = 12, 10  # bytes, as docs/formats.md gives them
# From a scan's last bit to the end of the file: that byte, its stuffing, and the end marker.
_USUAL_TAIL = 4
_STRAY_BYTES = 8  # some encoders leave a few before the marker


class Inspection(NamedTuple):
    """What is wrong with a sample is in the chunk's `faults`."""

    entries: list[bytes]  # for a .seek file
    fingerprints: NDArray[np.uint32]
    formats: dict[int, str]  # by slot, of those that Pillow decodes
    suspect: dict[int, str]  # by slot, why an image that decodes is likely to be damaged


def inspect(chunk: Chunk) -> Inspection:
    """A baseline JPEG is read to its last bit, which needs no pixels. Any other is decoded."""
    entries, fingerprints = chunk.entries(), chunk.fingerprints()
    formats, suspect = {}, {}
    for slot in sorted(chunk.by_pillow):
        try:
            formats[slot] = _decode(chunk, slot)
        except SampleFault as fault:
            chunk.faults[slot], entries[slot] = fault, b""
            continue
        if chunk.probes[slot][1]:
            suspect[slot] = "its JPEG data breaks the format's rules"
    for slot, (entry, length) in enumerate(zip(entries, fingerprints[:, 0].tolist(), strict=True)):
        if len(entry) > _ENTRY_HEADER:
            end = int.from_bytes(entry[-_CHECKPOINT : -_CHECKPOINT + 4], "little") >> 3
            if length - end > _USUAL_TAIL and (unused := _unused(chunk.encoded(slot), end)):
                suspect[slot] = f"its JPEG data goes on for {unused:,} bytes after the last pixel"
    return Inspection(entries, fingerprints, formats, suspect)


def _decode(chunk: Chunk, slot: int) -> str:
    """Returns the format's name."""
    plan = chunk.plan(slot)
    plan.crop(0, 0, 1, 1)  # Pillow decodes the whole image all the same
    chunk.pixels(slot, plan)
    return str(pillow.open_image(chunk.encoded(slot)).format)


def _unused(encoded: bytes, end: int) -> int:
    """The coded bytes that no pixel needed. A decoder that has lost its way leaves some."""
    marker = encoded.find(END_MARKER, end)
    tail = encoded[end + 1 : marker if marker >= 0 else None].strip(b"\0\xff")
    return len(tail) if len(tail) > _STRAY_BYTES else 0
