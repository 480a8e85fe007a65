"""COCO files, and the reader that streams them."""

import json
import os
import random
import tracemalloc

import numpy as np
import pytest
from support import DATA, outside
from support.box_sets import PHOTO, coco, instances, issues, put, rows

import recfeed as rf
from recfeed import transforms as T
from recfeed._io import Storage
from recfeed._sources.coco import json_stream

BOXES = (2, 7, [1, 2, 10, 20]), (1, 3, [4, 4.5, 8, 8]), (2, 3, [0, 0, 48, 32])
EXPECTED = [[[0, 4, 4.5, 12, 12.5]], [[1, 1, 2, 11, 22], [0, 0, 0, 48, 32]]]
CLEAN = json.dumps(instances(*BOXES))


def all_rows(source):
    return [rows(boxes) for _, boxes in source]


def opened(folder, text):
    return rf.open(put(coco(folder, instances()), text))


def test_the_awkward_set_keeps_its_ids_crowds_and_empty_image():
    source = rf.open(DATA / "awkward/13_coco")
    assert (source.image_ids, source.category_ids) == ([5, 9, 700], [3, 44])
    assert all_rows(source) == [
        [[0, 4, 4, 14, 16], [1, 20, 8, 40, 24], [1, 30.5, 1.25, 38.5, 5.75]],
        [],
        [[1, 2, 2, 32, 22]],
    ]
    assert [boxes.crowd.tolist() for boxes in source.targets] == [[False, True, False], [], [True]]
    part = source.subset([2, 0])
    assert (part.image_ids, part.category_ids) == ([700, 5], [3, 44])
    assert not hasattr(rf.open(DATA / "golden/images").subset([0]), "image_ids")


def test_the_real_set_has_the_boxes_of_its_file():
    path = outside("real/coco/instances_train2017_small.json")
    source, content = rf.open(path), json.loads(path.read_text())
    assert (len(source), sum(map(len, source.targets))) == (16, 197)
    assert sum(boxes.crowd.sum() for boxes in source.targets) == 1
    for image_id, boxes in zip(source.image_ids, source.targets, strict=True):
        own = [a for a in content["annotations"] if a["image_id"] == image_id]
        assert [source.category_ids[n] for n in boxes.labels] == [a["category_id"] for a in own]
        x, y, width, height = np.reshape([a["bbox"] for a in own], (-1, 4)).T
        np.testing.assert_allclose(boxes.xyxy.T, [x, y, x + width, y + height], atol=0.011)


@pytest.mark.frameworks
def test_a_loaders_boxes_mapped_back_get_full_marks_from_pycocotools(tmp_path):
    pytest.importorskip("pycocotools")
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    content = instances(*BOXES, (90, 7, [30, 3, 9, 9]), images=(90, 2, 1, 4)) | {"info": {}}
    for annotation in content["annotations"]:
        annotation.update(iscrowd=0, area=annotation["bbox"][2] * annotation["bbox"][3])
    source = rf.COCO(path := coco(tmp_path, content), classes=["dog", "owl", "cat"])
    assert source.category_ids == [7, None, 3]
    results = []
    with rf.Loader(source, [T.Resize((100, 60))], batch_size=3, shuffle=True) as loader:
        for batch in loader:
            for index, boxes in zip(batch.indices, batch.targets, strict=True):
                height, width = source.sizes[index]
                corners = boxes.xyxy * ([width / 60, height / 100] * 2)
                results += [
                    {
                        "image_id": source.image_ids[index],
                        "category_id": source.category_ids[label],
                        "bbox": [left, top, right - left, bottom - top],
                        "score": 1.0,
                    }
                    for label, (left, top, right, bottom) in zip(
                        boxes.labels, corners.tolist(), strict=True
                    )
                ]
    truth = COCO(path)
    scoring = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results))), "bbox")
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "images"),
    [
        ("_annotations.coco.json", "."),
        ("result.json", "images"),
        ("labels.json", "data"),
        ("annotations/instances_val2017.json", "val2017"),
        ("annotations/instances_val2017.json", "images/val2017"),
        ("annotations/instances_default.json", "images"),
        ("annotations/val.json", "val/images"),
        ("annotations/instances_Validation.json", "images/Validation"),
        ("annotations/cells/cells_coco_val.json", "images/cells_train_val_images/round"),
        ("train/annotations/boxes.json", "train/images"),
        ("export/result.json", "export/images"),
    ],
)
def test_the_images_are_found_beside_the_file(tmp_path, name, images):
    path = coco(tmp_path, instances(*BOXES), name, images)
    assert all_rows(rf.open(path)) == all_rows(rf.open(tmp_path)) == EXPECTED


