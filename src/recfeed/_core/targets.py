"""Targets that lie on the picture, and so must follow its geometry."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, plain_arrays, trees
from recfeed._core.errors import ConfigError, SampleFault
from recfeed._core.user_code import UsageFault

# A row of the core's table of objects.
OBJECT = np.dtype(
    {
        "names": ["xyxy", "labels", "difficult", "crowd"],
        "formats": ["4f4", "i8", "?", "?"],
        "offsets": [0, 16, 28, 29],
        "itemsize": 32,
    }
)


def as_numbers(name: str, value: Any) -> NDArray[Any]:
    try:
        array = np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"{name} must be an array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ConfigError(f"{name} must be an array of numbers, not of {array.dtype.name}.")
    return array


def _column(name: str, value: Any, count: int, dtype: type) -> NDArray[Any]:
    given = as_numbers(f"Boxes: {name}", value)
    if given.shape != (count,):
        raise ConfigError(
            f"Boxes: {name} has shape {given.shape}, but there are {count} boxes. "
            "Give one value for each."
        )
    with np.errstate(invalid="ignore"):
        column: NDArray[Any] = given.astype(dtype, copy=False)
    if column is not given and (column != given).any():
        wanted = "True or False" if dtype is bool else "whole numbers"
        raise ConfigError(f"Boxes: {name} must be {wanted}, not {given[column != given][0]}.")
    return column


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Boxes:
    """The objects of one image. There may be none. `boxes[keep]` selects some.

    In a batch the fields are arrays of the loader's `output`.

    Attributes:
        xyxy: float32 (n, 4): left, top, right and bottom in pixels. The whole image is
            (0, 0, width, height).
        labels: int64 (n,), counting from 0 in the source's `classes`. There is no background.
        difficult: bool (n,), VOC's flag. False if not given.
        crowd: bool (n,), COCO's flag. False if not given.
    """

    __module__ = "recfeed"

    xyxy: Any
    labels: Any
    difficult: Any
    crowd: Any

    def __init__(self, xyxy: Any, labels: Any, difficult: Any = None, crowd: Any = None) -> None:
        corners = as_numbers("Boxes: xyxy", xyxy)
        if corners.shape == (0,):
            corners = corners.reshape(0, 4)
        if corners.ndim != 2 or corners.shape[1] != 4:
            raise ConfigError(
                f"Boxes: xyxy has shape {corners.shape}, not (n, 4). Give a row of left, top, "
                "right and bottom for each box."
            )
        with np.errstate(over="ignore"):
            self.xyxy = corners.astype(np.float32, copy=False)
        if not np.isfinite(self.xyxy).all():
            raise ConfigError("Boxes: xyxy holds NaN or infinity. Leave such boxes out.")
        count = len(corners)
        self.labels = _column("labels", labels, count, np.int64)
        self.difficult, self.crowd = (
            np.zeros(count, bool) if flags is None else _column(name, flags, count, bool)
            for name, flags in (("difficult", difficult), ("crowd", crowd))
        )

    @classmethod
    def _of(cls, xyxy: Any, labels: Any, difficult: Any, crowd: Any) -> Boxes:
        """From arrays that are known to be right, with no check and no copy."""
        boxes = object.__new__(cls)
        boxes.xyxy, boxes.labels, boxes.difficult, boxes.crowd = xyxy, labels, difficult, crowd
        return boxes

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, keep: Any) -> Boxes:
        if isinstance(keep, tuple):
            raise TypeError("Boxes take one index, which selects boxes. For corners use `.xyxy`.")
        if isinstance(keep, str):
            raise TypeError(
                f"Boxes are not a dict, so they have no {keep!r}. Use `.xyxy` or `.labels`, or for "
                "torchvision's detectors make the loader with collate='torchvision'."
            )
        if isinstance(keep, numbers.Integral) or getattr(keep, "ndim", None) == 0:
            # Of a padded batch that is one image's row, and otherwise one box.
            keep = keep.__index__() if self.labels.ndim > 1 else np.array([keep.__index__()])
        return self._mapped(lambda column: column[keep])

    def _mapped(self, function: Callable[[Any], Any]) -> Boxes:
        # Going by the attributes carries along the columns that a subclass adds.
        mapped = object.__new__(type(self))
        mapped.__dict__ = {name: function(column) for name, column in self.__dict__.items()}
        return mapped

    # Otherwise `xyxy, labels = boxes` would seem to work for an image with two objects.
    __iter__ = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """One object, where NumPy and pandas would take anything with a length for a sequence."""
        if dtype is not None and np.dtype(dtype) != object:
            raise TypeError("Boxes are not an array of numbers. Use `.xyxy` or `.labels`.")
        holder = np.empty((), object)
        holder[()] = self
        return holder

    def pin_memory(self) -> Boxes:
        """What a torch DataLoader calls. NumPy arrays stay as they are."""
        return self._mapped(lambda column: getattr(column, "pin_memory", lambda: column)())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Boxes):
            return NotImplemented
        return all(
            getattr(self, name).tolist() == getattr(other, name).tolist()
            for name in ("xyxy", "labels", "difficult", "crowd")
        )

    def __repr__(self) -> str:
        shown = []
        for name in ("xyxy", "labels", "difficult", "crowd"):
            column = getattr(self, name)
            if not isinstance(column, np.ndarray):
                shown.append(f"{name}={column!r}")
            elif name in ("xyxy", "labels") or column.any():
                text = np.array2string(column, precision=2, separator=", ", suppress_small=True)
                shown.append(f"{name}={' '.join(text.split())}")
        return f"Boxes({', '.join(shown)})"


class NoSample(Boxes):
    """The empty boxes of a row of padding, which a metric must not take for an empty image."""

    @classmethod
    def like(cls, boxes: Boxes) -> NoSample:
        """With the same columns, which a subclass may have added to."""
        blank = object.__new__(cls)
        blank.__dict__ = vars(own_copy(boxes[:0]))
        return blank


def split_objects(values: _native.Values) -> list[Boxes]:
    """Each sample's boxes, from the core's table. They share four arrays, but no row."""
    table = np.frombuffer(values, OBJECT)
    xyxy, labels = table["xyxy"].copy(), table["labels"].copy()
    difficult, crowd = table["difficult"].copy(), table["crowd"].copy()
    ends = [end // OBJECT.itemsize for end in values.ends()]
    return [
        Boxes._of(xyxy[rows], labels[rows], difficult[rows], crowd[rows])
        for rows in map(slice, [0, *ends], ends)
    ]


def _default_fill(values: NDArray[Any]) -> int:
    """255 means "ignore" only in a map of classes. Elsewhere it would be foreground or depth."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize == 2:
        return 0
    top = values.max(initial=0)
    # Channels of 0 and 1 are a mask for each object, but one plane of them is two classes.
    foreground = 1 if top == 1 and values.ndim == 3 else 255
    return 0 if top > 255 or ((values == 0) | (values == foreground)).all() else 255


