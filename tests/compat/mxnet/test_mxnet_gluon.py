"""`mx.gluon.data`, against what MXNet gave."""

import gzip
import json
import os
import pickle
import struct
import warnings

import numpy as np
import pytest
from support import GOLDEN, encode, jpegs, picture, write_rec
from support.datasets import hang
from support.mxnet_crops import CROPS, assert_crops_match, ruler

import recfeed as rf
from recfeed.compat import mxnet as mx
from recfeed.compat.mxnet import _ops
from recfeed.compat.mxnet.gluon import data
from recfeed.compat.mxnet.gluon.data import DataLoader, vision
from recfeed.compat.mxnet.gluon.data.vision import transforms as V

TRANSFORMS = json.loads((GOLDEN / "gluon/transforms.json").read_text())
SAMPLERS = json.loads((GOLDEN / "gluon/samplers.json").read_text())
ARRAYS = dict(np.load(GOLDEN / "gluon/transforms.npz"))
WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "thread_pool": True}]
raw_images = pytest.mark.filterwarnings("ignore:This batch is uint8")


@pytest.fixture
def images(tmp_path):
    return vision.ImageRecordDataset(write_rec(tmp_path / "a.rec", jpegs(10)))


def numbers(count=10):
    return data.SimpleDataset(range(count))


def listed(loader):
    return [batch.tolist() for batch in loader]


@raw_images
@pytest.mark.parametrize("name", [name for name in TRANSFORMS if "chain" in TRANSFORMS[name]])
def test_transforms_give_mxnets_pixels_alone_and_fused(name, kernels, tmp_path):
    case, expected = TRANSFORMS[name], ARRAYS[name]
    pixels = ARRAYS[f"input.{case['input']}"]
    chain = V.Compose([getattr(V, kind)(**options) for kind, options in case["chain"]])
    got = chain(mx.nd.array(pixels, dtype="uint8"))
    assert (type(got), got.dtype, got.shape) == (mx.nd.NDArray, expected.dtype, expected.shape)
    bound = 1e-4 if "rotate" in name else 1 if "interp" in name else 0
    np.testing.assert_allclose(got.astype(float), expected, atol=bound, rtol=0)

    path = write_rec(tmp_path / "a.rec", [encode(pixels, "PNG")])
    loader = DataLoader(
        vision.ImageRecordDataset(path, int(pixels.shape[2] == 3)).transform_first(chain), 1
    )
    assert loader._fused
    np.testing.assert_array_equal(next(iter(loader))[0][0], got, strict=True)


class Fixed:
    """In place of a generator."""

    def __init__(self, *values):
        self.normal = iter(values).__next__

    def uniform(self, low, high):
        return self.normal()


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("name", [name for name in TRANSFORMS if "op" in TRANSFORMS[name]])
def test_colours_give_mxnets_pixels(name, dtype):
    case, expected = TRANSFORMS[name], ARRAYS[name]
    pixels, factor = ARRAYS[f"input.{case['input']}"], case["factor"]
    if case["op"] == "saturation":  # MXNet's grey has only blue in it
        grey = pixels @ np.array([[0.299], [0.587], [0.114]])
        expected = np.clip(factor * pixels + (1 - factor) * grey, 0, 255).astype(np.uint8)
    transform = getattr(V, f"Random{case['op'].title()}")(1)
    got = transform._apply(pixels.astype(dtype), Fixed(*np.ravel(factor).tolist()))
    assert got.dtype == dtype
    np.testing.assert_allclose(got.clip(0, 255).astype(int), expected, atol=1)


@pytest.mark.parametrize("name", [name for name in CROPS if name.startswith("gluon.")])
def test_random_crops_are_spread_as_mxnets(name):
    mx.random.seed(0)
    case = CROPS[name]
    crop, pixels = V.RandomResizedCrop(**case["kwargs"]), ruler(case["height"], case["width"])
    corners = np.array([crop(pixels)[[0, -1], [0, -1]] for _ in range(4000)])
    assert_crops_match(case, corners[:, 0], corners[:, 1])


def test_flips_and_random_apply_happen_at_their_rates():
    mx.random.seed(0)
    pixels = picture(5, 7)
    for transform, flipped, rate in [
        (V.RandomFlipLeftRight(), pixels[:, ::-1], 0.5),
        (V.RandomFlipTopBottom(), pixels[::-1], 0.5),
        (V.RandomApply(lambda x: x[::-1], 0.2), pixels[::-1], 0.2),
        (V.RandomColorJitter(), pixels[::-1], 0),
    ]:
        results = [transform(pixels) for _ in range(600)]
        changed = [result for result in results if not np.array_equal(result, pixels)]
        assert all(np.array_equal(result, flipped) for result in changed)
        assert abs(len(changed) / 600 - rate) < 0.06


