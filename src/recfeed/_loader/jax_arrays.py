"""The hand-over of arrays to JAX."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.arrays import BFLOAT16
from recfeed._core.errors import ConfigError, RecfeedError


def checked(device: Any, layout: str) -> tuple[str, int | None] | None:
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


def local_name(device: Any) -> str:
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


def handed_over(array: NDArray[Any], device: tuple[str, int | None] | None) -> Any:
    if device is None:
        return put(array, None)
    platform, number = device
    devices = _jax().local_devices(backend=platform)
    return put(array, next(each for each in devices if number in (None, each.id)))


def put(array: NDArray[Any], device: Any) -> Any:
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
