"""The fallbacks for macOS and Windows, as far as Linux can run them.

`make test-extended` also runs the tests that are marked `fallbacks` under RECFEED_SYSTEM=portable.
"""

import os
import subprocess
import sys

import pytest
from support.datasets import Numbers
from support.scripts import run_script

import recfeed as rf

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="other systems need no switch")


@pytest.fixture
def portable(monkeypatch):
    """For the processes that the test starts."""
    monkeypatch.setenv("RECFEED_SYSTEM", "portable")


@on_linux
def test_the_fallbacks_need_nothing_of_linux_and_leave_no_file(portable, tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    text = """
        import fcntl, os
        from support import datasets
        del os.sched_getaffinity, fcntl.F_SETSIG
        import recfeed as rf
        kept = list(rf.Loader(datasets.Numbers(), batch_size=4, isolation="fork"))
        print(sum(images[:, -1].sum() for images, _ in kept), os.listdir("temporary"))
        print(os.environ["TMPDIR"] in open("/proc/self/maps").read())
    """
    assert run_script(tmp_path, text).split("\n") == [f"{sum(range(24))} []", "True"]


@on_linux
def test_batches_stay_off_the_disk_under_a_python_that_lacks_memfd(tmp_path, monkeypatch):
    monkeypatch.delenv("RECFEED_SYSTEM", raising=False)
    text = """
        import os
        vars(os).pop("memfd_create", None)  # as conda builds it
        import recfeed as rf
        from support import datasets
        kept = list(rf.Loader(datasets.Numbers(), batch_size=4, isolation="fork"))
        maps = open("/proc/self/maps").read()
        print("/memfd:recfeed" in maps, "recfeed-memory-" in maps)
    """
    assert run_script(tmp_path, text) == "True False"


@on_linux
def test_a_removed_file_fails_to_read_rather_than_race(portable, tmp_path):
    text = """
        import os, tempfile, recfeed as rf
        file = tempfile.TemporaryFile()
        class Reading(list):
            def __getitem__(self, index):
                return len(os.read(file.fileno(), 1))
        try:
            list(rf.Loader(Reading([0]), batch_size=1, workers=1, isolation="fork"))
        except rf.SampleError as error:
            print(error)
    """
    assert "Bad file descriptor" in run_script(tmp_path, text)


def test_a_misspelt_switch_is_refused():
    done = subprocess.run(
        [sys.executable, "-c", "import recfeed; recfeed.Loader"],
        env={**os.environ, "RECFEED_SYSTEM": "protable"},
        capture_output=True,
        text=True,
    )
    assert "RECFEED_SYSTEM='protable' is not known" in done.stderr


def test_forking_is_refused_where_there_is_none(monkeypatch):
    monkeypatch.setattr("recfeed._core.system.CAN_FORK", False)
    with pytest.raises(rf.ConfigError, match="cannot work on Windows.*isolation='process'"):
        rf.Loader(Numbers(), batch_size=4, isolation="fork")
