"""The dtype and layout of a loader's images, and their hand-over to a framework with no copy."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, trees, validate
from recfeed._core.arrays import BFLOAT16, Padded
from recfeed._core.errors import ConfigError, RecfeedError
from recfeed._core.targets import Boxes

# The core writes bfloat16 into arrays of int16.
_STORAGE = {"float32": np.float32, "float16": np.float16, "bfloat16": np.int16, "uint8": np.uint8}
_LAYOUTS = ("NCHW", "NHWC", "channels_last")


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
    # What was asked for holds even for a last step's own floats or tensors. A default does not.
    is_dtype_given: bool = False
    is_layout_given: bool = False

    @classmethod
    def checked(cls, output: Any, device: Any, dtype: Any, layout: Any) -> OutputSpec:
        spec = cls(
            validate.choice("output", output, ("numpy", "torch", "jax")),
            validate.choice("dtype", "float32" if dtype is None else _dtype_name(dtype), _STORAGE),
            validate.choice("layout", "NCHW" if layout is None else layout, _LAYOUTS),
            is_dtype_given=dtype is not None,
            is_layout_given=layout is not None,
        )
        if re.fullmatch(r"cuda(:\d{1,4})?", str(device), re.ASCII):
            if spec.output == "numpy":
                raise ConfigError(
                    f"device={device!r} conflicts with output='numpy', whose arrays are in host "
                    "memory. Use output='torch' or 'jax'."
                )
            name = _jax_local_name(device) if spec.output == "jax" else str(device)
            spec, device = replace(spec, cuda=name), "cpu"
        if spec.output == "jax":
            return replace(spec, jax_device=_jax_device(device, spec.layout))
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
            return _to_jax(leaf, self.jax_device)
        if leaf.dtype == BFLOAT16:
            if self.output == "numpy":
                raise RecfeedError(
                    "A sample holds bfloat16, which NumPy lacks. Use output='torch'."
                )
            return _as_tensor(leaf.view(np.int16)).view(_torch().bfloat16)
        return _as_tensor(leaf) if self.output == "torch" and leaf.dtype.kind in "biufc" else leaf


def _dtype_name(dtype: Any) -> Any:
    if isinstance(dtype, str):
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


def _jax_device(device: Any, layout: str) -> tuple[str, int | None] | None:
    """The platform and the number of `device`. No backend is started, so ranks can join later."""
    jax = _jax()
    if layout == "channels_last":
        raise ConfigError(
            "layout='channels_last' conflicts with output='jax', whose arrays have no strides. "
            "Use layout='NHWC'."
        )
    if isinstance(device, jax.Device):
        _require_local(device)
        return device.platform, device.id
    if device is not None and str(device) != "cpu":
        raise ConfigError(f"device={device!r} must be 'cpu', 'cuda' or one of jax.local_devices().")
    return None if device is None else ("cpu", None)


def _jax_local_name(device: Any) -> str:
    """As cuda:N, where N counts this process's GPUs. JAX's own names count those of all."""
    jax = _jax()
    if not isinstance(device, jax.Device):
        return str(device)
    _require_local(device)
    return f"cuda:{jax.local_devices(backend='cuda').index(device)}"


def _require_local(device: Any) -> None:
    if device.process_index != _jax().process_index():
        raise ConfigError(
            f"device={device} belongs to another process. Take one of jax.local_devices()."
        )


def _to_jax(array: NDArray[Any], device: tuple[str, int | None] | None) -> Any:
    if device is None:
        return jax_put(array, None)
    platform, number = device
    devices = _jax().local_devices(backend=platform)
    return jax_put(array, next(each for each in devices if number in (None, each.id)))


def jax_put(array: NDArray[Any], device: Any) -> Any:
    """On the CPU JAX shares an aligned array, and keeps it alive for as long as it needs it."""
    jax = _jax()
    if array.dtype == BFLOAT16:
        array = array.view(jax.numpy.bfloat16)
    elif array.dtype.kind not in "biufc":
        return array
    elif array.dtype.kind in "iu" and array.dtype.itemsize == 8:
        array = _narrowed(array, jax.dtypes.canonicalize_dtype(array.dtype.newbyteorder("=")))
    elif not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return jax.device_put(array, device)


def _narrowed(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """JAX would wrap a number that does not fit, and say nothing."""
    narrow = array.astype(dtype, copy=False)
    if narrow is not array and (lost := array[narrow != array]).size:
        raise RecfeedError(
            f"A batch holds the number {lost[0]}, which JAX's {np.dtype(dtype)} cannot. Call "
            "jax.config.update('jax_enable_x64', True), or use output='numpy'."
        )
    return narrow


def _jax() -> Any:
    try:
        import jax
    except ImportError as error:
        raise ConfigError(
            f"output='jax' needs JAX, which cannot be imported ({error}). "
            "Install it, or use output='numpy'."
        ) from error
    return jax
