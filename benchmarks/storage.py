"""Times shuffled loading on `train` from slow storage, beside the same storage with no delay.

"s3" needs s3fs, and SeaweedFS's `weed` on the PATH or in RECFEED_WEED. "disk" needs `cc`.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import median

import recfeed as rf
from recfeed import transforms as T

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))
from support import s3_server  # noqa: E402

BATCH = 64
# So many that a batch's records are hardly ever neighbours, which would share a request.
SAMPLES = 4096


def measure(path, options, args):
    """Samples/s and this process's CPU ms for each, once reading ahead has settled."""
    steps = [
        T.RandomResizedCrop(224),
        T.RandomHorizontalFlip(),
        T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD),
    ]
    source = rf.open(path, storage_options=options)
    # With no tables kept, every epoch is a first one, so no rate gains from running longer.
    settings = {"shuffle": True, "isolation": args.isolation, "seek_memory_mb": 0}
    with rf.Loader(source, steps, batch_size=BATCH, **settings) as loader:
        batches = (batch for _ in iter(int, 1) for batch in loader)
        for _ in islice(batches, 32):
            pass
        began, cpu, count = time.perf_counter(), time.process_time(), 0
        while (spent := time.perf_counter() - began) < args.seconds:
            count += len(next(batches).indices)
        return count / spent, 1000 * (time.process_time() - cpu) / count


@contextlib.contextmanager
def proxy(port, delay_ms):
    command = [sys.executable, HERE / "delaying_proxy.py", str(port), str(delay_ms)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        yield int(process.stdout.readline())


@contextlib.contextmanager
def s3(folder, delay_ms):
    os.environ.update(s3_server.ENVIRONMENT)
    with contextlib.ExitStack() as stack:
        home = stack.enter_context(tempfile.TemporaryDirectory())
        server = stack.enter_context(s3_server.S3Server(home))
        prompt, late = (stack.enter_context(proxy(server.port, ms)) for ms in (0, delay_ms))
        url = server.upload(folder, "photos") + "/photos.rec"
        ports = {"no delay": server.port, "proxy, no delay": prompt, f"proxy, {delay_ms} ms": late}
        yield {name: (url, s3_server.options_for(port), {}) for name, port in ports.items()}


@contextlib.contextmanager
def disk(folder, delay_ms):
    with tempfile.TemporaryDirectory() as home:
        code, library = HERE.parent / "tests/support/slow_disk.c", f"{home}/slow.so"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", library, code, "-ldl"], check=True)
        slow = {"LD_PRELOAD": library, "SLOW_DISK_US": str(1000 * delay_ms)}
        path = str(folder / "photos.rec")
        yield {"no delay": (path, None, {}), f"{delay_ms} ms for each read": (path, None, slow)}


def compare(store, cases, args):
    runs = {name: [] for name in cases}
    for turn in range(args.rounds):
        for name in list(cases)[:: -1 if turn % 2 else 1]:
            *job, environment = cases[name]
            command = [sys.executable, "-W", "ignore", *sys.argv, "--only", json.dumps(job)]
            out = subprocess.check_output(command, env={**os.environ, **environment})
            runs[name].append(json.loads(out))
    first = median(rate for rate, _ in runs["no delay"])
    for name, results in runs.items():
        rates, cpu = zip(*results, strict=True)
        figures = f"{median(rates):.0f} | {min(rates):.0f}-{max(rates):.0f} | {median(cpu):.2f}"
        print(f"| {store} | {name} | {figures} | {median(rates) / first:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder made by prepare.py")
    parser.add_argument("--stores", nargs="+", choices=["s3", "disk"], default=["s3", "disk"])
    parser.add_argument("--delay-ms", type=int, default=20)
    parser.add_argument("--isolation", default="auto")
    parser.add_argument("--indexed", action="store_true", help="with a .seek file")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--only", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.only:
        print(json.dumps(measure(*args.only, args)))
        return
    photos = rf.open(args.data / "photos.rec")
    with tempfile.TemporaryDirectory() as name:
        with rf.RecordWriter(path := Path(name, "photos.rec")) as writer:
            for position in range(SAMPLES):
                writer.write(*photos.read(position % len(photos)))
        if args.indexed:
            subprocess.check_output([sys.executable, "-m", "recfeed", "index", path])
        print("| store | delay | samples/s | range | CPU ms | ratio |\n|---|---|--:|--:|--:|--:|")
        for store in args.stores:
            with {"s3": s3, "disk": disk}[store](Path(name), args.delay_ms) as cases:
                compare(store, cases, args)


if __name__ == "__main__":
    main()
