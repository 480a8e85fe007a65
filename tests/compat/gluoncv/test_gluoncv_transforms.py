"""GluonCV's SSD transforms and their parts, called directly and fused by a DataLoader."""

import json
import pickle

import numpy as np
import pytest
from support import GOLDEN, KERNELS, jpegs, picture
from support import ssd_reference as ref
from support.mxnet_crops import CROPS
from support.mxnet_reference import cv_resize

import recfeed as rf
from recfeed._core._native import Op
from recfeed._core.plan import Plan, draw
from recfeed.compat import gluoncv as gcv
from recfeed.compat import mxnet as mx
from recfeed.compat.gluoncv import _draws
from recfeed.compat.gluoncv.data.batchify import Append, Pad, Stack, Tuple
from recfeed.compat.gluoncv.data.transforms import bbox, experimental, image
from recfeed.compat.gluoncv.data.transforms.presets import ssd
from recfeed.compat.mxnet.gluon.data import DataLoader

Train, Val = ssd.SSDDefaultTrainTransform, ssd.SSDDefaultValTransform
MEAN, STD = np.array(rf.transforms.IMAGENET_MEAN), np.array(rf.transforms.IMAGENET_STD)
ANCHORS = rf.detection.ssd_anchors((8, 16, 32), 64, 80)
PADDED = Tuple(Stack(), Pad(pad_val=-1))
ROWS = np.array([[3, 4, 20, 30, 1, 7], [25, 2, 50, 20, 0, 8]], np.float32)


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(mx._chance, "_seeded", {})
    mx.random.seed(0)


@pytest.fixture(scope="module")
def patches(tmp_path_factory):
    path = ref.write_patches(tmp_path_factory.mktemp("patches") / "a.rec", 12)
    return gcv.data.RecordFileDetection(path)


def epoch(dataset, batchify_fn, **options):
    mx.random.seed(0)
    np.random.seed(0)
    return list(DataLoader(dataset, 4, shuffle=True, batchify_fn=batchify_fn, **options))


@pytest.mark.parametrize("case", range(3))
def test_the_validation_transform_gives_gluoncvs_pixels(case):
    size = json.loads((GOLDEN / "det/expected.json").read_text())["val"][case]
    dataset = gcv.data.RecordFileDetection(GOLDEN / "det/extra.rec")
    dataset = dataset.shard(5, size["item"]).transform(Val(size["width"], size["height"]))
    loader, saved = DataLoader(dataset, 1, batchify_fn=PADDED), np.load(GOLDEN / "det/expected.npz")
    assert loader._fused
    for pixels, label in (dataset[0], [field[0] for field in next(iter(loader))]):
        assert pixels.dtype == label.dtype == np.float32
        np.testing.assert_allclose(pixels, saved[f"val.{case}.image"], atol=1e-6)
        np.testing.assert_array_equal(label, saved[f"val.{case}.label"])


@pytest.mark.parametrize("method", range(5))
@pytest.mark.frameworks
def test_the_float_resize_is_opencvs_on_a_real_canvas(method, monkeypatch):
    rng, pixels = np.random.default_rng(method), picture(37, 53)
    for turn in range(30):
        colours = rng.uniform(-1, 1, (3, 4))
        canvas = np.zeros((400, 400, 3), np.float32)
        canvas[100:137, 100:153] = pixels @ colours[:, :3].T + colours[:, 3]
        top, left = rng.integers(-60, 45, 2).tolist()
        rows, columns, height, width = rng.integers(1, 150, 4).tolist()
        if turn < 8:
            rows, columns = height * (1 + turn % 2) // 2 + 1, width * (1 + turn % 3) // 2 + 1
        window = canvas[100 + top : 100 + top + rows, 100 + left : 100 + left + columns]
        expected = cv_resize(window, height, width, method)[:, :: -1 if turn % 2 else 1]
        plan, results = Plan(37, 53, 3), []
        plan.add(Op.float_resize.value, top, left, rows, columns, height, width, method)
        plan.add(turn % 2, *colours.ravel())
        for kernels in KERNELS:
            monkeypatch.setenv("RECFEED_KERNELS", kernels)
            results.append(np.full((1, 3, height, width), np.nan, np.float32))
            draw(pixels, plan, results[-1], 0, interleaved=False)
        np.testing.assert_array_equal(results[0], results[-1])
        np.testing.assert_allclose(results[0][0].transpose(1, 2, 0), expected, atol=0.02)


