"""Lists folders as a person sees them, without the hidden files."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Iterator

from recfeed._core.errors import FormatError, printable
from recfeed._io import Storage, absolute, join
from recfeed._io.storage import FolderEntries

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"),  # torchvision's
    *(".jpe", ".jfif", ".gif", ".avif", ".jp2", ".mpo"),
)
# Pictures that Pillow cannot decode. Skipping them silently would hide a gap in the data.
UNREADABLE_SUFFIXES = (".heic", ".heif", ".jxl", ".dng", ".cr2", ".nef", ".arw", ".dcm", ".svg")
_MAX_DEPTH = 64


class Remembering(Storage):
    """A storage that lists each folder once, for code that asks about the same few often."""

    def __init__(self, storage: Storage) -> None:
        vars(self).update(vars(storage))
        self._listings: dict[str, FolderEntries] = {}

    def entries(self, folder: str) -> FolderEntries:
        if (key := absolute(folder)) not in self._listings:
            self._listings[key] = super().entries(folder)
        return self._listings[key]


def _shown(names: list[str]) -> list[str]:
    return [name for name in names if not name.startswith(".") and name != "__MACOSX"]


def visible(storage: Storage, folder: str) -> FolderEntries:
    """Return the sorted names of the folders and of the files that are not hidden."""
    folders, files = storage.entries(folder)
    return FolderEntries(_shown(folders), _shown(files))


def files_under(storage: Storage, root: str, relative: str = "") -> list[str]:
    """List the files at any depth in `relative`, as paths from `root`, in torchvision's order."""
    found = sorted(walk(storage, root, relative))
    return [posixpath.join(folder, name) for folder, names in found for name in names]


def walk(storage: Storage, root: str, relative: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder from `relative` down, with its files. Links are followed, except loops."""
    above = tuple(storage.real(join(root, path)) for path in folders_above(relative))
    return _walk(storage, root, relative, above)


def folders_above(path: str) -> Iterator[str]:
    """Yield those of a relative path, from its own folder up to "", which is the top."""
    while path:
        yield (path := path.rpartition("/")[0])


def _walk(
    storage: Storage, root: str, relative: str, above: tuple[str, ...]
) -> Iterator[tuple[str, list[str]]]:
    real = storage.real(join(root, relative))
    if real in above:
        return
    require_depth(root, len(above))
    folders, files = visible(storage, join(root, relative))
    yield relative, files
    for folder in folders:
        yield from _walk(storage, root, posixpath.join(relative, folder), (*above, real))


def require_depth(root: str, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise FormatError(
            f"{printable(root)} nests folders more than {_MAX_DEPTH} deep. Flatten it."
        )


def having(suffixes: tuple[str, ...], paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.lower().endswith(suffixes)]


def named(names: Iterable[str], *wanted: str) -> str | None:
    """Return the first of `wanted`, given in lower case, as `names` spells it in any case."""
    spelling = {name.lower(): name for name in names}
    return next((spelling[name] for name in wanted if name in spelling), None)


def stem(path: str) -> str:
    return os.path.splitext(path)[0]
