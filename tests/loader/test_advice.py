"""An error advises skipping samples only if the data is at fault."""

import numpy as np
import pytest
from support import jpegs
from support.spatial_targets import Drawn, first_batch

import recfeed as rf
from recfeed import transforms as T


class Failing:
    def __init__(self, error, bad):
        self.error, self.bad = error, bad

    def __len__(self):
        return 4

    def __getitem__(self, index):
        if index in self.bad:
            raise self.error
        return np.zeros(2)


def fails(image):
    raise ValueError("no")


GOOD = rf.Images(jpegs(4), range(4))
FAULTS = {
    "damaged files": (rf.Images([b"junk"] * 4), [], True),
    "one unreadable sample": (Failing(OSError("cut"), {0}), [], True),
    "one odd sample": (Failing(KeyError("label"), {2}), [], True),
    "a wrong key": (Failing(KeyError("label"), range(4)), [], False),
    "a wrong folder": (Failing(FileNotFoundError("gone"), range(4)), [], False),
    "a step that always raises": (GOOD, [fails], False),
    "a slip in a step that seldom runs": (GOOD, [T.RandomApply([lambda x: x.rotate(9)])], False),
    "a step that returns nothing": (GOOD, [lambda image: None], False),
    "plain boxes": (Drawn([{"bbox": [1, 2, 3, 4]}] * 4), [T.RandomHorizontalFlip()], False),
}


@pytest.mark.parametrize("batch_size", [1, 4])
@pytest.mark.parametrize("name", FAULTS)
def test_skipping_is_advised_only_for_faults_in_the_data(name, batch_size):
    source, steps, is_advised = FAULTS[name]
    with pytest.raises(rf.SampleError) as raised:
        list(rf.Loader(source, steps, batch_size=batch_size, workers=0))
    assert ("on_error" in str(raised.value)) == is_advised


def test_a_crop_that_suits_no_image_is_no_fault_of_the_data():
    with pytest.raises(rf.SampleError) as raised:
        first_batch(GOOD, [T.RandomCrop(9999)])
    assert "on_error" not in str(raised.value)


@pytest.mark.parametrize(("bad", "is_advised"), [({3}, True), (range(4), False)])
def test_a_worker_process_gives_the_same_advice(bad, is_advised):
    with pytest.raises(rf.SampleError) as raised:
        first_batch(Failing(KeyError("label"), bad), workers=1)
    assert ("on_error" in str(raised.value)) == is_advised


@pytest.mark.frameworks
@pytest.mark.parametrize(("bad", "is_advised"), [({3}, True), (range(4), False)])
def test_the_torch_drop_in_gives_the_same_advice(bad, is_advised):
    from recfeed.compat.torch import DataLoader

    with pytest.raises(rf.SampleError) as raised:
        list(DataLoader(Failing(KeyError("label"), bad), batch_size=4))
    assert ("on_error" in str(raised.value)) == is_advised


def test_skipping_every_sample_points_at_the_code():
    with pytest.raises(rf.SampleError, match="None has loaded, so look for a mistake in the code"):
        first_batch(GOOD, [fails], on_error="skip", max_errors=2)


@pytest.mark.parametrize("classes", [None, 3])
def test_mixing_refuses_samples_with_no_label(classes):
    with pytest.raises(rf.ConfigError, match="has no labels"):
        rf.Loader(rf.Images(jpegs(4)), [T.MixUp(num_classes=classes)], batch_size=4)
    with pytest.raises(rf.SampleError, match="sample 0: it has no label"):
        first_batch(rf.Images(jpegs(4), [-1, 0, 1, 2]), [T.CutMix(num_classes=3)])
