"""How long a loader of built-in steps holds the GIL for each sample. Linux; needs a C compiler.

Usage: gil.py DATA [WORKLOAD ...], where DATA is a folder made by prepare.py.

CPython signals one condition variable when a thread has taken the GIL, and another when it lets go.
A preloaded library adds up the CPU time between the two, in every thread, the consumer's included.
The time that a waiting thread needs to wake is not in the figure.

Each workload runs twice. On its own data a few cores seldom take the GIL, and always from cold
caches. Many cores would take it so often that the interpreter stays in the cache. That is imitated
with thumbnails, of which only the middle is delivered: the work under the GIL is the same.
"""

import ctypes
import io
import os
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from statistics import median

from PIL import Image

import common
import recfeed as rf
from recfeed import transforms as T
from workloads import steps_of

METER = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <time.h>
static void *taken, *dropped, *last, *before_last;
static _Thread_local long long start;
static _Atomic long long total;
static long long now(void) {
  struct timespec t;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
  return t.tv_sec * 1000000000LL + t.tv_nsec;
}
int pthread_cond_signal(void* condition) {
  static int (*real)(void*);
  if (!real) real = dlsym(RTLD_NEXT, "pthread_cond_signal");
  if (!taken) before_last = last, last = condition;
  if (condition == taken) start = now();
  if (condition == dropped && start) total += now() - start;
  return real(condition);
}
/* ctypes lets go of the GIL to call this, so the first call shows which variable is which. */
long long held_ns(void) {
  if (!taken) dropped = last, taken = before_last;
  return total;
}
"""
ROUNDS, SECONDS = 5, 1.0
EPOCH_SAMPLES = 2048  # at least, so that the start of an epoch weighs little, as in real use


def meter(folder):
    """The function that gives the nanoseconds so far, checked on work of both kinds.

    Unless the library is preloaded, this builds it in `folder` and runs the script again with it.
    """
    if not hasattr(ctypes.CDLL(None), "held_ns"):
        library = f"{folder}/meter.so"
        command = ["cc", "-O2", "-shared", "-fPIC", "-xc", "-", "-o", library, "-ldl"]
        subprocess.run(command, input=METER, text=True, check=True)
        environment = {**os.environ, "LD_PRELOAD": library}
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=environment))
    held_ns = ctypes.CDLL(None).held_ns
    held_ns.restype = ctypes.c_longlong
    time.sleep(0)
    held_ns()
    for work, share in ((lambda: sum(range(10**6)), 1), (lambda: os.urandom(10**7), 0)):
        before, began = held_ns(), time.thread_time_ns()
        work()
        if abs((held_ns() - before) / (time.thread_time_ns() - began) - share) > 0.2:
            sys.exit("The GIL of this Python cannot be timed in this way.")
    return held_ns


def lengthened(rec, folder):
    longer = folder / rec.name
    # Written anew each time, since an idle file may have left the page cache.
    longer.write_bytes(rec.read_bytes() * -(-EPOCH_SAMPLES // len(rf.open(rec))))
    return rf.open(longer)


def thumbnails(source, folder):
    Image.effect_noise((16, 16), 9).convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
    with rf.RecordWriter(path := folder / "thumbnails.rec", overwrite=True) as writer:
        for target, (height, width) in zip(source.targets, source.sizes, strict=True):
            if isinstance(target, rf.Boxes):
                target = rf.Boxes(target.xyxy * 16 / ((width, height) * 2), target.labels)
            writer.write(jpeg.getvalue(), target)
    return rf.open(path)


def report(name, source, steps, batch_size, held_ns):
    steps = [*steps, T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)]
    options = {"batch_size": batch_size, "shuffle": True, "last_batch": "rollover"}
    rounds, rates = [], []
    with rf.Loader(source, steps, **options) as loader:
        for _ in loader:  # builds the seek tables
            pass
        for _ in range(ROUNDS):
            before, samples, began = held_ns(), 0, time.monotonic()
            while time.monotonic() < began + SECONDS:
                samples += sum(len(images) for images, _ in loader)
            rounds.append((held_ns() - before) / samples / 1000)
            rates.append(samples / (time.monotonic() - began))
        read_ahead = loader.stats()["read_ahead"]
    note = f", with {read_ahead} samples read ahead from a slow disk" if read_ahead else ""
    print(
        f"{name}, batches of {batch_size}: {median(rounds):.2f} microseconds a sample "
        f"({min(rounds):.2f} to {max(rounds):.2f}) at {median(rates):,.0f} a second{note}",
        flush=True,
    )


def main(data, *workloads):
    with tempfile.TemporaryDirectory() as folder:
        held_ns = meter(folder)
        for workload, size in product(
            workloads or [*common.DATASET, "captions"], (common.BATCH, 256)
        ):
            if workload == "captions":
                steps = steps_of("train")
                tar = Path(data, "captions.tar")
                source = rf.open([tar] * -(-EPOCH_SAMPLES // len(rf.open(tar))), target="txt")
                report(workload, source, steps, size, held_ns)
                continue
            source = lengthened(Path(data, f"{common.DATASET[workload]}.rec"), Path(folder))
            steps = steps_of(workload)
            report(workload, source, steps, size, held_ns)
            small = thumbnails(source, Path(folder))
            report(f"{workload} on thumbnails", small, [*steps, T.CenterCrop(8)], size, held_ns)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
