"""Views share the decoding of their image, and each gets the bytes that it would get alone."""

import numpy as np
import pytest
from PIL import Image
from support import encode, picture

import recfeed as rf
from recfeed import transforms as T

ROTATED = Image.Exif()
ROTATED[274] = 6
KINDS = [
    *({"subsampling": n} for n in range(3)),
    {"progressive": True},
    {"restart_marker_blocks": 3},
    {"exif": ROTATED},
    {"kind": "PNG"},
]
FILES = [encode(picture(150 + 7 * i, 211, i), **kind) for i, kind in enumerate(KINDS)]
FILES.append(encode(picture(99, 120, channels=1)))

# Some overwrite the decoded pixels, some lie apart, and with `draft` they have several scales.
CHAINS = [
    [T.RandomCrop(90), T.RandomInvert(1)],
    [T.RandomResizedCrop(64, scale=(0.4, 1)), T.ColorJitter(0.4, 0.4, 0.2, 0.1)],
    [T.Grayscale(), T.RandomCrop(70)],
    [T.Resize((20, 20))],
    [T.RandomRotation(30), T.RandomCrop(30)],
    *[[T.RandomResizedCrop(12, scale=(0.01, 0.3)), T.RandomHorizontalFlip()]] * 4,
]


class PlannedInPython(T.RandomVerticalFlip):
    """Python has each view of a sample decoded by itself."""

    def __post_init__(self):
        pass

    def describe(self, plan, rng):
        pass


@pytest.mark.parametrize("chains", [CHAINS, CHAINS[::-1], CHAINS[-4:]])
@pytest.mark.parametrize("options", [{}, {"draft": True}, {"mode": "L"}, {"mode": "RGBA"}])
def test_sharing_changes_no_byte(chains, options):
    source = rf.Images(FILES, **options)
    shared, apart = (
        rf.Loader(source, [T.Views(*chains), *last], batch_size=4, dtype="uint8", workers=0)
        for last in ([], [PlannedInPython()])
    )
    for _ in range(3):
        for (got, _), (expected, _) in zip(shared, apart, strict=True):
            for first, second in zip(got, expected, strict=True):
                np.testing.assert_array_equal(first, second)
    assert shared.stats()["planned_in_python"] <= 3
    assert apart.stats()["planned_in_python"] == 3 * len(FILES)
