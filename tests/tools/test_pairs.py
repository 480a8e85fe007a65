"""The tools on images with masks, and on pairs of images."""

import numpy as np
import pytest
from PIL import Image
from support import DATA, picture
from support.cli import command
from support.pairs import COUNT, SCALE, enlarged, labels_of, loaded, save, with_masks, with_targets

import recfeed as rf
from recfeed import transforms as T

CLASSES = ["road", "car", "tree", "sky"]


@pytest.fixture(autouse=True)
def in_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_info_gives_each_classes_share_of_the_pixels(tmp_path, capsys):
    _, masks = with_masks(tmp_path)
    options = ["--masks", "masks/*.png", "--remap", "0:1,1:0,2:0", "--classes", "road,car"]
    facts = command(capsys, "info", "images/*.png", *options)
    shares = {
        own["name"] or own["value"]: own["share"] for own in facts["examined"]["class_shares"]
    }
    parts = {"car": [0], "road": [1, 2], 255: [3]}
    assert shares == pytest.approx(
        {name: np.isin(masks, own).mean() for name, own in parts.items()}
    )
    assert (facts["samples"], facts["labels"]) == (COUNT, "mask")


def test_info_gives_depth_bands_and_scale(tmp_path, capsys):
    save(tmp_path / "LR/a.png", np.full((4, 5), 900, np.uint16))
    save(tmp_path / "HR/a.png", np.full((8, 10), 900, np.uint16))
    seen = command(capsys, "info", "LR", "--targets", "HR", "--mode", "stored")["examined"]
    assert seen["values"] == [{"dtype": "uint16", "bands": 1, "samples": 1}]
    assert seen["target_scales"] == [2]


def test_check_finds_masks_of_another_size_and_values_outside_the_classes(tmp_path):
    with_masks(tmp_path)
    save(tmp_path / "masks/1.png", np.ones((40, 57), np.uint8))
    save(tmp_path / "masks/3.png", np.full((40, 56), 9, np.uint8))
    report = rf.check("images", masks="masks", classes=CLASSES)
    assert [(p.index, p.kind) for p in report.problems] == [(1, "label"), (3, "odd_label")]
    assert "57 wide" in report.problems[0].reason
    assert "class 9" in report.problems[1].reason


def test_check_reads_a_second_image_to_its_end(tmp_path):
    with_targets(tmp_path)
    path = tmp_path / "HR/2.png"
    path.write_bytes(path.read_bytes()[:-60])
    report = rf.check("LR", targets="HR")
    assert [(p.index, p.kind) for p in report.problems] == [(2, "label")]
    assert report.as_dict()["labels"] == "image"
    assert "HR/2.png" in report.html()


def test_preview_draws_the_second_image(tmp_path):
    save(tmp_path / "LR/a.png", np.full((8, 8, 3), (200, 0, 0), np.uint8))
    save(tmp_path / "HR/a.png", np.full((8, 8, 3), (0, 0, 200), np.uint8))
    steps = [T.RandomCrop(4), T.Normalize(0.5, 0.25)]
    sheet = np.asarray(rf.preview(rf.Paired("LR", targets="HR"), steps, size=64))
    for colour in (200, 0, 0), (0, 0, 200):
        assert (sheet == colour).all(2).sum() == 2 * 64 * 64


def test_index_saves_the_tables_of_both_images(tmp_path, capsys):
    with_targets(tmp_path, (400, 300), 2, 2)
    steps = [T.RandomCrop(16)]

    def run():
        source = rf.Paired("LR", targets="HR")
        with rf.Loader(source, steps, batch_size=2, seed=0, dtype="uint8") as loader:
            (batch,) = loader
            return batch[1].tolist(), loader.stats()["without_table"]

    expected, built = run()
    files = command(capsys, "index", "LR", "--targets", "HR")["files"]
    assert [file["tables"] for file in files] == [2, 2]
    assert (built, run()) == (2, (expected, 0))


@pytest.mark.parametrize("fill", [255, -100])
def test_packed_masks_are_the_sources(tmp_path, capsys, fill):
    with_masks(tmp_path)
    remap = {0: 2, 1: 1, 2: 0}
    source = rf.Paired("images", masks="masks", remap=remap, mask_fill=fill, classes=CLASSES)
    packed = rf.open(rf.pack(source, "set.rec", shards=2).paths)
    command(capsys, "unpack", "set-*.rec", "unpacked")
    steps = [T.RandomCrop(48, pad_if_needed=True)]
    for stored in packed, rf.open("unpacked"):
        assert (stored.classes, stored.fields) == (CLASSES, source.fields)
        assert np.array_equal(stored.targets[4], source.targets[4])
        got = loaded(stored, steps, in_python=COUNT * (fill < 0))
        assert all(map(np.array_equal, got, loaded(source, steps)))
        assert got[1].dtype == np.int64
        assert rf.check(stored).problems == []
    with pytest.raises(rf.ConfigError, match="another order"):
        rf.open("set-*.rec", classes=CLASSES[::-1])


@pytest.mark.parametrize("exif", ["auto", True, False])
@pytest.mark.parametrize("is_upright", [False, True])
@pytest.mark.parametrize("resize", [None, 20])
@pytest.mark.filterwarnings("ignore:.*EXIF")
def test_a_packed_mask_stays_on_a_rotated_photo(tmp_path, exif, is_upright, resize):
    image, tags = enlarged(picture(5, 7), 8), Image.Exif()
    tags[0x0112] = 6
    save(tmp_path / "images/a.png", image, exif=tags)
    save(tmp_path / "masks/a.png", np.rot90(labels_of(image), -is_upright))
    source = rf.Paired("images", masks="masks", exif=exif)
    pixels, mask = rf.open(rf.pack(source, "set.rec", resize=resize).paths)[0]
    step = 8 if resize is None else 4
    middles = (slice(step // 2, None, step),) * 2
    assert np.array_equal(pixels[middles], source[0][0][4::8, 4::8])
    assert np.array_equal(mask.array[middles], labels_of(pixels[middles]))


def test_masks_of_floats_are_packed_whole_and_those_with_channels_are_refused(tmp_path):
    with_masks(tmp_path)
    depth = np.random.default_rng(0).random((40, 56), np.float32)
    rf.pack(rf.Images(["images/0.png"], masks=[depth]), "depth.rec")
    assert np.array_equal(loaded(rf.open("depth.rec"), in_python=1)[1][0], depth)
    with pytest.raises(rf.SampleError, match="only height x width"):
        rf.pack(rf.Images(["images/0.png"], masks=[np.dstack([depth] * 2)]), "two.rec")


def test_packed_pairs_are_the_sources(tmp_path, capsys):
    images, targets = with_targets(tmp_path)
    command(capsys, "pack", "LR", "set.rec", "--targets", "HR")
    command(capsys, "unpack", "set.rec", "unpacked")
    assert (tmp_path / "unpacked/targets/1.png").read_bytes() == (
        tmp_path / "HR/1.png"
    ).read_bytes()
    for path in "set.rec", "unpacked":
        assert all(map(np.array_equal, loaded(rf.open(path)), (images, targets)))
    assert command(capsys, "info", "set.rec")["examined"]["target_scales"] == [SCALE]
    with pytest.raises(rf.ConfigError, match="resize"):
        rf.pack("set.rec", "small.rec", resize=8)


def test_a_stored_set_of_masks_opens():
    image, mask = rf.open(DATA / "formats" / "masks.rec")[0]
    assert (image.tolist(), mask.array.tolist(), mask.fill) == ([[[9] * 3] * 2], [[3, 7]], 7)
