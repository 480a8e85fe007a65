"""Images that are not plain JPEGs, and EXIF orientation."""

import io
import struct
import warnings
import zlib

import numpy as np
import PIL
import pytest
from PIL import Image, ImageFile, ImageOps
from support import AWKWARD, decode, encode, from_pillow, load_all, outside, picture
from support.image_files import png_chunk
from support.sources import outcomes

import recfeed as rf
from recfeed import transforms as T

EXPECTED = dict(np.load(AWKWARD / "expected.npz"))


def assert_close(got, expected, levels):
    assert got.shape == expected.shape
    assert np.abs(got.astype(int) - expected).max() <= levels


@pytest.mark.parametrize(
    ("name", "key", "levels"),
    [
        ("01_cmyk.jpg", "c01", 3),
        ("02_png_inside.JPEG", "c02", 0),
        ("03_exif_boxes/photo.jpg", "c03", 3),
        ("05_gray16.png", "c05_rgb8", 1),
        ("06_palette_mask.png", "c06_rgb", 0),
    ],
)
def test_awkward_images(name, key, levels):
    source = rf.open(AWKWARD / name, exif=True)
    assert_close(source[0][0], EXPECTED[key], levels)
    assert_close(load_all(source)[0], EXPECTED[key], levels)
    assert list(source.sizes) == [EXPECTED[key].shape[:2]]


def test_a_cut_file_is_named_and_one_without_an_end_marker_is_whole():
    source = rf.open(AWKWARD / "04_truncated")
    with pytest.raises(rf.SampleError, match=r"b_cut\.jpg.*ends before its last pixel"):
        load_all(source)
    with pytest.warns(rf.DataWarning, match=r"b_cut\.jpg") as told:
        images = load_all(source, on_error="skip")
    assert len(told) == 1
    assert_close(np.array(images), np.array([EXPECTED[f"c04_{name}"] for name in "acd"]), 3)


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_jpegsuite(kernels, mode):
    paths = sorted(outside("real/jpegsuite").rglob("*.jpg"))
    decoded = 0
    for path, result in zip(paths, outcomes(rf.Images(paths, mode=mode)), strict=True):
        try:
            expected = decode(path.read_bytes(), mode)
        except OSError:
            assert isinstance(result, rf.SampleError), path
            assert (result.path, result.stage) == (str(path), "decode")
        else:
            assert not isinstance(result, rf.SampleError), result
            assert np.array_equal(result[0], expected), path
            decoded += 1
    assert 100 < decoded < len(paths)


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_pngsuite(mode):
    paths = sorted(outside("real/pngsuite").glob("*.png"))
    assert len(paths) == 161
    if mode != "RGBA":
        paths = [path for path in paths if path.stem != "tm3n3p02"]  # blue, in four opacities
    for path, (got, _) in zip(paths, rf.Images(paths, mode=mode, exif=False), strict=True):
        with Image.open(path) as image:
            if image.mode.startswith("I"):
                deep = np.asarray(image)[..., None]
                assert_close(got[..., :3], np.broadcast_to(deep / 257, got[..., :3].shape), 1)
                if mode == "RGBA":
                    opaque = deep != image.info.get("transparency", -1)
                    assert np.array_equal(got[..., 3:], 255 * opaque), path
            else:
                assert np.array_equal(got, from_pillow(image.convert(mode))), path


