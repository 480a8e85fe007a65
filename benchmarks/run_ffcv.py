"""FFCV on a .beton of the original JPEG bytes."""

import io
import sys
from pathlib import Path

import cv2  # noqa: F401 (before torch, so that the environment's libstdc++ is the one loaded)
import numpy as np
from ffcv import transforms as T
from ffcv.fields import IntField, RGBImageField, decoders
from ffcv.loader import Loader, OrderOption
from ffcv.writer import DatasetWriter
from PIL import Image

import common


def store_bytes(entry, jpeg, malloc):
    entry["mode"] = 0  # JPEG
    entry["width"], entry["height"] = Image.open(io.BytesIO(jpeg)).size
    entry["data_ptr"], storage = malloc(len(jpeg))
    storage[:] = np.frombuffer(jpeg, np.uint8)


def write(rec):
    read = common.read_records(rec)
    samples = [read(i)[::-1] for i in range(len(rec.with_suffix(".idx").read_text().splitlines()))]
    field = RGBImageField(write_mode="jpg")
    field.encode = store_bytes
    fields = {"image": field, "label": IntField()}
    DatasetWriter(f"{rec}.beton", fields, page_size=1 << 24, num_workers=1).from_indexed_dataset(
        samples
    )


def loader(job):
    image = {
        "train": [decoders.RandomResizedCropRGBImageDecoder((224, 224)), T.RandomHorizontalFlip()],
        "val": [decoders.CenterCropRGBImageDecoder((224, 224), ratio=224 / 256)],
        "faces": [decoders.SimpleRGBImageDecoder(), T.RandomHorizontalFlip()],
    }[job.workload]
    # ToTorchImage gives an NCHW view of channels-last memory, FFCV's native layout.
    image += [
        T.NormalizeImage(np.array(job.mean255), np.array(job.std255), np.float32),
        T.ToTensor(),
        T.ToTorchImage(),
    ]
    batches = Loader(
        f"{job.rec}.beton",
        common.BATCH,
        num_workers=job.threads,
        os_cache=True,
        order=OrderOption.RANDOM if job.shuffle else OrderOption.SEQUENTIAL,
        # FFCV reallocates at each epoch, so it gets one of ImageNet's size.
        indices=np.arange(1_000_000) % job.count,
        pipelines={"image": image, "label": [decoders.IntDecoder(), T.ToTensor()]},
    )
    while True:
        for images, _ in batches:
            yield images


if sys.argv[1:2] == ["--write"]:
    for name in "photos", "faces":
        write(Path(sys.argv[2], f"{name}.rec"))
else:
    common.main(loader, ["train", "val", "faces"])
