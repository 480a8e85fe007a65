"""`mx.recordio`, `mx.image` and `mx.nd`, against what MXNet wrote."""

import hashlib
import io
import json
import multiprocessing
import pickle
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support import DATA, decode, encode, picture

import recfeed as rf
from recfeed.compat import mxnet as mx
from recfeed.compat.mxnet.recordio import (
    IRHeader,
    MXIndexedRecordIO,
    MXRecordIO,
    pack,
    pack_img,
    unpack,
    unpack_img,
)

GOLDEN = DATA / "golden"
BYTES = json.loads((GOLDEN / "bytes/expected.json").read_text())
CLS = {
    k: v for k, v in json.loads((GOLDEN / "cls/expected.json").read_text()).items() if k != "lists"
}


def opened(folder, stem, flag="r", key_type=int):
    return MXIndexedRecordIO(folder / f"{stem}.idx", folder / f"{stem}.rec", flag, key_type)


@pytest.mark.parametrize("stem", BYTES)
def test_records_are_read_and_written_as_mxnet_does(stem, tmp_path):
    case = BYTES[stem]
    key_type = {"int": int, "str": str}[case["key_type"]]
    reader = opened(GOLDEN / "bytes", stem, "r", key_type)
    assert [record.hex() for record in iter(reader.read, None)] == case["sequential_hex"]
    assert reader.keys == case["keys"]
    assert [reader.read_idx(key).hex() for key in reader.keys] == case["read_idx_hex"]
    dataset = mx.gluon.data.RecordFileDataset(GOLDEN / f"bytes/{stem}.rec")
    assert [record.hex() for record in dataset] == case["read_idx_hex"]
    assert dataset[-1].hex() == case["read_idx_hex"][-1]

    writer = opened(tmp_path, stem, "w", key_type)
    for key, record in zip(case["written_keys"], case["sequential_hex"], strict=True):
        writer.write_idx(key, bytes.fromhex(record))
    assert writer.tell() == (GOLDEN / f"bytes/{stem}.rec").stat().st_size
    for suffix in ["rec"] + ["idx"] * (stem != "idxshuffled"):
        assert (tmp_path / f"{stem}.{suffix}").read_bytes() == (
            GOLDEN / f"bytes/{stem}.{suffix}"
        ).read_bytes()


def test_headers_are_packed_as_mxnet_does():
    for case in json.loads((GOLDEN / "bytes/headers.json").read_text()):
        packed = pack(case["header"], bytes.fromhex(case["body_hex"]))
        assert packed.hex() == case["packed_hex"]
        header, body = unpack(packed)
        assert [header.flag, np.asarray(header.label).tolist(), header.id, header.id2] == case[
            "unpacked"
        ]
        assert body.hex() == case["body_hex"]
    with pytest.raises(struct.error):
        unpack(bytes(23))


@pytest.mark.parametrize("stem", CLS)
def test_images_decode_as_mxnet_does(stem):
    case, reader = CLS[stem], opened(GOLDEN / "cls", stem)
    pixels = np.load(GOLDEN / "cls/pixels.npz")
    dataset = mx.gluon.data.vision.ImageRecordDataset(reader.uri, case["decode_flag"])
    for record, (image, label) in zip(case["records"], dataset, strict=True):
        header, body = unpack(reader.read_idx(record["key"]))
        assert hashlib.sha256(body).hexdigest() == record["sha256"]
        assert np.asarray(label).tolist() == np.asarray(header.label).tolist() == record["label"]
        assert list(image.shape) == record["shape"]
        np.testing.assert_array_equal(mx.image.imdecode(body, case["decode_flag"]), image)
        if stem != "multilabel":
            np.testing.assert_array_equal(image, pixels[f"{stem}.{record['key']}"])


@pytest.fixture
def numbered(tmp_path):
    with opened(tmp_path, "a", "w") as writer:
        for key in range(50):
            writer.write_idx(key, bytes([key]) * key)
    return opened(tmp_path, "a")


