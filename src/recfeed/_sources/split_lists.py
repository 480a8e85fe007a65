"""Lists such as `train.txt` and `test.txt`, which divide the images of class folders."""

from __future__ import annotations

import posixpath
import re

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
        if splits.is_split(stem(name))
    ]
    names = set(part.class_folders.values())
    lists = {stem(posixpath.basename(p)): p for p in paths if names & set(_first_path(tree, p))}
    return lists if len(lists) > 1 else {}


def _first_path(tree: StoredTree, path: str) -> list[str]:
    """Return the folders of the first path in a list."""
    with open_text(tree.storage.file(join(tree.root, path)), has_paths=True) as text:
        return _parts(text.read(_HEAD_CHARACTERS).strip().partition("\n")[0])[:-1]


def _parts(line: str) -> list[str]:
    found = _PATH.fullmatch(line := composed(line.strip()))
    return (found[1] if found else line).replace("\\", "/").split("/")


def listed(tree: StoredTree, path: str, groups: Groups) -> Groups:
    """Return the images that a list names, in its order. A path may lack its start or suffix."""
    by_name: dict[tuple[str, ...], list[tuple[str | None, str]]] = {}
    for name, images in groups:
        for image in images:
            by_name.setdefault(tuple(_parts(image)[-2:]), []).append((name, image))
    chosen: Groups = []
    file = tree.storage.file(join(tree.root, path))
    for number, line in enumerate(read_text(file, has_paths=True).split("\n"), 1):
        if not line.strip():
            continue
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
    return chosen


def _ends_alike(one: list[str], other: list[str]) -> bool:
    return all(a == b or not (a and b) for a, b in zip(one[::-1], other[::-1], strict=False))
