"""From the samples of a batch to the batch."""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from recfeed._core import trees
from recfeed._core.arrays import Allocate, Padded, as_numpy
from recfeed._core.errors import RecfeedError, printable
from recfeed._core.targets import (
    OBJECT_KEYS,
    Boxes,
    Mask,
    NoSample,
    own_copy,
    row_count,
    select_objects,
)
from recfeed._sources.columns import as_list

_Values = TypeVar("_Values", bound=Sequence[Any])

MODES = ("stack", "list", "pad", "torchvision")

NEEDS_BOXES = (
    "collate='torchvision' needs each target to be rf.Boxes, or a dict with one rf.Boxes and no "
    "other 'boxes' or 'labels'"
)

_OPTIONS = (
    "Make them alike (for images, with a step such as Resize or CenterCrop), or pass "
    "collate='pad', collate='list' or a function of your own."
)


def _delivered(leaf: Any) -> Any:
    return leaf.array.copy() if isinstance(leaf, Mask) else as_numpy(own_copy(leaf))


def split_detection(target: Any) -> tuple[Boxes, dict[Any, Any]] | None:
    """The `Boxes` that a target is or has, and its other items. None for any other target."""
    rest = dict(target) if isinstance(target, Mapping) else {"boxes": target}
    keys = [key for key, value in rest.items() if isinstance(value, Boxes)]
    if len(keys) != 1:
        return None
    boxes = rest.pop(keys[0])
    return None if "boxes" in rest or "labels" in rest else (boxes, rest)


def _for_torchvision(boxes: Boxes, rest: dict[Any, Any], size: Sequence[int]) -> dict[Any, Any]:
    """The dict that torchvision's detectors take, for an image of that height and width."""
    # A detector refuses a box with no extent. A metric needs to know what was left out.
    is_object = boxes.labels >= 0
    keep = is_object & ~boxes.crowd & (boxes.xyxy[:, 2:] > boxes.xyxy[:, :2]).all(axis=1)
    kept, ignored = boxes[keep], boxes[is_object & ~keep]
    target = {"boxes": kept.xyxy, "labels": kept.labels + 1, "difficult": kept.difficult}
    if len(ignored):
        target |= {"ignored_boxes": ignored.xyxy, "ignored_labels": ignored.labels + 1}
    for key, value in select_objects(rest, len(boxes), np.flatnonzero(keep)).items():
        if key in OBJECT_KEYS and row_count(key, value) is not None:
            value = _objects_first(value, size if key == "masks" else ())
        target[key] = value
    return target


def _objects_first(value: Any, shape: Sequence[int]) -> Any:
    """One array with a row for each object. `shape` is that of a row, in case there is none."""
    if isinstance(value, Mask):
        return np.ascontiguousarray(np.moveaxis(value.array, 2, 0))
    if not isinstance(value, (list, tuple)):
        return value
    if not value:
        return np.empty((0, *shape), np.uint8 if shape else np.float32)
    rows = [np.asarray(_delivered(row)) for row in value]
    is_regular = all(row.shape == rows[0].shape and row.dtype.kind in "biuf" for row in rows)
    return np.stack(rows) if is_regular else value


