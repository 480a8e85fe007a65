"""The drop-in on torchvision's ImageFolder, against torch's own loader."""

import io
import random
import threading

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps
from support import PILLOW_IS_EXACT, encode, picture
from support.resources import workers
from support.waiting import eventually

torch = pytest.importorskip("torch", reason="needs PyTorch")
torchvision = pytest.importorskip("torchvision", reason="needs torchvision")

import torchvision.transforms as v1  # noqa: E402
from torch.utils import data  # noqa: E402
from torchvision.datasets import ImageFolder  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

from recfeed.compat.torch import DataLoader  # noqa: E402

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*fork", "ignore:.*ToTensor.*deprecated", "ignore:Palette images"
)

MODE = v1.InterpolationMode
NORMALIZE = v1.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
EVALUATION = v1.Compose([v1.Resize(30), v1.CenterCrop(24), v1.ToTensor(), NORMALIZE])
TRAINING = v1.Compose(
    [v1.RandomResizedCrop(16), v1.RandomHorizontalFlip(), v1.ToTensor(), NORMALIZE]
)
ROUNDING = 1e-6 + (not PILLOW_IS_EXACT) / 255 / 0.224


@pytest.fixture
def root(tmp_path):
    for number in range(12):
        folder = tmp_path / "train" / "abc"[number % 3]
        folder.mkdir(parents=True, exist_ok=True)
        kind = "bmp" if number == 7 else "jpeg"
        pixels = picture(40 + number, 60 - number, number, channels=1 if number == 2 else 3)
        (folder / f"{number}.{kind}").write_bytes(encode(pixels, kind))
    return tmp_path / "train"


def both(dataset, batch_size=5, **options):
    """Compare two epochs, and return what the drop-in says. Only the engine may round otherwise."""

    def run(kind):
        torch.manual_seed(1), random.seed(1)
        loader = kind(dataset, batch_size, **{"shuffle": True, "num_workers": 1, **options})
        return loader, [list(loader), list(loader)]

    (loader, got), (_, expected) = run(DataLoader), run(data.DataLoader)
    assert type(got[0][0]) is type(expected[0][0])
    text = loader.explain()
    torch.testing.assert_close(got, expected, atol=ROUNDING * is_native(text), rtol=0)
    return text


def is_native(text):
    return "native: ImageFolder" in text


@pytest.mark.parametrize(
    "options", [{}, {"num_workers": 2, "persistent_workers": True}, {"timeout": 60}]
)
@pytest.mark.parametrize(
    "transform",
    [
        EVALUATION,
        v2.Compose([v2.CenterCrop(24), v2.PILToTensor()]),
        v1.Compose([EVALUATION, lambda image: image + torch.rand(1)]),
    ],
)
def test_a_plain_folder_is_decoded_natively_to_the_same_batches(root, options, transform):
    assert "22 decoded natively and 2 by Pillow" in both(ImageFolder(root, transform), **options)


def test_seek_tables_last_across_epochs(root):
    loader = DataLoader(ImageFolder(root, TRAINING), 5, num_workers=1, timeout=60)
    assert len([*loader, *loader]) == 6
    assert loader._policy.counts["without_table"] == 11


def test_workers_are_threads_only_where_no_user_code_needs_a_process(root):
    before = threading.active_count()
    for options, processes in [({}, 0), ({"collate_fn": list}, 2)]:
        loader = DataLoader(ImageFolder(root, TRAINING), 2, num_workers=2, **options)
        for _ in loader:
            assert len(workers()) == processes
            break
        assert is_native(loader.explain())
        assert ("2 threads" if not processes else "2 processes") in loader.explain()
        assert eventually(lambda: threading.active_count() <= before)


def test_a_subset_with_an_edited_list_and_a_collate_function_is_native(root):
    folder = ImageFolder(root, v2.Compose([v2.CenterCrop(24), v2.ToImage()]))
    folder.samples = [[path, np.int16(label + 10)] for path, label in folder.samples[::-1]]
    part = data.Subset(data.random_split(folder, [9, 3])[0], torch.arange(1, 8))

    def collate(samples):
        return {"samples": samples, "is_image": type(samples[0][0]) is torchvision.tv_tensors.Image}

    assert "native: CenterCrop" in both(part, collate_fn=collate)
    assert "1 thread" in both(part)


