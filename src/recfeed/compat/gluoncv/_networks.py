"""Refuses a network, which GluonCV's presets would run to make its training targets."""

from __future__ import annotations

from typing import Literal

from recfeed._core.errors import ConfigError

_BATCHING = {
    "YOLO": "Tuple(Stack(), Pad(pad_val=-1))",
    "Faster R-CNN": "FasterRCNNTrainBatchify(None, num_shards)",
}


def refuse_network(owner: str, net: object, model: Literal["YOLO", "Faster R-CNN"]) -> None:
    if net is not None:
        raise ConfigError(
            f"{owner} was given a network to make targets from, and recfeed runs no MXNet "
            f"networks. Pass net=None, and batch with {_BATCHING[model]}. A batch is then the "
            f"images and their boxes, which a {model} in PyTorch matches to its anchors in the "
            'loss. See "YOLO and Faster R-CNN", docs/mxnet.md.'
        )
