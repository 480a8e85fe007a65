"""`mx.image`'s augmenters, called one by one, and what its functions share with their input."""

import json

import numpy as np
import pytest
from support import picture

import recfeed as rf
from recfeed.compat import mxnet as mx

GREY = np.array([0.299, 0.587, 0.114])
IMAGE = picture(24, 32, 0)
BOXES = np.array([[1, 0.25, 0.25, 0.5, 0.75, 7], [2, 0.75, 0.125, 0.9375, 0.5, 8]], np.float32)


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr("recfeed.compat.mxnet._chance._seeded", {})
    mx.random.seed(0)


def levels():
    return mx.nd.array(IMAGE, dtype="uint8")


def floats():
    return mx.nd.array(IMAGE)


@pytest.mark.parametrize(
    ("kind", "centre"),
    [
        (mx.image.BrightnessJitterAug, 0),
        (mx.image.ContrastJitterAug, (IMAGE @ GREY).mean()),
        (mx.image.SaturationJitterAug, (IMAGE @ GREY)[..., None]),
    ],
)
def test_a_jitter_scales_the_distance_from_its_centre_in_place(kind, centre):
    factors, distance = [], IMAGE - centre * np.ones(3)
    for _ in range(200):
        image = floats()
        assert kind(0.4)(image) is image
        moved = image.asnumpy() - centre
        factors.append((moved * distance).sum() / (distance**2).sum())
        np.testing.assert_allclose(moved, factors[-1] * distance, atol=1e-3)
    assert 0.6 <= min(factors) < 0.63
    assert 1.37 < max(factors) <= 1.4


def test_a_jitter_of_bytes_gives_true_values_and_leaves_its_input():
    image = levels()
    result = mx.image.ColorJitterAug(0.01, 0.01, 0.01)(image)
    assert result.dtype == np.float32
    assert (image.asnumpy() == IMAGE).all()
    assert 0 < np.abs(result.asnumpy() - IMAGE).max() < 8


def test_hue_and_grey_give_new_images():
    image = floats()
    turned, grey = mx.image.HueJitterAug(0.5)(image), mx.image.RandomGrayAug(1)(image)
    assert (image.asnumpy() == IMAGE).all()
    assert np.abs(turned.asnumpy() - IMAGE).max() > 1
    np.testing.assert_allclose(turned.asnumpy() @ GREY, IMAGE @ GREY, atol=0.3)
    expected = (IMAGE @ [0.21, 0.72, 0.07])[..., None].repeat(3, 2)
    np.testing.assert_allclose(grey.asnumpy(), expected, atol=1e-3)
    assert mx.image.RandomGrayAug(0)(image) is mx.image.HorizontalFlipAug(0)(image) is image


def test_lighting_is_noise_along_the_given_components():
    light = mx.image.LightingAug(0.5, [4, 0, 0], [[0.6, 1, 1], [0.8, 1, 1], [0, 1, 1]])
    shifts = np.array([light(mx.nd.zeros((1, 1, 3))).asnumpy()[0, 0] for _ in range(1000)])
    assert shifts.std(0) == pytest.approx([1.2, 1.6, 0], rel=0.1)


def test_a_grey_image_keeps_its_one_channel():
    result = mx.image.ColorJitterAug(0, 0, 0.5)(mx.nd.array(IMAGE[..., :1]))
    np.testing.assert_allclose(result.asnumpy(), IMAGE[..., :1], atol=1e-3)
    with pytest.raises(rf.RecfeedError, match="ContrastJitterAug: it needs 1 or 3 channels"):
        mx.image.ContrastJitterAug(0.5)(mx.nd.zeros((3, 8, 8)))


@pytest.mark.parametrize(
    ("derive", "is_view"),
    [
        (lambda image: mx.image.fixed_crop(image, 0, 2, 32, 9), True),
        (lambda image: mx.image.center_crop(image, (32, 24))[0], True),
        (mx.image.RandomCropAug((32, 10)), True),
        (lambda image: mx.image.fixed_crop(image, 1, 2, 20, 9), False),
        (lambda image: mx.image.fixed_crop(image, 0, 2, 32, 9, (16, 9)), False),
        (lambda image: mx.image.imresize(image, 32, 24), False),
        (lambda image: mx.image.copyMakeBorder(image, 0, 0, 0, 0), False),
        (mx.image.RandomCropAug([32, 10]), False),
        (mx.image.ResizeAug(24), False),
        (mx.image.CastAug("uint8"), False),
        (mx.image.HorizontalFlipAug(1), False),
    ],
)
def test_only_a_crop_of_whole_rows_is_a_view(derive, is_view):
    image = levels()
    assert np.shares_memory(np.asarray(derive(image)), np.asarray(image)) == is_view


