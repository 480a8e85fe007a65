"""The dtype and layout of a loader's images, and their hand-over to a framework with no copy."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recfeed._core import _native, trees, validate
from recfeed._core.arrays import BFLOAT16, Padded
from recfeed._core.errors import ConfigError, RecfeedError
from recfeed._core.targets import Boxes
from recfeed._loader import jax_arrays

# The core writes bfloat16 into arrays of int16.
_STORAGE = {"float32": np.float32, "float16": np.float16, "bfloat16": np.int16, "uint8": np.uint8}


@dataclass(frozen=True)
class OutputSpec:
    output: str
    dtype: str
    layout: str
    # JAX's name for the device, if one was asked for. The object itself cannot be pickled.
    jax_device: tuple[str, int | None] | None = None
    # "cuda" or "cuda:N", if batches go to a GPU.
    cuda: str | None = None
    # While a batch is uploaded, this takes the place of the hand-over to a framework.
    to_device: Callable[[Any], Any] | None = None

    @classmethod
    def checked(cls, output: Any, device: Any, dtype: Any, layout: Any) -> OutputSpec:
        spec = cls(
            validate.choice("output", output, ("numpy", "torch", "jax")),
            validate.choice("dtype", _dtype_name(dtype), _STORAGE),
            validate.choice("layout", layout, ("NCHW", "NHWC", "channels_last")),
        )
        if re.fullmatch(r"cuda(:\d{1,4})?", str(device), re.ASCII):
            if spec.output == "numpy":
                raise ConfigError(
                    f"device={device!r} conflicts with output='numpy', whose arrays are in host "
                    "memory. Use output='torch' or 'jax'."
                )
            name = jax_arrays.local_name(device) if spec.output == "jax" else str(device)
            spec, device = replace(spec, cuda=name), "cpu"
        if spec.output == "jax":
            return replace(spec, jax_device=jax_arrays.checked(device, spec.layout))
        if device is not None and str(device) != "cpu":
            raise ConfigError(
                f"device={device!r} must be 'cpu', 'cuda' or 'cuda:N'. For another device leave it "
                "out, and move each batch with `batch.to(device)`."
            )
        if spec.dtype == "bfloat16" and spec.output == "numpy":
            raise ConfigError(
                "dtype='bfloat16' conflicts with output='numpy', which has no such type. "
                "Use output='torch' or 'jax', or dtype='float16'."
            )
        if spec.output == "torch":
            _torch()
        return spec

    @cached_property
    def native_dtype(self) -> _native.Dtype:
        return _native.Dtype[self.dtype]

    @cached_property
    def interleaved(self) -> bool:
        return self.layout != "NCHW"

    @cached_property
    def storage(self) -> np.dtype[Any]:
        return np.dtype(_STORAGE[self.dtype])

    def stored_shape(self, height: int, width: int, channels: int) -> tuple[int, int, int]:
        return (height, width, channels) if self.interleaved else (channels, height, width)

    def images(self, stored: Any) -> Any:
        """Rendered images, as the user asked for them: one, a batch, a list or `Padded`."""
        if self.output == "numpy" and self.layout != "channels_last":
            return stored
        if isinstance(stored, list):
            return [None if image is None else self.images(image) for image in stored]
        if isinstance(stored, Padded):
            sizes = stored.sizes[:, [2, 0, 1]] if self.layout == "channels_last" else stored.sizes
            return Padded(self.images(stored.data), self.arrays(sizes))
        if not isinstance(stored, np.ndarray):  # a GPU's commands fill it
            filled = self._array(stored)
            return filled.movedim(-1, -3) if self.layout == "channels_last" else filled
        if self.layout == "channels_last":
            stored = np.moveaxis(stored, -1, -3)
        return self._array(stored.view(BFLOAT16) if self.dtype == "bfloat16" else stored)

    def arrays(self, tree: Any) -> Any:
        """Any other NumPy arrays, however nested."""
        if type(tree) is np.ndarray:
            return self._array(tree)
        kinds = (
            set(map(type, tree)) if type(tree) is list else None
        )  # a walk takes 20 times as long
        if kinds == {str} or (kinds == {Boxes} and self.output == "numpy"):
            return tree
        if kinds == {Boxes}:
            return [each._mapped(self._array) for each in tree]
        return trees.map_leaves(self._array, tree)

    def _array(self, leaf: Any) -> Any:
        if self.to_device:
            return self.to_device(leaf)
        if not isinstance(leaf, np.ndarray):
            return leaf
        if self.output == "jax":
            return jax_arrays.handed_over(leaf, self.jax_device)
        if leaf.dtype == BFLOAT16:
            if self.output == "numpy":
                raise RecfeedError(
                    "A sample holds bfloat16, which NumPy lacks. Use output='torch'."
                )
            return _as_tensor(leaf.view(np.int16)).view(_torch().bfloat16)
        return _as_tensor(leaf) if self.output == "torch" and leaf.dtype.kind in "biufc" else leaf


def _dtype_name(dtype: Any) -> Any:
    if isinstance(dtype, str) or dtype is None:
        return dtype
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    try:
        return np.dtype(dtype).name
    except TypeError:
        return dtype


def _torch() -> Any:
    try:
        import torch
    except ImportError as error:
        raise ConfigError(
            f"output='torch' needs PyTorch, which cannot be imported ({error}). "
            "Install it, or use output='numpy'."
        ) from error
    return torch


def _as_tensor(leaf: Any) -> Any:
    is_usable = leaf.flags.writeable and leaf.dtype.isnative and min(leaf.strides, default=0) >= 0
    return _torch().from_numpy(
        leaf if is_usable else leaf.astype(leaf.dtype.newbyteorder("="), "C")
    )
