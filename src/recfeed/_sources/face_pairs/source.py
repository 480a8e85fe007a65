"""A face verification set as a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.columns import Column, Numbers, Selected
from recfeed._sources.face_pairs import verification
from recfeed._sources.files import Files, Paths
from recfeed._sources.location import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings


class FacePairs(StoredSource):
    """A verification `.bin`, such as `lfw.bin`. No code in the pickle is run.

    Samples `2 * i` and `2 * i + 1` are pair `i`, and the target of both is whether they show one
    person. The encoded images are held in memory. `Source` describes the options.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: int = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            classes=classes,
            mode=mode,
            max_pixels=max_pixels,
            exif=exif,
            storage_options=storage_options,
        )
        self._path = validate.path("path", path)
        pairs = verification.read(self._storage.file(self._path))
        no_paths = Paths.of(self._storage, "", Strings([b""] * len(pairs.images)))
        self._rows = np.array(pairs.rows, np.int64)
        self._pictures = Selected(Files(no_paths, Strings(pairs.images)), self._rows)
        self._same = np.repeat(pairs.same, 2)

    def __len__(self) -> int:
        return len(self._rows)

    def _images(self, seek: Any) -> Column:
        return self._pictures

    def _column(self, name: str) -> Column:
        return Numbers(self._same)

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation(self._path)
