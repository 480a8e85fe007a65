"""Functions for a `DataLoader`'s `batchify_fn`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import ConfigError, RecfeedError
from recfeed.compat import _absent
from recfeed.compat.gluoncv._networks import refuse_network
from recfeed.compat.mxnet import ndarray
from recfeed.compat.mxnet.gluon.data.dataloader import default_batchify_fn
from recfeed.compat.mxnet.gluon.data.sampler import _require
from recfeed.detection._arrays import as_array

__all__ = ["Append", "FasterRCNNTrainBatchify", "Pad", "Stack", "Tuple"]
__getattr__ = _absent.attributes(__name__)


def _typed(data: Sequence[Any]) -> list[NDArray[Any]]:
    """MXNet's arrays keep their dtype, and all else becomes float32."""
    dtype = None if hasattr(data[0], "asnumpy") else np.float32
    return [np.asarray(as_array("A sample", sample), dtype) for sample in data]


class Stack(validate.Checked):
    """Along a new first axis. Anything but MXNet's arrays becomes float32."""

    def __call__(self, data: Sequence[Any]) -> Any:
        return default_batchify_fn(_typed(data))


class Append(validate.Checked):
    """A list with an array for each sample, which `expand` gives a batch axis of length 1."""

    _copies = True

    def __init__(self, expand: bool = True, batch_axis: int = 0) -> None:
        self._expand = validate.flag("expand", expand)
        self._batch_axis = validate.integer("batch_axis", batch_axis)

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        arrays = [np.atleast_1d(own.copy() if self._copies else own) for own in _typed(data)]
        if self._expand:
            arrays = [np.expand_dims(array, self._batch_axis) for array in arrays]
        return list(map(ndarray._wrap, arrays))


class Pad(validate.Checked):
    """Pads the end of `axis`, one or several, to the longest sample's length, and stacks.

    Args:
        num_shards: above 1, the result is a list of so many batches, each padded on its own.
        ret_length: also return the samples' own lengths, as int32.
    """

    _copies = True

    def __init__(
        self, axis: Any = 0, pad_val: float = 0, num_shards: int = 1, ret_length: bool = False
    ) -> None:
        self._has_several = isinstance(axis, (tuple, list))
        self._axes = [validate.integer("axis", a) for a in (axis if self._has_several else [axis])]
        if not np.isscalar(pad_val) or isinstance(pad_val, (str, bytes)):
            raise ConfigError(f"pad_val={pad_val!r} must be a number.")
        self._pad_val = pad_val
        self._num_shards = validate.integer("num_shards", num_shards, 1)
        self._ret_length = validate.flag("ret_length", ret_length)

    def __call__(self, data: Sequence[Any]) -> Any:
        arrays = [as_array("A sample", sample) for sample in data]
        shapes = self._shapes(arrays)
        if len(arrays) < self._num_shards:
            raise RecfeedError(
                f"Pad cannot make num_shards={self._num_shards} of {len(arrays)} samples. "
                "Pass last_batch='discard' or 'rollover'."
            )
        dtype = np.result_type(*{array.dtype for array in arrays})
        batches, lengths = [], []
        for rows in np.array_split(np.arange(len(arrays)), self._num_shards):
            batch = self._joined([arrays[row].reshape(shapes[row]) for row in rows], dtype)
            batches.append(ndarray._wrap(batch))
            own = shapes[rows][:, self._axes if self._has_several else self._axes[0]]
            lengths.append(ndarray._wrap(own.astype(np.int32)))
        result = (batches, lengths) if self._num_shards > 1 else (batches[0], lengths[0])
        return result if self._ret_length else result[0]

    def _joined(self, arrays: list[NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
        if len(arrays) == 1 and not self._copies:
            return arrays[0].astype(dtype, copy=False)[None]
        batch = np.empty((len(arrays), *np.max([array.shape for array in arrays], 0)), dtype)
        fill = np.asarray(self._pad_val).astype(dtype)
        for padded, array in zip(batch, arrays, strict=True):
            inside = tuple(map(slice, array.shape))
            padded[inside] = array
            for axis, side in enumerate(array.shape):  # so that no value is written twice
                padded[(*inside[:axis], slice(side, None))] = fill
        return batch

    def _shapes(self, arrays: list[NDArray[Any]]) -> NDArray[np.int64]:
        model = max(arrays, key=np.ndim).shape
        if not all(-len(model) <= axis < len(model) for axis in self._axes):
            raise RecfeedError(f"Pad has the axes {self._axes}, but a sample has shape {model}.")
        padded = {axis % len(model) for axis in self._axes}
        # `np.array([])` is how a dataset says that there are no objects.
        empty = [0 if axis in padded else side for axis, side in enumerate(model)]
        shapes = [empty if array.shape == (0,) else array.shape for array in arrays]
        for row, shape in enumerate(shapes):
            if len(shape) != len(model) or any(
                side != model[axis] for axis, side in enumerate(shape) if axis not in padded
            ):
                raise RecfeedError(
                    f"Pad cannot join the shape {tuple(shape)}, of row {row}, with {model}: they "
                    f"may differ only on the axes {self._axes}."
                )
        return np.array(shapes, np.int64)


class Tuple(validate.Checked):
    """Function i batches field i of the samples. The functions may also come as one list."""

    def __init__(self, fn: Any, *args: Callable[[list[Any]], Any]) -> None:
        self._fn = (*fn, *args) if isinstance(fn, (list, tuple)) else (fn, *args)
        for function in self._fn:
            _require(
                callable(function) and not isinstance(function, type),
                f"Tuple needs functions, such as Stack(), not {function!r}.",
            )

    def __call__(self, data: Sequence[Any]) -> tuple[Any, ...]:
        if counts := {len(sample) for sample in data} - {len(self._fn)}:
            _require(
                False,
                f"Tuple has {len(self._fn)} functions, but a sample has {counts.pop()} fields. "
                "Give one function for each.",
            )
        return tuple(fn([sample[i] for sample in data]) for i, fn in enumerate(self._fn))


class FasterRCNNTrainBatchify(Tuple):
    """Gives the images, padded with 0 at the bottom and right, and the labels, padded with -1.

    Args:
        net: must be None. GluonCV's other three fields are targets for that network.
        num_shards: above 1, each field is a list of so many batches.
    """

    def __init__(self, net: None = None, num_shards: int = 1) -> None:
        refuse_network(type(self).__name__, net, "Faster R-CNN")
        super().__init__(Pad((1, 2), 0, num_shards), Pad(0, -1, num_shards))


def _is_ours(function: Any) -> bool:
    """Whether it runs none of the user's code."""
    if type(function) in (Tuple, FasterRCNNTrainBatchify):
        return all(map(_is_ours, function._fn))
    return function is default_batchify_fn or type(function) in (Stack, Pad, Append)


def _sharing_memory(function: Any) -> Any:
    """One of ours, for samples that nothing else holds and that therefore need no copy."""
    if isinstance(function, Tuple):
        return Tuple([_sharing_memory(member) for member in function._fn])
    if isinstance(function, (Pad, Append)):
        function = copy.copy(function)
        function._copies = False
    return function
