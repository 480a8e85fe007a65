"""The same data code on MXNet or, if --variant starts with `recfeed`, on recfeed.compat.mxnet.

A variant that ends with `pair` runs two iterators, each on half of the records and the threads.
`recfeed_cold` keeps no seek table, so that every epoch is a first one.
"""

import sys

import common

if any(word.startswith("recfeed") for word in sys.argv[1:]):
    from recfeed.compat import mxnet as mx
else:
    import mxnet as mx

if "recfeed_cold" in sys.argv:
    from recfeed._loader.seek_tables import SeekTables

    # MXNet's keywords have no seek_memory_mb.
    SeekTables.__init__ = lambda self, _=0, made=SeekTables.__init__: made(self, 0)

KEYWORDS = {
    "crop": {
        "random_resized_crop": True,
        "min_random_area": 0.08,
        "max_random_area": 1,
        "min_aspect_ratio": 3 / 4,
        "max_aspect_ratio": 4 / 3,
        "rand_mirror": True,
    },
    "augmented": {
        "resize": -1,
        "random_resized_crop": True,
        "max_rotate_angle": 25,
        "max_aspect_ratio": 0.2,
        "max_shear_ratio": 0.2,
        "brightness": 0.2,
        "contrast": 0.2,
        "saturation": 0.2,
        "pca_noise": 0.2,
        "rand_mirror": True,
    },
}

COLOURS = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4}
# For the iterators of mx.image. The crop of `det` is that of "Dive into Deep Learning".
AUGMENTERS = {
    "image": {"rand_crop": True, "rand_resize": True, "rand_mirror": True},
    "image_val": {"resize": 256},
    "image_colours": dict(
        COLOURS, rand_crop=True, rand_resize=True, rand_mirror=True, pca_noise=0.1
    ),
    "det": {"rand_crop": 1, "min_object_covered": 0.95, "max_attempts": 200},
    "det_val": {},
    "det_colours": dict(COLOURS, rand_crop=0.5, rand_pad=0.5, rand_mirror=True),
}
AUGMENTERS["prefetched"] = AUGMENTERS["image"]


def epochs(batches):
    while True:
        yield from (batch.data[0] for batch in batches)
        batches.reset()


def part(job, index, parts):
    names = [f"{kind}_{channel}" for kind in ("mean", "std") for channel in "rgb"]
    records = mx.io.ImageRecordIter(
        path_imgrec=job.rec,
        path_imgidx=job.idx,
        part_index=index,
        num_parts=parts,
        shuffle=True,
        data_shape=(3, job.side, job.side),
        batch_size=common.BATCH,
        preprocess_threads=job.threads // parts,
        **dict(zip(names, job.mean255 + job.std255)),
        **KEYWORDS[job.workload],
    )
    return epochs(records)


def iterator(job):
    # One of MXNet's iterators uses half the cores at most.
    parts = min(2, job.threads) if job.variant.endswith("pair") else 1
    for batches in zip(*(part(job, index, parts) for index in range(parts))):
        yield from batches


def gluon(job):
    vision = mx.gluon.data.vision
    chain = [
        vision.transforms.RandomResizedCrop(job.side),
        vision.transforms.RandomFlipLeftRight(),
        vision.transforms.ToTensor(),
        vision.transforms.Normalize(tuple(job.mean), tuple(job.std)),
    ]
    dataset = vision.ImageRecordDataset(job.rec).transform_first(vision.transforms.Compose(chain))
    batches = mx.gluon.data.DataLoader(
        dataset, common.BATCH, sampler=common.endless_order(job), num_workers=job.threads
    )
    yield from (images for images, _ in batches)


def image_iterator(job):
    kind = mx.image.ImageDetIter if job.workload.startswith("det") else mx.image.ImageIter
    batches = kind(
        common.BATCH,
        (3, job.side, job.side),
        path_imgrec=job.rec,
        path_imgidx=job.idx,
        shuffle=True,
        mean=True,
        std=True,
        **AUGMENTERS[job.workload],
    )
    return epochs(mx.io.PrefetchingIter(batches) if job.workload == "prefetched" else batches)


LOADERS = {
    **dict.fromkeys(KEYWORDS, iterator),
    "gluon": gluon,
    **dict.fromkeys(AUGMENTERS, image_iterator),
}


def loader(job):
    for images in LOADERS[job.workload](job):
        images.wait_to_read()
        yield images


for workload in LOADERS:
    has_boxes = workload.startswith("det")
    common.SIDE[workload], common.DATASET[workload] = (
        (256, "boxes") if has_boxes else (224, "photos")
    )
common.main(loader, list(LOADERS), mx.__name__)
