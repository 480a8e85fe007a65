"""MXNet's detection label: two widths, the rest of a header, and a row for each object."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._sources import rotation
from recfeed._sources.chunk import Chunk
from recfeed._sources.drawn import Drawn
from recfeed._sources.issues import Issue
from recfeed._sources.objects import CROWD, DIFFICULT, MAX_COORDINATE, MAX_FRACTION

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


def packed(vector: NDArray[Any], chunk: Chunk, slot: int, class_count: int | None) -> Drawn:
    """From a label that recfeed wrote, which says which picture it describes."""
    height, width, orientation = chunk.header(slot)
    found = drawn(vector, True, class_count, has_crowd=True)
    corners = found.xyxy * np.array((width, height, width, height), np.float64)
    # A fraction in float32 is a little off. This gives 20 back, and not 20.000002.
    rounded = np.rint(corners * 100) / 100
    np.copyto(corners, rounded, where=np.abs(rounded - corners) <= max(width, height) * 2**-23)
    found.xyxy, found.fractions, found.size = corners.astype(np.float32), False, None
    # The corners are those of the stored picture, and the header says if it was shown upright.
    found.upright = orientation != 1 and bool(vector[5] != 1) and chunk.exif is not False
    if found.upright:
        found.xyxy = rotation.to_upright(corners, orientation, height, width).astype(np.float32)
    return found


def _origin(rows: Sequence[int]) -> Callable[[int | None], tuple[None, str | None]]:
    return lambda box: (None, None if box is None else f"box {rows[box] + 1}")


def drawn(
    vector: NDArray[Any], normalized: bool, class_count: int | None, has_crowd: bool = False
) -> Drawn:
    """`vector` has the layout. For the few boxes of one image, Python is faster than NumPy."""
    rows, limit = rows_of(vector), class_count or MAX_COORDINATE
    kept, flags, problems, is_sound = [], [], [], normalized
    for row, (label, left, top, right, bottom, *extras) in enumerate(rows.tolist()):
        if label == FILLER:
            continue
        text = None
        if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
            is_sound = False
            if not abs(left) + abs(top) + abs(right) + abs(bottom) <= MAX_COORDINATE:
                text = "its corners are not all numbers"
            elif normalized and min(right, bottom) > MAX_FRACTION:
                text = (
                    f"it reaches to ({right:g}, {bottom:g}), which are not fractions of the image. "
                    "If the boxes are in pixels, pass normalized=False"
                )
        if not (0 <= label < limit and label.is_integer()):
            known = f"`classes` names {class_count}" if class_count else "classes count from 0"
            text = f"its class is {label:g}, but {known}"
        if text:
            problems.append(Issue("bad", text, None, f"box {row + 1}"))
        else:
            kept.append(row)
            # By convention a row goes on with `difficult`, and a header with the width and height.
            difficult = DIFFICULT if extras and extras[0] == 1 else 0
            flags.append(difficult | CROWD if has_crowd and extras[1] else difficult)
    if len(kept) < len(rows):
        rows = rows[kept]
    width, height = vector[2:4].tolist() if vector[0] >= 4 else (0, 0)
    has_size = 0 < width < MAX_COORDINATE and 0 < height < MAX_COORDINATE
    return Drawn(
        rows[:, 1:5].astype(np.float32, copy=False),
        rows[:, 0],
        np.array(flags, np.uint8),
        _origin(kept),
        normalized,
        (int(height), int(width)) if has_size else None,
        size_is_hint=True,
        problems=problems,
        is_sound=is_sound,
    )
