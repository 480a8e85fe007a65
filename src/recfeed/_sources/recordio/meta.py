"""The `.meta` file: what a `.rec` or a `.lst` has no place for, such as the class names."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from recfeed._core.errors import FormatError, warn
from recfeed._io import Storage, read_text

VERSION = 1
MAX_BYTES = 256 << 20  # several million names
UNPACKED_LIST = "unpacked.lst"  # a folder that holds one is opened by it
KINDS = ("auto", "class", "float", "vector", "boxes")  # of labels


class Meta(NamedTuple):
    """The content of a `.meta` file. Each field stands in for the source's option of that name."""

    classes: Sequence[str] | None = None
    labels: str = "auto"
    normalized: bool = True


def text(meta: Meta, samples: int | None = None, size: int | None = None) -> bytes:
    """Encode `meta`. The `.rec`'s `samples` and `size` let a reader notice that it was replaced."""
    fields = {
        "version": VERSION,
        "samples": samples,
        "bytes": size,
        "labels": meta.labels,
        "normalized": meta.normalized,
        "classes": None if meta.classes is None else list(meta.classes),
    }
    given = {name: value for name, value in fields.items() if value is not None}
    # A name that came from a file name which is not UTF-8 is written as JSON's own escape.
    return (json.dumps(given, indent=1, ensure_ascii=False) + "\n").encode(
        errors="backslashreplace"
    )


def read(
    path: str,
    samples: int,
    size: int | None = None,
    storage: Storage | None = None,
    is_intact: Callable[[], bool] = lambda: False,
) -> Meta:
    """Read a `.meta` file. Return the defaults if it is missing, or with a warning if it is bad.

    `is_intact` says that the `.rec` is undamaged, so that damage cannot explain another size.
    """
    storage = storage or Storage()
    if not storage.exists(path):
        return Meta()
    try:
        fields = _fields(path, storage)
        # Truncation changes only the size, and a partial index changes only the count.
        is_resized = fields.get("bytes", size) != size
        if is_resized and (fields.get("samples", samples) != samples or is_intact()):
            raise FormatError(f"{path} is stale: it describes another packing.")
        return _checked(path, fields)
    except FormatError as error:
        warn(f"{error} It is not used, so there are no class names. Fix or remove it.")
        return Meta()


def _fields(path: str, storage: Storage) -> dict[str, Any]:
    file = storage.file(path)
    if file.size > MAX_BYTES:
        raise FormatError(f"{path} has {file.size:,} bytes, and the limit is {MAX_BYTES:,}.")
    try:
        fields = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise FormatError(f"{path} is not JSON: {error}.") from None
    version = fields.get("version") if isinstance(fields, dict) else None
    if type(version) is not int or version < 1:
        raise FormatError(f"{path} is not a .meta file of recfeed's.")
    if version > VERSION:
        raise FormatError(f"{path} has format version {version}, which needs a newer recfeed.")
    return dict(fields)


def _checked(path: str, fields: dict[str, Any]) -> Meta:
    meta = Meta(**{name: fields[name] for name in Meta._fields if name in fields})
    if meta.labels not in KINDS or not isinstance(meta.normalized, bool):
        raise FormatError(f'{path} has an unknown value for "labels" or "normalized".')
    names = meta.classes
    if names is not None and not (
        isinstance(names, list) and names and all(isinstance(name, str) for name in names)
    ):
        raise FormatError(f'{path} has "classes" that are not a list of names.')
    return meta
