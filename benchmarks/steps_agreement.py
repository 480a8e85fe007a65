"""Usage: steps_agreement.py PHOTOS. Measures the table of docs/reference/benchmarks.md.

Each photo gets a training crop and then one step with fresh draws. The reference carries out the
same plan with Pillow, or for a Gaussian blur in float64.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from recfeed import transforms as T

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
from support import from_pillow, reference
from support.plans import FILTERS, plan_of, rendered, run

STEPS = {
    **{f"RandomResizedCrop, {n}": T.RandomResizedCrop(128, interpolation=n) for n in FILTERS},
    "RandomCrop, flip": T.Compose([T.RandomCrop(224, 16), T.RandomHorizontalFlip()]),
    **{f"RandomRotation, {name}": T.RandomRotation(180, name) for name in FILTERS},
    **{f"RandomAffine, {n}": T.RandomAffine(25, (0.1, 0.1), (0.7, 1.4), 11, n) for n in FILTERS},
    **{f"RandomPerspective, {name}": T.RandomPerspective(0.5, 1, name) for name in FILTERS},
    "ColorJitter": T.ColorJitter(0.4, 0.4, 0.4, 0.1),
    "Grayscale": T.Grayscale(),
    "RandomSolarize": T.RandomSolarize(128, 1),
    "RandomPosterize": T.RandomPosterize(4, 1),
    "RandomEqualize": T.RandomEqualize(1),
    "RandomAutocontrast": T.RandomAutocontrast(1),
    "RandomAdjustSharpness": T.RandomAdjustSharpness(1.7, 1),
    "GaussianBlur": T.GaussianBlur(23),
    "RandAugment": T.RandAugment(),
    "TrivialAugmentWide": T.TrivialAugmentWide(),
    "TrivialAugmentWide, bilinear": T.TrivialAugmentWide(interpolation="bilinear"),
    "from_timm, one operation": T.RandAugment.from_timm("rand-m9-mstd0.5-inc1-n1-p1"),
    "from_timm, t3a": T.RandAugment.from_timm("rand-m5-mstd3-n1-p1-t3a"),
}


def main(folder):
    paths = sorted(path for path in folder.iterdir() if path.suffix.lower() in (".jpg", ".jpeg"))
    photos = (from_pillow(Image.open(path).convert("RGB")) for path in paths)
    crops = [run(T.RandomResizedCrop(224), photo, seed) for seed, photo in enumerate(photos)]
    print(f"{len(crops)} photos: the mean and the largest difference, in levels")
    for name, step in STEPS.items():
        errors = []
        for seed, crop in enumerate(crops):
            plan = plan_of(step, crop.shape, seed)
            error = np.abs(rendered(crop, plan).astype(int) - reference.render(crop, plan.numbers))
            errors.append((error.mean(), error.max()))
        print(f"{name:32} {np.mean(errors, 0)[0]:.5f} {np.max(errors, 0)[1]:.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
