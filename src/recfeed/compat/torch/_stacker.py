"""Stacks a worker's tensors in the memory that its parent maps."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data._utils import collate

from recfeed._core.arrays import Allocate
from recfeed._loader import to_tensor

_TV_IMAGE = "torchvision.tv_tensors._image"


class Stacker:
    """Takes the place of torch's stacking, which in a worker uses /dev/shm. That may be small.

    Images that are converted in one pass can be written straight to their rows of the batch. That
    stops after a batch whose samples were not just those rows, or were kept by the data set.
    """

    def __init__(self) -> None:
        self._allocate: Allocate | None = None
        self._row_count = 0
        self._images: NDArray[np.float32] | None = None
        self._rows: list[weakref.ref[NDArray[np.float32]]] = []
        self._stacked: Any = None  # the batch's tensor, if it is `_images`
        self._places = True

    def begin(self, allocate: Allocate, row_count: int) -> None:
        self._allocate, self._row_count = allocate, row_count
        self._images, self._rows, self._stacked = None, [], None

    def place(self, shape: tuple[int, ...]) -> NDArray[np.float32] | None:
        """The next row, if an image of that shape may be the next sample's."""
        if not self._places or self._allocate is None or len(self._rows) == self._row_count:
            return None
        if self._images is None:
            self._images = self._allocate((self._row_count, *shape), np.float32)
        if self._images.shape[1:] != shape:
            return None
        row: NDArray[np.float32] = self._images[len(self._rows)]
        self._rows.append(weakref.ref(row))
        return row

    def end(self) -> None:
        """Call when the batch is built, and its samples have been dropped."""
        is_kept = any(row() is not None for row in self._rows)
        if is_kept and self._stacked is not None:  # the training loop may write to its batch
            self._stacked.set_(self._stacked.clone())
        self._places &= not self._rows or (self._stacked is not None and not is_kept)
        self._images = self._stacked = None

    def __call__(self, tensors: Any, *, collate_fn_map: Any = None) -> Any:
        first = tensors[0]
        if first.is_nested or first.layout is not torch.strided:
            return collate.collate_tensor_fn(tensors, collate_fn_map=collate_fn_map)  # refuses
        size = len(tensors) * first.numel() * first.element_size()
        # torchvision's images stack to a plain tensor.
        is_plain = type(first) is torch.Tensor or type(first).__module__ == _TV_IMAGE
        if (
            self._allocate is None
            or not size
            or not (is_plain and first.is_cpu and not first.is_quantized)
            or any(
                not isinstance(tensor, torch.Tensor)
                or tensor.dtype is not first.dtype
                or tensor.requires_grad
                or tensor.shape != first.shape
                for tensor in tensors
            )
        ):
            return torch.stack(tensors)
        # A data set that collates by itself must get a copy.
        if self._images is not None and self._stacked is None and not to_tensor.is_on():
            images = torch.from_numpy(self._images[: len(tensors)])
            if _are_rows(tensors, images):
                self._stacked = images
                return images
        out = torch.from_numpy(self._allocate((size,), np.uint8)).view(first.dtype)
        return torch.stack(tensors, out=out.view(len(tensors), *first.shape))


def _are_rows(tensors: Any, images: Any) -> bool:
    """The tensors have one shape and dtype."""
    if images.shape != (len(tensors), *tensors[0].shape) or tensors[0].dtype is not images.dtype:
        return False
    start, step = images.data_ptr(), images[0].nbytes
    return all(
        tensor.data_ptr() == start + row * step and tensor.is_contiguous()
        for row, tensor in enumerate(tensors)
    )
