"""Each dtype and layout holds the same picture, correctly rounded."""

import numpy as np
import pytest
from support import encode

import recfeed as rf
from recfeed import transforms as T

CHANNELS = {"L": 1, "RGB": 3, "RGBA": 4}


def every_level(width, channels):
    rng = np.random.default_rng(width)
    height = 256 // width + 2
    levels = [rng.permutation(height * width) % 256 for _ in range(channels)]
    return np.stack(levels, -1).astype(np.uint8).reshape(height, width, channels)


def load(pixels, steps=(), **options):
    """Two copies, so that a write past the end of the first shows in the second, or the reverse."""
    mode = {count: name for name, count in CHANNELS.items()}[pixels.shape[2]]
    source = rf.Images([encode(pixels, "PNG")] * 2, mode=mode)
    with rf.Loader(source, steps, batch_size=2, workers=0, **options) as loader:
        return next(iter(loader)).images


@pytest.mark.parametrize("channels", CHANNELS.values())
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "channels_last"])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16"])
def test_levels_become_fractions_in_every_layout(kernels, dtype, layout, channels):
    for width in (1, 7, 8, 15, 16, 17, 31, 32, 33, 100):
        pixels = every_level(width, channels)
        images = load(pixels, dtype=dtype, layout=layout)
        assert images.dtype == dtype
        nhwc = images if layout == "NHWC" else images.transpose(0, 2, 3, 1)
        assert (images if layout == "NCHW" else nhwc).flags.c_contiguous
        expected = np.stack([pixels] * 2)
        if dtype == "uint8":
            np.testing.assert_array_equal(nhwc, expected)
        else:
            ulps = 1 if dtype == "float32" else 0
            np.testing.assert_array_max_ulp(nhwc, (expected / 255).astype(dtype), ulps)
            assert (nhwc.min(), nhwc.max()) == (0, 1)


# From ordinary values to those that float16 holds only as subnormals, or not at all.
STDS = [T.IMAGENET_STD, (1e-6, 7e-6, 1e-3), (3e3, 1e5, 3e7), (1 / 255, 8 / 255, 1 / 255 / 9)]


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("std", STDS)
def test_float16_rounds_as_numpy_does(kernels, std, layout):
    pixels, steps = every_level(45, 3), [T.Normalize(T.IMAGENET_MEAN, std)]
    full = load(pixels, steps, layout=layout)
    exact = (pixels / 255 - T.IMAGENET_MEAN) / std
    nhwc = full if layout == "NHWC" else full.transpose(0, 2, 3, 1)
    assert (np.abs(nhwc - exact) * std).max() < 2e-7
    with np.errstate(over="ignore"):
        expected = full.astype(np.float16)
    np.testing.assert_array_equal(load(pixels, steps, layout=layout, dtype="float16"), expected)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "channels_last"])
@pytest.mark.parametrize("std", STDS)
def test_bfloat16_rounds_as_torch_does(kernels, torch, std, layout):
    pixels = every_level(45, 3)
    for mean in (T.IMAGENET_MEAN, (-1 / 255,) * 3, (-2 / 255 * 64,) * 3):
        steps = [T.Normalize(mean, std)]
        full = load(pixels, steps, layout=layout, output="torch")
        half = load(pixels, steps, layout=layout, output="torch", dtype=torch.bfloat16)
        assert half.dtype == torch.bfloat16
        assert half.stride() == full.stride()
        assert torch.equal(half, full.to(torch.bfloat16))