def test_batches_of_images_are_transformed_one_by_one():
    batch = np.stack([picture(12, 16, seed) for seed in range(3)])
    chain = V.Compose(
        [V.Resize(10), V.CropResize(1, 2, 6, 7, 5), V.ToTensor(), V.Normalize(0.5, 2), V.Rotate(30)]
    )
    np.testing.assert_array_equal(chain(batch), [chain(image) for image in batch])
    turned = V.RandomRotation((-90, 90))(V.ToTensor()(batch[[0, 0]]))
    assert not np.array_equal(*turned)


def test_misused_transforms_say_what_to_do():
    pixels, tensor = picture(8, 9), V.ToTensor()(picture(8, 9))
    for kind, call in [
        (TypeError, lambda: V.Rotate(5)(pixels)),
        (mx.MXNetError, lambda: V.Normalize()(pixels.astype("float32"))),
        (mx.MXNetError, lambda: V.Normalize()(tensor.astype("uint8"))),
        (mx.MXNetError, lambda: V.RandomFlipLeftRight()(tensor)),
    ]:
        with pytest.raises(kind, match="ToTensor"):
            call()
    for call in [
        lambda: V.Rotate(5, True, True),
        lambda: V.RandomRotation((5, 5)),
        lambda: V.RandomRotation((0, 5), rotate_with_proba=2),
        lambda: V.Resize(0),
        lambda: V.CenterCrop(4, interpolation=5),
        lambda: V.RandomApply([V.ToTensor()]),
        lambda: V.Compose([V.ToTensor]),
        lambda: V.RandomHue(_ops.MAX_JITTER + 1),
    ]:
        with pytest.raises(rf.ConfigError):
            call()


def test_samplers_shards_and_folders_are_mxnets():
    for case in SAMPLERS["batch_sampler"]:
        sampler = data.BatchSampler(
            data.SequentialSampler(case["length"]), case["batch_size"], case["last_batch"]
        )
        loader = DataLoader(
            numbers(case["length"]), case["batch_size"], last_batch=case["last_batch"]
        )
        for epoch in case["epochs"]:
            assert len(sampler) == len(loader) == epoch["len_before"]
            assert list(sampler) == listed(loader) == epoch["batches"]
    for case in SAMPLERS["shard"]:
        shards = [
            numbers(case["length"]).shard(case["num_shards"], i) for i in range(case["num_shards"])
        ]
        assert (
            list(map(list, shards))
            == [[*np.ravel(listed(DataLoader(s, 1)))] for s in shards]
            == case["shards"]
        )
    for case in SAMPLERS["interval"]:
        sampler = mx.gluon.contrib.data.IntervalSampler(
            case["length"], case["interval"], case["rollover"]
        )
        assert (list(sampler), len(sampler)) == (case["indices"], len(case["indices"]))
    with pytest.warns(UserWarning, match="Ignoring"):
        folder = vision.ImageFolderDataset(GOLDEN / "images")
    assert folder.synsets == SAMPLERS["image_folder"]["synsets"]
    assert [[os.path.relpath(p, GOLDEN), n] for p, n in folder.items] == SAMPLERS["image_folder"][
        "items"
    ]
    folder.items = folder.items[3:]
    small = folder.transform_first(V.Compose([V.Resize(8), V.ToTensor()]))
    ((pixels, labels),) = DataLoader(small, 10)
    np.testing.assert_array_equal(pixels, [image for image, _ in small])
    assert (labels.dtype, labels.tolist()) == (np.int64, [0, 1, 1, 1, 2, 2, 2])


def test_datasets_make_their_views():
    pairs = data.ArrayDataset([1, 2, 3], mx.nd.array([4, 5, 6]))
    assert list(pairs.transform(lambda a, b: a + b, lazy=False)) == [5, 7, 9]
    assert list(pairs.transform_first(str)) == [("1", 4), ("2", 5), ("3", 6)]
    assert list(data.SimpleDataset([[1, 2]]).transform(len)) == [2]
    assert list(data.SimpleDataset([(1,)]).transform_first(str)) == ["1"]
    assert list(pairs.filter(lambda sample: sample[0] != 2).take(5)) == [(1, 4), (3, 6)]
    assert list(data.ArrayDataset("abc").sample(data.SequentialSampler(2, 1)).take(None)) == [
        "b",
        "c",
    ]
    for kind, call in [
        (TypeError, lambda: pairs.sample([0])),
        (AssertionError, lambda: pairs.shard(2, 2)),
        (AssertionError, lambda: data.ArrayDataset([1], [])),
    ]:
        with pytest.raises(kind):
            call()


