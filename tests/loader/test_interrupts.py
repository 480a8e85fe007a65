"""Ctrl-C at the moments at which Python would drop it."""

import _thread
import collections
import operator
import os
import signal
import subprocess
import sys

import pytest
from support import jpegs, write_rec

import recfeed as rf
from recfeed import transforms as T
from recfeed._cli.main import main


@pytest.mark.parametrize("is_closed", [False, True])
@pytest.mark.parametrize(
    "options", [{"workers": 0}, {"isolation": "thread"}, {"isolation": "process", "workers": 1}]
)
def test_one_that_comes_just_before_a_batch_is_freed_is_heard(tmp_path, options, is_closed):
    """As during the division in `images = images / 255`."""
    source = rf.open(write_rec(tmp_path / "a.rec", jpegs(8)))
    with rf.Loader(source, [T.Resize((128, 128))], batch_size=4, **options) as loader:
        batches = list(loader)
        if is_closed:
            loader.close()
        # No Python runs between the two, so the signal is still to be handled in the second.
        calls = map(operator.methodcaller("__call__"), [_thread.interrupt_main, batches.clear])
        with pytest.raises(KeyboardInterrupt):
            collections.deque(calls, 0)
    assert not batches


COMMAND = """
import signal, sys, time
from recfeed._cli.commands import demo
from recfeed._cli.main import main

class Finalized:
    def __del__(self):
        signal.raise_signal(signal.SIGINT)

def photos():
    {}
    for _ in range(6000):
        time.sleep(0.01)
    sys.exit("It was not heard.")

demo.photos = photos
sys.exit(main(["demo"]))
"""
DEAF = """
import signal
try:
    signal.raise_signal(signal.SIGINT)
except BaseException:  # as in numpy.random, and whatever else Cython makes
    pass
"""
STUCK = """
import signal, time
signal.raise_signal(signal.SIGINT)
for _ in range(6000):
    time.sleep(0.01)
raise SystemExit("It was not heard.")
"""


@pytest.mark.parametrize("statement", ["Finalized()", "import deaf", "import stuck"])
def test_the_command_hears_one_in_a_finalizer_or_an_import(tmp_path, statement):
    (tmp_path / "deaf.py").write_text(DEAF)
    (tmp_path / "stuck.py").write_text(STUCK)
    command = [sys.executable, "-B", "-c", COMMAND.format(statement)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (130, "error: Interrupted.")
    assert sorted(os.listdir(tmp_path)) == ["deaf.py", "stuck.py"]


def test_the_command_puts_back_the_handlers_that_it_found():
    before = signal.getsignal(signal.SIGINT), sys.unraisablehook
    assert main(["--version"]) == 0
    assert (signal.getsignal(signal.SIGINT), sys.unraisablehook) == before
