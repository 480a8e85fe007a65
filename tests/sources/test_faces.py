"""InsightFace's layouts: what is a sample, what is bookkeeping, and what is no face set at all."""

import json
import pickle
import random
import shutil

import numpy as np
import pytest
from support import AWKWARD, GOLDEN, encode, load_all, picture
from support.face_sets import FACES, face_records, write_records
from support.files import overwrite
from support.sources import failed, write_seek

import recfeed as rf
from recfeed._cli.main import main
from recfeed._sources.recordio import faces, rec
from recfeed.compat import mxnet as mx

EXPECTED = json.loads((GOLDEN / "face/expected.json").read_text())
SIZES = [3, 1, 4, 2]


def face_set(folder, sizes=SIZES, **options):
    records, labels = face_records(sizes, **options)
    return write_records(folder, records)[0], labels


def assert_targets(source, labels):
    """One by one, and all at once."""
    assert source.targets == labels
    assert {type(target) for target in source.targets} == {int}
    array = np.asarray(source.targets)
    assert (array.dtype, array.tolist()) == (np.int64, labels)


@pytest.mark.parametrize("name", ["scalar", "pair", "flat"])
@pytest.mark.parametrize("opener", [rf.open, rf.RecordIO])
@pytest.mark.parametrize("inside", ["", "train.rec"])
def test_the_sets_that_mxnet_wrote(name, opener, inside):
    source, expected = opener(GOLDEN / "face" / name / inside), EXPECTED[name]
    assert source.names == list(map(str, expected["image_keys"]))
    assert source.classes == list(map(str, range(expected["num_classes"])))
    assert_targets(source, expected["labels"])
    means = [image.mean(axis=(0, 1)) for image in load_all(source)]
    np.testing.assert_allclose(means, expected["rgb_mean"], atol=0.5)


@pytest.mark.parametrize(
    ("name", "first_key", "labels"),
    [
        ("09_face_layout", 1, [0, 0, 0, 1, 2, 2, 2]),
        ("10_float32", 16777213, [0, 0, 0, 0, 1, 1, 2, 2]),
    ],
)
@pytest.mark.parametrize("inside", ["", "train.rec"])
def test_the_awkward_sets(name, first_key, labels, inside):
    source = rf.open(AWKWARD / name / inside)
    assert source.names == [str(first_key + n) for n in range(len(labels))]
    assert len(source.classes) == 3
    assert_targets(source, labels)
    with np.load(AWKWARD / "expected.npz") as expected:
        np.testing.assert_array_equal(load_all(source), expected[f"c{name[:2]}"])


@pytest.mark.frameworks
def test_a_folder_at_a_url(tmp_path):
    fsspec = pytest.importorskip("fsspec", reason="needs fsspec")
    memory, folder = fsspec.filesystem("memory"), f"/{tmp_path.name}"
    memory.put(str(GOLDEN / "face/pair"), folder, recursive=True)
    try:
        assert_targets(rf.open(f"memory:/{folder}"), EXPECTED["pair"]["labels"])
    finally:
        memory.rm(folder, recursive=True)


def test_a_list_keeps_labels_past_the_end_of_float32():
    assert rf.open(AWKWARD / "10_float32/big_label.lst").targets == [16777216, 16777217]


@pytest.mark.parametrize("zero", ["first", "middle", "last"])
@pytest.mark.parametrize("pairs", [False, True])
@pytest.mark.parametrize("found_by", ["index", "shuffled index", "text keys", "ids", "positions"])
@pytest.mark.parametrize("body", [b"", b"\0\0\0", b"not an image" * 20])
def test_forms_of_the_indexed_layout(tmp_path, zero, pairs, found_by, body):
    records, labels = face_records(SIZES, zero=zero, pairs=pairs, body=body)
    path, offsets = write_records(tmp_path, records, index=False, ids=found_by != "positions")
    lines = list(offsets.items())
    if found_by == "shuffled index":
        random.Random(0).shuffle(lines)
        labels = [labels[key - 1] for key, _ in lines if 1 <= key <= len(labels)]
    if found_by not in ("ids", "positions"):
        ending = ".0" * (found_by == "text keys")
        path.with_suffix(".idx").write_text("".join(f"{k}{ending}\t{at}\n" for k, at in lines))
    source = rf.open(tmp_path)
    assert_targets(source, labels)
    assert (len(source.classes), failed(source)) == (4, [])


