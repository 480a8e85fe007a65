"""Tells a box with keypoints from a polygon. YOLO writes both as a class and a row of numbers."""

from __future__ import annotations

from collections.abc import Sequence

_MARGIN = 0.1  # of a box's side, by which a keypoint may lie outside it
_OVERHANG = 0.02  # of the image


def are_poses(lines: Sequence[Sequence[float]]) -> bool:
    """Whether these lines, each without its class, are boxes with keypoints."""
    if len(set(map(len, lines))) != 1:  # every object has the same keypoints
        return False
    return 3 * sum(map(_is_pose, lines)) > 2 * len(lines)


def _is_pose(line: Sequence[float]) -> bool:
    x, y, width, height, *rest = line
    if len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1, 2} and max(rest[2::3]) == 2:
        return True  # only a visibility is 2
    if any(
        abs(centre - 0.5) + side / 2 > 0.5 + _OVERHANG for centre, side in ((x, width), (y, height))
    ):
        return False

    def is_inside(point: tuple[float, float]) -> bool:
        reach = 0.5 + _MARGIN
        return abs(point[0] - x) <= reach * width and abs(point[1] - y) <= reach * height

    has_flags = len(rest) % 3 == 0 and set(rest[2::3]) <= {0, 1}
    step = 3 if has_flags else 2
    # A keypoint that is not seen is at 0, or below.
    points = [point for point in zip(rest[::step], rest[1::step], strict=False) if max(point) > 0]
    if not all(map(is_inside, points)):
        return False
    if has_flags or not points:
        return True
    # A small polygon also lies in the box that its first two corners would spell. But its second
    # corner is then in that box too, and its first is on its outline, not amid the others.
    across, down = zip(*points, strict=True)
    is_amid = min(across) < x < max(across) and min(down) < y < max(down)
    return is_amid or not is_inside((width, height))
