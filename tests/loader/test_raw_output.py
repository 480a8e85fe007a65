"""A last step of the user's that returns floats or tensors, under `dtype` and `layout`."""

import numpy as np
import pytest
from support.spatial_targets import Drawn, first_batch

import recfeed as rf
from recfeed import transforms as T

SOURCE = Drawn([0, 1, 2])


def floats(image):
    return image / np.float32(255)


def planes(image):
    return floats(image).transpose(2, 0, 1)


@pytest.mark.parametrize("step", [floats, planes, lambda image: image.transpose(2, 0, 1)])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC", "channels_last"])
@pytest.mark.parametrize("collate", ["stack", "list", "pad"])
def test_they_are_honoured(step, layout, collate):
    options = {"dtype": "float16", "layout": layout, "collate": collate}
    got, expected = (first_batch(SOURCE, steps, **options).images for steps in ([step], []))
    if collate == "pad":
        np.testing.assert_array_equal(got.sizes, expected.sizes)
        got, expected = got.data, expected.data
    assert (got[0].dtype, got[0].strides) == (np.float16, expected[0].strides)
    np.testing.assert_array_equal(got, expected)


@pytest.mark.frameworks
@pytest.mark.parametrize("workers", [0, 1])
def test_a_tensor_is_rounded_to_bfloat16_as_torch_does(torch, workers):
    steps = [lambda image: torch.from_numpy(planes(image))]
    options = {"output": "torch", "workers": workers, "isolation": "thread"}
    got = first_batch(SOURCE, steps, dtype="bfloat16", layout="NHWC", **options).images
    assert got.equal(first_batch(SOURCE, steps, **options).images.bfloat16().permute(0, 2, 3, 1))


def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(rf.SampleError, match="cannot be delivered with dtype='uint8'"):
        first_batch(SOURCE, [floats], dtype="uint8")
    with pytest.raises(rf.SampleError, match="cannot be delivered with layout='NCHW'"):
        first_batch(SOURCE, [lambda image: image.mean(axis=(0, 1))], layout="NCHW")
    with pytest.raises(rf.ConfigError, match="dtype and layout"):
        first_batch([(np.ones((4, 4, 3), np.uint8), 0)], layout="NCHW")


@pytest.mark.parametrize(
    ("step", "options", "shape", "text"),
    [
        (floats, {}, (40, 56, 3), "the last step's dtype, the last step's layout"),
        (floats, {"dtype": "float16"}, (40, 56, 3), "float16, the last step's layout"),
        (floats, {"layout": "NCHW"}, (3, 40, 56), "the last step's dtype, NCHW"),
        (np.flipud, {}, (3, 40, 56), "float32, NCHW"),
    ],
)
def test_explain_says_what_is_delivered(step, options, shape, text):
    loader = rf.Loader(SOURCE, [step], batch_size=3, workers=0, **options)
    assert "float32, NCHW" not in loader.explain()
    assert next(iter(loader)).images.shape[1:] == shape
    assert f"numpy, {text}\n" in loader.explain()


def test_cutmix_finds_the_channels_of_floats():
    def shaded(image):
        return np.full(image.shape, rf.sample_seed() % 200, np.uint8)

    mix = T.CutMix(num_classes=3, alpha=100)
    expected = first_batch(SOURCE, [shaded, mix], layout="NHWC")
    got = first_batch(SOURCE, [lambda image: floats(shaded(image)), mix])
    np.testing.assert_allclose(got.images, expected.images, atol=1e-6)
    np.testing.assert_array_equal(got.targets, expected.targets)
