"""Tables that need no extra: text files, dicts of columns and arrays of pixels."""

import json
import pickle
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from support import from_pillow, picture, to_pillow
from support.cli import command
from support.tables import class_names, numbers_of, shade, shades, shown, whole_batch, write

import recfeed as rf
from recfeed import transforms as T

IMAGES = [shade(number) for number in range(4)]


def test_every_column_is_a_field(tmp_path):
    rows = [
        {"file": f"{n}.jpg", "label": label, "note": note, "id": 2**60 + n, "weight": n / 4}
        | {"tokens": [n, 7], "camera": {"iso": 100 * n}}
        for n, (label, note) in enumerate([("owl", "née"), ("cat", ""), ("owl", "a\nb")])
    ]
    write(tmp_path, shades(range(3)) | {"a.jsonl": "\n".join(map(json.dumps, rows))})
    source = rf.open(tmp_path / "a.jsonl")
    kinds = ["image", "class", "text", "class", "array", "array", "other"]
    assert source.fields == dict(zip(rows[0], kinds, strict=True))
    assert (source.classes, list(source.names)) == (["cat", "owl"], ["0.jpg", "1.jpg", "2.jpg"])
    with rf.Loader(source, batch_size=3, fields=[*rows[0], "camera.iso"], dtype="uint8") as loader:
        (batch,) = loader
        assert loader.stats()["planned_in_python"] == 0
    assert numbers_of(batch["file"]) == [0, 1, 2]
    assert batch["label"].tolist() == [1, 0, 1]
    for name in ("note", "id", "weight", "tokens"):
        assert np.array(batch[name]).tolist() == [row[name] for row in rows]
    assert batch["camera.iso"].tolist() == batch["camera"]["iso"].tolist() == [0, 100, 200]


def test_columns_named_image_and_target_keep_their_own_values():
    columns = {"image": list("abcd"), "photo": IMAGES, "target": [5, 6, 7, 8], "label": [0, 1] * 2}
    source = rf.Table(columns).subset([3, 0])
    batch = whole_batch(source, fields=[*columns, "original_size"])
    assert (batch["image"], numbers_of(batch["photo"])) == (["d", "a"], [3, 0])
    assert (batch["target"].tolist(), batch["label"].tolist()) == ([8, 5], [1, 0])
    unlabelled = rf.Table(columns, target=False)
    assert whole_batch(unlabelled).targets.tolist() == [-1] * 4
    assert whole_batch(unlabelled, fields=["target"])["target"].tolist() == [5, 6, 7, 8]


def test_the_image_is_chosen_only_where_one_column_is_reasonable():
    with pytest.raises(rf.ConfigError, match=r"several columns.*'left', 'right', 'n'"):
        rf.Table({"left": IMAGES, "right": IMAGES, "n": range(4)})
    with pytest.raises(rf.ConfigError, match=r"no column that is clearly images.*'a', 'b'"):
        rf.Table({"a": ["x"], "b": [1]})
    source = rf.Table(
        {"edges": IMAGES[::-1], "image": IMAGES, "url": ["https://a.invalid/a.jpg"] * 4}
    )
    assert shown(source) == [0, 1, 2, 3]
    assert whole_batch(source, fields=["edges"])["edges"] == IMAGES[::-1]
    assert (source.classes, list(source.targets)) == (None, [-1] * 4)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"image": "picture"}, "no column 'picture' for the image.*'image', 'label', 'note'"),
        ({"image": "{id}.jpg"}, "no column 'id'"),
        ({"image": "{note"}, "cannot be filled in"),
        ({"target": "image"}, "holds images"),
        ({"target": ["label", "note"]}, "no numbers in the column 'note'"),
        ({"target": []}, "at least one"),
        ({"target": "note", "classes": ["a", "b"]}, "row 2, has 'c'"),
        ({"split": "train"}, "no split 'train'"),
        ({"classes": ["a"]}, "holds neither"),
    ],
)
def test_options_are_refused_on_opening(options, words):
    with pytest.raises(rf.ConfigError, match=words):
        rf.Table({"image": IMAGES, "label": [0.5] * 4, "note": list("abca")}, **options)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"image": IMAGES, "label": [0]}, "equally many rows"),
        ({"image": IMAGES, "label": "abcd"}, "one str"),
        ({"image": []}, "empty"),
        ({"image": IMAGES[:1], "label": np.uint64([2**63])}, "int64 cannot hold"),
        ({"image": IMAGES[:1], "label": [rf.Boxes([], [])]}, "rf.Images"),
        ({"image": np.zeros((2, 3, 8, 8), np.uint8)}, "transpose"),
        ({"image": np.zeros((2, 8, 8, 3))}, "uint8"),
        ({"image": IMAGES * 25, "label": list(map("a {}".format, range(100)))}, "target=False"),
        (np.zeros((2, 8, 8, 3), np.uint8), "dict of columns"),
    ],
)
def test_wrong_data_is_refused_on_opening(data, words):
    with pytest.raises(rf.ConfigError, match=words):
        rf.Table(data)


