"""The transforms of timm, open_clip and transformers, and torchvision's presets."""

import copy
import functools
import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support import PILLOW_IS_EXACT, encode, from_pillow, picture, reference, to_pillow
from support.distributions import ALIKE, PROBE, distance
from support.plans import assert_within_a_level, plan_of, rendered, rng_of, run

import recfeed as rf
from recfeed import transforms as T
from recfeed.transforms._user import as_steps

torch = pytest.importorskip("torch", reason="needs PyTorch")
timm = pytest.importorskip("timm", reason="needs timm")
open_clip = pytest.importorskip("open_clip", reason="needs open_clip")
transformers = pytest.importorskip("transformers", reason="needs transformers")

import torchvision  # noqa: E402
import torchvision.transforms as v1  # noqa: E402
from timm.data import auto_augment, create_transform, random_erasing  # noqa: E402
from torchvision.transforms import v2  # noqa: E402

pytestmark = pytest.mark.skipif(not PILLOW_IS_EXACT, reason="needs Pillow 13")

SIZES = [(61, 84), (75, 75), (93, 40), (23, 30), (200, 51)]
PICTURES = [picture(*size, seed) for seed, size in enumerate(SIZES)]
JPEGS = [encode(pixels) for pixels in PICTURES]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def load(steps, mode="RGB", **options):
    """Each image's result, and how many were planned in Python."""
    source = rf.Images(JPEGS, range(len(JPEGS)), mode=mode)
    with rf.Loader(source, steps, batch_size=1, workers=0, output="torch", **options) as loader:
        return [images[0] for images, _ in loader], loader.stats()["planned_in_python"]


def assert_gives(steps, function, is_native=True, mode="RGB", **options):
    results, in_python = load(steps, mode, **options)
    assert in_python == (0 if is_native else len(JPEGS))
    for got, (pixels, _) in zip(results, rf.Images(JPEGS, mode=mode), strict=True):
        torch.testing.assert_close(got, function(to_pillow(pixels)), atol=2e-6, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"interpolation": "bicubic", "crop_pct": 1.0},
        {"interpolation": "lanczos", "crop_mode": "squash", "crop_border_pixels": 3},
        {"crop_mode": "border", "crop_pct": 0.9},
        {"input_size": (3, 24, 41)},
        {"input_size": (3, 24, 41), "crop_mode": "border"},
        {"is_training": True, "no_aug": True},
        {"naflex": True, "patch_size": 4, "max_seq_len": 50},
        {"normalize": False},
        {"use_prefetcher": True},
    ],
    ids=str,
)
def test_timms_transforms_without_chance(options):
    transform = create_transform(**{"input_size": 32, **options})
    is_raw = "normalize" in options or "use_prefetcher" in options
    assert_gives(transform, transform, dtype="uint8" if is_raw else "float32", layout="NCHW")


@pytest.mark.parametrize(
    "weights",
    [
        torchvision.models.ResNet50_Weights.IMAGENET1K_V2,
        torchvision.models.Swin_T_Weights.DEFAULT,
        torchvision.models.segmentation.FCN_ResNet50_Weights.DEFAULT,
        torchvision.models.detection.SSD300_VGG16_Weights.DEFAULT,
    ],
    ids=str,
)
def test_torchvisions_presets(weights):
    assert_gives(weights.transforms(), weights.transforms())


@pytest.mark.parametrize("size", [32, (24, 41)])
@pytest.mark.parametrize("resize_mode", ["shortest", "longest", "squash"])
@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
def test_open_clips_evaluation(size, resize_mode, mode):
    transform = open_clip.image_transform(size, False, resize_mode=resize_mode, fill_color=7)
    assert_gives(transform, transform, mode=mode)


def pixel_values(processor):
    return lambda image: processor(image, return_tensors="pt")["pixel_values"][0]


def square(side):
    return {"height": side, "width": side}


