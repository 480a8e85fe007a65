"""Accidents to the data: the process lives, no wrong sample is served, and the cause is named."""

import gc
import os
import shutil
import struct
import threading
import tracemalloc
import warnings
import zlib

import numpy as np
import psutil
import pytest
from support import AWKWARD, decode, encode, jpegs, load_all, picture, write_rec
from support.files import contents, flip, offsets_of, overwrite
from support.sources import failed, write_seek
from support.waiting import eventually

import recfeed as rf
from recfeed import transforms as T

IMAGES = jpegs(12, 64, 80)
PIXELS = np.array(list(map(decode, IMAGES)))
TINY = jpegs(7, 8, 8)


@pytest.fixture
def path(tmp_path):
    return write_rec(tmp_path / "train.rec", IMAGES)


def with_bad(tmp_path, image):
    return write_rec(tmp_path / "train.rec", [*IMAGES[:5], image, *IMAGES[6:]])


def delivered(source, steps=(), **options):
    """The indices of one epoch, each checked against its image and target, and the errors."""
    options = {"batch_size": 4, "dtype": "uint8", "layout": "NHWC", "workers": 2, **options}
    indices = []
    with rf.Loader(source, steps, **options) as loader:
        for batch in loader:
            np.testing.assert_array_equal(batch.targets, batch.indices)
            assert steps or np.array_equal(batch.images, PIXELS[batch.indices])
            indices += batch.indices.tolist()
        return indices, loader.errors


def assert_named(source, bad, match, steps=()):
    """The samples `bad` are errors, which `on_error` can skip or replace. Returns the first."""
    with pytest.raises(rf.SampleError, match=match) as raised:
        delivered(source, steps)
    assert raised.value.index == bad[0]
    assert f"train.rec, sample {bad[0]} (" in str(raised.value)
    good = [index for index in range(len(source)) if index not in bad]
    with pytest.warns(rf.DataWarning, match=match):
        indices, errors = delivered(source, steps, on_error="skip")
    assert (indices, [error.index for error in errors]) == (good, bad)
    with pytest.warns(rf.DataWarning, match=match):
        indices, _ = delivered(source, steps, on_error="replace")
    assert (len(indices), set(indices)) == (len(source), set(good))
    return raised.value


@pytest.mark.parametrize(
    ("image", "match"),
    [
        (b"<html>Not found</html>", "not an image.*<html>"),
        (b"", "0 bytes"),
        (b"\xff\xd8\xff", "JPEG"),
    ],
)
def test_an_image_that_is_not_an_image(tmp_path, image, match):
    path = with_bad(tmp_path, image)
    error = assert_named(rf.open(path), [5], match)
    assert (error.path, error.key, error.offset) == (str(path), 5, offsets_of(path)[5])
    assert error.stage == "decode"


