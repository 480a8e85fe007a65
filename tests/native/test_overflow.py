"""Damage can make the IDCT overflow, which each build of libjpeg shows in its own way."""

import io

import numpy as np
import pytest
from PIL import Image
from support import encode
from support.jpeg_regions import loud_noise

import recfeed as rf
from recfeed import transforms as T

FACTORS = 1, 3, 4, 4.5, 5, 6, 8, 12, 30


def natively(encoded, reduction):
    """Whether the core decoded it. Either way its pixels must be Pillow's."""
    image = Image.open(io.BytesIO(encoded))
    size = image.height // reduction, image.width // reduction
    image.draft(None, size[::-1])
    options = {"batch_size": 1, "dtype": "uint8", "layout": "NHWC", "workers": 0}
    with rf.Loader(rf.Images([encoded], draft=True), [T.Resize(size)], **options) as loader:
        [(images, _)] = loader
        np.testing.assert_array_equal(images[0], image.convert("RGB"))
        return not loader.stats()["decoded_by_pillow"]


@pytest.mark.parametrize("reduction", [1, 2, 4, 8])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_file_that_overflows_is_left_to_pillow(kernels, progressive, reduction):
    verdicts = [
        natively(loud_noise(factor, sampling, progressive=progressive), reduction)
        for factor in FACTORS
        for sampling in ("4:4:4", "4:2:0")
    ]
    assert verdicts[:4] == [True] * 4
    assert verdicts[-4:] == [False] * 4


@pytest.mark.parametrize("reduction", [1, 2, 4, 8])
def test_the_strongest_blocks_under_any_quantiser_stay_native(kernels, reduction):
    waves = np.cos(np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8).ravel()
    blocks = 255 * (np.outer(waves, waves) > 0).astype(np.uint8)
    levels = np.hstack([blocks, 255 - blocks])[..., None]
    for quantiser in (1, 100, 255, 600, 1000, 1600, 2040):
        assert natively(encode(levels, qtables=[[quantiser] * 64]), reduction), quantiser


@pytest.mark.parametrize("factor", FACTORS)
def test_a_deferred_image_shows_pillows_noise(kernels, factor):
    encoded, box = loud_noise(factor), (3, 9, 40, 31)
    assert rf.imread(encoded).crop(box) == Image.open(io.BytesIO(encoded)).crop(box)
