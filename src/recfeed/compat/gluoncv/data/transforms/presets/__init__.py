"""The whole transforms of GluonCV's models."""

from recfeed.compat import _absent
from recfeed.compat.gluoncv.data.transforms.presets import rcnn, ssd, yolo

__all__ = ["rcnn", "ssd", "yolo"]
__getattr__ = _absent.attributes(__name__)
