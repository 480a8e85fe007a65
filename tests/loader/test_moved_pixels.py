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


EXACT = {
    "mirror": np.fliplr,
    "half turn": lambda image: np.rot90(image, 2),
    "mirror in place": mirror_in_place,
    "mirror at random": lambda image: image[:, :: np.random.choice([1, -1])],
}
MOVING = {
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


@pytest.mark.parametrize("name", EXACT)
def test_a_callable_that_mirrors_or_turns_is_refused(name):
    first_batch(samples(7), [EXACT[name]])
    with pytest.raises(rf.SampleError, match=r"has mirrored or turned the image.*T\.Map"):
        first_batch(samples(BOXES, 16), [EXACT[name]], seed=0)


def test_a_quarter_turn_of_a_square_is_refused():
    with pytest.raises(rf.SampleError, match="has mirrored or turned"):
        first_batch(samples(BOXES), [T.CenterCrop(99), np.rot90])


@pytest.mark.parametrize("name", MOVING)
def test_another_move_gives_one_warning(name):
    with pytest.warns(rf.DataWarning, match=r"seems to move.*T\.Map") as warned:
        first_batch(samples(BOXES, 16), [MOVING[name]], seed=0)
    assert len(warned) == 1


def test_the_warning_comes_from_a_worker_process_too():
    with pytest.warns(rf.DataWarning, match="seems to move"):
        first_batch(samples(BOXES, 8), [MOVING["shift"]], workers=1, isolation="process")


def test_a_blur_that_looks_like_a_move_is_delivered_and_sees_only_real_pictures():
    seen = []

    def ghost(image):
        seen.append(image)
        return image // 3 + np.roll(image, 10, axis=1) // 3 * 2

    with pytest.warns(rf.DataWarning, match="seems to move"):
        assert len(first_batch(source := samples(BOXES, 8), [ghost]).targets) == 8
    assert np.array_equal(seen, [image for image, _ in source])


def test_the_negative_of_a_ramp_is_no_mirror():
    ramp = np.tile(np.arange(256, dtype=np.uint8), (64, 1))
    first_batch([(ramp, BOXES)], [STAYING["negative"]])


@pytest.mark.parametrize("name", STAYING)
def test_a_callable_that_leaves_them_in_place_passes(name):
    assert first_batch(samples(BOXES, 16), [STAYING[name]], seed=0).targets == [BOXES] * 16


@pytest.mark.parametrize(
    "target", [rf.Mask(np.zeros((120, 160), np.uint8)), {"bbox": [1, 2, 3, 4]}, scene(9)]
)
def test_other_targets_on_the_picture_are_guarded_too(target):
    with pytest.raises(rf.SampleError, match="has mirrored"):
        first_batch(samples(target), [np.fliplr])


def test_every_mirrored_sample_is_refused_however_late():
    options = {"batch_size": 150, "workers": 0, "on_error": "skip", "max_errors": None}
    loader = rf.Loader([(scene(0), BOXES)] * 150, [np.fliplr], **options)
    with loader, pytest.warns(rf.DataWarning, match="has mirrored"):
        assert list(loader) == []


@pytest.mark.frameworks
def test_callables_among_torchvisions_transforms_are_watched(torch):
    from torchvision import transforms, tv_tensors

    for steps in (
        [transforms.Lambda(ImageOps.mirror)],
        [transforms.ToTensor(), lambda tensor: tensor.flip(-1)],
        [transforms.RandomApply([ImageOps.flip], p=1)],
    ):
        with pytest.raises(rf.SampleError, match="has mirrored"):
            first_batch(samples(BOXES), [T.Pad(1), *steps])
    mask = tv_tensors.Mask(torch.zeros(120, 160))
    with pytest.raises(rf.SampleError, match=r"Use T\.Map"):
        first_batch(samples(mask), [lambda image: image[::2, ::2]])
