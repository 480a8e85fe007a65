"""A folder for each class as a source."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._core import validate
from recfeed._core.errors import FormatError, printable
from recfeed._io import Storage, absolute, join, renamed
from recfeed._io.memo import opens_data
from recfeed._sources import split_lists, splits
from recfeed._sources.captions import SUFFIXES as CAPTION_SUFFIXES
from recfeed._sources.captions import CaptionedFiles
from recfeed._sources.chunk import DEFAULT_MAX_PIXELS
from recfeed._sources.class_folders import (
    ClassFolders,
    Part,
    class_of,
    numbers_of,
    only_groups,
    renumbered,
)
from recfeed._sources.classes import numbering
from recfeed._sources.columns import Column, Numbers
from recfeed._sources.folder_trees import StoredTree
from recfeed._sources.folders import (
    IMAGE_SUFFIXES,
    UNREADABLE_SUFFIXES,
    files_under,
    having,
    stem,
    visible,
)
from recfeed._sources.issues import Issue, summarise
from recfeed._sources.strings import Strings
from recfeed._sources.table.folder_layout import TABLE_SUFFIXES
from recfeed._sources.unread_labels import HEAD_BYTES, unread_labels

_ID = re.compile("[0-9a-f]{6,}")


class ImageFolder(CaptionedFiles):
    """The images under `root`, with a folder for each class, as in torchvision's `ImageFolder`.

    The classes are the sorted folder names, and each class takes the images at any depth below its
    folder. Folders that only group the images, such as a lone `images` or `part_1`, are passed over
    on the way to the classes. Hidden files and folders are left out.

    Images with no class folders have the target -1, unless `classes` has the name of `root` itself.
    If the folders do not look like labels, as with `images` beside `masks`, opening stops and says
    what to use. docs/reference/formats.md has the exact rules.

    Caption files beside the images, such as `cat.txt` for `cat.jpg`, are the field "txt".

    Args:
        root: The folder, which may be a zip or a URL.
        split: The split to open, or "all". It is needed if `root` has folders such as `train` and
            `val`, lists of paths such as `train.txt`, or CUB's `train_test_split.txt`. All splits
            number their classes alike.
        classes, mode, max_pixels, exif: As for `Source`.
        value_range, background, draft, storage_options: As for `Source`.

    Example:
        >>> rf.ImageFolder("recfeed-demo/photos", split="train").classes
        ['aurora', 'meadow', 'mountains', 'sunset']
    """

    @opens_data
    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        split: str | None = None,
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
        self._path = name = validate.path("root", root)
        tree = StoredTree(self._storage, name)
        found = ClassFolders(tree, name, splits.ALL, self.classes)
        if not (lists := split_lists.lists_in(tree, found)):
            found = ClassFolders(tree, name, split, self.classes)
        self._splits = list(lists) or found.splits
        self._split = splits.chosen_split(name, split, self._splits) if lists else found.split
        listing = _Listing(tree, found, self.classes)
        if lists and self._split:
            listing.groups = split_lists.listed(
                tree, lists[self._split], self._split, listing.groups
            )
        self._issues = listing.issues
        if self.classes is None and (own := found.classes()):
            self.classes = folder_classes(self._storage, name, own)
        labels, groups = zip(*listing.groups, strict=True)
        numbers = numbers_of(labels, self.classes, name)
        self._numbers = np.repeat(numbers, list(map(len, groups)))
        self._set_files(name, Strings(os.fsencode(path) for paths in groups for path in paths))
        self._note_texts(listing.texts)
        top = found.parts[0].top if len(found.parts) == 1 else ""
        # A split that is not one folder has a file of its own beside the root.
        own_split = f"-{self._split}" if self._split and self._splits and not top else ""
        seek_path = renamed(absolute(join(name, top)), "", f".dir{own_split}.seek")
        self._use_seek_file(seek_path, len(self._numbers))

    def _target_column(self) -> Column:
        return Numbers(self._numbers)

    def _targets_array(self) -> NDArray[Any] | None:
        is_plain = not self._runs_user_code() and len(self) == len(self._numbers)
        return self._numbers.copy() if is_plain else None

    def _take_name_as_class(self) -> None:
        """Among several folders, one that has no class folders is a class itself."""
        name = class_of(absolute(str(self._path)))
        if self.classes is None and not self._splits and not only_groups(name):
            self.classes, self._numbers = [name], np.zeros_like(self._numbers)

    def _number_by(self, classes: list[str]) -> None:
        self._numbers = renumbered(self._numbers, self.classes or (), classes)
        self.classes = classes


def folder_classes(storage: Storage, root: str, own: list[str]) -> list[str]:
    """Return the classes of a folder, joined with those of its sibling splits."""

    def classes_at(path: str) -> list[str] | None:
        if not storage.is_folder(path):
            return None
        return ClassFolders(StoredTree(storage, path), path, splits.ALL, None).classes()

    return splits.shared_classes(storage, root, own, classes_at)


def _is_bucket(group: tuple[str | None, list[str]]) -> bool:
    """Whether a folder is named for the start of its images' ids, as in 0f/0f3a9c.jpg."""
    name, paths = group
    ids = (stem(posixpath.basename(path)) for path in paths)
    return all(name and each.startswith(name) and _ID.fullmatch(each) for each in ids)


