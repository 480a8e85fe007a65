"""`mx.io.ImageRecordIter`, against MXNet's own batches and each of the ways in which that fails."""

import json
import shutil
import struct
import warnings

import numpy as np
import pytest
from PIL import Image
from support import GOLDEN, decode, encode, jpegs, picture, write_rec
from support.mxnet_crops import CROPS, assert_crops_match, ruler

import recfeed as rf
from recfeed._tools.seek_index import write_seek_file
from recfeed.compat import mxnet as mx

PIXELS = json.loads((GOLDEN / "iter/pixel_cases.json").read_text())
ORDERS = json.loads((GOLDEN / "iter/order_cases.json").read_text())
REPORT = {
    "resize": -1,
    "rand_crop": True,
    "random_resized_crop": True,
    "max_rotate_angle": 25,
    "max_aspect_ratio": 0.2,
    "max_shear_ratio": 0.2,
    "brightness": 0.2,
    "contrast": 0.2,
    "saturation": 0.2,
    "pca_noise": 0.2,
    "rand_mirror": True,
    "preprocess_threads": 2,
    "num_parts": 2,
    "part_index": 1,
}


def golden(keywords):
    return {k: str(GOLDEN / v) if k.startswith("path_") else v for k, v in keywords.items()}


def records(path, **keywords):
    return mx.io.ImageRecordIter(
        **{"path_imgrec": path, "data_shape": (3, 20, 24), "batch_size": 4, **keywords}
    )


def first(path, **keywords):
    return records(path, **keywords).next().data[0].asnumpy()


def epoch(iterator):
    """The labels that are not padding."""
    labels = [int(x) for b in iterator for x in b.label[0][: iterator.batch_size - b.pad]]
    iterator.reset()
    return labels


@pytest.fixture
def rec(tmp_path):
    return write_rec(tmp_path / "a.rec", jpegs(10))


def repeated(tmp_path, pixels, count):
    return write_rec(tmp_path / "same.rec", [encode(pixels, "PNG")] * count)


@pytest.mark.filterwarnings("ignore:These keywords")
@pytest.mark.parametrize("name", [n for n in PIXELS if "Det" not in PIXELS[n]["iterator"]])
def test_pixels_are_mxnets(name, kernels):
    keywords, arrays = PIXELS[name]["kwargs"], np.load(GOLDEN / "iter/pixel_cases.npz")
    batch = getattr(mx.io, PIXELS[name]["iterator"])(**golden(keywords)).next()
    got, expected = batch.data[0].asnumpy(), arrays[f"{name}.data"]
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    gap = np.abs(got.astype(float) - expected)
    assert gap.max() <= (1 if "inter" in name else 0)
    assert gap.mean() < 0.1
    np.testing.assert_array_equal(batch.label[0], arrays[f"{name}.label"], strict=True)


@pytest.mark.parametrize("case", ORDERS)
def test_order_and_padding_are_mxnets(case):
    iterator = mx.io.ImageRecordIter(**golden(case["kwargs"]))
    for expected in case["epochs"]:
        batches = list(iterator)
        assert list(iterator) == []
        iterator.reset()
        assert [b.label[0].tolist() for b in batches] == [
            [x or 0 for x in b] for b in expected["labels"]
        ]
        # MXNet forgets to count the rows that it leaves undefined.
        pads = [
            pad + b.count(None) for pad, b in zip(expected["pad"], expected["labels"], strict=True)
        ]
        assert [b.pad for b in batches] == pads


@pytest.mark.parametrize("name", [name for name in CROPS if name.startswith("iter.")])
def test_random_crops_are_spread_as_mxnets(name, tmp_path):
    case = CROPS[name]
    path = repeated(tmp_path, ruler(case["height"], case["width"]), 100)
    iterator = records(path, **case["kwargs"], batch_size=100, dtype="uint8")
    corners = []
    for _ in range(30):
        corners.append(iterator.next().data[0][:, :, [0, -1], [0, -1]])
        iterator.reset()
    assert_crops_match(case, *np.concatenate(corners).transpose(2, 0, 1))


def test_the_report_of_an_abort_is_a_config_error(rec):
    with pytest.raises(
        rf.ConfigError, match=r"random_resized_crop=True conflicts with rand_crop.*Remove rand_crop"
    ):
        records(rec, **REPORT)


def test_every_other_option_of_that_report_takes_effect(tmp_path):
    path = write_rec(tmp_path / "a.rec", jpegs(40, 48, 50))
    keywords = {k: v for k, v in REPORT.items() if k != "rand_crop"} | {"batch_size": 16}
    whole = first(path, **keywords)
    assert whole.shape == (16, 3, 20, 24)
    for name in keywords.keys() - {"resize", "preprocess_threads", "batch_size", "num_parts"}:
        assert not np.array_equal(
            first(path, **{k: v for k, v in keywords.items() if k != name}), whole
        ), name
    np.testing.assert_array_equal(first(path, **keywords | {"preprocess_threads": 1}), whole)


