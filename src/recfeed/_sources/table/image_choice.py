"""Which column of a table has the images, and where the files are that a column names."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
import string
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from recfeed._core.errors import ConfigError, FormatError, printable
from recfeed._io import Storage, absolute, folder_of, is_url, join, suffix_of
from recfeed._io.paths import is_web
from recfeed._sources import splits
from recfeed._sources.files import Paths
from recfeed._sources.folders import IMAGE_SUFFIXES, having, stem, visible
from recfeed._sources.issues import quoted
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.strings import Strings
from recfeed._sources.table.folder_layout import split_of
from recfeed._sources.table.frame import Frame
from recfeed._sources.table.pixels import AS_UINT8
from recfeed._sources.table.series import Series
from recfeed._sources.table.text_table import column_named

IMAGE_KINDS = ("encoded", "pixels")

_PATH_KINDS = ("text", "integers", "reals")
_USUAL_NAMES = ("image", "img", "jpg", "file_name")
_NAMES_FILES = re.compile(
    r"image|img|file|path|photo|picture|(^|[-_ ])(id|name|url)\b|id_|^0$", re.I
)
_PROBES = 16  # the rows whose files are looked for on opening
_MAX_FOLDERS = 64  # in which they are looked for


def is_template(frame: Frame, image: str) -> bool:
    return "{" in image and image not in frame.columns


def chosen_image(storage: Storage, frame: Frame, root: str | None) -> str:
    """Return the only column that can reasonably be the images."""
    columns, finder = frame.columns, _Finder(storage, frame, root)
    found = [name for name, cells in columns.items() if cells.kind in IMAGE_KINDS]
    named = [n for n, c in columns.items() if _NAMES_FILES.search(n) and c.kind not in IMAGE_KINDS]
    if not found:
        texts = {n: _probes(c.strings()) for n, c in columns.items() if c.kind == "text"}
        found = [n for n, own in texts.items() if 2 * sum(map(_has_ending, own)) > len(own)]
        found = found or [n for n in named if finder.has_files(columns[n], takes_urls=True)]
    elif not _usual(found):  # they may be the masks of images that are files
        found += [n for n in named if columns[n].kind == "text" and finder.has_files(columns[n])]
    if len(found) == 1 or _usual(found or columns):
        return _usual(found or columns) or found[0]
    problem = (
        "several columns that may be the images" if found else "no column that is clearly images"
    )
    example = f"image={(found or list(columns) or ['path'])[0]!r}"
    raise ConfigError(
        f"{frame.title} has {problem}. Its columns are {frame.listing()}. Choose one, as in "
        f"{printable(example)}, or give a template, as in image='train/{{id}}.jpg'."
    )


def _usual(names: Collection[str]) -> str | None:
    return next(filter(None, (column_named(names, name) for name in _USUAL_NAMES)), None)


def image_files(storage: Storage, frame: Frame, image: str, root: str | None) -> Paths:
    """Return the files that a column or a template names."""
    if is_template(frame, image):
        cells = _filled(frame, image)
    elif (column := frame.columns[image]).kind in _PATH_KINDS:
        cells = column.strings()
    else:
        raise ConfigError(
            f"{frame.title} has neither paths nor images in the column {printable(quoted(image))}. "
            f"Choose another of {frame.listing()}. {AS_UINT8}."
        )
    return _Finder(storage, frame, root).files(cells)


def default_root(frame: Frame, root: str | None) -> str:
    return folder_of(frame.path or "") if root is None else root


def _probes(cells: Strings) -> list[str]:
    filled = cells.filled()
    rows = filled[spread(len(filled), _PROBES)].tolist() if len(filled) else []
    return list(map(os.fsdecode, cells.take(rows)))


def _has_ending(cell: str) -> bool:
    return suffix_of(cell) in IMAGE_SUFFIXES


def _filled(frame: Frame, template: str) -> Strings:
    """Fill in each row's cells. A row that lacks one gets no path."""
    try:
        pieces = list(string.Formatter().parse(template))
        parts: list[list[bytes | None]] = []
        for literal, name, spec, _ in pieces:
            parts.append([os.fsencode(literal)] * frame.count)
            if name is not None:
                cells = frame.columns[frame.name_of(name, "image")].strings()
                parts.append([_formatted(c, spec) for c in cells.take(list(range(frame.count)))])
    except ValueError as error:
        if isinstance(error, ConfigError):
            raise
        raise ConfigError(
            printable(f"image={template!r} cannot be filled in ({error}). Write it like ")
            + "'train/{id}.jpg' or '{id:06d}.png'."
        ) from None
    rows = zip(*parts, strict=True)
    return Strings(b"" if None in row else b"".join(row) for row in rows)


def _formatted(cell: bytes, spec: str | None) -> bytes | None:
    if not (cell and spec):
        return cell or None
    return os.fsencode(format(int(cell) if cell.isdigit() else os.fsdecode(cell), spec))