@dataclass(slots=True)
class Collator:
    """Joins one batch, field by field, keeping the nesting.

    Attributes:
        indices: of the samples, for messages.
        rows: of the result. Those after the samples are padding: zeros, or None in a list.
        floats: the dtype that Python's floats get.
        is_blank: all rows are padding, and the samples only show their structure and shapes.
    """

    mode: str
    indices: Sequence[int]
    rows: int
    allocate: Allocate
    floats: Any
    is_blank: bool = False

    def real(self, values: _Values) -> _Values:
        """Those of the samples' values that are to be delivered."""
        return values[:0] if self.is_blank else values  # type: ignore[return-value]

    def column(self, values: Any, kept: Sequence[int], field: str, is_new: bool) -> Any:
        """Join the `kept` rows of a list or an array. With `is_new`, the values need no copy."""
        if self.mode == "stack" and len(values) == len(kept) == self.rows and not self.is_blank:
            if type(values) is np.ndarray:
                return values.astype(self.floats) if values.dtype == np.float64 else values
            if is_new and set(map(type, values)) in ({str}, {Boxes}):
                return values
        values = as_list(values)
        return self.join([values[row] for row in kept], field)

    def join(self, values: list[Any], field: str, depth: int = 0) -> Any:
        first, kinds = values[0], set(map(type, values))
        if self.mode != "list" and kinds <= {int, float, bool}:
            return self._numbers(values, kinds)
        if any(issubclass(kind, (Boxes, Mask)) for kind in kinds):
            return self._on_picture(values, field)
        keys = trees.keys_of(first)
        trees.check_depth(depth)
        for position, value in enumerate(values):
            other = trees.keys_of(value)
            if other != keys and (other is None or keys is None or set(other) != set(keys)):
                if self.mode == "list":
                    return self._listed(values)
                raise self._mismatch(field, values, position, _structure)
        if keys is None:
            return self._listed(values) if self.mode == "list" else self._leaves(values, field)
        children = [
            self.join(
                [trees.child(value, key) for value in values],
                field + trees.step_to(first, key),
                depth + 1,
            )
            for key in keys
        ]
        return trees.rebuilt(first, keys, children)

    def images(self, images: list[Any]) -> Any:
        if self.mode != "torchvision":
            return self.join(images, "images")
        # Padding is a blank image, so that the model can run.
        listed, first = list(map(as_numpy, self.real(images))), as_numpy(images[0])
        return listed + [np.zeros_like(first) for _ in range(self.rows - len(listed))]

    def detections(self, targets: list[Any], sizes: Sequence[Sequence[int]]) -> list[Any]:
        """Targets under "torchvision", for images of those sizes. Padding has no objects."""
        parts = []
        for index, target in zip(self.indices, targets, strict=True):
            if (split := split_detection(target)) is None:
                message = f"{NEEDS_BOXES}, but sample {index} has {_structure(target)}."
                raise RecfeedError(printable(f"{message} Use another collate."))
            _require_rows(index, *split)
            parts.append(split)
        boxes, rest = parts[0]
        own = {key: rest[key] for key in OBJECT_KEYS if row_count(key, rest.get(key)) is not None}
        blank = select_objects(own, len(boxes), np.empty(0, np.intp)) | {"padding": np.array(True)}
        parts = self.real(parts)
        parts += [(boxes[:0], blank)] * (self.rows - len(parts))
        shapes = itertools.chain(sizes, itertools.repeat((0, 0)))
        return [trees.map_leaves(_delivered, _for_torchvision(*p, next(shapes))) for p in parts]

    def _listed(self, values: list[Any]) -> list[Any]:
        values = self.real(values)
        listed = [trees.map_leaves(_delivered, value, whole=(Boxes,)) for value in values]
        return listed + [None] * (self.rows - len(values))

    def _numbers(self, values: list[Any], kinds: set[type]) -> Any:
        dtype = self.floats if float in kinds else np.int64 if int in kinds else np.bool_
        try:
            real = self.real(values)
            return np.array(real + [0] * (self.rows - len(real)), dtype)
        except OverflowError:  # such as a 128-bit id
            return self._listed(values)

    def _on_picture(self, values: list[Any], field: str) -> Any:
        if self.mode == "list":
            return self._listed(values)
        for position, value in enumerate(values):
            if any(
                isinstance(value, kind) != isinstance(values[0], kind) for kind in (Boxes, Mask)
            ):
                raise self._mismatch(field, values, position, _structure)
        if isinstance(values[0], Mask):
            return self._leaves([mask.array for mask in values], field, [m.fill for m in values])
        data = own_copy(values[0][:0])
        if self.mode == "stack":
            boxes = list(map(own_copy, self.real(values)))
            return boxes + [NoSample.like(data) for _ in range(self.rows - len(boxes))]
        # A row of padding is marked as crowds with the label -1, so it needs room for one.
        real = len(self.real(values))
        for name in vars(data):
            columns = [getattr(each, name) for each in values]
            column, sizes = self._padded(columns, [-(name == "labels")], int(real < self.rows))
            setattr(data, name, column)
        data.crowd[real:] = True
        return Padded(data, sizes[:, :1].copy())

    def _leaves(self, values: list[Any], field: str, fills: Sequence[Any] = (0,)) -> Any:
        values = list(map(as_numpy, values))
        numeric = [isinstance(v, (np.ndarray, np.bool_, numbers.Number)) for v in values]
        if not any(numeric):
            return self._listed(values)
        if not all(numeric):
            raise self._mismatch(field, values, numeric.index(not numeric[0]), _structure)
        arrays = list(map(np.asarray, values))
        pads = self.mode == "pad" and arrays[0].ndim > 0
        for position, array in enumerate(arrays):
            if array.ndim != arrays[0].ndim or (array.shape != arrays[0].shape and not pads):
                raise self._mismatch(field, arrays, position, lambda v: f"shape {v.shape}")
        return self._padded(arrays, fills) if pads else self._stacked(arrays, fills[0])

    def _empty(self, shape: Sequence[int], arrays: list[NDArray[Any]]) -> NDArray[Any]:
        dtype = np.result_type(*{array.dtype for array in arrays})
        return (np.empty if dtype.hasobject else self.allocate)((self.rows, *shape), dtype)

    def _stacked(self, arrays: list[NDArray[Any]], fill: Any) -> NDArray[Any]:
        stacked = self._empty(arrays[0].shape, arrays)
        arrays = self.real(arrays)
        for row, array in enumerate(arrays):
            stacked[row] = array
        stacked[len(arrays) :] = fill or np.zeros((), stacked.dtype)
        return stacked

    def _padded(self, arrays: list[NDArray[Any]], fills: Sequence[Any], least: int = 0) -> Padded:
        """`fills` has one value, or one for each array. Each row is at least `least` long."""
        sizes = np.zeros((self.rows, arrays[0].ndim), np.int64)
        sizes[: len(arrays)] = [array.shape for array in arrays]
        longest, *others = sizes.max(axis=0).tolist()
        data = self._empty([max(longest, least), *others], arrays)
        data[...] = fills[0] or np.zeros((), data.dtype)
        for row, fill in enumerate(fills):
            if fill != fills[0]:
                data[row] = fill
        if self.is_blank:
            sizes[...] = 0
        for row, array in enumerate(self.real(arrays)):
            data[row][tuple(slice(size) for size in array.shape)] = array
        return Padded(data, sizes)

    def _mismatch(
        self, field: str, values: list[Any], position: int, describe: Callable[[Any], str]
    ) -> RecfeedError:
        advice = _OPTIONS
        if describe is _structure or self.mode == "pad":
            advice = (
                "Only arrays with equally many dimensions can be stacked or padded. Return such "
                "arrays, or pass collate='list' or a function of your own."
            )
        return RecfeedError(
            printable(
                f"collate={self.mode!r} cannot join {field}: sample {self.indices[0]} has "
                f"{describe(values[0])}, but sample {self.indices[position]} has "
                f"{describe(values[position])}. {advice}"
            )
        )


def _require_rows(index: int, boxes: Boxes, rest: Mapping[Any, Any]) -> None:
    for key in OBJECT_KEYS:
        if (count := row_count(key, rest.get(key))) not in (None, len(boxes)):
            raise RecfeedError(
                f"collate='torchvision' needs a row of {key!r} for each box, but sample {index} "
                f"has {count} of them and {len(boxes)} boxes. Drop them together, or use another "
                "key."
            )


def _structure(value: Any) -> str:
    keys = trees.keys_of(value)
    name = type(value).__name__
    if keys is None or isinstance(value, Boxes):
        return "None" if value is None else f"a {name}"
    return f"a {name} of {len(keys)}" if isinstance(keys, range) else f"a {name} with {list(keys)}"
