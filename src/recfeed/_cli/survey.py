"""Reads a spread of a source's samples, to say what the whole is like."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from recfeed._core.errors import SampleError, SampleFault, warn
from recfeed._sources import pillow
from recfeed._sources.base import Source

_AT_ONCE = 8


@dataclass
class Survey:
    """The lists have an item for each sound sample."""

    heights: list[int] = field(default_factory=list)
    widths: list[int] = field(default_factory=list)
    byte_counts: list[int] = field(default_factory=list)
    targets: list[Any] = field(default_factory=list)
    formats: Counter[str] = field(default_factory=Counter)
    native: int = 0
    errors: list[SampleError] = field(default_factory=list)


def survey(source: Source, positions: list[int], advance: Callable[[float], None]) -> Survey:
    """Baseline JPEGs are checked to their end. Of other images only the header is read."""
    found = Survey()
    remarks: dict[str, str] = {}
    for start in range(0, len(positions), _AT_ONCE):
        indices = positions[start : start + _AT_ONCE]
        chunk, targets = source._fetch(indices)
        chunk.entries()  # finds cut files, and tells which decoder each image needs
        remarks = source._remarks(chunk, indices) | remarks
        for slot, index in enumerate(indices):
            try:
                if slot in chunk.faults:
                    raise chunk.faults[slot]
                plan, encoded = chunk.plan(slot), chunk.encoded(slot)
                is_native = slot not in chunk.by_pillow or slot in chunk.progressive
                kind = "JPEG" if is_native else str(pillow.open_image(encoded).format)
            except SampleFault as fault:
                found.errors.append(source._error(index, fault))
                continue
            found.heights.append(plan.height)
            found.widths.append(plan.width)
            found.byte_counts.append(len(encoded))
            found.targets.append(targets[slot])
            found.formats[kind] += 1
            found.native += is_native
        advance(len(indices))
    for message in remarks.values():
        warn(message)
    return found