PROCESSORS = [
    *((name, {}) for name in ("ViT", "ConvNext", "CLIP", "Bit", "Siglip", "DeiT", "Blip")),
    *((name, {}) for name in ("Beit", "MobileNetV1", "MobileNetV2", "Segformer")),
    ("ConvNext", {"size": {"shortest_edge": 30}, "crop_pct": 0.9}),
    ("Bit", {"size": {"shortest_edge": 36}, "crop_size": square(31)}),
    ("CLIP", {"do_resize": False, "crop_size": {"height": 64, "width": 45}}),
    ("ViT", {"size": {"height": 9, "width": 50}, "do_normalize": False}),
    ("ViT", {"size": square(20), "rescale_factor": 1 / 127.5, "image_mean": 1, "image_std": 1}),
]


@pytest.mark.parametrize("backend", ["", "Pil"])
@pytest.mark.parametrize(("model", "options"), PROCESSORS, ids=str)
def test_image_processors(model, options, backend):
    processor = getattr(transformers, f"{model}ImageProcessor{backend}")(**options)
    assert_gives(processor, pixel_values(processor))


def test_a_processor_resizes_photos_as_torch_does(photos):
    for processor in (transformers.ViTImageProcessor(), transformers.CLIPImageProcessor()):
        for path in photos[::40]:
            image = Image.open(path).convert("RGB")
            got = run(as_steps(processor), from_pillow(image)).transpose(2, 0, 1)
            np.testing.assert_allclose(got, pixel_values(processor)(image), atol=2e-6)


def test_a_processor_sees_the_draft():
    processor, image = (
        transformers.ViTImageProcessor(size=square(14)),
        Image.open(io.BytesIO(JPEGS[0])),
    )
    image.draft("RGB", (14, 14))
    with rf.Loader(rf.Images(JPEGS[:1], draft=True), processor, batch_size=1) as loader:
        np.testing.assert_allclose(
            next(iter(loader))[0][0], pixel_values(processor)(image), atol=2e-6
        )


def test_the_timm_wrapper_and_grey_images():
    wrapper = transformers.TimmWrapperImageProcessor({"input_size": (3, 32, 32), "crop_pct": 0.9})
    assert_gives(wrapper, pixel_values(wrapper))
    clip = transformers.CLIPImageProcessor()
    assert_gives([T.Pad(0), clip], pixel_values(clip), mode="L")
    with pytest.raises(rf.ConfigError, match='mode="RGB"'):
        load(clip, "RGBA")
    with pytest.raises(rf.SampleError, match="not RGBA"):
        load([T.Map(lambda image, target: (image, target)), clip], "RGBA")


class Darkening(transformers.ViTImageProcessor):
    __module__ = "convnext"  # a script may have the name of a model

    def resize(self, *arguments, **options):
        return super().resize(*arguments, **options) // 2


@pytest.mark.parametrize(
    "make",
    [
        Darkening,
        transformers.DINOv3ViTImageProcessor,  # which resizes floats
        transformers.EfficientNetImageProcessor,
        lambda: transformers.ViTImageProcessor(resample=0),
        lambda: transformers.CLIPImageProcessor(size={"shortest_edge": 30, "longest_edge": 40}),
        lambda: transformers.ViTImageProcessor(do_pad=True, pad_size=square(230)),
    ],
)
def test_any_other_processor_runs_as_it_is(make):
    assert_gives(make(), pixel_values(make()), is_native=False)


def test_a_processor_with_a_replaced_method_runs_as_it_is():
    processor = transformers.ViTImageProcessor(size=square(20))
    processor.resize = functools.partial(processor.resize, antialias=False)
    assert_gives(processor, pixel_values(processor), is_native=False)


def test_code_after_a_processor_gets_its_dict():
    processor = transformers.ViTImageProcessor()
    chain = v1.Compose([processor, lambda result: result["pixel_values"][0]])
    assert_gives(chain, chain, is_native=False)


