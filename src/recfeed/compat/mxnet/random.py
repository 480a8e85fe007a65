"""Seeds the random transforms."""

from __future__ import annotations

from typing import Any

from recfeed._core import validate
from recfeed.compat import _absent
from recfeed.compat.mxnet import _chance
from recfeed.compat.mxnet.context import _require_host

__all__ = ["seed"]
__getattr__ = _absent.attributes(__name__)


def seed(seed_state: int, ctx: Any = "all") -> None:
    """Make transforms, and the loaders made from now on, repeatable. Shuffling follows NumPy."""
    _require_host(None if ctx == "all" else ctx)
    _chance.seed(validate.integer("seed_state", seed_state) % 2**64)
