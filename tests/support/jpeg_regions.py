"""JPEGs of each sampling, and regions of them as the native decoder gives them."""

import struct

import numpy as np

import recfeed as rf
from recfeed._core import _native
from recfeed._core.errors import SampleFault
from support import encode, picture

SAMPLINGS = ["grey", "4:4:4", "4:2:2", "4:2:0"]


def jpeg(sampling, height, width, seed=0, **options):
    if sampling == "grey":
        return encode(picture(height, width, seed, channels=1), **options)
    return encode(picture(height, width, seed), subsampling=sampling, **options)


def random_box(rng, height, width):
    top, bottom = np.sort(rng.choice(height + 1, 2, replace=False)).tolist()
    left, right = np.sort(rng.choice(width + 1, 2, replace=False)).tolist()
    return top, left, bottom - top, right - left


def cropped(pixels, box):
    top, left, height, width = box
    return pixels[top : top + height, left : left + width]


def scan_start(encoded):
    """Where the coded data of a JPEG that Pillow wrote begins."""
    marker = encoded.index(b"\xff\xda")
    return marker + 2 + struct.unpack_from(">H", encoded, marker + 2)[0]


def loud_noise(factor, sampling="4:2:0", **options):
    """Noise whose quantisers damage has multiplied. From about 4 on, its blocks may overflow."""
    rng = np.random.default_rng(round(10 * factor))
    levels = rng.integers(256, size=(5, 7, 3)).repeat(8, 0).repeat(8, 1)
    levels = np.clip(levels + rng.integers(-40, 40, levels.shape), 0, 255).astype(np.uint8)
    encoded = encode(levels, subsampling=sampling, quality=90, **options)
    damaged, at = bytearray(encoded), 0
    while (at := encoded.find(b"\xff\xdb\x00\x43", at, scan_start(encoded))) > 0:
        at += 5
        damaged[at : at + 64] = (min(round(q * factor), 255) for q in encoded[at : at + 64])
    return bytes(damaged)


def region_of(encoded, box, table=None):
    """The pixels in (top, left, height, width), and the table if the core had to build one."""
    chunk = rf.Images([encoded], exif=False)._fetch([0])
    try:
        plan = chunk.plan(0)
        plan.crop(*box)
        tables = _native.SeekTableCache(2**30)
        tables.load(struct.pack("=qQ", 0, len(table)) + table if table else b"")
        pixels = chunk.pixels(0, plan, tables)
        return pixels, tables.dump([0])[16:] if chunk.scanned else None
    except SampleFault as fault:
        raise rf.SampleError(fault.reason) from None
