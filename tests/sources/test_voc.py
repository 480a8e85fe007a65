"""VOC folders, as the challenge and labelling tools lay them out."""

import os
from xml.etree import ElementTree

import numpy as np
import pytest
from support import DATA, outside
from support.box_sets import PHOTO, issues, photo, put, rows, voc, xml

import recfeed as rf

CAT, DOG = ("cat", 2, 3, 11, 21), ("dog", 5, 5, 31, 31)
CLEAN = xml(("café cup", 2, 3, 11, 21))


def test_the_golden_set_gives_gluoncvs_boxes_and_keeps_those_that_it_loses():
    source = rf.open(DATA / "golden/det/voc", split="trainval")
    expected = np.load(DATA / "golden/det/expected.npz")
    numbers = {"bus": 5, "Cat": 7, "dog": 11, "person": 14}
    assert source.classes == ["Cat", "bus", "dog", "person", "unicorn"]
    lost = []
    for index, (_, boxes) in enumerate(source):
        count = len(expected[f"voc.{index}"])
        labels = [numbers[source.classes[label]] for label in boxes.labels[:count]]
        got = np.column_stack([boxes.xyxy[:count], labels, boxes.difficult[:count]])
        np.testing.assert_array_equal(got, expected[f"voc.{index}"])
        lost += rows(boxes[count:])
    assert sorted(lost) == [[2, 0, 2, 8, 8], [4, 1, 1, 8, 8]]


def test_the_awkward_set_is_repaired_with_one_warning():
    with pytest.warns(rf.DataWarning) as heard:
        source = rf.open(DATA / "awkward/12_voc")
    (message,) = [str(warning.message) for warning in heard]
    assert "1 overhanging box clipped and 1 empty box dropped" in message
    assert "b.xml, line 4" in message
    a, b, c = (boxes for _, boxes in source)
    assert source.classes == ["disc", "tile"]
    assert list(source.sizes) == [(32, 48)] * 3
    assert rows(a) == [[0, 4, 5, 19, 21]]
    assert rows(b) == [[1, 0, 3, 47, 29], [0, 29, 9, 48, 19]]
    assert b.difficult.tolist() == [False, True]
    assert (c.xyxy.shape, c.xyxy.dtype, c.labels.dtype) == ((0, 4), np.float32, np.int64)
    assert issues(source) == [(1, "dropped", "line 4"), (1, "clipped", "line 6")]


def test_bccd_has_the_boxes_of_its_files():
    root = outside("bccd")
    with pytest.warns(rf.DataWarning, match="has 2 empty boxes dropped"):
        source = rf.open(root, split="all")
    assert (len(source), source.classes) == (364, ["Platelets", "RBC", "WBC"])
    assert sum(map(len, source.targets)) == 4888 - 2
    test = rf.VOC(root, split="test")
    assert len(test) == 72
    for name, boxes in zip(test.names, test.targets, strict=True):
        tree = ElementTree.parse(root / "Annotations" / f"{os.path.basename(name)[:-4]}.xml")
        corners = [[int(corner.text) for corner in box] for box in tree.iter("bndbox")]
        np.testing.assert_array_equal(boxes.xyxy, np.array(corners) - 1)


@pytest.mark.parametrize(
    ("annotations", "images"),
    [
        ("Annotations", "JPEGImages"),
        ("annotations", "images"),
        ("Annotations", "photos"),
        (".", "."),
        ("VOCdevkit/VOC2012/Annotations", "VOCdevkit/VOC2012/JPEGImages"),
        ("train", "train"),
        ("train/annotations", "train/images"),
        ("annotations/train", "images/train"),
        ("Annotations/day1", "JPEGImages/day1"),
        ("labels", "data"),
        ("train_annotations", "train_images"),
        ("train/annotations/xmls", "train/images"),
        ("Annotations/2020/may", "JPEGImages/2020/may"),
        ("annotations/train", "images"),
        ("images/train", "images/train"),
        ("export/pets/Annotations", "export/pets/JPEGImages"),
    ],
)
def test_each_layout_is_recognised(tmp_path, annotations, images):
    source = rf.open(voc(tmp_path, annotations, images, a=xml(CAT), b=xml(DOG)))
    assert type(source) is rf.VOC
    assert [rows(boxes) for _, boxes in source] == [[[0, 1, 2, 10, 20]], [[1, 4, 4, 30, 30]]]


def test_class_folders_with_xml_files_in_them_stay_class_folders(tmp_path):
    for name in ("cat", "dog"):
        voc(tmp_path, name, name, a=xml(CAT))
    assert list(rf.open(tmp_path).targets) == [0, 1]
    assert len(rf.VOC(tmp_path).targets[1]) == 1


