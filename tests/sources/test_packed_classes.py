"""`classes=` means the same for a packed set as for the folder that it came from."""

import os

import numpy as np
import pytest
from support import jpegs, write_rec

import recfeed as rf
from recfeed._tools.pack.unpack import unpack

IMAGES = jpegs(4, 16, 16)
OWN, ALL = ["cat", "owl"], ["owl", "dog", "cat"]
LABELS = [[0, 1], [], [1], [0]]


@pytest.fixture(params=["rec", "lst"])
def stored(request, tmp_path):
    def store(targets):
        source = rf.Images(IMAGES, targets, classes=OWN)
        if request.param == "lst":
            return unpack(source, str(tmp_path / "files"), "raise", lambda _: None).listing
        return rf.pack(source, tmp_path / "val.rec").paths[0]

    return store


@pytest.fixture
def with_boxes(stored):
    return stored([rf.Boxes([[2, 2, 9, 9]] * len(labels), labels) for labels in LABELS])


def test_classes_are_matched_by_name(stored, tmp_path):
    source = rf.open(stored([0, 1, 1, 0]), classes=ALL)
    assert source.classes == ALL
    assert list(source.targets) == np.asarray(source.targets).tolist() == [2, 0, 0, 2]
    assert next(iter(rf.Loader(source, batch_size=4, workers=0))).targets.tolist() == [2, 0, 0, 2]
    assert [(c.name, c.total) for c in rf.check(source).classes] == [
        ("owl", 2),
        ("dog", 0),
        ("cat", 2),
    ]
    rf.pack(source, tmp_path / "again.rec")
    assert rf.open(tmp_path / "again.rec").targets == [2, 0, 0, 2]


@pytest.mark.parametrize("resize", [None, 8])
def test_the_classes_of_boxes_are_too(with_boxes, tmp_path, resize):
    source = rf.open(with_boxes, classes=ALL)
    rf.pack(source, tmp_path / "again.rec", resize=resize)
    for each in (source, rf.open(tmp_path / "again.rec")):
        assert [boxes.labels.tolist() for boxes in each.targets] == [[2, 0], [], [0], [2]]


def test_a_class_that_is_not_named_makes_only_its_samples_bad(with_boxes):
    source = rf.open(with_boxes, classes=["dog", "owl"])
    assert source[2][1].labels.tolist() == [1]
    with pytest.raises(rf.SampleError, match="'cat', which `classes` does not name"):
        source[3]
    assert rf.check(source).bad == 2


def test_wholly_other_names_keep_the_numbers(stored):
    source = rf.open(stored([0, 1, 1, 0]), classes=["Katze", "Eule"])
    assert (source.classes, list(source.targets)) == (["Katze", "Eule"], [0, 1, 1, 0])


def test_parts_that_number_differently_are_joined_by_name(tmp_path):
    rf.pack(rf.Images(IMAGES[:2], OWN), tmp_path / "a.rec")
    rf.pack(rf.Images(IMAGES[:2], ["dog", "owl"]), tmp_path / "b.rec")
    assert rf.open(tmp_path / "*.rec", classes=ALL).targets == [2, 0, 1, 0]


def test_names_do_not_outlive_another_packing_of_as_many_samples(tmp_path):
    path = rf.pack(rf.Images(IMAGES, OWN * 2), tmp_path / "a.rec").paths[0]
    names = (tmp_path / "a.meta").read_bytes()
    write_rec(path, jpegs(4, 8, 8))
    (tmp_path / "a.meta").write_bytes(names)  # as MXNet leaves it
    with pytest.warns(rf.DataWarning, match=r"a\.meta is stale"):
        assert rf.open(path).classes is None


@pytest.mark.parametrize("change", [-900, -8, 8])
@pytest.mark.filterwarnings("ignore:.*(incomplete|left out):recfeed.DataWarning")
def test_names_outlive_a_cut_or_a_padded_copy(tmp_path, change):
    rf.pack(rf.Images(IMAGES, OWN * 2), path := tmp_path / "a.rec")
    os.truncate(path, path.stat().st_size + change)
    assert rf.open(path).classes == OWN


