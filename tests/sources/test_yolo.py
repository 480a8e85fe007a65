"""YOLO sets, as Ultralytics, Roboflow, Darknet and labelling tools write them."""

import os
import random

import numpy as np
import pytest
from support.box_sets import PHOTO, YOLO_BOX, YOLO_LINE, issues, put, rows, yolo

import recfeed as rf

NAMES = "names: [cat, dog]\n"
USUAL = "train: images/train\nval: images/val\n"
BY_KIND = ("images/train/a", "images/val/b")
BY_SPLIT = ("train/images/a", "valid/images/b")


def whole(path, **options):
    return rf.open(path, split="all", **options)


def described(root, text, label=YOLO_LINE):
    yolo(root, "images/train/a", text=label)
    return put(yolo(root, "images/val/b") / "data.yaml", text)


@pytest.mark.parametrize(
    ("text", "images"),
    [
        (USUAL + "test:\nnames:\n  1: dog\n  0: cat\n", BY_KIND),
        ("path: ../datasets/pets\n" + USUAL + NAMES + "download: |\n  import os\n", BY_KIND),
        ("path: pets\n" + USUAL + "test: null\nnames: {'0': cat, '1': dog}", BY_KIND),
        ("path: {root}\n" + USUAL + "nc: 2\n" + NAMES, BY_KIND),
        ("train: {root}/images/train/\nvalidation: .\\images\\val\n" + NAMES, BY_KIND),
        ("train: [images/train]\nval:\n- images/val\n" + NAMES, BY_KIND),
        ("train: ../pets/images/train\nval: ../pets/images/val\n" + NAMES, BY_KIND),
        ("train: train.txt\nval: lists/val.txt\nnames: obj.names\n", BY_KIND),
        (
            "train: ../train/images\nval: ../valid/images\nroboflow: {version: 1}\n" + NAMES,
            BY_SPLIT,
        ),
        ("train: Pets-1/train/images\nval: Pets-1/valid/images\n" + NAMES, BY_SPLIT),
        ("train: train\nval: valid\n" + NAMES, BY_SPLIT),
        (NAMES, BY_SPLIT),
        ("\ufeff---\r" + (USUAL + NAMES).replace("\n", "  # a note\r"), BY_KIND),
        ("sets: &a {train: images/train}\n<<: *a\nval: images/val\n" + NAMES, BY_KIND),
    ],
)
def test_each_shape_of_description_finds_its_splits(tmp_path, text, images):
    root = yolo(tmp_path / "pets", *images)
    yolo(tmp_path, "train/images/other")  # where Roboflow's ../ really leads
    put(root / "data.yaml", text.replace("{root}", str(root)))
    put(root / "obj.names", "cat\r\ndog\r\n\r\n")
    if "train.txt" in text:
        put(root / "train.txt", "./images/train/a.jpg\n")
        put(root / "lists/val.txt", "data\\images\\val\\b.jpg\n")
    for split, image in zip(("train", "val"), images, strict=True):
        source = rf.open(root / "data.yaml", split=split)
        assert (source.classes, list(source.names)) == (["cat", "dog"], [f"{image}.jpg"])
        assert rows(source[0][1]) == [[1, *YOLO_BOX]]
    assert list(whole(root).names) == [f"{image}.jpg" for image in images]


def test_paths_of_another_machine_are_looked_for_beside_the_file(tmp_path):
    path = described(tmp_path, "path: /content/drive/pets\n" + USUAL + NAMES)
    with pytest.warns(rf.DataWarning, match="not there, such as /content/drive/pets/images/val"):
        assert list(rf.YOLO(path, split="val").names) == ["images/val/b.jpg"]


def test_a_missing_split_is_never_taken_for_another(tmp_path):
    path = described(tmp_path, USUAL + "test: ../test/images\n" + NAMES)
    with pytest.raises(FileNotFoundError, match="'test' is at '../test/images'"):
        rf.YOLO(path, split="test")
    with pytest.warns(rf.DataWarning, match="'test' is at '../test/images'"):
        assert len(whole(path)) == 2
    with pytest.raises(rf.ConfigError, match="no split 'dev'"):
        rf.YOLO(path, split="dev")


