"""Small tables whose images tell their own numbers."""

import numpy as np

import recfeed as rf
from support import encode


def shade(number, kind="JPEG"):
    """An image whose shade tells its number, from 0 to 12."""
    return encode(np.full((16, 24, 3), 20 * number, np.uint8), kind)


def shades(numbers, pattern="{}.jpg"):
    return {pattern.format(number): shade(number) for number in numbers}


def numbers_of(images):
    return [round(float(image.mean()) / 20) for image in images]


def shown(source):
    """The number of each image."""
    return numbers_of(image for image, _ in source)


def write(root, files):
    for name, content in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def whole_batch(source, steps=(), **options):
    options = {"batch_size": len(source), "dtype": "uint8", "layout": "NHWC", **options}
    with rf.Loader(source, steps, **options) as loader:
        return next(iter(loader))


def class_names(source):
    return [source.classes[label] for label in source.targets]
