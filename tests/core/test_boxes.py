"""Boxes and masks themselves, and how they follow the steps."""

import pickle
import random
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image
from support import DATA, decode, encode, picture
from support.plans import plan_of, rendered
from support.spatial_targets import BOXES, Drawn, first_batch, moved
from support.step_examples import EXAMPLES, each_example

import recfeed as rf
from recfeed import transforms as T
from recfeed._core.plan import Plan
from recfeed.compat.mxnet import _ops


def test_boxes_hold_their_dtypes_and_select():
    boxes = rf.Boxes([[1, 2, 3, 4], [0, 0, 5.5, 5]], [7.0, 2.0], difficult=[0, 1])
    columns = boxes.xyxy, boxes.labels, boxes.difficult, boxes.crowd
    assert [column.dtype for column in columns] == [np.float32, np.int64, bool, bool]
    second = rf.Boxes([[0, 0, 5.5, 5]], [2], [True])
    for keep in (1, -1, [1], slice(1, None), boxes.labels < 7, np.int64(1)):
        assert boxes[keep] == second
    assert boxes[0] != second
    assert (len(boxes), len(boxes[[]]), rf.Boxes([], []).xyxy.shape) == (2, 0, (0, 4))
    assert pickle.loads(pickle.dumps(boxes)) == eval(repr(boxes), {"Boxes": rf.Boxes}) == boxes
    assert np.array([boxes, boxes]).shape == (2,)
    with pytest.raises(TypeError):
        _xyxy, _labels = boxes
    with pytest.raises(TypeError, match="xyxy"):
        boxes[:, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2, 3, 4], [0]), r"not \(n, 4\)"),
        (([[1, 2, 3, 4, 0]], [0]), r"not \(n, 4\)"),
        (([[1, 2, 3, 4], [1]], [0, 0]), "xyxy must be an array"),
        (([[1, 2, 3, np.nan]], [0]), "NaN"),
        (([[1, 2, 3, 1e300]], [0]), "infinity"),
        (([[1, 2, 3, 4]], [0, 1]), "labels has shape"),
        (([[1, 2, 3, 4]], [0.5]), "whole numbers"),
        (([[1, 2, 3, 4]], ["cat"]), "labels must be an array of numbers"),
        (([[1, 2, 3, 4]], [0], [2]), "difficult must be True or False"),
        (([[1, 2, 3, 4]], [0], None, []), "crowd has shape"),
    ],
)
def test_bad_boxes_are_refused(arguments, message):
    with pytest.raises(rf.ConfigError, match=message):
        rf.Boxes(*arguments)


def test_a_mask_can_always_hold_its_fill():
    for dtype, fill, held in [(bool, 255, "u1"), (bool, 0, bool), ("u1", -100, "i2")]:
        assert rf.Mask(np.ones((2, 2), dtype), fill).array.dtype == held
    for fill in (0.5, np.nan, "none", 2**70):
        with pytest.raises(rf.ConfigError, match="fill"):
            rf.Mask(np.ones((2, 2), np.uint8), fill)
    with pytest.raises(rf.ConfigError, match="height, width"):
        rf.Mask([1, 2])


def assert_patches_stay(steps, seed):
    """Each of three patches lights one channel, and has a box and a channel of a mask."""
    draw = random.Random(seed)
    height, width = draw.randint(24, 60), draw.randint(24, 60)
    pixels, xyxy = np.zeros((height, width, 3), np.uint8), []
    for channel in range(3):
        left, top = draw.randrange(width - 8), draw.randrange(height - 8)
        right, bottom = draw.randint(left + 8, width), draw.randint(top + 8, height)
        pixels[top:bottom, left:right, channel] = 255
        xyxy.append([left, top, right, bottom])
    given = rf.Boxes(xyxy, range(3), [0, 1, 0], [0, 0, 1])
    target = {"boxes": given, "masks": [rf.Mask(pixels > 0, fill=0)]}
    image, target, reach, operations = moved(steps, pixels, target, seed)
    boxes, (mask,) = target["boxes"], target["masks"]
    np.testing.assert_array_equal(mask.array, image > 0)
    assert boxes.difficult.tolist() == (boxes.labels == 1).tolist()
    assert boxes.crowd.tolist() == (boxes.labels == 2).tolist()
    assert (boxes.xyxy[:, 2:] > boxes.xyxy[:, :2]).all()
    assert ((boxes.xyxy >= 0) & (boxes.xyxy <= image.shape[1::-1] * 2)).all()
    for channel in range(3) if "mirrored padding" not in operations else ():
        ys, xs = np.nonzero(image[..., channel])
        if channel not in boxes.labels:
            assert not len(xs) or reach or "dropped" in operations
        elif len(xs):
            (box,) = boxes[boxes.labels == channel].xyxy
            lit = np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
            assert ((lit - box) * (-1, -1, 1, 1) <= reach + 1e-3).all()
            if not reach:  # nothing was resampled, so the box is exact too
                np.testing.assert_array_equal(box, lit)


