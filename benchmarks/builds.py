"""This build of recfeed beside another, such as a release: the same bytes, and how fast.

Usage: builds.py OTHER_PYTHON DATA [JOB ...], where DATA is a folder made by prepare.py, and
OTHER_PYTHON is an interpreter that has the other build. The torch jobs need torchvision in both.

Each job runs in a new process, for the two builds in turn. Its first two epochs are hashed, and
later ones are timed.
"""

import hashlib
import json
import subprocess
import sys
import time
import warnings
from pathlib import Path
from statistics import median

import numpy as np

import recfeed as rf
import workloads
from recfeed import transforms as T

ROUNDS, SECONDS = 5, 1.5
NORMALIZE = T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
FLIP = [T.RandomHorizontalFlip(), NORMALIZE]
CIFAR = [T.RandomCrop(32, padding=4), *FLIP]


def steps_of(workload, *more):
    return [*workloads.steps_of(workload), *more, NORMALIZE]


def loader(path, steps, batch_size=256, opening=None, **options):
    def make(data):
        source = rf.open(data / path, **opening or {})
        return rf.Loader(source, steps, batch_size=batch_size, shuffle=True, seed=3, **options)

    return make


def missing_files(data):
    names = [f"{n % 10}/{n}.jpg" if n % 64 else f"{n}.gone" for n in range(8192)]
    source = rf.Images(names, [0] * len(names), root=data / "thumbnails")
    return rf.Loader(source, FLIP, batch_size=256, on_error="replace", max_errors=999)


