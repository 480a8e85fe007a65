"""A `.seek` file is used when it fits, and is reported and ignored when it does not."""

import itertools
import os
import shutil
import struct
import warnings

import numpy as np
import pytest
from support import DATA, GOLDEN, decode, encode, jpegs, picture, write_rec
from support.files import contents, crc32c, flip, offsets_of, overwrite
from support.jpeg_regions import scan_start
from support.sources import failed, write_seek

import recfeed as rf
from recfeed import transforms as T

# Written by recfeed 0.1: grey, 4:4:4, 4:2:2 and 4:2:0 JPEGs, one with restart markers, and a PNG.
VERSION_1 = DATA / "formats" / "version1.rec"
IMAGES = jpegs(20, 24, 150)


def epoch(source):
    """The images, and how many of them the core had to learn a table for."""
    with rf.Loader(source, batch_size=1, dtype="uint8", layout="NHWC", workers=0) as loader:
        return [images[0] for images, _ in loader], loader.stats()["without_table"]


def assert_loads(source, encoded, learning):
    images, without_table = epoch(source)
    for image, original in zip(images, encoded, strict=True):
        np.testing.assert_array_equal(image, decode(original))
    assert without_table == learning


def entries(path):
    data = path.read_bytes()
    magic, version, zero, count = struct.unpack_from("<8sIIQ", data)
    assert (magic, version, zero) == (b"RFSEEK\r\n", 1, 0)
    bounds = struct.unpack_from(f"<{count + 1}Q", data, 24)
    assert (bounds[0], bounds[-1]) == (32 + 8 * count, len(data))
    return [data[start:stop] for start, stop in itertools.pairwise(bounds)]


@pytest.fixture
def path(tmp_path):
    path = write_rec(tmp_path / "train.rec", IMAGES)
    write_seek(rf.open(path))
    return path


def test_a_version_1_file_is_still_used_and_is_still_what_is_written(kernels, tmp_path):
    source = rf.open(VERSION_1)
    assert source.targets == list(range(6))
    assert_loads(source, [source.read(i)[0] for i in range(6)], learning=0)
    made = write_seek(rf.open(shutil.copy(VERSION_1, tmp_path)))
    assert (made.tables, made.checksum_only, made.errors) == (5, 1, [])
    assert (tmp_path / "version1.seek").read_bytes() == VERSION_1.with_suffix(".seek").read_bytes()


def test_a_version_2_file_is_still_used_and_is_still_what_is_written(kernels, tmp_path):
    path = VERSION_1.with_stem("version2")  # one PNG of 400 x 330
    source = rf.open(path)
    expected = decode(source.read(0)[0])
    options = {"fields": ["image", "crop_top_left"], "dtype": "uint8", "layout": "NHWC"}
    with rf.Loader(source, [T.RandomCrop(20)], batch_size=1, **options) as loader:
        for _ in range(20):
            [batch] = loader
            [(top, left)] = batch["crop_top_left"]
            np.testing.assert_array_equal(batch["image"][0], expected[top:, left:][:20, :20])
        assert loader.stats()["without_table"] == loader.stats()["planned_in_python"] == 0
    write_seek(rf.open(shutil.copy(path, tmp_path)))
    written = (tmp_path / "version2.seek").read_bytes()
    assert written == path.with_suffix(".seek").read_bytes()
    assert written[8] == 2


def test_checksums_are_crc32c(kernels, tmp_path):
    assert crc32c(b"123456789") == 0xE3069283  # the published check value
    rng = np.random.default_rng(0)
    small = encode(picture(1, 1), "PNG")
    sizes = [*range(100, 117), *range(1530, 1546), 3072, 10_001]
    files = [small + rng.bytes(size - len(small)) for size in sizes]
    (tmp_path / "set").mkdir()
    for number, file in enumerate(files):
        (tmp_path / f"set/{number:02}.png").write_bytes(file)
    write_seek(rf.open(tmp_path / "set"))
    for file, entry in zip(files, entries(tmp_path / "set.dir.seek"), strict=True):
        assert struct.unpack("<III", entry) == (crc32c(entry[4:]), len(file), crc32c(file))


