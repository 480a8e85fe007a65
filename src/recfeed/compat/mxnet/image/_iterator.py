"""`ImageIter`. Its methods and attributes are MXNet's, since scripts subclass it."""

from __future__ import annotations

import functools
import inspect
import logging
import math
import os
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from recfeed._core import _native, validate
from recfeed._core.errors import ConfigError, RecfeedError, SampleFault, warn
from recfeed._core.randomness import Rng
from recfeed._loader.seek_tables import SeekTables
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.issues import SampleLocation, sample_error
from recfeed._sources.recordio import lst
from recfeed.compat._joint_errors import also_as
from recfeed.compat.mxnet import _chance, _decoding, recordio
from recfeed.compat.mxnet.image import _functions, _fusion, _presets
from recfeed.compat.mxnet.image._fusion import Picture, Plannable
from recfeed.compat.mxnet.io import DataBatch, DataIter
from recfeed.compat.mxnet.ndarray import NDArray, _wrap

_log = logging.getLogger(__package__)
_IDLE_BATCHES = 2  # whose memory is kept for the next ones


class _Origin(NamedTuple):
    """Where a sample came from, for an error to name."""

    position: int  # in the epoch
    location: SampleLocation = SampleLocation()

    def error(self, fault: SampleFault) -> Exception:
        return also_as(sample_error(self.position, self.location, fault), [RuntimeError])


class Skipped(Exception):  # noqa: N818
    """A sample is to be left out of its batch."""