@pytest.mark.parametrize("kind", ["PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000"])
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_other_formats_join_the_native_steps(kind, mode):
    encoded = encode(picture(30, 44), kind)
    source = rf.Images([encoded], mode=mode)
    (got,) = load_all(source, [T.CenterCrop(20), T.RandomHorizontalFlip(1)])
    np.testing.assert_array_equal(got, decode(encoded, mode)[5:25, 12:32][:, ::-1])
    cut = rf.Images([encoded[: len(encoded) * 6 // 10]], mode=mode)
    with pytest.raises(rf.SampleError, match="sample 0"):
        cut[0]


def test_postscript_is_not_run():
    with pytest.raises(rf.SampleError, match="not an image of any known format"):
        rf.Images([encode(picture(4, 4), "EPS")])[0]


def test_pillows_globals_are_neither_set_nor_in_the_way(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    pixels = picture(20, 20)
    np.testing.assert_array_equal(rf.Images([encode(pixels, "PNG")])[0][0], pixels)
    assert (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES) == (10, False)


def oriented(orientation, kind="JPEG", endian="<", **options):
    exif = Image.Exif()
    exif.endian = endian
    exif[0x010F], exif[0x0112] = "maker", orientation
    return encode(picture(27, 42), kind, exif=exif, **options)


KINDS = {
    "baseline": {},
    "big-endian": {"endian": ">"},
    "progressive": {"progressive": True},
    "PNG": {"kind": "PNG"},
    "WebP": {"kind": "WEBP"},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(kernels, orientation, kind):
    encoded = oriented(orientation, **KINDS[kind])
    upright = from_pillow(ImageOps.exif_transpose(Image.open(io.BytesIO(encoded))))
    for exif, expected in [("auto", upright), (True, upright), (False, decode(encoded))]:
        source = rf.Images([encoded], exif=exif)
        np.testing.assert_array_equal(source[0][0], expected)
        assert source.sizes[0] == expected.shape[:2]
        (part,) = load_all(source, [T.Pad((-3, -5, -9, -1))])
        np.testing.assert_array_equal(part, expected[5:-1, 3:-9])


@pytest.mark.skipif(PIL.__version__.startswith("10."), reason="gives a turned TIFF's size unturned")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_upright_as_in_pillow_and_is_turned_only_once(orientation):
    encoded = oriented(orientation, "TIFF")
    for exif in (True, False):
        np.testing.assert_array_equal(rf.Images([encoded], exif=exif)[0][0], decode(encoded))


def app1(body):
    return b"\xff\xe1" + struct.pack(">H", len(body) + 2) + body


def xmp_segment(text):
    return app1(b"http://ns.adobe.com/xap/1.0/\0" + text)


def exif_directory(tag=0x0112, kind=3, value=6, offset=8):
    entry = struct.pack("<HHHIII", 1, tag, kind, 1, value, 0)
    return b"II*\0" + struct.pack("<I", offset) + bytes(offset - 8) + entry


def exif_segment(**entry):
    return app1(b"Exif\0\0" + exif_directory(**entry))


ATTRIBUTE = b'<rdf:Description tiff:Orientation="8"/>'
LONG_EXIF = exif_directory(offset=70_000)
# The segments, the orientation that they state, and whether the core reads it.
JPEG_METADATA = {
    "XMP attribute": (xmp_segment(ATTRIBUTE), 8, True),
    "XMP element": (xmp_segment(b"tiff:Orientation <tiff:Orientation>3</"), 3, True),
    "XMP cut short": (xmp_segment(b'tiff:Orientation="'), 1, True),
    "XMP twice": (xmp_segment(b"tiff:Orientation>3") + xmp_segment(ATTRIBUTE), 8, True),
    "EXIF after XMP": (xmp_segment(ATTRIBUTE) + exif_segment(), 6, True),
    "EXIF says upright": (exif_segment(value=1) + xmp_segment(ATTRIBUTE), 1, True),
    "EXIF says nothing": (exif_segment(tag=0x0128) + xmp_segment(ATTRIBUTE), 8, True),
    "EXIF long": (exif_segment(kind=4), 6, True),
    "EXIF signed": (exif_segment(kind=8), 6, False),
    "EXIF in two segments": (
        app1(b"Exif\0\0" + LONG_EXIF[:60_000]) + app1(b"Exif\0\0" + LONG_EXIF[60_000:]),
        6,
        False,
    ),
}


def assert_turned_as_by_pillow(encoded, orientation):
    image = Image.open(io.BytesIO(encoded))
    assert image.getexif().get(0x0112, 1) == orientation
    upright = from_pillow(ImageOps.exif_transpose(image))
    source = rf.Images([encoded])
    assert source.sizes[0] == upright.shape[:2]
    np.testing.assert_array_equal(source[0][0], upright)
    with rf.Loader(source, batch_size=1, dtype="uint8", layout="NHWC") as loader:
        np.testing.assert_array_equal(next(iter(loader)).images[0], upright)
        return loader.stats()


@pytest.mark.skipif(PIL.__version__.startswith("10."), reason="does not read a JPEG's XMP")
@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("name", JPEG_METADATA)
def test_a_jpegs_orientation_is_found_where_pillow_finds_it(name, progressive):
    segments, orientation, is_native = JPEG_METADATA[name]
    plain = encode(picture(27, 42), progressive=progressive)
    stats = assert_turned_as_by_pillow(plain[:2] + segments + plain[2:], orientation)
    assert (stats["planned_in_python"] == 0) == is_native


RAW_PROFILE = b"\nexif\n 32\n" + (b"Exif\0\0" + exif_directory()).hex().encode() + b"\n"
PNG_METADATA = {
    "eXIf": (b"eXIf", exif_directory(), 6),
    "XMP": (b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + ATTRIBUTE, 8),
    "packed XMP": (b"iTXt", b"XML:com.adobe.xmp\0\1\0en\0\0" + zlib.compress(ATTRIBUTE), 8),
    "raw profile": (b"tEXt", b"Raw profile type exif\0" + RAW_PROFILE, 6),
    "packed raw profile": (b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(RAW_PROFILE), 6),
}


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after the pixels"])
@pytest.mark.parametrize("name", PNG_METADATA)
def test_a_pngs_orientation_is_found_where_pillow_finds_it(name, at):
    kind, body, orientation = PNG_METADATA[name]
    plain = encode(picture(27, 42), "PNG")
    assert_turned_as_by_pillow(plain[:at] + png_chunk(kind, body) + plain[at:], orientation)


@pytest.mark.skipif(PIL.__version__.startswith("10."), reason="does not read a WebP's XMP")
def test_a_webps_orientation_is_found_in_its_xmp():
    assert_turned_as_by_pillow(encode(picture(27, 42), "WEBP", xmp=ATTRIBUTE), 8)


@pytest.mark.parametrize("progressive", [False, True])
def test_broken_exif_does_not_spoil_the_picture(progressive):
    tiff = b"II*\0" + struct.pack("<IH", 8, 1) + struct.pack("<HHIII", 0x0112, 3, 1, 6, 0)
    far = tiff[:4] + b"\xff" * 4 + tiff[8:]
    unknown = [tiff[:18] + struct.pack("<H", value) + tiff[20:] for value in (0, 9)]
    for broken in [b"", tiff[:7], tiff[:15], far, b"XX" + tiff[2:], b"IX" + tiff[2:], *unknown]:
        encoded = encode(picture(9, 14), exif=b"Exif\0\0" + broken, progressive=progressive)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")
            np.testing.assert_array_equal(rf.Images([encoded], exif=True)[0][0], decode(encoded))
