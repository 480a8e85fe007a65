"""The native JPEG decoder gives Pillow's bytes, for any region, with or without a table."""

import io
import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support import decode, encode, picture
from support.files import crc32c
from support.jpeg_regions import SAMPLINGS, cropped, jpeg, random_box, region_of, scan_start

import recfeed as rf
from recfeed._core._native import KERNELS


def assert_native_and_exact(encoded, rng, regions=2, expected=None):
    expected = decode(encoded) if expected is None else expected
    whole = (0, 0, *expected.shape[:2])
    pixels, table = region_of(encoded, whole)
    assert table, "Pillow decoded it"
    assert np.array_equal(pixels, expected)
    boxes = [random_box(rng, *expected.shape[:2]) for _ in range(regions)]
    for box, known in [(whole, table), *itertools.product(boxes, [None, table])]:
        pixels, built = region_of(encoded, box, known)
        assert built == (None if known else table)
        assert np.array_equal(pixels, cropped(expected, box)), box


def is_covered(encoded):
    """By Pillow's reading of the header."""
    image = Image.open(io.BytesIO(encoded))
    if image.format != "JPEG" or image.mode not in ("L", "RGB") or image.info.get("progressive"):
        return False
    factors = [layer[1:3] for layer in image.layer]
    return len(factors) == 1 or (factors[0] != (1, 2) and factors[1:] == [(1, 1)] * 2)


def test_photos_equal_pillow_whole_and_in_regions(photos, monkeypatch):
    rng = np.random.default_rng(0)
    covered = [encoded for path in photos if is_covered(encoded := path.read_bytes())]
    assert len(covered) > 0.9 * len(photos)
    for encoded in covered:
        expected = decode(encoded)
        for kernels in KERNELS:
            monkeypatch.setenv("RECFEED_KERNELS", kernels)
            assert_native_and_exact(encoded, rng, 1, expected)


def test_a_loader_decodes_photos_natively_and_builds_their_tables_once(photos):
    source = rf.Images(photos, exif=False)
    covered = sum(is_covered(path.read_bytes()) for path in photos)
    expected = [zlib.crc32(decode(path.read_bytes())) for path in photos]
    with rf.Loader(source, batch_size=1, dtype="uint8", layout="NHWC", workers=0) as loader:
        for epoch in (1, 2):
            assert [zlib.crc32(images[0]) for images, _ in loader] == expected
            stats = loader.stats()
            assert stats["decoded_natively"] == epoch * covered
            assert stats["decoded_by_pillow"] == epoch * (len(photos) - covered)
            assert stats["without_table"] == stats["tables"] == covered


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_tiny_and_odd_sizes(kernels, sampling):
    rng = np.random.default_rng(1)
    sides = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33]
    wide = itertools.product([1, 18], [63, 64, 65, 127, 128, 129, 130, 257])
    for height, width in [*itertools.product(sides, sides), *wide, (2, 65500), (65500, 3)]:
        assert_native_and_exact(jpeg(sampling, height, width, quality=95), rng, 1)


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize(
    "options",
    [
        {"quality": 1},
        {"quality": 100},
        {"quality": 5, "optimize": True},
        {"quality": 98, "optimize": True},
        *({"restart_marker_blocks": count} for count in (1, 3, 8, 13, 60000)),
        {"restart_marker_rows": 1},
        {"restart_marker_rows": 2, "optimize": True},
        {"qtables": [[260 + k for k in range(64)], [2] * 63 + [1000]]},  # stored in 16 bits
    ],
    ids=lambda options: "-".join(f"{k}={v}"[:28] for k, v in options.items()),
)
def test_codings(kernels, sampling, options):
    assert_native_and_exact(jpeg(sampling, 75, 291, **options), np.random.default_rng(2), 5)


