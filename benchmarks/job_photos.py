"""The workloads that other loaders have too, and the same photos through other interfaces."""

import functools

import prepare
import recfeed as rf
from common import BATCH, BOXES, DATASET, FACES, PHOTOS, SSD_MODEL
from jobs import Job
from recfeed import transforms as T
from workloads import in_python, ssd_targets, steps_of

POLICY = "rand-m9-mstd0.5-inc1"
MEAN, STD = T.IMAGENET_MEAN, T.IMAGENET_STD


def with_steps(name, steps, folder, workers, output="torch"):
    options = {"batch_size": BATCH, "shuffle": True, "output": output, "workers": workers}
    return rf.Loader(rf.open(folder / name), steps, **options)


def with_recfeed(workload, name=None, before=(), after=(), output="numpy"):
    """The workloads end in NumPy arrays, as they do for DALI."""
    steps = [*steps_of(workload), *before, T.Normalize(MEAN, STD), *after]
    return functools.partial(with_steps, name or f"{DATASET[workload]}.rec", steps, output=output)


def gluoncv_ssd(folder, workers):
    """The data code of run_gluoncv.py."""
    from recfeed.compat import gluoncv
    from recfeed.compat import mxnet as mx
    from recfeed.compat.gluoncv.data.batchify import Stack, Tuple
    from recfeed.compat.gluoncv.data.transforms.presets.ssd import SSDDefaultTrainTransform

    transform = SSDDefaultTrainTransform(512, 512, rf.detection.ssd_anchors(SSD_MODEL, 512, 512))
    dataset = gluoncv.data.RecordFileDetection(str(folder / "boxes.rec")).transform(transform)
    stack = Tuple(Stack(), Stack(), Stack())
    return mx.gluon.data.DataLoader(dataset, BATCH, True, batchify_fn=stack, num_workers=workers)


def timms_own(folder, workers):
    """With its prefetcher, which is the faster way even on a CPU."""
    import timm.data
    import torch

    return timm.data.create_loader(
        timm.data.ImageDataset(str(folder / "photos")),
        (3, 224, 224),
        BATCH,
        is_training=True,
        auto_augment=POLICY,
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
        num_workers=workers,
        collate_fn=timm.data.FastCollateMixup(0.8, 1.0, label_smoothing=0.1, num_classes=1000),
        device=torch.device("cpu"),
    )


def timms_recipe(folder, workers):
    soft = {"num_classes": 1000, "label_smoothing": 0.1}
    steps = [
        T.RandomResizedCrop(224, interpolation="bicubic"),
        T.RandomHorizontalFlip(),
        T.RandAugment.from_timm(POLICY, fill=(124, 116, 104), interpolation="bicubic"),
        T.Normalize(MEAN, STD),
        T.RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random"),
        T.RandomChoice([T.MixUp(alpha=0.8, **soft), T.CutMix(alpha=1.0, **soft)]),
    ]
    return with_steps("photos", steps, folder, workers)


def torchvision_crops():
    from torchvision import transforms as V

    crops = [V.RandomResizedCrop(224), V.RandomHorizontalFlip()]
    return V.Compose([*crops, V.ToTensor(), V.Normalize(MEAN, STD)])


def image_folder(is_drop_in, folder, workers):
    """The data code of PyTorch's ImageNet example."""
    import torch
    import torchvision

    from recfeed.compat.torch import DataLoader

    dataset = torchvision.datasets.ImageFolder(folder / "photos", torchvision_crops())
    kind = DataLoader if is_drop_in else torch.utils.data.DataLoader
    return kind(dataset, BATCH, shuffle=True, num_workers=workers)


def shards(folder, photos):
    for number in range(8):
        prepare.write_tar(folder / f"{number}.tar", [p.read_bytes() for p in photos[:256]], False)


def with_webdataset(folder, workers):
    """As its documentation does it, with batches made in the workers."""
    import webdataset as wds

    samples = wds.WebDataset(str(folder / "{0..7}.tar"), shardshuffle=8).shuffle(1000).decode("pil")
    batches = samples.to_tuple("jpg", "cls").map_tuple(torchvision_crops(), None).batched(BATCH)
    return wds.WebLoader(batches, batch_size=None, num_workers=workers, persistent_workers=True)


def progressive(folder, photos):
    from PIL import Image

    images = (Image.open(path).convert("RGB") for path in photos[:256])
    jpegs = [prepare.saved(image, quality=90, progressive=True) for image in images]
    prepare.write_folder(folder / "photos", 4 * jpegs)


def workload_job(workload, images, variants=()):
    contenders = {"recfeed": with_recfeed(workload), **dict(variants)}
    return Job(prepare.write_workloads, contenders, images, workload=workload)


TRAIN_VARIANTS = {
    "recfeed, with a .seek file": with_recfeed("train", "indexed/photos.rec"),
    "recfeed, with a step in Python": with_recfeed("train", before=[in_python]),
}
SSD_VARIANTS = {
    "recfeed, with anchors": with_recfeed("ssd", after=[ssd_targets()]),
    "recfeed's GluonCV, with anchors": gluoncv_ssd,
}
FOLDERS = {
    "torch": functools.partial(image_folder, False),
    "recfeed": functools.partial(image_folder, True),
}
DROP_IN = "torchvision", "recfeed.compat.torch"
JOBS = {
    "train": workload_job("train", PHOTOS, TRAIN_VARIANTS),
    "val": workload_job("val", PHOTOS),
    "heavy": workload_job("heavy", PHOTOS),
    "faces": workload_job("faces", FACES),
    "ssd": workload_job("ssd", BOXES, SSD_VARIANTS),
    "timm": Job(
        prepare.write_workloads,
        {"timm": timms_own, "recfeed": timms_recipe},
        PHOTOS,
        ("timm.data",),
    ),
    "image-folder": Job(prepare.write_workloads, FOLDERS, PHOTOS, DROP_IN),
    "progressive": Job(progressive, FOLDERS, 1024, DROP_IN),
    "webdataset": Job(
        shards,
        {
            "webdataset": with_webdataset,
            "recfeed": with_recfeed("train", "{0..7}.tar", output="torch"),
        },
        2048,
        ("webdataset", "torchvision"),
    ),
}
