"""A sequence of paths or encoded images as a source."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._core.instances import InstanceLayout, instances_of
from recfeed._core.targets import Boxes, Mask
from recfeed._io import Storage, join
from recfeed._sources.captions import CaptionedFiles
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS, Decoding
from recfeed._sources.classes import composed, look_like_captions, numbering
from recfeed._sources.columns import Column, Numbers
from recfeed._sources.files import Paths
from recfeed._sources.folders import IMAGE_SUFFIXES, files_under, having
from recfeed._sources.masks import Masks, check_mask_fill
from recfeed._sources.object_table import ObjectTable
from recfeed._sources.objects import CROWD, DIFFICULT, Objects, spans_of
from recfeed._sources.recordio.labels import Labels
from recfeed._sources.strings import Strings


class Images(CaptionedFiles):
    """Images that you list yourself, as paths or as encoded bytes, with a target for each.

    Any sequence will do, such as a DataFrame's column. For several columns, use `Table`.
    `Images(folder)` is every image under that folder, at any depth and with no labels. Caption
    files beside those images are then the field "txt".

    Args:
        items: Paths or encoded images, or one folder. They are taken in order, whatever index a
            pandas column has.
        targets: For each item a class number, a class name, a float, a vector or `Boxes`. By
            default all are -1. Names are numbered in sorted order, unless you give `classes`. From
            100 items on, strings of which over 90% differ look like captions, and are refused
            without `classes`. Vectors are float32, or int64 if float32 would round an integer.
        root: The folder that relative paths start from. By default it is the working directory.
        masks: For each item a mask, as a path, encoded bytes or an array. The target is then a
            `Mask` of the stored values, so a PNG with a palette gives its indices. A mask in true
            colours, or of another size than its image, is a bad sample.
        mask_fill: The value that masks are padded with. The default is decided once for the set:
            255 for 8-bit label maps, and 0 for masks of only 0 and 255 and for deeper ones. A
            `Mask` that you give keeps its own fill unless you pass this.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> files, root = ["aurora/0.jpg", "sunset/3.jpg"], "recfeed-demo/photos/train"
        >>> rf.Images(files, ["night", "day"], root=root).classes
        ['day', 'night']
        >>> boxes = rf.Boxes([[22, 27, 66, 45]], [1])
        >>> rf.Images(files[:1], [boxes], root=root, classes=["moon", "star"]).fields
        {'image': 'image', 'target': 'objects'}
    """

    def __init__(
        self,
        items: Iterable[Any] | str | os.PathLike[str],
        targets: Iterable[Any] | None = None,
        *,
        root: str | os.PathLike[str] | None = None,
        masks: Iterable[Any] | None = None,
        mask_fill: float | None = None,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: int = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        value_range: Sequence[float] | None = None,
        background: int | Sequence[int] | None = None,
        draft: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._take_source_options(
            classes, mode, max_pixels, exif, value_range, background, storage_options, draft
        )
        if isinstance(items, (str, os.PathLike)):
            if targets is not None or masks is not None:
                raise ConfigError("With targets or masks, items must be a sequence, not one path.")
            root = (
                join(validate.path("root", root), validate.path("items", items)) if root else items
            )
            files = _files_of(self._storage, validate.path("items", root))
            items = having(IMAGE_SUFFIXES, files)
            self._note_texts(files)
        paths, encoded = _sorted_out("items", items)
        self._set_files("" if root is None else validate.path("root", root), Strings(paths))
        self._encoded = None if all(paths) else Strings(encoded)
        values = [-1] * len(paths) if targets is None else _listed("targets", targets)
        if len(values) != len(paths):
            raise ConfigError(f"There are {len(paths)} items but {len(values)} targets.")
        if masks is not None and targets is not None:
            raise ConfigError("A mask is its image's target. Give targets or masks, not both.")
        has_masks = masks is not None or any(isinstance(value, Mask) for value in values)
        if mask_fill is not None and not has_masks:
            raise ConfigError("mask_fill is for masks, and there are none. Give masks too.")
        check_mask_fill(mask_fill)
        if has_masks:
            name, given = (
                ("targets", values) if masks is None else ("masks", _listed("masks", masks))
            )
            if len(given) != len(paths):
                raise ConfigError(f"There are {len(paths)} items but {len(given)} masks.")
            self._target: Column = _masks(name, given, self._files, mask_fill, self._decoding)
            self._labels = Labels("mask")
        elif any(isinstance(value, Boxes) for value in values):
            self._target = table = _object_table(values, self.classes)
            self._labels = Labels("boxes")
            table.report_repairs("Images", self)
        else:
            if any(isinstance(value, str) for value in values):
                self.classes, values = _numbered(values, self.classes)
            named = self.classes if targets is not None else None
            self._target = Numbers(_target_array(values, named))

    def _target_column(self) -> Column:
        return self._target


def _files_of(storage: Storage, folder: str) -> list[str]:
    if not storage.is_folder(folder):
        raise ConfigError(
            f"{printable(folder)} is not a folder. items must be one, or a sequence of images."
        )
    if not having(IMAGE_SUFFIXES, found := files_under(storage, folder)):
        raise FormatError(f"{printable(folder)} is empty: it holds no images. Check the path.")
    return found


def _listed(name: str, values: Any) -> list[Any]:
    validate.require_ordered(name, values)
    if isinstance(values, (str, bytes)) or not isinstance(values, Iterable):
        raise ConfigError(f"{name} must be a sequence, not one {type(values).__name__}.")
    if hasattr(values, "to_pylist"):  # Arrow
        return list(values.to_pylist())
    if getattr(values, "ndim", 1) > 1:  # iterating a DataFrame would give its column names
        return list(np.asarray(values))
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _sorted_out(name: str, given: Any) -> tuple[list[bytes], list[bytes]]:
    """Each item's path and its encoded bytes, of which one is empty."""
    if not (items := _listed(name, given)):
        raise ConfigError(f"{name} is empty: there are no images to load.")
    paths, encoded = [], []
    for position, item in enumerate(items):
        is_path = isinstance(item, (str, os.PathLike)) and item != ""
        is_flat = isinstance(item, np.ndarray) and item.dtype == np.uint8 and item.ndim == 1
        if not (is_path or is_flat or isinstance(item, (bytes, bytearray, memoryview))):
            shown = repr(item) if isinstance(item, (str, float)) else f"a {type(item).__name__}"
            raise ConfigError(
                f"{name}[{position}] is {shown}, which is neither a path nor an encoded image."
            )
        paths.append(os.fsencode(item) if is_path else b"")
        encoded.append(b"" if is_path else bytes(item))
    return paths, encoded