RANDOM = {"random_resized_crop": True}


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        (RANDOM | {"max_random_scale": 1.2}, "Remove max_random_scale"),
        (RANDOM | {"min_crop_size": 8, "max_crop_size": 9}, "Remove min_crop_size and max_crop"),
        (RANDOM | {"max_aspect_ratio": 1.33}, "from -0.33 to 2.33"),
        (RANDOM | {"min_aspect_ratio": 0.75}, "Set both"),
        (RANDOM | {"min_random_area": 0.9, "max_random_area": 0.5}, "wrong way round"),
        ({"min_crop_size": 9, "max_crop_size": 8}, "min_crop_size=9"),
        ({"min_crop_size": 9}, "both"),
        ({"max_crop_size": 9}, "both"),
        ({"inter_method": 7, "resize": 30}, "inter_method=7"),
        ({"data_shape": (1, 8, 8), "saturation": 0.1}, "Remove saturation"),
        ({"data_shape": (1, 8, 8), "random_l": 5}, "Remove random_l"),
        ({"data_shape": (1, 8, 8), "pca_noise": 0.1}, "Remove pca_noise"),
        ({"data_shape": (20, 24, 3)}, "channels first"),
        ({"data_shape": (3, 20000, 20000)}, "limit"),
        ({"part_index": 2, "num_parts": 2}, "part_index=2"),
        ({"aug_seq": "aug_other"}, "aug_seq"),
        ({"batch_size": 0}, "batch_size=0"),
        ({"batch_size": 4.0}, "whole number"),
        ({"rand_crop": None}, "rand_crop=None"),
        ({"dtype": "float16"}, "dtype"),
        ({"dtype": np.dtype(float)}, "dtype"),
        ({"resize": 0}, "resize=-1"),
        ({"std_g": 0}, "std_g"),
        ({"rand_miror": True}, "Did you mean 'rand_mirror'"),
        ({"path_imgrec": ""}, "needs the keyword path_imgrec"),
    ],
)
def test_bad_keywords_are_refused(rec, keywords, words):
    with pytest.raises(rf.ConfigError, match=words):
        records(rec, **keywords)


def test_a_filter_by_size_is_chosen_by_data_shape(rec):
    for shape, method in (((3, 20, 80), 1), ((3, 50, 80), 2)):
        got, expected = (first(rec, data_shape=shape, inter_method=m) for m in (9, method))
        np.testing.assert_array_equal(got, expected)


def test_keywords_may_be_text(rec):
    texts = {
        "data_shape": "(3, 20,24)",
        "batch_size": "4",
        "mirror": "true",
        "scale": "0.5",
        "rotate_list": "90,",
    }
    plain = first(rec, mirror=1, scale=0.5, rotate=90, path_imgidx=None, ctx="cpu", device_id=-1)
    np.testing.assert_array_equal(first(rec, **texts), plain)


def test_keywords_without_effect_are_named(rec):
    with pytest.warns(UserWarning, match=r"scale, mean_r \(dtype is uint8\); min_random_area"):
        mx.io.ImageRecordUInt8Iter(
            path_imgrec=rec,
            data_shape=(3, 8, 8),
            batch_size=1,
            mean_r=1,
            scale=2,
            min_random_area=0.5,
        )


def test_what_mxnet_refuses_needlessly_works(rec):
    turned = first(rec, rotate=180, inter_method=0, data_shape=(3, 40, 56))[0]
    np.testing.assert_array_equal(
        turned[:, :0:-1, :0:-1], decode(jpegs(1)[0]).transpose(2, 0, 1)[:, 1:, 1:]
    )
    grey = {"data_shape": (1, 8, 8)}
    assert not np.array_equal(first(rec, **grey, brightness=0.5, contrast=0.5), first(rec, **grey))
    assert (first(rec, data_shape=(4, 8, 8))[:, 3] == 255).all()
    iterator = records(rec, batch_size=25)
    assert iterator.getlabel().tolist() == [n % 10 for n in range(25)]
    assert [epoch(iterator) for _ in range(3)] == [[*range(10)], [*range(5, 10)], [*range(10)]]


