"""Data code that runs unchanged on MXNet and GluonCV, and on recfeed's layers for them.

Each of `LOADERS` takes the folder that prepare.py wrote and a number of workers. It gives a
function that yields the images of one epoch, a batch at a time.
"""

import functools
import random

import numpy as np

import common

MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
CROP = {
    "random_resized_crop": True,
    "min_random_area": 0.08,
    "max_random_area": 1,
    "min_aspect_ratio": 3 / 4,
    "max_aspect_ratio": 4 / 3,
    "rand_mirror": True,
}
AUGMENTED = {
    "random_resized_crop": True,
    "max_rotate_angle": 25,
    "max_aspect_ratio": 0.2,
    "max_shear_ratio": 0.2,
    "rand_mirror": True,
    **dict.fromkeys(["brightness", "contrast", "saturation", "pca_noise"], 0.2),
}
IMAGE_CROP = {"rand_crop": True, "rand_resize": True, "rand_mirror": True}
COLOURS = dict.fromkeys(["brightness", "contrast", "saturation"], 0.4)
PRESET_BATCH = 16


def files_of(data, name):
    return {"path_imgrec": str(data / f"{name}.rec"), "path_imgidx": str(data / f"{name}.idx")}


def of_iterator(batches):
    def epoch():
        yield from (batch.data[0] for batch in batches)
        batches.reset()

    return epoch


def of_loader(batches):
    def epoch():
        for images, *_ in batches:
            yield from images if isinstance(images, list) else [images]

    return epoch


def gluon_loader(dataset, workers, **options):
    import mxnet as mx

    return of_loader(mx.gluon.data.DataLoader(dataset, num_workers=workers, **options))


def record_iter(keywords, data, workers):
    import mxnet as mx

    names = [f"{kind}_{channel}" for kind in ("mean", "std") for channel in "rgb"]
    options = {**files_of(data, "photos"), **dict(zip(names, MEAN + STD)), **keywords}
    sizes = {"data_shape": (3, 224, 224), "batch_size": common.BATCH}
    return of_iterator(
        mx.io.ImageRecordIter(shuffle=True, preprocess_threads=workers, **sizes, **options)
    )


def image_iter(name, keywords, data, workers):
    import mxnet as mx

    kind, side = (mx.image.ImageDetIter, 256) if name == "boxes" else (mx.image.ImageIter, 224)
    options = {"shuffle": True, "mean": True, "std": True, **files_of(data, name), **keywords}
    return of_iterator(kind(common.BATCH, (3, side, side), **options))


def gluon(data, workers):
    from mxnet.gluon.data import vision

    chain = [
        vision.transforms.RandomResizedCrop(224),
        vision.transforms.RandomFlipLeftRight(),
        vision.transforms.ToTensor(),
        vision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ]
    dataset = vision.ImageRecordDataset(str(data / "photos.rec"))
    dataset = dataset.transform_first(vision.transforms.Compose(chain))
    return gluon_loader(dataset, workers, batch_size=common.BATCH, shuffle=True)


def preset(name, data, workers):
    """As GluonCV's training scripts make it."""
    import gluoncv as gcv
    from gluoncv.data.batchify import Append, Pad, Stack, Tuple
    from gluoncv.data.transforms.presets import rcnn, yolo

    random.seed(0)
    np.random.seed(0)  # so that both draw the same sizes
    boxes = gcv.data.RecordFileDetection(str(data / "boxes.rec")).take(IMAGES[f"gluoncv-{name}"])
    padded = {"batch_size": PRESET_BATCH, "batchify_fn": Tuple(Stack(), Pad(pad_val=-1))}
    if name == "yolo-sizes":
        sizes = [yolo.YOLO3DefaultTrainTransform(side, side) for side in range(320, 609, 32)]
        options = {"interval": 4, "shuffle": True, "num_workers": workers, **padded}
        return of_loader(gcv.data.RandomTransformDataLoader(sizes, boxes, **options))
    # For training, the part of FasterRCNNTrainBatchify that needs no network.
    pairs = {"batch_size": 2, "batchify_fn": Tuple(Pad((1, 2)), Pad(pad_val=-1)), "shuffle": True}
    singles = {"batch_size": 1, "batchify_fn": Tuple(Append(), Append(), Append())}
    transform, options = {
        "yolo": (yolo.YOLO3DefaultTrainTransform(416, 416), {"shuffle": True, **padded}),
        "yolo-val": (yolo.YOLO3DefaultValTransform(416, 416), padded),
        "rcnn": (rcnn.FasterRCNNDefaultTrainTransform(600, 1000), pairs),
        "rcnn-val": (rcnn.FasterRCNNDefaultValTransform(600, 1000), singles),
    }[name]
    return gluon_loader(boxes.transform(transform), workers, **options)


def cifar(data, workers):
    """GluonCV's `RandomCrop` runs in Python."""
    import gluoncv as gcv
    import mxnet as mx
    from mxnet.gluon.data.vision import transforms

    count = IMAGES["gluoncv-cifar"]
    pixels = mx.nd.array(np.random.randint(0, 256, (count, 32, 32, 3)), dtype="uint8")
    steps = [gcv.data.transforms.RandomCrop(32, pad=4), transforms.RandomFlipLeftRight()]
    steps += [transforms.ToTensor(), transforms.Normalize(0.5, 0.2)]
    dataset = mx.gluon.data.ArrayDataset(pixels, np.zeros(count, "int32"))
    dataset = dataset.transform_first(transforms.Compose(steps))
    return gluon_loader(dataset, workers, batch_size=128, shuffle=True)


PRESETS = ("yolo", "yolo-sizes", "yolo-val", "rcnn", "rcnn-val")
ON_PHOTOS = {
    "mxnet-crop": functools.partial(record_iter, CROP),
    "mxnet-augmented": functools.partial(record_iter, AUGMENTED),
    "mxnet-gluon": gluon,
    "mxnet-image": functools.partial(image_iter, "photos", IMAGE_CROP),
    "mxnet-image-val": functools.partial(image_iter, "photos", {"resize": 256}),
    "mxnet-image-colours": functools.partial(
        image_iter, "photos", {**IMAGE_CROP, **COLOURS, "pca_noise": 0.1}
    ),
}
ON_BOXES = {
    # The crop of "Dive into Deep Learning".
    "mxnet-det": functools.partial(
        image_iter, "boxes", {"rand_crop": 1, "min_object_covered": 0.95, "max_attempts": 200}
    ),
    "mxnet-det-val": functools.partial(image_iter, "boxes", {}),
    "mxnet-det-colours": functools.partial(
        image_iter, "boxes", {**COLOURS, "rand_crop": 0.5, "rand_pad": 0.5, "rand_mirror": True}
    ),
}
LOADERS = {
    **ON_PHOTOS,
    **ON_BOXES,
    **{f"gluoncv-{name}": functools.partial(preset, name) for name in PRESETS},
    "gluoncv-cifar": cifar,
}
IMAGES = {  # in an epoch
    **dict.fromkeys(ON_PHOTOS, common.PHOTOS),
    **dict.fromkeys(ON_BOXES, common.BOXES),
    **{f"gluoncv-{name}": 320 for name in PRESETS},
    "gluoncv-cifar": 5120,
}


def endless(epoch):
    while True:
        for images in epoch():
            images.wait_to_read()
            yield images


if __name__ == "__main__":
    job = common.parse_arguments(list(LOADERS))
    epoch = LOADERS[job.workload](job.data, job.threads)
    common.report(endless(epoch), job, warm_up=3 * job.threads)
