"""Pascal VOC's and COCO's metrics."""

from recfeed.compat import _absent
from recfeed.compat.gluoncv.utils.metrics import coco_detection, voc_detection
from recfeed.compat.gluoncv.utils.metrics.coco_detection import COCODetectionMetric
from recfeed.compat.gluoncv.utils.metrics.voc_detection import VOC07MApMetric, VOCMApMetric

__all__ = [
    "COCODetectionMetric",
    "VOC07MApMetric",
    "VOCMApMetric",
    "coco_detection",
    "voc_detection",
]
__getattr__ = _absent.attributes(__name__)