def test_one_reader_serves_threads_and_forks(numbered):
    def read_all(_=None):
        for key in [*range(49)] * 10:
            assert numbered.read_idx(np.int64(key)) == bytes([key]) * key
            assert numbered.read() == bytes([key + 1]) * (key + 1)

    with ThreadPoolExecutor(4) as pool:
        assert sorted(map(len, pool.map(lambda _: numbered.read(), range(50)))) == [*range(50)]
        list(pool.map(read_all, range(4)))
    children = [multiprocessing.get_context("fork").Process(target=read_all) for _ in range(2)]
    for child in children:
        child.start()
    read_all()
    for child in children:
        child.join()
        assert child.exitcode == 0


def test_a_reader_outlives_its_end_and_its_pickle(numbered):
    assert len(list(iter(numbered.read, None))) == 50
    copy = pickle.loads(pickle.dumps(numbered))
    assert numbered.read_idx(2) == copy.read_idx(2) == b"\2\2"
    numbered.seek(1)
    assert numbered.read() == b"\1"
    numbered.reset()
    assert numbered.read() == b""


def test_misuse_is_refused(numbered, tmp_path):
    writer = opened(tmp_path, "b", "w", str)
    for kind, call in [
        (KeyError, lambda: numbered.read_idx(50)),
        (AssertionError, numbered.tell),
        (AssertionError, lambda: numbered.write(b"")),
        (AssertionError, lambda: writer.seek(0)),
        (TypeError, lambda: writer.write("text")),
        (TypeError, lambda: pickle.dumps(writer)),
        (ValueError, lambda: writer.write_idx("a\tb", b"")),
        (ValueError, lambda: MXRecordIO(writer.uri, "a")),
        (mx.MXNetError, lambda: MXRecordIO(tmp_path / "absent.rec", "r")),
        (rf.FormatError, lambda: MXIndexedRecordIO(numbered.uri, numbered.idx_path, "r")),
    ]:
        with pytest.raises(kind):
            call()
    assert writer.tell() == 0


@pytest.mark.parametrize("size", [3, 8, 12, 19, 27])
def test_a_cut_record_is_named(size, tmp_path):
    with MXRecordIO(tmp_path / "a.rec", "w") as writer:
        writer.write(b"1234\x0a\x23\xd7\xce123456")
    (tmp_path / "a.rec").write_bytes((tmp_path / "a.rec").read_bytes()[:size])
    with pytest.raises(mx.MXNetError, match=r"Invalid RecordIO File .*a\.rec, record at byte 0"):
        MXRecordIO(tmp_path / "a.rec", "r").read()


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_packed_images_are_bgr(channels):
    pixels = picture(20, 30, channels=channels).squeeze()
    packed = pack_img(IRHeader(0, 1, 2, 0), pixels, img_fmt=".png")
    np.testing.assert_array_equal(unpack_img(packed)[1], pixels)
    assert unpack_img(packed, 1)[1].shape == (20, 30, 3)
    assert unpack_img(packed, 0)[1].shape == (20, 30)
    np.testing.assert_array_equal(decode(unpack(packed)[1])[..., 2], np.atleast_3d(pixels)[..., 0])
    assert unpack(pack_img((0, 1, 2, 0), pixels))[1][:2] == b"\xff\xd8"
    assert unpack_img(pack((0, 1, 2, 0), b"junk"))[1] is None


def test_only_unpack_img_turns_an_image_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    body = encode(picture(20, 30), exif=exif)
    assert (
        mx.image.imdecode(body).shape
        == unpack_img(pack((0, 0, 0, 0), body))[1].shape
        == (20, 30, 3)
    )
    upright = unpack_img(pack((0, 0, 0, 0), body), 1)[1]
    np.testing.assert_array_equal(upright, np.rot90(mx.image.imdecode(body, to_rgb=False), -1))


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpegs_grey_is_its_stored_luma(progressive, kernels):
    body = encode((picture(40, 50) > 128).astype(np.uint8) * 255, progressive=progressive)
    image = Image.open(io.BytesIO(body))
    image.draft("L", None)
    np.testing.assert_array_equal(mx.image.imdecode(body, flag=0)[..., 0], image)


