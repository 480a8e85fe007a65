"""Loads under random kills, stops and interrupts: `python tests/soak.py --minutes 5`.

Every batch is compared with the epoch's order, and every sample with Pillow's pixels for its index.
No good sample may be lost or reported as bad.
At the end nothing may be left, and memory, threads and descriptors must not have grown.
"""

import argparse
import contextlib
import ctypes
import gc
import importlib.util
import itertools
import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
import warnings
from collections import Counter, deque
from pathlib import Path

import psutil
from support.soak_data import BATCH, COUNT, TIMEOUT_S, Data, order_of

import recfeed as rf
from recfeed._core.outside_faults import MachineError

ME = psutil.Process()
PACKAGE = os.path.dirname(rf.__file__) + os.sep
NATIVE_KINDS = [
    *itertools.product(["labels", "boxes"], ["thread", "process", "fork"]),
    ("own", "process"),
    ("own", "fork"),
]
TORCH_KINDS = [("torch folder", "thread"), ("torch own", "fork")]
# How far the last third of a run may lie above the middle one.
SLACK = {
    "mb": 8,
    "in_use_mb": 3,
    "objects": 5000,
    "worker_mb": 2,
    "mappings": 40,
    "threads": 2,
    "descriptors": 10,
}


class Saboteur(threading.Thread):
    """Kills and stops this process's children, at moments that the loaders cannot know."""

    def __init__(self, seed, every_s, spared):
        super().__init__(daemon=True)
        self.rng, self.every_s, self.spared = random.Random(seed), every_s, spared
        self.counts, self.over = Counter(), threading.Event()
        self.started, self.hit_young_at = set(), -float("inf")

    def run(self):
        while not self.over.wait(self.rng.expovariate(1 / self.every_s)):
            with contextlib.suppress(psutil.NoSuchProcess):
                self.strike()

    def strike(self):
        states = {w: w.status() for w in ME.children() if w not in self.spared}
        self.started = {w for w in states if w in self.started or states[w] == "sleeping"}
        # Five deaths in a row while starting rightly end a loader, so such blows are far apart.
        is_due = time.monotonic() > self.hit_young_at + 30
        workers = [w for w in states if is_due or w in self.started]
        if not workers:
            return
        worker = self.rng.choice([w for w in workers if states[w] == "running"] or workers)
        if worker not in self.started:
            self.hit_young_at = time.monotonic()
        if self.rng.random() < 0.75:
            worker.send_signal(self.rng.choice([signal.SIGKILL, signal.SIGTERM]))
            self.counts["kills"] += 1
        else:
            worker.suspend()
            self.counts["stops"] += 1
            self.over.wait(self.rng.choice([0.05, 0.3, 0.3, 1.5]) * TIMEOUT_S)
            worker.resume()


class Interrupter(threading.Thread):
    """Presses Ctrl-C at random moments. It takes effect only inside the `next` below,
    so end the soak itself with SIGTERM."""

    def __init__(self, seed, every_s):
        super().__init__(daemon=True)
        self.rng, self.every_s = random.Random(seed), every_s
        self.over, self.is_armed = threading.Event(), False
        signal.signal(signal.SIGINT, self.handle)

    def run(self):
        while not self.over.wait(self.rng.expovariate(1 / self.every_s)):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    def handle(self, number, frame):
        if self.is_armed and is_in_recfeed(frame):
            self.is_armed = False
            raise KeyboardInterrupt

    def next(self, batches):
        self.is_armed = True
        try:
            return next(batches)
        finally:
            self.is_armed = False


def is_in_recfeed(frame):
    """Once `next` has returned, it is up to the caller not to drop the batch."""
    names = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    return any(name.startswith(PACKAGE) for name in names)