def test_images_of_the_same_names_in_another_split_are_not_taken(tmp_path):
    for split in ("test", "train", "val"):
        coco(tmp_path, instances(*BOXES), f"annotations/{split}.json", f"images/{split}")
    train = rf.COCO(tmp_path / "annotations/train.json")
    assert train._location(0).path.endswith("images/train/1.jpg")
    other = put(tmp_path / "annotations/other.json", CLEAN)
    with pytest.raises(rf.FormatError, match="images/test and in .*Pass images="):
        rf.COCO(other)
    assert all_rows(rf.COCO(other, images=tmp_path / "images/val")) == EXPECTED
    with pytest.raises(rf.FormatError, match="are not in .*such as 1.jpg"):
        rf.COCO(other, images=tmp_path / "annotations")
    with pytest.raises(rf.ConfigError, match="splits 'train', 'val', 'test', 'other'"):
        rf.COCO(tmp_path)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + json.dumps(instances(*BOXES), indent=2).replace("\n", "\r\n") + "\n\n",
        CLEAN.encode("utf-16"),
        json.dumps(dict(reversed(instances(*BOXES, images=(2, 1)).items()))),
        json.dumps({"info": {"images": []}, "licenses": None, **instances(*BOXES)}),
        CLEAN.replace('"image_id": 2', '"image_id": "2"').replace('"id": 7', '"id": 7.0'),
        CLEAN.replace("[1, 2, 10, 20]", '["1", "2.0", 1e1, 20]'),
        CLEAN.replace('"bbox": [1, 2, 10, 20]', '"segmentation": [[1, 2, 11, 2], [5, 22]]'),
        CLEAN.replace("[1, 2, 10, 20]", '[1, 2, 11, 22], "bbox_mode": 0'),
        json.dumps({k: {i["id"]: i for i in items} for k, items in instances(*BOXES).items()}),
        json.dumps(instances() | {"annotations": {"any": instances(*BOXES)["annotations"]}}),
        CLEAN.replace('"bbox"', '"area": NaN, "iscrowd": false, "bbox"'),
        CLEAN.replace('"width": 48', '"width": null').replace('"cat"', '" cat"'),
        CLEAN.replace('"file_name": "', '"file_name": "C:\\\\photos\\\\'),
        CLEAN.replace('"file_name": "', '"coco_url": "http://a/val2017/'),
    ],
)
def test_json_as_people_save_it_gives_the_clean_result(tmp_path, text):
    source = opened(tmp_path, text)
    assert (source.classes, source.image_ids) == (["cat", "dog"], [1, 2])
    assert all_rows(source) == EXPECTED


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        ("[1, 2, 10, 20]", "[1, 2, 10]", r"annotation 100: its 'bbox' is \[1, 2, 10\]"),
        ("[1, 2, 10, 20]", "[1, NaN, 10, 20]", "nan, is no place"),
        ("[1, 2, 10, 20]", "[1, true, 10, 20]", "True, is not a number"),
        ("[1, 2, 10, 20]", "[]", "neither a 'bbox' nor a polygon"),
        ("[1, 2, 10, 20]", '[1, 2, 3, 4], "iscrowd": []', "neither 0 nor 1"),
        ('"category_id": 7', '"category_id": 8', "8, is not among the 'categories'"),
        (
            '"id": 100, "image_id": 2, "category_id": 7',
            '"image_id": 2',
            r"annotations\[0\]: it has",
        ),
        ('"2.jpg"', "null", "image 2: its 'file_name' is None"),
        ('"images": [', '"images": [{"id": 2, "file_name": "1.jpg"}, ', "2 images have this id"),
    ],
)
def test_a_bad_entry_spoils_only_its_own_image(tmp_path, old, new, reason):
    with pytest.warns(rf.DataWarning, match=reason):
        source = opened(tmp_path, CLEAN.replace(old, new))
    assert rows(source[0][1]) == EXPECTED[0]
    with pytest.raises(rf.SampleError, match=reason):
        source[1]


def test_annotations_of_no_image_are_left_out_and_boxes_repaired(tmp_path):
    content = instances(*BOXES, (5, 3, [1, 1, 2, 2]), (1, 3, [9, 9, 0, 2]), (1, 3, [40, 0, 9, 9]))
    with pytest.warns(rf.DataWarning) as heard:
        source = rf.open(coco(tmp_path, content))
    stray, repairs = (str(warning.message) for warning in heard)
    assert "annotation 103: its 'image_id', 5, is not among the 'images'" in stray
    assert "instances.json has 1 overhanging box clipped and 1 empty box dropped" in repairs
    assert rows(source[0][1]) == [*EXPECTED[0], [0, 40, 0, 48, 9]]
    assert issues(source) == [(0, "dropped", "annotation 104"), (0, "clipped", "annotation 105")]


