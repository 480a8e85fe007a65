"""MXNet's detection label: two widths, the rest of a header, and a row for each object."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from recfeed._sources.objects import MAX_FRACTION

FILLER = -1  # the class of a row that stands for no object


def has_layout(vector: NDArray[Any]) -> bool:
    """There may be no objects."""
    if len(vector) < 2:
        return False
    header, step = vector[:2].tolist()
    if not (header.is_integer() and step.is_integer() and 2 <= header <= len(vector) and step >= 5):
        return False
    return bool((len(vector) - header) % step == 0 and step < 2**16)


def rows_of(vector: NDArray[Any]) -> NDArray[Any]:
    return vector[int(vector[0]) :].reshape(-1, int(vector[1]))


def in_pixels(rows: NDArray[Any]) -> bool:
    """Whether the boxes are too large to be fractions."""
    return bool((rows[:, 3:5] > MAX_FRACTION).all(1).any())