@pytest.mark.parametrize(
    ("table", "pattern", "options"),
    [
        ("id,label\n002,a\n001,b", "train/{:03}.jpg", {"image": "train/{id}.jpg"}),
        ("id,label\n2,a\n1,b", "train/{:03}.jpg", {"image": "train/{id:03d}.jpg"}),
        ("Image Id,label\n002,a\n001,b", "{:03}.jpg", {}),
        ("id,label\n2,1\n1,1", "train_images/{}.jpg", {}),
        ("file,label\n2.jpg,a\n1.jpg,b", "images/train/{}.jpg", {}),
        ("file,label\nsub\\2.jpg,a\nsub\\1.jpg,b", "sub/{}.jpg", {}),
        ("path,label\nset/sub/2.jpg,a\nset/sub/1.jpg,b", "sub/{}.jpg", {}),
        ("2.jpg,a\n1.jpg,b", "{}.jpg", {"target": "1"}),
    ],
)
def test_the_files_that_a_table_means_are_found(tmp_path, monkeypatch, table, pattern, options):
    decoys = {f"test/{name}.jpg": shade(9) for name in ("1", "2", "001", "002")}
    write(tmp_path / "set", shades([1, 2], pattern) | decoys | {"train.csv": table})
    monkeypatch.chdir(tmp_path / "set")
    source = rf.Table("train.csv", **options)
    monkeypatch.chdir(tmp_path)
    assert shown(source) == [2, 1]
    assert min(source.targets) >= 0


def test_ids_take_the_ending_of_their_own_file(tmp_path):
    files = {"a.jpg": shade(1), "b.c.PNG": shade(2, "PNG"), "t.csv": "name\na\nb.c"}
    assert shown(rf.open(write(tmp_path, files) / "t.csv")) == [1, 2]
    with pytest.raises(rf.ConfigError, match=r"both a \.jpg and a \.png"):
        rf.open(write(tmp_path, {"a.png": shade(3, "PNG")}) / "t.csv")


def test_no_folder_of_images_is_taken_by_chance(tmp_path):
    table = "file\n0.jpg\n1.jpg"
    write(tmp_path, shades([0, 1], "test/{}.jpg") | {"train.csv": table, "labels.csv": table})
    with pytest.raises(rf.FormatError, match=r"no image that exists.*root="):
        rf.open(tmp_path / "train.csv")
    write(tmp_path, {"train/0.jpg": shade(5), "train/1.jpg": shade(6)})
    with pytest.raises(rf.ConfigError, match="both in"):
        rf.open(tmp_path / "labels.csv")
    assert shown(rf.open(tmp_path / "labels.csv", root=tmp_path / "train")) == [5, 6]


def test_a_column_may_mix_paths_bytes_and_pairs_of_them(tmp_path):
    cells = [
        "0.jpg",
        shade(7),
        {"bytes": None, "path": "1.jpg"},
        {"bytes": shade(8), "path": "0.jpg"},
    ]
    source = rf.open({"image": cells}, root=write(tmp_path, shades([0, 1])))
    assert numbers_of(whole_batch(source).images) == [0, 7, 1, 8]


def test_words_that_parsers_take_for_missing_are_words(tmp_path):
    table = "file,defect,note\n0.jpg,None,null\n1.jpg,rust,a spot\n2.jpg,None,NA"
    source = rf.Table(
        write(tmp_path, shades(range(3)) | {"a.csv": table}) / "a.csv", target="defect"
    )
    assert class_names(source) == ["None", "rust", "None"]
    assert whole_batch(source, fields=["note"])["note"] == ["null", "a spot", "NA"]


def test_a_vector_has_nan_for_an_empty_cell(tmp_path):
    table = "Path,Spot,Line Shadow\n0.jpg,1.0,0\n1.jpg,-1.0,"
    write(tmp_path, shades(range(2)) | {"a.csv": table})
    targets = whole_batch(rf.Table(tmp_path / "a.csv", target=["Spot", "Line Shadow"])).targets
    np.testing.assert_array_equal(targets, np.float32([[1, 0], [-1, np.nan]]), strict=True)


