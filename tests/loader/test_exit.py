"""A script ends cleanly while a daemon thread of its own is in the core."""

import subprocess

import pytest
from support.scripts import start_script
from support.waiting import HANG_S, eventually, has_ended, is_blocked

CALLS = {
    "waiting": "functools.partial(_native.Event().wait, 0.01)",
    "decoding": "functools.partial(source.__getitem__, 0)",
    "loading": "functools.partial(list, rf.Loader(source, batch_size=8, workers=0))",
}


@pytest.mark.parametrize("name", CALLS)
def test_a_daemon_thread_in_the_core_does_not_abort_the_exit(name, tmp_path):
    text = f"""
        import functools, os, sys, threading, time, types
        import recfeed as rf
        from recfeed._core import _native
        from support import encode, picture

        source = rf.Images([encode(picture(900, 900))] * 8, [0] * 8)
        call, is_going = {CALLS[name]}, threading.Event()

        def repeat():
            while True:
                call()
                is_going.set()

        class SlowToEnd:
            def __del__(self, read=os.read, write=os.write):
                write(1, b"ending\\n")
                read(0, 1)
                write(1, b"ended")

        sys.modules["slow"] = types.ModuleType("slow")
        sys.modules["slow"].held = SlowToEnd()
        threading.Thread(target=repeat, daemon=True).start()
        is_going.wait()
        time.sleep(0.1)  # any moment must do, and this makes it one in the middle of a call
    """
    with start_script(tmp_path, text, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ending\n"
        # Hold the shutdown open until the thread has come back from the core, and has stopped.
        assert eventually(lambda: has_ended(process.pid) or is_blocked(process.pid))
        assert process.communicate(timeout=HANG_S) == ("ended", "")
    assert process.returncode == 0
