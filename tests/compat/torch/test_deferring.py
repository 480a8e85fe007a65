"""Data sets that open their own images, against torch's own loader, byte for byte."""

import io
import random
import threading

import numpy as np
import pytest
from PIL import Image, ImageFilter, ImageOps
from support import PILLOW_IS_EXACT, encode, picture

import recfeed as rf

torch = pytest.importorskip("torch", reason="needs PyTorch")
torchvision = pytest.importorskip("torchvision", reason="needs torchvision")

import torchvision.transforms as v1  # noqa: E402
from torch.utils import data  # noqa: E402
from torchvision.datasets import ImageFolder  # noqa: E402
from torchvision.transforms import functional, v2  # noqa: E402

from recfeed.compat.torch import DataLoader  # noqa: E402

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork", "ignore:.*jit"),
    pytest.mark.skipif(not PILLOW_IS_EXACT, reason="this Pillow turns deferring off"),
]

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NORMALIZE = v1.Normalize(MEAN, STD)
TRAINING = v1.Compose(
    [v1.RandomResizedCrop(80), v1.RandomHorizontalFlip(), v1.ToTensor(), NORMALIZE]
)
JPEGS = 9  # of the 10 files


@pytest.fixture
def root(tmp_path):
    for number in range(10):
        (folder := tmp_path / "ab"[number % 2]).mkdir(exist_ok=True)
        kind = "bmp" if number == 7 else "jpeg"
        pixels = picture(200 + number, 260 - number, number, channels=1 if number == 2 else 3)
        (folder / f"{number}.{kind}").write_bytes(encode(pixels, kind))
    return tmp_path


class Photos(data.Dataset):
    def __init__(self, root, transform=TRAINING):
        self.paths, self.transform = sorted(root.glob("*/*")), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return self.transform(Image.open(self.paths[index]).convert("RGB")), index


class Batched(Photos):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


class Stream(data.IterableDataset):
    def __init__(self, root):
        self.photos = Photos(root)

    def __iter__(self):
        for index in range(len(self.photos)):
            sample = self.photos[index]
            yield sample


def facts(value):
    """All that code can see of a batch."""
    if isinstance(value, torch.Tensor):
        raw = value.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()
        return type(value), value.dtype, value.shape, value.stride(), raw
    if isinstance(value, (dict, list, tuple)):
        return type(value), list(map(facts, value.items() if isinstance(value, dict) else value))
    return value


def both(dataset, defer=True, **options):
    """Compare two epochs, and return the drop-in."""

    def run(kind, **own):
        torch.manual_seed(1), random.seed(1), np.random.seed(1)
        loader = kind(dataset, 4, **{"num_workers": 1, **options}, **own)
        return loader, facts([list(loader), list(loader), torch.rand(1)])

    (loader, got), (_, expected) = run(DataLoader, defer=defer), run(data.DataLoader)
    is_same = got == expected  # pytest would take minutes to show a difference
    assert is_same
    return loader


@pytest.mark.parametrize(
    "options",
    [{"num_workers": 0}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}],
    ids=str,
)
@pytest.mark.parametrize("kind", [Photos, Batched])
def test_images_are_deferred_and_scanned_once(root, kind, options):
    stats = both(kind(root), shuffle=True, **options).stats()
    assert (stats["samples"], stats["deferred"]) == (20, 2 * JPEGS)
    assert stats["without_table"] == stats["tables"] == JPEGS


@pytest.mark.parametrize("count", [0, 1])
def test_so_they_are_in_a_stream(root, count):
    stats = both(Stream(root), num_workers=count).stats()
    assert (stats["deferred"], stats["without_table"]) == (2 * JPEGS, JPEGS)


def test_hugging_face_datasets_with_a_transform(root):
    datasets = pytest.importorskip("datasets")
    images = [{"bytes": path.read_bytes(), "path": None} for path in sorted(root.glob("*/*"))]
    table = datasets.Dataset.from_dict({"image": images}).cast_column("image", datasets.Image())
    table.set_transform(lambda rows: {"x": [TRAINING(x.convert("RGB")) for x in rows["image"]]})
    assert both(table, shuffle=True).stats()["deferred"] == 2 * JPEGS


def preset():
    return torchvision.models.ResNet50_Weights.IMAGENET1K_V2.transforms()


def timms():
    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "re_prob": 0.5, "interpolation": "random"}
    return pytest.importorskip("timm.data").create_transform(80, is_training=True, **options)


