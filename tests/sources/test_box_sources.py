"""Boxes in `.rec` and `.lst` files and in `Images`, masks, and what all box sources share."""

import io
import json
import random
import re
import struct
import warnings
import zlib

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from support import DATA, encode, outside, write_rec
from support.box_sets import (
    HEIGHT,
    PATCH,
    PHOTO,
    WIDTH,
    coco,
    instances,
    issues,
    patch_in,
    photo,
    put,
    rows,
    upright,
    voc,
    xml,
    yolo,
)

import recfeed as rf
from recfeed import transforms as T
from recfeed._cli.main import recfeed
from recfeed._sources.issues import tolerant

DET = DATA / "golden/det"
VALID = [2, 5, 1, 0.25, 0.25, 0.5, 0.75]


def write_lst(folder, labels, image=PHOTO):
    put(folder / "a.jpg", image)
    lines = ["\t".join(map(str, [n, *label, "a.jpg"])) for n, label in enumerate(labels)]
    return put(folder / "a.lst", "\n".join(lines))


@pytest.fixture(params=["rec", "lst"])
def stored(request, tmp_path):
    def write(*labels):
        if request.param == "lst":
            return write_lst(tmp_path, labels)
        return write_rec(tmp_path / "a.rec", [PHOTO] * len(labels), labels)

    return write


@pytest.mark.parametrize("name", ["basic", "extra", "pixel"])
@pytest.mark.parametrize("kind", ["rec", "lst"])
def test_the_golden_files_give_gluoncvs_boxes(name, kind):
    options = {"root": DET / "images"} if kind == "lst" else {}
    source = rf.open(DET / f"{name}.{kind}", normalized=name != "pixel", **options)
    assert len(source) == 5
    for index, (image, boxes) in enumerate(source):
        expected = np.load(DET / "expected.npz")[f"{name}.{kind}.{index}"]
        np.testing.assert_allclose(boxes.xyxy, expected[:, :4], atol=1e-4)
        np.testing.assert_array_equal(boxes.labels, expected[:, 4])
        np.testing.assert_array_equal(boxes.difficult, expected[:, 5] if name == "extra" else 0)
        assert boxes == source.targets[index] == source.read(index)[1]
        assert source.sizes[index] == image.shape[:2]


def test_the_real_rec_is_clipped_with_one_warning():
    with pytest.warns(rf.DataWarning, match="train.rec has 2 overhanging boxes clipped"):
        source = rf.open(outside("real/rec_boxes/train.rec"))
    np.testing.assert_allclose(source[0][1].xyxy, [[5, 5, 560, 438]], atol=1e-3)
    assert [len(boxes) for _, boxes in source] == [1] * 12


@pytest.mark.parametrize(("name", "normalized"), [("pixel", True), ("basic", False)])
def test_the_wrong_unit_is_refused_on_opening(name, normalized):
    for labels in ("auto", "boxes"):
        with pytest.raises(rf.FormatError, match=f"Pass normalized={not normalized}"):
            rf.open(DET / f"{name}.rec", normalized=normalized, labels=labels)


def test_normalized_is_refused_where_there_are_no_boxes():
    with pytest.raises(rf.ConfigError, match="normalized=False is for boxes"):
        rf.open(DATA / "golden/cls/png.rec", normalized=False)


def test_fillers_and_bare_headers_are_images_with_no_objects(stored):
    source = rf.open(stored([2, 5], [2, 5, *[-1] * 5], [*VALID, *[-1] * 5]))
    assert [rows(boxes) for _, boxes in source] == [[], [], [[1, 12, 8, 24, 24]]]


def test_many_boxes_are_read_past_the_head_of_a_record(stored):
    assert len(rf.open(stored(VALID + VALID[2:] * 499)).targets[0]) == 500


