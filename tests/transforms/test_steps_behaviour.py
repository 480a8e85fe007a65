"""What single steps promise beyond the pixels of their originals."""

import itertools
from collections import Counter
from statistics import NormalDist

import numpy as np
import pytest
from support import encode, load_all, picture, reference
from support.plans import FILTERS, assert_follows_reference, plan_of, rendered, run

import recfeed as rf
from recfeed import transforms as T
from recfeed._core import _native
from recfeed._core.plan import Plan
from recfeed.transforms._step import ImageSpec

NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)


def source(mode="RGB"):
    return rf.Images([encode(picture(24, 40, seed)) for seed in range(8)], mode=mode)


def every_colour():
    """4096 x 4096, in strips."""
    for first in range(0, 2**24, 2**20):
        codes = np.arange(first, first + 2**20, dtype="<u4")
        yield codes.view(np.uint8).reshape(256, 4096, 4)[..., :3]


@pytest.mark.parametrize("step", [T.ColorJitter(hue=(0.17, 0.17)), T.Grayscale()], ids=repr)
def test_every_colour_comes_out_as_in_pillow(step):
    for pixels in every_colour():
        plan = plan_of(step, pixels.shape)
        assert np.array_equal(rendered(pixels, plan), reference.render(pixels, plan.numbers))


@pytest.mark.parametrize("level", [0, 1, 127, 255])
def test_a_flat_image_keeps_its_level(level):
    pixels = np.full((33, 47, 3), level, np.uint8)
    steps = [T.RandomAffine(180, None, (0.5, 2), 30, name, level) for name in FILTERS]
    steps += [T.RandomPerspective(p=1, fill=level), T.GaussianBlur(9), T.RandomEqualize(1)]
    steps += [T.RandomAutocontrast(1), T.RandomAdjustSharpness(3, 1), T.ColorJitter(0, 1, 1, 0.5)]
    for seed in range(5):
        np.testing.assert_array_equal(run(steps, pixels, seed), pixels)


def test_a_warp_or_a_blur_asks_for_no_more_than_it_needs():
    """All of the padded image would take 12 GB."""
    pixels = picture(40, 40)
    steps = [T.RandomRotation((90, 90), "bicubic", center=(32_020, 32_020)), T.GaussianBlur(1)]
    got = run([T.Pad(32_000), *steps, T.CenterCrop(40)], pixels)
    np.testing.assert_array_equal(got, np.rot90(pixels))


@pytest.mark.parametrize("name", FILTERS)
def test_the_longest_side_can_be_warped(name):
    pixels = picture(3, _native.MAX_WARP_SIDE)
    step = T.RandomAffine((0.001, 0.001), interpolation=name)
    for image in (pixels, pixels.transpose(1, 0, 2)):
        assert_follows_reference(image, plan_of(step, image.shape))


def test_a_thin_image_cannot_take_all_memory():
    """Contrast needs all of 224 x 13,440,000 pixels, where the crop alone would not."""
    thin = rf.Images([encode(picture(1, 60_000))])
    assert len(load_all(thin, [T.Resize(224), T.CenterCrop(224)])) == 1
    with pytest.raises(rf.SampleError, match="limit of 268,435,456 pixels"):
        load_all(thin, [T.Resize(224), T.ColorJitter(contrast=0.5), T.CenterCrop(224)])


def test_a_longer_side_is_the_samples_error():
    with pytest.raises(rf.SampleError, match="limit for a side is 65,500"):
        load_all(source(), [T.Resize((1, 65_501)), T.RandomRotation(5)])


@pytest.mark.parametrize("name", FILTERS)
def test_a_warp_that_flattens_the_image_still_follows_pillow(name):
    pixels = picture(20, 30)
    for options in ({"shear": (90, 90, 90, 90)}, {"scale": (1e-9, 1e-9)}, {"center": (1e9, -1e9)}):
        step = T.RandomAffine((10, 10), interpolation=name, fill=9, **options)
        np.testing.assert_array_equal(run(step, pixels), np.full_like(pixels, 9))


def test_lighting_moves_colours_along_the_principal_components():
    directions = [
        [-0.5675, 0.7192, 0.4009],
        [-0.5808, -0.0045, -0.8140],
        [-0.5836, -0.6948, 0.4203],
    ]
    grey = np.full((1, 1, 3), 128, np.uint8)
    shifts = (
        np.array([run(T.RandomLighting(0.8), grey, seed)[0, 0] for seed in range(3000)]) - 128.0
    )
    shifts += 0.5  # what truncation takes on average
    along = shifts @ np.array(directions)
    truncation = 1 / 12
    expected = np.sqrt((0.8 * np.array([55.46, 4.794, 1.148])) ** 2 + truncation)
    np.testing.assert_allclose(along.std(0), expected, rtol=0.05)
    assert np.abs(along.mean(0) / expected).max() < 0.07
    assert np.abs(np.corrcoef(along.T) - np.eye(3)).max() < 0.07


