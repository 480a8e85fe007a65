"""What holds for every per-sample step, and for chains of them."""

import dataclasses
import inspect
import math
import pickle
import random

import numpy as np
import pytest
from support import encode, load_all, picture, reference
from support.mxnet_reference import VERBS as MXNET_VERBS
from support.plans import FILTERS, assert_follows_reference, plan_of, run

import recfeed as rf
from recfeed import transforms as T
from recfeed._core import _native
from recfeed.transforms._step import Step

MEMBERS = [T.RandomVerticalFlip(), T.ColorJitter(0.5), T.Pad((1, 0, 0, 2))]
BAD_MEMBERS = [[], [1], [T.Resize], T.Resize(3), {T.Resize(3)}]
BAD_P = [-0.1, 1.1]
BAD_FILL = [-1, 256, (1, 2), {"image": 0}]
BAD_FILTER = ["lanczos", "cubic", 7]
WARPING = {"fill": BAD_FILL, "interpolation": BAD_FILTER}

# For each step: its required arguments, other sets of arguments, and values that it must refuse.
STEPS = {
    T.Resize: (
        {"size": 20},
        [{"size": (9, 41), "interpolation": name} for name in [*FILTERS, "random"]]
        + [{"max_size": 23}, {"size": None, "max_size": 17}],
        {"size": [0, 2.5, (1, 2, 3), None], "max_size": [20], "antialias": [False]},
    ),
    T.RandomResizedCrop: (
        {"size": (17, 35)},
        [{"scale": (0.5, 3), "ratio": (0.2, 0.3), "interpolation": "bicubic"}],
        {"scale": [(1, 0.5), 0.5], "ratio": [(0, 1)], "interpolation": BAD_FILTER},
    ),
    T.CenterCrop: ({"size": (12, 7)}, [{"size": 45}], {"size": [0, -3]}),
    T.RandomCrop: (
        {"size": 1},
        [{"size": (11, 30), "padding": 3, "pad_if_needed": True, "padding_mode": "reflect"}],
        {"padding": [(1, 2, 3)], "padding_mode": ["wrap"], "fill": BAD_FILL},
    ),
    T.Pad: (
        {"padding": (1, 2, 3, 4)},
        [{"fill": 99}, *({"padding_mode": mode} for mode in ("edge", "reflect", "symmetric"))],
        {"padding": [1.5, (1, 2, 3)], "fill": BAD_FILL},
    ),
    T.RandomHorizontalFlip: ({}, [{"p": 1}], {"p": BAD_P}),
    T.RandomVerticalFlip: ({}, [{"p": 1}], {"p": BAD_P}),
    T.RandomResize: (
        {"min_size": 9, "max_size": 30},
        [{"interpolation": "nearest"}],
        {"min_size": [0, 30], "max_size": [9, None], "interpolation": BAD_FILTER},
    ),
    T.RandomShortestSize: (
        {"min_size": (8, 21)},
        [{"min_size": 30, "max_size": 33, "interpolation": "bicubic"}],
        {"min_size": [0, (), (3, 2.5)], "max_size": [0], "antialias": [False]},
    ),
    T.ScaleJitter: (
        {"target_size": (40, 24)},
        [{"scale_range": (0, 0.5)}],
        {"target_size": [0, (1, 2, 3)], "scale_range": [(2, 1), (-1, 1)]},
    ),
    T.Letterbox: ({"size": (33, 24)}, [{"size": 50, "fill": 0}], {"size": [0], **WARPING}),
    T.RandomZoomOut: (
        {},
        [{"fill": 120, "side_range": (1.2, 1.5), "p": 1}],
        {"fill": BAD_FILL, "side_range": [(0.5, 2), (3, 2)], "p": BAD_P},
    ),
    T.RandomIoUCrop: (
        {},
        [
            {"sampler_options": [0], "min_scale": 0, "min_aspect_ratio": 0},
            {"sampler_options": 0.99},
        ],
        {
            **dict.fromkeys(["min_scale", "max_scale"], BAD_P),
            "min_aspect_ratio": [3],
            "max_aspect_ratio": [0.1],
            "sampler_options": [[], [-1]],
            "trials": [0],
        },
    ),
    T.RandomPhotometricDistort: (
        {},
        [{"p": 1, "hue": (0, 0.5)}],
        {"brightness": [0.1, (2, 1)], "contrast": [(-1, 1)], "hue": [(0, 0.6)], "p": BAD_P},
    ),
    T.Normalize: ({"mean": 0.4, "std": 0.2}, [], {"std": [0], "mean": [(1, 2)]}),
    T.RandomRotation: (
        {"degrees": 180},
        [{"interpolation": name, "expand": True, "fill": 200} for name in FILTERS]
        + [{"center": (3, 4.5), "interpolation": "random"}, {"degrees": (90, 90), "expand": True}],
        {"degrees": [-1, (3, 2), (1, 2, 3)], "center": [1], "expand": [2], **WARPING},
    ),
    T.RandomAffine: (
        {"degrees": 30},
        [
            {"translate": (0.3, 0.1), "scale": (0.3, 2), "shear": 20, "interpolation": name}
            for name in FILTERS
        ]
        + [{"degrees": 0, "scale": (0.5, 2), "translate": (1, 1), "fill": 7}]
        + [{"shear": (-5, 5, 10, 40), "center": (0, 0)}],
        {
            "translate": [0.1, (0, 2)],
            "scale": [(0, 1), (2, 1)],
            "shear": [-1, (1, 2, 3), (0, 0, 2, 1)],
            **WARPING,
        },
    ),
    T.RandomPerspective: (
        {},
        [{"distortion_scale": 1, "p": 1, "interpolation": name, "fill": 50} for name in FILTERS],
        {"distortion_scale": BAD_P, "p": BAD_P, **WARPING},
    ),
    T.ColorJitter: (
        {},
        [{"brightness": 0.8, "contrast": 2, "saturation": (0, 3), "hue": 0.5}],
        {"brightness": [-1, (2, 1), (-1, 1), 1e9], "hue": [0.6, (-0.6, 0)]},
    ),
    T.Grayscale: ({}, [{"num_output_channels": 3}], {"num_output_channels": [0, 2, 4]}),
    T.RandomGrayscale: ({}, [{"p": 1}], {"p": BAD_P}),
    T.RandomLighting: ({"alpha": 0.2}, [{"alpha": 50}], {"alpha": [-1]}),
    T.GaussianBlur: (
        {"kernel_size": 5},
        [{"kernel_size": (23, 1), "sigma": 4}, {"kernel_size": (3, 101), "sigma": (9, 30)}],
        {"kernel_size": [4, (3, 2), -1, 1003], "sigma": [0, (2, 1)]},
    ),
    T.RandomSolarize: ({"threshold": 99.5}, [{"p": 1}], {"threshold": [-1, 257], "p": BAD_P}),
    T.RandomPosterize: ({"bits": 3}, [{"bits": 0}, {"bits": 8}], {"bits": [-1, 9, 2.5]}),
    T.RandomEqualize: ({}, [{"p": 1}], {"p": BAD_P}),
    T.RandomAutocontrast: ({}, [{"p": 1}], {"p": BAD_P}),
    T.RandomInvert: ({}, [{"p": 1}], {"p": BAD_P}),
    T.RandomAdjustSharpness: (
        {"sharpness_factor": 2.5},
        [{"sharpness_factor": 0, "p": 1}],
        {"sharpness_factor": [-1]},
    ),
    T.RandomErasing: (
        {},
        [{"p": 1, "value": "random"}, {"p": 1, "value": 77, "scale": (0, 1)}],
        {"scale": [(0, 2)], "ratio": [(0, 1), (2, 1)], "value": ["noise", (1, 2)], "p": BAD_P},
    ),
    T.Compose: ({"transforms": MEMBERS}, [], {"transforms": BAD_MEMBERS}),
    T.RandomApply: ({"transforms": MEMBERS}, [], {"transforms": BAD_MEMBERS, "p": BAD_P}),
    T.RandomOrder: ({"transforms": MEMBERS}, [], {"transforms": BAD_MEMBERS}),
    T.RandomChoice: (
        {"transforms": MEMBERS},
        [{"p": (1, 0, 3)}],
        {"transforms": BAD_MEMBERS, "p": [0.5, (1, 1), (0, 0, 0), (1, -1, 1)]},
    ),
    T.RandAugment: (
        {},
        [{"num_ops": 6, "magnitude": 30, "interpolation": "bilinear", "fill": 128}],
        {"num_ops": [-1, 10**6], "magnitude": [-1, 31], "num_magnitude_bins": [1], **WARPING},
    ),
    T.TrivialAugmentWide: (
        {},
        [{"num_magnitude_bins": 4, "interpolation": "bicubic"}],
        {"num_magnitude_bins": [1], **WARPING},
    ),
    T.RandAugment.from_timm: (
        {"config": "rand-m9-mstd0.5-inc1"},
        [{"config": f"rand-n3-p1-{rest}"} for rest in ("m7", "t3a-mstd101", "t3aw", "tweights")]
        + [{"config": "rand-m1000-mmax1000-n5-inc1"}, {"config": "rand-m40-mmax40-n5"}],
        {"config": [None, "", "v0", "augmix-m5", "rand-m9-", "rand-w0"], **WARPING},
    ),
}
# These work on whole batches or run the user's code, and have tests of their own.
OTHER_MODULES = ("_user", "_mix", "_views", "_torchvision")

