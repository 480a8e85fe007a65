"""The bases of the datasets."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from recfeed._core import validate
from recfeed._core.errors import SampleError, printable
from recfeed._io import MissingFileError
from recfeed._sources.base import Source
from recfeed.compat import _absent
from recfeed.compat._joint_errors import also_as
from recfeed.compat.mxnet.gluon.data import Dataset
from recfeed.compat.mxnet.ndarray import _wrap

__all__ = ["VisionDataset"]
__getattr__ = _absent.attributes(__name__)

_Path: TypeAlias = "str | os.PathLike[str]"
_Transform: TypeAlias = Callable[[Any, Any], Any] | None


class VisionDataset(Dataset):
    """A dataset in a folder. A subclass defines `classes`."""

    def __init__(self, root: _Path) -> None:
        self._root = validate.path("root", root)
        if not os.path.isdir(self._root):
            raise MissingFileError(
                f"{printable(self._root)} is not a folder. Nothing is downloaded: pass the root "
                "that holds the data."
            )

    @property
    def classes(self) -> Sequence[str]:
        raise NotImplementedError(f"{type(self).__name__} must define classes")

    @property
    def num_class(self) -> int:
        return len(self.classes)


class _Detection(Dataset):
    """A sample is uint8 height x width x channels, and a row for each object, in pixels."""

    _transform: _Transform = None

    def __getitem__(self, idx: Any) -> Any:
        try:
            image, label = self._labelled()[idx]
        except SampleError as error:
            raise also_as(error, [type(error.__cause__)]) from error.__cause__
        sample = _wrap(image), label.in_pixels(*image.shape[:2])
        return sample if self._transform is None else self._transform(*sample)

    def __len__(self) -> int:
        return len(self._labelled())

    def _labelled(self) -> Source:
        """Its targets are `Label`s."""
        raise NotImplementedError

    def _runs_user_code(self) -> bool:
        own = type(self)
        return (own.__getitem__, own.__len__) != (_Detection.__getitem__, _Detection.__len__)
