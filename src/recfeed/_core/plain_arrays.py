"""Recognises the plain arrays in a target that lie on the picture, which no step can move."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import trees
from recfeed._core.arrays import as_numpy

Path = tuple[Any, ...]  # the keys that lead to a value

_BOX_NAMES = re.compile(r"b?box(es)?|bbs?|bndbox|rects?|rois?|xyxyn?|xywhn?|cxcywh")
_POINT_NAMES = re.compile(
    r"(key)?points?|kpts?|kps|pts|landmarks?|joints|polygons?|segmentations?|corners|coords|"
    r"coordinates"
)
_CORNER_KEYS = ({"xmin", "ymin", "xmax", "ymax"}, {"x_min", "y_min", "x_max", "y_max"})
_MIN_SIDE = 8  # of an array that is taken for a picture at another scale

_ADVICE = {
    "boxes": "Use rf.Boxes",
    "points": "Give them to rf.Boxes as its keypoints, or move them and the image in a T.Map",
    "pixels": "Wrap it in rf.Mask",
    "scaled pixels": (
        "Wrap it in rf.Mask if it can have the image's size, load pairs of images with rf.Paired, "
        "or move both in a T.Map that comes after every step that moves pixels"
    ),
}


class PlainArray(NamedTuple):
    """A value that would stay behind. `kind` is one of the keys of `_ADVICE`."""

    path: Path
    kind: str
    description: str

    @property
    def is_coordinates(self) -> bool:
        return self.kind in ("boxes", "points")

    @property
    def reason(self) -> str:
        names = [key for key in self.path if isinstance(key, str)]
        other_way = (
            ". With only built-in steps, the field 'matrix' lets you map them yourself"
            if self.is_coordinates
            else ""
        )
        return (
            f"its target holds {self.description}{f' under {names[-1]!r}' if names else ''}, "
            f"which would stay behind when a step moves the pixels. {_ADVICE[self.kind]}{other_way}"
        )


def find(
    node: Any, height: int, width: int, whole: tuple[type, ...], path: Path = ()
) -> Iterator[PlainArray]:
    """Those in the target of an image of that size. Instances of `whole` are passed over."""
    if type(node) in (int, float, str) or isinstance(node, whole):
        return
    keys = trees.keys_of(node)
    if keys is None or _is_table(node):
        if found := _classified(node, path, height, width):
            yield PlainArray(path, *found)
        return
    if isinstance(node, Mapping) and _is_box(node, path):
        yield PlainArray(path, "boxes", "a box as a dict")
        return
    trees.check_depth(len(path))
    names = getattr(node, "_fields", keys)
    for key, name in zip(keys, names, strict=True):
        yield from find(trees.child(node, key), height, width, whole, (*path, name))


def _is_box(fields: Mapping[Any, Any], path: Path) -> bool:
    """Such as each "bndbox" of torchvision's VOCDetection."""
    if any(corners <= fields.keys() for corners in _CORNER_KEYS):
        return True
    return len(fields) == 4 and bool(_BOX_NAMES.fullmatch(_last_word(path)))


def _is_table(node: Any) -> bool:
    """Whether it is a list of numbers, or a list of such lists of one length."""

    def is_row(row: Any) -> bool:
        return type(row) in (list, tuple) and all(
            isinstance(item, (int, float, np.number)) for item in row
        )

    if type(node) not in (list, tuple):
        return False
    return is_row(node) or all(is_row(row) and len(row) == len(node[0]) for row in node)


