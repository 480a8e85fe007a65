"""Caption files beside their images, such as cat.txt beside cat.jpg."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from recfeed._core import _native
from recfeed._core._native import Status
from recfeed._core.errors import SampleFault
from recfeed._io import join
from recfeed._io.byte_range import failed
from recfeed._io.text import decoded
from recfeed._sources import layouts
from recfeed._sources.base import TARGET
from recfeed._sources.columns import Column, Ranges
from recfeed._sources.files import Files, FileSource, Paths
from recfeed._sources.folders import having, stem
from recfeed._sources.strings import Strings

CAPTION = "txt"  # the field
SUFFIXES = (".txt", ".caption")  # an image that has both takes the first
MAX_CAPTION_BYTES = 1 << 20


class Captions(Files):
    """A text file for each image. The path is empty where an image has none."""

    kind = "text"

    def ranges(self, rows: list[int]) -> Ranges:
        return [found or failed(Status.missing) for found in super().ranges(rows)]

    def decode(self, values: _native.Values) -> list[str | SampleFault]:
        return list(map(_caption, values.split()))

    def fault(self, row: int, status: Status, *figures: int) -> SampleFault:
        if path := self._paths.shown(row):
            reason = super().fault(row, status, *figures).reason
            return SampleFault("label", f"its caption, {path}, cannot be read: {reason}")
        return SampleFault.absent(
            "it has no caption file, as other images do. Add one, which may be empty"
        )

    def _to_native(self) -> _native.Column:
        return _native.stored_column(self._table())


def _caption(data: bytes) -> str | SampleFault:
    """Whichever editor saved it, a caption has LF between its lines and no space around it."""
    if len(data) > MAX_CAPTION_BYTES:
        limit = f"{len(data):,} bytes, and the limit is {MAX_CAPTION_BYTES:,}"
        return SampleFault("label", f"its caption file has {limit}")
    try:
        return decoded(data, newline=None).strip()
    except UnicodeDecodeError as error:
        return SampleFault(
            "label",
            f"its caption file is not valid {error.encoding.upper()} ({error.reason} at byte "
            f"{error.start}). Save it as UTF-8",
        )


class CaptionedFiles(FileSource):
    """Images that were found by listing folders, which also showed the text files among them."""

    _texts = Strings(())

    def _note_texts(self, files: Iterable[str]) -> None:
        self._texts = Strings(map(os.fsencode, having(SUFFIXES, files)))

    def _target_column(self) -> Column:
        raise NotImplementedError

    def _column_kinds(self) -> dict[str, str]:
        return super()._column_kinds() | ({} if self._captions is None else {CAPTION: "text"})

    def _field_column(self, name: str) -> Column:
        return self._target_column() if name == TARGET or not self._captions else self._captions

    @cached_property
    def _captions(self) -> Captions | None:
        """Paired only when asked for, so that opening a folder costs no more for having them."""
        if not len(self._texts):
            return None
        own = self._files
        root = own.root if own.has_urls else os.fsdecode(own.folder)
        images, texts = _names(own.paths), _names(self._texts)
        paths = _paired(images, texts)
        plain = [join(root, path) for path in having(SUFFIXES[:1], paths)]
        if layouts.are_yolo_labels(self._storage, plain):
            paths = _paired(images, having(SUFFIXES[1:], texts))
        if not any(paths):
            return None
        return Captions(Paths.of(self._storage, root, Strings(map(os.fsencode, paths))))


def _names(paths: Strings) -> list[str]:
    return list(map(os.fsdecode, paths.take(list(range(len(paths))))))


def _paired(images: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Return each image's caption file, or "". cat.jpg.txt comes before cat.txt.

    Names match in any letter case, unless an image has that text's very name.
    """
    exact = {stem(path): path for suffix in SUFFIXES[::-1] for path in having((suffix,), texts)}
    taken = {*images, *map(stem, images)}
    loose = {_folded(name): path for name, path in exact.items() if name not in taken}

    def caption_of(name: str) -> str:
        return exact.get(name) or (loose.get(_folded(name), "") if loose else "")

    return [caption_of(path) or caption_of(stem(path)) for path in images]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
