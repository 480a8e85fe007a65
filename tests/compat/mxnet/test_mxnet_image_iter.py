"""`mx.image.ImageIter` and `ImageDetIter`, and `mx.io.PrefetchingIter`."""

import pickle
import random
import threading

import numpy as np
import pytest
from support import decode, encode, jpegs, picture
from support.real_mxnet import with_mxnet
from support.ssd_reference import PATCHES, write_labelled, write_patches

import recfeed as rf
from recfeed.compat import mxnet as mx

JPEGS = jpegs(5)
SHAPE = (3, 24, 32)
CROPS = np.stack([decode(each)[8:32, 12:44].transpose(2, 0, 1) for each in JPEGS])
BOX = [0.25, 0.25, 0.75, 0.5]


@pytest.fixture(autouse=True)
def _seeded(monkeypatch):
    monkeypatch.setattr("recfeed.compat.mxnet._chance._seeded", {})
    mx.random.seed(0)


def files_of(path):
    return {"path_imgrec": path, "path_imgidx": path.removesuffix("rec") + "idx"}


@pytest.fixture
def files(tmp_path):
    return files_of(write_labelled(tmp_path / "set.rec", JPEGS, range(5)))


def epoch(batches):
    return [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches]


def images_of(batches):
    return np.concatenate([batch.data[0].asnumpy() for batch in batches])


@pytest.mark.parametrize("kind", ["rec", "indexed", "lst", "rows"])
def test_each_kind_of_input_gives_the_centre_crops(kind, files, tmp_path):
    for key, encoded in enumerate(JPEGS):
        (tmp_path / f"{key}.jpg").write_bytes(encoded)
    # Two lists that were joined repeat their indices.
    (tmp_path / "set.lst").write_text("".join(f"{k % 3}\t{k}\t{k}.jpg\n" for k in range(5)))
    keywords = {
        "rec": {"path_imgrec": files["path_imgrec"]},
        "indexed": files,
        "lst": {"path_imglist": tmp_path / "set.lst", "path_root": tmp_path},
        "rows": {"imglist": [[key, str(tmp_path / f"{key}.jpg")] for key in range(5)]},
    }[kind]
    batches = mx.image.ImageIter(5, SHAPE, **keywords)
    assert batches.provide_data == [("data", (5, *SHAPE))]
    (batch,) = batches
    assert batch.data[0].dtype == batch.label[0].dtype == np.float32
    np.testing.assert_array_equal(batch.data[0].asnumpy(), CROPS)
    assert batch.label[0].asnumpy().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("is_indexed", [False, True])
@pytest.mark.parametrize(
    ("handle", "first", "second"),
    [
        ("pad", [([0, 1, 2], 0), ([3, 4, 0], 1)], [([0, 1, 2], 0), ([3, 4, 0], 1)]),
        ("discard", [([0, 1, 2], 0)], [([0, 1, 2], 0)]),
        ("roll_over", [([0, 1, 2], 0)], [([3, 4, 0], 1), ([1, 2, 3], 0)]),
    ],
)
def test_the_last_batch(handle, first, second, is_indexed, files):
    if not is_indexed:
        del files["path_imgidx"]
    batches = mx.image.ImageIter(3, SHAPE, last_batch_handle=handle, **files)
    assert epoch(batches) == first
    batches.reset()
    assert epoch(batches) == second
    batches.hard_reset()
    assert epoch(batches) == first


def test_rows_that_two_passes_cannot_fill_are_zeros(files):
    batches = mx.image.ImageIter(12, SHAPE, **files)
    np.asarray(batches.next().data[0]).fill(9)  # and its memory is used again
    batches.reset()
    np.testing.assert_array_equal(images_of(batches), [*CROPS, *CROPS, *CROPS[:2] * 0])


def test_a_batch_is_never_overwritten(files):
    kept = [batch.data[0] for batch in mx.image.ImageIter(1, SHAPE, **files)]
    np.testing.assert_array_equal(np.concatenate(list(map(np.asarray, kept))), CROPS)


def test_shuffling_follows_pythons_random_and_parts_are_equal(files):
    random.Random(3).shuffle(order := list(range(5)))
    random.seed(3)
    assert epoch(mx.image.ImageIter(5, SHAPE, shuffle=True, **files)) == [(order, 0)]
    assert epoch(mx.image.ImageIter(2, SHAPE, num_parts=2, part_index=1, **files)) == [([2, 3], 0)]


