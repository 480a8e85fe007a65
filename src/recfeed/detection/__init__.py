"""What detectors need besides a network: SSD's anchors and targets, mAP, and COCO's results.

Every array argument may be a NumPy array, a torch tensor on any device, or anything with
`asnumpy()`. Results are NumPy arrays. An argument that does not fit raises `rf.ConfigError`.
"""

from recfeed.detection._anchors import ssd_anchors, ssd_feature_maps
from recfeed.detection._coco_results import coco_results
from recfeed.detection._detections import decode_ssd, nms
from recfeed.detection._mean_ap import VOCMeanAP
from recfeed.detection._targets import SSDTargets

__all__ = [
    "SSDTargets",
    "VOCMeanAP",
    "coco_results",
    "decode_ssd",
    "nms",
    "ssd_anchors",
    "ssd_feature_maps",
]
