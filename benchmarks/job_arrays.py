"""CIFAR-like arrays in memory, with the usual padded crop, flip and normalisation."""

import numpy as np

from jobs import Job

IMAGES, SIDE, BATCH = 50_000, 32, 128
MEAN, STD = (0.4914, 0.4822, 0.4465), (0.247, 0.243, 0.261)


def thumbnails(folder, photos):
    from PIL import Image

    small = [np.asarray(Image.open(p).convert("RGB").resize((SIDE, SIDE))) for p in photos[:256]]
    np.save(folder / "pixels.npy", np.stack(small)[np.arange(IMAGES) % len(small)])


def arrays(folder):
    return np.load(folder / "pixels.npy"), np.arange(IMAGES) % 10


def torchvision_loader(folder, workers):
    """torchvision's own CIFAR10, given the arrays that it would have unpickled."""
    import torch
    from torchvision import datasets, transforms

    dataset = datasets.CIFAR10.__new__(datasets.CIFAR10)
    dataset.data, labels = arrays(folder)
    dataset.targets, dataset.target_transform = labels.tolist(), None
    dataset.transform = transforms.Compose(
        [
            transforms.RandomCrop(SIDE, padding=4),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )
    return torch.utils.data.DataLoader(
        dataset, BATCH, shuffle=True, num_workers=workers, persistent_workers=workers > 0
    )


def recfeed_loader(folder, workers):
    import recfeed as rf
    from recfeed import transforms as T

    pixels, labels = arrays(folder)
    steps = [T.RandomCrop(SIDE, padding=4), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    source = rf.Table({"image": pixels, "label": labels})
    return rf.Loader(source, steps, batch_size=BATCH, shuffle=True, workers=workers, output="torch")


JOBS = {
    "arrays": Job(
        thumbnails,
        {"torchvision": torchvision_loader, "recfeed": recfeed_loader},
        IMAGES,
        ("torchvision", "recfeed._sources.table.source"),
    )
}