class _Finder:
    """Tables often leave out the folder or the ending of their images."""

    def __init__(self, storage: Storage, frame: Frame, root: str | None) -> None:
        self._storage, self._frame, self._root = storage, frame, default_root(frame, root)
        is_zip = suffix_of(root or "") == ".zip"  # which often has a top folder
        self._searches = is_zip or (root is None and frame.path is not None)
        self._by_stem = cache(self._listed)

    def has_files(self, column: Series, takes_urls: bool = False) -> bool:
        """Whether a column names another image in nearly each row, as a label does not."""
        probes = _probes(column.strings()) if column.kind in _PATH_KINDS else []
        if 2 * len(set(probes)) <= len(probes):
            return False
        return takes_urls if any(map(is_url, probes)) else bool(self._folders_with(probes))

    def files(self, cells: Strings) -> Paths:
        probes = _probes(cells)
        if is_web(self._root) or any(map(is_url, probes)):
            return Paths.of(self._storage, self._root, cells)
        if cells.any_holds(b"\\") and not any(
            self._is_file(self._root, p) for p in probes if "\\" in p
        ):
            cells = cells.replaced(b"\\", b"/")  # the table was made on Windows
            probes = _probes(cells)
        folder = self._folder(probes)
        if not all(_has_ending(probe) or self._is_file(folder, probe) for probe in probes):
            names = map(os.fsdecode, cells.take(list(range(len(cells)))))
            cells = Strings(os.fsencode(self._completed(folder, name) or name) for name in names)
        return Paths.of(self._storage, folder, cells)

    def _folder(self, probes: list[str]) -> str:
        found, title = self._folders_with(probes), self._frame.title
        if len(found) > 1:
            raise ConfigError(
                f"{title} names images that are both in {printable(found[0])} and in "
                f"{printable(found[1])}. Choose a folder with root=."
            )
        if not found:
            example = f", such as {printable(join(self._root, probes[0]))}" if probes else ""
            raise FormatError(
                f"{title} names no image that exists{example}. Give the folder of the images as "
                "root=, or a template, as in image='train/{id}.jpg'."
            )
        return found[0]

    def _folders_with(self, probes: list[str]) -> list[str]:
        def count(folder: str) -> int:
            return sum(bool(self._is_file(folder, p) or self._completed(folder, p)) for p in probes)

        if is_web(self._root):
            return []
        if count(self._root):
            return [self._root]
        own = splits.meaning(splits.word_in(split_of(posixpath.basename(self._frame.path or ""))))
        by_split: dict[str, list[str]] = defaultdict(list)
        # A zip that has been unpacked beside itself is not a second place.
        for folders in (self._other_folders(probes), self._zips()) if self._searches else ():
            for folder in () if by_split else folders:
                if 2 * count(join(self._root, folder)) > len(probes):
                    word = splits.meaning(splits.word_in(folder))
                    by_split[word if own else ""].append(join(self._root, folder))
        # The images of val.csv may be among those of train, but those of train.csv are not in test.
        fallback = by_split["train"] if own != "test" else []
        return by_split[own] or by_split[""] or fallback

    def _other_folders(self, probes: list[str]) -> Iterator[str]:
        if all("/" in probe for probe in probes):
            yield ".."
        for name in visible(self._storage, self._root or ".").folders[:_MAX_FOLDERS]:
            yield name
            if len(inner := visible(self._storage, join(self._root, name)).folders) <= 4:
                yield from (posixpath.join(name, own) for own in inner)

    def _zips(self) -> Iterator[str]:
        """Yield those beside the table, and their top folders."""
        for name in having((".zip",), visible(self._storage, self._root or ".").files):
            with contextlib.suppress(FormatError):  # it may have nothing to do with the table
                tops = visible(self._storage, join(self._root, name)).folders[:_MAX_FOLDERS]
                yield from (name, *(posixpath.join(name, top) for top in tops))

    def _is_file(self, folder: str, name: str) -> bool:
        path = join(folder, name)
        return "\0" not in name and self._storage.exists(path) and not self._storage.is_folder(path)

    def _completed(self, folder: str, name: str) -> str | None:
        """Return an id with the ending that its file has."""
        if not name or _has_ending(name):
            return None
        inner, _, own = name.rpartition("/")
        endings = self._by_stem(folder, inner).get(own, [])
        if len(endings) > 1:
            raise ConfigError(
                f"{self._frame.title} names {printable(quoted(name))}, which is both a "
                f"{endings[0]} and a {endings[1]} file. Give a template, as in "
                f"image='{{id}}{endings[0]}'."
            )
        return name + endings[0] if endings else None

    def _listed(self, folder: str, inner: str) -> dict[str, list[str]]:
        path, endings = absolute(join(folder, inner)), defaultdict(list)
        if "\0" not in path and self._storage.is_folder(path):
            for name in having(IMAGE_SUFFIXES, visible(self._storage, path).files):
                endings[stem(name)].append(name[len(stem(name)) :])
        return endings
