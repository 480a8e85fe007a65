"""Box arithmetic, metrics, seeding and the helpers that scripts start with."""

from recfeed.compat import _absent
from recfeed.compat.gluoncv.utils import bbox, filesystem, metrics, random, version
from recfeed.compat.gluoncv.utils.bbox import bbox_iou
from recfeed.compat.gluoncv.utils.filesystem import makedirs
from recfeed.compat.gluoncv.utils.version import check_version

__all__ = [
    "bbox",
    "bbox_iou",
    "check_version",
    "filesystem",
    "makedirs",
    "metrics",
    "random",
    "version",
]
__getattr__ = _absent.attributes(__name__)
