"""The `.meta` file: what a `.rec` or a `.lst` has no place for, such as the class names."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from recfeed._core.errors import FormatError, warn
from recfeed._io import Storage, read_text
from recfeed._io.memo import remembered
from recfeed._sources import splits
from recfeed._sources.classes import shared_list
from recfeed._sources.lazy import Numerals

VERSION = 2  # for a set with fields. Any other is still written as version 1.
MAX_BYTES = 256 << 20  # several million names
MAX_IDENTITIES = 2**32
UNPACKED_LIST = "unpacked.lst"  # a folder that holds one is opened by it
KINDS = ("auto", "class", "float", "vector", "boxes")  # of labels


class PackedFields(NamedTuple):
    """The fields of a set whose samples hold more than an image and a label."""

    kinds: dict[str, str]  # as the source's `fields`
    target: str  # the name of the field that is the target
    stores_target: bool  # whether that is stored among the fields, and not as the label
    mask_fill: float | None = None  # if the target is a mask

    @property
    def is_paired(self) -> bool:
        """Whether the target is a file of its own: a mask or a second image."""
        return self.stores_target and self.kinds[self.target] in ("mask", "partner")


class Meta(NamedTuple):
    """The content of a `.meta` file. The first three stand in for the source's options."""

    classes: Sequence[str] | None = None
    labels: str = "auto"
    normalized: bool = True
    fields: PackedFields | None = None


def text(meta: Meta, samples: int | None = None, size: int | None = None) -> bytes:
    """Encode `meta`. The `.rec`'s `samples` and `size` let a reader notice that it was replaced."""
    is_numbered = isinstance(meta.classes, Numerals)
    fields = {
        "version": VERSION if meta.fields else 1,
        "samples": samples,
        "bytes": size,
        "labels": meta.labels,
        "normalized": meta.normalized,
        "classes": None if meta.classes is None or is_numbered else list(meta.classes),
        "identities": len(meta.classes or ()) if is_numbered else None,
        "fields": meta.fields and _given(meta.fields._asdict()),
    }
    # A name that came from a file name which is not UTF-8 is written as JSON's own escape.
    return (json.dumps(_given(fields), indent=1, ensure_ascii=False) + "\n").encode(
        errors="backslashreplace"
    )


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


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


def stated_samples(storage: Storage, path: str, size: int) -> int | None:
    """Return the number of samples in a `.meta` file, if that describes a `.rec` of this size."""
    with contextlib.suppress(FormatError):  # `read` reports it
        if storage.exists(path) and (fields := _fields(path, storage)).get("bytes") == size:
            return count if type(count := fields.get("samples")) is int else None
    return None


def shared_classes(
    storage: Storage, path: str, own: list[str], meta_of: Callable[[str], str]
) -> list[str]:
    """Return the classes of a packed split, joined with those of its sibling splits.

    Args:
        meta_of: gives the path of the `.meta` file for that of a set.
    """

    def classes_at(sibling: str) -> list[str] | None:
        if not storage.exists(where := meta_of(sibling)):
            return None
        names = _checked(where, _fields(where, storage)).classes
        return names if isinstance(names, list) else None

    # The shards of one split have one list, and the same siblings.
    key = "packed classes", id(own), re.sub("[0-9]+(?=[^/]*$)", "", path)
    return remembered(
        key, lambda: shared_list(splits.shared_classes(storage, path, own, classes_at))
    )


def _fields(path: str, storage: Storage) -> dict[str, Any]:
    return remembered(("meta", path), lambda: _parsed(path, storage))


def _parsed(path: str, storage: Storage) -> dict[str, Any]:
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
    if isinstance(names := fields.get("classes"), list) and set(map(type, names)) == {str}:
        fields["classes"] = shared_list(names)
    return dict(fields)


def _checked(path: str, fields: dict[str, Any]) -> Meta:
    meta = Meta(**{name: fields[name] for name in Meta._fields if name in fields})
    if meta.labels not in KINDS or not isinstance(meta.normalized, bool):
        raise FormatError(f'{path} has an unknown value for "labels" or "normalized".')
    if meta.fields is not None:
        meta = meta._replace(fields=_packed_fields(path, meta.fields))
    names = meta.classes
    if names is not None and not (isinstance(names, list) and set(map(type, names)) == {str}):
        raise FormatError(f'{path} has "classes" that are not a list of names.')
    if names is not None or (count := fields.get("identities")) is None:
        return meta
    if type(count) is not int or not 0 < count <= MAX_IDENTITIES:
        raise FormatError(f'{path} has "identities" that are not 1 to {MAX_IDENTITIES:,}.')
    return meta._replace(classes=Numerals(count))


def _packed_fields(path: str, given: Any) -> PackedFields:
    if isinstance(given, dict):
        kinds, target, stores_target, mask_fill = map(given.get, PackedFields._fields)
        if (
            isinstance(kinds, dict)
            and all(isinstance(kind, str) for kind in kinds.values())
            and isinstance(target, str)
            and isinstance(stores_target, bool)
            and (target in kinds or not stores_target)
            and isinstance(mask_fill, int | float | None)
        ):
            return PackedFields(kinds, target, stores_target, mask_fill)
    raise FormatError(f'{path} has "fields" that are not as recfeed writes them.')