def test_the_training_transform_is_its_parts_in_turn(monkeypatch):
    """The parts are made to draw what the whole has drawn."""
    drawn, transform, pixels = {}, Train(40, 30, std=1), picture(37, 53)

    def recording(name, function):
        return lambda *arguments: drawn.setdefault(name, function(*arguments))

    for name in ("colours", "canvas", "window"):
        monkeypatch.setattr(_draws, name, recording(name, getattr(_draws, name)))
    outcomes = set()
    for turn in range(120):
        drawn.clear()
        got, label = transform(pixels if turn % 3 else pixels.astype(np.float32), ROWS)
        values, rows = experimental.image.random_color_distort(pixels), ROWS
        if "canvas" in drawn:
            values, (x, y, _, _) = image.random_expand(values, fill=MEAN * 255)
            rows = bbox.translate(rows, x, y)
        rows, window = experimental.bbox.random_crop_with_constraints(rows, values.shape[1::-1])
        values, rows = mx.image.fixed_crop(values, *window), bbox.resize(rows, window[2:], (40, 30))
        is_flipped = not np.allclose(label, rows)
        np.testing.assert_allclose(label, bbox.flip(rows, (40, 30), is_flipped), atol=1e-4)
        got = got.transpose(1, 2, 0)[:, :: -1 if is_flipped else 1]
        gaps = [abs(image.imresize(values, 40, 30, m) / 255 - MEAN - got).max() for m in range(5)]
        assert min(gaps) < 1e-4
        outcomes.add((int(np.argmin(gaps)), is_flipped, "canvas" in drawn))
    assert len(outcomes) >= 19


def test_colours_have_gluoncvs_distribution():
    pixel = np.array([[[200, 90, 30]]], np.uint8)
    ours = np.array([experimental.image.random_color_distort(pixel)[0, 0] for _ in range(3000)])
    rng, values = np.random.default_rng(0), np.repeat(pixel[0].astype(float), 30000, 0)

    def half(low, high, otherwise):
        shape = (len(values), 1)
        return np.where(rng.random(shape) < 0.5, rng.uniform(low, high, shape), otherwise)

    values = (values + half(-32, 32, 0)) * half(0.5, 1.5, 1)
    factor = half(0.5, 1.5, 1)
    values = factor * values + (1 - factor) * values @ np.array([[0.299], [0.587], [0.114]])
    y, i, q = [[0.299, 0.587, 0.114], [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]] @ values.T
    turned = (i + 1j * q) * np.exp(1j * np.pi * half(-18, 18, 0)[:, 0])
    back = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])
    theirs = np.stack([y, turned.real, turned.imag], 1) @ back.T
    quantiles = (0.05, 0.25, 0.5, 0.75, 0.95)
    np.testing.assert_allclose(*(np.quantile(v, quantiles, 0) for v in (ours, theirs)), atol=9)
    assert ours.min() < 0 < 255 < ours.max()
    assert 0.045 < (ours == pixel[0]).all(1).mean() < 0.08


def test_crops_have_gluoncvs_distribution():
    case = CROPS["ssd_crop"]
    size = case["width"], case["height"]
    crops = [
        experimental.bbox.random_crop_with_constraints(case["boxes"], size) for _ in range(4000)
    ]
    x, y, width, height = np.array([window for _, window in crops]).T
    area = width * height / np.prod(size)
    measures = {"area": area, "aspect": width / height}
    measures |= {"centre_x": (x + width / 2) / size[0], "centre_y": (y + height / 2) / size[1]}
    for name, values in measures.items():
        for share, value in zip(CROPS["quantiles"], case[name], strict=True):
            assert (
                (values < value - 1e-3).mean() - 0.03
                < share
                < (values < value + 1e-3).mean() + 0.03
            )
    assert area.mean() == pytest.approx(case["mean_area"], abs=0.02)
    assert (area == 1).mean() == pytest.approx(case["share_uncropped"], abs=0.03)
    assert (width > height).mean() == pytest.approx(case["share_wider_than_tall"], abs=0.03)
    assert np.mean([len(r) for r, _ in crops]) == pytest.approx(case["mean_boxes_kept"], abs=0.04)


