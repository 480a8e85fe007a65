"""Drawn pictures, small data sets and comparisons that many tests share."""

import io
import os
from pathlib import Path

import numpy as np
import PIL
import pytest
from PIL import Image

import recfeed as rf
from recfeed._core import _native

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"
AWKWARD = DATA / "awkward"
GOLDEN = DATA / "golden"
SHARED = Path(os.environ.get("RECFEED_SHARED", ROOT.parent / "shared"))
# The tests of the decoder and the resampler take all of `_native.KERNELS`. Other work has only one
# kind of vector kernels for a processor.
KERNELS = sorted({"portable", _native.KERNELS[-1]})
# From this version on Pillow orders the two passes of a resize as recfeed does.
PILLOW_IS_EXACT = int(PIL.__version__.split(".")[0]) >= 13


def outside(name):
    """A folder of other people's data, which the project does not hold."""
    if not (SHARED / name).exists():
        pytest.skip(f"needs the outside data {name}; set RECFEED_SHARED to the folder that has it")
    return SHARED / name


def picture(height, width, seed=0, channels=3):
    """uint8 HWC with gradients, edges and noise, unlike any of its own shifts and mirror images."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    waves = rng.uniform(-0.2, 0.2, (3, channels))
    image = 128 + 90 * np.sin(y[..., None] * waves[0] + x[..., None] * waves[1] + 15 * waves[2])
    for _ in range(6):
        top, left = rng.integers(height), rng.integers(width)
        image[top : top + height // 4 + 1, left : left + width // 4 + 1] = rng.integers(
            256, size=channels
        )
    return np.clip(image + rng.normal(0, 8, image.shape), 0, 255).astype(np.uint8)


def to_pillow(pixels):
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def from_pillow(image):
    return np.asarray(image).reshape(image.height, image.width, -1)


def encode(pixels, kind="JPEG", **options):
    out = io.BytesIO()
    to_pillow(pixels).save(out, kind, **options)
    return out.getvalue()


def decode(encoded, mode="RGB"):
    """By Pillow alone."""
    return from_pillow(Image.open(io.BytesIO(encoded)).convert(mode))


def jpegs(count, height=40, width=56):
    return [encode(picture(height, width, seed), quality=90) for seed in range(count)]


def write_rec(path, encoded, targets=None):
    """By default each image's target is its position."""
    with rf.RecordWriter(path, overwrite=True) as writer:
        for position, image in enumerate(encoded):
            writer.write(image, position if targets is None else targets[position])
    return path


def load_all(source, steps=(), **options):
    """One epoch's images, as uint8 HWC unless the options say otherwise. Sizes may differ."""
    options = {"batch_size": 1, "dtype": "uint8", "layout": "NHWC", "workers": 0, **options}
    with rf.Loader(source, steps, **options) as loader:
        return [image for images, _ in loader for image in images]


def assert_same_batches(got, expected):
    assert len(got) == len(expected)
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_array_equal(a.indices, b.indices)
        np.testing.assert_array_equal(a.targets, b.targets)
        np.testing.assert_array_equal(a.images, b.images)
