"""Targets that lie on the picture, and so must follow its geometry."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, trees
from recfeed._core.errors import ConfigError, SampleFault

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


class Mask:
    """A value for each pixel, which follows the image's geometry by nearest neighbour.

    A batch holds the bare arrays.

    Attributes:
        array: (height, width) or (height, width, channels), of any real dtype. If that cannot
            hold `fill`, it is widened.
        fill: for pixels that come from outside the image, such as padding.
    """

    __module__ = "recfeed"
    __slots__ = ("array", "fill")

    def __init__(self, array: Any, fill: float = 255) -> None:
        values = as_numbers("Mask: array", array)
        if values.ndim not in (2, 3):
            raise ConfigError(
                f"Mask: array has shape {values.shape}, not (height, width) or "
                "(height, width, channels)."
            )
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

    def obstacle(self, height: int, width: int) -> SampleFault | None:
        """Why the target of an image of that size cannot follow a step that moves pixels."""
        for mask in self.masks:
            if (shape := mask.array.shape)[:2] != (height, width):
                return SampleFault(
                    "label",
                    f"its Mask has shape {shape}, but the image is {height} x {width}. A Mask has "
                    "its image's height and width first",
                )
        for leaf in self.others:
            shape = leaf.size[::-1] if hasattr(leaf, "getbands") else getattr(leaf, "shape", ())
            if isinstance(shape, tuple) and (height, width) in (shape[:2], shape[-2:]):
                return SampleFault(
                    "steps",
                    f"its target holds an array of the image's own {height} x {width} pixels, "
                    "which would stay behind when a step moves them. Wrap it in rf.Mask",
                )
            if type(leaf).__module__.startswith("torchvision.tv_tensors"):
                return SampleFault(
                    "steps",
                    f"its target holds torchvision's {type(leaf).__name__}, which would stay "
                    "behind when a step moves the pixels. Use rf.Boxes or rf.Mask",
                )
        return None

    def xyxy(self) -> NDArray[np.float64]:
        """All the boxes, one `Boxes` after another."""
        return np.concatenate([boxes.xyxy for boxes in self.boxes], dtype=np.float64)

    def boxes_at(self, xyxy: NDArray[Any], rows: NDArray[Any]) -> list[Boxes]:
        """A copy of each `Boxes`, when `rows` of `xyxy()` have gone to `xyxy`."""
        moved, end = [], 0
        for boxes in self.boxes:
            start, end = end, end + len(boxes)
            own = slice(None) if len(self.boxes) == 1 else (start <= rows) & (rows < end)
            kept = boxes[rows[own] - start]
            kept.xyxy = xyxy[own].astype(np.float32)
            moved.append(kept)
        return moved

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
