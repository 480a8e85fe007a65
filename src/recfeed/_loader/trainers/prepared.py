"""An `rf.Loader` as Accelerate's loops use it."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate.state import GradientState
from accelerate.utils import send_to_device
from numpy.typing import NDArray

from recfeed._core import trees
from recfeed._loader.loader import Loader


def real_rows(data: Any, valid: NDArray[np.bool_], full: int | None, *, is_objects: bool) -> Any:
    """`data` without the rows that belong to no sample.

    Args:
        valid: for each row of the batch, whether it is a sample.
        full: the rows of a full batch, which `loss.repeat(batch_size)` has in a short one too.
        is_objects: a list has an item for each sample, and is not a container of tensors.
    """
    is_rows = (is_objects and isinstance(data, list)) or getattr(data, "ndim", 0) > 0
    if not is_rows:
        if (keys := trees.keys_of(data)) is None:
            return data
        parts = [real_rows(trees.child(data, k), valid, full, is_objects=is_objects) for k in keys]
        return trees.rebuilt(data, keys, parts)
    if len(data) not in (len(valid), full):
        return data
    if valid.all():
        return data[: len(valid)]
    rows = np.flatnonzero(valid)
    return [data[row] for row in rows] if isinstance(data, list) else data[rows]


@dataclass(eq=False, repr=False)
class PreparedLoader:
    """Gives its loader's batches, and tells Accelerate which is the last. It has all of the
    loader's attributes, and shares its workers, its counts and its place.

    Attributes:
        device: where the batches go, or None to leave them where they are.
        skipped: the batches at the start of an epoch that are left out.
        valid: for each row of the latest batch, whether it is a sample.
    """

    loader: Loader
    device: torch.device | None = None
    non_blocking: bool = False
    skipped: int = 0
    valid: NDArray[np.bool_] = dataclasses.field(init=False)

    # Accelerate reads these two. There is no remainder to cut off, since no sample is repeated.
    end_of_dataloader = False
    remainder = 0

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """It passes for its loader in `isinstance`, as Accelerate's own wrappers do."""
        return type(self.loader)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.loader, self.device, self.non_blocking, self.skipped)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    @property
    def dataset(self) -> Any:
        return self.loader.source

    @property
    def total_dataset_length(self) -> int:
        return len(self.loader.source)

    @property
    def total_batch_size(self) -> int | None:
        return self.loader.batch_size and self.loader.batch_size * self.loader._order.shard.world

    def replace(self, **options: Any) -> PreparedLoader:
        other = copy.copy(self)
        other.loader = self.loader.replace(**options)
        other.loader._take_share("accelerator.prepare")
        return other

    def __len__(self) -> int:
        return max(len(self.loader) - self.skipped, 0)

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> PreparedLoader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.loader.close()

    def __iter__(self) -> Iterator[Any]:
        if self.skipped:
            self.loader._seek(self.skipped)
        batches: Any = iter(self.loader)
        state, self.end_of_dataloader = GradientState(), False
        state._add_dataloader(self)
        try:
            for batch in batches:
                self.end_of_dataloader = batches.is_at_end()
                self.valid = self.loader.last_indices >= 0
                yield self._delivered(batch)
        finally:
            state._remove_dataloader(self)

    def _delivered(self, batch: Any) -> Any:
        if self.device is None:
            return batch
        return send_to_device(batch, self.device, non_blocking=self.non_blocking)
