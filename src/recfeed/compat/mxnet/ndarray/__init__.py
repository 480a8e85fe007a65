"""`mx.nd`: the functions that data scripts use. Most are methods of `NDArray` too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from recfeed.compat import _absent
from recfeed.compat.mxnet._arithmetic import NUMBERS
from recfeed.compat.mxnet._array import NDArray, combine, wrap
from recfeed.compat.mxnet.context import Context, _require_host
from recfeed.compat.mxnet.ndarray import image, random

__all__ = [
    "NDArray",
    "abs",
    "arange",
    "argmax",
    "argmin",
    "array",
    "cast",
    "clip",
    "concat",
    "concatenate",
    "dot",
    "empty",
    "expand_dims",
    "flip",
    "floor",
    "full",
    "image",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "one_hot",
    "ones",
    "ones_like",
    "random",
    "repeat",
    "reshape",
    "round",
    "slice_axis",
    "split",
    "sqrt",
    "squeeze",
    "stack",
    "sum",
    "swapaxes",
    "tile",
    "transpose",
    "waitall",
    "where",
    "zeros",
    "zeros_like",
]
__getattr__ = _absent.attributes(__name__)

_wrap = wrap


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy. It is float32 unless `dtype` is given or the source is an `NDArray`."""
    _require_host(ctx)
    if dtype is None and not isinstance(source_array, NDArray):
        dtype = np.float32
    return wrap(np.array(source_array, dtype, order="C"))


def zeros(shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    _require_host(ctx)
    return wrap(np.zeros(shape, np.float32 if dtype is None else dtype))


def empty(shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    return zeros(shape, ctx, dtype)


def full(shape: Any, val: float, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    result = zeros(shape, ctx, dtype)
    result[...] = val
    return result


def ones(shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    return full(shape, 1, ctx, dtype)


def zeros_like(data: Any) -> NDArray:
    return wrap(np.zeros_like(data))


def ones_like(data: Any) -> NDArray:
    return wrap(np.ones_like(data))


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    *,
    ctx: Context | None = None,
    dtype: Any = None,
) -> NDArray:
    first, end = (0, start) if stop is None else (start, stop)
    return array(np.arange(first, end, step).repeat(repeat), ctx, dtype)


def stack(*data: Any, axis: int = 0) -> NDArray:
    return wrap(np.stack(data, axis))


def concat(*data: Any, dim: int = 1) -> NDArray:
    return concatenate(data, dim)


def concatenate(arrays: Sequence[Any], axis: int = 0) -> NDArray:
    return wrap(np.concatenate(arrays, axis))


def cast(data: Any, dtype: Any) -> NDArray:
    return wrap(data).astype(dtype)


def reshape(data: Any, shape: Any, reverse: bool = False) -> NDArray:
    """A copy, where the method gives a view."""
    return wrap(data).reshape(shape, reverse=reverse).copy()


def dot(lhs: Any, rhs: Any) -> NDArray:
    """Sum over the last axis of `lhs` and the first of `rhs`."""
    return wrap(np.atleast_1d(np.tensordot(lhs, rhs, 1)))


def where(condition: Any, x: Any, y: Any) -> NDArray:
    """A condition with one axis chooses whole rows."""
    rows = (-1,) + (1,) * (np.ndim(x) - 1)
    return wrap(
        np.where(np.reshape(condition, rows) if np.ndim(condition) == 1 else condition, x, y)
    )


def _extreme(ufunc: np.ufunc, lhs: Any, rhs: Any) -> Any:
    are_numbers = isinstance(lhs, NUMBERS) and isinstance(rhs, NUMBERS)
    return ufunc(lhs, rhs).item() if are_numbers else combine(ufunc, lhs, rhs)


def maximum(lhs: Any, rhs: Any) -> Any:
    return _extreme(np.maximum, lhs, rhs)


def minimum(lhs: Any, rhs: Any) -> Any:
    return _extreme(np.minimum, lhs, rhs)


def one_hot(indices: Any, *arguments: Any, **keywords: Any) -> NDArray:
    return wrap(indices).one_hot(*arguments, **keywords)


def waitall() -> None:
    """There is nothing to wait for."""


def _function(name: str) -> Callable[..., Any]:
    """The method of that name, as a function."""
    method = getattr(NDArray, name)

    def function(data: Any, *arguments: Any, **keywords: Any) -> Any:
        return method(data if isinstance(data, NDArray) else wrap(data), *arguments, **keywords)

    function.__name__ = function.__qualname__ = name  # which also lets it be pickled
    function.__doc__ = method.__doc__
    return function


abs = _function("abs")
argmax = _function("argmax")
argmin = _function("argmin")
clip = _function("clip")
expand_dims = _function("expand_dims")
flip = _function("flip")
floor = _function("floor")
max = _function("max")
mean = _function("mean")
min = _function("min")
repeat = _function("repeat")
round = _function("round")
slice_axis = _function("slice_axis")
split = _function("split")
sqrt = _function("sqrt")
squeeze = _function("squeeze")
sum = _function("sum")
swapaxes = _function("swapaxes")
tile = _function("tile")
transpose = _function("transpose")
