"""The arrays that samples and batches are made of, whichever library they come from."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Gives an uninitialised array of a shape and a dtype.
Allocate: TypeAlias = Callable[[tuple[int, ...], DTypeLike], NDArray[Any]]
Pixels: TypeAlias = NDArray[np.uint8]

# NumPy has no bfloat16, so a tensor of it travels as its bits.
BFLOAT16 = np.dtype([("bfloat16", "<i2")])


class Padded(NamedTuple):
    """Arrays of unequal shape, padded into one array. `collate="pad"` makes these.

    Attributes:
        data: One array with a row for each sample. The sample lies in the leading corner of its
            row, and the rest is zeros, or a mask's fill. For boxes, `data` is one `rf.Boxes` with a
            row for each image, in which padding has the label -1.
        sizes: The shape of each sample, as int64 (batch, dimensions). For boxes, their count.

    Example:
        >>> images, labels = next(iter(rf.Loader(source, batch_size=4, collate="pad")))
        >>> channels, height, width = images.sizes[0]
        >>> first = images.data[0, :, :height, :width]
    """

    data: Any
    sizes: Any


def as_numpy(leaf: Any) -> Any:
    """A torch tensor or a Pillow image as an array. Anything else stays as it is."""
    if type(leaf) is np.ndarray:
        return leaf
    torch, pillow = sys.modules.get("torch"), sys.modules.get("PIL.Image")
    if torch and isinstance(leaf, torch.Tensor):
        if leaf.layout is not torch.strided or leaf.is_nested or leaf.is_quantized or leaf.is_meta:
            return leaf  # NumPy has nothing like it
        if leaf.dtype is torch.bfloat16:
            return leaf.detach().cpu().view(torch.int16).numpy().view(BFLOAT16)
        return leaf.numpy(force=True)
    return np.array(leaf) if pillow and isinstance(leaf, pillow.Image) else leaf


def as_image(value: Any) -> Pixels | None:
    """`value` as contiguous height x width x channels, if it is an 8-bit image."""
    if getattr(value, "mode", "L") not in ("L", "RGB", "RGBA") and hasattr(value, "getbands"):
        value = value.convert("RGB")  # a palette's indices, or inks, are not levels
    array = as_numpy(value)
    if not isinstance(array, np.ndarray) or array.dtype != np.uint8 or array.size == 0:
        return None
    if array.ndim == 2:
        array = array[..., None]
    return np.ascontiguousarray(array) if array.shape[2:] in ((1,), (3,), (4,)) else None


def stored_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which the core takes such stored values: uint8, uint16, int16 or float32."""
    if dtype.kind == "f" or dtype.itemsize > 2:
        return np.dtype(np.float32)
    return np.promote_types(dtype, np.uint8)


def as_pixels(value: Any, is_stored: bool) -> NDArray[Any] | None:
    """`value` as an image of levels or, for `mode="stored"`, of stored values, if it is one."""
    return _as_values(value) if is_stored else as_image(value)


def pixels_wanted(is_stored: bool) -> str:
    """What `as_pixels` accepts, for a message."""
    return f"{'a NumPy' if is_stored else 'a uint8'} array of height x width x channels"


def _as_values(value: Any) -> NDArray[Any] | None:
    """`value` as height x width x bands of a `stored_dtype`, if it is an image of any depth."""
    if getattr(value, "mode", None) == "P":
        value = value.convert("RGB")
    array = np.asarray(value) if hasattr(value, "getbands") else value
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "buif" or array.size == 0:
        return None
    if array.ndim not in (2, 3) or has_channels_first(array.shape):
        return None
    return np.require(np.atleast_3d(array), stored_dtype(array.dtype), "A")


def has_channels_first(shape: tuple[int, ...]) -> bool:
    """Whether an image of any number of channels is plainly channels x height x width."""
    is_flat = len(shape) == 3 and shape[2] > 4 and shape[0] < min(shape[1:])
    return is_flat and (shape[0] <= 4 or shape[1] == shape[2])


def size_of(image: Any) -> tuple[int, int]:
    """The height and width of an image in any usual form, or zeros for anything else."""
    if hasattr(image, "getbands"):
        return image.height, image.width
    if not isinstance(shape := getattr(image, "shape", ()), tuple) or len(shape) < 2:
        return 0, 0
    return (shape[1], shape[2]) if has_channels_first(shape) else (shape[0], shape[1])


def described(value: Any) -> str:
    """What kind of value it is, for a message."""
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"{str(value.dtype).removeprefix('torch.')} of shape {tuple(value.shape)}"
    return "None" if value is None else f"a {type(value).__name__}"
