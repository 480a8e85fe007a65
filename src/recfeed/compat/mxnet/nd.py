"""The short name of `ndarray`."""

from recfeed.compat import _absent
from recfeed.compat.mxnet.ndarray import *  # noqa: F403
from recfeed.compat.mxnet.ndarray import __all__ as __all__

__getattr__ = _absent.attributes(__name__)
