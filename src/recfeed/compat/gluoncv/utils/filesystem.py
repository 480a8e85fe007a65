"""The call with which GluonCV's scripts make their folders."""

from __future__ import annotations

import os

from recfeed.compat import _absent

__all__ = ["makedirs"]
__getattr__ = _absent.attributes(__name__)


def makedirs(path: str | os.PathLike[str]) -> None:
    """Make the folder and its parents, unless it is there."""
    os.makedirs(path, exist_ok=True)