@pytest.mark.parametrize("workers", WORKERS)
def test_the_report_of_nhwc_bytes_gets_one_warning(images, workers):
    for dataset in (images, images.transform(lambda *sample: sample)):
        loader = DataLoader(dataset, batch_size=4, **workers)
        with pytest.warns(
            rf.DataWarning, match=r"\(4, 40, 56, 3\).*transform_first\(ToTensor\(\)\)"
        ) as caught:
            batches = [*loader, *loader]
        assert len([w for w in caught if w.category is rf.DataWarning]) == 1
        pixels, labels = batch = batches[0]
        assert (type(batch), pixels.dtype, labels.dtype) == (list, np.uint8, np.float64)
        np.testing.assert_array_equal(pixels.asnumpy(), [images[i][0] for i in range(4)])


@pytest.mark.parametrize(
    "chain",
    [
        [
            V.Resize(30, True, 2),
            V.CenterCrop(24),
            V.ToTensor(),
            V.Normalize((0.4, 0.5, 0.6), 0.2),
            V.Cast("float16"),
        ],
        [V.CenterCrop(24), V.Cast(), V.Resize(17), V.ToTensor(), V.RandomApply(V.Rotate(10), 1)],
        [V.RandomApply(V.Compose([V.CropResize(1, 2, 30, 20, 9)]), 1), V.ToTensor()],
    ],
)
@pytest.mark.parametrize("workers", WORKERS)
def test_user_code_gives_what_the_fused_chain_does(images, chain, workers):
    chosen = images.shard(2, 1).transform_first(chain[0]).take(4)
    fused = DataLoader(chosen.transform_first(V.Compose(chain[1:])), 3, **workers)
    plain = DataLoader(chosen.transform_first(V.Compose([lambda x: x, *chain[1:]])), 3, **workers)
    assert fused._fused
    assert not plain._fused
    for got, expected in zip(fused, plain, strict=True):
        for field in range(2):
            np.testing.assert_array_equal(got[field], expected[field], strict=True)


def test_subclasses_are_not_fused_away(images):
    class Dark(V.ToTensor):
        def forward(self, x):
            return super().forward(x) * 0

    class Relabelled(vision.ImageRecordDataset):
        def __getitem__(self, idx):
            return super().__getitem__(idx)[0], len(self._record.keys)

    assert not next(iter(DataLoader(images.transform_first(Dark()), 2)))[0].any()
    assert (
        next(iter(DataLoader(Relabelled(images.filename).transform_first(V.ToTensor()), 1)))[1]
        == 10
    )


@pytest.mark.parametrize("extra", [[], [lambda x: x]])
def test_random_batches_follow_the_seeds_and_not_the_workers(images, extra):
    chain = [
        V.RandomResizedCrop(16),
        V.RandomColorJitter(0.4, 0.4, 0.4, 0.1),
        V.RandomLighting(0.1),
        *extra,
    ]
    dataset = images.transform_first(V.Compose([*chain, V.ToTensor(), V.RandomRotation((-9, 9))]))
    runs = []
    for seed, workers in zip([1, 1, 1, 2], [*WORKERS, {}], strict=True):
        mx.random.seed(seed)
        np.random.seed(0)
        loader = DataLoader(dataset, 5, shuffle=True, **workers)
        runs.append(np.concatenate([pixels for _ in range(2) for pixels, _ in loader]))
    assert [np.array_equal(run, runs[0]) for run in runs] == [True, True, True, False]
    assert len(np.unique(runs[0], axis=0)) == 20


def test_workers_draw_their_own_numpy_numbers():
    loader = DataLoader(numbers().transform(lambda _: np.random.random()), 1, num_workers=2)
    assert len({float(batch[0]) for _ in range(2) for batch in loader}) == 20


def test_a_batchify_fn_and_a_batch_sampler_are_obeyed():
    loader = DataLoader(numbers(), batch_sampler=[[3, 1], [2]], batchify_fn=tuple, num_workers=1)
    assert (len(loader), list(loader)) == (2, [(3, 1), (2,)])


