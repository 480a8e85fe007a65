"""`ImageDetIter`."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import ConfigError, SampleFault
from recfeed._core.randomness import Rng
from recfeed.compat.mxnet import _det_labels
from recfeed.compat.mxnet.image import _presets
from recfeed.compat.mxnet.image._fusion import Plannable
from recfeed.compat.mxnet.image._iterator import ImageIter, skipping
from recfeed.compat.mxnet.ndarray import NDArray

_log = logging.getLogger(__package__)
_PADDING = -1


class ImageDetIter(ImageIter):
    """`ImageIter` for images with boxes. By default `CreateDetAugmenter` makes its augmenters.

    The labels are batch x objects x `[class, xmin, ymin, xmax, ymax, extras...]`. Corners are
    fractions of the image, and rows of -1 are padding.

    Attributes:
        label_shape: the most objects in a sample, and the length of one. The constructor reads
            every sample to find them.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Any,
        path_imgrec: Any = None,
        path_imglist: Any = None,
        path_root: Any = None,
        path_imgidx: Any = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Any = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        files = path_imgrec, path_imglist, path_root, path_imgidx
        super().__init__(
            batch_size, data_shape, 1, *files, shuffle, part_index, num_parts, [], imglist,
            data_name, label_name, last_batch_handle=last_batch_handle,
        )  # fmt: skip
        self.auglist = self._augmenters(_presets.CreateDetAugmenter, aug_list, kwargs)
        self.label_shape = self._estimate_label_shape()
        self.provide_label = [(label_name, (batch_size, *self.label_shape))]

    def augmentation_transform(self, data: Any, label: Any) -> Any:  # type: ignore[override]
        return _in_turn(self.auglist, data, label)

    def reshape(self, data_shape: Any = None, label_shape: Any = None) -> None:
        """Change the shape of a batch. The augmenters stay as they are."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [(self.provide_data[0][0], (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
            self.provide_label = [(self.provide_label[0][0], (self.batch_size, *label_shape))]

    def check_label_shape(self, label_shape: Any) -> None:
        count, length = validate.items("label_shape", label_shape, (2,))
        if count < self.label_shape[0] or length != self.label_shape[1]:
            raise ConfigError(
                f"label_shape={label_shape!r} does not hold the labels, which need at least "
                f"{self.label_shape[0]} objects of exactly {self.label_shape[1]} values."
            )

    def sync_label_shape(self, it: ImageDetIter, verbose: bool = False) -> ImageDetIter:
        """Give this iterator and `it` the larger of their label shapes. Returns `it`."""
        shape = max(self.label_shape[0], it.label_shape[0]), self.label_shape[1]
        it.reshape(None, shape)
        self.reshape(None, shape)
        if verbose:
            _log.info("Both iterators now have the label shape %s.", shape)
        return it

    def _estimate_label_shape(self) -> tuple[int, ...]:
        self.reset()
        most, length = 1, 5
        with contextlib.suppress(StopIteration):
            while True:
                count, length = self._parse_label(self.next_sample()[0]).shape
                most = max(most, count)
        self.reset()
        return most, length

    def _parse_label(self, label: Any) -> Any:
        """The rows of a stored label, without any box that has no width or height."""
        try:
            _, rows = _det_labels.split(np.asarray(label).ravel())
        except SampleFault as fault:
            raise self._origin.error(fault) from None
        return rows[(rows[:, 3] > rows[:, 1]) & (rows[:, 4] > rows[:, 2])]

    def _check_valid_label(self, label: Any) -> None:
        """Raises RuntimeError, which skips the sample, unless an object is left."""
        is_table = label.ndim == 2 and label.shape[1] >= 5
        if not is_table or not ((label[:, 0] >= 0) & (label[:, 3] > label[:, 1])).any():
            raise RuntimeError("The label has no object with a class and a width.")

    def _new_batch(self) -> tuple[NDArray, NDArray]:
        data, labels = super()._new_batch()
        np.asarray(labels).fill(_PADDING)
        return data, labels

    def _planned(
        self, encoded: bytes, label: Any, augmenters: Sequence[Plannable], rng: Rng
    ) -> tuple[Any, Any]:
        return super()._planned(encoded, self._rows_of(label), augmenters, rng)

    def _called(self, augmenters: Sequence[Any], image: Any, label: Any) -> Any:
        return skipping(_in_turn, augmenters, image, label)

    def _transformed(self, image: Any, label: Any) -> Any:
        skipping(self.check_valid_image, [image])
        return skipping(self.augmentation_transform, image, self._rows_of(label))

    def _rows_of(self, label: Any) -> Any:
        rows = skipping(self._parse_label, label)
        self._is_background = not len(rows)
        return rows

    def _put_label(self, row: Any, label: Any) -> None:
        rows = np.asarray(label)
        if rows.size or not self._is_background:
            skipping(self._check_valid_label, rows)
        if rows.shape[1:] != row.shape[2:] or len(rows) > row.shape[1]:
            raise SampleFault(
                "label",
                f"its label has the shape {rows.shape}, which label_shape={row.shape[1:]} does not "
                "hold. For more objects, call reshape(label_shape=...)",
            )
        row[0, : len(rows)], row[0, len(rows) :] = rows, _PADDING


def _in_turn(augmenters: Sequence[Any], image: Any, label: Any) -> tuple[Any, Any]:
    for augmenter in augmenters:
        image, label = augmenter(image, label)
    return image, label