EXAMPLES = [
    make(**{**required, **more})
    for make, (required, others, _) in STEPS.items()
    for more in [{}, *others]
]

each_kind = pytest.mark.parametrize("make", STEPS, ids=lambda make: make.__name__)
each_example = pytest.mark.parametrize("step", EXAMPLES, ids=lambda step: type(step).__name__)


def suits(step, channels):
    return channels > 1 or not isinstance(step, T.RandomLighting)


def with_boxes(encoded, **options):
    return rf.Images(encoded, [rf.Boxes([[4, 2, 36, 22]], [0])] * len(encoded), **options)


def test_every_exported_step_is_listed_here():
    exported = [getattr(T, name) for name in T.__all__]
    steps = {kind for kind in exported if isinstance(kind, type) and issubclass(kind, Step)}
    built_in = {kind for kind in steps if not kind.__module__.endswith(OTHER_MODULES)}
    assert built_in == set(STEPS) - {T.RandAugment.from_timm}


def test_the_examples_use_every_verb_of_the_reference_and_the_core():
    chains = [*EXAMPLES, [T.Normalize(0, 1), T.RandomErasing(1)]]
    plans = [plan_of(chain, (30, 40, 3), seed) for chain in chains for seed in range(12)]
    used = {name for plan in plans for name, _, _ in reference.verbs(plan.numbers)}
    assert used == set(reference.ARGUMENTS) == {verb.name for verb in _native.Op} - MXNET_VERBS