@pytest.mark.parametrize("indexed", [False, True])
@pytest.mark.parametrize("options", [{}, {"restart_marker_rows": 1}, {"progressive": True}])
def test_a_cut_jpeg_even_where_the_crop_misses_the_cut(kernels, tmp_path, options, indexed):
    whole = encode(picture(64, 80), quality=95, **options)
    path = with_bad(tmp_path, whole[: len(whole) * 6 // 10])
    if indexed:
        write_seek(rf.open(path))
    top_left = [T.Pad((0, 0, -72, -56))]
    assert_named(rf.open(path), [5], "ends before its last pixel|truncated", top_left)


def test_a_jpeg_that_is_cut_after_its_table_was_learnt(tmp_path):
    (tmp_path / "a.jpg").write_bytes(IMAGES[0])
    with rf.Loader(rf.open(tmp_path), [T.Pad((0, 0, -72, -56))], batch_size=1, workers=0) as loader:
        assert len(list(loader)) == loader.stats()["tables"] == 1
        os.truncate(tmp_path / "a.jpg", len(IMAGES[0]) * 6 // 10)
        with pytest.raises(rf.SampleError, match="ends before its last pixel"):
            list(loader)


def claiming(side, kind):
    if kind == "PNG":
        png = encode(picture(8, 8), "PNG")
        header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
        return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    at = IMAGES[0].index(b"\xff\xc0") + 5
    return IMAGES[0][:at] + struct.pack(">HH", side, side) + IMAGES[0][at + 4 :]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_header_that_claims_60000_by_60000(tmp_path, kind):
    source = rf.open(with_bad(tmp_path, claiming(60000, kind)))
    tracemalloc.start()
    try:
        assert_named(source, [5], "60000 x 60000.*max_pixels=178956970")
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert [error.index for error in write_seek(source).errors] == [5]


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_the_limit_on_pixels_can_be_moved(kind):
    encoded = encode(picture(20, 30), kind)
    assert rf.Images([encoded], max_pixels=600)[0][0].shape == (20, 30, 3)
    with pytest.raises(rf.SampleError, match="max_pixels=599"):
        rf.Images([encoded], max_pixels=599)[0]
    assert rf.Images([claiming(60000, kind)], max_pixels=4e9).sizes[0] == (60000, 60000)


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("record", [0, 5, 11])
@pytest.mark.parametrize(
    ("at", "mask"),
    [(0, 1), (7, 0x20), (7, 0x60), (7, 0x80), (7, 0x10), (5, 0x10), (11, 0x40)],
    ids=["magic", "first", "last", "no such flag", "far too long", "too long", "label count"],
)
def test_damaged_framing(path, at, mask, record, indexed):
    offset = offsets_of(path)[record]
    flip(path, offset + at, mask)
    if not indexed:
        path.with_suffix(".idx").unlink()
    error = assert_named(rf.open(path), [record], f"at byte {offset}")
    assert (error.offset, error.stage) == (offset, "read")


def test_damage_does_not_change_the_keys_that_a_scan_finds(tmp_path):
    path = tmp_path / "train.rec"
    with rf.RecordWriter(path) as writer:
        for key in (7, 0, 3, 9):
            writer.write(IMAGES[0], 0, key=key)
    flip(path, offsets_of(path)[2])
    path.with_suffix(".idx").unlink()
    assert rf.open(path).names == ["7", "0", "", "9"]


@pytest.mark.parametrize(
    "at", [12, 14, 15, 900], ids=["a fraction", "a class", "huge", "the image"]
)
def test_a_flipped_byte_is_named_when_there_is_a_seek_file(tmp_path, at):
    # Larger than the part of a record that opening looks at.
    path = with_bad(tmp_path, IMAGES[5] + bytes(5000))
    write_seek(rf.open(path))
    flip(path, offsets_of(path)[5] + at, 0x20)
    source = rf.open(path)
    assert type(source[0][1]) is int
    assert_named(source, [5], "checksum")
    with pytest.raises(rf.SampleError, match="checksum"):
        source.read(5)


@pytest.mark.parametrize("kept", [0, 3, 8, 20, 1000])
def test_a_rec_that_is_cut_before_opening(path, kept):
    os.truncate(path, offsets_of(path)[8] + kept)
    with pytest.warns(rf.DataWarning, match=r"train\.rec ends at byte.* of the 12 records"):
        source = rf.open(path)
    assert_named(source, [8, 9, 10, 11], "incomplete")
    path.with_suffix(".idx").unlink()
    source = rf.open(path)
    assert (len(source), failed(source)) == ((9, [8]) if kept else (8, []))


def test_a_rec_that_is_cut_inside_its_first_record(path):
    os.truncate(path, 100)
    with pytest.warns(rf.DataWarning, match="11 of the 12"):
        assert failed(rf.open(path)) == list(range(12))


def test_a_rec_that_is_cut_while_loading(path):
    source = rf.open(path)
    with rf.Loader(source, batch_size=4, workers=0) as loader:
        batches = iter(loader)
        next(batches)
        os.truncate(path, offsets_of(path)[8] + 1000)
        with pytest.raises(rf.FormatError, match="changed after it was opened"):
            list(batches)


def test_a_rec_that_is_replaced_or_removed_while_loading_serves_nothing(path):
    source = rf.open(path)
    os.link(path, path.with_name("kept"))  # so that the new file cannot get the same inode
    write_rec(path, IMAGES, range(100, 112))
    with pytest.raises(rf.FormatError, match="replaced"):
        source[0]
    path.unlink()
    with pytest.raises(rf.FormatError, match="No such file"):
        source[0]


@pytest.mark.parametrize("name", ["no_index", "stale"])
def test_a_missing_or_stale_index_is_rebuilt_in_memory(tmp_path, name):
    folder = shutil.copytree(AWKWARD / "08_index", tmp_path / "set")
    folder.chmod(0o555)
    before = contents(tmp_path)
    if name == "stale":
        with pytest.warns(rf.DataWarning, match=r"stale\.idx is stale: its 4 entries.*6 records"):
            source = rf.open(folder / "stale.rec")
    else:
        source = rf.open(folder / "no_index.rec")
    assert (source.names, source.targets) == (list("012345"), list(range(10, 16)))
    with np.load(AWKWARD / "expected.npz") as expected:
        np.testing.assert_array_equal(load_all(source), expected["c08"])
    assert contents(tmp_path) == before  # permissions do not hold root back


@pytest.mark.parametrize(
    "earlier",
    [jpegs(12, 8, 8), jpegs(3, 70, 90), [IMAGES[0], *jpegs(11)], [bytes(90_000)] * 12, []],
    ids=["smaller", "larger", "same first", "larger than the file", "none"],
)
def test_an_index_from_an_older_packing(path, tmp_path, earlier):
    os.replace(write_rec(tmp_path / "old.rec", earlier).with_suffix(".idx"), tmp_path / "train.idx")
    with pytest.warns(rf.DataWarning, match=r"train\.idx is stale.*12 records"):
        source = rf.open(path)
    assert delivered(source) == (list(range(12)), [])


def test_one_wrong_offset_does_not_overthrow_an_index(path):
    offsets = offsets_of(path)
    offsets[5] += 4
    path.with_suffix(".idx").write_text("".join(f"{k}\t{at}\n" for k, at in enumerate(offsets)))
    assert_named(rf.open(path), [5], "no RecordIO frame")


def test_offsets_beyond_4_gb(tmp_path):
    path = write_rec(tmp_path / "train.rec", IMAGES[:1])
    overwrite(path, 5 << 30, write_rec(tmp_path / "last.rec", IMAGES[1:2], [1]).read_bytes())
    path.with_suffix(".idx").write_text(f"0\t0\n1\t{5 << 30}\n")
    try:
        assert delivered(rf.open(path)) == ([0, 1], [])
    finally:
        path.unlink()


@pytest.mark.parametrize("name", ["train.rec", "train.lst", "flat/", "classes/cat/"])
def test_an_empty_data_set(tmp_path, name):
    (tmp_path / name).mkdir(parents=True) if name.endswith("/") else (tmp_path / name).touch()
    with pytest.raises(rf.FormatError, match="is empty"):
        rf.open(tmp_path / name.split("/")[0])


def test_no_items_and_an_empty_subset(path):
    with pytest.raises(rf.ConfigError, match="empty"):
        rf.Images([])
    with pytest.raises(rf.ConfigError, match="empty"):
        rf.Loader(rf.open(path).subset([]), batch_size=1)


@pytest.mark.parametrize("indexed", [True, False])
def test_a_rec_that_is_something_else(path, indexed):
    path.write_text("version 1\noid sha256:4d7a2146\nsize 12345\n")
    if not indexed:
        path.with_suffix(".idx").unlink()
    with pytest.raises(rf.FormatError, match="not a RecordIO file"):
        rf.open(path)


@pytest.mark.parametrize("companions", [(), (".idx",), (".idx", ".seek")], ids=str)
def test_random_damage_spoils_only_the_records_that_it_touches(tmp_path, companions):
    rng = np.random.default_rng(0)
    path = write_rec(tmp_path / "train.rec", TINY * 3)
    write_seek(rf.open(path))
    sound, offsets = path.read_bytes(), np.array(offsets_of(path))
    for suffix in {".idx", ".seek"} - set(companions):
        path.with_suffix(suffix).unlink()
    for _ in range(150):
        # Half of the damage is aimed at the frames and headers.
        start = int(rng.choice(offsets) + rng.integers(32 if rng.random() < 0.5 else 600))
        junk = rng.bytes(rng.choice([1, 1, 4, 40, 900]))[: len(sound) - start]
        path.write_bytes(sound[:start] + junk + sound[start + len(junk) :])
        first, last = np.searchsorted(offsets, [start, start + len(junk) - 1], "right") - 1
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            source = rf.open(path, max_pixels=10**5)
            errors = failed(source)
        served = [source.read(i) for i in range(len(source)) if i not in errors]
        originals = [(TINY[i % 7], i) for i in range(21)]
        assert served[:first] == originals[:first]
        assert served[len(served) - (20 - last) :] == originals[last + 1 :]
        if ".seek" in companions:
            assert all(sample in originals for sample in served)


def test_breaking_out_of_the_loop_200_times_piles_nothing_up(path):
    process = psutil.Process()

    def usage():
        gc.collect()
        return np.array([threading.active_count(), process.num_fds(), process.memory_info().rss])

    before = usage()
    # Each batch takes 1.2 MB.
    with rf.Loader(rf.open(path), [T.Resize((224, 224))], batch_size=2, workers=2) as loader:
        for attempt in range(220):
            if attempt == 20:
                warm = usage()
            for _ in loader:
                break
        assert (usage() - warm <= [0, 4, 40e6]).all()  # workers may be reading just now
    assert eventually(lambda: (usage() <= before)[:2].all())
