"""Callables among the steps, plain data sets, and their randomness."""

import random

import numpy as np
import pytest
from PIL import Image
from support import assert_same_batches, decode, jpegs, load_all, picture
from support.datasets import Drawing, Numbers

import recfeed as rf
from recfeed import transforms as T

IMAGES = jpegs(6)
SOURCE = rf.Images(IMAGES, range(6))


@pytest.mark.parametrize(
    "options", [{"workers": 0}, {"workers": 2}, {"workers": 2, "isolation": "thread"}]
)
def test_steps_around_a_callable_see_its_size(options):
    steps = [T.CenterCrop((30, 40)), lambda image: image.transpose(1, 0, 2)[5:], T.Resize(15)]
    for got, encoded in zip(load_all(SOURCE, steps, **options), IMAGES, strict=True):
        turned = decode(encoded)[5:35, 8:48].transpose(1, 0, 2)[5:]
        expected = Image.fromarray(turned).resize((15, 17), Image.Resampling.BILINEAR)
        np.testing.assert_allclose(got, expected, atol=1)


def test_user_code_takes_processes_and_the_rest_stays_native():
    loader = rf.Loader(SOURCE, [T.Resize(8), np.flipud, T.Normalize(0, 1)], batch_size=6, workers=2)
    next(iter(loader))
    text = loader.explain()
    for line in ("native: Resize", "user code: flipud", "native: Normalize", "2 processes"):
        assert line in text
    assert loader.stats()["decoded_natively"] == 6


def test_an_image_from_the_last_callable_obeys_dtype_and_layout():
    images, _ = next(iter(rf.Loader(SOURCE, [np.flipud], batch_size=2, workers=0)))
    assert (images.shape, images.dtype) == ((2, 3, 40, 56), np.float32)
    np.testing.assert_allclose(
        images[1], decode(IMAGES[1])[::-1].transpose(2, 0, 1) / 255, atol=1e-6
    )


@pytest.mark.parametrize(
    "last", [lambda x: x.mean(axis=(0, 1)), lambda x: x[..., 0], lambda x: x.transpose(2, 0, 1)]
)
def test_any_other_result_of_the_last_callable_is_delivered_as_it_is(last):
    images, _ = next(iter(rf.Loader(SOURCE, [last], batch_size=6, workers=0)))
    expected = np.stack([last(decode(image)) for image in IMAGES])
    assert images.dtype == expected.dtype
    np.testing.assert_array_equal(images, expected)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (
            [lambda x: x / 255, T.RandomHorizontalFlip(0)],
            r"float64 of shape \(40, 56, 3\).*another step",
        ),
        ([T.Compose([lambda x: x / 255, T.Resize(4)])], "another step follows"),
        ([lambda x: None], "returned None"),
        ([T.Map(lambda image, target: image)], r"must return \(image, target\)"),
    ],
)
def test_a_wrong_result_names_the_step_and_the_sample(steps, words):
    with pytest.raises(rf.SampleError, match=f"sample 0: .*<lambda>.*{words}"):
        load_all(SOURCE, steps)


def test_map_changes_the_target():
    step = T.Map(lambda image, target: (image[:10], {"double": 2 * target, "name": str(target)}))
    images, targets = next(iter(rf.Loader(SOURCE, [step], batch_size=3)))
    assert images.shape == (3, 3, 10, 56)
    assert (targets["double"].tolist(), targets["name"]) == ([0, 2, 4], ["0", "1", "2"])


def test_a_callable_in_a_container_runs_when_it_is_drawn():
    step = T.RandomApply([lambda image: 255 - image], p=0.5)
    source = rf.Images(IMAGES[:1] * 40)
    got = load_all(source, [step, T.CenterCrop(20)], batch_size=40)
    plain = decode(IMAGES[0])[10:30, 18:38]
    counts = [sum(np.array_equal(image, one) for image in got) for one in (plain, 255 - plain)]
    assert sum(counts) == 40
    assert min(counts) > 8