@pytest.mark.parametrize("sampling", ["4:4:4", "4:2:2", "4:2:0"])
@pytest.mark.parametrize("quality", [3, 50, 100])
def test_saturated_noise(kernels, sampling, quality):
    """The longest codes, the most stuffed bytes and the largest sums that an encoder makes."""
    rng = np.random.default_rng(3)
    noise = 255 * rng.integers(2, size=(64, 272, 3), dtype=np.uint8)
    for optimize in (False, True):
        encoded = encode(noise[:24], quality=quality, subsampling=sampling, optimize=optimize)
        assert_native_and_exact(encoded, rng)
    assert_native_and_exact(encode(noise, quality=quality, subsampling=sampling), rng)


def test_every_pair_of_chroma_values(kernels):
    cb, cr = np.mgrid[:256, :256].astype(np.uint8)
    for luma in (20, 128, 235):
        bands = [Image.fromarray(band) for band in (np.full_like(cb, luma), cb, cr)]
        out = io.BytesIO()
        Image.merge("YCbCr", bands).save(out, "JPEG", quality=100, subsampling=0)
        assert_native_and_exact(out.getvalue(), np.random.default_rng(0), 0)


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_regions_at_the_borders_of_blocks_and_segments(kernels, sampling):
    encoded = jpeg(sampling, 34, 146, quality=90, restart_marker_blocks=5)
    expected = decode(encoded)
    _, table = region_of(encoded, (0, 0, 1, 1))
    rows = itertools.combinations([0, 1, 15, 16, 17, 33, 34], 2)
    columns = itertools.combinations([0, 15, 16, 17, 63, 64, 65, 127, 128, 129, 145, 146], 2)
    for (top, bottom), (left, right) in itertools.product(rows, columns):
        box = (top, left, bottom - top, right - left)
        pixels, built = region_of(encoded, box, table)
        assert built is None
        assert np.array_equal(pixels, cropped(expected, box)), box


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_modes(kernels, sampling, mode):
    encoded = jpeg(sampling, 21, 70)
    np.testing.assert_array_equal(rf.Images([encoded], mode=mode)[0][0], decode(encoded, mode))


