"""The source behind the datasets whose images are files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sized
from typing import Any

from recfeed._core.errors import SampleFault
from recfeed._sources.chunk import Chunk, Decoding
from recfeed.compat.gluoncv._labels import Label
from recfeed.compat.mxnet._sources import Files

RGB = Decoding("RGB", exif=False, drops_silently=True)


class LabelledFiles(Files):
    """It asks the dataset for each path and label, and so sees what a script has changed there."""

    def __init__(
        self,
        items: Sized,
        path_of: Callable[[int], str | os.PathLike[str]],
        label_of: Callable[[int], Label],
        decoding: Decoding = RGB,
    ) -> None:
        super().__init__(items, decoding)  # type: ignore[arg-type]
        self._path_at, self._label_at = path_of, label_of

    def _path_of(self, index: int) -> Any:
        return self._path_at(index)

    def _labels_of(self, chunk: Chunk, indices: list[int]) -> list[Any]:
        labels: list[Any] = [None] * len(indices)
        for slot, index in enumerate(indices):
            try:
                labels[slot] = self._label_at(index)
            except SampleFault as fault:
                chunk.faults.setdefault(slot, fault)
        return labels
