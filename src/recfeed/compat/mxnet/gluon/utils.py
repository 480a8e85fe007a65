"""`mx.gluon.utils`: dividing a batch among contexts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._core.errors import ConfigError
from recfeed.compat import _absent
from recfeed.compat.mxnet._array import NDArray, wrap
from recfeed.compat.mxnet.context import Context

__all__ = ["split_and_load", "split_data"]
__getattr__ = _absent.attributes(__name__)


def split_data(
    data: Any, num_slice: int, batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """`num_slice` parts, the longer ones first. They are views along axis 0, and else copies."""
    size = data.shape[batch_axis]
    if size % validate.integer("num_slice", num_slice, 1) and even_split:
        raise ConfigError(
            f"A batch of shape {data.shape} cannot be split evenly into {num_slice} parts along "
            f"axis {batch_axis}. Make the batch size a multiple of {num_slice}, or pass "
            "even_split=False."
        )
    parts = np.array_split(data, num_slice, batch_axis)
    return [wrap(part.copy() if batch_axis else part) for part in parts]


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """A part of the batch for each context. Anything but an `NDArray` becomes float32."""
    if not isinstance(data, NDArray):
        data = wrap(np.array(data, np.float32))
    is_whole = len(ctx_list) == 1
    parts = [data] if is_whole else split_data(data, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(context) for part, context in zip(parts, ctx_list, strict=True)]