def test_splits_that_overlap_give_each_image_once(tmp_path):
    assert len(whole(described(tmp_path, "train: images/val\nval: images/val\n" + NAMES))) == 1


@pytest.mark.parametrize(
    ("images", "names_at"),
    [
        (("images/a", "images/b"), "classes.txt"),
        (BY_KIND, "labels/train/classes.txt"),
        (BY_SPLIT, "classes.txt"),
        (("a", "b"), "classes.txt"),
        (("obj_train_data/a", "obj_train_data/b"), "obj.names"),
        (("train/a", "valid/b"), "train/_darknet.labels"),
    ],
)
def test_a_folder_needs_no_description(tmp_path, images, names_at):
    source = whole(yolo(tmp_path, *images))
    assert (type(source), source.classes) == (rf.YOLO, None)
    assert [rows(boxes) for _, boxes in source] == [[[1, *YOLO_BOX]]] * 2
    put(tmp_path / names_at, "cat\ndog\n")
    assert whole(tmp_path).classes == ["cat", "dog"]


def test_the_folder_of_one_split_has_the_classes_of_its_set(tmp_path):
    put(yolo(tmp_path, *BY_SPLIT) / "data.yaml", "train: ../train/images\n" + NAMES)
    source = rf.open(tmp_path / "valid")
    assert (source.classes, list(source.names)) == (["cat", "dog"], ["images/b.jpg"])


def test_images_with_captions_are_no_yolo_set(tmp_path):
    assert type(rf.open(yolo(tmp_path, "a", "b", text="2 cats on a mat"))) is rf.ImageFolder


def test_class_names_are_text(tmp_path):
    path = described(tmp_path, USUAL + "names: [no, on, 007, 1.50, null, crane, crane, ../<b>]")
    assert whole(path).classes == ["no", "on", "007", "1.50", "null", "crane", "crane", "../<b>"]


def test_classes_renumber_names_and_name_numbers(tmp_path):
    path = described(tmp_path, USUAL + NAMES)
    assert whole(path, classes=["dog"]).targets[0].labels.tolist() == [0]
    assert whole(put(path, USUAL + "nc: 2")).classes == ["class_0", "class_1"]
    assert whole(path, classes=["a", "b"]).targets[0].labels.tolist() == [1]


def test_an_image_with_no_text_or_an_empty_one_is_kept(tmp_path):
    path = described(tmp_path, USUAL + NAMES, label="\n")
    put(tmp_path / "images/val/c.jpg", PHOTO)
    assert [boxes.xyxy.shape for _, boxes in whole(path)] == [(0, 4), (1, 4), (0, 4)]
    put(tmp_path / "labels/val/d.txt", YOLO_LINE)
    with pytest.warns(rf.DataWarning, match="d.txt: the label file has no image"):
        whole(path)
    (tmp_path / "labels/train/a.txt").unlink()
    with pytest.raises(rf.FormatError, match="has no label file, such as .*labels/train/a.txt"):
        rf.open(path, split="train")


@pytest.mark.parametrize(
    "label",
    [
        "\ufeff\r\n1\t0.5  .5 5e-1 0.25 \r\n\r\n",
        YOLO_LINE.encode("utf-16"),
        "# checked\n1.0 0,5 0,5 0,5 0,25",
        "1 0.25 0.375 0.75 0.5 0.5 0.625\n",
        "1 0.25 0.375 0.75 0.375 0.75 0.625 0.25 0.625\n",
    ],
)
def test_lines_as_people_save_them_and_polygons_give_the_box(tmp_path, label):
    assert rows(whole(described(tmp_path, USUAL + NAMES, label))[0][1]) == [[1, *YOLO_BOX]]


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    path = described(tmp_path, USUAL + NAMES + "kpt_shape: [2, 3]", YOLO_LINE[:-1] + " 0 0 2" * 2)
    assert rows(whole(path)[0][1]) == [[1, *YOLO_BOX]]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("1 0.5 0.5 0.5", "it has 4 fields"),
        ("1 0.5 0.5 0.5 0.5 0.9", "it has 6 fields"),
        ("1,0.5,0.5,0.5,0.5", "it has 1 field,"),
        ("1 24 16 10 10", "coordinate 24, but YOLO's are fractions"),
        ("1 0.5 nan 0.5 0.5", "'nan', is no place"),
        ("cat 0.5 0.5 0.5 0.5", "its class, 'cat', is not a number"),
        ("-1 0.5 0.5 0.5 0.5", "not a whole number from 0"),
        ("1000000 0.5 0.5 0.5 0.5", "the limit is 1,000,000 classes"),
        ("1 0.5 0.5 0.5 0.5 0.1 0.1 2", "pass kpt_shape="),
        ("2 0.5 0.5 0.5 0.5", "its class is 2, but the classes are 0 to 1"),
    ],
)
def test_a_bad_line_spoils_only_its_own_sample(tmp_path, line, reason):
    with pytest.warns(rf.DataWarning, match="1 sample whose annotation cannot be read"):
        source = whole(described(tmp_path, USUAL + NAMES, f"{YOLO_LINE}{line}\n\n{line}"))
    with pytest.raises(rf.SampleError, match=f"a.txt, line 2: .*{reason}.*and 1 more"):
        source[0]
    assert issues(source) == [(0, "bad", "line 2"), (0, "bad", "line 4")]
    assert rows(source[1][1]) == [[1, *YOLO_BOX]]


