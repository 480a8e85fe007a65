"""The examples of generative and self-supervised training, run as a user would."""

import math
import re

import pytest
from support import encode, picture
from support.scripts import run_example

pytestmark = pytest.mark.usefixtures("torch")


@pytest.fixture
def photos(tmp_path):
    for number in range(24):
        size = [(48, 48), (40, 80), (90, 60)][number % 3]
        (tmp_path / f"{number}.jpg").write_bytes(encode(picture(*size, number)))
        (tmp_path / f"{number}.txt").write_text(f"waves of kind {number % 4}\n")
    return tmp_path


def losses_in(printed):
    return list(map(float, re.findall(r"loss (\S+)", printed)))


def test_a_denoiser_learns_from_buckets_despite_a_bad_file(photos):
    (photos / "0.jpg").write_text("<html>Not found</html>")
    printed = run_example("diffusion_buckets.py", photos, "--side=32", "--epochs=6")
    assert losses_in(printed)[-1] < losses_in(printed)[0] * 0.6
    assert printed.count("3 buckets") == 6
    assert re.search(r"left out: .*\b0\.jpg", printed)
    assert printed.endswith("planned in Python: 6\n")  # the bad file, once an epoch


def test_dino_trains_on_ten_native_crops(photos):
    pytest.importorskip("timm", reason="needs timm")
    options = ["--model=test_vit", "--sizes", 32, 16, "--batch-size=8", "--epochs=3"]
    printed = run_example("train_dino.py", photos, *options)
    # DINO's loss first rises towards that of an even guess, and falls only in a much longer run.
    assert [0 < loss < math.log(1024) for loss in losses_in(printed)] == [True] * 3
    assert printed.endswith("planned in Python: 0\n")
