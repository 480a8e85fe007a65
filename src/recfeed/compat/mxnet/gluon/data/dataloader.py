"""Gluon's `DataLoader`, as a translation onto recfeed's."""

from __future__ import annotations

import builtins
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from recfeed._core import system, validate
from recfeed._core.errors import ConfigError, OriginalTraceback, RecfeedError, SampleError, warn
from recfeed._loader.loader import Loader
from recfeed.compat import _absent
from recfeed.compat._joint_errors import also_as
from recfeed.compat.mxnet import _chance
from recfeed.compat.mxnet._array import NDArray, wrap
from recfeed.compat.mxnet._keywords import warn_unused
from recfeed.compat.mxnet.gluon.data._fusion import fuse
from recfeed.compat.mxnet.gluon.data.sampler import (
    BatchSampler,
    RandomSampler,
    SequentialSampler,
    _require,
)

__all__ = ["DataLoader", "default_batchify_fn", "default_mp_batchify_fn"]
__getattr__ = _absent.attributes(__name__)

_DEFAULT_TIMEOUT_S = 120


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack the samples. Tuples are stacked field by field, into a list."""
    if isinstance(data[0], tuple):
        return [default_batchify_fn(field) for field in zip(*data, strict=True)]
    shapes = [sample.shape for sample in data] if hasattr(data[0], "shape") else []
    for row, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise RecfeedError(
                f"The samples cannot be stacked: row 0 has the shape {shapes[0]}, but row {row} "
                f"has {shape}. Make them alike, as with transforms.Resize, or pass batchify_fn."
            )
    return wrap(np.asarray(data))


default_mp_batchify_fn = default_batchify_fn


class DataLoader(validate.Checked):
    """Batches of a dataset, in the sampler's order.

    An image dataset with only the transforms of `vision.transforms`, or with one of GluonCV's
    presets, is loaded natively on threads. Anything else runs in processes, which on Linux are
    forked. The batches do not depend on `num_workers`. docs/reference/mxnet.md lists the
    differences from MXNet.

    Args:
        dataset: Anything with `__len__` and `__getitem__`.
        batch_size: The number of samples in a batch. Leave it out with a `batch_sampler`.
        shuffle: Whether to shuffle, by `numpy.random`.
        sampler: The indices to load, in place of `shuffle`.
        last_batch: What becomes of a short last batch: "keep", "discard" or "rollover".
        batch_sampler: A list of indices for each batch, in place of the four arguments above.
        batchify_fn: Joins a list of samples into a batch. By default they are stacked.
        num_workers: The number of threads or processes. With 0 the caller does the work.
        pin_memory, pin_device_id: Have no effect but a warning.
        prefetch: The number of batches made ahead, by default twice `num_workers`.
        thread_pool: Whether your own code runs in threads, and not in processes.
        timeout: The seconds that one sample may take in a process.
        auto_reload: Whether to start on the first epoch at once, before the loop asks for it.
        on_error: "raise", "skip" or "replace", for a bad sample. MXNet has no such argument.
        max_errors: The most bad samples that are skipped or replaced.
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Any = None,
        last_batch: str | None = None,
        batch_sampler: Any = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = _DEFAULT_TIMEOUT_S,
        auto_reload: bool = False,
        *,
        on_error: str = "raise",
        max_errors: int = 100,
    ) -> None:
        _require(validate.real("timeout", timeout) > 0, f"timeout={timeout} must be above 0.")
        _require(
            batchify_fn is None or callable(batchify_fn), "batchify_fn must be something to call."
        )
        self._dataset = dataset
        self._batch_sampler = _batch_sampler(
            dataset, batch_size, shuffle, sampler, last_batch, batch_sampler
        )
        self._batchify_fn = batchify_fn or default_batchify_fn
        self._num_workers = workers = max(validate.integer("num_workers", num_workers), 0)
        ahead = 2 * workers if prefetch is None else max(validate.integer("prefetch", prefetch), 0)
        self._fused = fuse(dataset, self._batchify_fn, self._batchify_fn is default_batchify_fn)
        is_native = self._fused is not None and not callable(self._fused.collate)
        self._options: dict[str, Any] = {
            "batch_size": None,
            "sampler": self._batch_sampler,
            "seed": _chance.key(),
            "workers": workers,
            "on_error": on_error,
            "max_errors": max_errors,
            "shard": None,
        }
        if is_native or thread_pool or not workers:
            self._options.update(isolation="thread", prefetch=ahead)
            if not is_native and workers and timeout != _DEFAULT_TIMEOUT_S:
                warn_unused(
                    "timeout has no effect with thread_pool=True: a thread cannot be stopped."
                )
        else:  # recfeed counts from two batches for each process, less the one being taken
            self._options.update(
                isolation="fork" if system.IS_LINUX else "process",
                prefetch=max(ahead - 2 * workers, 0),
                timeout_s=timeout,
            )
        if pin_memory or pin_device_id:
            warn_unused(
                "pin_memory and pin_device_id have no effect: batches are in ordinary memory."
            )
        self._epochs = itertools.count()
        self._idle = [self._make_loader()] if len(dataset) else []
        self._started: tuple[Loader, Iterator[Any]] | None = None
        self._has_looked = False
        self.auto_reload = auto_reload
        if auto_reload:
            self.refresh()

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        if self._started is None:
            self.refresh()
        started, self._started = self._started, None
        if started is None:
            return
        loader, batches = started
        try:
            for made in batches:
                yield self._presented(made)
                del made  # its memory can then be used for the next but one
        except SampleError as error:
            raise _also_as_its_cause(error) from error.__cause__
        finally:
            self._idle = [loader]
        if self.auto_reload and self._started is None:
            self.refresh()

    def refresh(self) -> None:
        """Start on the next epoch's batches now."""
        self.clean()
        if len(self._dataset):
            # A loop inside a loop over the same DataLoader needs workers of its own.
            loader = self._idle.pop() if self._idle else self._make_loader()
            loader.set_epoch(next(self._epochs))
            self._started = loader, iter(loader)

    def clean(self) -> None:
        """Drop the batches that `refresh` started on."""
        started, self._started = self._started, None
        if started is not None:
            started[0].close()
            self._idle = [started[0]]

    def _make_loader(self) -> Loader:
        if (fused := self._fused) is None:
            return Loader(_Samples(self._dataset), collate=self._batchify_fn, **self._options)
        form = {"dtype": fused.dtype, "layout": fused.layout, "collate": fused.collate}
        return Loader(fused.source, fused.steps, **form, **self._options)

    def _presented(self, made: Any) -> Any:
        if self._fused:
            made = self._fused.present(made)
        if not self._has_looked:
            self._has_looked = True
            _warn_of_raw_images(made[0] if type(made) in (list, tuple) and made else made)
        return made