class _Listing:
    """The images of the class folders. It reports whatever is odd about them.

    Attributes:
        groups: each class, or None, with some paths from the root. None of them is empty.
        texts: the files among the images that may be captions.
    """

    def __init__(self, tree: StoredTree, found: ClassFolders, wanted: Sequence[str] | None) -> None:
        self._tree, self._root, self._wanted = tree, tree.root, wanted
        self.groups: list[tuple[str | None, list[str]]] = []
        self.texts: list[str] = []
        self.issues: list[Issue] = []
        self._stray = having(IMAGE_SUFFIXES, self._files_in(found.outside))
        self._beside = self._files_in(found.outside)
        self._empty: list[str] = []
        self._unreadable: list[str] = []
        for part in found.parts:
            self._add(part)
        if not self.groups:
            packed = having((".rec", ".lst", ".zip"), self._files_in([""]))
            for name in having((".zip",), packed[:1]):
                tree.storage.file(join(self._root, name))  # which refuses a zip inside a zip
            advice = f"Open {join(self._root, packed[0])} instead" if packed else "Check the path"
            kinds = ", ".join(IMAGE_SUFFIXES)
            raise FormatError(
                printable(f"{self._root} is empty: it holds no {kinds} files. {advice}.")
            )
        self._report()

    def _files_in(self, folders: list[str]) -> list[str]:
        return [
            posixpath.join(folder, name)
            for folder in folders
            for name in visible(self._tree.storage, join(self._root, folder)).files
        ]

    def _files_under(self, folders: list[str]) -> list[list[str]]:
        storage = self._tree.storage
        return storage.each(lambda folder: files_under(storage, self._root, folder), folders)

    def _add(self, part: Part) -> None:
        if not part.class_folders:
            (files,) = self._files_under([part.top])
            name = class_of(absolute(join(self._root, part.top)))
            is_named = self._wanted is not None and numbering([name], self._wanted) != [-1]
            groups = [(name if is_named else None, having(IMAGE_SUFFIXES, files))]
        else:
            listed = self._files_under(list(part.class_folders))
            files = self._files_in(part.passed)
            self._stray += having(IMAGE_SUFFIXES, files)
            groups = []
            for (folder, name), paths in zip(part.class_folders.items(), listed, strict=True):
                groups.append((name, having(IMAGE_SUFFIXES, paths)))
                self._empty += [folder] * (not groups[-1][1])
                files += paths
            is_named = self._wanted is not None
        groups = [group for group in groups if group[1]]
        is_alone = len(groups) == 1 and part.top not in part.class_folders
        if groups and not is_named and (is_alone or all(map(_is_bucket, groups))):
            self._refuse_unread_labels([p for _, paths in groups for p in paths], files, part)
        self.groups += groups
        self.texts += having(CAPTION_SUFFIXES, files)
        self._unreadable += having(UNREADABLE_SUFFIXES, files)

    def _refuse_unread_labels(self, images: list[str], files: list[str], part: Part) -> None:
        """The folders tell nothing about the images, so look for their real labels."""
        # A table beside the splits counts unless it is named for another one.
        own = splits.meaning(splits.word_in(part.top))
        beside = [
            path
            for path in self._beside
            if own == splits.meaning(splits.word_in(posixpath.basename(path)) or "train")
        ]
        others = sorted({*files, *beside}.difference(images))
        storage = self._tree.storage
        found = unread_labels(
            images, others, lambda path: storage.file(join(self._root, path)).read(0, HEAD_BYTES)
        )
        if found is None:
            return
        advice = "Read them yourself, and pass them to rf.Images(items, targets)"
        if found.lower().endswith((".lst", *TABLE_SUFFIXES)):
            advice = f"Open {join(self._root, found)} instead"
        raise FormatError(
            printable(
                f"{self._root} has no folder for each class, and its labels seem to be in {found}, "
                f"which is not read with a folder. {advice}. For the images without labels, use "
                f"rf.Images({join(self._root, part.top).rstrip('/')!r})."
            )
        )

    def _report(self) -> None:
        root, stray, kept = self._root, self._stray, sum(len(paths) for _, paths in self.groups)
        if len(stray) > kept:
            raise FormatError(
                printable(
                    f"{root} has {len(stray)} images outside its folders, such as {stray[0]}, and "
                    f"only {kept} inside, such as {self.groups[0][1][0]}. So the folders are "
                    "hardly its classes. "
                    f"For all the images without labels, use rf.Images({root!r})."
                )
            )
        self._note(
            stray,
            "it is outside the class folders, and is left out. Move it into one",
            "images outside its class folders, such as {}. They are left out; move them into a "
            "class",
        )
        self._note(
            self._empty,
            "this class folder has no images. It keeps its class number",
            "class folders with no images, such as {}. They keep their class numbers",
        )
        self._note(
            self._unreadable,
            "its format cannot be decoded, so it is left out. Convert it to JPEG or PNG",
            "pictures in formats that cannot be decoded, such as {}. They are left out; convert "
            "them to JPEG or PNG",
        )

    def _note(self, paths: list[str], each: str, all_of_them: str) -> None:
        self.issues += [Issue("stray", each, os.path.join(self._root, path)) for path in paths]
        if paths:
            summarise(f"{self._root} has {len(paths)} {all_of_them.format(paths[0])}.")
