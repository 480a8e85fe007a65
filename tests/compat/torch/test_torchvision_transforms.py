"""Real torchvision transforms as steps, and the drop-in on a plain ImageFolder."""

import threading

import numpy as np
import pytest
from PIL import Image, ImageFile
from support import PILLOW_IS_EXACT, assert_same_batches, decode, encode, jpegs, picture
from support.resources import workers
from support.waiting import eventually

import recfeed as rf
from recfeed import transforms as T

torch = pytest.importorskip("torch", reason="needs PyTorch")
torchvision = pytest.importorskip("torchvision", reason="needs torchvision")

import torchvision.transforms as v1  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

from recfeed.compat.torch import DataLoader  # noqa: E402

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
    "a filter we lack": (
        [v1.Resize(30, v1.InterpolationMode.LANCZOS), v1.ToTensor(), NORMALIZE],
        [U, N],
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


@pytest.fixture
def root(tmp_path):
    for number in range(12):
        folder = tmp_path / "train" / "abc"[number % 3]
        folder.mkdir(parents=True, exist_ok=True)
        kind = "png" if number == 7 else "jpeg"
        pixels = picture(40 + number, 60 - number, number, channels=1 if number == 2 else 3)
        (folder / f"{number}.{kind}").write_bytes(encode(pixels, kind))
    return tmp_path / "train"


EVALUATION = v1.Compose([v1.Resize(30), v1.CenterCrop(24), v1.ToTensor(), NORMALIZE])


def both(dataset, **options):
    def run(kind):
        loader = kind(
            dataset, 5, shuffle=True, generator=torch.Generator().manual_seed(1), **options
        )
        return loader, [list(loader), list(loader)]

    (loader, got), (_, expected) = run(DataLoader), run(torch.utils.data.DataLoader)
    assert type(got[0][0]) is type(expected[0][0])
    torch.testing.assert_close(got, expected, atol=1e-5 + LEVEL * (not PILLOW_IS_EXACT), rtol=0)
    return loader


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 2, "timeout": 60},
    ],
)
@pytest.mark.parametrize(
    "transform",
    [
        EVALUATION,
        v2.Compose([v2.CenterCrop(24), v2.PILToTensor()]),
        v1.Compose([Inverted(24), HalfTensor(), NORMALIZE]),
    ],
)
def test_a_plain_image_folder_is_decoded_natively_to_the_same_batches(root, options, transform):
    loader = both(torchvision.datasets.ImageFolder(root, transform), **options)
    assert "native: ImageFolder, 22 decoded natively" in loader.explain()
    assert loader._policy.counts["without_table"] == 11  # so the second epoch had the tables


def test_workers_are_threads_only_where_no_user_code_needs_a_process(root):
    before = threading.active_count()
    dataset = torchvision.datasets.ImageFolder(root, EVALUATION)
    for options, processes in [({}, 0), ({"worker_init_fn": abs}, 2)]:
        loader = DataLoader(dataset, 2, num_workers=2, **options)
        for _ in loader:
            assert len(workers()) == processes
            break
        assert ("2 threads" if not processes else "2 processes") in loader.explain()
        assert eventually(lambda: threading.active_count() <= before)


def test_so_is_a_subset_with_an_edited_list_and_a_collate_function(root):
    folder = torchvision.datasets.ImageFolder(root, EVALUATION)
    folder.samples = [(path, label + 10) for path, label in folder.samples[::-1]]
    part = torch.utils.data.Subset(torch.utils.data.random_split(folder, [9, 3])[0], range(1, 8))
    loader = both(part, num_workers=1, collate_fn=lambda samples: {"samples": samples})
    assert "native: Resize" in loader.explain()


def test_anything_else_runs_as_it_is(root):
    class Own(torchvision.datasets.ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    folder = torchvision.datasets.ImageFolder
    for dataset, words in [
        (Own(root, EVALUATION), "not a plain"),
        (folder(root, EVALUATION, target_transform=float), "target_transform"),
        (
            folder(root, EVALUATION, loader=lambda path: Image.open(path).convert("RGB").rotate(9)),
            "loader",
        ),
        (folder(root, lambda image: EVALUATION(image)), "transform is not torchvision's"),
    ]:
        assert words in both(dataset).explain()


def test_random_transforms_follow_torchs_seed(root):
    dataset = torchvision.datasets.ImageFolder(
        root, v2.Compose([v2.RandomResizedCrop(16), v2.ToTensor()])
    )

    def epochs(seed, **options):
        torch.manual_seed(seed)
        loader = DataLoader(dataset, 12, **options)
        return [images.numpy().tobytes() for _ in range(2) for images, _ in loader]

    assert epochs(0) == epochs(0, num_workers=1)
    assert len({*epochs(0), *epochs(1, num_workers=1, persistent_workers=True)}) == 4


def test_a_bad_file_gets_pillows_verdict_and_is_named(root, monkeypatch):
    path = root / "a" / "3.jpeg"
    path.write_bytes(path.read_bytes()[:-200])
    dataset = torchvision.datasets.ImageFolder(root, EVALUATION)
    with pytest.raises(OSError, match=r"3\.jpeg, sample 1: .*truncated"):
        list(DataLoader(dataset, 5, num_workers=1))
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert np.sum([len(labels) for _, labels in both(dataset, num_workers=1)]) == 12


@pytest.mark.parametrize("module", [v1, v2])
def test_a_chain_for_arrays_may_open_with_topilimage(module):
    chain = module.Compose([module.ToPILImage(), module.CenterCrop(24), module.ToTensor()])
    got, places = load(chain)
    assert places == [N]
    torch.testing.assert_close(got.images, torch.stack([chain(decode(image)) for image in IMAGES]))


def test_a_folder_gives_torchs_dtypes(root):
    folder = torchvision.datasets.ImageFolder(root, EVALUATION)
    torch.set_default_dtype(torch.float64)
    try:
        assert "default dtype" in both(folder).explain()
    finally:
        torch.set_default_dtype(torch.float32)
    folder.samples = [(path, label / 3) for path, label in folder.samples]
    both(folder)


@pytest.mark.parametrize("workers", [0, 2])
def test_the_epoch_goes_on_after_a_batch_with_a_bad_index(root, workers):
    folder = torchvision.datasets.ImageFolder(root, torchvision.transforms.ToTensor())
    batches = iter(DataLoader(folder, batch_sampler=[[0], [99], [1], [2]], num_workers=workers))
    next(batches)
    with pytest.raises(IndexError):
        next(batches)
    assert len(list(batches)) == 2
