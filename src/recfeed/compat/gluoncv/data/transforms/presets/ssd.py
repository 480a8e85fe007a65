"""The SSD's transforms. Each is called with an image and its label, or fused by a `DataLoader`."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, validate
from recfeed._core.errors import ConfigError
from recfeed._core.plan import Plan
from recfeed._core.randomness import Rng
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed.compat import _absent
from recfeed.compat.gluoncv import _draws
from recfeed.compat.gluoncv._pairs import MEAN, STD, PairTransform, Rows
from recfeed.compat.gluoncv.data.transforms import bbox
from recfeed.compat.gluoncv.data.transforms.experimental.bbox import _seen_through
from recfeed.compat.gluoncv.data.transforms.image import imresize
from recfeed.compat.gluoncv.data.transforms.presets import _inference
from recfeed.compat.mxnet import _ops
from recfeed.detection import _arrays
from recfeed.detection._anchor_size import AnchorSize
from recfeed.detection._targets import Matcher

__all__ = ["SSDDefaultTrainTransform", "SSDDefaultValTransform", "load_test", "transform_test"]
__getattr__ = _absent.attributes(__name__)


class _Resizing(PairTransform):
    def __init__(self, width: int, height: int, mean: Any, std: Any) -> None:
        self._width = validate.integer("width", width, 1, _native.MAX_SIDE)
        self._height = validate.integer("height", height, 1, _native.MAX_SIDE)
        if self._height * self._width > DEFAULT_MAX_PIXELS:
            raise ConfigError(
                f"width={width} and height={height} are over the limit of {DEFAULT_MAX_PIXELS:,} "
                "pixels."
            )
        super().__init__(mean, std)


class SSDDefaultValTransform(_Resizing):
    """Stretch to `width` x `height` and normalise. The label is float32, in the new pixels."""

    def __init__(self, width: int, height: int, mean: Any = MEAN, std: Any = STD) -> None:
        super().__init__(width, height, mean, std)

    def _describe(self, plan: Plan, rows: Rows, rng: Rng) -> Rows:
        moved = bbox.resize(rows, (plan.width, plan.height), (self._width, self._height))
        _ops.resize(plan, self._height, self._width, _ops.BY_SIZE, rng)
        self._standardize(plan)
        return moved

    def _in_floats(self, image: NDArray[Any], rows: Rows, rng: Rng) -> tuple[NDArray[Any], Rows]:
        resized = imresize(image, self._width, self._height, _ops.BY_SIZE)
        moved = bbox.resize(rows, image.shape[1::-1], (self._width, self._height))
        return self._standardized(resized), moved


class _Choices(NamedTuple):
    """The arguments of `float_resize`. The canvas has the mean colour, which becomes 0."""

    window: _ops.Window  # it counts from the image's corner, and may overhang
    method: int
    is_mirrored: int
    colours: NDArray[np.float64]  # 3 x 4, from levels to normalised values


class SSDDefaultTrainTransform(_Resizing):
    """Random colours, canvas, crop, filter and flip, and then normalising.

    With `anchors` it gives `(image, cls_targets, box_targets)`, and otherwise `(image, label)`.
    """

    def __init__(
        self,
        width: int,
        height: int,
        anchors: Any = None,
        mean: Any = MEAN,
        std: Any = STD,
        iou_thresh: float = 0.5,
        box_norm: Any = _arrays.STDS,
    ) -> None:
        super().__init__(width, height, mean, std)
        threshold = validate.real("iou_thresh", iou_thresh, 0, 1)
        stds = _arrays.checked_stds("box_norm", box_norm)
        if anchors is not None:
            self._matcher = Matcher(_arrays.checked_anchors(anchors), threshold, stds)
            AnchorSize.of(anchors, self._matcher.anchors).require(self._height, self._width)

    def _choose(self, height: int, width: int, rows: Rows, rng: Rng) -> tuple[_Choices, Rows]:
        matrix, shift = _draws.colours(rng)
        colours = np.column_stack([matrix, matrix.sum(1) * shift - 255 * self._mean])
        colours /= 255 * self._std[:, None]
        if rows.shape[1] > 4:  # a row of padding would rule out most crops
            rows = rows[rows[:, 4] >= 0]
        down = across = 0
        if rng.below(2):
            down, across, height, width = _draws.canvas(height, width, rng)
            rows = bbox.translate(rows, across, down)
        top, left, height, width = window = _draws.window(rows, height, width, rng)
        size, method, is_mirrored = (self._width, self._height), rng.below(5), rng.below(2)
        rows = bbox.resize(_seen_through(rows, window), (width, height), size)
        if is_mirrored:
            rows = bbox.flip(rows, size, flip_x=True)
        window = (top - down, left - across, height, width)
        return _Choices(window, method, is_mirrored, colours), rows

    def _describe(self, plan: Plan, rows: Rows, rng: Rng) -> Rows:
        (window, method, is_mirrored, colours), rows = self._choose(
            plan.height, plan.width, rows, rng
        )
        plan.add(_ops.FLOAT_RESIZE, *window, self._height, self._width, method, is_mirrored)
        plan.add(*colours.ravel().tolist())
        plan.note_resize(self._height, self._width)
        return rows

    def _in_floats(self, image: NDArray[Any], rows: Rows, rng: Rng) -> tuple[NDArray[Any], Rows]:
        choices, rows = self._choose(image.shape[0], image.shape[1], rows, rng)
        top, left, height, width = choices.window
        seen = image[max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
        planes, y, x = np.zeros((3, height, width), np.float32), max(-top, 0), max(-left, 0)
        coloured = seen @ choices.colours[:, :3].T + choices.colours[:, 3]
        planes[:, y : y + seen.shape[0], x : x + seen.shape[1]] = coloured.transpose(2, 0, 1)
        out = np.empty((3, self._height, self._width), np.float32)
        _native.resize_floats(planes, out, choices.method)
        return out[..., ::-1].copy() if choices.is_mirrored else out, rows


def transform_test(
    imgs: Any, short: int, max_size: int = 1024, mean: Any = MEAN, std: Any = STD
) -> tuple[Any, Any]:
    """An input of 1 x 3 x height x width, and the resized image. Several give two lists."""
    return _inference.inputs(imgs, short, max_size, mean, std)


def load_test(
    filenames: Any, short: int, max_size: int = 1024, mean: Any = MEAN, std: Any = STD
) -> tuple[Any, Any]:
    """`transform_test` of one file, or of a list of them."""
    return transform_test(_inference.read(filenames), short, max_size, mean, std)
