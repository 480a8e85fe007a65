"""Runs Python source code as a main script."""

import os
import subprocess
import sys
import textwrap


def start_script(folder, text, prefix=(), **options):
    """Run `text` as a main script, with no guard, that can import the tests' modules."""
    script = folder / "script.py"
    script.write_text(textwrap.dedent(text))
    paths = [
        os.path.dirname(os.path.dirname(__file__)),
        *filter(None, [os.environ.get("PYTHONPATH")]),
    ]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    return subprocess.Popen(
        [*prefix, sys.executable, script],
        cwd=folder,
        env=environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def run_script(folder, text, prefix=()):
    process = start_script(folder, text, prefix)
    try:
        out, err = process.communicate(timeout=200)
    finally:
        process.kill()
    assert process.returncode == 0, err
    return out.strip()
