"""torchvision's and timm's transforms give the same images when those are deferred."""

import io
import random

import numpy as np
import pytest
from PIL import Image
from support import PILLOW_IS_EXACT, encode, picture

from recfeed._deferred import deferring, pending_of

torch = pytest.importorskip("torch")
v1 = pytest.importorskip("torchvision.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")

pytestmark = pytest.mark.skipif(not PILLOW_IS_EXACT, reason="deferring is off")

FILES = [encode(picture(50, 70, seed, 1 if seed == 0 else 3), quality=90) for seed in range(4)]
NEAREST, BILINEAR, BICUBIC = (v1.InterpolationMode[n] for n in ("NEAREST", "BILINEAR", "BICUBIC"))

TRANSFORMS = [
    ("Resize", 33),
    ("CenterCrop", 60),
    ("Pad", (1, 2, 3, 4), 99),
    ("RandomCrop", 40, 4),
    ("RandomResizedCrop", 32),
    ("RandomHorizontalFlip",),
    ("RandomVerticalFlip",),
    ("RandomRotation", 40, BILINEAR, True),
    ("RandomAffine", 20, (0.1, 0.1), (0.8, 1.2), 10, NEAREST, 77),
    ("RandomPerspective", 0.5, 1, BICUBIC),
    ("ColorJitter", 0.4, 0.4, 0.4, 0.5),
    ("Grayscale", 1),
    ("RandomGrayscale", 0.8),
    ("RandomInvert", 1),
    ("RandomPosterize", 3, 1),
    ("RandomSolarize", 0.5, 1),
    ("RandomAdjustSharpness", 2, 1),
    ("RandomAutocontrast", 1),
    ("RandomEqualize", 1),
    ("AutoAugment",),
    ("RandAugment", 3),
    ("TrivialAugmentWide", 31, BILINEAR),
]


def assert_deferred_and_equal(transform, seeds):
    def transformed(seed):
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        return transform(Image.open(io.BytesIO(FILES[seed % 4])).convert("RGB"))

    for seed in range(seeds):
        with deferring():
            image = transformed(seed)
        assert pending_of(image), seed
        assert image == transformed(seed), seed


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("call", TRANSFORMS, ids=lambda call: call[0])
def test_torchvision(version, call):
    assert_deferred_and_equal(getattr(version, call[0])(*call[1:]), 16)


@pytest.mark.parametrize("policy", ["rand-m9-mstd0.5-inc1", "original", "3a"])
def test_timm(policy):
    timm_data = pytest.importorskip("timm.data")
    steps = timm_data.create_transform(
        48, is_training=True, auto_augment=policy, interpolation="random", separate=True
    )
    assert_deferred_and_equal(v1.Compose(steps[:2]), 60)
