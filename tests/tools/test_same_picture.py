"""What `pack` and `unpack` write needs no option to give the source's pictures and boxes."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import encode, picture, write_rec
from support.box_sets import HEIGHT, PATCH, WIDTH, patch_in, photo, put
from support.cli import command

import recfeed as rf

pytestmark = pytest.mark.filterwarnings("ignore::recfeed.DataWarning")

EXIF = {"auto": [], True: ["--exif", "apply"], False: ["--exif", "ignore"]}
WRITERS = [
    ["pack", "out.rec"],
    ["pack", "out.rec", "--encoding", "png"],
    ["pack", "out.rec", "--resize", "999"],
    ["unpack", "out"],
]


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=WRITERS, ids=" ".join)
def written(request, capsys):
    name, out, *own = request.param

    def write(path, *flags):
        command(capsys, name, path, out, *own, *flags)
        return rf.open(out)

    return write


@pytest.mark.parametrize("exif", EXIF)
def test_a_photo_is_turned_as_the_source_turned_it(written, exif):
    images = [photo(turn, kind) for turn in (1, 2, 3, 6, 7) for kind in ("JPEG", "PNG", "WEBP")]
    made = written(write_rec("in.rec", images), *EXIF[exif])
    for encoded, (got, _) in zip(images, made, strict=True):
        stored = Image.open(io.BytesIO(encoded))
        expected = np.asarray(stored if exif is False else ImageOps.exif_transpose(stored))
        assert (got.shape, patch_in(got)) == (expected.shape, patch_in(expected))


def test_ignoring_a_jpegs_rotation_loses_nothing():
    rf.pack(rf.Images([photo(6)], exif=False), "out.rec")
    assert rf.open("out.rec").read(0)[0] == photo(1)


@pytest.mark.parametrize("exif", EXIF)
@pytest.mark.parametrize("turn", [5, 6, 8])
@pytest.mark.parametrize("label", ["ours", "ours upright", "stored", "upright", "in pixels"])
def test_boxes_stay_on_the_picture_that_the_source_showed(written, exif, turn, label):
    is_upright = "upright" in label or label == "in pixels"
    shown = rf.Images([photo(turn)], exif=is_upright)[0][0]
    size, box = [*shown.shape[1::-1]], patch_in(shown)
    if "ours" in label:
        rf.pack(rf.Images([photo(turn)], [rf.Boxes([box], [0])], exif=is_upright), "in.rec")
    else:
        corners = np.divide(box, 1 if label == "in pixels" else size * 2)
        write_rec("in.rec", [photo(turn)], [[4, 5, *size, 0, *corners]])
    image, boxes = written("in.rec", *EXIF[exif], *["--pixel-boxes"] * (label == "in pixels"))[0]
    if not (is_upright if exif == "auto" else exif):
        assert (image.shape[:2], patch_in(image)) == ((HEIGHT, WIDTH), list(PATCH))
    else:
        assert image.shape[:2] == (WIDTH, HEIGHT)
    np.testing.assert_allclose(boxes.xyxy, [patch_in(image)], atol=0.01)


def test_a_value_range_and_a_background_are_in_the_pixels(written):
    levels = picture(20, 30, channels=1)
    drawing = np.zeros((20, 30, 4), np.uint8)
    drawing[5:10, :, 3] = 255
    plain = encode(picture(20, 30), "PNG")
    deep = encode(levels.astype(np.uint16) * 4, "PNG")
    write_rec("in.rec", [deep, encode(drawing, "PNG"), plain])
    made = written("in.rec", "--value-range", "0,1020", "--background", "255,200,0")
    np.testing.assert_array_equal(made[0][0], np.dstack([levels] * 3))
    np.testing.assert_array_equal(made[1][0], np.where(drawing[..., 3:], 0, [255, 200, 0]))
    assert made.read(2)[0] == plain


def test_a_dark_image_of_a_16_bit_set_stays_dark(written):
    levels = picture(20, 30, channels=1).astype(np.uint16)
    write_rec("in.rec", [encode(levels * scale, "PNG") for scale in (255, 253, 9)])
    np.testing.assert_array_equal(written("in.rec")[2][0][..., 0], levels[..., 0] * 9 >> 8)


def test_resizing_keeps_the_colours_under_transparent_pixels():
    pixels = picture(40, 60, channels=4)
    pixels[:20, :, 3] = 0
    rf.pack(rf.Images([encode(pixels, "PNG")]), "out.rec", resize=20)
    got = rf.open("out.rec", mode="RGBA")[0][0]
    for bands in (slice(3), 3):
        expected = Image.fromarray(pixels[..., bands]).resize((30, 20), Image.BILINEAR)
        np.testing.assert_array_equal(got[..., bands], expected)


def test_the_list_of_an_unpacked_set_names_each_image_whatever_its_class(capsys):
    names = [" cat", "cat", "cat ", "Cat", '"cat"', "a,b", "a;b", "a\tb", "#c", "a\\b", "é"]
    images = [encode(picture(8, 8, seed)) for seed in range(len(names))]
    rf.pack(rf.Images(images, range(len(names)), classes=names), "in.rec")
    command(capsys, "unpack", "in.rec", "out")
    source = rf.open("out")
    assert list(map(source.read, range(len(names)))) == [(data, n) for n, data in enumerate(images)]


def test_a_set_with_no_labels_goes_through_every_command(tmp_path, capsys):
    for number in range(3):
        put(tmp_path / f"photos/{number}.jpg", encode(picture(8, 8, number)))
    command(capsys, "pack", "photos", "out.rec")
    command(capsys, "unpack", "out.rec", "out")
    assert len(list(tmp_path.glob("out/images/*.jpg"))) == 3
    for path in ("photos", "out.rec", "out"):
        assert (list(rf.open(path).targets), rf.open(path).classes) == ([-1] * 3, None)
        info, check = command(capsys, "info", path), command(capsys, "check", path)
        assert (info["labels"], check["labels"], check["classes"]) == (None, None, [])
        assert check["problems"] == []
        assert command(capsys, "preview", path)["indices"] == [0, 1, 2]


def test_repair_keeps_images_that_only_need_an_option(capsys):
    levels = picture(20, 30, channels=1)
    drawing = np.zeros((20, 30, 4), np.uint8)
    drawing[5:10, :, 3] = 255
    pages = {"save_all": True, "append_images": [Image.new("L", (30, 20))]}
    images = [photo(), encode(levels.astype(np.uint16) * 4, "PNG"), encode(drawing, "PNG")]
    images += [encode(levels.astype(np.float32), "TIFF"), encode(levels, "TIFF", **pages)]
    done = command(capsys, "repair", write_rec("in.rec", [*images, b"no image"]), "out.rec")
    assert (done["kept"], [note["key"] for note in done["lost"]]) == (5, [5])