class Run:
    """One loader, and the batches that it owes."""

    def __init__(self, data, kind, rng, counts, interrupter, keeps_loader=False):
        self.interrupter, self.keeps_loader = interrupter, keeps_loader
        self.data, self.kind, self.rng, self.counts = data, kind, rng, counts
        self.is_torch = kind in TORCH_KINDS
        self.on_error = rng.choice(["skip", "replace", "raise"])
        self.seed, self.epoch, self.owed = rng.randrange(1000), -1, deque()
        self.interrupts = 0  # of the batch that is due
        self.sampler = list(range(COUNT))
        self.loader = self.new_loader()

    def new_loader(self):
        self.counts["loaders"] += 1
        workers = self.rng.randint(1, 2)
        if self.is_torch:
            return self.data.drop_in(self.kind[0], self.sampler, workers, self.on_error, self.seed)
        return self.data.loader(*self.kind, workers, self.on_error, self.seed)

    def start_epoch(self):
        self.epoch += 1
        self.sampler[:] = order = order_of(self.seed, self.epoch)
        self.owed = deque(order[at : at + BATCH] for at in range(0, COUNT, BATCH))
        return iter(self.loader)

    def resume(self):
        state = json.loads(json.dumps(self.loader.state_dict()))
        if not self.keeps_loader and self.rng.random() < 0.3:
            self.loader = self.new_loader()  # the old one is dropped, and not closed
        self.loader.load_state_dict(state)
        self.counts["resumes"] += 1
        return iter(self.loader)

    def go(self, held, pause):
        """An epoch, or a part of one."""
        batches = self.start_epoch()
        while self.owed:
            try:
                self.take(batches, held)
            except KeyboardInterrupt:
                self.counts["interrupts"] += 1
                self.interrupts += 1
                if self.rng.random() < 0.3 and not self.is_torch:
                    batches = self.resume()
                continue
            self.interrupts = 0
            pause()
            chance = self.rng.random()
            if self.owed and chance < 0.03:
                self.counts["breaks"] += 1
                return
            if self.owed and chance < 0.05 and not self.is_torch:
                batches = self.resume()
        assert next(batches, None) is None, f"{self.kind}: a batch too many"
        self.counts["epochs"] += 1

    def take(self, batches, held):
        asked, bad = self.owed[0], self.data.bad[self.kind[0]]
        try:
            # A resume starts the batch anew, so without a limit a hang would never be judged.
            batch = self.interrupter.next(batches) if self.interrupts < 3 else next(batches)
        except MachineError:  # several blows can fall on one batch, which is still owed
            self.counts["machine errors"] += 1
            return
        except rf.SampleError as error:
            if self.on_error != "raise" or error.index not in bad.intersection(asked):
                raise
            self.counts["errors raised"] += 1
            self.owed.popleft()
            return
        self.owed.popleft()
        got = self.data.checked(batch)
        assert not bad & set(got), f"{self.kind}: delivered the bad samples {bad & set(got)}"
        blamed = [error for error in self.loader.errors if error.index not in bad]
        assert not blamed, f"{self.kind}: good samples were reported as bad: {blamed}"
        if self.on_error == "replace":
            is_right = len(got) == len(asked) and all(
                a == g or a in bad for a, g in zip(asked, got, strict=True)
            )
        else:
            is_right = got == [a for a in asked if a not in bad or self.on_error == "raise"]
        assert is_right, f"{self.kind}, {self.on_error}: got {got} for {asked}"
        self.counts["samples"] += len(got)
        self.counts["bad samples"] += len(bad & set(asked))
        if self.rng.random() < 0.1:
            held.append((batch, got))


def cpu_s():
    total = sum(ME.cpu_times()[:4])
    for worker in ME.children():
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(worker.cpu_times()[:2])
    return total


def private_mb(process):
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 2**20


class MallocCounts(ctypes.Structure):
    _fields_ = (("counts", ctypes.c_size_t * 10),)


def in_use_mb():
    """Without what glibc has freed but keeps, in up to eight arenas for each core."""
    ask = getattr(ctypes.CDLL(None), "mallinfo2", None)
    if ask is None:
        return 0
    ask.restype = MallocCounts
    counts = ask().counts
    return (counts[4] + counts[7]) / 2**20  # hblkhd and uordblks


