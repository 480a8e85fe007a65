"""The samples, labels and splits of tars that WebDataset did not write, or not in the usual way."""

import io
import os
import shutil

import numpy as np
import pytest
from support import DATA, jpegs
from support.tar_shards import labelled, write_tar

import recfeed as rf
from recfeed._tools.seek_index import write_seek_file

IMAGES = jpegs(12, 8, 8)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def everything(source):
    return [source.read(index) for index in range(len(source))]


@pytest.mark.parametrize(
    "keys",
    [
        [f"{name}.{n}" for name in ("cat", "dog") for n in range(5)],
        [f"cat.{letter}" for letter in "abcdefgh"],
        ["cat", "cat.1", "cat.2"],
        [f"2020.01.{n:02} at 10.1{n}" for n in range(4)],
        [f"frame{n // 2}_jpg.rf.a{n}F" for n in range(6)],
        ["Ann.Lee", "Ann.Ray", "Bo.Lee", "Cy.Fox", "Di.Orr", "Di.ORR"],
    ],
)
@pytest.mark.parametrize("has_labels", [False, True])
def test_dots_inside_names_lose_no_image(keys, has_labels):
    keys = keys[has_labels:] if "cat" in keys else keys  # cat.cls would own all three
    members = []
    for n, key in enumerate(keys):
        members += [(f"{key}.jpg", IMAGES[n]), *[(f"{key}.cls", b"%d" % n)] * has_labels]
    source = rf.open(write_tar("a.tar", members))
    assert source.names == keys
    assert everything(source) == [(IMAGES[n], n if has_labels else -1) for n in range(len(keys))]


@pytest.mark.parametrize(
    "endings",
    [["left.jpg", "right.jpg"], ["0.jpg", "1.jpg", "cls"], ["jpg", "seg.png"], ["jpg", "png"]],
)
@pytest.mark.parametrize("keys", [["0"], ["0", "1", "2"], ["cat.0", "cat.1", "dog.0"]])
def test_the_fields_of_one_sample_stay_together(endings, keys):
    members = [(f"{k}.{e}", b"1" if e == "cls" else IMAGES[0]) for k in keys for e in endings]
    source = rf.open(write_tar("a.tar", members))
    assert source.names == keys
    assert set(endings[1:]) <= set(source.fields)


def test_two_pictures_that_happen_to_share_a_stem_are_two_samples():
    names = ["1.jpg", "1.png", "2.png", "3.jpg", "4.jpg"]
    source = rf.open(write_tar("a.tar", list(zip(names, IMAGES, strict=False))))
    assert everything(source) == [(image, -1) for image in IMAGES[:5]]


def test_a_toc_that_ended_keys_at_the_first_dot_loses_no_image():
    for name in ("dotted.tar", "dotted.tar.toc"):
        shutil.copy(DATA / "formats" / name, name)
    assert rf.open("dotted.tar").names == [f"{kind}.{n}" for kind in ("cat", "dog") for n in (0, 1)]


@pytest.mark.parametrize("names", [["cat", "dog", "owl"], ["n00000101", "n00000202", "n00000303"]])
@pytest.mark.parametrize("member", ["{n}.jpg", "{name}/{n}.jpg", "images/{n}.jpg"])
def test_a_tar_for_each_class_has_that_class(names, member):
    for split, present in [("train", names), ("val", names[::2])]:
        os.mkdir(split)
        for name in present:
            members = [(member.format(name=name, n=n), IMAGES[n]) for n in range(2)]
            write_tar(f"{split}/{name}.tar", members)
    train, val = rf.open("train"), rf.open("val/*.tar")
    assert (train.classes, train.targets) == (names, [0, 0, 1, 1, 2, 2])
    assert (val.classes, val.targets) == (names, [0, 0, 2, 2])


def test_numbered_shards_are_classes_only_if_classes_names_them():
    for n in range(2):
        write_tar(f"{n}.tar", [(f"{n}0.jpg", IMAGES[n])])
    assert (rf.open("*.tar").classes, rf.open("*.tar").targets) == (None, [-1, -1])
    assert rf.open("*.tar", classes=["1", "0"]).targets == [1, 0]


@pytest.mark.parametrize("names", [["0a", "1f", "ff"], ["shard_a", "shard_b"], ["000", "001"]])
def test_shards_are_no_classes_however_they_are_counted(names):
    for name in names:
        write_tar(f"{name}.tar", [(f"{name}_1.jpg", IMAGES[0])])
    assert rf.open("*.tar").targets == [-1] * len(names)


