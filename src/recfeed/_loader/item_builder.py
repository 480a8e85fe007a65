"""The job for a data set with no steps, whose samples are collated as they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recfeed._core.collate import Collator, as_numpy
from recfeed._core.errors import SampleFault
from recfeed._loader.batch import Batch
from recfeed._loader.builder import BatchBuilder
from recfeed._loader.partial_batch import BatchResult, PartialBatch


class _Joined(NamedTuple):
    tree: Any
    is_pair: bool  # of an array and its target


class ItemBuilder(BatchBuilder):
    @property
    def runs_user_code(self) -> bool:
        return True

    def present(self, made: BatchResult) -> Any:
        if not isinstance(self.collate, str):
            return made.data
        tree = self.form.arrays(made.data.tree)
        return (
            Batch(tree[0], tree[1], self.form.arrays(made.indices)) if made.data.is_pair else tree
        )

    def _attempt(self, draft: PartialBatch, rows: Sequence[int], attempt: int) -> None:
        for row in rows:
            try:
                draft.values[row] = self._item(draft, row, attempt)
            except SampleFault as fault:
                self._fail(draft, row, fault)

    def _joined(self, draft: PartialBatch, kept: list[int], collator: Collator) -> _Joined:
        samples = self._samples(draft, kept)
        if self.collate == "torchvision":
            pairs = [
                s if isinstance(s, (tuple, list)) and len(s) == 2 else (s, None) for s in samples
            ]
            images, targets = map(list, zip(*pairs, strict=True))
            detections = collator.detections(targets)
            return _Joined((collator.images(images), detections), True)
        return _Joined(collator.join(samples, "sample"), all(map(_is_pair, samples)))

    def _samples(self, draft: PartialBatch, kept: list[int]) -> list[Any]:
        return [draft.values[row] for row in kept]


def _is_pair(sample: Any) -> bool:
    if type(sample) is not tuple or len(sample) != 2:
        return False
    return bool(
        np.ndim(sample[0]) if hasattr(sample[0], "ndim") else as_numpy(sample[0]) is not sample[0]
    )