def with_segment(encoded, marker, body):
    return encoded[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + encoded[2:]


PLAIN = jpeg("4:2:0", 40, 150, quality=85)
UNMARKED = PLAIN[:2] + PLAIN[20:]  # without its JFIF segment
ODD_BUT_SOUND = {
    "bytes after the end": PLAIN + b"\xff\xd8 more",
    "bytes before the end marker": PLAIN[:-2] + b"abc" + PLAIN[-2:],
    "fill before the end marker": PLAIN[:-2] + b"\xff\xff" + PLAIN[-2:],
    "comment after the scan": PLAIN[:-2] + b"\xff\xfe\x00\x03a" + PLAIN[-2:],
    "fill in the header": PLAIN[:2] + b"\xff\xff" + PLAIN[2:],
    "junk in the header": PLAIN[:20] + b"ab" + PLAIN[20:],
    "thumbnail": with_segment(PLAIN, 0xE5, jpeg("grey", 8, 8)),
    "long header": with_segment(PLAIN, 0xFE, bytes(65000)),
    "no colour space": UNMARKED,
    "Adobe RGB": with_segment(UNMARKED, 0xEE, b"Adobe\0\x64\0\0\0\0\0"),
    "Adobe YCbCr": with_segment(UNMARKED, 0xEE, b"Adobe\0\x64\0\0\0\0\1"),
    "JFIF against Adobe": with_segment(PLAIN, 0xEE, b"Adobe\0\x64\0\0\0\0\0"),
    "stored as RGB": encode(picture(20, 30), keep_rgb=True),
    "progressive": encode(picture(20, 30), progressive=True),
    "two pictures": encode(
        picture(20, 30), "MPO", save_all=True, append_images=[Image.new("RGB", (9, 9))]
    ),
}


@pytest.mark.parametrize("name", ODD_BUT_SOUND)
def test_odd_but_sound_files(kernels, name):
    source, expected = rf.Images([ODD_BUT_SOUND[name]]), decode(ODD_BUT_SOUND[name])
    np.testing.assert_array_equal(source[0][0], expected)
    assert source.sizes[0] == expected.shape[:2]


@pytest.mark.parametrize("options", [{}, {"restart_marker_blocks": 2}])
def test_every_cut_is_found_but_the_end_marker_may_be_missing(kernels, options):
    encoded = jpeg("4:2:0", 40, 50, **options)
    source = rf.Images([encoded[:size] for size in range(len(encoded) + 1)])
    for size in range(len(encoded) - 2):
        with pytest.raises(rf.SampleError):
            source[size]
    for size in (-3, -2, -1):
        np.testing.assert_array_equal(source[size][0], decode(encoded))


def test_damaged_scans_get_pillows_verdict_on_both_code_paths(monkeypatch):
    rng = np.random.default_rng(4)
    sound = [jpeg(s, 30, 140, restart_marker_blocks=n) for s in SAMPLINGS for n in (0, 4)]
    native = 0
    for encoded in sound * 60:
        damaged = bytearray(encoded)
        for at in rng.integers(scan_start(encoded), len(encoded) - 2, rng.integers(1, 4)):
            damaged[at] ^= 1 << int(rng.integers(8))
        try:
            expected = decode(damaged)
        except OSError:
            with pytest.raises(rf.SampleError):
                region_of(bytes(damaged), (0, 0, 30, 140))
            continue
        results = []
        for kernels in KERNELS:
            monkeypatch.setenv("RECFEED_KERNELS", kernels)
            results.append(region_of(bytes(damaged), (0, 0, 30, 140)))
        pixels, table = results[0]
        assert all(np.array_equal(pixels, other) for other, _ in results)
        assert np.array_equal(pixels, expected)
        native += bool(table)
    assert native > 100


@pytest.mark.filterwarnings("ignore:.*(EXIF|MPO):UserWarning")
def test_damaged_headers_give_an_image_of_the_stated_size_or_a_named_error(kernels):
    rng = np.random.default_rng(5)
    damaged = []
    for sampling in SAMPLINGS * 150:
        encoded = bytearray(jpeg(sampling, 17, 20, optimize=True))
        encoded[rng.integers(scan_start(encoded))] = rng.integers(256)
        damaged.append(encoded)
    source, stages = rf.Images(damaged, max_pixels=10**5), []
    for index, encoded in enumerate(damaged):
        try:
            pixels, _ = source[index]
        except rf.SampleError as error:
            stages.append(error.stage)
        else:
            assert pixels.shape[1::-1] == Image.open(io.BytesIO(encoded)).size
    assert set(stages) == {"decode"}
    assert 50 < len(stages) < 550


def test_a_damaged_table_is_built_again(kernels):
    rng = np.random.default_rng(6)
    expected = decode(PLAIN)
    _, table = region_of(PLAIN, (0, 0, 1, 1))
    others = [b"x", table[:-10], region_of(jpeg("4:2:0", 40, 150, seed=1), (0, 0, 1, 1))[1]]
    for at in range(len(table)):
        others.append(table[:at] + bytes([table[at] ^ 1 << at % 8]) + table[at + 1 :])
    for other in others:
        box = random_box(rng, 40, 150)
        pixels, built = region_of(PLAIN, box, other)
        assert built == table
        assert np.array_equal(pixels, cropped(expected, box))


@pytest.mark.parametrize("sampling", ["4:4:4", "4:2:0"])
def test_a_wrong_table_with_a_right_checksum_is_caught_by_the_scan(kernels, sampling):
    rng = np.random.default_rng(7)
    encoded = jpeg(sampling, 40, 150, quality=85)
    expected, table = region_of(encoded, (0, 0, 40, 150))
    for _ in range(300):
        body = bytearray(table[4:])
        at = rng.integers(8, len(body))
        body[at] ^= rng.integers(1, 256)
        forged = struct.pack("<I", crc32c(body)) + body
        pixels, built = region_of(encoded, (0, 0, 40, 150), forged)
        assert built == table
        assert np.array_equal(pixels, expected)
