"""Tells whether two ranks have the same data, wherever each of them keeps its copy."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from typing import Any

from recfeed._core.errors import SampleError
from recfeed._sources.base import Source

_PROBES = 4
_DEPTH = 4  # of data sets that wrap one another


def fingerprint(source: Any) -> int:
    """A checksum of a few samples from all over the source. It runs none of the user's code."""
    return zlib.crc32(repr(list(_facts(source, _DEPTH))).encode())


def _spread(length: int) -> list[int]:
    return sorted(
        {(length - 1) * probe // (_PROBES - 1) for probe in range(_PROBES * bool(length))}
    )


def _facts(source: Any, depth: int) -> Iterator[Any]:
    if isinstance(source, Source) and not source._runs_user_code():
        for index in _spread(len(source)):
            try:
                image, target = source.read(index)
            except SampleError:
                continue
            yield zlib.crc32(image), target if isinstance(target, int) else None
        return
    for name, value in sorted(getattr(source, "__dict__", {}).items()):
        is_listed = isinstance(value, (list, tuple, range)) or getattr(value, "ndim", None) == 1
        if is_listed and len(value) == len(source):
            items = [getattr(value, "iloc", value)[i] for i in _spread(len(value))]
            # torch's Subset has `indices`. Other numbers may be a rank's own, as a cache is.
            yield from map(str, items) if name == "indices" else filter(None, map(_file, items))
        elif depth and (
            isinstance(value, Source) or (name == "dataset" and hasattr(value, "__len__"))
        ):
            yield from _facts(value, depth - 1)


def _file(item: Any) -> str | None:
    """The name, without its folder, of a path or of a row that starts with one."""
    first = item[0] if isinstance(item, (list, tuple)) and item else item
    return os.path.basename(first) if isinstance(first, (str, os.PathLike)) else None
