"""Several sources as one."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._sources.columns import Column, Concatenated
from recfeed._sources.issues import SampleLocation
from recfeed._sources.stored import StoredSource


class Joined(StoredSource):
    """The parts share their options and their kind of target."""

    def __init__(self, parts: Sequence[StoredSource]) -> None:
        self.classes = max((part.classes for part in parts if part.classes), key=len, default=None)
        self._decoding = parts[0]._decoding
        self._has_int64_masks = parts[0]._has_int64_masks
        self._parts = parts
        if len({part._target_field for part in parts}) == 1:
            self._target_field = parts[0]._target_field
        self._columns: dict[str, Column] = {}
        self._starts = [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    @cached_property
    def image_ids(self) -> list[Any]:
        """If every part is COCO."""
        parts: Sequence[Any] = self._parts
        return [image_id for part in parts for image_id in part.image_ids]

    @cached_property
    def category_ids(self) -> list[Any]:
        """If every part is COCO: each class's id, or None where the parts disagree on it."""
        parts: Sequence[Any] = self._parts
        given = (set(ids) - {None} for ids in zip(*(p.category_ids for p in parts), strict=True))
        return [ids.pop() if len(ids) == 1 else None for ids in given]

    def _targets_array(self) -> NDArray[Any] | None:
        arrays = [array for part in self._parts if (array := part._targets_array()) is not None]
        return np.concatenate(arrays) if len(arrays) == len(self._parts) else None

    def _find(self, index: int) -> tuple[StoredSource, int]:
        part = bisect_right(self._starts, index) - 1
        return self._parts[part], index - self._starts[part]

    def _field_kinds(self) -> dict[str, str]:
        """Those that every part has, and stores in the same way."""
        (first, own), *others = [(part, part._field_kinds()) for part in self._parts]
        if any(part._target_field != self._target_field for part in self._parts):
            return super()._field_kinds()
        for part, kinds in others:
            own = {
                name: kind
                for name, kind in own.items()
                if kinds.get(name) == kind
                and (type(part) is type(first) or kind == "image" or name == self._target_field)
            }
        return (
            own if self._target_field in own or not self._target_field else super()._field_kinds()
        )

    def _indexed_images(self) -> Column:
        return self._field_column("image")

    def _field_column(self, name: str) -> Column:
        if name not in self._columns:
            self._columns[name] = Concatenated(
                [
                    p._indexed_images() if name == "image" else p._field_column(name)
                    for p in self._parts
                ]
            )
        return self._columns[name]

    def _apart(self) -> list[StoredSource]:
        return [inner for part in self._parts for inner in part._apart()]

    def _location(self, index: int) -> SampleLocation:
        part, inner = self._find(index)
        return part._location(inner)

    def _names(self, indices: list[int]) -> list[str]:
        return [part._names([inner])[0] for part, inner in map(self._find, indices)]

    def _describe(self) -> str:
        return (
            f"{len(self)} samples in {len(self._parts)} parts, first {self._parts[0]._describe()}"
        )