def test_fused_boxes_stay_on_their_objects(patches, monkeypatch):
    monkeypatch.setattr(_draws, "colours", lambda rng: (np.eye(3), 0))
    loader = DataLoader(patches.transform(Train(128, 128)), 12, batchify_fn=PADDED)
    for images, labels in (batch for _ in range(6) for batch in loader):
        levels = (images.transpose(0, 2, 3, 1) * STD + MEAN) * 255
        for key, (pixels, label) in enumerate(zip(levels, labels.asnumpy(), strict=True)):
            for *corners, number, extra in label[label[:, 4] >= 0]:
                rows, columns = np.nonzero(abs(pixels - ref.PATCHES[int(number)]).max(2) < 70)
                bounds = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
                np.testing.assert_allclose(bounds, corners, atol=4)
                assert extra == key


@pytest.mark.parametrize(
    ("batchify_fn", "options"),
    [
        (Tuple(Stack(), Stack(), Stack()), {"num_workers": 2}),
        (None, {}),
        (lambda samples: Tuple(Stack(), Stack(), Pad())(samples), {"num_workers": 2}),
    ],
)
def test_fused_targets_are_those_of_the_fused_boxes(patches, batchify_fn, options):
    encoded = patches.transform(Train(80, 64, ANCHORS, iou_thresh=0.4, box_norm=(1, 2, 3, 4)))
    generator = gcv.model_zoo.ssd.target.SSDTargetGenerator(0.4, 0.5, -1, (1, 2, 3, 4))
    plain = epoch(patches.transform(Train(80, 64)), PADDED)
    for (images, labels), got in zip(plain, epoch(encoded, batchify_fn, **options), strict=True):
        assert type(got) is (tuple if batchify_fn else list)
        expected = images, *generator(ANCHORS, None, labels[..., :4], labels[..., 4:5])[:2]
        for field, wanted in zip(got, expected, strict=True):
            assert field.asnumpy().dtype == np.float32
            np.testing.assert_array_equal(field, wanted)


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_every_dataset_fuses_unless_the_users_code_makes_the_samples(patches):
    class Shifted(gcv.data.RecordFileDetection):
        def __getitem__(self, idx):
            pixels, label = super().__getitem__(idx)
            return pixels, label + 1

    class Doubled(Val):
        def __call__(self, src, label):
            return super().__call__(src, 2 * label)

    voc, val = (GOLDEN / "det/voc", [(2007, "trainval")]), Val(20, 10)
    fusing = [
        patches.transform(val).shard(2, 1).take(3),
        gcv.data.VOCDetection(*voc, transform=val),
        gcv.data.VOCDetection(*voc, preload_label=False).transform(val),
        gcv.data.LstDetection(GOLDEN / "det/basic.lst", GOLDEN / "det/images").transform(val),
    ]
    others = [
        Shifted(patches.filename).transform(val),
        patches.transform(Doubled(20, 10)),
        patches.transform(lambda x, y: (x[::-1], y)).transform(val),
    ]
    for dataset in fusing + others:
        for batchify_fn in (PADDED, Tuple(Append(), Append())):
            loader = DataLoader(dataset, 3, batchify_fn=batchify_fn)
            assert bool(loader._fused) == (dataset in fusing)
            expected = batchify_fn([dataset[i] for i in range(3)])
            np.testing.assert_equal(next(iter(loader)), expected)


def test_no_objects_tiny_pictures_and_bad_records(tmp_path):
    labels = [[2, 5], [2, 5, *[-1] * 5], [2, 5, 1, 0.1, 0.1, 0.9, 0.9], [2, 5, 1, 0, 0, 1, 1]]
    images = [*jpegs(2), *jpegs(1, 1, 1), b"no picture"]
    dataset = gcv.data.RecordFileDetection(ref.write_labelled(tmp_path / "a.rec", images, labels))
    dataset = pickle.loads(pickle.dumps(dataset.transform(Train(80, 64, ANCHORS))))
    with pytest.raises(rf.SampleError, match="a.rec, sample 3"):
        list(DataLoader(dataset, 4))
    loader = DataLoader(dataset, 4, on_error="skip")
    with pytest.warns(rf.DataWarning, match="sample 3"):
        batches = [batch for _ in range(10) for batch in loader]
    for images, classes, offsets in [
        *batches,
        Tuple([Stack()] * 3)([dataset[i] for i in range(3)]),
    ]:
        assert np.isfinite(images).all()
        assert np.isfinite(offsets).all()
        assert classes.max(1).tolist() == [0, 0, 2]


