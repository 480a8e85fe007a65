"""Seeds every generator that the data code draws from."""

from __future__ import annotations

import random

import numpy as np

from recfeed._core import validate
from recfeed.compat import _absent, mxnet

__all__ = ["seed"]
__getattr__ = _absent.attributes(__name__)


def seed(a: int | None = None) -> None:
    """Python's, NumPy's and `mx.random`. None takes a seed from the system."""
    value = random.SystemRandom().getrandbits(32) if a is None else a
    value = validate.integer("a", value, 0, 2**32 - 1)
    random.seed(value)
    np.random.seed(value)
    mxnet.random.seed(value)