class Mask:
    """A value for each pixel, which follows the image's geometry by nearest neighbour.

    A batch holds the bare arrays.

    Attributes:
        array: (height, width) or (height, width, channels), of any real dtype. If that cannot
            hold `fill`, it is widened.
        fill: for pixels that come from outside the image, such as padding. By default it is 255
            for a map of classes, and 0 for a binary mask, a depth map or any other deep values.
    """

    __module__ = "recfeed"
    _is_fill_given = True  # otherwise it was guessed, and a source may settle it for the whole set

    def __init__(self, array: Any, fill: float | None = None) -> None:
        values = as_numbers("Mask: array", array)
        if values.ndim not in (2, 3):
            raise ConfigError(
                f"Mask: array has shape {values.shape}, not (height, width) or "
                "(height, width, channels)."
            )
        self._is_fill_given = fill is not None
        fill = _default_fill(values) if fill is None else fill
        if not isinstance(fill, (numbers.Real, np.bool_)):
            raise ConfigError(f"Mask: fill={fill!r} must be a number.")
        dtype = values.dtype
        if dtype.kind != "f" and not (dtype.kind == "b" and fill in (0, 1)):
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if float(fill).is_integer() and not low <= fill <= high:
                dtype = np.promote_types(dtype, np.min_scalar_type(int(fill)))
            if not float(fill).is_integer() or dtype.kind not in "iu":
                raise ConfigError(f"Mask: an array of {values.dtype} cannot hold fill={fill!r}.")
        self.array: NDArray[Any] = values.astype(dtype, copy=False)
        self.fill: float = fill

    @classmethod
    def _of(cls, array: NDArray[Any], fill: float) -> Mask:
        """From an array that is known to be right, with no check and no copy."""
        mask = object.__new__(cls)
        mask.array, mask.fill = array, fill
        return mask

    def _as_int64(self) -> Mask:
        """A mask of floats stays as it is."""
        is_whole = self.array.dtype.kind != "f"
        return Mask._of(self.array.astype(np.int64), self.fill) if is_whole else self

    def _as_bytes(self) -> tuple[NDArray[np.uint8], bytes]:
        """For the core: height x width x the bytes of one pixel, and those of the fill."""
        array = np.ascontiguousarray(self.array)
        fill = np.full(array.shape[2:], self.fill, array.dtype).tobytes()
        return array.reshape(-1).view(np.uint8).reshape(*array.shape[:2], len(fill)), fill

    def _with_bytes(self, data: NDArray[np.uint8], height: int, width: int) -> Mask:
        """A mask like this one, from bytes that the core has moved."""
        shape = height, width, *self.array.shape[2:]
        return Mask._of(data.reshape(-1).view(self.array.dtype).reshape(shape), self.fill)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.array, dtype) if copy else np.asarray(self.array, dtype)

    def __repr__(self) -> str:
        return f"Mask({self.array.dtype} {self.array.shape}, fill={self.fill!r})"