def test_a_processor_with_more_results_delivers_them_all():
    processor = transformers.DetrImageProcessor(size=square(32))
    with rf.Loader(rf.Images(JPEGS), processor, batch_size=2, workers=0, output="torch") as loader:
        got = next(iter(loader))[0]
    images = [to_pillow(rf.Images(JPEGS)[index][0]) for index in range(2)]
    torch.testing.assert_close(got, dict(processor(images, return_tensors="pt")))


class Trimming(timm.data.transforms.CenterCropOrPad):
    def forward(self, image):
        return super().forward(image).rotate(90)


def test_subclasses_and_altered_transforms_run_as_they_are():
    operation = auto_augment.AugmentOp("Invert", prob=1)
    operation.aug_fn = lambda image, **_: image.rotate(90)
    hooked = torchvision.models.ResNet18_Weights.DEFAULT.transforms()
    hooked.register_forward_hook(lambda module, given, result: -result)
    own = v2.AutoAugment()
    own._policies = [(("Invert", 1.0, None),)]
    for chain in ([Trimming(20), v1.ToTensor()], [operation, v1.ToTensor()], [hooked]):
        assert_gives(chain, v1.Compose(chain), is_native=False)
    assert_gives([own, v1.ToTensor()], v1.Compose([own, v1.ToTensor()]), is_native=False)


@pytest.mark.parametrize("wrap", [list, v1.Compose])
def test_a_callable_gets_the_same_type_in_a_list_as_in_a_compose(wrap):
    seen = []

    def look(value):
        seen.append(type(value))
        return value

    load(wrap([look, v1.CenterCrop(9), look, v1.ToTensor(), look]))
    assert seen[:3] == [Image.Image, Image.Image, torch.Tensor]


