"""The SSD's matching as its rules read, and drawn detection sets."""

import json

import numpy as np

from recfeed.compat import mxnet as mx
from support import GOLDEN, encode, picture

MODELS = json.loads((GOLDEN / "ssd/cases.json").read_text())
MAP_CASES = json.loads((GOLDEN / "map/cases.json").read_text())


def golden_targets(name, case):
    """The anchors, the boxes with their classes, and GluonCV's classes and offsets."""
    with np.load(GOLDEN / "ssd/expected.npz") as saved:
        anchors = saved[f"{name}.anchors"]
        truth, index, cls, box = (
            saved[f"{name}.{case}.{k}"] for k in ("gt", "index", "cls", "box")
        )
    classes, offsets = np.zeros(len(anchors)), np.zeros(anchors.shape)
    classes[index], offsets[index] = cls, box
    return anchors, truth, classes, offsets


def ious(a, b):
    sides = np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])
    both = sides.clip(0).prod(2)
    return both / ((a[:, 2:] - a[:, :2]).prod(1)[:, None] + (b[:, 2:] - b[:, :2]).prod(1) - both)


def corners(anchors):
    return np.hstack([anchors[:, :2] - anchors[:, 2:] / 2, anchors[:, :2] + anchors[:, 2:] / 2])


def matches(anchors, boxes, threshold=0.5):
    """For each anchor its box, or -1."""
    table = ious(corners(anchors), boxes.astype(np.float32))
    best, overlap = table.argmax(1), table.max(1)
    is_matched = (overlap > 0) & ((overlap >= threshold) | (overlap == table.max(0)[best]))
    owners = np.where(is_matched, best, -1)
    while table.max() > 0:
        anchor, box = np.unravel_index(table.argmax(), table.shape)
        owners[anchor] = box
        table[anchor] = table[:, box] = 0
    return owners


def random_boxes(rng, count, height, width):
    centres = rng.uniform(0, 1, (count, 2)) * (width, height)
    halves = rng.uniform(0.1, 0.7, (count, 2)) ** 2 * (width, height)
    return np.hstack([centres - halves, centres + halves]).clip(0, (width, height) * 2)


def write_labelled(path, images, labels):
    """`labels` are stored as they are, headers included."""
    writer = mx.recordio.MXIndexedRecordIO(str(path.with_suffix(".idx")), str(path), "w")
    for key, (image, label) in enumerate(zip(images, labels, strict=True)):
        writer.write_idx(key, mx.recordio.pack(mx.recordio.IRHeader(0, label, key, 0), image))
    writer.close()
    return str(path)


PATCHES = np.array([(250, 10, 10), (10, 250, 10), (10, 10, 250)], np.uint8)


def write_patches(path, count, height=96, width=128):
    """Dark JPEGs with a bright patch of each of 1 to 3 classes. The extra column is the key."""
    rng, images, labels = np.random.default_rng(0), [], []
    for key in range(count):
        image, label = picture(height, width, key) // 8 + 60, [2, 6]
        for number in range(1 + key % 3):
            left = number * width // 3 + rng.integers(8)
            top = rng.integers(height // 2)
            right, bottom = left + width // 4, top + height // 3 + rng.integers(8)
            image[top:bottom, left:right] = PATCHES[number]
            label += [number, left / width, top / height, right / width, bottom / height, key]
        images.append(encode(image, quality=95, subsampling=0))
        labels.append(label)
    return write_labelled(path, images, labels)
