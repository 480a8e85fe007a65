"""`mx.gluon`, of which recfeed has the data half."""

from recfeed.compat import _absent
from recfeed.compat.mxnet.gluon import contrib, data, utils

__all__ = ["contrib", "data", "utils"]
__getattr__ = _absent.attributes(__name__)
