"""What an SSD needs besides its network: anchors, targets, decoding and mAP. See docs/ssd.md."""

from recfeed.detection._anchors import ssd_anchors, ssd_feature_maps
from recfeed.detection._detections import decode_ssd, nms
from recfeed.detection._mean_ap import VOCMeanAP
from recfeed.detection._targets import SSDTargets

__all__ = ["SSDTargets", "VOCMeanAP", "decode_ssd", "nms", "ssd_anchors", "ssd_feature_maps"]
