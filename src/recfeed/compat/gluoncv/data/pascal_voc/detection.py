"""Pascal VOC's boxes, by GluonCV's rules. `rf.VOC` finds a set's own classes and repairs more."""

from __future__ import annotations

import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, FormatError, SampleFault, warn
from recfeed._core.text import counted
from recfeed._io import DiskFile, Storage, read_listing
from recfeed._sources.base import Source
from recfeed._sources.issues import Issue, first_of
from recfeed._sources.voc import xml_file
from recfeed.compat import _absent
from recfeed.compat.gluoncv._files import LabelledFiles
from recfeed.compat.gluoncv._labels import Label
from recfeed.compat.gluoncv.data.base import VisionDataset, _Detection, _Path, _Transform

__all__ = ["VOCDetection"]
__getattr__ = _absent.attributes(__name__)


class VOCDetection(_Detection, VisionDataset):
    """Labels are float64, with `difficult` in a sixth column. Override `CLASSES` for other sets.

    Args:
        splits: pairs of a year, or else a folder's name, and a list in its ImageSets/Main.
        index_map: each class's number, if that is not its place in `CLASSES`.
    """

    CLASSES: ClassVar[Sequence[str]] = (
        *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
        *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
        *("train", "tvmonitor"),
    )

    def __init__(
        self,
        root: _Path = "~/.mxnet/datasets/voc",
        splits: Sequence[Any] = ((2007, "trainval"), (2012, "trainval")),
        transform: _Transform = None,
        index_map: Mapping[str, int] | None = None,
        preload_label: bool = True,
    ) -> None:
        super().__init__(root)
        self._splits, self._transform = splits, transform
        self._anno_path = os.path.join("{}", "Annotations", "{}.xml")
        self._image_path = os.path.join("{}", "JPEGImages", "{}.jpg")
        self.index_map = index_map or {name: number for number, name in enumerate(self.classes)}
        if unnumbered := [name for name in self.classes if name not in self.index_map]:
            raise ConfigError(f"index_map has no number for the class {unnumbered[0]!r}.")
        self._items = self._load_items(splits)
        self._dropped: list[Issue] = []
        self._has_warned = False
        self._label_cache: list[NDArray[Any]] | None = None
        if validate.flag("preload_label", preload_label):
            self._label_cache = [self._load_label(index) for index in range(len(self._items))]
            self._warn()

    def __str__(self) -> str:
        return f"{type(self).__name__}({','.join(f'{a}{b}' for a, b in self._splits)})"

    @property
    def classes(self) -> Sequence[str]:
        return self.CLASSES

    @functools.cached_property
    def _spellings(self) -> dict[str, str]:
        """Names are compared without their case."""
        return {name.strip().lower(): name for name in self.classes}

    def _load_items(self, splits: Sequence[Any]) -> list[tuple[str, str]]:
        """Each image's folder and id."""
        items = []
        for split in splits:
            if not isinstance(split, (tuple, list)) or len(split) != 2:
                raise ConfigError(f"splits={splits!r} must be pairs, as in [(2007, 'test')].")
            year, name = split
            folder = os.path.join(self._root, f"VOC{year}" if isinstance(year, int) else year)
            listing = DiskFile(os.path.join(folder, "ImageSets", "Main", f"{name}.txt"))
            text = os.fsdecode(read_listing(listing))
            items += [(folder, line.strip()) for line in text.split("\n") if line.strip()]
        return items

    def _load_label(self, idx: int) -> NDArray[Any]:
        path = self._anno_path.format(*self._items[idx])
        annotation = xml_file.read(Storage().file(path))
        if annotation.problems:
            raise FormatError(f"{first_of(annotation.problems)}.")
        width, height = annotation.width or np.inf, annotation.height or np.inf
        rows = []
        for own in annotation.objects:
            if (name := self._spellings.get(own.name.lower())) is None:
                continue
            left, top, right, bottom = own.xmin - 1, own.ymin - 1, own.xmax - 1, own.ymax - 1
            if 0 <= left < right <= width and 0 <= top < bottom <= height:
                rows.append((left, top, right, bottom, self.index_map[name], own.difficult))
            elif not self._has_warned:
                self._dropped.append(Issue("dropped", own.name, path, f"line {own.line}"))
        return np.array(rows, np.float64).reshape(-1, 6)

    def _warn(self) -> None:
        dropped, self._dropped = self._dropped, []
        if dropped:
            self._has_warned = True
            warn(
                "As in GluonCV, a box is dropped if it is empty or, with 1 taken from its corners, "
                f"leaves the picture. That has cost {counted(len(dropped), 'box', 'boxes')}: "
                f"{first_of(dropped)}. rf.VOC clips such boxes instead."
            )

    def _label_of(self, index: int) -> Label:
        if self._label_cache is not None:
            return Label.kept_as(self._label_cache[index])
        try:
            rows = self._load_label(index)
        except FormatError as error:
            raise SampleFault("label", str(error)) from error
        self._warn()
        return Label.kept_as(rows)

    def _path_of(self, index: int) -> str:
        return self._image_path.format(*self._items[index])

    def _labelled(self) -> Source:
        return LabelledFiles(self._items, self._path_of, self._label_of)

    def _runs_user_code(self) -> bool:
        is_own = type(self)._load_label is not VOCDetection._load_label
        return super()._runs_user_code() or (is_own and self._label_cache is None)