def test_a_mistyped_number_does_not_turn_labels_into_names(tmp_path):
    write(tmp_path, shades([0]) | {"a.csv": "file,label\n0.jpg,10\n0.jpg,2\n0.jpg,1O\n0.jpg,2"})
    with pytest.raises(rf.FormatError, match=r"a\.csv, line 4, column 'label': '1O'"):
        rf.open(tmp_path / "a.csv")


@pytest.mark.parametrize(("label", "target"), [("3", 3), ("cat", 0), ("0.5", 0.5)])
def test_a_bad_row_names_its_file_and_line(tmp_path, label, target):
    table = f"file,label\n0.jpg,{label}\n\n1.jpg,\n,{label}\ngone.jpg,{label}\n1.jpg,{label}"
    source = rf.open(write(tmp_path, shades([0, 1]) | {"a.csv": table}) / "a.csv")
    for index, words in [(1, "no value in the column 'label'"), (2, "no image"), (3, "")]:
        with pytest.raises(rf.SampleError, match=rf"on line {index + 3}\b.*{words}") as caught:
            source[index]
        assert "a.csv" in str(caught.value)
    with pytest.warns(rf.DataWarning, match="skipped"):
        images, targets = whole_batch(source, on_error="skip")
    assert (numbers_of(images), targets.tolist()) == ([0, 1], [target] * 2)
    assert type(source.targets[0]) is type(target)


def test_classes_name_numbers_by_place_unless_they_spell_them():
    data = {"image": IMAGES, "label": [3, 1, np.array(1), 3]}
    assert list(rf.Table(data, classes=list("abcd")).targets) == [3, 1, 1, 3]
    assert list(rf.Table(data, classes=["3", "1"]).targets) == [0, 1, 1, 0]
    with pytest.raises(rf.SampleError, match=r"row 0.*its class is 3, but the classes are 0 to 1"):
        rf.Table(data, classes=["a", "b"])[0]


def test_splits_number_their_classes_alike(tmp_path):
    tables = {
        "train.csv": "file,label\n0.jpg,cat\n1.jpg,owl",
        "valid.csv": "file,label\n2.jpg,owl\n3.jpg,dog",
        "test.csv": "file\n0.jpg",
        "sample_submission.csv": "file,label\n0.jpg,none",
    }
    write(tmp_path, shades(range(4)) | tables)
    for source in (rf.open(tmp_path / "valid.csv"), rf.Table(tmp_path, split="val")):
        assert (source.classes, list(source.targets)) == (["cat", "dog", "owl"], [2, 1])
    assert list(rf.open(tmp_path / "train.csv").targets) == [0, 2]
    both = rf.open([tmp_path / "train.csv", tmp_path / "valid.csv"])
    assert (shown(both), list(both.targets)) == ([0, 1, 2, 3], [0, 2, 2, 1])
    assert list(rf.Table(tmp_path, split="all").targets) == [-1, 0, 2, 2, 1]
    with pytest.raises(rf.ConfigError, match=r"test\.csv has no column 'label'"):
        rf.open([tmp_path / "train.csv", tmp_path / "test.csv"])
    with pytest.raises(rf.ConfigError, match="must not be mixed"):
        rf.Table(tmp_path)
    with pytest.raises(rf.FormatError, match=r"Open .*\.csv instead"):
        rf.open(tmp_path)


def test_captions_beside_their_images(tmp_path):
    captions = {2: "a kite", 0: "un café, très chaud", 1: "a sign\nwith two lines"}
    rows = [json.dumps({"file_name": f"{n}.jpg", "prompt": text}) for n, text in captions.items()]
    source = rf.open(write(tmp_path, shades(range(3)) | {"metadata.jsonl": "\n".join(rows)}))
    batch = whole_batch(source, fields=["image", "prompt"])
    assert dict(zip(numbers_of(batch["image"]), batch["prompt"], strict=True)) == captions


def test_metadata_in_the_folder_of_each_split(tmp_path):
    for number, (split, label) in enumerate([("train", "owl"), ("test", "cat")]):
        table = f"file_name,label\na/0.jpg,{label}\na/0.jpg,dog"
        write(tmp_path / "data" / split, {"a/0.jpg": shade(number), "metadata.csv": table})
    for source in (rf.open(tmp_path, split="train"), rf.open(tmp_path / "data" / "train")):
        assert (shown(source), list(source.targets)) == ([0, 0], [2, 1])
    assert shown(rf.open(tmp_path, split="all")) == [1, 1, 0, 0]