@pytest.mark.parametrize("start", [2**24, 2**25, 2**26 + 2**25])
def test_no_image_is_lost_and_no_identity_shown_however_float32_rounds(
    tmp_path, monkeypatch, start
):
    monkeypatch.setattr(faces, "READ_WHOLE", 0)
    rng = random.Random(start)
    for first_key in range(start - 16, start + 8):
        sizes = [rng.choice([1, 1, 2, 3, 9, 20]) for _ in range(rng.randint(1, 6))]
        path, labels = face_set(tmp_path / str(first_key), sizes, first_key=first_key, pairs=True)
        source = rf.open(path)
        assert (source.names[0], len(source.classes)) == (str(first_key), len(sizes))
        assert_targets(source, labels)


@pytest.mark.parametrize("label", [[7, 10], [10, 10], [1, 10], [5, 7], [0, 1], [9, 10], [2.5, 3]])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TGA"])
def test_an_ordinary_set_with_two_labels_is_no_face_set(tmp_path, label, kind):
    image = encode(picture(8, 8), kind)
    labels = [label, *([n % 3, 1] for n in range(6)), [1, 3], [3, 5], [5, 7]]
    path, _ = write_records(tmp_path, [(key, two, image) for key, two in enumerate(labels)])
    source = rf.open(path)
    assert source.classes is None
    np.testing.assert_array_equal(source.targets, labels)


@pytest.mark.parametrize("empty", [0, 9])
def test_nor_is_one_with_an_empty_image(tmp_path, empty):
    records = [(key, [7, 9], b"" if key == empty else FACES[0]) for key in range(10)]
    source = rf.open(write_records(tmp_path, records)[0])
    assert (len(source), failed(source), source.targets[1].tolist()) == (10, [empty], [7, 9])


