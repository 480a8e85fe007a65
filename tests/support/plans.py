"""Runs steps on arrays, with no loader, and compares the results."""

from types import SimpleNamespace

import numpy as np
import pytest

from recfeed import Boxes
from recfeed import transforms as T
from recfeed._core import _native
from recfeed._core.plan import Plan
from support import reference

FILTERS = ["nearest", "bilinear", "bicubic"]
RESIZE_FILTERS = [*FILTERS, "lanczos", "box", "hamming"]


def rng_of(seed):
    return _native.Rng(_native.key(seed))


def seed_where(test):
    """The first seed whose generator passes the test."""
    return next(seed for seed in range(10**6) if test(rng_of(seed)))


def seed_that_draws(*draws):
    """Each draw is a bound and the whole number below it, or None for any draw."""
    return seed_where(
        lambda rng: all(rng.below(draw[0]) == draw[1] if draw else rng.bits() for draw in draws)
    )


def tilted_corners(seed, scale, height, width):
    """Where `RandomPerspective(scale, p=1)` takes the corners, clockwise from the top left."""
    rng = rng_of(seed)
    rng.random()
    across, down = int(scale * (width // 2)) + 1, int(scale * (height // 2)) + 1
    right, bottom = width - across, height - down
    starts = (0, 0), (right, 0), (right, bottom), (0, bottom)
    return [[x + rng.below(across), y + rng.below(down)] for x, y in starts]


def plan_of(steps, shape, rng=0):
    rng = rng_of(rng) if isinstance(rng, int) else rng
    plan = Plan(*shape)
    steps = steps if isinstance(steps, list) else [steps]
    if any(isinstance(step, T.RandomIoUCrop) for step in steps):
        boxes = Boxes([[0, 0, plan.width, plan.height]], [0])
        plan.carry(boxes)
    for step in steps:
        step.describe(plan, rng)
    return plan


def renderer_for(kernels):
    """Draws like `_native.render_pixels`, with that instruction set."""

    def render_pixels(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("RECFEED_KERNELS", kernels)
            return _native.render_pixels(*arguments)

    return render_pixels


_RENDERERS = list(map(renderer_for, dict.fromkeys(["portable", _native.KERNELS[-1]])))


def render(pixels, numbers, shape, dtype=np.uint8, interleaved=True):
    """As HWC. Every code path of this processor must give the same bytes."""
    results = []
    for renderer in _RENDERERS:
        out = np.empty((1, *(shape if interleaved else np.roll(shape, 1))), dtype)
        status = renderer(np.ascontiguousarray(pixels), numbers, out, 0, interleaved)
        assert status is _native.Status.ok
        results.append(out[0] if interleaved else out[0].transpose(1, 2, 0))
    assert results[0].tobytes() == results[-1].tobytes()
    return results[0]


def rendered(pixels, plan, dtype=None, interleaved=True):
    dtype = dtype or (np.float32 if plan.scaling else np.uint8)
    shape = plan.height, plan.width, plan.channels
    return render(pixels, plan.numbers, shape, dtype, interleaved)


def run(steps, pixels, rng=0):
    """uint8 HWC, or float32 after Normalize."""
    return rendered(pixels, plan_of(steps, pixels.shape, rng))


def assert_within_a_level(got, expected, share=0.005):
    """At most `share` of the values differ, by one level. Colour counts as much as its alpha."""
    assert got.shape == expected.shape
    got, expected = got.astype(int), expected.astype(int)
    error = np.abs(got - expected)
    assert np.count_nonzero(error) <= max(share * error.size, 8)
    if got.shape[2] == 4:
        # Dividing by alpha magnifies the error, and alpha itself may be one level off.
        assert error[..., 3].max() <= 1
        assert (error[..., :3] * np.minimum(got, expected)[..., 3:]).max() <= 3 * 255
    else:
        assert error.max() <= 1


def is_exact(name, arguments):
    if name in ("affine", "perspective"):
        return _native.Filter(arguments[2]).name == "nearest"
    return name != "gaussian_blur" and not name.startswith("tensor_")


def _checked_branch(pixels, numbers):
    height, width, channels = pixels.shape
    branch = SimpleNamespace(numbers=numbers, height=height, width=width, channels=channels)
    assert_follows_reference(pixels, branch)
    return render(pixels, numbers, pixels.shape)


def assert_follows_reference(pixels, plan):
    """Each operation on the core's own image so far, since a later one may magnify an error."""
    image = pixels
    numbers = plan.numbers
    for name, arguments, end in reference.operations(numbers):
        if name == "normalize":
            rest = [*numbers[:1], image.shape[2], *numbers[end - len(arguments) - 1 :]]
            expected = reference.render(image, rest)
            np.testing.assert_allclose(rendered(pixels, plan), expected, rtol=1e-5, atol=1e-5)
            return
        if name == "mixture":
            expected = reference._mixture(image, *arguments, render=_checked_branch)
        else:
            expected = reference.apply(image, name, arguments)
        image = render(pixels, numbers[:end], expected.shape)
        if is_exact(name, arguments):
            np.testing.assert_array_equal(image, expected, err_msg=f"{name}{arguments}")
        else:
            # A shift of a fifth of a pixel makes a fifth of the results whole numbers, and any
            # rounding error, Pillow's too, decides which way those are truncated.
            assert_within_a_level(image, expected, share=0.5 if "tensor_" in name else 0.2)
    assert image.shape == (plan.height, plan.width, plan.channels)