def test_one_metadata_file_for_the_folders_of_several_splits(tmp_path):
    table = "file_name,label\ntrain/0.jpg,owl\ntest/1.jpg,cat\ntrain/2.jpg,dog"
    write(
        tmp_path, shades([0, 2], "train/{}.jpg") | {"test/1.jpg": shade(1), "metadata.csv": table}
    )
    source = rf.open(tmp_path, split="train")
    assert (shown(source), list(source.targets)) == ([0, 2], [2, 1])
    assert shown(rf.open(tmp_path, split="all")) == [0, 1, 2]
    with pytest.raises(rf.ConfigError, match="must not be mixed"):
        rf.open(tmp_path)


def test_other_arrays_are_not_taken_for_the_images(tmp_path):
    paths = [write(tmp_path, shades([3])) / "3.jpg"]
    masks, points = np.zeros((1, 16, 24), np.uint8), np.ones((1, 17, 2))
    assert shown(rf.Table({"mask": masks, "image": paths})) == [3]
    with pytest.raises(rf.ConfigError, match="several columns"):
        rf.Table({"mask": [shade(0)], "path": paths})
    source = rf.Table({"points": points, "path": paths}, target="points")
    np.testing.assert_array_equal(whole_batch(source).targets, points)


def test_class_folders_keep_their_labels_beside_metadata_that_has_none(tmp_path):
    files = {"cat/0.jpg": shade(0), "owl/1.jpg": shade(1)}
    write(tmp_path, files | {"metadata.csv": "file_name,text\ncat/0.jpg,x\nowl/1.jpg,y"})
    assert class_names(rf.open(tmp_path)) == ["cat", "owl"]
    assert rf.Table(tmp_path).fields == {"file_name": "image", "text": "text"}
    write(tmp_path, {"metadata.csv": "file_name,label\ncat/0.jpg,young\nowl/1.jpg,old"})
    assert class_names(rf.open(tmp_path)) == ["young", "old"]


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_arrays_give_the_pixels_of_pillow(channels, mode):
    pixels = np.stack([picture(12, 17, seed, channels) for seed in range(3)])
    source = rf.Table({"x": pixels[..., 0] if channels == 1 else pixels}, mode=mode)
    expected = [to_pillow(own).convert(mode).crop((4, 2, 13, 10)) for own in pixels]
    options = {"batch_size": 3, "dtype": "uint8", "layout": "NHWC"}
    with rf.Loader(source, [T.CenterCrop((8, 9))], **options) as loader:
        ((images, _),) = loader
        is_native = channels < 4 or mode == "RGBA"
        assert loader.stats()["planned_in_python"] == (0 if is_native else 3)
    np.testing.assert_array_equal(images, list(map(from_pillow, expected)))
    assert source.sizes[2] == (12, 17)
    np.testing.assert_array_equal(rf.Images([source.read(1)[0]], mode=mode)[0][0], source[1][0])


def test_arrays_get_the_same_draws_as_files():
    pixels = np.stack([picture(32, 32, seed) for seed in range(8)])[:, :, ::-1]
    table = pickle.loads(pickle.dumps(rf.Table({"image": pixels})))
    files = rf.Images([table.read(index)[0] for index in range(8)])
    steps = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()]
    ours, theirs = (whole_batch(s, steps, shuffle=True, seed=1).images for s in (table, files))
    np.testing.assert_array_equal(ours, theirs)
    np.testing.assert_array_equal(table[5][0], pixels[5])


def test_draft_leaves_arrays_as_they_are():
    data = {"image": picture(64, 64)[None]}
    ours, plain = (
        whole_batch(rf.Table(data, draft=d), [T.Resize(8)]).images for d in (True, False)
    )
    np.testing.assert_array_equal(ours, plain)


def test_pictures_of_several_sizes():
    palette = Image.fromarray(picture(5, 9)).quantize(7)
    source = rf.Table({"image": [picture(8, 6), palette, None]})
    np.testing.assert_array_equal(source[0][0], picture(8, 6))
    np.testing.assert_array_equal(source[1][0], palette.convert("RGB"))
    with pytest.raises(rf.SampleError, match=r"row 2.*no image"):
        source[2]
    palette.getexif()[0x0112] = 6
    assert [rf.Table({"a": [palette]}, exif=exif).sizes[0] for exif in ("auto", False)] == [
        (9, 5),
        (5, 9),
    ]