@pytest.mark.parametrize(
    ("body", "words"),
    [(b"", "holds no image"), (b"junk", "not an image"), (jpegs(1)[0][:-300], "ends before")],
)
def test_a_bad_record_is_named_and_can_be_passed(tmp_path, body, words):
    path, images = tmp_path / "a.rec", jpegs(10)
    with mx.recordio.MXRecordIO(path, "w") as writer:
        for n, image in enumerate(images):
            writer.write(mx.recordio.pack((0, n, 100 + n, 0), body if n in (5, 8, 9) else image))
    iterator = records(path, resize=30)
    iterator.next()
    with pytest.raises(rf.SampleError, match=rf"a\.rec, sample 5 \(key 105 at byte \d+\).*{words}"):
        iterator.next()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rf.DataWarning)
        good = [0, 1, 2, 3, 4, 6, 7]
        for keywords in ({"batch_size": 2}, {"round_batch": False}):
            iterator = records(path, on_error="skip", **keywords)
            assert [epoch(iterator), epoch(iterator)] == [good, good]
        iterator = records(path, on_error="skip")
        assert [epoch(iterator), epoch(iterator)] == [good, good[2:]]
        assert set(epoch(records(path, on_error="replace", batch_size=10))) == set(good)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_passing_over_every_record_ends(rec, on_error):
    with pytest.warns(rf.DataWarning), pytest.raises(rf.FormatError, match="All 10 records"):
        records(rec, label_width=2, on_error=on_error)


def test_bad_files_and_labels_are_named(rec, tmp_path):
    with pytest.raises(rf.SampleError, match="label_width=1"):
        records(rec, label_width=2)
    with pytest.raises(rf.SampleError, match="max_crop_size=41 does not fit"):
        records(rec, min_crop_size=8, max_crop_size=41)
    with pytest.raises(rf.FormatError, match=r"absent\.idx"):
        records(rec, path_imgidx=tmp_path / "absent.idx")
    with pytest.raises(rf.ConfigError, match="holds no record"):
        records(rec, path_imgidx=rec.with_suffix(".idx"), num_parts=6, part_index=5)
    (tmp_path / "a.lst").write_text("0\t5\ta.jpg\n")
    with pytest.raises(rf.SampleError, match="its id, 1, is not in path_imglist"):
        records(rec, path_imglist=tmp_path / "a.lst")
    whole = rec.read_bytes()
    for data, words in (
        (whole[:-401], "multiple of 4"),
        (whole[:-400], "sample 9"),
        (b"", "empty"),
        (b"text", "not a RecordIO"),
    ):
        rec.write_bytes(data)
        with pytest.raises(mx.MXNetError, match=words):
            list(records(rec))


def test_the_iterator_describes_its_batches(rec, torch):
    iterator = records(rec, data_name="x")
    assert iterator.provide_data == [("x", (4, 3, 20, 24))]
    assert iterator.provide_label == [("softmax_label", (4,))]
    assert (iterator.provide_label[0].dtype, iterator.provide_label[0].layout) == (
        np.float32,
        "NCHW",
    )
    seen = []
    while iterator.iter_next():
        seen.append((iterator.getindex().tolist(), iterator.getpad()))
    assert seen == [([0, 1, 2, 3], 0), ([4, 5, 6, 7], 0), ([8, 9, 0, 1], 2)]
    data = iterator.getdata()
    for tensor in (torch.from_numpy(data), torch.from_dlpack(data)):
        assert tensor.data_ptr() == data.ctypes.data
    assert data.asnumpy().ctypes.data != data.ctypes.data


def test_a_reset_in_mid_epoch_starts_again(rec):
    iterator = records(rec)
    iterator.reset()
    kept = iterator.next().data[0]
    before = kept.copy()
    for _ in range(3):
        iterator.reset()
        assert epoch(iterator) == [*range(10)]
    np.testing.assert_array_equal(kept, before)


def test_shuffling_follows_seed_and_augmenting_follows_seed_aug(rec, tmp_path):
    iterator = records(rec, shuffle=True, batch_size=5)
    one, two = epoch(iterator), epoch(iterator)
    assert sorted(one) == sorted(two) == [*range(10)] != one != two
    assert (
        epoch(records(rec, shuffle=True, seed_aug=3))
        == one
        != epoch(records(rec, shuffle=True, seed=1))
    )
    path = repeated(tmp_path, picture(40, 50), 8)
    crops = [first(path, rand_crop=True, **more) for more in ({}, {"seed": 1}, {"seed_aug": 1})]
    assert np.array_equal(crops[0], crops[1])
    assert not np.array_equal(crops[0], crops[2])
    one, two = records(path, rand_crop=True, seed_aug=1, path_imgidx=path.with_suffix(".idx"))
    assert not np.array_equal(one.data[0], two.data[0])


def test_shuffle_chunk_size_visits_byte_ranges_in_turn(tmp_path):
    path = write_rec(tmp_path / "a.rec", [jpegs(1)[0].ljust(200_000, b"\0")] * 20)
    order = epoch(records(path, shuffle_chunk_size=1, shuffle_chunk_seed=1))
    assert sorted(order) == [*range(20)] != order
    assert (np.diff(np.reshape(order, (5, 4))) == 1).all()


