"""Finds the folders that are classes, among those of a disk, a glob or a tar.

One rule serves all three. Going down from the top, a level is passed over if its folders only
group the images: splits, a lone folder of further folders, the first letters of an index, ranges of
the images' numbers, or names such as `images` and `part_1`. The first level that is left has the
classes.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._io import join
from recfeed._sources import classes, splits
from recfeed._sources.folder_trees import ListedTree, StoredTree, Tree
from recfeed._sources.folders import folders_above

NO_CLASS = -1  # the target of a sample that has no label

_IMAGES = r"(jpe?g|png|raw|all)?[-_ ]?(im(a?ge?)?s?|photos|pictures|pics)|jpe?gs?|pngs?"
_GROUPING = re.compile(
    rf"{_IMAGES}|data(set)?|files|all|unlabell?ed"
    r"|(.*[-_ .])?(images|part|shard|batch|chunk|fold|archive)[-_ ]?[0-9]+([-_]?of[-_]?[0-9]+)?"
    r"|(part|shard|chunk)[-_ ][a-z]{1,2}",
    re.I,
)
_PICTURES = re.compile(rf"{_IMAGES}|rgb|inputs?|originals?|frames|leftimg8bit", re.I)
_MASKS = re.compile(r".*(mask|label|annot|segment|trimap|depth|truth).*|gts?(fine)?|segs?", re.I)
_DEGRADED = re.compile(r"(.*[-_ ])?(l[rq]|low[-_ ]?res(olution)?)([-_ ].*|x[0-9])?|inputs?", re.I)
_RESTORED = re.compile(r"(.*[-_ ])?(h[rq]|high[-_ ]?res(olution)?|gt)|targets?", re.I)
_THOUSANDS = re.compile(r"[0-9]{2,}000")
_SIZE = re.compile(r"[0-9]{2,}x[0-9]{2,}")
_MAX_SPLITS = 4  # among more folders than this, a lone `train` is the vehicle


def only_groups(name: str) -> bool:
    """Whether a folder of that name says nothing about what its images show."""
    return splits.is_split(name) or _GROUPING.fullmatch(name) is not None


@dataclass
class Part:
    """One split, or the whole of a set that has none.

    Attributes:
        passed: the folders above the classes. Their own images have no class.
        class_folders: the class of each, which takes the images at any depth below it.
    """

    top: str
    passed: list[str] = field(default_factory=list)
    class_folders: dict[str, str] = field(default_factory=dict)


def class_of(folder: str) -> str:
    return classes.composed(posixpath.basename(folder).removesuffix(".zip"))


class ClassFolders:
    """The class folders of a tree, within the chosen split.

    Args:
        title: names the data in an error.
        wanted: the user's `classes`. Folders that it names are classes, whatever they look like.
        needs_two: whether a lone folder outside a split is only the set's own name, as in a tar.
        are_labels: False if only the splits are wanted, so that doubtful classes do not matter.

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
        are_labels: bool = True,
    ) -> None:
        self._are_labels = are_labels
        self._tree, self._title, self._wanted, self._needs_two = tree, title, wanted, needs_two
        whole, found = self._descend("", looks_for_splits=True)
        self._classes_above = (
            whole.class_folders if found else {}
        )  # if each class holds its own splits
        self.splits = list(dict.fromkeys(map(posixpath.basename, found)))
        lone = [name for name in map(posixpath.basename, whole.passed) if splits.is_split(name)]
        advice = " If they are classes, name them in `classes`."
        self.split = splits.chosen_split(title, split, self.splits or lone[:1], advice)
        self.outside = [*whole.passed, *whole.class_folders] if found else []
        chosen = [path for path in found if self.split in (None, posixpath.basename(path))]
        self.parts = list(map(self._part, chosen)) or [whole]
        self._others = [path for path in found if path not in chosen]

    def classes(self) -> list[str] | None:
        """The sorted names, with those of the other splits that share one."""
        if self._classes_above:
            return sorted(set(self._classes_above.values()))
        if not (own := _names_in(self.parts)):
            return None
        lists = []
        for path in self._others:
            try:
                lists.append(_names_in([self._part(path)]))
            except FormatError:  # choosing that split reports it
                continue
        return classes.union([own, *(lists[n] for n in classes.connected(own, lists))])

    def _part(self, split: str) -> Part:
        if name := self._classes_above.get(posixpath.dirname(split)):
            return Part(split, class_folders={split: name})
        return self._descend(split)[0]

    def _descend(self, top: str, looks_for_splits: bool = False) -> tuple[Part, list[str]]:
        """Go down to the classes, or else to the splits, which are returned too."""
        part, level = Part(top), [top]
        while True:
            part.passed += level
            inner = self._inside(level)
            # A sibling split is only asked for its classes, so list no more of them than needed.
            if not (first_two := list(islice(filter(self._tree.has_images, inner), 2))):
                return part, []
            below = self._holding(self._inside(first_two[:1]))
            if self._are_wanted(inner) and not (len(first_two) == 1 and self._wants(below)):
                break
            if looks_for_splits and self._are_splits(inner):
                return part, self._holding(inner)
            if self._are_labels:
                self._refuse_pairs(inner)
            if len(first_two) == 1:
                is_passed = self._is_wrapper(first_two[0], below, part)
            elif self._is_index(inner):
                part.passed += inner
                part.class_folders = self._indexed_classes(inner)
                return part, []
            else:
                is_passed = self._all_group(inner) or self._are_ranges(inner) or self._wants(below)
            if not is_passed:
                self._refuse_two_levels(inner, first_two, below)
                break
            level = self._holding(inner)
        part.class_folders = {path: class_of(path) for path in inner}
        has_splits = looks_for_splits and self._each_holds_splits(first_two, inner)
        return part, self._holding(self._inside(inner)) if has_splits else []

    def _is_wrapper(self, path: str, below: list[str], part: Part) -> bool:
        """Whether a lone folder is the set itself, and not its only class."""
        name, above = posixpath.basename(path), posixpath.dirname(path) or self._title.rstrip("/")
        in_split = part.top or any(map(splits.word_in, _basenames(part.passed)))
        return (
            len(below) > (self._tree.image_count(path) > 0)
            or (self._needs_two and not in_split)
            or only_groups(name)
            or name == posixpath.basename(above)  # as unpacking an archive leaves it
        )

    def _are_splits(self, paths: list[str]) -> bool:
        worded = self._holding([path for path in paths if splits.word_in(posixpath.basename(path))])
        if not worded:
            return False
        names, count = _basenames(worded), len(_basenames(self._holding(paths)))
        if len(named := splits.named_for_splits(names)) > 1:
            # People may be called Dev and Val.
            return count <= 3 * len(named) or bool(self._inside(worded))
        return 1 < count <= _MAX_SPLITS and any(
            splits.is_split(posixpath.basename(path)) and self._is_only_split(path, paths)
            for path in worded
        )

    def _is_only_split(self, path: str, level: list[str]) -> bool:
        """Whether it has class folders, and the folders beside it have no others."""
        own = _basenames(self._holding(self._inside([path])))
        are_classes = len(_words(own) if len(level) > 2 else own) > 1
        return are_classes and _basenames(self._holding(self._inside(level))) == own

    def _each_holds_splits(self, first_two: list[str], paths: list[str]) -> bool:
        """Whether the splits are within the classes, as in cat/train and cat/test."""

        def holds_splits(path: str) -> bool:
            return len(list(filter(splits.is_split, self._tree.folders(path)))) > 1

        return any(map(holds_splits, first_two)) and not any(map(self._tree.image_count, paths))

    def _is_index(self, paths: list[str]) -> bool:
        """Whether each is the first letter of the folders in it, as in a/abbey and b/bakery."""

        def is_letter(path: str) -> bool:
            letter = posixpath.basename(path).lower()
            if len(letter) != 1 or not letter.isalpha() or self._tree.image_count(path):
                return False
            names = [name.lower() for name in self._tree.folders(path)]
            has_word = not names or any(name[:2].isalpha() for name in names)  # unlike a/a_1
            return has_word and all(name[0] == letter for name in names)

        return all(map(is_letter, paths))

    def _are_ranges(self, paths: list[str]) -> bool:
        """Whether each holds a thousand consecutive images.

        FFHQ has 01000/01234.png, and StyleGAN's tool writes 00001/img00001234.png.
        """
        names = sorted(_basenames(paths))
        if len(names) < 2 or not all(map(str.isdecimal, names)):
            return False
        # Amounts, such as a banknote's, may be thousands too, but seldom start at zero.
        is_ffhq = all(map(_THOUSANDS.fullmatch, names)) and int(names[0]) == 0
        if not isinstance(tree := self._tree, StoredTree):  # which knows no image's name
            return is_ffhq and len(set(map(len, names))) == 1

        def is_range(path: str) -> bool:
            start = class_of(path)[:-3] if is_ffhq else f"img{class_of(path)}"
            images = tree.images(path)
            return bool(images) and all(re.match(rf"{start}[0-9]{{3}}\.", n) for n in images)

        return all(map(is_range, paths))

    def _indexed_classes(self, letters: list[str]) -> dict[str, str]:
        """The classes under an index may have kinds, as in b/bazaar/indoor and b/bazaar/outdoor."""
        found: dict[str, str] = {}
        paths = self._inside(letters)
        are_mixed = any(map(self._tree.image_count, paths))
        for path in paths:
            kinds = self._inside([path]) if are_mixed and not self._tree.image_count(path) else []
            named = {kind: f"{class_of(path)}/{class_of(kind)}" for kind in kinds}
            found |= named or {path: class_of(path)}
        return found

    def _refuse_two_levels(self, paths: list[str], first_two: list[str], below: list[str]) -> None:
        """A few folders with the same many folders in each may be domains, as photo and sketch."""
        if len(first_two) < 2 or not below or not self._are_labels:
            return
        if any(_SIZE.search(name) for name in _basenames(paths)) and self._are_ranges(below):
            raise FormatError(
                printable(
                    f"{self._title} has the folders {first_two[0]} and {first_two[1]}, which look "
                    "like the same images in two sizes, not like two classes. Open one of them. If "
                    "they are classes, name them in `classes`."
                )
            )
        one, other = (_basenames(self._past_groups(self._inside([path]))) for path in first_two)
        shared = {name for name in one & other if not only_groups(name)}
        # Within a split, even two are more likely classes than the folders above it are.
        most = 1 if all(map(splits.is_split, _basenames(below))) else len(paths)
        if len(_words(shared)) > most and 2 * len(shared) > len(one | other):
            raise FormatError(
                printable(
                    f"{self._title} has the same folders, such as {min(shared)}, in both "
                    f"{first_two[0]} and {first_two[1]}, so either level may be its classes. "
                    "Pass the names of one level as `classes`, or open one of the outer folders."
                )
            )

    def _past_groups(self, paths: list[str]) -> list[str]:
        """Those folders or, if they only group images, the folders in them."""
        return (self._all_group(paths) and self._inside(paths)) or paths

    def _wants(self, below: list[str]) -> bool:
        """Whether `classes` names those folders of a lower level."""
        if self._wanted is None or not below:
            return False
        return self._are_wanted(below) or self._are_wanted(self._past_groups(below))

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

    def _refuse_pairs(self, paths: list[str]) -> None:
        pictures, masks, degraded, restored = (
            self._holding([path for path in paths if pattern.fullmatch(posixpath.basename(path))])
            for pattern in (_PICTURES, _MASKS, _DEGRADED, _RESTORED)
        )
        beside_split = (re.sub("[-_ ]masks?$", "", path, flags=re.I) for path in masks)
        pictures += [p for p in beside_split if p in paths and splits.is_split(class_of(p))]
        masks = [path for path in masks if "unlabel" not in path.lower()]
        for option, own, others in (("targets", degraded, restored), ("masks", pictures, masks)):
            if not (own and others):
                continue
            advice = f"Load them with rf.Paired(images, {option}), giving a folder or glob for each"
            if isinstance(self._tree, StoredTree):
                first, second = (join(self._tree.root, found[0]) for found in (own, others))
                advice = f"To load them as rf.Paired does, open {first} with {option}={second!r}"
            raise FormatError(
                printable(
                    f"{self._title} has the folders {own[0]} and {others[0]}, which look like "
                    f"images and their {option}, not like two classes. {advice}. If they are "
                    "classes, name them in `classes`."
                )
            )

    def of_each(self, folders: Iterable[str]) -> dict[str, str | None]:
        """The class of the images in each folder, or None. Those of other splits are left out."""
        known: dict[str, str | None] = dict.fromkeys(self.outside if self.split is None else ())
        tops = {path: name for part in self.parts for path, name in part.class_folders.items()}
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


