"""A detection label as it is stored: `[A, B, more header..., B numbers for each object]`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import SampleFault
from recfeed._sources.recordio import box_labels


def numbers_of(stored: Any) -> NDArray[np.float32]:
    """From a record's label, which is a float or the bytes of several."""
    return np.frombuffer(stored, "<f4") if isinstance(stored, bytes) else np.array([stored], "f4")


def split(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The header, and a row of `[class, xmin, ymin, xmax, ymax, extras...]` for each object."""
    if len(values) < 2:
        raise _fault("its label is one number, not boxes. im2rec packs those with --pack-label")
    if not box_labels.has_layout(values):
        raise _fault(
            f"its label has {len(values)} numbers, and opens with {values[0]:g} and {values[1]:g}. "
            "Those must be the length of the header, 2 or more, and that of an object, 5 or more, "
            "and whole objects must follow"
        )
    objects = box_labels.rows_of(values)
    if not np.isfinite(objects[:, :5]).all():
        raise _fault("its label has NaN or infinity for a class or a corner")
    return values[: int(values[0])], objects


def _fault(reason: str) -> SampleFault:
    fault = SampleFault("label", reason)
    fault.__cause__ = ValueError(reason)  # which is what scripts catch
    return fault
