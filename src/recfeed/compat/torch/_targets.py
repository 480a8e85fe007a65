"""Teaches torch's `default_collate` our targets, through the table that it keeps for that."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils.data._utils.collate import default_collate, default_collate_fn_map

from recfeed._core.targets import Boxes, Mask, own_copy


def _listed(batch: list[Boxes], **_: Any) -> list[Boxes]:
    return [own_copy(boxes)._mapped(torch.from_numpy) for boxes in batch]


def _stacked(batch: list[Mask], **_: Any) -> Any:
    return default_collate([mask.array.copy() for mask in batch])


def register() -> None:
    default_collate_fn_map.update({Boxes: _listed, Mask: _stacked})
