"""Resizing gives Pillow's pixels."""

import itertools

import numpy as np
import pytest
from PIL import Image
from support import PILLOW_IS_EXACT, decode, encode, from_pillow, load_all, picture, to_pillow
from support.plans import RESIZE_FILTERS as FILTERS
from support.plans import run

import recfeed as rf
from recfeed import transforms as T
from recfeed._core import _native

KERNELS = _native.KERNELS
MODES = {"L": 1, "RGB": 3, "RGBA": 4}


def resized(pixels, size, name):
    return from_pillow(to_pillow(pixels).resize(size[::-1], Image.Resampling[name.upper()]))


def by_pillow(pixels, size, name):
    """What recfeed may give. Pillow before 13 may make the two passes in the other order."""
    results = [resized(pixels, size, name)]
    if not PILLOW_IS_EXACT:
        for halfway in [(pixels.shape[1], size[0]), (size[1], pixels.shape[0])]:
            image = to_pillow(pixels)
            image = image.convert("RGBa") if image.mode == "RGBA" else image
            for step in [halfway, size[::-1]]:
                image = image.resize(step, Image.Resampling[name.upper()])
            results.append(from_pillow(image.convert("RGBA") if image.mode == "RGBa" else image))
    return results


def assert_resizes(pixels, size, name, mode):
    source = rf.Images([encode(pixels, "PNG", compress_level=0)], mode=mode)
    (got,) = load_all(source, [T.Resize(size, interpolation=name)])
    results = by_pillow(pixels, size, name)
    assert any(np.array_equal(got, result) for result in results), (pixels.shape, size)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", FILTERS)
def test_random_sizes(kernels, name, mode):
    rng = np.random.default_rng(0)
    for _ in range(60):
        height, width, *size = np.exp(rng.uniform(0, 5.5, 4)).astype(int).tolist()
        noise = rng.integers(256, size=(height, width, MODES[mode]), dtype=np.uint8)
        assert_resizes(noise, tuple(size), name, mode)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", FILTERS)
def test_extreme_sizes(kernels, name, mode):
    rng = np.random.default_rng(1)
    shapes = [(1, 1), (1, 9000), (9000, 1), (2, 3), (700, 5), (5, 700), (120, 130)]
    for shape, size in itertools.product(shapes, [(1, 1), (1, 3000), (3000, 2), (3, 7), (120, 64)]):
        if max(shape[0] * size[1], shape[1] * size[0]) < 10**6:
            # Black and white make bicubic overshoot as far as it can.
            pixels = 255 * rng.integers(2, size=(*shape, MODES[mode]), dtype=np.uint8)
            assert_resizes(pixels, size, name, mode)


@pytest.mark.parametrize("name", FILTERS[1:])
def test_every_count_of_taps(kernels, name):
    noise = np.random.default_rng(2).integers(256, size=(3, 800, 3), dtype=np.uint8)
    for width in range(1, 800, 7):
        assert_resizes(noise[:, :width], (3, 37), name, "RGB")
        assert_resizes(noise[:, :width].swapaxes(0, 1), (37, 3), name, "RGB")


@pytest.mark.parametrize("name", FILTERS)
def test_a_crop_after_a_resize_is_part_of_the_whole_result(kernels, name):
    source = rf.Images([encode(picture(150, 210))])
    for size, side in [((64, 80), 30), ((400, 500), 100), ((150, 90), 2), ((60, 210), 50)]:
        resize = T.Resize(size, interpolation=name)
        (whole,) = load_all(source, [resize])
        (part,) = load_all(source, [resize, T.CenterCrop(side)])
        top, left = (size[0] - side) // 2, (size[1] - side) // 2
        np.testing.assert_array_equal(part, whole[top : top + side, left : left + side])


@pytest.mark.parametrize("name", FILTERS)
def test_photos_are_within_the_pixel_bounds(photos, name):
    some = photos[::8]
    got = load_all(rf.Images(some, exif=False), [T.Resize((224, 224), interpolation=name)])
    expected = [resized(decode(path.read_bytes()), (224, 224), name) for path in some]
    errors = np.abs(np.array(got, np.int16) - expected)
    assert errors.mean() <= (0 if PILLOW_IS_EXACT else 0.3)
    assert (errors > 2).mean() <= (0.01 if name in ("bicubic", "lanczos") else 0)


@pytest.mark.skipif(not PILLOW_IS_EXACT, reason="an older Pillow orders its passes differently")
def test_dit_center_crop_equals_its_recipe_in_pillow():
    rng = np.random.default_rng(3)
    for _ in range(60):
        height, width, side = rng.integers((8, 8, 4), (200, 200, 40)).tolist()
        noise = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
        image = to_pillow(noise)
        while min(image.size) >= 2 * side:
            image = image.resize((image.width // 2, image.height // 2), Image.Resampling.BOX)
        factor = side / min(image.size)
        image = image.resize([round(x * factor) for x in image.size], Image.Resampling.BICUBIC)
        top, left = (image.height - side) // 2, (image.width - side) // 2
        expected = from_pillow(image)[top : top + side, left : left + side]
        np.testing.assert_array_equal(run(T.DiTCenterCrop(side), noise), expected)
