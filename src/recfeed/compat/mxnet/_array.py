"""MXNet's `NDArray`, as a subclass of NumPy's array, so that torch takes one with no copy."""

# The methods have MXNet's signatures, which are not NumPy's.
# mypy: disable-error-code="override, assignment, misc"

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import dropwhile
from typing import Any

import numpy as np

from recfeed._core import _native
from recfeed.compat.mxnet import _arithmetic, _shapes
from recfeed.compat.mxnet._arithmetic import COMPARISONS, NUMBERS, OPERATORS, Values
from recfeed.compat.mxnet.context import Context, _require_host, cpu

_Operator = Callable[["NDArray", Any], "NDArray"]
_POOL, _POOLED_BYTES = _native.BufferPool(2), 8 << 20
_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)


def wrap(values: Any) -> NDArray:
    """An `NDArray` on the same memory. Values that are not contiguous are copied."""
    return np.asarray(values, order="C").view(NDArray)


def _result(values: Any, is_mask: bool = False) -> NDArray:
    """Where NumPy gives one number, MXNet gives an array of shape (1,)."""
    result = wrap(values if values.ndim else np.asarray(values)[None])
    result._is_mask = is_mask
    return result


def _is_mask(value: Any) -> bool:
    return getattr(value, "_is_mask", False)


def _is_truth(value: Any) -> bool:
    return _is_mask(value) or np.asarray(value).dtype.kind == "b"


def _plain(value: Any) -> Any:
    """The same, with NumPy's view of each `NDArray` in it."""
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if isinstance(value, NDArray) else value


def _operand(value: Any) -> Any:
    if type(value) is np.ndarray and not value.ndim:
        return value[()]
    return value if isinstance(value, NUMBERS) else np.asarray(value)


def _is_operand(value: Any) -> bool:
    return isinstance(value, (*NUMBERS, np.ndarray, list, tuple))


def combine(ufunc: np.ufunc, left: Any, right: Any) -> NDArray:
    """Arithmetic or a comparison, between two arrays or an array and a number."""
    is_mask = ufunc in COMPARISONS or (ufunc is np.multiply and _is_mask(left) and _is_mask(right))
    return _result(_arithmetic.binary(ufunc, _operand(left), _operand(right)), is_mask)


def _forward(ufunc: np.ufunc) -> _Operator:
    return lambda self, other: combine(ufunc, self, other) if _is_operand(other) else NotImplemented


def _operators(ufunc: np.ufunc) -> tuple[_Operator, _Operator, _Operator]:
    """The methods for `array + other`, `other + array` and `array += other`, or the like."""

    def reflected(self: NDArray, other: Any) -> Any:
        return combine(ufunc, other, self) if _is_operand(other) else NotImplemented

    def in_place(self: NDArray, other: Any) -> NDArray:
        values, operand = np.asarray(self), _operand(other)
        if isinstance(operand, float) and operand.is_integer():  # bytes can take that as it is
            operand = int(operand)
        _arithmetic.binary(ufunc, values, operand, out=values)
        self._is_mask = self._is_mask and ufunc is np.multiply and _is_mask(other)
        return self

    return _forward(ufunc), reflected, in_place


def _reduction(ufunc: np.ufunc) -> Callable[..., NDArray]:
    def reduce(
        self: NDArray, axis: Any = None, keepdims: bool = False, exclude: bool = False
    ) -> NDArray:
        axes = _shapes.reduced_axes(self.ndim, axis, exclude)
        return _result(_arithmetic.reduced(ufunc, np.asarray(self), axes, bool(keepdims)))

    return reduce


def _index(part: Any) -> Any:
    """One axis of a key. Floats are positions, except that the result of a comparison selects."""
    if not isinstance(part, (np.ndarray, list, tuple)):
        return int(part) if isinstance(part, bool) else part
    values = np.asarray(part)
    if _is_mask(part) and np.array_equal(selected := values.astype(bool), values):
        return selected
    return values.astype(np.intp) if values.dtype.kind == "f" else values


