"""A file that is replaced keeps its permissions, and the cache is private."""

import os
import shutil
import stat
import sys
from pathlib import Path

import pytest
from support import jpegs, write_rec
from support.cli import command

import recfeed as rf
from recfeed._io import make_cache_folder

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")


@pytest.fixture(autouse=True)
def _usual_umask(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rec("in.rec", jpegs(4))
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(pattern):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path().glob(pattern)}


@pytest.mark.parametrize(
    "call",
    [
        ["pack", "in.rec", "out.rec", "--overwrite"],
        ["repair", "in.rec", "out.rec", "--overwrite"],
        ["check", "in.rec", "--html", "out.html"],
        ["preview", "in.rec", "--out", "out.png"],
        ["index", "out.rec"],
    ],
    ids=lambda call: call[0],
)
def test_a_command_keeps_the_mode_of_each_file(capsys, call):
    shutil.copy("in.rec", "out.rec")
    command(capsys, *call)
    for path, mode in zip(sorted(modes("out.*")), [0o600, 0o664, 0o640, 0o400], strict=False):
        os.chmod(path, mode)
    before = modes("out.*")
    command(capsys, *call)
    assert modes("out.*") == before


def test_the_new_files_of_a_private_set_are_private():
    shutil.copy("in.rec", "out.rec")
    os.chmod("out.rec", 0o600)
    with rf.RecordWriter("out.rec", overwrite=True) as writer:
        writer.write(jpegs(1)[0], 0)
        assert set(modes(".out.*").values()) == {0o600}
    assert modes("out*") == {"out.rec": 0o600, "out.idx": 0o600}
    for shards in (1, 2):
        rf.pack("in.rec", "out.rec", shards=shards, overwrite=True)
        assert list(modes("out*").values()) == [0o600] * 4 * shards


@pytest.mark.parametrize(
    ("held", "mode"),
    [(None, 0o700), ("tars", 0o700), ("tables", 0o700), ("unzipped", 0o700), ("theirs", 0o755)],
)
def test_the_cache_is_private_and_a_shared_folder_stays_open(monkeypatch, held, mode):
    monkeypatch.setenv("RECFEED_CACHE", "cache")
    if held:
        os.makedirs(f"cache/{held}")
    assert os.path.samefile(make_cache_folder("tars"), "cache/tars")
    assert modes("cache") | modes("cache/tars") == {"cache": mode, "tars": 0o700}
