"""A set that lacks a shard, or an index that lacks lines, is not taken for the whole."""

import os
from pathlib import Path

import pytest
from support import jpegs, write_rec
from support.tar_shards import labelled, write_tar

import recfeed as rf
from recfeed._sources.recordio import unlisted

IMAGES = jpegs(12, 8, 8)


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name):
    if name.endswith(".tar"):
        return write_tar(name, labelled(IMAGES[:2]))
    return write_rec(name, IMAGES[:2])


@pytest.mark.parametrize(
    ("pattern", "present", "missing"),
    [
        ("s-{:05}-of-00004.rec", [0, 1, 3], 2),
        ("s-{:05}-of-00004.tar", [0, 1, 2], 3),
        ("s_{}_of_4.rec", [2, 3, 4], 1),
        ("s.part{}of12.tar", [n for n in range(1, 13) if n != 10], 10),
        ("s-{:06}.tar", [0, 2], 1),
        ("s224-{:03}-v2.rec", [0, 1, 3], 2),
    ],
)
def test_a_missing_shard_is_refused_unless_the_files_are_named(pattern, present, missing):
    names = [write(pattern.format(number)) for number in present]
    for path in ["s*", *["."] * pattern.endswith(".tar")]:
        with pytest.raises(rf.FormatError, match=f"{pattern.format(missing)} is missing"):
            rf.open(path)
    assert len(rf.open(names)) == 2 * len(present)
    write(pattern.format(missing))
    assert len(rf.open("s*")) == 2 * len(present) + 2


@pytest.mark.parametrize(
    ("pattern", "present", "missing"),
    [
        ("s-{:04}.tar", [998, 999, 1001], 1000),
        ("s_{}.rec", [n for n in range(1, 13) if n != 10], 10),
        ("s-2024-03-{:02}.tar", [1, 4, 5], 2),
        ("s-fold{}.rec", [0, 1, 3, 4], 2),
    ],
)
def test_a_gap_that_may_be_meant_gives_a_warning(pattern, present, missing):
    names = [write(pattern.format(number)) for number in present]
    with pytest.warns(rf.DataWarning, match=f"{pattern.format(missing)} is missing"):
        assert len(rf.open("s*")) == len(rf.open(names))


def test_a_glob_may_ask_for_only_some_shards():
    for number in range(3):
        write(f"s-{number}-of-4-{number}ab.rec")
    assert len(rf.open("s-[01]-*")) == 4
    with pytest.raises(rf.FormatError, match="only 3 of the 4"):
        rf.open("s-*")


@pytest.mark.parametrize(
    "names",
    [
        ["2019", "2020", "2022"],
        ["128", "256", "512"],
        ["00000", "01000", "02000"],
        ["0900", "0901"],
        ["x2", "x4"],
        ["0-00", "0-01", "1-00", "2-00", "2-01"],
        [f"{n:02x}" for n in range(34)],
        [f"{n:05}-3f2b8c1e-0a4d-4e6f-9b7a-5c1d2e3f4a5b-c000" for n in (0, 1, 3)],
    ],
)
def test_other_numbers_in_names_are_no_series_with_a_gap(names):
    for name in names:
        write(f"s-{name}.rec")
    assert len(rf.open("s*")) == 2 * len(names)


def test_a_glob_may_ask_for_a_series_with_a_gap():
    for number in (0, 1, 7):
        write(f"s-{number}.rec")
    assert len(rf.open("s-[017].rec")) == 6
    with pytest.warns(rf.DataWarning, match=r"s-2\.rec is missing"):
        rf.open("s-*")


def test_a_folder_with_one_of_several_shards_is_refused():
    write("s-00000-of-00002.rec")
    with pytest.raises(rf.FormatError, match="00001-of-00002.rec is missing"):
        rf.open(".")


def keep_lines(kept):
    lines = Path("a.idx").read_text().splitlines(keepends=True)
    Path("a.idx").write_text("".join(lines[n] for n in kept))


@pytest.fixture(params=["small", "large", pytest.param("url", marks=pytest.mark.frameworks)])
def placed(request, monkeypatch):
    """Gives the path of a.rec. A large file and one at a URL get only spot checks."""
    if request.param == "large":
        monkeypatch.setattr(unlisted, "share_of", lambda looks, least: 2)
    if request.param != "url":
        return lambda: "a.rec"
    store = pytest.importorskip("fsspec", reason="needs fsspec").filesystem("memory")
    folder = f"/{os.urandom(4).hex()}/"

    def upload():
        store.put(os.listdir(), folder)
        return f"memory:/{folder}a.rec"

    return upload


@pytest.mark.parametrize(
    "kept", [range(1, 12), range(11), range(1, 12, 2), [0, 1, 2, 3, 4, 6, 7, 8, 9, 10, 11], [11, 0]]
)
def test_an_index_that_lacks_lines_is_refused_unless_it_is_named(placed, kept):
    write_rec("a.rec", IMAGES)
    keep_lines(kept)
    with pytest.raises(rf.FormatError, match=r"a\.idx lacks records.*pass index="):
        rf.open(path := placed())
    assert rf.open(path, index=path.replace(".rec", ".idx")).targets == list(kept)


def test_a_lost_line_is_found_among_shuffled_keys(monkeypatch):
    """As im2rec writes them. The lost record and the one before it are the smallest."""
    monkeypatch.setattr(unlisted, "SCANNED_BYTES", 0)
    monkeypatch.setattr(unlisted, "_SPOTS_ON_DISK", 4)
    images = [IMAGES[0] + bytes(4000 * (n not in (200, 201))) for n in range(400)]
    write_rec("a.rec", images)
    offsets = [line.split()[1] for line in Path("a.idx").read_text().splitlines()]
    Path("a.idx").write_text("".join(f"{n * 7 % 400}\t{at}\n" for n, at in enumerate(offsets)))
    assert len(rf.open("a.rec")) == 400
    keep_lines(n for n in range(400) if n != 201)
    with pytest.raises(rf.FormatError, match=f"not the one at byte {offsets[201]}"):
        rf.open("a.rec")


def test_a_whole_index_may_be_in_any_order(placed):
    write_rec("a.rec", IMAGES)
    keep_lines(order := [5, 11, 0, 3, 9, 1, 2, 10, 4, 8, 6, 7])
    assert rf.open(placed()).targets == order


def test_the_meta_file_shows_what_spot_checks_would_miss(placed):
    rf.pack(rf.Images(IMAGES, range(12)), "a.rec")
    keep_lines(range(11))
    with pytest.raises(rf.FormatError, match=r"lists 11, but its \.meta file counts 12"):
        rf.open(placed())


@pytest.mark.parametrize("separator", ",;")
def test_an_index_that_a_spreadsheet_saved_is_whole(separator):
    write_rec("a.rec", IMAGES)
    text = "key\toffset\n" + Path("a.idx").read_text() + "\t\n"
    Path("a.idx").write_text(text.replace("\t", separator))
    assert rf.open("a.rec").targets == list(range(12))