@pytest.mark.parametrize("workers", WORKERS)
def test_a_loop_inside_a_loop_disturbs_nothing(workers):
    loader = DataLoader(numbers(), 2, shuffle=True, auto_reload=True, **workers)
    for _ in range(2):
        seen = [batch.tolist() for batch in loader if len(next(iter(loader))) == 2]
        assert sorted(np.ravel(seen)) == [*range(10)]
        loader.clean()
        loader.refresh()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 0},
        {"batch_size": 2, "shuffle": True, "sampler": [0]},
        {"batch_size": 2, "last_batch": "pad"},
        {"batch_size": 2, "timeout": 0},
        {"batch_size": 2, "num_worker": 2},
        *(
            {"batch_sampler": [[0]], **other}
            for other in ({"batch_size": 1}, {"shuffle": True}, {"last_batch": "keep"})
        ),
    ],
)
def test_bad_arguments_are_refused(options):
    with pytest.raises(rf.ConfigError):
        DataLoader(numbers(), **options)


@pytest.mark.parametrize("workers", WORKERS)
def test_a_datasets_error_keeps_its_kind_and_names_the_sample(workers):
    dataset = numbers().transform(lambda n: 12 // (n - 3))
    loader = DataLoader(dataset, 2, **workers)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError, match="sample 3") as caught:
            list(loader)
    assert pickle.loads(pickle.dumps(caught.value)).index == 3
    with pytest.warns(rf.DataWarning, match="skipped"):
        assert sum(map(len, DataLoader(dataset, 2, on_error="skip", **workers))) == 9


@pytest.mark.parametrize("accident", [lambda: os._exit(9), hang])
@pytest.mark.usefixtures("blocked_clock")
def test_a_dead_or_hung_worker_names_its_sample(accident):
    dataset = numbers().transform(lambda n: accident() if n == 5 else n)
    with pytest.raises(rf.SampleError, match="sample 5"):
        list(DataLoader(dataset, 2, num_workers=1, timeout=1))


def test_unequal_sizes_name_the_samples(tmp_path):
    dataset = vision.ImageRecordDataset(write_rec(tmp_path / "a.rec", jpegs(1) + jpegs(1, 9, 9)))
    for each in (dataset, dataset.transform(lambda *sample: sample)):
        with pytest.raises(mx.MXNetError, match=r"(sample|row) 1 has.*\(9, 9, 3\).*Resize"):
            list(DataLoader(each, 2))


def test_pinning_is_said_to_have_no_effect():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        DataLoader(numbers(), 2, pin_memory=True)
    assert [(w.filename, "pin_memory" in str(w.message)) for w in caught] == [(__file__, True)]


@pytest.mark.parametrize("kind", [vision.MNIST, vision.FashionMNIST])
def test_mnist_is_read_from_local_files(kind, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"t10k-images-idx3-ubyte\.gz.*https://"):
        kind(tmp_path, train=False)
    pixels = picture(3 * 28, 28, channels=1)
    (tmp_path / "t10k-images-idx3-ubyte.gz").write_bytes(
        gzip.compress(struct.pack(">4I", 0x803, 3, 28, 28) + pixels.tobytes())
    )
    labels = tmp_path / "t10k-labels-idx1-ubyte.gz"
    labels.write_bytes(gzip.compress(struct.pack(">2I3B", 0x801, 3, 7, 8, 9)))
    image, label = kind(tmp_path, train=False)[1]
    np.testing.assert_array_equal(image, pixels[28:56], strict=True)
    assert (label, label.dtype) == (8, np.int32)
    assert list(kind(tmp_path, False, lambda image, label: label)) == [7, 8, 9]
    labels.write_bytes(labels.read_bytes()[:-12])
    with pytest.raises(rf.FormatError, match="Download it again"):
        kind(tmp_path, train=False)


def test_cifar_is_read_from_local_files(tmp_path, monkeypatch):
    monkeypatch.setenv("MXNET_HOME", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"datasets/cifar10/data_batch_1\.bin.*https://"):
        vision.CIFAR10()
    pixels = picture(32, 32)
    planes = pixels.transpose(2, 0, 1).tobytes()
    for n in range(1, 6):
        (tmp_path / f"data_batch_{n}.bin").write_bytes(bytes([n]) + planes)
    (tmp_path / "test.bin").write_bytes(bytes([19, 99]) + planes)
    assert [label for _, label in vision.CIFAR10(tmp_path)] == [1, 2, 3, 4, 5]
    for fine, expected in ((False, 19), (True, 99)):
        ((image, label),) = vision.CIFAR100(tmp_path, fine, train=False)
        np.testing.assert_array_equal(image, pixels)
        assert label == expected


def test_a_rec_that_changes_under_a_dataset_is_an_error(tmp_path):
    dataset = mx.gluon.data.RecordFileDataset(write_rec(tmp_path / "a.rec", jpegs(2)))
    write_rec(tmp_path / "a.rec", jpegs(3))
    with pytest.raises(rf.FormatError, match=r"a\.rec has changed"):
        dataset[0]