def test_boxes_are_repaired_with_one_warning_and_rounding_with_none(tmp_path):
    path = described(tmp_path, USUAL + NAMES, "0 0.5 0.5 1.000001 1\n")
    assert rows(whole(path)[0][1]) == [[0, 0, 0, 48, 32]]
    described(tmp_path, USUAL + NAMES, "0 0.5 0.5 0 0.5\n0 1 0.5 0.5 0.5\n")
    with pytest.warns(rf.DataWarning, match="1 overhanging box clipped and 1 empty.*a.txt, line 1"):
        source = whole(path)
    assert rows(source[0][1]) == [[0, 36, 8, 48, 24]]


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))
REFUSED = {
    "does not have keys": "",
    "none of the keys": "epochs: 3",
    "line 2 is not valid YAML": "names:\n\t- cat",
    "not valid UTF-8": "names: [é]".encode("cp1252"),
    "'nc' is 3, but it has 2 'names'": NAMES + "nc: 3",
    "'nc' has '9999999999'": "nc: 9999999999",
    "numbered from 0, with no gap": "names: {1: cat, 2: dog}",
    "line 3 gives '0' a second value": "names:\n 0: cat\n 0: dog",
    "neither a list nor a file": USUAL + "names: cat, dog",
    "'train' must be a path": "train: {a: b}",
    "only plain values are read": "names: !!python/object/apply:os.getcwd []",
    "over the limit of 250,000 values": LAUGHS + "names: *a12",
    "with its aliases written out": "names: &a [*a]",
    "deeper than the limit of 64": "names: " + "[" * 100_000,
    "limit for a data.yaml is 4,194,304": None,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_description_that_cannot_be_read_is_explained(tmp_path, reason):
    path = described(tmp_path, REFUSED[reason] or "")
    if REFUSED[reason] is None:
        os.truncate(path, 1 << 32)
    for given in (path, tmp_path):
        with pytest.raises(rf.FormatError, match=f"data.yaml.*{reason}"):
            whole(given)


def test_a_description_with_folders_of_any_name_is_followed(tmp_path):
    for number in range(12):
        put(tmp_path / f"a{number}/plot.jpg", PHOTO)
    yolo(tmp_path, "north/cam1/day/images/a", "south/cam2/b")
    put(tmp_path / "data.yaml", "training: north\neval: south\nval_split: 0.2\n" + NAMES)
    with pytest.raises(rf.ConfigError, match="has the splits 'training', 'eval', which"):
        rf.open(tmp_path)
    for split, name in (("train", "north/cam1/day/images/a.jpg"), ("eval", "south/cam2/b.jpg")):
        source = rf.open(tmp_path, split=split)
        assert (list(source.names), rows(source.targets[0])) == ([name], [[1, *YOLO_BOX]])


def test_class_folders_with_a_description_stay_class_folders(tmp_path):
    for name in ("cat", "dog"):
        put(tmp_path / f"{name}/a.jpg", PHOTO)
    put(tmp_path / "data.yaml", "train: .\n" + NAMES)
    assert list(rf.open(tmp_path).targets) == [0, 1]


LIST = "cat\ndog\n"
# The image and the label file of the training split, with {} for its name, and the other files.
EXPORTS = {
    "cvat": (
        "obj_{}_data/day/a.jpg",
        "obj_{}_data/day/a.txt",
        {
            "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n",
            "obj.names": LIST,
            "train.txt": "data/obj_train_data/day/a.jpg\n",
            "Validation.txt": "data/obj_val_data/day/a.jpg\n",
        },
    ),
    "cvat with yaml": (
        "images/{}/a.jpg",
        "labels/{}/a.txt",
        {
            "data.yaml": "Train: Train.txt\nValidation: Validation.txt\npath: .\n" + NAMES,
            "Train.txt": "data/images/train/a.jpg\n",
            "Validation.txt": "data/images/val/a.jpg\n",
        },
    ),
    "darknet": (
        "obj/{}_1.jpg",
        "obj/{}_1.txt",
        {
            "pets.data": "classes= 2\ntrain = big.txt\nvalid = 5k.txt\nnames = cfg/pets.list\n",
            "cfg/pets.list": LIST,
            "big.txt": "data/obj/train_1.jpg\n",
            "5k.txt": "data/obj/val_1.jpg\n",
        },
    ),
    "fiftyone": ("{}/data/a.jpg", "{}/data/a.txt", {"train/obj.names": LIST}),
    "prefixed": ("{}_images/a.jpg", "{}_labels/a.txt", {"pets.names": LIST}),
    "annotations": ("imgs/{}/a.jpg", "annotations/{}/a.jpg.txt", {"classes.txt": LIST}),
    "labels apart": ("{}/a.jpg", "labels/{}/a.txt", {"classes.txt": LIST}),
    "one folder of labels": ("images/{0}/{0}.jpg", "labels/{}.txt", {"classes.txt": LIST}),
    "wrapped": ("x/y/{}/images/a.jpg", "x/y/{}/labels/a.txt", {"x/y/data.yaml": NAMES}),
    "nested": ("site/{}/images/a.jpg", "site/{}/labels/a.txt", {"classes.txt": LIST}),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_export_opens_by_split(tmp_path, name):
    image, label, others = EXPORTS[name]
    for number, split in enumerate(("train", "val")):
        put(tmp_path / image.format(split), PHOTO)
        put(tmp_path / label.format(split), f"{number}{YOLO_LINE[1:]}")
    for path, text in others.items():
        put(tmp_path / path, text)
    with pytest.raises(rf.ConfigError, match="has the splits"):
        rf.open(tmp_path)
    for number, split in enumerate(("train", "val")):
        source = rf.open(tmp_path, split=split)
        assert source.classes == ["cat", "dog"]
        assert [rows(boxes) for _, boxes in source] == [[[number, *YOLO_BOX]]]
    assert len(whole(tmp_path)) == 2


@pytest.mark.parametrize(
    "images",
    [
        ("images/cam1/a", "images/cam2/a"),
        ("north/images/a", "south/images/a"),
        ("train_1", "train_2"),
        ("images/train/a", "images/b"),
    ],
)
def test_folders_and_names_that_are_not_several_splits_need_no_choice(tmp_path, images):
    assert sorted(rf.open(yolo(tmp_path, *images)).names) == sorted(f"{i}.jpg" for i in images)


def test_pictures_outside_the_folder_of_images_are_no_samples(tmp_path):
    put(yolo(tmp_path, "images/a", "images/b") / "runs/plot.jpg", PHOTO)
    assert list(rf.open(tmp_path).names) == ["images/a.jpg", "images/b.jpg"]


def test_an_image_that_cannot_be_decoded_fails_and_is_not_lost(tmp_path):
    yolo(tmp_path, "images/a", "images/b")
    put(tmp_path / "images/a.heic", "the original of a.jpg")
    (tmp_path / "images/b.jpg").unlink()
    put(tmp_path / "images/b.heic", "no decoder takes this")
    source = rf.open(tmp_path)
    assert list(source.names) == ["images/a.jpg", "images/b.heic"]
    with pytest.raises(rf.SampleError, match="b.heic"):
        source[1]


def test_lines_that_a_list_repeats_are_kept(tmp_path):
    put(yolo(tmp_path, "images/a", "images/b") / "train.txt", "images/b.jpg\nimages/a.jpg\n" * 2)
    expected = ["images/b.jpg", "images/a.jpg"] * 2
    assert list(rf.open(tmp_path).names) == expected
    put(tmp_path / "val.txt", "images/a.jpg\n")
    assert list(whole(tmp_path).names) == list(rf.open(tmp_path, split="train").names) == expected


def test_splits_with_their_own_class_files_get_one_numbering(tmp_path):
    yolo(tmp_path, *BY_SPLIT)
    put(tmp_path / "train/classes.txt", "owl\ncat\ndog\n")
    put(tmp_path / "valid/labels/classes.txt", "Cat\nowl\n")
    for val in (rf.open(tmp_path, split="val"), rf.open(tmp_path / "valid")):
        assert (val.classes, val.targets[0].labels.tolist()) == (["owl", "cat", "dog"], [0])
    assert [boxes.labels[0] for boxes in whole(tmp_path).targets] == [1, 0]
    yolo(tmp_path, "test/images/c")
    with pytest.raises(rf.FormatError, match="test/labels has no file of class names"):
        rf.open(tmp_path, split="test")


def test_a_split_that_lacks_most_label_files_is_refused_unless_it_is_a_test(tmp_path):
    path = described(tmp_path, USUAL + "test: images/test\n" + NAMES)
    for name in ("val/c", "val/d", "test/e"):
        put(tmp_path / f"images/{name}.jpg", PHOTO)
    for split in ("val", "all"):
        with pytest.raises(rf.FormatError, match="2 of 3 images have no label.*missing_labels="):
            rf.open(path, split=split)
    assert list(map(len, rf.open(path, split="val", missing_labels="empty").targets)) == [1, 0, 0]
    assert list(rf.open(path, split="val", missing_labels="skip").names) == ["images/val/b.jpg"]
    assert list(map(len, rf.open(path, split="test").targets)) == [0]
    with pytest.raises(rf.ConfigError, match="missing_labels"):
        rf.open(path, split="val", missing_labels=True)


def lines_of(objects):
    return "".join(f"0 {' '.join(f'{n:.6f}' for n in numbers)}\n" for numbers in objects)


@pytest.mark.parametrize("shape", [(1, 2), (2, 2), (5, 2), (17, 2), (2, 3), (4, 3)])
def test_keypoints_need_a_shape(tmp_path, shape):
    rng, objects = random.Random(0), []
    for _ in range(40):
        x, y = rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.8)
        width, height = rng.uniform(0.05, 0.3), rng.uniform(0.05, 0.3)
        objects.append([x, y, width, height])
        for _ in range(shape[0]):
            point = [x + width * rng.uniform(-0.5, 0.5), y + height * rng.uniform(-0.5, 0.5), 2]
            objects[-1] += point[: shape[1]]
    yolo(tmp_path, "images/a", text=lines_of(objects))
    with pytest.raises(rf.FormatError, match="a.txt, line 1: .*kpt_shape"):
        rf.open(tmp_path)
    corners = rf.open(tmp_path, kpt_shape=shape).targets[0].xyxy
    np.testing.assert_allclose(
        corners[:, 2] - corners[:, 0], np.array(objects)[:, 2] * 48, atol=1e-3
    )
    if shape[1] == 2:
        assert len(rf.open(tmp_path, kpt_shape=(0, 0)).targets[0]) == 40


@pytest.mark.parametrize("corners", [3, 4, 16])
@pytest.mark.parametrize("spread", [0.02, 0.3])
def test_polygons_with_as_many_corners_each_are_no_keypoints(tmp_path, corners, spread):
    rng, objects = np.random.default_rng(0), []
    for _ in range(40):
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False) + rng.uniform(0, 0.1)
        circle = np.column_stack([np.cos(angles), np.sin(angles)])
        objects.append((0.5 + rng.uniform(-spread, spread, 2) + 0.05 * circle).ravel())
    boxes = rf.open(yolo(tmp_path, "images/a", text=lines_of(objects))).targets[0]
    np.testing.assert_allclose(boxes.xyxy[:, 0], np.array(objects)[:, ::2].min(1) * 48, atol=1e-3)
