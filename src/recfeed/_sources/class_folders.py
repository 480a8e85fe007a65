"""Finds the folders that are classes, among those of a disk, a glob or a tar.

One rule serves all three. Going down from the top, a level is passed over if its folders only
group the images: splits, a lone folder of further folders, or names such as `images` and `part_1`.
The first level that is left has the classes.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._io import Storage, join
from recfeed._sources import classes, splits
from recfeed._sources.folders import (
    IMAGE_SUFFIXES,
    Remembering,
    folders_above,
    having,
    require_depth,
    visible,
    walk,
)

NO_CLASS = -1  # the target of a sample that has no label

_IMAGES = r"(jpe?g|png|raw|all)?[-_ ]?(im(a?ge?)?s?|photos|pictures|pics)|jpe?gs?|pngs?"
_GROUPING = re.compile(
    rf"{_IMAGES}|data(set)?|files|all|unlabell?ed"
    r"|(.*[-_ .])?(images|part|shard|batch|chunk|fold|archive)[-_ ]?[0-9]+([-_]?of[-_]?[0-9]+)?",
    re.I,
)
_PICTURES = re.compile(rf"{_IMAGES}|rgb|inputs?|leftimg8bit", re.I)
_MASKS = re.compile(r".*(mask|label|annot|segment|trimap|depth|truth).*|gts?(fine)?|segs?", re.I)


def only_groups(name: str) -> bool:
    """Whether a folder of that name says nothing about what its images show."""
    return splits.is_split(name) or _GROUPING.fullmatch(name) is not None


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


@dataclass
class Part:
    """One split, or the whole of a set that has none.

    Attributes:
        passed: the folders above the classes. Their own images have no class.
        class_folders: each takes the images at any depth below it.
    """

    top: str
    passed: list[str] = field(default_factory=list)
    class_folders: list[str] = field(default_factory=list)


def class_of(folder: str) -> str:
    return classes.composed(posixpath.basename(folder))


class ClassFolders:
    """The class folders of a tree, within the chosen split.

    Args:
        title: names the data in an error.
        wanted: the user's `classes`. Folders that it names are classes, whatever they look like.
        needs_two: whether a lone folder outside a split is only the set's own name, as in a tar.

    Attributes:
        splits: the names of all splits, and `split` that of the chosen one, or None.
        outside: the folders above the splits. Their own images are in no split.
    """

    def __init__(
        self,
        tree: Tree,
        title: str,
        split: Any,
        wanted: Sequence[str] | None,
        *,
        needs_two: bool = False,
    ) -> None:
        self._tree, self._title, self._wanted, self._needs_two = tree, title, wanted, needs_two
        whole, found = self._descend("", looks_for_splits=True)
        self.splits = list(dict.fromkeys(map(posixpath.basename, found)))
        lone = [name for name in map(posixpath.basename, whole.passed) if splits.is_split(name)]
        self.split = splits.chosen_split(title, split, self.splits or lone[:1])
        self.outside = whole.passed if found else []
        chosen = [path for path in found if self.split in (None, posixpath.basename(path))]
        self.parts = [self._descend(path)[0] for path in chosen] or [whole]
        self._others = [path for path in found if path not in chosen]

    def classes(self) -> list[str] | None:
        """The sorted names, with those of the other splits that share one."""
        if not (own := _names_in(self.parts)):
            return None
        lists = []
        for path in self._others:
            try:
                lists.append(_names_in([self._descend(path)[0]]))
            except FormatError:  # choosing that split reports it
                continue
        return classes.union([own, *(lists[n] for n in classes.connected(own, lists))])

    def _descend(self, top: str, looks_for_splits: bool = False) -> tuple[Part, list[str]]:
        """Go down to the classes, or else to the splits, which are returned too."""
        part, level = Part(top), [top]
        while True:
            part.passed += level
            inner = self._inside(level)
            # A sibling split is only asked for its classes, so list no more of them than needed.
            if not (first_two := list(islice(filter(self._tree.has_images, inner), 2))):
                return part, []
            below = self._holding(self._inside(first_two)) if len(first_two) == 1 else []
            if self._are_wanted(inner) and not (below and self._are_wanted(below)):
                break
            named = [path for path in inner if splits.is_split(posixpath.basename(path))]
            if looks_for_splits and len({posixpath.basename(p) for p in self._holding(named)}) > 1:
                return part, self._holding(inner)
            self._refuse_masks(inner)
            if len(first_two) == 1:
                has_own = self._tree.image_count(first_two[0]) > 0
                in_split = any(splits.word_in(posixpath.basename(path)) for path in part.passed)
                is_title = self._needs_two and not in_split
                if len(below) <= has_own and not (is_title or self._all_group(first_two)):
                    break
            elif not self._all_group(inner):
                break
            level = self._holding(inner)
        part.class_folders = inner
        return part, []

    def _inside(self, level: list[str]) -> list[str]:
        return [posixpath.join(path, name) for path in level for name in self._tree.folders(path)]

    def _holding(self, paths: list[str]) -> list[str]:
        return list(filter(self._tree.has_images, paths))

    def _all_group(self, paths: list[str]) -> bool:
        others = (path for path in paths if not only_groups(posixpath.basename(path)))
        return not any(map(self._tree.has_images, others))

    def _are_wanted(self, paths: list[str]) -> bool:
        if self._wanted is None:
            return False
        numbers = classes.numbering(names := sorted(set(map(class_of, paths))), self._wanted)
        unknown = {name for name, number in zip(names, numbers, strict=True) if number < 0}
        return not any(self._tree.has_images(p) for p in paths if class_of(p) in unknown)

    def _refuse_masks(self, paths: list[str]) -> None:
        pictures, masks = (
            self._holding([path for path in paths if pattern.fullmatch(posixpath.basename(path))])
            for pattern in (_PICTURES, _MASKS)
        )
        if pictures and (masks := [path for path in masks if "unlabel" not in path.lower()]):
            raise FormatError(
                printable(
                    f"{self._title} has the folders {pictures[0]} and {masks[0]}, which look like "
                    "images and their masks, not like two classes. Pair them with "
                    "rf.Images(items, masks=...). If they are classes, name them in `classes`."
                )
            )

    def of_each(self, folders: Iterable[str]) -> dict[str, str | None]:
        """The class of the images in each folder, or None. Those of other splits are left out."""
        known: dict[str, str | None] = dict.fromkeys(self.outside if self.split is None else ())
        tops = {path: class_of(path) for part in self.parts for path in part.class_folders}
        known |= dict.fromkeys(path for part in self.parts for path in part.passed)
        found: dict[str, str | None] = {}
        for folder in folders:
            if folder in known:
                found[folder] = None
            elif top := next(
                (path for path in (folder, *folders_above(folder)) if path in tops), None
            ):
                found[folder] = tops[top]
        return found


def _names_in(parts: list[Part]) -> list[str]:
    return classes.union([sorted(set(map(class_of, part.class_folders))) for part in parts])


def numbers_of(
    names: Sequence[str | None], wanted: Sequence[str] | None, title: str
) -> NDArray[np.int64]:
    """Return the number in `wanted` of each name, and `NO_CLASS` for None."""
    own = [name for name in dict.fromkeys(names) if name is not None]
    number_of: dict[str | None, int] = dict(
        zip(own, classes.numbering(own, wanted or ()), strict=True)
    )
    if unknown := [name for name in own if number_of[name] < 0]:
        raise ConfigError(
            f"{printable(title)} has the class {unknown[0]!r}, which `classes` does not name. "
            "Add it there, or move its images away."
        )
    return np.array([number_of.get(name, NO_CLASS) for name in names], np.int64)


def renumbered(
    numbers: NDArray[np.int64], own: Sequence[str], wanted: Sequence[str]
) -> NDArray[np.int64]:
    return np.array([*classes.numbering(own, wanted), NO_CLASS], np.int64)[numbers]


def listed_classes(
    counts: Counter[str], title: str, split: Any, wanted: Sequence[str] | None
) -> tuple[ClassFolders, dict[str, str | None]]:
    """Find the classes of images that were listed one by one, as by a glob or in a tar.

    None of them is left out for lying outside the class folders: it has no class.

    Args:
        counts: the number of images in each folder.
    """
    found = ClassFolders(ListedTree(counts), title, split, wanted, needs_two=True)
    names = found.of_each(counts)
    for part in found.parts if wanted is None else ():
        inside = [path for path in names if part.top in (path, *folders_above(path))]
        # Beside that many loose images, folders hold something else, such as thumbnails.
        if sum(counts[path] * (1 if names[path] else -1) for path in inside) < 0:
            part.class_folders = []
            names |= dict.fromkeys(inside)
    return found, names