def own_copy(leaf: Any) -> Any:
    """Boxes or a mask that share no memory with a source's. Anything else stays as it is."""
    if isinstance(leaf, Boxes):
        return leaf._mapped(lambda column: np.asarray(column).copy())
    return Mask._of(leaf.array.copy(), leaf.fill) if isinstance(leaf, Mask) else leaf


# In a dict beside one `Boxes`, these have a row for each object. They are torchvision's keys.
OBJECT_KEYS = ("labels", "masks", "keypoints", "area", "iscrowd", "difficult")


def row_count(key: str, value: Any) -> int | None:
    """How many objects a value under one of `OBJECT_KEYS` is for. None if it has no such rows."""
    if isinstance(value, Mask):
        return value.array.shape[2] if key == "masks" and value.array.ndim == 3 else None
    has_rows = getattr(value, "ndim", 0) >= (3 if key == "masks" else 1)
    return len(value) if has_rows or isinstance(value, (list, tuple)) else None


def select_objects(fields: Mapping[Any, Any], count: int, rows: NDArray[Any]) -> dict[Any, Any]:
    """The fields, with only those rows of each that has one for each of `count` objects."""
    selected = dict(fields)
    for key in OBJECT_KEYS:
        if row_count(key, value := fields.get(key)) != count:
            continue
        if isinstance(value, Mask):
            selected[key] = Mask._of(value.array[..., rows], value.fill)
        elif isinstance(value, (list, tuple)):
            selected[key] = [value[row] for row in rows]
        else:
            selected[key] = value[rows]  # type: ignore[index]
    return selected


def _map_object_dicts(
    function: Callable[[Boxes, dict[Any, Any]], dict[Any, Any]], node: Any
) -> Any:
    """`node`, with `function(boxes, fields)` in place of each dict that holds one `Boxes`."""
    if isinstance(node, Boxes) or (keys := trees.keys_of(node)) is None:
        return node
    fields = {key: _map_object_dicts(function, trees.child(node, key)) for key in keys}
    boxes = [value for value in fields.values() if isinstance(value, Boxes)]
    if isinstance(node, Mapping) and len(boxes) == 1:
        fields = function(boxes[0], fields)
    return trees.rebuilt(node, keys, list(fields.values()))


def _with_binary_masks(boxes: Boxes, fields: dict[Any, Any]) -> dict[Any, Any]:
    """A mask of one object is no map of classes, which its values of 0 and 1 alone do not show."""
    masks = fields.get("masks")
    if isinstance(masks, (list, tuple)) and len(masks) == len(boxes):
        fields["masks"] = [
            Mask._of(mask.array, 0) if isinstance(mask, Mask) and not mask._is_fill_given else mask
            for mask in masks
        ]
    return fields


def _keypoints_of(fields: Mapping[Any, Any], count: int) -> NDArray[Any] | None:
    """Those in torchvision's form: for each object, rows of x and y in pixels, and a visibility."""
    given = fields.get("keypoints")
    if row_count("keypoints", given) != count or "tv_tensors" in type(given).__module__:
        return None
    try:
        points = as_numbers("keypoints", given)
    except ConfigError:
        return None
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        return None
    return None if 0 < points[..., :2].max(initial=0) <= 1 else points


