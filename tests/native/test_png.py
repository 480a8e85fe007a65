"""The native PNG decoder gives Pillow's bytes, for any region, with or without a table."""

import io
import itertools
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from support import decode, encode, from_pillow, outside, picture
from support.image_files import png_chunk
from support.jpeg_regions import cropped, random_box
from support.png_files import BANDS, GREY, KINDS, PALETTE, RGB, RGB_ALPHA, WAYS, deflater, png

import recfeed as rf
from recfeed._core import _native
from recfeed._core.errors import SampleFault
from recfeed._sources import pillow


def region_of(encoded, box, tables=None, **options):
    """The pixels, and whether the core decoded them."""
    chunk = rf.Images([encoded], **options)._fetch([0])
    plan = chunk.plan(0)
    plan.crop(*box)
    return chunk.pixels(0, plan, tables), not chunk.by_pillow


def assert_exact(encoded, expected, regions=2, tables=None, is_native=True, **options):
    rng, size = np.random.default_rng(len(encoded)), expected.shape[:2]
    for box in [(0, 0, *size), *(random_box(rng, *size) for _ in range(regions))]:
        pixels, was_native = region_of(encoded, box, tables, **options)
        assert np.array_equal(pixels, cropped(expected, box)), box
        assert is_native in (was_native, None)


def by_pillow(encoded, mode):
    """Under the sources' rules for alpha and depth."""
    return pillow.pixels(
        pillow.open_image(encoded), mode, pillow.Conversion(None, None, lambda: False)
    )


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(("colour", "depth"), KINDS)
def test_every_kind_equals_pillow(colour, depth, interlaced, kernels):
    rng = np.random.default_rng(depth)
    # The palette is shorter than the indices that are used.
    chunks = [png_chunk(b"PLTE", rng.bytes(3 * (2**depth - 1)))] if colour == PALETTE else []
    for size, mode in [((70, 45), "RGB"), ((33, 150), "L"), ((3, 2), "RGBA"), ((40, 1), "RGBA")]:
        samples = rng.integers(2**depth, size=(*size, BANDS[colour]))
        encoded = png(samples, colour, depth, chunks=chunks, interlaced=interlaced)
        assert_exact(encoded, by_pillow(encoded, mode), 1, mode=mode)


@pytest.mark.parametrize("filters", [[0], [1], [2], [3], [4], [0, 2, 2, 2, 2, 2, 2, 4], [1, 4]])
def test_each_filter(filters, kernels):
    pixels = picture(100, 90)
    assert_exact(png(pixels, filters=filters), pixels, 4)


@pytest.mark.parametrize(
    ("colour", "depth"), [(GREY, 8), (GREY, 16), (RGB, 8), (RGB, 16), (PALETTE, 4)]
)
def test_transparent_colours(colour, depth):
    rng = np.random.default_rng(0)
    samples = rng.choice([1, 2**depth - 2, 2**depth - 1], (20, 30, BANDS[colour]))
    chunks = [png_chunk(b"tRNS", samples[0, 0].astype(">u2").tobytes())]
    if colour == PALETTE:
        chunks = [png_chunk(b"PLTE", rng.bytes(48)), png_chunk(b"tRNS", rng.bytes(15))]
    encoded = png(samples, colour, depth, chunks=chunks)
    for mode in ("RGB", "RGBA", "L"):
        assert_exact(encoded, by_pillow(encoded, mode), mode=mode)
    assert np.ptp(by_pillow(encoded, "RGBA")[..., 3])


def test_the_rules_for_alpha_and_depth_do_not_depend_on_the_crop():
    drawing = np.zeros((64, 64, 4), np.uint8)
    drawing[40:, :, 3] = 255
    with pytest.raises(SampleFault, match="in its alpha"):
        region_of(png(drawing, RGB_ALPHA), (0, 0, 8, 8))
    deep = picture(64, 64).astype(np.uint16) * 13
    with pytest.raises(SampleFault, match="only 12 of its 16 bits"):
        region_of(png(deep, RGB, 16), (0, 0, 8, 8))
    deep[60:] = 60000
    assert_exact(png(deep, RGB, 16), deep >> 8)


@pytest.fixture(scope="module")
def large():
    """Its noise repeats, so that matches reach far back."""
    pixels = picture(420, 400)
    pixels[:, 300:] = np.resize(pixels[:19, 300:], (420, 100, 3))
    return pixels


@pytest.mark.parametrize("way", WAYS)
def test_any_stream_is_read_from_its_checkpoints(large, way, kernels):
    encoded = png(large, deflate=deflater(*way), piece=999)
    tables = _native.SeekTableCache(2**30)
    region_of(encoded, (0, 0, 200, 9), tables)
    assert tables.usage()[0] == 0, "a tall crop needs no table"
    for top in range(0, 420, 32):
        pixels, is_native = region_of(encoded, (top, 7, 4, 390), tables)
        assert is_native
        assert np.array_equal(pixels, large[top : top + 4, 7:397])
    assert tables.usage()[0] == 1
    assert_exact(encoded, large, 1, tables)


@pytest.mark.parametrize("piece", [1, 7, 9])
def test_chunks_may_end_anywhere(piece):
    pixels = picture(30, 20) // 16
    for way in WAYS:
        assert_exact(png(pixels, piece=piece, deflate=deflater(*way)), pixels, 0)


