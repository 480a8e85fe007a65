"""Hugging Face's folders and data sets, and pandas and Arrow tables, beside `datasets` itself."""

import json
import pickle

import numpy as np
import pytest
from support import encode, picture
from support.cli import command
from support.tables import class_names, numbers_of, shade, shades, shown, whole_batch, write

import recfeed as rf

datasets = pytest.importorskip("datasets")
pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")
pd = pytest.importorskip("pandas")

NAMES = ["owl", "cat", "dog"]


def dataset_of(numbers, names=NAMES):
    features = {
        "img": datasets.Image(),
        "kind": datasets.ClassLabel(names=names),
        "text": datasets.Value("string"),
    }
    columns = {
        "img": [{"bytes": encode(picture(40, 48, n)), "path": f"{n}.jpg"} for n in numbers],
        "kind": [n % 3 for n in numbers],
        "text": [f"picture {n}" for n in numbers],
    }
    return datasets.Dataset.from_dict(columns, features=datasets.Features(features))


def assert_equals(source, dataset):
    assert source.classes == dataset.features["kind"].names
    batch = whole_batch(source, fields=["img", "kind", "text"])
    np.testing.assert_array_equal(batch["img"], [row["img"] for row in dataset])
    assert batch["kind"].tolist() == list(source.targets) == list(dataset["kind"])
    assert batch["text"] == list(dataset["text"])


def parquet(root, files):
    for name, table in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(table.data.table if hasattr(table, "data") else pa.table(table), root / name)
    return root


def rows(*numbers, **columns):
    return {"image": list(map(shade, numbers)), **columns}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    splits = {"train": dataset_of(range(12)), "validation": dataset_of([20, 23])}
    datasets.DatasetDict(splits).save_to_disk(folder, num_shards={"train": 3, "validation": 1})
    return folder


VIEWS = {
    "whole": lambda d: d,
    "shuffled": lambda d: d.shuffle(0),
    "range": lambda d: d.select(range(3, 9)),
    "chosen": lambda d: d.shuffle(1).select([7, 2, 2]),
    "filtered": lambda d: d.filter(lambda kind: kind != 1, input_columns="kind"),
    "joined": lambda d: datasets.concatenate_datasets([d.select([5, 1]), dataset_of([30]), d]),
    "relabelled": lambda d: d.align_labels_with_mapping({"cat": 0, "dog": 1, "owl": 2}, "kind"),
    "renamed": lambda d: d.rename_column("text", "old").add_column("text", list("abcdefghijkl")),
}


@pytest.mark.parametrize("view", VIEWS)
def test_a_dataset_and_its_views_equal_their_own_rows(saved, view):
    dataset = VIEWS[view](datasets.load_from_disk(saved)["train"])
    source = rf.open(dataset)
    assert_equals(source, dataset)
    assert_equals(pickle.loads(pickle.dumps(source)), dataset)


def test_a_worker_is_not_sent_the_images_of_a_dataset_on_disk(saved):
    source = rf.Table(datasets.load_from_disk(saved), split="train")
    encoded, _ = source.read(0)
    assert encoded not in pickle.dumps(source)


def test_save_to_disk(saved):
    theirs = datasets.load_from_disk(saved)
    assert_equals(rf.open(saved, split="train"), theirs["train"])
    assert_equals(rf.open(saved / "validation"), theirs["validation"])
    assert_equals(rf.open(theirs, split="val"), theirs["validation"])
    assert rf.open(saved, split="train").names[4] == "4.jpg"
    for data in (saved, theirs):
        with pytest.raises(rf.ConfigError, match="'train', 'validation'"):
            rf.open(data)
    both = datasets.concatenate_datasets([theirs["train"].shuffle(0), theirs["validation"]])
    theirs["train"] = theirs["train"].shuffle(0)
    assert_equals(rf.open(theirs, split="all"), both)