def test_a_list_gives_the_labels_of_indexed_records(files, tmp_path):
    (tmp_path / "set.lst").write_text("".join(f"{k}\t{k + 5}\t1.5\tx.jpg\n" for k in range(5)))
    batches = mx.image.ImageIter(2, SHAPE, 2, path_imglist=tmp_path / "set.lst", **files)
    assert epoch(batches)[0] == ([[5, 1.5], [6, 1.5]], 0)


def test_a_copy_goes_on_from_the_same_place(files):
    batches = mx.image.ImageIter(2, SHAPE, **files)
    batches.next()
    assert (
        epoch(pickle.loads(pickle.dumps(batches))) == epoch(batches) == [([2, 3], 0), ([4, 0], 1)]
    )


class Fixed(mx.image.ContrastJitterAug):
    """Its draw is known, and it is still planned."""

    def _draw(self, rng):
        return super()._draw(type(rng)(1))


def own(image):
    return image


@pytest.mark.parametrize("own_at", range(8))
def test_planned_augmenters_give_what_calling_them_gives(own_at, files):
    augmenters = [
        mx.image.SequentialAug([mx.image.ResizeAug(30), mx.image.CenterCropAug((32, 24))]),
        mx.image.CastAug(),
        mx.image.ColorNormalizeAug([10, 20, 30], [2, 3, 4]),
        mx.image.HorizontalFlipAug(1),
        Fixed(0.9),
        mx.image.RandomGrayAug(1),
        mx.image.ColorNormalizeAug(None, [1, 2, 3]),
    ]
    planned = images_of(mx.image.ImageIter(5, SHAPE, aug_list=augmenters, **files))
    augmenters.insert(own_at, own)
    called = images_of(mx.image.ImageIter(5, SHAPE, aug_list=augmenters, **files))
    assert planned.std() > 1
    np.testing.assert_allclose(planned, called, atol=1e-3)


def test_built_in_augmenters_never_decode_a_whole_image(files, monkeypatch):
    monkeypatch.delattr("recfeed.compat.mxnet._decoding.decode")
    keywords = dict.fromkeys(["brightness", "contrast", "saturation", "hue", "pca_noise"], 0.1)
    keywords |= dict.fromkeys(["rand_crop", "rand_resize", "rand_mirror", "mean", "std"], True)
    batches = mx.image.ImageIter(16, SHAPE, **files, **keywords)
    assert len({image.tobytes() for image in images_of(batches)[:10]}) == 10


def test_a_resize_after_the_cast_is_not_rounded(files):
    augmenters = [mx.image.CastAug(), mx.image.ForceResizeAug((32, 24))]
    assert (images_of(mx.image.ImageIter(5, SHAPE, aug_list=augmenters, **files)) % 1).any()


class Reversed(mx.image.ImageIter):
    def next_sample(self):
        label, _ = super().next_sample()
        return label, JPEGS[4 - int(label)]


class Bgr(mx.image.ImageIter):
    def imdecode(self, s):
        return mx.image.imdecode(s, to_rgb=False)


class Halved(mx.image.ImageIter):
    def augmentation_transform(self, data):
        return super().augmentation_transform(data) / 2


class Transposed(mx.image.ImageIter):
    def postprocess_data(self, datum):
        return mx.nd.flip(super().postprocess_data(datum), 1)


class Choosy(mx.image.ImageIter):
    def check_valid_image(self, data):
        if self.cur in (2, 3):
            raise RuntimeError("not this one")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (Reversed, CROPS[::-1]),
        (Bgr, CROPS[:, ::-1]),
        (Halved, CROPS / 2),
        (Transposed, CROPS[:, :, ::-1]),
        (Choosy, CROPS[[0, 3, 4]]),
    ],
)
def test_a_subclass_has_its_methods_called(kind, expected, files):
    batches = kind(1, SHAPE, **files)
    for _ in range(2):  # the second epoch has seek tables
        np.testing.assert_array_equal(images_of(batches), expected)
        batches.reset()


def test_a_subclass_of_an_augmenter_is_called(files):
    class Inverting(mx.image.CenterCropAug):
        def __call__(self, src):
            return 255 - super().__call__(src)

    batches = mx.image.ImageIter(5, SHAPE, aug_list=[Inverting((32, 24))], **files)
    np.testing.assert_array_equal(images_of(batches), 255 - CROPS)


