"""Takes a PNG's metadata out before Pillow sees it.

Pillow refuses a file for a large text or colour profile, which the pixels do not depend on. It also
finds an orientation that follows the pixels only by decoding them.
"""

from __future__ import annotations

import contextlib
import struct
import zlib
from collections.abc import Iterator
from typing import Any

_SIGNATURE_BYTES = 8
_CHUNK_HEADER = struct.Struct(">I4s")  # the length of the body, and the kind
_CHUNK_OVERHEAD = 12  # the header and the checksum
_OPTIONAL_FOR_PIXELS = {b"tRNS", b"acTL", b"fcTL", b"fdAT"}
_MAX_TEXT_BYTES = 16 << 20  # of a compressed text, no more is searched for an orientation
# The keywords of texts that may hold an orientation, and their keys in an image's `info`.
_TEXT_KEYS = {
    b"exif": "exif",
    b"Raw profile type exif": "Raw profile type exif",
    b"XML:com.adobe.xmp": "XML:com.adobe.xmp",
}


def _chunks(encoded: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yield the kind, the start and the end of each whole chunk before the last."""
    at = _SIGNATURE_BYTES
    while at + _CHUNK_OVERHEAD <= len(encoded):
        length, kind = _CHUNK_HEADER.unpack_from(encoded, at)
        end = at + _CHUNK_OVERHEAD + length
        if end > len(encoded) or kind == b"IEND" or not kind.isalpha():
            return
        yield kind, at, end
        at = end


def has_wrong_checksum(encoded: bytes) -> bool:
    """Whether some chunk has a wrong CRC. Pillow does not look at those of the pixels."""
    return any(
        zlib.crc32(encoded[at + 4 : end - 4]).to_bytes(4, "big") != encoded[end - 4 : end]
        for _, at, end in _chunks(encoded)
    )


def split_metadata(encoded: bytes) -> tuple[bytes, dict[str, Any]]:
    """Return the file with only the chunks that make its pixels, and an `info` for the rest."""
    view, kept, start = memoryview(encoded), [], 0
    info: dict[str, Any] = {}
    texts: dict[bytes, tuple[bytes, bytes]] = {}
    for kind, at, end in _chunks(encoded):
        if kind[:1].islower() and kind not in _OPTIONAL_FOR_PIXELS:
            body = encoded[at + _CHUNK_HEADER.size : end - 4]
            if kind == b"eXIf":
                info["exif"] = body
            elif kind in (b"iCCP", b"sRGB"):
                info["srgb" if kind == b"sRGB" else "icc_profile"] = body
            elif kind in (b"tEXt", b"zTXt", b"iTXt"):
                keyword, _, rest = body.partition(b"\0")
                texts[keyword] = kind, rest
            kept.append(view[start:at])
            start = end
    for keyword in texts.keys() & _TEXT_KEYS:
        with contextlib.suppress(zlib.error):
            text = _text(*texts[keyword])
            info.setdefault(
                _TEXT_KEYS[keyword], text if keyword == b"exif" else text.decode("latin-1")
            )
    return b"".join([*kept, view[start:]]) if kept else encoded, info


def _text(kind: bytes, rest: bytes) -> bytes:
    """Return the text of a chunk, given what follows its keyword."""
    if kind == b"tEXt":
        return rest
    text = rest[1:] if kind == b"zTXt" else rest[2:].split(b"\0", 2)[-1]
    if kind == b"iTXt" and rest[:1] == b"\0":
        return text
    return zlib.decompressobj().decompress(text, _MAX_TEXT_BYTES)
