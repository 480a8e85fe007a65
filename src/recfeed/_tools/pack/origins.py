"""What lies behind a source's samples: the files that they come from, and their keys there."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recfeed._sources.base import Source, Subset
from recfeed._sources.chunk import Chunk
from recfeed._sources.coco.source import COCO
from recfeed._sources.joined import Joined
from recfeed._sources.recordio.image_list import ImageList
from recfeed._sources.recordio.source import RecordIO

_KEY_LIMIT = 10**18  # a .lst holds no longer one


def parts_of(source: Source) -> list[Source]:
    """The sources that subsets and joins are made of."""
    if isinstance(source, Subset):
        return parts_of(source._whole)
    if isinstance(source, Joined):
        return [inner for part in source._parts for inner in parts_of(part)]
    return [source]


def origin_of(source: Source, index: int) -> tuple[Source, int]:
    """The one of `parts_of` that has a sample, and its index there."""
    if isinstance(source, Subset):
        return origin_of(source._whole, int(source._positions[index]))
    if isinstance(source, Joined):
        return origin_of(*source._find(index))
    return source, index


def stored_numbers(source: Source, index: int, chunk: Chunk, slot: int) -> NDArray[Any] | None:
    """The label as a `.rec` or a `.lst` has it, before it became a target."""
    origin, inner = origin_of(source, index)
    if origin._runs_user_code():
        return None
    if isinstance(origin, ImageList):
        return origin._labels.renumbered(np.atleast_1d(origin._label(inner)))
    label = chunk.probes[slot][4]
    if isinstance(origin, RecordIO) and isinstance(label, bytes):
        return origin._labels.renumbered(np.frombuffer(label, "<f4"))
    return None


def has_fractions(source: Source) -> bool:
    """Whether the detection labels that it stores are fractions of the picture, and not pixels."""
    return bool(getattr(getattr(source, "_labels", None), "normalized", True))


def keys_of(source: Source) -> NDArray[np.int64]:
    """The source's own keys if MXNet can use all of them, and otherwise the positions."""
    keys = _own_keys(source)
    ordered = np.sort(keys)
    is_usable = ordered[0] >= 0 and ordered[-1] < _KEY_LIMIT and np.diff(ordered).all()
    return keys if is_usable else np.arange(len(source), dtype=np.int64)


def _own_keys(source: Source) -> NDArray[np.int64]:
    """With -1 for a sample that has none."""
    if isinstance(source, Subset):
        return _own_keys(source._whole)[source._positions]
    if isinstance(source, Joined):
        return np.concatenate(list(map(_own_keys, source._parts)))
    keys: Any = ()
    # Without its bookkeeping a face set is read in the flat layout, which starts at key 0.
    if isinstance(source, RecordIO) and not source._is_faces:
        keys = source._index.numbers_at(np.arange(len(source._index)))
    elif isinstance(source, ImageList):
        keys = source._keys
    elif isinstance(source, COCO):
        keys = [k if type(k) is int and 0 <= k < _KEY_LIMIT else -1 for k in source.image_ids]
    # A subclass may have samples of its own.
    return np.asarray(keys if len(keys) == len(source) else np.full(len(source), -1), np.int64)


def reads(source: Source, path: str) -> bool:
    """Whether `path` is one of the `.rec` files that the samples are in."""
    files = [part._path or "" for part in parts_of(source) if isinstance(part, RecordIO)]
    return os.path.exists(path) and any(
        os.path.exists(file) and os.path.samefile(file, path) for file in files
    )
