"""Sources that keep each image in a file of its own."""

from __future__ import annotations

import os
import posixpath
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

from recfeed._core import _native
from recfeed._core._native import Status
from recfeed._core.errors import SampleFault, without_secrets
from recfeed._io import Storage, absolute, is_url, join, opening
from recfeed._io.byte_range import ByteRange, in_memory, whole_file
from recfeed._io.paths import split_at_zips
from recfeed._sources.columns import Column, Ranges
from recfeed._sources.issues import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings

if TYPE_CHECKING:
    from recfeed._sources.zipped import Zipped


@dataclass(frozen=True)
class Paths:
    """Paths that are absolute, URLs, or relative to `root`. An empty one stands for no file."""

    storage: Storage
    root: str
    folder: bytes  # `root` as it was on opening, with a slash at its end
    paths: Strings
    has_urls: bool
    zipped: Zipped | None

    @classmethod
    def of(cls, storage: Storage, root: str, paths: Strings) -> Paths:
        has_urls = is_url(root) or any(is_url(os.fsdecode(path)) for path in paths.holding(b"://"))
        folder, zipped = os.fsencode(posixpath.join(absolute(root), "")), None
        if any(chain(split_at_zips(root), paths.holding(b".zip/"), paths.holding(b".ZIP/"))):
            from recfeed._sources.zipped import Zipped

            with opening():
                zipped = Zipped(storage, root, paths.take(list(range(len(paths)))))
        return cls(storage, root, folder, paths, has_urls, zipped if zipped else None)

    def shown(self, row: int) -> str | None:
        path = self.paths[row]
        return join(self.root, os.fsdecode(path)) if path else None


class Files(Column):
    """A file for each sample. Where the path is empty, the bytes are that row of `encoded`."""

    def __init__(self, paths: Paths, encoded: Strings | None = None, seek: Any = None) -> None:
        self._paths, self._encoded, self._seek = paths, encoded, seek
        self.is_remote = paths.has_urls or type(seek) not in (bytes, type(None))
        # On Windows an absolute path may start with a drive, which the core does not know.
        self.is_located_in_python = self.is_remote or os.sep != "/"
        if paths.zipped:
            self.is_slow_to_locate = paths.zipped.is_deflated
            self.is_located_in_python |= paths.zipped.is_deflated or not paths.zipped.is_whole

    def __len__(self) -> int:
        return len(self._paths.paths)

    def ranges(self, rows: list[int]) -> Ranges:
        own = self._paths
        root = own.root if is_url(own.root) else os.fsdecode(own.folder)
        members = own.zipped.ranges(rows, self._seek) if own.zipped else {}

        def outside_zips(row: int, path: bytes) -> ByteRange | None:
            if path:
                return whole_file(own.storage, join(root, os.fsdecode(path)), self._seek, row)
            return in_memory(self._encoded[row]) if own.zipped and self._encoded else None

        pairs = zip(rows, own.paths.take(rows), strict=True)
        return [members.get(row) or outside_zips(row, path) for row, path in pairs]

    def fault(self, row: int, status: Status, *figures: int) -> SampleFault:
        if status is Status.bad_magic:
            return SampleFault("read", "its bytes in the zip are damaged. Copy the zip again")
        return super().fault(row, status, *figures)

    def _table(self) -> _native.RangeTable:
        encoded = None if self._encoded is None else self._encoded.arrays()
        seek = self._seek if type(self._seek) is bytes else None
        if self._paths.zipped:
            return self._paths.zipped.table(seek)
        return _native.file_table(self._paths.folder, self._paths.paths.arrays(), encoded, seek)

    def _to_native(self) -> _native.Column:
        return _native.Column(len(self), self._table())


class TargetFiles(Files):
    """Files that are their samples' targets, so that a fault in one is a fault of the label."""

    _noun: str  # for such a file, in a message

    def fault(self, row: int, status: Status, *figures: int) -> SampleFault:
        return self._fault(row, super().fault(row, status, *figures).reason)

    def _fault(self, row: int, reason: str) -> SampleFault:
        path = self._paths.shown(row)
        return SampleFault("label", f"its {self._noun}{f' {path}' if path else ''}: {reason}")


class FileSource(StoredSource):
    _encoded: Strings | None = None  # the images that are in memory

    def _set_files(self, root: str, paths: Strings) -> None:
        self._files = Paths.of(self._storage, root, paths)

    def __len__(self) -> int:
        return len(self._files.paths)

    def _image_column(self, seek: Any) -> Column:
        return Files(self._files, self._encoded, seek)

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation(self._files.shown(index))

    def _names(self, indices: list[int]) -> list[str]:
        paths = self._files.paths.take(indices)
        return [
            without_secrets(os.fsdecode(path)) or str(index)
            for path, index in zip(paths, indices, strict=True)
        ]
