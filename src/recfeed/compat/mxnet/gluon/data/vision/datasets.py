"""Datasets of images. A sample is uint8 height x width x channels, RGB, and a label."""

from __future__ import annotations

import gzip
import math
import os
import struct
import zlib
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._io import MissingFileError, file_status, unreadable
from recfeed._sources.base import Source
from recfeed._sources.chunk import Decoding
from recfeed.compat import _absent
from recfeed.compat.mxnet._array import wrap
from recfeed.compat.mxnet._keywords import warn_unused
from recfeed.compat.mxnet._sources import Files, Records
from recfeed.compat.mxnet.gluon.data.dataset import Dataset, RecordFileDataset

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "FashionMNIST",
    "ImageFolderDataset",
    "ImageRecordDataset",
]
__getattr__ = _absent.attributes(__name__)

_Path: TypeAlias = "str | os.PathLike[str]"
_Transform: TypeAlias = Callable[[Any, Any], Any] | None
_MAX_BYTES = 2**31  # of one file of MNIST's kind, unpacked


def _decoding(flag: Any) -> Decoding:
    return Decoding("RGB" if validate.flag("flag", flag) else "L", exif=False, drops_silently=True)


def _sample(image: Any, label: Any, transform: _Transform) -> Any:
    return (wrap(image), label) if transform is None else transform(wrap(image), label)


def _label(stored: Any, record_id: int) -> Any:
    return np.frombuffer(stored, "<f4") if isinstance(stored, bytes) else stored