def test_a_bad_row_of_a_view_is_named_in_its_file(tmp_path):
    table = pa.table({"image": [shade(0)] * 6 + [b"junk", shade(0)], "label": [0] * 7 + [None]})
    datasets.Dataset(table).save_to_disk(tmp_path, num_shards=2)
    view = datasets.load_from_disk(tmp_path).select(range(5, 8)).select([2, 1])
    for source, junk, unlabelled in [(rf.open(view), 1, 0), (rf.open(tmp_path), 6, 7)]:
        for index, row in [(junk, 2), (unlabelled, 3)]:
            with pytest.raises(rf.SampleError, match=rf"00001-of-00002\.arrow.*\(row {row}\)"):
                source[index]
    assert "00001-of-00002.arrow, sample 6, row 2: " in str(rf.check(tmp_path))


def test_a_transform_is_not_dropped_silently():
    with pytest.raises(rf.ConfigError, match="has a transform"):
        rf.Table(dataset_of([0]).with_transform(dict))


@pytest.mark.parametrize(
    "names",
    [
        ("data/train-00000-of-00002", "data/train-00001-of-00002", "data/test-00000-of-00001"),
        (
            "data/train-00000-of-00002-a1",
            "data/train-00001-of-00002-b2",
            "data/test-00000-of-00001-c",
        ),
        ("default/partial-train/0000", "default/partial-train/0001", "default/test/0000"),
        ("text/pets-train-00000-of-00002", "text/pets-train-00001-of-00002", "text/pets-test"),
        ("train_0", "train_1", "test"),
    ],
    ids=lambda names: names[0],
)
def test_the_layouts_of_the_hub(tmp_path, names):
    parts = [dataset_of([0, 1]), dataset_of([2]), dataset_of([3])]
    parquet(tmp_path, {f"{name}.parquet": part for name, part in zip(names, parts, strict=True)})
    write(tmp_path, {"README.md": "---\nlicense: mit\n---\n# Pets", ".gitattributes": ""})
    assert_equals(rf.open(tmp_path, split="train"), dataset_of([0, 1, 2]))
    assert_equals(rf.open(tmp_path, split="test"), parts[2])
    assert_equals(rf.open(tmp_path / "**" / "*.parquet", split="test"), parts[2])
    with pytest.raises(rf.ConfigError, match="must not be mixed"):
        rf.open(tmp_path)


CARD = """---
configs:
- config_name: small
  data_files: small/*
- config_name: full
  default: true
  data_files:
  - split: train
    path: [full/b.parquet, full/a*]
  - split: holdout
    path: full/train-unused.parquet
  - split: test
    path: full/test-*
dataset_info:
- config_name: small
  features: []
- config_name: full
  features:
  - name: label
    dtype:
      class_label:
        names:
          '1': 'no'
          '0': '007'
---
"""


def test_a_readme_chooses_the_files_and_names_the_classes(tmp_path):
    names = ["small/a", "full/a", "full/b", "full/train-unused"]
    parquet(tmp_path, {f"{name}.parquet": rows(n, label=[n % 2]) for n, name in enumerate(names)})
    write(tmp_path, {"README.md": CARD, "teaser.jpg": shade(9)})
    source = rf.open(tmp_path, split="train")
    assert (shown(source), class_names(source)) == ([2, 1], ["007", "no"])
    assert shown(rf.open(tmp_path, split="holdout")) == [3]
    with pytest.raises(rf.FormatError, match=r"No file matches .*test-\*"):
        rf.open(tmp_path, split="test")
    write(tmp_path, {"README.md": CARD.replace("  default: true\n", "")})
    with pytest.raises(rf.ConfigError, match="configs 'small', 'full'"):
        rf.open(tmp_path, split="train")
    assert shown(rf.open(tmp_path / "small")) == shown(rf.open(tmp_path, config="small")) == [0]
    source = rf.open(tmp_path, config="full", split="train")
    assert (shown(source), class_names(source)) == ([2, 1], ["007", "no"])
    with pytest.raises(rf.ConfigError, match="none is 'big'"):
        rf.open(tmp_path, config="big")
    for data in (tmp_path / "small", tmp_path / "small/a.parquet", {"image": [shade(0)]}):
        with pytest.raises(rf.ConfigError, match="Leave `config` out"):
            rf.open(data, config="small")


