"""What GluonCV's scripts for ImageNet and CIFAR add to Gluon."""

import numpy as np
import pytest
from support import encode, picture

import recfeed as rf
from recfeed.compat import gluoncv as gcv
from recfeed.compat import mxnet as mx
from recfeed.compat.gluoncv.data.transforms import RandomCrop
from recfeed.compat.mxnet.gluon.data.vision import transforms

PIXELS = np.arange(1, 61, dtype=np.uint8).reshape(4, 5, 3)


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(mx._chance, "_seeded", {})
    mx.random.seed(0)


@pytest.mark.parametrize(
    ("pad", "widths", "dtype"),
    [
        (None, 0, np.uint8),
        (0, 0, np.float32),
        (1, ((1, 1), (1, 1), (0, 0)), np.float32),
        (((2, 0), (0, 1), (0, 0)), ((2, 0), (0, 1), (0, 0)), np.float32),
    ],
)
def test_random_crop_gives_every_window_of_the_padded_image(pad, widths, dtype):
    crop = RandomCrop((4, 3), pad)
    results = [crop(mx.nd.array(PIXELS, dtype="uint8")).asnumpy() for _ in range(200)]
    assert {(result.shape, result.dtype) for result in results} == {((3, 4, 3), np.dtype(dtype))}
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(PIXELS, widths), (3, 4, 3))
    expected = set(map(tuple, windows.reshape(-1, 36).tolist()))
    assert {tuple(result.ravel().tolist()) for result in results} == expected


def test_random_crop_enlarges_a_small_image_and_composes():
    chain = transforms.Compose([RandomCrop(8), transforms.ToTensor()])
    result = chain(mx.nd.array(np.full((4, 5, 3), 51), dtype="uint8")).asnumpy()
    np.testing.assert_allclose(result, np.full((3, 8, 8), 0.2), atol=1e-6)


@pytest.mark.parametrize("pad", [-1, 1.5, (1, 2, 3), ((1, 1), (1,)), "4"])
def test_a_bad_pad_is_refused(pad):
    with pytest.raises(rf.ConfigError, match="pad"):
        RandomCrop(8, pad)


def test_imagenet_reads_a_splits_folder_natively(tmp_path):
    for split, name, side in [("train", "n1", 6), ("val", "n2", 8), ("val", "n1", 8)]:
        (tmp_path / split / name).mkdir(parents=True)
        (tmp_path / split / name / "0.JPEG").write_bytes(encode(picture(side, side)))
    assert [image.shape for image, _ in gcv.data.ImageNet(tmp_path)] == [(6, 6, 3)]
    val = gcv.data.imagenet.classification.ImageNet(tmp_path, train=False)
    loader = mx.gluon.data.DataLoader(val.transform_first(transforms.ToTensor()), 2)
    ((images, labels),) = loader
    assert loader._fused
    assert (val.synsets, images.shape, labels.tolist()) == (["n1", "n2"], (2, 3, 8, 8), [0, 1])


def test_versions_are_compared_by_their_numbers():
    for version in ("0.6.0", "0.9", "0.10.5", "0.10.5.post0"):
        assert gcv.utils.check_version(version) is None
    with pytest.raises(AssertionError, match="asks for GluonCV 0.12.0"):
        gcv.utils.check_version("0.12.0")
    with pytest.warns(UserWarning, match="asks for GluonCV 1.0"):
        gcv.utils.check_version("1.0", warning_only=True)


def test_makedirs_accepts_a_folder_that_is_there(tmp_path):
    for _ in range(2):
        gcv.utils.makedirs(tmp_path / "a/b")
    assert (tmp_path / "a/b").is_dir()