EXACT = [
    ("Resize", {"size": (50, 21), "interpolation": MODE.BICUBIC}),
    ("Resize", {"size": 33, "interpolation": MODE.NEAREST}),
    ("Pad", {"padding": [2, -20, 1, 25], "padding_mode": "reflect"}),
    ("RandomRotation", {"degrees": (17.3, 17.3), "expand": True, "fill": 9}),
    ("RandomAffine", {"degrees": (45, 45), "scale": (1.1, 1.1), "shear": (9.1, 9.1)}),
    ("ColorJitter", {"hue": (0.2, 0.2)}),
    ("ColorJitter", {"contrast": (1.3, 1.3)}),
    ("Grayscale", {}),
    ("RandomAdjustSharpness", {"sharpness_factor": 2, "p": 1}),
    ("Resize", {"size": 33, "interpolation": MODE.LANCZOS}),
]
NOT_EXACT = [
    ("RandomRotation", {"degrees": 30, "interpolation": MODE.BILINEAR}),
    ("RandomPerspective", {"p": 1}),
    ("GaussianBlur", {"kernel_size": 5}),
    ("TrivialAugmentWide", {"interpolation": MODE.BILINEAR}),
    ("AutoAugment", {}),
]


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize(("name", "arguments"), EXACT + NOT_EXACT, ids=str)
def test_the_engine_is_kept_only_for_exact_pixels(root, module, name, arguments):
    is_exact = (name, arguments) in EXACT
    first = module.RandomHorizontalFlip(1 if is_exact else 0.5)
    steps = [first, getattr(module, name)(**arguments), v1.CenterCrop(48), v1.ToTensor()]
    text = both(ImageFolder(root, module.Compose(steps)))
    assert is_native(text) if is_exact else f"pixels of its {name}" in text


@pytest.mark.parametrize(
    ("step", "is_exact"),
    [
        (v2.RandomResizedCrop(29), False),
        (v2.RandomRotation(30), False),
        (v2.RandomGrayscale(0.5), False),
        (v2.ColorJitter(0.4, 0.4, 0.4), False),
        (v2.RandomEqualize(1), True),
        (v2.Pad(3, fill=(1, 2, 3)), True),
    ],
    ids=str,
)
def test_so_it_is_for_transforms_of_tensors(root, step, is_exact):
    steps = [v2.ToImage(), step, v2.CenterCrop(48), v2.ToDtype(torch.float32, scale=True)]
    assert is_native(both(ImageFolder(root, v2.Compose(steps)))) == is_exact


@pytest.mark.parametrize(
    "last",
    [
        lambda image: image.half(),
        lambda image: (image * 255).byte().permute(1, 2, 0),
        lambda image: (image * 255).byte().permute(1, 2, 0).numpy(),
        lambda image: image.double().numpy(),
        lambda image: (image, {"mean": image.mean().item()}),
        v1.Resize(9),
    ],
)
def test_what_follows_the_floats_gives_its_own_result(root, last):
    folder = ImageFolder(root, v1.Compose([v1.CenterCrop(24), v1.ToTensor(), last]))
    assert is_native(both(folder))
    both(folder, collate_fn=lambda samples: [type(image) is np.ndarray for image, _ in samples])


