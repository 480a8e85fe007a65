"""SDXL's input: JPEGs of 1 to 4 megapixels, Lanczos, aspect buckets and the size conditioning.

`python job_sdxl.py FOLDER`, with this job's data, checks that both ways give the same pixels.
"""

import math
import random
import sys
from pathlib import Path

from PIL import Image

from jobs import Job

IMAGES, BATCH, TILE = 96, 4, 500
SHAPES = [(1024, 1024), (896, 1152), (832, 1216), (768, 1344)]
BUCKETS = SHAPES + [(width, height) for height, width in SHAPES[1:]]
RATIOS = [1, 4 / 3, 3 / 2, 16 / 9, 3 / 4, 2 / 3]


def prepare(folder, photos):
    """Each picture is tiled from photos, so that its file has a real one's size for its area."""
    draw = random.Random(0)
    tiles = [Image.open(photo).convert("RGB").resize((TILE, TILE)) for photo in photos[:128]]
    for number in range(IMAGES):
        area, ratio = draw.uniform(1e6, 4e6), RATIOS[number % len(RATIOS)]
        picture = Image.new("RGB", (round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))))
        for y in range(0, picture.height, TILE):
            for x in range(0, picture.width, TILE):
                picture.paste(draw.choice(tiles), (x, y))
        picture.save(folder / f"{number:03}.jpg", quality=90)


def nearest_bucket(image):
    return min(BUCKETS, key=lambda b: abs(math.log(b[0] / b[1] * image.width / image.height)))


def covering(image, rows, columns):
    scale = max(rows / image.height, columns / image.width)
    return image.resize((round(image.width * scale), round(image.height * scale)), Image.LANCZOS)


def by_pillow(folder, workers):
    import torch
    from torch.utils.data import DataLoader
    from torchvision import transforms as v1

    paths = sorted(folder.iterdir())
    buckets = [nearest_bucket(Image.open(path)) for path in paths]
    groups = [[i for i, own in enumerate(buckets) if own == bucket] for bucket in BUCKETS]
    batches = [group[at : at + BATCH] for group in groups for at in range(0, len(group), BATCH)]
    finish = v1.Compose([v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize([0.5], [0.5])])

    class Pictures:
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            image = Image.open(paths[index]).convert("RGB")
            resized = covering(image, *buckets[index])
            window = v1.RandomCrop.get_params(resized, buckets[index])
            return {
                "image": finish(v1.functional.crop(resized, *window)),
                "original_size": torch.tensor([image.height, image.width]),
                "crop_top_left": torch.tensor(window[:2]),
            }

    options = {"num_workers": workers, "persistent_workers": True}
    return DataLoader(Pictures(), batch_sampler=batches, **options)


def by_recfeed(folder, workers, fields=("image", "original_size", "crop_top_left")):
    import recfeed as rf
    from recfeed import transforms as T

    source = rf.Images(folder)
    sampler = rf.samplers.AspectBuckets(source, BUCKETS, BATCH)
    steps = [T.ResizeToBucket(crop="random"), T.RandomHorizontalFlip(), T.Normalize(0.5, 0.5)]
    options = {"fields": fields, "workers": workers, "output": "torch"}
    return rf.Loader(source, steps, sampler=sampler, batch_size=None, **options)


def check_pixels(folder):
    from torchvision.transforms.functional import pil_to_tensor

    for batch in by_recfeed(folder, 2, ["image", "name", "crop_top_left", "matrix"]):
        for pixels, name, corner, matrix in zip(*batch.values(), strict=True):
            image, (top, left) = Image.open(folder / name), corner.tolist()
            rows, columns = nearest_bucket(image)
            crop = covering(image, rows, columns).crop((left, top, left + columns, top + rows))
            levels = ((pixels.flip(2) if matrix[0, 0] < 0 else pixels) * 127.5 + 127.5).round()
            assert (levels == pil_to_tensor(crop)).all(), name
    print("Every pixel equals Pillow's.")


JOBS = {
    "sdxl": Job(
        prepare, {"pillow": by_pillow, "recfeed": by_recfeed}, IMAGES, ("torchvision.transforms",)
    )
}

if __name__ == "__main__":
    check_pixels(Path(sys.argv[1]))
