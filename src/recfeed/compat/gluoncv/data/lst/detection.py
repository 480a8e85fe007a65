"""Images and boxes in a `.lst` file."""

from __future__ import annotations

import os

import numpy as np

from recfeed._core import validate
from recfeed._sources.base import Source
from recfeed._sources.recordio import lst
from recfeed.compat import _absent
from recfeed.compat.gluoncv._files import LabelledFiles
from recfeed.compat.gluoncv._labels import Label
from recfeed.compat.gluoncv.data.base import _Detection, _Path
from recfeed.compat.mxnet.gluon.data.vision.datasets import _decoding

__all__ = ["LstDetection"]
__getattr__ = _absent.attributes(__name__)


class LstDetection(_Detection):
    """Labels are float64. Paths count from `root`, and `flag=0` gives grey images."""

    def __init__(
        self, filename: _Path, root: _Path = "", flag: int = 1, coord_normalized: bool = True
    ) -> None:
        self._flag, self._decoding = flag, _decoding(flag)
        self._coord_normalized = validate.flag("coord_normalized", coord_normalized)
        folder = "" if root == "" else validate.path("root", root)
        listing = lst.read(validate.path("filename", filename))
        paths = (os.fsdecode(listing.paths[row]) for row in range(len(listing.keys)))
        self._items = [os.path.join(folder, path) for path in paths]
        self._labels = np.split(listing.labels, listing.label_bounds[1:-1])

    def _label_of(self, index: int) -> Label:
        return Label.stored_as(self._labels[index], self._coord_normalized)

    def _labelled(self) -> Source:
        return LabelledFiles(self._items, self._items.__getitem__, self._label_of, self._decoding)
