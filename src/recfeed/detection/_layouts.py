"""Where an SSD's anchors lie and what shapes they have, for each of GluonCV's models."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError

Grid = tuple[int, int]  # rows and columns
Shape = tuple[float, float]  # width and height


class AnchorLayout(NamedTuple):
    """The anchors of one model, for an input of any size.

    Attributes:
        sizes: a side for each layer, and one more.
        steps: the distance between two cells' anchors, for each layer.
        strides: of the first layers' maps, whose sides are the input's over these, rounded up.
        windows: for each later map, the kernel less its padding and the stride of the convolution
            that makes it from the one before.
        is_lite: the shapes are SSDLite's.
    """

    sizes: Sequence[float]
    steps: Sequence[float]
    ratios: Sequence[Sequence[float]]
    strides: Sequence[float]
    windows: Sequence[tuple[int, int]] = ()
    is_lite: bool = False

    def grids(self, height: int, width: int) -> list[Grid]:
        return list(zip(self._sides(height), self._sides(width), strict=True))

    def shapes(self) -> list[list[Shape]]:
        """Those of a cell's anchors, for each layer."""
        layers: list[list[Shape]] = []
        for (side, after), ratios in zip(itertools.pairwise(self.sizes), self.ratios, strict=True):
            between = math.sqrt(side * after)
            stretched = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
            if self.is_lite:  # whose first layer has no large square
                layers.append([(side / 2,) * 2, *stretched, *[(between,) * 2] * bool(layers)])
            else:
                layers.append([(side, side), (between, between), *stretched])
        return layers

    def count(self, grids: Sequence[Grid]) -> int:
        return sum(math.prod(g) * len(own) for g, own in zip(grids, self.shapes(), strict=True))

    def anchors(self, grids: Sequence[Grid]) -> NDArray[np.float32]:
        return np.concatenate(list(map(_layer, grids, self.steps, self.shapes())))

    def _sides(self, side: int) -> list[int]:
        sides, cells = [math.ceil(side / stride) for stride in self.strides], 1
        for window, stride in self.windows:
            sides.append((sides[-1] - window) // stride + 1)
        if sides[-1] < 1:
            for window, stride in reversed(self.windows):
                cells = (cells - 1) * stride + window
            least = int((cells - 1) * self.strides[-1]) + 1
            raise ConfigError(f"This model needs sides of at least {least} pixels, not {side}.")
        return sides


def _layer(grid: Grid, step: float, shapes: list[Shape]) -> NDArray[np.float32]:
    anchors = np.empty((*grid, len(shapes), 4), np.float32)
    anchors[..., 0] = (np.arange(grid[1])[:, None] + 0.5) * step
    anchors[..., 1] = (np.arange(grid[0])[:, None, None] + 0.5) * step
    anchors[..., 2:] = shapes
    return anchors.reshape(-1, 4)


TWO_RATIOS, _FOUR_RATIOS = (2, 1 / 2), (2, 1 / 2, 3, 1 / 3)
_SIX_LAYERS = (TWO_RATIOS, *[_FOUR_RATIOS] * 3, TWO_RATIOS, TWO_RATIOS)
_SEVEN_LAYERS = (TWO_RATIOS, *[_FOUR_RATIOS] * 4, TWO_RATIOS, TWO_RATIOS)
_FROM_8, _FROM_16 = (8, 16, 32, 64, 128, 256, 512), (16, 32, 64, 128, 256, 512)

_VGG_300 = AnchorLayout(
    sizes=(30, 60, 111, 162, 213, 264, 315),
    steps=(8, 16, 32, 64, 100, 300),
    ratios=_SIX_LAYERS,
    strides=_FROM_8[:4],
    windows=[(3, 1), (3, 1)],
)
_VGG_300_COCO = _VGG_300._replace(sizes=(21, 45, 99, 153, 207, 261, 315))
_RESNET34_300 = _VGG_300_COCO._replace(strides=_FROM_8[:5], windows=[(3, 2)])
# GluonCV has kept the VGG's steps here, although the maps are half as fine.
_MOBILENET_300 = _VGG_300_COCO._replace(strides=_FROM_16, windows=())
_LITE_300 = AnchorLayout(
    sizes=(60, 105, 150, 195, 240, 285, 300),
    steps=(16, 30, 60, 100, 150, 300),
    ratios=(TWO_RATIOS, *[_FOUR_RATIOS] * 5),
    strides=_FROM_16,
    is_lite=True,
)
_RESNET152_512 = AnchorLayout(
    (51.2, 76.8, 153.6, 230.4, 307.2, 384, 460.8, 537.6), _FROM_8, _SEVEN_LAYERS, _FROM_8
)
_VGG_512 = _RESNET152_512._replace(strides=_FROM_8[:6], windows=[(2, 1)])
_USUAL_512 = AnchorLayout(
    (51.2, 102.4, 189.4, 276.4, 363.52, 450.6, 492), _FROM_16, _SIX_LAYERS, _FROM_16
)

MODELS = {
    f"ssd_{backbone}_{ending}": layout
    for backbone, layout, endings in [
        ("300_vgg16_atrous", _VGG_300, "voc custom voc_int8"),
        ("300_vgg16_atrous", _VGG_300_COCO, "coco"),
        ("300_resnet34_v1b", _RESNET34_300, "voc coco custom"),
        ("300_mobilenet0.25", _MOBILENET_300, "voc coco custom"),
        ("300_mobilenet1.0_lite", _LITE_300, "coco"),
        ("512_vgg16_atrous", _VGG_512, "voc coco custom voc_int8"),
        ("512_resnet18_v1", _USUAL_512, "voc coco custom"),
        ("512_resnet50_v1", _USUAL_512, "voc custom voc_int8"),
        (
            "512_resnet50_v1",
            _USUAL_512._replace(sizes=(51.2, 133.12, 215.04, 296.96, 378.88, 460.8, 542.72)),
            "coco",
        ),
        ("512_resnet101_v2", _USUAL_512, "voc"),
        ("512_resnet152_v2", _RESNET152_512, "voc"),
        ("512_mobilenet1.0", _USUAL_512, "voc coco custom voc_int8"),
    ]
    for ending in endings.split()
}


def stride_of(anchors: NDArray[np.float32], finest: Grid, step: float) -> float:
    """The stride of the finest map of some anchors. In all but one model that is its step."""
    layout = _MOBILENET_300
    grids = layout.grids(*(side * _FROM_16[0] for side in finest))
    is_that_model = layout.count(grids) == len(anchors) and np.allclose(
        layout.anchors(grids), anchors, rtol=1e-3
    )
    return layout.strides[0] if is_that_model else step
