"""`mx.nd.random`: noise for augmentation. It follows `mx.random.seed`, as the transforms do."""

from __future__ import annotations

from typing import Any

import numpy as np

from recfeed.compat import _absent
from recfeed.compat.mxnet import _chance
from recfeed.compat.mxnet._array import NDArray, wrap
from recfeed.compat.mxnet.context import Context, _require_host

__all__ = ["normal", "uniform"]
__getattr__ = _absent.attributes(__name__)


def _drawn(name: str, first: float, second: float, shape: Any, dtype: Any, ctx: Any) -> NDArray:
    _require_host(ctx)
    draw = getattr(np.random.default_rng(_chance.key()), name)
    return wrap(draw(float(first), float(second), shape or 1).astype(dtype or np.float32))


def uniform(
    low: float = 0, high: float = 1, shape: Any = 1, dtype: Any = None, ctx: Context | None = None
) -> NDArray:
    return _drawn("uniform", low, high, shape, dtype, ctx)


def normal(
    loc: float = 0, scale: float = 1, shape: Any = 1, dtype: Any = None, ctx: Context | None = None
) -> NDArray:
    return _drawn("normal", loc, scale, shape, dtype, ctx)
