"""The targets of `rf.Images`: labels, vectors, and what masks are padded with."""

import pickle
import unicodedata

import numpy as np
import pytest
from support import encode, picture
from support.image_files import saved

import recfeed as rf
from recfeed import transforms as T

PHOTO = encode(picture(16, 24))


def images(targets, **options):
    return rf.Images([PHOTO] * len(targets), targets, **options)


def batch_of(source, steps=()):
    (batch,) = rf.Loader(source, steps, batch_size=len(source))
    return batch


def test_without_targets_there_are_no_classes():
    source = rf.Images([PHOTO] * 2)
    assert (batch_of(source).targets.tolist(), source.classes) == ([-1, -1], None)


@pytest.mark.parametrize(
    ("vectors", "dtype"),
    [
        ([[1, 0], [2**24, -5]], np.float32),
        ([[1, 0], [2**24 + 1, -5]], np.int64),
        ([[1, 0], [2**63 - 1, -(2**63)]], np.int64),
        (np.int32([[1, 0], [2**31 - 1, 0]]), np.int64),
    ],
)
def test_a_vector_keeps_its_whole_numbers(vectors, dtype):
    targets = batch_of(images(vectors)).targets
    assert (targets.dtype, targets.tolist()) == (dtype, np.asarray(vectors).tolist())


@pytest.mark.parametrize("vectors", [[[7, 0.5], [2**24 + 1, 0.25]], [[0.5, 0.5], [0.5, 1e300]]])
def test_floats_that_float32_would_spoil_are_refused(vectors):
    with pytest.raises(rf.ConfigError, match=r"targets\[1\] holds.*as integers to keep them"):
        images(vectors)


def test_measurements_are_float32():
    assert batch_of(images([[0.1, np.nan], [2**24 + 1, np.inf]])).targets.dtype == np.float32


def test_captions_are_refused_unless_they_are_said_to_be_classes():
    captions = [f"owl number {i:03}" for i in range(100)]
    with pytest.raises(rf.ConfigError, match=r"91 of the 100.*captions.*rf\.Table.*classes="):
        images(captions[:91] + captions[:9])
    assert len(images(captions[:90] + captions[:10]).classes) == 90
    assert len(images(captions[:99]).classes) == 99
    assert list(images(captions, classes=captions).targets) == list(range(100))


def test_names_are_matched_in_any_unicode_form_and_letter_case():
    apart = unicodedata.normalize("NFD", "é")
    source = images(["é", "z", apart])
    assert (source.classes, list(source.targets)) == (["z", "é"], [1, 0, 1])
    assert list(images([apart, "cat"], classes=["Cat", "É"]).targets) == [1, 0]
    assert list(images(["a", "A"], classes=["A", "a"]).targets) == [1, 0]
    with pytest.raises(rf.ConfigError, match=r"targets\[1\] is 'dog', which `classes` does not"):
        images(["cat", "dog"], classes=["cat"])


def test_a_name_may_be_among_the_classes_twice_unless_it_is_a_target():
    classes = ["crane", "owl", "crane"]
    assert list(images([2, 0], classes=classes).targets) == [2, 0]
    assert list(images(["owl"], classes=classes).targets) == [1]
    with pytest.raises(rf.ConfigError, match="classes 0 and 2"):
        images(["crane"], classes=classes)


def painted(*values, dtype=np.uint8):
    mask = np.zeros((16, 24), dtype)
    for number, value in enumerate(values):
        mask[3:13, 3 + 7 * number : 9 + 7 * number] = value
    return mask


def padding(source):
    return set(batch_of(source, [T.Pad(2)]).targets[:, 0, 0].tolist())


def masked(masks, **options):
    return rf.Images([PHOTO] * len(masks), masks=masks, **options)


@pytest.mark.parametrize(
    "write", [lambda mask: saved(mask, "TIFF"), np.array], ids=["file", "array"]
)
@pytest.mark.parametrize(
    ("masks", "fill"),
    [
        ([painted(1, 2)], 255),
        ([painted(1)], 255),
        ([painted(255), painted(), painted(3, 255)], 255),
        ([painted(255)], 0),
        ([painted()] * 30 + [painted(255)], 0),
        ([painted()] * 30 + [painted(1)], 255),
        ([painted(900, 4000, dtype=np.uint16)], 0),
        ([painted(1, 2, dtype=np.uint16)], 0),
        ([painted(0.5, dtype=np.float32)], 0),
    ],
)
def test_the_fill_is_decided_once_for_the_set(masks, fill, write):
    source = masked(list(map(write, masks)))
    for part in (source, source.subset([0]), pickle.loads(pickle.dumps(source))):
        assert padding(part) == {fill}


def test_a_mask_of_0_and_255_is_known_after_jpeg():
    assert padding(masked([saved(painted(255), "JPEG", quality=85)])) == {0}


def test_an_array_of_int64_is_a_label_map_if_its_values_are():
    assert padding(masked([painted(1, 2, dtype=np.int64)])) == {255}
    assert padding(masked([painted(1, 2000, dtype=np.int64)])) == {0}


@pytest.mark.parametrize("fill", [7, 0, -100])
def test_mask_fill_is_for_every_mask(fill):
    mask = painted(1, 2)
    source = masked([saved(mask, "PNG"), mask, rf.Mask(mask, fill=9)], mask_fill=fill)
    expected = np.pad(mask.astype(int), 2, constant_values=fill)
    np.testing.assert_array_equal(batch_of(source, [T.Pad(2)]).targets, [expected] * 3)


def test_a_mask_keeps_its_own_fill_by_default():
    assert padding(masked([rf.Mask(painted(255), fill=9)])) == {9}


def test_a_fill_that_cannot_apply_is_refused():
    with pytest.raises(rf.ConfigError, match="mask_fill is for masks"):
        rf.Images([PHOTO], [0], mask_fill=0)
    with pytest.raises(rf.ConfigError, match="mask_fill='a' must be a number"):
        masked([painted(1)], mask_fill="a")
    with pytest.raises(rf.SampleError, match=r"cannot hold mask_fill=0\.5"):
        masked([saved(painted(1), "PNG")], mask_fill=0.5)[0]
