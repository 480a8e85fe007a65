"""Compares the classes that each of several sets has when it is opened alone."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from recfeed._core.errors import RecfeedError
from recfeed._io import Storage, opening, suffix_of
from recfeed._sources import classes, open_paths
from recfeed._sources.folders import IMAGE_SUFFIXES
from recfeed._sources.issues import quoted
from recfeed._sources.lazy import Numerals
from recfeed._tools.check.problems import Problem

_NAMES_SHOWN = 5


def own_classes(data: Any, options: Mapping[str, Any]) -> dict[str, list[str]]:
    """Return each distinct list of classes, by the first path that has it."""
    if options.get("classes") is not None:
        return {}
    storage = Storage(options.get("storage_options"))
    sets: dict[str, list[str]] = {}
    for path in open_paths.data_paths(data, storage):
        if (suffix := suffix_of(path)) not in IMAGE_SUFFIXES:
            # The shards of a set are opened together. A tar has only the classes of its members.
            shard = r"\d+" if suffix == ".tar" else r"\d+(?=-of-\d)"
            sets.setdefault(re.sub(shard, "", path), []).append(path)
    if len(sets) < 2:
        return {}
    groups = {paths[0]: paths for paths in sets.values()}
    distinct: dict[tuple[str, ...], tuple[str, ...]] = {}  # so that equal lists are held once

    def classes_at(path: str) -> tuple[str, ...]:
        with contextlib.suppress(RecfeedError):  # opening them together reports it
            own = open_paths.open(groups[path], **options).classes
            if own and not isinstance(own, Numerals):
                return distinct.setdefault(names := tuple(map(classes.composed, own)), names)
        return ()

    found: dict[tuple[str, ...], str] = {}
    with opening(len(groups)):
        for path, names in zip(groups, storage.each(classes_at, list(groups)), strict=True):
            found.setdefault(names, path)
    return {path: list(names) for names, path in found.items() if names}


def differences(lists: Mapping[str, Sequence[str]]) -> list[Problem]:
    """Return a problem for each list that differs from the longest."""
    longest = max(lists, key=lambda path: len(lists[path]), default="")
    if len(usual := lists.get(longest, ())) < 2:  # a file for each class
        return []
    return [
        Problem("classes", _reason(names, usual, longest), path=path)
        for path, names in lists.items()
        if path != longest
    ]


def _reason(names: Sequence[str], usual: Sequence[str], other: str) -> str:
    found = [
        f"it {verb} {_some(odd)}"
        for verb, odd in (("lacks", {*usual} - {*names}), ("also has", {*names} - {*usual}))
        if odd
    ]
    return (
        f"its classes are not those of {other}: {' and '.join(found) or 'their order differs'}. "
        "To open the two apart with one numbering, give both the same `classes`"
    )


def _some(names: set[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
    return ", ".join(map(quoted, sorted(names)[:_NAMES_SHOWN])) + more