def multi_crop():
    def blur(image):
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    colours = [v1.ColorJitter(0.4, 0.4, 0.2, 0.1), v1.RandomGrayscale(0.2), blur]
    last = v1.Compose([v1.RandomApply([ImageOps.solarize]), v1.ToTensor(), NORMALIZE])
    views = [v1.Compose([v1.RandomResizedCrop(side), *colours, last]) for side in (80, 80, 32)]
    return lambda image: [view(image) for view in views]


@pytest.mark.parametrize("transform", [preset, timms, multi_crop])
def test_ready_made_transforms_in_an_image_folder(root, transform):
    class Own(ImageFolder):
        pass

    assert both(Own(root, transform()), shuffle=True).stats()["deferred"] == 2 * JPEGS


def test_a_folder_whose_pixels_the_engine_would_change_is_deferred(root):
    steps = v2.Compose([v2.CenterCrop(80), v2.ToImage(), v2.RandomRotation(30)])
    assert f"{2 * JPEGS} images deferred" in both(ImageFolder(root, steps)).explain()


def hooked():
    normalize = v1.Normalize(MEAN, STD)
    normalize.register_forward_hook(lambda _, inputs, output: output.flip(1))
    return normalize


class Shifted(v1.Normalize):
    def forward(self, tensor):
        return tensor.roll(1, 2)


with pytest.warns(UserWarning, match="deprecated"):
    V2_TO_TENSOR = v2.ToTensor()
FLOATS = v2.ToDtype(torch.float32, scale=True)
CONVERSIONS = [
    [v1.ToTensor()],
    [v1.ToTensor(), v1.Normalize(0.5, 0.3, inplace=True), v1.Normalize([0.1], torch.tensor([3]))],
    [v1.PILToTensor()],
    [v1.PILToTensor(), v1.ConvertImageDtype(torch.float32), NORMALIZE],
    [v1.Grayscale(), v1.ToTensor(), v1.Normalize((0.3,), (0.7,))],
    [v2.Grayscale(), v2.ToImage(), FLOATS],
    [V2_TO_TENSOR, v2.Normalize(MEAN, STD)],
    [v2.ToImage(), FLOATS, v2.Normalize(MEAN, STD)],
    [v2.ToImage(), v2.ToDtype(torch.float32), v2.ToPureTensor()],
    [v2.PILToTensor(), v2.ToDtype(torch.bfloat16, scale=True), v2.Normalize(MEAN, STD)],
    [v2.ToImage(), v2.ToDtype({torchvision.tv_tensors.Image: torch.float32}, scale=True)],
    [functional.to_tensor, lambda tensor: functional.normalize(tensor, MEAN, STD)],
    [lambda image: functional.to_tensor(pic=image)],
    [lambda image: image.convert("RGBA"), v1.ToTensor()],
    [np.array, v1.ToTensor(), NORMALIZE],
    [v1.CenterCrop((1, 9)), v1.ToTensor()],
    [v1.ToTensor(), v1.Normalize(torch.rand(3, 37, 50), STD)],
    [v1.ToTensor(), hooked()],
    [v1.ToTensor(), Shifted(MEAN, STD)],
]


@pytest.mark.parametrize("compose", [v1.Compose, v2.Compose])
@pytest.mark.parametrize("steps", CONVERSIONS)
def test_each_conversion_gives_torchs_values_type_and_strides(root, compose, steps):
    photos = Photos(root, compose([v1.RandomCrop((37, 50)), *steps]))
    both(data.Subset(photos, [0, 1, 8]), num_workers=0, collate_fn=list)


def test_v2_images_stack_as_in_torch(root):
    both(Photos(root, v2.Compose([v2.RandomResizedCrop(80), v2.ToImage(), FLOATS])))


def test_the_conversion_runs_once_and_follows_a_change(root, monkeypatch):
    kernels, shapes = v1._functional_tensor, []
    normalize, step = kernels.normalize, v1.Normalize([0.1, 0.2, 0.3], STD)
    monkeypatch.setattr(
        kernels, "normalize", lambda x, **named: shapes.append(x.shape) or normalize(x, **named)
    )
    photos = Photos(root, v1.Compose([v1.CenterCrop(9), v1.ToTensor(), step]))
    list(DataLoader(photos, 4))
    assert shapes == [(3, 2, 256)]
    step.mean[0] = 0.9
    both(photos, num_workers=0)
    step.std = [1, 0, 1]
    with pytest.raises(ValueError, match="std evaluated to zero"):
        list(DataLoader(photos))


