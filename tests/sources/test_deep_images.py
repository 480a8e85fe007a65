"""Images of more than 8 bits, and `value_range`."""

import numpy as np
import pytest
from click.testing import CliRunner
from support import encode, load_all, picture
from support.image_files import loaded, png16, png_chunk, saved

import recfeed as rf
from recfeed._cli.main import recfeed


def noise(high, bands=1, seed=0):
    values = np.random.default_rng(seed).integers(0, high + 1, (12, 20, bands)).astype(np.uint16)
    values[0, 0], values[0, 1] = 0, high
    return values


def netpbm(values, full=65535):
    height, width, bands = values.shape
    header = f"P{5 if bands == 1 else 6} {width} {height} {full} "
    return header.encode() + values.astype(">u2").tobytes()


def stretched(values, low, high):
    return np.interp(values, (low, high), (0, 255))


FORMS = {
    "grey PNG": (1, png16),
    "colour PNG": (3, png16),
    "TIFF": (1, lambda values: saved(values[..., 0], "TIFF")),
    "big-endian TIFF": (1, lambda values: saved(values[..., 0].astype(">u2"), "TIFF")),
    "LZW TIFF": (1, lambda values: saved(values[..., 0], "TIFF", compression="tiff_lzw")),
    "JPEG 2000": (1, lambda values: saved(values[..., 0], "JPEG2000")),
    "PGM": (1, netpbm),
    "PPM": (3, netpbm),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_a_sensors_low_bits_need_a_range_and_then_fill_it(form, bits):
    bands, write = FORMS[form]
    top = 2**bits - 1
    values = noise(top, bands)
    with pytest.raises(rf.SampleError, match=rf"only {bits} of its 16 bits.*\(0, {top}\)"):
        loaded(write(values))
    pixels = loaded(write(values), value_range=(20, top - 20))
    np.testing.assert_allclose(pixels[..., :bands], stretched(values, 20, top - 20), atol=0.501)


@pytest.mark.parametrize("form", FORMS)
def test_a_hot_pixel_does_not_make_the_full_scale_but_a_small_light_does(form):
    bands, write = FORMS[form]
    values = np.tile(noise(4095, bands), (6, 4, 1))
    values[5, 7] = values[30, 2] = 65535
    with pytest.raises(rf.SampleError, match=r"only 12 of its 16 bits.*\(0, 4095\)"):
        loaded(write(values))
    values[5, 7:10] = 65535
    assert loaded(write(values))[5, 8, 0] == 255


@pytest.mark.parametrize("form", FORMS)
def test_the_full_scale_keeps_its_high_byte(form):
    bands, write = FORMS[form]
    values = noise(65535, bands)
    pixels = loaded(write(values))[..., :bands]
    np.testing.assert_allclose(pixels, values >> 8, atol=form == "PPM")  # which Pillow rounds


@pytest.mark.parametrize("bands", [1, 3])
def test_a_file_that_states_its_range_is_scaled_by_it(bands):
    values = noise(1020, bands)
    encoded = netpbm(values, 1020)
    np.testing.assert_allclose(loaded(encoded)[..., :bands], values / 4, atol=0.501)
    pixels = loaded(encoded, value_range=(0, 255))[..., :bands]
    np.testing.assert_array_equal(pixels, values.clip(0, 255))


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("kind", ["blank", "black", "widened", "highlight", "profile"])
def test_a_dark_or_blank_picture_loads(kind, bands):
    values = {
        "blank": np.full((12, 20, bands), 1000, np.uint16),
        "black": np.zeros((12, 20, bands), np.uint16),
        "widened": noise(30, bands) * np.uint16(257),
    }.get(kind, noise(6000, bands))
    if kind == "highlight":
        values[5, 5] = 40000
    chunks = [png_chunk(b"sRGB", b"\0")] * (kind == "profile")
    np.testing.assert_array_equal(loaded(png16(values, *chunks))[..., :bands], values >> 8)


def test_the_rest_of_the_set_tells_a_dark_photo_from_a_sensors_frame():
    dark, bright = noise(4000), png16(noise(65535))
    photos = rf.Images([bright, png16(dark), bright, encode(picture(12, 20))], mode="L")
    for source in (photos.subset([1]), photos.subset([1, 0])):
        np.testing.assert_array_equal(load_all(source)[0], dark >> 8)
    frames = rf.Images([png16(dark)] * 3 + [bright, encode(picture(12, 20))])
    with pytest.raises(rf.SampleError, match="value_range"):
        frames[0]


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [(np.float32, -0.5, 1.5), (np.int32, -1000, 3000)]
)
def test_floats_and_signed_values_need_a_range(dtype, low, high):
    values = np.linspace(2 * low, 2 * high, 240).reshape(12, 20).astype(dtype)
    with pytest.raises(rf.SampleError, match=r"no standard scale.*value_range"):
        loaded(saved(values, "TIFF"))
    pixels = loaded(saved(values, "TIFF"), mode="L", value_range=(low, high))
    np.testing.assert_allclose(pixels[..., 0], stretched(values, low, high), atol=0.501)


def test_values_that_are_not_finite_go_to_the_ends():
    values = np.float32([[np.nan, -np.inf, np.inf, 3e38, 0.2]])
    pixels = loaded(saved(values, "TIFF"), mode="L", value_range=(0, 1))
    assert pixels.ravel().tolist() == [0, 0, 255, 255, 51]


@pytest.mark.parametrize("bands", [2, 4])
def test_a_range_leaves_the_alpha_alone(bands):
    values = np.dstack([noise(4095, bands - 1), noise(65535, seed=1)])
    with pytest.raises(rf.SampleError, match="only 12 of its 16 bits"):
        loaded(png16(values), mode="RGBA")
    pixels = loaded(png16(values), mode="RGBA", value_range=(0, 4095))
    np.testing.assert_allclose(pixels[..., : bands - 1], values[..., :-1] / 4095 * 255, atol=0.501)
    np.testing.assert_array_equal(pixels[..., 3], values[..., -1] >> 8)


@pytest.mark.parametrize("bands", [1, 3])
def test_a_deep_image_keeps_its_transparent_colour(bands):
    values = np.uint16([[0, 300, 301, 65535]])[..., None].repeat(bands, 2)
    key = png_chunk(b"tRNS", (300).to_bytes(2, "big") * bands)
    assert loaded(png16(values, key), mode="RGBA")[0, :, 3].tolist() == [255, 0, 255, 255]


def test_a_range_leaves_8_bits_alone():
    pixels = picture(12, 20)
    np.testing.assert_array_equal(loaded(encode(pixels, "PNG"), value_range=(0, 4095)), pixels)


@pytest.mark.parametrize("bad", [4095, (0,), (5, 5), (9, 1), (0, np.inf), (0, np.nan), ("a", "b")])
def test_a_bad_range_is_refused(bad):
    with pytest.raises(rf.ConfigError, match="value_range"):
        rf.Images(["a.png"], value_range=bad)


def test_repair_keeps_an_image_that_only_needs_a_range(tmp_path):
    values = noise(4095)
    with rf.RecordWriter(tmp_path / "a.rec") as writer:
        writer.write(png16(values), 0)
        writer.write(saved(values[..., 0].astype(np.float32), "TIFF"), 1)
    result = CliRunner().invoke(
        recfeed, ["repair", str(tmp_path / "a.rec"), str(tmp_path / "b.rec")]
    )
    assert result.exit_code == 0, result.output
    copies = load_all(rf.open(tmp_path / "b.rec", mode="L", value_range=(0, 4095)))
    np.testing.assert_allclose(copies, [stretched(values, 0, 4095)] * 2, atol=0.501)
