"""ImageNet's folders."""

from recfeed.compat import _absent
from recfeed.compat.gluoncv.data.imagenet import classification

__all__ = ["classification"]
__getattr__ = _absent.attributes(__name__)