def test_the_edge_cuts_a_crop_short():
    assert (mx.image.fixed_crop(levels(), 20, 4, 50, 6).asnumpy() == IMAGE[4:10, 20:]).all()
    assert mx.image.fixed_crop(levels(), 20, 4, 50, 6, (5, 4)).shape == (4, 5, 3)
    with pytest.raises(rf.RecfeedError, match="does not fit"):
        mx.image.fixed_crop(levels(), 32, 0, 4, 4)


@pytest.mark.parametrize(
    ("border", "row"),
    [(0, "99123999"), (1, "11123333"), (2, "21123321"), (3, "23123123"), (4, "32123212")],
)
def test_borders_are_opencvs(border, row):
    image = mx.nd.array([[[1], [2], [3]]], dtype="uint8")
    padded = mx.image.copyMakeBorder(image, 0, 0, 2, 3, type=border, values=9)
    assert "".join(map(str, padded.asnumpy().ravel())) == row


def test_an_augmenter_describes_itself():
    assert json.loads(mx.image.ResizeAug(8).dumps()) == ["resizeaug", {"size": 8, "interp": 2}]
    name, (member,) = mx.image.SequentialAug([mx.image.ColorNormalizeAug([1, 2, 3], None)]).dumps()
    assert (name, json.loads(member)[1]) == ("sequentialaug", {"mean": [1, 2, 3], "std": None})


def marked():
    """Each box has its extra value as its colour."""
    image = np.zeros((48, 64, 3), np.uint8)
    for _, *corners, colour in BOXES:
        left, top, right, bottom = np.rint(np.multiply(corners, [64, 48] * 2)).astype(int)
        image[top:bottom, left:right] = colour
    return mx.nd.array(image, dtype="uint8")


@pytest.mark.parametrize(
    "augmenter",
    [
        mx.image.DetHorizontalFlipAug(0.5),
        mx.image.DetRandomCropAug(),
        mx.image.DetRandomPadAug(),
        mx.image.CreateMultiRandCropAugmenter([0.1, 0.9], area_range=(0.2, 1), skip_prob=0.2),
    ],
)
def test_boxes_follow_their_pixels(augmenter):
    labels = set()
    for _ in range(40):
        image, label = augmenter(marked(), BOXES.copy())
        labels.add(label.tobytes())
        for _, *corners, colour in label:
            ys, xs = np.nonzero(image.asnumpy()[..., 0] == colour)
            found = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
            assert np.multiply(corners, image.shape[1::-1] * 2) == pytest.approx(found, abs=1e-3)
    assert len(labels) > 1


def test_a_crop_covers_enough_of_each_object_that_it_touches():
    crop, counts = mx.image.DetRandomCropAug(0.9, max_attempts=200), set()
    for _ in range(100):
        image, label = crop(marked(), BOXES.copy())
        counts.add(len(label))
        for colour, area in ((7, 16 * 24), (8, 12 * 18)):
            shown = (image.asnumpy()[..., 0] == colour).sum()
            assert shown > 0.9 * area if colour in label[:, 5] else not shown
    assert counts == {1, 2}


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: mx.image.CreateAugmenter((3, 8, 8), rand_resize=True), "rand_crop=True"),
        (lambda: mx.image.CreateAugmenter((3, 8, 8), mean=np.zeros(2)), "mean has the shape"),
        (lambda: mx.image.CreateAugmenter((3, 8, 8), inter_method=7), "inter_method=7"),
        (lambda: mx.image.ColorNormalizeAug(None, [1, 0, 1]), "std has a 0"),
        (lambda: mx.image.DetRandomCropAug(area_range=(1, 0.5)), "area_range"),
        (lambda: mx.image.DetRandomSelectAug([mx.image.CastAug()]), "DetBorrowAug"),
        (lambda: mx.image.CreateMultiRandCropAugmenter([0.1] * 3, max_attempts=[1, 2]), "each"),
    ],
)
def test_bad_settings_are_refused(make, words):
    with pytest.raises(rf.ConfigError, match=words):
        make()