def skipping(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call one of the methods in which MXNet takes a RuntimeError for a wish to skip the sample."""
    try:
        return function(*arguments)
    except (RecfeedError, NotImplementedError, RecursionError):
        raise
    except RuntimeError as error:
        raise Skipped(error) from error


def _listed(path: str | None, rows: Any, dtype: str) -> dict[Any, tuple[NDArray, Any]]:
    """A label and a file name for each key, from a `.lst` file or else from rows."""
    if not path:
        return {
            str(key): (_wrap(np.array(row[:-1], dtype).reshape(-1)), row[-1])
            for key, row in enumerate(rows, 1)
        }
    listing, table = lst.read(path), {}
    labels = np.split(listing.labels.astype(dtype), listing.label_bounds[1:-1])
    for row, key in enumerate(listing.keys.tolist()):
        # Lists that were joined repeat their indices.
        own = f"{key} on line {listing.lines[row]}" if key in table else key
        table[own] = _wrap(labels[row]), os.fsdecode(listing.paths[row])
    return table


class ImageIter(DataIter):
    """Batches of float32 NCHW images and float32 labels, from a `.rec` file or from image files.

    Args:
        data_shape: 3, and the height and width that the augmenters give.
        path_imgidx: the index of `path_imgrec`, which `shuffle` and `num_parts` need.
        path_imglist: a `.lst` file, whose names start from `path_root`. With `path_imgrec` and
            its index, only its labels are used.
        imglist: in place of that file, rows of `[label, ..., name]`.
        aug_list: the augmenters. By default `CreateAugmenter` makes them from `kwargs`.
        dtype: what a list's labels are read as.
        last_batch_handle: "pad" tops a short last batch up from the start, "discard" drops it, and
            "roll_over" keeps it for the next epoch.
    """

    cur = 0  # the next position in `seq`
    _origin = _Origin(-1)
    # Subclasses that write their own `next` use these, and `_batchify`, by MXNet's names.
    _allow_read = True
    _cache_data: Any = None  # the batch that rolls over, its labels, and how many rows are full
    _cache_label: Any = None
    _cache_idx: Any = None

    def __init__(
        self,
        batch_size: int,
        data_shape: Any,
        label_width: int = 1,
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
        label_name: str = "softmax_label",
        dtype: str = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(validate.integer("batch_size", batch_size, 1))
        self.check_data_shape(data_shape)
        self.data_shape = tuple(data_shape)
        self.label_width = validate.integer("label_width", label_width)
        self.provide_data = [(data_name, (batch_size, *data_shape))]
        widths = (label_width,) if label_width > 1 else ()
        self.provide_label: list[tuple[str, Any]] = [(label_name, (batch_size, *widths))]
        self.last_batch_handle = validate.choice(
            "last_batch_handle", last_batch_handle, ("pad", "discard", "roll_over")
        )
        self.shuffle, self.path_root = shuffle, path_root
        self.auglist = self._augmenters(_presets.CreateAugmenter, aug_list, kwargs)
        validate.choice("dtype", dtype, ("int32", "int64", "float32", "float64"))
        self.imglist: Any = None
        if path_imglist or imglist is not None:
            path = path_imglist and validate.path("path_imglist", path_imglist)
            self.imglist = _listed(path, imglist, dtype)
        self._open(path_imgrec, path_imgidx)
        self._take_part(part_index, validate.integer("num_parts", num_parts, 1))
        self.reset()

    def __getstate__(self) -> dict[str, Any]:
        return {name: own for name, own in vars(self).items() if name not in ("_pool", "_tables")}

    @functools.cached_property
    def _pool(self) -> _native.BufferPool:
        return _native.BufferPool(_IDLE_BATCHES)

    @functools.cached_property
    def _tables(self) -> SeekTables:
        return SeekTables()

    def reset(self) -> None:
        """Start the next epoch. Shuffling follows Python's `random.seed`."""
        if self.seq is not None and self.shuffle:
            random.shuffle(self.seq)
        if self._cache_data is None:
            self._rewind()
            self._allow_read = True

    def hard_reset(self) -> None:
        """Also forget the samples that were to roll over."""
        self._cache_data = None
        ImageIter.reset(self)

    def next(self) -> DataBatch:
        if has_rolled_over := self._cache_data is not None:
            data, labels, filled = self._cache_data, self._cache_label, self._cache_idx
            self._cache_data = None
        else:
            data, labels = self._new_batch()
            filled = self._batchify(data, labels)
        if filled < self.batch_size:
            if self.last_batch_handle == "discard":
                raise StopIteration
            if self.last_batch_handle == "roll_over" and not has_rolled_over:
                self._cache_data, self._cache_label, self._cache_idx = data, labels, filled
                raise StopIteration
            np.asarray(data)[self._batchify(data, labels, filled) :] = 0
            self._allow_read = self.last_batch_handle != "pad"
        return DataBatch([data], [labels], pad=self.batch_size - filled)

    def next_sample(self) -> tuple[Any, Any]:
        """The next label and encoded image. Raises StopIteration at the end of the epoch."""
        if not self._allow_read:
            raise StopIteration
        if self.seq is not None and self.cur < self.num_image:
            self.cur += 1
            return self._sample_of(self.seq[self.cur - 1])
        if self.seq is None:
            self._origin = _Origin(self._origin.position + 1, SampleLocation(self.imgrec.uri))
            if (record := self.imgrec.read()) is not None:
                header, encoded = recordio.unpack(record)
                return header.label, encoded
        if self.last_batch_handle != "discard":
            self._rewind()
        raise StopIteration

    def read_image(self, fname: Any) -> bytes:
        with open(os.path.join(self.path_root or "", fname), "rb") as file:
            return file.read()

    def imdecode(self, s: Any) -> Any:
        if not isinstance(s, bytes):
            return _functions.imdecode(s)
        try:
            return _wrap(_decoding.decode(s, 3))
        except SampleFault as fault:
            raise self._origin.error(fault) from None

    def check_data_shape(self, data_shape: Any) -> None:
        channels, height, width = (
            validate.integer("data_shape", side, 1, _native.MAX_SIDE)
            for side in validate.items("data_shape", data_shape, (3,))
        )
        if channels != 3 or height * width > DEFAULT_MAX_PIXELS:
            raise ConfigError(
                f"data_shape={data_shape!r} must be 3 channels, a height and a width, of at most "
                f"{DEFAULT_MAX_PIXELS:,} pixels. For grey images, use io.ImageRecordIter."
            )

    def check_valid_image(self, data: Any) -> None:
        """A subclass raises RuntimeError here to skip a decoded image."""

    def augmentation_transform(self, data: Any) -> Any:
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: Any) -> Any:
        """From height x width x channels to a row of the batch."""
        return _wrap(np.asarray(datum).transpose(2, 0, 1).copy())

    def _augmenters(self, create: Callable[..., Any], given: Any, keywords: dict[str, Any]) -> Any:
        name = type(self).__name__
        if given is None:
            validate.refuse_unknown(name, keywords, list(inspect.signature(create).parameters)[1:])
            return create(self.data_shape, **keywords)
        if keywords:
            warn(f"{name} ignores {', '.join(keywords)}, as MXNet does when it has an aug_list.")
        return given

    def _open(self, path_imgrec: Any, path_imgidx: Any) -> None:
        self.imgrec: Any = None
        self.imgidx: Any = None
        if path_imgrec and path_imgidx:
            self.imgrec = recordio.MXIndexedRecordIO(path_imgidx, path_imgrec, "r")
            self.imgidx = list(self.imgrec.keys)
        elif path_imgrec:
            self.imgrec = recordio.MXRecordIO(path_imgrec, "r")
            if self.imglist is not None:
                warn(
                    f"{type(self).__name__} takes the labels from the records, as MXNet does. For "
                    "those of the list, pass path_imgidx."
                )
        elif self.imglist is None:
            raise ConfigError(f"{type(self).__name__} needs path_imgrec, path_imglist or imglist.")

    def _take_part(self, index: int, count: int) -> None:
        self.seq: Any = self.imgidx if self.imgrec else list(self.imglist)
        if self.seq is None and (self.shuffle or count > 1):
            raise ConfigError(
                "shuffle and num_parts need path_imgidx: the .idx that was packed with the records."
            )
        if count > 1:
            size = len(self.seq) // count
            start = size * validate.integer("part_index", index, 0, count - 1)
            self.seq = self.seq[start : start + size]
        self.num_image: Any = None if self.seq is None else len(self.seq)

    def _rewind(self) -> None:
        self.cur, self._origin = 0, _Origin(-1)
        if self.seq is None and self.imgrec is not None:
            self.imgrec.reset()

    def _sample_of(self, key: Any) -> tuple[Any, bytes]:
        if self.imgrec is None:
            label, name = self.imglist[key]
            self._origin = _Origin(self.cur - 1, SampleLocation(os.fspath(name), key))
            return label, self.read_image(name)
        location = SampleLocation(self.imgrec.uri, key, self.imgrec.idx[key])
        self._origin = _Origin(self.cur - 1, location)
        header, encoded = recordio.unpack(self.imgrec.read_idx(key))
        if self.imglist is not None and key not in self.imglist:
            raise self._origin.error(SampleFault("label", "its key is not in path_imglist"))
        return header.label if self.imglist is None else self.imglist[key][0], encoded

    def _new_batch(self) -> tuple[NDArray, NDArray]:
        shape = (self.batch_size, *self.data_shape)
        data = np.ndarray(shape, np.float32, self._pool.lease(4 * math.prod(shape)))
        return _wrap(data), _wrap(np.zeros(self.provide_label[0][1], np.float32))

    def _batchify(self, batch_data: Any, batch_label: Any, start: int = 0) -> int:
        """Fill the rows from `start` until the epoch ends. Returns the number that are full."""
        data, labels = np.asarray(batch_data), np.asarray(batch_label)
        plans = _fusion.is_ours(self, "imdecode", "check_valid_image", "augmentation_transform")
        is_plain = data.dtype == np.float32 and data.flags.c_contiguous
        needs_pixels = not (is_plain and _fusion.is_ours(self, "postprocess_data"))
        planned, rest = _fusion.split(self.auglist if plans else [], needs_pixels)
        row, rng, pictures, origins = start, _chance.generator(), {}, {}
        while row < self.batch_size:
            try:
                label, encoded = self.next_sample()
            except StopIteration:
                break
            try:
                if plans and isinstance(encoded, bytes):
                    image, label = self._planned(encoded, label, planned, rng)
                    if rest or needs_pixels:
                        image, label = self._called(rest, _wrap(image.pixels()), label)
                else:
                    image, label = self._transformed(self.imdecode(encoded), label)
                self._put_label(labels[row : row + 1], label)
                if isinstance(image, Picture):
                    _require_shape((3, image.edits.plan.height, image.edits.plan.width), data)
                    pictures[row], origins[row] = image, self._origin
                else:
                    _require_shape(np.shape(datum := self.postprocess_data(image)), data)
                    data[row] = datum
                row += 1
            except Skipped as reason:
                _log.debug("Skipping sample %d: %s", self._origin.position, reason)
            except SampleFault as fault:
                raise self._origin.error(fault) from None
        if faults := pictures and _fusion.finish_all(pictures, data):
            raise origins[min(faults)].error(faults[min(faults)])
        if not row:
            raise StopIteration
        return row

    def _planned(
        self, encoded: bytes, label: Any, augmenters: Sequence[Plannable], rng: Rng
    ) -> tuple[Any, Any]:
        picture = Picture(encoded, self._tables)
        picture.edits.label = label
        for augmenter in augmenters:
            augmenter._describe(picture.edits, rng)
        return picture, picture.edits.label

    def _called(self, augmenters: Sequence[Any], image: Any, label: Any) -> tuple[Any, Any]:
        for augmenter in augmenters:
            image = augmenter(image)
        return image, label

    def _transformed(self, image: Any, label: Any) -> tuple[Any, Any]:
        skipping(self.check_valid_image, image)
        return self.augmentation_transform(image), label

    def _put_label(self, row: Any, label: Any) -> None:
        """`row` is one row of the batch's labels, with its axis."""
        values = np.asarray(label).ravel()
        if len(values) not in (1, row.size):
            raise SampleFault(
                "label",
                f"its label has {len(values)} values, but label_width={row.size}. If the label is "
                f"right, pass label_width={len(values)}",
            )
        row.reshape(-1)[:] = values


def _require_shape(shape: tuple[int, ...], batch: Any) -> None:
    if shape not in (batch.shape[1:], (1, *batch.shape[2:])):
        raise SampleFault(
            "steps",
            f"the augmenters give it the shape {shape}, but data_shape={batch.shape[1:]}. End "
            "them with a crop or a ForceResizeAug of that size",
        )
