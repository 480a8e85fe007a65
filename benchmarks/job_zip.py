"""Images as they are downloaded from Kaggle: in a zip, or in a folder with a CSV beside it."""

import csv
import functools
import io
import os
import shutil
import zipfile

from jobs import Job

IMAGES, CLASSES, BATCH_SIZE = 512, 8, 32
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def prepare(folder, photos):
    rows = [(f"{n:06}", f"class{n % CLASSES}", photos[n % len(photos)]) for n in range(IMAGES)]
    for name, method in ("stored", zipfile.ZIP_STORED), ("deflated", zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(folder / f"{name}.zip", "w", method) as archive:
            for image_id, label, photo in rows:
                archive.write(photo, f"train/{label}/{image_id}.jpg")
    (folder / "images").mkdir()
    with open(folder / "train.csv", "w", newline="") as file:
        csv.writer(file).writerows([("image_id", "label"), *(row[:2] for row in rows)])
    for image_id, _, photo in rows:
        shutil.copyfile(photo, folder / "images" / f"{image_id}.jpg")


class UsualDataset:
    """`opened` gives what Pillow opens for one of the names."""

    def __init__(self, names, labels, opened):
        from torchvision import transforms as T

        classes = sorted(set(labels))
        self.names, self.targets, self.opened = names, list(map(classes.index, labels)), opened
        crop = [T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
        self.transform = T.Compose([*crop, T.ToTensor(), T.Normalize(MEAN, STD)])

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        from PIL import Image

        image = Image.open(self.opened(self.names[index])).convert("RGB")
        return self.transform(image), self.targets[index]


def torch_loader(dataset, workers):
    from torch.utils.data import DataLoader

    options = {"num_workers": workers, "persistent_workers": workers > 0}
    return DataLoader(dataset, BATCH_SIZE, shuffle=True, **options)


def recfeed_loader(source, workers):
    import recfeed as rf
    from recfeed import transforms as T

    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
    return rf.Loader(source, steps, batch_size=BATCH_SIZE, shuffle=True, workers=workers)


def torch_zip(name, folder, workers):
    @functools.cache
    def archive_of(process):  # a forked worker must not share the file's position
        return zipfile.ZipFile(folder / name)

    def opened(member):
        return io.BytesIO(archive_of(os.getpid()).read(member))

    names = archive_of(os.getpid()).namelist()
    return torch_loader(UsualDataset(names, [n.split("/")[1] for n in names], opened), workers)


def recfeed_zip(name, folder, workers):
    import recfeed as rf

    return recfeed_loader(rf.open(folder / name), workers)


def torch_csv(folder, workers):
    with open(folder / "train.csv", newline="") as file:
        _, *rows = csv.reader(file)
    dataset = UsualDataset(*zip(*rows, strict=True), lambda name: folder / "images" / f"{name}.jpg")
    return torch_loader(dataset, workers)


def recfeed_csv(folder, workers):
    import recfeed as rf

    return recfeed_loader(rf.Table(folder / "train.csv", image="images/{image_id}.jpg"), workers)


def job(theirs, ours):
    return Job(prepare, {"torch": theirs, "recfeed": ours}, IMAGES, ("torchvision",))


JOBS = {
    f"{name}-zip": job(*(functools.partial(f, f"{name}.zip") for f in (torch_zip, recfeed_zip)))
    for name in ("stored", "deflated")
} | {"csv": job(torch_csv, recfeed_csv)}