def test_names_in_another_letter_case_are_matched_too(stored):
    assert rf.open(stored([0, 1, 1, 0]), classes=["Owl", "CAT"]).targets == [1, 0, 0, 1]


def test_a_name_may_come_twice(tmp_path):
    twice = ["crane", "hen", "crane"]
    rf.pack(rf.Images(IMAGES[:3], [2, 0, 1], classes=twice), path := tmp_path / "a.rec")
    assert (rf.open(path).classes, rf.open(path).targets) == (twice, [2, 0, 1])
    assert rf.open(path, classes=["hen", "crane", "crane"]).targets == [2, 1, 0]


@pytest.mark.parametrize("pattern", ["{}.rec", "pets_{}.rec", "{}/data.rec"])
@pytest.mark.parametrize("shards", [1, 2])
def test_splits_that_were_packed_apart_share_one_numbering(tmp_path, pattern, shards):
    paths = {}
    for split, names in {"train": ALL, "val": OWN, "test": ["left", "right"]}.items():
        source = rf.Images(IMAGES[: len(names)], names, classes=names)
        paths[split] = rf.pack(source, tmp_path / pattern.format(split), shards=shards).paths
    train, val, test = map(rf.open, paths.values())
    assert (train.classes, sorted(train.targets)) == (ALL, [0, 1, 2])
    assert (val.classes, sorted(val.targets)) == (ALL, [0, 2])
    assert test.classes == ["left", "right"]


def test_parts_with_other_classes_become_one_set(tmp_path):
    rf.pack(rf.Images(IMAGES[:2], OWN), tmp_path / "a.rec")
    rf.pack(rf.Images(IMAGES[:2], ["dog", "owl"]), tmp_path / "b.rec")
    both = rf.open(tmp_path / "*.rec")
    assert (both.classes, both.targets) == (["cat", "dog", "owl"], [0, 2, 1, 2])
    write_rec(tmp_path / "c.rec", IMAGES[:2])
    with pytest.raises(rf.FormatError, match=r"c\.rec cannot be matched by name"):
        rf.open(tmp_path / "*.rec")


@pytest.mark.parametrize("option", [False, True])
def test_shards_hold_one_list_of_names_between_them(tmp_path, option):
    names = [f"n{number}" for number in range(100)]
    rf.pack(rf.Images(IMAGES, range(4), classes=names), tmp_path / "a.rec", shards=4)
    parts = rf.open(tmp_path / "*.rec", classes=names[::-1] if option else None)._parts
    for held in ("classes", "_stored_classes"):
        assert len({id(getattr(part, held)) for part in parts}) == 1


def face_set(folder, identities, *names):
    folder.mkdir(exist_ok=True)
    (folder / "property").write_text(f"{identities},16,16")
    return [write_rec(folder / name, IMAGES[:2], [0, identities - 1]) for name in names]


def test_two_face_sets_have_distinct_identities(tmp_path):
    first = face_set(tmp_path / "a", 3, "train_0.rec", "train_1.rec")
    both = rf.open([first[0], *face_set(tmp_path / "b", 2, "train.rec"), first[1]])
    expected = [0, 2, 3, 4, 0, 2]
    assert (len(both.classes), both.targets) == (5, expected)
    assert np.asarray(both.targets).tolist() == expected
    assert next(iter(rf.Loader(both, batch_size=6))).targets.tolist() == expected
    with pytest.raises(rf.FormatError, match="not a face set"):
        rf.open([first[0], write_rec(tmp_path / "other.rec", IMAGES)])


def test_packed_face_sets_store_only_the_number_of_identities(tmp_path):
    for name, count in [("big", 360_000), ("small", 2)]:
        face_set(tmp_path / name, count, "train.rec")
        rf.pack(tmp_path / name, tmp_path / f"{name}.rec", shards=2)
    assert max(path.stat().st_size for path in tmp_path.glob("*.meta")) < 200
    both = rf.open(tmp_path / "*.rec")
    assert len(both.classes) == 360_002
    assert sorted(both.targets) == [0, 359_999, 360_000, 360_001]