def test_the_box_helpers():
    assert bbox.crop(ROWS, (10, 5, 20, 20)).tolist() == [
        [0, 0, 10, 20, 1, 7],
        [15, 0, 20, 15, 0, 8],
    ]
    assert bbox.crop(ROWS, (10, 5, 20, 20), False).tolist() == [[0, 0, 10, 20, 1, 7]]
    assert bbox.crop(ROWS, (21, None, None, None)).tolist() == [[4, 2, 29, 20, 0, 8]]
    assert bbox.flip(ROWS, (60, 40), True, True)[0].tolist() == [40, 10, 57, 36, 1, 7]
    assert bbox.resize(ROWS, (10, 10), (20, 5))[0].tolist() == [6, 2, 40, 15, 1, 7]
    assert bbox.translate(ROWS, 1, 2)[0].tolist() == [4, 6, 21, 32, 1, 7]
    helpers = gcv.utils.bbox
    assert helpers.bbox_iou([[0, 0, 2, 2]], [[1, 0, 3, 2], [5, 5, 6, 6]]).tolist() == [[1 / 3, 0]]
    assert helpers.bbox_iou([[0, 0, 2, 2]], [[1, 0, 3, 2]], 1).tolist() == [[0.5]]
    assert helpers.bbox_xywh_to_xyxy((1, 2, 5, 0)) == (1, 2, 5, 2)
    assert helpers.bbox_xyxy_to_xywh(ROWS[:1, :4]).tolist() == [[3, 4, 18, 27]]
    assert helpers.bbox_clip_xyxy([-1, 2, 50, 9], 20, 8) == (0, 2, 19, 7)


def test_the_image_helpers():
    pixels = picture(30, 50)
    assert image.resize_long(pixels, 20).shape == (12, 20, 3)
    assert image.resize_short_within(pixels, 60, 1000).shape == (60, 100, 3)
    assert image.resize_short_within(pixels, 60, 70, 8).shape == (40, 64, 3)
    canvas, place = image.resize_contain(pixels, (60, 34), (1, 2, 3))
    assert (place, canvas[0, :2].tolist()) == ((5, 2, 50, 30), [[1, 2, 3]] * 2)
    np.testing.assert_array_equal(canvas[2:32, 5:55], pixels)
    assert image.resize_contain(pixels, (25, 25))[1] == (0, 5, 25, 15)
    flipped, flips = image.random_flip(pixels, px=1)
    assert (flips, (flipped == pixels[:, ::-1]).all()) == ((True, False), True)
    crops = image.ten_crop(pixels, (20, 10))
    np.testing.assert_array_equal(crops[[0, 7]], [pixels[10:20, 15:35], pixels[20:, 19::-1]])
    noise = [image.random_pca_lighting(np.zeros((1, 1, 3)), 0.1)[0, 0] for _ in range(500)]
    np.testing.assert_allclose(np.std(noise, 0), 5.546 * 0.58, rtol=0.1)
    inputs, shown = ssd.load_test(GOLDEN / "det/images/0.png", 92)
    assert (inputs.shape, shown.shape) == ((1, 3, 98, 92), (98, 92, 3))
    np.testing.assert_allclose(inputs[0].transpose(1, 2, 0), (shown / 255 - MEAN) / STD, atol=1e-5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: Train(0, 8), "width=0"),
        (lambda: Train(10**5, 10**5), "limit"),
        (lambda: Train(8, 8, std=(1, 0, 1)), "std=0"),
        (lambda: Train(8, 8, ANCHORS.T), "anchors has shape"),
        (lambda: Train(8, 8, iou_threshold=0.3), "iou_thresh"),
        (lambda: Train(8, 8, ANCHORS), "made for images of 64 x 80"),
        (lambda: Train(80, 64, ANCHORS)(picture(9, 9), ROWS[:, :4]), "and the class"),
        (lambda: Val(8, 8)(picture(9, 9, channels=1), ROWS), "3 channels"),
        (lambda: image.random_expand(picture(9, 9), 10**6), "limit"),
        (lambda: experimental.bbox.random_crop_with_constraints(ROWS, (9, 9), 0.5, 2), "max_scale"),
    ],
)
def test_what_cannot_be_honoured_is_refused(call, words):
    with pytest.raises(rf.RecfeedError, match=words):
        call()
