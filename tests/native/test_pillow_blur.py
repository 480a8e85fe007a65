"""`PillowBlur` gives the pixels of Pillow's `GaussianBlur`."""

import numpy as np
import pytest
from PIL import ImageFilter
from support import from_pillow, to_pillow
from support.plans import run

from recfeed import transforms as T


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_random_radii_and_sizes(channels):
    rng = np.random.default_rng(channels)
    for radius in [0, 1e-3, 2**0.5, 63.9, 64.6, 500, *np.exp(rng.uniform(-3, 3, 60)).tolist()]:
        shape = *np.exp(rng.uniform(0, 4.7, 2)).astype(int), channels
        # Mostly white, which takes the sums to their limits.
        pixels = rng.integers(rng.choice([256, 9000]), size=shape).clip(0, 255).astype(np.uint8)
        expected = from_pillow(to_pillow(pixels).filter(ImageFilter.GaussianBlur(radius)))
        np.testing.assert_array_equal(run(T.PillowBlur(radius), pixels), expected)
