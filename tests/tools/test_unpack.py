"""`unpack` is the inverse of `pack`, and writes only inside its folder."""

import os

import numpy as np
import pytest
from support import AWKWARD, DATA, GOLDEN, jpegs, write_rec
from support.cli import command
from support.files import contents, offsets_of, overwrite

import recfeed as rf

IMAGES = jpegs(12)


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_round_trip(capsys, tmp_path):
    """Of first/set.rec."""
    command(capsys, "unpack", "first/set.rec", "files")
    command(capsys, "pack", "files", "second/set.rec")
    assert contents(tmp_path / "second") == contents(tmp_path / "first")


@pytest.mark.parametrize(
    "path",
    [
        *("golden/images", "golden/cls/multilabel.rec", "golden/det/extra.rec"),
        *("golden/face/pair", "awkward/12_voc", "awkward/13_coco/instances.json"),
        "awkward/03_exif_boxes/instances.json",
    ],
)
def test_packing_an_unpacked_set_gives_the_same_files(tmp_path, capsys, path):
    command(capsys, "pack", DATA / path, "first/set.rec", "--shuffle")
    assert_round_trip(capsys, tmp_path)


@pytest.mark.parametrize("stem", ["cls/jpeg", "cls/multilabel", "det/basic", "det/pixel"])
def test_so_does_one_that_mxnet_packed(tmp_path, capsys, stem):
    command(
        capsys, "unpack", GOLDEN / f"{stem}.rec", "files", *["--pixel-boxes"] * ("pixel" in stem)
    )
    command(capsys, "pack", "files/unpacked.lst", "set.rec")
    for suffix in (".rec", ".idx"):
        assert (tmp_path / f"set{suffix}").read_bytes() == (GOLDEN / (stem + suffix)).read_bytes()


@pytest.mark.parametrize("shape", [(12,), (12, 1), (12, 40)])
def test_every_bit_of_a_label_survives_the_list(tmp_path, capsys, shape):
    labels = np.random.default_rng(0).integers(2**32, size=shape, dtype=np.uint32).view(np.float32)
    labels[~np.isfinite(labels)] = 0
    labels.flat[:3] = -0.0, 1234567936, 1e-45
    rf.pack(rf.Images(IMAGES, labels), "first/set.rec")
    assert_round_trip(capsys, tmp_path)


def test_the_images_keep_their_bytes_in_a_folder_for_each_class(tmp_path, capsys):
    source = rf.open(GOLDEN / "images")
    rf.pack(source, "set.rec")
    assert command(capsys, "unpack", "set.rec", "files")["samples"] == 10
    written = contents(tmp_path / "files")
    for index, name in enumerate(source.names):
        suffix = ".png" if name.endswith(".png") else ".jpg"
        assert written[f"{name[:3]}/{index}{suffix}"] == source.read(index)[0]
    assert rf.ImageFolder("files").targets == source.targets


def test_no_name_or_key_leads_out_of_the_folder(tmp_path, capsys):
    names = ["../../up", str(tmp_path / "abs"), "..", ".", "", "a\0\n\t\x1b[1m", "猫" * 300]
    names += ["Cat", "cat", "unpacked.lst", ".unpacking", "..\\up"]
    rf.pack(rf.Images(IMAGES, range(12), classes=names), "first/set.rec")
    assert_round_trip(capsys, tmp_path)
    assert sorted(os.listdir()) == ["files", "first", "second"]
    folders = [path for path in (tmp_path / "files").iterdir() if path.is_dir()]
    assert len({path.name.casefold() for path in folders}) == 12
    assert all(path.name.isprintable() and path.name[0] != "." for path in folders)
    assert rf.open("files").classes == names

    with rf.RecordWriter("first/keys.rec") as writer:
        writer.write(IMAGES[0], 0, key="../../../key")
    command(capsys, "unpack", "first/keys.rec", "keyed")
    assert "0/0.jpg" in contents(tmp_path / "keyed")
    assert sorted(os.listdir()) == ["files", "first", "keyed", "second"]


@pytest.mark.parametrize("name", ["0", "unpacked.lst", ".unpacking"])
def test_a_folder_that_holds_anything_is_refused(tmp_path, capsys, name):
    write_rec("set.rec", IMAGES[:2])
    for folder in ("elsewhere", "files"):
        os.mkdir(folder)
    os.symlink(tmp_path / "elsewhere", f"files/{name}")
    assert name in command(capsys, "unpack", "set.rec", "files", status=2)["error"]
    assert (os.listdir("elsewhere"), os.listdir("files")) == ([], [name])


def test_a_damaged_record_is_refused_or_listed(tmp_path, capsys):
    path = write_rec(tmp_path / "set.rec", [*IMAGES[:3], b"not an image"])
    overwrite(path, offsets_of(path)[1], b"junk")
    assert "key 1" in command(capsys, "unpack", path, "files", status=1)["error"]
    assert not os.path.exists("files")
    facts = command(capsys, "unpack", path, "files", "--on-error", "skip", status=1)
    assert [bad["key"] for bad in facts["bad_samples"]] == [1]
    assert rf.open("files").names == ["0/0.jpg", "2/2.jpg", "3/3.bin"]


def test_a_rec_with_no_index_is_unpacked(capsys):
    command(capsys, "unpack", AWKWARD / "08_index/no_index.rec", "files")
    assert rf.open("files").targets == list(range(10, 16))