def test_the_class_names_of_an_early_push_to_hub(tmp_path):
    info = {"a--b": {"features": {"label": {"_type": "ClassLabel", "names": ["z", "y"]}}}}
    parquet(tmp_path, {"data/train-00000-of-00001.parquet": rows(0, 1, label=[1, -1])})
    source = rf.open(write(tmp_path, {"dataset_infos.json": json.dumps(info)}))
    assert (source.classes, list(source.targets)) == (["z", "y"], [1, -1])


def test_configs_and_incomplete_splits_are_not_mixed_up(tmp_path):
    files = {"a/train-00000-of-00001.parquet": rows(0), "b/train-00000-of-00002.parquet": rows(1)}
    with pytest.raises(rf.ConfigError, match="several tables"):
        rf.open(parquet(tmp_path, files))
    for data in (tmp_path / "b", tmp_path / "b" / "*.parquet"):
        with pytest.raises(rf.FormatError, match=r"00001-of-00002\.parquet is missing"):
            rf.open(data)


def test_text_classes_cover_all_shards_of_all_splits(tmp_path):
    files = {
        "train-00000-of-00002.parquet": rows(0, 0, label=["dog", "owl"]),
        "train-00001-of-00002.parquet": rows(1, label=["cat"]),
        "test-00000-of-00001.parquet": rows(2, 2, label=["owl", "elk"]),
    }
    parquet(tmp_path, files)
    splits = {"train": rows(0, 0, 0, label=["dog", "owl", "cat"]), "test": files.popitem()[1]}
    held = datasets.DatasetDict({k: datasets.Dataset.from_dict(v) for k, v in splits.items()})
    sources = [rf.open(path) for path in tmp_path.iterdir()]
    sources += [rf.open(data, split=split) for data in (tmp_path, held) for split in splits]
    assert [source.classes for source in sources] == [["cat", "dog", "elk", "owl"]] * 7


def test_class_labels_are_matched_by_name(tmp_path):
    parts = {"a.parquet": dataset_of(range(3)), "b.parquet": dataset_of(range(3), sorted(NAMES))}
    source = rf.open(parquet(tmp_path, parts))
    assert class_names(source) == NAMES + sorted(NAMES)
    assert list(rf.open(tmp_path / "a.parquet", classes=sorted(NAMES)).targets) == [2, 0, 1]
    with pytest.raises(rf.ConfigError, match=r"a\.parquet, row 2, has 'dog'"):
        rf.open(tmp_path / "a.parquet", classes=["cat", "owl"])


def test_two_class_labels_leave_the_table_unlabelled():
    dataset = dataset_of(range(3))
    dataset = dataset.add_column("coarse", [1, 0, 0], feature=datasets.ClassLabel(names=["a", "b"]))
    assert list(rf.Table(dataset).targets) == [-1] * 3
    assert class_names(rf.Table(dataset, target="coarse")) == ["b", "a", "a"]


@pytest.mark.parametrize("form", ["arrow", "parquet", "pandas"])
def test_the_types_of_columns(tmp_path, form):
    """The paths start at the table, and beside bytes a path is only a name."""
    images = [{"bytes": None, "path": "0.jpg"}, {"bytes": shade(7), "path": "1.jpg"}]
    table = pa.table(
        {
            "image": images,
            "edges": [shade(3), shade(4)],
            "small": pa.array([-3, 4], pa.int8()),
            "gap": [1.5, None],
            "flag": [True, False],
            "text": ["é", None],
            "label": pa.array(["b", "a"]).dictionary_encode(),
            "vector": [[1.0, 2.0], [3.0, 4.0]],
            "ragged": [[1], [2, 3]],
            "nested": [{"a": 1}, {"a": 2}],
        }
    )
    write(tmp_path, shades([0, 1]))
    if form == "parquet":
        pq.write_table(table, tmp_path / "a.parquet")
        source = rf.open(tmp_path / "a.parquet")
    else:
        source = rf.open(table if form == "arrow" else table.to_pandas(), root=tmp_path)
    batch = whole_batch(source, fields=[name for name in table.column_names if name != "ragged"])
    assert (numbers_of(batch["image"]), batch["edges"]) == ([0, 7], [shade(3), shade(4)])
    expected = {"small": np.int64([-3, 4]), "gap": np.float32([1.5, np.nan])}
    expected |= {"flag": np.array([True, False]), "vector": np.float32([[1, 2], [3, 4]])}
    for name, values in expected.items():
        np.testing.assert_array_equal(batch[name], values, strict=True)
    assert (batch["text"], batch["nested"]["a"].tolist()) == (["é", ""], [1, 2])
    assert class_names(source) == ["b", "a"]
    padded = whole_batch(source, fields=["ragged"], collate="pad")["ragged"]
    assert padded.data.tolist() == [[1, 0], [2, 3]]