def test_a_split_keeps_the_numbering_of_all_splits(tmp_path):
    voc(tmp_path, "train", "train", a=xml(CAT))
    voc(tmp_path, "valid", "valid", b=xml(DOG))
    val = rf.VOC(tmp_path, split="val")
    assert (val.classes, list(val.names)) == (["cat", "dog"], ["valid/b.jpg"])
    assert val.targets[0].labels.tolist() == [1]
    assert rf.VOC(tmp_path, split="val", classes=["dog"]).targets[0].labels.tolist() == [0]
    with pytest.raises(rf.ConfigError, match="has the class 'cat', which `classes` does not name"):
        rf.VOC(tmp_path, split="all", classes=["dog"])
    with pytest.raises(rf.ConfigError, match="no split 'test'. Its splits are 'train', 'valid'"):
        rf.VOC(tmp_path, split="test")


def test_a_split_is_taken_from_every_year_that_has_it(tmp_path):
    for year, split in (("2007", "trainval"), ("2010", "test"), ("2012", "trainval")):
        voc(tmp_path / f"VOC{year}", a=xml(CAT), b=xml(DOG))
        put(tmp_path / f"VOC{year}/ImageSets/Main/{split}.txt", "b\n")
    names = rf.VOC(tmp_path, split="trainval").names
    assert list(names) == ["VOC2007/JPEGImages/b.jpg", "VOC2012/JPEGImages/b.jpg"]


@pytest.mark.parametrize(
    "text",
    [
        "b\na.1\n",
        "\ufeffb\r\n\r\na.1 ",
        "b -1\na.1  1\n",
        "b.jpg\na.1.jpg\n",
        "C:\\data\\JPEGImages\\b.jpg\n/home/me/JPEGImages/a.1.jpg\n",
        "JPEGImages/b.jpg Annotations/b.xml\nJPEGImages/a.1.jpg Annotations/a.1.xml\n",
    ],
)
def test_a_list_of_ids_is_read_as_people_write_it(tmp_path, text):
    voc(tmp_path, **{"a.1": xml(CAT), "b": xml(DOG), "c": xml()})
    put(tmp_path / "ImageSets/Main/train.txt", text)
    assert list(rf.VOC(tmp_path, split="train").names) == ["JPEGImages/b.jpg", "JPEGImages/a.1.jpg"]


def test_an_image_is_found_by_its_stem_and_else_by_its_declared_name(tmp_path):
    put(tmp_path / "a.XML", xml(CAT, filename="b.jpg"))
    put(tmp_path / "a.PNG", photo(kind="PNG"))
    put(tmp_path / "second.xml", xml(DOG, filename="C:\\photos\\b.jpg"))
    put(tmp_path / "b.jpg", PHOTO)
    assert list(rf.open(tmp_path).names) == ["a.PNG", "b.jpg"]


def test_an_image_with_no_annotation_has_no_objects_unless_most_are_so(tmp_path):
    put(voc(tmp_path, a=xml(CAT)) / "JPEGImages/b.jpg", PHOTO)
    assert [len(boxes) for _, boxes in rf.VOC(tmp_path)] == [1, 0]
    put(tmp_path / "JPEGImages/c.jpg", PHOTO)
    with pytest.raises(rf.FormatError, match="2 of 3 images have no XML file.*missing_labels="):
        rf.VOC(tmp_path)
    assert list(map(len, rf.VOC(tmp_path, missing_labels="empty").targets)) == [1, 0, 0]
    assert list(rf.VOC(tmp_path, missing_labels="skip").names) == ["JPEGImages/a.jpg"]


def test_a_test_split_needs_no_annotations(tmp_path):
    listed, folders = (
        voc(tmp_path / "a", a=xml(CAT)),
        voc(tmp_path / "b", "train", "train", a=xml(CAT)),
    )
    for name in "bc":
        put(listed / f"JPEGImages/{name}.jpg", PHOTO)
        put(folders / f"test/{name}.jpg", PHOTO)
    put(listed / "ImageSets/Main/train.txt", "a\n")
    put(listed / "ImageSets/Main/test.txt", "b\nc\n")
    for root in (listed, folders):
        test = rf.VOC(root, split="test")
        assert (test.classes, [len(boxes) for _, boxes in test]) == (["cat"], [0, 0])
        assert sorted(map(len, rf.VOC(root, split="all").targets)) == [0, 0, 1]
    put(listed / "ImageSets/Main/train.txt", "a\nb\n")
    with pytest.warns(rf.DataWarning, match="cannot be read.*b.xml"):
        rf.VOC(listed, split="train")


