"""Usage: checking.py DATA, the folder made by prepare.py.

Prints the rate of `rf.check` over that of a first epoch, and how the time and the memory of `check`
and `repair` grow with the number of records.
"""

import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

import recfeed as rf
from recfeed import transforms as T

ROUNDS = 3
COUNTS = (100_000, 1_000_000)
LARGE_SET = 17_000_000
STEPS = {
    "photos": [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(0.45, 0.22)],
    "faces": [T.RandomHorizontalFlip(), T.Normalize(0.5, 0.5)],
}
# The peak is read in the child, since getrusage would count the parent's memory at the fork.
MEASURED = """
import contextlib, io, json, sys, time
from recfeed._cli.main import main
import recfeed._cli.commands.check, recfeed._cli.commands.repair
start, cpu = time.perf_counter(), time.process_time()
with contextlib.redirect_stdout(io.StringIO()):
    assert main(sys.argv[1:]) == 0
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
print(json.dumps([time.perf_counter() - start, time.process_time() - cpu, peak]))
"""


def first_epoch(paths, steps):
    with rf.Loader(rf.open(paths, exif=False), steps, batch_size=64, shuffle=True) as loader:
        for _ in loader:
            pass


def timed(function, *arguments):
    start, cpu = time.perf_counter(), time.process_time()
    function(*arguments)
    return time.perf_counter() - start, time.process_time() - cpu


def compare(name, path):
    """A short set is opened several times over, as one. The best of alternating rounds counts."""
    paths = [path] * max(1, 2000 // len(rf.open(path)))
    count = len(rf.open(paths))
    rounds = [
        (*timed(rf.check, paths), *timed(first_epoch, paths, STEPS[name])) for _ in range(ROUNDS)
    ]
    check, check_cpu, epoch, epoch_cpu = map(min, zip(*rounds, strict=True))
    print(
        f"{name}: check {count / check:,.0f} images/s, first epoch {count / epoch:,.0f}: "
        f"{epoch / check:.2f} x ({epoch_cpu / check_cpu:.2f} x by CPU time)"
    )


def write_set(path, count):
    """Tiny images, so that the cost of each record is all there is. One in 1,000 is a copy."""
    Image.new("RGB", (8, 8), "teal").save(out := io.BytesIO(), "JPEG", optimize=True)
    jpeg = out.getvalue()
    with rf.RecordWriter(path, overwrite=True) as writer:
        writer.write(jpeg[:2] + b"\xff\xfe\0\x08" + bytes(6) + jpeg[2:], 0)
    # That record's label, its id and a word of its comment are set in each copy.
    words, keys = np.tile(np.fromfile(path, "<u4"), (count, 1)), np.arange(count)
    words.view("<f4")[:, 3], words[:, 4], words[:, 10] = keys // 50, keys, keys - (keys % 1000 == 1)
    words.tofile(path)
    path.with_suffix(".idx").write_text(
        "".join(f"{n}\t{n * words[0].nbytes}\n" for n in range(count))
    )


def growth(folder):
    paths = [folder / f"{count}.rec" for count in COUNTS]
    for path, count in zip(paths, COUNTS, strict=True):
        write_set(path, count)
    for command, *rest in (["check"], ["repair", folder / "out.rec", "--overwrite"]):
        small, large = (
            json.loads(subprocess.check_output([sys.executable, "-c", MEASURED, command, p, *rest]))
            for p in paths
        )
        each = (large[2] - small[2]) / (COUNTS[1] - COUNTS[0])
        print(
            f"{command}: {COUNTS[0]:,} records {small[0]:.2f} s, {COUNTS[1]:,} records "
            f"{large[0]:.2f} s: {large[0] / small[0]:.1f} x ({large[1] / small[1]:.1f} x by CPU "
            f"time). {each:.0f} bytes for each record, or about "
            f"{(small[2] + each * LARGE_SET) / 1e9:.1f} GB for {LARGE_SET:,}"
        )


if __name__ == "__main__":
    for name in STEPS:
        compare(name, Path(sys.argv[1], f"{name}.rec"))
    with tempfile.TemporaryDirectory() as scratch:
        growth(Path(scratch))
