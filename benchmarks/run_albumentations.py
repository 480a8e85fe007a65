"""OpenCV decoding and Albumentations in a torch DataLoader."""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
import albumentations as A
import cv2
import numpy as np
from albumentations.pytorch import ToTensorV2

import common
import torch_loader


def pca_noise(image, **_):
    return cv2.add(image, (*(common.PCA @ np.random.normal(0, 0.2, 3)), 0))


def loader(job):
    cv2.setNumThreads(0)
    read = common.read_records(job.rec)
    train = [A.RandomResizedCrop((224, 224)), A.HorizontalFlip()]
    steps = {
        "train": train,
        "val": [A.SmallestMaxSize(256), A.CenterCrop(224, 224)],
        "heavy": [
            *train,
            A.Affine(rotate=(-25, 25), shear={"x": (-11.3, 11.3), "y": (0, 0)}, p=1),
            A.ColorJitter(0.2, 0.2, 0.2, 0, p=1),
            A.Lambda(pca_noise),
        ],
        "faces": [A.HorizontalFlip()],
    }[job.workload]
    transform = A.Compose([*steps, A.Normalize(job.mean, job.std), ToTensorV2()])

    def load(i):
        label, jpeg = read(i)
        image = cv2.imdecode(
            np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        )
        return transform(image=image)["image"], label

    return torch_loader.batches(job, load)


common.main(loader, ["train", "val", "heavy", "faces"])
