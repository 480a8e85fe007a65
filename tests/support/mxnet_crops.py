"""Compares the distribution of random crops with the one that MXNet drew."""

import json

import numpy as np

from support import GOLDEN

CROPS = json.loads((GOLDEN / "stats/crops.json").read_text())


def ruler(height, width):
    """A picture whose red is x and whose green is y."""
    y, x = np.mgrid[:height, :width]
    return np.dstack([x, y, 0 * x]).astype(np.uint8)


def assert_crops_match(case, first, last):
    """`first` and `last` are the corner pixels of crops of a `ruler`."""
    first, last = np.array(first, float)[:, :2], np.array(last, float)[:, :2]
    (width, height), (x, y) = (last - first + 1).T, (first + last + 1).T / 2
    area = width * height / (case["width"] * case["height"])
    measures = {
        "area": area,
        "aspect": width / height,
        "centre_x": x / case["width"],
        "centre_y": y / case["height"],
    }
    for name, values in measures.items():
        np.testing.assert_allclose(
            np.quantile(values, CROPS["quantiles"][1:-1]), case[name][1:-1], atol=0.04
        )
    assert abs(area.mean() - case["mean_area"]) < 0.02
    assert abs((width > height).mean() - case["share_wider_than_tall"]) < 0.04
