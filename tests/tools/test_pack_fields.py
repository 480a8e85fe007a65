"""Captions and other fields survive `pack` and every tool that reads or writes a packed set."""

import datetime
import decimal
import io
import json
import shutil
import struct

import numpy as np
import pytest
from support import DATA, decode, jpegs
from support.captions import column, write_files
from support.cli import command
from support.tar_shards import write_tar

import recfeed as rf
from recfeed._sources.recordio import rec

IMAGES = jpegs(6)
# The last is longer than what is first read of a record for its target.
CAPTIONS = ["un café", "", 'two\nlines\t"quoted"', "猫 \u2028", "$recfeed", "long " * 2000 + "."]
NOTES = [{"width": n, "score": n / 8, "tags": [None, True]} for n in range(6)]


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


@pytest.fixture
def tar(tmp_path):
    members = [
        (f"{n}.{ending}", content)
        for n in range(6)
        for ending, content in {
            "jpg": IMAGES[n],
            "txt": CAPTIONS[n].encode(),
            "json": json.dumps(NOTES[n]).encode(),
            "npy": npy(np.full((2, 2), n, np.float16)),
            "raw": rec.MAGIC * n,
        }.items()
    ]
    return write_tar(tmp_path / "a.tar", members)


def assert_has_all(source, rows=range(6)):
    kinds = {"image": "image", "txt": "text", "json": "other", "npy": "other", "raw": "other"}
    assert source.fields == kinds
    assert list(source.targets) == column(source, "txt") == [CAPTIONS[n] for n in rows]
    assert column(source, "json.score").tolist() == [n / 8 for n in rows]
    assert column(source, "raw") == [rec.MAGIC * n for n in rows]
    arrays = column(source, "npy")
    assert (arrays.dtype, arrays[:, 1, 1].tolist()) == (np.float16, list(rows))


@pytest.mark.parametrize("shards", [1, 2])
def test_a_tar_keeps_its_members(tar, tmp_path, shards):
    source = rf.open(rf.pack(tar, tmp_path / "a.rec", shards=shards).paths)
    assert_has_all(source)
    assert [source.read(n)[0] for n in range(6)] == IMAGES
    assert rf.check(source).ok
    with rf.Loader(source, batch_size=6, fields=["image", "txt", "json.width"]) as loader:
        assert next(iter(loader))["json.width"].tolist() == [*range(6)]
        assert loader.stats()["planned_in_python"] == 0


def test_the_stored_set_still_opens():
    assert_has_all(rf.open(DATA / "formats" / "fields-v1.rec"), range(5))


def test_a_reader_that_knows_no_fields_gets_the_picture(tar, tmp_path):
    rf.pack(rf.open(tar).subset([0]), tmp_path / "a.rec")
    stored = (tmp_path / "a.rec").read_bytes()
    _, length, flag, label = struct.unpack_from("<IIIf", stored)
    assert (flag, label) == (0, -1)
    np.testing.assert_array_equal(decode(stored[32 : 8 + length]), decode(IMAGES[0]))
    assert rf.RecordIO(tmp_path / "a.rec", labels="class")[0][1] == -1


def test_unpacking_and_packing_again_gives_the_same_records(tar, tmp_path, capsys):
    rf.pack(tar, tmp_path / "a.rec", resize=16)
    command(capsys, "unpack", tmp_path / "a.rec", tmp_path / "files")
    rf.pack(tmp_path / "files", tmp_path / "b.rec")
    assert (tmp_path / "a.rec").read_bytes() == (tmp_path / "b.rec").read_bytes()
    listing = tmp_path / "files" / "unpacked.lst"
    listing.write_text("".join(listing.read_text().splitlines(True)[:0:-1]))
    assert_has_all(rf.open(tmp_path / "files"), [5, 4, 3, 2, 1])


def test_a_changed_caption_is_found_and_repair_keeps_the_others(tar, tmp_path, capsys):
    rf.pack(tar, path := tmp_path / "a.rec")
    path.write_bytes(path.read_bytes().replace(b"un caf", b"un cof"))
    with pytest.raises(rf.SampleError, match="checksum"):
        column(rf.open(path), "txt")
    command(capsys, "repair", path, tmp_path / "b.rec")
    assert_has_all(rf.open(tmp_path / "b.rec"), range(1, 6))


