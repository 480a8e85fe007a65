"""What the user's last step returns when that is no uint8 image, such as floats or a tensor."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import trees
from recfeed._core.arrays import BFLOAT16, Padded, as_numpy, described
from recfeed._core.user_code import UsageFault
from recfeed._loader.output import OutputSpec


class RawOutput(NamedTuple):
    """Such a result, or a batch of them."""

    value: Any

    def conformed(self, output: OutputSpec, what: str) -> RawOutput:
        """One sample's, stored in the dtype and the layout that were asked for, if any was."""

        def conform(leaf: Any) -> Any:
            array = as_numpy(leaf)
            is_numeric = isinstance(array, np.ndarray) and (
                array.dtype.kind in "biuf" or array.dtype == BFLOAT16
            )
            for option, is_given, convert in (
                ("layout", output.is_layout_given, _in_layout),
                ("dtype", output.is_dtype_given, _in_dtype),
            ):
                if is_given and (not is_numeric or (array := convert(array, leaf, output)) is None):
                    raise UsageFault(
                        "steps",
                        f"{what} returned {described(leaf)}, which cannot be delivered with "
                        f"{option}={getattr(output, option)!r}. Leave {option} out to get it as it "
                        "is, or return an image",
                    )
            return array

        is_asked = output.is_dtype_given or output.is_layout_given
        return RawOutput(trees.map_leaves(conform, self.value)) if is_asked else self

    def presented(self, output: OutputSpec) -> Any:
        """In the user's framework."""

        def present(leaf: Any) -> Any:
            return output.images(leaf) if isinstance(leaf, (np.ndarray, Padded)) else leaf

        if output.is_dtype_given or output.is_layout_given:
            return trees.map_leaves(present, self.value, whole=(Padded,))
        return output.arrays(self.value)


def is_interleaved(shape: tuple[int, ...], is_tensor: bool = False) -> bool | None:
    """Whether the channels of an image of that shape come last. None if nothing shows that."""
    first, middle, last = shape[-3:]
    if (first in (1, 3, 4)) != (last in (1, 3, 4)):
        return last in (1, 3, 4)
    if is_tensor or last in (1, 3, 4):
        return not is_tensor
    # An image of many bands still has fewer of them than it has rows or columns.
    return None if min(first, last) >= middle or first == last else last < first


def _in_layout(array: NDArray[Any], given: Any, output: OutputSpec) -> NDArray[Any] | None:
    if array.ndim < 3:
        return np.expand_dims(array, 2 if output.interleaved else 0) if array.ndim == 2 else None
    interleaved = is_interleaved(array.shape, hasattr(given, "detach"))
    if interleaved is None:
        return None
    moved = np.moveaxis(array, -1 if interleaved else -3, -1 if output.interleaved else -3)
    return np.ascontiguousarray(moved)


def _in_dtype(array: NDArray[Any], given: Any, output: OutputSpec) -> NDArray[Any] | None:
    if output.dtype == "uint8":
        return array if array.dtype == np.uint8 else None
    if array.dtype == BFLOAT16:
        array = (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    elif array.dtype == np.uint8:  # floats run from 0 to 1, as for any other image
        array = array / np.float32(255)
    if output.dtype != "bfloat16":
        return array.astype(output.storage, copy=False)
    bits = array.astype(np.float32).view(np.uint32)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16  # to the nearest, and a tie to the even
    return np.where(np.isnan(array), 0x7FC0, rounded).astype(np.uint16).view(np.int16)
