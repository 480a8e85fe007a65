"""Times everyday jobs: CPU time for each image, beside the way that users have today.

Each module `job_*.py` in this folder has a dict `JOBS` of names and `Job`s. Every contender runs in
a new process with an empty cache, and is charged for its whole process tree. The first epoch
includes opening the data and making the loader, but not importing.
"""

import argparse
import gc
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

import peers

# The jobs of the README's chart, with the label and the contender of each.
EVERYDAY = {
    "train": ("ImageNet crops", "recfeed"),
    "timm": ("timm's recipe", "recfeed"),
    "faces": ("Faces", "recfeed"),
    "tables": ("Hugging Face Parquet", "new Parquet"),
    "dataset-own": ("An unchanged Dataset", "recfeed"),
    "clip": ("CLIP", "recfeed"),
    "sdxl": ("SDXL", "recfeed"),
    "dino": ("DINO", "recfeed"),
    "cityscapes": ("Cityscapes", "recfeed"),
    "super-resolution": ("Super-resolution", "recfeed"),
    "ssd": ("SSD", "recfeed"),
    "yolo": ("YOLO", "recfeed"),
    "mask-rcnn": ("Mask R-CNN", "recfeed"),
    "detr": ("DETR", "recfeed"),
}


class Job(NamedTuple):
    """One row of the table.

    Attributes:
        prepare: writes the data into an empty folder, given that and a list of JPEG photos. Jobs
            that have the same function share the folder, which is kept for later runs.
        contenders: by name, with the peer first, a function of that folder and the number of
            workers. It returns a loader, each iteration of which is an epoch.
        images: how many there are in an epoch.
        imports: the modules to import before the clock starts, beside recfeed and torch.
        one_pass: whether users see each image only once, so that later epochs do not matter.
        set_up: what every contender needs once, whatever the size of the data. It is not timed.
        workload: if given, the peers are those of peers.py for it, and no contender is one.
    """

    prepare: Callable[[Path, list[Path]], None]
    contenders: dict[str, Callable[[Path, int], Iterable]]
    images: int
    imports: tuple[str, ...] = ()
    one_pass: bool = False
    set_up: Callable[[], object] = lambda: None
    workload: str = ""


def all_jobs():
    """The modules import their frameworks inside their functions, so this is quick."""
    paths = sorted(Path(__file__).parent.glob("job_*.py"))
    return {name: job for p in paths for name, job in importlib.import_module(p.stem).JOBS.items()}


def folder_of(job, args):
    folder = args.data / f"{job.prepare.__module__}.{job.prepare.__name__}"
    if not folder.exists():
        photos = sorted(p for p in args.photos.rglob("*") if p.suffix.lower() in (".jpeg", ".jpg"))
        args.data.mkdir(parents=True, exist_ok=True)
        unfinished = Path(tempfile.mkdtemp(dir=args.data))
        job.prepare(unfinished, photos)
        unfinished.rename(folder)
    return folder


def cpu_seconds():
    """Of this process and all its descendants, the dead ones included."""
    total = time.process_time() + sum(os.times()[2:4])
    for child in psutil.Process().children(recursive=True):
        total += sum(child.cpu_times()[:4])
    return total


def read(value):
    """A page of shared memory costs nothing until it is read."""
    if hasattr(value, "reshape"):
        value.reshape(-1)[::1024].sum()
    elif isinstance(value, (dict, list, tuple)):
        for part in value.values() if isinstance(value, dict) else value:
            read(part)


def measure(job, contender, args):
    """Milliseconds for each image in the first epoch and in later ones, and the Python rows."""
    for name in ("recfeed.transforms", "torch", *job.imports):
        importlib.import_module(name)
    sys.modules["torch"].set_num_threads(1)
    job.set_up()
    gc.collect()

    def epoch():
        for batch in loader:
            read(batch)

    began = cpu_seconds()
    loader = job.contenders[contender](folder_of(job, args), args.workers)
    epoch()
    first = cpu_seconds()
    epochs, deadline = 0, time.perf_counter() + args.seconds
    while not job.one_pass and (not epochs or time.perf_counter() < deadline):
        epoch()
        epochs += 1
    later = (cpu_seconds() - first) / epochs if epochs else first - began
    in_python = loader.stats()["planned_in_python"] if hasattr(loader, "stats") else None
    return 1000 * (first - began) / job.images, 1000 * later / job.images, in_python


def in_new_process(name, contender):
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, *sys.argv, "--only", name, contender]
        environment = os.environ | {"RECFEED_CACHE": cache}
        done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=environment)
    return json.loads(done.stdout.splitlines()[-1])


def in_own_environment(job, peer, args):
    """These keep nothing from epoch to epoch, and are not charged for their start."""
    ms = peers.cpu_ms_per_image(peer, job.workload, folder_of(job, args), args)
    return ms, ms, None


def print_rows(name, job, args):
    """Gains are over the peer that is fastest in later epochs."""
    others = peers.installed(args.root, job.workload) if job.workload else [*job.contenders][:1]
    if not others:
        print(f"{name} has no peer. Run setup.sh, and set RECFEED_PEERS.", file=sys.stderr)
        return
    runs = {who: [] for who in [*others, *job.contenders]}
    for turn in range(args.rounds):
        for who in list(runs)[:: -1 if turn % 2 else 1]:
            is_here = who in job.contenders
            runs[who].append(
                in_new_process(name, who) if is_here else in_own_environment(job, who, args)
            )
    times = {who: [median(run[at] for run in own) for at in (0, 1)] for who, own in runs.items()}
    peer = min(others, key=lambda who: times[who][1])
    for who, own in times.items():
        cells = [
            f"{ms:.3g} | {theirs / ms:.1f}" for ms, theirs in zip(own, times[peer], strict=True)
        ]
        later = " | " if job.one_pass else cells[1]
        in_python = "" if (count := runs[who][0][2]) is None else count
        print(f"| {name} | {who} | {cells[0]} | {later} | {in_python} |", flush=True)
    with open(args.json, "a") as log:
        print(json.dumps({"job": name, "peer": peer, "ms": times}), file=log)


def main():
    jobs = all_jobs()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with at least 256 JPEG photos")
    parser.add_argument("data", type=Path, help="the folder that keeps each job's data")
    parser.add_argument("--jobs", nargs="+", choices=[*jobs, "all"], default=list(EVERYDAY))
    parser.add_argument(
        "--root",
        type=Path,
        default=os.getenv("RECFEED_PEERS"),
        help="the folder that setup.sh filled",
    )
    parser.add_argument("--json", default=os.devnull, help="append each job's times, for chart.py")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2, help="the least for later epochs")
    parser.add_argument("--workers", type=int, default=len(psutil.Process().cpu_affinity()))
    parser.add_argument("--only", nargs=2, metavar=("JOB", "CONTENDER"), help="print one run")
    args = parser.parse_args()
    if args.only:
        name, contender = args.only
        folder_of(jobs[name], args)
        print(json.dumps(measure(jobs[name], contender, args)), flush=True)
        return
    print("| job | loader | first epoch, ms | gain | later epochs, ms | gain | planned in Python |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in jobs if "all" in args.jobs else args.jobs:
        folder_of(jobs[name], args)
        print_rows(name, jobs[name], args)


if __name__ == "__main__":
    main()
