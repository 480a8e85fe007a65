"""The words for what the core finds in boxes, and the one warning that opening gives of repairs."""

from __future__ import annotations

from recfeed._core._native import IssueKind
from recfeed._core.text import counted
from recfeed._sources.chunk import HEAD_BYTES, WHOLE
from recfeed._sources.columns import CoreIssue
from recfeed._sources.issues import Issue, summarise
from recfeed._sources.rotation import rotation_issue
from recfeed._sources.stored import StoredSource

_AT_ONCE = 32


def box_issue(found: CoreIssue, path: str | None, place: str | None) -> Issue:
    """An issue that does not keep the sample from loading. `place` is that of the box, if any."""
    if found.kind is IssueKind.size_differs:
        height, width, image_height, image_width = map(int, found.figures[:4])
        text = (
            f"the annotation gives the size {width} wide by {height} high, but the image is "
            f"{image_width} by {image_height}. The boxes are taken as pixels of the image; if it "
            "was resized, scale them too"
        )
        return Issue("size", text, path)
    if found.kind not in (IssueKind.clipped, IssueKind.dropped):
        return rotation_issue(found, path)
    *corners, high, wide = found.figures
    box = f"the box ({', '.join(f'{round(value, 2):g}' for value in corners)})"
    picture = f"the picture, which is {int(wide)} wide by {int(high)} high"
    if found.kind is IssueKind.dropped:
        return Issue("dropped", f"{box} has no area in {picture}. It is dropped", path, place)
    return Issue("clipped", f"{box} overhangs {picture}. It is clipped", path, place)


def find_repairs(source: StoredSource, rows: list[int]) -> list[tuple[int, Issue]]:
    """The repairs that those samples get, each with its sample."""
    found: dict[int, list[Issue]] = {}
    for limit, step in ((HEAD_BYTES, len(rows) or 1), (WHOLE, _AT_ONCE)):
        unread = []
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            chunk = source._stored(part, limit)
            unread += [part[slot] for slot in chunk.faults]
            found |= {part[slot]: issues for slot, issues in chunk.issues.items()}
        rows = unread
    return [(r, f) for r in sorted(found) for f in found[r] if f.kind in ("clipped", "dropped")]


def report_repairs(
    name: str, clipped: int, dropped: int, first: str, examined: int | None = None
) -> None:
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
