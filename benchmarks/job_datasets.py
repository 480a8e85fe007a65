"""Users' own data sets under torch's DataLoader, and with only that import changed.

Workers start anew for each epoch. The last four jobs are those that gain least from deferred
images, and must only be no slower than under torch.
"""

import functools
import io
import random
import shutil
from importlib import import_module

from jobs import Job

IMAGES, TINY_IMAGES, BATCH = 2048, 16384, 64
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def path_of(folder, number, ending):
    (folder / f"class{number % 8}").mkdir(exist_ok=True)
    return folder / f"class{number % 8}" / f"{number}.{ending}"


def jpegs(folder, photos):
    """A comment makes each copy of a photo another file, with a seek table of its own."""
    for number in range(IMAGES):
        photo = photos[number % len(photos)].read_bytes()
        at = 4 + int.from_bytes(photo[4:6], "big")  # after the first segment
        comment = b"\xff\xfe\x00\x0a" + b"%08d" % number
        path_of(folder, number, "jpg").write_bytes(photo[:at] + comment + photo[at:])


def arrow(folder, photos):
    import datasets

    (files := folder / "files").mkdir()
    jpegs(files, photos)
    images = [{"bytes": path.read_bytes(), "path": None} for path in sorted(files.glob("*/*"))]
    table = datasets.Dataset.from_dict({"image": images, "label": [0] * IMAGES})
    table.cast_column("image", datasets.Image()).save_to_disk(folder / "table")
    shutil.rmtree(files)


def converted(folder, photos, count, side, ending):
    from PIL import Image

    encoded = []
    for photo in photos[:256]:
        image = Image.open(photo).convert("RGB").resize((side, side))
        image.save(file := io.BytesIO(), Image.registered_extensions()[f".{ending}"])
        encoded.append(file.getvalue())
    for number in range(count):
        path_of(folder, number, ending).write_bytes(encoded[number % 256] + b"%d" % number)


def pngs(folder, photos):
    converted(folder, photos, IMAGES, 256, "png")


def tiny_jpegs(folder, photos):
    converted(folder, photos, TINY_IMAGES, 32, "jpg")


class Photos:
    def __init__(self, folder, transform):
        self.paths, self.transform = sorted(map(str, folder.glob("*/*"))), transform

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        from PIL import Image

        return self.transform(Image.open(self.paths[index]).convert("RGB")), index % 8


class OpenCVPhotos(Photos):
    def __getitem__(self, index):
        import cv2
        import torch

        image = cv2.cvtColor(cv2.imread(self.paths[index]), cv2.COLOR_BGR2RGB)
        return torch.from_numpy(cv2.resize(image, (224, 224))).permute(2, 0, 1) / 255, index % 8


class MultiCrop:
    """The recipe of DINO's paper: two large views and eight small ones, blurred by Pillow."""

    def __init__(self):
        from torchvision import transforms as tv

        def view(side, scale, *last):
            crop = tv.RandomResizedCrop(side, scale, interpolation=tv.InterpolationMode.BICUBIC)
            return tv.Compose([crop, colours, *last, tensor])

        jitter = tv.RandomApply([tv.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
        colours = tv.Compose([tv.RandomHorizontalFlip(), jitter, tv.RandomGrayscale(0.2)])
        tensor = tv.Compose([tv.ToTensor(), tv.Normalize(MEAN, STD)])
        self.views = [
            view(224, (0.4, 1), functools.partial(self.blur, 1)),
            view(224, (0.4, 1), functools.partial(self.blur, 0.1), self.solarize),
            *[view(96, (0.05, 0.4), functools.partial(self.blur, 0.5))] * 8,
        ]

    def blur(self, chance, image):
        from PIL import ImageFilter

        if random.random() > chance:
            return image
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def solarize(self, image):
        from PIL import ImageOps

        return ImageOps.solarize(image) if random.random() < 0.2 else image

    def __call__(self, image):
        return [view(image) for view in self.views]


def training(side=224):
    from torchvision import transforms as tv

    steps = [tv.RandomResizedCrop(side), tv.RandomHorizontalFlip()]
    return tv.Compose([*steps, tv.ToTensor(), tv.Normalize(MEAN, STD)])


def own(folder):
    return Photos(folder, training())


def own_v2(folder):
    import torch
    from torchvision.transforms import v2

    steps = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToImage()]
    steps += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    return Photos(folder, v2.Compose(steps))


def hugging_face(folder):
    import datasets

    def transform(rows):
        images = [steps(image.convert("RGB")) for image in rows["image"]]
        return {"pixel_values": images, "labels": rows["label"]}

    steps = training()
    return datasets.load_from_disk(folder / "table").with_transform(transform)


def weights(folder):
    from torchvision import datasets, models

    return datasets.ImageFolder(folder, models.ResNet50_Weights.IMAGENET1K_V2.transforms())


def timm(folder):
    from timm.data import create_transform
    from torchvision import datasets

    options = {"auto_augment": "rand-m9-mstd0.5-inc1", "interpolation": "bicubic", "re_prob": 0.25}
    return datasets.ImageFolder(folder, create_transform(224, is_training=True, **options))


def dino(folder):
    from torch.utils.data import Subset
    from torchvision import datasets

    return Subset(datasets.ImageFolder(folder, MultiCrop()), range(0, IMAGES, 2))


def opencv(folder):
    return OpenCVPhotos(folder, None)


def tensors(folder):
    import torch

    images = torch.empty(TINY_IMAGES, 3, 32, 32).fill_(0.5)
    return torch.utils.data.TensorDataset(images, torch.arange(TINY_IMAGES))


def tiny(folder):
    return Photos(folder, training(32))


def job(prepare, dataset, images=IMAGES, imports=()):
    def loader(module, folder, workers):
        kind = import_module(module).DataLoader
        return kind(dataset(folder), BATCH, shuffle=True, num_workers=workers)

    modules = {"torch": "torch.utils.data", "recfeed": "recfeed.compat.torch"}
    contenders = {name: functools.partial(loader, module) for name, module in modules.items()}
    return Job(prepare, contenders, images, ("recfeed.compat.torch", "torchvision", *imports))


JOBS = {
    "dataset-own": job(jpegs, own),
    "dataset-own-v2": job(jpegs, own_v2, imports=["torchvision.transforms.v2"]),
    "dataset-hugging-face": job(arrow, hugging_face, imports=["datasets"]),
    "dataset-weights": job(jpegs, weights),
    "dataset-timm": job(jpegs, timm, imports=["timm"]),
    "dataset-dino": job(jpegs, dino, IMAGES // 2),
    "dataset-opencv": job(jpegs, opencv, imports=["cv2"]),
    "dataset-tensors": job(jpegs, tensors, TINY_IMAGES),
    "dataset-png": job(pngs, own),
    "dataset-tiny": job(tiny_jpegs, tiny, TINY_IMAGES),
}
