"""Whatever a program does with Pillow, it sees the same with deferred images as with real ones."""

import random
from collections import Counter

import pytest
from support import PILLOW_IS_EXACT, pillow_programs

from recfeed._deferred import deferring

pytestmark = pytest.mark.skipif(not PILLOW_IS_EXACT, reason="deferring is off")


@pytest.mark.filterwarnings("ignore")
def test_random_programs_give_the_same_results_and_exceptions(kernels):
    totals = Counter()
    first = 0 if kernels == "portable" else 1000
    for seed in range(first, first + 400):
        rng = random.Random(seed)
        data = pillow_programs.random_file(rng)
        if rng.random() < 0.3:
            data = pillow_programs.damaged(data, rng)
        expected = pillow_programs.run(seed, data)
        with deferring() as counts:
            assert pillow_programs.run(seed, data) == expected, seed
        totals.update(counts)
    assert totals["deferred"] > 250
    assert totals["left to Pillow: unusual or damaged JPEG"] > 20
