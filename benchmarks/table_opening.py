"""The CPU time and memory to open many indexed shards of Parquet or Arrow, and load a batch.

The shards are hard links to one file of 5,000 tiny images, with ImageNet's number of classes.
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import datasets
from PIL import Image

ROWS = 5000
# A child's own `ru_maxrss` would start at its parent's.
MEASURE = """
import sys, time, recfeed as rf
source = rf.open(sys.argv[1])
next(iter(rf.Loader(source, batch_size=64, shuffle=True)))
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM")).split()[1]
print(f"{len(source):,} rows: {time.process_time():.1f} s, {int(peak) / 1024:.0f} MB")
"""


def write(path):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "JPEG")
    images = [{"bytes": file.getvalue() + b"%d" % n, "path": f"{n}.JPEG"} for n in range(ROWS)]
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(num_classes=1000)}
    columns = {"image": images, "label": [n % 1000 for n in range(ROWS)]}
    data = datasets.Dataset.from_dict(columns, datasets.Features(features))
    if path.suffix == ".parquet":
        data.to_parquet(path, batch_size=100)
    else:
        data.save_to_disk(path.parent / "saved")
        next(path.parent.glob("saved/*.arrow")).rename(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shards", type=int, nargs="+", default=[200, 2000])
    counts = parser.parse_args().shards
    datasets.disable_progress_bars()
    for ending in (".parquet", ".arrow"):
        with tempfile.TemporaryDirectory() as root:
            write(first := Path(root, "one" + ending))
            for count in counts:
                (folder := Path(root, str(count))).mkdir()
                shards = [folder / f"train-{n:05}-of-{count:05}{ending}" for n in range(count)]
                for shard in shards:
                    os.link(first, shard)
                # Only now, since a link changes the file's status, and an index is of one status.
                command = [sys.executable, "-m", "recfeed", "index", first]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
                for shard in shards:
                    for own in (".rows", ".rows.seek"):
                        os.link(first.with_suffix(own), shard.with_suffix(own))
                print(ending[1:], end=", ", flush=True)
                subprocess.run([sys.executable, "-c", MEASURE, folder], check=True)


if __name__ == "__main__":
    main()
