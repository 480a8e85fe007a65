"""YOLO sets, as Ultralytics, Roboflow, Darknet and labelling tools write them."""

import os

import pytest
from support.box_sets import PHOTO, YOLO_BOX, YOLO_LINE, issues, put, rows, yolo

import recfeed as rf

NAMES = "names: [cat, dog]\n"
USUAL = "train: images/train\nval: images/val\n"
BY_KIND = ("images/train/a", "images/val/b")
BY_SPLIT = ("train/images/a", "valid/images/b")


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
    assert list(rf.open(root).names) == [f"{image}.jpg" for image in images]


def test_paths_of_another_machine_are_looked_for_beside_the_file(tmp_path):
    path = described(tmp_path, "path: /content/drive/pets\n" + USUAL + NAMES)
    with pytest.warns(rf.DataWarning, match="not there, such as /content/drive/pets/images/val"):
        assert list(rf.YOLO(path, split="val").names) == ["images/val/b.jpg"]


def test_a_missing_split_is_never_taken_for_another(tmp_path):
    path = described(tmp_path, USUAL + "test: ../test/images\n" + NAMES)
    with pytest.raises(FileNotFoundError, match="'test' is at '../test/images'"):
        rf.YOLO(path, split="test")
    with pytest.warns(rf.DataWarning, match="'test' is at '../test/images'"):
        assert len(rf.YOLO(path)) == 2
    with pytest.raises(rf.ConfigError, match="no split 'dev'"):
        rf.YOLO(path, split="dev")


def test_splits_that_overlap_give_each_image_once(tmp_path):
    assert len(rf.open(described(tmp_path, "train: images/val\nval: images/val\n" + NAMES))) == 1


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
    source = rf.open(yolo(tmp_path, *images))
    assert (type(source), source.classes) == (rf.YOLO, None)
    assert [rows(boxes) for _, boxes in source] == [[[1, *YOLO_BOX]]] * 2
    put(tmp_path / names_at, "cat\ndog\n")
    assert rf.open(tmp_path).classes == ["cat", "dog"]


def test_the_folder_of_one_split_has_the_classes_of_its_set(tmp_path):
    put(yolo(tmp_path, *BY_SPLIT) / "data.yaml", "train: ../train/images\n" + NAMES)
    source = rf.open(tmp_path / "valid")
    assert (source.classes, list(source.names)) == (["cat", "dog"], ["images/b.jpg"])


def test_images_with_captions_are_no_yolo_set(tmp_path):
    assert type(rf.open(yolo(tmp_path, "a", "b", text="2 cats on a mat"))) is rf.ImageFolder


def test_class_names_are_text(tmp_path):
    path = described(tmp_path, USUAL + "names: [no, on, 007, 1.50, null, crane, crane, ../<b>]")
    assert rf.open(path).classes == ["no", "on", "007", "1.50", "null", "crane", "crane", "../<b>"]


def test_classes_renumber_names_and_name_numbers(tmp_path):
    path = described(tmp_path, USUAL + NAMES)
    assert rf.YOLO(path, classes=["dog"]).targets[0].labels.tolist() == [0]
    assert rf.YOLO(put(path, USUAL + "nc: 2")).classes == ["class_0", "class_1"]
    assert rf.YOLO(path, classes=["a", "b"]).targets[0].labels.tolist() == [1]


def test_an_image_with_no_text_or_an_empty_one_is_kept(tmp_path):
    path = described(tmp_path, USUAL + NAMES, label="\n")
    put(tmp_path / "images/val/c.jpg", PHOTO)
    assert [boxes.xyxy.shape for _, boxes in rf.open(path)] == [(0, 4), (1, 4), (0, 4)]
    put(tmp_path / "labels/val/d.txt", YOLO_LINE)
    with pytest.warns(rf.DataWarning, match="d.txt: the label file has no image"):
        rf.open(path)
    (tmp_path / "labels/train/a.txt").unlink()
    with pytest.raises(rf.FormatError, match="has a label file, such as .*labels/train/a.txt"):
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
    assert rows(rf.open(described(tmp_path, USUAL + NAMES, label))[0][1]) == [[1, *YOLO_BOX]]


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    path = described(tmp_path, USUAL + NAMES + "kpt_shape: [2, 3]", YOLO_LINE[:-1] + " 0 0 2" * 2)
    assert rows(rf.open(path)[0][1]) == [[1, *YOLO_BOX]]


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
        ("2 0.5 0.5 0.5 0.5", "its class is 2, but the classes are 0 to 1"),
    ],
)
def test_a_bad_line_spoils_only_its_own_sample(tmp_path, line, reason):
    with pytest.warns(rf.DataWarning, match="1 sample whose annotation cannot be read"):
        source = rf.open(described(tmp_path, USUAL + NAMES, f"{YOLO_LINE}{line}\n\n{line}"))
    with pytest.raises(rf.SampleError, match=f"a.txt, line 2: .*{reason}.*and 1 more"):
        source[0]
    assert issues(source) == [(0, "bad", "line 2"), (0, "bad", "line 4")]
    assert rows(source[1][1]) == [[1, *YOLO_BOX]]


def test_boxes_are_repaired_with_one_warning_and_rounding_with_none(tmp_path):
    path = described(tmp_path, USUAL + NAMES, "0 0.5 0.5 1.000001 1\n")
    assert rows(rf.open(path)[0][1]) == [[0, 0, 0, 48, 32]]
    described(tmp_path, USUAL + NAMES, "0 0.5 0.5 0 0.5\n0 1 0.5 0.5 0.5\n")
    with pytest.warns(rf.DataWarning, match="1 overhanging box clipped and 1 empty.*a.txt, line 1"):
        source = rf.open(path)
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
            rf.open(given)
