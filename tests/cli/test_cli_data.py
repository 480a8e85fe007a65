"""The commands never mix splits, hide damage or change the user's text."""

import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from support import encode, jpegs, picture, write_rec
from support.box_sets import put
from support.cli import command
from support.files import contents, offsets_of, overwrite

import recfeed as rf
from recfeed._cli.main import main
from recfeed._tools.check.files import by_file

IMAGES = jpegs(6)


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def folders(root, *names):
    for name in names:
        put(Path(root, name, "0.jpg"), encode(picture(9, 9, sum(f"{root}{name}".encode()))))
    return root


@pytest.fixture(params=["folders", "yolo"])
def with_splits(request, tmp_path):
    """It has 3 images for training and 2 for validation."""
    if request.param == "folders":
        return folders("set", "train/ant", "train/bee", "train/cat", "val/ant", "val/cat")
    for name in ("train/0", "train/1", "train/2", "val/0", "val/1"):
        put(tmp_path / f"set/images/{name}.jpg", IMAGES[0])
        put(tmp_path / f"set/labels/{name}.txt", "0 0.5 0.5 0.4 0.4\n")
    return "set"


def test_looking_takes_all_splits(capsys, with_splits):
    for name in ("info", "check"):
        assert command(capsys, name, with_splits)["samples"] == 5
        assert command(capsys, name, with_splits, "--split", "val")["samples"] == 2
    assert command(capsys, "info", with_splits)["splits"] == ["train", "val"]
    assert len(command(capsys, "preview", with_splits)["indices"]) == 5
    assert command(capsys, "bench", with_splits, "--seconds", "0.1")["samples"] == 5
    assert rf.check(with_splits).samples == 5


@pytest.mark.parametrize(("name", "out"), [("pack", "out.rec"), ("unpack", "out")])
def test_writing_needs_a_choice_of_split(capsys, with_splits, name, out):
    error = command(capsys, name, with_splits, out, status=2)["error"]
    assert all(part in error for part in ("'train', 'val'", "--split train", "--split all"))
    assert not os.path.exists(out)
    assert command(capsys, name, with_splits, out, "--split", "all")["samples"] == 5


def test_index_serves_each_split(capsys, with_splits):
    assert [file["samples"] for file in command(capsys, "index", with_splits)["files"]] == [3, 2]
    for split in ("train", "val"):
        assert "with its .seek file" in repr(rf.open(with_splits, split=split))


@pytest.mark.parametrize("is_packed", [False, True])
def test_check_compares_the_classes_of_its_paths(is_packed):
    paths = [folders("a1", "ant", "bee", "cat"), folders("a2", "ant", "cat", "owl")]
    paths.append(folders("a3", "ant", "bee", "cat"))
    if is_packed:
        paths = [rf.pack(path, f"{path}.rec").paths[0] for path in paths]
    (problem,) = [p for p in rf.check(paths).problems if p.kind == "classes"]
    assert problem.path == paths[1]
    assert f"{paths[0]}: it lacks 'bee' and it also has 'owl'" in problem.reason
    assert "classes" not in rf.check(paths[::2]).counts
    assert "classes" not in rf.check(paths, classes=["ant", "bee", "cat", "owl"]).counts


@pytest.mark.filterwarnings("ignore::recfeed.DataWarning")
@pytest.mark.parametrize("rows", [[2], range(6)], ids=["one", "all"])
def test_index_keeps_checksums_that_show_damage(capsys, tmp_path, rows):
    path = write_rec(tmp_path / "a.rec", IMAGES)
    command(capsys, "index", path)
    for row in rows:
        overwrite(path, offsets_of(path)[row] + 12, struct.pack("<f", 9))
    before = contents(tmp_path)
    error = command(capsys, "index", path, status=1)["error"]
    assert f"sample {rows[0]} " in error
    assert error.endswith("pass --force.")
    assert contents(tmp_path) == before
    command(capsys, "index", path, "--force")
    assert rf.check(path).ok


@pytest.mark.parametrize("change", ["others", "more", "fewer", "edited", "reordered"])
def test_a_set_that_was_written_anew_is_indexed_again(capsys, change):
    same_length = [encode(picture(8, 8, seed), "BMP") for seed in range(6)]
    before, after = {
        "others": (IMAGES, jpegs(6, 24, 24)),
        "more": (IMAGES[:2], IMAGES * 20),
        "fewer": (IMAGES, IMAGES[1:]),
        "edited": (IMAGES, [*IMAGES[:5], same_length[0]]),
        "reordered": (same_length, same_length[::-1]),
    }[change]
    for images in (before, after):
        shutil.rmtree("set", ignore_errors=True)
        for number, image in enumerate(images):
            put(Path(f"set/ant/{number:03}.jpg"), image)
        command(capsys, "index", "set")
    assert rf.check("set").ok


def test_warnings_are_sorted_by_the_file_that_they_name():
    messages = ["a b.seek is stale.", "b.rec outlasts what b.idx lists.", "ab.idx is odd."]
    expected = {"a b.seek": messages[:1], "b.idx": messages[1:2], None: messages[2:]}
    assert by_file(messages, ["b.idx", "b.seek", "a b.seek"]) == expected


@pytest.mark.parametrize(
    "name",
    ["aug (mode=2)/a.jpg", "run exif=True copy/a.jpg", "x/b exif=True, c.jpg", "猫\u3000/a.jpg"],
)
def test_a_message_has_the_path_as_it_is(capsys, name):
    put(Path("set", name), b"not an image")
    assert f"set/{name}" in command(capsys, "pack", "set", "out.rec", status=1)["error"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs bash, and any bytes in a name")
@pytest.mark.parametrize(
    "name", ["it's $HOME!", "猫\u3000", "a\t1'", "caf\udce9", "-x", "long " * 30]
)
def test_a_suggested_command_names_the_file(capsys, monkeypatch, name):
    monkeypatch.setattr("recfeed._cli.terminal._is_terminal", lambda stream: stream is sys.stdout)
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("NO_COLOR", "1")
    assert main(["repair", "--", str(write_rec("a.rec", IMAGES)), f"{name}.rec"]) == 0
    word = capsys.readouterr().out.partition("recfeed check ")[2]
    given = subprocess.run(["bash", "-c", f"printf %s {word}"], capture_output=True, check=True)
    assert os.path.samefile(given.stdout, f"{name}.rec")
    assert not given.stdout.startswith(b"-")
