"""Compares the distribution of a step's results with that of another library's transform."""

import random

import numpy as np

from support import picture, to_pillow
from support.plans import run

DRAWS = 1500
PROBE = picture(24, 36, 5) // 2 + 40


def features(image):
    """Figures that move with whatever a step draws."""
    image = np.asarray(image, float)
    down, across = image.shape[0] // 2, image.shape[1] // 2
    parts = [image[:down], image[:, :across], image[down, across], image[1, 1], image[-2, across]]
    colours = image.mean((0, 1))
    changed = (image != PROBE).any(2).sum() if image.shape == PROBE.shape else image.size
    edges = np.abs(np.diff(image, axis=0)).mean(), np.abs(np.diff(image, axis=1)).mean()
    moves = parts[0].mean() - colours.mean(), parts[1].mean() - colours.mean()
    figures = [*(p.mean() for p in parts), *np.diff(colours), *edges, *moves, image.std(), changed]
    return np.round(figures, 3)


def distance(ours, theirs, torch):
    """The largest Kolmogorov-Smirnov distance of any feature. Chance gives about 0.04."""
    for seed in (torch.manual_seed, random.seed, np.random.seed):
        seed(0)
    image = to_pillow(PROBE)
    first = np.sort([features(run(ours, PROBE, seed)) for seed in range(DRAWS)], 0)
    second = np.sort([features(theirs(image)) for _ in range(DRAWS)], 0)
    gaps = []
    for a, b in zip(first.T, second.T, strict=True):
        points = np.concatenate([a, b])
        gaps.append(np.abs(a.searchsorted(points, "right") - b.searchsorted(points, "right")).max())
    return max(gaps) / DRAWS


ALIKE = 0.075
