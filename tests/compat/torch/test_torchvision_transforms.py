"""Real torchvision transforms as the steps of `rf.Loader`."""

import numpy as np
import pytest
from PIL import Image
from support import PILLOW_IS_EXACT, assert_same_batches, decode, jpegs

import recfeed as rf
from recfeed import transforms as T

torch = pytest.importorskip("torch", reason="needs PyTorch")
torchvision = pytest.importorskip("torchvision", reason="needs torchvision")

import torchvision.transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork", "ignore:.*ToTensor.*deprecated", "ignore:.*[Aa]nti-?alias"
)

IMAGES = jpegs(4)
SOURCE = rf.Images(IMAGES, range(4))
STATS = {"mean": T.IMAGENET_MEAN, "std": T.IMAGENET_STD}
LEVEL = 1 / 255 / 0.224


def load(steps, **options):
    loader = rf.Loader(
        SOURCE, steps, **{"batch_size": 4, "workers": 0, "output": "torch", **options}
    )
    places = [
        line.split(None, 1)[1].split(":")[0]
        for line in loader.explain().splitlines()
        if line.startswith("step")
    ]
    return next(iter(loader)), places


def by_torchvision(transform):
    return torch.utils.data.default_collate(
        [transform(Image.fromarray(decode(image))) for image in IMAGES]
    )


ARGUMENTS = {
    "Resize": {"size": 30, "interpolation": v1.InterpolationMode.BICUBIC, "max_size": 35},
    "RandomResizedCrop": {"size": (20, 24), "scale": (0.3, 0.9), "ratio": (0.5, 1.1)},
    "RandomCrop": {"size": 50, "padding": (1, 2, 3, 4), "pad_if_needed": True, "fill": 9},
    "CenterCrop": {"size": (50, 20)},
    "Pad": {"padding": (1, 5), "padding_mode": "reflect"},
    "RandomHorizontalFlip": {"p": 0.4},
    "RandomVerticalFlip": {"p": 0.6},
    "RandomRotation": {"degrees": (5, 50), "center": (3, 9), "fill": (1, 2, 3)},
    "RandomAffine": {
        "degrees": 9,
        "translate": (0.1, 0.3),
        "scale": (0.8, 1.1),
        "shear": (1, 9, 2, 8),
    },
    "RandomPerspective": {"distortion_scale": 0.3, "p": 0.9, "fill": 7},
    "ColorJitter": {"brightness": 0.4, "contrast": (0.5, 0.9), "hue": 0.1},
    "Grayscale": {"num_output_channels": 3},
    "RandomGrayscale": {"p": 0.5},
    "GaussianBlur": {"kernel_size": (3, 7), "sigma": (0.5, 1.5)},
    "RandomSolarize": {"threshold": 100, "p": 0.7},
    "RandomPosterize": {"bits": 3, "p": 0.7},
    "RandomEqualize": {"p": 0.7},
    "RandomAutocontrast": {"p": 0.7},
    "RandomInvert": {"p": 0.7},
    "RandomAdjustSharpness": {"sharpness_factor": 2.5, "p": 0.7},
    "RandAugment": {"num_ops": 3, "magnitude": 5, "num_magnitude_bins": 11},
    "TrivialAugmentWide": {"interpolation": v1.InterpolationMode.BILINEAR, "fill": [5, 6, 7]},
}


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize("name", ARGUMENTS)
def test_each_transform_becomes_the_step_with_its_arguments(module, name):
    got, places = load(module.Compose([getattr(module, name)(**ARGUMENTS[name])]))
    assert places == ["native"]
    assert_same_batches([got], [load(getattr(T, name)(**ARGUMENTS[name]))[0]])


@pytest.mark.parametrize("module", [v1, v2])
def test_containers_and_erasing_become_steps_too(module):
    def chain(m, *conversion):
        jitter, grey = m.ColorJitter(0.5), m.RandomGrayscale(0.5)
        return m.Compose(
            [
                m.RandomApply([jitter, m.Compose([grey])], p=0.7),
                m.RandomChoice([jitter, grey], p=[1, 3]),
                m.RandomOrder([jitter, grey]),
                *conversion,
                m.Normalize(**STATS),
                m.RandomErasing(p=0.9, value="random"),
            ]
        )

    got, places = load(chain(module, module.ToTensor()))
    assert places == ["native"] * 5
    assert_same_batches([got], [load(chain(T))[0]])


