"""The segments of a JPEG, for files that the core leaves to Pillow."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

START_OF_SCAN, END_OF_IMAGE = 0xDA, 0xD9

_DCT_FRAMES, _LOSSLESS_FRAMES = {0xC0, 0xC1, 0xC2, 0xC9, 0xCA}, {0xC3, 0xCB}
_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd8]")  # one that starts a segment


class Segment(NamedTuple):
    """A marker's segment. What lies from `stop` to `end` is a scan's coded data, or fill."""

    marker: int
    start: int
    stop: int
    end: int


def segments(encoded: bytes) -> Iterator[Segment]:
    """Yield the segments of the first picture."""
    found = _MARKER.search(encoded)
    while found and (marker := found[0][1]) != END_OF_IMAGE:
        start = found.start()
        stop = start + 2 + int.from_bytes(encoded[start + 2 : start + 4], "big")
        found = _MARKER.search(encoded, stop)
        yield Segment(marker, start, stop, found.start() if found else len(encoded))


def can_draft(encoded: bytes) -> bool:
    """Whether libjpeg can decode it at a smaller size. A lossless JPEG has no DCT to reduce."""
    markers = (segment.marker for segment in segments(encoded))
    frames = (marker for marker in markers if marker in _DCT_FRAMES | _LOSSLESS_FRAMES)
    return encoded.startswith(b"\xff\xd8\xff") and next(frames, None) in _DCT_FRAMES