def masks(data):
    source = rf.open(data / "photos.rec")
    images = [source.read(n)[0] for n in range(len(source))]
    arrays = [(np.indices(size).sum(0) // 40).astype(np.uint8) for size in source.sizes]
    return rf.Loader(rf.Images(images, masks=arrays), steps_of("train"), batch_size=64)


def drop_in(last_transforms):
    def make(data):
        import torch
        import torchvision
        from torchvision import transforms

        from recfeed.compat.torch import DataLoader

        torch.manual_seed(0)
        crop = [transforms.RandomResizedCrop(224), transforms.ToTensor(), *last_transforms]
        folder = torchvision.datasets.ImageFolder(data / "photos", transforms.Compose(crop))
        return DataLoader(folder, 64, shuffle=True, num_workers=2, persistent_workers=True)

    return make


class Floats:
    def __len__(self):
        return 8192

    def __getitem__(self, index):
        return np.full(8, index, np.float32), index


def python_dataset(data):
    from recfeed.compat.torch import DataLoader

    return DataLoader(Floats(), 64, num_workers=2)


class RecordIter:
    def __init__(self, data, as_array=np.asarray):
        from recfeed.compat import mxnet as mx

        self.as_array = as_array
        self.records = mx.io.ImageRecordIter(
            path_imgrec=str(data / "photos.rec"),
            data_shape=(3, 224, 224),
            batch_size=64,
            shuffle=True,
            random_resized_crop=True,
            rand_mirror=True,
            preprocess_threads=2,
        )

    def __iter__(self):
        for batch in self.records:
            yield self.as_array(batch.data[0]), self.as_array(batch.label[0])
        self.records.reset()


def gluoncv_ssd(data):
    from recfeed.compat import gluoncv
    from recfeed.compat import mxnet as mx
    from recfeed.compat.gluoncv.data.batchify import Stack, Tuple
    from recfeed.compat.gluoncv.data.transforms.presets.ssd import SSDDefaultTrainTransform

    mx.random.seed(0)
    np.random.seed(0)
    anchors = rf.detection.ssd_anchors("ssd_512_resnet50_v1_voc", 512, 512)
    records = gluoncv.data.RecordFileDetection(str(data / "boxes.rec"))
    dataset = records.transform(SSDDefaultTrainTransform(512, 512, anchors))
    stack = Tuple(Stack(), Stack(), Stack())
    return mx.gluon.data.DataLoader(dataset, 32, batchify_fn=stack, num_workers=2)


JOBS = {
    "train": loader("photos.rec", steps_of("train"), 64),
    "train, no workers": loader("photos.rec", steps_of("train"), 64, workers=0),
    "train, first epoch": loader("photos.rec", steps_of("train"), 64, seek_memory_mb=0),
    "train, a Python step": loader("photos.rec", steps_of("train", workloads.in_python), 64),
    "val": loader("photos.rec", steps_of("val"), 64),
    "heavy": loader("photos.rec", steps_of("heavy"), 64),
    "mixup": loader("photos.rec", [*steps_of("train"), T.MixUp(num_classes=1000)], 64),
    "faces": loader("faces.rec", FLIP),
    "ssd": loader("boxes.rec", steps_of("ssd"), 32),
    "ssd, anchors": loader("boxes.rec", steps_of("ssd", workloads.ssd_targets())[:-1], 32),
    "masks": masks,
    "rotated photos": loader("rotated.rec", steps_of("train"), 64, {"exif": True}),
    "png": loader("png.rec", steps_of("train"), 32),
    "thumbnails": loader("thumbnails.rec", FLIP),
    "thumbnails, cropped": loader("thumbnails.rec", CIFAR),
    "thumbnails, batches of 32": loader("thumbnails.rec", FLIP, 32),
    "thumbnails, batches of 1": loader("thumbnails.rec", FLIP, 1),
    "thumbnails, files": loader("thumbnails", FLIP),
    "thumbnails, missing files": missing_files,
    "thumbnails, captions": loader("thumbnails.tar", FLIP, opening={"target": "txt"}),
    "thumbnails, JSON": loader("thumbnails.tar", FLIP, opening={"target": "json"}),
    "torch, ImageFolder": drop_in([]),
    "torch, a lambda": drop_in([lambda image: image]),
    "torch, 8 floats": python_dataset,
    "mxnet": RecordIter,
    "mxnet, asnumpy": lambda data: RecordIter(data, lambda array: array.asnumpy()),
    "gluoncv": gluoncv_ssd,
}


def feed(digest, value):
    if isinstance(value, dict | rf.Boxes):
        value = sorted(dict(getattr(value, "__dict__", value)).items())
    if isinstance(value, list | tuple):
        for item in value:
            feed(digest, item)
    else:
        array = np.asarray(value.asnumpy() if hasattr(value, "asnumpy") else value)
        digest.update(repr((array.dtype, array.shape)).encode() + array.tobytes())


def run(job, data):
    warnings.simplefilter("ignore", rf.DataWarning)
    batches, digest = JOBS[job](data), hashlib.sha256()
    for _ in range(2):
        for batch in batches:
            feed(digest, list(batch))
    began, count = time.perf_counter(), 0
    while time.perf_counter() - began < SECONDS:
        count += sum(len(batch[0]) for batch in batches)
    print(json.dumps([digest.hexdigest(), count / (time.perf_counter() - began)]))


def main(other, data, *jobs):
    print("| job | the other, samples/s | this, samples/s | ratio | batches |")
    print("|---|--:|--:|--:|---|")
    for job in jobs or JOBS:
        rates, digests = {other: [], sys.executable: []}, set()
        for turn in range(ROUNDS):
            for python in list(rates)[:: -1 if turn % 2 else 1]:
                printed = subprocess.check_output([python, __file__, "--run", job, data])
                digest, rate = json.loads(printed)
                rates[python].append(rate)
                digests.add(digest)
        theirs, ours = map(median, rates.values())
        verdict = "equal" if len(digests) == 1 else "DIFFERENT"
        print(
            f"| {job} | {theirs:,.0f} | {ours:,.0f} | {ours / theirs:.2f} | {verdict} |", flush=True
        )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    run(sys.argv[2], Path(sys.argv[3])) if sys.argv[1] == "--run" else main(*sys.argv[1:])
