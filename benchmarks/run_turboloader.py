"""TurboLoader's C++ path, on a tar. It flips only when it crops, so `faces` are not flipped."""

import itertools

import turboloader

import common


def loader(job):
    batches = turboloader.DataLoader(
        job.rec.replace(".rec", ".tar"),
        common.BATCH,
        job.threads,
        shuffle=True,
        transform=turboloader.ImageNetNormalize(),
        image_size=job.side,
        output_format="pytorch",
        drop_last=True,
        antialias=True,
        train_aug=job.workload == "train",
    )
    for epoch in itertools.count():
        batches.set_epoch(epoch)
        yield from (images for images, _ in batches)


common.main(loader, ["train", "faces"])
