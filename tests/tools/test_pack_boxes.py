"""Boxes stay on their objects through `pack`, for recfeed and for the real GluonCV."""

import json

import numpy as np
import pytest
from PIL import Image
from support import AWKWARD, DATA, GOLDEN, decode, encode, jpegs, write_rec
from support.cli import command
from support.real_mxnet import with_mxnet
from support.rec_reader import records

import recfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore:.*(clipped|dropped):recfeed.DataWarning")

# How Pillow's own table undoes each orientation, backwards.
STORED_BY = {
    2: Image.FLIP_LEFT_RIGHT,
    3: Image.ROTATE_180,
    4: Image.FLIP_TOP_BOTTOM,
    5: Image.TRANSPOSE,
    6: Image.ROTATE_90,
    7: Image.TRANSVERSE,
    8: Image.ROTATE_270,
}
PATCH = [8, 16, 24, 48]  # in an upright picture 64 wide and 96 high
DETECTION_SETS = ["awkward/12_voc", "awkward/13_coco/instances.json", "golden/det/voc/VOC2007"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out" / "set.rec"


def photo(orientation):
    upright = Image.new("RGB", (64, 96))
    upright.paste((255, 255, 255), PATCH)
    tags = Image.Exif()
    tags[0x0112] = orientation
    stored = upright.transpose(STORED_BY[orientation]) if orientation > 1 else upright
    return encode(np.asarray(stored), exif=tags.tobytes(), quality=95)


def assert_on_the_patch(image, xyxy):
    rows, columns = np.nonzero(image[..., 0] > 127)
    found = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    np.testing.assert_allclose(xyxy, [found], atol=0.01)


def assert_right_without_exif(record):
    """As MXNet reads it."""
    image, start = decode(record.image), int(record.label[0])
    size = [*image.shape[1::-1]] * 2
    assert_on_the_patch(image, [np.multiply(record.label[start + 1 : start + 5], size)])


@pytest.mark.parametrize("path", DETECTION_SETS)
def test_boxes_their_flags_and_their_names_come_back(out, path):
    source = rf.open(DATA / path)
    rf.pack(source, out)
    packed = rf.open(out)
    assert packed.classes == source.classes
    assert [packed.read(i) for i in range(3)] == [source.read(i) for i in range(3)]
    assert list(packed.targets) == list(source.targets)


def test_coco_keeps_its_image_ids_as_keys(out):
    rf.pack(AWKWARD / "13_coco/instances.json", out)
    assert rf.open(out).names == ["5", "9", "700"]


def test_a_yolo_set_is_packed(out, tmp_path):
    for folder, name, data in (("images", "a.jpg", photo(1)), ("labels", "a.txt", None)):
        (tmp_path / folder / "train").mkdir(parents=True)
        text = f"1 {16 / 64} {32 / 96} {16 / 64} {32 / 96}\n".encode()
        (tmp_path / folder / "train" / name).write_bytes(data or text)
    (tmp_path / "data.yaml").write_text("train: images/train\nnames: [dot, patch]\n")
    rf.pack(tmp_path / "data.yaml", out)
    image, boxes = rf.open(out)[0]
    assert_on_the_patch(image, boxes.xyxy)
    assert rf.open(out).classes[boxes.labels[0]] == "patch"


def test_the_exif_photo_keeps_its_bytes_and_comes_back_upright(out):
    rf.pack(AWKWARD / "03_exif_boxes/instances.json", out)
    image, boxes = rf.open(out)[0]
    assert records(out)[0].image == (AWKWARD / "03_exif_boxes/photo.jpg").read_bytes()
    np.testing.assert_allclose(image, np.load(AWKWARD / "expected.npz")["c03"], atol=3, rtol=0)
    assert boxes.xyxy.tolist() == [[8, 32, 24, 40]]


@pytest.mark.parametrize("resize", [None, 32])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_follow_every_orientation(out, orientation, resize):
    source = rf.Images([photo(orientation)], [rf.Boxes([PATCH], [0])], exif=True)
    rf.pack(source, out, resize=resize)
    assert_right_without_exif(records(out)[0])
    rf.pack(out, again := out.with_name("again.rec"), resize=16)
    assert_right_without_exif(records(again)[0])
    for exif in ("auto", True, False):
        image, boxes = rf.open(out, exif=exif)[0]
        assert_on_the_patch(image, boxes.xyxy)
        assert exif is False or image.shape[0] > image.shape[1]


@pytest.mark.filterwarnings(
    "ignore:.*exif:recfeed.DataWarning", "ignore:.*EXIF:recfeed.DataWarning"
)
@pytest.mark.parametrize("resize", [None, 32])
@pytest.mark.parametrize("exif", ["auto", True, False])
@pytest.mark.parametrize(
    "label",
    [
        [4, 6, 64, 96, 0, 8 / 64, 16 / 96, 24 / 64, 48 / 96, 0.25],
        [4, 6, 96, 64, 0, 16 / 96, 40 / 64, 48 / 96, 56 / 64, 0.25],
    ],
    ids=["of the upright picture", "of the stored one"],
)
def test_another_packers_label_stays_right_and_keeps_its_columns(
    tmp_path, out, label, exif, resize
):
    source = rf.open(write_rec(tmp_path / "given.rec", [photo(6)], [label]), exif=exif)
    rf.pack(source, out, resize=resize)
    (record,) = records(out)
    assert_right_without_exif(record)
    assert record.label[2:4] == list(decode(record.image).shape[1::-1])
    assert record.label[-1] == 0.25
    image, boxes = rf.open(out)[0]
    assert_on_the_patch(image, boxes.xyxy)
    assert (image.shape[0] > image.shape[1]) == (source.sizes[0] == (96, 64))


def test_boxes_in_pixels_stay_in_pixels_and_are_scaled(out, capsys):
    given = GOLDEN / "det/pixel.lst", out, "--root", GOLDEN / "det/images", "--pixel-boxes"
    command(capsys, "pack", *given)
    assert out.read_bytes() == (GOLDEN / "det/pixel.rec").read_bytes()
    before = list(rf.open(out))
    command(capsys, "pack", *given, "--resize", 20, "--overwrite")
    for (image, boxes), (small, scaled) in zip(before, rf.open(out), strict=True):
        factors = np.divide(small.shape[1::-1], image.shape[1::-1])
        np.testing.assert_allclose(scaled.xyxy, boxes.xyxy * np.tile(factors, 2), atol=1e-4)
    assert rf.open(out, labels="vector").targets[0][:2].tolist() == [2, 5]
    command(capsys, "index", out)


def test_a_writer_takes_boxes(tmp_path):
    targets = [
        rf.Boxes([[1.25, 2, 30.1, 40], [0, 0, 56, 7]], [3, 0], [True, False], [False, True]),
        rf.Boxes([], []),
    ]
    path = write_rec(tmp_path / "set.rec", jpegs(2), targets)
    assert list(rf.open(path).targets) == targets
    assert records(path)[1].label == [6, 7, 56, 40, 0x726601, 1, *[-1] * 7]
    with pytest.raises(rf.ConfigError, match="boxes need the image's size"):
        write_rec(path, [b"junk"], targets)
    targets[0].scores = np.ones(2)
    with pytest.raises(rf.ConfigError, match="the field 'scores'"):
        write_rec(path, jpegs(1), targets)


def test_what_a_source_reads_can_be_written_or_packed_by_ones_own_code(out):
    given = rf.Images([photo(6)], [rf.Boxes([PATCH], [0])], exif=True)

    class Own(rf.Source):
        __len__ = given.__len__
        read = given.read

    rf.pack(Own(), out)
    encoded, boxes = given.read(0)
    written = write_rec(out.with_name("written.rec"), [encoded], [boxes])
    assert written.read_bytes() == out.read_bytes()
    assert_right_without_exif(records(out)[0])


def test_a_detection_label_of_version_1_is_read():
    source = rf.open(DATA / "formats/version1-boxes.rec")
    image, boxes = source[0]
    assert image.shape == (96, 64, 3)
    assert boxes == rf.Boxes([PATCH, [0, 0, 5, 5]], [1, 0], [True, False], [False, True])


READER = """
import json, sys
import gluoncv, mxnet as mx
found = {}
for path in sys.argv[2:]:
    items = gluoncv.data.RecordFileDetection(path)
    found[path] = [(image.asnumpy().tolist(), label.tolist()) for image, label in items]
assert next(mx.image.ImageDetIter(1, (3, 8, 8), path_imgrec=sys.argv[2])).label[0].shape[2] == 7
classes = mx.io.ImageRecordIter(path_imgrec=sys.argv[1], data_shape=(3, 32, 32), batch_size=10)
found["labels"] = next(classes).label[0].asnumpy().tolist()
found["indexed"] = [label for _, label in mx.gluon.data.vision.ImageRecordDataset(sys.argv[1])]
print(json.dumps(found))
"""


def test_the_real_mxnet_and_gluoncv_read_what_pack_writes(tmp_path):
    classes = tmp_path / "classes.rec"
    rf.pack(GOLDEN / "images", classes, resize=33, shuffle=True)
    sources = {str(tmp_path / f"{n}.rec"): rf.open(DATA / p) for n, p in enumerate(DETECTION_SETS)}
    for path, source in sources.items():
        rf.pack(source, path)
    turned = str(tmp_path / "turned.rec")
    rf.pack(rf.Images([photo(6)], [rf.Boxes([PATCH], [0])], exif=True), turned)

    found = json.loads(with_mxnet(READER, classes, turned, *sources))
    assert found["labels"] == found["indexed"] == list(rf.open(classes).targets)
    image, label = map(np.array, found[turned][0])
    assert_on_the_patch(image, label[:, :4])
    for path, source in sources.items():
        for (got, label), (image, boxes) in zip(found[path], source, strict=True):
            np.testing.assert_allclose(got, image, atol=2, rtol=0)
            rows = np.array(label)[np.array(label)[:, 4] >= 0]
            expected = np.column_stack([boxes.xyxy, boxes.labels, boxes.difficult, boxes.crowd])
            np.testing.assert_allclose(rows, expected, atol=1e-4)