@pytest.mark.parametrize("kind", [mx.image.ImageIter, Halved])
def test_a_bad_image_is_named_and_the_rest_can_be_read(kind, tmp_path):
    images = [JPEGS[0], b"no image", encode(decode(JPEGS[2]), "BMP"), JPEGS[3][:-200]]
    batches = kind(1, SHAPE, **files_of(write_labelled(tmp_path / "set.rec", images, range(4))))
    batches.next()
    with pytest.raises(rf.SampleError, match=r"set\.rec, sample 1 \(key 1") as raised:
        batches.next()
    assert isinstance(raised.value, RuntimeError)
    with pytest.warns(rf.DataWarning, match="ends before its last pixel"):
        assert epoch(batches) == [([2], 0), ([3], 0)]


def test_mistakes_name_the_option(files, tmp_path):
    with pytest.raises(rf.SampleError, match=r"shape \(3, 40, 56\), but data_shape"):
        mx.image.ImageIter(2, SHAPE, aug_list=[], **files).next()
    path = write_labelled(tmp_path / "two.rec", JPEGS[:1], [[1, 2]])
    with pytest.raises(rf.SampleError, match="pass label_width=2"):
        mx.image.ImageIter(1, SHAPE, path_imgrec=path).next()
    with pytest.raises(rf.SampleError, match="--pack-label"):
        mx.image.ImageDetIter(2, SHAPE, **files)
    with pytest.raises(rf.ConfigError, match="rand_mirror"):
        mx.image.ImageIter(2, SHAPE, rand_miror=True, **files)
    with pytest.raises(rf.ConfigError, match="path_imgidx"):
        mx.image.ImageIter(2, SHAPE, path_imgrec=files["path_imgrec"], shuffle=True)
    with pytest.warns(rf.DataWarning, match="ignores rand_crop"):
        mx.image.ImageIter(2, SHAPE, aug_list=[], rand_crop=True, **files)


@pytest.mark.parametrize("is_planned", [True, False])
def test_boxes_stay_on_their_objects(is_planned, tmp_path):
    files = files_of(write_patches(tmp_path / "set.rec", 24))
    keywords = {"rand_crop": 0.7, "rand_pad": 0.5, "rand_mirror": True, "pad_val": (0, 0, 0)}
    batches = mx.image.ImageDetIter(24, (3, 96, 96), **files, **keywords)
    if not is_planned:
        batches.auglist.insert(0, lambda image, label: (image, label))
    (batch,) = batches
    assert batch.label[0].shape == (24, 3, 6)
    pairs = zip(batch.data[0].asnumpy(), batch.label[0].asnumpy(), strict=True)
    for key, (image, rows) in enumerate(pairs):
        assert rows[0, 5] == key
        assert (rows[rows[:, 0] < 0] == -1).all()
        for number, left, top, right, bottom, _ in rows[rows[:, 0] >= 0]:
            centre = image[:, int(48 * (top + bottom)), int(48 * (left + right))]
            np.testing.assert_allclose(centre, PATCHES[int(number)], atol=40)


def test_samples_without_objects(tmp_path):
    labels = [[2, 5], [2, 5, -1, *BOX], [2, 5, 1, 0.5, 0, 0.5, 1, 3, *BOX]]
    path = write_labelled(tmp_path / "set.rec", JPEGS[:3], labels)
    batches = mx.image.ImageDetIter(1, SHAPE, path)
    assert epoch(batches) == [([[[-1] * 5]], 0), ([[[3, *BOX]]], 0)]


@pytest.mark.parametrize("is_raised", [False, True])
def test_an_augmenter_can_have_a_sample_skipped(is_raised, tmp_path):
    def without_ones(image, label):
        if is_raised and label[0, 0] == 1:
            raise RuntimeError("not this one")
        return image, label[label[:, 0] != 1]

    path = write_labelled(tmp_path / "set.rec", JPEGS[:3], [[2, 5, n, *BOX] for n in range(3)])
    batches = mx.image.ImageDetIter(2, SHAPE, path)
    batches.auglist.append(without_ones)
    assert epoch(batches) == [([[[0, *BOX]], [[2, *BOX]]], 0)]


def test_label_shapes_can_grow(tmp_path):
    one, two = (
        mx.image.ImageDetIter(
            1, SHAPE, write_labelled(tmp_path / f"{n}.rec", JPEGS[:1], [[2, 5, *[0, *BOX] * n]])
        )
        for n in (1, 2)
    )
    assert two.sync_label_shape(one) is one
    assert epoch(one) == [([[[0, *BOX], [-1] * 5]], 0)]
    two.reshape(label_shape=(3, 5))
    assert two.next().label[0].shape == two.provide_label[0][1] == (1, 3, 5)
    with pytest.raises(rf.ConfigError, match="at least 3 objects"):
        two.reshape(label_shape=(2, 5))