def test_only_real_splits_need_a_choice(tmp_path):
    root = voc(tmp_path / "VOC2012", a=xml(CAT), b=xml(DOG))
    for name in ("default", "cat_default", "dog_default"):  # as CVAT writes them
        put(root / f"ImageSets/Main/{name}.txt", "a\nb\n")
    assert len(rf.open(tmp_path)) == 2
    put(root / "ImageSets/Main/default.txt", "b\nb\n")
    assert [boxes.labels[0] for boxes in rf.open(tmp_path).targets] == [0, 1, 1]
    put(root / "ImageSets/Main/train.txt", "b\na\nb\n")
    with pytest.raises(rf.ConfigError, match="has the splits 'train', 'default', which"):
        rf.open(tmp_path)
    assert [b.labels[0] for b in rf.open(tmp_path, split="train").targets] == [1, 0, 1]


def test_splits_that_share_a_folder_of_images_stay_apart(tmp_path):
    voc(tmp_path, "annotations/train", "images", a=xml(CAT))
    voc(tmp_path, "annotations/val", "images", b=xml(DOG))
    assert list(rf.open(tmp_path, split="val").names) == ["images/b.jpg"]


def test_the_folder_of_one_split_has_the_classes_of_its_siblings(tmp_path):
    voc(tmp_path / "train", a=xml(CAT), b=xml(DOG))
    voc(tmp_path / "validation", a=xml(DOG))
    voc(tmp_path / "test", a=xml(("bolt", 1, 1, 9, 9)))
    val = rf.open(tmp_path / "validation")
    assert (val.classes, val.targets[0].labels.tolist()) == (["cat", "dog"], [1])
    assert rf.open(tmp_path / "test").classes == ["bolt"]
    assert rf.open(tmp_path / "validation", classes=["DOG"]).targets[0].labels.tolist() == [0]


def test_boxes_in_fractions_are_refused(tmp_path):
    with pytest.raises(rf.FormatError, match="are fractions"):
        rf.VOC(voc(tmp_path, a=xml(("cat", 0.1, 0.2, 0.5, 1.05))))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        ('<?xml version="1.0" encoding="UTF-16"?>' + CLEAN).encode("utf-16"),
        ('<?xml version="1.0" encoding="windows-1252"?>' + CLEAN).encode("cp1252"),
        ('<?xml version="1.0" encoding="GBK"?>' + CLEAN).encode("gbk"),
        "<!DOCTYPE annotation><!-- by hand -->" + CLEAN,
        CLEAN.replace("<annotation>", '<annotation xmlns="urn:a" verified="yes">'),
        CLEAN.replace("é ", "e\u0301\xa0"),
        CLEAN.replace("café cup", "\n <![CDATA[café cup]]> "),
        CLEAN.replace(">2<", "> 2.0 <").replace(">21<", ">2.1e1<"),
        CLEAN.replace("<object>", "<objects><object>").replace("</object>", "</object></objects>"),
        CLEAN.replace("<bndbox>", "<part><name>ear</name><bndbox/></part><bndbox>"),
        CLEAN.replace("<bndbox>", "<difficult>Unspecified</difficult><bndbox>"),
        CLEAN.replace(">48<", "><"),
    ],
)
def test_xml_as_people_save_it_gives_the_clean_result(tmp_path, content):
    source = rf.open(voc(tmp_path, a=content, b=CLEAN))
    assert source.classes == ["café cup"]
    assert source[0][1] == source[1][1] == rf.Boxes([[1, 2, 10, 20]], [0])


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))
BAD = {
    "not well-formed XML (Premature end of data": CLEAN[:-13],
    "not well-formed XML (Invalid bytes in character encoding": CLEAN.encode("cp1252"),
    "line 3: its <xmin>, '2,5', is not a number": CLEAN.replace(">2<", ">2,5<"),
    "its <ymax>, 'NaN', is no place": CLEAN.replace(">21<", ">NaN<"),
    "has 0 <ymin>": CLEAN.replace("ymin", "top"),
    "has no <name>": CLEAN.replace("café cup", ""),
    "has no <bndbox>": CLEAN.replace("bndbox", "robndbox"),
    "in no <object>": CLEAN.replace("object", "thing"),
    "neither 0 nor 1": CLEAN.replace("<bndbox>", "<difficult>very</difficult><bndbox>"),
    "outer element is 'annotations'": "<annotations/>",
    "Unsupported encoding: x": '<?xml version="1.0" encoding="x"?><annotation/>',
    "none is allowed": f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><annotation>&e12;</annotation>',
    "entity 'x'": '<!DOCTYPE a [<!ENTITY x SYSTEM "b.xml">]><annotation>&x;</annotation>',
    "deeper than the limit of 64": "<annotation>" + "<a>" * 100_000,
    "elements deeper than the limit of 64": "<annotation>"
    + "<a>" * 64
    + "</a>" * 64
    + "</annotation>",
    "entity 'y'": '<!DOCTYPE a SYSTEM "b.xml"><annotation>&y;</annotation>',
    "limit of 10,000,000 bytes": "<annotation>" + "x" * 10_100_000 + "</annotation>",
    "limit for the annotation of one image is 16,777,216": None,
}


