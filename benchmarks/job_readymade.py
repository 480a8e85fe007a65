"""Ready-made transforms as the steps of `rf.Loader`, beside the same ones in torch's DataLoader."""

import functools
from importlib import import_module

from jobs import Job

IMAGES, BATCH = 1024, 64


def class_folders(folder, photos):
    for number in range(IMAGES):
        path = folder / f"class{number % 8}" / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(photos[number % len(photos)].read_bytes())


def timm(**options):
    return import_module("timm.data").create_transform(224, interpolation="bicubic", **options)


def timm_training(policy):
    return timm(is_training=True, auto_augment=policy, re_prob=0.25, re_mode="pixel")


def torchvision_policy(name):
    import torch
    from torchvision.transforms import v2

    return v2.Compose(
        [
            v2.RandomResizedCrop(224),
            v2.RandomHorizontalFlip(),
            getattr(v2, name)(),
            v2.PILToTensor(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )


def preset():
    return import_module("torchvision.models").ResNet50_Weights.IMAGENET1K_V2.transforms()


def open_clip(is_train):
    return import_module("open_clip").image_transform(224, is_train)


def processor(module, name):
    return getattr(import_module(module), name)()


def pixel_values(processor, image):
    return processor(image, return_tensors="pt")["pixel_values"][0]


def by_torch(make, folder, workers):
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder

    transform = make()
    if hasattr(transform, "preprocess"):
        transform = functools.partial(pixel_values, transform)
    options = {"shuffle": True, "num_workers": workers, "persistent_workers": True}
    return DataLoader(ImageFolder(folder, transform), BATCH, **options)


def by_recfeed(make, folder, workers):
    import recfeed as rf

    options = {"shuffle": True, "workers": workers, "output": "torch"}
    return rf.Loader(rf.open(folder), make(), batch_size=BATCH, **options)


def job(module, make, *arguments):
    transform = functools.partial(make, *arguments)
    contenders = {
        "torch": functools.partial(by_torch, transform),
        "recfeed": functools.partial(by_recfeed, transform),
    }
    return Job(class_folders, contenders, IMAGES, ("torchvision.transforms.v2", module))


def processor_job(model, name):
    module = f"transformers.models.{model}.image_processing_{model}"
    return job(module, processor, module, name)


JOBS = {
    "ready-timm-eval": job("timm", timm),
    "ready-timm-randaugment": job("timm", timm_training, "rand-m9-mstd0.5-inc1"),
    "ready-timm-autoaugment": job("timm", timm_training, "original-mstd0.5"),
    "ready-timm-augmix": job("timm", timm_training, "augmix-m5-w4-d2"),
    "ready-torchvision-autoaugment": job("torchvision", torchvision_policy, "AutoAugment"),
    "ready-torchvision-augmix": job("torchvision", torchvision_policy, "AugMix"),
    "ready-torchvision-weights": job("torchvision", preset),
    "ready-open-clip-train": job("open_clip", open_clip, True),
    "ready-open-clip-eval": job("open_clip", open_clip, False),
    "ready-hf-vit": processor_job("vit", "ViTImageProcessor"),
    "ready-hf-clip": processor_job("clip", "CLIPImageProcessor"),
}
