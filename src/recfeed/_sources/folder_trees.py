"""One view of folders and their images, whether they are on a disk or were listed one by one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Protocol

from recfeed._io import Storage, join
from recfeed._sources.folders import (
    IMAGE_SUFFIXES,
    Remembering,
    folders_above,
    having,
    require_depth,
    visible,
    walk,
)


class Tree(Protocol):
    """Folders, by their paths from the top, which is ""."""

    def folders(self, path: str) -> Sequence[str]:
        """The names of those directly in it."""

    def has_images(self, path: str) -> bool:
        """Whether there is one at any depth."""

    def image_count(self, path: str) -> int:
        """Of those directly in it."""


class StoredTree:
    """The folders under `root`. Only those that are asked about are listed."""

    def __init__(self, storage: Storage, root: str) -> None:
        self.storage, self.root = Remembering(storage), root

    def folders(self, path: str) -> Sequence[str]:
        require_depth(self.root, path.count("/"))
        real = self.storage.real
        # A link back to a folder above would have no end.
        if path and real(join(self.root, path)) in (
            real(join(self.root, p)) for p in folders_above(path)
        ):
            return []
        return visible(self.storage, join(self.root, path)).folders

    def has_images(self, path: str) -> bool:
        return any(
            having(IMAGE_SUFFIXES, files) for _, files in walk(self.storage, self.root, path)
        )

    def image_count(self, path: str) -> int:
        return len(self.images(path))

    def images(self, path: str) -> list[str]:
        return having(IMAGE_SUFFIXES, visible(self.storage, join(self.root, path)).files)


class ListedTree:
    """The folders of some images, given the number of images in each."""

    def __init__(self, counts: Counter[str]) -> None:
        self._counts = counts
        self._inner: dict[str, set[str]] = defaultdict(set)
        for path in counts:
            while path:
                path, _, name = path.rpartition("/")
                self._inner[path].add(name)

    def folders(self, path: str) -> Sequence[str]:
        return sorted(self._inner.get(path, ()))

    def has_images(self, path: str) -> bool:
        return True

    def image_count(self, path: str) -> int:
        return self._counts[path]