class Inverted(v1.CenterCrop):
    def forward(self, image):
        assert isinstance(image, Image.Image)
        return super().forward(image).point(lambda level: 255 - level)


class HalfTensor(v1.ToTensor):
    def __call__(self, image):
        return super().__call__(image) / 2


def needs(kind, dtype=None):
    def check(value):
        assert type(value) is kind
        assert dtype is None or value.dtype == dtype
        return value

    return v1.Lambda(check)


N, U = "native", "user code"
FLOATS, NORMALIZE = v2.ToDtype(torch.float32, scale=True), v1.Normalize(**STATS)
CHAINS = {
    "classic": ([v1.Resize(30), v1.CenterCrop(24), v1.ToTensor(), NORMALIZE], [N, N, N], 0),
    "tensors first": (
        [v2.ToImage(), v2.Resize(30), v2.CenterCrop(24), FLOATS, v2.ToPureTensor()],
        [N, N],
        1,
    ),
    "floats first": (
        [v1.ToTensor(), v1.CenterCrop(44), NORMALIZE, v1.RandomHorizontalFlip(1)],
        [N, N, N],
        0,
    ),
    "a subclass": ([v1.Resize(30), Inverted(24), v1.Pad(2), v1.ToTensor()], [N, U, N], 0),
    "Lanczos": (
        [v1.Resize(30, v1.InterpolationMode.LANCZOS), v1.ToTensor(), NORMALIZE],
        [N, N],
        0,
    ),
    "no antialiasing on Pillow": ([v2.Resize(20, antialias=False), v1.ToTensor()], [N], 0),
    "no antialiasing on tensors": (
        [v2.PILToTensor(), v2.Resize(20, antialias=False), FLOATS],
        [U],
        0,
    ),
    "resizing floats": ([v1.Pad(1), v1.ToTensor(), v1.Resize(20), NORMALIZE], [N, U], 0),
    "padding normalised values": ([v1.ToTensor(), NORMALIZE, v1.Pad(2)], [U], 0),
    "wants floats": (
        [v1.Pad(1), v1.ToTensor(), NORMALIZE, needs(torch.Tensor, torch.float32)],
        [N, U],
        0,
    ),
    "wants an Image": (
        [v2.ToImage(), v2.Pad(1), needs(torchvision.tv_tensors.Image, torch.uint8), FLOATS],
        [N, U],
        0,
    ),
    "makes a tensor itself": ([v1.Pad(1), HalfTensor(), v1.Pad(1), NORMALIZE], [N, U, N, U], 0),
    "makes several": (
        [v1.FiveCrop(9), v1.Lambda(lambda c: torch.stack([v1.ToTensor()(x) for x in c]))],
        [U, U],
        0,
    ),
    "unscaled": ([v2.ToImage(), v2.ToDtype(torch.float32), NORMALIZE], [U], 0),
    "in a container": ([v1.RandomApply([v1.Pad(1), Inverted(24)], p=1), v1.ToTensor()], [U], 0),
}


@pytest.mark.parametrize("name", CHAINS)
def test_a_chain_gives_torchvisions_result_and_says_what_ran_where(name):
    transforms, expected_places, levels = CHAINS[name]
    got, places = load(v1.Compose(transforms))
    assert places == expected_places
    tolerance = 1e-5 + LEVEL * max(levels, not PILLOW_IS_EXACT)
    torch.testing.assert_close(
        got.images, by_torchvision(v1.Compose(transforms)), atol=tolerance, rtol=1e-6
    )


def test_torchvisions_mixing_is_refused_for_ours():
    with pytest.raises(rf.ConfigError, match=r"T\.CutMix last"):
        rf.Loader(rf.Images(jpegs(2)), v2.Compose([v2.ToImage(), v2.CutMix()]), batch_size=2)


def test_erasing_floats_writes_the_value_that_normalize_then_sees():
    chain = v2.Compose([v2.ToTensor(), v2.RandomErasing(p=1, value=0.3), v2.Normalize([0.1], [2])])
    got, places = load(chain)
    changed = ~torch.isclose(
        got.images, by_torchvision(v2.Compose([v2.ToTensor(), chain.transforms[2]])), atol=1e-5
    )
    assert places == [N, N]
    assert changed.flatten(1).any(1).all()
    torch.testing.assert_close(got.images[changed], torch.full((int(changed.sum()),), 0.1))


