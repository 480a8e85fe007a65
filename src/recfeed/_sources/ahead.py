"""What is read for a source's samples ahead of time, and how that is put to use."""

from __future__ import annotations

from typing import Any, TypeAlias

from recfeed._io.byte_range import ByteRange
from recfeed._sources.pending import Pending

# A sample's place in memory, and that of its mask if it has one.
Held: TypeAlias = tuple[ByteRange, ByteRange | None]


def _own_place(target: Any) -> ByteRange | None:
    place = getattr(target, "place", None) if isinstance(target, Pending) else None
    return place if isinstance(place, tuple) else None  # a mask may be given as an array


def wanted(places: list[ByteRange], targets: list[Any]) -> tuple[list[ByteRange], list[int]]:
    """The samples' places and then those of their masks, and the slots that have masks."""
    masks = {slot: own for slot, target in enumerate(targets) if (own := _own_place(target))}
    return [*places, *masks.values()], list(masks)


def by_sample(read: list[ByteRange], with_masks: list[int]) -> list[Held]:
    """`read` stands for the places that `wanted` gave."""
    count = len(read) - len(with_masks)
    masks = dict(zip(with_masks, read[count:], strict=True))
    return [(read[slot], masks.get(slot)) for slot in range(count)]


def put_in(held: list[Held], targets: list[Any]) -> list[ByteRange]:
    """Point the targets at their masks in memory. Returns the samples' places."""
    for (_, mask), target in zip(held, targets, strict=True):
        if mask is not None:
            target.place = mask
    return [place for place, _ in held]