def test_a_sample_that_the_data_set_keeps_is_no_part_of_the_batch(root):
    class Cached(Photos):
        def __getitem__(self, index):
            return vars(self).setdefault(f"kept{index}", super().__getitem__(index))

    loader = DataLoader(Cached(root), 4, num_workers=1, persistent_workers=True)
    first = [(images.clone(), images.zero_())[0] for images, _ in loader]
    assert all(map(torch.equal, first, (images for images, _ in loader)))


def test_samples_that_are_not_just_the_converted_images(root):
    def twice(image):
        return (tensor := TRAINING(image)), tensor

    def collated(image):
        tensor = TRAINING(image)
        return data.default_collate([tensor]).zero_(), tensor

    for transform in (twice, collated, lambda image: TRAINING(image).transpose(1, 2)):
        both(Photos(root, transform))
    (one, other), _ = next(iter(DataLoader(Photos(root, twice), 4, num_workers=1)))
    assert one.data_ptr() != other.data_ptr()


def test_nothing_changes_outside_the_call_or_on_other_threads(root):
    path, seen = root / "a" / "0.jpeg", {}

    def functions():
        methods = v1.Compose.__call__, v2.Compose.forward, type(preset()).__call__
        return Image.open, functional.to_tensor, *methods

    def look(place):
        with Image.open(path) as image:
            seen[place] = type(image), type(image.convert("RGB"))

    def transform(image):
        (thread := threading.Thread(target=look, args=["thread"])).start()
        thread.join()
        return torch.jit.script(preset())(functional.to_tensor(image))

    look("before")
    before = functions()
    photos = data.Subset(Photos(root, transform), [0])
    for _ in (loader := DataLoader(photos, collate_fn=lambda _: look("collate"))):
        look("loop")
    assert loader.stats()["deferred"] == 1
    assert len(seen) == 4
    assert set(seen.values()) == {seen["before"]}
    assert before == functions()


def test_a_bad_file_is_caught_by_the_data_sets_own_try(root):
    class Careful(Photos):
        def __getitem__(self, index):
            try:
                image = Image.open(self.paths[index]).convert("RGB")
            except OSError:
                return self[index + 1]
            return self.transform(image), index

    (path := root / "a" / "4.jpeg").write_bytes(path.read_bytes()[:-500])
    both(Careful(root))


def test_an_edited_file_is_read_anew(root):
    photos = Photos(root, v1.Compose([v1.CenterCrop(80), v1.ToTensor()]))
    loader = DataLoader(photos, 10, num_workers=1)
    list(loader)
    photos.paths[0].write_bytes(encode(picture(200, 260, 99), "jpeg"))
    assert torch.equal(next(iter(loader))[0][0], photos[0][0])
    assert loader.stats()["without_table"] == JPEGS + 1


def test_deferred_images_can_be_the_batch(root):
    photos = Photos(root, lambda image: image.crop((3, 4, 50, 60)))
    for image, index in next(iter(DataLoader(photos, 10, num_workers=1, collate_fn=list))):
        assert image.tobytes() == photos[index][0].tobytes()


def test_it_can_be_turned_off(root):
    loader = both(Photos(root), defer=False)
    assert loader.stats()["deferred"] == loader.stats()["tables"] == 0
    assert "off, since defer=False" in loader.explain()
    with pytest.raises(rf.ConfigError, match="defer"):
        DataLoader(Photos(root), defer="no")


def test_explain_names_the_change_that_gains_most(root):
    cv2 = pytest.importorskip("cv2")

    class OpenCV(Photos):
        def read(self, index):
            import cv2

            return cv2.imread(str(self.paths[index]))

        def __getitem__(self, index):
            return cv2.resize(self.read(index), (8, 8))

    class Bitmaps(Photos):
        def __getitem__(self, index):
            return self.transform(Image.open(io.BytesIO(encode(picture(200, 200), "bmp"))))

    def advice(dataset, **options):
        list(loader := DataLoader(dataset, 4, **options))
        return next(line for line in loader.explain().splitlines() if line.startswith("faster"))

    assert "in place of cv2.imread" in advice(data.ConcatDataset([data.Subset(OpenCV(root), [0])]))
    assert "as JPEG" in advice(Bitmaps(root))
    assert "leave out effect_spread" in advice(Photos(root, lambda x: TRAINING(x.effect_spread(0))))
    assert "opened no image" in advice(data.TensorDataset(torch.zeros(4)))
    assert "num_workers" in advice(Photos(root))
    assert "rf.Loader" in advice(Photos(root), num_workers=1)
