"""A zip as a folder."""

from __future__ import annotations

import fnmatch
import posixpath
from collections.abc import Hashable, Iterator
from functools import cached_property

from recfeed._core.errors import FormatError, printable
from recfeed._io.file import File, MissingFileError
from recfeed._io.paths import absolute, is_pattern, join, split_at_zips, suffix_of, unquoted
from recfeed._io.zip.directory import Directory
from recfeed._io.zip.member import MemberFile

_KEPT = 4  # directories that a process remembers, since the tools open a set once for each split
_MAX_DEPTH = 64
_directories: dict[Hashable, Directory] = {}


class Archive:
    """The methods of `Storage`, for the path of a zip and those that lead through it."""

    def __init__(self, whole: File, real_path: str) -> None:
        self.whole, self._real_path = whole, real_path

    @cached_property
    def directory(self) -> Directory:
        key = self._real_path, self.whole.version, self.whole.identity
        if (directory := _directories.get(key)) is None:
            directory = Directory(self.whole)
            if self.whole.is_stamped:
                _directories[key] = directory
                for old in list(_directories)[:-_KEPT]:
                    _directories.pop(old, None)
        return directory

    def name_of(self, path: str) -> str:
        """Return the member's name, which is empty for the zip itself."""
        inner = next(inner for outer, inner in split_at_zips(path) if outer == self.whole.path)
        name = posixpath.normpath(inner.lstrip("/"))
        return "" if name == "." else name

    def file(self, path: str) -> File:
        if not (name := self.name_of(path)):
            return self.whole
        if (row := self.directory.row_of(name)) < 0 or suffix_of(name) == ".zip":
            raise self._missing(path, "file")
        return MemberFile(path, self.whole, self.directory.member(row))

    def exists(self, path: str) -> bool:
        return self.is_folder(path) or self.directory.row_of(self.name_of(path)) >= 0

    def is_folder(self, path: str) -> bool:
        return not (name := self.name_of(path)) or self.directory.is_folder(name)

    def real(self, path: str) -> str:
        return absolute(join(self._real_path, self.name_of(path)))

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        if not self.is_folder(folder):
            raise self._missing(folder, "folder")
        return self.directory.entries(self.name_of(folder))

    def glob(self, pattern: str) -> list[str]:
        parts = self.name_of(pattern).split("/")
        names = set(self._matches("", [*parts, "*"] if parts[-1] == "**" else parts))
        if unquoted(pattern).endswith("/"):
            names = set(filter(self.directory.is_folder, names))
        return [join(self.whole.path, name) for name in names]

    def _matches(self, folder: str, parts: list[str]) -> Iterator[str]:
        if folder.count("/") > _MAX_DEPTH:
            raise FormatError(
                f"{printable(self.whole.path)} nests folders more than {_MAX_DEPTH} deep."
            )
        (part, *rest), (folders, files) = parts, self.directory.entries(folder)
        if part == "**":
            yield from self._matches(folder, rest)
            rest = parts
        for name in folders if rest else folders + files:
            is_hidden = name.startswith((".", "__MACOSX")) and not part.startswith(name[0])
            if fnmatch.fnmatchcase(name, part) and not (is_hidden and is_pattern(part)):
                path = posixpath.join(folder, name)
                yield from self._matches(path, rest) if rest else [path]

    def _missing(self, path: str, kind: str) -> FormatError:
        for outer, _ in split_at_zips(self.name_of(path)):
            if self.directory.row_of(outer) >= 0:
                return FormatError(
                    f"{printable(join(self.whole.path, outer))} is a zip inside a zip. Unpack the "
                    "outer one."
                )
        return MissingFileError(
            f"{printable(path)} cannot be read: the zip has no such {kind}. Check the path."
        )
