"""Chooses the fields that `pack` and `unpack` store beside each image."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from recfeed._core.errors import ConfigError, printable
from recfeed._sources.base import TARGET, Source
from recfeed._sources.other_fields import MAX_FIELDS, other_fields
from recfeed._sources.recordio.catalogue import spread
from recfeed._sources.recordio.meta import PackedFields
from recfeed._tools.writer.record_writer import fits_label

_EXAMPLES = 16  # of the targets


def chosen_fields(source: Source, names: Any = None) -> PackedFields | None:
    """Return what a `.meta` file is to say of the fields, or None if a label holds everything.

    Args:
        names: the option `fields` of `pack`.
    """
    kinds, others = source._field_kinds(), other_fields(source)
    if isinstance(names, str) or not isinstance(names, Iterable | None):
        raise ConfigError(f"fields={names!r} must be a list of names, such as ['txt'].")
    names = list(others if names is None else names)
    for name in names:
        if not isinstance(name, str) or name not in {"image", TARGET, *kinds}:
            shown = ", ".join(map(repr, list(kinds)[:20]))
            raise ConfigError(printable(f"fields has {name!r}, but the source has only {shown}."))
    dropped = others.keys() - names
    if (count := len(others) - len(dropped)) > MAX_FIELDS:
        raise ConfigError(
            f"The samples have {count:,} fields, and the limit is {MAX_FIELDS:,}. Name those to "
            "keep in `fields`."
        )
    kind = None if source._runs_user_code() else kinds.get(source._target_field)
    has_target = not _is_target_a_label(source, kind)
    if not (count or has_target):
        return None
    kept = {name: kind for name, kind in kinds.items() if name not in dropped}
    masks = _examples(source) if kind == "mask" else ()
    fill = next((np.asarray(mask.fill).item() for mask in masks), None)
    return PackedFields(kept, source._target_field, has_target, fill)


def _is_target_a_label(source: Source, kind: str | None) -> bool:
    """Whether the target belongs in a record's label, where MXNet finds it."""
    if kind in ("array", "other"):
        return all(map(fits_label, _examples(source)))
    return kind not in ("text", "mask", "partner")


def _examples(source: Source) -> list[Any]:
    chunk = source._fetch(spread(len(source), _EXAMPLES), reads_image=False)
    return [own for slot, own in enumerate(chunk.values[TARGET]) if slot not in chunk.faults]
