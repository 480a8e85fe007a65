"""Normalising happens once and in the right units, whichever library does it."""

import numpy as np
import pytest
from support import picture
from support.spatial_targets import Drawn, first_batch

import recfeed as rf
from recfeed import transforms as T

STATS = T.IMAGENET_MEAN, T.IMAGENET_STD
LEVELS = tuple(tuple(255 * value for value in values) for values in STATS)
OURS = T.Normalize(*STATS)
SOURCE = Drawn([0, 1])


@pytest.fixture
def names(monkeypatch):
    """What the steps of a test are written in."""
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    torch, library = map(pytest.importorskip, ("torch", "albumentations"))
    from torchvision import models, transforms
    from torchvision.transforms import v2

    own = {"A": library, "v1": transforms, "v2": v2, "torch": torch, "models": models}
    return globals() | own | {"same": v2.Lambda(lambda image: image)}


@pytest.mark.parametrize(
    "steps",
    [
        [OURS, T.RandomHorizontalFlip(), OURS],
        [T.RandomApply([OURS]), T.Compose([OURS])],
        [T.RandomOrder([T.Normalize(0, 1), OURS])],
        [T.Views([], [OURS]), OURS],
        [OURS, T.Views([], [OURS])],
    ],
)
def test_normalising_twice_is_refused(steps):
    with pytest.raises(rf.ConfigError, match="normalised twice"):
        rf.Loader(SOURCE, steps, batch_size=1)


def test_a_mean_must_lie_among_the_values():
    for steps in ([T.Normalize(LEVELS[0], 1)], [T.Normalize(0, 1), T.Normalize(*LEVELS)]):
        with pytest.raises(rf.ConfigError, match="Divide mean and std by 255"):
            rf.Loader(SOURCE, steps, batch_size=1)
    expected = first_batch(SOURCE, [OURS]).images
    for steps in ([T.Normalize(0, 1 / 255), T.Normalize(*LEVELS)], [T.RandomChoice([OURS, OURS])]):
        np.testing.assert_allclose(first_batch(SOURCE, steps).images, expected, atol=1e-5)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ("[v1.ToTensor(), v1.Normalize(*STATS), OURS]", "twice"),
        ("[v1.ToTensor(), same, v1.Normalize(*STATS), v2.Normalize(*STATS)]", "twice"),
        ("[v1.ToTensor(), v1.RandomApply([v1.Normalize(*STATS)]), v1.Normalize(*STATS)]", "twice"),
        ("[v1.Compose([v1.ToTensor(), torch.nn.Sequential(v1.Normalize(*STATS))]), OURS]", "twice"),
        ("[models.ResNet18_Weights.DEFAULT.transforms(), v2.Normalize(*STATS)]", "twice"),
        ("[A.Compose([A.Normalize()]), OURS]", "twice"),
        ("[OURS, A.Normalize()]", "twice"),
        ("[A.Compose([A.OneOf([A.Normalize()]), A.Normalize(normalization='image')])]", "twice"),
        ("[v1.ToTensor(), v1.Normalize(*LEVELS)]", "255"),
        ("[v1.ToTensor(), v2.GaussianNoise(), v1.Normalize(*LEVELS)]", "255"),
        ("[A.Normalize(*LEVELS)]", "max_pixel_value=1"),
        ("[A.Compose([A.ToFloat(), A.Normalize()])]", "max_pixel_value=1"),
    ],
)
def test_other_libraries_are_held_to_the_same_rules(steps, message, names):
    with pytest.raises(rf.ConfigError, match=message):
        rf.Loader(SOURCE, eval(steps, names), batch_size=1)


@pytest.mark.frameworks
@pytest.mark.parametrize(
    "steps",
    [
        "[v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize(*LEVELS)]",
        "[v1.ToTensor(), v1.Lambda(lambda image: image * 255), v1.Normalize(*LEVELS)]",
        "[v1.ToTensor(), v1.RandomChoice([v1.Normalize(*STATS), v1.Normalize(*STATS)])]",
        "[A.Normalize(*LEVELS, max_pixel_value=1)]",
        "[A.Compose([A.ToFloat(), A.Normalize(max_pixel_value=1), A.ToTensorV2()])]",
        "[A.Compose([A.Normalize(0, 1), A.Normalize(max_pixel_value=1)])]",
    ],
)
def test_every_right_way_gives_the_same_images(steps, names):
    images = first_batch(SOURCE, eval(steps, names), layout="NCHW").images
    np.testing.assert_allclose(images, first_batch(SOURCE, [OURS]).images, atol=1e-5)


@pytest.mark.frameworks
def test_the_torch_drop_in_normalises_twice_as_torch_does(tmp_path):
    import torch
    from PIL import Image
    from torchvision import datasets, transforms

    from recfeed.compat.torch import DataLoader

    (tmp_path / "cat").mkdir()
    Image.fromarray(picture(40, 56)).save(tmp_path / "cat" / "0.png")
    chain = [transforms.ToTensor(), transforms.Normalize(*STATS), transforms.Normalize(*LEVELS)]
    folder = datasets.ImageFolder(tmp_path, transforms.Compose(chain))
    ((images, _),) = DataLoader(folder)
    torch.testing.assert_close(images[0], folder[0][0])