@pytest.mark.parametrize(
    "folders", [["images", "masks"], [f"{a}/{b}" for a in "pq" for b in "xyz"]]
)
def test_doubtful_folders_do_not_matter_if_they_are_not_the_labels(folders):
    members = [(f"{f}/{name}", data) for f in folders for name, data in labelled(IMAGES[:1], 7)]
    assert rf.open(write_tar("a.tar", members)).targets == [7] * len(folders)
    assert rf.open("a.tar", target=False).targets == [-1] * len(folders)


def as_npy(value):
    np.save(out := io.BytesIO(), value)
    return out.getvalue()


@pytest.mark.frameworks
@pytest.mark.parametrize(
    ("ending", "value"),
    [
        *[(ending, 7) for ending in ("cls2", "index", "inx", "id")],
        *[(ending, "un café") for ending in ("text", "transcript")],
        ("jsn", {"a": [1]}),
        ("npy", np.array([2**40, 1])),
    ],
)
def test_labels_are_decoded_as_webdataset_decodes_them(ending, value):
    wds = pytest.importorskip("webdataset", reason="needs webdataset")
    with wds.TarWriter("a.tar") as writer:
        writer.write({"__key__": "0", "jpg": IMAGES[0], ending: value})
    (theirs,) = wds.WebDataset("a.tar", shardshuffle=False).decode()
    np.testing.assert_equal(rf.open("a.tar").targets[0], theirs[ending])


def test_arrays_are_collated_and_no_pickle_in_one_is_loaded():
    values = [np.int64(3), np.array({}, object), np.int64(5)]
    members = [
        m for n, v in enumerate(values) for m in [(f"{n}.jpg", IMAGES[n]), (f"{n}.npy", as_npy(v))]
    ]
    source = rf.open(write_tar("a.tar", members))
    with pytest.raises(rf.SampleError, match="not an array that can be read"):
        source[1]
    assert next(iter(rf.Loader(source.subset([0, 2]), batch_size=2))).targets.tolist() == [3, 5]


@pytest.mark.parametrize("ending", ["pyd", "pth", "mp", "ten", "npz", "cbor", "pkl"])
def test_labels_in_a_form_that_is_not_decoded_are_refused(ending):
    write_tar("a.tar", [("0.jpg", IMAGES[0]), (f"0.{ending}", b"\x80")])
    with pytest.raises(rf.FormatError, match=f"target='{ending}'.*target=False"):
        rf.open("a.tar")
    assert rf.open("a.tar", target=ending).targets == [b"\x80"]
    assert rf.open("a.tar", target=False).targets == [-1]


def test_classes_may_have_a_name_twice_or_in_another_case():
    labels = [b"3", b"1", b"HEN", "he\u0301ron".encode(), b"crane", b"4"]
    members = [m for n, c in enumerate(labels) for m in [(f"{n}.jpg", IMAGES[n]), (f"{n}.cls", c)]]
    source = rf.open(write_tar("a.tar", members), classes=["Hen", "crane", "Héron", "crane"])
    assert source.targets[:4] == [3, 1, 0, 2]
    for index, reason in [(4, "'crane', which `classes` has twice"), (5, "`classes` names 4")]:
        with pytest.raises(rf.SampleError, match=reason):
            source[index]


@pytest.mark.parametrize("pattern", ["d/pets-{}-{}.tar", "d/{}/{}.tar"])
def test_a_folder_of_tars_for_several_splits_needs_a_choice(pattern):
    for n, split in enumerate(["train", "train", "validation"]):
        os.makedirs(os.path.dirname(path := pattern.format(split, n)), exist_ok=True)
        write_tar(path, labelled(IMAGES[n : n + 1], n))
    with pytest.raises(rf.ConfigError, match="splits 'train', 'validation'"):
        rf.open("d")
    chosen = [rf.open("d", split=split).targets for split in ("train", "val", "all")]
    assert chosen == [[0, 1], [2], [0, 1, 2]]


def test_one_seek_file_serves_every_split_within_a_tar():
    members = [
        (f"{'val' if n % 3 else 'train'}/{name}", data)
        for n in range(6)
        for name, data in labelled([IMAGES[n]], n)
    ]
    write_seek_file(rf.open(write_tar("a.tar", members[:-2]), split="all"), 1, lambda _: None)
    val = rf.open("a.tar", split="val")
    assert "with a .seek file" in repr(val)
    assert everything(val) == [(IMAGES[n], n) for n in (1, 2, 4)]
    assert next(iter(rf.Loader(val, batch_size=3))).names == [f"val/{n:04}" for n in (1, 2, 4)]
    assert rf.check(val).ok
