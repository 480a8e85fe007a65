"""Time `recfeed pack` against MXNet's im2rec.py with equal workers, and at ten times the size.

Both shrink the same photos to a shorter side of 256 and store JPEGs of quality 95. Photos that are
no larger are left out, since im2rec.py would enlarge those and `pack` would only copy them.
"""

import argparse
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from PIL import Image

import recfeed as rf

SIDE = 256
RECFEED = [sys.executable, "-m", "recfeed"]
# A child's own peak: that of wait4 starts at its parent's.
WITH_PEAK = """
import sys
from recfeed._cli.main import main
assert main(sys.argv[2:]) == 0
open(sys.argv[1], "w").write(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float


def cost_of(*command):
    began, before = time.perf_counter(), os.times()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return Cost(time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4]))


def write_list(path, files, count):
    path.write_text("".join(f"{i}\t{i % 10}\t{files[i % len(files)]}\n" for i in range(count)))


def compare(job, scratch):
    photos = [p for p in sorted(job.photos.resolve().rglob("*")) if p.suffix.lower() == ".jpeg"]
    photos = [p for p in photos if min(Image.open(p).size) > SIDE]
    python = job.peers / "mxnet" / "bin" / "python"
    script = next((job.peers / "mxnet").rglob("im2rec.py"))
    counts = {"many": job.images, "few": 1}
    for name, count in counts.items():
        write_list(scratch / f"{name}.lst", photos, count)

    def commands(name):
        stem, resize = scratch / name, ("--resize", SIDE)
        classic = (stem, scratch, *resize, "--num-thread", job.workers)
        own = (f"{stem}.lst", f"{stem}.rec", *resize, "--workers", job.workers, "--overwrite")
        return {
            "im2rec.py": (python, script, *classic),
            "recfeed im2rec": (*RECFEED, "im2rec", *classic),
            "recfeed pack": (*RECFEED, "pack", *own),
        }

    costs = {(tool, name): [] for name in counts for tool in commands(name)}
    for _ in range(job.rounds):
        for (tool, name), found in costs.items():
            found.append(cost_of(*commands(name)[tool]))
            packed = rf.open(scratch / f"{name}.rec")
            assert len(packed) == counts[name]
            assert min(packed.sizes[-1]) == SIDE
            for file in scratch.glob(f"{name}.*"):
                if file.suffix != ".lst":
                    file.unlink()
    middle = {
        case: Cost(*map(statistics.median, zip(*found, strict=True)))
        for case, found in costs.items()
    }
    print(f"{job.images} photos, {job.workers} workers, median of {job.rounds}")
    print(f"{'':16}{'whole run':>22}{'less start-up':>22}{'CPU, less start-up':>22}")
    peer = None
    for tool in commands("many"):
        many, few = middle[tool, "many"], middle[tool, "few"]
        times = many.wall_s, many.wall_s - few.wall_s, many.cpu_s - few.cpu_s
        peer = peer or times
        cells = [
            f"{job.images / t:,.0f}/s {p / t:5.2f} x" for t, p in zip(times, peer, strict=True)
        ]
        print(f"{tool:16}" + "".join(f"{cell:>22}" for cell in cells))


def scale(job, scratch):
    image = io.BytesIO()
    Image.radial_gradient("L").resize((32, 32)).convert("RGB").save(image, "JPEG")
    print(f"\n{'tiny records':>12}{'wall s':>10}{'CPU s':>10}{'peak MB':>10}")
    for count in (job.records, 10 * job.records):
        with rf.RecordWriter(scratch / "tiny.rec", overwrite=True) as writer:
            for position in range(count):
                writer.write(image.getvalue(), position % 1000)
        cost = cost_of(
            *(sys.executable, "-c", WITH_PEAK, scratch / "peak", "pack", scratch / "tiny.rec"),
            *(scratch / "out.rec", "--shuffle", "--overwrite", "--workers", job.workers),
        )
        peak = int((scratch / "peak").read_text()) / 1024
        print(f"{count:12,}{cost.wall_s:10.2f}{cost.cpu_s:10.2f}{peak:10.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, default=os.environ.get("RECFEED_PHOTOS"))
    parser.add_argument("--peers", type=Path, default=os.environ.get("RECFEED_PEERS"))
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--images", type=int, default=4000)
    parser.add_argument("--records", type=int, default=30_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["compare", "scale"])
    job = parser.parse_args()
    if job.only != "scale" and not (job.photos and job.peers):
        parser.error("give --photos, a folder of .JPEG files, and --peers, which setup.sh makes")
    with tempfile.TemporaryDirectory() as scratch:
        for part in (compare, scale):
            if job.only in (None, part.__name__):
                part(job, Path(scratch))


if __name__ == "__main__":
    main()