def saved(image, kind, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def turned():
    (exif := Image.Exif())[0x0112] = 6
    return exif


def unusual_files():
    colour = Image.fromarray(picture(24, 32))
    deep = np.arange(24 * 32).reshape(24, 32)
    drawing = np.zeros((24, 32, 4), np.uint8)
    drawing[4:9, 4:20, 3] = 255
    pages = {"save_all": True, "append_images": [colour.rotate(180)]}
    return {
        "dim.png": saved(deep.astype(np.uint16), "PNG"),
        "full.png": saved((deep * 85).astype(np.uint16), "PNG"),
        "deep.tif": saved((deep * 85).astype(np.uint16), "TIFF"),
        "signed.tif": saved((deep - 99).astype(np.int32), "TIFF"),
        "float.tif": saved((deep / 2).astype(np.float32), "TIFF"),
        "deep.pgm": saved((deep * 85).astype(np.uint16), "PPM"),
        "pages.tif": saved(colour, "TIFF", compression="tiff_lzw", **pages),
        "turned.tif": saved(colour, "TIFF", exif=turned()),
        "cmyk.tif": saved(colour.convert("CMYK"), "TIFF"),
        "palette.png": saved(colour.quantize(9), "PNG", transparency=bytes([0, 99])),
        "drawing.png": saved(drawing, "PNG"),
        "grey_alpha.png": saved(colour.convert("LA"), "PNG"),
        "bits.bmp": saved(colour.convert("1"), "BMP"),
        "moving.webp": saved(colour, "WEBP", **pages),
        "gif.jpg": saved(colour, "GIF", **pages),
        "cmyk.jpg": saved(colour.convert("CMYK"), "JPEG"),
        "rgb.jpg": saved(colour, "JPEG", keep_rgb=True),
        "progressive.jpg": saved(colour, "JPEG", progressive=True),
        "two.jpg": saved(colour, "MPO", **pages),
        "turned.jpg": saved(colour, "JPEG", exif=turned()),
        "turned.png": saved(colour, "PNG", exif=turned()),
        "trailing.jpg": saved(colour, "JPEG") + b"more",
    }


def folder_of(root, files, transform):
    (root / "a").mkdir()
    for name, encoded in files.items():
        (root / "a" / name).write_bytes(encoded)
    return ImageFolder(root, transform)


@pytest.mark.parametrize("options", [{}, {"timeout": 60}])
def test_every_kind_of_file_has_pil_loaders_pixels(tmp_path, options):
    folder = folder_of(tmp_path, unusual_files(), v1.PILToTensor())
    assert is_native(both(folder, 1, **options))


def test_code_that_gets_a_pillow_image_finds_its_exif(tmp_path):
    transform = v1.Compose([v1.Lambda(ImageOps.exif_transpose), v1.ToTensor()])
    assert "its Lambda" in both(folder_of(tmp_path, unusual_files(), transform), 1)


@pytest.mark.parametrize("loads_truncated", [False, True])
def test_a_damaged_file_gets_pillows_verdict(tmp_path, monkeypatch, loads_truncated):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", loads_truncated)
    pixels, files = picture(24, 32), {}
    kinds = {"a.jpg": {}, "b.jpg": {"progressive": True}, "c.png": {}}
    for name, options in kinds.items():
        whole = saved(pixels, "PNG" if "png" in name else "JPEG", **options)
        files |= {f"cut_{n}_{name}": whole[:-n] for n in (3, 20, 200, len(whole))}
        for at in range(0, len(whole), 25) if "png" in name else range(24):
            files[f"flip_{at}_{name}"] = whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]
    folder = folder_of(tmp_path, files, v1.Compose([v1.CenterCrop(32), v1.PILToTensor()]))
    batches = iter(DataLoader(folder, num_workers=1, max_errors=len(files)))
    for index, (path, _) in enumerate(folder.samples):
        try:
            expected = folder[index][0]
        except Exception as error:
            with pytest.raises(type(error), match=f"sample {index}:"):
                next(batches)
        else:
            assert torch.equal(next(batches)[0][0], expected), path


