"""The command as a process: terminals, pipes, signals and disks."""

import contextlib
import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys

import pytest
from support import jpegs, write_rec

COMMAND = [sys.executable, "-m", "recfeed"]


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_rec(tmp_path / "a.rec", jpegs(4) * 50)


def run(*arguments, before=(), **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    done = subprocess.run([*before, *COMMAND, *arguments], **options)
    assert "Traceback" not in (done.stderr or "")
    return done


@contextlib.contextmanager
def on_a_terminal(*arguments):
    """The process, and a function that reads its stderr up to some words."""
    ours, theirs = pty.openpty()

    def read_until(words):
        seen = b""
        with contextlib.suppress(OSError):  # how Linux ends a terminal
            while words not in seen and (more := os.read(ours, 4096)):
                seen += more
        return seen

    with subprocess.Popen(
        [*COMMAND, *arguments],
        stdout=subprocess.PIPE,
        stderr=theirs,
        env={**os.environ, "TERM": "xterm"},
        # A background job inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(theirs)
        try:
            yield process, read_until
        finally:
            process.kill()
            os.close(ours)


def test_progress_is_shown_on_a_terminal_and_stays_out_of_the_json():
    with on_a_terminal("index", "a.rec", "--json") as (process, read_until):
        assert b"Indexing" in read_until(b"the end")
        assert json.load(process.stdout)["files"][0]["tables"] == 200
        assert process.wait() == 0


def test_a_pipe_gets_no_progress_and_no_colour():
    done = run("index", "a.rec", env={**os.environ, "FORCE_COLOR": "1"})
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.rstrip("\n").isprintable()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["demo"], b"Drawing"), (["bench", "a.rec", "--seconds", "1000"], b"first epoch")],
)
def test_ctrl_c_ends_it_and_leaves_nothing(arguments, words):
    with on_a_terminal(*arguments) as (process, read_until):
        read_until(words)
        process.send_signal(signal.SIGINT)
        rest = read_until(b"the end")
        assert process.wait() == 130
    assert b"Interrupted" in rest
    assert b"Traceback" not in rest
    assert sorted(os.listdir()) == ["a.idx", "a.rec"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_is_no_error(flags):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        done = run("info", "a.rec", *flags, stdout=pipe)
        assert (done.returncode, done.stderr) == (0, "")
        assert run("info", "absent.rec", *flags, stdout=pipe, stderr=pipe).returncode == 2


def test_it_runs_with_no_stdout_or_stderr():
    assert run("index", "a.rec", preexec_fn=lambda: os.closerange(1, 3)).returncode == 0
    assert os.path.exists("a.seek")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_output_to_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        done = run("info", "a.rec", stdout=full)
    assert (done.returncode, done.stderr) == (2, "error: The output: No space left on device.\n")


@pytest.mark.parametrize("arguments", [["index", "a.rec"], ["demo"]])
def test_running_out_of_room_loses_nothing(tmp_path, arguments):
    (tmp_path / "a.seek").write_bytes(b"earlier")
    done = run(*arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999)))
    assert (done.returncode, "cannot be written" in done.stderr) == (2, True)
    assert sorted(os.listdir()) == ["a.idx", "a.rec", "a.seek"]
    assert (tmp_path / "a.seek").read_bytes() == b"earlier"


@pytest.mark.parametrize("arguments", [["index", "a.rec"], ["demo"]])
def test_a_read_only_folder_is_named(tmp_path, arguments):
    # Root may write anywhere, unless the process gives that right up.
    before = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    tmp_path.chmod(0o555)
    try:
        if before and not (
            shutil.which("setpriv") and subprocess.call([*before, "test", "!", "-w", "."]) == 0
        ):
            pytest.skip("needs a user whom permissions bind")
        done = run(*arguments, before=before)
    finally:
        tmp_path.chmod(0o755)
    assert (done.returncode, "cannot be written: Permission denied" in done.stderr) == (2, True)


def test_names_that_the_output_cannot_encode_are_spelt_out(tmp_path):
    write_rec(tmp_path / "猫.rec", jpegs(1))
    done = run("info", "猫.rec", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert (done.returncode, r"\u732b.rec" in done.stdout) == (0, True)
