"""torch's loader, with our iterators in place of its own."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

import torch.utils.data

from recfeed._core import validate
from recfeed._core.errors import ConfigError, SampleError
from recfeed._loader.error_policy import ErrorPolicy, error_limit
from recfeed._loader.seek_tables import SeekTables
from recfeed._loader.trainers.patching import support_accelerate
from recfeed.compat.torch import _report
from recfeed.compat.torch._iterators import Epoch

_Sample = TypeVar("_Sample", covariant=True)


class DataLoader(torch.utils.data.DataLoader[_Sample], validate.Checked):  # type: ignore[misc]
    """torch's `DataLoader`, with the same batches in less time. It replaces a worker that dies.

    This is a subclass of torch's loader, with all of its arguments and attributes. It starts and
    seeds its workers in torch's way, so the same seed gives the same batches, byte for byte. A
    change to the data set shows when it would in torch, and ranks need a `DistributedSampler`.
    docs/torch.md lists the differences.

    While your data set reads a sample, `PIL.Image.open` gives deferred images, as `rf.imread`
    does. The loader keeps up to 2 GB of their seek tables, which is enough for about 70 GB of
    JPEGs, so later epochs are faster than the first. That needs no `persistent_workers`.

    The conversion of an RGB or grey Pillow image to a tensor is faster too, with torch's own
    values and strides. One pass does `ToTensor`, `PILToTensor`, `ToImage` or timm's `MaybeToTensor`
    together with any `ToDtype`, `ConvertImageDtype`, `Normalize` and `ToPureTensor` that follow it
    in the same `Compose` and end in float32. That covers a classifier's `weights.transforms()`,
    but not a subclass of these transforms, or one with a hook.

    A plain `ImageFolder` is read natively, with no Python for a sample, when all of these hold.
    `explain()` says whether they do.

    - The data set is torchvision's own `ImageFolder`, or a `Subset` of one, with the default
      `loader` and no `target_transform`. You may edit its list of `samples`.
    - The loader has workers, and no `worker_init_fn`. Lightning adds such a function after
      `seed_everything(workers=True)`.
    - The transform ends in tensors, and each part before the conversion to floats has a native
      step with exactly the same pixels. docs/transforms.md lists those, of which `AutoAugment` is
      not used here. Anything may follow the conversion, such as `Normalize` or your own function.

    The workers are then threads, unless your own code runs or you pass `timeout` or
    `multiprocessing_context`, and a `.seek` file from `recfeed index` is used. The order of the
    samples is torch's. Files look as they do in torchvision: EXIF rotation is ignored, alpha is
    dropped, and the data set's own code decides about a bad file. Four things differ:

    - The transforms draw from torchvision's distributions and from torch's seed, but do not draw
      the same values.
    - With ImageNet's mean and deviation, a normalised float can differ by less than 1e-6.
    - Resizing is Pillow 13's. Older versions round some pixels differently, by one level.
    - A JPEG that lacks only its end marker is loaded, where Pillow may call it truncated.

    Args:
        dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn: As in torch.
            By default `rf.Boxes` and `rf.Mask` are collated as `rf.Loader` stacks them.
        pin_memory, drop_last, worker_init_fn, multiprocessing_context, generator: As in torch.
        timeout: The limit in seconds for one sample, and not for a batch. With 0 there is no
            limit, and a wait of two minutes gives a warning that names the sample.
        prefetch_factor, persistent_workers, pin_memory_device, in_order: As in torch.
        on_error: What a bad sample does: "raise", "skip" or "replace". An `IterableDataset` allows
            only "raise". "skip" makes the batch shorter. Under a distributed sampler, a batch with
            nothing left is an error, since the other ranks would wait for that step. "replace"
            takes another sample of the data set under a sequential, random or distributed sampler,
            and otherwise one of the same batch.
        max_errors: More distinct bad samples than this raise, whatever `on_error` is. None is no
            limit.
        defer: Whether `PIL.Image.open` gives deferred images while the data set reads a sample.

    Example:
        >>> from torchvision import datasets, transforms
        >>> from recfeed.compat.torch import DataLoader
        >>> parts = [transforms.RandomResizedCrop(64), transforms.ToTensor()]
        >>> dataset = datasets.ImageFolder("recfeed-demo/photos/train", transforms.Compose(parts))
        >>> for images, labels in DataLoader(dataset, 16, shuffle=True, num_workers=2):
        ...     assert images.shape == (16, 3, 64, 64)
    """

    _batches: Any = None  # under Accelerate, this rank's batch sampler

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        batch_sampler: Any = None,
        num_workers: int = 0,
        collate_fn: Any = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Any = None,
        multiprocessing_context: Any = None,
        generator: Any = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        on_error: str = "raise",
        max_errors: int | None = 100,
        defer: bool = True,
    ) -> None:
        self.defer = validate.flag("defer", defer)
        self.on_error = validate.choice("on_error", on_error, ("raise", "skip", "replace"))
        self.max_errors = max_errors
        if on_error != "raise" and isinstance(dataset, torch.utils.data.IterableDataset):
            raise ConfigError(
                f"on_error={on_error!r} conflicts with an IterableDataset, whose iterator ends "
                "when it raises. Catch the error inside __iter__."
            )
        if collate_fn is not None and not callable(collate_fn):
            raise ConfigError(
                f"collate_fn={collate_fn!r} must be a function. For collate='pad' or 'list', "
                "use rf.Loader."
            )
        try:
            super().__init__(
                *(dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn),
                *(pin_memory, drop_last, timeout, worker_init_fn, multiprocessing_context),
                generator,
                prefetch_factor=prefetch_factor,
                persistent_workers=persistent_workers,
                pin_memory_device=pin_memory_device,
            )
        except ValueError as error:
            raise ConfigError(str(error)) from None
        self.in_order = in_order  # which older versions of torch do not take
        self._tables = SeekTables()
        self._policy = ErrorPolicy(on_error, error_limit(max_errors), self._tables)
        support_accelerate()

    @property
    def errors(self) -> list[SampleError]:
        """The error of each distinct bad sample that the loader has met so far."""
        return list(self._policy.errors.values())

    def stats(self) -> dict[str, float]:
        """Return counts since the loader was made: those of `rf.Loader.stats` that apply."""
        return _report.stats(self)

    def explain(self) -> str:
        """Return a few lines that say what runs where.

        After an epoch, the line "faster" names the one change that would gain most. To find a
        decoder that cannot be deferred, such as `cv2.imread`, it looks at the names in your data
        set's code.
        """
        return _report.explain(self)

    def _with_options_of(self, stock: Any) -> DataLoader[Any]:
        """A copy in place of a torch loader that Accelerate has made from this one. It shares
        this loader's errors and seek tables."""
        other = copy.copy(self)
        other.__dict__.update(vars(stock), _batches=None)
        if self.batch_size and stock.batch_size is None:  # `on_error="replace"` goes by these two
            other.__dict__.update(sampler=self.sampler, batch_size=self.batch_size)
        return other

    @property
    def _index_sampler(self) -> Any:
        return super()._index_sampler if self._batches is None else self._batches

    def _get_iterator(self) -> Any:
        return Epoch(self)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_iterator": None}