def test_targets_need_no_image(tmp_path):
    source = rf.open(coco(tmp_path, instances(*BOXES)))
    (tmp_path / "1.jpg").unlink()
    put(tmp_path / "2.jpg", PHOTO[:-40])
    assert list(map(rows, source.targets)) == EXPECTED
    with pytest.raises(rf.SampleError, match="1.jpg"):
        source[0]


def test_a_file_of_images_alone_has_no_boxes(tmp_path):
    assert all_rows(opened(tmp_path, json.dumps({"images": instances()["images"]}))) == [[], []]


REFUSED = {
    "line 1, column 1: it is empty": "",
    r"it starts with '\['": "[]",
    "line 2, column 9: it is not valid JSON": '{"images":\n[{"id": x}]}',
    "it ends where ',' or '}' is needed": CLEAN[:-1],
    "Unterminated string": CLEAN[:40],
    "more follows": CLEAN + "\n" + CLEAN,
    "the key 'images' comes twice": CLEAN[:-1] + ', "images": []}',
    "not valid UTF-8": CLEAN.replace("cat", "é").encode("cp1252"),
    "no list of 'images'": "{}",
    "no list of 'categories'": CLEAN.replace("categories", "kinds"),
    "none of its annotations can be read": CLEAN.replace("bbox", "caption"),
    "also that of another category": CLEAN.replace('"id": 7', '"id": 3'),
    "most images have no annotation": json.dumps(instances((8, 3, [1, 1, 5, 5]))),
    "read as two corners": json.dumps(instances(*[(1, 3, [20, 10, 40, 30])] * 20)),
    "they are fractions": json.dumps(instances((1, 3, [0.1, 0.1, 0.95, 0.5]))),
    "deeper than the limit of 64": '{"info": ' + "[" * 200_000,
    "objects deeper than the limit of 64": '{"info": [' + "[" * 65 + "]" * 66 + "}",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_file_that_cannot_be_read_is_explained(tmp_path, reason):
    with pytest.raises(rf.FormatError, match=f"instances.json.*{reason}"):
        opened(tmp_path, REFUSED[reason])
    with pytest.raises(rf.FormatError, match=f"instances.json.*{reason}"):
        rf.open(tmp_path)


def test_sizes_are_limited(tmp_path, monkeypatch):
    path = coco(tmp_path, instances())
    os.truncate(path, (16 << 30) + 1)
    with pytest.raises(rf.FormatError, match="limit for a JSON file is 17,179,869,184"):
        rf.open(path)
    os.truncate(path, 8 << 30)
    with pytest.raises(rf.FormatError, match="more follows"):
        rf.open(path)
    monkeypatch.setattr(json_stream, "MAX_ITEM_CHARACTERS", 1 << 20)
    with pytest.raises(rf.FormatError, match="one item is over the limit of 1,048,576"):
        opened(tmp_path, '{"info": "' + "x" * (3 << 20) + '"}')
    with pytest.raises(rf.FormatError, match="one item is over the limit"):
        opened(tmp_path, '{"info": "' + "x" * (1 << 20) + '"}')


def test_streaming_equals_json_loads_wherever_the_blocks_end(tmp_path, monkeypatch):
    rng = random.Random(0)

    def value(depth):
        if depth and rng.random() < 0.6:
            items = [value(depth - 1) for _ in range(rng.randrange(4))]
            return rng.choice([items, {f"k{n}]": item for n, item in enumerate(items)}])
        return rng.choice([None, True, -1.5e-7, 12345678901, 'é"\\,]}' * rng.randrange(30), "😀"])

    for block in range(1, 150):
        monkeypatch.setattr(json_stream, "_BLOCK", block)
        content = {f"key{n}": value(4) for n in range(rng.randrange(6))}
        text = json.dumps(content, indent=rng.choice([None, 0, 70]), ensure_ascii=block % 2 == 0)
        expected = [(k, i) for k, v in content.items() for i in (v if type(v) is list else [v])]
        assert list(json_stream.members(Storage().file(str(put(tmp_path / "a", text))))) == expected
        cut = put(tmp_path / "a", text[: rng.randrange(len(text))])
        with pytest.raises(rf.FormatError):
            list(json_stream.members(Storage().file(str(cut))))


def test_memory_does_not_grow_with_the_outlines(tmp_path, monkeypatch):
    monkeypatch.setattr(json_stream, "_BLOCK", 1 << 15)
    content = instances(*[BOXES[0]] * 2000)
    for annotation in content["annotations"]:
        annotation["segmentation"] = {"counts": "x" * 4000}
    rf.COCO(path := coco(tmp_path, content))  # so that what it imports is not counted
    tracemalloc.start()
    try:
        assert len(rf.COCO(path).targets[1]) == 2000
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size / 8


def splits(root, train, val):
    for split, categories in (("train2017", train), ("val2017", val)):
        boxes = [(1, given, [1, 2, 10, 20]) for given, _ in categories]
        content = instances(*boxes, images=[1], categories=categories)
        coco(root, content, f"annotations/instances_{split}.json", split)
    return root / "annotations/instances_val2017.json"


def test_a_split_has_the_categories_of_its_siblings(tmp_path):
    path = splits(tmp_path, [(1, "owl"), (2, "dog"), (3, "cat")], [(1, "Owl"), (3, "cat")])
    for val in (rf.open(path), rf.COCO(tmp_path, split="val")):
        assert (val.classes, val.category_ids) == (["owl", "dog", "cat"], [1, 2, 3])
        assert val.targets[0].labels.tolist() == [0, 2]
    splits(tmp_path, [(1, "owl"), (2, "dog"), (3, "cat")], [(1, "owl"), (2, "cat")])
    assert rf.open(path).category_ids == [1, None, 2]
    splits(tmp_path, [(1, "crane"), (2, "dog"), (3, "crane")], [(2, "dog"), (3, "crane")])
    assert rf.open(path).targets[0].labels.tolist() == [1, 2]
    splits(tmp_path, [(1, "bolt"), (2, "nut")], [(1, "owl")])
    assert rf.open(path).classes == ["owl"]


def test_a_folder_needs_a_split_and_all_is_one(tmp_path):
    splits(tmp_path, [(1, "cat"), (2, "dog")], [(5, "dog")])
    with pytest.raises(rf.ConfigError, match="has the splits 'train2017', 'val2017'"):
        rf.COCO(tmp_path)
    both = rf.COCO(tmp_path, split="all")
    assert list(both.names) == ["train2017/1.jpg", "val2017/1.jpg"]
    assert [boxes.labels.tolist() for _, boxes in both] == [[0, 1], [1]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_siblings_annotations_are_not_parsed(tmp_path, monkeypatch, place, encoding):
    monkeypatch.setattr(json_stream, "_BLOCK", 100)
    monkeypatch.setattr(json_stream, "_TAIL_BYTES", 200)
    path = splits(tmp_path, [], [(7, "dog")])
    parts = ['"images": [{"categories": [1]}, ' + "no JSON " * 99 + "]", '"annotations": [?]' * 99]
    parts.insert(place, '"categories": ' + json.dumps(instances()["categories"]))
    put(path.with_name("instances_train2017.json"), ("{" + ", ".join(parts) + "}").encode(encoding))
    assert rf.open(path).classes == ["cat", "dog"]


@pytest.mark.parametrize(
    "paths",
    [
        {"images/v1/part0/a.jpg": "part0/a.jpg", "images/v2/part1/a.jpg": "part1/a.jpg"},
        {"a.jpg": "part0/a.jpg", "b.jpg": "part1/deep/b.jpg"},
    ],
)
def test_images_are_found_by_the_ends_of_their_paths(tmp_path, paths):
    content = instances(*BOXES)
    for image, (listed, path) in zip(content["images"], paths.items(), strict=True):
        image["file_name"] = listed
        put(tmp_path / "train" / path, PHOTO)
        put(tmp_path / "val" / path, "another split's")
    source = rf.open(put(tmp_path / "annotations/things_train.json", json.dumps(content)))
    assert (list(source.names), all_rows(source)) == (list(paths.values()), EXPECTED)


def test_an_image_with_no_id_or_with_fractions_fails_and_is_not_lost(tmp_path):
    content = instances(*BOXES, (3, 3, [0.1, 0.2, 0.5, 0.5]), images=(1, 2, 3, 4))
    path = coco(tmp_path, content)
    del content["images"][3]["id"]
    with pytest.warns(rf.DataWarning, match="2 samples whose annotation cannot be read"):
        source = rf.open(put(path, json.dumps(content)))
    for index, reason in ((2, "annotation 103: its boxes are fractions"), (3, "it has no 'id'")):
        with pytest.raises(rf.SampleError, match=reason):
            source[index]


def test_a_list_of_one_may_be_written_as_its_item(tmp_path):
    content = instances(BOXES[1], images=[1], categories=[(3, "cat")])
    source = opened(tmp_path, json.dumps({key: item for key, (item,) in content.items()}))
    assert all_rows(source) == EXPECTED[:1]
