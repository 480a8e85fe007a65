"""Paths that stand for many: globs, and braces as in train-{000..127}.tar."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any

from recfeed._core.errors import ConfigError, printable
from recfeed._io.file import MissingFileError
from recfeed._io.paths import is_pattern, split_query, suffix_of
from recfeed._io.shards import require_all_shards
from recfeed._io.storage import Storage

MAX_PATHS = 1_000_000  # the most that one pattern with braces may stand for

_SHARDS = (
    ".rec",
    ".tar",
    ".lst",
    ".json",
    ".parquet",
    ".arrow",
    ".jsonl",
    ".csv",
    "",
)  # an image may be called page-2-of-9.jpg
_BRACES = re.compile(r"\{(\d{1,18}\.\.\d{1,18}|[^{},]*,[^{}]*)\}")


def are_paths(data: Any) -> bool:
    """Whether `data` is a path or a list of paths, as opposed to a data set."""
    items = data if isinstance(data, (list, tuple)) else [data]
    return all(isinstance(item, (str, os.PathLike)) for item in items)


def expanded(
    storage: Storage, paths: Iterable[str], chosen: Callable[[list[str]], list[str]]
) -> list[str]:
    """Expand braces and globs. `chosen` filters a glob's matches. An existing name stays as is."""
    found = []
    for given in (part for path in paths for part in _joined_tars(path)):
        has_braces = _BRACES.search(split_query(given)[0]) and not storage.exists(given)
        for path in _without_braces(given) if has_braces else [given]:
            if not is_pattern(path) or storage.exists(path):
                found.append(path)
            elif matches := storage.glob(path):
                found += (kept := chosen(matches) or matches)
                require_all_shards((p for p in kept if suffix_of(p) in _SHARDS), path)
            else:
                raise MissingFileError(f"No file matches {printable(path)}. Check the pattern.")
    if not found:
        raise ConfigError("The list of paths is empty: there is nothing to open.")
    return found


def _joined_tars(path: str) -> list[str]:
    """open_clip joins sources as a.tar::b.tar. fsspec chains its file systems with "::" too."""
    parts = path.split("::")
    are_tars = parts[1:] and all(suffix_of(part) == ".tar" for part in parts)
    return parts if are_tars and not os.path.exists(path) else [path]


def _without_braces(pattern: str) -> list[str]:
    plain, query = split_query(pattern)
    pieces = _BRACES.split(plain)
    choices = [_choices(piece, pattern) if i % 2 else [piece] for i, piece in enumerate(pieces)]
    _require_few(math.prod(map(len, choices)), pattern)
    if any("{" in piece or "}" in piece for piece in pieces[::2]):
        raise ConfigError(f"{printable(pattern)} has braces inside braces. Give a list of paths.")
    return ["".join(parts) + query for parts in product(*choices)]


def _choices(inside: str, pattern: str) -> Sequence[str]:
    if "," in inside:
        return inside.split(",")
    ends = inside.split("..")
    first, last = map(int, ends)
    _require_few(abs(last - first) + 1, pattern)
    # As in a shell, a leading zero makes all the numbers as wide.
    width = max(map(len, ends)) if any(len(end) > 1 and end[0] == "0" for end in ends) else 0
    step = 1 if last >= first else -1
    return [str(number).zfill(width) for number in range(first, last + step, step)]


def _require_few(count: int, pattern: str) -> None:
    if count > MAX_PATHS:
        raise ConfigError(
            f"{printable(pattern)} stands for {count:,} paths or more, and the limit is "
            f"{MAX_PATHS:,}. Check its braces."
        )
