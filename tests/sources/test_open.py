"""`rf.open` recognises what a path holds, and joins several."""

import os
import shutil

import pytest
from support import DATA, GOLDEN, jpegs, write_rec
from support.files import flip, offsets_of
from support.sources import write_seek

import recfeed as rf

IMAGES = jpegs(4, 8, 8)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_kind_of_path(tmp_path):
    assert type(rf.open(GOLDEN / "cls/jpeg.rec")) is rf.RecordIO
    assert type(rf.open(GOLDEN / "images")) is rf.ImageFolder
    assert type(rf.open(GOLDEN / "images/cat/im0.jpg")) is rf.Images
    shutil.copy(GOLDEN / "cls/all.lst", "ALL.LST")
    assert type(rf.open(b"ALL.LST", root=GOLDEN / "images")) is rf.ImageList
    for name in ("train.rec-00001", "TRAIN.REC", "train[1].rec"):
        assert rf.open(write_rec(name, IMAGES)).targets == [0, 1, 2, 3]


def test_a_folder_with_one_rec_and_no_images_is_that_rec(tmp_path):
    os.mkdir("set")
    write_rec("set/any.rec", IMAGES)
    (tmp_path / "set/any.lst").write_text("0\t0\tgone.jpg\n")
    assert rf.open("set").targets == [0, 1, 2, 3]
    (tmp_path / "set/any.lst").unlink()
    (tmp_path / "set/a.jpg").write_bytes(IMAGES[0])
    assert type(rf.open("set")) is rf.ImageFolder


def test_a_home_folder_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_rec("~/train.rec", IMAGES)
    assert len(rf.open("~/train.rec")) == len(rf.open("~/*.rec")) == 4


def test_several_paths_keep_their_order_and_a_glob_is_sorted():
    write_rec("b.rec", IMAGES[:1], [7])
    write_rec("a.rec", IMAGES[:2], [8, 9])
    assert rf.open(["b.rec", "a.rec", "b.rec"]).targets == [7, 8, 9, 7]
    assert rf.open("*.rec").targets == rf.open(iter(["a*", "b*"])).targets == [8, 9, 7]


def test_a_glob_takes_a_rec_once_and_not_its_index_seek_file_or_list(tmp_path):
    write_seek(rf.open(write_rec("train.rec", IMAGES[:2])))
    (tmp_path / "a.jpg").write_bytes(IMAGES[0])
    (tmp_path / "train.lst").write_text("0\t0\ta.jpg\n1\t1\ta.jpg\n")
    (tmp_path / "train2.lst").write_text("0\t5\ta.jpg\n")
    assert rf.open("train*").targets == [0, 1, 5]
    assert rf.open("train*.lst").targets == [0, 1, 5]


def test_a_glob_of_images():
    source = rf.open(GOLDEN / "images/**/*.jpg")
    assert [name[-7:] for name in source.names] == ["im0.jpg", "im6.jpg", "im2.jpg", "im8.jpg"]


def test_folders_agree_on_their_class_numbers(tmp_path):
    for name in ("a/cat/1.jpg", "a/owl/1.jpg", "b/dog/1.jpg", "fox/1.jpg", "fox/notes/1.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(IMAGES[0])
    source = rf.open(["a", "b", "fox"])
    assert (source.classes, source.targets) == (["cat", "dog", "fox", "owl"], [0, 3, 1, 2])


def test_parts_agree_on_their_kind_of_label():
    for name, target in [("whole", 1), ("half", 0.5), ("two", [1, 2]), ("three", [1, 2, 3])]:
        write_rec(f"{name}.rec", IMAGES[:1], [target])
    assert list(map(repr, rf.open(["whole.rec", "half.rec"]).targets)) == ["1.0", "0.5"]
    for pair in (["whole.rec", "two.rec"], ["two.rec", "three.rec"]):
        with pytest.raises(rf.FormatError, match=".*".join(pair)):
            rf.open(pair)


def test_an_error_names_the_part(tmp_path):
    write_rec("a.rec", IMAGES)
    path = write_rec(tmp_path / "b.rec", IMAGES)
    flip(path, offsets_of(path)[1])
    with pytest.raises(rf.SampleError) as raised:
        rf.open("*.rec")[5]
    assert (raised.value.index, raised.value.path, raised.value.key) == (5, "b.rec", 1)


@pytest.mark.parametrize(
    ("path", "kind", "match"),
    [
        ("gone.rec", FileNotFoundError, r"gone\.rec"),
        ("gone\x1b.rec", rf.FormatError, r"gone\\x1b\.rec"),
        ("gone*", FileNotFoundError, "No file matches"),
        ("pipe.rec", rf.FormatError, "not a regular file"),
        (GOLDEN / "cls/jpeg.idx", rf.FormatError, "Open the data that it goes with"),
        (GOLDEN / "cls/expected.json", rf.FormatError, "not a .rec"),
        (GOLDEN / "cls", rf.FormatError, r"grey\.rec, jpeg\.rec.* all with '.*cls.\*\.rec'"),
        (DATA / "awkward/11_pairs_bin", rf.FormatError, r"no images, but arrays\.bin, py2\.bin"),
        ([GOLDEN / "images", GOLDEN / "images/cat/im0.jpg"], rf.ConfigError, "one kind"),
        ([], rf.ConfigError, "empty"),
        ("", rf.ConfigError, "not a path"),
        (None, rf.ConfigError, "must be a path"),
    ],
)
def test_what_cannot_be_opened_is_explained(path, kind, match):
    os.mkfifo("pipe.rec")
    with pytest.raises(kind, match=match):
        rf.open(path)
