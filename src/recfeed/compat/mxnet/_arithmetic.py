"""MXNet's rules for the values and dtypes of arithmetic, on plain NumPy arrays.

A result has its operand's dtype, and a number is first cast to that dtype. The one exception is for
bytes: where MXNet would round a result or a number to a byte, the true value is given, as float32.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]

NUMBERS = (int, float, np.number, np.bool_)
COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)
OPERATORS = (np.add, np.subtract, np.multiply, np.divide, np.remainder, np.power, *COMPARISONS)


def _is_bytes(values: Values) -> bool:
    return values.dtype.itemsize == 1


def _fractional_dtype(values: Values) -> np.dtype[Any]:
    """The dtype of a result that need not be whole, or small."""
    return np.dtype(np.float32) if _is_bytes(values) else values.dtype


def _holds(dtype: np.dtype[Any], number: Any) -> bool:
    return bool(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max)


def _with_number(values: Values, number: Any) -> tuple[Values, Values]:
    """Both operands in the dtype that the operation is done in."""
    number = number.item() if isinstance(number, np.generic) else number
    if values.dtype.kind == "b":
        values = values.astype(np.int64)
    elif _is_bytes(values) and (isinstance(number, float) or not _holds(values.dtype, number)):
        values = values.astype(np.float32)
    return values, np.array(number, values.dtype)


def _whole_quotient(left: Values, right: Values) -> Values:
    """Rounded towards zero, as in C."""
    if not right.all():
        raise ZeroDivisionError(f"An array of {left.dtype} was divided by zero.")
    return np.asarray((left - np.fmod(left, right)) // right)


def _whole_power(left: Values, right: Values) -> Values:
    result = np.power(left, right, dtype=np.float64)
    if (np.abs(result) > 2**24).any():
        raise OverflowError(
            f"A power of {left.dtype} is above 2**24, where MXNet's is not exact. "
            "Call astype('float64') first."
        )
    return np.asarray(result.astype(np.int64), left.dtype)


def binary(ufunc: np.ufunc, left: Any, right: Any, out: Values | None = None) -> Values:
    """One operand may be a number. Arrays of two dtypes, which MXNet refuses, follow NumPy."""
    dtype = (right if isinstance(left, NUMBERS) else left).dtype
    with np.errstate(all="ignore"):
        if isinstance(left, NUMBERS):
            right, left = _with_number(right, left)
        elif isinstance(right, NUMBERS):
            left, right = _with_number(left, right)
        if ufunc in COMPARISONS:
            return np.asarray(ufunc(left, right), left.dtype if dtype.kind == "b" else dtype)
        is_whole = left.dtype == right.dtype and left.dtype.kind != "f"
        if ufunc is np.divide and is_whole and _is_bytes(left):
            result = np.divide(left, right, dtype=np.float32)
        elif ufunc is np.divide and is_whole:
            result = _whole_quotient(left, right)
        elif ufunc is np.power and is_whole:
            result = _whole_power(left, right)
        elif ufunc is np.remainder:
            result = np.where(right == 0, np.zeros((), left.dtype), np.remainder(left, right))
        elif out is not None and out.dtype == left.dtype == right.dtype:
            result = ufunc(left, right, out=out)
        else:
            result = ufunc(left, right)
    if out is None or result is out:
        return np.asarray(result)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(
            f"The result is {result.dtype}, so it cannot be stored in place in an array of "
            f"{out.dtype}. Write `x = x.astype('float32')` first."
        )
    out[...] = result
    return out


def real_function(function: Callable[[Values], Values], values: Values) -> Values:
    """Such as a square root, which MXNet rounds towards zero for integers."""
    floats = values if values.dtype.kind == "f" else values.astype(np.float32)
    with np.errstate(all="ignore"):
        return np.asarray(function(floats), _fractional_dtype(values))


def rounded(values: Values) -> Values:
    """Halves go away from zero."""
    if values.dtype.kind != "f":
        return values.copy()
    fraction, whole = np.modf(values)
    return np.asarray(whole + np.trunc(2 * fraction))


def clipped(values: Values, low: Any, high: Any) -> Values:
    low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    if values.dtype.kind == "f":
        with np.errstate(over="ignore"):
            low, high = np.array([low, high], np.float32).astype(values.dtype)
    result = np.clip(values, low, high) if low <= high else np.where(values > high, high, low)
    has_fraction = low % 1 > 0 or high % 1 > 0 if _is_bytes(values) else False
    return np.asarray(result, np.float32 if has_fraction else values.dtype)


def reduced(ufunc: Any, values: Values, axes: tuple[int, ...], keepdims: bool) -> Values:
    """A sum, a product, a minimum or a maximum."""
    if ufunc in (np.minimum, np.maximum):
        return np.asarray(ufunc.reduce(values, axes, keepdims=keepdims))
    dtype = _fractional_dtype(values)
    # MXNet compensates its sums, so a long one loses nothing.
    wide = np.float64 if dtype.kind == "f" else dtype
    with np.errstate(all="ignore"):
        return np.asarray(ufunc.reduce(values, axes, wide, keepdims=keepdims), dtype)


def mean(values: Values, axes: tuple[int, ...], keepdims: bool) -> Values:
    if _fractional_dtype(values).kind == "f":
        result = values.mean(axes, np.float64, keepdims=keepdims)
        return np.asarray(result, _fractional_dtype(values))
    count = math.prod(values.shape[axis] for axis in axes)
    return binary(np.divide, reduced(np.add, values, axes, keepdims), count)


def position(function: Callable[..., Any], values: Values, axis: Any, keepdims: bool) -> Values:
    """`argmin` or `argmax`, in the array's own dtype."""
    found = function(values, axis, keepdims=keepdims)
    count = values.size if axis is None else values.shape[axis]
    is_small = values.dtype.kind in "iu" and _holds(values.dtype, count - 1)
    return np.asarray(found, values.dtype if is_small else _fractional_dtype(values))