def test_a_flat_set_with_two_labels_is_known_by_its_property_file(tmp_path):
    records = [(key, [key // 2, 1], FACES[key]) for key in range(6)]
    path, _ = write_records(tmp_path, records)
    other, _ = write_records(tmp_path, records, name="attributes")
    assert rf.open(path).targets[2].tolist() == [1, 1]
    (tmp_path / "property").write_text("3,16,16\n6\nshuffled\n2024-01-01\n")
    assert_targets(rf.open(tmp_path), [0, 0, 1, 1, 2, 2])
    assert rf.open(other).targets[2].tolist() == [1, 1]
    path.with_suffix(".idx").unlink()
    assert_targets(rf.open(path), [0, 0, 1, 1, 2, 2])


@pytest.mark.parametrize("classes", [[0, 1, 1, 2], [1, 2, 3, 4], [9, 0, 9, 4]])
def test_the_class_is_the_images_own_label(tmp_path, classes):
    path, labels = face_set(tmp_path, classes=classes)
    source = rf.open(path)
    assert_targets(source, labels)
    assert len(source.classes) == max(classes) + 1


@pytest.mark.parametrize("change", ["scalar identities", "no identities", "added images"])
def test_merged_and_edited_sets(tmp_path, change):
    records, labels = face_records(SIZES)
    if change == "scalar identities":
        records[-4:] = [(key, key - 11, b"") for key, _, _ in records[-4:]]
    elif change == "no identities":
        del records[-4:]
    else:
        records, labels = [*records, (15, 4, FACES[0]), (16, 4, FACES[1])], [*labels, 4, 4]
    assert_targets(rf.open(write_records(tmp_path, records)[0]), labels)


@pytest.mark.parametrize("key", [0, 1, 10, 11, 14])
def test_one_damaged_record_changes_nothing_else(tmp_path, key):
    records, labels = face_records(SIZES, pairs=True)
    path, offsets = write_records(tmp_path, records)
    overwrite(path, offsets[key], b"junk")
    source = rf.open(path)
    bad = [key - 1] if 1 <= key <= 10 else []
    assert (len(source), failed(source), source[5][1]) == (len(labels), bad, labels[5])
    if bad:
        with pytest.raises(rf.SampleError, match=f"key {key} "):
            np.asarray(source.targets)


@pytest.mark.parametrize("pairs", [False, True])
def test_a_damaged_image_at_a_rounded_bound_is_not_taken_for_bookkeeping(tmp_path, pairs):
    records, _ = face_records(SIZES, first_key=2**24 + 2, pairs=pairs)
    records[9] = (*records[9][:2], bytes(500))
    assert failed(rf.open(write_records(tmp_path, records)[0])) == [9]


def test_a_copy_that_was_cut_short(tmp_path):
    path, offsets = write_records(tmp_path, face_records(SIZES, zero="first", pairs=True)[0])
    path.write_bytes(path.read_bytes()[: offsets[9]])
    with pytest.warns(rf.DataWarning, match="may be incomplete"):
        source = rf.open(path)
    assert (len(source), failed(source), source[7][1]) == (10, [8, 9], 2)


@pytest.mark.parametrize(
    "saved",
    [b"9,16,16", b"9, 16, 16\r\n10\r\n", "9,16,16\n".encode("utf-16"), b"\xef\xbb\xbf9,16,16"],
)
def test_the_property_file_counts_the_classes(tmp_path, saved):
    face_set(tmp_path)
    (tmp_path / "property").write_bytes(saved)
    assert len(rf.open(tmp_path).classes) == 9


@pytest.mark.parametrize(
    ("text", "match"),
    [
        ("3,16,16", "gives 3 classes, but the labels go up to 3"),
        ("", "starts with ''"),
        ("85,742,112,112", "classes,height,width"),
        ("\x1b[2J", r"\\x1b"),
    ],
)
def test_a_wrong_property_file_is_reported(tmp_path, text, match):
    _, labels = face_set(tmp_path)
    (tmp_path / "property").write_text(text)
    with pytest.warns(rf.DataWarning, match=match):
        source = rf.open(tmp_path)
    assert (len(source.classes), source.targets) == (4, labels)


def test_billions_of_classes_cost_nothing(tmp_path):
    face_set(tmp_path)
    (tmp_path / "property").write_text("2000000000,16,16")
    source = rf.open(tmp_path)
    classes = source.classes
    assert (len(classes), classes[-1], classes[3:5]) == (2 * 10**9, "1999999999", ["3", "4"])
    assert (classes.index("1999999998"), "01" in classes, 1 in classes) == (
        1999999998,
        False,
        False,
    )
    assert pickle.loads(pickle.dumps(source)).classes == classes
    assert len(load_all(source)) == 10


def test_options_on_a_face_set(tmp_path):
    path, _ = face_set(tmp_path, pairs=True)
    assert rf.open(path, labels="vector").targets[-1].tolist() == [3, 1]
    assert repr(rf.open(path, labels="float").targets[-1]) == "3.0"
    named = rf.open(path, classes=["a", "b", "c"])
    assert (named.classes, failed(named)) == (["a", "b", "c"], [8, 9])


def test_a_folder_must_say_which_rec_it_means(tmp_path):
    for name in ("a", "b"):
        write_records(tmp_path, face_records(SIZES)[0], name=name)
    with pytest.raises(rf.FormatError, match="Give the path of a file"):
        rf.RecordIO(tmp_path)


def test_an_image_folder_stays_one_with_an_ordinary_rec_in_it(tmp_path):
    write_records(tmp_path, [(0, [1, 2], FACES[0])])
    (tmp_path / "cat").mkdir()
    (tmp_path / "cat/1.jpg").write_bytes(FACES[0])
    assert rf.open(tmp_path).classes == ["cat"]


def test_a_seek_file_has_an_entry_for_each_image(tmp_path):
    path, _ = face_set(tmp_path, zero="first")
    plain = load_all(rf.open(tmp_path))
    written = write_seek(rf.open(tmp_path))
    assert (written.path, written.tables, written.errors) == (
        str(path.with_suffix(".seek")),
        10,
        [],
    )
    source = rf.open(tmp_path)
    assert ".seek file" in repr(source)
    np.testing.assert_array_equal(load_all(source), plain)


def test_the_commands_on_a_set_without_an_index(tmp_path, capsys):
    records, labels = face_records(SIZES)
    write_records(tmp_path, records, index=False)
    (tmp_path / "property").write_text("2000000000,16,16")
    assert main(["index", "--idx", str(tmp_path)]) == main(["info", str(tmp_path)]) == 0
    assert "2,000,000,000 identities" in capsys.readouterr().out
    assert main(["info", str(tmp_path), "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    (part,) = facts["parts"]
    assert (facts["samples"], facts["class_count"], part["bookkeeping"]) == (10, 2 * 10**9, 5)
    assert (part["format"], part["idx"], part["seek"]) == ("face set", "in use", "in use")
    assert rf.open(tmp_path).targets == labels


def test_the_mxnet_front_shows_every_record(tmp_path):
    folder = shutil.copytree(GOLDEN / "face/pair", tmp_path / "set")
    write_seek(rf.open(folder))
    reader = mx.recordio.MXIndexedRecordIO(
        str(folder / "train.idx"), str(folder / "train.rec"), "r"
    )
    assert reader.keys == EXPECTED["pair"]["file_keys"]
    header, body = mx.recordio.unpack(reader.read_idx(0))
    assert (header.label.tolist(), body) == ([9, 12], b"")
    assert len(mx.gluon.data.RecordFileDataset(str(folder / "train.rec"))) == 12


def test_p_identities_with_k_images_each(tmp_path):
    path, labels = face_set(tmp_path, [5, 2, 7, 3, 4, 6], pairs=True)
    source = rf.open(path)
    sampler = rf.samplers.PK(source.targets, p=3, k=2)
    batches = list(rf.Loader(source, sampler=sampler, batch_size=None, workers=0))
    assert len(batches) == 4
    for batch in batches:
        assert batch.targets.tolist() == [labels[index] for index in batch.indices]
        assert np.unique(batch.targets, return_counts=True)[1].tolist() == [2, 2, 2]


class TestTargetsFromRanges:
    """What a set of millions does, with the limits lowered."""

    @pytest.fixture(autouse=True)
    def reads(self, monkeypatch):
        monkeypatch.setattr(faces, "READ_WHOLE", 100)
        monkeypatch.setattr(faces, "_SPOT_CHECKS", 40)
        counts, heads = [], rec.heads
        monkeypatch.setattr(rec, "heads", lambda f, at: counts.append(len(at)) or heads(f, at))
        return counts

    def test_few_records_are_read(self, tmp_path, reads):
        path, labels = face_set(tmp_path, [100, 151] * 5, first_key=2**24 - 600, pairs=True)
        source = rf.open(path)
        reads.clear()
        assert np.asarray(source.targets).tolist() == labels
        assert sum(reads) < len(labels) / 10

    @pytest.mark.parametrize("change", ["shuffled", "shifted", "middles", "overlapping"])
    def test_ranges_that_do_not_fit_the_labels_are_not_used(self, tmp_path, change):
        records, labels = face_records([50] * 6)
        if change == "shuffled":
            random.Random(0).shuffle(labels)
        elif change == "shifted":
            labels = [*labels[1:], 5]
        elif change == "middles":
            labels = [0 if 10 < row % 50 < 40 else label for row, label in enumerate(labels)]
        else:
            records[-1] = (records[-1][0], [1, 301], b"")
        records[:300] = [(key, labels[key - 1], body) for key, _, body in records[:300]]
        assert_targets(rf.open(write_records(tmp_path, records)[0]), labels)

    def test_subsets_and_several_files(self, tmp_path):
        path, labels = face_set(tmp_path, [50] * 6, pairs=True)
        assert_targets(rf.open(path).subset(range(299, 0, -2)), labels[:0:-2])
        assert_targets(rf.open([path, path]), labels * 2)
