"""`rf.FacePairs`, the source for a face verification `.bin`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from recfeed._core import validate
from recfeed._sources import face_pickle
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.columns import Column, Numbers, Selected
from recfeed._sources.files import Files, Paths
from recfeed._sources.issues import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings


class FacePairs(StoredSource):
    """The pairs of one of InsightFace's verification sets, such as `lfw.bin`.

    Samples `2 * i` and `2 * i + 1` are pair `i`, and the target of both is whether they show the
    same person. The encoded images are held in memory. The file is a pickle, but recfeed imports
    and calls nothing that it names, so no code in it can run.

    Args:
        path: The `.bin` file.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> import pickle
        >>> files = [source.read(index)[0] for index in (0, 1, 0, 20)]
        >>> _ = Path("pairs.bin").write_bytes(pickle.dumps((files, [True, False])))
        >>> pairs = rf.FacePairs("pairs.bin")
        >>> loader = rf.Loader(pairs, [T.Resize((112, 112))], batch_size=256)
        >>> vectors = np.concatenate([images.mean((2, 3)) for images, _ in loader])  # your model
        >>> similarity = (vectors[0::2] * vectors[1::2]).sum(1)
        >>> similarity.shape, pairs.targets[0::2]
        ((2,), [True, False])
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        classes: Iterable[str] | None = None,
        mode: str = "RGB",
        max_pixels: int = DEFAULT_MAX_PIXELS,
        exif: bool | str = "auto",
        value_range: Sequence[float] | None = None,
        background: int | Sequence[int] | None = None,
        draft: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        self._take_source_options(
            classes, mode, max_pixels, exif, value_range, background, storage_options, draft
        )
        self._path = validate.path("path", path)
        pairs = face_pickle.read(self._storage.file(self._path))
        no_paths = Paths.of(self._storage, "", Strings([b""] * len(pairs.images)))
        self._rows = np.array(pairs.rows, np.int64)
        self._pictures = Selected(Files(no_paths, Strings(pairs.images)), self._rows)
        self._same = np.repeat(pairs.same, 2)

    def __len__(self) -> int:
        return len(self._rows)

    def _image_column(self, seek: Any) -> Column:
        return self._pictures

    def _field_column(self, name: str) -> Column:
        return Numbers(self._same)

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation(self._path)