@pytest.mark.parametrize(
    ("label", "reason"),
    [
        (VALID[:-1], "6 labels that are not a header's width.*labels='vector'"),
        ([2, 5, 1.5, *VALID[3:]], "box 1: its class is 1.5"),
        ([*VALID, 2, *VALID[3:]], "box 2: its class is 2, but `classes` names 2"),
        ([2, 5, 1, 10, 10, 20, 20], "pass normalized=False"),
    ],
)
def test_a_bad_label_spoils_only_its_own_sample(stored, label, reason):
    source = rf.open(stored(VALID, label, VALID), classes=["cat", "dog"])
    assert rows(source[2][1]) == [[1, 12, 8, 24, 24]]
    with pytest.raises(rf.SampleError, match=reason):
        source[1]


def test_a_repair_that_opening_did_not_see_warns_once_when_it_is_met(stored):
    labels = [VALID] * 600
    labels[1] = labels[3] = [*VALID, 0, 0.5, 0.5, 1.5, 1, 0, 0.5, 0.5, 0.5, 1]
    source = rf.open(stored(*labels)).subset(range(4))
    with pytest.warns(rf.DataWarning, match="sample 1 .*box 2.* It is clipped") as heard:
        (batch,) = rf.Loader(source, batch_size=4, workers=0)
    assert len(heard) == 1
    assert rows(batch.targets[3]) == [[1, 12, 8, 24, 24], [0, 24, 16, 48, 32]]
    assert issues(source)[:2] == [(1, "clipped", "box 2"), (1, "dropped", "box 3")]


def test_a_checker_can_go_on_past_bad_lines(tmp_path):
    path = write_lst(tmp_path, [[0], ["x"], [1], []])
    with tolerant():
        source = rf.open(path)
    assert list(source.targets) == [0, 1]
    assert [issue.place for issue in source._issues] == ["line 2", "line 4"]
    assert source._location(1).line == (str(path), 3)


def test_one_missing_label_does_not_turn_classes_into_floats(tmp_path):
    source = rf.open(write_lst(tmp_path, [[0], ["nan"], [1]]))
    assert type(source.targets[2]) is int
    with pytest.raises(rf.SampleError, match="line 2 .*nan.*labels='float'"):
        source[1]


def annotated(folder, form, image, box, size, **options):
    """A source of one image, whose annotation has this box and this (width, height)."""
    left, top, right, bottom = box
    fractions = np.divide(box, size * 2)
    if form == "voc":
        voc(folder, a=xml(("cat", *np.add(box, 1)), size=size))
        put(folder / "JPEGImages/a.jpg", image)
    elif form == "coco":
        coco(
            folder,
            instances((1, 3, [left, top, right - left, bottom - top]), images=[1], size=size),
        )
        put(folder / "1.jpg", image)
    elif form == "yolo":
        numbers = [*(fractions[:2] + fractions[2:]) / 2, *(fractions[2:] - fractions[:2])]
        put(yolo(folder, "a", text=" ".join(map(str, [0, *numbers]))) / "a.jpg", image)
    else:
        folder = write_lst(folder, [[4, 5, *size, 0, *fractions]], image)
    return rf.open(folder, **options)


def shown(source):
    """The image, after checking that the box is on its patch, and the warnings."""
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        image, boxes = source[0]
        assert (source.targets[0], source.sizes[0]) == (boxes, image.shape[:2])
    np.testing.assert_allclose(boxes.xyxy, [patch_in(image)], atol=1e-4)
    return image, " ".join(str(warning.message) for warning in heard)