class ImageRecordDataset(RecordFileDataset):
    """The label is a float, or a float32 array. `transform` takes the image and the label."""

    def __init__(self, filename: _Path, flag: int = 1, transform: _Transform = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform
        self._records = Records([self._file], self._offsets, _decoding(flag), _label, self._index)

    def __getitem__(self, idx: Any) -> Any:
        return _sample(*self._records[idx], self._transform)

    def _source(self) -> Source:
        return self._records


class ImageFolderDataset(Dataset):
    """A folder for each class, empty ones included.

    Attributes:
        synsets: the class names, sorted.
        items: each image's path and class number.
    """

    def __init__(self, root: _Path, flag: int = 1, transform: _Transform = None) -> None:
        self._root = validate.path("root", root)
        self._flag, self._transform, self._exts = flag, transform, [".jpg", ".jpeg", ".png"]
        self._decoding = _decoding(flag)
        self.synsets: list[str] = []
        self.items: list[tuple[str, int]] = []
        try:
            self._list_images(self._root)
        except OSError as error:
            raise unreadable(error.filename, error) from error

    def __getitem__(self, idx: Any) -> Any:
        return _sample(*Files(self.items, self._decoding)[idx], self._transform)

    def __len__(self) -> int:
        return len(self.items)

    def _list_images(self, root: str) -> None:
        others = []
        for name in sorted(os.listdir(root)):
            if not os.path.isdir(folder := os.path.join(root, name)):
                others.append(folder)
                continue
            for path in (os.path.join(folder, file) for file in sorted(os.listdir(folder))):
                if os.path.splitext(path)[1].lower() in self._exts:
                    self.items.append((path, len(self.synsets)))
                else:
                    others.append(path)
            self.synsets.append(name)
        if others:
            warn_unused(
                f"Ignoring {printable(others[0])}"
                + f" and {len(others) - 1} more" * (len(others) > 1)
                + f": only {', '.join(self._exts)} files directly in a class's folder are read."
            )

    def _source(self) -> Source | None:
        """None if a script has put labels in `items` that are not class numbers."""
        is_plain = all(type(label) is int for _, label in self.items)
        return Files(self.items, self._decoding) if is_plain else None


class _Stored(Dataset):
    """A small set that is read whole. MXNet downloads its files; recfeed uses no network."""

    _name: ClassVar[str]
    _origin: ClassVar[str]

    def __init__(
        self, root: _Path | None = None, train: bool = True, transform: _Transform = None
    ) -> None:
        home = os.environ.get("MXNET_HOME") or os.path.join("~", ".mxnet")
        default = os.path.join(home, "datasets", self._name)
        self._root = validate.path("root", default if root is None else root)
        self._train, self._transform = validate.flag("train", train), transform
        images, labels = self._read()
        self._data, self._label = wrap(images), labels.astype(np.int32)

    def __getitem__(self, idx: Any) -> Any:
        return _sample(self._data[idx], self._label[idx], self._transform)

    def __len__(self) -> int:
        return len(self._label)

    def _read(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        raise NotImplementedError

    def _find(self, name: str, *other_places: str) -> str:
        for place in (name, *other_places):
            if os.path.exists(path := os.path.join(self._root, place)):
                file_status(path)
                return path
        raise MissingFileError(
            f"{type(self).__name__} needs {printable(os.path.join(self._root, name))}, and recfeed "
            f"downloads nothing. Get {self._origin.format(name)} and put it in that folder, or "
            "give its folder as root."
        )


class MNIST(_Stored):
    """28 x 28 x 1 digits with int32 labels, from the gzipped IDX files in `root`."""

    _name = "mnist"
    _origin = "https://ossci-datasets.s3.amazonaws.com/mnist/{}"

    def _read(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        stem = "train" if self._train else "t10k"
        images = self._array(f"{stem}-images-idx3-ubyte", 3)
        labels = self._array(f"{stem}-labels-idx1-ubyte", 1)
        if len(images) != len(labels):
            raise FormatError(
                f"{printable(self._root)} has {len(images)} images but {len(labels)} labels. "
                "Download both again."
            )
        return images[..., None], labels

    def _array(self, name: str, axes: int) -> NDArray[np.uint8]:
        path = self._find(f"{name}.gz", name)
        try:
            with gzip.open(path) if path.endswith(".gz") else open(path, "rb") as file:
                magic, *shape = struct.unpack(f">{axes + 1}I", file.read(4 * axes + 4))
                if magic != 0x800 + axes or math.prod(shape) > _MAX_BYTES:
                    raise ValueError(f"it is not an IDX array of bytes, below {_MAX_BYTES:,}")
                return (
                    np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape).copy()
                )
        except (OSError, EOFError, ValueError, struct.error, zlib.error) as error:
            raise FormatError(
                f"{printable(path)} cannot be read: {error}. Download it again."
            ) from error


class FashionMNIST(MNIST):
    """The same files, with clothes for digits."""

    _name = "fashion-mnist"
    _origin = "https://github.com/zalandoresearch/fashion-mnist/raw/master/data/fashion/{}"


class CIFAR10(_Stored):
    """32 x 32 x 3 images with int32 labels, from the binary version's files in `root`."""

    _name = "cifar10"
    _origin = "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz, unpack it"

    def _read(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        names = [f"data_batch_{n}.bin" for n in range(1, 6)] if self._train else ["test_batch.bin"]
        images, labels = self._rows(names, "cifar-10-batches-bin", 1)
        return images, labels[:, 0]

    def _rows(self, names: list[str], folder: str, labels: int) -> tuple[Any, Any]:
        parts, width = [], labels + 3 * 32 * 32
        for path in [self._find(name, os.path.join(folder, name)) for name in names]:
            size = file_status(path).st_size
            if size % width or not 0 < size <= _MAX_BYTES:
                raise FormatError(
                    f"{printable(path)} has {size:,} bytes, which is not rows of {width}, up to "
                    f"{_MAX_BYTES:,} in all. Download it again."
                )
            parts.append(np.fromfile(path, np.uint8).reshape(-1, width))
        rows = np.concatenate(parts)
        images = rows[:, labels:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
        return np.ascontiguousarray(images), rows[:, :labels]


class CIFAR100(CIFAR10):
    """Labels are of the 20 coarse classes, unless `fine_label` asks for the 100."""

    _name = "cifar100"
    _origin = "https://www.cs.toronto.edu/~kriz/cifar-100-binary.tar.gz, unpack it"

    def __init__(
        self,
        root: _Path | None = None,
        fine_label: bool = False,
        train: bool = True,
        transform: _Transform = None,
    ) -> None:
        self._fine_label = validate.flag("fine_label", fine_label)
        super().__init__(root, train, transform)

    def _read(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        images, labels = self._rows(
            ["train.bin" if self._train else "test.bin"], "cifar-100-binary", 2
        )
        return images, labels[:, int(self._fine_label)]
