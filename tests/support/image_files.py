"""Writes image files in unusual forms, and loads one."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

import recfeed as rf
from support import load_all


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png16(values, *chunks):
    """A 16-bit PNG of height x width x 1 to 4 bands, with those chunks before its pixels."""
    height, width, bands = values.shape
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBB3x", width, height, 16, [0, 4, 2, 6][bands - 1])
    parts = [png_chunk(b"IHDR", header), *chunks, png_chunk(b"IDAT", zlib.compress(rows))]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts) + png_chunk(b"IEND", b"")


def saved(values, kind, **options):
    """An array of any type that Pillow has a mode for."""
    Image.fromarray(values).save(out := io.BytesIO(), kind, **options)
    return out.getvalue()


def loaded(encoded, **options):
    """The pixels that a source gives, which a loader must give too."""
    source = rf.Images([encoded], **options)
    pixels, _ = source[0]
    assert source.sizes[0] == pixels.shape[:2]
    np.testing.assert_array_equal(load_all(source)[0], pixels)
    return pixels
