"""The classes and splits that the names of some tars and of their members give."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recfeed._core.errors import FormatError, printable
from recfeed._io import File
from recfeed._io.paths import split_query
from recfeed._sources import splits
from recfeed._sources.class_folders import ClassFolders, listed_classes, only_groups
from recfeed._sources.classes import numbering
from recfeed._sources.tar.keys import is_image
from recfeed._sources.tar.members import Shard
from recfeed._sources.unread_labels import HEAD_BYTES, unread_labels

_FOLDER = re.compile(rb"(?:([^\0]*)/)?[^\0]*\0")
_COUNTER = re.compile(r"[0-9a-f]+")
_WORDNET_ID = re.compile(r"n[0-9]{8}")


class Folders(NamedTuple):
    """Each sample's folder, where a tar counts as a folder too.

    Attributes:
        names: for each distinct folder, its class or None.
        is_chosen: for each, whether it is in the chosen split.
        of_samples: each sample's folder, as a position in those.
    """

    found: ClassFolders
    names: list[str | None]
    is_chosen: NDArray[np.bool_]
    of_samples: NDArray[np.int32]


def _stem(file: File) -> str:
    return posixpath.splitext(posixpath.basename(split_query(file.path)[0]))[0]


def folders_of(
    files: Sequence[File],
    shards: Sequence[Shard],
    title: str,
    split: Any,
    wanted: Sequence[str] | None,
    are_labels: bool = True,
) -> Folders:
    inner = [_inner_folders(shard) for shard in shards]
    tops = [""] * len(files)
    if all(len(folders) < 2 for folders, _ in inner) and _are_classes(files, shards, wanted):
        tops = list(map(_stem, files))
    paths: dict[str, int] = {}
    parts = []
    for top, (folders, of_samples) in zip(tops, inner, strict=True):
        # Some tars hold a folder of their own name, and others its content.
        own = [top or folder for folder in folders]
        parts.append(np.array([paths.setdefault(p, len(paths)) for p in own], np.int32)[of_samples])
    of_samples = np.concatenate(parts)
    counts = Counter(dict(zip(paths, np.bincount(of_samples).tolist(), strict=True)))
    found, names = listed_classes(counts, title, split, wanted, are_labels)
    is_chosen = np.array([path in names for path in paths])
    return Folders(found, list(map(names.get, paths)), is_chosen, of_samples)


def _inner_folders(shard: Shard) -> tuple[list[str], NDArray[np.int32]]:
    """The distinct folders within a tar, and each sample's position in those."""
    if b"/" not in (keys := shard.names()):
        return [""] * bool(shard.count), np.zeros(shard.count, np.int32)
    numbers: dict[bytes, int] = {}
    of_samples = [numbers.setdefault(folder, len(numbers)) for folder in _FOLDER.findall(keys)]
    return [_plain(os.fsdecode(folder)) for folder in numbers], np.array(of_samples, np.int32)


def _plain(folder: str) -> str:
    return "/".join(part for part in folder.split("/") if part not in ("", ".", ".."))


def _are_classes(
    files: Sequence[File], shards: Sequence[Shard], wanted: Sequence[str] | None
) -> bool:
    """Whether each tar is a class. Shards have one name, with numbers."""
    stems = list(map(_stem, files))
    if wanted is not None and -1 not in numbering(sorted(set(stems)), wanted):
        return True
    if len(set(stems)) < 2 or any(only_groups(stem) or splits.word_in(stem) for stem in stems):
        return False
    # Shards are also counted in hexadecimal.
    if all(map(_COUNTER.fullmatch, stems)) and any(stem[0].isdigit() for stem in stems):
        return False
    if len({re.sub("[0-9]", "", stem) for stem in stems}) == len(set(stems)):
        return True
    return all(map(_WORDNET_ID.fullmatch, stems)) or all(
        re.match(rb"(.*/)?%s[-_ ]" % re.escape(os.fsencode(stem)), shard.names()[:4096])
        for stem, shard in zip(stems, shards, strict=True)
    )


def refuse_unread_labels(file: File, shard: Shard) -> None:
    """For a tar whose samples have no target that is read."""
    contents = shard.contents
    if all(map(is_image, contents.endings)):
        return
    keys, images, others = contents.keys.split(b"\0"), [], {}
    for sample, ending, offset, size in contents.members.tolist():
        name = f"{os.fsdecode(keys[sample])}.{contents.endings[ending]}"
        if is_image(contents.endings[ending]):
            images.append(name)
        else:
            others[name] = offset, min(max(size, 0), HEAD_BYTES)
    found = images and unread_labels(images, list(others), lambda name: file.read(*others[name]))
    if found:
        ending = found.rpartition(".")[2]
        way = f"Pass target={ending!r} to get each sample's bytes of that ending"
        if ending not in shard.ending_counts:
            way = "Unpack it, to open its folder or to pass the labels to rf.Images"
        raise FormatError(
            printable(
                f"{file.path} seems to have its labels in members such as {found}, which are not "
                f"decoded. {way}, or pass target=False for the images without labels."
            )
        )
