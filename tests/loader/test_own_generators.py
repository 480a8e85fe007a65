"""Generators that the user's code holds give each sample its own draws, whatever the workers."""

import dataclasses
import functools
import random

import numpy as np
import pytest
from support import jpegs
from support.scripts import run_script

import recfeed as rf

GLOBAL = np.random.default_rng()
pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


class Draws:
    def __init__(self, draw):
        self.draw = draw

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return np.asarray(self.draw()).astype(float).reshape(-1), index


@dataclasses.dataclass(slots=True)
class Slotted:
    parts: dict

    def __call__(self):
        return self.parts["inner"][1].random()


class Shared:
    rng = random.Random()

    def __call__(self):
        return self.rng.random()


def closure():
    rng = np.random.RandomState()
    return lambda: rng.randn()


def of_torch():
    import torch

    return functools.partial(torch.rand, 2, generator=torch.Generator())


def of_albumentations():
    import albumentations as A

    pipeline = A.Compose([A.OneOf([A.GaussNoise(p=1)], p=1)])
    return lambda: pipeline(image=np.full((4, 4, 3), 128, np.uint8))["image"]


def two_epochs(*arguments, **options):
    with rf.Loader(*arguments, batch_size=2, **options) as loader:
        batches = list(loader)
        loader.close()
        return [image.tobytes() for images, _ in [*batches, *loader] for image in images]


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.random.default_rng().random,
        lambda: np.random.Generator(np.random.Philox()).random,
        lambda: np.random.RandomState(np.random.SFC64()).randn,
        lambda: random.Random().random,
        lambda: functools.partial(random.Random().gauss, 0, 1),
        lambda: Slotted({"inner": [0, random.Random()]}),
        lambda: lambda: GLOBAL.random(),
        Shared,
        closure,
        pytest.param(of_torch, marks=pytest.mark.frameworks),
        pytest.param(of_albumentations, marks=pytest.mark.frameworks),
    ],
)
def test_draws_are_each_samples_own_and_follow_the_seed(make):
    expected = two_epochs(Draws(make()), workers=0)
    assert len(set(expected)) == 24
    assert two_epochs(Draws(make()), workers=2, isolation="fork") == expected
    assert not set(two_epochs(Draws(make()), workers=0, seed=1)) & set(expected)


def test_fresh_workers_find_the_same_generators():
    draws = [random.Random().random, Shared(), lambda: GLOBAL.random(), closure()]
    source = Draws(lambda: [draw() for draw in draws])
    assert two_epochs(source, workers=2) == two_epochs(source, workers=0)


def test_equal_generators_stay_in_step_and_the_callers_are_left_as_they_were():
    rngs = [np.random.default_rng(seed) for seed in (7, 7, 8)]
    source = Draws(lambda: [rng.random() for rng in rngs])
    values = np.array([np.frombuffer(row) for row in two_epochs(source, workers=0)])
    assert (values[:, 0] == values[:, 1]).all()
    assert len(np.unique(values)) == 2 * 24
    assert rngs[0].random() == np.random.default_rng(7).random()


def test_a_generator_made_on_first_use_is_seeded_from_then_on():
    class Lazy(Draws):
        def __getitem__(self, index):
            self.draw = self.draw or np.random.default_rng(0).random
            return super().__getitem__(index)

    assert len(set(two_epochs(Lazy(None), workers=1, isolation="fork"))) == 23


@pytest.mark.frameworks
def test_a_generator_in_a_transform_of_ones_own_for_albumentations():
    import albumentations as A

    class Noise(A.ImageOnlyTransform):
        def __init__(self):
            super().__init__(p=1)
            self.rng = np.random.default_rng()

        def apply(self, image, **_):
            return self.rng.integers(0, 256, image.shape, np.uint8)

    source = rf.Images(jpegs(1) * 6)
    expected = two_epochs(source, [A.Compose([Noise()])], workers=0)
    assert len(set(expected)) == 12
    assert two_epochs(source, [A.Compose([Noise()])], workers=2, isolation="thread") == expected


@pytest.mark.usefixtures("torch")
def test_code_that_first_imports_torch_runs_once_and_is_seeded(tmp_path):
    text = """
        import random, recfeed as rf
        from support.datasets import Numbers
        calls = []
        class Late(Numbers):
            def __getitem__(self, index):
                calls.append(index)
                import torch
                return torch.rand(2).numpy() + random.random(), index
        loader = rf.Loader(Late(2), batch_size=2, workers=0)
        first = next(iter(loader)).images
        loader.set_epoch(0)
        print((next(iter(loader)).images == first).all(), calls)
    """
    assert run_script(tmp_path, text) == "True [0, 1, 0, 1]"
