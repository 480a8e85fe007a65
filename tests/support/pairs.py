"""Parallel folders of images with masks, and of images at two scales."""

import numpy as np
from PIL import Image

import recfeed as rf
from support import picture

COUNT, SCALE = 6, 3


def save(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(values).save(path, **options)


def labels_of(image):
    """A class for each pixel that follows from its colour, so a misplaced mask shows."""
    return image[..., 0] // 64


def with_masks(root, size=(40, 56), count=COUNT):
    """Writes `images` and `masks`, and returns the arrays."""
    images = [picture(*size, seed) for seed in range(count)]
    for number, image in enumerate(images):
        save(root / f"images/{number}.png", image)
        save(root / f"masks/{number}.png", labels_of(image))
    return images, list(map(labels_of, images))


def enlarged(image, scale=SCALE):
    return image.repeat(scale, 0).repeat(scale, 1)


def with_targets(root, size=(20, 28), count=COUNT, scale=SCALE):
    """Writes `LR`, and `HR` with each of its pixels repeated. Returns the arrays."""
    images = [picture(*size, seed) for seed in range(count)]
    for number, image in enumerate(images):
        save(root / f"LR/{number}.png", image)
        save(root / f"HR/{number}.png", enlarged(image, scale))
    return images, [enlarged(image, scale) for image in images]


def loaded(source, steps=(), in_python=0, **options):
    """All samples as one batch. `in_python` is how many the engine is to leave."""
    options = {"dtype": "uint8", "layout": "NHWC", "seed": 3, "output": "numpy", **options}
    with rf.Loader(source, steps, batch_size=len(source), **options) as loader:
        (batch,) = loader
        assert loader.stats()["planned_in_python"] == in_python
    return np.asarray(batch[0]).copy(), np.asarray(batch[1]).copy()
