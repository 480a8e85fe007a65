"""Images and boxes in a `.rec` file."""

from __future__ import annotations

import functools
from typing import Any

from recfeed._core import validate
from recfeed._sources.base import Source
from recfeed.compat import _absent
from recfeed.compat.gluoncv._files import RGB
from recfeed.compat.gluoncv._labels import Label
from recfeed.compat.gluoncv.data.base import _Detection, _Path
from recfeed.compat.mxnet._det_labels import numbers_of
from recfeed.compat.mxnet._sources import Records
from recfeed.compat.mxnet.gluon.data import RecordFileDataset

__all__ = ["RecordFileDetection"]
__getattr__ = _absent.attributes(__name__)


def _label(is_relative: bool, stored: Any, record_id: int) -> Label:
    return Label.stored_as(numbers_of(stored), is_relative)


class RecordFileDetection(_Detection, RecordFileDataset):
    """The images of a `.rec` file, each with its boxes.

    A label is float32, with a row of xmin, ymin, xmax, ymax and the class for each object. Its
    corners are in pixels.

    Args:
        filename: The `.rec` file.
        coord_normalized: Whether the file stores corners as fractions of the image. If it has
            pixels, pass False.
    """

    def __init__(self, filename: _Path, coord_normalized: bool = True) -> None:
        self._coord_normalized = validate.flag("coord_normalized", coord_normalized)
        super().__init__(filename)
        labeller = functools.partial(_label, self._coord_normalized)
        self._records = Records([self._file], self._offsets, RGB, labeller, self._index)

    def _labelled(self) -> Source:
        return self._records
