"""mode="stored" on TIFFs that tifffile writes, and on PNGs against imagecodecs' decoder."""

import io
import os
from pathlib import Path

import numpy as np
import pytest

import recfeed as rf
from recfeed import transforms as T

tifffile = pytest.importorskip("tifffile")
imagecodecs = pytest.importorskip("imagecodecs")

CROP = T.Pad((-19, -21, -5, -9))  # keeps [21:-9, 19:-5]


def noise(shape, dtype=np.uint16):
    return np.random.default_rng(0).integers(-40_000, 40_000, shape).astype(dtype)


def tiff(values, **options):
    tifffile.imwrite(out := io.BytesIO(), values, **({"photometric": "minisblack"} | options))
    return out.getvalue()


def assert_holds(data, values):
    """Whole, and in a crop. Returns the loader's counts."""
    source = rf.Images([data], mode="stored")
    image, _ = source[0]
    assert image.dtype == values.dtype
    assert np.array_equal(image, values)
    with rf.Loader(source, [CROP], batch_size=1, layout="NHWC", workers=0) as loader:
        (batch,) = loader
        assert np.array_equal(batch.images[0], values[21:-9, 19:-5])
        return loader.stats()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int16, np.float32])
@pytest.mark.parametrize("axes", ["contig", "separate", "pages"])
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">", "bigtiff": True}, {"tile": (16, 32)},
     {"compression": "lzw", "predictor": True, "rowsperstrip": 7, "byteorder": ">"},
     {"compression": "zlib", "tile": (32, 16)}],
    ids=str,
)  # fmt: skip
def test_every_layout_of_bands(dtype, axes, options):
    values = noise((50, 70, 6), dtype)
    given = values if axes == "contig" else np.moveaxis(values, 2, 0)
    assert_holds(tiff(given, planarconfig=None if axes == "pages" else axes, **options), values)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int32, np.int8])
def test_other_types_become_the_nearest_of_ours(dtype):
    values = noise((50, 70, 1), dtype)
    assert_holds(tiff(values[..., 0]), values.astype(np.int16 if dtype == np.int8 else np.float32))


def test_a_volume_and_a_jpeg():
    values = noise((5, 50, 70))
    volume = tiff(values, volumetric=True, tile=(2, 16, 16))
    assert_holds(volume, np.moveaxis(values, 0, 2))
    jpeg = tiff(noise((50, 70, 3), np.uint8), photometric="rgb", compression="jpeg", tile=(16, 16))
    assert_holds(jpeg, tifffile.imread(io.BytesIO(jpeg)))


def test_a_tiff_comes_upright_and_without_its_pyramid():
    values = noise((50, 70, 2))
    with tifffile.TiffWriter(out := io.BytesIO()) as writer:
        options = {"photometric": "minisblack", "planarconfig": "contig"}
        writer.write(values, extratags=[(274, "H", 1, 6)], **options)
        writer.write(values[::2, ::2], subfiletype=1, **options)
    assert_holds(out.getvalue(), np.rot90(values, -1))


def test_what_would_be_lost_or_is_too_large_is_an_error():
    with tifffile.TiffWriter(out := io.BytesIO()) as writer:
        writer.write(noise((50, 70)))
        writer.write(noise((50, 60)))
    stack = noise((9, 50, 70))
    for data, options, words in [
        (out.getvalue(), {}, "pages differ"),
        (tiff(stack, imagej=True, truncate=True), {}, "only its first page"),
        (tiff(stack, truncate=True), {}, "only its first page"),
        (tiff(stack), {"max_pixels": 5000}, "9 bands"),
        (tiff(stack)[:40_000], {}, "ends early"),
        (tiff(stack[0])[:-100], {}, "ends early|cannot decode"),
        (tiff(stack[0], compression="zlib")[:-100], {}, "ends early"),
    ]:
        with pytest.raises(rf.SampleError, match=words):
            rf.Images([data], mode="stored", **options)[0]


def test_check_finds_damage_outside_any_crop_and_pack_keeps_arrays(tmp_path):
    values = noise((50, 70, 6))
    good = tiff(values, planarconfig="contig", compression="zlib", rowsperstrip=7)
    bad = good[:1000] + bytes(100) + good[1100:]
    report = rf.check(rf.Images([good, bad], mode="stored"))
    assert [problem.index for problem in report.problems] == [1]
    rf.pack(rf.Table({"image": values[None], "label": [0]}, mode="stored"), tmp_path / "set.rec")
    assert np.array_equal(rf.open(tmp_path / "set.rec", mode="stored")[0][0], values)


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_a_png_of_16_bits_is_decoded_by_the_core(bands):
    values = noise((50, 70, bands))
    stats = assert_holds(imagecodecs.png_encode(values), values)
    assert stats["planned_in_python"] == 0


def test_the_png_suite():
    paths = sorted(
        Path(os.environ.get("RECFEED_SHARED", ""), "real", "pngsuite").rglob("[!x]*16.png")
    )
    if not paths:
        pytest.skip("RECFEED_SHARED has no PNG suite")
    for path in paths:
        image, _ = rf.Images([path], mode="stored")[0]
        # That decoder adds an alpha where a file names a transparent colour.
        expected = np.atleast_3d(imagecodecs.png_decode(path.read_bytes()))
        assert np.array_equal(
            image, expected[..., :-1] if b"tRNS" in path.read_bytes() else expected
        )