def _basenames(paths: list[str]) -> set[str]:
    return set(map(posixpath.basename, paths))


def _words(names: set[str]) -> set[str]:
    """Folders whose names differ only in a number are more likely scenes or takes than classes."""
    return {re.sub("[0-9]", "", name) for name in names}


def _names_in(parts: list[Part]) -> list[str]:
    return classes.union([sorted(set(part.class_folders.values())) for part in parts])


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
    counts: Counter[str],
    title: str,
    split: Any,
    wanted: Sequence[str] | None,
    are_labels: bool = True,
) -> tuple[ClassFolders, dict[str, str | None]]:
    """Find the classes of images that were listed one by one, as by a glob or in a tar.

    None of them is left out for lying outside the class folders: it has no class.

    Args:
        counts: the number of images in each folder.
    """
    found = ClassFolders(
        ListedTree(counts), title, split, wanted, needs_two=True, are_labels=are_labels
    )
    names = found.of_each(counts)
    for part in found.parts if wanted is None else ():
        if not any(counts[path] for path in part.passed):
            continue
        inside = [path for path in names if part.top in (path, *folders_above(path))]
        # Beside that many loose images, folders hold something else, such as thumbnails.
        if sum(counts[path] * (1 if names[path] else -1) for path in inside) < 0:
            part.class_folders = {}
            names |= dict.fromkeys(inside)
    return found, names