def _masks(
    name: str, given: list[Any], images: Paths, fill: float | None, decoding: Decoding
) -> Masks:
    held = {
        position: mask
        for position, mask in enumerate(given)
        if isinstance(mask, Mask) or getattr(mask, "ndim", 0) > 1
    }
    paths, encoded = _sorted_out(name, [b"" if n in held else m for n, m in enumerate(given)])
    files = Paths.of(images.storage, images.root, Strings(paths))
    return Masks(files, Strings(encoded), held, fill, decoding)


def _object_table(values: list[Any], classes: Sequence[str] | None) -> ObjectTable:
    checked = []
    for position, value in enumerate(values):
        if not isinstance(value, Boxes):
            raise ConfigError(
                f"targets[{position}] is a {type(value).__name__}, but other targets are Boxes. "
                "For an image with no objects give Boxes([], [])."
            )
        names = [field.name for field in dataclasses.fields(Boxes)]
        given = {name: getattr(value, name) for name in names}
        boxes = Boxes(**given, flip_index=value.flip_index)
        if added := sorted(value._columns().keys() - names):
            raise ConfigError(
                f"targets[{position}] has the field {added[0]!r}, which Images would lose. "
                "Put it in the Boxes' `extra`."
            )
        limit = 2**31 if classes is None else len(classes)
        if (outside := boxes.labels[(boxes.labels < 0) | (boxes.labels >= limit)]).size:
            raise ConfigError(
                f"targets[{position}] has the label {outside[0]}, but the classes are 0 to "
                f"{limit - 1}."
            )
        checked.append(boxes)
    xyxy, labels, difficult, crowd = (
        np.concatenate([getattr(boxes, name) for boxes in checked])
        for name in ("xyxy", "labels", "difficult", "crowd")
    )
    images = np.repeat(np.arange(len(checked), dtype=np.int32), list(map(len, checked)))
    flags = difficult * np.uint8(DIFFICULT) | crowd * np.uint8(CROWD)
    marks = images.astype(np.int64) << 32 | np.arange(len(images)) - np.searchsorted(images, images)
    layout, instances = _instances(checked)
    spans = spans_of(np.cumsum([len(own) // 4 for own in instances]))
    spans = spans if layout.names else np.empty((len(images), 0), np.int64)
    objects = Objects(images, xyxy, labels.astype(np.int32), flags, marks, spans)
    # A mask tells the size of the picture that its boxes lie on.
    sizes = np.array(
        [(0, 0) if b.masks is None or not len(b) else b.masks.shape[1:] for b in checked], np.int32
    )
    words = np.frombuffer(b"".join(instances), np.uint32)
    return ObjectTable(objects, sizes, None, _box_place, layout=layout, words=words)


def _instances(targets: list[Boxes]) -> tuple[InstanceLayout, list[bytes]]:
    def layout_of(boxes: Boxes) -> InstanceLayout:
        extra = [(name, own.dtype, own.shape[1:]) for name, own in (boxes.extra or {}).items()]
        return InstanceLayout.of(boxes)._replace(extra=np.dtype(extra) if extra else None)

    filled = [(position, boxes) for position, boxes in enumerate(targets) if len(boxes)]
    first, like = filled[0] if filled else (0, targets[0])
    layout = layout_of(like)
    for position, boxes in filled:
        if layout_of(boxes) != layout:
            raise ConfigError(
                f"targets[{position}] and targets[{first}] differ in their masks, keypoints, "
                "corners, extra or flip_index. Give every object the same fields, of one dtype."
            )
    return layout, [own for _, boxes in filled for own in instances_of(boxes, layout)]


def _box_place(mark: int) -> str:
    return "targets[{}][{}]".format(*divmod(mark, 1 << 32))


def _numbered(names: list[Any], classes: Sequence[str] | None) -> tuple[Sequence[str], list[int]]:
    """Return the classes, and the number of each of `names`."""
    for position, name in enumerate(names):
        if not isinstance(name, str):
            raise ConfigError(
                f"targets[{position}] is {name!r}, but other targets are class names."
            )
    key_of = {name: composed(name) for name in dict.fromkeys(names)}
    spellings = {key: name for name, key in reversed(key_of.items())}
    keys = sorted(spellings)
    if classes is None:
        if look_like_captions(len(keys), len(names)):
            raise ConfigError(
                f"{len(keys)} of the {len(names)} targets differ, so they look like captions, and "
                "not like class names. To keep them as text, make them a column of an rf.Table. If "
                "they are classes, pass classes=sorted(set(targets))."
            )
        classes = [spellings[key] for key in keys]
    number_of = dict(zip(keys, numbering(keys, classes), strict=True))
    found = [number_of[key_of[name]] for name in names]
    if -1 in found:
        position = found.index(-1)
        raise ConfigError(
            f"targets[{position}] is {names[position]!r}, which `classes` does not name."
        )
    return classes, found


def as_vectors(array: NDArray[Any]) -> NDArray[Any]:
    """Return float32, or integers as int64 if float32 would round one of them."""
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = array.astype(np.float32)
        if array.dtype.kind != "f":
            wide = array if array.dtype == np.uint64 else array.astype(np.int64)
            return narrow if np.array_equal(narrow.astype(wide.dtype), wide) else wide
    # A table with any float in it holds its columns of whole numbers as floats too. Past 2**53
    # every float is whole.
    is_whole = (((array == np.floor(array)) & (abs(array) <= 2**53)) | np.isnan(array)).all(axis=0)
    is_lost = (narrow != array) & np.isfinite(array) & (is_whole | np.isinf(narrow))
    if is_lost.any():
        raise ConfigError(
            f"targets[{np.nonzero(is_lost)[0][0]}] holds {array[is_lost][0]:.17g}, which would "
            f"become {narrow[is_lost][0]:.17g}, since vectors of floats are float32. Give the "
            "targets as integers to keep them, or as float32 if they may be rounded."
        )
    return narrow


def _shape_of_numbers(value: Any) -> tuple[int, ...] | None:
    try:
        array = np.asarray(value)
    except ValueError:
        return None
    return array.shape if array.dtype.kind in "biuf" else None


def _target_array(values: list[Any], classes: Sequence[str] | None) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf":
        shapes = list(map(_shape_of_numbers, values))
        position = next((i for i, s in enumerate(shapes) if s is None or s != shapes[0]), 0)
        raise ConfigError(
            f"targets[{position}] is {values[position]!r}. The targets must all be numbers, class "
            "names, or vectors of one length."
        )
    if array.ndim > 1:
        return as_vectors(array)
    if array.dtype.kind == "f":
        return array.astype(np.float64)
    if (large := np.flatnonzero(array.astype(np.int64) != array)).size:
        raise ConfigError(f"targets[{large[0]}] is {array[large[0]]}, which int64 cannot hold.")
    if (
        classes is not None
        and (outside := np.flatnonzero((array < 0) | (array >= len(classes)))).size
    ):
        raise ConfigError(
            f"targets[{outside[0]}] is {array[outside[0]]}, but `classes` names {len(classes)}."
        )
    return array.astype(np.int64)
