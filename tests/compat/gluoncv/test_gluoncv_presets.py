"""The YOLO and Faster R-CNN presets, with the loader, sampler and batching that they use."""

import itertools
import random

import numpy as np
import pytest
from support import encode, picture
from support import ssd_reference as ref
from support.mxnet_reference import cv_resize

import recfeed as rf
from recfeed.compat import gluoncv as gcv
from recfeed.compat import mxnet as mx
from recfeed.compat.gluoncv.data import RandomTransformDataLoader
from recfeed.compat.gluoncv.data.batchify import Append, FasterRCNNTrainBatchify, Pad, Stack, Tuple
from recfeed.compat.gluoncv.data.sampler import SplitSortedBucketSampler
from recfeed.compat.gluoncv.data.transforms.presets import rcnn, ssd, yolo
from recfeed.compat.mxnet.gluon.data import DataLoader

Train, Val = rcnn.FasterRCNNDefaultTrainTransform, rcnn.FasterRCNNDefaultValTransform
MEAN, STD = np.array(rf.transforms.IMAGENET_MEAN), np.array(rf.transforms.IMAGENET_STD)
PADDED = Tuple(Stack(), Pad(pad_val=-1))
ROWS = np.array([[10, 5, 30, 15, 2, 1]], np.float64)


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    monkeypatch.setattr(mx._chance, "_seeded", {})
    gcv.utils.random.seed(0)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Twelve JPEGs of three shapes. A label's last column is the image's number."""
    images = [encode(picture(*[(40, 60), (50, 30), (20, 90)][key % 3], key)) for key in range(12)]
    labels = [[2, 6, *[1, 0.1, 0.2, 0.6, 0.9, key] * (1 + key % 2)] for key in range(12)]
    path = ref.write_labelled(tmp_path_factory.mktemp("photos") / "a.rec", images, labels)
    return gcv.data.RecordFileDetection(path)


def assert_same_tree(got, expected):
    assert type(got) is type(expected)
    if isinstance(got, (list, tuple)):
        for pair in zip(got, expected, strict=True):
            assert_same_tree(*pair)
    else:
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_array_equal(got.asnumpy(), expected.asnumpy())


@pytest.mark.parametrize(
    ("ours", "ssds"),
    [
        (yolo.YOLO3DefaultTrainTransform(32, 24, mixup=True), ssd.SSDDefaultTrainTransform(32, 24)),
        (yolo.YOLO3DefaultValTransform(32, 24), ssd.SSDDefaultValTransform(32, 24)),
    ],
)
def test_without_a_network_yolos_transforms_are_the_ssds(ours, ssds, photos):
    epochs = []
    for transform in (ours, ssds):
        mx.random.seed(0)
        loader = DataLoader(photos.transform(transform), 4, batchify_fn=PADDED)
        assert loader._fused
        epochs.append(list(loader))
    assert_same_tree(*epochs)


@pytest.mark.parametrize(
    "make",
    [
        lambda net: yolo.YOLO3DefaultTrainTransform(416, 416, net),
        lambda net: Train(600, 1000, net, ashape=128, multi_stage=False),
        FasterRCNNTrainBatchify,
    ],
)
def test_a_network_is_refused_with_the_way_to_do_without(make):
    with pytest.raises(rf.ConfigError, match="Pass net=None, and batch with"):
        make(object())


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(("max_size", "size"), [(99, (30, 60)), (50, (25, 50))])
def test_faster_rcnn_resizes_as_opencv_does(dtype, max_size, size):
    pixels = picture(20, 40).astype(dtype)
    expected = ((cv_resize(pixels, *size, 1) / 255 - MEAN) / STD).transpose(2, 0, 1)
    left, top, right, bottom = ROWS[0, :4] * size[0] / 20

    image, label, scale = Val(30, max_size)(mx.nd.array(pixels, dtype=dtype), ROWS)
    assert image.dtype == label.dtype == scale.dtype == np.float32
    np.testing.assert_allclose(image.asnumpy(), expected, atol=1e-4)
    assert label.tolist() == [[left, top, right, bottom, 2, 1]]
    assert scale.asnumpy().tolist() == [pytest.approx(20 / size[0])]

    image, label = Train(30, max_size, flip_p=1)(pixels, np.add(ROWS, [0, 0, 4, 0, 0, 0]))
    np.testing.assert_allclose(image.asnumpy(), expected[..., ::-1], atol=1e-4)
    assert label.tolist() == [[size[1] * 6 / 40, top, size[1] - left, bottom, 2, 1]]


def test_faster_rcnn_draws_its_side_and_its_flip():
    transform, rows = Train((10, 12), 99), np.array([[0, 0, 10, 10, 0]])
    samples = [transform(picture(20, 40), rows) for _ in range(200)]
    assert {image.shape for image, _ in samples} == {(3, 10, 20), (3, 11, 22), (3, 12, 24)}
    assert 75 < sum(label[0, 0] > 0 for _, label in samples) < 125


@pytest.mark.parametrize(
    ("transform", "batchify_fn", "size"),
    [
        (Val(32, 64), Tuple(Append(), Append(), Append()), 3),
        (Val(32, 64), mx.gluon.data.dataloader.default_batchify_fn, 1),
        (Val(32, 64), lambda samples: [scale for _, _, scale in samples], 3),
        (Train(32, 64, flip_p=1), FasterRCNNTrainBatchify(), 3),
        (Train(32, 64, flip_p=1), FasterRCNNTrainBatchify(None, 2), 2),
        (Train(32, 64, flip_p=0), FasterRCNNTrainBatchify(None, 2), 4),
    ],
)
def test_a_loader_gives_what_the_calls_give(transform, batchify_fn, size, photos):
    dataset = photos.transform(transform)
    loader = DataLoader(dataset, size, batchify_fn=batchify_fn, num_workers=2)
    assert loader._fused
    samples = [dataset[index] for index in range(12)]
    assert_same_tree(list(loader), [batchify_fn(samples[i : i + size]) for i in range(0, 12, size)])


def test_faster_rcnns_batches_pad_images_with_zero_and_labels_with_minus_one():
    wide, tall = mx.nd.ones((3, 1, 2)), mx.nd.ones((3, 2, 1))
    images, labels = FasterRCNNTrainBatchify()([(wide, ROWS), (tall, ROWS[:0])])
    assert images.asnumpy()[:, 2].tolist() == [[[1, 1], [0, 0]], [[1, 0], [1, 0]]]
    assert labels.asnumpy().tolist() == [ROWS.tolist(), [[-1] * 6]]


@pytest.mark.parametrize("batchify_fn", [Append(), Pad()])
def test_changing_a_batch_leaves_its_sample(batchify_fn):
    sample = mx.nd.ones((2,))
    batchify_fn([sample])[0][:] = 0
    assert sample.asnumpy().tolist() == [1, 1]


def test_the_inputs_for_a_demo_have_each_models_size(tmp_path):
    (path := tmp_path / "a.jpg").write_bytes(encode(picture(20, 45)))
    assert yolo.load_test(path, 50, stride=32)[0].shape == (1, 3, 64, 128)
    assert [shown.shape for shown in rcnn.load_test([path] * 2)[1]] == [(444, 1000, 3)] * 2


def sized(side):
    return yolo.YOLO3DefaultValTransform(side, side)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("is_own", [False, True], ids=["presets", "own functions"])
def test_a_transform_is_drawn_for_each_run_of_batches(is_own, workers, photos):
    presets = {side: sized(side) for side in (8, 16, 24)}
    transforms = [preset.__call__ if is_own else preset for preset in presets.values()]
    options = {"shuffle": True, "batchify_fn": PADDED, "num_workers": workers}
    loader = RandomTransformDataLoader(transforms, photos.take(11), 2, 2, **options)
    assert (len(loader), bool(loader._fused)) == (6, not is_own)
    seen = []
    for _ in range(4):
        sides, keys = [], []
        for batch in loader:
            sides.append(side := batch[0].shape[2])
            keys += (own := batch[1].asnumpy()[:, 0, 5].astype(int).tolist())
            assert_same_tree(batch, PADDED([presets[side](*photos[key]) for key in own]))
        assert sides[::2] == sides[1::2]
        assert sorted(keys) == list(range(11)) != keys
        seen += sides
    assert set(seen) == {8, 16, 24}


def test_a_bad_sample_under_a_random_transform_is_named_or_skipped(tmp_path):
    images, label = [encode(picture(9, 9)), b"no image"], [2, 5, 0, 0, 0, 1, 1]
    path = ref.write_labelled(tmp_path / "a.rec", images, [label] * 2)
    given = [sized(8), sized(16)], gcv.data.RecordFileDetection(path)
    for _ in range(4):
        with pytest.raises(rf.SampleError, match=r"a\.rec.* 1\b"):
            list(RandomTransformDataLoader(*given, batch_size=2))
    with pytest.warns(rf.DataWarning):
        ((kept, _),) = RandomTransformDataLoader(*given, batch_size=2, on_error="skip")
    assert len(kept) == 1


def test_buckets_hold_like_keys_and_the_parts_cover_the_set():
    keys = np.random.default_rng(0).permutation(22).tolist()
    parts = [SplitSortedBucketSampler(keys, 4, 3, 2, part, shuffle=True) for part in (0, 1)]
    epochs = [[list(part) for part in parts] for _ in range(2)]
    for epoch in epochs:
        assert [len(part) for part in parts] == [len(batches) for batches in epoch] == [3, 3]
        assert sorted(np.unique(epoch)) == list(range(22))
        for batches in epoch:
            ranked = sorted(keys[index] for index in np.unique(batches))
            for batch in batches:
                places = sorted(ranked.index(keys[index]) for index in batch)
                assert places == list(range(places[0], places[0] + 4))
    assert set(itertools.chain(*epochs[0][0])) != set(itertools.chain(*epochs[1][0]))
    assert list(SplitSortedBucketSampler([1, 1], 4)) == [[0, 1]]


def test_the_buckets_order_is_gluoncvs():
    random.seed(1)
    np.random.seed(1)
    sampler = SplitSortedBucketSampler([i * 7 % 5 for i in range(23)], 4, mult=2, shuffle=True)
    assert list(sampler) == [
        [6, 19, 17, 12],
        [13, 3, 1, 21],
        [15, 0, 10, 8],
        [11, 9, 4, 14],
        [16, 18, 20, 5],
        [7, 22, 2, 16],
    ]