def test_lighting_on_an_image_that_a_branch_made_grey_is_the_samples_error():
    with pytest.raises(rf.SampleError, match="RandomLighting needs colour"):
        load_all(source(), [T.RandomApply([T.Grayscale()], 0.99), T.RandomLighting(0.1)])


def erased(steps, pixels, seed=0):
    """The result, and where it differs from that of the steps other than erasing."""
    got = run(steps, pixels, seed)
    plain = run([step for step in steps if not isinstance(step, T.RandomErasing)], pixels, seed)
    rows, columns = np.nonzero((got != plain).any(2))
    return got[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def test_erasing_after_normalize_writes_the_value_itself():
    patch = erased([NORMALIZE, T.RandomErasing(1, value=(0, -7.25, 0.1))], picture(40, 50))
    assert (patch == np.float32([0, -7.25, 0.1])).all()


def test_erasing_before_normalize_writes_levels():
    steps = [T.RandomErasing(1, value=(0, 51, 255)), T.Normalize(0.2, 0.5)]
    patch = erased(steps, picture(40, 50))
    np.testing.assert_allclose(patch, np.broadcast_to([-0.4, 0, 1.6], patch.shape), atol=1e-6)


def test_steps_after_erasing_apply_to_the_erased_values_too():
    pixels, first = picture(40, 50), [NORMALIZE, T.RandomErasing(1, value="random")]
    then = [T.RandomHorizontalFlip(1), T.Normalize((1, 2, 3), 0.5), T.RandomVerticalFlip(1)]
    expected = (run(first, pixels)[::-1, ::-1] - [1, 2, 3]) / 0.5
    np.testing.assert_allclose(run(first + then, pixels), expected, atol=1e-5)


def test_the_noise_is_standard_normal_and_independent():
    steps = [NORMALIZE, T.RandomErasing(1, (0.8, 0.8), (1, 1), "random")]
    patch, other = (erased(steps, picture(400, 400), seed) for seed in (0, 1))
    shares = [0.001, 0.02, 0.16, 0.3, 0.5, 0.7, 0.84, 0.98, 0.999]
    expected = [NormalDist().inv_cdf(share) for share in shares]
    np.testing.assert_allclose(np.quantile(patch, shares), expected, rtol=0.01, atol=0.01)
    assert abs(patch.std() - 1) < 0.005
    for neighbours in (other, *(np.roll(patch, 1, axis) for axis in range(3))):
        assert abs((patch * neighbours).mean()) < 0.007


@pytest.mark.parametrize("interleaved", [False, True])
def test_erased_values_are_the_same_in_every_layout_and_dtype(interleaved):
    pixels = picture(37, 48)
    steps = [NORMALIZE, T.RandomErasing(1, value="random"), T.RandomErasing(1, value=0.3)]
    plan = plan_of(steps, pixels.shape)
    expected = rendered(pixels, plan)
    for dtype in (np.float32, np.float16):
        got = rendered(pixels, plan, dtype, interleaved)
        np.testing.assert_array_equal(got, expected.astype(dtype))
    bfloats = rendered(pixels, plan, np.int16, interleaved).astype(np.int32) << 16
    np.testing.assert_allclose(bfloats.view(np.float32), expected, rtol=2**-8)


@pytest.mark.parametrize("value", [0.5, -1, 256])
def test_erasing_levels_with_what_is_no_level_is_refused(value):
    step = T.RandomErasing(1, value=value)
    with pytest.raises(rf.ConfigError, match="move it after Normalize"):
        rf.Loader(source(), [step, NORMALIZE], batch_size=1)
    with pytest.raises(rf.SampleError, match="move it after Normalize"):
        load_all(source(), [T.RandomApply([NORMALIZE], 0.01), step], dtype="float32")


def test_the_core_refuses_to_move_erased_values():
    plan = Plan(4, 4, 1)
    plan.add(_native.Op.normalize.value, 1, 0, _native.Op.overwrite.value, 0, 0, 2, 2, 0, 5)
    plan.crop(1, 1, 3, 3)
    pixels, out = np.zeros((4, 4, 1), np.uint8), np.empty((1, 3, 3, 1), np.float32)
    status = _native.render_pixels(pixels, plan.numbers, out, 0, True)
    assert status is _native.Status.bad_plan


@pytest.mark.parametrize(
    "step",
    [
        T.RandomRotation(5, fill=(1, 2, 3)),
        T.RandomErasing(value=(1, 2, 3)),
        T.RandAugment(fill=(1, 2, 3)),
        T.RandAugment.from_timm("rand", fill=(1, 2, 3)),
        T.RandomChoice([T.RandomInvert(), T.Compose([T.RandomPerspective(fill=(1, 2, 3))])]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_values_for_each_channel_must_suit_the_images(step):
    assert len(load_all(source(), [step])) == 8
    for images, steps in ((source("RGBA"), [step]), (source(), [T.Grayscale(), step])):
        with pytest.raises(rf.ConfigError, match="has 3 values"):
            rf.Loader(images, steps, batch_size=1)


GREY, COLOUR, FLIP = T.Grayscale(), T.Grayscale(3), T.RandomHorizontalFlip()


@pytest.mark.parametrize(
    ("step", "channels", "normalized"),
    [
        (T.Compose([GREY, COLOUR]), 3, False),
        (T.RandomApply([GREY]), None, False),
        (T.RandomApply([GREY], 1), 1, False),
        (T.RandomApply([GREY, COLOUR]), 3, False),
        (T.RandomApply([NORMALIZE]), 3, True),
        (T.RandomChoice([GREY, FLIP]), None, False),
        (T.RandomChoice([GREY, T.Compose([FLIP, GREY])]), 1, False),
        (T.RandomChoice([NORMALIZE, T.RandomInvert()]), 3, True),
        (T.RandomOrder([FLIP, GREY]), 1, False),
        (T.RandomOrder([GREY, COLOUR]), None, False),
        (T.RandomOrder([FLIP, NORMALIZE]), 3, True),
        (T.Compose([np.flipud]), None, False),
    ],
)
def test_a_container_knows_what_all_its_branches_give(step, channels, normalized):
    flow = ImageSpec(3).after(step)
    assert (flow.channels, flow.normalized) == (channels, normalized)


@pytest.mark.parametrize(
    "members", [[T.RandomInvert(), NORMALIZE], [T.RandomLighting(0.1), GREY], [NORMALIZE, GREY]]
)
def test_every_order_must_work(members):
    with pytest.raises(rf.ConfigError):
        rf.Loader(source(), [T.RandomOrder(members)], batch_size=1)


def picks(container, draws=3000):
    """How often each run of members is applied, with `Pad(n)` as member n."""
    plans = (plan_of(container, (1, 1, 1), seed) for seed in range(draws))
    runs = Counter(
        tuple(
            arguments[0]
            for name, arguments, _ in reference.operations(plan.numbers)
            if name == "pad"
        )
        for plan in plans
    )
    return {run: count / draws for run, count in runs.items()}


def test_containers_pick_with_the_stated_chances():
    pads = [T.Pad(n) for n in (1, 2, 3)]
    for container, expected in [
        (T.Compose(pads), {(1, 2, 3): 1}),
        (T.RandomApply(pads, 0.2), {(1, 2, 3): 0.2, (): 0.8}),
        (T.RandomChoice(pads), {(n,): 1 / 3 for n in (1, 2, 3)}),
        (T.RandomChoice(pads, [0, 3, 1]), {(2,): 0.75, (3,): 0.25}),
        (T.RandomChoice(pads, [1, 1, 0]), {(1,): 0.5, (2,): 0.5}),
        (T.RandomOrder(pads), dict.fromkeys(itertools.permutations((1, 2, 3)), 1 / 6)),
    ]:
        assert picks(container) == pytest.approx(expected, abs=0.025)


def test_a_callable_in_a_container_runs_between_native_steps():
    mixed = T.RandomApply([T.RandomInvert(1), np.flipud, T.Pad((1, 2))], 1)
    native = [T.RandomInvert(1), T.RandomVerticalFlip(1), T.Pad((1, 2))]
    np.testing.assert_array_equal(load_all(source(), [mixed]), load_all(source(), native))


def test_a_container_keeps_its_own_copy_of_its_arguments():
    members = [FLIP, GREY]
    choice = T.RandomChoice(members, [3, 1])
    members.clear()
    assert (choice.transforms, choice.p) == ((FLIP, GREY), (0.75, 0.25))


def test_nesting_and_size_are_limited():
    step = FLIP
    for _ in range(16):
        step = T.RandomOrder([step])
    assert len(load_all(source(), [step])) == 8
    with pytest.raises(rf.ConfigError, match="more than 16 deep"):
        T.Compose([step])
    with pytest.raises(rf.ConfigError, match="more than 10,000 steps"):
        T.Compose([T.Compose([FLIP] * 5000)] * 5000)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("rand-m9.5", "m=9.5 must be a whole number"),
        ("rand-p2", "p=2 must be a number from 0 to 1"),
        ("rand-m9-m8", "m is given twice"),
        ("rand-inc", "'inc' is not a key and its value"),
        ("rand-w0", "The keys are: m, n, p, mstd, mmax, inc, t"),
        ("rand-tweight", "Did you mean 'weights'"),
        ("rand-t3aw-n15", "without replacement"),
        ("original-mstd0.5", "AutoAugment"),
    ],
)
def test_a_string_that_timm_would_misread_or_refuse_is_refused(config, message):
    with pytest.raises(rf.ConfigError, match=message):
        T.RandAugment.from_timm(config)


def test_timms_string_in_the_wrong_place_names_the_right_one():
    with pytest.raises(rf.ConfigError, match=r"RandAugment.from_timm\('rand-m9'\)"):
        T.RandAugment("rand-m9")
