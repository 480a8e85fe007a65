"""Ordinary files that Pillow refuses by default, and the limits that remain."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from support import decode, encode, picture
from support.image_files import loaded, png_chunk

import recfeed as rf

PIXELS = picture(20, 30)
LARGE = zlib.compress(bytes(PngImagePlugin.MAX_TEXT_CHUNK + 1))


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after the pixels"])
@pytest.mark.parametrize(
    "chunk",
    [
        png_chunk(b"iCCP", b"printer\0\0" + LARGE),
        png_chunk(b"zTXt", b"workflow\0\0" + LARGE),
        png_chunk(b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + LARGE),
        png_chunk(b"pHYs", b"\0"),
        png_chunk(b"tEXt", b"transparency\0none"),
        png_chunk(b"tEXt", b"edited\0by hand")[:-4] + bytes(4),
    ],
    ids=["profile", "text", "XMP", "short", "keyword", "checksum"],
)
def test_a_pngs_metadata_does_not_keep_its_pixels_from_loading(chunk, at):
    plain = encode(PIXELS, "PNG")
    np.testing.assert_array_equal(loaded(plain[:at] + chunk + plain[at:]), PIXELS)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("TIFF", {}),
        ("TIFF", {"compression": "tiff_lzw"}),
        ("GIF", {"disposal": 2}),
        ("WEBP", {}),
        ("BMP", {}),
        ("JPEG2000", {}),
    ],
)
def test_max_pixels_is_the_only_limit(kind, options, monkeypatch):
    encoded = encode(PIXELS, kind, **options)
    expected = decode(encoded)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    np.testing.assert_array_equal(loaded(encoded, max_pixels=600), expected)
    with pytest.raises(rf.SampleError, match="20 x 30 pixels, and the limit is max_pixels=599"):
        loaded(encoded, max_pixels=599)
    assert Image.MAX_IMAGE_PIXELS == 10


def test_a_long_arithmetic_jpeg_loads():
    """Any bytes are a valid arithmetic scan, and a comment moves them across Pillow's blocks."""
    plain = encode(picture(64, 64)).replace(b"\xff\xc0", b"\xff\xc9", 1)
    comment = b"\xff\xfe" + struct.pack(">H", 65_540 - plain.index(b"\xff\xda") - 30)
    comment += bytes(int.from_bytes(comment[2:], "big") - 2)
    np.testing.assert_array_equal(loaded(plain[:2] + comment + plain[2:]), decode(plain))


def test_a_jpeg_that_is_too_wide_is_told_the_limit():
    encoded = encode(picture(8, 8))
    at = encoded.index(b"\xff\xc0") + 7
    with pytest.raises(rf.SampleError, match=r"8 x 65501 pixels.*limit is 65,500"):
        loaded(encoded[:at] + struct.pack(">H", 65_501) + encoded[at + 2 :])


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "MPO"])
def test_an_animation_or_a_stereo_pair_gives_its_first_frame(kind):
    second = Image.fromarray(picture(20, 30, 1))
    Image.fromarray(PIXELS).save(out := io.BytesIO(), kind, save_all=True, append_images=[second])
    np.testing.assert_array_equal(loaded(out.getvalue()), decode(out.getvalue()))