@each_example
def test_a_step_is_a_value(step):
    copies = [
        pickle.loads(pickle.dumps(step)),
        dataclasses.replace(step),
        eval(repr(step), vars(T)),
    ]
    for copy in copies:
        assert copy == step
        assert hash(copy) == hash(step)
        for seed in range(4):
            assert (
                plan_of(copy, (30, 40, 3), seed).numbers == plan_of(step, (30, 40, 3), seed).numbers
            )
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(step, dataclasses.fields(step)[0].name, None)


@each_example
def test_a_step_draws_from_its_generator_alone(step):
    def plans(global_seed):
        random.seed(global_seed)
        np.random.seed(global_seed)
        return [plan_of(step, (30, 40, 3), seed).numbers for seed in range(20)]

    assert plans(1) == plans(2)


@each_kind
def test_a_misspelt_argument_is_named(make):
    name = list(inspect.signature(make).parameters)[-1]
    with pytest.raises(rf.ConfigError, match=f"Did you mean '{name}'"):
        make(**STEPS[make][0], **{name + name[-1]: 1})


@each_kind
def test_a_bad_argument_is_refused_by_name(make):
    required, _, bad = STEPS[make]
    for name in inspect.signature(make).parameters:
        for value in [*bad.get(name, []), "many", math.nan, math.inf, object(), [[1, 2]], 1j]:
            with pytest.raises(rf.ConfigError, match=None if name == "transforms" else name):
                make(**{**required, name: value})


