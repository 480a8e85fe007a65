"""YOLOv3's transforms. Without a network to make targets from, they are the SSD's."""

from __future__ import annotations

from typing import Any

from recfeed._core import validate
from recfeed.compat import _absent
from recfeed.compat.gluoncv._networks import refuse_network
from recfeed.compat.gluoncv._pairs import MEAN, STD
from recfeed.compat.gluoncv.data.transforms.presets import _inference, ssd

__all__ = ["YOLO3DefaultTrainTransform", "YOLO3DefaultValTransform", "load_test", "transform_test"]
__getattr__ = _absent.attributes(__name__)


class YOLO3DefaultValTransform(ssd.SSDDefaultValTransform):
    """Stretch to `width` x `height` and normalise. The label is float32, in the new pixels."""


class YOLO3DefaultTrainTransform(ssd.SSDDefaultTrainTransform):
    """Random colours, canvas, crop, filter and flip, and then normalising. Gives `(image, label)`.

    Args:
        net: must be None.
        mixup: says that the label's last column holds weights. Every column is kept either way.
    """

    def __init__(
        self,
        width: int,
        height: int,
        net: None = None,
        mean: Any = MEAN,
        std: Any = STD,
        mixup: bool = False,
    ) -> None:
        refuse_network(type(self).__name__, net, "YOLO")
        validate.flag("mixup", mixup)
        super().__init__(width, height, None, mean, std)


def transform_test(
    imgs: Any,
    short: int = 416,
    max_size: int = 1024,
    stride: int = 1,
    mean: Any = MEAN,
    std: Any = STD,
) -> tuple[Any, Any]:
    """As the SSD's, with both sides rounded to a multiple of `stride`."""
    return _inference.inputs(imgs, short, max_size, mean, std, stride)


def load_test(
    filenames: Any,
    short: int = 416,
    max_size: int = 1024,
    stride: int = 1,
    mean: Any = MEAN,
    std: Any = STD,
) -> tuple[Any, Any]:
    """`transform_test` of one file, or of a list of them."""
    return transform_test(_inference.read(filenames), short, max_size, stride, mean, std)
