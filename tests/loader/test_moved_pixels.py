"""A plain callable may not move the pixels from under a target."""

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from support.spatial_targets import BOXES, first_batch

import recfeed as rf
from recfeed import transforms as T


def scene(seed):
    """Coarse and fine detail, as in a photo."""
    rng = np.random.default_rng(seed)
    layers = [Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)) for n in (4, 12, 40)]
    return sum(np.array(layer.resize((160, 120), Image.BICUBIC)) // 3 for layer in layers)


def samples(target, count=4):
    return [(scene(seed), target) for seed in range(count)]


def on_pillow(function):
    return lambda image: np.array(function(Image.fromarray(image)))


def mirror_in_place(image):
    image[:] = image[:, ::-1].copy()
    return image


def erase(image):
    for top, left in np.random.randint(0, 100, (4, 2)):
        image[top : top + 50, left : left + 60] = 0
    return image


MOVING = {
    "mirror": np.fliplr,
    "mirror in place": mirror_in_place,
    "mirror at random": lambda image: image[:, :: np.random.choice([1, -1])],
    "upside down and darker": lambda image: image[::-1] // 2,
    "mirrored floats": lambda image: image.transpose(2, 0, 1)[..., ::-1] / np.float32(255),
    "shift": lambda image: np.roll(image, 12, axis=1),
    "turn": on_pillow(lambda image: image.rotate(15, Image.BILINEAR)),
    "zoom": on_pillow(lambda image: image.resize(image.size, box=(30, 10, 150, 100))),
}
STAYING = {
    "negative": lambda image: 255 - image,
    "solarize": on_pillow(ImageOps.solarize),
    "grey": on_pillow(ImageOps.grayscale),
    "blur": on_pillow(lambda image: image.filter(ImageFilter.GaussianBlur(8))),
    "emboss": on_pillow(lambda image: image.filter(ImageFilter.EMBOSS)),
    "noise alone": lambda image: np.random.randint(0, 256, image.shape, np.uint8),
    "black": np.zeros_like,
    "erase": erase,
}


@pytest.mark.parametrize("name", MOVING)
def test_a_callable_that_moves_pixels_is_refused(name):
    first_batch(samples(7), [MOVING[name]])
    with pytest.raises(rf.SampleError, match=r"has moved the image's pixels.*T\.Map"):
        first_batch(samples(BOXES, 16), [MOVING[name]], seed=0)


@pytest.mark.parametrize("name", STAYING)
def test_a_callable_that_leaves_them_in_place_passes(name):
    assert first_batch(samples(BOXES, 16), [STAYING[name]], seed=0).targets == [BOXES] * 16


@pytest.mark.parametrize(
    "target", [rf.Mask(np.zeros((120, 160), np.uint8)), {"bbox": [1, 2, 3, 4]}, scene(9)]
)
def test_other_targets_on_the_picture_are_guarded_too(target):
    with pytest.raises(rf.SampleError, match="has moved"):
        first_batch(samples(target), [np.fliplr])


def test_every_moved_sample_is_refused_once_one_has_been():
    options = {"batch_size": 150, "workers": 0, "on_error": "skip", "max_errors": None}
    loader = rf.Loader([(scene(0), BOXES)] * 150, [np.fliplr], **options)
    with loader, pytest.warns(rf.DataWarning, match="has moved"):
        assert list(loader) == []


@pytest.mark.frameworks
def test_callables_among_torchvisions_transforms_are_watched(torch):
    from torchvision import transforms, tv_tensors

    for steps in (
        [transforms.Lambda(ImageOps.mirror)],
        [transforms.ToTensor(), lambda tensor: tensor.flip(-1)],
        [transforms.RandomApply([ImageOps.flip], p=1)],
    ):
        with pytest.raises(rf.SampleError, match="has moved"):
            first_batch(samples(BOXES), [T.Pad(1), *steps])
    mask = tv_tensors.Mask(torch.zeros(120, 160))
    with pytest.raises(rf.SampleError, match=r"Use T\.Map"):
        first_batch(samples(mask), [lambda image: image[::2, ::2]])