def test_pillows_limit_on_pixels_holds(root, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(Image.DecompressionBombError, match=r"0\.jpeg"):
        list(DataLoader(ImageFolder(root, EVALUATION), 5, num_workers=1))


def test_a_batch_with_a_bad_file_leaves_the_scripts_draws_alone(root, monkeypatch):
    path = root / "a" / "3.jpeg"
    path.write_bytes(path.read_bytes()[:-200])
    transform = v1.Compose([v1.RandomChoice([v1.Pad(1), v1.Pad(2)]), TRAINING])

    def after_an_epoch(kind, **options):
        torch.manual_seed(0), random.seed(0)
        list(kind(ImageFolder(root, transform), 5, num_workers=1, **options))
        return torch.rand(1).item(), random.random()

    with pytest.warns(UserWarning, match=r"3\.jpeg"):
        ours = after_an_epoch(DataLoader, on_error="skip")
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert ours == after_an_epoch(data.DataLoader)


def seed_and_relabel(worker):
    torch.manual_seed(77 + worker)
    data.get_worker_info().dataset.target_transform = lambda label: label + 10


def test_anything_else_runs_as_it_is(root):
    class Own(ImageFolder):
        def __getitem__(self, index):
            return super().__getitem__(index)[0] * 2

    def turning(path):
        return Image.open(path).convert("RGB").rotate(9)

    plain, soft = ImageFolder(root, TRAINING), ImageFolder(root, TRAINING)
    soft.samples = [(path, torch.eye(3)[label]) for path, label in soft.samples]
    for dataset, options, words in [
        (plain, {"num_workers": 0}, "num_workers=0"),
        (plain, {"worker_init_fn": seed_and_relabel}, "worker_init_fn"),
        (plain, {"batch_size": None}, "not batched"),
        (Own(root, TRAINING), {}, "not a plain"),
        (ImageFolder(root, TRAINING, target_transform=float), {}, "target_transform"),
        (ImageFolder(root, TRAINING, loader=turning), {}, "loader of its own"),
        (ImageFolder(root, lambda image: TRAINING(image)), {}, "<lambda>"),
        (ImageFolder(root, v1.Compose([TRAINING, NORMALIZE])), {}, "normalised twice"),
        (data.Subset(plain, torch.arange(7).share_memory_()), {}, "Subset's indices"),
        (soft, {}, "paths and numbers"),
    ]:
        assert words in both(dataset, **options)


def test_a_patched_torchvision_runs_as_it_is(root, monkeypatch):
    module, folder = torchvision.datasets.folder, ImageFolder(root, TRAINING)
    with monkeypatch.context() as patch:
        patch.setattr(module, "pil_loader", lambda path: Image.new("RGB", (9, 9), "red"))
        assert "loader of its own" in both(folder)
    monkeypatch.setattr(module.DatasetFolder, "__getitem__", lambda _, index: index)
    assert "has been replaced" in both(folder)


def test_the_default_dtype_is_followed(root):
    torch.set_default_dtype(torch.float64)
    try:
        assert "default dtype" in both(ImageFolder(root, EVALUATION))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("options", [{}, {"timeout": 60}], ids=["threads", "processes"])
@pytest.mark.parametrize("persistent", [False, True])
def test_changes_show_when_they_do_in_torch(root, persistent, options):
    def run(kind):
        crop = v1.CenterCrop(30)
        folder = ImageFolder(root, v1.Compose([crop, v1.PILToTensor()]))
        part, seen = data.Subset(folder, list(range(12))), []
        loader = kind(part, 2, num_workers=1, persistent_workers=persistent, **options)
        for _ in range(2):
            for batch in loader:
                seen.append(batch)
                folder.samples[:] = [(path, label + 1) for path, label in folder.samples]
                part.indices.append(part.indices.pop(0))
                crop.size = (crop.size[0] - 1, 30)
        folder.target_transform = float
        return loader, [*seen, *loader]

    loader, got = run(DataLoader)
    torch.testing.assert_close(got, run(data.DataLoader)[1], atol=0, rtol=0)
    assert is_native(loader.explain()) == persistent


def test_native_draws_follow_torchs_seed(root):
    def epochs(seed, **options):
        torch.manual_seed(seed)
        loader = DataLoader(ImageFolder(root, TRAINING), 12, **{"num_workers": 1, **options})
        return [images.numpy().tobytes() for _ in range(2) for images, _ in loader]

    assert epochs(0) == epochs(0, num_workers=2, timeout=60)
    assert len({*epochs(0), *epochs(1, persistent_workers=True)}) == 4


@pytest.mark.parametrize("persistent", [False, True])
def test_ranks_and_pairs_of_iterators_get_torchs_samples(root, persistent):
    folder = ImageFolder(root, TRAINING)
    folder.samples = [(path, index) for index, (path, _) in enumerate(folder.samples)]

    def labels(kind, rank):
        torch.manual_seed(0)
        options = {"num_workers": 1, "persistent_workers": persistent}
        sampler, seen = data.DistributedSampler(folder, 2, rank), []
        shared = kind(folder, 2, sampler=sampler, **options)
        for epoch in range(2):
            sampler.set_epoch(epoch)
            seen += [labels.tolist() for _, labels in shared]
        whole = kind(folder, 2, shuffle=True, **options)
        return seen, [(a[1].tolist(), b[1].tolist()) for a, b in zip(whole, whole, strict=False)]

    for rank in range(2):
        assert labels(DataLoader, rank) == labels(data.DataLoader, rank)


@pytest.mark.parametrize("count", [0, 2])
def test_the_epoch_goes_on_after_a_batch_with_a_bad_index(root, count):
    folder = ImageFolder(root, v1.ToTensor())
    batches = iter(DataLoader(folder, batch_sampler=[[0], [99], [1], [2]], num_workers=count))
    next(batches)
    with pytest.raises(IndexError):
        next(batches)
    assert len(list(batches)) == 2
