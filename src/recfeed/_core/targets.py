"""Targets that lie on the picture, and so must follow its geometry."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError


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


def _rows(name: str, value: Any, count: int, shape: str) -> NDArray[Any]:
    """`shape` is that of one row, with letters for the sides that may be any."""
    given, sides = as_numbers(f"Boxes: {name}", value), [count, *shape.split(", ")]
    pairs = zip(given.shape, map(str, sides), strict=False)
    if given.ndim != len(sides) or any(side.isdecimal() and int(side) != n for n, side in pairs):
        raise ConfigError(
            f"Boxes: {name} has shape {given.shape}, not ({count}, {shape}). Give a row for "
            "each box."
        )
    return given


def _points(name: str, value: Any, count: int, shape: str) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        points = _rows(name, value, count, shape).astype(np.float32, copy=False)
    if not np.isfinite(points).all():
        raise ConfigError(f"Boxes: {name} holds NaN or infinity. Give a missing keypoint as zeros.")
    return points


def _extra(given: Any, count: int) -> dict[str, NDArray[Any]]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise ConfigError("Boxes: extra must be a dict from names to arrays.")
    columns = {name: as_numbers(f"Boxes: extra[{name!r}]", own) for name, own in given.items()}
    for name, column in columns.items():
        if column.shape[:1] != (count,):
            raise ConfigError(
                f"Boxes: extra[{name!r}] has shape {column.shape}, but there are {count} boxes. "
                "Give a row for each."
            )
    return columns


def checked_flip_index(given: Any, count: int) -> tuple[int, ...]:
    """For objects with `count` keypoints."""
    order = as_numbers("flip_index", given)
    is_order = order.ndim == 1 and sorted(order.tolist()) == list(range(count))
    if not is_order:
        raise ConfigError(
            f"flip_index must hold each number from 0 to {count - 1} once: for each of the {count} "
            "keypoints, the one that takes its place in a mirror image."
        )
    return tuple(map(int, order.tolist()))


@dataclasses.dataclass(init=False, repr=False, eq=False)
class Boxes:
    """The objects of one image. There may be none.

    Every field has a row for each object. `len(boxes)` counts the objects, `boxes[keep]` selects
    some, and `==` compares two sets. The steps move and drop all of an object's fields together.
    In a batch the fields are arrays of the loader's `output`. Each argument is also an attribute,
    and the last five may be None.

    Args:
        xyxy: float32 (n, 4): left, top, right and bottom in pixels. The whole image is
            (0, 0, width, height).
        labels: int64 (n,), counting from 0 in the source's `classes`. There is no background.
        difficult: bool (n,), VOC's flag. False if not given.
        crowd: bool (n,), COCO's flag. False if not given.
        masks: uint8 (n, height, width), with 1 on the object. A loader makes each box fit its
            mask, and drops an object whose mask is empty.
        keypoints: float32 (n, k, 3): x and y in pixels, and a visibility. A point that is missing
            or has left the picture is all zeros.
        corners: float32 (n, 4, 2): the x and y of a rotated box's corners, which are not clipped.
        extra: A dict of arrays that no step changes, such as track ids.
        flip_index: For each keypoint, the one that takes its place in a mirror image.

    Example:
        >>> boxes = rf.Boxes([[8, 8, 40, 30], [0, 0, 9, 9]], [0, 2], extra={"track": [17, 4]})
        >>> boxes[boxes.labels == 2].extra
        {'track': array([4])}
    """

    __module__ = "recfeed"

    xyxy: Any
    labels: Any
    difficult: Any
    crowd: Any
    masks: Any = None
    keypoints: Any = None
    corners: Any = None
    extra: Any = None
    flip_index = cast("tuple[int, ...] | None", None)  # no field, since it has no rows

    def __init__(
        self,
        xyxy: Any,
        labels: Any,
        difficult: Any = None,
        crowd: Any = None,
        *,
        masks: Any = None,
        keypoints: Any = None,
        corners: Any = None,
        extra: Mapping[str, Any] | None = None,
        flip_index: Sequence[int] | None = None,
    ) -> None:
        edges = as_numbers("Boxes: xyxy", xyxy)
        if edges.shape == (0,):
            edges = edges.reshape(0, 4)
        if edges.ndim != 2 or edges.shape[1] != 4:
            raise ConfigError(
                f"Boxes: xyxy has shape {edges.shape}, not (n, 4). Give a row of left, top, "
                "right and bottom for each box."
            )
        with np.errstate(over="ignore"):
            self.xyxy = edges.astype(np.float32, copy=False)
        if not np.isfinite(self.xyxy).all():
            raise ConfigError("Boxes: xyxy holds NaN or infinity. Leave such boxes out.")
        count = len(edges)
        self.labels = _column("labels", labels, count, np.int64)
        self.difficult, self.crowd = (
            np.zeros(count, bool) if flags is None else _column(name, flags, count, bool)
            for name, flags in (("difficult", difficult), ("crowd", crowd))
        )
        if masks is not None:
            planes = _rows("masks", masks, count, "height, width")
            self.masks = planes if planes.dtype == np.uint8 else (planes != 0).view(np.uint8)
        if keypoints is not None:
            self.keypoints = _points("keypoints", keypoints, count, "k, 3")
        if corners is not None:
            self.corners = _points("corners", corners, count, "4, 2")
        if extra is not None:
            self.extra = _extra(extra, count)
        if flip_index is not None:
            if keypoints is None:
                raise ConfigError(
                    "Boxes: flip_index is for keypoints. Give those, or leave it out."
                )
            self.flip_index = checked_flip_index(flip_index, self.keypoints.shape[1])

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

    def _columns(self) -> dict[str, Any]:
        """Going by the attributes finds the columns that a subclass adds too."""
        return {n: own for n, own in vars(self).items() if own is not None and n != "flip_index"}

    def _mapped(self, function: Callable[[Any], Any]) -> Boxes:
        mapped = object.__new__(type(self))
        columns = mapped.__dict__
        for name, own in self.__dict__.items():
            if name == "extra" and own is not None:
                columns[name] = {key: function(column) for key, column in own.items()}
            else:
                columns[name] = own if own is None or name == "flip_index" else function(own)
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
        own, others = self._listed(), other._listed()
        return own.keys() == others.keys() and all(own[name] == others[name] for name in own)

    def _listed(self) -> dict[Any, Any]:
        names = ("xyxy", "labels", "difficult", "crowd", "masks", "keypoints", "corners")
        columns = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        extra = {("extra", name): column for name, column in (self.extra or {}).items()}
        return {name: column.tolist() for name, column in (columns | extra).items()}

    def __repr__(self) -> str:
        shown = []
        for name in ("xyxy", "labels", "difficult", "crowd"):
            column = getattr(self, name)
            if not isinstance(column, np.ndarray):
                shown.append(f"{name}={column!r}")
            elif name in ("xyxy", "labels") or column.any():
                text = np.array2string(column, precision=2, separator=", ", suppress_small=True)
                shown.append(f"{name}={' '.join(text.split())}")
        for name in ("masks", "keypoints", "corners"):
            if (column := getattr(self, name)) is not None:
                shown.append(f"{name}=<shape {tuple(column.shape)}>")
        if self.extra is not None:
            shown.append(f"extra=<{', '.join(self.extra)}>")
        return f"Boxes({', '.join(shown)})"


def column_names(boxes: Boxes) -> list[str]:
    return sorted([*boxes._columns(), *(f"extra[{name!r}]" for name in boxes.extra or ())])


def joined_boxes(
    samples: Sequence[Boxes], join: Callable[[str, list[Any]], Any] | None = None
) -> Boxes:
    """One `Boxes` whose columns are `join(name, columns)`, or else the samples' concatenated.

    One with no objects may lack columns. Raises `ValueError` if the others differ.
    """
    like = max(samples, key=lambda boxes: (len(boxes) > 0, len(boxes._columns())))
    names, blank = column_names(like), like[:0]
    for boxes in samples:
        if len(boxes) and (own := column_names(boxes)) != names:
            name = min(set(own) ^ set(names))
            raise ValueError(f"some of the Boxes have {name}, and others do not")
    columns = [(boxes if len(boxes) else blank)._columns() for boxes in samples]
    join = join or (lambda _, parts: np.concatenate(parts))
    for name in blank._columns().keys() - {"extra"}:
        setattr(blank, name, join(name, [own[name] for own in columns]))
    for name in blank.extra or ():
        blank.extra[name] = join("extra", [own["extra"][name] for own in columns])
    return blank


class NoSample(Boxes):
    """The empty boxes of a row of padding, which a metric must not take for an empty image."""

    @classmethod
    def like(cls, boxes: Boxes) -> NoSample:
        """With the same columns, which a subclass may have added to."""
        blank = object.__new__(cls)
        blank.__dict__ = vars(own_copy(boxes[:0]))
        return blank


def _default_fill(values: NDArray[Any]) -> int:
    """255 means "ignore" only in a map of classes. Elsewhere it would be foreground or depth."""
    if values.dtype.kind not in "iu" or values.dtype.itemsize == 2:
        return 0
    top = values.max(initial=0)
    # Channels of 0 and 1 are a mask for each object, but one plane of them is two classes.
    foreground = 1 if top == 1 and values.ndim == 3 else 255
    return 0 if top > 255 or ((values == 0) | (values == foreground)).all() else 255


class Mask:
    """A value for each pixel, such as its class, that follows every step which moves the image.

    A mask is resampled by nearest neighbour, whatever the step's `interpolation` is, so no new
    value appears in it except `fill`. A batch holds the bare arrays.

    A step's own `fill` is for the image only. A transform of torchvision's `transforms.v2` fills
    masks as it does there, if you gave it a dictionary of fills or a number other than 0.

    Attributes:
        array: The values, as (height, width) or (height, width, channels) of any real dtype. A
            dtype that cannot hold `fill` is widened.
        fill: The value for pixels that come from outside the image, such as padding. The default
            is 255 for a map of classes (integers up to 255), for the loss to ignore. It is 0 for
            a binary mask (bool, only 0 and 255, or a channel of 0 and 1 for each object) and for
            deep values (floats, 16 bits, or integers above 255). `rf.Images` decides once for the
            whole set. In a data set of your own each mask is judged alone, so pass `fill=255` if a
            map of classes can hold nothing but background.

    Example:
        >>> mask = rf.Mask(np.zeros((480, 640), np.uint8), fill=255)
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