@pytest.mark.parametrize("form", [np.asarray, Image.fromarray])
def test_steps_take_the_images_of_a_plain_data_set(form):
    pictures = [picture(20, 30, seed) for seed in range(4)]

    def scribble(image):
        image[0] = 0
        return image

    items = [(form(image.copy()), number) for number, image in enumerate(pictures)]
    got = load_all(items, [scribble, T.RandomHorizontalFlip(1)], batch_size=4)
    np.testing.assert_array_equal(np.array(got)[:, 1:], np.array(pictures)[:, 1:, ::-1])
    np.testing.assert_array_equal([image for image, _ in items], pictures)
    bare = next(
        iter(rf.Loader([item[0] for item in items], [T.CenterCrop(8)], batch_size=4, workers=0))
    )
    assert bare.shape == (4, 3, 8, 8)


def test_a_source_with_its_own_getitem_is_read_through_it():
    class Darker(rf.Images):
        def __getitem__(self, index):
            image, target = super().__getitem__(index)
            return image // 2, target

    got = load_all(Darker(IMAGES).subset([3]))
    np.testing.assert_array_equal(got, [decode(IMAGES[3]) // 2])


def test_dtype_is_refused_where_it_cannot_apply():
    with pytest.raises(rf.ConfigError, match="collated as they are"):
        rf.Loader(Numbers(), batch_size=2, dtype="float16")


def two_epochs(source, steps=(), **options):
    with rf.Loader(source, steps, batch_size=5, shuffle=True, seed=9, **options) as loader:
        return list(loader) + list(loader)


@pytest.mark.parametrize(
    "options", [{"workers": 1}, {"workers": 3}, {"workers": 3, "isolation": "fork"}]
)
def test_draws_from_global_generators_do_not_depend_on_the_workers(options):
    expected = two_epochs(Drawing(), workers=0)
    assert_same_batches(two_epochs(Drawing(), **options), expected)
    assert len(np.unique([row[:2] for batch in expected for row in batch.targets])) == 2 * 2 * 24


def test_draws_from_torch_do_not_either_and_the_callers_state_is_kept(torch):
    def noise(image):
        import torch  # a worker has not imported it yet

        return np.array([torch.rand(1).item(), np.random.rand(), random.random()])

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before = states()
    expected = two_epochs(SOURCE, [noise], workers=0)
    assert states() == before
    assert_same_batches(two_epochs(SOURCE, [noise], workers=1), expected)
    assert len(np.unique(np.concatenate([batch.images for batch in expected]).round(6))) == 36


def test_a_generators_bound_method_is_seeded_too():
    draws = random.random, np.random.rand

    def noise(image):
        return np.array([draw() for draw in draws])

    assert_same_batches(
        two_epochs(SOURCE, [noise], workers=2), two_epochs(SOURCE, [noise], workers=0)
    )


def test_sample_seed_serves_code_with_its_own_generator():
    def noise(image):
        return np.random.default_rng(rf.sample_seed()).random(2)

    expected = two_epochs(SOURCE, [noise], workers=0)
    assert_same_batches(two_epochs(SOURCE, [noise], workers=3, isolation="thread"), expected)
    assert len(np.unique(np.concatenate([batch.images for batch in expected]))) == 24
    with pytest.raises(rf.RecfeedError, match="only while a loader runs"):
        rf.sample_seed()


@pytest.mark.frameworks
def test_albumentations_is_seeded_for_each_sample(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks the network
    A = pytest.importorskip("albumentations", reason="needs Albumentations")  # noqa: N806
    pipeline = A.Compose([A.RandomCrop(20, 20), A.RandomBrightnessContrast(p=1)])
    steps, source = [T.Albumentations(pipeline), T.Resize(10)], rf.Images(IMAGES[:1] * 10)
    expected = two_epochs(source, steps, workers=0)
    assert len({image.tobytes() for batch in expected for image in batch.images}) == 20
    for isolation in ("thread", "process"):
        assert_same_batches(two_epochs(source, steps, workers=2, isolation=isolation), expected)
    flipped = load_all(SOURCE, [A.Compose([A.HorizontalFlip(p=1)])])
    np.testing.assert_array_equal(flipped[0], decode(IMAGES[0])[:, ::-1])


@pytest.mark.usefixtures("torch")
def test_a_step_that_imports_torch_and_works_in_place_acts_once():
    def brighten(image):
        import torch  # noqa: F401

        image += 1
        return image

    samples = [(np.zeros((2, 2, 3), np.uint8), 0)] * 2
    with rf.Loader(samples, [brighten], batch_size=2, workers=1, dtype="uint8") as loader:
        assert np.unique(next(iter(loader)).images).tolist() == [1]
