"""Faster R-CNN's transforms, which keep each photo's shape."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed.compat import _absent
from recfeed.compat.gluoncv._networks import refuse_network
from recfeed.compat.gluoncv._pairs import MEAN, STD, PairTransform, Rows
from recfeed.compat.gluoncv.data.transforms import bbox
from recfeed.compat.gluoncv.data.transforms.image import _size_within, imresize
from recfeed.compat.gluoncv.data.transforms.presets import _inference
from recfeed.compat.mxnet import _ops
from recfeed.compat.mxnet.ndarray import _wrap

__all__ = [
    "FasterRCNNDefaultTrainTransform",
    "FasterRCNNDefaultValTransform",
    "load_test",
    "transform_test",
]
__getattr__ = _absent.attributes(__name__)

_MAX_SHORT = 8192


class _Scaling(PairTransform):
    _has_one_size = False

    def __init__(self, short: Any, max_size: float, mean: Any, std: Any, flip_p: float) -> None:
        super().__init__(mean, std)
        sides = validate.items("short", short, (1, 2))
        self._low, self._high = (
            validate.integer("short", sides[i], 1, _MAX_SHORT) for i in (0, -1)
        )
        if self._low > self._high:
            raise ConfigError(f"short={short!r} must have its smaller side first.")
        self._max_size = validate.real("max_size", max_size, 1)
        self._flip_p = validate.real("flip_p", flip_p, 0, 1)

    def _choose(
        self, height: int, width: int, rows: Rows, rng: Rng
    ) -> tuple[list[int], bool, Rows]:
        """The new height and width, whether to mirror, and the moved rows."""
        short = self._low + rng.below(self._high - self._low + 1)
        size = _size_within((height, width), short, self._max_size)
        rows = bbox.resize(rows, (width, height), size[::-1])
        is_mirrored = rng.random() < self._flip_p
        return size, is_mirrored, bbox.flip(rows, size[::-1], flip_x=True) if is_mirrored else rows

    def _describe(self, plan: Plan, rows: Rows, rng: Rng) -> Rows:
        (height, width), is_mirrored, rows = self._choose(plan.height, plan.width, rows, rng)
        _ops.resize(plan, height, width, _ops.BILINEAR, rng)
        if is_mirrored:
            plan.mirror_x()
        self._standardize(plan)
        return rows

    def _in_floats(self, image: NDArray[Any], rows: Rows, rng: Rng) -> tuple[NDArray[Any], Rows]:
        (height, width), is_mirrored, rows = self._choose(image.shape[0], image.shape[1], rows, rng)
        resized = np.asarray(imresize(image, width, height, _ops.BILINEAR))
        return self._standardized(resized[:, ::-1] if is_mirrored else resized), rows


class FasterRCNNDefaultValTransform(_Scaling):
    """Resize and normalise. Gives `(image, label, scale)`, where the scale is old over new.

    The shorter side becomes `short`, unless the longer would then pass `max_size`.
    """

    def __init__(
        self, short: int = 600, max_size: int = 1000, mean: Any = MEAN, std: Any = STD
    ) -> None:
        super().__init__(validate.integer("short", short), max_size, mean, std, 0)

    def _sample(self, image: NDArray[Any], rows: Rows, old_height: int) -> tuple[Any, ...]:
        scale = np.array([old_height / image.shape[1]], np.float32)
        return (*super()._sample(image, rows, old_height), _wrap(scale))


class FasterRCNNDefaultTrainTransform(_Scaling):
    """Resize as for validation, mirror with probability `flip_p`, and normalise.

    It gives `(image, label)`. The arguments not named here describe the targets of a network, and
    as in GluonCV they play no part without one.

    Args:
        short: the shorter side, or the least and the greatest of a random one.
        net: must be None.
    """

    def __init__(
        self,
        short: Any = 600,
        max_size: int = 1000,
        net: None = None,
        mean: Any = MEAN,
        std: Any = STD,
        box_norm: Any = (1.0, 1.0, 1.0, 1.0),
        num_sample: int = 256,
        pos_iou_thresh: float = 0.7,
        neg_iou_thresh: float = 0.3,
        pos_ratio: float = 0.5,
        flip_p: float = 0.5,
        ashape: int = 128,
        multi_stage: bool = False,
    ) -> None:
        refuse_network(type(self).__name__, net, "Faster R-CNN")
        super().__init__(short, max_size, mean, std, flip_p)


def transform_test(
    imgs: Any, short: int = 600, max_size: int = 1000, mean: Any = MEAN, std: Any = STD
) -> tuple[Any, Any]:
    """As the SSD's, with Faster R-CNN's sizes."""
    return _inference.inputs(imgs, short, max_size, mean, std)


def load_test(
    filenames: Any, short: int = 600, max_size: int = 1000, mean: Any = MEAN, std: Any = STD
) -> tuple[Any, Any]:
    """`transform_test` of one file, or of a list of them."""
    return transform_test(_inference.read(filenames), short, max_size, mean, std)