class Counting(mx.io.DataIter):
    def __init__(self, stop, bad=None):
        super().__init__()
        self.provide_data, self.provide_label = [("data", (1,))], [mx.io.DataDesc("label", (1,))]
        self.stop, self.bad, self.count, self.made = stop, bad, 0, threading.Semaphore(0)

    def reset(self):
        self.count = 0

    def next(self):
        self.count += 1
        self.made.release()
        if self.count > self.stop:
            raise StopIteration
        if self.count == self.bad:
            raise KeyError(self.count)
        return mx.io.DataBatch([mx.nd.zeros(1)], [mx.nd.array([self.count])], 0)


def test_prefetching_keeps_one_batch_ahead():
    batches = mx.io.PrefetchingIter(inner := Counting(3))
    batches.next()
    assert inner.made.acquire(timeout=20)
    assert inner.made.acquire(timeout=20)
    assert inner.count == 2
    batches.reset()
    assert epoch(batches) == [([1], 0), ([2], 0), ([3], 0)]
    assert epoch(batches) == []


def test_prefetching_raises_the_iterators_error_and_goes_on():
    batches = mx.io.PrefetchingIter(Counting(2, bad=1))
    with pytest.raises(KeyError):
        batches.next()
    assert epoch(batches) == [([2], 0)]


def test_prefetching_joins_iterators():
    names = [{"data": "left"}, {"data": "right"}]
    batches = mx.io.PrefetchingIter([Counting(1), Counting(2)], rename_data=names)
    batch = batches.next()
    assert (batches.batch_size, len(batch.data), len(batch.label)) == (1, 2, 2)
    assert [each.name for each in batch.provide_data] == ["left", "right"]
    with pytest.raises(rf.RecfeedError, match="end at different samples"):
        batches.next()


# It leaves `found`: arrays that must be equal, and under "drawn" some whose columns are samples of
# the same distributions.
ON_BOTH = """
import random
import numpy as np

files, found = {"path_imgrec": path, "path_imgidx": path[:-3] + "idx"}, {}
random.seed(0)
batch = mx.image.ImageDetIter(7, (3, 40, 50), shuffle=True, mean=True, std=True, **files).next()
found["det images"], found["det labels"] = batch.data[0].asnumpy(), batch.label[0].asnumpy()
rows = [[1, path + ".jpg"]]
for method in range(5):
    batches = mx.image.ImageIter(
        1, (3, 50, 30), imglist=rows, path_root="", resize=40, inter_method=method, rand_gray=1
    )
    found[f"method {method}"] = batches.next().data[0].asnumpy()

batches = mx.image.ImageIter(
    300, (3, 8, 8), imglist=rows * 300, path_root="", rand_crop=True, rand_resize=True,
    rand_mirror=True, brightness=0.3, contrast=0.6, saturation=0.6, hue=0.2, pca_noise=0.3,
    rand_gray=0.2,
)
images = batches.next().data[0].asnumpy()
found["drawn colours"] = np.hstack([images.mean((2, 3)), images.std((2, 3)), images[:, 0, 0]])
image, label = mx.nd.zeros((60, 80, 3), dtype="uint8"), found["det labels"][:, 0, :5][:3]
for augmenter in (mx.image.DetRandomCropAug(0.5), mx.image.DetRandomPadAug()):
    results = [augmenter(image, label.copy()) for _ in range(2000)]
    found[f"drawn {type(augmenter).__name__}"] = np.array(
        [[*seen.shape[:2], len(boxes), *boxes[0, 1:]] for seen, boxes in results]
    )
"""


def test_it_agrees_with_the_real_mxnet(tmp_path):
    path = write_patches(tmp_path / "set.rec", 9)
    (tmp_path / "set.rec.jpg").write_bytes(encode(picture(48, 64, 1)))
    start = "import sys, mxnet as mx, numpy; numpy.random.seed(0); path = sys.argv[1]"
    with_mxnet(f"{start}{ON_BOTH}np.savez(path, **found)", path)
    exec(ON_BOTH, ours := {"mx": mx, "path": path})
    for name, theirs in np.load(f"{path}.npz").items():
        found = ours["found"][name]
        assert (found.shape, found.dtype) == (theirs.shape, theirs.dtype), name
        if name.startswith("drawn"):
            error = theirs.std(0) * np.sqrt(2 / len(theirs))
            assert (abs(found.mean(0) - theirs.mean(0)) <= 4 * error).all(), name
            np.testing.assert_allclose(found.std(0), theirs.std(0), rtol=0.25, err_msg=name)
        else:
            assert abs(found - theirs).max() <= 1, name
            assert abs(found - theirs).mean() < 0.002, name
