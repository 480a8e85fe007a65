"""Reads the samples that a source has located, and completes their targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from recfeed._core.errors import SampleFault
from recfeed._io.byte_range import ByteRange
from recfeed._sources.chunk import WHOLE, Chunk, Decoding
from recfeed._sources.pending import Pending


def fetch(
    places: list[ByteRange], targets: list[Any], decoding: Decoding, limit: int = WHOLE
) -> tuple[Chunk, Sequence[Any]]:
    """Read what `Source._locate` found, and complete the targets."""
    chunk = Chunk(places, decoding, limit)
    faults, first = chunk.faults, targets[0] if targets else None
    if isinstance(first, Pending) and not faults:
        found, is_whole = first.resolve_plain(chunk, targets)
        if is_whole:
            return chunk, found
        targets = list(found)
    if type(first) is int and set(map(type, targets)) == {int}:
        return chunk, targets
    for slot, target in enumerate(targets):
        if isinstance(target, Pending):
            try:
                targets[slot] = target.resolve(chunk, slot)
            except SampleFault as fault:
                faults.setdefault(slot, fault)
        elif type(target) is SampleFault:
            faults[slot] = target
    return chunk, targets
