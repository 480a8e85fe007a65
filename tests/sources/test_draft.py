"""`draft=True` gives the pixels of Pillow's `draft`, and targets follow."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import encode, from_pillow, load_all, picture, to_pillow
from support.jpeg_regions import SAMPLINGS, cropped, jpeg, random_box
from support.plans import plan_of, run

import recfeed as rf
from recfeed import transforms as T
from recfeed._sources.jpeg_segments import can_draft


def by_pillow(encoded, height, width):
    """The upright draft for a resize of the upright picture."""
    image = Image.open(io.BytesIO(encoded))
    is_turned = image.getexif().get(0x0112, 1) > 4
    image.draft(None, (height, width) if is_turned else (width, height))
    return from_pillow(ImageOps.exif_transpose(image).convert("RGB"))


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 3}])
def test_every_part_of_a_draft_equals_pillows(kernels, sampling, options):
    rng = np.random.default_rng(0)
    for seed in range(8):
        height, width = np.exp(rng.uniform(2.1, 5.5, 2)).astype(int).tolist()
        encoded = jpeg(sampling, height, width, seed, quality=(30, 100)[seed % 2], **options)
        chunk = rf.Images([encoded], draft=True)._fetch([0])
        for reduction in (2, 4, 8):
            size = height // reduction, width // reduction
            expected = by_pillow(encoded, *size)
            for box in [(0, 0, *expected.shape[:2]), random_box(rng, *expected.shape[:2])]:
                plan = chunk.plan(0)
                plan.resize(*size, "nearest")
                plan.numbers = plan.numbers[:2]  # the draft, without its resize
                plan.note_resize(*expected.shape[:2])
                plan.crop(*box)
                np.testing.assert_array_equal(chunk.pixels(0, plan), cropped(expected, box))
        assert not chunk.by_pillow


def as_cmyk(pixels):
    out = io.BytesIO()
    to_pillow(pixels).convert("CMYK").save(out, "JPEG")
    return out.getvalue()


FILES = [
    *(encode(picture(203, 331, turn), exif=turned(turn)) for turn in range(1, 9)),
    encode(picture(30, 41)),
    encode(picture(301, 187), keep_rgb=True),
    as_cmyk(picture(99, 250)),
    encode(picture(120, 150), "PNG"),
]


@pytest.mark.parametrize("last", [[], [np.copy]], ids=["engine", "python"])
@pytest.mark.parametrize(
    ("first", "steps"),
    [
        (T.Resize((20, 70)), [T.Resize((20, 70)), T.Resize(8)]),
        (T.Resize(24), [T.Resize(24, "lanczos"), T.CenterCrop(21)]),
        (T.Resize(45), [T.RandomHorizontalFlip(1), T.RandomInvert(1), T.Resize(45)]),
        (T.Resize(None, max_size=70), [T.Letterbox(70)]),
    ],
)
def test_the_steps_see_pillows_draft(first, steps, last):
    got = load_all(rf.Images(FILES, draft=True), [*steps, *last], isolation="thread")
    for image, encoded, size in zip(got, FILES, rf.Images(FILES).sizes, strict=True):
        plan = plan_of(first, (*size, 3))
        expected = run(steps, by_pillow(encoded, plan.height, plan.width))
        np.testing.assert_array_equal(image, expected)


def test_a_crop_before_the_resize_is_scaled():
    encoded = encode(picture(400, 640))
    (got,) = load_all(rf.Images([encoded], draft=True), [T.CenterCrop(160), T.Resize(30)])
    expected = run([T.CenterCrop(40), T.Resize(30)], by_pillow(encoded, 100, 160))
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("step", [T.Pad(3), T.PillowBlur(2), T.RandomRotation(20), np.copy])
def test_a_step_that_counts_in_pixels_gets_the_full_picture(step):
    steps = [step, T.Resize(20)]
    got, expected = (
        load_all(rf.Images(FILES[:1], draft=draft), steps, isolation="thread", seed=0)
        for draft in (True, False)
    )
    np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("scale", [None, (0.5, 0.9)])
def test_targets_and_the_matrix_land_on_the_marked_pixels(orientation, scale):
    stored = np.zeros((401, 521, 3), np.uint8)
    stored[150:262, 190:333] = 255
    encoded = encode(stored, quality=95, exif=turned(orientation))
    mask = rf.Images([encoded])[0][0][..., 0] > 127
    rows, columns = np.nonzero(mask)
    xyxy = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    resize = T.RandomResizedCrop(40, scale) if scale else T.Resize((45, 45))
    steps = [T.RandomHorizontalFlip(), resize]

    def batch_of(**given):
        source = rf.Images([encoded] * 4, exif=True, draft=True, **given)
        fields = ["image", "target", "matrix", "original_size"]
        options = {"layout": "NHWC", "dtype": "uint8", "collate": "list", "seed": 0, "workers": 0}
        with rf.Loader(source, steps, batch_size=4, fields=fields, **options) as loader:
            batch = next(iter(loader))
            assert not loader.stats()["planned_in_python"]
        return batch

    batch = batch_of(targets=[rf.Boxes([xyxy], [0])] * 4)
    masks = batch_of(masks=[mask.astype(np.uint8)] * 4)["target"]
    for row, image in enumerate(batch["image"]):
        assert tuple(batch["original_size"][row]) == mask.shape
        corners = np.c_[np.reshape(xyxy, (2, 2)), [1, 1]] @ batch["matrix"][row][:2].T
        box = batch["target"][row].xyxy[0].reshape(2, 2)
        np.testing.assert_allclose(np.sort(corners, axis=0).clip(0, len(image)), box, atol=1e-3)
        for weights, error in [(image[..., 0].astype(float), 0.1), (masks[row], 1)]:
            y, x = np.indices(weights.shape) + 0.5
            centre = [np.average(x, weights=weights), np.average(y, weights=weights)]
            np.testing.assert_allclose(centre, box.mean(axis=0), atol=error)


def test_a_lossless_jpeg_is_not_given_to_pillows_draft():
    assert can_draft(FILES[0])
    assert not can_draft(FILES[0].replace(b"\xff\xc0", b"\xff\xc3", 1))


def test_the_option_is_a_flag():
    with pytest.raises(rf.ConfigError, match="draft"):
        rf.Images(FILES, draft=4)
