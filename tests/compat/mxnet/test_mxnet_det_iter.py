"""`mx.io.ImageDetRecordIter`."""

import json

import numpy as np
import pytest
from support import DATA, GOLDEN, decode, encode, jpegs
from support.ssd_reference import PATCHES, write_labelled, write_patches

import recfeed as rf
from recfeed.compat import mxnet as mx

CASES = json.loads((GOLDEN / "iter/pixel_cases.json").read_text())
BASIC = {"path_imgrec": str(GOLDEN / "det/basic.rec"), "data_shape": (3, 20, 24), "batch_size": 5}
CROPS = {"rand_crop_prob": 1, "min_crop_scales": (0.3,)}
WHOLE = {"min_crop_object_coverages": 0.99999}


def made(**keywords):
    return mx.io.ImageDetRecordIter(**{**BASIC, **keywords})


def objects_of(row):
    row = np.asarray(row)
    return row[4 + int(row[4]) : 4 + int(row[3])].reshape(-1, int(row[5]))


def samples(epochs, **keywords):
    batches = made(**keywords)
    for _ in range(epochs):
        for batch in batches:
            yield from zip(np.asarray(batch.data[0]), map(objects_of, batch.label[0]), strict=True)
        batches.reset()


@pytest.fixture
def one_box(tmp_path):
    """A white picture with a box of a quarter of its area in the middle."""
    image = encode(np.full((40, 60, 3), 200, np.uint8), "PNG")
    return write_labelled(tmp_path / "one.rec", [image], [[2, 5, 0, 0.25, 0.25, 0.75, 0.75]])


@pytest.mark.parametrize("name", [name for name in CASES if "Det" in CASES[name]["iterator"]])
def test_batches_are_mxnets(name):
    keywords, saved = CASES[name]["kwargs"], np.load(GOLDEN / "iter/pixel_cases.npz")
    batches = made(**{**keywords, "path_imgrec": GOLDEN / keywords["path_imgrec"]})
    (batch,) = batches
    np.testing.assert_allclose(batch.data[0], saved[f"{name}.data"], atol=1e-5)
    np.testing.assert_array_equal(batch.label[0], saved[f"{name}.label"])
    assert batch.index.tolist() == [1, 3, 5, 7, 9]
    assert batches.provide_label[0].shape == saved[f"{name}.label"].shape


@pytest.mark.parametrize("mode", ["center", "overlap"])
def test_boxes_stay_on_their_objects(mode, tmp_path):
    keywords = {
        "path_imgrec": write_patches(tmp_path / "a.rec", 10),
        "data_shape": (3, 96, 96),
        "resize": 80,
        "inter_method": 10,
        "rand_mirror_prob": 0.5,
        "rand_pad_prob": 0.5,
        "max_pad_scale": 2,
        "num_crop_sampler": 2,
        "min_crop_overlaps": "(0.05, 0.1)",
        "min_crop_aspect_ratios": [0.5],
        "max_crop_aspect_ratios": 2,
        "crop_emit_mode": mode,
        **CROPS,
    }
    seen = list(samples(10, **keywords))
    for image, objects in seen:
        assert len(objects)
        for number, *corners, _ in objects:
            rows, columns = np.nonzero(abs(image.T - PATCHES[int(number)]).T.max(0) < 70)
            bounds = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            np.testing.assert_allclose(bounds, np.multiply(corners, 96), atol=6)
    assert len({objects.tobytes() for _, objects in seen}) > 90
    alone = samples(10, preprocess_threads=1, ctx="cpu", **keywords)
    assert all((a[0] == b[0]).all() for a, b in zip(seen, alone, strict=True))


@pytest.mark.parametrize(
    ("keywords", "low", "high"),
    [
        ({**CROPS, "min_crop_sample_coverages": 0.5, "max_crop_sample_coverages": 0.7}, 0.5, 0.7),
        ({**CROPS, "min_crop_scales": 0.8, **WHOLE}, 0.25, 0.25 / 0.8**2),
        ({**CROPS, "min_crop_overlaps": 0.3, "max_crop_overlaps": 0.5, **WHOLE}, 0.3, 0.5),
        ({"rand_pad_prob": 1, "max_pad_scale": 2}, 1 / 16, 1 / 4),
    ],
)
def test_each_range_holds(one_box, keywords, low, high):
    if "rand_crop_prob" in keywords:
        keywords = {**keywords, "max_crop_trials": 5000}
    rows = np.concatenate([o for _, o in samples(10, path_imgrec=one_box, **keywords)])
    shares = (rows[:, 3:] - rows[:, 1:3]).prod(1)
    assert low - 1e-5 <= shares.min() < (2 * low + high) / 3
    assert (low + high) / 2 < shares.max() <= high + 1e-5


@pytest.mark.parametrize(("name", "most"), [("illumination", 50), ("contrast", 0.25)])
def test_a_colour_changes_by_its_amount_with_its_chance(one_box, name, most):
    keywords = {f"max_random_{name}": most, f"random_{name}_prob": 0.3}
    levels = np.array([x.mean() for x, _ in samples(80, path_imgrec=one_box, **keywords)])
    assert 0.22 < (levels != 200).mean() < 0.38
    assert 150 <= levels.min() < 156 < 244 < levels.max() <= 250


