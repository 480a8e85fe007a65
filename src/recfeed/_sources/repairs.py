"""The one warning that opening gives for the boxes that are clipped or dropped."""

from __future__ import annotations

from typing import Any

from recfeed._core.text import counted
from recfeed._sources.chunk import HEAD_BYTES, WHOLE
from recfeed._sources.fetching import fetch
from recfeed._sources.issues import Issue, summarise

_AT_ONCE = 32


def find(source: Any, rows: list[int]) -> list[tuple[int, Issue]]:
    """The repairs that these samples of a `StoredSource` get, each with its sample."""
    found: dict[int, list[Issue]] = {}
    for limit, step in ((HEAD_BYTES, len(rows) or 1), (WHOLE, _AT_ONCE)):
        unread = []
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            places, targets = source._stored(part)
            chunk, _ = fetch(places, targets, source._decoding, limit)
            unread += [part[slot] for slot in chunk.faults]
            found |= {part[slot]: issues for slot, issues in chunk.issues.items()}
        rows = unread
    return [(r, f) for r in sorted(found) for f in found[r] if f.kind in ("clipped", "dropped")]


def report(name: str, clipped: int, dropped: int, first: str, examined: int | None = None) -> None:
    """`examined` is the number of samples that the counts are from, if that is not all."""
    done = [f"{counted(clipped, 'overhanging box', 'overhanging boxes')} clipped"] * bool(clipped)
    done += [f"{counted(dropped, 'empty box', 'empty boxes')} dropped"] * bool(dropped)
    extent = (
        "" if examined is None else f" in the {examined} samples examined, as any others will be"
    )
    summarise(
        f"{name} has {' and '.join(done)}{extent}. The first is in {first}. "
        "`recfeed check` lists them all."
    )