def _is_positions(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype.kind != "b"


def _key(key: Any) -> Any:
    """With an ellipsis, NumPy gives a view even of one element."""
    parts = tuple(map(_index, key)) if isinstance(key, tuple) else (_index(key),)
    if any(part is None for part in dropwhile(lambda part: not _is_positions(part), parts)):
        raise IndexError(
            "An index cannot have None after a list of positions, since MXNet and NumPy put "
            "the new axis in different places. Index first, and then call expand_dims."
        )
    return parts if any(part is ... for part in parts) else (*parts, ...)


class NDArray(np.ndarray[Any, Any]):
    """An array whose methods and operators give MXNet's values, shapes and dtypes.

    As in MXNet, its memory is always contiguous. An index gives a view if the part is contiguous
    too, and so does `reshape`; all else gives a copy. Methods that MXNet lacks, such as `tolist`,
    are NumPy's, and NumPy's functions see a plain array.
    """

    # A comparison gives 0s and 1s in its operand's dtype. This tells them from positions.
    _is_mask = False

    def __array_finalize__(self, parent: Any) -> None:
        """NumPy's own ways to rearrange a comparison, such as `ravel`, leave it one."""
        if _is_mask(parent) and parent.dtype == self.dtype:
            self._is_mask = True

    # Conversions.

    def asnumpy(self) -> Values:
        """A copy, as a plain NumPy array."""
        if self.nbytes < _POOLED_BYTES or self.dtype.hasobject:
            return np.array(self, order="C")
        # Fresh pages for each batch would take longer than copying it does.
        copy: Values = np.ndarray(self.shape, self.dtype, _POOL.lease(self.nbytes))
        copy[...] = np.asarray(self)
        return copy

    def asscalar(self) -> Any:
        if self.size != 1:
            raise ValueError(f"An array of shape {self.shape} is not a scalar.")
        return np.asarray(self).reshape(())[()]

    def astype(self, dtype: Any, copy: bool = True) -> NDArray:
        if not copy and self.dtype == dtype:
            return self
        return wrap(np.asarray(self).astype(dtype))

    def copy(self, order: Any = "C") -> NDArray:
        return self._moved(np.asarray(self))

    def copyto(self, other: Any) -> Any:
        if isinstance(other, np.ndarray):
            other[...] = self
            return other
        _require_host(other)
        return self.copy()

    @property
    def context(self) -> Context:
        return cpu()

    ctx = context

    def as_in_context(self, context: Context) -> NDArray:
        return self if context in (None, self.context) else self.copyto(context)

    as_in_ctx = as_in_context

    def wait_to_read(self) -> None:
        """There is nothing to wait for."""

    def __bool__(self) -> bool:
        return bool(self.size and np.asarray(self))

    def __int__(self) -> int:
        return int(self.asscalar())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __index__(self) -> int:
        return operator.index(self.asscalar() if self.shape == (1,) else np.asarray(self))

    def __format__(self, spec: str) -> str:
        return format(self.asscalar(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        return f"\n{np.asarray(self)}\n<NDArray {'x'.join(map(str, self.shape))} @{self.context}>"

    __str__ = __repr__
    __hash__ = object.__hash__

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Only a plain array reaches another process through shared memory.
        return wrap, (np.asarray(self),), {"_is_mask": True} if self._is_mask else None

    def __setstate__(self, state: dict[str, bool]) -> None:
        vars(self).update(state)

    # Indexing and shapes.

    def __getitem__(self, key: Any) -> NDArray:
        return _result(np.asarray(self)[_key(key)], self._is_mask)

    def __setitem__(self, key: Any, value: Any) -> None:
        np.asarray(self)[_key(key)] = value

    def _moved(self, values: Values, inplace: bool = False) -> NDArray:
        """This array's own values in another arrangement, copied unless `inplace`."""
        is_copied = not inplace and np.may_share_memory(values, np.asarray(self))
        return _result(values.copy() if is_copied else values, self._is_mask)

    def reshape(self, *sides: Any, shape: Any = None, reverse: bool = False) -> NDArray:
        """A view. 0 keeps a side, -1 infers one, -2 keeps the rest, -3 joins two, -4 splits one."""
        codes = _shapes.integers(sides if shape is None else shape)
        new = _shapes.reshaped(self.shape, codes, reverse)
        return self._moved(np.asarray(self).reshape(new), inplace=True)

    def flatten(self, inplace: bool = False) -> NDArray:
        """Keep the first axis, and join the others."""
        return self._moved(np.asarray(self).reshape(len(self), self[:1].size), inplace)

    def expand_dims(self, axis: int, inplace: bool = False) -> NDArray:
        return self._moved(np.expand_dims(self, axis), inplace)

    def squeeze(self, axis: Any = None, inplace: bool = False) -> NDArray:
        return self._moved(np.squeeze(self, axis), inplace)

    def transpose(self, *order: Any, axes: Any = None) -> NDArray:
        given = axes if axes is not None else order[0] if len(order) == 1 else order
        chosen = None if given is None else _shapes.integers(given)
        return self._moved(np.asarray(self).transpose(chosen or None))

    @property
    def T(self) -> NDArray:  # noqa: N802
        return self if self.ndim < 2 else self.transpose()

    def swapaxes(self, dim1: int = 0, dim2: int = 0) -> NDArray:
        return self._moved(np.swapaxes(self, dim1, dim2))

    def flip(self, axis: Any) -> NDArray:
        return self._moved(np.flip(self, axis))

    def slice_axis(self, axis: int, begin: int | None, end: int | None) -> NDArray:
        """A copy of `begin:end` along one axis."""
        key = [slice(None)] * self.ndim
        key[axis] = slice(begin, end)
        return self._moved(np.asarray(self)[tuple(key)])

    def split(self, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Any:
        """A list of equal parts, or the one part itself."""
        parts = np.split(self, operator.index(num_outputs), axis)
        copies = [wrap((part.squeeze(axis) if squeeze_axis else part).copy()) for part in parts]
        return copies if num_outputs > 1 else copies[0]

    def take(self, indices: Any, axis: int = 0, mode: Any = "clip") -> NDArray:
        return self._moved(np.take(self, np.asarray(indices).astype(np.intp), axis, mode=mode))

    def repeat(self, repeats: Any, axis: int | None = None) -> NDArray:
        return self._moved(np.repeat(self, repeats, axis))

    def tile(self, reps: Any) -> NDArray:
        return self._moved(np.tile(self, reps))

    def one_hot(
        self, depth: int, on_value: float = 1.0, off_value: float = 0.0, dtype: Any = "float32"
    ) -> NDArray:
        """A class outside 0 to `depth - 1` gives a row of `off_value`."""
        is_on = np.asarray(self).astype(np.int64)[..., None] == np.arange(depth)
        return _result(np.where(is_on, np.array(on_value, dtype), np.array(off_value, dtype)))

    # Arithmetic.

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(np.power)[:2]
    __ipow__ = __pow__  # MXNet makes a new array
    __eq__, __ne__ = _forward(np.equal), _forward(np.not_equal)
    __lt__, __le__ = _forward(np.less), _forward(np.less_equal)
    __gt__, __ge__ = _forward(np.greater), _forward(np.greater_equal)

    sum, prod = _reduction(np.add), _reduction(np.multiply)
    min, max = _reduction(np.minimum), _reduction(np.maximum)

    def mean(self, axis: Any = None, keepdims: bool = False, exclude: bool = False) -> NDArray:
        axes = _shapes.reduced_axes(self.ndim, axis, exclude)
        return _result(_arithmetic.mean(np.asarray(self), axes, bool(keepdims)))

    def argmax(self, axis: int | None = None, keepdims: bool = False) -> NDArray:
        return _result(_arithmetic.position(np.argmax, np.asarray(self), axis, keepdims))

    def argmin(self, axis: int | None = None, keepdims: bool = False) -> NDArray:
        return _result(_arithmetic.position(np.argmin, np.asarray(self), axis, keepdims))

    def sort(self, axis: int | None = -1, is_ascend: bool = True) -> NDArray:
        """A sorted copy."""
        ascending = np.sort(self, axis)
        return _result(ascending if is_ascend else np.flip(ascending, axis))

    def argsort(
        self, axis: int | None = -1, is_ascend: bool = True, dtype: Any = "float32"
    ) -> NDArray:
        """Equal values stay in their order."""
        values = np.asarray(self)
        keys = values if is_ascend else -values if values.dtype.kind == "f" else ~values
        return _result(np.argsort(keys, axis, kind="stable").astype(dtype))

    def clip(self, a_min: Any, a_max: Any) -> NDArray:
        return _result(_arithmetic.clipped(np.asarray(self), a_min, a_max))

    def round(self) -> NDArray:
        """Halves go away from zero."""
        return _result(_arithmetic.rounded(np.asarray(self)))

    def floor(self) -> NDArray:
        return np.floor(self) if self.dtype.kind == "f" else self.copy()  # type: ignore[return-value]

    def abs(self) -> NDArray:
        return np.abs(self)  # type: ignore[return-value]

    def sqrt(self) -> NDArray:
        return _result(_arithmetic.real_function(np.sqrt, np.asarray(self)))

    # NumPy's own code relies on NumPy's methods, so it is given plain arrays.

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        keywords = {name: _plain(value) for name, value in keywords.items()}
        return super().__array_function__(function, types, _plain(arguments), keywords)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        is_call, out = method == "__call__", keywords.get("out")
        if is_call and ufunc in OPERATORS and not keywords and not np.ndim(inputs[0]):
            return combine(ufunc, *inputs)  # `np.sqrt(2) * array` comes this way
        if is_call and ufunc in _BITWISE and all(map(_is_truth, inputs)):
            return self._logic(ufunc, inputs, out)
        keywords = {name: _plain(value) for name, value in keywords.items()}
        result = getattr(ufunc, method)(*_plain(inputs), **keywords)
        if isinstance(out, tuple) and len(out) == 1:
            return out[0]
        return wrap(result) if is_call and type(result) is np.ndarray else result

    def _logic(self, ufunc: np.ufunc, inputs: Any, out: Any) -> Any:
        """`&`, `|`, `^` and `~` of comparisons, which MXNet lacks."""
        truth = ufunc(*(np.asarray(value, bool) for value in inputs))
        if out is None:
            return _result(truth.astype(self.dtype), is_mask=True)
        out[0][...] = truth
        return out[0]
