"""Transparent images in modes without alpha, and `background`."""

import io

import numpy as np
import pytest
from PIL import Image
from support import decode, encode, picture
from support.image_files import loaded, png16, saved

import recfeed as rf


def stroke(colour=0):
    pixels = np.full((40, 60, 4), colour, np.uint8)
    pixels[..., 3] = 0
    pixels[10:12, 5:50, 3], pixels[12, 5:50, 3] = 255, 100
    return pixels


def with_palette():
    image = Image.fromarray(stroke()[..., 3] // 255)
    image.putpalette(bytes(6))
    image.save(out := io.BytesIO(), "PNG", transparency=0)
    return out.getvalue()


def with_a_coloured_dot():
    pixels = stroke()
    pixels[30, 30] = 255, 0, 0, 255
    return saved(pixels, "PNG")


DRAWINGS = {
    "black": (saved(stroke(), "PNG"), 255),
    "white": (saved(stroke(255), "PNG"), 0),
    "grey with alpha": (saved(stroke()[..., 2:], "PNG"), 255),
    "palette": (with_palette(), 255),
    "16 bits": (png16(stroke() * np.uint16(257)), 255),
    "WebP": (saved(stroke(), "WEBP"), 255),
    "TIFF": (saved(stroke(), "TIFF"), 255),
    "a coloured dot": (with_a_coloured_dot(), 255),
}


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("name", DRAWINGS)
def test_a_drawing_in_the_alpha_needs_a_background(name, mode):
    encoded, ground = DRAWINGS[name]
    with pytest.raises(rf.SampleError, match=f"alpha channel.*background={ground}"):
        loaded(encoded, mode=mode)
    pixels = loaded(encoded, mode=mode, background=ground)
    assert (pixels[0, 0, 0], pixels[10, 20, 0]) == (ground, 255 - ground)
    assert loaded(encoded, mode="RGBA")[[0, 10], 20, 3].tolist() == [0, 255]


def test_pixels_are_blended_with_the_background():
    pixels = np.random.default_rng(0).integers(0, 256, (9, 14, 4), np.uint8)
    share = pixels[..., 3:] / 255
    expected = pixels[..., :3] * share + (1 - share) * (255, 200, 10)
    got = loaded(saved(pixels, "PNG"), background=(255, 200, 10))
    np.testing.assert_allclose(got, expected, atol=1)
    photo = encode(picture(9, 14))
    np.testing.assert_array_equal(loaded(photo, background=255), decode(photo))


@pytest.mark.parametrize("kind", ["cut-out", "on black", "page with corners", "clear", "opaque"])
def test_a_picture_that_shows_without_its_alpha_loads_as_in_pillow(kind):
    pixels = np.dstack([picture(40, 60), stroke()[..., 3]])
    if kind == "on black":
        pixels[pixels[..., 3] == 0] = 0
    elif kind == "page with corners":
        pixels[:] = 255
        pixels[20, 5:50, :3] = pixels[::39, ::59, 3] = 0
    elif kind != "cut-out":
        pixels[:] = 255 * (kind == "opaque")
    np.testing.assert_array_equal(loaded(saved(pixels, "PNG")), pixels[..., :3])


@pytest.mark.parametrize("bad", [256, -1, 0.5, "white", (1, 2), (0, 0, 0, 0)])
def test_a_bad_background_is_refused(bad):
    with pytest.raises(rf.ConfigError, match="background"):
        rf.Images(["a.png"], background=bad)


def test_a_background_is_refused_where_the_alpha_is_kept():
    with pytest.raises(rf.ConfigError, match=r"background.*RGBA"):
        rf.Images(["a.png"], mode="RGBA", background=0)
