"""Transforms of images and of their boxes."""

from recfeed.compat import _absent
from recfeed.compat.gluoncv.data.transforms import bbox, block, experimental, image, presets
from recfeed.compat.gluoncv.data.transforms.block import RandomCrop

__all__ = ["RandomCrop", "bbox", "block", "experimental", "image", "presets"]
__getattr__ = _absent.attributes(__name__)