def test_a_pandas_table_is_taken_in_its_order_whatever_its_index(tmp_path):
    grades = pd.Categorical(["low", "high", "low"], ["low", "mid", "high"])
    frame = pd.DataFrame({"id": [0, 1, 2], "label": grades, "n": pd.array([1, None, 3], "Int64")})
    root = write(tmp_path, shades(range(3)))
    for view in (frame.iloc[[2, 1]], frame.set_index("id").iloc[[2, 1]]):
        source = rf.Table(view, image="{id}.jpg", root=root)
        assert (shown(source), list(source.targets)) == ([2, 1], [0, 2])
    with pytest.raises(rf.SampleError, match=r"row 1.*no value in the column 'n'"):
        rf.Table(frame, root=root, target="n")[1]


def test_pixels_in_arrow(tmp_path):
    pixels = np.stack([picture(5, 7, seed) for seed in range(3)])
    features = datasets.Features({"x": datasets.Array3D((5, 7, 3), "uint8")})
    tables = [
        pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)}),
        datasets.Dataset.from_dict({"x": pixels}, features=features),
        parquet(tmp_path, {"a.parquet": datasets.Dataset.from_dict({"x": list(pixels)})}),
    ]
    for table in tables:
        np.testing.assert_array_equal(whole_batch(rf.open(table)).images, pixels)


def test_a_sliced_arrow_table():
    table = pa.concat_tables([pa.table(rows(0, 1, 2, label=list("abc")))] * 2).slice(1, 4)
    assert (shown(rf.Table(table)), class_names(rf.Table(table))) == ([1, 2, 0, 1], list("bcab"))


def test_a_folder_with_metadata_equals_that_of_datasets(tmp_path):
    lines = [json.dumps({"file_name": f"{n}.jpg", "text": f"é {n}"}) for n in (2, 0, 1)]
    write(tmp_path / "set" / "train", shades(range(3)) | {"metadata.jsonl": "\n".join(lines)})
    theirs = datasets.load_dataset(str(tmp_path / "set"), cache_dir=tmp_path / "cache")["train"]
    for source in (rf.open(tmp_path / "set"), rf.open(theirs)):
        batch = whole_batch(source, fields=["image", "text"])
        np.testing.assert_array_equal(batch["image"], [row["image"] for row in theirs])
        assert batch["text"] == list(theirs["text"])


def test_the_commands_take_a_folder_of_splits(tmp_path, capsys):
    names = ["train-00000-of-00002", "train-00001-of-00002", "test-00000-of-00001"]
    parquet(tmp_path, {f"data/{name}.parquet": dataset_of([n]) for n, name in enumerate(names)})

    def facts(*arguments):
        return command(capsys, *arguments)

    assert [file["tables"] for file in facts("index", tmp_path)["files"]] == [1, 1, 1]
    info = facts("info", tmp_path)
    assert (sorted(info["splits"]), info["classes"]) == (["test", "train"], NAMES)
    assert [part["seek"] for part in info["parts"]] == ["in use"] * 3
    assert not facts("check", tmp_path / "data" / "*")["bad_samples"]
    facts("pack", tmp_path, "--split", "train", tmp_path / "out.rec")
    assert class_names(rf.open(tmp_path / "out.rec")) == ["owl", "cat"]
