"""The CPU time of GluonCV's loaders, as its training scripts make them. Python 3.8+.

The same code runs on the real GluonCV and, with `--recfeed`, on recfeed's. It prints a JSON line
with the milliseconds for each image, workers included, in a first epoch and in a second.
"""

import argparse
import json
import multiprocessing
import os
import random

import numpy as np

import common

BATCH, IMAGES = 16, 160


def loaders(rec, workers):
    import gluoncv as gcv
    import mxnet as mx
    from gluoncv.data.batchify import Append, Pad, Stack, Tuple
    from gluoncv.data.transforms.presets import rcnn, yolo
    from mxnet.gluon.data.vision import transforms

    boxes = gcv.data.RecordFileDetection(rec).take(IMAGES)
    padded = Tuple(Stack(), Pad(pad_val=-1))

    def loader(dataset, batchify_fn, **options):
        return mx.gluon.data.DataLoader(
            dataset, batchify_fn=batchify_fn, num_workers=workers, **options
        )

    train = yolo.YOLO3DefaultTrainTransform
    shuffled = {"batch_size": BATCH, "shuffle": True, "last_batch": "rollover"}
    yield "yolo_train", loader(boxes.transform(train(416, 416)), padded, **shuffled)

    sizes = [train(side, side) for side in range(320, 609, 32)]
    options = {"interval": 4, "batchify_fn": padded, "num_workers": workers, **shuffled}
    yield "yolo_many_sizes", gcv.data.RandomTransformDataLoader(sizes, boxes, **options)

    dataset = boxes.transform(yolo.YOLO3DefaultValTransform(416, 416))
    yield "yolo_val", loader(dataset, padded, batch_size=BATCH)

    # These two are the part of FasterRCNNTrainBatchify that needs no network.
    images_and_labels = Tuple(Pad((1, 2)), Pad(pad_val=-1))
    dataset = boxes.transform(rcnn.FasterRCNNDefaultTrainTransform(600, 1000))
    for size in (1, 2):
        order = gcv.data.sampler.SplitSortedBucketSampler([1] * len(boxes), size, shuffle=True)
        yield f"rcnn_train_{size}", loader(dataset, images_and_labels, batch_sampler=order)

    dataset = boxes.transform(rcnn.FasterRCNNDefaultValTransform(600, 1000))
    yield "rcnn_val", loader(dataset, Tuple(Append(), Append(), Append()), batch_size=1)

    pixels = mx.nd.array(np.random.randint(0, 256, (8 * len(boxes), 32, 32, 3)), dtype="uint8")
    steps = [
        gcv.data.transforms.RandomCrop(32, pad=4),
        transforms.RandomFlipLeftRight(),
        transforms.ToTensor(),
        transforms.Normalize(0.5, 0.2),
    ]
    dataset = mx.gluon.data.ArrayDataset(pixels, np.zeros(len(pixels), "int32"))
    dataset = dataset.transform_first(transforms.Compose(steps))
    yield "cifar_random_crop", loader(dataset, None, batch_size=128, shuffle=True)


def milliseconds(loader):
    before, count = common._cpu_seconds(), 0
    for images, *_ in loader:
        for part in images if isinstance(images, list) else [images]:
            part.wait_to_read()
            count += len(part)
    return 1000 * (common._cpu_seconds() - before) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rec")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--recfeed", action="store_true")
    args = parser.parse_args()
    if args.recfeed:
        import recfeed.compat

        recfeed.compat.install(force=True)
    times = {}
    for name, loader in loaders(args.rec, args.workers):
        random.seed(0)
        np.random.seed(0)  # so that both draw the same sizes
        times[name] = [milliseconds(loader), milliseconds(loader)]
    print(json.dumps(times), flush=True)
    for worker in multiprocessing.active_children():
        worker.terminate()
    os._exit(0)  # MXNet's threads do not survive the interpreter's shutdown


if __name__ == "__main__":
    main()