@pytest.mark.parametrize(
    ("mode", "side", "size"),
    [("fit", 90, (60, 90)), ("shrink", 90, (40, 60)), ("shrink", 30, (20, 30))],
)
def test_a_picture_that_keeps_its_shape_lies_top_left(one_box, mode, side, size):
    batch = made(
        path_imgrec=one_box, data_shape=(3, side, side), resize_mode=mode, fill_value=9
    ).next()
    expected = np.full((3, side, side), 9)
    expected[:, : size[0], : size[1]] = 200
    np.testing.assert_array_equal(batch.data[0][0], expected)
    assert batch.label[0][0].tolist() == [3, *size, 7, 2, 5, 0, 0.25, 0.25, 0.75, 0.75]


def test_normalising(one_box, tmp_path):
    def corner(**keywords):
        return made(path_imgrec=one_box, **keywords).next().data[0][0, :, 0, 0].tolist()

    assert corner(mean_g=100, std_b=4, scale=0.5) == [100, 50, 25]
    assert corner(mean_img=tmp_path / "mean.bin") == [0, 0, 0]
    with pytest.warns(UserWarning, match="mean_img"):
        assert corner(mean_img=tmp_path / "mean.bin", mean_r=1) == [199, 200, 200]


@pytest.mark.parametrize("round_batch", [True, False])
def test_the_last_batch_and_the_parts(round_batch):
    _, last = made(batch_size=3, round_batch=round_batch)
    assert (last.pad, last.index.tolist()) == (1, [7, 9, int(round_batch)])
    assert (last.label[0][2] == -1).all() != round_batch
    parts = [list(made(batch_size=1, num_parts=2, part_index=k)) for k in (0, 1)]
    assert [[int(b.index[0]) for b in part] for part in parts] == [[1, 3, 5], [7, 9]]
    assert [part[0].label[0].shape[1] for part in parts] == [4 + 17, 4 + 27]


def test_labels_from_a_list_long_ones_and_empty_ones(tmp_path):
    batch = made(path_imglist=GOLDEN / "det/extra.lst").next()
    np.testing.assert_array_equal(
        batch.label[0], made(path_imgrec=GOLDEN / "det/extra.rec").next().label[0]
    )
    box = [1, 0.1, 0.1, 0.9, 0.9]
    labels = [[2, 5], [2, 5, *[-1] * 5], [2, 5, *box * 400], [2, 5, 0, 0.5, 0.1, 0.5, 0.9, *box]]
    path = write_labelled(tmp_path / "a.rec", jpegs(4), labels)
    counts = [len(objects) for _, objects in samples(1, path_imgrec=path, batch_size=4, **CROPS)]
    assert counts == [0, 0, 400, 1]


def test_a_bad_label_names_its_record_or_is_skipped(tmp_path):
    good = [2, 5, 1, 0.1, 0.1, 0.9, 0.9]
    path = write_labelled(tmp_path / "a.rec", jpegs(3), [good, 3, good[:-1]])
    with pytest.raises(rf.SampleError, match="key 1.*--pack-label"):
        made(path_imgrec=path)
    with pytest.warns(rf.DataWarning, match="key 1"):
        (batch,) = made(path_imgrec=path, batch_size=3, on_error="skip")
    assert (batch.pad, batch.label[0][:, 3].tolist()) == (2, [7, -1, -1])
    with pytest.raises(rf.SampleError, match="label_width=7"):
        made(label_width=7)


def test_exif_is_undone_unless_recfeed_packed_the_boxes(tmp_path):
    photo = (DATA / "awkward/03_exif_boxes/photo.jpg").read_bytes()
    height, width = decode(photo).shape[:2]
    theirs = write_labelled(tmp_path / "a.rec", [photo], [[2, 5, 0, 0.1, 0.1, 0.9, 0.9]])
    with rf.RecordWriter(tmp_path / "b.rec") as writer:
        writer.write(photo, rf.Boxes([[1, 2, 9, 8]], [0]))
    for path, size in ((theirs, [width, height]), (tmp_path / "b.rec", [height, width])):
        batch = made(path_imgrec=path, data_shape=(3, 200, 200), resize_mode="shrink").next()
        assert batch.label[0][0, 1:3].tolist() == size


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"rand_mirror": True}, "rand_mirror_prob"),
        ({"path_imgidx": "a.idx"}, "no option 'path_imgidx'"),
        ({"dtype": "uint8"}, "float32"),
        ({"aug_seq": "aug_default"}, "det_aug_default"),
        ({"label_pad_width": 26}, "longest label has 27"),
        ({"rand_crop_prob": 2}, "from 0 to 1"),
        ({"num_crop_sampler": 3, "min_crop_scales": (0.1, 0.2)}, "one for each"),
        ({"min_crop_scales": 0.9, "max_crop_scales": 0.5}, "smaller bounds first"),
        ({"max_crop_trials": 10**9}, "10000"),
        ({"resize_mode": "stretch"}, "shrink"),
        ({"data_shape": (1, 8, 8), "max_random_hue": 3}, "grey"),
    ],
)
def test_a_keyword_that_cannot_be_honoured_is_refused(keywords, words):
    with pytest.raises(rf.ConfigError, match=words):
        made(**keywords)


@pytest.mark.parametrize(
    "keywords",
    [{"max_random_hue": 9}, {"rand_pad_prob": 1}, {"min_crop_scales": 0.5}, {"mean_r": -3}],
)
def test_a_keyword_without_effect_is_named(keywords):
    with pytest.warns(UserWarning, match=f"no effect: {next(iter(keywords))}"):
        made(**keywords)