def test_a_folder_keeps_its_classes_and_the_captions_that_it_has(tmp_path):
    files = {"cat/0.jpg": IMAGES[0], "cat/0.txt": "a cat\r\n", "dog/1.jpg": IMAGES[1]}
    rf.pack(write_files(tmp_path / "pets", files), tmp_path / "a.rec", resize=16)
    source = rf.open(tmp_path / "a.rec")
    assert (source.classes, list(source.targets)) == (["cat", "dog"], [0, 1])
    assert column(source.subset([0]), "txt") == ["a cat"]
    with pytest.raises(rf.SampleError, match="no field 'txt'"):
        column(source, "txt")


def test_a_bad_caption_is_reported_unless_it_is_left_out(tmp_path, capsys):
    files = {"0.jpg": IMAGES[0], "0.txt": b"caf\xe9 noir", "1.jpg": IMAGES[1]}
    folder = write_files(tmp_path / "set", files)
    assert [(own.kind, own.index) for own in rf.check(folder).problems] == [
        *(("label", 0), ("odd_label", 1))
    ]
    with pytest.raises(rf.SampleError, match="Save it as UTF-8"):
        rf.pack(folder, tmp_path / "a.rec")
    command(capsys, "pack", folder, tmp_path / "a.rec", "--fields", "")
    assert "txt" not in rf.open(tmp_path / "a.rec").fields
    with pytest.raises(rf.ConfigError, match="has only 'image', 'target', 'txt'"):
        rf.pack(folder, tmp_path / "b.rec", fields=["text"])


@pytest.mark.parametrize("target", [False, "label", "weight", ["weight", "id"], "extra"])
def test_a_table_keeps_its_columns(tmp_path, target):
    moment = datetime.datetime(2024, 2, 29, 12, 30, tzinfo=datetime.timezone.utc)
    odd = [moment, moment.date(), moment - moment, decimal.Decimal("1.10"), b"\0", None]
    columns = {
        "photo": IMAGES,
        "label": ["cat", "dog"] * 3,
        "caption": CAPTIONS,
        "id": np.arange(6) * 1000,
        "serial": np.arange(6) + 2**60,
        "weight": np.float32([0, 0.1, 0.2, 0.3, 0.4, 0.5]),
        "taken": np.arange(6) + 1.7e9,
        "target": np.arange(6) % 2 == 0,
        "embedding": np.arange(12, dtype=np.float32).reshape(6, 2),
        "extra": [dict(zip("abcdef", odd, strict=True))] * 6,
    }
    table = rf.Table(columns, image="photo", target=target)
    packed = rf.open(rf.pack(table, tmp_path / "a.rec").paths)
    assert packed.fields == table.fields
    for name in columns.keys() - {"photo", "weight" if target == "weight" else ""}:
        got, expected = column(packed, name), column(table, name)
        assert getattr(got, "dtype", type(got)) == getattr(expected, "dtype", type(expected)), name
        np.testing.assert_equal(got, expected)


def test_sets_with_different_targets_are_not_joined(tar, tmp_path):
    rf.pack(tar, tmp_path / "a.rec")
    rf.pack(rf.open(tar, target=False), tmp_path / "b.rec")
    with pytest.raises(rf.FormatError, match="different labels"):
        rf.open([tmp_path / "a.rec", tmp_path / "b.rec"])


def test_damaged_fields_with_no_checksum_are_a_bad_sample(tmp_path):
    for suffix in (".idx", ".meta"):
        shutil.copy(DATA / "formats" / f"fields-v1{suffix}", tmp_path)
    stored = (DATA / "formats" / "fields-v1.rec").read_bytes()
    (tmp_path / "fields-v1.rec").write_bytes(stored.replace(b'"txt":', b'"txt";', 1))
    with pytest.raises(rf.SampleError, match="stored fields are damaged"):
        column(rf.open(tmp_path / "fields-v1.rec"), "txt")
