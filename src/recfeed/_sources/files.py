"""What the sources that keep one image in each file share."""

from __future__ import annotations

import os
import posixpath

from recfeed._core.errors import without_secrets
from recfeed._io import absolute, is_url, join
from recfeed._io.byte_range import ByteRange, whole_files
from recfeed._sources.location import SampleLocation
from recfeed._sources.stored import StoredSource
from recfeed._sources.strings import Strings


class FileSource(StoredSource):
    def _set_files(self, root: str, paths: Strings) -> None:
        """`paths` are absolute, URLs, or relative to `root`."""
        self._root = root
        self._prefix = os.fsencode(posixpath.join(absolute(root), ""))
        self._paths = paths

    def __len__(self) -> int:
        return len(self._paths)

    def _places(self, indices: list[int]) -> list[ByteRange]:
        return whole_files(
            self._storage, self._resolved(self._paths.take(indices)), self._seek, indices
        )

    def _resolved(self, paths: list[bytes]) -> list[bytes]:
        prefix = self._prefix
        if is_url(self._root):  # a name may need quoting, and dots are not followed
            return [os.fsencode(join(self._root, os.fsdecode(path))) for path in paths]
        if os.sep != "/":  # an absolute path may start with a drive
            return [os.fsencode(join(os.fsdecode(prefix), os.fsdecode(path))) for path in paths]
        return [
            path
            if path[:1] == b"/" or (b"://" in path and is_url(os.fsdecode(path)))
            else prefix + path
            for path in paths
        ]

    def _location(self, index: int) -> SampleLocation:
        return SampleLocation(join(self._root, os.fsdecode(self._paths[index])))

    def _names(self, indices: list[int]) -> list[str]:
        return [without_secrets(os.fsdecode(path)) for path in self._paths.take(indices)]
