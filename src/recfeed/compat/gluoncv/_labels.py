"""GluonCV's labels: a row of `[xmin, ymin, xmax, ymax, class, extras...]` for each object."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError, SampleFault
from recfeed._sources.recordio import box_labels
from recfeed.compat.mxnet._det_labels import split
from recfeed.detection._arrays import as_array


class Label:
    """A sample's target in a loader. A transform replaces its rows.

    Attributes:
        height: of the image before its transform, once that has run.
        choice: which of a `RandomTransformDataLoader`'s transforms the sample gets.
    """

    __slots__ = ("choice", "height", "is_relative", "rows")

    def __init__(self, rows: NDArray[Any], is_relative: bool = False) -> None:
        self.rows, self.is_relative = rows, is_relative
        self.height = self.choice = 0

    @classmethod
    def stored_as(cls, values: NDArray[Any], is_relative: bool) -> Label:
        """From the numbers of a record, or of a line of a `.lst`. Raises `SampleFault`."""
        objects = split(values)[1]
        # GluonCV would move such boxes far outside the image, and train on background alone.
        real = objects[objects[:, 0] >= 0]
        if is_relative and len(real) and box_labels.in_pixels(real.min(axis=0, keepdims=True)):
            raise SampleFault(
                "label",
                "its boxes are not fractions of the image. If they are in pixels, pass "
                "coord_normalized=False",
            )
        return cls(objects[:, [1, 2, 3, 4, 0, *range(5, objects.shape[1])]], is_relative)

    @classmethod
    def kept_as(cls, rows: Any) -> Label:
        """From a dataset's own list, which a subclass or a script may have filled."""
        try:
            return cls(checked_rows("its label", rows, 5).astype(np.float64, copy=False))
        except ConfigError as error:
            raise SampleFault("label", str(error)) from error

    def in_pixels(self, height: int, width: int) -> NDArray[Any]:
        """A copy."""
        rows = np.array(self.rows, order="C")
        if self.is_relative:
            rows[:, :4] *= np.array((width, height, width, height), rows.dtype)
        return rows


def checked_rows(name: str, value: Any, columns: int = 4) -> NDArray[Any]:
    rows = as_array(name, value)
    if rows.shape == (0,):
        return rows.reshape(0, max(columns, 5))
    if rows.ndim != 2 or rows.shape[1] < columns:
        raise ConfigError(
            f"{name} has shape {rows.shape}. It needs a row for each box, which opens with xmin, "
            f"ymin, xmax, ymax{' and the class' * (columns > 4)}."
        )
    return rows