@each_example
def test_a_patch_stays_inside_its_box_and_under_its_mask(step):
    for seed in range(6):
        assert_patches_stay([step], seed)


def test_a_patch_stays_inside_its_box_and_under_its_mask_through_any_chain():
    usable = [s for s in EXAMPLES if not isinstance(s, (T.Normalize, T.RandomLighting))]
    for seed in range(600):
        draw = random.Random(seed)
        assert_patches_stay(draw.choices(usable, k=draw.randint(2, 7)), seed)


@pytest.mark.parametrize("user_code", [[], [lambda image: image]], ids=["native", "callable"])
def test_a_patch_stays_in_its_box_from_a_jpeg_to_a_batch(user_code):
    pixels = np.zeros((120, 160, 3), np.uint8)
    pixels[32:80, 48:128] = 255
    target = rf.Boxes([[48, 32, 128, 80]], [4]), rf.Mask(pixels[..., 0] // 255, 0)
    steps = [T.RandomZoomOut(side_range=(1, 2)), T.RandomIoUCrop(), *user_code]
    steps += [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.Letterbox(96, fill=0)]
    images, (boxes, masks) = first_batch(Drawn([target] * 40, pixels), steps)
    for image, (box,), mask in zip(images, (each.xyxy for each in boxes), masks, strict=True):
        ys, xs = np.nonzero(image[0] > 0.5)
        np.testing.assert_allclose([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], box, atol=1)
        assert np.mean(mask != (image[0] > 0.5)) < 0.02


def test_boxes_and_masks_follow_the_verbs_of_the_mxnet_front():
    pixels = np.zeros((40, 56, 1), np.uint8)
    pixels[2:22, 4:36] = 255
    target = BOXES[:1], rf.Mask(pixels, fill=0)
    plan = Plan(*pixels.shape)
    plan.carry(target)
    _ops.resize(plan, 80, 112, _ops.BILINEAR, None)
    # A quarter turn that triples the size. OpenCV's pixel centres are whole numbers.
    _ops.warp(plan, 250, 200, (0, -3, 180, 3, 0, 7), _ops.BILINEAR, (0,), None)
    (boxes, mask), lit = plan.target, rendered(pixels, plan) > 127
    ys, xs, _ = np.nonzero(lit)
    assert boxes.xyxy.tolist() == [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]
    assert np.mean(lit != (mask.array > 0)) < 0.001


def test_a_box_that_leaves_goes_with_its_label_and_flags_wherever_it_is_nested():
    @dataclass
    class Scene:
        name: str
        things: list

    boxes = rf.Boxes([[0, 0, 18, 9], [10, 5, 30, 25], [38, 0, 56, 40]], [1, 2, 3], [0, 1, 0])
    target = Scene("a", [boxes, {"more": boxes[::-1], "none": boxes[:0]}])
    (names,), (kept, others) = vars(first_batch(Drawn([target]), [T.CenterCrop(20)])[1]).values()
    assert names == "a"
    assert kept == others["more"] == [rf.Boxes([[0, 0, 12, 15]], [2], [True])]
    assert others["none"] == [rf.Boxes([], [])]
    assert boxes.xyxy[1].tolist() == [10, 5, 30, 25]


@pytest.mark.parametrize("dtype", [bool, "u1", "i2", ">u2", "i4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (7,)])
def test_a_mask_of_any_dtype_follows_pillows_nearest(dtype, channels):
    values = np.random.default_rng(0).integers(0, 30000, (40, 56, *channels))
    array = (values % 2 if dtype is bool else values).astype(dtype)
    steps = [T.Resize((31, 77)), T.RandomRotation((25, 25), expand=True), T.Pad(2)]
    _, mask, _, _ = moved(steps, picture(40, 56), rf.Mask(array, fill=1))
    places = Image.fromarray(np.arange(40 * 56, dtype=np.int32).reshape(40, 56))
    places = places.resize((77, 31), Image.NEAREST).rotate(25, expand=True, fillcolor=-1)
    places = np.pad(places, 2, constant_values=-1)
    expected = array.reshape(-1, *channels)[places]
    expected[places < 0] = 1
    assert mask.array.dtype == dtype
    np.testing.assert_array_equal(mask.array, expected)


def test_palette_indices_stay_what_they_are_after_resizes_and_rotations():
    path = DATA / "awkward" / "06_palette_mask.png"
    source = rf.Images([path] * 12, masks=[path] * 12)
    steps = [
        T.RandomResize(20, 90, "bicubic"),
        T.RandomRotation(40, "bilinear"),
        T.Resize((50, 70)),
    ]
    _, masks = first_batch(source, steps)
    assert (masks.shape, np.unique(masks).tolist()) == ((12, 50, 70), [0, 3, 17, 255])
    _, (mask, *_) = first_batch(source, [T.Resize((75, 31))])
    np.testing.assert_array_equal(mask, Image.open(path).resize((31, 75), Image.NEAREST))


@pytest.mark.parametrize("user_code", [[], [lambda image: image]], ids=["native", "callable"])
@pytest.mark.parametrize(
    "bare",
    [
        np.ones((40, 56)),
        np.ones((2, 40, 56)),
        {"a": np.ones((40, 56, 1))},
        Image.new("P", (56, 40)),
    ],
    ids=["flat", "planes", "nested", "pillow"],
)
def test_a_bare_mask_may_meet_no_geometric_step(bare, user_code):
    first_batch(Drawn([bare]), [*user_code, T.ColorJitter(0.5)])
    with pytest.raises(rf.SampleError, match=r"Wrap it in rf\.Mask"):
        first_batch(Drawn([bare]), [*user_code, T.RandomHorizontalFlip(1)])


def test_a_mask_of_another_size_is_its_samples_error():
    source = Drawn([rf.Mask(np.ones(shape, np.uint8)) for shape in [(40, 56), (56, 40)]])
    with pytest.raises(rf.SampleError, match=r"shape \(56, 40\), but the image is 40 x 56"):
        first_batch(source, [T.RandomHorizontalFlip(0)])


def test_map_gets_moved_copies_and_what_it_returns_moves_on():
    def shrink(image, boxes):
        assert boxes.xyxy[0].tolist() == [8, 4, 72, 44]
        boxes.xyxy /= 2
        boxes.labels += 10
        return image[::2, ::2], (boxes, rf.Mask(image[::2, ::2, 0]))

    steps = [T.Resize((80, 112)), T.Map(shrink), T.RandomHorizontalFlip(1)]
    images, (boxes, masks) = first_batch(Drawn([BOXES] * 2), steps, dtype="uint8")
    assert [(b.xyxy[0].tolist(), b.labels[0]) for b in boxes] == [([20, 2, 52, 22], 10)] * 2
    np.testing.assert_array_equal(masks, images[:, 0])
    assert BOXES.labels[0] == 0


@pytest.mark.parametrize("halve", [lambda x: x[::2], lambda x: x[::2].transpose(2, 0, 1) / 255])
def test_a_plain_callable_may_not_resize_an_image_with_boxes(halve):
    first_batch(Drawn([0]), [halve])
    first_batch(Drawn([BOXES]), [lambda x: x.transpose(2, 0, 1) / 255])
    with pytest.raises(rf.SampleError, match=r"Use T\.Map"):
        first_batch(Drawn([BOXES]), [halve])


@pytest.mark.parametrize("user_code", [[], [lambda image: image]], ids=["native", "callable"])
def test_each_view_has_its_own_boxes(user_code):
    views = T.Views([T.RandomHorizontalFlip(1), *user_code], [T.Resize((20, 28))])
    _, (flipped, halved) = first_batch(Drawn([BOXES[:1]]), [views])
    assert (flipped[0].xyxy.tolist(), halved[0].xyxy.tolist()) == (
        [[20, 2, 52, 22]],
        [[2, 1, 18, 11]],
    )
    assert first_batch(Drawn([np.ones(3)]), [views]).targets.shape == (1, 3)


@pytest.mark.parametrize("mix", [T.MixUp(num_classes=3), T.CutMix(num_classes=3)])
def test_mixing_refuses_boxes_and_masks(mix):
    with pytest.raises(rf.ConfigError, match="cannot take targets with Boxes"):
        rf.Loader(rf.Images([encode(picture(40, 56))], [BOXES]), [mix], batch_size=1)
    with pytest.raises(rf.SampleError, match="or a Mask"):
        first_batch(Drawn([rf.Mask(np.ones((40, 56)))]), [mix])


def test_an_iou_crop_needs_boxes_and_always_ends():
    with pytest.raises(rf.SampleError, match=r"RandomIoUCrop needs rf\.Boxes"):
        first_batch(Drawn([1]), [T.RandomIoUCrop()])
    hopeless = [rf.Boxes([], []), rf.Boxes([[1, 1, 2, 2]], [0])]
    images, boxes = first_batch(Drawn(hopeless), [T.RandomIoUCrop(sampler_options=[0.9])])
    assert (images.shape, boxes) == ((2, 3, 40, 56), hopeless)


def test_zooming_out_costs_only_the_pixels_that_are_kept():
    """The whole canvas would have a million million pixels."""
    zoom = T.RandomZoomOut(fill=9, side_range=(20_000, 20_000), p=1)
    assert plan_of(zoom, (40, 56, 3)).width == 1_120_000
    images, _ = first_batch(Drawn([BOXES]), [zoom, T.RandomCrop(8)], dtype="uint8")
    assert images.tolist() == np.full((1, 3, 8, 8), 9).tolist()


def test_a_letterbox_centres_the_resized_image():
    encoded = encode(picture(40, 56))
    batch = first_batch(rf.Images([encoded], [BOXES[:1]]), [T.Letterbox((33, 28))], dtype="uint8")
    expected = np.full((33, 28, 3), 114, np.uint8)
    expected[6:26] = Image.fromarray(decode(encoded)).resize((28, 20), Image.BILINEAR)
    np.testing.assert_array_equal(batch.images[0].transpose(1, 2, 0), expected)
    assert batch.targets[0].xyxy.tolist() == [[2, 7, 18, 17]]


@pytest.mark.parametrize(
    "steps",
    [
        [],
        T.Letterbox((64, 31), fill=(1, 2, 3)),
        [T.Resize((17, 90)), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)],
        [T.Pad((9, 1, 2, 7)), T.Compose([T.Resize(33), T.Grayscale()]), T.CenterCrop((31, 70))],
    ],
)
def test_boxes_map_back_to_the_stored_image(steps):
    _, (boxes,) = first_batch(Drawn([BOXES]), steps)
    np.testing.assert_allclose(T.to_original(boxes.xyxy, steps, (40, 56)), BOXES.xyxy, atol=1e-4)
    assert T.to_original([[[-99, -99, 999, 999]]], steps, (40, 56)).tolist() == [[[0, 0, 56, 40]]]
    assert T.to_original([], steps, (40, 56)).shape == (0, 4)


@pytest.mark.parametrize(
    "step",
    [T.RandomCrop(8), T.RandomVerticalFlip(0), T.RandomIoUCrop(), T.MixUp(), T.Map(max), np.flipud],
)
def test_what_is_not_fixed_cannot_be_undone(step):
    with pytest.raises(rf.ConfigError, match="cannot be undone"):
        T.to_original(BOXES.xyxy, [step], (40, 56))