class SpatialTargets:
    """The boxes and masks of a target, however nested. It is false if there are none."""

    __slots__ = ("boxes", "masks", "others", "target")

    def __init__(self, target: Any) -> None:
        self.target = target
        self.boxes: list[Boxes] = []
        self.masks: list[Mask] = []
        self.others: list[Any] = []
        for leaf in trees.leaves(target, whole=(Boxes,)):
            if isinstance(leaf, Boxes):
                self.boxes.append(leaf)
            elif isinstance(leaf, Mask):
                self.masks.append(leaf)
            elif type(leaf) not in (int, float, str):
                self.others.append(leaf)

    def __bool__(self) -> bool:
        return bool(self.boxes or self.masks)

    def with_object_fills(self) -> SpatialTargets:
        """The same, with a default fill of 0 for each mask that is listed beside its box."""
        if not self.boxes or all(mask._is_fill_given for mask in self.masks):
            return self
        return SpatialTargets(_map_object_dicts(_with_binary_masks, self.target))

    def obstacle(
        self,
        height: int,
        width: int,
        matters: Callable[[plain_arrays.PlainArray], bool] | None = None,
        moves_keypoints: bool = True,
    ) -> SampleFault | None:
        """Why the target of an image of that size cannot follow a step that moves pixels."""
        for mask in self.masks:
            if (shape := mask.array.shape)[:2] != (height, width):
                return SampleFault(
                    "label",
                    f"its Mask has shape {shape}, but the image is {height} x {width}. A Mask has "
                    "its image's height and width first",
                )

        def without_keypoints(boxes: Boxes, fields: dict[Any, Any]) -> dict[Any, Any]:
            is_moved = _keypoints_of(fields, len(boxes)) is not None
            return fields | {"keypoints": None} if is_moved else fields

        target = self.target
        if moves_keypoints and self.boxes:
            target = _map_object_dicts(without_keypoints, target)
        for found in filter(matters, plain_arrays.find(target, height, width, (Boxes, Mask))):
            return UsageFault("steps", found.reason)
        return None

    def xyxy(self) -> NDArray[np.float64]:
        """All the boxes, one `Boxes` after another, with any swapped corners sorted."""
        xyxy = np.concatenate([boxes.xyxy for boxes in self.boxes], dtype=np.float64)
        return np.sort(xyxy.reshape(-1, 2, 2), axis=1).reshape(-1, 4)

    def moved(
        self,
        xyxy: NDArray[Any],
        rows: NDArray[Any],
        masks: Sequence[Mask],
        move_keypoints: Callable[[NDArray[Any]], NDArray[Any]] | None = None,
    ) -> Any:
        """The target with those masks, when `rows` of `xyxy()` have gone to `xyxy`.

        What else belongs to an object goes or stays with its box.
        """
        moved, origins, end = [], {}, 0
        for boxes in self.boxes:
            start, end = end, end + len(boxes)
            own = slice(None) if len(self.boxes) == 1 else (start <= rows) & (rows < end)
            kept = boxes[own_rows := rows[own] - start]
            kept.xyxy = xyxy[own].astype(np.float32)
            moved.append(kept)
            origins[id(kept)] = len(boxes), own_rows

        def follow(boxes: Boxes, fields: dict[Any, Any]) -> dict[Any, Any]:
            count, own_rows = origins[id(boxes)]
            if move_keypoints and (points := _keypoints_of(fields, count)) is not None:
                fields["keypoints"] = move_keypoints(points)
            return select_objects(fields, count, own_rows)

        target = self.replaced(moved, masks)
        return _map_object_dicts(follow, target) if moved else target

    def replaced(self, boxes: Iterable[Boxes], masks: Iterable[Mask]) -> Any:
        """The target with these in the places of its own."""
        next_boxes, next_mask = iter(boxes).__next__, iter(masks).__next__

        def replace(leaf: Any) -> Any:
            if isinstance(leaf, Boxes):
                return next_boxes()
            return next_mask() if isinstance(leaf, Mask) else leaf

        return trees.map_leaves(replace, self.target, whole=(Boxes,))

    def copied(self) -> Any:
        """The target, with boxes and masks that may be changed in place."""
        if not self:
            return self.target
        return self.replaced(map(own_copy, self.boxes), map(own_copy, self.masks))
