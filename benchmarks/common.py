"""The stopwatch every runner shares. Python 3.8+, Linux, needs only NumPy."""

import argparse
import contextlib
import multiprocessing
import os
import struct
import time
from pathlib import Path

import numpy as np

BATCH = 64
PHOTOS, FACES, BOXES = 2048, 16384, 1024  # the records of each set
SIDE = {"train": 224, "val": 224, "heavy": 224, "faces": 112, "ssd": 512}
DATASET = {"train": "photos", "val": "photos", "heavy": "photos", "faces": "faces", "ssd": "boxes"}
SSD_MODEL = "ssd_512_resnet50_v1_voc"
SSD_FILL = (123, 117, 104)
TICK = os.sysconf("SC_CLK_TCK")
# ImageNet's colour principal components on the 0-255 scale, one in each column.
PCA = (
    np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
    * [55.46, 4.794, 1.148]
).astype("float32")


def read_records(rec):
    """A function from index to (label, JPEG bytes), for peers with no RecordIO reader.

    The label is a class, or rows of a class and four corners as fractions.
    """
    offsets = [
        int(line.split()[1]) for line in Path(rec).with_suffix(".idx").read_text().splitlines()
    ]
    offsets.append(os.path.getsize(rec))
    fd = os.open(rec, os.O_RDONLY)

    def read(i):
        raw = os.pread(fd, offsets[i + 1] - offsets[i], offsets[i])
        _, length, count, label = struct.unpack_from("<IIIf", raw)
        assert length < 2**29, f"record {i} is split, which this reader does not join"
        if count:
            floats = np.frombuffer(raw, "<f4", count, 32)
            rows = floats[int(floats[0]) :].reshape(-1, int(floats[1]))
            return rows, raw[32 + 4 * count : 8 + length]
        return int(label), raw[32 : 8 + length]

    return read


def endless_order(job):
    """Indices, epoch after epoch, so that a small set pays no restart that a large would not."""
    rng = np.random.default_rng(0)
    while True:
        yield from (rng.permutation(job.count).tolist() if job.shuffle else range(job.count))


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _tree():
    """{pid: stat fields} of this process and all its descendants."""
    stats = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            stats[pid] = _stat(pid)
    pids = [str(os.getpid())]
    for parent in pids:
        pids.extend(pid for pid, fields in stats.items() if fields[1] == parent)
    return {pid: stats[pid] for pid in pids}


def _cpu_seconds():
    return sum(int(ticks) for fields in _tree().values() for ticks in fields[11:15]) / TICK


def _drain(batches, seconds, group):
    """Take batches for `seconds`, in whole groups because parallel workers deliver together."""
    start, images = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        images += sum(len(next(batches)) for _ in range(group))
    return images


def parse_arguments(workloads):
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("--data", type=Path, required=True, help="folder made by prepare.py")
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--variant", default="")
    return parser.parse_args()


def _job(workloads):
    job = parse_arguments(workloads)
    job.side, job.shuffle = SIDE[job.workload], job.workload != "val"
    job.rec, job.idx = (str(job.data / (DATASET[job.workload] + ext)) for ext in (".rec", ".idx"))
    job.count = len(Path(job.idx).read_text().splitlines())
    job.files = sorted(map(str, (job.data / "photos").glob("*/*.jpg")))
    if job.workload == "faces":
        job.mean, job.std = [0.5] * 3, [0.5] * 3
    else:
        job.mean, job.std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    job.mean255, job.std255 = ([255 * v for v in values] for values in (job.mean, job.std))
    return job


def _check(batch, job):
    """Raise unless the peer did the work."""
    batch = batch.asnumpy() if hasattr(batch, "asnumpy") else np.asarray(batch)
    assert batch.shape == (BATCH, 3, job.side, job.side), batch.shape
    assert batch.dtype == "float32", batch.dtype
    is_normalised = abs(batch.mean()) < 1 and 0.2 < batch.std() < 2
    assert is_normalised, "the batch is not normalised"


def report(batches, job, warm_up):
    """Print the CPU milliseconds for each image that follows `warm_up` batches, and exit."""
    for _ in range(warm_up):
        next(batches)
    before = _cpu_seconds()
    images = _drain(batches, job.seconds, job.threads)
    print(1000 * (_cpu_seconds() - before) / images, flush=True)
    batches.close()
    for worker in multiprocessing.active_children():
        worker.terminate()
    # Some peers' threads are still prefetching, and do not survive the interpreter's shutdown.
    os._exit(0)


def main(loader, workloads):
    """Time `loader(job)`, an endless generator of finished batches."""
    job = _job(workloads)
    batches = loader(job)
    _check(next(batches), job)
    # An epoch, and enough to use up what was prefetched during the check.
    warm_up = max(-(-job.count // BATCH), 3 * job.threads)
    report(batches, job, warm_up + -warm_up % job.threads - 1)
