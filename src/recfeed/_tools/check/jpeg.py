"""Tells a JPEG that decodes despite damage from one that is valid but unusual."""

from __future__ import annotations

import re

from recfeed._core.errors import SampleFault
from recfeed._sources import pillow
from recfeed._sources.jpeg_segments import START_OF_SCAN, Segment, segments

END_MARKER = b"\xff\xd9"

_HUFFMAN_TABLES, _PROGRESSIVE_FRAME = 0xC4, 0xC2
_END_OF_DATA = re.compile(rb"(?<!\xff)(?=\xff+[^\x00\xff])")  # of a scan, or a restart interval
_USUAL_SCANS = 16
_STRAY_BYTES = 8  # some encoders leave a few before the marker
_PADDING = b"\x55" * 16


def unused_bytes(encoded: bytes, end: int) -> int:
    """Count the coded bytes after the last pixel. A decoder that lost sync leaves some."""
    marker = encoded.find(END_MARKER, end)
    tail = encoded[end + 1 : marker if marker >= 0 else None].strip(b"\0\xff")
    return len(tail) if len(tail) > _STRAY_BYTES else 0


def is_damaged(encoded: bytes) -> bool:
    """Judge a JPEG that the core has left to Pillow, which it does for unusual scans too."""
    found = list(segments(encoded))
    scans = [segment for segment in found if segment.marker == START_OF_SCAN]
    return not scans or _is_usual(encoded, found, scans) or _ends_early(encoded, scans)


def _is_usual(encoded: bytes, found: list[Segment], scans: list[Segment]) -> bool:
    if any(b"\xff\xff" in encoded[scan.stop : scan.end + 1] for scan in scans):  # fill bytes
        return False
    later = {segment.marker for segment in found if segment.start > scans[0].start}
    if not (frames := [segment for segment in found if segment.marker == _PROGRESSIVE_FRAME]):
        return not later
    # A progression need not give every coefficient its last bit.
    finished = 0
    for header in (encoded[scan.start + 4 : scan.stop].ljust(4) for scan in scans):
        first, last, bits = header[-3:]
        finished += header[0] * (last - first + 1) * (bits & 15 == 0)
    is_complete = finished == 64 * encoded[frames[0].start + 9]
    return is_complete and len(scans) <= _USUAL_SCANS and later <= {_HUFFMAN_TABLES, START_OF_SCAN}


def _ends_early(encoded: bytes, scans: list[Segment]) -> bool:
    """Whether bytes added after the coded data change the picture, so that some were missing."""
    pieces, at = [], 0
    for _, _, start, end in scans:
        pieces += [encoded[at:start], _END_OF_DATA.sub(_PADDING, encoded[start : end + 2])[:-2]]
        at = end
    padded = b"".join([*pieces, encoded[at:]])
    try:
        return pillow.open_image(encoded).tobytes() != pillow.open_image(padded).tobytes()
    except (SampleFault, OSError):
        return True
