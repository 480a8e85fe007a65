"""JPEGs that are large enough to be decoded and scanned in vectors give Pillow's bytes too."""

import struct

import numpy as np
import pytest
from support import decode, encode, picture
from support.files import crc32c
from support.jpeg_regions import SAMPLINGS, cropped, random_box, region_of, scan_start

HEIGHT, WIDTH = 350, 517
WHOLE = (0, 0, HEIGHT, WIDTH)


def uneven(sampling, **options):
    """Noise, a picture and a blank band, whose segments differ a hundred times in length."""
    pixels = picture(HEIGHT, WIDTH).copy()
    pixels[:170, 40:] = np.random.default_rng(0).integers(256, size=(170, WIDTH - 40, 3))
    pixels[210:300] = 128
    if sampling == "grey":
        return encode(pixels[..., :1], **options)
    return encode(pixels, subsampling=sampling, **options)


def assert_exact(encoded, rng):
    expected = decode(encoded)
    pixels, table = region_of(encoded, WHOLE)
    assert table, "Pillow decoded it"
    assert np.array_equal(pixels, expected)
    for box in (random_box(rng, HEIGHT, WIDTH) for _ in range(6)):
        pixels, built = region_of(encoded, box, table)
        assert built is None
        assert np.array_equal(pixels, cropped(expected, box)), box


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize(
    "options",
    [
        {"quality": 3},
        {"quality": 90},
        {"quality": 100},  # many long codes
        {"quality": 97, "optimize": True},
        {"quality": 90, "restart_marker_blocks": 3},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_segments_of_very_different_lengths(kernels, sampling, options):
    assert_exact(uneven(sampling, **options), np.random.default_rng(1))


def test_a_table_for_each_component(kernels):
    encoded = uneven("4:2:0", quality=90)
    start = encoded.index(b"\xff\xda")
    copies = b""
    for name in (0x01, 0x11):  # the chroma's DC and AC tables
        at = next(
            at
            for at in range(start)
            if encoded[at : at + 2] == b"\xff\xc4" and encoded[at + 4] == name
        )
        end = at + 2 + struct.unpack_from(">H", encoded, at + 2)[0]
        copies += encoded[at : at + 4] + bytes([name + 1]) + encoded[at + 5 : end]
    scan = bytearray(encoded[start:])
    scan[10] = 0x22
    extended = encoded[:start].replace(b"\xff\xc0\x00\x11", b"\xff\xc1\x00\x11")
    assert_exact(extended + copies + scan, np.random.default_rng(2))


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_damaged_scans_give_what_pillow_gives(kernels, sampling):
    rng = np.random.default_rng(3)
    encoded, native = uneven(sampling, quality=90), 0
    for _ in range(25):
        damaged = bytearray(encoded)
        damaged[rng.integers(scan_start(encoded), len(encoded) - 2)] ^= 1 << int(rng.integers(8))
        try:
            expected = decode(damaged)
        except OSError:
            continue
        pixels, table = region_of(bytes(damaged), WHOLE)
        assert np.array_equal(pixels, expected)
        native += bool(table)
    assert native > 5


def test_a_wrong_table_is_caught_and_leaves_nothing_behind_in_a_lane(kernels):
    rng = np.random.default_rng(4)
    encoded = uneven("4:4:4", quality=90)
    expected, table = decode(encoded), region_of(encoded, WHOLE)[1]
    for _ in range(40):
        body = bytearray(table[4:])
        body[rng.integers(8, len(body))] ^= rng.integers(1, 256)
        pixels, built = region_of(encoded, WHOLE, struct.pack("<I", crc32c(body)) + body)
        assert built == table
        assert np.array_equal(pixels, expected)
