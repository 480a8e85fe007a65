"""Globs at URLs. fsspec's own takes a folder that it fails to list for an empty one."""

from __future__ import annotations

import fnmatch
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from urllib.parse import unquote

from recfeed._core.errors import FormatError, printable
from recfeed._core.threads import in_parallel
from recfeed._io.client import store_of
from recfeed._io.file import MissingFileError
from recfeed._io.paths import absolute, is_web, join, split_query
from recfeed._io.protocols.base import FOLDER, Entries, FileStatus, Listing

_AT_ONCE = 32
_MAX_DEPTH = 64  # a server follows links, so its folders may go round in a circle


class Glob:
    """Matches as on a disk, where a wildcard does not match a leading dot.

    Args:
        lists_deep: whether `list_folder` honours `Listing.is_deep`.
    """

    def __init__(self, list_folder: Callable[[Listing], Entries], lists_deep: bool) -> None:
        self._list_folder, self._lists_deep = list_folder, lists_deep
        self._listed: dict[str, Entries] = {}

    def matches(self, pattern: str) -> dict[str, FileStatus]:
        plain, query = split_query(absolute(pattern))
        # A password or an IPv6 address is no wildcard.
        store = store_of(plain)
        start = len(store) if is_web(plain) or "@" in store else 0
        start = plain.rindex("/", 0, start + len(_plain_start(plain[start:]))) + 1
        found = {absolute(plain[:start] + query): FOLDER}
        parts = plain[start:].split("/")
        for part in [*parts, "*"] if parts[-1] == "**" else parts:
            folders = [url for url, status in found.items() if status.is_folder]
            if part == "**":
                found = dict.fromkeys(self._descend(folders), FOLDER)
            else:
                found = self._children(folders, unquote(part) if is_web(plain) else part)
        wants_folders = split_query(pattern)[0].endswith("/")
        return {url: own for url, own in found.items() if own.is_folder or not wants_folders}

    def _children(self, folders: Sequence[str], part: str) -> dict[str, FileStatus]:
        listings = [Listing(folder, _plain_start(part)) for folder in folders]
        matches = re.compile(fnmatch.translate(part)).match
        return {
            _child(folder, name): status
            for folder, entries in zip(folders, self._entries(listings), strict=True)
            for name, status in entries.items()
            if matches(own := name.lstrip("/")) and (part.startswith(".") or own[:1] != ".")
        }

    def _descend(self, tops: list[str]) -> list[str]:
        """Return these folders and all below them, and keep their listings."""
        found, level = list(tops), tops
        for _ in range(_MAX_DEPTH):
            listings = [Listing(folder, is_deep=self._lists_deep) for folder in level]
            for folder, entries in zip(level, self._entries(listings), strict=True):
                if folder not in self._listed:
                    self._keep(folder, entries)
            level = [url for url, own in self._children(level, "*").items() if own.is_folder]
            if not level:
                return found
            found += level
        raise FormatError(
            f"{printable(tops[0])} nests folders more than {_MAX_DEPTH} deep. Flatten it."
        )

    def _keep(self, top: str, entries: Entries) -> None:
        """A deep listing also stands for those of all the folders in it."""
        folders: dict[str, Entries] = defaultdict(dict, {"": {}})
        for path, status in entries.items():
            if status.is_folder and self._lists_deep:
                folders.setdefault(path, {})
            while path:
                # An object's key may have two slashes in a row. The second stays with the name.
                above = path.rpartition("/")[0].rstrip("/")
                folders[above][path[len(above) + 1 :] if above else path] = status
                path, status = above, FOLDER
        self._listed |= {_child(top, path) if path else top: own for path, own in folders.items()}

    def _entries(self, listings: list[Listing]) -> list[Entries]:
        def entries_of(listing: Listing) -> Entries:
            try:
                return self._list_folder(listing)
            except MissingFileError:
                return {}

        asked = [listing for listing in listings if listing.url not in self._listed]
        fresh = dict(zip(asked, in_parallel(entries_of, asked, _AT_ONCE), strict=True))
        return [fresh[one] if one in fresh else self._listed[one.url] for one in listings]


def _child(folder: str, name: str) -> str:
    return join(folder, name) if is_web(folder) else f"{folder.removesuffix('/')}/{name}"


def _plain_start(text: str) -> str:
    """Return what comes before the first wildcard."""
    return re.split(r"[*?[]", text, maxsplit=1)[0]
