"""Reads the fields that a sample has besides its image and its target, for the tools."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from recfeed._core.errors import SampleFault
from recfeed._sources.base import OWN_COLUMN, TARGET, Source
from recfeed._sources.chunk import UNKNOWN

MAX_FIELDS = 1000  # that are read together. A tar with odd names may have far more endings.


def other_fields(source: Source) -> dict[str, str]:
    """Return the name and the kind of each."""
    kinds = source._field_kinds()
    return {n: kind for n, kind in kinds.items() if kind != "image" and n != source._target_field}


def read_fields(source: Source, names: Iterable[str], indices: list[int]) -> list[dict[str, Any]]:
    """Return each sample's values by name, with a `SampleFault` for one that cannot be read."""
    samples: list[dict[str, Any]] = [{} for _ in indices]
    columns = {OWN_COLUMN * (name in ("image", TARGET)) + name: name for name in names}
    if not columns:
        return samples
    together = source._fetch(indices, fields=list(columns), reads_image=False)
    for key, values in together.values.items():
        # A chunk keeps only the first fault of a sample.
        if slots := [slot for slot, value in enumerate(values) if value is UNKNOWN]:
            alone = source._fetch([indices[s] for s in slots], fields=[key], reads_image=False)
            for at, slot in enumerate(slots):
                values[slot] = alone.faults.get(at) or alone.values[key][at]
        for sample, value in zip(samples, values, strict=True):
            sample[columns[key]] = value
    return samples


def first_damage(values: dict[str, Any]) -> SampleFault | None:
    """Return the first fault of one sample's values that is more than a missing field."""
    return next((v for v in values.values() if type(v) is SampleFault and not v.is_absence), None)
