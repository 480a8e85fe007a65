"""ImageNet, as a folder for each split."""

from __future__ import annotations

import os

from recfeed._core import validate
from recfeed.compat import _absent
from recfeed.compat.gluoncv.data.base import _Path, _Transform
from recfeed.compat.mxnet.gluon.data.vision import ImageFolderDataset

__all__ = ["ImageNet"]
__getattr__ = _absent.attributes(__name__)


class ImageNet(ImageFolderDataset):
    """The folders of classes in `root/train`, or in `root/val`."""

    def __init__(
        self,
        root: _Path = "~/.mxnet/datasets/imagenet",
        train: bool = True,
        transform: _Transform = None,
    ) -> None:
        split = "train" if validate.flag("train", train) else "val"
        super().__init__(os.path.join(validate.path("root", root), split), transform=transform)
