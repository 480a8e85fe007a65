"""From the samples of a batch to the batch."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from recfeed._core import trees
from recfeed._core.arrays import Allocate, Padded, as_numpy
from recfeed._core.errors import RecfeedError, printable
from recfeed._core.targets import Boxes, Mask, own_copy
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


def for_torchvision(target: Any) -> dict[Any, Any] | None:
    """The dict that torchvision's detectors take, from `Boxes` or from a dict with one in it."""
    rest = dict(target) if isinstance(target, Mapping) else {"boxes": target}
    keys = [key for key, value in rest.items() if isinstance(value, Boxes)]
    if len(keys) != 1:
        return None
    boxes = rest.pop(keys[0])
    if "boxes" in rest or "labels" in rest:
        return None
    # A detector refuses a box with no extent.
    keep = ~boxes.crowd & (boxes.xyxy[:, 2:] > boxes.xyxy[:, :2]).all(axis=1)
    return {"boxes": boxes.xyxy[keep], "labels": boxes.labels[keep] + 1, **rest}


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

    def detections(self, targets: list[Any]) -> list[Any]:
        """Targets under "torchvision". Padding has no boxes."""
        dicts = list(map(for_torchvision, targets))
        if None in dicts:
            at = dicts.index(None)
            raise RecfeedError(
                printable(
                    f"{NEEDS_BOXES}, but sample {self.indices[at]} has {_structure(targets[at])}. "
                    "Use another collate."
                )
            )
        dicts = self.real(dicts)
        dicts += [for_torchvision(Boxes([], [])) for _ in range(self.rows - len(dicts))]
        return [trees.map_leaves(_delivered, each) for each in dicts]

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
            return self._leaves([mask.array for mask in values], field, values[0].fill)
        data = own_copy(values[0][:0])
        if self.mode == "stack":
            boxes = list(map(own_copy, self.real(values)))
            return boxes + [own_copy(data) for _ in range(self.rows - len(boxes))]
        for name in vars(data):
            columns = [getattr(each, name) for each in values]
            column, sizes = self._padded(columns, -1 if name == "labels" else 0)
            setattr(data, name, column)
        return Padded(data, sizes[:, :1].copy())

    def _leaves(self, values: list[Any], field: str, fill: Any = None) -> Any:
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
        return self._padded(arrays, fill) if pads else self._stacked(arrays, fill)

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

    def _padded(self, arrays: list[NDArray[Any]], fill: Any) -> Padded:
        sizes = np.zeros((self.rows, arrays[0].ndim), np.int64)
        sizes[: len(arrays)] = [array.shape for array in arrays]
        data = self._empty(sizes.max(axis=0).tolist(), arrays)
        data[...] = fill or np.zeros((), data.dtype)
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


def _structure(value: Any) -> str:
    keys = trees.keys_of(value)
    name = type(value).__name__
    if keys is None or isinstance(value, Boxes):
        return "None" if value is None else f"a {name}"
    return f"a {name} of {len(keys)}" if isinstance(keys, range) else f"a {name} with {list(keys)}"