def test_theirs_and_ours_go_together_in_workers():
    steps = [T.Resize(30), v2.CenterCrop(20), Inverted(18), v2.ToTensor(), T.Normalize(**STATS)]
    expected = by_torchvision(v1.Compose([v1.Resize(30), *steps[1:4], NORMALIZE]))
    torch.testing.assert_close(
        load(steps, workers=1)[0].images, expected, atol=LEVEL * 1.01, rtol=0
    )
    assert load([T.RandomApply([Inverted(18)], p=1)])[0].images.shape == (4, 3, 18, 18)
    with pytest.raises(rf.ConfigError, match="floats conflicts with dtype='uint8'"):
        load(v1.ToTensor(), dtype="uint8")


@pytest.mark.parametrize("module", [v1, v2])
def test_a_chain_for_arrays_may_open_with_topilimage(module):
    chain = module.Compose([module.ToPILImage(), module.CenterCrop(24), module.ToTensor()])
    got, places = load(chain)
    assert places == [N]
    torch.testing.assert_close(got.images, torch.stack([chain(decode(image)) for image in IMAGES]))


MODE = v1.InterpolationMode
ON_BYTES = [  # with the place where each runs, and the levels by which it may differ
    ("RandomRotation", {"degrees": (30, 30)}, U, 0),
    ("RandomRotation", {"degrees": (30, 30), "interpolation": MODE.BILINEAR}, U, 0),
    ("RandomAffine", {"degrees": (5, 5), "shear": (9, 9)}, U, 0),
    ("ColorJitter", {"hue": (0.3, 0.3)}, U, 0),
    ("ColorJitter", {"saturation": (2.9, 2.9)}, U, 0),
    ("Resize", {"size": (100, 37), "interpolation": MODE.NEAREST_EXACT}, U, 0),
    ("Pad", {"padding": [2, -20, 1, 25], "padding_mode": "reflect"}, U, 0),
    ("Resize", {"size": 29}, N, 1),
    ("Grayscale", {"num_output_channels": 3}, N, 1),
    ("GaussianBlur", {"kernel_size": 5, "sigma": 1.25}, N, 1),
    ("RandomAutocontrast", {"p": 1}, N, 1),
    ("RandomAdjustSharpness", {"sharpness_factor": 0.3, "p": 1}, N, 1),
    ("RandomEqualize", {"p": 1}, N, 0),
    ("RandomSolarize", {"threshold": 99.5, "p": 1}, N, 0),
    ("Pad", {"padding": [2, 3], "padding_mode": "symmetric"}, N, 0),
]


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize(("name", "arguments", "place", "levels"), ON_BYTES, ids=str)
def test_a_transform_of_tensors_is_native_only_within_a_level(
    module, name, arguments, place, levels
):
    chain = v2.Compose([v2.ToImage(), getattr(module, name)(**arguments), v2.CenterCrop(20)])
    got, places = load(chain, dtype="uint8", layout="NHWC")
    assert places == [place, N]
    expected = by_torchvision(chain).permute(0, 2, 3, 1)
    assert (got.images.int() - expected).abs().max() <= levels + (not PILLOW_IS_EXACT)


def test_v1_resizes_tensors_by_its_own_bicubic_filter():
    chain = v1.Compose([v1.PILToTensor(), v1.Resize(90, MODE.BICUBIC)])
    got, places = load(chain, dtype="uint8")
    assert places == [U]
    assert torch.equal(got.images, by_torchvision(chain))


def test_v1_mirrors_twice_where_its_padding_is_not_enough():
    pixels = decode(IMAGES[0])
    size = pixels.shape[0] + 6, pixels.shape[1] + 20
    crop = v1.RandomCrop(size, padding=3, pad_if_needed=True, padding_mode="reflect")
    got, places = load([crop], dtype="uint8", layout="NHWC")
    padded = np.pad(pixels, [(3, 3), (3, 3), (0, 0)], "reflect")
    padded = np.pad(padded, [(0, 0), (14, 14), (0, 0)], "reflect")
    assert places == [U]
    assert any(np.array_equal(got.images[0], padded[:, x : x + size[1]]) for x in range(15))


def test_another_format_of_boxes_is_refused_after_user_code_too():
    chain = [v2.ToImage(), v2.Lambda(abs), v2.ConvertBoundingBoxFormat("XYWH")]
    with pytest.raises(rf.ConfigError, match="always xyxy"):
        load(chain)
