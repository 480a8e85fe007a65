"""Datasets, and the views of them that their methods make."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, status, validate
from recfeed._core.errors import FormatError, printable
from recfeed._io import DiskFile
from recfeed._sources.issues import SampleLocation, sample_error
from recfeed._sources.lazy import position_in
from recfeed._sources.recordio import catalogue
from recfeed._sources.recordio.idx import Index
from recfeed._sources.recordio.source import beside
from recfeed.compat import _absent
from recfeed.compat.mxnet._array import NDArray as MXArray
from recfeed.compat.mxnet.gluon.data.sampler import FilterSampler, Sampler, _require
from recfeed.compat.mxnet.recordio import MXIndexedRecordIO

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]
__getattr__ = _absent.attributes(__name__)


class Dataset:
    """A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__")

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """`fn(*sample)` for a tuple, and otherwise `fn(sample)`. Unless `lazy`, all at once."""
        _require(callable(fn), f"fn must be something to call, not {fn!r}.")
        mapped = _Mapped(self, fn)
        return mapped if lazy else SimpleDataset([mapped[i] for i in range(len(self))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        """`fn` on each sample's first element, such as the image."""
        _require(callable(fn), f"fn must be something to call, not {fn!r}. Wrap a list in Compose.")
        return self.transform(_OnFirst(fn), lazy)

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        return self.sample(FilterSampler(fn, self))

    def take(self, count: int | None) -> Dataset:
        every = range(len(self))
        return _Chosen(
            self, every if count is None else every[: validate.integer("count", count, 0)]
        )

    def shard(self, num_shards: int, index: int) -> Dataset:
        """One of `num_shards` contiguous parts, whose lengths differ by 1 at most."""
        _require(
            0 <= index < num_shards,
            f"index={index} must be from 0 to below num_shards={num_shards}.",
        )
        size, longer = divmod(len(self), num_shards)
        start, stop = (size * part + min(part, longer) for part in (index, index + 1))
        return _Chosen(self, range(start, stop))

    def sample(self, sampler: Sampler) -> Dataset:
        """The samples at the indices that `sampler` yields now."""
        if not isinstance(sampler, Sampler):
            raise TypeError(
                f"sampler must be a gluon.data.Sampler, not a {type(sampler).__name__}."
            )
        return _Chosen(self, list(iter(sampler)))


class _OnFirst:
    def __init__(self, fn: Callable[[Any], Any]) -> None:
        self.fn = fn

    def __call__(self, first: Any, *rest: Any) -> Any:
        return (self.fn(first), *rest) if rest else self.fn(first)


class _Mapped(Dataset):
    def __init__(self, data: Dataset, fn: Callable[..., Any]) -> None:
        self._data, self._fn = data, fn

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)

    def __len__(self) -> int:
        return len(self._data)


class _Chosen(Dataset):
    def __init__(self, data: Dataset, indices: Sequence[Any]) -> None:
        self._data, self._indices = data, indices

    def __getitem__(self, idx: Any) -> Any:
        return self._data[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


class SimpleDataset(Dataset):
    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class ArrayDataset(Dataset):
    """Sample i is a tuple of each array's item i, or that item if there is one array."""

    def __init__(self, *args: Any) -> None:
        lengths = list(map(len, args))
        _require(len(set(lengths)) == 1, f"ArrayDataset needs arrays of one length, not {lengths}.")
        self._length = lengths[0]
        self._data = [a.asnumpy() if isinstance(a, MXArray) and a.ndim == 1 else a for a in args]

    def __getitem__(self, idx: Any) -> Any:
        items = tuple(data[idx] for data in self._data)
        return items if len(items) > 1 else items[0]

    def __len__(self) -> int:
        return self._length


class RecordFileDataset(Dataset):
    """Sample i is the bytes of the record on line i of the `.idx`, or without one the i-th."""

    def __init__(self, filename: str | os.PathLike[str]) -> None:
        self.filename = path = validate.path("filename", filename)
        self.idx_file = os.path.splitext(path)[0] + ".idx"
        self._file = DiskFile(path)
        self._index = Index(np.empty(0, np.int64), np.empty(0, np.int64))
        if self._file.size:
            listed = next(filter(os.path.exists, (self.idx_file, beside(path, ".idx"))), None)
            listing = None if listed is None else DiskFile(listed)
            self._index, _ = catalogue.records_of(self._file, listing)
        self._offsets = _by_key(self._index.keys, self._index.offsets)

    @functools.cached_property
    def _record(self) -> MXIndexedRecordIO:
        """Subclasses written for MXNet use this."""
        return MXIndexedRecordIO(self.idx_file, self.filename, "r")

    def __getitem__(self, idx: Any) -> Any:
        position = position_in(idx, len(self._offsets))
        offset = int(self._offsets[position])
        problem, payload = _native.read_record(self._file.core, offset)
        if DiskFile(os.fsdecode(self._file.core)).version != self._file.version:
            raise FormatError(
                f"{printable(self.filename)} has changed since it was opened. Open it again."
            )
        if problem:
            raise sample_error(
                position,
                SampleLocation(self.filename, self._index.key(position), offset),
                status.fault_of(*problem),
            )
        return payload

    def __len__(self) -> int:
        return len(self._offsets)


def _by_key(keys: Any, offsets: NDArray[np.int64]) -> NDArray[np.int64]:
    """Every line of a repeated key gives the last one's record."""
    if not isinstance(keys, np.ndarray):
        return offsets
    _, last, kind = np.unique(keys[::-1], return_index=True, return_inverse=True)
    # A scan gives every damaged record the same key.
    return offsets if keys.dtype == np.uint64 else offsets[::-1][last[kind]][::-1]