class _Samples:
    def __init__(self, dataset: Any) -> None:
        self._dataset = dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, index: int) -> Any:
        with _chance.for_sample():
            return self._dataset[index]


_Samples.__name__ = "dataset"  # as an error calls it


def _batch_sampler(
    dataset: Any, batch_size: Any, shuffle: Any, sampler: Any, last_batch: Any, given: Any
) -> Any:
    if given is not None:
        others = {
            "batch_size": batch_size,
            "shuffle": shuffle or None,
            "sampler": sampler,
            "last_batch": last_batch,
        }
        if names := " and ".join(name for name, value in others.items() if value is not None):
            raise ConfigError(
                f"batch_sampler makes the batches, which conflicts with {names}. Remove {names}."
            )
        return given
    if batch_size is None:
        raise ConfigError("DataLoader needs batch_size or batch_sampler.")
    if sampler is None:
        sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
    elif shuffle:
        raise ConfigError("shuffle=True conflicts with sampler, which sets the order. Remove one.")
    return BatchSampler(sampler, batch_size, last_batch or "keep")


def _warn_of_raw_images(images: Any) -> None:
    if not (isinstance(images, NDArray) and images.dtype == np.uint8 and images.ndim == 4):
        return
    if images.shape[3] in (1, 3):
        warn(
            f"This batch is uint8 of shape {images.shape}: height, width and then channels (NHWC), "
            "as in MXNet. Most models need float32 with channels first, which "
            "dataset.transform_first(ToTensor()) gives."
        )


def _also_as_its_cause(error: SampleError) -> SampleError:
    """MXNet raises the dataset's own exception, so the same `except` must catch this one."""
    kind: Any = type(error.__cause__)
    if kind is OriginalTraceback:  # another process sends only the name
        named = re.search(r"__getitem__ raised (\w+)", str(error))
        kind = getattr(builtins, named[1], None) if named else None
    return also_as(error, [kind])
