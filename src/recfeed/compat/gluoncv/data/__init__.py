"""Datasets, their transforms and their batching."""

from recfeed.compat import _absent
from recfeed.compat.gluoncv.data import (
    base,
    batchify,
    dataloader,
    imagenet,
    lst,
    mscoco,
    pascal_voc,
    recordio,
    sampler,
    transforms,
)
from recfeed.compat.gluoncv.data.dataloader import RandomTransformDataLoader
from recfeed.compat.gluoncv.data.imagenet.classification import ImageNet
from recfeed.compat.gluoncv.data.lst.detection import LstDetection
from recfeed.compat.gluoncv.data.mscoco.detection import COCODetection
from recfeed.compat.gluoncv.data.pascal_voc.detection import VOCDetection
from recfeed.compat.gluoncv.data.recordio.detection import RecordFileDetection

__all__ = [
    "COCODetection",
    "ImageNet",
    "LstDetection",
    "RandomTransformDataLoader",
    "RecordFileDetection",
    "VOCDetection",
    "base",
    "batchify",
    "dataloader",
    "imagenet",
    "lst",
    "mscoco",
    "pascal_voc",
    "recordio",
    "sampler",
    "transforms",
]
__getattr__ = _absent.attributes(__name__)
