"""Whatever a user gives as the data to pack, as a source of encoded images."""

from __future__ import annotations

from typing import Any

import numpy as np

from recfeed._core.errors import ConfigError
from recfeed._sources import open_paths
from recfeed._sources.base import Source
from recfeed._sources.formats import are_paths
from recfeed._tools.pack import codec


def source_of(data: Any) -> Source:
    if isinstance(data, Source):
        return _Decoded(data) if data._decodes_itself() else data
    if are_paths(data):
        return open_paths.open(data)
    if isinstance(data, (list, tuple)) and isinstance(data[0], Source):
        raise ConfigError("Several sources cannot be packed as one. Give a list of their paths.")
    if hasattr(data, "__len__") and hasattr(data, "__getitem__"):
        return _Decoded(data)
    raise ConfigError(
        f"A {type(data).__name__} cannot be packed. Give a source, a path, or a data set with "
        "__len__ and __getitem__. For samples that come one by one, use RecordWriter."
    )


def unwrapped(source: Source) -> Source:
    """The user's own source, if `source_of` has wrapped one."""
    inner = source.dataset if isinstance(source, _Decoded) else source
    return inner if isinstance(inner, Source) else source


class _Decoded(Source):
    """A data set that gives pixels has no original bytes, so they are stored without loss."""

    def __init__(self, dataset: Any) -> None:
        names = getattr(dataset, "classes", None)
        super().__init__(classes=names if names is not None and len(names) else None)
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def read(self, index: int) -> tuple[bytes, Any]:
        from PIL.Image import Image

        sample = self.dataset[index]
        if not isinstance(sample, (tuple, list)) or len(sample) != 2:
            raise TypeError("a sample must be (image, target)")
        image, target = sample
        if isinstance(image, (bytes, bytearray, memoryview)):
            return bytes(image), target
        if isinstance(image, Image):
            return codec.png(
                image if image.mode in codec.PNG_MODES else image.convert("RGB")
            ), target
        pixels = np.asarray(image)
        shape = (*pixels.shape, 1)[:3] if pixels.ndim in (2, 3) else (0, 0, 0)
        if pixels.dtype != np.uint8 or shape[2] not in (1, 3, 4):
            raise TypeError(
                "an image must be encoded bytes, a Pillow image or uint8 height x width (x 1, 3 "
                f"or 4), not {pixels.dtype} {pixels.shape}"
            )
        return codec.png(codec.picture(pixels.reshape(shape))), target
