"""What each preset's `transform_test` and `load_test` do."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from recfeed.compat.gluoncv.data.transforms.image import resize_short_within
from recfeed.compat.mxnet.gluon.data.vision.transforms import Normalize, ToTensor
from recfeed.compat.mxnet.image import imread


def inputs(
    imgs: Any, short: int, max_size: int, mean: Any, std: Any, stride: int = 1
) -> tuple[Any, Any]:
    normalize = Normalize(mean, std)
    images = imgs if isinstance(imgs, (list, tuple)) else [imgs]
    resized = [resize_short_within(image, short, max_size, stride) for image in images]
    batches = [normalize(ToTensor()(image)).expand_dims(0) for image in resized]
    shown = [np.array(image, np.uint8) for image in resized]
    return (batches[0], shown[0]) if len(batches) == 1 else (batches, shown)


def read(filenames: Any) -> list[Any]:
    paths = [filenames] if isinstance(filenames, (str, os.PathLike)) else filenames
    return [imread(path) for path in paths]
