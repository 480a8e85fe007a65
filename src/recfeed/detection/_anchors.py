"""The anchors and feature maps of GluonCV's SSD models, and of any other backbone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core._native import MAX_SIDE
from recfeed._core.errors import ConfigError
from recfeed.detection._anchor_size import SizedAnchors
from recfeed.detection._arrays import MAX_ANCHORS
from recfeed.detection._layouts import MODELS, TWO_RATIOS, AnchorLayout, Grid

_MAX_LAYERS = _MAX_RATIOS = 64


class FeatureMap(NamedTuple):
    """One of the maps from which an SSD predicts."""

    rows: int
    columns: int
    anchors_per_cell: int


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

    The anchors are ordered by layer, row, column and shape, as a convolution's output is after
    `permute(0, 2, 3, 1)`. They are not clipped to the image. A cell of layer i has a square of side
    `sizes[i]`, a square of side `sqrt(sizes[i] * sizes[i + 1])`, and for each ratio a box with the
    first square's area.

    The array remembers `height` and `width`, also when it is copied or pickled, so that
    `SSDTargets` can refuse images of another size.

    Args:
        model: The strides of your own feature maps, or the name of one of the GluonCV models that
            docs/reference/mxnet.md lists.
        height, width: The size of the network's input.
        sizes: A side in pixels for each layer, and one more. With strides, the default goes evenly
            from 0.1 to 1.05 of the shorter side.
        ratios: Aspect ratios (width / height), for all layers or as a list for each. A 1 is left
            out. With strides, the default is (2, 1/2).
        maps: Each layer's rows and columns. By default, the input's over the stride, rounded up.

    Example:
        >>> rf.detection.ssd_anchors("ssd_512_resnet50_v1_custom", 600, 600).shape
        (8744, 4)
    """
    layout, grids = _checked(model, height, width, sizes, ratios, maps)
    return SizedAnchors.of(layout.anchors(grids), int(height), int(width))


def ssd_feature_maps(
    model: str | Sequence[float],
    height: int,
    width: int,
    *,
    sizes: Sequence[float] | None = None,
    ratios: Sequence[float] | Sequence[Sequence[float]] | None = None,
    maps: Sequence[Sequence[int]] | None = None,
) -> list[FeatureMap]:
    """Return `(rows, columns, anchors_per_cell)` for each map that `ssd_anchors` puts anchors on.

    A network matches those anchors if it has maps of these sizes, in this order, and predicts for
    so many anchors in each cell.

    Args:
        model, height, width, sizes, ratios, maps: As for `ssd_anchors`.

    Example:
        >>> rf.detection.ssd_feature_maps("ssd_512_resnet50_v1_custom", 600, 600)[0]
        FeatureMap(rows=38, columns=38, anchors_per_cell=4)
    """
    layout, grids = _checked(model, height, width, sizes, ratios, maps)
    return [FeatureMap(*grid, len(own)) for grid, own in zip(grids, layout.shapes(), strict=True)]


def _checked(
    model: Any, height: Any, width: Any, sizes: Any, ratios: Any, maps: Any
) -> tuple[AnchorLayout, list[Grid]]:
    height = validate.integer("height", height, 1, MAX_SIDE)
    width = validate.integer("width", width, 1, MAX_SIDE)
    if isinstance(model, str):  # GluonCV's functions spell the dot as an underscore
        name = re.sub(r"(mobilenet\d)_", r"\1.", model)
        layout = MODELS[validate.choice("model", name, MODELS)]
    else:
        layout = _layout_from_strides(model, min(height, width))
    layers = len(layout.steps)
    if sizes is not None:
        layout = layout._replace(sizes=_positive("sizes", sizes, range(layers + 1, layers + 2)))
    if ratios is not None:
        layout = layout._replace(ratios=_ratios(ratios, layers))
    if maps is None:
        grids = layout.grids(height, width)
    else:
        grids = [_grid(grid) for grid in validate.items("maps", maps, (layers,))]
    if (count := layout.count(grids)) > MAX_ANCHORS:
        raise ConfigError(
            f"That makes {count:,} anchors, and the limit is {MAX_ANCHORS:,}. Use larger strides "
            "or a smaller input."
        )
    return layout, grids


def _layout_from_strides(strides: Any, short_side: int) -> AnchorLayout:
    if not hasattr(strides, "__len__") or hasattr(strides, "forward"):
        raise ConfigError(
            "model must be the name of a GluonCV model, or the strides of your feature maps such "
            f"as (8, 16, 32), not a {type(strides).__name__}."
        )
    steps = _positive("model", strides, range(1, _MAX_LAYERS + 1))
    sizes = np.linspace(0.1, 1.05, len(steps) + 1) * short_side
    return AnchorLayout(sizes.tolist(), steps, [TWO_RATIOS] * len(steps), steps)


def _positive(name: str, value: Any, lengths: range) -> list[float]:
    if len(lengths) > 1 and hasattr(value, "__len__") and len(value) not in lengths:
        raise ConfigError(f"{name} has {len(value)} values, not {lengths[0]} to {lengths[-1]}.")
    return [validate.real(name, one, 1e-3, 1e9) for one in validate.items(name, value, lengths)]


def _ratios(value: Any, layers: int) -> list[list[float]]:
    is_nested = hasattr(value, "__len__") and any(isinstance(v, (list, tuple)) for v in value)
    each = validate.items("ratios", value, (layers,)) if is_nested else [value] * layers
    # GluonCV's lists open with a 1, which stands for the squares.
    return [[r for r in _positive("ratios", own, range(_MAX_RATIOS + 1)) if r != 1] for own in each]


def _grid(value: Any) -> Grid:
    sides = [validate.integer("maps", side, 1) for side in validate.items("maps", value, (1, 2))]
    return sides[0], sides[-1]
