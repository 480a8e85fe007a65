"""The augmenters of an image and its label.

A label has a row of `[class, xmin, ymin, xmax, ymax, extras...]` for each object. Its corners are
fractions of the image.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed._core.randomness import Rng
from recfeed.compat.mxnet import _chance, _drawing
from recfeed.compat.mxnet._ops import Window
from recfeed.compat.mxnet.image import _functions
from recfeed.compat.mxnet.image._augmenters import Dumpable, amount, mirrored
from recfeed.compat.mxnet.image._fusion import Edits, Effect, Plannable

_LEAST_PIXELS = 2  # of a crop, of an object that it must cover, and that padding adds to a side


class DetAugmenter(Dumpable):
    """A base for augmenters. A subclass defines `__call__`, which gives `(image, label)`."""

    def __call__(self, src: Any, label: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, src, label).")


class DetBorrowAug(DetAugmenter, Plannable):
    """Applies an `Augmenter` to the image, and leaves the label as it is."""

    def __init__(self, augmenter: Any) -> None:
        if not callable(augmenter) or isinstance(augmenter, DetAugmenter):
            raise ConfigError(f"augmenter must be an Augmenter, not a {type(augmenter).__name__}.")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: Any, label: Any) -> Any:
        return self.augmenter(src), label

    def _members(self) -> Sequence[Any]:
        return [self.augmenter]

    def _describe(self, edits: Edits, rng: Rng) -> None:
        self.augmenter._describe(edits, rng)


class DetRandomSelectAug(DetAugmenter, Plannable):
    """Applies one of `aug_list`, or with the chance `skip_prob` none."""

    skip_prob: float

    def __init__(self, aug_list: Any, skip_prob: float = 0) -> None:
        self.aug_list = aug_list if isinstance(aug_list, (list, tuple)) else [aug_list]
        for member in self.aug_list:
            if not isinstance(member, DetAugmenter):
                raise ConfigError(
                    f"aug_list holds a {type(member).__name__}, which is no DetAugmenter. "
                    "Wrap an Augmenter in DetBorrowAug."
                )
        self._keep(skip_prob=amount("skip_prob", skip_prob))

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [member.dumps() for member in self.aug_list]]

    def __call__(self, src: Any, label: Any) -> Any:
        member = self._choose(_chance.generator())
        return (src, label) if member is None else member(src, label)

    def _members(self) -> Sequence[Any]:
        return self.aug_list

    def _describe(self, edits: Edits, rng: Rng) -> None:
        if (member := self._choose(rng)) is not None:
            member._describe(edits, rng)

    def _choose(self, rng: Rng) -> Any:
        if not self.aug_list or rng.random() < self.skip_prob:
            return None
        return self.aug_list[rng.below(len(self.aug_list))]


class DetHorizontalFlipAug(DetAugmenter, Plannable):
    """Mirrors the image with the chance `p`, and the label in place."""

    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=amount("p", p))

    def __call__(self, src: Any, label: Any) -> Any:
        return (mirrored(src) if self._flips(label, _chance.generator()) else src), label

    def _describe(self, edits: Edits, rng: Rng) -> None:
        if self._flips(edits.label, rng):
            edits.plan.mirror_x()

    def _flips(self, label: Any, rng: Rng) -> bool:
        if flips := rng.random() < self.p:
            rows = np.asarray(label)
            rows[:, 1:4:2] = 1 - rows[:, 3:0:-2]
        return flips


def _bounds(name: str, value: Any, low: float) -> tuple[float, float]:
    """One number is both bounds."""
    bounds = validate.items(name, value, (1, 2))
    return validate.interval(name, (bounds[0], bounds[-1]), low, 1e6)


def _between(low: int, high: int, rng: Rng) -> int:
    """`high` if there is nothing between them."""
    return high if low >= high else low + rng.below(high - low + 1)


def _seen_through(label: Any, window: Window, height: int, width: int) -> NDArray[Any]:
    top, left, rows, columns = window
    moved: NDArray[Any] = label.copy()
    corners = np.asarray(moved)[:, 1:5]
    corners[...] = (corners * ((width, height) * 2) - (left, top) * 2) / ((columns, rows) * 2)
    return moved


def _areas(rows: NDArray[Any]) -> NDArray[Any]:
    sides = np.maximum(rows[:, 3:5] - rows[:, 1:3], 0)
    areas: NDArray[Any] = sides[:, 0] * sides[:, 1]
    return areas


class DetRandomCropAug(DetAugmenter, Plannable):
    """Crops a random part that shows an object. If no attempt finds one, nothing changes.

    Args:
        min_object_covered: the crop shows more than this share of each object that it touches.
        aspect_ratio_range: the bounds of its width over its height.
        area_range: the bounds of its share of the image.
        min_eject_coverage: an object stays in the label if more than this share of it shows.
    """

    _effect = Effect.MOVES
    min_object_covered: float
    aspect_ratio_range: tuple[float, float]
    area_range: tuple[float, float]
    min_eject_coverage: float
    max_attempts: int

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        self._keep(
            min_object_covered=validate.real("min_object_covered", min_object_covered),
            aspect_ratio_range=_bounds("aspect_ratio_range", aspect_ratio_range, 1e-6),
            area_range=_bounds("area_range", area_range, 0),
            min_eject_coverage=validate.real("min_eject_coverage", min_eject_coverage),
            max_attempts=validate.integer("max_attempts", max_attempts, 0),
        )

    def __call__(self, src: Any, label: Any) -> Any:
        window, label = self._choose(label, src.shape[0], src.shape[1], _chance.generator())
        if window is None:
            return src, label
        top, left, height, width = window
        return _functions.fixed_crop(src, left, top, width, height), label

    def _describe(self, edits: Edits, rng: Rng) -> None:
        window, edits.label = self._choose(edits.label, edits.plan.height, edits.plan.width, rng)
        if window is not None:
            edits.plan.crop(*window)

    def _choose(self, label: Any, height: int, width: int, rng: Rng) -> tuple[Window | None, Any]:
        rows = np.asarray(label)
        areas = _areas(rows).astype(float) * (height * width)
        boxes = np.column_stack([rows[:, 1:5] * ((width, height) * 2), areas])
        large = boxes[areas > _LEAST_PIXELS].tolist()
        for _ in range(self.max_attempts if large else 0):
            window = self._any_window(height, width, rng)
            if window is None or not self._covers(window, large):
                continue
            moved = _seen_through(rows, window, height, width)
            moved[:, 1:5] = np.minimum(np.maximum(moved[:, 1:5], 0), 1)
            shown = _areas(moved) * float(window[2] * window[3])
            if (is_kept := shown > max(self.min_eject_coverage, 0) * areas).any():
                return window, moved[is_kept]
        return None, label

    def _any_window(self, height: int, width: int, rng: Rng) -> Window | None:
        """The height is drawn evenly, and not the area."""
        least, most = self.area_range[0] * height * width, self.area_range[1] * height * width
        ratio = rng.uniform(*self.aspect_ratio_range)
        tallest = min(round(math.sqrt(most / ratio)), int((width + 0.4999999) / ratio), height)
        rows = _between(round(math.sqrt(least / ratio)), tallest, rng)
        rows += rows * round(rows * ratio) < least
        rows -= rows * round(rows * ratio) > most
        columns = round(rows * ratio)
        if rows > height or columns > width:
            return None
        if not max(least, _LEAST_PIXELS) <= rows * columns <= most:
            return None
        return rng.below(height - rows + 1), rng.below(width - columns + 1), rows, columns

    def _covers(self, window: Window, boxes: list[list[float]]) -> bool:
        top, left, rows, columns = window
        bottom, right, touches = top + rows, left + columns, False
        for xmin, ymin, xmax, ymax, area in boxes:
            if xmin < right and xmax > left and ymin < bottom and ymax > top:
                shared = (min(xmax, right) - max(xmin, left)) * (min(ymax, bottom) - max(ymin, top))
                if shared <= self.min_object_covered * area:
                    return False
                touches = True
        return touches


class DetRandomPadAug(DetAugmenter, Plannable):
    """Lays the image somewhere on a larger canvas. If no attempt finds one, nothing changes.

    Args:
        aspect_ratio_range: the bounds of the canvas's width over its height.
        area_range: the bounds of its area, in areas of the image.
        pad_val: its colour.
    """

    aspect_ratio_range: tuple[float, float]
    area_range: tuple[float, float]
    max_attempts: int
    pad_val: Any
    _effect = Effect.MOVES

    def __init__(
        self,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Any = (128, 128, 128),
    ) -> None:
        levels = validate.items("pad_val", pad_val, (1, 3))
        self._keep(
            aspect_ratio_range=_bounds("aspect_ratio_range", aspect_ratio_range, 1e-6),
            area_range=_bounds("area_range", area_range, 0),
            max_attempts=validate.integer("max_attempts", max_attempts, 0),
            pad_val=[validate.real("pad_val", level) for level in levels],
        )

    def __call__(self, src: Any, label: Any) -> Any:
        sides, label = self._choose(label, src.shape[0], src.shape[1], _chance.generator())
        if sides is None:
            return src, label
        left, top, right, bottom = sides
        return _functions.copyMakeBorder(src, top, bottom, left, right, values=self.pad_val), label

    def _describe(self, edits: Edits, rng: Rng) -> None:
        sides, edits.label = self._choose(edits.label, edits.plan.height, edits.plan.width, rng)
        if sides is not None:
            fill = _drawing.rounded_to(np.resize(self.pad_val, 3), np.dtype(np.uint8))
            edits.plan.pad(sides, "constant", fill.tolist())

    def _choose(
        self, label: Any, height: int, width: int, rng: Rng
    ) -> tuple[list[int] | None, Any]:
        """What to add at the left, top, right and bottom, and the label after that."""
        least, most = (share * height * width for share in self.area_range)
        for _ in range(self.max_attempts):
            ratio = rng.uniform(*self.aspect_ratio_range)
            shortest = round(math.sqrt(least / ratio))
            if round(shortest * ratio) < width:
                shortest = int((width + 0.499999) / ratio)
            rows = _between(max(shortest, height), round(math.sqrt(most / ratio)), rng)
            down, across = rows - height, round(rows * ratio) - width
            if min(down, across) >= _LEAST_PIXELS:
                top, left = rng.below(down + 1), rng.below(across + 1)
                moved = _seen_through(label, (-top, -left, rows, width + across), height, width)
                return [left, top, across - left, down - top], moved
        return None, label
