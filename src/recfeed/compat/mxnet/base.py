"""`except MXNetError` catches whatever recfeed raises."""

from recfeed._core.errors import RecfeedError as MXNetError
from recfeed.compat import _absent

__all__ = ["MXNetError"]
__getattr__ = _absent.attributes(__name__)
