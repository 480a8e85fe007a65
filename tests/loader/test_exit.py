"""A script ends cleanly while a daemon thread of its own is in the core."""

import pytest
from support.scripts import start_script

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
            def __del__(self, sleep=time.sleep, write=os.write):
                sleep(0.5)  # so that the thread comes back while Python shuts down
                write(1, b"ended")

        sys.modules["slow"] = types.ModuleType("slow")
        sys.modules["slow"].held = SlowToEnd()
        threading.Thread(target=repeat, daemon=True).start()
        is_going.wait()
        time.sleep(0.1)
    """
    process = start_script(tmp_path, text)
    assert process.communicate(timeout=60) == ("ended", "")
    assert process.returncode == 0
