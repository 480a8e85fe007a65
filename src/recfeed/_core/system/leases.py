"""Arrays that say when their memory is free again."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class _Lease:
    """The base of every view, slice and tensor of a leased array. Each has its own `__del__`."""

    __slots__ = ("__array_struct__", "__del__")
    __array_struct__: Any
    __del__: Callable[[], Any]


def leased(
    memory: memoryview, shape: tuple[int, ...], dtype: DTypeLike, release: Callable[[], Any]
) -> NDArray[Any]:
    """An array over `memory`. `release()` is called when nothing refers to that array any more.

    In the user's process it must run no Python code. A signal that came during a long native call,
    as in `images = images / 255`, would be handled in there, and Python drops what is raised in a
    finalizer, even Ctrl-C.
    """
    lease = _Lease()
    lease.__del__ = release
    lease.__array_struct__ = np.frombuffer(memory, np.uint8).__array_struct__
    return np.frombuffer(np.asarray(lease).data, dtype, math.prod(shape)).reshape(shape)
