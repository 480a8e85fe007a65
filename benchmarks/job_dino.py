"""DINO's 2 global and 8 local crops, beside the same augmentation on Pillow images."""

import random

from PIL import ImageFilter, ImageOps

from jobs import Job

IMAGES, BATCH = 256, 16
NORMALIZE = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# For each view: its size, its share of the area, and the chances of blurring and of solarizing.
VIEWS = [(224, (0.4, 1), 1, 0), (224, (0.4, 1), 0.1, 0.2), *[(96, (0.05, 0.4), 0.5, 0)] * 8]


def prepare(folder, photos):
    for number in range(IMAGES):
        path = folder / f"class{number % 8}" / f"{number}.jpg"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(photos[number % len(photos)].read_bytes())


def crop_and_colour(library, size, scale, bicubic):
    """recfeed and torchvision spell these steps alike."""
    return [
        library.RandomResizedCrop(size, scale=scale, interpolation=bicubic),
        library.RandomHorizontalFlip(),
        library.RandomApply([library.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
        library.RandomGrayscale(0.2),
    ]


def blurred(image):
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


def by_pillow(folder, workers):
    from torch.utils.data import DataLoader
    from torchvision import transforms as v1
    from torchvision.datasets import ImageFolder

    chains = [
        v1.Compose(
            [
                *crop_and_colour(v1, size, scale, v1.InterpolationMode.BICUBIC),
                v1.RandomApply([blurred], blur),
                *[v1.RandomApply([ImageOps.solarize], solarize)] * bool(solarize),
                v1.ToTensor(),
                v1.Normalize(*NORMALIZE),
            ]
        )
        for size, scale, blur, solarize in VIEWS
    ]
    photos = ImageFolder(folder, lambda image: [chain(image) for chain in chains])
    return DataLoader(photos, BATCH, shuffle=True, num_workers=workers, persistent_workers=True)


def by_recfeed(folder, workers):
    import recfeed as rf
    from recfeed import transforms as T

    chains = [
        [
            *crop_and_colour(T, size, scale, "bicubic"),
            T.RandomApply([T.PillowBlur((0.1, 2))], blur),
            T.RandomSolarize(128, solarize),
        ]
        for size, scale, blur, solarize in VIEWS
    ]
    steps = [T.Views(*chains), T.Normalize(*NORMALIZE)]
    options = {"shuffle": True, "workers": workers, "output": "torch"}
    return rf.Loader(rf.open(folder), steps, batch_size=BATCH, **options)


JOBS = {
    "dino": Job(prepare, {"pillow": by_pillow, "recfeed": by_recfeed}, IMAGES, ("torchvision",))
}