def test_an_entry_has_a_checkpoint_for_every_8_mcus_of_a_row_and_one_for_the_end(path):
    for image, entry in zip(IMAGES, entries(path.with_suffix(".seek")), strict=True):
        checkpoints = list(struct.iter_unpack("<I3h", entry[12:]))
        assert len(checkpoints) == 2 * 2 + 1
        assert checkpoints[0] == (8 * scan_start(image), 0, 0, 0)
        assert image[-(-checkpoints[-1][0] // 8) :] in (b"\xff\xd9", b"\0\xff\xd9")


@pytest.mark.parametrize("kind", ["list", "folder"])
def test_lists_and_folders_have_seek_files_too(tmp_path, kind):
    folder = shutil.copytree(GOLDEN / "images", tmp_path / "images")
    path = folder if kind == "folder" else shutil.copy(GOLDEN / "cls/all.lst", folder)
    write_seek(rf.open(path))
    source = rf.open(path)
    assert_loads(source, [(folder / name).read_bytes() for name in source.names], learning=0)

    (folder / "cat/im0.jpg").write_bytes(IMAGES[0])
    with pytest.warns(rf.DataWarning, match=r"im0\.jpg.*stale entry") as told:
        assert_loads(rf.open(path), [(folder / n).read_bytes() for n in source.names], learning=1)
    assert len(told) == 1


def test_subsets_and_joined_sources_use_the_right_entries(path, tmp_path):
    other = write_rec(tmp_path / "other.rec", IMAGES[:3][::-1])
    write_seek(rf.open(other))
    source = rf.open([other, path]).subset([22, 0, 7])
    assert_loads(source, [IMAGES[19], IMAGES[2], IMAGES[4]], learning=0)


@pytest.mark.parametrize("images", [IMAGES[::-1], IMAGES[:-1]], ids=["reordered", "fewer"])
def test_a_file_from_another_packing_is_reported_and_not_used(path, images):
    earlier = path.with_suffix(".seek").read_bytes()
    write_rec(path, images)
    path.with_suffix(".seek").write_bytes(earlier)
    with pytest.warns(rf.DataWarning, match=r"train\.seek is stale.*recfeed index"):
        source = rf.open(path)
    assert_loads(source, images, learning=len(images))
    assert path.with_suffix(".seek").read_bytes() == earlier

    write_seek(source)
    assert_loads(rf.open(path), images, learning=0)


def test_new_labels_on_the_same_images_make_it_stale_rather_than_every_record_damaged(path):
    earlier = path.with_suffix(".seek").read_bytes()
    write_rec(path, IMAGES, range(100, 120))
    path.with_suffix(".seek").write_bytes(earlier)
    with pytest.warns(rf.DataWarning, match="stale"):
        assert_loads(rf.open(path), IMAGES, learning=20)


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda seek: overwrite(seek, 8, b"\3"), "version 3, which needs a newer recfeed"),
        (lambda seek: overwrite(seek, 0, b"X"), "not a .seek file"),
        (lambda seek: overwrite(seek, 23, b"\x7f"), "damaged"),
        (lambda seek: os.truncate(seek, 0), "damaged"),
        (lambda seek: os.truncate(seek, 10), "damaged"),
        (lambda seek: os.truncate(seek, 100), "damaged"),
        (lambda seek: (seek.unlink(), seek.mkdir()), "not a regular file"),
        (lambda seek: (seek.unlink(), os.mkfifo(seek)), "not a regular file"),
    ],
)
def test_an_unusable_file_is_reported_and_not_used(path, spoil, told):
    spoil(path.with_suffix(".seek"))
    with pytest.warns(rf.DataWarning, match=told):
        source = rf.open(path)
    assert_loads(source, IMAGES, learning=20)


@pytest.mark.parametrize("spoil", [os.unlink, lambda seek: os.truncate(seek, 30)])
def test_a_file_that_is_lost_after_opening_costs_only_speed(path, spoil):
    source = rf.open(path)
    spoil(path.with_suffix(".seek"))
    with pytest.warns(rf.DataWarning, match="damaged entry") as told:
        assert_loads(source, IMAGES, learning=20)
    assert len(told) == 1


def test_any_flipped_bit_is_reported_and_changes_no_pixel(tmp_path):
    path = write_rec(tmp_path / "train.rec", IMAGES[:3])
    write_seek(rf.open(path))
    seek, expected = path.with_suffix(".seek"), list(map(decode, IMAGES[:3]))
    for at in range(seek.stat().st_size):
        flip(seek, at, 1 << at % 8)
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always")
            images, learning = epoch(rf.open(path))
        assert np.array_equal(images, expected)
        assert (len(told), bool(learning)) == (1, True), at
        flip(seek, at, 1 << at % 8)


def test_indexing_reports_bad_samples_and_keeps_the_rest(tmp_path):
    images = [*IMAGES * 2, b"junk", IMAGES[0][:900], IMAGES[1]]
    path = write_rec(tmp_path / "train.rec", images)
    made = write_seek(rf.open(path))
    assert ([error.index for error in made.errors], made.tables) == ([40, 41], 41)
    source = rf.open(path)
    assert failed(source) == [40, 41]
    assert_loads(source.subset([39, 42]), [images[39], images[42]], learning=0)


def test_indexing_again_accepts_a_change_made_on_purpose(path):
    overwrite(path, offsets_of(path)[3] + 12, struct.pack("<f", 9))
    assert failed(rf.open(path)) == [3]
    write_seek(rf.open(path), force=True)
    assert rf.open(path)[3][1] == 9


def test_interrupted_indexing_leaves_the_earlier_file(path):
    def interrupt(_):
        raise KeyboardInterrupt

    before = contents(path.parent)
    with pytest.raises(KeyboardInterrupt):
        write_seek(rf.open(path), interrupt)
    assert contents(path.parent) == before
