"""Segmentation, super-resolution and classification from PNG files, beside OpenCV.

The pictures are collages of the photos, which compress about as well as Cityscapes and DIV2K do.
Each job has a twin whose files were saved by OpenCV, which filters and deflates in another way.
"""

import functools

import numpy as np

import recfeed as rf
from jobs import Job
from recfeed import transforms as T

IMAGES, BATCH = 96, 4
STREET, STREET_CROP = (1024, 2048), (512, 1024)
SHARP, SCALE, PATCH = (1356, 2040), 4, 48
PHOTOS, PHOTO_BATCH, PHOTO_SIDE = 768, 32, 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
TRAIN_IDS = {value: value % 19 for value in range(7, 34)}


def collage(photos, size, row_height, rng):
    """Enlarging and a little noise remove the photos' JPEG blocks."""
    from PIL import Image, ImageOps

    whole, cell = Image.new("RGB", size[::-1]), (row_height * 4 // 3, row_height)
    for y in range(0, size[0], cell[1]):
        for x in range(0, size[1], cell[0]):
            photo = Image.open(photos[rng.integers(len(photos))]).convert("RGB")
            whole.paste(ImageOps.fit(photo, cell), (x, y))
    return np.clip(np.rint(whole + rng.normal(0, 0.3, (*size, 1))), 0, 255).astype(np.uint8)


def label_map(rng):
    from PIL import Image, ImageDraw

    labels = Image.new("L", STREET[::-1], 7)
    for reach in np.geomspace(900, 20, 50):
        corners = rng.uniform(0, STREET[::-1]) + rng.uniform(-reach, reach, (6, 2))
        ImageDraw.Draw(labels).polygon(corners.ravel().tolist(), int(rng.integers(34)))
    return np.asarray(labels)


def save(folder, name, pixels):
    """Into the folders `pillow` and `opencv`, with each library's defaults."""
    import cv2
    from PIL import Image

    for saver in "pillow", "opencv":
        (folder / saver / name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(folder / "pillow" / name)
    cv2.imwrite(str(folder / "opencv" / name), pixels[..., ::-1] if pixels.ndim == 3 else pixels)


def streets(folder, photos):
    rng = np.random.default_rng(0)
    for at in range(IMAGES):
        save(folder, f"images/{at}.png", collage(photos, STREET, 1350, rng))
        save(folder, f"masks/{at}.png", label_map(rng))


def two_scales(folder, photos):
    from PIL import Image

    rng = np.random.default_rng(0)
    for at in range(IMAGES):
        sharp = collage(photos, SHARP, 525, rng)
        small = Image.fromarray(sharp).resize([side // SCALE for side in SHARP[::-1]])
        save(folder, f"HR/{at}.png", sharp)
        save(folder, f"LR/{at}.png", np.asarray(small))


def whole_photos(folder, photos):
    from PIL import Image

    for at in range(PHOTOS):
        photo = Image.open(photos[at % len(photos)]).convert("RGB")
        save(folder, f"images/{at}.png", np.asarray(photo))


def as_tensor(bgr, normalised):
    import cv2
    import torch

    planes = torch.from_numpy(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).permute(2, 0, 1)
    values = planes.to(torch.float32, memory_format=torch.contiguous_format)
    if not normalised:
        return values.div_(255)
    mean, std = (255 * torch.tensor(own)[:, None, None] for own in (MEAN, STD))
    return values.sub_(mean).div_(std)


def street_sample(folder, at):
    import cv2

    image = cv2.imread(f"{folder}/images/{at}.png")
    mask = cv2.imread(f"{folder}/masks/{at}.png", cv2.IMREAD_UNCHANGED)
    scale = np.random.uniform(0.5, 2)
    height, width = (round(side * scale) for side in STREET)
    top = np.random.randint(height - STREET_CROP[0] + 1)
    left = np.random.randint(width - STREET_CROP[1] + 1)
    crop = np.s_[top : top + STREET_CROP[0], left : left + STREET_CROP[1]]
    image = cv2.resize(image, (width, height))[crop]
    mask = cv2.resize(mask, (width, height), interpolation=cv2.INTER_NEAREST)[crop]
    if np.random.random() < 0.5:
        image, mask = cv2.flip(image, 1), cv2.flip(mask, 1)
    table = np.uint8([TRAIN_IDS.get(value, 255) for value in range(256)])
    return as_tensor(image, True), cv2.LUT(mask, table).astype(np.int64)


def patch_sample(folder, at):
    import cv2

    small, sharp = (cv2.imread(f"{folder}/{side}/{at}.png") for side in ("LR", "HR"))
    top, left = (np.random.randint(side - PATCH + 1) for side in small.shape[:2])
    is_flipped, turns = np.random.random() < 0.5, np.random.randint(4)
    pair = []
    for image, scale in (small, 1), (sharp, SCALE):
        patch = image[top * scale : (top + PATCH) * scale, left * scale : (left + PATCH) * scale]
        patch = np.rot90(patch[:, ::-1] if is_flipped else patch, turns)
        pair.append(as_tensor(np.ascontiguousarray(patch), False))
    return pair


def photo_sample(folder, at):
    import cv2

    image = cv2.resize(cv2.imread(f"{folder}/images/{at}.png"), (PHOTO_SIDE, PHOTO_SIDE))
    return as_tensor(image, True), -1


class Samples:
    def __init__(self, sample, folder, count):
        self.sample, self.folder, self.count = sample, folder, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.sample(self.folder, index)


def street_steps(folder):
    source = rf.Paired(folder / "images", masks=folder / "masks", remap=TRAIN_IDS)
    geometry = [T.ScaleJitter(STREET[::-1], (0.5, 2)), T.RandomCrop(STREET_CROP)]
    return source, [*geometry, T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]


def patch_steps(folder):
    source = rf.Paired(folder / "LR", targets=folder / "HR")
    return source, [T.RandomCrop(PATCH), T.RandomHorizontalFlip(), T.RandomRotate90()]


def photo_steps(folder):
    steps = [T.Resize((PHOTO_SIDE, PHOTO_SIDE)), T.Normalize(MEAN, STD)]
    return rf.Images(folder / "images"), steps


def job(prepare, sample, steps, count, batch, saver):
    def opencv(folder, workers):
        import cv2
        from torch.utils.data import DataLoader

        cv2.setNumThreads(0)
        options = {"shuffle": True, "num_workers": workers, "persistent_workers": workers > 0}
        return DataLoader(Samples(sample, folder / saver, count), batch, **options)

    def ours(folder, workers):
        options = {"batch_size": batch, "shuffle": True, "workers": workers, "output": "torch"}
        return rf.Loader(*steps(folder / saver), **options)

    return Job(prepare, {"opencv": opencv, "recfeed": ours}, count, ("cv2",))


KINDS = {
    "cityscapes": functools.partial(job, streets, street_sample, street_steps, IMAGES, BATCH),
    "super-resolution": functools.partial(job, two_scales, patch_sample, patch_steps, IMAGES, 16),
    "png": functools.partial(job, whole_photos, photo_sample, photo_steps, PHOTOS, PHOTO_BATCH),
}
JOBS = {
    name + ending: make(saver)
    for name, make in KINDS.items()
    for saver, ending in (("pillow", ""), ("opencv", "-saved-by-opencv"))
}