@each_example
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_step_follows_the_reference_at_any_size(step, channels):
    sizes = [(1, 1), (1, 9), (7, 1), (2, 2), (3, 3), (31, 32), (40, 65), (19, 270)]
    for seed, size in enumerate(sizes if suits(step, channels) else []):
        pixels = picture(*size, seed, channels)
        assert_follows_reference(pixels, plan_of(step, pixels.shape, seed))


@each_example
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_a_loader_takes_the_step_in_every_mode(step, mode):
    source = with_boxes([encode(picture(24, 40, seed)) for seed in range(3)], mode=mode)
    if not suits(step, len(mode)):
        with pytest.raises(rf.ConfigError, match="needs colour"):
            rf.Loader(source, [step], batch_size=1)
        return
    alone, threaded = (load_all(source, [step], dtype="float32", workers=n) for n in (0, 2))
    assert len(alone) == 3
    for first, second in zip(alone, threaded, strict=True):
        np.testing.assert_array_equal(first, second)


@each_example
def test_only_a_step_that_means_the_same_may_follow_normalize(step):
    source, steps = rf.Images([encode(picture(24, 40))]), [T.Normalize(0.5, 0.25), step]
    if isinstance(
        step, (T.Normalize, T.RandomErasing, T.RandomHorizontalFlip, T.RandomVerticalFlip)
    ):
        pixels = picture(24, 40)
        for seed in range(4):
            assert_follows_reference(pixels, plan_of(steps, pixels.shape, seed))
        assert len(load_all(source, steps, dtype="float32")) == 1
    else:
        with pytest.raises(rf.ConfigError, match="before Normalize"):
            rf.Loader(source, steps, batch_size=1)


def random_chain(draw):
    usable = [s for s in EXAMPLES if not isinstance(s, (T.Normalize, T.RandomLighting))]
    chain = draw.choices(usable, k=draw.randint(2, 6))
    if draw.random() < 0.5:  # so that earlier steps are asked for only a part
        chain.append(T.RandomCrop((draw.randint(1, 20), draw.randint(1, 20)), pad_if_needed=True))
    if draw.random() < 0.4:
        late = [T.RandomErasing(1, value=v) for v in ("random", -1.5)]
        late += [T.RandomHorizontalFlip(1), T.RandomVerticalFlip(1), T.Normalize(-0.3, 2)]
        chain += [T.Normalize(0.45, 0.22), *draw.choices(late, k=draw.randint(0, 4))]
    return chain


@pytest.mark.parametrize("seeds", range(0, 1000, 100))
def test_random_chains_follow_the_reference_with_equal_bytes_on_every_path(seeds):
    for seed in range(seeds, seeds + 100):
        draw = random.Random(seed)
        pixels = picture(draw.randint(1, 70), draw.randint(1, 90), seed, draw.choice([1, 3, 3, 4]))
        assert_follows_reference(pixels, plan_of(random_chain(draw), pixels.shape, seed))


def test_random_chains_give_the_same_from_a_jpeg_as_from_its_pixels(kernels):
    """The decoder is asked for only the region that the chain needs."""
    jpegs = [encode(picture(90, 130, seed), quality=90) for seed in range(3)]
    pngs = [encode(rf.Images(jpegs)[i][0], "PNG") for i in range(3)]
    for seed in range(60):
        chain = random_chain(random.Random(seed))
        got, expected = (
            load_all(with_boxes(each), chain, dtype="float32") for each in (jpegs, pngs)
        )
        for first, second in zip(got, expected, strict=True):
            np.testing.assert_array_equal(first, second)


def test_the_callers_pixels_are_left_alone():
    pixels = picture(20, 30)
    run([T.RandomInvert(1), T.RandomErasing(1)], pixels)
    np.testing.assert_array_equal(pixels, picture(20, 30))
