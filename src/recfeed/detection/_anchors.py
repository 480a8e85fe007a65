"""The anchors of GluonCV's SSD models, and of any other backbone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core._native import MAX_SIDE
from recfeed._core.errors import ConfigError
from recfeed.detection._anchor_size import SizedAnchors
from recfeed.detection._arrays import MAX_ANCHORS

_MAX_LAYERS = _MAX_RATIOS = 64
_TWO_RATIOS, _FOUR_RATIOS = (2, 1 / 2), (2, 1 / 2, 3, 1 / 3)


class _AnchorLayout(NamedTuple):
    sizes: Sequence[float]
    strides: Sequence[float]
    ratios: Sequence[Sequence[float]]
    # The last layers of a VGG have no stride. Each trims this many cells off a side instead.
    trims: Sequence[int] = ()


_SIX_LAYERS = (_TWO_RATIOS, _FOUR_RATIOS, _FOUR_RATIOS, _FOUR_RATIOS, _TWO_RATIOS, _TWO_RATIOS)
_VGG_300_VOC = _AnchorLayout(
    (30, 60, 111, 162, 213, 264, 315), (8, 16, 32, 64, 100, 300), _SIX_LAYERS, (2, 2)
)
_VGG_300_COCO = _VGG_300_VOC._replace(sizes=(21, 45, 99, 153, 207, 261, 315))
_VGG_512 = _AnchorLayout(
    (51.2, 76.8, 153.6, 230.4, 307.2, 384, 460.8, 537.6),
    (8, 16, 32, 64, 128, 256, 512),
    (_TWO_RATIOS, _FOUR_RATIOS, _FOUR_RATIOS, _FOUR_RATIOS, _FOUR_RATIOS, _TWO_RATIOS, _TWO_RATIOS),
    (1,),
)
_VOC_512 = _AnchorLayout(
    (51.2, 102.4, 189.4, 276.4, 363.52, 450.6, 492), _VGG_512.strides[1:], _SIX_LAYERS
)
_COCO_512 = _VOC_512._replace(sizes=(51.2, 133.12, 215.04, 296.96, 378.88, 460.8, 542.72))

_MODELS = {
    "ssd_300_vgg16_atrous_voc": _VGG_300_VOC,
    "ssd_300_vgg16_atrous_coco": _VGG_300_COCO,
    "ssd_300_vgg16_atrous_custom": _VGG_300_VOC,
    **{f"ssd_512_vgg16_atrous_{data}": _VGG_512 for data in ("voc", "coco", "custom")},
    **{
        f"ssd_512_{backbone}_{data}": _VOC_512
        for backbone in ("resnet18_v1", "resnet50_v1", "mobilenet1.0")
        for data in ("voc", "coco", "custom")
    },
    "ssd_512_resnet50_v1_coco": _COCO_512,
    "ssd_512_resnet101_v2_voc": _VOC_512,
    "ssd_512_resnet152_v2_voc": _VGG_512._replace(trims=()),
}


def ssd_anchors(
    model: str | Sequence[float],
    height: int,
    width: int,
    *,
    sizes: Sequence[float] | None = None,
    ratios: Sequence[float] | Sequence[Sequence[float]] | None = None,
    maps: Sequence[Sequence[int]] | None = None,
) -> NDArray[np.float32]:
    """Return an SSD's anchors as float32 (A, 4): centre x, centre y, width and height in pixels.

    They are ordered by layer, row, column and shape. Each cell has a square of its layer's size, a
    square between that size and the next, and for each ratio a box with the first square's area.
    The array remembers `height` and `width`, and `SSDTargets` refuses images of another size.

    Args:
        model: The name of a GluonCV model, or the strides of your own feature maps.
        height, width: The size of the network's input.
        sizes: A side in pixels for each layer, and one more. With strides, the default goes evenly
            from 0.1 to 1.05 of the shorter side.
        ratios: Aspect ratios (width / height), for all layers or as a list for each. With strides,
            the default is (2, 1/2).
        maps: Each layer's rows and columns. By default, the input's over the stride, rounded up.
    """
    height = validate.integer("height", height, 1, MAX_SIDE)
    width = validate.integer("width", width, 1, MAX_SIDE)
    layout = (
        _layout_of_model(model)
        if isinstance(model, str)
        else _layout_from_strides(model, min(height, width))
    )
    layers = len(layout.strides)
    if sizes is not None:
        layout = layout._replace(sizes=_positive("sizes", sizes, range(layers + 1, layers + 2)))
    if ratios is not None:
        layout = layout._replace(ratios=_ratios(ratios, layers))
    if maps is None:
        grids = list(zip(_sides(layout, height), _sides(layout, width), strict=True))
    else:
        grids = [_grid(grid) for grid in validate.items("maps", maps, (layers,))]
    shapes = list(map(_shapes, itertools.pairwise(layout.sizes), layout.ratios))
    count = sum(math.prod(grid) * len(own) for grid, own in zip(grids, shapes, strict=True))
    if count > MAX_ANCHORS:
        raise ConfigError(
            f"That makes {count:,} anchors, and the limit is {MAX_ANCHORS:,}. Use larger strides "
            "or a smaller input."
        )
    anchors = np.concatenate(list(map(_layer, grids, layout.strides, shapes)))
    return SizedAnchors.of(anchors, height, width)


def _layout_of_model(name: str) -> _AnchorLayout:
    # GluonCV's functions spell the dot as an underscore.
    return _MODELS[validate.choice("model", name.replace("mobilenet1_0", "mobilenet1.0"), _MODELS)]


def _layout_from_strides(strides: Any, short_side: int) -> _AnchorLayout:
    if not hasattr(strides, "__len__") or hasattr(strides, "forward"):
        raise ConfigError(
            "model must be the name of a GluonCV model, or the strides of your feature maps such "
            f"as (8, 16, 32), not a {type(strides).__name__}."
        )
    steps = _positive("model", strides, range(1, _MAX_LAYERS + 1))
    sizes = np.linspace(0.1, 1.05, len(steps) + 1) * short_side
    return _AnchorLayout(sizes.tolist(), steps, [_TWO_RATIOS] * len(steps))


def _positive(name: str, value: Any, lengths: range) -> list[float]:
    if len(lengths) > 1 and hasattr(value, "__len__") and len(value) not in lengths:
        raise ConfigError(f"{name} has {len(value)} values, not {lengths[0]} to {lengths[-1]}.")
    return [validate.real(name, one, 1e-3, 1e9) for one in validate.items(name, value, lengths)]


def _ratios(value: Any, layers: int) -> list[list[float]]:
    is_nested = hasattr(value, "__len__") and any(isinstance(v, (list, tuple)) for v in value)
    each = validate.items("ratios", value, (layers,)) if is_nested else [value] * layers
    # GluonCV's lists open with a 1, which stands for the squares.
    return [[r for r in _positive("ratios", own, range(_MAX_RATIOS + 1)) if r != 1] for own in each]


def _grid(value: Any) -> tuple[int, int]:
    sides = [validate.integer("maps", side, 1) for side in validate.items("maps", value, (1, 2))]
    return sides[0], sides[-1]


def _sides(layout: _AnchorLayout, side: int) -> list[int]:
    strided = len(layout.strides) - len(layout.trims)
    sides = [math.ceil(side / stride) for stride in layout.strides[:strided]]
    for trim in layout.trims:
        sides.append(sides[-1] - trim)
    if sides[-1] < 1:
        least = int(sum(layout.trims) * layout.strides[strided - 1]) + 1
        raise ConfigError(f"This model needs sides of at least {least} pixels, not {side}.")
    return sides


def _shapes(sizes: tuple[float, float], ratios: Sequence[float]) -> list[tuple[float, float]]:
    side, between = sizes[0], math.sqrt(sizes[0] * sizes[1])
    stretched = [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios]
    return [(side, side), (between, between), *stretched]


def _layer(
    grid: tuple[int, int], stride: float, shapes: list[tuple[float, float]]
) -> NDArray[np.float32]:
    anchors = np.empty((*grid, len(shapes), 4), np.float32)
    anchors[..., 0] = (np.arange(grid[1])[:, None] + 0.5) * stride
    anchors[..., 1] = (np.arange(grid[0])[:, None, None] + 0.5) * stride
    anchors[..., 2:] = shapes
    return anchors.reshape(-1, 4)