@pytest.mark.parametrize("parts", [1, 2, 3, 7])
def test_several_files_are_one_stream(tmp_path, parts):
    images = jpegs(15)
    paths = [
        write_rec(tmp_path / f"{n}.rec", images[n : n + 5], range(n, n + 5)) for n in (0, 10, 5)
    ]
    for given, expected in ((tmp_path, [0, 10, 5]), (f"{paths[2]};{paths[0]}", [5, 0])):
        labels = [
            x for k in range(parts) for x in epoch(records(given, num_parts=parts, part_index=k))
        ]
        assert labels == [n + i for n in expected for i in range(5)]


def test_an_index_selects_no_subset_and_a_stale_one_is_passed_over(rec):
    index = rec.with_suffix(".idx")
    index.write_text("".join(index.read_text().splitlines(True)[::3][::-1]))
    assert epoch(records(rec, path_imgidx=index, num_parts=2)) == [*range(6)]
    index.write_text("0\t0\n1\t40\n2\t80\n")
    with pytest.warns(rf.DataWarning, match="stale"):
        assert epoch(records(rec, path_imgidx=index)) == [*range(10)]


def test_a_seek_file_is_used(rec):
    write_seek_file(rf.open(rec), 1, lambda done: None)
    iterator = records(rec, num_parts=2, part_index=1)
    assert epoch(iterator)
    assert iterator._loader.stats()["without_table"] == 0


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    body = encode(picture(24, 20), exif=exif)
    got = first(write_rec(tmp_path / "a.rec", [body]))[0]
    np.testing.assert_array_equal(got.transpose(1, 2, 0), np.rot90(decode(body), -1))


def test_a_missing_mean_image_is_computed_written_and_subtracted(rec, tmp_path):
    path, plain = tmp_path / "mean.bin", first(rec, batch_size=10)
    mean = plain.mean(axis=0, dtype=float).astype(np.float32)
    got = first(rec, batch_size=10, mean_img=path, scale=0.5, std_g=2, mirror=True)
    np.testing.assert_allclose(
        got[..., ::-1], (plain - mean) * [[[0.5]], [[0.25]], [[0.5]]], atol=1e-5
    )
    header = struct.pack("<3QIii3q3i", 0x112, 0, 1, 0xF993FAC9, 0, 3, 3, 20, 24, 1, 0, 0)
    assert path.read_bytes() == header + mean.tobytes() + struct.pack("<2Q", 1, 8) + b"mean_img"
    signed = first(rec, batch_size=10, mean_img=path, dtype="int8")
    np.testing.assert_array_equal(signed, np.clip(plain - np.floor(mean + 0.5), -128, 127))
    with pytest.raises(rf.FormatError, match="data_shape is"):
        records(rec, mean_img=path, data_shape=(3, 8, 8))
    with pytest.raises(rf.FormatError, match="cannot be mean_img"):
        records(rec, mean_img=shutil.copy(rec, path))


@pytest.mark.parametrize(
    ("keywords", "low", "high"),
    [
        ({"brightness": 0.5}, [75, 50, 25], [225, 150, 75]),
        ({"contrast": 0.5}, [130, 95, 20], [170, 105, 80]),  # the grey is 109
        ({"saturation": 0.5}, [130, 95, 20], [170, 105, 80]),
        ({"random_h": 10}, [150, 70, 50], [150, 130, 50]),
        ({"random_l": 20}, [123, 82, 41], [177, 118, 59]),
        ({"random_s": 51}, [132, 100, 32], [168, 100, 68]),
        ({"pca_noise": 0.1}, [141, 91, 41], [159, 109, 59]),
        ({"max_random_contrast": 0.5, "mean_r": 100}, [25, 50, 25], [75, 150, 75]),
        ({"max_random_illumination": 20, "scale": 2}, [260, 160, 60], [340, 240, 140]),
    ],
)
def test_colour_keywords_span_their_ranges(tmp_path, keywords, low, high):
    path = repeated(tmp_path, np.full((2, 2, 3), [150, 100, 50], np.uint8), 1)
    colours = first(path, data_shape=(3, 2, 2), batch_size=600, **keywords)[:, :, 0, 0]
    np.testing.assert_allclose([colours.min(axis=0), colours.max(axis=0)], [low, high], atol=3)


def test_a_folder_of_shards_that_pack_wrote_is_read(tmp_path):
    rf.pack(rf.Images(jpegs(5), list("abcab")), tmp_path / "train.rec", shards=2)
    (batch,) = mx.io.ImageRecordIter(path_imgrec=tmp_path, data_shape=(3, 8, 8), batch_size=5)
    assert batch.label[0].tolist() == [0, 1, 2, 0, 1]
