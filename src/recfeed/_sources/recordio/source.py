"""MXNet's `.rec` files as a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from recfeed._core import _native, validate
from recfeed._core._native import RangeKind
from recfeed._core.errors import ConfigError, printable, warn
from recfeed._io import File, MissingFileError, Storage, opening, renamed, share_of
from recfeed._io.byte_range import ByteRange, Container
from recfeed._io.file import DeniedError
from recfeed._io.paths import split_query
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS, HEAD_BYTES
from recfeed._sources.columns import Column, Ranges
from recfeed._sources.files import Paths
from recfeed._sources.issues import SampleLocation
from recfeed._sources.lazy import Numerals
from recfeed._sources.recordio import catalogue, faces, meta, rec
from recfeed._sources.recordio.fields import PackedField
from recfeed._sources.recordio.idx import Index
from recfeed._sources.recordio.labelled import LabelledSource
from recfeed._sources.recordio.labels import LabelColumn, Labels, Stored, is_class
from recfeed._sources.strings import Strings

_NO_RECORDS = Index(np.empty(0, np.int64), np.empty(0, np.int64))


def beside(path: str, suffix: str) -> str:
    """The file of the same stem as a `.rec`. Any other name is kept whole."""
    return renamed(path, ".rec", suffix)


def _index_beside(storage: Storage, path: str) -> File | None:
    index = beside(path, ".idx")
    if not split_query(path)[1]:
        return storage.file(index) if storage.exists(index) else None
    try:
        return storage.file(index)
    except MissingFileError:
        return None
    except DeniedError:
        # A scan may give other samples than the index, and in another order.
        raise ConfigError(
            f"{printable(path)} is signed for that file alone, so the server will not say whether "
            "it has an .idx. Pass the signed address of the .idx as index=, or index=False if "
            "there is none. If it has a .meta file, pass its classes=, labels= and normalized= too."
        ) from None


class Records(Column):
    """The records of a `.rec` that an index lists."""

    def __init__(self, file: File, index: Index, seek: Any = None) -> None:
        self._file, self._index, self._seek = file, index, seek
        self.is_remote = self.is_located_in_python = type(file.core) is not bytes

    def __len__(self) -> int:
        return len(self._index)

    def ranges(self, rows: list[int]) -> Ranges:
        if not self.is_remote:
            return super().ranges(rows)
        file, seek, offsets = self._file, self._seek, self._index.offsets_at(rows).tolist()
        return [
            ByteRange(RangeKind.record, file.core, offset, max(end - offset, 0), None, seek, row)
            for row, offset, end in zip(
                rows, offsets, self._index.ends_at(rows, file.size), strict=True
            )
        ]

    def _to_native(self) -> _native.Column:
        if self.is_remote:
            return super()._to_native()
        file = Container(self._file.core, self._file.identity, self._seek)
        table = _native.record_table(file, *self._index._offsets.arrays(), len(self))
        return _native.Column(len(self), table)


class RecordIO(LabelledSource):
    """The images of one of MXNet's `.rec` files, in the order of its index. MXNet is not needed.

    `names` are the records' keys. A set that `rf.pack` wrote also has the class names and the
    fields of its source.

    InsightFace's training sets open as they are shipped. Only their images are samples, and each
    has its identity as its class. `len(source.classes)` is the number of identities.

    `np.asarray(source.targets)` reads all labels in parallel, and reads them again on each call. In
    a face set of over 100,000 images it fills in each identity's range from its first and last
    image and from spot checks. It can therefore miss a relabelled image in the middle of a range.
    `targets[i]` and a loader always give the image's own label.

    Args:
        path: The file, or a folder with a `train.rec` or with only one `.rec`.
        index: The `.idx` file, by default the one beside the `.rec`. If that is missing or stale,
            or if `index` is False, the records are found by a scan. Only an index that you name
            here may leave records out.
        labels: What the stored numbers mean. "class" gives an int, "float" a float, "vector" a
            float32 array and "boxes" an `rf.Boxes`. "auto" decides from up to 256 records spread
            through the file, and a later record that does not fit is a bad sample.
        normalized: Whether stored boxes are fractions of the image. Pass False for pixels.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> len(rf.RecordIO("recfeed-demo/demo.rec"))
        384
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        index: str | os.PathLike[str] | Literal[False] | None = None,
        labels: str = "auto",
        normalized: bool = True,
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
        validate.choice("labels", labels, meta.KINDS)
        validate.flag("normalized", normalized)
        with opening():
            self._open(validate.path("path", path), index, labels, normalized, classes is not None)

    def _open(
        self,
        name: str,
        index: str | os.PathLike[str] | Literal[False] | None,
        labels: str,
        normalized: bool,
        has_classes: bool,
    ) -> None:
        storage = self._storage
        if not name.lower().endswith(".rec") and storage.is_folder(name):
            name = faces.rec_in(storage, name)
        self._path, self._file = name, storage.file(name)

        listing = _index_beside(storage, name) if index is None else None
        if index is not None and index is not False:
            listing = storage.file(validate.path("index", index))
        self._index_path = None if listing is None else listing.path
        stated = meta.stated_samples(storage, beside(name, ".meta"), self._file.size)
        self._index, self._is_scanned = catalogue.records_of(
            self._file, listing, may_be_partial=index is not None, stated=stated
        )
        self._issues = self._index.issues
        self._layout, self._bookkeeping = faces.find_layout(self._file, self._index), _NO_RECORDS
        if self._layout:
            self._bookkeeping, self._index = self._index.split(self._layout.hides)
        self._use_seek_file(beside(name, ".seek"), len(self._index))

        count, size = len(self._index), self._file.size
        told = meta.read(beside(name, ".meta"), count, size, storage, self._is_intact)
        self.classes = self.classes or told.classes
        self._take_fields(told.fields, labels != "auto")
        labels = told.labels if labels == "auto" else labels
        self._choose_labels(name, labels, normalized and (told.normalized or labels != "boxes"))
        self._name_classes(told, has_classes, lambda other: beside(other, ".meta"))

    def __len__(self) -> int:
        return len(self._index)

    def _image_column(self, seek: Any) -> Column:
        return Records(self._file, self._index, seek)

    def _label_column(self) -> Column:
        return LabelColumn(self._labels, len(self._index))

    def _packed_column(self, name: str, kind: str) -> Column:
        return PackedField(name, kind, len(self._index))

    def _target_files(self, nothing: Strings) -> Paths:
        return Paths.of(self._storage, "", nothing)

    def _targets_array(self) -> NDArray[Any] | None:
        kind, count = self._labels.kind, self._labels.class_count
        if kind not in ("class", "float") or self._labels.renumbering or self._runs_user_code():
            return None
        if len(self) != len(self._index) or self._stored_target:  # a subclass has its own length
            return None
        self._targets([0])  # raises if the file was replaced
        stored = self._first_labels()
        doubtful = np.isnan(stored)
        if kind == "class":
            doubtful |= (stored != np.floor(stored)) | (np.abs(stored) > 2**53)
            if count is not None:
                doubtful |= (stored < 0) | (stored >= np.float32(count))
        stored[doubtful] = 0
        targets = stored.astype(np.int64 if kind == "class" else np.float64)
        targets += self._labels.first_class
        for row in np.flatnonzero(doubtful):
            targets[row] = self._targets([int(row)])[0]
        return targets

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation(
            self._path, self._index.key(index), int(self._index.offsets_at([index])[0])
        )

    def _names(self, indices: list[int]) -> list[str]:
        return ["" if key is None else str(key) for key in map(self._index.key, indices)]

    def _is_intact(self) -> bool:
        """Whether the index's last record is whole and ends the file."""
        if self._is_scanned and self._index_path:
            return False
        last = [len(self._index) - 1]
        offset = int(self._index.offsets_at(last)[0])
        is_whole = not self._bare_chunk(self._indexed_images(), last).faults
        return is_whole and rec.scan(self._file, offset, offset + 1)[2] == self._file.size

    def _choose_labels(self, name: str, option: str, normalized: bool) -> None:
        stated = faces.stated_classes(self._storage, name)
        may_be_faces = option != "boxes" and (self._layout is not None or stated is not None)
        examples = self._example_labels() if option in ("auto", "boxes") or may_be_faces else []
        self._is_faces = may_be_faces and (self._layout is not None or _are_identities(examples))
        if self._is_faces:
            self.classes = self.classes or self._identities(name, stated, examples)
        if self._is_faces and option != "vector":
            count = None if self.classes is None else len(self.classes)
            kind = "class" if option == "auto" else option
            self._labels = Labels(kind, class_count=count, leading=True)
        else:
            self._labels = Labels.decide(option, examples, name, self.classes, normalized)

    def _identities(
        self, name: str, stated: int | None, examples: list[Stored]
    ) -> Sequence[str] | None:
        """The classes of a face set. The last image, an example, usually has the highest."""
        count = _class_count(np.array(list(map(_first, examples))))
        if stated and count <= stated:
            return Numerals(stated)
        if self._layout is None or count != self._layout.end - self._layout.first_identity:
            count = _class_count(self._first_labels())
        if stated:
            warn(
                f"The property file beside {name} gives {stated} classes, but the labels go up to "
                f"{count - 1}. {count} classes are taken instead; fix its first number."
            )
        return Numerals(count) if count else None

    def _first_labels(self) -> NDArray[np.float32]:
        return faces.labels_of(self._file, self._index, self._bookkeeping, leading=self._is_faces)

    def _example_labels(self) -> list[Stored]:
        examples: list[Stored] = []
        rows = catalogue.spread(len(self._index), share_of(catalogue.SPREAD, 16))
        heads = self._bare_chunk(images := self._indexed_images(), rows, HEAD_BYTES)
        seen_fraction = False
        for row, (problem, *_, label) in zip(rows, heads.probes, strict=True):
            is_fraction = isinstance(label, float) and not is_class(label)
            # One fraction turns every target into a float, so it must pass its checksum first.
            if problem or (is_fraction and not seen_fraction):
                label = self._bare_chunk(images, [row]).probes[0].label
            if isinstance(label, (float, bytes)):
                examples.append(label)
                seen_fraction |= is_fraction
        return examples


def _first(label: Stored) -> float:
    return label if isinstance(label, float) else float(np.frombuffer(label, "<f4", 1)[0])


def _are_identities(examples: list[Stored]) -> bool:
    """One damaged label must not change what all the others mean."""
    fitting = [is_class(first) and first >= 0 for first in map(_first, examples)]
    return 10 * sum(fitting) > 7 * len(fitting)


def _class_count(labels: NDArray[Any]) -> int:
    is_valid = (labels == np.floor(labels)) & (labels < faces.MAX_CLASSES)
    return int(labels.max(initial=-1, where=is_valid)) + 1
