"""The check with which GluonCV's scripts begin."""

from __future__ import annotations

import re

from recfeed._core.errors import warn
from recfeed.compat import _absent
from recfeed.compat.mxnet.gluon.data.sampler import _require

__all__ = ["check_version"]
__getattr__ = _absent.attributes(__name__)

_VERSION = "0.10.5"  # whose behaviour this package has


def check_version(min_version: str, warning_only: bool = False) -> None:
    """Raise an `AssertionError`, or only warn, if a later GluonCV is asked for."""
    ours, wanted = (list(map(int, re.findall(r"\d+", str(v))[:3])) for v in (_VERSION, min_version))
    _require(bool(wanted), f"min_version={min_version!r} is not a version, such as '0.6.0'.")
    message = f"The script asks for GluonCV {min_version}, and recfeed has the data of {_VERSION}."
    if ours < wanted and warning_only:
        warn(message, UserWarning)
    else:
        _require(ours >= wanted, f"{message} Pass warning_only=True to try it.")