def test_native_steps_go_on_from_the_array_that_ends_a_list():
    steps = [v1.CenterCrop(9), lambda image: np.asarray(image) // 2, T.Normalize(0, 1)]
    expected = v1.Compose([*steps[:2], v1.ToTensor()])
    assert_gives(steps, expected, is_native=False)


def test_a_change_to_timms_transform_shows_in_the_next_epoch():
    transform = create_transform(32, is_training=True)
    with rf.Loader(rf.Images(JPEGS), transform, batch_size=5) as loader:
        assert [images.shape[2] for images, _ in loader] == [32]
        transform.transforms[0].size = 16, 16
        assert [images.shape[2] for images, _ in loader] == [16]


def draw_like(monkeypatch, seed, plan):
    """Have the libraries make the draws that the core made for `plan`, which it did from `seed`."""
    rng = rng_of(seed)
    found = [given for name, given, _ in reference.operations(plan.numbers) if name == "mixture"]

    def lazily(items, count, replace=True, p=None):
        return (items[rng.below(len(items))] for _ in range(count))

    def weights(*_):
        rng.bits()
        return [weight for weight, _ in reference.branches(*found[0][2:])]

    def share(*_):
        rng.bits()
        return found[0][1]

    generator = SimpleNamespace(
        random=rng.random,
        uniform=rng.uniform,
        gauss=lambda mean, spread: mean + spread * rng.normal(),
        randint=lambda low, high: low + rng.below(high - low + 1),
        choice=lambda items: items[rng.below(len(items))],
    )
    for module in (auto_augment, random_erasing, timm.data.transforms, timm.data.naflex_transforms):
        monkeypatch.setattr(module, "random", generator)
    monkeypatch.setattr(auto_augment, "_randomly_negate", lambda v: -v if rng.below(2) else v)
    monkeypatch.setattr(np.random, "choice", lazily)
    monkeypatch.setattr(np.random, "randint", lambda low, high: low + rng.below(high - low))
    monkeypatch.setattr(np.random, "dirichlet", weights)
    monkeypatch.setattr(np.random, "beta", share)
    monkeypatch.setattr(torch, "rand", lambda _: torch.tensor(rng.random()))


TRAINING = [
    {"interpolation": "random", "vflip": 0.5, "re_prob": 0.8, "re_count": 3},
    {"train_crop_mode": "rkrc", "interpolation": "bicubic"},
    {"train_crop_mode": "rkrr", "interpolation": "random", "input_size": (3, 24, 41)},
    {"naflex": True, "patch_size": 4, "max_seq_len": 50},
    *(
        {"auto_augment": name, "interpolation": "nearest"}
        for name in (
            *("rand-m9-mstd0.5-inc1", "rand-m15-mmax20-n4-p1", "rand-t3a-mstd101"),
            *("original", "originalr-mstd2", "v0", "v0r", "augmix-m5-w4-d2", "augmix-m9-a0.3"),
        )
    ),
]


@pytest.mark.parametrize("options", TRAINING, ids=str)
def test_timms_training_gives_timms_pixels_for_the_same_draws(monkeypatch, options):
    transform = create_transform(
        **{"input_size": 32, "is_training": True, "color_jitter": None, **options}
    )
    assert load(copy.deepcopy(transform))[1] == 0
    steps = as_steps(transform)
    for seed in range(60):
        pixels = PICTURES[seed % len(PICTURES)]
        plan = plan_of(steps, pixels.shape, seed)
        draw_like(monkeypatch, seed, plan)
        expected = transform(to_pillow(pixels)).permute(1, 2, 0)
        np.testing.assert_allclose(rendered(pixels, plan), expected, atol=2e-6)


@pytest.mark.parametrize("name", auto_augment.NAME_TO_OP)
def test_each_of_timms_operations_gives_its_pixels(monkeypatch, name):
    settings = {"interpolation": 0, "translate_const": 11, "translate_pct": 0.3, "magnitude_std": 3}
    operation = auto_augment.AugmentOp(name, 0.9, 6, settings)
    for seed in range(8):
        plan = plan_of(as_steps(operation), PROBE.shape, seed)
        draw_like(monkeypatch, seed, plan)
        np.testing.assert_array_equal(rendered(PROBE, plan), operation(to_pillow(PROBE)))


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize("policy", v2.AutoAugmentPolicy)
def test_autoaugment_gives_torchvisions_pixels_for_the_same_draws(module, policy):
    theirs, pixels = module.AutoAugment(policy, fill=50), PICTURES[0]
    pairs, steps = v1.AutoAugment(policy).policies, as_steps(theirs)
    space = v1.AutoAugment()._augmentation_space(10, pixels.shape[:2])
    for seed in range(120):
        rng, image = rng_of(seed), to_pillow(pixels)
        for name, p, grade in pairs[rng.below(25)]:
            if rng.random() < p:
                image = apply(theirs, space, image, name, grade, rng)
        np.testing.assert_array_equal(run(steps, pixels, seed), image)


def apply(transform, space, image, name, grade, rng):
    """One of torchvision's operations, with the core's draw of its sign."""
    if isinstance(transform, v2.Transform):
        grades, is_signed = transform._AUGMENTATION_SPACE[name]
        grades = grades(10, *v2.functional.get_size(image))
    else:
        grades, is_signed = space[name]
    amount = float(grades[grade]) if grades is not None and grades.ndim else 0.0
    amount *= -1 if rng.below(2) and is_signed else 1
    if isinstance(transform, v2.Transform):
        return transform._apply_image_or_video_transform(
            image, name, amount, transform.interpolation, transform._fill
        )
    fill = None if transform.fill is None else [float(transform.fill)] * 3
    return v1.autoaugment._apply_op(image, name, amount, transform.interpolation, fill)


@pytest.mark.parametrize("module", [v1, v2])
@pytest.mark.parametrize("fill", [None, 90])
def test_augmix_gives_torchvisions_pixels_for_the_same_draws(module, fill):
    theirs, pixels = module.AugMix(10, 3, chain_depth=1, fill=fill), PICTURES[0]
    space = v1.AugMix()._augmentation_space(10, pixels.shape[:2])
    image, steps, errors = torch.from_numpy(pixels).permute(2, 0, 1), as_steps(theirs), []
    for seed in range(80):
        plan, rng = plan_of(steps, pixels.shape, seed), rng_of(seed)
        _, share, *rest = list(reference.operations(plan.numbers))[-1][1]
        rng.bits(), rng.bits()
        mixed = torch.tensor(share) * image
        for weight, _ in reference.branches(*rest):
            name, grade = list(space)[rng.below(len(space))], rng.below(10)
            mixed += torch.tensor(weight) * apply(theirs, space, image, name, grade, rng)
        got, expected = rendered(pixels, plan), mixed.byte().permute(1, 2, 0).numpy()
        assert_within_a_level(got, expected, share=0.2)
        errors.append(np.mean(got != expected))
    assert np.mean(errors) < 0.005


def test_augmix_is_the_same_step_on_a_tensor():
    on_tensor, in_python = load([v2.ToImage(), v2.AugMix()], dtype="uint8")
    assert in_python == 0
    torch.testing.assert_close(on_tensor, load(T.AugMix(), dtype="uint8")[0])


def on_floats(erasing):
    return v1.Compose([v1.ToTensor(), erasing])


NEAREST = {"interpolation": Image.Resampling.NEAREST}
JITTER = {"color_jitter": (0.3, 0.3, 0.2, 0.1), "color_jitter_prob": 0.7, "gray_scale_prob": 0.2}
RANDOM = {
    "AutoAugment": v2.AutoAugment,
    "AugMix": v2.AugMix,
    "a deep AugMix": lambda: v1.AugMix(9, 2, 2, 0.3, all_ops=False),
    "timm's AugMix": lambda: auto_augment.augment_and_mix_transform("augmix-m7-a2", {**NEAREST}),
    "blended": lambda: auto_augment.augment_and_mix_transform("augmix-m9-w2-b1", {**NEAREST}),
    "weighted": lambda: auto_augment.rand_augment_transform("rand-n3-t3aw", {**NEAREST}),
    "3a": lambda: create_transform(16, True, auto_augment="3a", grayscale_prob=0.2),
    "colours": lambda: on_floats(random_erasing.RandomErasing(0.9, mode="rand", device="cpu")),
    "noise": lambda: create_transform(16, True, re_prob=0.7, re_mode="pixel", re_count=3),
    "open_clip": lambda: open_clip.image_transform(16, True, aug_cfg=JITTER),
}


@pytest.mark.filterwarnings("ignore:Unused augmentation")
@pytest.mark.parametrize("name", RANDOM)
def test_the_draws_are_distributed_as_the_librarys(name):
    transform = RANDOM[name]()

    def theirs(image):
        result = transform(image)
        return result.permute(1, 2, 0).numpy() if torch.is_tensor(result) else result

    assert load(transform)[1] == 0
    assert distance(as_steps(transform), theirs, torch) < ALIKE


@pytest.mark.parametrize("alpha", [0.01, 0.4, 1, 30])
def test_the_weights_of_a_mixture_are_dirichlet(alpha):
    step, shares = T.AugMix(alpha=alpha), []
    for seed in range(3000):
        _, share, *rest = list(reference.operations(plan_of(step, (4, 4, 3), seed).numbers))[-1][1]
        shares.append([share, *(weight for weight, _ in reference.branches(*rest))])
    shares = np.array(shares)
    np.testing.assert_allclose(shares.sum(1), 1, atol=1e-6)
    np.testing.assert_allclose(shares.mean(0), [1 / 2, 1 / 6, 1 / 6, 1 / 6], atol=0.025)
    assert shares[:, 0].var() == pytest.approx(1 / (4 * (2 * alpha + 1)), rel=0.08)