def test_the_tools_take_tables_in_memory(tmp_path):
    pixels = np.stack([picture(12, 17, seed) for seed in range(3)])
    data = {"image": pixels, "label": ["b", "a", "b"]}
    assert rf.check(data).ok
    assert rf.preview(data, count=2).width > 0
    rf.pack(data, tmp_path / "a.rec")
    packed = rf.open(tmp_path / "a.rec")
    assert class_names(packed) == data["label"]
    np.testing.assert_array_equal([image for image, _ in packed], pixels)
    rf.pack({"image": pixels, "text": data["label"]}, tmp_path / "b.rec")
    assert rf.open(tmp_path / "b.rec").fields == {"image": "image", "text": "text"}


def test_the_commands_take_tables(tmp_path, monkeypatch, capsys):
    table = "id,kind,a,b\n0,owl,1,2\n1,cat,3,4\n2,owl,5,6"
    monkeypatch.chdir(write(tmp_path, shades(range(3), "all/p{}.jpg") | {"t.csv": table}))
    data = ["t.csv", "--root", "all", "--image", "p{id}.jpg", "--target"]

    def facts(name, *arguments, status=0):
        return command(capsys, name, *data, *arguments, status=status)

    assert facts("info", "a,b")["label_width"] == 2
    assert facts("index", "kind")["files"][0]["tables"] == 3
    info = facts("info", "kind")
    assert (info["classes"], info["fields"]["kind"]) == (["cat", "owl"], "class")
    assert (info["parts"][0]["format"], info["parts"][0]["seek"]) == ("table", "in use")
    assert facts("preview", "kind", "--out", "a.png")["indices"] == [0, 1, 2]
    assert facts("bench", "kind", "--seconds", "0.1")["indexed"]
    facts("pack", "kind", "t.rec")
    assert class_names(rf.open("t.rec")) == ["owl", "cat", "owl"]
    (tmp_path / "all" / "p1.jpg").write_bytes(shade(1)[:-40])
    assert "in t.csv, line 3" in json.dumps(facts("check", "kind", status=1))


def test_text_tables_and_arrays_need_no_extra(tmp_path):
    write(tmp_path, shades([0]) | {"a.csv": "file\n0.jpg", "a.parquet": b"PAR1"})
    script = """
import sys, numpy, recfeed as rf
sys.modules["pyarrow"] = sys.modules["pandas"] = None
rf.open("a.csv")[0], rf.open({"image": numpy.zeros((1, 2, 2), "uint8")})[0]
rf.open("a.parquet")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert b"a.parquet needs pyarrow. Install it with: pip install 'recfeed[table]'" in done.stderr


@pytest.mark.parametrize("fraction", [0, 0.1, 0.25, 0.5, 1])
def test_a_stratified_split_takes_its_share_of_each_class(fraction):
    labels = np.random.default_rng(0).permutation(np.repeat(range(6), [60, 25, 10, 3, 1, 1]))
    source = rf.Table({"image": IMAGES * 25, "label": labels})
    first, rest = source.split(fraction, stratify=True, seed=3)
    assert len(first) == 100 * fraction
    assert sorted(map(int, [*first.names, *rest.names])) == list(range(100))
    taken = Counter(first.targets)
    assert all(abs(taken[label] - fraction * n) < 1 for label, n in Counter(labels).items())
    assert source.split(fraction, stratify=True, seed=3)[0].names == first.names
    assert (source.split(fraction, stratify=True)[0].names == first.names) == (fraction in (0, 1))


@pytest.mark.parametrize("labels", [{}, {"label": [0.5] * 4}, {"label": [[1, 2]] * 4}])
def test_only_classes_can_be_stratified(labels):
    with pytest.raises(rf.ConfigError, match="needs a class"):
        rf.Table({"image": IMAGES, **labels}).split(0.5, stratify=True)


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_max_errors_of_none_is_no_limit():
    source = rf.Table({"image": [None] * 1200 + IMAGES})
    with rf.Loader(source, batch_size=100, on_error="skip", max_errors=None) as loader:
        assert [len(images) for images, _ in loader] == [4]
        assert len(loader.errors) == 1200
    endless = rf.Loader(
        source, batch_size=100, on_error="skip", max_errors=None, sampler=[0] * 2000
    )
    with endless, pytest.raises(rf.SampleError, match="were all bad"):
        list(endless)