def _classified(leaf: Any, path: Path, height: int, width: int) -> tuple[str, str] | None:
    name = type(leaf).__name__
    if type(leaf).__module__.startswith("torchvision.tv_tensors"):
        kind = {"BoundingBoxes": "boxes", "KeyPoints": "points"}.get(name, "pixels")
        return kind, f"torchvision's {name}"
    if hasattr(leaf, "getbands"):
        return _as_pixels(leaf.size[::-1], height, width)
    array = np.asarray(leaf) if type(leaf) in (list, tuple) else leaf
    shape = getattr(array, "shape", ())
    if not isinstance(shape, tuple) or not shape:
        return None
    if pixels := _as_pixels(tuple(shape), height, width):
        return pixels
    array = as_numpy(array)
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "iuf" or array.size < 2:
        return None
    word = _last_word(path)
    if _BOX_NAMES.fullmatch(word) or _are_boxes(array, height, width):
        return "boxes", f"a plain array of boxes of shape {array.shape}"
    is_unnamed = word in ("", "target")
    if _POINT_NAMES.fullmatch(word) or (is_unnamed and _are_points(array, height, width)):
        return "points", f"a plain array of keypoints of shape {array.shape}"
    return None


def words_of(path: Path) -> list[str]:
    """Those of a value's key, in lower case."""
    key = next((key for key in reversed(path) if isinstance(key, str)), "")
    return list(map(str.lower, re.findall(r"[A-Z]*[a-z]+|[A-Z]+", re.sub(r"2[dD]$", "", key))))


def _last_word(path: Path) -> str:
    """It says what a value is: "gt_bboxes" and "boxes2d" are boxes, and "box_labels" are not."""
    return "".join(words_of(path)[-1:])


def _as_pixels(shape: tuple[int, ...], height: int, width: int) -> tuple[str, str] | None:
    planes = (shape[:2], shape[-2:]) if len(shape) > 1 else ()
    if (height, width) in planes:
        return "pixels", f"an array of the image's own {height} x {width} pixels"
    for rows, columns in planes:
        has_ratio = abs(rows * width - columns * height) < max(rows, columns, height, width)
        is_larger = rows > height and columns > width
        is_strided = any(
            abs(height - stride * rows) < stride and abs(width - stride * columns) < stride
            for stride in (2, 3, 4, 8)
        )
        if min(rows, columns) >= _MIN_SIDE and (is_strided or (is_larger and has_ratio)):
            return (
                "scaled pixels",
                f"an image of {rows} x {columns} beside one of {height} x {width}",
            )
    return None


def _are_in_pixels(xy: NDArray[Any], height: int, width: int) -> bool:
    """Whether the points lie in the picture, and further in than small numbers would by chance."""
    sides = np.array([width, height])
    is_inside = ((xy >= -0.1 * sides) & (xy <= 1.1 * sides)).all()
    return bool(is_inside and xy.max() > max(min(height, width) / 4, 1))


def _are_boxes(array: NDArray[Any], height: int, width: int) -> bool:
    """Rows of corners or of x, y and size, with a class or flags before or after them."""
    if array.ndim != 2 or not 4 <= array.shape[1] <= 6 or _is_transform(array):
        return False
    for boxes in (array[:, :4], array[:, -4:]):
        if (boxes[:, 2:] > 1).all() and _are_in_pixels(boxes.reshape(-1, 2), height, width):
            return True
    # YOLO's rows are a class and four fractions.
    classes, fractions = array[:, 0], array[:, 1:]
    return bool(
        array.shape[1] == 5
        and (classes == classes.round()).all()
        and ((fractions > 0) & (fractions < 1)).all()
        and not np.allclose(array.sum(axis=1), 1)
    )


def _are_points(array: NDArray[Any], height: int, width: int) -> bool:
    """Rows of x and y, or of those and a visibility."""
    if array.ndim not in (2, 3) or array.shape[-1] not in (2, 3) or _is_transform(array):
        return False
    is_visibility = ((array[..., 2:] >= 0) & (array[..., 2:] <= 2)).all()
    return bool(is_visibility) and _are_in_pixels(array[..., :2], height, width)


def _is_transform(array: NDArray[Any]) -> bool:
    """Such as a camera's matrix."""
    return array.shape in ((3, 3), (4, 4)) and array[-1, -1] == 1 and not array[-1, :-1].any()