def resources(spared=()):
    gc.collect()
    return {
        "mb": round(private_mb(ME), 1),
        "in_use_mb": round(in_use_mb(), 1),
        "objects": sys.getallocatedblocks(),
        "worker_mb": round(max((private_mb(w) for w in spared if w.is_running()), default=0), 1),
        "mappings": len(Path("/proc/self/maps").read_bytes().splitlines()),
        "threads": ME.num_threads(),
        "descriptors": ME.num_fds(),
        "children": len(ME.children()),
    }


def left_behind(before):
    """What there is more of than `before`, once threads have had time to end."""
    for _ in range(1200):
        now = resources()
        more = {n: now[n] - before[n] for n in ("threads", "descriptors", "children")}
        if max(more.values()) <= 0:
            return {}
        time.sleep(0.05)
    return more


def growth(readings):
    """Of each reading, by its least in a third of the run: workers come and go, a leak stays."""
    third = len(readings) // 3
    middle, last = readings[third : 2 * third], readings[2 * third :]
    return {n: round(min(r[n] for r in last) - min(r[n] for r in middle), 1) for n in SLACK}


def soak(data, kinds, options):
    rng, counts, readings = random.Random(options.seed), Counter(), []
    began, began_cpu_s = time.monotonic(), cpu_s()

    def pause():
        if rng.random() < 0.2:
            due_s = (cpu_s() - began_cpu_s) / options.cores - (time.monotonic() - began)
            time.sleep(min(max(due_s, 0), 1))

    interrupter = Interrupter(options.seed + 1, options.every / 4)
    # Its workers are never harmed, so that a leak in a worker has the whole run to show.
    veteran = Run(data, ("boxes", "process"), rng, counts, interrupter, keeps_loader=True)
    held = deque(maxlen=20)
    veteran.go(held, pause)
    spared = ME.children()
    saboteur = Saboteur(options.seed, options.every, spared)
    lasting = {kind: Run(data, kind, rng, counts, interrupter) for kind in kinds}
    saboteur.start()
    interrupter.start()
    try:
        while not readings or time.monotonic() - began < 60 * options.minutes:
            for kind in rng.sample(kinds, len(kinds)):
                lasting[kind].go(held, pause)
            passing = Run(data, rng.choice(kinds), rng, counts, interrupter)
            passing.go(held, pause)
            if not passing.is_torch and rng.random() < 0.5:
                passing.loader.close()
            del passing
            veteran.go(held, pause)
            for batch, got in held:
                assert data.checked(batch) == got, "a batch changed while it was held"
            readings.append(resources(spared))
            print(f"{time.monotonic() - began:6.0f} s", readings[-1], flush=True)
    finally:
        for thread in (saboteur, interrupter):
            thread.over.set()
            thread.join()
    counts["cores"] = round((cpu_s() - began_cpu_s) / (time.monotonic() - began), 2)
    return {**counts, **saboteur.counts}, readings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="0 is one round of every kind")
    parser.add_argument("--cores", type=float, default=0.4, help="the CPU to use, on average")
    parser.add_argument("--every", type=float, default=1, help="mean seconds between blows")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-torch", action="store_true")
    options = parser.parse_args()
    has_torch = not options.no_torch and importlib.util.find_spec("torchvision")
    kinds = NATIVE_KINDS + (TORCH_KINDS if has_torch else [])
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        data = Data(Path(folder), has_torch)
        before = resources()
        counts, readings = soak(data, kinds, options)
        print(json.dumps(counts))
        assert not (more := left_behind(before)), f"left behind: {more}"
    if len(readings) >= 15:  # fewer are all warming up
        grown = growth(readings)
        print("from the middle third to the last:", grown)
        assert all(grown[name] <= SLACK[name] for name in SLACK), "something grows"


if __name__ == "__main__":
    main()
