"""Finds the images that a COCO file lists. The format does not say where they are."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from itertools import takewhile

from recfeed._core.errors import FormatError, printable
from recfeed._io import Storage, absolute, folder_of, join
from recfeed._io.storage import FolderEntries
from recfeed._sources.folders import IMAGE_SUFFIXES, having, stem, visible
from recfeed._sources.layouts import words_of
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.splits import is_split, meaning

_PROBES = 8  # images looked for in each folder
_MAX_FOLDERS = 64  # looked at in any one folder
_SEARCH_DEPTH = 5  # of folders


def locate(
    storage: Storage, name: str, given: str | None, file_names: list[bytes]
) -> tuple[str, list[bytes]]:
    """Return the folder that has the images of the file `name`, and their paths in it."""
    paths = [path.replace(b"\\", b"/") for path in file_names]
    named = [path for path in paths if path] or [b"?"]
    probes = [os.fsdecode(named[row]) for row in spread(len(named), _PROBES)]
    tiers = [[given]] if given is not None else list(_likely_folders(storage, name))
    folders, count = _holding_most(storage, tiers, probes)
    # Labelling tools write paths of the machine that they ran on.
    bare = list(map(os.path.basename, paths)) if not folders else paths
    if bare != paths and len(set(bare)) == len(set(paths)):
        folders, count = _holding_most(storage, tiers, list(map(os.path.basename, probes)))
    roots = [given] if given is not None else [*tiers[0], _set_folder(name)]
    for root in roots if count < len(probes) else ():
        # Where one folder has most of the images, the others are probably just missing.
        with contextlib.suppress(*[FormatError] * (2 * count > len(probes))):
            search = _Search(storage, root, name)
            if sum(search.path_of(probe) is not None for probe in probes) > count:
                found = [os.fsencode(search.path_of(os.fsdecode(p)) or p) for p in paths]
                if len(set(found)) == len(set(paths)):
                    return root, found
    if len(folders) > 1:
        raise _ambiguous(name, folders)
    if folders:
        return folders[0], bare
    place = "beside it" if given is None else f"in {printable(given)}"
    raise FormatError(
        f"{printable(name)}: the images that it lists are not {place}, such as "
        f"{printable(probes[0])}. Pass images=, the folder that they are in."
    )


def _ambiguous(name: str, folders: list[str]) -> FormatError:
    return FormatError(
        f"{printable(name)}: files with the names of its images are in "
        f"{' and in '.join(map(printable, folders))}. Pass images=, the folder that is meant."
    )


class _Search:
    """Finds a file at any depth in `root`: the one whose path ends most like the listed path."""

    def __init__(self, storage: Storage, root: str, name: str) -> None:
        self._root, self._name = root, name
        level, seen, held = [""], set(), {}
        for _ in range(_SEARCH_DEPTH):
            below = []
            for folder in level:
                if (real := storage.real(join(root, folder))) not in seen:
                    seen.add(real)
                    folders, held[folder] = _entries(storage, join(root, folder))
                    below += [posixpath.join(folder, inner) for inner in folders]
            level = below
        # A file that its own split's folder lacks must not be taken from another split's.
        splits = _splits_in(os.path.basename(name))
        own = [f for f in held if splits & _splits_in(f) and having(IMAGE_SUFFIXES, held[f])]
        self._folders: dict[str, list[str]] = defaultdict(list)  # by the name of a file in them
        for folder in own or held:
            for file in held[folder]:
                self._folders[file].append(folder)

    def path_of(self, listed: str) -> str | None:
        parent, file = posixpath.split(listed)
        if len(folders := self._folders.get(file, [])) > 1:
            scores = [_shared_end(parent, folder) for folder in folders]
            best = max(scores)
            folders = [f for f, score in zip(folders, scores, strict=True) if score == best]
        if len(folders) > 1:
            raise _ambiguous(self._name, [join(self._root, folder) for folder in folders[:2]])
        return posixpath.join(folders[0], file) if folders else None


def _shared_end(ours: str, theirs: str) -> int:
    pairs = zip(reversed(ours.split("/")), reversed(theirs.split("/")), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _splits_in(path: str) -> set[str]:
    return {meaning(word) for word in words_of(path) if is_split(word)}


def _holding_most(
    storage: Storage, tiers: list[list[str]], names: list[str]
) -> tuple[list[str], int]:
    """Return the likeliest folders among those that have the most of these files, and how many."""
    most, best = 0, {}
    for tier in tiers:
        hits = {f: sum(storage.each(storage.exists, [join(f, n) for n in names])) for f in tier}
        if (count := max(hits.values(), default=0)) > most:
            most = count
            best = {storage.real(join(f, names[0])): f for f in tier[::-1] if hits[f] == most}
        if most == len(names):
            break
    return sorted(best.values()), most


def _set_folder(name: str) -> str:
    """Return the file's folder, or the one above the folder of annotations that it is in."""
    folder = absolute(here := folder_of(name))
    for _ in range(3):
        own, folder = os.path.basename(folder).lower(), folder_of(folder)
        # Elsewhere, the folder beside this one holds some other data set.
        is_next = folder == folder_of(absolute(here))
        if own == "annotations" or (is_next and ("ann" in own or own in ("labels", "json"))):
            return folder
    return here


def _likely_folders(storage: Storage, name: str) -> Iterator[list[str]]:
    """In groups that are equally likely. Splits may use the same file names, so order matters."""
    here, near = folder_of(name), []
    for root in dict.fromkeys([here, _set_folder(name)]):
        inside = _inside(storage, root)
        near += [[root], inside, [inner for f in inside for inner in _inside(storage, f)]]
    if len(near) == 3:
        near.append([join(folder_of(absolute(here)), "images")])
    # As train2017 is in instances_train2017.json, or train in annotations/train/boxes.json.
    parent = os.path.basename(absolute(here))
    title = _spelled(
        f"{parent if is_split(parent) and len(near) > 4 else ''}_{stem(os.path.basename(name))}"
    )
    named = [f for tier in near[1:] for f in tier if _spelled(os.path.basename(f)) in title]
    yield named
    yield [join(folder, "images") for folder in named]
    yield from near
    # As they are downloaded: val2017.zip, beside the annotations or beside their zip.
    archive = storage.archive(name)
    beside = folder_of(archive.whole.path) if archive else _set_folder(name)
    yield [
        folder
        for file in having((".zip",), _entries(storage, beside).files)
        if _spelled(stem(file)) in title or stem(file).lower() == "images"
        for folder in (join(beside, file), join(beside, file, stem(file)))
    ]


def _spelled(name: str) -> str:
    return f"_{'_'.join(words_of(meaning(name)))}_"


def _inside(storage: Storage, folder: str) -> list[str]:
    return [join(folder, name) for name in _entries(storage, folder).folders[:_MAX_FOLDERS]]


def _entries(storage: Storage, folder: str) -> FolderEntries:
    try:
        return visible(storage, folder)
    except FormatError:  # the web has no listings, and a folder above may be closed
        return FolderEntries([], [])
