"""The native operations behind the MXNet compatibility layer, against OpenCV and NumPy."""

import numpy as np
import pytest
from support import KERNELS, picture
from support import mxnet_reference as reference
from support.plans import renderer_for

from recfeed._core import _native
from recfeed._core._native import Op, Status


def render(pixels, numbers, shape, dtype=np.uint8):
    """On both code paths, which must agree."""
    results = []
    for kernels in KERNELS:
        out = np.empty((1, *shape), dtype)
        status = renderer_for(kernels)(pixels, numbers, out, 0, dtype == np.uint8)
        assert status is Status.ok
        results.append(out[0])
    np.testing.assert_array_equal(results[0], results[-1])
    return results[0]


def gaps(pixels, name, *arguments):
    """How far the operation is from the reference. A crop after it must change no pixel."""
    expected = getattr(reference, name)(pixels, *arguments)
    numbers = [Op[name].value, *arguments]
    got = render(pixels, numbers, expected.shape)
    height, width, _ = got.shape
    part = got[height // 3 : height - height // 4, width // 2 :]
    crop = [Op.crop.value, height // 3, width // 2, *part.shape[:2]]
    np.testing.assert_array_equal(render(pixels, numbers + crop, part.shape), part)
    return np.abs(got.astype(int) - expected)


@pytest.mark.parametrize("method", range(5))
@pytest.mark.frameworks
def test_resizing_is_within_a_level_of_opencv(method):
    rng = np.random.default_rng(method)
    sizes = [(40, 60, 20, 30), (90, 300, 30, 20), (1, 1, 5, 7), (9, 9, 1, 1), (30, 40, 30, 90)]
    for case, (height, width, *new) in enumerate(sizes + rng.integers(1, 120, (60, 4)).tolist()):
        pixels = picture(height, width, case, (3, 1, 4)[case % 3])
        gap = gaps(pixels, "cv_resize", *new, method)
        assert gap.max() <= (method > 0), (height, width, new)
        assert gap.size < 500 or gap.mean() < 0.15


@pytest.mark.parametrize("method", range(5))
@pytest.mark.frameworks
def test_resizing_floats_matches_opencv(method, kernels):
    rng = np.random.default_rng(method)
    for height, width, *new in rng.integers(1, 80, (30, 4)).tolist():
        planes = rng.uniform(-300, 300, (1, height, width)).astype(np.float32)
        out = np.empty((1, *new), np.float32)
        _native.resize_floats(planes, out, method)
        np.testing.assert_allclose(
            out[0], reference.cv_resize(planes[0], *new, method)[..., 0], atol=0.02
        )


@pytest.mark.parametrize("method", range(5))
@pytest.mark.frameworks
def test_warping_is_within_a_level_of_opencv(method):
    rng = np.random.default_rng(method)
    for case, (height, width, *new) in enumerate(rng.integers(1, 70, (40, 4)).tolist()):
        channels = (3, 1, 4)[case % 3]
        matrix = rng.uniform(-1.5, 1.5, 6) * [1, 1, 20, 1, 1, 20]
        fill = rng.integers(256, size=channels).tolist()
        pixels = picture(height, width, case, channels)
        assert gaps(pixels, "cv_affine", *new, method, *matrix, *fill).max() <= (method > 0)


@pytest.mark.parametrize(
    ("name", "arguments", "most"),
    [
        ("luma", (), 1),
        *[
            (name, (factor, base), 1)
            for name in ("mx_brightness", "mx_contrast", "mx_saturation")
            for factor, base in ((0.63, 0.5), (1.71, 0), (-0.3, 0))
        ],
        *[
            pytest.param("mx_hue", (turns,), 1, marks=pytest.mark.frameworks)
            for turns in (0, 0.07, 0.5, 0.93, 1)
        ],
        ("mx_light", (-20.5, 0.75, 300), 0),
        ("mx_signed", (0, 124, 400), 0),
    ],
)
def test_colours_follow_their_formulas(name, arguments, most):
    gap = gaps(picture(37, 83), name, *arguments)
    assert gap.max() <= most
    assert gap.mean() < (0.5 if name == "mx_hue" else 0.02)


@pytest.mark.parametrize("amounts", [(0, 0, 0), (30, -20, 45), (-170, 90, -255), (255, 0, 0)])
@pytest.mark.frameworks
def test_hls_shifts_match_opencv(amounts):
    # A hue that ties between two of its 180 steps may go either way, which moves up to 9 levels.
    gap = gaps(picture(60, 83), "mx_hls", *amounts)
    assert gap.max() <= 9
    assert (gap > 1).mean() < 0.01


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("width", [64, 37])
def test_standardizing_rounds_exactly_as_mxnet(dtype, width):
    pixels = picture(9, width)
    numbers = np.array([[0.48, 0.23, 3], [120.5, 0.017, -1], [0, 1, 0]], np.float32)
    planes, (mean, spread, bias) = (
        pixels.transpose(2, 0, 1).astype(np.float32),
        numbers.T[..., None, None],
    )
    for formula, expected in enumerate(
        [(planes - mean) * spread + bias, (planes / 255 - mean) / spread]
    ):
        got = render(
            pixels,
            [Op.standardize.value, formula, *numbers.ravel().tolist()],
            planes.shape,
            dtype,
        )
        np.testing.assert_array_equal(got, expected.astype(dtype))
