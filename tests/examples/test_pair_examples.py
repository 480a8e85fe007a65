"""The examples of segmentation and super-resolution, run as a user would."""

import re

import numpy as np
import pytest
from PIL import Image
from support import picture
from support.pairs import enlarged, save
from support.scripts import run_example

pytestmark = pytest.mark.usefixtures("torch")


def test_a_network_learns_to_segment_drawn_streets(tmp_path):
    rng = np.random.default_rng(0)
    # Recolouring leaves the order of these greys alone. The value 1 is not among the classes.
    values, greys = np.uint8([7, 23, 26, 1]), np.uint8([10, 245, 120, 60])
    for split, count in ("train", 24), ("val", 4):
        for number in range(count):
            kinds = enlarged(rng.integers(4, size=(4, 8)), 16)
            name = f"{split}/ulm/ulm_{number}"
            save(tmp_path / f"leftImg8bit/{name}_leftImg8bit.png", np.dstack([greys[kinds]] * 3))
            save(tmp_path / f"gtFine/{name}_gtFine_labelIds.png", values[kinds])
    printed = run_example("segment_cityscapes.py", tmp_path, "--height=64", "--epochs=12")
    assert float(re.findall(r"IoU (\S+)", printed)[-1]) > 0.8
    assert printed.endswith("planned in Python: 0\n")


def test_a_network_learns_to_enlarge(tmp_path):
    for number in range(32):
        large = picture(96, 128, number)
        save(tmp_path / f"HR/{number}.png", large)
        save(tmp_path / f"LR/{number}x4.png", np.asarray(Image.fromarray(large).resize((32, 24))))
    globs = tmp_path / "LR/*x4.png", tmp_path / "HR/*.png"
    options = "--patch=12", "--batch-size=4", "--epochs=30"
    printed = run_example("super_resolution.py", *globs, *options)
    ours, nearest = map(float, re.findall(r"(\S+) dB", printed)[-2:])
    assert ours > nearest + 1
    assert printed.endswith("planned in Python: 0\n")
