"""The builder for a data set with no steps, whose samples are collated as they are."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from recfeed._core import trees, user_code
from recfeed._core.arrays import as_numpy, size_of
from recfeed._core.errors import SampleFault
from recfeed._loader.batch import Batch
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.collate import Collator
from recfeed._loader.detectors import DetectorBatch
from recfeed._loader.fields import IMAGE, as_record
from recfeed._loader.output import OutputSpec
from recfeed._loader.partial_batch import BatchResult, PartialBatch

SAMPLE = "whole sample"  # among a partial batch's values


class _Joined(NamedTuple):
    tree: Any
    is_pair: bool  # of an array and its target


class ItemBuilder(BatchBuilder):
    def present(self, result: BatchResult, output: OutputSpec) -> Any:
        tree = output.arrays(result.data.tree)
        if not result.data.is_pair:
            return tree
        return Batch._of(
            tree[0], tree[1], output.arrays(result.indices), self._named, result.indices
        )

    def _value_names(self) -> list[str]:
        return self.fields.picked_names if self.fields else [SAMPLE]

    def _attempt(self, partial: PartialBatch, rows: Iterable[int], attempt: int) -> None:
        with self._deferring(partial):
            for row in rows:
                try:
                    item = self._item(partial, row, attempt)
                    if isinstance(self.collate, str):
                        item = self._completed_item(partial, attempt, row, item)
                    if self.fields is None:
                        partial.values[SAMPLE][row] = item
                        continue
                    for name, value in self.fields.pick(as_record(item)).items():
                        partial.values[name][row] = value
                except SampleFault as fault:
                    self._fail(partial, row, fault)

    def _completed_item(self, partial: PartialBatch, attempt: int, row: int, item: Any) -> Any:
        image, target = _split(item)
        completed = self._completed(partial, attempt, row, target, size_of(image))
        if completed is target:
            return item
        return completed if target is item else trees.rebuilt(item, (0, 1), [image, completed])

    def _target_at(self, partial: PartialBatch, index: int, seed: int) -> Any:
        item = user_code.call("read", self._getitem_name, seed, self.source.__getitem__, index)
        return _split(item)[1]

    def _join(self, partial: PartialBatch, kept: Sequence[int], collator: Collator) -> _Joined:
        if self.fields:
            return _Joined(self.fields.join(partial, kept, collator, {}), False)
        samples = self._samples(partial, kept)
        if self.collate == "torchvision":
            pairs = [
                s if isinstance(s, (tuple, list)) and len(s) == 2 else (s, None) for s in samples
            ]
            images, targets = map(list, zip(*pairs, strict=True))
            batch = DetectorBatch(
                collator, self.source, targets, list(map(size_of, images)), self.object_schema
            )
            return _Joined((collator.images(images), batch.for_torchvision()), True)
        return _Joined(collator.join(samples, "sample"), all(map(_is_pair, samples)))

    def _samples(self, partial: PartialBatch, kept: Sequence[int]) -> list[Any]:
        if self.fields:
            return [self.fields.of_sample(partial, row, {}) for row in kept]
        return [partial.values[SAMPLE][row] for row in kept]


def _split(item: Any) -> tuple[Any, Any]:
    """A sample's image, and its target if it is a pair, or else all of it."""
    if not isinstance(item, (tuple, list)) or not item:
        return item.get(IMAGE) if isinstance(item, Mapping) else None, item
    return item[0], item[1] if len(item) == 2 else item


def _is_pair(sample: Any) -> bool:
    if type(sample) is not tuple or len(sample) != 2:
        return False
    return bool(
        np.ndim(sample[0]) if hasattr(sample[0], "ndim") else as_numpy(sample[0]) is not sample[0]
    )