def test_imdecode_refuses_junk_and_warns_of_a_cut_jpeg(tmp_path):
    body = encode(picture(64, 64))
    with pytest.warns(rf.DataWarning, match="ends before its last pixel"):
        image = mx.image.imdecode(body[: len(body) * 3 // 4])
    np.testing.assert_array_equal(image[:15], decode(body)[:15])
    (tmp_path / "a.jpg").write_bytes(b"junk")
    with pytest.raises(mx.MXNetError, match=r"a\.jpg: its 4 bytes"):
        mx.image.imread(tmp_path / "a.jpg")


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.int32])
@pytest.mark.frameworks
def test_the_image_functions_cut_and_resize(dtype):
    from support.mxnet_reference import cv_resize

    pixels = picture(40, 60)
    image = mx.nd.array(pixels, dtype=dtype)

    def assert_shows(got, window, size, method):
        x, y, width, height = window
        expected = cv_resize(
            pixels[y : y + height, x : x + width].astype(np.float32), *size[::-1], method
        )
        assert got.dtype == dtype
        np.testing.assert_allclose(got.asnumpy().clip(0, 255), expected.clip(0, 255), atol=1)

    assert_shows(mx.image.imresize(image, 25, 17), (0, 0, 60, 40), (25, 17), 1)
    assert_shows(mx.image.imresize(image, 25, 17, interp=0), (0, 0, 60, 40), (25, 17), 0)
    assert_shows(mx.image.resize_short(image, 25), (0, 0, 60, 40), (37, 25), 2)
    with pytest.raises(rf.ConfigError, match="size"):
        mx.image.resize_short(image, 10**30)
    assert_shows(mx.image.fixed_crop(image, 3, 4, 20, 10, (9, 7), 9), (3, 4, 20, 10), (9, 7), 3)
    assert mx.image.center_crop(image, (50, 80))[1] == (17, 0, 25, 40)
    for crop in (mx.image.center_crop, mx.image.random_crop):
        assert_shows(*crop(image, (50, 80)), (50, 80), 2)
    got, window = mx.image.random_size_crop(image, (8, 9), 0.3, (0.9, 1.1))
    assert_shows(got, window, (8, 9), 2)
    with pytest.raises(mx.MXNetError, match="does not fit"):
        mx.image.fixed_crop(image, 500, 0, 20, 10)


def test_color_normalize_works_in_place():
    image = mx.nd.ones((2, 2, 3))
    assert mx.image.color_normalize(image, mx.nd.array([0, 1, 2]), 2) is image
    assert image[0, 0].tolist() == [0.5, 0, -0.5]
    with pytest.raises(rf.ConfigError, match="astype"):
        mx.image.color_normalize(image.astype("uint8"), 1)


def test_arrays_answer_mxnets_calls():
    values = np.arange(6).reshape(2, 3)
    array = mx.nd.array(values)
    assert array.dtype == mx.nd.zeros(2).dtype == mx.nd.empty((1, 2)).dtype == np.float32
    assert type(array.asnumpy()) is np.ndarray
    assert not np.shares_memory(array.asnumpy(), array)
    assert array[1][2].asscalar() == int(array[1, 2]) == 5
    assert array.sum().asscalar() == 15
    assert array.as_in_context(mx.cpu()) is array
    assert mx.nd.stack(array, array, axis=1).reshape((0, -1)).shape == (2, 6)
    assert (
        mx.nd.transpose(array, axes=(1, 0)).tolist()
        == array.transpose(axes=(1, 0)).tolist()
        == values.T.tolist()
    )
    assert mx.nd.flip(data=array, axis=1).tolist() == values[:, ::-1].tolist()
    assert type(pickle.loads(pickle.dumps(array))) is mx.nd.NDArray
    with pytest.raises(rf.ConfigError, match="host memory"):
        array.as_in_context("gpu(0)")
