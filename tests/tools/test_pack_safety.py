"""Whatever stops `pack`, `unpack` or `im2rec`, no half-written set has the final name."""

import os
import signal
import subprocess
import sys

import pytest
from support import GOLDEN, jpegs, load_all, write_rec
from support.files import contents

import recfeed as rf

# It stops in the middle until its input closes, so the test need not guess a moment.
STALLING = """
import sys
from recfeed._cli.main import main
from recfeed._tools.writer.sets import SetWriter
add = SetWriter.add
def stall(writer, record):
    add(writer, record)
    if writer.count == 3:
        print("under way", flush=True)
        sys.stdin.read()
SetWriter.add = stall
sys.exit(main(sys.argv[1:]))
"""
FULL = """
import resource, sys
from recfeed._cli.main import main
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
sys.exit(main(sys.argv[2:]))
"""
# A fork for each of the renames and removals at the end, which is killed just before that one.
KILLED_AMONG_RENAMES = """
import itertools, os, shutil, sys
import recfeed as rf
source, old, home = rf.open(sys.argv[1]), sys.argv[2], sys.argv[3]
rf.pack
for step in itertools.count():
    folder = shutil.copytree(old, f"{home}/{step}")
    if not (child := os.fork()):
        counter = itertools.count()
        def hook(event, arguments):
            is_final = event in ("os.rename", "os.remove")
            if is_final and next(counter) == step:
                os.kill(os.getpid(), 9)
        sys.addaudithook(hook)
        rf.pack(source, f"{folder}/set.rec", overwrite=True, workers=0)
        os._exit(0)
    if not os.waitpid(child, 0)[1]:
        break
"""


def visible(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


def python(script, *arguments):
    command = [sys.executable, "-B", "-c", script, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(command, text=True, **pipes)


@pytest.fixture
def old(tmp_path):
    """A set that is about to be replaced."""
    path = tmp_path / "data" / "set.rec"
    rf.pack(rf.Images(jpegs(2), ["old", "older"]), path)
    return path


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=str)
def test_a_signal_leaves_the_old_set_and_the_next_run_clears_up(old, sent):
    before = contents(old.parent)
    with python(STALLING, "pack", GOLDEN / "images", old, "--overwrite") as process:
        assert process.stdout.readline() == "under way\n"
        with pytest.raises(rf.ConfigError, match="being written by another process"):
            rf.pack(GOLDEN / "images", old, overwrite=True)
        process.send_signal(sent)
        assert process.wait() == (-9 if sent == signal.SIGKILL else 130)
    assert visible(old.parent) == before
    assert (contents(old.parent) == before) == (sent != signal.SIGKILL)
    rf.pack(GOLDEN / "images", old, overwrite=True)
    assert contents(old.parent).keys() == before.keys()
    assert len(rf.open(old)) == 10


@pytest.mark.parametrize("has_old", [True, False])
def test_a_kill_among_the_renames_leaves_one_whole_set_or_none(old, tmp_path, has_old):
    if not has_old:
        old = tmp_path / "empty" / "set.rec"
        old.parent.mkdir()
    rf.pack(GOLDEN / "images", tmp_path / "new" / "set.rec")
    versions = [contents(tmp_path / "new"), contents(old.parent)]
    with python(KILLED_AMONG_RENAMES, GOLDEN / "images", old.parent, tmp_path / "runs") as process:
        assert process.communicate()[1] == ""
    states = [visible(folder) for folder in (tmp_path / "runs").iterdir()]
    assert len(states) > 8
    assert versions[0] in states
    for state in states:
        assert any(state.items() <= version.items() for version in versions)
        assert "set.rec" in state if has_old else "set.rec" not in state or state == versions[0]


@pytest.mark.parametrize("limit", [10, 3000], ids=["at once", "in a later shard"])
def test_a_full_disk_leaves_the_old_set(old, tmp_path, limit):
    given = write_rec(tmp_path / "given.rec", [*jpegs(1, 8, 8), *jpegs(1, 99, 99)])
    before = contents(old.parent)
    with python(FULL, limit, "pack", given, old, "--overwrite", "--shards", 2) as process:
        assert "set.rec cannot be written: File too large" in process.communicate()[1]
    assert process.returncode == 2
    assert contents(old.parent) == before


def test_a_full_disk_leaves_nothing_of_unpack_or_im2rec(old, tmp_path):
    old.with_suffix(".lst").write_bytes((GOLDEN / "cls/all.lst").read_bytes())
    before = contents(tmp_path)
    for arguments in (
        ("unpack", old, tmp_path / "images"),
        ("im2rec", old.with_suffix(""), GOLDEN / "images"),
        ("im2rec", old.with_suffix(""), GOLDEN / "images", "--list", "--recursive"),
    ):
        with python(FULL, 100, *arguments) as process:
            assert "File too large" in process.communicate()[1]
        assert contents(tmp_path) == before


@pytest.mark.parametrize(
    "name", ["set.rec", "set.idx", "set.seek", "set.meta", "set-00001-of-00002.rec"]
)
def test_nothing_is_overwritten_unasked(tmp_path, name):
    (tmp_path / name).write_bytes(b"mine")
    (tmp_path / "set_val.rec").write_bytes(b"another")
    before = contents(tmp_path)
    with pytest.raises(rf.ConfigError, match=f"{name} exists"):
        rf.pack(GOLDEN / "images", tmp_path / "set.rec")
    assert contents(tmp_path) == before
    rf.pack(GOLDEN / "images", tmp_path / "set.rec", overwrite=True)
    kept = ["set.idx", "set.meta", "set.rec", "set.seek", "set_val.rec"]
    assert sorted(contents(tmp_path)) == kept
    assert len(load_all(rf.open(tmp_path / "set.rec"))) == 10


def test_nor_is_a_file_that_appears_meanwhile(tmp_path):
    out = tmp_path / "set.rec"
    with pytest.raises(rf.ConfigError, match="exists"):
        rf.pack(GOLDEN / "images", out, progress=lambda *_: out.write_bytes(b"mine"))
    assert contents(tmp_path) == {"set.rec": b"mine"}


def test_the_source_is_never_replaced(old):
    before = contents(old.parent)
    for options in ({}, {"shards": 2}):
        with pytest.raises(rf.ConfigError, match="is the source"):
            rf.pack(rf.open(old).subset([1, 0]), old, overwrite=True, **options)
    assert contents(old.parent) == before


def test_links_are_not_written_through(tmp_path):
    (tmp_path / "elsewhere/files").mkdir(parents=True)
    (tmp_path / "elsewhere/files/mine").write_bytes(b"mine")
    before = contents(tmp_path / "elsewhere")
    os.symlink(tmp_path / "elsewhere/files/mine", tmp_path / "a.rec")
    rf.pack(GOLDEN / "images", tmp_path / "a.rec", overwrite=True)
    os.symlink(tmp_path / "elsewhere", tmp_path / ".b.rec.writing")
    with pytest.raises(rf.ConfigError, match="in the way"):
        rf.pack(GOLDEN / "images", tmp_path / "b.rec")
    assert contents(tmp_path / "elsewhere") == before
