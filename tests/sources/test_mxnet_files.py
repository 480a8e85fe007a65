"""What MXNet wrote is read, and written again, byte for byte."""

import hashlib
import json
import os
import shutil

import numpy as np
import pytest
from support import GOLDEN, decode, load_all, outside

import recfeed as rf
from recfeed._core import _native
from recfeed._sources.recordio import idx, lst, rec

BYTES = json.loads((GOLDEN / "bytes/expected.json").read_text())
HEADERS = json.loads((GOLDEN / "bytes/headers.json").read_text())
PACKED = json.loads((GOLDEN / "cls/expected.json").read_text())
del PACKED["lists"]
LISTS = sorted(path.name for path in (GOLDEN / "cls").glob("*.lst"))


def payloads(path, offsets):
    records = [_native.read_record(os.fsencode(path), int(offset)) for offset in offsets]
    return [problem or payload.hex() for problem, payload in records]


@pytest.mark.parametrize("stem", BYTES)
def test_frames_are_read_in_turn_and_by_their_index(stem):
    path, expected = GOLDEN / f"bytes/{stem}.rec", BYTES[stem]
    offsets, _, end = rec.scan(str(path), 0, path.stat().st_size)
    assert end == path.stat().st_size
    assert payloads(path, offsets) == expected["sequential_hex"]

    index = idx.read(str(path.with_suffix(".idx")))
    keys = [index.key(row) for row in range(len(index.offsets))]
    assert keys == expected["keys"]
    by_key = dict(zip(keys, index.offsets.tolist(), strict=True))
    assert [by_key[key] for key in keys] == expected["offsets"]
    assert payloads(path, expected["offsets"]) == expected["read_idx_hex"]


@pytest.mark.parametrize("stem", BYTES)
def test_frames_and_index_lines_are_written_as_mxnet_writes_them(stem):
    data, lines = b"", []
    for key, payload in zip(
        BYTES[stem]["written_keys"], BYTES[stem]["sequential_hex"], strict=True
    ):
        lines.append(idx.line(key, len(data)))
        data += rec.frames(bytes.fromhex(payload))
    assert data == (GOLDEN / f"bytes/{stem}.rec").read_bytes()
    expected = (GOLDEN / f"bytes/{stem}.idx").read_bytes().splitlines(keepends=True)
    order = sorted if stem == "idxshuffled" else list
    assert order(lines) == order(expected)


@pytest.mark.parametrize("case", HEADERS, ids=lambda case: str(case["header"][1]))
def test_image_headers(case):
    _, label, first_id, second_id = case["header"]
    body, packed = bytes.fromhex(case["body_hex"]), bytes.fromhex(case["packed_hex"])
    assert rec.pack(label, first_id, body, second_id) == packed
    header, rest = rec.unpack(packed)
    assert [np.asarray(field).tolist() for field in header] == case["unpacked"]
    assert rest == body


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("stem", PACKED)
def test_packed_images_have_mxnets_keys_labels_bytes_and_pixels(kernels, tmp_path, stem, indexed):
    path, records = GOLDEN / f"cls/{stem}.rec", PACKED[stem]["records"]
    mode = "RGB" if PACKED[stem]["decode_flag"] else "L"
    source = rf.open(path if indexed else shutil.copy(path, tmp_path), mode=mode)
    assert list(source.names) == [str(record["key"]) for record in records]
    assert list(source.sizes) == [tuple(record["shape"][:2]) for record in records]
    with np.load(GOLDEN / "cls/pixels.npz") as pixels:
        for position, (record, image) in enumerate(zip(records, load_all(source), strict=True)):
            body, target = source.read(position)
            assert hashlib.sha256(body).hexdigest() == record["sha256"]
            assert np.asarray(target).tolist() == record["label"]
            assert type(target) is (np.ndarray if record["flag"] else int)
            expected = decode(body) if record["flag"] else pixels[f"{stem}.{record['key']}"]
            np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize("stem", ["passthrough", "multilabel"])
def test_packing_a_list_gives_mxnets_files(tmp_path, stem):
    listing = GOLDEN / f"cls/{stem}.lst"
    source = rf.ImageList(listing, root=GOLDEN / "images")
    with rf.RecordWriter(tmp_path / "again.rec") as writer:
        for position, line in enumerate(listing.read_text().splitlines()):
            writer.write(*source.read(position), key=int(line.split()[0]))
    for suffix in (".rec", ".idx"):
        assert (tmp_path / f"again{suffix}").read_bytes() == listing.with_suffix(
            suffix
        ).read_bytes()


@pytest.mark.parametrize("name", LISTS)
def test_lists_are_read_and_written_as_im2rec_does(name):
    path = GOLDEN / "cls" / name
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    source = rf.open(path, root=GOLDEN / "images")
    assert list(source.names) == [row[-1] for row in rows]
    labels = np.array([row[1:-1] for row in rows], np.float32)
    np.testing.assert_array_equal(np.reshape(list(source.targets), labels.shape), labels)
    if name != "multilabel.lst":  # the one list that im2rec.py did not write
        lines = [lst.line(int(key), [float(label)], image) for key, label, image in rows]
        assert b"".join(lines) == path.read_bytes()


def test_a_folder_has_the_order_and_classes_that_im2rec_lists():
    folder = rf.open(GOLDEN / "images")
    listing = rf.open(GOLDEN / "cls/ordered.lst", root=GOLDEN / "images")
    assert folder.classes == ["cat", "dog", "owl"]
    assert (folder.names, folder.targets) == (listing.names, listing.targets)


def test_a_rec_from_the_wild_without_an_index():
    source = rf.open(outside("real/rec_classes") / "validation.rec")
    images = load_all(source)
    assert np.shape(images) == (98, 160, 160, 3)
    assert len(set(source.targets)) == 5
    np.testing.assert_array_equal(images, [decode(source.read(i)[0]) for i in range(98)])


def test_detection_labels_are_not_passed_off_as_classes():
    path = next(outside("real/rec_boxes").glob("*.rec"))
    with pytest.warns(rf.DataWarning, match="clipped"):
        assert isinstance(rf.open(path).targets[0], rf.Boxes)
    assert len(load_all(rf.open(path, labels="vector"))) == 12