@pytest.mark.parametrize("form", ["voc", "coco", "yolo", "lst"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_annotation_of_the_upright_picture_turns_it(tmp_path, form, orientation):
    image = photo(orientation, "PNG" if orientation % 2 else "JPEG")
    expected = upright(io.BytesIO(image))
    arguments = tmp_path, form, image, patch_in(expected), expected.shape[1::-1]
    pixels, heard = shown(annotated(*arguments))
    np.testing.assert_array_equal(pixels, expected)
    is_guess = orientation in (2, 3, 4) and form != "yolo"
    assert "does not tell which picture" in heard if is_guess else not heard
    assert not shown(annotated(*arguments, exif=True))[1]
    if orientation >= 5 and form != "yolo":
        pixels, heard = shown(annotated(*arguments, exif=False))
        assert patch_in(pixels) == list(PATCH)
        assert "exif=False shows it as stored" in heard


@pytest.mark.parametrize("form", ["voc", "coco", "lst"])
@pytest.mark.parametrize("orientation", range(5, 9))
def test_an_annotation_of_the_stored_picture_leaves_it(tmp_path, form, orientation):
    arguments = tmp_path, form, photo(orientation), PATCH, (WIDTH, HEIGHT)
    pixels, heard = shown(annotated(*arguments))
    assert patch_in(pixels) == list(PATCH)
    assert not heard
    pixels, heard = shown(annotated(*arguments, exif=True))
    assert (pixels.shape, heard) == ((WIDTH, HEIGHT, 3), "")


def test_boxes_that_fit_only_the_upright_picture_turn_it():
    source = rf.Images([photo(8)], [rf.Boxes([[4, 24, 12, 40]], [0])])
    assert shown(source)[0].shape == (WIDTH, HEIGHT, 3)


def test_the_awkward_photo_has_its_box_on_the_red_patch():
    source = rf.open(DATA / "awkward/03_exif_boxes/instances.json")
    (batch,) = rf.Loader(source, batch_size=1, dtype="uint8", layout="NHWC")
    expected = np.load(DATA / "awkward/expected.npz")["c03"]
    np.testing.assert_allclose(batch.images[0], expected, atol=3)
    assert rows(batch.targets[0]) == [[0, 8, 32, 24, 40]]
    with pytest.warns(rf.DataWarning, match="upright picture.* 48 wide by 32 high"):
        rf.open(DATA / "awkward/03_exif_boxes", exif=False)[0]


def test_a_packed_copy_shows_the_same_picture_and_boxes(tmp_path):
    for name in ("03_exif_boxes", "13_coco"):
        source = rf.open(DATA / "awkward" / name)
        rf.pack(source, tmp_path / f"{name}.rec")
        for (image, boxes), copy in zip(source, rf.open(tmp_path / f"{name}.rec"), strict=True):
            np.testing.assert_array_equal(copy[0], image)
            assert copy[1] == boxes


def test_a_turned_photo_keeps_its_boxes_through_a_users_read_and_the_writer(tmp_path):
    source = annotated(tmp_path, "coco", photo(8), [4, 24, 12, 40], (HEIGHT, WIDTH))

    class Wrapper(rf.Source):
        def __len__(self):
            return 1

        def read(self, index):
            return source.read(index)

    with rf.RecordWriter(tmp_path / "a.rec") as writer:
        writer.write(*source.read(0))
    for copy in (Wrapper(), rf.open(tmp_path / "a.rec")):
        pixels, heard = shown(copy)
        assert (pixels.shape, heard) == ((WIDTH, HEIGHT, 3), "")


def test_images_takes_boxes_and_never_hands_on_its_own_arrays():
    given = [rf.Boxes([[1, 2, 3, 4]], [1], crowd=[True]), rf.Boxes([], [])]
    source = rf.Images([PHOTO] * 2, given)
    source[0][1].xyxy[:] = 0
    assert list(source.targets) == given
    with pytest.warns(rf.DataWarning, match=r"1 overhanging box clipped.*targets\[1\]\[1\]"):
        source = rf.Images([PHOTO] * 2, [given[0], rf.Boxes([[1, 1, 2, 2], [0, 0, 99, 9]], [0, 0])])
    assert source[1][1].xyxy[1].tolist() == [0, 0, 48, 9]
    with pytest.raises(rf.ConfigError, match=r"targets\[1\] is a int, but other targets are Boxes"):
        rf.Images([PHOTO] * 2, [given[0], 3])
    with pytest.raises(rf.ConfigError, match=r"targets\[0\] has the label 1"):
        rf.Images([PHOTO] * 2, given, classes=["cat"])


@pytest.fixture
def sets(tmp_path):
    voc(tmp_path / "voc", a=xml(("owl", 1, 1, 9, 9)), b=xml(("cat", 1, 1, 9, 9)))
    put(tmp_path / "voc/ImageSets/Main/train.txt", "b")
    coco(tmp_path / "coco", instances((2, 7, [0, 0, 8, 8])))
    put(yolo(tmp_path / "yolo", "images/val/a") / "data.yaml", "val: images/val\nnames: [owl, bat]")
    return [tmp_path / name for name in ("voc", "coco", "yolo")]


def test_sets_of_any_form_join_by_their_class_names(sets):
    source = rf.open(sets)
    names = [[source.classes[label] for label in boxes.labels] for _, boxes in source]
    assert names == [["owl"], ["cat"], [], ["dog"], ["bat"]]
    with pytest.raises(rf.FormatError, match="has 'boxes' but .* has 'class'"):
        rf.open([sets[0], DATA / "golden/cls/png.rec"])


def test_joined_coco_files_keep_their_ids(tmp_path):
    first = coco(tmp_path, instances(), "a.json")
    second = coco(tmp_path, instances(images=[8], categories=[(4, "cat"), (9, "owl")]), "b.json")
    source = rf.open([first, second])
    assert (source.classes, source.category_ids) == (["cat", "dog", "owl"], [None, 7, 9])
    assert source.image_ids == [1, 2, 8]


def test_worker_processes_give_the_same_boxes(sets):
    source = rf.open(sets)
    with rf.Loader(source, [lambda image: image], batch_size=5, workers=1) as loader:
        assert next(iter(loader)).targets == list(source.targets)


@pytest.mark.parametrize(
    "name",
    ["voc/Annotations/a.xml", "coco/instances.json", "yolo/data.yaml", "yolo/labels/val/a.txt"],
)
@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_a_damaged_annotation_gives_sound_boxes_or_one_of_our_errors(sets, tmp_path, name):
    rng, path = random.Random(0), tmp_path / name
    tokens = re.findall(rb"[\w.]+|\W", path.read_bytes())
    odd = b"-1 0 1e99 0.5 null true [] {} [[]] \0 \xff \\ud800 &#0; *a ../ / : 99999999999999999999"
    outcomes = set()
    for _ in range(120):
        damaged = list(tokens)
        for _ in range(rng.randint(1, 2)):
            damaged[rng.randrange(len(tokens))] = rng.choice([b"", *odd.split(), *tokens[::9]])
        path.write_bytes(b"".join(damaged))
        try:
            for image, boxes in rf.open(tmp_path / name.partition("/")[0]):
                assert (boxes.xyxy[:, :2] >= 0).all()
                assert (boxes.xyxy[:, :2] < boxes.xyxy[:, 2:]).all()
                assert (boxes.xyxy[:, 2:] <= image.shape[1::-1]).all()
            outcomes.add("read")
        except rf.RecfeedError as error:
            outcomes.add("refused" if str(error).isprintable() else "unprintable")
    assert outcomes == {"read", "refused"}


def command(*arguments):
    result = CliRunner().invoke(recfeed, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_each_set_and_split_has_a_seek_file_of_its_own(sets, tmp_path):
    command("index", *sets)
    command("index", sets[0], "--split", "train")
    written = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.seek"))
    assert written == [
        "coco/instances.json.seek",
        "voc.voc-train.seek",
        "voc.voc.seek",
        "yolo/data.yaml.seek",
    ]
    for source in (*map(rf.open, sets), rf.VOC(sets[0], split="train")):
        assert "with its .seek file" in repr(source)
        assert patch_in(source[0][0]) == list(PATCH)


def test_info_counts_the_boxes(sets):
    facts = json.loads(command("info", DATA / "awkward/13_coco", "--json"))
    assert (facts["parts"][0]["format"], facts["labels"]) == ("COCO", "boxes")
    counts = {"count": 4, "crowd": 2, "samples_with_none": 1, "by_class": {"tile": 3, "disc": 1}}
    assert counts.items() <= facts["boxes"].items()
    assert json.loads(command("info", DET / "basic.rec", "--json"))["boxes"]["count"] == 12
    text = command("info", sets[0], "--split", "train")
    assert "train, of train" in text
    assert "cat: 1" in text


def test_a_palette_mask_keeps_its_indices_through_any_step():
    path, expected = DATA / "awkward/06_palette_mask.png", np.load(DATA / "awkward/expected.npz")
    source = rf.Images([path.name], masks=[path.name], root=path.parent)
    image, mask = source[0]
    np.testing.assert_array_equal(image, expected["c06_rgb"])
    np.testing.assert_array_equal(mask.array, expected["c06_index"])
    steps = [T.Resize((71, 53)), T.RandomRotation(40, interpolation="bilinear")]
    (batch,) = rf.Loader(source, steps, batch_size=1)
    assert batch.targets.shape == (1, 71, 53)
    assert set(np.unique(batch.targets)) == {0, 3, 17, 255}


def two_bit_png(values):
    packed = values.reshape(HEIGHT, -1, 4) @ [64, 16, 4, 1]
    chunks = {
        b"IHDR": struct.pack(">IIB4x", WIDTH, HEIGHT, 2),
        b"IDAT": zlib.compress(np.pad(packed, [(0, 0), (1, 0)]).astype(np.uint8).tobytes()),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
        for name, data in chunks.items()
    )


def test_a_mask_of_any_depth_is_read_as_it_is():
    values = np.random.default_rng(0).integers(4, size=(HEIGHT, WIDTH, 1), dtype=np.uint8)
    cases = [
        (encode(values, "PNG"), values),
        (encode(values.repeat(3, 2), "BMP"), values),
        (encode(values > 1, "PNG"), values > 1),
        (encode(values * np.uint16(20000), "PNG"), values * np.uint16(20000)),
        (two_bit_png(values), values),
        (values[..., 0], values),
    ]
    source = rf.Images([PHOTO] * len(cases), masks=[mask for mask, _ in cases])
    for mask, (_, expected) in zip(source.targets, cases, strict=True):
        np.testing.assert_array_equal(mask.array, expected[..., 0])
    assert rf.Images([PHOTO], [rf.Mask(values, fill=7)])[0][1].fill == 7


@pytest.mark.parametrize("exif", ["auto", True, False])
@pytest.mark.parametrize("is_upright", [True, False])
@pytest.mark.parametrize("orientation", [5, 6, 8])
@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
def test_a_mask_stays_on_a_photo_with_an_orientation(orientation, is_upright, exif):
    image = photo(orientation)
    values = upright(io.BytesIO(image)) if is_upright else np.asarray(Image.open(io.BytesIO(image)))
    source = rf.Images([image], masks=[encode(values[..., :1], "PNG")], exif=exif)
    pixels, mask = source[0]
    np.testing.assert_array_equal(mask.array, pixels[..., 0])
    assert (source.sizes[0] == (WIDTH, HEIGHT)) == (is_upright if exif == "auto" else exif)


@pytest.mark.parametrize("orientation", [2, 3, 4])
def test_a_mask_whose_size_suits_both_pictures_is_of_the_upright_one(orientation):
    image = photo(orientation)
    source = rf.Images([image], masks=[upright(io.BytesIO(image))[..., 0]])
    with pytest.warns(rf.DataWarning, match="The upright one is taken"):
        pixels, mask = source[0]
    np.testing.assert_array_equal(mask.array, pixels[..., 0])


@pytest.mark.parametrize(
    ("mask", "reason"),
    [
        ("absent.png", "its mask absent.png: it cannot be read"),
        (photo(kind="PNG", height=20), "48 wide by 20 high, but the image is 48 by 32"),
        (photo(kind="PNG")[:60], "its mask: Pillow cannot decode"),
        (encode(np.full((HEIGHT, WIDTH, 3), (128, 0, 0), np.uint8), "PNG"), "it has colours"),
    ],
    ids=["absent", "size", "cut", "colours"],
)
def test_a_bad_mask_is_its_samples_fault(mask, reason):
    with pytest.raises(rf.SampleError, match=reason):
        rf.Images([PHOTO], masks=[mask])[0]


def test_masks_are_refused_with_targets_or_in_another_number():
    with pytest.raises(rf.ConfigError, match="not both"):
        rf.Images([PHOTO], [0], masks=[PHOTO])
    with pytest.raises(rf.ConfigError, match="1 items but 2 masks"):
        rf.Images([PHOTO], masks=[PHOTO] * 2)
