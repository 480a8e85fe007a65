"""Writes PNGs of every kind, with any filters and any layout of the stream."""

import struct
import zlib

import numpy as np

from support.image_files import png_chunk

GREY, RGB, PALETTE, GREY_ALPHA, RGB_ALPHA = 0, 2, 3, 4, 6
BANDS = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGB_ALPHA: 4}
KINDS = [
    *((GREY, depth) for depth in (1, 2, 4, 8, 16)),
    *((PALETTE, depth) for depth in (1, 2, 4, 8)),
    *((colour, depth) for colour in (RGB, GREY_ALPHA, RGB_ALPHA) for depth in (8, 16)),
]
# The first row and column of each pass of an interlaced image, and its steps down and across.
PASSES = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


def filtered(samples, depth, filters):
    """The rows of height x width x bands, each with one of `filters`."""
    height, _, bands = samples.shape
    bits = np.unpackbits(np.ascontiguousarray(samples[..., None], ">u2").view("u1"), axis=-1)[
        ..., -depth:
    ]
    rows = np.packbits(bits.reshape(height, -1), axis=1).astype(np.int16)
    step = max(bands * depth // 8, 1)
    padded = np.pad(rows, ((1, 0), (step, 0)))
    near = left, up, corner = np.stack(
        [padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]]
    )
    paeth = np.choose(np.abs(near - (left + up - corner)).argmin(axis=0), near)
    chosen = np.random.default_rng(height).choice(filters, (height, 1))
    predicted = np.choose(chosen, [0, left, up, (left + up) // 2, paeth])
    return np.hstack([chosen, rows - predicted]).astype(np.uint8).tobytes()


def png(
    samples,
    colour=RGB,
    depth=8,
    *,
    chunks=(),
    filters=range(5),
    interlaced=False,
    piece=1 << 16,
    deflate=zlib.compress,
):
    """`chunks` come before the pixels, and each IDAT chunk has `piece` bytes."""
    parts = (
        [samples[y::down, x::across] for y, x, down, across in PASSES] if interlaced else [samples]
    )
    stream = deflate(b"".join(filtered(part, depth, filters) for part in parts if part.size))
    header = struct.pack(">IIBB2xB", *samples.shape[1::-1], depth, colour, interlaced)
    data = [png_chunk(b"IDAT", stream[at : at + piece]) for at in range(0, len(stream), piece)]
    return b"".join(
        [b"\x89PNG\r\n\x1a\n", png_chunk(b"IHDR", header), *chunks, *data, png_chunk(b"IEND", b"")]
    )


def deflater(level=6, strategy=zlib.Z_DEFAULT_STRATEGY, memory=8, window=15):
    def deflate(data):
        own = zlib.compressobj(level, zlib.DEFLATED, window, memory, strategy)
        return own.compress(data) + own.flush()

    return deflate


# Stored blocks, fixed codes, no matches, runs, short blocks, and the usual.
WAYS = [
    (0,),
    (6, zlib.Z_FIXED),
    (6, zlib.Z_HUFFMAN_ONLY),
    (1, zlib.Z_RLE),
    (6, 0, 1),
    (6, zlib.Z_FILTERED),
    (9,),
]