@pytest.mark.parametrize("period", [1, 2, 3, 7, 16, 31, 32, 33, 300])
def test_matches_that_overlap_themselves(period, kernels):
    pixels = np.resize(np.random.default_rng(0).integers(256, size=period), (9, 1000, 1))
    assert_exact(png(pixels, GREY, filters=[0]), pixels, 0, mode="L")


@pytest.mark.parametrize("code", [0b01111, 0b11111])
def test_a_distance_that_deflate_does_not_define_is_refused(code, kernels):
    # A block with the fixed codes: the literal 0, a length of 3, and the distance 30 or 31.
    bits = 0b011 | 0b00001100 << 3 | 0b1000000 << 11 | code << 18
    stream = bits.to_bytes(64, "little")
    with pytest.raises(zlib.error, match="invalid distance code"):
        zlib.decompress(stream, -15)
    assert _native.inflate(np.frombuffer(stream, np.uint8), 1000, 0) is None


def test_orientation_is_read_from_exif_and_xmp():
    (exif := Image.Exif())[0x0112] = 6
    ways = [({"exif": exif}, True)]
    for is_compressed in (False, True):
        text = PngImagePlugin.PngInfo()
        text.add_itxt("XML:com.adobe.xmp", '<x tiff:Orientation="8"/>', zip=is_compressed)
        ways.append(({"pnginfo": text}, not is_compressed))
    for options, is_native in ways:
        encoded = encode(picture(20, 30), "PNG", **options)
        expected = from_pillow(ImageOps.exif_transpose(Image.open(io.BytesIO(encoded))))
        assert expected.shape == (30, 20, 3)
        assert_exact(encoded, expected, is_native=is_native)


def test_a_wrong_crc_is_left_to_pillow_and_check_reports_it(large):
    encoded = bytearray(png(large))
    encoded[-13] ^= 1
    assert region_of(bytes(encoded), (0, 0, 9, 9))[1], "the last chunk is not read"
    pixels, is_native = region_of(bytes(encoded), (400, 0, 20, 9))
    assert not is_native
    assert np.array_equal(pixels, large[400:, :9])
    assert "does not match its checksum" in str(rf.check(rf.Images([bytes(encoded)])))


@pytest.mark.parametrize("rows", [40, 420])
@pytest.mark.parametrize(
    "deflate",
    [
        lambda rows: zlib.compress(rows)[:-50],
        lambda rows: zlib.compress(rows)[:-4] + b"1234",
        lambda rows: zlib.compress(rows[:-1201] + b"\5" + rows[-1200:]),
    ],
    ids=["cut", "checksum", "filter"],
)
def test_check_finds_damage_that_a_crop_does_not_reach(large, rows, deflate):
    encoded = png(large[:rows], deflate=deflate)
    assert np.array_equal(region_of(encoded, (0, 0, 5, 5))[0], large[:5, :5])
    with pytest.raises(rf.SampleError, match="Pillow cannot decode"):
        rf.Images([encoded])[0]
    assert not rf.check(rf.Images([encoded])).ok


def test_a_small_file_that_inflates_to_gigabytes_is_not_inflated():
    own = zlib.compressobj()
    start, more = (own.compress(bytes(1 << 20)) + own.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    data = png_chunk(b"IDAT", start + more * 4000) + png_chunk(b"IEND", b"")

    def claiming(side):
        header = png_chunk(b"IHDR", struct.pack(">IIB4x", side, side, 8))
        return rf.Images([b"\x89PNG\r\n\x1a\n" + header + data])

    with pytest.raises(rf.SampleError, match="max_pixels"):
        claiming(60_000)[0]
    assert np.array_equal(claiming(9)[0][0], np.zeros((9, 9, 3)))


def test_pngsuite():
    files = [path.read_bytes() for path in outside("real/pngsuite").glob("*.png")]
    for encoded, mode in itertools.product(files, ("RGB", "L", "RGBA")):
        try:
            expected = by_pillow(encoded, mode)
        except SampleFault:
            with pytest.raises(SampleFault, match="in its alpha"):
                region_of(encoded, (0, 0, 1, 1), mode=mode)
        else:
            assert_exact(encoded, expected, 3, is_native=None, mode=mode, exif=False)
    native = sum(region_of(encoded, (0, 0, 1, 1), mode="RGBA")[1] for encoded in files)
    assert native >= len(files) - 1 > 100  # a transparent grey of 4 bits is left to Pillow


def test_pillow_has_the_last_word_on_a_broken_file():
    rng, files, refused = np.random.default_rng(0), [], []
    valid = png(picture(12, 9), piece=100)
    for at in range(0, len(valid), 3):
        changed = valid[:at] + bytes([valid[at] ^ 1 << rng.integers(8)]) + valid[at + 1 :]
        files += [changed, valid[: at + 1]] if at % 9 == 0 else [changed]
    source = rf.Images(files)
    for index, encoded in enumerate(files):
        try:
            expected = decode(encoded)
        except (OSError, SyntaxError, ValueError):
            refused.append(index)
            with pytest.raises(rf.SampleError):
                source[index]
        else:
            assert np.array_equal(source[index][0], expected)
    assert len(files) > len(refused) > len(files) / 2
    assert sorted({p.index for p in rf.check(source).problems if p.kind == "decode"}) == refused