@pytest.mark.parametrize("reason", BAD)
def test_a_bad_file_spoils_only_its_own_sample(tmp_path, reason):
    voc(tmp_path, a=BAD[reason] or "", b=CLEAN)
    if BAD[reason] is None:
        os.truncate(tmp_path / "Annotations/a.xml", 1 << 32)
    with pytest.warns(rf.DataWarning, match="1 sample whose annotation cannot be read"):
        source = rf.VOC(tmp_path)
    with pytest.raises(rf.SampleError, match="a.xml") as caught:
        source[0]
    assert reason in str(caught.value)
    assert caught.value.stage == "label"
    assert (len(source[1][1]), source.sizes[0]) == (1, (32, 48))
    (tmp_path / "Annotations/b.xml").unlink()
    with pytest.raises(rf.FormatError, match="no valid annotation"):
        rf.VOC(tmp_path)


def test_every_bad_object_of_a_file_is_found(tmp_path):
    voc(tmp_path, a=xml(("cat", "x", 1, 2, 2), ("cat", 1, 1, 99, 9), ("", 1, 1, 2, 2)), b=CLEAN)
    with pytest.warns(rf.DataWarning):
        source = rf.VOC(tmp_path)
    assert issues(source) == [
        (0, "bad", "line 3"),
        (0, "bad", "line 5"),
        (0, "clipped", "line 4"),
    ]


def test_an_annotation_of_a_larger_copy_is_scaled_and_reported_once(tmp_path):
    source = rf.VOC(voc(tmp_path, a=xml(("cat", 1, 1, 61, 21), size=(96, 64))))
    with pytest.warns(rf.DataWarning, match="96 wide by 64 high.* 48 by 32.* scaled") as heard:
        assert rows(source[0][1]) == rows(source[0][1]) == [[0, 0, 0, 30, 10]]
    assert len(heard) == 1


def test_a_box_that_overhangs_only_a_wrong_size_is_not_said_to_be_clipped(tmp_path):
    source = rf.VOC(
        voc(tmp_path, a=xml(("cat", 1, 1, 46, 9), ("cat", 40, 1, 46, 9), size=(32, 48)))
    )
    with pytest.warns(rf.DataWarning, match="32 wide by 48 high, but the image is 48 by 32"):
        assert rows(source[0][1]) == [[0, 0, 0, 45, 8], [0, 39, 0, 45, 8]]


def test_boxes_with_no_declared_size_are_counted_on_opening_too(tmp_path):
    with pytest.warns(rf.DataWarning, match="has 2 overhanging boxes clipped"):
        source = rf.VOC(
            voc(tmp_path, a=xml(("cat", 1, 1, 99, 9), size=(0, 0)), b=xml(("cat", -4, 1, 9, 9)))
        )
    assert [rows(boxes) for _, boxes in source] == [[[0, 0, 0, 48, 8]], [[0, 0, 0, 8, 8]]]


def test_names_stay_text(tmp_path):
    names = ["../../etc", "&lt;b&gt;[red]x", "a&#155;31m"]
    voc(tmp_path, **{"\x1b[2J": xml(*[(name, 1, 1, 99, 9) for name in names])})
    with pytest.warns(rf.DataWarning) as heard:
        assert rf.VOC(tmp_path).classes == ["../../etc", "<b>[red]x", "a\x9b31m"]
    assert str(heard[0].message).isprintable()


def test_what_is_no_voc_set_is_explained(tmp_path):
    with pytest.raises(rf.FormatError, match="it has no XML files"):
        rf.VOC(tmp_path)
    put(tmp_path / "Annotations/a.xml", CLEAN)
    with pytest.raises(rf.FormatError, match="images of its annotations are not there"):
        rf.VOC(tmp_path)
