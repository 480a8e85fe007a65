"""MXNet's `.lst` files as a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from unicodedata import is_normalized, normalize

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._io import Storage, folder_of, is_url, join, renamed
from recfeed._io.memo import opens_data
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.columns import Column
from recfeed._sources.files import FileSource, Paths
from recfeed._sources.issues import SampleLocation
from recfeed._sources.recordio import catalogue, fields, lst, meta
from recfeed._sources.recordio.labelled import LabelledSource
from recfeed._sources.recordio.labels import LabelColumn, Labels, Stored
from recfeed._sources.strings import Strings


class ImageList(FileSource, LabelledSource):
    """The image files that one of MXNet's `.lst` files names, in its order.

    Each line has an integer key, one or more labels and a path, with tabs between them. Commas,
    semicolons and a header are understood too.

    Args:
        path: The `.lst` file.
        root: The folder that relative paths start from. By default it is the list's own folder.
        labels: "class", "float", "vector", "boxes" or "auto", as for `RecordIO`.
        normalized: Whether stored boxes are fractions of the image. Pass False for pixels.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> _ = Path("one.lst").write_text("0\\t3\\trecfeed-demo/photos/train/sunset/3.jpg\\n")
        >>> list(rf.ImageList("one.lst").targets)
        [3]
    """

    @opens_data
    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        root: str | os.PathLike[str] | None = None,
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
        self._path = name = validate.path("path", path)
        folder = folder_of(name) if root is None else validate.path("root", root)
        storage, listing = self._storage, lst.read(self._storage.file(name))
        self._keys, self._lines, self._issues = listing.keys, listing.lines, listing.passed_over
        self._values, self._bounds, paths = listing.labels, listing.label_bounds, listing.paths
        self._set_files(folder, _as_meant(_as_stored(paths, storage, folder), storage, folder))
        told = meta.read(renamed(name, "", ".meta"), len(paths), storage=storage)
        self.classes = self.classes or told.classes
        self._take_fields(told.fields, labels != "auto")
        if told.fields:
            beside = storage.file(renamed(name, "", fields.LIST_SUFFIX))
            self._listed_fields = fields.listed(beside, self._keys.tolist())
        labels = told.labels if labels == "auto" else labels
        if labels == "auto" and lst.has_second_index(listing):
            raise FormatError(
                f"{printable(name)} has two columns that count its lines, as when pandas' to_csv "
                "adds its index. Write it with index=False, or pass labels='vector' if the second "
                "column is a label."
            )
        normalized = normalized and (told.normalized or labels != "boxes")
        rows = catalogue.spread(len(paths))
        examples = list(map(self._label, rows))
        self._labels = Labels.decide(labels, examples, name, self.classes, normalized)
        if not any(storage.exists(self._location(row).path or "") for row in rows):
            raise FormatError(
                f"{printable(name)}: the images that it lists are not there, such as "
                f"{printable(self._location(0).path)}. Pass root=, the folder that they are in."
            )
        self._use_seek_file(renamed(name, "", ".seek"), len(paths))
        self._name_classes(told, classes is not None, lambda other: renamed(other, "", ".meta"))

    def _label(self, index: int) -> Stored:
        values = self._values[self._bounds[index] : self._bounds[index + 1]]
        return float(values[0]) if len(values) == 1 else values

    def _label_column(self) -> Column:
        return LabelColumn(self._labels, len(self._keys), (self._values, self._bounds))

    def _packed_column(self, name: str, kind: str) -> Column:
        return fields.PackedField(name, kind, len(self._keys), self._listed_fields)

    def _target_files(self, nothing: Strings) -> Paths:
        assert self._packed
        paths = fields.paths_in(self._listed_fields or nothing, self._packed.target)
        return Paths.of(self._storage, self._files.root, paths)

    def _location(self, index: int) -> SampleLocation:
        line = str(self._path), int(self._lines[index])
        return super()._location(index)._replace(key=int(self._keys[index]), line=line)


def _as_stored(paths: Strings, storage: Storage, folder: str) -> Strings:
    """A list that was made on macOS has its accents apart, and a copy of the files may not."""
    if paths.arrays()[0].max(initial=0) < 0x80:
        return paths
    texts = list(map(os.fsdecode, paths.take(list(range(len(paths))))))
    for form in ("NFC", "NFD"):
        example = next((text for text in texts if not is_normalized(form, text)), None)
        if example is None or storage.exists(join(folder, example)):
            continue
        if storage.exists(join(folder, normalize(form, example))):
            return Strings(os.fsencode(normalize(form, text)) for text in texts)
    return paths


def _as_meant(paths: Strings, storage: Storage, folder: str) -> Strings:
    """Take a backslash as a slash, and drop leading spaces, unless a file has that very name."""
    if not (paths.any_holds(b"\\") or paths.any_holds(b" ")):
        return paths

    def meant(path: bytes) -> bytes:
        usual = path.lstrip(b" ").replace(b"\\", b"/")
        if usual == path or is_url(folder) or not storage.exists(join(folder, os.fsdecode(path))):
            return usual
        return path

    return Strings(map(meant, paths.take(list(range(len(paths))))))
