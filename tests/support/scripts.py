"""Runs Python scripts, each in a process of its own."""

import json
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

from support import ROOT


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


def run_two_ranks(folder, text):
    """Run `text` in the subfolders 0 and 1 at once, and return the JSON that each prints last."""
    processes = []
    try:
        for rank in "01":
            os.mkdir(folder / rank)
            processes.append(start_script(folder / rank, text))
        with ThreadPoolExecutor() as pool:  # a rank whose pipe is full would hold the other up
            outputs = list(pool.map(lambda each: each.communicate(timeout=400), processes))
    finally:
        for process in processes:
            process.kill()
    errors = "\n".join(err for _, err in outputs)
    assert [process.returncode for process in processes] == [0, 0], errors
    return [json.loads(out.splitlines()[-1]) for out, _ in outputs]


def run_example(name, *arguments):
    """Run a script of the folder `examples`, and return what it prints."""
    command = [sys.executable, ROOT / "examples" / name, *map(str, arguments)]
    # On a busy machine torch's threads spin while they wait for each other.
    environment = {**os.environ, "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    return done.stdout
