"""Lists such as `train.txt` and `test.txt`, which divide the images of class folders."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from recfeed._core.errors import FormatError, printable
from recfeed._io import join, open_text, read_text
from recfeed._sources import splits
from recfeed._sources.class_folders import ClassFolders
from recfeed._sources.classes import composed
from recfeed._sources.folder_trees import StoredTree
from recfeed._sources.folders import IMAGE_SUFFIXES, having, stem, visible
from recfeed._sources.issues import quoted

Groups = list[tuple[str | None, list[str]]]  # each class, with some of its images

# A path ends with its suffix. A label may follow.
_PATH = re.compile(rf"(.*?)({'|'.join(map(re.escape, IMAGE_SUFFIXES))})([\s,;].*)?", re.I)
_HEAD_CHARACTERS = 4096
# CUB and NABirds give each image an id in one file, and each id a flag in another.
_IDS, _FLAGS = "images.txt", "train_test_split.txt"
_SPLIT_OF_FLAG = {"1": "train", "0": "test"}


def lists_in(tree: StoredTree, found: ClassFolders) -> dict[str, str]:
    """Return the list of each split, if there are several, and they name folders' images.

    They lie above the classes, or in a folder with no images there, such as `meta`.
    """
    part = found.parts[0]
    if found.splits or not part.class_folders:
        return {}
    inner = [posixpath.join(path, name) for path in part.passed for name in tree.folders(path)]
    paths = [
        posixpath.join(folder, name)
        for folder in dict.fromkeys([*part.passed, *inner])
        if folder not in part.class_folders
        for name in having((".txt",), visible(tree.storage, join(tree.root, folder)).files)
    ]
    for path in paths:
        if posixpath.basename(path) == _FLAGS and (ids := _beside(path, _IDS)) in paths:
            return dict.fromkeys(_SPLIT_OF_FLAG.values(), ids)
    stems = {path: stem(posixpath.basename(path)) for path in paths}
    named = set(splits.named_for_splits(list(stems.values())))
    names = set(part.class_folders.values())
    lists = {stems[p]: p for p in paths if stems[p] in named and names & set(_first_path(tree, p))}
    return lists if len(lists) > 1 else {}


def _beside(path: str, name: str) -> str:
    return posixpath.join(posixpath.dirname(path), name)


def _lines(tree: StoredTree, path: str) -> Iterator[tuple[int, str]]:
    """Yield those that are not blank, with their numbers."""
    text = read_text(tree.storage.file(join(tree.root, path)), has_paths=True)
    return ((number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip())


def _flagged_lines(tree: StoredTree, path: str, split: str) -> Iterator[tuple[int, str]]:
    """Yield the paths of one split, from a list of ids and paths."""
    flags = {line.split()[0]: line.split()[-1] for _, line in _lines(tree, _beside(path, _FLAGS))}
    for number, line in _lines(tree, path):
        key, *image = line.split(maxsplit=1)
        if (own := _SPLIT_OF_FLAG.get(flags.get(key, ""))) is None:
            raise FormatError(
                f"{printable(join(tree.root, path))}, line {number}: {_FLAGS} gives the id "
                f"{quoted(key)} neither 1 for training nor 0 for testing. Fix that file, or pass "
                "split='all' for every image."
            )
        if own == split:
            yield number, "".join(image)


def _first_path(tree: StoredTree, path: str) -> list[str]:
    """Return the folders of the first path in a list."""
    with open_text(tree.storage.file(join(tree.root, path)), has_paths=True) as text:
        return _parts(text.read(_HEAD_CHARACTERS).strip().partition("\n")[0])[:-1]


def _parts(line: str) -> list[str]:
    found = _PATH.fullmatch(line := composed(line.strip()))
    return (found[1] if found else line).replace("\\", "/").split("/")


def listed(tree: StoredTree, path: str, split: str, groups: Groups) -> Groups:
    """Return the images that a list names, in its order. A path may lack its start or suffix."""
    by_name: dict[tuple[str, ...], list[tuple[str | None, str]]] = {}
    for name, images in groups:
        for image in images:
            by_name.setdefault(tuple(_parts(image)[-2:]), []).append((name, image))
    chosen: Groups = []
    file = tree.storage.file(join(tree.root, path))
    has_ids = posixpath.basename(path) == _IDS
    for number, line in _flagged_lines(tree, path, split) if has_ids else _lines(tree, path):
        found = by_name.get(tuple((parts := _parts(line))[-2:]), [])
        if len(found) > 1:
            found = [each for each in found if _ends_alike(_parts(each[1]), parts)]
        if len(found) > 1:  # they differ in their suffix
            found = [each for each in found if posixpath.basename(each[1]) in line]
        if len(found) != 1:
            raise FormatError(
                f"{printable(file.path)}, line {number}: {quoted(line)} does not name one image of "
                "the class folders. Fix that line, or pass split='all' for every image."
            )
        chosen += [(name, [image]) for name, image in found]
    if not chosen:
        raise FormatError(
            f"{printable(file.path)} has no image of the split {split!r}. Choose another split."
        )
    return chosen


def _ends_alike(one: list[str], other: list[str]) -> bool:
    return all(a == b or not (a and b) for a, b in zip(one[::-1], other[::-1], strict=False))
